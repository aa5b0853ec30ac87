# SPDX-License-Identifier: Apache-2.0
"""Each parser in tests/fuzz: under seeded mutations, and under libFuzzer with ASan and UBSan.

FUZZ_SECONDS sets how long libFuzzer has for each. Its corpus is kept in build/fuzz/corpus.
"""

import os
import re

import pytest
import seeds
from machines import PYROPROF, ROOT

TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))
SECONDS = int(os.environ.get("FUZZ_SECONDS", "1200"))


def write_seeds(native, target):
    (native.directory / "seeds").mkdir()
    for number, seed in enumerate(getattr(seeds, target)(native)):
        (native.directory / f"seeds/{number}").write_bytes(seed)


@pytest.mark.parametrize("target", TARGETS)
def test_properties_hold_for_seeded_mutations(native, target):
    write_seeds(native, target)
    program = PYROPROF.parent / f"mutate/{target}"
    native.run(f"make -s -C {ROOT} BUILD={PYROPROF.parent} {program}; {program} 1000 seeds/*")


@pytest.mark.full
@pytest.mark.parametrize("target", TARGETS)
def test_libfuzzer_finds_nothing(native, target, record_property):
    """The ELF parser never frees memory, as its sandbox exits, so that target runs in fork mode."""
    write_seeds(native, target)
    corpus = ROOT / f"build/fuzz/corpus/{target}"
    leaky = "-fork=1 -ignore_ooms=0 -ignore_timeouts=0 -detect_leaks=0" if target == "elf" else ""
    result = native.run(
        f"""make -s -C {ROOT} fuzzers; mkdir -p {corpus}
        ASAN_OPTIONS=detect_leaks={int(not leaky)} {ROOT}/build/fuzz/libfuzzer/{target} {leaky} \\
            -max_total_time={SECONDS} -timeout=20 -close_fd_mask=2 {corpus} seeds""",
        timeout=SECONDS + 1200,
    )
    runs, edges = re.findall(r"^#(\d+).*? cov: (\d+)", result.err, re.MULTILINE)[-1]
    record_property("fuzzed", f"{runs} runs, {edges} edges")
    assert int(edges) > 50
