# SPDX-License-Identifier: Apache-2.0
"""Pages that the kernel hides, for NUMA balancing or in swap, cost neither stacks nor names."""

import re
import shutil
from pathlib import Path

import pytest
from daemons import IN_GUEST, stored
from images import own_guest
from jit import build_java, is_named
from machines import WORKLOADS
from stacks import count, is_whole

JAVA = Path(shutil.which("java") or "java").resolve()
COLD = WORKLOADS / "cold"

# Each program is reniced once it runs. Otherwise the daemon's helpers would take minutes.
EVICT = """modprobe zram; echo 1G >/sys/block/zram0/disksize
    mkswap -q /dev/zram0; swapon /dev/zram0
    launch() {
        "${@:2}" >$1.out & echo $! >$1.pid; until [ -s $1.out ]; do sleep 0.2; done; sleep 0.3
        renice -n 19 $(ls /proc/$(cat $1.pid)/task) >/dev/null || true
    }
    vmstat() { sed -n "s/^$1 //p" /proc/vmstat; }
"""


def has_every_caller(sample):
    """Each program has `serve`, then 12 calls of `dispatch`, then `burn`."""
    path = [re.sub(r"^\w+[.#]", "", name) for name in sample.names]
    wanted = [name for name in path if name in ("serve", "dispatch", "burn")]
    # A Ruby thread's root is in Ruby's own library.
    rooted = is_whole(sample) or "libruby" in (sample.frames[0].mapping or "")
    named = not {"[truncated]", "[unknown]", "[anonymous]"} & set(sample.names)
    return rooted and named and wanted == ["serve", *["dispatch"] * 12, "burn"]


def check(profiles, pids, phase, record_property):
    """A runtime's own threads, such as its compilers, need only be whole and named."""
    shares = {}
    for name, pid in pids.items():
        samples = [one for part in profiles for one in part.samples if one.labels.get("pid") == pid]
        samples = [one for one in samples if one.names != ["[stalled]"]]
        threads = {one.labels["thread_name"] for one in samples if has_every_caller(one)}

        def is_right(one, threads=threads):
            working = not threads or one.labels["thread_name"] in threads
            return has_every_caller(one) if working else is_named(one)

        assert count(samples) > 150, name
        shares[name] = count(filter(is_right, samples)) / count(samples)
        record_property(f"{phase} {name}", f"{shares[name]:.2%} of {count(samples)}")
        wrong = [one.names for one in samples if not is_right(one)]
        assert shares[name] >= 0.99, (phase, name, wrong[:5])


@pytest.mark.needs_vm
@pytest.mark.parametrize(
    ("kernel", "age", "options"),
    [
        pytest.param("6.1", 15, "--interval 10s -F 299", id="brief"),
        pytest.param("6.1", 60, "", marks=pytest.mark.full, id="6.1"),
        pytest.param("6.12", 60, "", marks=pytest.mark.full, id="6.12"),
    ],
)
def test_cold_callers_stay_whole_and_named(native, kernel, age, options, record_property):
    """Checks 15 or 20 s of samples, taken once the daemon has run for `age` seconds.

    With the default options, it also checks 30 s after the programs have been paged out.
    """
    commands = {
        "c": native.build("cold", "cold/cold.c", "-pthread"),
        "python": f"/usr/bin/python3 {COLD}/cold.py",
        "ruby": f"/usr/bin/ruby {COLD}/cold.rb",
        "java": f"{build_java(native, JAVA, 'Cold')} Cold",
        "node": f"{shutil.which('node')} {COLD}/cold.js",
    }
    native.build("page_out", "cold/page_out.c")
    launches = "\n".join(f"launch {name} {command}" for name, command in commands.items())
    with own_guest(native.directory, kernel, shape="two-node") as vm:
        script = f"""{IN_GUEST} {EVICT} {launches}
            SECONDS=0; start {options}; until [ $SECONDS -ge {age} ]; do await_intervals 1; done
            await_intervals 2; count_intervals; vmstat numa_pte_updates"""
        if not options:
            script += "\n./page_out $(cat *.pid); vmstat pswpout; await_intervals 2"
        said = vm.run(f"{script}\nkill -9 $(cat *.pid); stop", timeout=400).out
    balanced, *page_counts = map(int, said.split())
    assert min(page_counts) > 1000
    pids = {name: int((native.directory / f"{name}.pid").read_text()) for name in commands}
    profiles = stored(native.directory / "state/spool")
    check(profiles[balanced - (2 if options else 1) : balanced], pids, "balanced", record_property)
    if not options:
        check(profiles[balanced : balanced + 2], pids, "swapped", record_property)
