# SPDX-License-Identifier: Apache-2.0
"""Writes binaries with very many functions, and measures the memory that reading them takes."""

import time

from machines import PYROPROF
from usage import Watched, megabytes

READER_LIMIT_MB = 1074  # docs/reference/limits.md


def watch(native, *argv):
    """Runs `record`. Returns its usage, and the peak memory of its main process alone, in MB."""
    record = [PYROPROF, "record", "--source", "perf", "-F", "499"]
    watched, own = Watched([*record, "-o", native.directory / "out.pb.gz", *argv]), 0
    while watched.runs():
        own = max(own, megabytes(watched.process.pid, alone=True))
        time.sleep(0.02)
    return watched.usage, own


def write_functions(path, count, scope="globl"):
    function = f".{scope} @\n.type @, %function\n@: .cfi_startproc\nret\n.cfi_endproc\n.size @, 1\n"
    names = (f"one_of_a_million_functions_{number}" for number in range(count))
    path.write_text("".join(function.replace("@", name) for name in names))
