# SPDX-License-Identifier: Apache-2.0
"""The module's account of its own cost, against the emulator's and the kernel's."""

import json
import re

import pytest
from costs import figure
from daemons import IN_GUEST
from machines import PYROPROF, ROOT

HZ = 999
STATUS = "pyroprof status --json --state-dir state | tr -d '\\n'; echo"


def count_instructions(native, script):
    """Runs the script in a guest whose clock advances a nanosecond for each instruction."""
    (native.directory / "script").write_text(f"PATH={PYROPROF.parent}:$PATH\n{script}")
    run = f"{ROOT}/tests/vm/run --count-instructions --cpus 1 --timeout 280"
    native.run(f"{run} -- bash -e script", timeout=600)
    return lambda name: (native.directory / name).read_text()


def costs_in(result):
    return [json.loads(line)["cost"] for line in result.out.splitlines() if line[:1] == "{"]


@pytest.mark.full
def test_time_of_a_tick_is_the_instructions_that_it_takes_from_a_thread(native, record_property):
    """The same work takes longer under pyroprof than under a timer that calls no handler."""
    native.build("steady", "steady.c")
    native.build("bare_timer", "bare_timer.c")
    record = f"pyroprof record --source module --no-lines -F {HZ} -o /tmp/out.pb.gz"
    read = count_instructions(
        native,
        f"""cp steady /tmp; ./bare_timer {HZ} /tmp/steady 14 >timer
        for frames in 14 126; do {record} -- /tmp/steady $frames >$frames 2>$frames.log; done""",
    )

    def took(name):
        """In the earlier rounds, the thread also pays for switches to the busy helpers."""
        return float(re.findall(r"took (\S+)", read(name))[-1])

    pairs = {}
    for frames in "14", "126":
        said = read(f"{frames}.log")
        counted = (1 - took("timer") / took(frames)) * 1e9 / HZ
        reported = figure(said, "kernel") * 1e9 / int(re.search(r"(\d+) samples", said)[1])
        longest = figure(said, "up to") * 1e9
        pairs[frames] = reported, counted, longest
        record_property(frames, f"{reported:.0f} of {counted:.0f}, longest {longest:.0f}")
    for reported, counted, longest in pairs.values():
        assert reported == pytest.approx(counted, rel=0.1), pairs
        assert 0.9 * counted < longest < 500_000, pairs


@pytest.mark.full
def test_estimate_for_frequent_events_is_most_of_what_they_add(native, record_property):
    """What a probe adds includes the tracepoint's dispatch, which the module cannot time."""
    native.build("waits", "waits.c")
    record = "pyroprof record --source module --no-lines -F 9 -t block -o /tmp/out.pb.gz"
    read = count_instructions(
        native,
        f"""cp waits /tmp; /tmp/waits pingpong 200 >plain
        {record} -- /tmp/waits pingpong 400 >watched 2>log""",
    )
    plain, watched = json.loads(read("plain")), json.loads(read("watched"))
    # The workload gives the CPU time of one of its two threads, which do the same.
    counted = 2e6 * (watched["cpu"] / watched["count"] - plain["cpu"] / plain["count"])
    reported = figure(read("log"), "kernel") * 1e9 / watched["count"]
    record_property("round trip", f"{reported:.0f} of {counted:.0f}")
    assert 0.7 * counted < reported < counted


@pytest.mark.core
@pytest.mark.parametrize("types", ["cpu", "cpu,block,mutex,faults,heap"])
def test_kernel_memory_is_what_the_kernel_lists(vm, types):
    """vmallocinfo gives each area with a guard page. Small objects, which it lacks, are 2%."""
    result = vm.run(f"""{IN_GUEST}
        sleep 1000 & target=$!; state_in_memory; start --interval 1s -t {types} -p $target
        {STATUS}; grep '\\[pyroprof\\]' /proc/vmallocinfo | grep -v pp_allocator_create >areas
        grep perf_event /proc/$daemon/maps >rings; stop; kill $target""")
    areas = [int(line.split()[1]) - 4096 for line in (vm.directory / "areas").open()]
    rings = re.findall(r"(?m)^(\w+)-(\w+)", (vm.directory / "rings").read_text())
    listed = sum(areas) + sum(int(end, 16) - int(start, 16) for start, end in rings)
    assert listed <= costs_in(result)[0]["memory_bytes"]["kernel"] <= 1.05 * listed


@pytest.mark.core
@pytest.mark.every_kernel
def test_cost_outlasts_a_session_and_is_unknown_under_perf(vm):
    vm.build("timed", "timed.c")
    result = vm.run(f"""{IN_GUEST}
        reload() {{ echo "$1" >state/config; : >log; kill -HUP $daemon; await grep reloaded log; }}
        state_in_memory; echo 'frequency: 499' >state/config
        pyroprof daemon --no-lines --state-dir state -c state/config 2>>log & daemon=$!
        await pyroprof status --state-dir state; ./timed shares 1500 >/dev/null; {STATUS}
        reload 'frequency: 1'; {STATUS}
        pyroprof doctor --state-dir state >doctor
        reload 'source: perf'; {STATUS}; pyroprof status --state-dir state >status; stop""")
    busy, reloaded, perf = costs_in(result)
    assert 0 < busy["cpu_seconds"]["kernel"] <= reloaded["cpu_seconds"]["kernel"]
    longest = "longest_interrupts_off_seconds"
    assert 0 < busy[longest] <= reloaded[longest]
    assert reloaded["peak_memory_bytes"]["kernel"] > busy["memory_bytes"]["kernel"]
    assert perf["cpu_seconds"]["kernel"] is None and perf[longest] is None
    assert "kernel not measured" in (vm.directory / "status").read_text()
    said = (vm.directory / "doctor").read_text()
    assert re.search(r"cost +of the daemon: [\d.]+ millicores \(kernel [\d.]+, .*interrupts", said)


@pytest.mark.full
def test_cpu_budget_counts_the_kernel(native, record_property):
    """The target sleeps, so the daemon has no samples, while the probes see every switch."""
    native.build("waits", "waits.c")
    read = count_instructions(
        native,
        f"""here=$PWD; cp waits /tmp; cd /tmp; echo 'frequency: 99' >config; sleep 1000 &
        pyroprof daemon --source module --state-dir state -c config --interval 400ms \\
            -t cpu,block -p $! 2>log & daemon=$!
        sleep 3; echo 'cpu_budget: 40' >>config; kill -HUP $daemon; sleep 2
        ({STATUS}) >$here/quiet; ./waits pingpong 1500; ({STATUS}) >$here/busy
        kill $daemon; wait $daemon; cp log $here""",
    )
    quiet, busy = json.loads(read("quiet")), json.loads(read("busy"))
    before, after = quiet["cost"]["cpu_seconds"], busy["cost"]["cpu_seconds"]
    rates = {part: round((after[part] - before[part]) / 1.5 * 1000, 1) for part in after}
    record_property("millicores", rates)
    assert rates["daemon"] + rates["helpers"] < 40 < rates["kernel"]
    assert busy["frequency"] < quiet["frequency"] == 99 and "cpu_budget is 40" in read("log")
