# SPDX-License-Identifier: Apache-2.0
"""cost.py [COMMAND...]: CPU per sample, peak memory and whole stacks beside perf's, natively.

All the profilers watch the same run of a command that is started here, so they share its noise.
Their CPU includes start-up and naming, but for the daemon's, which is that of its second interval.
perf gets --no-inline, since inlined calls can take it many minutes. Ours are included.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from usage import PYROPROF, ROUNDS, WORKLOADS, Usage, Watched, cpu_seconds, spread

HZ, SECONDS, INTERVAL = 999, 30, 12
COMPILE = f"g++ -O2 -DHEAVY -S -o /dev/null {WORKLOADS}/templates.cc"
COMMANDS = {
    "python3": f"/usr/bin/python3 {WORKLOADS}/mixed.py {SECONDS}",
    "cc1plus": f"SECONDS=0; while ((SECONDS < {SECONDS - 2})); do {COMPILE}; done",
    "go": f"GOMAXPROCS=1 ./service {SECONDS}000",
}
CALL_GRAPHS = {"perf, pointers": "fp", "perf, 8 KB": "dwarf", "perf, 64 KB": "dwarf,65528"}
ROOTS = re.compile(
    r"_start|__libc_start_main|clone3?|_dl_start|runtime\.(goexit|mstart|rt0_go|mcall|morestack)"
)


@dataclass
class Cost:
    microseconds: float
    megabytes: float
    whole: float


def whole_share(stacks: list[tuple[list[str], int]]) -> float:
    """The stacks are root first. A stripped program's own entry has no name."""
    whole = sum(weight for names, weight in stacks if any(map(ROOTS.search, names[:2])))
    return 100 * whole / sum(weight for names, weight in stacks if names)


def our_stacks(path: str) -> list[tuple[list[str], int]]:
    subprocess.run([PYROPROF, "report", "-o", "x.folded", path], check=True, capture_output=True)
    rows = [line.rsplit(" ", 1) for line in Path("x.folded").read_text().splitlines()]
    return [(stack.split(";")[1:], int(weight)) for stack, weight in rows]


def script_stacks(path: str) -> list[tuple[list[str], int]]:
    return [
        (re.findall(r"^\t *\w+ (.*)", text, re.MULTILINE)[::-1], 1)
        for text in Path(path).read_text().strip().split("\n\n")
    ]


def perf_cost(record: Usage, path: str) -> Cost:
    script = Watched(["perf", "script", "--no-inline", "-i", path], "script").finish()
    stacks = script_stacks("script")
    os.unlink(path)
    microseconds = (record.seconds + script.seconds) / len(stacks) * 1e6
    return Cost(microseconds, max(record.megabytes, script.megabytes), whole_share(stacks))


def one_round(command: str) -> dict[str, Cost]:
    target = subprocess.Popen(["bash", "-ec", f"sleep 2; {command}; true"])
    common = ["-F", str(HZ), "-p", str(target.pid)]
    ours = Watched([PYROPROF, "record", "--source", "perf", *common, "-o", "x.pb.gz"])
    state = tempfile.mkdtemp(dir=".")
    settings = ["--source", "perf", "--state-dir", state, f"--interval={INTERVAL}s"]
    daemon = Watched([PYROPROF, "daemon", *settings, *common])
    record = ["perf", "record", "-BN", "-e", "cpu-clock", *common, "--call-graph"]
    perfs = {name: Watched([*record, how, "-o", how]) for name, how in CALL_GRAPHS.items()}
    start, marks = time.monotonic(), list[float]()
    while target.poll() is None:
        for profiler in ours, daemon, *perfs.values():
            profiler.runs()
        if time.monotonic() - start > INTERVAL * (len(marks) + 1.3):
            marks.append(cpu_seconds(daemon.process.pid))
        time.sleep(0.2)
    ours.finish(), daemon.finish()
    per_sample = ours.usage.seconds / ours.usage.samples * 1e6
    return {
        "pyroprof record": Cost(
            per_sample, ours.usage.megabytes, whole_share(our_stacks("x.pb.gz"))
        ),
        "pyroprof daemon": Cost(
            (marks[1] - marks[0]) / INTERVAL / HZ * 1e6,
            daemon.usage.megabytes,
            whole_share(our_stacks(f"{state}/archive")),
        ),
    } | {name: perf_cost(perfs[name].finish(), how) for name, how in CALL_GRAPHS.items()}


def compare(name: str) -> None:
    costs = defaultdict[str, list[Cost]](list)
    for _ in range(ROUNDS):
        for profiler, cost in one_round(COMMANDS[name]).items():
            costs[profiler].append(cost)
    for profiler, runs in costs.items():
        print(
            f"{name:9}{profiler:17}{spread(run.microseconds for run in runs):>26} µs a sample,"
            f"{max(run.megabytes for run in runs):7.1f} MB,"
            f"{statistics.median(run.whole for run in runs):7.2f}% whole",
            flush=True,
        )


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        os.chdir(directory)
        subprocess.run(["go", "build", WORKLOADS / "service.go"], check=True)
        for name in sys.argv[1:] or COMMANDS:
            compare(name)


if __name__ == "__main__":
    main()
