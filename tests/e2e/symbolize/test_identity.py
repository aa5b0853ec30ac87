# SPDX-License-Identifier: Apache-2.0
"""Each sample resolves against the file that its process had mapped at that moment."""

import pytest
from stacks import assert_path, calls, ms, of, under

WORK = 500
MOST = 0.8 * WORK


def build_versions(vm, *names, flags=""):
    """The files differ only in the name of their hot function, so a mix-up cannot go unseen."""
    for name in names:
        vm.build(name, "named.c", f"-DHOT=hot_{name} {flags}")


def assert_each_has_its_own_time(profile, *names):
    for name in names:
        samples = assert_path(profile, "outer", f"hot_{name}", least_ms=MOST)
        assert ms(samples) <= 1.2 * WORK


@pytest.mark.core
def test_exec_changes_the_names_at_the_same_addresses(vm):
    build_versions(vm, "a", "b", flags="-no-pie")
    profile = vm.record(f"./a {WORK} ./b {WORK}")
    assert_each_has_its_own_time(profile, "a", "b")
    assert {sample.labels["comm"] for sample in under(profile, "hot_b")} == {"b"}
    assert len({sample.labels["pid"] for sample in profile.samples}) == 1


def test_child_forked_from_a_thread_has_its_parents_mappings(vm):
    profile = vm.record(vm.build("frames", "frames.c") + f" fork {WORK}")
    assert_path(profile, "start_thread", "fork_from_thread", "in_child", least_ms=MOST)


def test_thread_that_outlives_its_leader_is_still_resolved(vm):
    program = vm.build("frames", "frames.c")
    vm.run(f"""{program} leaderless 60000 & await "grep '^State:.Z' /proc/$!/status"
        {vm.recorder("-p $! -d 2s")}""")
    assert_path(vm.load(), "start_thread", "work_under_name", "hot", least_ms=MOST)


def test_library_loaded_where_another_was(vm):
    build_versions(vm, "a", "b", flags="-shared -fPIC")
    profile = vm.record(vm.build("loader", "loader.c") + f" {WORK} plain ./a ./b")
    assert len(set(profile.result.out.split())) == 1, "the address was not reused"
    assert_each_has_its_own_time(profile, "a", "b")


def test_reused_pid_is_another_process(vm):
    """A parser that the recorder starts could take the pid first, so the script waits for those."""
    build_versions(vm, "a", "b", flags="-no-pie")
    script = f"""./a {WORK} & wait; await-helpers $PPID
        echo $(($! - 1)) >/proc/sys/kernel/ns_last_pid; ./b {WORK} & wait"""
    profile = vm.record(f"sh -c '{script}'")
    assert len({sample.labels["pid"] for sample in of(profile, "a") + of(profile, "b")}) == 1
    assert_each_has_its_own_time(profile, "a", "b")


def test_reused_pid_outside_the_tree_is_not_sampled(vm):
    build_versions(vm, "a", "b")
    inside = f"./a {WORK} & wait; echo $! >/tmp/ids; read x </tmp/ids"
    vm.run(f"""
        rm -f /tmp/ids; mkfifo /tmp/ids
        {vm.recorder()} -- sh -c '{inside}' &
        read pid </tmp/ids; await-helpers $!
        echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid; ./b {WORK} &
        test $! = $pid; wait $!; echo >/tmp/ids; wait""")
    profile = vm.load()
    assert_each_has_its_own_time(profile, "a")
    assert not of(profile, "b")


@pytest.mark.every_kernel
def test_new_version_renamed_over_a_running_one(vm):
    """The old file is replaced before the recording, so it can be opened only through /proc."""
    build_versions(vm, "v1", "v2")
    vm.run(f"""
        cp v1 /tmp/app; cp v2 /tmp/next
        /tmp/app 60000 & await_work $! 100; mv /tmp/next /tmp/app
        echo $! >old; {vm.recorder("-a -F 99")} -- /tmp/app {WORK}""")
    profile, old = vm.load(), int((vm.directory / "old").read_text())
    assert {s.labels["pid"] for s in assert_path(profile, "hot_v1", least_ms=100)} == {old}
    assert old not in {s.labels["pid"] for s in assert_path(profile, "hot_v2", least_ms=MOST)}


@pytest.mark.parametrize("replace", ["cp", "install"])
def test_file_rewritten_between_runs(vm, replace):
    """cp keeps the inode."""
    build_versions(vm, "v1", "v2")
    # The helpers must read v1 before it is replaced, so they first get time to read sh and cp.
    script = f"""{replace} v1 /dev/shm/app; await-helpers $PPID
        for v in v1 v2; do {replace} $v /dev/shm/app; /dev/shm/app {WORK}; done"""
    assert_each_has_its_own_time(vm.record(f"sh -c '{script}'"), "v1", "v2")


@pytest.mark.parametrize(("how", "layout"), [("deleted", "separate"), ("memfd", "noseparate")])
def test_library_with_no_path(vm, how, layout):
    build_versions(vm, "a", flags=f"-shared -fPIC -Wl,-z,{layout}-code")
    command = vm.build("loader", "loader.c") + f" 1500 {how} /tmp/plugin.so"
    profile = vm.record(command, before="cp a /tmp/plugin.so")
    assert_path(profile, "main", "outer", "hot_a", least_ms=1200)


CONTAINERS = """
    top=$(mktemp -d /dev/shm/roots.XXXX); cp host /tmp/app
    for name in one two; do
        mkdir -p $top/$name/{lower/tmp,upper,work,root}
        cp $name $top/$name/lower/tmp/app; cp /run/busybox $top/$name/lower
        mount -t tmpfs upper $top/$name/upper; mkdir $top/$name/upper/{data,work}
    done
    contain() {
        cd $top/$1; shift
        exec unshare -m sh -ec '
            mount -t overlay -o lowerdir=lower,upperdir=upper/data,workdir=upper/work x root
            cd root; mkdir -p old; /run/busybox pivot_root . old; exec "$@"' - "$@"
    }
    export -f contain; export top
"""


@pytest.mark.every_kernel
@pytest.mark.parametrize("started", ["during", "before"])
def test_overlay_roots_with_different_files_at_one_path(vm, started):
    build_versions(vm, "one", "two", "host", flags="-static")
    run = "(contain one /tmp/app {0}) & (contain two /tmp/app {0}) & /tmp/app {0} &"
    if started == "during":
        profile = vm.record(f"bash -c '{run.format(1500)} wait'", before=CONTAINERS)
    else:
        running = "await '[ $(pgrep -cx app) = 3 ]'"
        profile = vm.record("sleep 3", "-a", before=f"{CONTAINERS}\n{run.format(60000)} {running}")
    owners = [
        {sample.labels["pid"] for sample in assert_path(profile, f"hot_{name}", least_ms=MOST)}
        for name in ("one", "two", "host")
    ]
    assert list(map(len, owners)) == [1, 1, 1] and len(set.union(*owners)) == 3


@pytest.mark.every_kernel
def test_process_that_has_exited_is_resolved_through_its_namespace(vm):
    """The reader is stopped for the whole of the process's life."""
    build_versions(vm, "one", "two", "host", flags="-static")
    inside = f"kill -STOP $PPID; /tmp/app {WORK}; kill -CONT $PPID; /busybox sleep 4; true"
    script = f'contain one /busybox sh -c "{inside}"'
    profile = vm.record(f"bash -c '{script}'", before=CONTAINERS)
    assert_each_has_its_own_time(profile, "one")
    assert not under(profile, "hot_host")


LLD = "-fuse-ld=lld -B$(dirname $(readlink -f /usr/bin/ld.lld))"  # a cross compiler needs the path
LAYOUTS = {
    "pie": "-pie -fPIE",
    "fixed": "-no-pie",
    "static": "-static",
    "static-pie": "-static-pie",
    "lld": LLD,
    "lld-fixed": f"{LLD} -no-pie",
    "based": "-no-pie -Wl,-Ttext-segment=0x10000000",
    "lld-based-pie": f"{LLD} -pie -Wl,--image-base=0x7000000",
    "huge-pages": "-Wl,-z,max-page-size=0x200000",
    "debug-frame": "-g -fno-asynchronous-unwind-tables",
}


def test_every_layout_gives_the_same_stack(vm):
    programs = [vm.build(name, "named.c", flags) for name, flags in LAYOUTS.items()]
    profile = vm.record(f"sh -c 'for p in {' '.join(programs)}; do $p 200; done'")
    expected = ["_start", "__libc_start_main", "__libc_start_call_main", "main", "outer", "hot"]
    for name in LAYOUTS:
        samples = [sample for sample in of(profile, name) if "hot" in sample.names]
        assert ms(samples) > 150, name
        assert {tuple(calls(sample)[:6]) for sample in samples} == {tuple(expected)}, name


def test_tree_has_earlier_children_and_orphans_and_nothing_else(vm):
    build_versions(vm, "early", "orphan", "stranger")
    vm.run(f"""
        ./stranger 60000 &
        sh -c './early 60000 & sleep 3; (./orphan {WORK} &); sleep 3' &
        await pgrep -x early; {vm.recorder("-p $!")}""")
    profile = vm.load()
    assert_path(profile, "hot_early", least_ms=MOST)
    assert_each_has_its_own_time(profile, "orphan")
    assert not of(profile, "stranger")


@pytest.mark.every_kernel
@pytest.mark.parametrize("source", ["module", "perf"])
def test_cgroup_has_those_below_it_and_nothing_else(vm, source):
    build_versions(vm, "member", "stranger")
    group = f"/sys/fs/cgroup/{source}/inner"
    script = f"./stranger {WORK}; echo $$ >{group}/cgroup.procs; exec ./member {WORK}"
    options = f"--cgroup /{source} --source {source}"
    # The kernel gives cgroups their perf_event state only once some controller has been enabled.
    before = """v2=/sys/fs/cgroup/cgroup.subtree_control
        for c in + -; do [ ! -e $v2 ] || echo ${c}pids >$v2; done"""
    profile = vm.record(f"sh -c '{script}'", options, before=f"{before}; mkdir -p {group}")
    assert_path(profile, "hot_member", least_ms=0.7 * WORK)
    assert not of(profile, "stranger")
