# SPDX-License-Identifier: Apache-2.0
"""`report --base`: how the base is scaled, which side a file goes to, and what a report covers."""

import json
import re
from datetime import datetime

import pprof
import pytest
from pprof import Builder
from reports import MS, folded, refusal, run

SECOND = 1000 * MS
NOON = int(datetime.fromisoformat("2026-03-01T12:00:00+00:00").timestamp()) * SECOND
RELEASED = "pyroprof 0.1.0, perf source: 99 samples, 100.0% of user stacks whole, 0 lost"
ONE_RUN = "runs of a command to its end: 1"
WAITS = (("contentions", "count"), ("delay", "nanoseconds"))


def recording(path, seconds, cpu, *comments, service="app"):
    profile = Builder(time_nanos=NOON, duration_nanos=round(seconds * SECOND))
    profile.add(["main"], cpu * 100, cpu * SECOND, comm="app", service_name=service)
    profile.message.comment.extend(map(profile.string, comments))
    return profile.write(path)


def change(*args):
    return float(re.search(r"in the base \((\S+)%\)", run(*args).stdout)[1])


def test_commands_compare_as_their_own_clocks_do_and_windows_as_rates(native):
    program = native.build("timed", "timed.c")
    used = {}
    for name, work, wait in ("once", 200, 0), ("twice", 400, 0), ("waits", 200, 0.4):
        command = f"sh -c 'sleep {wait}; exec {program} shares {work}'"
        result = native.run(f"{native.recorder('-F 1999', f'{name}.pb.gz')} -- {command}")
        used[name] = json.loads(result.out)["self"]
    once = native.directory / "once.pb.gz"
    for name in "twice", "waits":
        found = 1 + change("--base", once, native.directory / f"{name}.pb.gz") / 100
        assert found == pytest.approx(used[name] / used["once"], rel=0.1)
    for name, seconds in ("short", 0.1), ("long", 0.2):
        native.run(f"{native.recorder(f'-d {seconds}', f'{name}.pb.gz')} -- {program} shares 9000")
    result = run("--base", native.directory / "short.pb.gz", native.directory / "long.pb.gz")
    assert "Compared as rates" in result.stdout and not result.stderr


@pytest.mark.parametrize(
    ("how", "percent", "words"),
    [
        ("auto", 200, "as measured: the base is scaled by 1 (--normalize none)"),
        ("none", 200, "as measured: the base is scaled by 1 (--normalize none)"),
        ("time", 50, "as rates: the base is scaled by 2 (--normalize time)"),
        ("total", 0, "as shares of the total: the base is scaled by 3 (--normalize total)"),
    ],
)
def test_every_format_says_how_the_base_was_scaled(tmp_path, how, percent, words):
    base = recording(tmp_path / "base.pb.gz", 4, 1, ONE_RUN)
    args = ["--normalize", how, "--base", base, recording(tmp_path / "new.pb.gz", 8, 3, ONE_RUN)]
    assert change(*args) == percent
    assert f"\nCompared {words}\n" in run(*args).stdout
    for name in "out.html", "out.folded", "out.pb.gz":
        assert words in run(*args, "-o", tmp_path / name).stderr
    assert f'"compared {words}"' in (tmp_path / "out.html").read_text()
    assert f"# compared {words}.\n" in (tmp_path / "out.folded").read_text()
    assert f"compared {words}" in pprof.parse((tmp_path / "out.pb.gz").read_bytes()).comments


def test_several_runs_compare_per_run_also_once_merged(tmp_path):
    (tmp_path / "base").mkdir()
    for number, cpu in enumerate([1, 2, 3]):
        recording(tmp_path / f"base/{number}.pb.gz", 9.5, cpu, ONE_RUN)
    new = recording(tmp_path / "new.pb.gz", 3.5, 3, ONE_RUN)
    run("-o", tmp_path / "merged.pb.gz", tmp_path / "base")
    for base in "base", "merged.pb.gz":
        assert change("--base", tmp_path / base, new) == 50
    assert "per run: the base is scaled by 0.3333" in run("--base", tmp_path / "base", new).stdout


@pytest.mark.parametrize(
    ("seconds", "service", "percent", "advice"),
    [
        ((1.2, 2.4), "app", 100, "--normalize time"),
        ((30.0002, 60.0004), "app", 0, "--normalize none"),
        ((1.2, 2.4), "shop", 0, ""),
    ],
    ids=["command", "process-with-d", "host"],
)
def test_files_of_the_first_release_compare_as_what_they_were(
    tmp_path, seconds, service, percent, advice
):
    base = recording(tmp_path / "base.pb.gz", seconds[0], 1, RELEASED, service=service)
    new = recording(tmp_path / "new.pb.gz", seconds[1], 2, RELEASED, service=service)
    assert change("--base", base, new) == percent
    warning = run("--base", base, new).stderr
    assert advice in warning and bool(warning) == bool(advice)


def test_what_is_in_use_is_not_scaled_and_the_report_says_so(tmp_path):
    types = [
        (f"{kind}_{what}", unit)
        for kind in ("alloc", "inuse")
        for what, unit in (("objects", "count"), ("space", "bytes"))
    ]
    for name, seconds in ("base", 10), ("new", 20):
        profile = Builder(types, duration_nanos=seconds * SECOND)
        profile.add(["main"], 1, 100, 1, 100, __name__="memory").write(tmp_path / f"{name}.pb.gz")
    args = ["--base", tmp_path / "base.pb.gz", tmp_path / "new.pb.gz"]
    assert (change(*args), change(*args, "--sample-type", "alloc_space")) == (0, -50)
    assert "2 for alloc_space, 1 for inuse_objects and 1 for inuse_space" in run(*args).stdout


def test_rates_need_durations(tmp_path):
    base, new = recording(tmp_path / "a.pb.gz", 0, 1), recording(tmp_path / "b.pb.gz", 2, 2)
    assert change("--base", base, new) == 100
    assert "it has no duration (use" in refusal("--normalize", "time", "--base", base, new)


@pytest.fixture
def minute(tmp_path):
    """Four intervals from noon, with 1, 2, 4 and 8 s of CPU. The second and the last also wait."""
    directory = tmp_path / "archive"
    directory.mkdir()
    for number in range(4):
        time = {"time_nanos": NOON + 15 * number * SECOND, "duration_nanos": 15 * SECOND}
        stem = f"{{:010}}-20260301T1200{15 * number:02}.000Z-15000ms"
        cpu = Builder(**time).add(["main"], 1, SECOND << number)
        cpu.write(directory / f"{stem.format(2 * number)}.pb.gz")
        if number % 2:
            waits = Builder(WAITS, **time).add(["main"], 1, SECOND << number)
            waits.write(directory / f"{stem.format(2 * number + 1)}.mutex.pb.gz")
    return directory


def at(**seconds):
    return [f"--{name.replace('_', '-')}=2026-03-01T12:00:{s:02}Z" for name, s in seconds.items()]


def covered(table):
    """Returns the seconds past noon at which the profile starts and ends, and then the base."""
    times = re.findall(r"2026-03-01T12:(\d\d):(\d\d)\.000Z", table)
    return [60 * int(minutes) + int(seconds) for minutes, seconds in times]


@pytest.mark.parametrize(
    ("options", "times", "total"),
    [
        (at(base_until=20, since=20), [15, 60, 0, 15], "14.00 s in 45.00 s, against 3.00 s"),
        (at(base_until=25, since=25), [30, 60, 0, 30], "12.00 s in 30.00 s, against 3.00 s"),
        (at(base_since=1, since=46), [45, 60, 0, 45], "8.00 s in 15.00 s, against 2.33 s"),
        (at(base_until=29), [30, 60, 0, 30], "12.00 s in 30.00 s, against 3.00 s"),
        (
            ["-tmutex", *at(base_until=35, since=35)],
            [35, 60, 0, 35],  # an interval with no waits has none in any of its seconds
            "8.00 s in 25.00 s, against 1.43 s",
        ),
    ],
)
def test_no_time_is_on_both_sides(minute, options, times, total):
    table = run(*options, minute).stdout
    assert covered(table) == times and total in table


def test_a_file_that_is_named_for_one_side_leaves_the_others_directory(minute):
    first = min(minute.iterdir())
    assert covered(run("--base", first, minute).stdout) == [15, 60, 0, 15]
    assert covered(run("--base", minute, first).stdout) == [0, 15, 15, 60]


def test_two_windows_in_one_file_are_refused(minute):
    message = refusal(*at(base_since=16, base_until=20, since=22, until=28), minute)
    assert "both sides fall in the same profile" in message and covered(message) == [15, 30]


def test_a_report_gives_the_time_that_it_covers_not_the_time_asked_for(minute, tmp_path):
    assert covered(run(*at(since=20, until=31), minute).stdout) == [15, 45]
    first, *_, last = sorted(minute.glob("*ms.pb.gz"))
    assert covered(run("-o", tmp_path / "gap.pb.gz", first, last).stderr) == [0, 60]
    table = run(tmp_path / "gap.pb.gz").stdout
    assert covered(table) == [0, 60] and " in 30.00 s\n" in table


def test_a_hosts_roots_are_services_and_a_commands_are_processes(tmp_path):
    host = Builder()
    for service, periods in ("shop", 3), ("billing", 1):
        host.add(["main"], 1, periods * 10 * MS, comm="python3", service_name=service)
    path = host.write(tmp_path / "host.pb.gz")
    assert folded(path) == ["billing;python3;main 1", "shop;python3;main 3"]
    for comment, service in (RELEASED, "app"), (ONE_RUN, "launcher"):
        command = recording(tmp_path / "command.pb.gz", 1.5, 1, comment, service=service)
        assert folded(command) == ["app;main 100"]
