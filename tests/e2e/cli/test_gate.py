# SPDX-License-Identifier: Apache-2.0
"""The noise of a difference, and `report --fail-above`. Critical values are from printed tables."""

import json
import math
import random
import statistics

import pytest
from pprof import Builder
from reports import MS, document, refusal, run

SECOND = 1000 * MS
ONE_RUN = "runs of a command to its end: 1"
WAITS = (("contentions", "count"), ("delay", "nanoseconds"))
Z_99, Z_99_99 = 2.5758, 3.8906
STUDENT_99 = {1: 63.657, 3: 5.8409, 4: 4.6041, 7: 3.4995}


def recording(path, seconds=0, **samples):
    """A whole run, or else a window of `seconds`."""
    profile = Builder(duration_nanos=(seconds or 1) * SECOND)
    for name, count in samples.items():
        profile.add(["main", name], count, count * 10 * MS, service_name=name)
    profile.message.comment.append(profile.string("a window of time" if seconds else ONE_RUN))
    path.parent.mkdir(exist_ok=True)
    return profile.write(path)


@pytest.fixture
def sides(tmp_path):
    def make(base, new):
        base, new = (side if isinstance(side, dict) else {"work": side} for side in (base, new))
        return [
            "--base",
            recording(tmp_path / "a.pb.gz", **base),
            recording(tmp_path / "b.pb.gz", **new),
        ]

    return make


@pytest.mark.parametrize(
    ("base", "new", "verdict", "words"),
    [
        (
            10_000,
            12_000,
            "failed",
            "failed: +20.0% is above the limit of 10%, and the noise of 3.8%",
        ),
        (10_000, 10_900, "passed", "passed: +9.0% is within the limit"),
        (10_000, 5000, "passed", "passed: -50.0%"),
        (100, 120, "inconclusive", "noise of 38.2% is above the limit of 10% (record for longer"),
        (100, 120, "inconclusive", "to get 15 times the samples"),
        (100, 100, "inconclusive", "the change is +0.0%"),
        (100, 300, "failed", "+200.0%"),
        (0, 3, "inconclusive", "the base has no samples"),
        (0, 50, "failed", "the base has none"),
    ],
)
def test_the_gate_fails_only_above_both_the_limit_and_the_noise(
    sides, tmp_path, base, new, verdict, words
):
    options, status = [*sides(base, new), "--fail-above", "10%"], 3 * (verdict == "failed")
    assert document(*options, status=status)["gate"] == {"limit_percent": 10, "verdict": verdict}
    assert words in run(*options, "-o", tmp_path / "out.html", status=status).stderr
    assert (tmp_path / "out.html").exists()


def test_a_limit_of_zero_fails_any_significant_growth(sides):
    passed = run(*sides(10_000, 10_200), "--fail-above=0")
    assert "passed: +2.0% is within the noise" in passed.stderr
    assert "failed: +5.0%" in run(*sides(10_000, 10_500), "--fail-above=0", status=3).stderr


def test_noise_is_that_of_poisson_counts_also_once_saved(sides, tmp_path):
    options = sides(400, 500)
    run(*options, "-o", tmp_path / "saved.pb.gz")
    for found in document(*options), document(tmp_path / "saved.pb.gz"):
        assert found["noise"] == pytest.approx(Z_99 * 30 * 10 * MS, rel=1e-4)
    assert (
        "Noise is 19.3% of the base, at 99% confidence: the total changed by more than the noise"
        in run(*options).stdout
    )


def test_a_change_within_the_noise_is_blamed_on_no_callee(sides):
    *options, new = sides(1000, 1000)
    profile = Builder(duration_nanos=SECOND).add(["main", "work"], 1000, 10 * SECOND)
    profile.add(["main", "work", "malloc"], 2, 20 * MS).write(new)
    table = run(*options, new).stdout
    assert "+20.00 ms" in table and "malloc" not in table


def test_a_short_base_with_few_samples_is_no_evidence(sides):
    """At equal rates, all of 20 samples fall in the longer window with a chance of (20/21)^20."""
    options = sides({"seconds": 1, "work": 100}, {"seconds": 20, "work": 2000, "rare": 20})
    (rare,) = document(*options)["functions"]
    assert (rare["name"], rare["significant"]) == ("rare", False)
    assert (
        document(*options, "--focus", "rare", "--fail-above", "10")["gate"]["verdict"] != "failed"
    )


def test_rows_allow_for_how_many_there_are(sides):
    """Alone, 3 standard errors would be significant. Among 100 rows, they are not."""
    base = {f"f{i}": 1000 for i in range(100)}
    options = sides(base, base | {"f0": 1140, "f1": 1300})
    for table, key in ([], "functions"), (["--by", "service_name"], "groups"):
        larger, smaller = document(*options, *table)[key][:2]
        assert (larger["significant"], smaller["significant"]) == (True, False)
        assert smaller["noise"] == pytest.approx(Z_99_99 * math.sqrt(2140) * 10 * MS, rel=1e-4)
    marked = [line.split()[-1] for line in run(*options).stdout.splitlines() if "  * " in line]
    assert marked == ["f1"]


def test_chance_alone_rarely_exceeds_the_noise_of_a_scaled_base(sides):
    rng = random.Random(1)

    def poisson(mean):
        count, time = 0, rng.expovariate(1)
        while time < mean:
            count, time = count + 1, time + rng.expovariate(1)
        return count

    ratios = []
    for _ in range(100):
        found = document(
            *sides({"seconds": 1, "work": poisson(100)}, {"seconds": 5, "work": poisson(500)})
        )
        ratios.append(found["change"] / found["noise"] * Z_99)
    assert statistics.pstdev(ratios, 0) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("taken", [100, 1_000_000])
def test_the_noise_of_waits_goes_by_the_samples_taken_not_the_events(tmp_path, taken):
    for name in "a", "b":
        profile = Builder(WAITS, period=1).add(["wait"], 1_000_000, 10 * SECOND)
        stats = f"pyroprof 0.1.0, module source: {taken} samples, 0 lost"
        profile.message.comment.append(profile.string(stats))
        profile.write(tmp_path / f"{name}.pb.gz")
    run("-o", tmp_path / "merged.pb.gz", tmp_path / "a.pb.gz")
    for base in "a", "merged":
        for column in "contentions", "delay":
            found = document(
                "--base", tmp_path / f"{base}.pb.gz", tmp_path / "b.pb.gz", "--sample-type", column
            )
            assert found["noise"] / found["base"] == pytest.approx(
                Z_99 * math.sqrt(2 / taken), rel=0.01
            )


@pytest.mark.parametrize(
    ("base", "new", "verdict"),
    [
        ([80, 100, 120], [95, 115, 135], "inconclusive"),
        ([99, 100, 101], [114, 115, 116], "failed"),
        ([95, 100, 105, 100], [140], "failed"),
        ([99, 101], [120], "inconclusive"),
        ([98, 99, 100, 101, 102], [98, 99, 101, 102], "passed"),
    ],
)
def test_the_spread_between_runs_counts_as_noise(tmp_path, base, new, verdict):
    for side, totals in ("base", base), ("new", new):
        for number, total in enumerate(totals):
            recording(tmp_path / side / f"{number}.pb.gz", work=total * 10_000)
    options = ["--base", tmp_path / "base", tmp_path / "new", "--fail-above=10%"]
    found = document(*options, status=3 * (verdict == "failed"))
    degrees, means = len(base) + len(new) - 2, [statistics.mean(side) for side in (base, new)]
    pairs = list(zip((base, new), means, strict=True))
    variance = sum((x / mean - 1) ** 2 for side, mean in pairs for x in side) / degrees
    error = math.sqrt(variance * sum(mean**2 / len(side) for side, mean in pairs))
    assert found["noise"] / found["base"] == pytest.approx(
        STUDENT_99[degrees] * error / means[0], rel=1e-3
    )
    assert found["gate"]["verdict"] == verdict


def test_one_functions_share_is_gated_whatever_the_traffic(sides):
    options = ["--normalize", "total", "--focus", "parse", "--fail-above", "10%"]
    base = {"parse": 2000, "rest": 8000}
    assert document(*sides(base, {"parse": 6000, "rest": 24_000}), *options)["change"] == 0
    found = document(*sides(base, {"parse": 1500, "rest": 3500}), *options, status=3)
    assert found["change_percent"] == pytest.approx(50)


def test_a_gate_that_could_never_fail_is_refused(sides, tmp_path):
    options = [*sides(100, 200), "--fail-above", "10%"]
    assert "nothing to compare" in refusal(*options, "--label", "service_name=typo")
    assert "needs --focus" in run(*options, "--normalize", "total", status=2).stderr
    assert "so give --base" in run("--fail-above", "10%", "in", status=2).stderr
    for limit in "", "-5%", "ten", "nan", "10%%", "1e3":
        assert "takes a percentage" in run(f"--fail-above={limit}", "in", status=2).stderr
    for name in "a", "b":
        Builder([("space", "bytes")], period=0).add(["f"], 64).write(tmp_path / f"{name}.pb.gz")
    assert "do not count their samples" in refusal(*options)


@pytest.mark.full
def test_over_20_pairs_the_gate_passes_the_same_program_and_fails_a_slower_one(
    native, record_property
):
    """The program works until its own CPU clock says so, which other load does not change."""
    program, changes = native.build("timed", "timed.c"), {"same": [], "slower": []}
    for _ in range(20):
        for name, ms in ("base", 400), ("same", 400), ("slower", 480):
            recorder = native.recorder("-F 4999 --no-lines", f"{name}.pb.gz")
            native.run(f"{recorder} -- {program} shares {ms}")
        for name, status, verdict in ("same", 0, "passed"), ("slower", 3, "failed"):
            command = f"pyroprof report --json --base base.pb.gz {name}.pb.gz --fail-above 10%"
            found = json.loads(native.run(command, status).out)
            assert found["gate"]["verdict"] == verdict
            changes[name].append(found["change_percent"])
    for name, found in changes.items():
        record_property(name, f"{min(found):+.1f}% to {max(found):+.1f}%")
