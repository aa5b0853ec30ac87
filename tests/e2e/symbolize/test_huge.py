# SPDX-License-Identifier: Apache-2.0
"""Binaries with a million functions, or gigabytes of DWARF."""

import re

import archive
import pytest
from common import cached
from huge_files import READER_LIMIT_MB, watch, write_functions
from machines import WORKLOADS
from stacks import assert_path, count, whole_share

# Each of these has a frame that alone is larger than the 60 KiB that the perf source can copy.
HUGE_FRAMES = {"CephRocksdbLogger::Logv", "get_global_options", "get_rgw_options"}


@pytest.mark.full
def test_million_functions_are_named_in_little_memory(native, record_property):
    write_functions(native.directory / "many.s", 10**6)
    native.run(f"gcc -O2 -Wl,-z,noexecstack -o app {WORKLOADS}/named.c many.s")
    usage, own = watch(native, "--", "bash", "-c", f"{native.directory}/app 3000; true")
    record_property("memory", f"{own:.0f} MB, {usage.megabytes:.0f} with helpers")
    assert_path(native.load(), "main", "outer", "hot", least_ms=2800)
    assert own < 50 and usage.megabytes < READER_LIMIT_MB


def fetch_ceph(root):
    with archive.opened() as apt:
        apt.get("install", "--download-only", "ceph-osd-dbg")
        apt.unpack(root)


@pytest.mark.full
def test_real_program_with_350_mb_of_dwarf_has_its_lines(native, record_property):
    """Ceph's storage tool, with the debug file that Debian gives it."""
    root = cached("ceph", fetch_ceph)
    libraries = root / "usr/lib/x86_64-linux-gnu"
    tool = f"""LD_LIBRARY_PATH={libraries}:{libraries}/ceph {root}/usr/bin/ceph-objectstore-tool \\
        --no-mon-config --type bluestore --data-path store --op"""
    script = f"""cd {native.directory}; mkdir store; truncate -s 1G store/block; {tool} mkfs
        for i in $(seq 20); do {tool} fsck; done"""
    usage, own = watch(native, "--debug-dir", root / "usr/lib/debug", "--", "bash", "-ec", script)
    profile = native.load()
    frames = [
        frame
        for sample in profile.samples
        for frame in sample.frames
        if frame.mapping.endswith("ceph-objectstore-tool")
    ]
    in_main = [sample for sample in profile.samples if "main" in sample.names]
    record_property("memory", f"{own:.0f} MB, {usage.megabytes:.0f} with helpers")
    record_property("whole", f"{whole_share(profile.samples):.2%} of {count(profile.samples)}")
    fitting = [one for one in profile.samples if not HUGE_FRAMES & set(one.names)]
    assert whole_share(fitting) > 0.98 and count(fitting) > 0.95 * count(profile.samples)
    assert count(in_main) > 200 and "unread" not in usage.said
    assert sum("+0x" in frame.name for frame in frames) < len(frames) / 100
    assert any(frame.name.startswith("BlueStore::") for frame in frames)
    assert sum(frame.line > 0 for frame in frames) > 0.9 * len(frames)
    assert own < 50 and usage.megabytes < READER_LIMIT_MB


def test_gigabytes_of_dwarf_cost_only_the_lines(native):
    """A compressed section's header gives its size, and here says 3 GiB."""
    native.build("app", "named.c", "-g -gz=zlib")
    listing = native.run("readelf -SW app").out
    offset = int(re.search(r"\.debug_info +\w+ +\w+ (\w+)", listing)[1], 16)
    with open(native.directory / "app", "r+b") as file:
        file.seek(offset + 8)
        file.write((3 << 30).to_bytes(8, "little"))
    profile = native.record("./app 500")
    assert_path(profile, "main", "outer", "hot", least_ms=400)
    assert re.search("cannot give source lines for .*/app: its DWARF", profile.result.err)
