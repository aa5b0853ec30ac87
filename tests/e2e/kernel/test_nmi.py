# SPDX-License-Identifier: Apache-2.0
"""Counters that overflow in an NMI: arm64's emulated PMU, and a module that stands in on x86.

NMI_MINUTES shortens the storm.
"""

import os
import re

import pytest
from images import own_guest
from stacks import is_whole, under

from kmod import LONG_LOG, assert_nothing_is_left, build_clients, build_nmi_module

MINUTES = float(os.environ.get("NMI_MINUTES", "10"))
LOOP = "spin_with_interrupts_off"

# Prints the seconds that it spent in the call to the loop, and in all, by its own clock.
PROGRAM = """
import os, time
file = os.open("/sys/module/nmi_source/parameters/spin", os.O_WRONLY)
def in_kernel():
    os.pwrite(file, b"8000", 0)
def in_user(end):
    while time.monotonic() < end:
        sum(range(100))
began, in_loop = time.thread_time(), 0
for _ in range(500):
    before = time.thread_time()
    in_kernel()
    in_loop += time.thread_time() - before
    in_user(time.monotonic() + 0.008)
print(in_loop, time.thread_time() - began)
"""

pytestmark = pytest.mark.full


def share_of_loop(profile, column):
    """The share of the call that the program times, most of which must be in the loop itself.

    Only samples that have Python's frames count, and the first few lack them.
    """

    def total(*names):
        samples = [one for one in profile.samples if set(names) <= set(one.names)]
        return sum(sample.values[column] for sample in samples)

    assert total("in_kernel", LOOP) > 0.75 * total("in_kernel")
    return total("in_kernel") / total("<module>")


@pytest.mark.parametrize(("kernel", "shape"), [("arm64-nmi", "pseudo-nmi"), ("6.1", "plain")])
def test_loop_with_interrupts_off_gets_its_cycles_and_no_ticks(
    native, kernel, shape, record_property
):
    (native.directory / "loops.py").write_text(PROGRAM)
    with own_guest(native.directory, kernel, shape=shape) as vm:
        vm.run(f"insmod {build_nmi_module(vm, kernel)}")
        command = "-F 199 --no-lines -- taskset 2 /usr/bin/python3 loops.py"
        result = vm.run(f"{vm.recorder('-t cpu -e cycles')} {command}", timeout=600)
        in_loop, whole = map(float, result.out.split())
        cycles, ticks = vm.load("out.event-cycles.pb.gz"), vm.load("out.cpu.pb.gz")
        record_property("shares", [share_of_loop(cycles, "events"), in_loop / whole])
        assert share_of_loop(cycles, "events") == pytest.approx(in_loop / whole, abs=0.05)
        assert all(map(is_whole, under(cycles, LOOP)))
        assert under(ticks, "in_kernel") and not under(ticks, LOOP)

        timed = "bash -c 'time taskset 2 /usr/bin/python3 loops.py'"
        result = vm.run(
            f"TIMEFORMAT='used %U %S'; export TIMEFORMAT; "
            f"{vm.recorder('--cpu-event cycles -F 199 --no-lines')} -- {timed}",
            timeout=600,
        )
        used = sum(map(float, re.search(r"used (\S+) (\S+)", result.err).groups()))
        in_loop, whole = map(float, result.out.split())
        by_cycles = vm.load()
        record_property("total", [by_cycles.total_ns / 1e9, used])
        assert by_cycles.total_ns / 1e9 == pytest.approx(used, rel=0.05)
        assert share_of_loop(by_cycles, "cpu") == pytest.approx(in_loop / whole, abs=0.05)


def test_counter_that_another_user_has_is_reported(native):
    with own_guest(native.directory, "6.1") as vm:
        vm.run(f"insmod {build_nmi_module(vm, '6.1')}")
        inner = "pyroprof record -e cycles -- true"
        result = vm.run(f"pyroprof record -a -e cycles -o outer.pb.gz -- {inner}", status=1)
        assert "another user of perf has taken the CPU's counters" in result.err


def test_storm_of_nmis_leaves_every_record_well_formed(native, record_property):
    """`tour` has heap probes and every other trigger on, and checks each byte of each record."""
    parameters = f"slub_debug=P page_poison=1 {LONG_LOG}"
    with own_guest(native.directory, "debug", parameters=parameters) as vm:
        build_clients(vm, "tour")
        vm.build("storm", "storm.c")
        result = vm.run(
            f"""insmod {build_nmi_module(vm, "debug")} nmi_us=3000
            ./storm threads & ./tour nmi {MINUTES * 60000:.0f}; kill $!
            awk '$1 == "NMI:" {{ print $2 + $3 }}' /proc/interrupts""",
            timeout=MINUTES * 60 + 600,
        )
        *counts, from_nmis, nmis = map(int, result.out.split())
        record_property("figures", [counts, from_nmis, nmis])
        assert all(counts) and from_nmis > 300 * MINUTES and nmis > 5000 * MINUTES
        assert_nothing_is_left(vm)
