# SPDX-License-Identifier: Apache-2.0
"""runtimes.py PYROPROF: CPU per sample for each compiling runtime, on commands started here.

Start-up is the CPU of a run whose program does no work. A sample's cost is what a long run takes
beyond that. .NET is measured if DOTNET_ROOT names an SDK.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cost import ROUNDS, WORKLOADS, Usage, measure, samples_in

SOURCES = WORKLOADS / "compiled"
SECONDS = {"99": 6, "999": 2}  # by rate; the program works twice that long


def build() -> dict[str, str]:
    subprocess.run(["javac", "-d", ".", SOURCES / "Orders.java"], check=True)
    commands = {"Java": "java Orders", "Node.js": f"node {SOURCES}/orders.js"}
    if home := os.environ.get("DOTNET_ROOT"):
        script = SOURCES / "build-dotnet"
        commands[".NET"] = subprocess.check_output([script, home], text=True).strip()
    else:
        print(".NET is left out: DOTNET_ROOT is not set")
    return commands


def report(pyroprof: str, name: str, command: str, hertz: str) -> None:
    def run(seconds: int) -> Usage:
        argv = [pyroprof, "record", "--source", "perf", "-F", hertz, "-o", "x.pb.gz"]
        return measure(argv, f"echo | {command} {seconds}")

    pairs = [(run(0), run(SECONDS[hertz])) for _ in range(ROUNDS)]
    costs = sorted(
        (long.seconds - short.seconds) / (samples_in(long) - samples_in(short)) * 1e6
        for short, long in pairs
    )
    start = statistics.median(short.seconds for short, _ in pairs)
    print(
        f"{name:9}{hertz:>4} Hz {statistics.median(costs):7.1f} µs a sample "
        f"({costs[0]:.1f} to {costs[-1]:.1f}), {start:.2f} s to start, "
        f"{max(long.megabytes for _, long in pairs):.1f} MB at the peak",
        flush=True,
    )


def main() -> None:
    pyroprof = str(Path(sys.argv[1]).resolve())
    os.environ.update(DEBUGINFOD_URLS="", LC_ALL="C")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for name, command in build().items():
            for hertz in SECONDS:
                report(pyroprof, name, command, hertz)


if __name__ == "__main__":
    main()
