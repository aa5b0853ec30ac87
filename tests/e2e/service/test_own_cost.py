# SPDX-License-Identifier: Apache-2.0
"""The cost that pyroprof gives for its processes, against the kernel's accounts of them."""

import os
import re
import resource
import signal
from pathlib import Path

import pytest
from costs import figure
from servers import wait_for


def children_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def status_field(pid, name):
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def test_record_gives_the_cpu_time_of_all_but_its_command(native):
    native.build("timed", "timed.c", "-g")
    result = native.run(f"""TIMEFORMAT='%3U %3S'
        time {native.recorder()} -- bash -c './timed shares 1000; times'""")
    *_, closing, whole = result.err.splitlines()
    command = sum(map(float, re.findall(r"0m([\d.]+)s", result.out)))
    ours = sum(map(float, whole.split())) - command
    assert figure(closing, "cost") == pytest.approx(ours, rel=0.1, abs=0.015)
    assert figure(closing, "helpers") > 0.005 and figure(closing, "record") > 0.001
    assert "kernel not measured" in closing and "interrupts" not in closing


def test_peak_memory_has_a_sandbox_that_has_ended(native):
    """A sandbox must read all of these names, and the rings and the other processes are smaller."""
    names = "".join(f"f{n}_{'x' * 1000}: ret\n" for n in range(40_000))
    functions = re.sub(r"(?m)^(\w+):", r".type \1, @function\n.size \1, 1\n\1:", names)
    (native.directory / "names.s").write_text(f".text\n{functions}")
    peaks = []
    for extra in "", "names.s -z noexecstack":
        profile = native.record(native.build("app", "named.c", extra) + " 300", "--no-lines")
        peaks.append(figure(profile.result.err, "peak memory"))
    assert peaks[1] - peaks[0] > 30e6


def test_status_gives_the_daemon_and_its_living_and_ended_helpers(daemons):
    daemon = daemons.start()
    daemon.wait_intervals(6)
    daemon.process.send_signal(signal.SIGSTOP)
    home = Path(f"/proc/{daemon.process.pid}")
    wait_for(lambda: "(stopped)" in (home / "status").read_text())
    anonymous = status_field(daemon.process.pid, "RssAnon") * 1024
    daemon.process.send_signal(signal.SIGCONT)
    cost = daemon.status()["cost"]
    before = children_seconds()
    daemon.stop()
    seconds = cost["cpu_seconds"]
    whole = children_seconds() - before
    assert 0.75 * whole - 0.02 < seconds["daemon"] + seconds["helpers"] <= whole
    assert seconds["helpers"] > 0.005 and seconds["kernel"] is None
    assert cost["memory_bytes"]["daemon"] == pytest.approx(anonymous, rel=0.2)
    assert cost["memory_bytes"]["helpers"] > 0
    assert cost["memory_bytes"]["kernel"] > os.cpu_count() * 64 * 1024
    assert cost["peak_total_memory_bytes"] >= sum(cost["memory_bytes"].values())


def test_daemon_gives_memory_back_after_a_burst_of_stacks(daemons):
    branches = daemons.shell.build("branches", "branches.c")
    script = f"until [ -e go ]; do sleep 0.1; done; {branches} 3000 250; touch done; exec sleep 99"
    daemons.run_target("bash", "-c", script)
    daemon = daemons.start(pace="-F 4000 --interval 1s")
    daemon.wait_intervals(2)
    before = status_field(daemon.process.pid, "RssAnon")
    (daemon.directory / "go").touch()
    wait_for((daemon.directory / "done").exists)
    daemon.wait_intervals(3)
    assert daemon.status()["cost"]["peak_memory_bytes"]["daemon"] > (before + 4000) * 1024
    assert status_field(daemon.process.pid, "RssAnon") < before + 1000


def test_daemon_takes_no_huge_pages_and_a_recorded_command_may(daemons):
    assert status_field(daemons.start().process.pid, "THP_enabled") == 0
    command = daemons.shell.run(f"{daemons.shell.recorder()} -- grep THP_enabled /proc/self/status")
    assert int(command.out.split()[1]) == status_field("self", "THP_enabled")
