# SPDX-License-Identifier: Apache-2.0
"""The module's interface, under random and unprivileged use. A kernel warning fails a test."""

import os

import pytest
from images import own_guest
from stacks import under

from kmod import AS_NOBODY, LONG_LOG, assert_nothing_is_left, build_clients

SECONDS = int(os.environ.get("FUZZ_SECONDS", "1200"))


def fuzz(vm, seconds, prefix=""):
    """Counts of sessions, mappings and refused requests, and of accepted ones by command."""
    script = f"cp fuzz_module /tmp; cd /tmp; {prefix} ./fuzz_module 1 {seconds}"
    opened, mapped, refused, *accepted = map(int, vm.run(script, timeout=seconds + 240).out.split())
    return opened, mapped, refused, accepted


@pytest.mark.core
def test_every_byte_of_a_record_is_written_and_accounted_for(vm):
    build_clients(vm, "tour")
    assert all(map(int, vm.run("./tour 1500").out.split()))


@pytest.mark.core
def test_random_use_does_no_harm(vm):
    build_clients(vm, "fuzz_module")
    opened, mapped, refused, accepted = fuzz(vm, 8)
    assert opened > 3 and mapped > 3 and refused > 100 and sum(map(bool, accepted)) > 10


@pytest.mark.parametrize("who", [AS_NOBODY, "unshare --user --map-root-user --net"])
@pytest.mark.core
def test_outsiders_learn_only_the_version_even_from_an_open_device(vm, who):
    build_clients(vm, "fuzz_module")
    allow = """trap 'chmod 600 /dev/pyroprof' EXIT; chmod 666 /dev/pyroprof
        echo 99 >/proc/sys/user/max_user_namespaces;"""
    opened, mapped, refused, (versions, *others) = fuzz(vm, 1, allow + who)
    assert (opened, mapped, sum(others)) == (0, 0, 0) and refused > 50 and versions


@pytest.mark.full
def test_under_the_checkers(native, record_property):
    """The debug kernel poisons uninitialised memory, and `tour` searches records for the poison."""
    parameters = f"slub_debug=P page_poison=1 {LONG_LOG}"
    with own_guest(native.directory, "debug", parameters=parameters) as vm:
        build_clients(vm, "tour", "fuzz_module")
        counts = vm.run("./tour 30000").out.split()
        assert all(map(int, counts))
        opened, mapped, refused, accepted = fuzz(vm, SECONDS)
        record_property("figures", [counts, opened, mapped, refused, accepted])
        assert all(accepted)
        assert_nothing_is_left(vm)


@pytest.mark.every_kernel
@pytest.mark.core
def test_reader_that_is_killed_in_a_request_leaves_no_breakpoint(vm):
    build_clients(vm, "flicker")
    assert vm.run("./flicker").out == "20 0\n"


@pytest.mark.every_kernel
@pytest.mark.core
def test_cpu_comes_and_goes_while_faults_are_counted(vm):
    """Creating a page-fault counter takes the lock that CPU hotplug holds."""
    program = vm.build("storm", "storm.c")
    script = f"""for i in 1 2 3; do echo 0 >$online; echo 1 >$online; done; sleep 0.5
        taskset -c 1 timeout 1 {program} memory || true"""
    before = "export online=/sys/devices/system/cpu/cpu1/online"
    profile = vm.record(f"sh -c '{script}'", "-t faults", before=before, timeout=60)
    assert sum(sample.values["faults"] for sample in under(profile, "map_and_touch")) > 1000


@pytest.mark.core
@pytest.mark.every_kernel
def test_thread_that_falls_asleep_during_the_start_is_listed(vm):
    build_clients(vm, "dozers")
    during, missed, overcharged = map(int, vm.run("./dozers").out.split())
    assert during > 100 and (missed, overcharged) == (0, 0)
