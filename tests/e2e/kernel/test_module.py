# SPDX-License-Identifier: Apache-2.0
"""Loading and unloading the module, and what users are told when it is unavailable."""

import json
import re

import pytest
from daemons import IN_GUEST
from machines import ROOT
from stacks import assert_path, ms, under

from kmod import AS_NOBODY, link_flags

# Each CPU's sampling timer is in the kernel's list of timers, except while it fires.
# A timer that fires while the list is read shows twice, so `timers` counts CPUs and not timers.
TIMERS = """timers() {
    awk '/^cpu:/ { c = $2 } /perf_swevent_hrtimer/ { n += !seen[c]++ } END { print n + 0 }' \\
        $(printf '/proc/timer_list %.0s' {1..20}); }"""
IN_SHM = "rm -rf /dev/shm/u; mkdir -m 777 /dev/shm/u; cp %s /dev/shm/u; cd /dev/shm/u"


def build_hold(vm):
    vm.build("hold", "hold.c", link_flags(vm))


@pytest.mark.every_kernel
@pytest.mark.core
def test_kill_9_of_the_reader_stops_sampling(vm):
    result = vm.run(f"""{TIMERS}
        timers; {vm.recorder()} & await '[ $(timers) = 2 ]'
        timers; kill -9 $!; wait $! || true
        await_seconds=3 await '! pgrep -r R,S,D pyroprof && grep -x 0 /sys/module/pyroprof/refcnt'
        timers; cat /sys/module/pyroprof/refcnt; pgrep -c -r R,S,D pyroprof || true""")
    assert result.out.split() == ["0", "2", "0", "0", "0"]


@pytest.mark.every_kernel
@pytest.mark.parametrize("how", ["open", "mapped"])
@pytest.mark.core
def test_rmmod_is_refused_while_the_device_is_in_use(vm, how):
    build_hold(vm)
    assert "in use" in vm.run(f"./hold {how} rmmod pyroprof", status=1).err
    vm.run("rmmod pyroprof; test ! -e /dev/pyroprof; modprobe pyroprof")


@pytest.mark.every_kernel
def test_100_loads_and_unloads_leave_no_warning(vm):
    """The guest checks its kernel's log after every script."""
    build_hold(vm)
    result = vm.run(f"""{TIMERS}; cp hold /tmp; module=$(modinfo -n pyroprof)
        states() {{ cat /sys/devices/system/cpu/hotplug/states 2>&1 | grep -c pyroprof || true; }}
        states
        for i in $(seq 100); do rmmod pyroprof; insmod $module; /tmp/hold mapped true; done
        timers; states""")
    states, *counts = result.out.split()
    assert counts == ["0", states]


def test_rings_past_the_memory_budget_are_refused(vm):
    result = vm.run(
        f"{vm.recorder('--ring-size 256M')} -- {vm.recorder('--ring-size 256M')} -- true", status=1
    )
    assert "try a smaller --ring-size" in result.err


@pytest.mark.core
def test_without_the_module_auto_falls_back_and_says_why(vm):
    vm.build("app", "named.c")
    unload = "trap 'modprobe pyroprof' EXIT; rmmod pyroprof"
    refused = vm.run(f"{unload}; {vm.recorder()} -- touch ran", status=1)
    assert "module not loaded (run: modprobe pyroprof)" in refused.err
    assert not (vm.directory / "ran").exists()
    profile = vm.record("./app 1000", "--source auto -F 99", before=unload)
    assert re.search("modprobe pyroprof.*falling back to the perf source", profile.result.err)
    assert "perf source" in profile.comments[0]
    assert_path(profile, "main", "outer", "hot", least_ms=600)


def test_daemon_keeps_the_reason_for_perf_until_it_has_the_module(vm):
    result = vm.run(f"""{IN_GUEST} state_in_memory; rmmod pyroprof
        trap 'rm -rf /run/pyroprof; modprobe pyroprof; umount -l state' EXIT
        mkdir /run/pyroprof; echo 'the node has no headers' >/run/pyroprof/module-error
        echo 'memory_budget: 1M' >config.yaml; start --source auto --interval 500ms -c config.yaml
        await grep 'now.sampling' log; pyroprof status --state-dir state --json
        modprobe pyroprof; kill -HUP $daemon; await grep reloaded log
        pyroprof status --state-dir state --json >after; stop""")
    reason = "cannot open /dev/pyroprof: the node has no headers"
    assert json.loads(result.out)["fallback_reason"] == reason and reason in result.err
    after = json.loads((vm.directory / "after").read_text())
    assert (after["source"], after["fallback_reason"]) == ("module", None)


def test_auto_takes_the_module(vm):
    profile = vm.record(vm.build("app", "named.c") + " 100", "--source auto")
    assert "module source" in profile.comments[0] and "warning" not in profile.result.err


@pytest.mark.core
def test_version_mismatch_names_both_and_the_remedy(vm):
    """The program is rebuilt against a header of another major version."""
    vm.here(f"""mkdir uapi
        cp {ROOT}/include/uapi/pyroprof.h uapi
        sed -i 's/\\(define PYROPROF_ABI_MAJOR\\) .*/\\1 99/' uapi/pyroprof.h
        {vm.toolchain.prefix}gcc {vm.toolchain.flags} -o future -I. \\
            {link_flags(vm, "")}""")
    error = vm.run("./future record --source module -- true", status=1).err
    assert re.search(r"version mismatch.*interface 1\b.*needs 99.*modprobe pyroprof", error)


@pytest.mark.core
def test_no_permission_names_the_capability_and_the_sysctl(vm):
    vm.run("sysctl kernel.perf_event_paranoid=3")
    error = vm.run(
        f"{IN_SHM % vm.toolchain.program}; {AS_NOBODY} ./pyroprof record -a -- true", status=1
    ).err
    assert re.search("/dev/pyroprof: permission denied.*CAP_SYS_ADMIN", error)
    assert re.search("kernel.perf_event_paranoid is 3.*CAP_PERFMON", error)


@pytest.mark.core
def test_root_without_the_capability_is_refused(vm):
    without = "setpriv --bounding-set -sys_admin --inh-caps -sys_admin"
    assert "CAP_SYS_ADMIN" in vm.run(f"{without} {vm.recorder()} -- true", status=1).err


@pytest.mark.every_kernel
def test_unprivileged_user_profiles_their_own_command(vm):
    vm.build("app", "named.c")
    result = vm.run(f"""here=$PWD; {IN_SHM % f"{vm.toolchain.program} app"}
        trap 'sysctl kernel.perf_event_paranoid=3' EXIT; sysctl kernel.perf_event_paranoid=2
        {AS_NOBODY} ./pyroprof record -F 199 -o out.pb.gz -- ./app 800; cp out.pb.gz $here""")
    assert_path(vm.load(), "main", "outer", "hot", least_ms=500)
    assert "time in the kernel is left out" in result.err


def test_whole_host_has_every_process(vm):
    """The program gets a high priority, since the recorder's start-up takes both emulated CPUs."""
    vm.build("app", "named.c")
    vm.run(f"nice -n -20 ./app 60000 & await_work $! 100; {vm.recorder('-d 2s')}")
    profile = vm.load()
    assert profile.duration_ns == pytest.approx(2e9, rel=0.1)
    assert_path(profile, "main", "outer", "hot", least_ms=1000)
    assert ms(under(profile, "do_idle")) < 200
