# SPDX-License-Identifier: Apache-2.0
"""On hosts with real-time tasks, devices and pauses, the module is harmless and accurate."""

import os
import re
import signal
import subprocess
import threading
import time

import pytest
from daemons import IN_GUEST
from images import own_guest
from kernel import find
from machines import PYROPROF, ROOT
from stacks import count, ms, under
from usage import family

from kmod import PATCHED

EVERY_TYPE = "cpu,block,mutex,runqueue,faults,heap"

# `logged` polls with builtins alone, since starting programs would take most of the one CPU
# that the daemon has.
TIMED = """timed() { local before=${EPOCHREALTIME/./}; "${@:2}"
        echo $1 $(((${EPOCHREALTIME/./} - before) / 1000)); }
    mkfifo /run/silent; exec 9<>/run/silent; ln -s /run/log log
    logged() { until [[ -e /run/log && $(</run/log) == *$1* ]]
        do kill -0 $daemon; read -t0.05 -u9 || :; done; }
"""


@pytest.mark.full
@pytest.mark.parametrize("kernel", ["6.1", "6.12-rt"])
def test_nothing_waits_for_a_cpu_that_a_real_time_task_owns(native, kernel, record_property):
    """A first run fills the guest's caches. The reload opens a second session, with new probes."""
    native.build("chosen", "heap.c", "-pthread")
    (native.directory / "config.yaml").write_text("frequency: 99\nheap_budget: 0\n")
    with own_guest(native.directory, kernel, shape="realtime") as vm:
        script = f"""{IN_GUEST} {TIMED} {PATCHED} state_in_memory
            taskset -p 1 $$ >/dev/null; nice -n 19 ./chosen churn >/dev/null & target=$!
            begin() {{
                pyroprof daemon --source module --no-lines --state-dir state -c config.yaml \\
                    -t {EVERY_TYPE} -p $target 2>/run/log & daemon=$!; logged 'sampling at'; }}
            reload() {{ kill -HUP $daemon; logged 'sampling at 49'; }}
            begin; stop 2>/dev/null; rm /run/log
            pgrep ^rcuc/ | xargs -n1 chrt -fp 60  # only PREEMPT_RT does this by itself
            taskset 2 chrt -f 50 sh -c 'while :; do :; done' & spinner=$!; await_work $spinner 500
            timed start begin; await_probes $target
            sed -i s/99/49/ config.yaml; echo stack_size: 128K >>config.yaml
            timed reload reload; sleep 3; await_probes $target
            timed stop stop; timed rmmod rmmod pyroprof
            echo patched $(patched $target); grep -q '^State:.R' /proc/$spinner/status
            kill $spinner; touch stop; wait $target"""
        took = dict(line.split() for line in vm.run(script, timeout=120).out.splitlines())
    record_property("ms", took)
    assert took.pop("patched") == "0" and set(took) == {"start", "reload", "stop", "rmmod"}
    assert max(map(int, took.values())) < 2000, took


@pytest.mark.full
def test_no_device_is_read(native):
    """The only read of the device must be the program's own.

    The program also sleeps across intervals, so the daemon copies its stack too, as an open wait.
    """
    native.build("app", "below_device.c")
    with own_guest(native.directory, shape="device") as vm:
        vm.run(f"""{IN_GUEST} start -t cpu,block -F 499 --interval 1s
            device=$(dirname $(grep -lx 0x11e8 /sys/bus/pci/devices/*/device))
            ./app $device/resource0 2000; stop
            for name in cpu block; do pyroprof report -t $name -o $name.pb.gz state/spool; done""")
        reads = vm.guest.device_reads()
    cpu, block = native.load("cpu.pb.gz"), native.load("block.pb.gz")
    assert ms(under(cpu, "in_coroutine")) > 800 and ms(under(cpu, "aim_at_device")) > 800
    assert sum(one.values["delay"] for one in under(block, "coroutine")) > 2.9e9
    assert len(reads) == 1, reads[:5]


@pytest.mark.core
def test_paused_machine_shows_as_stalled(vm, guest):
    """The emulator stops for 2 s, which its guest's clock sees.

    The late tick may hit any thread, so the test records every process on the program's CPU.
    The program spins for 6 s of its own clock, which counts the pause if the program was running.
    """

    def pause():
        while not (vm.directory / "begun").exists():
            time.sleep(0.05)
        time.sleep(2 * guest.slowness)
        homes = family(guest.process.pid)
        qemu = next(int(home.name) for home in homes if "qemu" in (home / "comm").read_text())
        os.kill(qemu, signal.SIGSTOP)
        time.sleep(2 * guest.slowness)
        os.kill(qemu, signal.SIGCONT)

    vm.build("app", "named.c")
    pauser = threading.Thread(target=pause, daemon=True)
    pauser.start()
    profile = vm.record("taskset -c 1 sh -c 'touch begun; exec ./app 6000'", "-a --cpus 1")
    pauser.join()
    stalled, hot = under(profile, "[stalled]"), under(profile, "hot")
    assert 1950 < ms(stalled) < 2600 and all("comm" in sample.labels for sample in stalled)
    paused = [sample for sample in stalled if sample.labels["comm"] == "app"]
    assert ms(hot) + ms(paused) == pytest.approx(6000, rel=0.03)
    assert ms(hot) >= 0.75 * count(hot) * 1000 / vm.rate
    assert re.search(r" 2\.\d s stalled", profile.result.err)


LONGEST_GAP = """import os, sys, time
sys.setrecursionlimit(3000)
def alternate(depth):
    return descend(depth - 1)
def descend(depth):
    if depth:
        return alternate(depth - 1)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    last = begin = time.monotonic_ns()
    longest = 0
    while last < begin + 100_000_000:
        now = time.monotonic_ns()
        longest, last = max(longest, now - last), now
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return longest // 1000
def shallow(depth):
    return shallow(depth - 1) if depth else sum(range(10**7))
for _ in range(2):
    input(); print(descend(1800), flush=True)
    if not _:
        time.sleep(0.1); shallow(60)
"""


@pytest.mark.full
def test_interrupts_are_off_for_at_most_the_limit(native, record_property):
    """A thread that is 1,800 frames deep measures the longest pause that three sessions cause.

    The emulator's clock counts 1 ns for each instruction.
    """
    (native.directory / "gaps.py").write_text(LONGEST_GAP)
    script = f"""limit=/sys/module/pyroprof/parameters/walk_max_us; mkfifo /run/in /run/out
        /usr/bin/python3 gaps.py </run/in >/run/out & target=$!; exec 3>/run/in 4</run/out
        for n in 1 2 3; do
            {PYROPROF} record --source module -F 199 -o $n.pb.gz -p $target 2>$n.log &
        done; sleep 15
        for us in 500 50000; do echo $us >$limit; echo >&3; head -1 <&4; sleep 2; done; wait"""
    options = ["--cpus=1", "--count-instructions", "--timeout=900", "--", "bash", "-ec", script]
    said = subprocess.check_output([ROOT / "tests/vm/run", *options], cwd=native.directory)
    limited, unlimited = map(int, said.split())
    record_property("longest gap in us", f"{limited} against {unlimited}")
    assert limited < 500 and unlimited > 1500
    ordinary = [one for one in under(native.load("1.pb.gz"), "shallow") if "[trunc" in one.names[0]]
    assert count(under(native.load("1.pb.gz"), "shallow")) > 20 and not ordinary


@pytest.mark.full
@pytest.mark.x86
def test_no_stack_is_copied_under_a_contended_lock(vm):
    """A kprobe records the kernel stack from which each copy of a user stack is made."""
    vm.build("waits", "waits.c", "-pthread")
    trace = vm.run(f"""tracing=/sys/kernel/tracing
        mountpoint -q $tracing || mount -t tracefs none $tracing; copy=$tracing/events/kprobes/copy
        echo 'p:copy pyroprof:pp_user_stack_copy' >$tracing/kprobe_events
        trap 'echo !stacktrace >$copy/trigger; echo >$tracing/kprobe_events' EXIT
        echo stacktrace >$copy/trigger; echo >$tracing/trace
        {vm.recorder("-t mutex")} -- ./waits remap; cat $tracing/trace""").out
    copies = trace.split("<stack trace>")[1:]
    at_locks = [one for one in under(vm.load(), "remap") if "down_" in " ".join(one.names)]
    assert len(at_locks) > 0 and len(copies) > 20
    assert not [copy for copy in copies if "rwsem_down" in copy][:1]


@pytest.mark.needs_vm
def test_broken_probe_for_lockdown_fails_the_build(native):
    """A compile probe that fails for any reason looks like a feature that the kernel lacks."""
    headers = find("6.1").build_tree
    native.run(f"""cp -R {ROOT}/{{Kbuild,dkms.conf,include,kmod}} .
        echo 'a syntax error' >>kmod/compat/probes/lockdown.c""")
    result = native.run(f"make -C {headers} M=$PWD kmod/device.o", status=2)
    assert "this kernel has lockdown" in result.err
