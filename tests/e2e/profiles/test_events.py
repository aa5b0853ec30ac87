# SPDX-License-Identifier: Apache-2.0
"""Tracepoints, kernel functions and user functions, against programs that count their own calls."""

import json
import re

import pytest
from daemons import IN_GUEST, stored
from events import PROGRAMS, WRITES, build_probed, by_caller, record_runtime
from grafana import ROUTES, pyroscope
from reports import rows_of
from stacks import KERNEL, in_order, is_whole, under

from kmod import PATCHED

# Each of these comes once for each write.
EVENTS = {
    "tracepoint": f"{WRITES},weight=count",
    "kernel": "kprobe:write_null,weight=arg3",
    "user": "uprobe:libc:write,weight=arg3",
}
OPTIONS = " ".join(f"-e {event},unit=bytes,name={name}" for name, event in EVENTS.items())
UNWEIGHTED = " ".join(f"-e {event.partition(',')[0]},name={name}" for name, event in EVENTS.items())


def loaded(vm, names=EVENTS):
    return {name: vm.load(f"out.event-{name}_bytes.pb.gz") for name in names}


@pytest.mark.core
@pytest.mark.every_kernel
def test_counts_and_sizes_are_exact_below_the_rate(vm):
    own = "-e uprobe:./probed:emit,weight=arg1:s32,unit=bytes,name=own"
    vm.run(f"{vm.recorder(f'{OPTIONS} {own} --no-lines')} -- {build_probed(vm)} 50 20000")
    profiles = loaded(vm, [*EVENTS, "own"])
    for name, profile in profiles.items():
        assert by_caller(profile) == (150, 50), name
        assert by_caller(profile, "bytes") == (15000, 50000), name
        for sample in under(profile, "often"):
            assert is_whole(sample) and in_order(sample.names, "main", "often", "emit"), name
    for sample in under(profiles["kernel"], "often"):
        assert sample.names[-2:] in (["vfs_write", "write_null"], ["__vfs_write", "write_null"])
    assert {sample.names[-1] for sample in profiles["own"].samples} == {"emit"}
    first = rows_of(vm.run("pyroprof report -e kernel_bytes --lines out.pb.gz").out)[0]
    assert first["FUNCTION"] == "emit"


def test_counts_are_within_5_percent_above_the_rate(vm, record_property):
    """Each estimate rests on over 4,000 samples, so 5% is three standard errors."""
    rounds = 100_000
    recorder = vm.recorder(f"{UNWEIGHTED} --no-lines -F 1500 --ring-size 16M --event-budget 0")
    result = vm.run(f"{recorder} -- {build_probed(vm)} {rounds} 0", timeout=900)
    assert max(map(int, re.findall(r"(\d+) samples", result.err))) < 2 * rounds
    for name in EVENTS:
        often, seldom = by_caller(vm.load(f"out.event-{name}.pb.gz"))
        record_property(name, f"{often / 3 / rounds - 1:+.1%}, {seldom / rounds - 1:+.1%}")
        assert (often, seldom) == pytest.approx((3 * rounds, rounds), rel=0.05), name


@pytest.mark.parametrize("language", ["python", "java"])
def test_counts_are_exact_under_a_runtimes_frames(vm, language):
    record_runtime(vm, language, "write 50 0.03", OPTIONS)
    for name, profile in loaded(vm).items():
        assert by_caller(profile) == (150, 50), name
        assert by_caller(profile, "bytes") == (15000, 50000), name


@pytest.mark.parametrize("language", ["python", "java"])
def test_estimates_hold_under_a_runtimes_frames(vm, language, record_property):
    rounds = 60_000
    record_runtime(vm, language, f"write {rounds} 0", f"{UNWEIGHTED} --ring-size 64M", rate=1500)
    for name in EVENTS:
        often, seldom = by_caller(vm.load(f"out.event-{name}.pb.gz"))
        record_property(name, f"{often / 3 / rounds - 1:+.1%}, {seldom / rounds - 1:+.1%}")
        assert (often, seldom) == pytest.approx((3 * rounds, rounds), rel=0.05), name


def test_usdt_probe_is_enabled_and_weighed(vm):
    options = "-e usdt:probed:shop:emit,weight=arg2,name=size -e usdt:probed:shop:emit,weight=arg1"
    result = vm.run(f"""{build_probed(vm)} 5 0
        {vm.recorder(options + " --no-lines")} -- ./probed 10 0""")
    assert result.out.split() == ["0", "40"]
    assert by_caller(vm.load("out.event-size_sum.pb.gz"), "sum") == (3000, 10000)
    assert by_caller(vm.load("out.event-usdt_shop_emit_sum.pb.gz"), "sum") == (210, 70)


def test_function_is_found_by_its_demangled_name_with_every_overload(vm):
    vm.build("throws", "probed/throws.cc", compiler="g++")
    profile = vm.record("./throws 5", "-e uprobe:throws:shop::act --no-lines")
    assert by_caller(profile) == (15, 10)


def test_go_function_counts_once_though_its_stack_grows(vm):
    vm.here(f"GOTOOLCHAIN=local go build -ldflags=-s -o panics {PROGRAMS}/panics.go")
    profile = vm.record("./panics 10", "-e uprobe:./panics:main.act,weight=arg1 --no-lines")
    assert by_caller(profile) == (30, 10)
    assert by_caller(profile, "sum") == (3000, 10000)


def test_path_is_resolved_in_the_targets_own_root(vm):
    """The path is a link in the target's mount namespace, and leads nowhere in ours."""
    result = vm.run(f"""cp {build_probed(vm)} /tmp/outside
        unshare -m bash -c 'mount -t tmpfs none /mnt; cp probed /mnt/real; ln -s /mnt/real /mnt/app
            exec /mnt/app 0 20000' & target=$!
        /tmp/outside 0 20000 & await "grep -q /mnt/real /proc/$target/maps"
        {vm.recorder("-e uprobe:/mnt/app:emit --no-lines -d 2s")} -p $target
        touch stop; wait""")
    often, seldom = by_caller(vm.load())
    assert seldom > 10 and abs(often - 3 * seldom) <= 6, result.err


@pytest.mark.core
def test_switches_have_the_stack_of_the_task_that_leaves(vm):
    options = "-e cs -e tracepoint:sched:sched_switch --no-lines"
    vm.run(f"{vm.recorder(options)} -- {build_probed(vm)} 40 20000")
    for name in "context_switches", "tracepoint_sched_switch":
        asleep = [
            one for one in under(vm.load(f"out.event-{name}.pb.gz"), "usleep") if is_whole(one)
        ]
        assert sum(one.values["events"] for one in under_kernel(asleep, "do_nanosleep")) >= 40


def under_kernel(samples, name):
    return [
        sample
        for sample in samples
        if any(frame.name == name and frame.mapping == KERNEL for frame in sample.frames)
    ]


def test_event_with_interrupts_off_gets_its_user_stack_later(vm):
    """A sleep starts its timer under a lock that keeps interrupts off."""
    profile = vm.record(
        f"{build_probed(vm)} 40 20000", "-e tracepoint:timer:hrtimer_start --no-lines"
    )
    asleep = under_kernel(under(profile, "usleep"), "do_nanosleep")
    assert sum(sample.values["events"] for sample in asleep) >= 40
    assert all(map(is_whole, asleep))


@pytest.mark.core
def test_what_cannot_be_sampled_is_refused_before_the_command_runs(vm):
    build_probed(vm)
    for event, words in {
        "kprobe:no_such_function": "has no such function",
        "kprobe:pp_sample_take": "the module's own",
        "kprobe:do_int3" if not vm.toolchain.prefix else "kprobe:el1_dbg": "forbids|no such",
        "tracepoint:sched:nothing": "no such tracepoint",
        f"{WRITES},weight=size": "no numeric field 'size' .it has .*count",
        "uprobe:./probed:nothing": "probed: it has no such function",
        "uprobe:libc:memcpy": "among several versions",
        "usdt:./probed:shop:nothing": "no such USDT probe",
        "usdt:./probed:shop:emit,weight=arg3": "no argument 3",
        "LLC-load-misses": "has no such counter",
    }.items():
        result = vm.run(f"pyroprof record -e {event} -- touch ran", status=1)
        assert re.search(words, result.err), event
        assert not (vm.directory / "ran").exists()


def test_list_and_doctor_say_what_this_host_has(vm):
    listed = vm.run("pyroprof record -e list").out
    for line in "context-switches", WRITES, "kprobe:FUNCTION", "uprobe:FILE:FUNCTION":
        assert f"\n  {line}" in listed
    assert "tracepoint:ipi:" not in listed
    line = vm.run("pyroprof doctor | grep ' events '").out
    assert "; tracepoints; kernel functions; user functions" in line


def test_perf_source_counts_tracepoints_and_software_events(vm):
    options = f"-e {WRITES},weight=count,unit=bytes,name=w -e page-faults --source perf --no-lines"
    vm.run(f"{vm.recorder(options)} -- {build_probed(vm)} 10 20000")
    assert by_caller(vm.load("out.event-w_bytes.pb.gz")) == (30, 10)
    assert by_caller(vm.load("out.event-w_bytes.pb.gz"), "bytes") == (3000, 10000)
    assert vm.load("out.event-page_faults.pb.gz").total("events") > 10
    result = vm.run("pyroprof record --source perf -e kprobe:vfs_write -- true", status=1)
    assert "takes the module" in result.err


def test_hot_probes_hold_their_budget(vm):
    vm.build("chosen", "heap.c", "-pthread")
    result = vm.run(f"""{PATCHED} ./chosen churn & target=$!
        perl -e 'select undef, undef, undef, 0.0001 until -e "stop"' &
        {vm.recorder("-e uprobe:libc:malloc -e kprobe:schedule --event-budget 10 --no-lines")} \\
            -p $target 2>log & reader=$!
        await 'grep "no longer probing chosen" log'; await 'grep "schedule is paused" log'
        await "[ \\$(patched $target) = 0 ]"
        mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
        wc -l </sys/kernel/debug/kprobes/list
        kill $reader; wait $reader; touch stop; wait""")
    assert result.out.split()[0] == "0"
    for name, words in ("uprobe_malloc", "passed event_budget"), ("kprobe_schedule", "is paused"):
        assert any(words in comment for comment in vm.load(f"out.event-{name}.pb.gz").comments)


def test_cpu_may_go_offline_under_a_probe_on_the_scheduler(vm):
    """A CPU that is going down still wakes a thread after it has run its last irq_work."""
    cycle = "for on in 0 1 0 1; do echo $on >/sys/devices/system/cpu/cpu1/online; sleep 0.3; done"
    options = "-a -e kprobe:try_to_wake_up -e kprobe:complete -e cs --no-lines -F 5000"
    probed = f"taskset 2 {build_probed(vm)} 40 20000"
    vm.run(f"{vm.recorder(options)} -- bash -c '{cycle}; {probed}'", timeout=120)
    asleep = under(vm.load("out.event-context_switches.pb.gz"), "usleep")
    assert sum(sample.values["events"] for sample in asleep) >= 40


def test_killed_reader_leaves_no_probe(vm):
    result = vm.run(f"""{PATCHED} {build_probed(vm)} 0 20000 >/dev/null & target=$!
        mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
        probes() {{ cat /sys/kernel/debug/{{kprobes/list,tracing/?probe_events}} | wc -l; }}
        {vm.recorder(OPTIONS)} -p $target & await_probes $target; probes
        kill -9 $!; await '[ $(cat /sys/module/pyroprof/refcnt) = 0 ]'
        probes; patched $target; touch stop; wait $target""")
    assert result.out.split() == ["1", "0", "0"]


@pytest.mark.core
@pytest.mark.parametrize("options", ["-t heap", "-e uprobe:libc:write"])
def test_probes_go_only_into_the_chosen_cgroup(vm, options):
    result = vm.run(f"""{PATCHED} {build_probed(vm)} 0 20000 >/dev/null & inside=$!
        ./probed 0 20000 >/dev/null & outside=$!
        group=/sys/fs/cgroup/probed$inside; mkdir $group; echo $inside >$group/cgroup.procs
        {vm.recorder(f"{options} --no-lines")} --cgroup $group & reader=$!
        await_probes $inside; sleep 2; patched $outside
        kill $reader; touch stop; wait; rmdir $group""")
    assert result.out == "0\n"


CONFIG = f"""
events:
  - "{WRITES},weight=count,unit=bytes,name=written"
  - "uprobe:libc:write"
relabel_configs:
  - {{source_labels: [__meta_process_comm], regex: chosen, target_label: __profile_types__,
     replacement: 'cpu, written_bytes, uprobe_write'}}
"""


def test_daemon_probes_only_chosen_targets_and_its_tools_show_them(vm):
    build_probed(vm, "chosen")
    (vm.directory / "config.yaml").write_text(CONFIG)
    result = vm.run(f"""{IN_GUEST} {PATCHED} state_in_memory; cp chosen other
        start -c config.yaml --interval 2s -F 499
        ./chosen 0 5000 >/dev/null & chosen=$!; ./other 0 5000 >/dev/null & other=$!
        await_probes $chosen; await_intervals 2; patched $other >other.patched
        pyroprof top --state-dir state -e uprobe_write -n 1 >top.txt
        pyroprof report --state-dir state -e uprobe:libc:write --by comm --json >report.json
        pyroprof report --state-dir state -e written_bytes --timeline >timeline.txt
        echo 'events: [cs]' >config.yaml; kill -HUP $daemon
        await "ls state/spool/*.event-context_switches.pb.gz"; await "[ \\$(patched $chosen) = 0 ]"
        touch stop; wait $chosen $other; stop; cp -r state/spool .""")
    assert (vm.directory / "other.patched").read_text() == "0\n", result.err

    def programs(name):
        profiles = stored(vm.directory / "spool", f"event-{name}")
        return {one.labels.get("comm") for profile in profiles for one in profile.samples}

    assert programs("uprobe_write") == {"chosen"}
    assert programs("written_bytes") >= {"chosen", "other"}
    assert "emit" in (vm.directory / "top.txt").read_text()
    assert "other" in (vm.directory / "timeline.txt").read_text()
    assert "chosen" in json.dumps(json.loads((vm.directory / "report.json").read_text()))


@pytest.mark.outside("PYROSCOPE_BIN")
def test_pyroscope_has_each_event_under_its_own_name_by_every_route(vm, guest):
    url = f"http://{guest.HOST}:{guest.port_out}"
    sinks = [
        f"{{{ROUTES[one]}, name: {one}, url: '{url}', labels: {{route: {one}}}}}" for one in ROUTES
    ]
    (vm.directory / "config.yaml").write_text(f"sinks: [{', '.join(sinks)}]")
    events = f"-e kprobe:write_null -e {WRITES},weight=count,unit=bytes,name=written"
    build_probed(vm)
    with pyroscope(vm.directory, guest.port_out) as server:
        vm.run(f"""{IN_GUEST} state_in_memory; mkfifo /run/begin
            (read word </run/begin; ./probed 50 20000; sleep 1000; true) & target=$!
            start -c config.yaml {events} -F 499 --interval 2500ms -p $target
            echo >/run/begin; await "pgrep -P $target sleep"; await_intervals 2
            await "[ \\$(pyroprof status --state-dir state | grep -c 'backlog of 0') = 4 ]"
            stop; pkill -P $target; rm /run/begin""")
        for route in ROUTES:
            for type_id, expected in {
                "kprobe_write_null:events:count:kprobe_write_null:count": (150, 50),
                "written_bytes:events:count:written_bytes:count": (150, 50),
                "written_bytes:bytes:bytes:written_bytes:count": (15000, 50000),
            }.items():
                name, _, rest = type_id.partition(":")
                if route == "ingest":
                    name = "bytes" if name == "written_bytes" else "events"
                totals = server.totals(f'{{route="{route}"}}', f"{name}:{rest}")
                assert (totals["often"], totals["seldom"]) == expected, (route, type_id)
