# SPDX-License-Identifier: Apache-2.0
"""Which CPUs are sampled, and that the others are left alone."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from daemons import IN_GUEST, Daemons, stored
from images import own_guest
from machines import Shell
from stacks import assert_path, ms, of, under

EVERY_TYPE = "cpu,block,mutex,runqueue,faults,heap"
ADVICE = "the target runs on CPUs that are left out (1)"
WINDOW_SECONDS = 4

# How many more interrupts the kernel itself may give an isolated CPU in one window than in
# another. Sampling would add 99 a second.
NOISE = 6

# `window NAME` notes the interrupts before and after some seconds in which CPU 0 starts programs.
WINDOW = f"""window() {{
    cat /proc/interrupts >/tmp/before
    for i in $(seq {WINDOW_SECONDS}); do ./elsewhere 200; sleep 0.8; done
    cat /proc/interrupts >/tmp/after; cp /tmp/before $1.before; cp /tmp/after $1.after
}}"""

both_sources = pytest.mark.parametrize("source", ["module", "perf"])
two_cpus_here = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0-1")


@pytest.fixture(scope="module")
def isolated_guest(work: Path) -> Iterator[Shell]:
    with own_guest(work, shape="isolated") as shell:
        yield shell


@pytest.fixture
def isolated(isolated_guest: Shell, directory: Path) -> Shell:
    """CPU 1 is isolated and has no tick."""
    shell = Shell(isolated_guest.execute, directory, "module")
    for name in ("there", "elsewhere"):
        shell.build(name, "named.c", f"-DHOT=hot_{name}")
    return shell


def interrupts_of_cpu_1(shell: Shell, window: str) -> Counter[str]:
    def read(moment: str) -> Counter[str]:
        lines = (shell.directory / f"{window}.{moment}").read_text().splitlines()[1:]
        return Counter({row[0]: int(row[2]) for row in map(str.split, lines) if len(row) > 2})

    return read("after") - read("before")


@pytest.mark.full
@pytest.mark.parametrize(
    ("source", "types", "busy"),
    [
        ("module", EVERY_TYPE, True),
        ("module", EVERY_TYPE, False),
        ("module", "cpu", True),
        ("module", "cpu", False),
        ("perf", "cpu", True),
    ],
)
def test_isolated_cpu_takes_no_more_interrupts_and_is_named(
    isolated: Shell,
    source: str,
    types: str,
    busy: bool,
    record_property: Callable[[str, object], None],
) -> None:
    result = isolated.run(f"""{IN_GUEST}{WINDOW}; state_in_memory
        {"taskset -c 1 ./there 1000000 &" if busy else ""}
        ./elsewhere 1; sleep 1; window without
        start --source {source} -t {types} --interval 1s --dir out; window with
        pyroprof status --state-dir state; pyroprof status --state-dir state --json >status.json
        for pid in $daemon $(pgrep -P $daemon); do cat /proc/$pid/task/*/status || true; done |
            awk '/^Cpus_allowed_list/ {{ print $2 }}' >allowed
        stop""")
    without, during = (interrupts_of_cpu_1(isolated, name) for name in ("without", "with"))
    record_property("interrupts", f"{dict(without)} without, {dict(during)} with")
    assert during.total() <= without.total() + NOISE, (without, during)
    assert "CPUs:     all but 1 " in result.out
    assert json.loads((isolated.directory / "status.json").read_text())["cpus_left_out"] == "1"
    assert set((isolated.directory / "allowed").read_text().split()) == {"0"}
    profiles = stored(isolated.directory / "out")
    assert all("CPUs left out: 1" in profile.comments for profile in profiles)
    assert not any(of(profile, "there") for profile in profiles)
    assert sum(ms(under(profile, "hot_elsewhere")) for profile in profiles) >= 400


@pytest.mark.full
@both_sources
def test_isolated_cpu_is_sampled_only_when_asked(isolated: Shell, source: str) -> None:
    isolated.source = source
    command = "taskset -c 1 ./there 600"
    unasked = isolated.record(command, "--no-lines")
    assert not under(unasked, "hot_there")
    assert ADVICE in unasked.result.err and "--cpus all" in unasked.result.err
    asked = isolated.record(command, "--no-lines --cpus all")
    assert_path(asked, "main", "outer", "hot_there", least_ms=400)
    assert "left out" not in asked.result.err + "".join(asked.comments)


@pytest.mark.full
def test_named_process_or_cgroup_on_an_isolated_cpu_gets_advice(isolated: Shell) -> None:
    isolated.run(f"""{IN_GUEST}
        state_in_memory; mkdir -p /sys/fs/cgroup/pinned/inner
        taskset -c 1 ./there 100000 & target=$!
        echo $target >/sys/fs/cgroup/pinned/inner/cgroup.procs; await_work $target 100
        {isolated.recorder("-d 0.5")} -p $target 2>process.err
        {isolated.recorder("-d 0.5")} --cgroup pinned 2>cgroup.err
        sleep 100 & {isolated.recorder("-d 0.5")} -p $! 2>other.err
        start --interval 1s -p $target; stop""")
    for name in ("process.err", "cgroup.err", "log"):
        assert ADVICE in (isolated.directory / name).read_text(), name
    assert ADVICE not in (isolated.directory / "other.err").read_text()


@pytest.mark.full
@both_sources
def test_exec_on_an_isolated_cpu_is_seen_and_wakes_nobody(isolated: Shell, source: str) -> None:
    """The last program starts on CPU 1, in a process whose former maps we have read."""
    isolated.source = source
    chain = "./elsewhere 300 /usr/bin/taskset -c 1" + " ./elsewhere 0" * 50 + " ./there 3000"
    (isolated.directory / "script").write_text(f"""cat /proc/interrupts >$1.before
        {chain} & until [ $(cat /proc/$!/comm) = there ]; do sleep 0.1; done; sleep 0.2
        cat /proc/interrupts >$1.after; taskset -p -c 0 $!; wait""")
    profile = isolated.record("bash script with", "-a --no-lines", before="bash script without")
    assert_path(profile, "main", "outer", "hot_there", least_ms=1000)
    without, during = (interrupts_of_cpu_1(isolated, name)["IWI:"] for name in ("without", "with"))
    assert during < without + 50, "side-band has several records for each of the 50 execs"


@pytest.mark.full
def test_reload_takes_an_isolated_cpu_in_and_leaves_it_again(isolated: Shell) -> None:
    isolated.build("later", "named.c", "-DHOT=hot_later")
    result = isolated.run(f"""{IN_GUEST}
        reload() {{
            echo "$1" >config.yaml; : >log; kill -HUP $daemon
            until grep -q reloaded log; do sleep 0.2; done
            pyroprof status --state-dir state --json | grep cpus_left_out
        }}
        state_in_memory; echo 'lines: false' >config.yaml
        start -c config.yaml --interval 1s --dir out
        reload 'cpus: all'; taskset -c 1 ./there 1000; taskset -cp $daemon
        reload 'lines: false'; taskset -c 1 ./later 1000; stop""")
    included, affinity, excluded = result.out.splitlines()
    assert "null" in included and affinity.endswith(": 0") and '"1"' in excluded
    profiles = stored(isolated.directory / "out")
    assert sum(ms(under(p, "hot_there")) for p in profiles) == pytest.approx(1000, rel=0.15)
    assert not any(under(profile, "hot_later") for profile in profiles)


def test_reload_notices_a_new_isolated_partition(vm: Shell) -> None:
    vm.run("echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control || true")
    if "cpuset.cpus.isolated" not in vm.run("ls /sys/fs/cgroup").out:
        pytest.skip("this kernel does not list its isolated partitions")
    result = vm.run(f"""{IN_GUEST}
        left_out() {{ pyroprof status --state-dir state --json | grep cpus_left_out; }}
        state_in_memory; start --interval 1s; left_out
        part=/sys/fs/cgroup/part; mkdir $part; trap 'rmdir $part; umount -l state' EXIT
        echo 1 >$part/cpuset.cpus; echo isolated >$part/cpuset.cpus.partition
        kill -HUP $daemon; until grep -q reloaded log; do sleep 0.2; done; left_out; stop
        echo member >$part/cpuset.cpus.partition""")
    before, after = result.out.splitlines()
    assert "null" in before and '"1"' in after


@two_cpus_here
def test_only_the_listed_cpus_are_sampled(native: Shell) -> None:
    for cpu in (0, 1):
        native.build(f"on{cpu}", "named.c", f"-DHOT=hot{cpu}")
    script = "taskset -cp $$; taskset -c 0 ./on0 700; taskset -c 1 ./on1 300"
    profile = native.record(f"sh -c '{script}'", "--cpus 1 --no-lines")
    assert not under(profile, "hot0")
    assert_path(profile, "main", "outer", "hot1", least_ms=200)
    assert any(comment.startswith("CPUs left out: 0") for comment in profile.comments)
    assert "the target runs on CPUs that are left out (0)" in profile.result.err
    own = native.run("taskset -cp $$").out
    assert profile.result.out.partition(":")[2] == own.partition(":")[2]


@two_cpus_here
def test_reload_moves_the_daemon_to_the_listed_cpus(daemons: Daemons) -> None:
    def allowed() -> set[int]:
        threads = os.listdir(f"/proc/{daemon.process.pid}/task")
        return set().union(*(os.sched_getaffinity(int(thread)) for thread in threads))

    daemon = daemons.start(config="cpus: 0")
    assert allowed() == {0} and daemon.status()["cpus_left_out"].startswith("1")
    (daemon.directory / "config.yaml").write_text("cpus: [1]")
    daemon.reload()
    assert allowed() == {1} and daemon.status()["cpus_left_out"].startswith("0")
    (daemon.directory / "config.yaml").write_text("cpus: all")
    daemon.reload()
    assert allowed() >= {0, 1} and daemon.status()["cpus_left_out"] is None


@pytest.mark.parametrize(
    ("cpus", "message"),
    [
        ("3-1", "takes all, or a list of CPUs such as 0-3,8, not '3-1'"),
        ("0,8000", "names CPU 8000, which this host lacks (it has 0"),
    ],
)
def test_bad_list_is_refused(native: Shell, cpus: str, message: str) -> None:
    for command in ("record", "daemon --check"):
        assert f"--cpus {message}" in native.run(f"pyroprof {command} --cpus {cpus}", status=2).err
    (native.directory / "config.yaml").write_text(f"interval: 5s\ncpus: {cpus}\n")
    checked = native.run("pyroprof daemon --check -c config.yaml", status=1)
    assert f"line 2: cpus {message}" in checked.err
