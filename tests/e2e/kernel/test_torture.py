# SPDX-License-Identifier: Apache-2.0
"""The module under storms, and with its allocations failing. TORTURE_MINUTES shortens the first."""

import os
import re
from collections import Counter

import pytest
from images import own_guest
from machines import WORKLOADS

from kmod import LONG_LOG, assert_nothing_is_left, build_clients

MINUTES = float(os.environ.get("TORTURE_MINUTES", "30"))
JOBS = """processes cgroups hotplug swapping fuzzing touring killed_reader reconfigured_daemon
    opening reload"""

# Expected failures: the module was unloaded, or a CPU was offline at the start and has no ring.
EXCUSED = re.compile(
    r"opening, .*/dev/pyroprof: No such (file|device)|touring, .*MAP_FAILED.*No such device"
)

pytestmark = pytest.mark.full


@pytest.mark.parametrize("kernel", ["debug", "kcsan", "6.12-rt"])
def test_storms_leave_no_warning_or_leak(native, kernel, record_property):
    reloads = round(1000 * MINUTES / 30)
    with own_guest(native.directory, kernel, parameters=LONG_LOG) as vm:
        build_clients(vm, "tour", "fuzz_module")
        vm.build("storm", "storm.c")
        result = vm.run(f"{WORKLOADS}/torture {MINUTES * 60:.0f} {reloads} 19", timeout=6000)
        ran = Counter((native.directory / "finished").read_text().split())
        failures = (native.directory / "failures").read_text().splitlines()
        record_property("ran", dict(ran, swapped=int(result.out)))
        assert_nothing_is_left(vm)
        assert all(map(int, vm.run("./tour 5000").out.split()))
        if kernel == "kcsan":
            watched = vm.run("awk '/^setup_watchpoints/ { print $2 }' /sys/kernel/debug/kcsan")
            record_property("watched", int(watched.out))
            assert int(watched.out) > 1000 * MINUTES
    assert set(ran) == set(JOBS.split()) and ran["reload"] == reloads
    assert int(result.out) > 100 * MINUTES
    assert not [failure for failure in failures if not EXCUSED.match(failure)]


def test_each_allocation_may_fail(native, record_property):
    """A failed vmalloc() logs a trace, which is expected here."""
    with own_guest(native.directory, "debug", parameters=LONG_LOG) as vm:
        vm.guest.trouble = re.compile("WARNING:|BUG:|Oops|overflowed|stall")
        build_clients(vm, "tour")
        result = vm.run(
            f"""mount -t debugfs none /sys/kernel/debug; cp tour $(modinfo -n pyroprof) /tmp
            cd /tmp; dmesg -n 1; {WORKLOADS}/fail_in_turn '! test -e /sys/module/pyroprof ||
                until /run/busybox rmmod pyroprof 2>/dev/null; do sleep 0.1; done
                insmod pyroprof.ko; ./tour 0'; dmesg -n 5""",
            timeout=3000,
        )
        outcomes = result.out.splitlines()
        record_property("outcomes", {said: outcomes.count(said) for said in outcomes})
        assert_nothing_is_left(vm)
    for step in "insmod", "open", "CONFIGURE", "ADD_TARGET", "START", "toy_heap", "get_layout":
        assert any(step in said and "memory" in said for said in outcomes), step
    assert all(said == "fine" or "Cannot allocate memory" in said for said in outcomes)
