# SPDX-License-Identifier: Apache-2.0
"""Other collectors, and the flags that profilers ask for, give the stacks of the defaults."""

import json
import re

import pytest
from jit import PARTS, SOURCES, bare_names, build_java, is_named, within
from languages import JAVA, NODE, from_conda
from stacks import count, in_order, most, ms

full = pytest.mark.full
STEPS = ("stores", "loads", "swaps", "copies")
PATHS = re.compile(
    r"lambda\$main\$0 cycle"
    r"( stores( store)?| loads( load( weigh)?)?| swaps( swap)?| copies( copy)?)?"
)
C1 = "-XX:TieredStopAtLevel=1"
EXACT = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints"
COLLECTORS = [f"-XX:+Use{name}GC" for name in ("Z", "Shenandoah", "G1", "Parallel", "Serial")]
JVM_FLAGS = [
    *(f"{collector} {tier}".strip() for collector in COLLECTORS for tier in ("", C1)),
    *(f"{collector} {flags}" for collector in COLLECTORS[:2] for flags in ("-Xint", EXACT)),
    "-XX:+UseZGC -XX:+PreserveFramePointer",
    "-XX:+UnlockExperimentalVMOptions -XX:+UseEpsilonGC -Dstores=2 -Xmx1g",
    "-XX:+PreserveFramePointer",
    "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers",
    "-XX:+UseTransparentHugePages",
]
JVMS = [
    *((version, flags) for version in ("17", "25") for flags in JVM_FLAGS),
    ("8", "-XX:+UseConcMarkSweepGC"),
    ("8", "-XX:+UseG1GC"),
    ("11", "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC"),
    ("21", "-XX:+UseZGC"),
    ("21", "-XX:+UseZGC -XX:+ZGenerational"),
    ("25", "-XX:+UseShenandoahGC -XX:ShenandoahGCMode=generational"),
    ("25", "-XX:+UseCompactObjectHeaders"),
]
V8_FLAGS = [
    "--perf-basic-prof",
    "--perf-prof",
    "--interpreted-frames-native-stack",
    "--interpreted-frames-native-stack --perf-basic-prof --no-opt --no-sparkplug",
    "--prof",
    "--cpu-prof",
    "--jitless",
    "--no-opt",
    "--sparkplug --always-sparkplug --no-opt",
    "--maglev --no-turbofan",
    "--short-builtin-calls",
    "--no-short-builtin-calls",
    "--use-largepages=on",
]
# The machine's own Node.js can use large pages, and conda-forge's cannot.
# Node.js 18 copies its builtins.
NODE_RUNS = [
    *((version, flags) for version in ("own", "24") for flags in V8_FLAGS),
    *((version, flags) for version in ("18", "26") for flags in (V8_FLAGS[3], V8_FLAGS[10])),
]


def check_split(theirs, ours, record_property):
    theirs, ours = ([time / sum(times) for time in times] for times in (theirs, ours))
    record_property(
        "split", [f"{a:.1%} against {b:.1%}" for a, b in zip(ours, theirs, strict=True)]
    )
    assert ours == pytest.approx(theirs, abs=0.05)


def check_barriers(profile, record_property):
    """Each of the program's methods has one caller, so any other caller is an error."""
    samples = [one for one in profile.samples if one.labels.get("thread_name") == "measured"]
    named = list(filter(is_named, samples))
    record_property("whole", f"{count(named) / count(samples):.2%} of {count(samples)}")
    assert count(named) >= 0.98 * count(samples), [s.names for s in samples if not is_named(s)]
    for sample in named:
        own = [name[9:] for name in sample.names if name.startswith("Barriers.")]
        assert "cycle" not in own or PATHS.fullmatch(" ".join(own)), sample.names
        assert "cycle" in own or own in ([], ["lambda$main$0"]), sample.names
    said = json.loads(profile.result.out.splitlines()[-1])
    check_split(said, [ms(within(samples, step)) for step in STEPS], record_property)


def record_barriers(shell, java, flags, before="", seconds=2):
    command = f"{build_java(shell, java, 'Barriers')} -Xmx128m {flags} Barriers {seconds}"
    return shell.record(command, "--no-lines", before)


def test_java_keeps_its_callers_in_a_collectors_barriers(native, record_property):
    check_barriers(record_barriers(native, JAVA, "-XX:+UseZGC"), record_property)


@full
@pytest.mark.parametrize(("version", "flags"), JVMS)
def test_java_has_the_same_stacks_with_any_flags(native, version, flags, record_property):
    java = JAVA if version == "17" else from_conda("java", version)
    check_barriers(record_barriers(native, java, flags), record_property)


@full
@pytest.mark.x86
def test_java_on_reserved_huge_pages_is_named(vm, record_property):
    """The JVM's log shows that the code cache got huge pages."""
    pool = "/proc/sys/vm/nr_hugepages"
    flags = "-XX:+UseZGC -XX:+UseLargePages -XX:ReservedCodeCacheSize=32m -Xlog:pagesize"
    reserve = f"echo 128 >{pool}; trap 'echo 0 >{pool}' EXIT"
    profile = record_barriers(vm, JAVA, flags, reserve, seconds=12)
    assert re.search(r"CodeCache.* page_size=2M", profile.result.out)
    check_barriers(profile, record_property)


@full
@pytest.mark.parametrize(("version", "flags"), NODE_RUNS)
def test_node_has_the_same_stacks_with_any_flags(native, version, flags, record_property):
    node = NODE if version == "own" else from_conda("node", version)
    script = f"echo $$ >pid; exec {node} {flags} {SOURCES}/orders.js 1.5"
    result = native.run(f"""trap 'rm -f /tmp/perf-$(cat pid).map' EXIT
        echo | {native.recorder("--no-lines")} -- sh -c '{script}'""")
    samples = native.load().samples
    warm = within(samples, "warm")
    parts = [within(warm, part) for part in PARTS]
    said = [float(word) for word in result.out.splitlines()[-1].split()]
    record_property("whole", f"{ms(filter(is_named, warm)) / sum(said):.2%} of {sum(said):.0f} ms")
    assert most(warm, is_named, 0.98) and ms(warm) == pytest.approx(sum(said), rel=0.05)
    check_split(said, [ms(part) for part in parts], record_property)
    assert most(parts[0], lambda one: in_order(bare_names(one), "handle", "price", *["cost"] * 3))
    assert most(parts[1], lambda one: re.search("digest .*(?i:sha256)", " ".join(one.names)), 0.5)
    in_regexps = [one for one in warm if "(regexp)" in one.names]
    assert in_regexps == within(in_regexps, "compress") and (in_regexps or flags == "--jitless")
    assert any(name.startswith("Builtins_CEntry") for one in parts[2] for name in one.names)
