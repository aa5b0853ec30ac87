# SPDX-License-Identifier: Apache-2.0
"""What the benchmarks share: what a profiler's processes use, as /proc tells root, and a guest."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "tests/workloads"
BUILD = ROOT / "build/bench"
PYROPROF = str(ROOT / "build/pyroprof")
ROUNDS = int(os.environ.get("ROUNDS", "3"))
RINGS = re.compile(r"\[perf_event\]|/dev/pyroprof|/memfd:ring|/bench/recording")


def compile_workload(name: str, source: Path, *flags: str) -> None:
    compiler = ["go", "build"] if source.suffix == ".go" else ["gcc", "-D_GNU_SOURCE", "-O2"]
    BUILD.mkdir(exist_ok=True)
    subprocess.run([*compiler, *flags, "-o", BUILD / name, source], check=True)


def in_guest(script: str, *options: str) -> str:
    run = [str(ROOT / "tests/vm/run"), *options, "--", "bash", "-ec", script]
    return subprocess.check_output(run, cwd=BUILD, stdin=subprocess.DEVNULL, text=True)


def family(pid: int, top: bool = True) -> Iterator[Path]:
    """The process and its descendants, but for a profiled command and replay's stand-in kernel."""
    home = Path(f"/proc/{pid}")
    with suppress(OSError):
        line = (home / "cmdline").read_text()
        # Between vfork() and exec(), a child shows its parent's memory as its own.
        if line.startswith("bash") or (re.search("\0(record|daemon)\0", line) and not top):
            return
        yield home
        for children in home.glob("task/*/children"):
            for child in children.read_text().split():
                yield from family(int(child), False)


def megabytes(pid: int, alone: bool = False) -> float:
    """The sum of proportional set sizes, without the rings."""
    total = 0
    for home in islice(family(pid), 1 if alone else None):
        with suppress(OSError):
            # A mapping that grows while the file is read is listed repeatedly.
            mappings = re.split(r"\n(?=[0-9a-f]+-)", (home / "smaps").read_text())
            for mapping in {text.partition("-")[0]: text for text in mappings}.values():
                size = re.search(r"^Pss: +(\d+)", mapping, re.MULTILINE)
                total += int(size[1]) if size and not RINGS.search(mapping) else 0
    return total * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    """The process's CPU time, with that of its descendants that have ended."""
    seconds = 0.0
    for home in family(pid):
        with suppress(OSError):
            ended = (home / "stat").read_text().rpartition(")")[2].split()[13:15]
            seconds += sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")
            seconds += time.clock_gettime(~int(home.name) << 3 | 2)  # clock_getcpuclockid()
    return seconds


def wakeups(pid: int) -> int:
    """How often the process's living threads have gone to sleep."""
    total = 0
    for home in family(pid):
        for status in home.glob("task/*/status"):
            with suppress(OSError):
                total += int(status.read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])
    return total


@dataclass
class Usage:
    seconds: float = 0
    megabytes: float = 0
    said: str = ""

    @property
    def samples(self) -> int:
        return int(re.findall(r"(\d+) samples", self.said)[-1])


class Watched:
    """A profiler that is running. Its CPU is that of its whole process tree."""

    def __init__(self, argv: list[str], output: str = os.devnull) -> None:
        self.errors, self.usage = tempfile.TemporaryFile("w+"), Usage()
        with open(output, "w") as out:
            self.process = subprocess.Popen(argv, stdout=out, stderr=self.errors)

    def runs(self) -> bool:
        if self.process.returncode is not None:
            return False
        self.usage.megabytes = max(self.usage.megabytes, megabytes(self.process.pid))
        ended, status, used = os.wait4(self.process.pid, os.WNOHANG)
        if ended:
            self.process.returncode = status
            self.errors.seek(0)
            self.usage.seconds, self.usage.said = used.ru_utime + used.ru_stime, self.errors.read()
        if ended and status:
            sys.exit(f"{self.process.args!r} failed:\n{self.usage.said}")
        return not ended

    def finish(self) -> Usage:
        while self.runs():
            time.sleep(0.02)
        return self.usage


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The median, and the range."""
    low, *_, high = ordered = sorted([*values] * 2)
    return f"{statistics.median(ordered):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
