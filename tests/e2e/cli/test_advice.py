# SPDX-License-Identifier: Apache-2.0
"""What `report` and `record` say when a request finds less than the user expects."""

import pytest
from histories import START, History
from pprof import Builder
from reports import MS, document, refusal, rows_of, run


def shop(path, file="/bin/app", functions=("serve",), **labels):
    """From 14:00:00.700 to 14:00:07.160."""
    profile = Builder(time_nanos=START * 10**9 + 700 * MS, duration_nanos=6460 * MS)
    for name in functions:
        stack = [profile.location(name, file=file)]
        profile.add(stack, 1, 10 * MS, service_name="a", thread_name="x", **labels)
        profile.add(stack, 2, 20 * MS, service_name="b", thread_name="y")
    return profile.write(path)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return shop(tmp_path / "in.pb.gz")


@pytest.mark.parametrize("mode", [[], ["--timeline"]])
def test_label_takes_short_keys_and_warns_of_unknown_ones(source, mode):
    for label, total in ("service!=a", 20), ("thread=x", 10), ("service~b", 20):
        assert document(source, *mode, "--label", label)["total"] == pytest.approx(total * MS)
        assert "no sample" not in run(source, *mode, "--label", label).stderr
    for label in "pod=a", "pod!=a", "pod!~a":
        warning = "no sample has the label pod (the labels are: service_name, thread_name)"
        assert warning in run(source, *mode, "--label", label).stderr


def test_real_label_wins_over_a_short_key(source):
    assert document(source, "--label=service=a", "--label=service_name=b")["total"] == 30 * MS
    shop(source, service="b")
    assert document(source, "--label=service=b")["total"] == 10 * MS


def test_rows_without_lines_are_explained(source):
    for mode in [], ["--json"]:
        notes = run(source, "--lines", *mode).stderr
        assert "rows with no line: 1;" in notes and "pyroprof record" in notes
    assert "no line" not in run(source).stderr


def test_filter_that_empties_one_side_says_which(source):
    new = shop(source.with_name("new.pb.gz"), functions=["serve", "rebuild"])
    notes = run(new, "--base", source, "--focus", "rebuild").stderr
    assert "nothing of the base" in notes and "no stack passes" not in notes
    assert "only in the base" in run(source, "--base", new, "--focus", "rebuild").stderr
    assert run(new, "--base", source, "--focus", "absent").stderr.count("no stack passes") == 1


def test_comparison_names_files_and_still_matches_by_name(source):
    shop(source, "/v1/old", ["serve", "gone"])
    new = shop(source.with_name("new.pb.gz"), "/v2/new", ["serve", "serve", "serve"])
    rows = document(new, "--base", source, "--normalize=none")["functions"]
    assert [(row["name"], row["file"], row["change"]) for row in rows] == [
        ("serve", "/v2/new", 60 * MS),
        ("gone", "/v1/old", -30 * MS),
    ]
    assert [row["FILE"] for row in rows_of(run(new, "--base", source).stdout)] == ["new", "old"]


def test_timeline_gives_the_time_that_was_profiled(source):
    heading = "in 6.46 s\nCovers 2026-01-01 14:00:00.700 to 14:00:07.160 UTC\n"
    assert heading in run(source, "--timeline").stdout


@pytest.mark.parametrize("mode", [[], ["--timeline"]])
def test_empty_range_gives_the_time_that_there_is(source, tmp_path, mode):
    history = History(tmp_path).steady(30).write().directory
    late = [*mode, "--since", START + 99]
    assert "2026-01-01T14:00:00.000Z to 2026-01-01T14:00:30.000Z" in refusal(history, *late)
    assert "2026-01-01T14:00:00.700Z to 2026-01-01T14:00:07.160Z" in refusal(source, *late)
    error = refusal(history, *mode, "-t", "wall")
    assert "has no wall profile" in error and "since" not in error


@pytest.mark.parametrize("command", ["report", "view"])
def test_missing_state_directory_does_not_call_for_sudo(native, command):
    error = native.run(f"pyroprof {command} --state-dir missing", 1).err
    assert "No such file" in error and "sudo" not in error


def test_record_names_the_types_that_need_the_module(native):
    error = native.run("pyroprof record -t cpu,wall,heap -- true", 1).err
    assert "cannot profile wall, heap: cannot open /dev/pyroprof" in error.replace(
        "heap, wall", "wall, heap"
    )
