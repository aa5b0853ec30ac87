# SPDX-License-Identifier: Apache-2.0
""".NET's names, with no setting, against the runtime's own perf map and the program's clock."""

import re
import struct

import pytest
from jit import build_dotnet, check_shares, count_generated, is_named, managed
from languages import DOTNETS, dotnet_home
from stacks import count, under

pytestmark = pytest.mark.full

EACH_VERSION = pytest.mark.parametrize("version", DOTNETS)
WITH_MAP = "DOTNET_PerfMapEnabled=1 DOTNET_PerfMapJitDumpPath=$PWD"
CODE_LOAD, NAME_AT = 0, 56
# ResolveType is a precompiled stub for a call into the runtime, which logs no such stubs.
UNLOGGED = {"(stub)", "[unknown]", "System.ModuleHandle.ResolveType"}


def plain(name):
    """From "void [app] Cart`1[int]::Add(!0)[Optimized]" to "Cart`1.Add"."""
    found = re.search(r"\[[\w. ]+\] (\S+?(?:\[.*\])?)::([^(]+)\(", name)
    if not found:
        return "(stub)"
    owner = found[1].partition("[")[0]
    return found[2] if owner in ("dynamicClass", "(dynamicClass)") else f"{owner}.{found[2]}"


def logged_names(directory):
    """Reads the perf map and the jitdump. Only the jitdump lists precompiled methods."""
    (text,), (dump,) = directory.glob("perf-*.map"), directory.glob("jit-*.dump")
    names, data = text.read_text().splitlines(), dump.read_bytes()
    (at,) = struct.unpack_from("I", data, 8)
    while at + NAME_AT < len(data):
        kind, size = struct.unpack_from("II", data, at)
        if kind == CODE_LOAD:
            names.append(data[at + NAME_AT : data.index(0, at + NAME_AT)].decode(errors="replace"))
        at += max(size, NAME_AT)
    return set(map(plain, names))


@EACH_VERSION
@pytest.mark.parametrize("settings", ["", "DOTNET_EnableDiagnostics=0"])
def test_dotnet_needs_no_setting(native, version, settings, record_property):
    command = build_dotnet(native, dotnet_home(version))
    result = native.run(f"echo | {settings} {native.recorder('--no-lines')} -- {command} 2")
    profile = native.load()
    profile.result, profile.said = result, result.out.partition("\n")[2]
    check_shares(profile, record_property)


@pytest.mark.parametrize(
    ("version", "settings"),
    [("8", ""), ("9", ""), *((version, "DOTNET_ReadyToRun=0") for version in DOTNETS)],
)
def test_dotnet_names_are_those_of_its_perf_map(native, version, settings, record_property):
    """.NET 10's jitdump ends after its first stubs, so .NET 10 runs only with ReadyToRun off."""
    command = build_dotnet(native, dotnet_home(version), "Kinds")
    native.run(f"{WITH_MAP} {settings} {native.recorder('--no-lines -F 1999')} -- {command} 4")
    samples = [one for one in native.load().samples if managed(one)]
    names = {frame.name for one in samples for frame in managed(one)}
    whole = count(filter(is_named, samples)) / count(samples)
    record_property("names", f"{len(names)}, with {whole:.2%} of {count(samples)} whole")
    assert names - logged_names(native.directory) <= UNLOGGED
    assert len(names) > 300 and whole >= 0.98


@EACH_VERSION
def test_freed_dotnet_methods_get_no_wrong_name(native, version, record_property):
    command = build_dotnet(native, dotnet_home(version), "Kinds")
    counts = count_generated(native.record(f"{command} 4 churn", "--no-lines"))
    record_property("samples", dict(counts))
    assert counts["right"] > 0.3 * counts.total() > 50


def test_unknown_dotnet_gets_one_warning_and_no_names(native):
    """The runtime is .NET 8, with the version in its library changed to 7."""
    home = dotnet_home("8")
    command = build_dotnet(native, home).replace(str(home), "home")
    native.here(f"""mkdir home; cp -r {home}/dotnet {home}/host {home}/shared home
        sed -i 's/@(#)Version 8/@(#)Version 7/' home/shared/*/*/libcoreclr.so""")
    start = f"{native.recorder('--no-lines')} -- {command} 1"
    result = native.run(f"echo | {start}")
    profile = native.load()
    assert result.err.count("DOTNET_PerfMapEnabled=1") == 1
    assert under(profile, "[anonymous]") and not any(map(managed, profile.samples))
    result = native.run(f"echo | {WITH_MAP} {start}; rm -r home")
    assert under(native.load(), "Shop.Orders.price") and "DOTNET_" not in result.err
