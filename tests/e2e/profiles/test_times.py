# SPDX-License-Identifier: Apache-2.0
"""Each sample says in which seconds it arose, by the profiled program's own clocks."""

import gzip
import os
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from daemons import stored
from machines import WORKLOADS
from pprof import TIME_LABEL
from stacks import MS, under


def ms_by_second(profiles, function, column="cpu"):
    totals = Counter()
    for sample in (sample for profile in profiles for sample in under(profile, function)):
        for second, fraction in sample.seconds.items():
            totals[second] += fraction * sample.values[column] / MS
    return totals


def assert_work_is_in_its_seconds(profiles, printed):
    first, *used = map(float, printed.split())
    for function, expected in ("early", {0: used[0], 1: used[1]}), ("late", {3: used[2]}):
        found = ms_by_second(profiles, function)
        for offset in range(-1, 5):
            assert found[first + offset] == pytest.approx(expected.get(offset, 0), rel=0.1, abs=30)


def test_recording_places_work_in_its_seconds(native):
    profile = native.record(native.build("bursts", "bursts.c"), "-F 499")
    assert_work_is_in_its_seconds([profile], profile.result.out)
    native.run("pyroprof upload --state-dir state --dir copy --label a=b out.pb.gz")
    assert_work_is_in_its_seconds(stored(native.directory / "copy"), profile.result.out)


def test_daemon_places_work_in_its_seconds_and_servers_get_no_times(native, mock):
    server = mock()
    native.build("bursts", "bursts.c")
    options = f"--source perf --state-dir state -F 499 --interval 2500ms --pyroscope {server.url}"
    result = native.run(f"""(await 'grep "sampling at" log' >/dev/null; exec ./bursts) &
        pyroprof daemon {options} -p $! 2>log""")
    assert_work_is_in_its_seconds(stored(native.directory / "state/spool"), result.out)
    sent = [sample for request in server.accepted for sample in request.profile.samples]
    assert sent and not any(sample.seconds for sample in sent)


@pytest.mark.full
def test_sample_that_waits_for_its_file_keeps_its_second(native, daemons):
    """The helpers are kept stopped until the work is over, so its samples reach a later file."""
    native.build("bursts", "bursts.c")
    script = "until [ -e go ]; do sleep 0.1; done; ./bursts >used; sleep 60"
    daemons.run_target("bash", "-c", script)
    daemon = daemons.start(pace="-F 499 --interval 1s")
    daemon.wait_intervals(1)
    used, stopped = native.directory / "used", set()
    (native.directory / "go").touch()
    while not used.exists() or not used.read_text():
        children = Path(f"/proc/{daemon.process.pid}/task").glob("*/children")
        with suppress(OSError):
            for helper in {int(pid) for path in children for pid in path.read_text().split()}:
                os.kill(helper, signal.SIGSTOP)
                stopped.add(helper)
    for helper in stopped:
        with suppress(ProcessLookupError):
            os.kill(helper, signal.SIGCONT)
    daemon.wait_intervals(2)
    daemon.stop()
    profiles = stored(daemon.spool)
    assert_work_is_in_its_seconds(profiles, used.read_text())
    assert any(
        second < profile.start_ns // 10**9
        for profile in profiles
        for sample in under(profile, "early")
        for second in sample.seconds
    )


def test_wait_is_spread_over_the_seconds_that_it_lasted(vm):
    profile = vm.record(vm.build("bursts", "bursts.c"), "-t block")
    first = int(profile.result.out.split()[0])
    found = ms_by_second([profile], "rest", "delay")
    assert found.pop(first + 2) == pytest.approx(1000, abs=60) and found.total() < 60


@pytest.mark.full
@pytest.mark.parametrize(
    "command", ["/usr/bin/python3 {}/mixed.py 15", "./service 15000", "./timed shares 15000"]
)
def test_times_add_at_most_a_third_to_a_file(native, command, record_property):
    """At 999 Hz, stacks repeat as they do on ten busy CPUs at the default rate.

    The recording lasts one interval, however busy the machine is.
    Release 0.1.0 wrote the same samples with no times, at zlib's first level.
    """
    native.here(f"go build -o service {WORKLOADS}/service.go")
    native.build("timed", "timed.c")
    profile = native.record(command.format(WORKLOADS), "-F 999 -d 15s")
    timed = (native.directory / "out.pb.gz").stat().st_size
    for sample in profile.message.sample:
        while sample.label and profile.strings[sample.label[-1].key] == TIME_LABEL:
            del sample.label[-1]
    plain = len(gzip.compress(profile.message.SerializeToString(), 1))
    record_property("growth", f"{timed / plain - 1:.1%} of {plain} bytes")
    assert timed < plain * 4 / 3
