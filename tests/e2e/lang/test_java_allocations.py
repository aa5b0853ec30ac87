# SPDX-License-Identifier: Apache-2.0
"""HotSpot's allocations, against the JVM's own count and against its flight recorder."""

import json
import re
import zipfile

import pytest
from languages import JAVA, from_conda
from managed import PROGRAMS, by_function, record_served
from peers import shares
from reports import rows_of

CASES = [
    pytest.param(version, collector, marks=pytest.mark.full if version else ())
    for version in (None, "8", "25")
    for collector in ("G1", "Parallel", "Z")
    if (version, collector) != ("8", "Z")
]


@pytest.mark.x86
@pytest.mark.parametrize(("version", "collector"), CASES)
def test_shares_bytes_and_classes(vm, version, collector, record_property):
    """Its TLABs are as small as those of a server with many threads, which gives enough samples."""
    vm.here(f"javac -nowarn -source 8 -target 8 -d . {PROGRAMS}/Allocating.java 2>&1")
    java = from_conda("java", version) if version else JAVA
    flags = f"-XX:+Use{collector}GC -Xmx256m -Xms256m -XX:TLABSize=256k -XX:-ResizeTLAB"
    options = "-t alloc -F 2000 --ring-size 32M"
    result = record_served(vm, f"{java} {flags} -cp . Allocating 16000000", options, timeout=600)
    own, seconds = map(float, result.out.split())
    profile = vm.load()
    found = by_function(profile.samples, "alloc_space", "Allocating.")
    share = found["Allocating.often"] / found["Allocating.work"]
    traps = len(profile.samples) and profile.total("alloc_space") / 2**18 / seconds
    record_property(
        "figures", f"{share:.1%}, {found['Allocating.work'] / own - 1:+.1%}, {traps:.0f}/s"
    )
    assert share == pytest.approx(0.75, abs=0.03)
    assert profile.total("alloc_space") == pytest.approx(own, rel=0.1)
    assert found["Allocating.work"] == pytest.approx(own, rel=0.1), result.err
    objects = by_function(profile.samples, "alloc_objects", "Allocating.")["Allocating.work"]
    assert objects == pytest.approx(16_000_000, rel=0.1)
    for method, kind in ("often", "byte[]"), ("seldom", "Allocating$Order"):
        under = [one for one in profile.samples if f"Allocating.{method}" in one.names]
        assert {(one.names[-1], one.labels["heap"]) for one in under} == {(kind, "java")}
    first = rows_of(vm.run("pyroprof report out.pb.gz").out)[0]
    assert (first["FUNCTION"], first["MOSTLY IN"]) == ("Allocating.often", "byte[]")


@pytest.mark.x86
@pytest.mark.core
def test_heap_comes_with_the_managed_allocations_in_a_file_with_no_use_columns(vm):
    vm.here(f"javac -d . {PROGRAMS}/Allocating.java")
    flags = "-XX:+UseSerialGC -Xmx64m -XX:TieredStopAtLevel=1"
    result = record_served(
        vm, f"{JAVA} {flags} -cp . Allocating 1000000", "-t heap --no-lines -F 5000"
    )
    managed = vm.load("out.alloc.pb.gz")
    assert [name for name, _ in managed.types] == ["alloc_objects", "alloc_space"]
    assert managed.total("alloc_space") == pytest.approx(float(result.out.split()[0]), rel=0.1)
    assert {one.labels["heap"] for one in vm.load().samples} <= {"native"}
    assert "the type alloc has its allocations" in result.err


def site_of(sample):
    """The innermost method. A class, a stub and the JVM's own frames come after it."""
    methods = [
        one for one in sample.frames if one.mapping == "[java]" and one.file.endswith(".java")
    ]
    return methods[-1].name


def jfr_sites(shell, java):
    """The bytes of each method that allocates, as (names, weight) for peers.shares()."""
    events = "ObjectAllocationInNewTLAB,ObjectAllocationOutsideTLAB"
    printed = shell.here(
        f"{java.parent}/jfr print --json --stack-depth 1 --events {events} out.jfr"
    )
    for event in json.loads(printed)["recording"]["events"]:
        values = event["values"]
        for frame in (values["stackTrace"] or {"frames": []})["frames"]:
            name = f"{frame['method']['type']['name'].replace('/', '.')}.{frame['method']['name']}"
            yield [name], values.get("tlabSize", values["allocationSize"])


@pytest.mark.x86
@pytest.mark.full
def test_javacs_top_sites_are_the_flight_recorders(vm, record_property):
    """javac compiles a part of its own source. The recorder's start has no events of its own."""
    java = from_conda("java", "25").resolve()
    with zipfile.ZipFile(java.parents[1] / "lib/src.zip") as sources:
        names = [
            name
            for name in sources.namelist()
            if re.match(r"jdk.compiler/.*/javac/(code|comp)/.*java$", name)
        ]
        sources.extractall(vm.directory, names)
    (vm.directory / "files").write_text("\n".join(names))
    on = '<setting name="enabled">true</setting><setting name="stackTrace">true</setting>'
    events = [
        f'<event name="jdk.ObjectAllocation{kind}TLAB">{on}</event>'
        for kind in ("InNew", "Outside")
    ]
    (vm.directory / "only.jfc").write_text(
        f'<configuration version="2.0">{"".join(events)}</configuration>'
    )
    flags = "-J-XX:StartFlightRecording=settings=only.jfc,filename=out.jfr"
    options = "-nowarn -proc:none --patch-module jdk.compiler=jdk.compiler -d /tmp/classes @files"
    profile = vm.record(
        f"{java}c {flags} {options}", "-t alloc -F 999 --ring-size 32M", timeout=900
    )
    in_javac = [one for one in profile.samples if "com.sun.tools.javac.Main.main" in one.names]
    ours = shares([([site_of(one)], one.values["alloc_space"]) for one in in_javac])
    theirs = shares(list(jfr_sites(vm, java)))
    top = [{name for name, _ in table.most_common(10)} for table in (ours, theirs)]
    gap = max(abs(ours[name] - theirs[name]) for name in top[0] | top[1])
    rate = int(re.search(r"(\d+) samples", profile.result.err)[1]) / (profile.duration_ns / 1e9)
    record_property(
        "figures", f"{len(top[0] & top[1])} of 10, within {gap:.1%}; {rate:.0f} traps/s"
    )
    assert len(top[0] & top[1]) >= 9 and gap < 0.01, (ours.most_common(10), theirs.most_common(10))
