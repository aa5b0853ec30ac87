# SPDX-License-Identifier: Apache-2.0
"""Checks of shares and totals, which run both in the usual guest and in the one with 16 CPUs."""

import json

import pytest
from stacks import count, is_whole, ms, of, under

TOLERANCE = {19: 0.10, 99: 0.05, 997: 0.05}


def check_shares(vm, record_property):
    profile = vm.record(vm.build("timed", "timed.c") + " shares 5000", "-F 997")
    measured = json.loads(profile.result.out)
    assert profile.total_count >= 3000
    for name, planned in ("sixty", 60), ("thirty", 30), ("ten", 10):
        share = 100 * ms(under(profile, name)) / ms(profile.samples)
        record_property(name, f"{share:.2f}% of {profile.total_count}")
        assert share == pytest.approx(100 * measured[name] / measured["self"], abs=3)
        assert share == pytest.approx(planned, abs=3)


def check_total_at_every_rate(vm, load, record_property):
    """Three nested recorders watch one run. The outer ones also sample the inner ones."""
    recorders = [vm.recorder(f"-F {hz} --no-lines --", f"{hz}.pb.gz") for hz in TOLERANCE]
    result = vm.run(f"{' '.join(recorders)} {vm.build('timed', 'timed.c')} {load}")
    used = json.loads(result.out)["self"]
    for hz in TOLERANCE:
        total = ms(of(vm.load(f"{hz}.pb.gz"), "timed"))
        record_property(f"{hz} Hz", f"{total / used - 1:+.1%}")
        assert total == pytest.approx(used, rel=TOLERANCE[hz]), f"at {hz} Hz"


def check_idle_time(vm, record_property):
    """Only one recorder runs, since other sessions' timers would keep the CPU from idling."""
    profile = vm.record(vm.build("timed", "timed.c") + " burst 8 1500", "-F 997")
    used = json.loads(profile.result.out)["self"]
    record_property("997 Hz", f"{ms(profile.samples) / used - 1:+.1%}")
    assert ms(profile.samples) == pytest.approx(used, rel=0.05)


def check_stalled_reader(vm, record_property):
    vm.build("timed", "timed.c")
    script = "kill -STOP $PPID; ./timed shares 3000; kill -CONT $PPID"
    profile = vm.record(f"sh -c '{script}'", "-F 997 --ring-size 64K --stack-size 16K")
    used = json.loads(profile.result.out)["self"]
    lost = under(profile, "[lost]")
    record_property("total", f"{ms(profile.samples) / used - 1:+.1%}, {count(lost)} lost")
    assert ms(lost) > 0.8 * used
    assert ms(profile.samples) == pytest.approx(used, rel=0.05)
    assert f"{count(lost)} lost ({count(lost)} to a full ring)" in profile.result.err
    assert "--ring-size" in profile.result.err


def check_hotplug(vm):
    for round_number in range(3):
        vm.build(f"round{round_number}", "named.c", f"-DHOT=hot{round_number}")
    script = """
        for i in 0 1 2; do
            echo 1 >$online; taskset -c 1 ./round$i 600; echo 0 >$online
        done"""
    before = "export online=/sys/devices/system/cpu/cpu1/online; trap 'echo 1 >$online' EXIT"
    profile = vm.record(f"sh -c '{script}'", before=f"{before}; echo 0 >$online")
    for round_number in range(3):
        samples = under(profile, f"hot{round_number}")
        assert ms(samples) == pytest.approx(600, rel=0.1)
        assert all(map(is_whole, samples))
