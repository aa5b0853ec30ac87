# SPDX-License-Identifier: Apache-2.0
"""Block, mutex, run queue and fault profiles, against what the workloads measure themselves."""

import json
from collections import Counter

import pprof
import pytest
from daemons import IN_GUEST, stored
from reports import rows_of
from servers import POSTGRES
from stacks import KERNEL, MS, calls, in_order, is_whole, under

HELD = '#!/bin/sh\nread word </run/go; exec ./waits "$@"\n'


def run(vm, types, command, before="", options=""):
    """Returns a profile of each type, and the workload's reports by name.

    Only the daemon records several types at once. The workload then waits until the daemon has
    read its files.
    """
    vm.build("waits", "waits.c", "-pthread")
    script = vm.recorder(f"-t {types[0]} --no-lines {options} -- {command}", f"{types[0]}.pb.gz")
    if len(types) > 1:
        script = f"""{IN_GUEST} rm -f /run/go; mkfifo /run/go
            ({command.replace("./waits", "./held")}) & target=$!
            start -t {",".join(types)} -F {vm.rate} --interval 2s -p $target
            echo >/run/go; wait $target; stop
            for name in {" ".join(types)}; do
                pyroprof report -t $name -o $name.pb.gz state/spool; done"""
        (vm.directory / "held").write_text(HELD)
        (vm.directory / "held").chmod(0o755)
    result = vm.run(f"{before}\n{script}")
    reports = {row["name"]: row for row in map(json.loads, result.out.splitlines())}
    return [vm.load(f"{name}.pb.gz") for name in types], reports


def total(profile, name, column=-1):
    """The total under a function: in milliseconds, or a count for column 0."""
    samples = under(profile, name)
    assert all(map(is_whole, samples)), [sample.names for sample in samples]
    value = sum(sample.values[profile.types[column][0]] for sample in samples)
    return value / MS if profile.types[column][1] == "nanoseconds" else value


def main_cause(profile, name):
    return max(under(profile, name), key=lambda sample: sample.values["delay"]).labels["cause"]


def off_cpu(report):
    """The result is a little low: on an idle CPU, a thread accrues CPU time from its wake-up."""
    return report["wall"] - report["cpu"]


@pytest.mark.core
def test_sleeps_and_locks_add_up_under_their_stacks(vm, record_property):
    command = "./waits many 1"
    (block, mutex, queue), reports = run(vm, ["block", "mutex", "runqueue"], command)
    causes = {"sleeps": "sleep", "locks": "lock", "condition": "other", "socket": "network"}
    for name, report in reports.items():
        waited = off_cpu(report) - total(queue, name)
        record_property(name, f"{total(block, name) / waited - 1:+.1%}")
        assert total(block, name) == pytest.approx(waited, rel=0.05)
        assert total(block, name, 0) == pytest.approx(report["count"], rel=0.1, abs=2)
        assert main_cause(block, name) == causes[name.rpartition("_")[2]]
        expected = waited if name.endswith("locks") else 0
        assert total(mutex, name) == pytest.approx(expected, rel=0.05, abs=10)
    assert len(reports) == 6 and reports["short_locks"]["count"] > 200
    longest = max(under(block, "long_sleeps"), key=lambda sample: sample.values["delay"])
    kernel = [frame.name for frame in longest.frames if frame.mapping == KERNEL]
    assert "nanosleep" in " ".join(kernel) and kernel[-1] == "schedule", kernel
    assert block.types == [("contentions", "count"), ("delay", "nanoseconds")]


@pytest.mark.parametrize(("count", "ms_each"), [(400, 5), (3, 600)])
def test_disk_waits_add_up(vm, record_property, count, ms_each):
    disk = (
        f"modprobe null_blk irqmode=2 completion_nsec={ms_each}000000; trap 'rmmod null_blk' EXIT"
    )
    (block, queue), reports = run(vm, ["block", "runqueue"], f"./waits disk {count}", disk)
    waited = off_cpu(reports["read_disk"]) - total(queue, "read_disk")
    record_property("error", f"{total(block, 'read_disk') / waited - 1:+.1%}")
    assert waited > 0.8 * count * ms_each
    assert total(block, "read_disk") == pytest.approx(waited, rel=0.05)
    assert main_cause(block, "read_disk") == "disk"


def limited(quota, period, command):
    """A command that runs in a cgroup with a limit on its CPU, in either version."""
    return f"""sh -c 'cd /sys/fs/cgroup; mkdir -p slow; if [ -e cgroup.controllers ]
        then echo +cpu >cgroup.subtree_control; echo {quota} {period} >slow/cpu.max
        else echo {period} >slow/cpu.cfs_period_us; echo {quota} >slow/cpu.cfs_quota_us; fi
        echo $$ >slow/cgroup.procs; cd $OLDPWD; exec {command}'"""


@pytest.mark.parametrize(("quota", "period"), [(4000, 16000), (200_000, 800_000)])
def test_throttling_is_run_queue_time(vm, record_property, quota, period):
    command = limited(quota, period, "./waits throttled 800")
    (queue,), reports = run(vm, ["runqueue"], command)
    waited = off_cpu(reports["throttled"])
    record_property("error", f"{total(queue, 'throttled') / waited - 1:+.1%}")
    assert waited > 1200
    assert total(queue, "throttled") == pytest.approx(waited, rel=0.05)


def test_cpu_block_and_run_queue_make_up_wall_time(vm, record_property):
    command = limited(5000, 20000, "./waits mixed 1")
    profiles, reports = run(vm, ["cpu", "block", "runqueue"], command)
    parts = [total(profile, "work_and_sleep") for profile in profiles]
    wall = reports["work_and_sleep"]["wall"]
    record_property("parts", f"{parts}, {sum(parts) / wall - 1:+.1%}")
    assert sum(parts) == pytest.approx(wall, rel=0.05) and min(parts) > wall / 10


@pytest.mark.core
def test_deadlock_from_before_the_start_shows_in_every_interval(vm):
    """The deadlocked process has more waiting threads than the module lists at once."""
    vm.build("waits", "waits.c", "-pthread")
    vm.run(f"""{IN_GUEST} ./waits deadlock 300 & target=$!
        until [ $(ls /proc/$target/task | wc -l) = 303 ]; do sleep 0.2; done
        await "! grep -v ') S ' /proc/$target/task/*/stat"
        start -t block,mutex --interval 2s -p $target; sleep 5; stop""")
    spool = vm.directory / "state/spool"
    intervals = len(list(spool.glob("*ms.pb.gz")))
    for name in ("block", "mutex"):
        profiles = stored(spool, name)
        # The last interval may be too short to list a wait in.
        assert len(profiles) >= intervals - 1 >= 3
        for profile in profiles:
            for function in ("wants_first", "wants_second"):
                (sample,) = under(profile, function)
                assert is_whole(sample) and "pthread_mutex_lock" in " ".join(calls(sample))
                assert "futex" in " ".join(sample.names) and not sample.values["contentions"]
        time = sum(profile.duration_ns for profile in profiles) / MS
        assert sum(total(one, "wants_first") for one in profiles) == pytest.approx(time, rel=0.05)
        parked = sum(total(profile, "parked") for profile in profiles)
        assert parked == pytest.approx(300 * time if name == "block" else 0, rel=0.05)
    assert "wants_first" in vm.run("pyroprof report -t mutex --top 50 state").out


def test_storm_of_switches_loses_nothing_and_keeps_its_total(vm, record_property):
    """On one CPU, each of the two threads waits exactly while the other runs."""
    command = "taskset 1 ./waits pingpong 12000"
    (block, queue), reports = run(vm, ["block", "runqueue"], command)
    estimate = total(block, "ping") + total(queue, "ping")
    record_property("ping", f"{reports['ping']}, {estimate / off_cpu(reports['ping']) - 1:+.1%}")
    assert estimate == pytest.approx(off_cpu(reports["ping"]), rel=0.05)
    for name, profile in ("block", block), ("runqueue", queue):
        summaries = [part.comments[0] for part in stored(vm.directory / "state/spool", name)]
        assert all(summary.endswith(" 0 lost") for summary in summaries) and not under(
            profile, "[lost]"
        )
        samples = sum(int(summary.split(": ")[1].split()[0]) for summary in summaries)
        assert samples < min(reports["ping"]["count"], 2 * vm.rate * profile.duration_ns / 1e9)


@pytest.mark.core
def test_faults_add_up(vm, record_property):
    command = "./waits faults 5000"
    (faults,), reports = run(vm, ["faults"], command, options=f"-F {2 * vm.rate}")
    count = reports["touch_pages"]["count"]
    record_property("error", f"{total(faults, 'touch_pages') / count - 1:+.1%} of {count}")
    assert faults.types == [("faults", "count")]
    assert total(faults, "touch_pages") == pytest.approx(count, rel=0.06)
    assert any(in_order(calls(sample), "main", "touch_pages") for sample in faults.samples)


def test_kernel_locks_show_where_the_kernel_tells_of_them(vm):
    (mutex,), _ = run(vm, ["mutex"], "./waits remap")
    found = [one for one in under(mutex, "remap") if "down_" in " ".join(one.names)]
    assert bool(found) == ("kernel's locks" in vm.run("pyroprof doctor --state-dir x || true").out)
    assert not any("contention_end" in " ".join(sample.names) for sample in mutex.samples)
    if not found:
        vm.run(
            "! ls -d /sys/kernel/{,debug/}tracing/events/lock/contention_begin 2>/dev/null | grep ."
        )
        pytest.skip("this kernel has no tracepoints for lock contention")


KEYS = """
import struct
symbols = {line.split()[2]: int(line.split()[0], 16) for line in open('/proc/kallsyms')}
core = open('/proc/kcore', 'rb')
start, count = struct.unpack('<32xQ16xH6x', core.read(64))
core.seek(start)
loads = [struct.unpack('<8xQQ8xQ16x', core.read(56)) for _ in range(count)]
def enabled(address):
    core.seek(next(at + address - base for at, base, size in loads if 0 <= address - base < size))
    return core.read(4) != bytes(4)
names = 'sched_switch sched_wakeup contention_begin sched_process_exit'.split()
on = [name for name in names if enabled(symbols['__tracepoint_' + name] + 8)]
print(*on, *['faults'] * enabled(symbols['perf_swevent_enabled'] + 2 * 16))
"""


@pytest.mark.full
def test_types_that_are_off_have_no_probes(vm):
    """The test reads the kernel's static keys from /proc/kcore, at their offsets in Linux 6.1."""
    (vm.directory / "keys.py").write_text(KEYS)
    expected = {
        "cpu": "",
        "block": "sched_switch sched_wakeup",
        "mutex": "sched_switch sched_wakeup contention_begin",
        "faults": "faults",
        "heap": "sched_process_exit",
    }
    for name, probes in expected.items():
        options = f"-t {name} --no-lines --cgroup /sys/fs/cgroup/idle"
        script = f"mkdir -p /sys/fs/cgroup/idle; {vm.recorder(options)} -- /usr/bin/python3 keys.py"
        assert vm.run(script).out.strip() == probes
    assert vm.run("/usr/bin/python3 keys.py").out.strip() == ""


def test_other_types_need_the_module(native):
    assert "takes the module" in native.run(f"{native.recorder('-t block')} -- true", 1).err
    assert "give it a command" in native.run("pyroprof record -t heap", 2).err
    assert "wall: that takes" in native.run(f"{native.recorder('-t wall')} -- true", 1).err
    assert not (native.directory / "out.pb.gz").exists()


def test_daemon_on_perf_keeps_to_cpu_and_says_so(daemons):
    daemon = daemons.start("-t cpu,block")
    daemon.wait_intervals(2)
    assert "cannot profile block" in daemon.log and daemon.status()["types"] == "cpu"
    assert pprof.parse(next(daemon.spool.glob("*.pb.gz")).read_bytes()).types[1][0] == "cpu"


@pytest.mark.full
@pytest.mark.x86
def test_postgresql_waits_for_a_lock_in_epoll(vm):
    """psql times the statement that waits. An idle server's waits all have the cause `poll`."""
    result = vm.run(f"""{POSTGRES} here=$PWD; cd /tmp; as_nobody initdb -N -D $data >/dev/null
        as_nobody pg_ctl -s -w -D $data -o '-k /tmp -h ""' -l $data/log start; cd $here
        {vm.recorder("-t block --no-lines -p $(head -1 $data/postmaster.pid)")} & recorder=$!
        sql -c 'select pg_advisory_lock(1)' -c '\\! touch held' -c 'select pg_sleep(6)' >/dev/null &
        until [ -e held ]; do sleep 0.1; done
        sql -c '\\timing' -c 'select pg_advisory_lock(1)' | grep -o '[0-9.]* ms'
        kill $recorder; wait; cd /tmp; as_nobody pg_ctl -s -D $data stop; rm -r $data""")
    by_cause = Counter()
    for sample in vm.load().samples:
        by_cause[sample.labels["cause"]] += sample.values["delay"] / MS
    assert by_cause["lock"] == pytest.approx(float(result.out.split()[0]), rel=0.1)
    assert by_cause["poll"] > 6000 > by_cause["network"]


@pytest.mark.full
@pytest.mark.x86
def test_the_block_table_of_postgresql_starts_with_the_locks_of_a_contended_row(vm):
    """One client holds the row. The next waits for its transaction, and the rest for the tuple."""
    result = vm.run(f"""{POSTGRES} cd /tmp; as_nobody initdb -N -D $data >/dev/null
        as_nobody pg_ctl -s -w -D $data -o '-k /tmp -h "" -c fsync=off' -l $data/log start
        sql -c 'create table stock as select 0 as n'
        echo 'begin; update stock set n = n + 1; select pg_sleep(0.05); commit' >$data/sell.sql
        pyroprof record --source module -t block -p $(head -1 $data/postmaster.pid) -- \\
            $bin/pgbench -n -h /tmp -U nobody -c 6 -T 8 -f $data/sell.sql postgres
        as_nobody pg_ctl -s -D $data stop; rm -r $data""")
    (vm.directory / "table.txt").write_text(result.out)
    first = rows_of(result.out)[:2]
    assert {row["FUNCTION"] for row in first} == {"LockTuple", "XactLockTableWait"}, result.out
    assert [row["CAUSE"] for row in first] == ["lock", "lock"]


def test_a_function_can_be_named_as_one_that_waits_for_a_lock(vm):
    (block,), _ = run(vm, ["block"], "./waits many 1", options="--lock-function 'long_sl*'")
    assert (main_cause(block, "long_sleeps"), main_cause(block, "short_sleeps")) == (
        "lock",
        "sleep",
    )
