# SPDX-License-Identifier: Apache-2.0
"""cost.py PYROPROF: CPU per sample and peak memory, beside perf's, on commands started here.

A profiler's CPU is that of its whole process tree, start-up and naming included, less what the
command says it used. Its memory is the largest sum of proportional set sizes over its own
processes, helpers included and rings left out, read every 20 ms. That needs root.

perf gets --no-inline, since inlined calls can take it many minutes. Ours are included.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"
COMPILE = f"g++ -O2 -DHEAVY -S -o /dev/null {WORKLOADS}/templates.cc"
COMMANDS = {
    "python3": f"/usr/bin/python3 {WORKLOADS}/mixed.py 30",
    "cc1plus": f"for i in 1 2 3 4; do {COMPILE}; done",
}
HZ = "999"
ROUNDS = 3
MOST_CPU_RATIO = 1 / 5
MOST_MEMORY_MB = 32


@dataclass
class Usage:
    seconds: float
    megabytes: float
    errors: str


def own_kilobytes(pid: int, top: bool = True) -> int:
    """Of the process and its descendants, but for the shell that runs the command."""
    total = 0
    with suppress(OSError):
        # Between vfork() and exec(), a child shows its parent's memory as its own.
        line = Path(f"/proc/{pid}/cmdline").read_text()
        if line.startswith("bash") or ("record" in line and not top):
            return 0
        for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text()):
            size = re.search(r"^Pss: +(\d+)", mapping, re.MULTILINE)
            total += int(size[1]) if size and "[perf_event]" not in mapping else 0
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(own_kilobytes(int(child), False) for child in children)
    return total


def measure(argv: list[str], command: str | None = None) -> Usage:
    if command:
        argv = [*argv, "--", "bash", "-ec", f"{command}; times >times"]
    with open("errors", "w") as errors:
        process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=errors)
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, own_kilobytes(process.pid))
        time.sleep(0.02)
    process.returncode = ended[1]
    if ended[1]:
        sys.exit(f"{argv[0]} failed:\n{Path('errors').read_text()}")
    seconds = ended[2].ru_utime + ended[2].ru_stime
    if command:
        for minutes, rest in re.findall(r"(\d+)m([\d.]+)s", Path("times").read_text()):
            seconds -= 60 * int(minutes) + float(rest)
    return Usage(seconds, peak * 1024 / 1e6, Path("errors").read_text())


def samples_in(usage: Usage) -> int:
    return int(re.findall(r"(\d+) samples", usage.errors)[-1])


def one_round(pyroprof: str, command: str) -> dict[str, tuple[float, float]]:
    """Gives microseconds a sample and megabytes, by profiler."""
    argv = [pyroprof, "record", "--source", "perf", "-F", HZ, "-o", "x.pb.gz"]
    ours = measure(argv, command)
    argv = ["perf", "record", "-N", "-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf"]
    record = measure(argv, command)
    script = measure(["perf", "script", "--no-inline"])
    return {
        "pyroprof": (ours.seconds / samples_in(ours) * 1e6, ours.megabytes),
        "perf": (
            (record.seconds + script.seconds) / samples_in(record) * 1e6,
            max(record.megabytes, script.megabytes),
        ),
    }


def compare(pyroprof: str, name: str) -> bool:
    rounds = [one_round(pyroprof, COMMANDS[name]) for _ in range(ROUNDS)]
    cpu, memory = {}, {}
    for profiler in rounds[0]:
        times = sorted(costs[profiler][0] for costs in rounds)
        cpu[profiler] = statistics.median(times)
        memory[profiler] = max(costs[profiler][1] for costs in rounds)
        spread = f"({times[0]:.1f} to {times[-1]:.1f})"
        print(f"{name:9}{profiler:21}{cpu[profiler]:8.1f} {spread:22}{memory[profiler]:7.1f}")
    ratio = cpu["pyroprof"] / cpu["perf"]
    print(f"{name:9}CPU is {ratio:.3f} of perf's", flush=True)
    return ratio <= MOST_CPU_RATIO and memory["pyroprof"] < MOST_MEMORY_MB


def main() -> None:
    pyroprof = str(Path(sys.argv[1]).resolve())
    if os.geteuid():
        sys.exit("cost.py: only root may read a profiler's memory map (run: sudo make bench)")
    os.environ.update(DEBUGINFOD_URLS="", LC_ALL="C")
    print(f"{'':30}{'µs a sample, median and range':31}{'peak MB':>7}", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        met = [compare(pyroprof, name) for name in COMMANDS]
    if not all(met):
        sys.exit(f"missed: at most {MOST_CPU_RATIO} of perf's CPU, in under {MOST_MEMORY_MB} MB")


if __name__ == "__main__":
    main()
