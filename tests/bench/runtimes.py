# SPDX-License-Identifier: Apache-2.0
"""runtimes.py [RUNTIME...]: CPU per sample for each language, natively, on commands started here.

The daemon is timed over whole intervals after its first, so its figure is that of a service that
has been running for a while. For `record`, start-up is the CPU of a run whose program does no work,
and a sample's cost is what a run of a few seconds takes beyond that, most of it for new code.
.NET is measured if DOTNET_ROOT names an SDK, and async-profiler if ASYNC_PROFILER names its
library.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from usage import PYROPROF, ROUNDS, WORKLOADS, Usage, Watched, cpu_seconds, spread, wakeups

SOURCES = WORKLOADS / "jit"
SECONDS = {"99": 4, "999": 2}  # by rate; the program works twice that long
INTERVAL = 15
RECORD = [PYROPROF, "record", "--source", "perf", "-o", "x.pb.gz"]


def measure(argv: list[str], command: str) -> Usage:
    """The profiler's usage, less the CPU time that the command reports for itself."""
    usage = Watched([*argv, "--", "bash", "-ec", f"echo | {command}; times >times"]).finish()
    for minutes, rest in re.findall(r"(\d+)m([\d.]+)s", Path("times").read_text()):
        usage.seconds -= 60 * int(minutes) + float(rest)
    return usage


def build() -> dict[str, str]:
    subprocess.run(["javac", "-d", ".", SOURCES / "Orders.java"], check=True)
    commands = {"Java": "java Orders", "Node.js": f"node {SOURCES}/orders.js"}
    if home := os.environ.get("DOTNET_ROOT"):
        script = SOURCES / "build-dotnet"
        commands[".NET"] = subprocess.check_output([script, home], text=True).strip()
    return commands


def report_daemon(name: str, command: str, hertz: str) -> None:
    script = f"exec {command} {INTERVAL * (ROUNDS + 2)} </dev/null >/dev/null"
    with subprocess.Popen(["bash", "-c", script]) as target:
        settings = ["--state-dir", tempfile.mkdtemp(dir="."), f"--interval={INTERVAL}s"]
        scope = ["--source", "perf", "-F", hertz, "-p", str(target.pid)]
        daemon, marks = Watched([PYROPROF, "daemon", *settings, *scope]), []
        try:
            time.sleep(INTERVAL / 3)
            for _ in range(ROUNDS + 1):
                time.sleep(INTERVAL)
                samples = cpu_seconds(target.pid) * int(hertz)
                pid = daemon.process.pid
                marks.append((samples, cpu_seconds(pid), wakeups(pid)))
        finally:
            target.kill()
    daemon.finish()
    costs = [(b[1] - a[1]) / (b[0] - a[0]) * 1e6 for a, b in pairwise(marks)]
    woken = (marks[-1][2] - marks[0][2]) / (marks[-1][0] - marks[0][0])
    print(
        f"{name + ', daemon':17}{hertz:>4} Hz {spread(costs)} µs and {woken:.2f} wake-ups a sample",
        flush=True,
    )


def report_record(name: str, command: str, hertz: str) -> None:
    pairs = [
        [measure([*RECORD, "-F", hertz], f"{command} {seconds}") for seconds in (0, SECONDS[hertz])]
        for _ in range(ROUNDS)
    ]
    costs = [(b.seconds - a.seconds) / (b.samples - a.samples) * 1e6 for a, b in pairs]
    print(
        f"{name + ', record':17}{hertz:>4} Hz {spread(costs)} µs a sample, "
        f"{statistics.median(short.seconds for short, _ in pairs):.2f} s to start, "
        f"{max(long.megabytes for _, long in pairs):.1f} MB at the peak",
        flush=True,
    )


def py_spy() -> tuple[float, float]:
    target = subprocess.Popen(["bash", "-c", f"/usr/bin/python3 {WORKLOADS}/mixed.py 7; true"])
    argv = "spy/bin/py-spy record -s -r 999 -d 6 -f raw -o spy.txt -p".split()
    usage = Watched([*argv, str(target.pid)]).finish()
    target.wait()
    counts = re.findall(r" (\d+)$", Path("spy.txt").read_text(), re.MULTILINE)
    return usage.seconds / sum(map(int, counts)) * 1e6, usage.megabytes


def async_profiler(library: str) -> float:
    """async-profiler runs inside the JVM, so its cost is the time in its signal handler."""
    agent = f"-agentpath:{library}=start,event=cpu,interval=1ms,collapsed,file=theirs"
    measure([*RECORD, "-F", "4999"], f"java {agent} Orders 3")
    subprocess.run([PYROPROF, "report", "-o", "x.folded", "x.pb.gz"], capture_output=True)
    ours = re.findall(r"signalHandler.* (\d+)$", Path("x.folded").read_text(), re.MULTILINE)
    theirs = re.findall(r" (\d+)$", Path("theirs").read_text(), re.MULTILINE)
    return sum(map(int, ours)) / 4999 * 1e6 / sum(map(int, theirs))


def peers() -> None:
    install = "/usr/bin/python3 -m venv spy; spy/bin/pip install -q py-spy==0.4.1"
    subprocess.run(["bash", "-ec", install], check=True)
    costs, sizes = zip(*(py_spy() for _ in range(ROUNDS)), strict=True)
    print(f"{'py-spy':17} 999 Hz {spread(costs)} µs a sample, {max(sizes):.1f} MB at the peak")
    if library := os.environ.get("ASYNC_PROFILER"):
        handler = spread(async_profiler(library) for _ in range(ROUNDS))
        print(f"{'async-profiler':17}1000 Hz {handler} µs a sample")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for name, command in build().items():
            for hertz in SECONDS if name in (sys.argv[1:] or [name]) else ():
                report_daemon(name, command, hertz)
                report_record(name, command, hertz)
        if not sys.argv[1:]:
            peers()


if __name__ == "__main__":
    main()
