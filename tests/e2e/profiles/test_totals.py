# SPDX-License-Identifier: Apache-2.0
"""Shares and totals, against what the programs measured of themselves."""

import json
import re

import pytest
import totals
from browser import Browser
from machines import PYROPROF, ROOT
from stacks import MS, count, has_user_stack, is_whole, ms, of, under


@pytest.mark.every_kernel
@pytest.mark.core
def test_shares_are_within_three_points(vm, record_property):
    totals.check_shares(vm, record_property)


@pytest.mark.parametrize(
    "load",
    ["shares 4000", "duty 300", pytest.param("burst 6 3000", marks=pytest.mark.every_kernel)],
)
def test_totals_match_rusage_at_every_rate(vm, load, record_property):
    totals.check_total_at_every_rate(vm, load, record_property)


@pytest.mark.every_kernel
def test_idle_time_is_not_charged_to_the_waker(vm, record_property):
    totals.check_idle_time(vm, record_property)


def test_every_output_has_the_same_total(vm):
    profile = vm.record(vm.build("timed", "timed.c") + " shares 3000", "-F 99")
    used = json.loads(profile.result.out)["self"]
    table = vm.here(
        f"for o in '-o out.folded' '-o out.html' ''; do {PYROPROF} report $o out.pb.gz; done"
    )
    lines = (vm.directory / "out.folded").read_text().splitlines()
    with Browser() as browser:
        drawn = browser.open(vm.directory / "out.html").total()
    totals = [
        ms(profile.samples),
        sum(int(line.rpartition(" ")[2]) for line in lines) * profile.period / MS,
        drawn / MS,
        float(re.search(r"Total cpu: ([\d.]+) s", table)[1]) * 1000,
    ]
    assert totals == pytest.approx([used] * 4, rel=0.05)


@pytest.mark.parametrize("runs", [200, pytest.param(2000, marks=pytest.mark.full)])
def test_short_lived_processes_are_named_and_counted(vm, runs, record_property):
    vm.build("timed", "timed.c")
    vm.build("named", "named.c")
    command = f"/tmp/timed spawn {runs} /tmp/named 20"
    profile = vm.record(command, "-F 199", before="cp timed named /tmp", timeout=900)
    used = json.loads(profile.result.out)["children"]
    parent = json.loads(profile.result.out)["pid"]
    children = [s for s in profile.samples if s.labels.get("pid") != parent]
    with_stack = list(filter(has_user_stack, of(profile, "named")))
    whole = count(filter(is_whole, with_stack)) / count(with_stack)
    record_property("total", f"{ms(children) / used - 1:+.1%}, {whole:.2%} whole")
    assert ms(children) == pytest.approx(used, rel=0.10)
    assert whole >= 0.99
    assert ms(under(profile, "hot")) >= 0.9 * 20 * runs


@pytest.mark.every_kernel
def test_stalled_reader_gives_lost_with_the_true_total(vm, record_property):
    totals.check_stalled_reader(vm, record_property)


@pytest.mark.every_kernel
def test_sampling_resumes_each_time_a_cpu_comes_online(vm):
    totals.check_hotplug(vm)


def bash_ms(profile):
    """The CPU time of bash and its children, as its `times` printed it."""
    return 1000 * sum(map(float, re.findall(r"0m([\d.]+)s", profile.result.out)))


def named_ms(profile):
    return ms(profile.samples) - ms(under(profile, "[lost]"))


@pytest.mark.parametrize(
    ("each", "runs"), [(1, 800), pytest.param(5, 300, marks=pytest.mark.full)], ids=["1ms", "5ms"]
)
def test_perf_samples_processes_that_end_within_a_period(native, each, runs, record_property):
    native.build("app", "named.c")
    command = f"{native.build('timed', 'timed.c')} spawn {runs} ./app {each}"
    profile = native.record(command, "-F 99")
    measured = json.loads(profile.result.out)
    used = measured["self"] + measured["children"]
    record_property("named", f"{named_ms(profile) / used - 1:+.1%}")
    assert named_ms(profile) == pytest.approx(used, rel=0.1)
    assert ms(under(profile, "hot")) == pytest.approx(each * runs, rel=0.25)
    assert {sample.ns / sample.count for sample in profile.samples} == {profile.period}


@pytest.mark.full
def test_perf_samples_short_processes_on_an_older_kernel(native, record_property):
    """By the real clock an emulated CPU misses fast ticks, so the guest counts instructions."""
    native.build("timed", "timed.c")
    native.build("app", "named.c", "-static")
    record = f"{PYROPROF} record --source perf --no-lines -o out.pb.gz"
    script = f"cp timed app /tmp; {record} -- /tmp/timed spawn 600 /tmp/app 1"
    guest = f"{ROOT}/tests/vm/run --kernel 6.1 --count-instructions --cpus 1 --timeout 200"
    measured = json.loads(native.run(f"{guest} -- sh -c '{script}'").out)
    used = measured["self"] + measured["children"]
    record_property("named", f"{named_ms(native.load()) / used - 1:+.1%}")
    assert named_ms(native.load()) == pytest.approx(used, rel=0.1)


@pytest.mark.full
def test_perf_total_of_a_shell_script_has_what_its_processes_spend_in_exit(native):
    script = "for n in {1..250}; do sed s/a/b/ /etc/passwd | sort >/dev/null; expr $n; done; times"
    profile = native.record(f"bash -c '{script}'", "-F 499")
    assert ms(profile.samples) == pytest.approx(bash_ms(profile), rel=0.04)


@pytest.mark.full
def test_perf_counts_nothing_twice_among_short_and_long_processes(native):
    """Subshells fork in turn and side by side, and a long process starts among short ones."""
    native.build("app", "named.c")
    native.build("long", "named.c", "-DHOT=steady")
    script = """brief() { for n in {1..50}; do (./app 2; ./app 1 | ./app 3); done; }
        brief; ./long 1500 & brief & brief; wait; ./long 500; times"""
    profile = native.record(f"bash -c '{script}'", "-F 199")
    assert named_ms(profile) == pytest.approx(bash_ms(profile), rel=0.1)
    assert ms(profile.samples) == pytest.approx(bash_ms(profile), rel=0.05)
    assert ms(under(profile, "steady")) == pytest.approx(2000, rel=0.07)
    assert ms(under(profile, "hot")) == pytest.approx(900, rel=0.2)
    assert {sample.labels.get("comm") for sample in profile.samples} <= {
        "bash",
        "app",
        "long",
        None,
    }


def test_time_that_perf_cannot_sample_shows_as_lost(native):
    """The recorder is stopped, so processes that take a fifth of a period get no faster timer."""
    native.build("app", "named.c")
    script = "kill -STOP $PPID; for n in {1..300}; do ./app 1; done; kill -CONT $PPID; times"
    profile = native.record(f"bash -c '{script}'", "-F 99")
    assert ms(profile.samples) == pytest.approx(bash_ms(profile), rel=0.2)
    assert ms(under(profile, "[lost]")) > bash_ms(profile) / 2
    assert "in time that perf did not sample" in profile.result.err
