# SPDX-License-Identifier: Apache-2.0
"""Which lines of the module ran in the debug guests. Run it after the tests, to see the sum."""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KEPT = ROOT / "build/coverage"

# The gcov files in debugfs report a size of 0, and the .gcno files are links, so `cat` copies them.
GATHER = """mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
    rm -rf counts; mkdir counts
    find /sys/kernel/debug/gcov -name '*.gc??' | while read -r path; do
        cat $path >counts/${path##*/}; done"""


def keep(directory):
    """Keeps the coverage counts that GATHER left in the directory."""
    KEPT.mkdir(exist_ok=True)
    argv = ["gcov", "--json-format", "--stdout", *directory.glob("counts/*.gcda")]
    with tempfile.NamedTemporaryFile(dir=KEPT, delete=False) as kept:
        subprocess.run(argv, stdout=kept, check=True)


def main():
    ran = defaultdict(dict)
    for unit in (line for path in KEPT.iterdir() for line in path.read_text().splitlines()):
        for file in json.loads(unit)["files"]:
            name = file["file"].partition("-debug/")[2]
            for line in file["lines"] if name else ():
                number = line["line_number"]
                ran[name][number] = ran[name].get(number) or line["count"] > 0
    for name, lines in sorted(ran.items()):
        missed = " ".join(str(number) for number in sorted(lines) if not lines[number])
        print(f"{name:28}{sum(lines.values()):4} of {len(lines):3}  {missed}")
    every = [done for lines in ran.values() for done in lines.values()]
    print(f"{sum(every) / len(every):.1%} of {len(every)} lines")


if __name__ == "__main__":
    main()
