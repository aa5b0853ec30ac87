# SPDX-License-Identifier: Apache-2.0
"""agents.py [HZ...]: whole agents in a guest, each sending OTLP to the Collector's receiver.

OTEL_PROFILER names the OpenTelemetry eBPF profiler, if it is to be compared. The guest is emulated,
so its times compare only with each other.
"""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from usage import (
    BUILD,
    PYROPROF,
    ROOT,
    WORKLOADS,
    compile_workload,
    cpu_seconds,
    in_guest,
    megabytes,
    wakeups,
)

RATES = ["19", "99"]  # the eBPF agents' default, and ours
BRIEF_RUNS, STEP_MS, SECONDS = 200, 25, 30
NATIVE = f"""
    GOMAXPROCS=1 ./service {SECONDS}000 &
    while ((SECONDS < {SECONDS})); do
        timeout 4 xz -c /usr/bin/python3 >/dev/null || true
        timeout 4 sqlite3 :memory: '.read {WORKLOADS}/orders.sql' >/dev/null || true
    done; wait"""
MIXED = f"""
    timeout {SECONDS} /usr/bin/python3 {WORKLOADS}/mixed.py 999 &
    timeout {SECONDS} g++ -O2 -DHEAVY -S -o /dev/null {WORKLOADS}/templates.cc &
    GOMAXPROCS=1 ./service {SECONDS}000; wait"""
NEWCOMERS = f"""
    cp deepen brief /tmp; /tmp/deepen
    for i in $(seq {BRIEF_RUNS}); do ln -s brief /tmp/brief$i; /tmp/brief$i 20; done"""


def kernel_megabytes(pid: int) -> float:
    """The memory of eBPF's maps and programs, which is in no process's resident set."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir()]
    return sum(map(int, re.findall(r"memlock:\s+(\d+)", "".join(texts)))) / 1e6


def phase(name: str, pid: int, script: str) -> None:
    work = subprocess.Popen(["bash", "-c", script])
    start, cpu, woken, peak = time.monotonic(), cpu_seconds(pid), wakeups(pid), 0.0
    while work.poll() is None:
        peak = max(peak, megabytes(pid))
        time.sleep(2)
    seconds = time.monotonic() - start
    print(
        f"  {name:7}{(cpu_seconds(pid) - cpu) / seconds:6.1%} of a CPU, {peak:.1f} MB at the peak "
        f"and {megabytes(pid):.1f} at the end, {kernel_megabytes(pid):.0f} more in eBPF's maps, "
        f"{(wakeups(pid) - woken) / seconds:.1f} wake-ups a second",
        flush=True,
    )


def idle(pid: int) -> None:
    """Nothing is polled meanwhile, since polling would give the agent work to sample."""
    before = wakeups(pid)
    time.sleep(SECONDS)
    print(f"  idle   {(wakeups(pid) - before) / SECONDS:.1f} wake-ups a second", flush=True)


def inside(hertz: str, *argv: str) -> None:
    """The eBPF profiler's start-up races with itself on two emulated CPUs, so each gets one."""
    agent = subprocess.Popen(["taskset", "-c", "0", *argv])
    time.sleep(SECONDS)
    if agent.poll() is not None:
        sys.exit("the agent did not start")
    phase("native", agent.pid, NATIVE)
    phase("mixed", agent.pid, MIXED)
    if hertz == RATES[-1]:
        subprocess.run(["bash", "-ec", NEWCOMERS], check=True)
        time.sleep(20)
        idle(agent.pid)
    agent.terminate()
    agent.wait()


def whole_samples(path: Path, program: str) -> list[Any]:
    """The samples whose root is the program's entry."""
    return [
        sample | {"resource": profile["resource"]}
        for profile in map(json.loads, path.read_text().splitlines())
        for sample in profile["samples"]
        if [os.path.basename(frame["mapping"]) for frame in sample["frames"][:-3:-1]]
        == [program, "libc.so.6"]
    ]


def judge(path: Path) -> None:
    depths = [
        sum(frame["mapping"].endswith("deepen") for frame in sample["frames"])
        for sample in whole_samples(path, "deepen")
    ]
    steps = max(min(depths, default=999) - 2, 1)  # not _start and main
    named = set(re.findall(r'"brief(\d+)"', json.dumps(whole_samples(path, "brief"))))
    print(f"  a new program's first whole stack is within {steps * STEP_MS} ms of its CPU time")
    print(f"  {len(named)} of {BRIEF_RUNS} processes of 20 ms have a whole stack", flush=True)


def compare(name: str, hertz: str, command: str) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    received = BUILD / f"{name}.json"
    with received.open("w") as output:
        addresses = [f"127.0.0.1:{port}", "127.0.0.1:0"]
        receiver = subprocess.Popen([BUILD / "receiver", *addresses], stdout=output)
    try:
        script = f"""mount -t bpf none /sys/fs/bpf
            /usr/bin/python3 {__file__} --inside {hertz} {command.format(f"10.0.2.100:{port}")}"""
        print(f"{name}, {hertz} Hz", in_guest(script, f"--port-out={port}"), sep="\n", end="")
    finally:
        receiver.kill()
    if hertz == RATES[-1]:
        judge(received)


def main() -> None:
    compile_workload("deepen", WORKLOADS / "deepen.c")
    compile_workload("brief", WORKLOADS / "named.c")
    compile_workload("service", WORKLOADS / "service.go")
    subprocess.run(["go", "build", "-o", BUILD / "receiver"], cwd=ROOT / "tests/otlp", check=True)
    sink = "--otlp http://{} --otlp-protocol grpc"
    for hertz in sys.argv[1:] or RATES:
        ours = f"{PYROPROF} daemon --source module -F {hertz} --state-dir /tmp/state {sink}"
        compare("pyroprof", hertz, ours)
        if theirs := os.environ.get("OTEL_PROFILER"):
            flags = f"-samples-per-second {hertz} -disable-tls -collection-agent {{}}"
            compare("OpenTelemetry", hertz, f"{theirs} {flags}")


if __name__ == "__main__":
    inside(*sys.argv[2:]) if "--inside" in sys.argv else main()
