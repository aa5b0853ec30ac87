# SPDX-License-Identifier: Apache-2.0
"""Whole, named stacks from real programs that have no frame pointers."""

import pytest
from browser import Browser
from machines import WORKLOADS
from stacks import (
    KERNEL,
    ZERO_READERS,
    assert_path,
    calls,
    count,
    in_order,
    ms,
    of,
    under,
    whole_share,
)

GO = f"GOTOOLCHAIN=local go build -buildvcs=false -o service %s {WORKLOADS}/service.go"
SYSTEM_CALL_ENTRIES = {"entry_SYSCALL_64_after_hwframe", "system_call_fastpath", "el0t_64_sync"}
PROGRAMS = {
    "python3": ("", f"/usr/bin/python3 {WORKLOADS}/mixed.py 4", "<module>"),
    "cc1plus": ("", f"g++ -O2 -S -o /tmp/x.s {WORKLOADS}/templates.cc", "c_parse_file"),
    "sqlite3": ("", f"sqlite3 $(mktemp) '.read {WORKLOADS}/orders.sql'", "sqlite3VdbeExec"),
    "xz": (
        "head -c 2400000 /usr/bin/python3 >input",
        "xz -T2 --block-size=300KiB input",
        "start_thread",
    ),
    "service": (GO % "", "./service 3000", "main.handleOrders"),
    "index": (f"rustc -O {WORKLOADS}/index.rs", "./index 2500", "index::count_words"),
}


@pytest.mark.parametrize(
    "program", [pytest.param(p, marks=[pytest.mark.x86] * (p == "index")) for p in PROGRAMS]
)
def test_99_percent_of_stacks_reach_the_root(vm, program, record_property):
    prepare, command, function = PROGRAMS[program]
    vm.here(prepare)
    profile = vm.record(command)
    samples = of(profile, program)
    record_property("whole", f"{whole_share(samples):.2%} of {count(samples)}")
    assert count(samples) >= 700
    assert whole_share(samples) >= 0.99, profile.result.err
    assert ms(under(profile, function)) > 0.3 * ms(samples)
    assert "warning" not in profile.result.err


@pytest.mark.every_kernel
@pytest.mark.core
def test_system_call_sits_on_its_caller(vm):
    profile = vm.record(vm.build("frames", "frames.c") + " syscall 1000")
    profile.samples = of(profile, "frames")
    for sample in assert_path(profile, "main", "read_zeros", "read", least_ms=700):
        kinds = [frame.mapping == KERNEL for frame in sample.frames]
        assert kinds == sorted(kinds)
    in_driver = [one for one in under(profile, "read_zeros") if ZERO_READERS & set(one.names)]
    assert ms(in_driver) > 600
    for sample in in_driver:
        entry = sample.names[sample.names.index("read") + 1]
        assert entry in SYSTEM_CALL_ENTRIES and "vfs_read" in sample.names, sample.names


@pytest.mark.every_kernel
def test_stacks_are_whole_under_many_system_calls(vm, record_property):
    """Old kernels keep no stack pointer among the registers that a system call saves."""
    profile = vm.record("dd if=/dev/zero of=/dev/null bs=32K count=150000", "--no-lines")
    samples = of(profile, "dd")
    inside = [sample for sample in samples if sample.frames[-1].mapping == KERNEL]
    record_property("whole", f"{whole_share(samples):.2%} of {count(samples)}")
    record_property("in the kernel", f"{whole_share(inside):.2%} of {count(inside)}")
    assert count(inside) > 0.3 * count(samples) > 50
    assert whole_share(inside) >= 0.99, profile.result.err


def test_kernel_thread_appears_under_its_name(vm):
    """pktgen sends to a dummy interface from a kernel thread. Both modules load after the start."""
    script = """
        await-helpers $PPID
        modprobe dummy numdummies=1; modprobe pktgen; /run/busybox ip link set dummy0 up
        echo add_device dummy0 >/proc/net/pktgen/kpktgend_0
        echo count 0 >/proc/net/pktgen/dummy0; echo clone_skb 1000 >/proc/net/pktgen/dummy0
        timeout 2 sh -c "echo start >/proc/net/pktgen/pgctrl"; sleep 8; rmmod pktgen dummy
    """
    profile = vm.record(f"sh -c '{script}'", "-a")
    samples = under(profile, "pktgen_thread_worker")
    assert ms(samples) > 1000
    for sample in samples:
        assert sample.names[0] == sample.labels["thread_name"]
        assert sample.names[0].startswith("kpktgend_") and "comm" not in sample.labels
        assert in_order(sample.names, "kthread", "pktgen_thread_worker")
    assert under(profile, "dummy_xmit")
    assert ms(under(profile, "[kernel]")) < 0.01 * ms(profile.samples)


@pytest.mark.core
def test_flame_graph_of_a_recording_can_be_searched(vm):
    program = vm.build("timed", "timed.c")
    vm.run(f"{vm.recorder(output='out.html')} -- {program} shares 1500")
    with Browser() as browser:
        browser.open(vm.directory / "out.html")
        assert browser.total() == pytest.approx(1500e6, rel=0.1)
        browser.element("search").send_keys("sixty")
        browser.settle()
        share = float(browser.matched().split("%")[0].split()[-1].lstrip("("))
        assert share == pytest.approx(60, abs=5)


def test_stripped_go_is_named_from_its_own_table(vm):
    vm.here(GO % "-ldflags='-s -w' -buildmode=pie")
    assert "no symbols" in vm.here("nm service 2>&1")
    profile = vm.record("./service 3000")
    samples = assert_path(
        profile, "main.handleOrders", "encoding/json.(*Encoder).Encode", least_ms=300
    )
    assert {calls(sample)[0] for sample in samples} == {"runtime.goexit"}
