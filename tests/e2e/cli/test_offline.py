# SPDX-License-Identifier: Apache-2.0
"""Profiles that travel as files: symbolize, choosing by time, differences, and stored formats."""

import json
import shutil
import time

import pprof
import pytest
from browser import Browser
from daemons import make_profile, stored, upload
from machines import ROOT
from releases import record_two_releases
from reports import rows_of
from stacks import calls, ms, of, under

FIXTURE = ROOT / "tests/fixtures/state-v1"
HOUR = 3600


def test_appliance_profiles_are_symbolized_and_compared_offline(vm, native):
    record_two_releases(vm)
    before = stored(vm.directory / "carried/v2")
    assert not any(under(interval, "parse") for interval in before)
    native.run("pyroprof symbolize --debug-dir debug carried/v1 carried/v2")
    after = stored(vm.directory / "carried/v2")
    assert [one.total_ns for one in after] == [one.total_ns for one in before]
    options = "--label service_name=appliance --base carried/v1 carried/v2"
    rows = native.run(f"pyroprof report {options} -o change.html; pyroprof report {options}").out
    first = rows_of(rows)[0]
    assert first["numbers"][0].startswith("+") and first["FUNCTION"] == "parse"


@pytest.mark.parametrize(
    ("flags", "split"),
    [
        ("-g", "objcopy --only-keep-debug app debug/any-name"),
        ("-g -no-pie -fuse-ld=lld -Wl,--build-id", "cp app debug/"),
        ("", "objcopy --only-keep-debug app debug/app.debug"),
    ],
    ids=["debug-file", "unstripped", "no-dwarf"],
)
def test_symbolize_gives_what_the_unstripped_program_would_have(native, flags, split):
    native.build("app", "inlined.cc", flags, compiler="g++")
    expected = {tuple(calls(s)) for s in native.record("./app 400").samples if s.count > 5}
    native.run(f"mkdir debug; {split}; strip app")
    stripped = native.record("./app 400")
    assert not under(stripped, "main")
    native.run("pyroprof symbolize -d debug -o named.pb.gz out.pb.gz")
    named = native.load("named.pb.gz")
    assert expected and expected <= {tuple(calls(sample)) for sample in named.samples}
    assert named.total_ns == stripped.total_ns == native.load().total_ns
    assert any(f.inlined for s in named.samples for f in s.frames if "app" in f.mapping) == bool(
        flags
    )
    assert "0 of 1 profiles changed" in native.run("pyroprof symbolize -d debug named.pb.gz").err


def test_each_of_many_profiles_gets_its_lines_and_a_lambda_its_inlined_calls(native):
    native.build("full", "inlined.cc", "-g", compiler="g++")
    native.run(f"""strip -o app full; {native.recorder(output="a.pb.gz")} -- ./app 300
        {native.recorder(output="b.pb.gz")} -- ./app 0 300
        pyroprof symbolize -d full a.pb.gz b.pb.gz""")
    for name in "a.pb.gz", "b.pb.gz":
        leaves = [s for s in native.load(name).samples if s.names[-1].endswith("weigh")]
        assert ms(s for s in leaves if s.frames[-1].inlined and s.frames[-1].line) > 200


def test_symbolize_takes_no_other_build_and_says_what_is_missing(native):
    native.build("app", "named.c", "-s")
    native.run("mkdir debug")
    native.build("debug/app", "named.c", "-g -DHOT=wrong")
    build_id = next(
        frame.build_id
        for sample in native.record("./app 200").samples
        for frame in sample.frames
        if frame.mapping.endswith("/app")
    )
    original = (native.directory / "out.pb.gz").read_bytes()
    errors = native.run("pyroprof symbolize -d debug out.pb.gz").err
    assert f"no debug file has build id {build_id}" in errors
    assert (native.directory / "out.pb.gz").read_bytes() == original
    assert "cannot read gone" in native.run("pyroprof symbolize -d gone out.pb.gz", status=1).err


@pytest.mark.parametrize(
    ("options", "stacks"),
    [
        ("--since 10m", 1),
        ("--since 3h --until 1h", 10),
        ("--until 2026-03-02", 100),
        ("--since 2026-03-01T12:00:10Z --until 2026-03-01T12:01Z", 100),
        ("--since '2026-03-01 14:00:16' --until 1h", 10),
        ("--since 2026-03-01T07:00:14.5-05:00 --until 1772366500", 100),
    ],
)
def test_report_chooses_by_time(native, options, stacks):
    make_profile(native.directory / "in/a.pb.gz", stacks=1, age=60)
    make_profile(native.directory / "in/b.pb.gz", stacks=10, age=2 * HOUR)
    make_profile(native.directory / "in/c.pb.gz", stacks=100, time_nanos=1772366400 * 10**9)
    upload(native, "--dir named in")
    for directory in "in", "named":
        native.run(f"TZ=EET-2 pyroprof report {options} -o out.pb.gz {directory}")
        assert native.load().total_count == stacks


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--since lately", 2, "--since takes a time such as"),
        ("--until 2026-02-30", 2, "--until takes a time such as"),
        ("--since 1h --until 2h", 2, "must come before its end"),
        ("--until 1d", 1, "no profile in a.pb.gz is of that time"),
    ],
)
def test_bad_time_gets_a_message(native, options, status, message):
    make_profile(native.directory / "a.pb.gz")
    assert message in native.run(f"pyroprof report {options} a.pb.gz", status=status).err


@pytest.fixture
def two_runs(native):
    """The base runs twice as long, and has other paths, addresses, inlining and process name."""
    now = time.time_ns()
    base = pprof.Builder(time_nanos=now - HOUR * 10**9, duration_nanos=20 * 10**9)
    for name, seconds in ("steady", 8), ("slower", 2), ("gone", 4):
        frame = base.location("main", name, file="/v1/app", address=0x400100)
        base.add([frame], seconds * 100, seconds * 10**9, comm="app-1")
    base.write(native.directory / "base.pb.gz")
    after = pprof.Builder(time_nanos=now - 60 * 10**9, duration_nanos=10 * 10**9)
    for name, seconds in ("steady", 4), ("slower", 4):
        after.add(["main", name], seconds * 100, seconds * 10**9, comm="app-2")
    after.write(native.directory / "after.pb.gz")
    return lambda options: native.run(f"pyroprof report --base base.pb.gz after.pb.gz {options}")


def test_difference_is_by_name_and_by_duration(native, two_runs):
    table = two_runs("").out
    assert "8.00 s in 10.00 s, against 7.00 s in the base (+14.3%)" in table
    rows = [line.split() for line in table.split("FUNCTION\n")[1].splitlines()]
    assert [(row[0], row[-1]) for row in rows[:2]] == [("+3.00", "slower"), ("-2.00", "gone")]
    two_runs("-o out.folded")
    notes, _, folded = (native.directory / "out.folded").read_text().rpartition(".\n")
    assert notes.endswith("# compared as rates: the base is scaled by 0.5 (--normalize time)")
    assert folded == "app-2;main;gone 200 0\napp-2;main;slower 100 400\napp-2;main;steady 400 400\n"
    two_runs("-o out.pb.gz")
    assert ms(under(native.load(), "slower")) == 3000
    assert "3s" in pprof.go_tool_pprof(native.directory / "out.pb.gz", "-top").split("slower")[0]
    assert native.run("pyroprof report out.pb.gz").out == table
    by_time = "pyroprof report --since 10m --base-until 30m base.pb.gz after.pb.gz"
    assert native.run(by_time).out == table


def test_intervals_with_no_file_of_the_type_count_as_time(native):
    """The base waits in one interval of four, and the other side in all of them."""
    waits = (("contentions", "count"), ("delay", "nanoseconds"))
    for side, busy in ("base", 1), ("after", 4):
        for number in range(4):
            stem = f"{side}/{{:010}}-20260301T14{number}000.000Z-15000ms"
            make_profile(native.directory / f"{stem.format(2 * number)}.pb.gz")
            builder = pprof.Builder(waits, duration_nanos=15 * 10**9)
            builder.add(["main", "lock"], 1, 10**9)
            if number < busy:
                builder.write(native.directory / f"{stem.format(2 * number + 1)}.mutex.pb.gz")
    table = native.run("pyroprof report -t mutex --base base after").out
    assert "4.00 s in 60.00 s, against 1.00 s in the base (+300.0%)" in table


def test_differential_flame_graph_is_red_where_slower_and_blue_where_gone(native, two_runs):
    two_runs("-o out.html")
    with Browser() as browser:
        browser.open(native.directory / "out.html")
        assert browser.text("change") == "+1.00 s (+14.3%)"
        red, green, blue, _ = browser.colour(3, 0.25)
        assert red > green + 80 and red > blue + 80
        assert len(set(browser.colour(3, 0.75)[:3])) == 1
        tip = browser.hover(3, 0.25)
        assert (tip["Name"], tip["Base"], tip["Change"]) == (
            "slower",
            "1.00 s",
            "+3.00 s (+300.0%)",
        )
        browser.element("type").send_keys("cpu (base)")
        red, _, blue, _ = browser.colour(3, 0.7)
        assert blue > red + 80 and browser.hover(3, 0.7)["Name"] == "gone"
        browser.element("inverted").click()
        assert browser.hover(1, 0.7)["Change"] == "−2.00 s (−100.0%)"
        assert not browser.errors()


def test_version_1_state_opens_whole(native, daemons, mock):
    """The fixture never changes. docs/developers/storage.md says what is in it."""
    shutil.copytree(FIXTURE, native.directory / "state")
    expected = json.loads((FIXTURE / "expected.json").read_text())
    native.run("pyroprof report --state-dir state -o out.pb.gz")
    assert ms(of(native.load(), "timed")) * 1e6 == pytest.approx(expected["timed_ns"], abs=1)
    assert native.load().total_ns == expected["total_ns"]

    # The journal says that this server has the profiles already, so no request is made.
    errors = upload(native, "--pyroscope http://127.0.0.1:9 state/refused/pyroscope").err
    assert "0 profiles sent, 1 sent before, 0 refused" in errors

    server = mock()
    daemons.run_target("sleep", "60")
    daemons.start("-c state/config.yaml", URL=server.url).stop()
    sent = [[r.labels["service_name"], r.profile.total_ns] for r in server.requests]
    assert [entry for entry in sent if entry[0] != "sleep"] == expected["backlog"]


def test_newer_format_is_refused_and_left_alone(native):
    shutil.copytree(FIXTURE, native.directory / "state")
    (native.directory / "state/spool/FORMAT").write_text("pyroprof profiles 2\n")
    for command in "report state/spool", "daemon --state-dir state -p $$ --source perf":
        errors = native.run(f"pyroprof {command}", status=1).err
        assert "is in format 2, and this release knows 1 (upgrade pyroprof)" in errors
