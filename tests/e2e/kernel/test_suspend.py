# SPDX-License-Identifier: Apache-2.0
"""A suspend takes every CPU but the first down, and brings it back with no uevent."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from images import own_guest
from machines import Shell
from stacks import assert_path

pytestmark = pytest.mark.full

SUSPENDS = {
    "s3": "echo none >/sys/power/pm_test; rtcwake -m mem -s 3",
    # This suspend aborts once the CPUs are down, so no clock shows it and nothing wakes the reader.
    "aborted": "echo processors >/sys/power/pm_test; echo mem >/sys/power/state; sleep 0.5",
}


@pytest.fixture(scope="module")
def suspending_guest(work: Path) -> Iterator[Shell]:
    with own_guest(work, parameters="suspend.pm_test_delay=1", shape="suspend") as shell:
        yield shell


@pytest.mark.parametrize("source", ["module", "perf"])
@pytest.mark.parametrize("kind", SUSPENDS)
def test_program_started_on_any_cpu_after_a_resume_is_named(
    suspending_guest: Shell, directory: Path, kind: str, source: str
) -> None:
    """Each process is sampled before its exec, so that only side-band can tell of the new maps."""
    vm = Shell(suspending_guest.execute, directory, source)
    for name in ("former", "on0", "on1"):
        vm.build(name, "named.c", f"-DHOT=hot_{name}")
    (directory / "script").write_text(f"""{SUSPENDS[kind]}
        for cpu in 0 1; do taskset -c $cpu ./former 400 ./on$cpu 800; done""")
    profile = vm.record("bash -e script", "-a -F 99 --no-lines")
    assert "smpboot: CPU 1 is now offline" in vm.run("dmesg -c").out
    for cpu in (0, 1):
        assert_path(profile, "main", "outer", f"hot_on{cpu}", least_ms=600)
