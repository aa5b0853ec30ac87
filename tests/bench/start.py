# SPDX-License-Identifier: Apache-2.0
"""start.py [COMMAND...]: the CPU time of a whole short `record` beside perf's, natively.

Both watch the same 6 s run of a command that is started here. Ours includes the helpers, line
numbers and inlined calls. perf's is `perf record --call-graph dwarf` and `perf script --no-inline`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from cost import COMPILE, HZ, our_stacks, script_stacks, whole_share
from usage import PYROPROF, ROUNDS, WORKLOADS, Usage, Watched, spread

SECONDS = 6
COMMANDS = {
    "python3": f"/usr/bin/python3 {WORKLOADS}/mixed.py {SECONDS}",
    "cc1plus": f"timeout {SECONDS} bash -ec 'while true; do {COMPILE}; done' || test $? = 124",
    "go": f"GOMAXPROCS=1 ./service {SECONDS}000",
}


def one_round(command: str) -> dict[str, tuple[Usage, float]]:
    """Each profiler's usage, and its share of whole stacks."""
    target = subprocess.Popen(["bash", "-ec", f"sleep 1; {command}; true"])
    common = ["-F", str(HZ), "-p", str(target.pid)]
    ours = Watched([PYROPROF, "record", "--source", "perf", *common, "-o", "x.pb.gz"])
    perf = Watched(["perf", "record", "-BN", "-e", "cpu-clock", *common, "--call-graph", "dwarf"])
    while target.poll() is None:
        ours.runs(), perf.runs()
        time.sleep(0.02)
    ours.finish(), perf.finish()
    script = Watched(["perf", "script", "--no-inline"], "script").finish()
    both = Usage(perf.usage.seconds + script.seconds, max(perf.usage.megabytes, script.megabytes))
    return {
        "pyroprof record": (ours.usage, whole_share(our_stacks("x.pb.gz"))),
        "perf, 8 KB": (both, whole_share(script_stacks("script"))),
    }


def compare(name: str) -> None:
    rounds = [one_round(COMMANDS[name]) for _ in range(ROUNDS)]
    for profiler in rounds[0]:
        runs = [one[profiler] for one in rounds]
        print(
            f"{name:9}{profiler:17}{spread((1e3 * used.seconds for used, _ in runs), 0):>20} ms,"
            f"{max(used.megabytes for used, _ in runs):7.1f} MB,"
            f"{statistics.median(whole for _, whole in runs):7.2f}% whole"
        )
    ratios = [one["perf, 8 KB"][0].seconds / one["pyroprof record"][0].seconds for one in rounds]
    print(f"{name:9}perf takes {spread(ratios)} times as long", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        os.chdir(directory)
        subprocess.run(["go", "build", WORKLOADS / "service.go"], check=True)
        for name in sys.argv[1:] or COMMANDS:
            compare(name)


if __name__ == "__main__":
    main()
