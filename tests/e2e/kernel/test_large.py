# SPDX-License-Identifier: Apache-2.0
"""A guest with 16 CPUs on 4 nodes."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import totals
from daemons import IN_GUEST
from images import own_guest
from machines import WORKLOADS, Shell
from stacks import assert_path

pytestmark = pytest.mark.full

CPUS, NODES, KIB = 16, 4, 1024
EVERY_TYPE = "cpu,block,mutex,runqueue,faults,heap"
RecordProperty = Callable[[str, object], None]


@pytest.fixture(scope="module")
def large_guest(work: Path) -> Iterator[Shell]:
    with own_guest(work, shape="large") as shell:
        yield shell


@pytest.fixture
def vm(large_guest: Shell, directory: Path) -> Shell:
    return Shell(large_guest.execute, directory, "module")


def test_shares(vm: Shell, record_property: RecordProperty) -> None:
    totals.check_shares(vm, record_property)


@pytest.mark.parametrize("load", ["shares 4000", "duty 300", "burst 6 3000"])
def test_totals_at_every_rate(vm: Shell, load: str, record_property: RecordProperty) -> None:
    totals.check_total_at_every_rate(vm, load, record_property)


def test_idle_time(vm: Shell, record_property: RecordProperty) -> None:
    totals.check_idle_time(vm, record_property)


def test_stalled_reader(vm: Shell, record_property: RecordProperty) -> None:
    totals.check_stalled_reader(vm, record_property)


def test_hotplug(vm: Shell) -> None:
    totals.check_hotplug(vm)


def test_each_ring_is_on_the_node_of_its_cpu(vm: Shell) -> None:
    """That includes the ring of a CPU that comes up after the start."""
    result = vm.run(f"""{IN_GUEST}
        online=/sys/devices/system/cpu/cpu13/online; echo 0 >$online
        state_in_memory; start --interval 1s; echo 1 >$online
        until [ $(grep -c /dev/pyroprof /proc/$daemon/maps) = {CPUS} ]; do sleep 0.2; done
        /usr/bin/python3 {WORKLOADS}/ring_nodes.py $daemon; stop""")
    expected = {str(cpu): [cpu * NODES // CPUS] for cpu in range(CPUS)}
    assert json.loads(result.out) == expected


@pytest.mark.parametrize(("types", "ring_kib"), [("cpu", KIB), (EVERY_TYPE, 8 * KIB)])
def test_rings_are_charged_to_the_cgroup_of_the_opener(
    vm: Shell, types: str, ring_kib: int, record_property: RecordProperty
) -> None:
    """The ring of CPU 13 is made by the kernel's hotplug thread, which is in no such cgroup."""
    result = vm.run(f"""{IN_GUEST}
        online=/sys/devices/system/cpu/cpu13/online; echo 0 >$online
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        group=$(mktemp -d /sys/fs/cgroup/opener.XXXX); state_in_memory
        pyroprof() {{ echo 0 >$group/cgroup.procs; exec pyroprof "$@"; }}
        charged() {{ sleep 3; awk '$1 == "kernel" {{ print $2 / 1024 }}' $group/memory.stat; }}
        start --interval 1s -t {types}; charged; echo 1 >$online; charged
        awk '/perf_event/ {{ print $1 }}' /proc/$daemon/maps >sideband
        grep RssAnon /proc/$daemon/status >daemon; stop; charged""")
    before, after, stopped = map(float, result.out.split())
    spans = [line.split("-") for line in (vm.directory / "sideband").read_text().split()]
    sideband = sum(int(end, 16) - int(start, 16) for start, end in spans) / KIB / CPUS
    daemon = re.findall(r"\d+", (vm.directory / "daemon").read_text())[0]
    record_property(
        "KiB",
        f"{(after - stopped) / CPUS:.0f} charged and {sideband:.0f} of side-band for each CPU, "
        f"{after - before:.0f} for one more, {daemon} in the daemon",
    )
    assert before - stopped >= (CPUS - 1) * ring_kib
    assert after - before >= 0.9 * ring_kib
    assert after - stopped <= CPUS * (ring_kib + KIB)


def test_cpus_of_every_node_are_sampled_after_they_come_back(vm: Shell) -> None:
    cpus = [3, 4, 10, 15]
    for cpu in cpus:
        vm.build(f"on{cpu}", "named.c", f"-DHOT=hot{cpu}")
    (vm.directory / "script").write_text(f"""cpus="{" ".join(map(str, cpus))}"
        for state in 0 1; do
            for cpu in $cpus; do echo $state >/sys/devices/system/cpu/cpu$cpu/online; done
        done
        for cpu in $cpus; do taskset -c $cpu ./on$cpu 800; done""")
    profile = vm.record("bash -e script", "-F 99 --no-lines")
    for cpu in cpus:
        assert_path(profile, "main", "outer", f"hot{cpu}", least_ms=640)
