# SPDX-License-Identifier: Apache-2.0
"""`report --timeline` draws use over time, and names each spike's service, function and second."""

import json
import re
import shlex
import stat
import subprocess
import time

import pprof
import pytest
import reports
from histories import BURST, START, STEADY, TICK, History, describe, unix


def row_of(text, name):
    return next(line for line in text.splitlines() if line.startswith(name))


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def test_burst_is_named_with_its_service_function_and_second(history):
    text = history.steady(600).burst().write().text()
    assert "At 14:03:07, billing spent 2.00 s in parse_invoice.\n" in text
    assert re.search(r"\n1  14:03:07  2 s .* billing  parse_invoice \(\d+%\)  import_inv", text)
    assert "\n2 " not in text and "Covers 2026-01-01 14:00:00 to 14:10:00 UTC" in text
    column = row_of(text, "billing").index("█")
    assert re.search(r"(?m)^ *spike +1$", text)[0].index("1") == column
    assert "At 09:03:07, billing" in history.text(TZ="EST5")

    step = shlex.split(history.text(TZ="EST5").split("--timeline with: ")[1])
    table = json.loads(reports.run(history.directory, "--json", *step).stdout)
    assert table["total"] == history.total("billing", range(BURST, BURST + 2))


def test_json_has_every_second_of_every_service(history):
    answer = history.steady(60).burst(START + 29).write().json()
    assert (unix(answer["start"]), unix(answer["end"])) == (START, START + 60)
    assert answer["step_seconds"] == 1 and answer["total"] == history.total()
    for group in answer["groups"]:
        name = group["labels"]["service_name"]
        expected = [history.total(name, [second]) for second in history.seconds]
        assert group["values"] == pytest.approx(expected, abs=TICK / 100)
    (spike,) = answer["spikes"]
    assert describe(spike) == (START + 29, 2, "billing", "parse_invoice")
    assert spike["function"]["value"] == 2 * 10**9 and not spike["coarse"]
    assert spike["usual"] == pytest.approx(10 * TICK, abs=2 * TICK)


def test_hours_of_sampling_noise_have_no_spike_but_the_real_ones(history):
    """The second lies where two hours meet, each of which has a usual level of its own."""
    history.steady(7200).write(length=600)
    assert "No spikes" in history.text()
    history.burst(START + 900, 600, ticks=30).burst(START + 3839).write(length=600)
    assert [spike[:2] for spike in history.spikes()] == [(START + 900, 600), (START + 3839, 2)]


def test_burst_that_a_busy_host_holds_back_is_still_named(history):
    """The service only doubles its use, but a timer's samples of steady work vary little."""
    history.steady(45, {("billing", "main;post_ledger"): 0})
    for second in history.seconds:
        history.burst(second, 1, ("billing", "main;post_ledger"), history.random.randint(9, 11))
    history.burst(START + 27, ticks=11)
    assert history.write().spikes() == [(START + 27, 2, "billing", "parse_invoice")]


def test_function_is_the_one_that_grew_and_not_the_largest(history):
    history.steady(60, {("billing", "main;post_ledger"): 400}).burst(START + 20, ticks=200)
    assert history.write().spikes() == [(START + 20, 2, "billing", "parse_invoice")]


def test_burst_on_top_of_a_longer_rise_is_named_too(history):
    history.steady(600).steady(200, {("billing", "main;backfill"): 80}, START + 100).burst()
    assert history.write().spikes() == [
        (START + 100, 200, "billing", "backfill"),
        (BURST, 2, "billing", "parse_invoice"),
    ]


def test_work_spread_over_many_functions_is_named_by_their_caller(history):
    history.steady(60)
    for number in range(10):
        history.burst(START + 20, key=("billing", f"main;serve;compact;step_{number}"), ticks=10)
    assert "At 14:00:20, billing spent 2.00 s under compact.\n" in history.write().text()


def test_frequent_spikes_do_not_crowd_out_a_small_service(history):
    history.steady(600, STEADY | {(f"big{number}", "main"): 90 for number in range(9)})
    for start in range(START + 10, START + 600, 30):
        history.burst(start, 3, ("search", "main;reindex"), 200)
    answer = history.burst().write().json()
    assert describe(answer["spikes"][-1]) == (BURST, 2, "billing", "parse_invoice")
    names = [group["labels"]["service_name"] for group in answer["groups"]]
    assert names[-1] == "billing" and answer["rest"]["count"] == 13 - len(names)
    parts = sum(part["total"] for part in [*answer["groups"], answer["rest"]])
    assert parts == pytest.approx(history.total(), abs=100)


def test_profilers_own_spike_is_told_but_hides_no_other(history):
    text = history.steady(240).burst(START + 1, 3, ("pyroprof", "main;load")).burst().write().text()
    own, other, step = text.splitlines()[-3:]
    assert own == "At 14:00:01, pyroprof spent 3.00 s in load." and "14:03:07, billing" in other
    assert step.endswith("--label service_name=billing")


def test_many_small_rises_together_are_a_spike_of_all(history):
    history.steady(60)
    for number in range(50):
        history.burst(START + 20, key=(f"job{number}", "main;compile"), ticks=3)
    assert history.write().spikes() == [(START + 20, 2, None, "compile")]


def test_options_choose_the_groups_the_samples_and_the_time(history):
    history.steady(240).burst().burst(START + 50, 1, ("search", "main;reindex")).write()
    parse, reindex = (BURST, 2, "billing", "parse_invoice"), (START + 50, 1, "search", "reindex")
    for options, expected in {
        "": [parse, reindex],
        "--top 1": [parse],
        "--label service_name!=billing": [reindex],
        "--label service_name~b.*": [parse],
        "--focus reindex": [reindex],
        "--ignore reindex": [parse],
        "--by service,pid --top 1": [(BURST, 2, "billing,7", "parse_invoice")],
        "--sample-type samples": [parse, reindex],
        f"--since {START + 100}": [parse],
    }.items():
        assert history.spikes(*options.split()) == expected, options
    part = history.json("--since", BURST + 1, "--until", BURST + 20)
    assert part["total"] == pytest.approx(history.total(None, range(BURST + 1, BURST + 20)), 1e-4)
    assert "no sample has the label colour" in history.run("--by", "colour").stderr
    assert "no sample has those labels" in history.run("--label", "a=b").stderr


def test_older_files_place_a_burst_to_its_interval_and_say_so(history):
    text = history.steady(600).burst().write(timed=False).text()
    assert "100% of it is placed only to its file's interval, of up to 15 s" in text
    assert "Between 14:03:00 and 14:03:15, billing spent 2.00 s in parse_invoice.\n" in text
    assert "1  ~14:03:00  15 s" in text and "\n2 " not in text


def test_time_with_no_profile_is_a_gap_and_not_idle(history):
    history.steady(60).steady(60, start=START + 90).write()
    history.path(START + 15).write_bytes(b"\x1f\x8b damaged")
    answer = history.json()
    gaps = [offset for offset, value in enumerate(answer["all"]["values"]) if value is None]
    assert gaps == [*range(15, 30), *range(60, 90)] and not answer["spikes"]
    assert history.path(START + 15).name in answer["notes"][0]
    text = history.text()
    assert "· no profile" in text and "·" in row_of(text, "search")


def test_gauge_is_drawn_as_a_level(history):
    types = [(f"{kind}_{name}", unit) for kind in ("alloc", "inuse")
             for name, unit in (("objects", "count"), ("space", "bytes"))]  # fmt: skip
    for start in range(START, START + 300, 15):
        builder = pprof.Builder(types, time_nanos=start * 10**9, duration_nanos=15 * 10**9)
        builder.add(["main", "fill_cache"], 0, 0, 1, 100 << 20, service_name="api")
        if start in (START + 60, START + 75):
            builder.add(["main", "load_report"], 0, 0, 1, 50 << 20, service_name="api")
        builder.write(history.path(start, kind=".heap"))
    text = history.text("-t", "heap")
    assert "Mean inuse_space: 105.00 MiB in 5 min" in text
    assert "14:01:00 and 14:01:30, api had 50.00 MiB of inuse_space in load_report." in text


@pytest.mark.parametrize("columns", [50, 80, 200])
def test_chart_fits_the_terminal_and_its_locale(history, columns):
    history.steady(300, STEADY | {("日本語のとても長いサービスの名前-7f9c", "main"): 20})
    text = history.burst().write().text(COLUMNS=str(columns))
    rows = text.split("\n\n")[2].splitlines()
    widths = {len(row) + sum(letter > "\u3000" for letter in row) for row in rows}
    assert len(rows) == 6 and len(widths) == 1 and 0.7 * columns < widths.pop() <= columns
    assert history.text("--label", "service_name=billing", LC_ALL="C").isascii()


@pytest.mark.parametrize(
    "name", ["\x1b]0;x\x07\n%s%n", "a $(touch x) `b` ;", "a'; touch x; '", b"\xff\x9b31m"]
)
def test_hostile_name_stays_text(history, name):
    stack = name.replace(";", "") if isinstance(name, str) else "f"
    history.steady(30).burst(START + 9, key=(name, stack)).write()
    text, answer = history.text("--title", "\x1b[2J"), history.text("--json")
    assert not re.search("[\0-\x09\x0b-\x1f\x7f-\x9f]", text + answer)
    assert "At 14:00:09, " in text and len(json.loads(answer)["spikes"]) == 1
    script = "printf '%s\\n' " + text.split("--timeline with: ")[1]
    words = subprocess.check_output(["sh", "-c", script], cwd=history.directory, text=True)
    assert words.splitlines()[4:] in ([], ["--label", f"service_name={name}"])
    assert not (history.directory / "x").exists()


def test_cache_is_private_and_never_outlives_what_it_was_made_from(history):
    history.steady(60).write()
    time.sleep(0.1)  # a file that has only just changed is not cached
    first = history.json()
    (shard,) = history.cache.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (history.cache, shard)] == [0o700, 0o600]
    assert history.json() == first
    shard.write_bytes(shard.read_bytes()[:-40] + bytes(range(40)))
    assert history.json() == first
    assert history.burst(START + 20).write().json()["total"] == history.total() > first["total"]
    assert "parse_invoice" in history.text(XDG_CACHE_HOME="/dev/null/none")


def test_mistakes_are_explained(history, tmp_path):
    history.steady(15).write()
    for options in ["-o", "x.html"], ["--base", history.directory], ["--labels"]:
        assert "--timeline" in history.run(*options, status=2).stderr
    assert "widen --since" in history.run("--since", START + 99, status=1).stderr
    assert "has no block profile" in history.run("-t", "block", status=1).stderr
    assert "no sample type 'x'" in history.run("--sample-type", "x", status=1).stderr
    assert "too short" in history.text("--until", START + 3)
    undated = pprof.Builder().add(["main"], 1, TICK).write(tmp_path / "undated.pb.gz")
    assert "does not say when" in reports.refusal("--timeline", undated)
    assert "not a heap profile" in reports.refusal("--timeline", "-t", "heap", undated)


@pytest.mark.full
def test_burst_is_named_in_a_recording(native):
    profile = native.record(f"{native.build('services', 'services.c')} 30 20")
    text = native.run("TZ=UTC pyroprof report --timeline out.pb.gz").out
    reports.assert_burst_is_named(text, profile.result.out)
