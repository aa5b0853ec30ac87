# SPDX-License-Identifier: Apache-2.0
"""Java's, Node.js's and .NET's frames, with the module."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from daemons import IN_GUEST, stored
from images import PODMAN, make_image, own_guest
from jit import (
    PARTS,
    SOURCES,
    bare_names,
    build_dotnet,
    build_java,
    check_shares,
    count_generated,
    is_named,
    managed,
    within,
)
from languages import DOTNETS, JAVA, JAVAS, NODE, NODES, dotnet_home, from_conda, record_service
from stacks import MS, count, in_order, is_whole, most, ms, under

ONE_LINE = "echo >&3; head -1 <&4"
SMALL_JVM = "-XX:+UseSerialGC -XX:ReservedCodeCacheSize=3m"
SMALL_HEAP = "--expose-gc --max-semi-space-size=1 --compact-on-every-full-gc"


def check_lines(source, pricing, hashing):
    lines = {text.rpartition("// ")[2]: n for n, text in enumerate(source.open(), 1)}

    def calls_from(sample, name, mark):
        frame = managed(sample)[bare_names(sample).index(name)]
        return (Path(frame.file).name, frame.line) == (source.name, lines[mark + "\n"])

    assert most(within(pricing, "handle"), lambda one: calls_from(one, "handle", "prices"), 0.99)
    assert most(within(hashing, "handle"), lambda one: calls_from(one, "handle", "digests"), 0.99)
    assert most(within(pricing, "cost"), lambda one: calls_from(one, "cost", "recurs"))


def check_java(profile, record_property):
    pricing, hashing, deflating = check_shares(profile, record_property)
    check_lines(SOURCES / "Orders.java", pricing, hashing)
    assert max(bare_names(one).count("cost") for one in pricing) == 8
    through_jni = r"Orders.compress java.util.zip.Deflater.deflate .* Java_java_util_zip_Deflater_"
    assert most(deflating, lambda one: re.search(through_jni, " ".join(one.names)), 0.5)
    assert under(profile, "CompileBroker::compiler_thread_loop")


def check_node(profile, record_property):
    pricing, hashing, splitting = check_shares(profile, record_property)
    check_lines(SOURCES / "orders.js", pricing, hashing)
    assert most(pricing, lambda one: "discount" in one.names, 0.5)
    assert most(hashing, lambda one: re.search("digest .*(?i:sha256)", " ".join(one.names)), 0.5)
    assert within(splitting, "\u7f29")


def java_orders(vm, java):
    return record_service(vm, f"{build_java(vm, java, 'Orders')} Orders 4")


def node_orders(vm, node):
    return record_service(vm, f"{node} {SOURCES}/orders.js 4")


@pytest.mark.core
def test_java_is_named(vm, record_property):
    check_java(java_orders(vm, JAVA), record_property)


@pytest.mark.core
def test_node_is_named(vm, record_property):
    check_node(node_orders(vm, NODE), record_property)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", JAVAS)
def test_each_java_is_named(vm, version, record_property):
    check_java(java_orders(vm, from_conda("java", version)), record_property)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", NODES)
def test_each_node_is_named(vm, version, record_property):
    """The oldest Node.js is stripped, as Debian's is."""
    program = from_conda("node", version)
    if version == NODES[0]:
        home = program.parents[1]
        vm.here(f"""mkdir bin lib; cp {program} bin; ln -s {home}/lib/* lib; rm lib/libnode.so.*
            strip -o lib/libnode.so.108 {home}/lib/libnode.so.108""")
        program = "bin/node"
    check_node(node_orders(vm, program), record_property)


@pytest.mark.x86
@pytest.mark.parametrize(
    "version", [DOTNETS[0], *(pytest.param(one, marks=pytest.mark.full) for one in DOTNETS[1:])]
)
def test_each_dotnet_is_named(vm, version, record_property):
    profile = record_service(vm, f"{build_dotnet(vm, dotnet_home(version))} 4")
    parts = check_shares(profile, record_property)
    path = r"Shop.Orders.compress System.IO.Compression.DeflateStream.* CompressionNative_Deflate"
    assert most(parts[2], lambda one: re.search(path, " ".join(one.names)), 0.5)


@pytest.mark.full
@pytest.mark.x86
def test_virtual_thread_is_whole_or_says_that_it_is_not(vm):
    """After a virtual thread yields, its callers' frames stay in the heap until it returns."""
    java = build_java(vm, from_conda("java", "25"), "Orders", "Threads")
    profile = record_service(vm, f"{java} Threads 4", "-F 99")
    before, after = within(profile.samples, "before"), within(profile.samples, "after")
    assert ms(before) > 1000 and ms(after) > 1000
    assert most(before, lambda one: is_named(one) and bare_names(one).count("descend") == 901)
    assert most(after, lambda one: is_whole(one) and "runContinuation" in bare_names(one))
    for sample in filter(is_named, after):
        assert bare_names(sample).count("descend") == 901


def check_churn(profile, record_property, least_right):
    counts = count_generated(profile)
    record_property("samples", f"{dict(counts)} in {profile.said.strip()} functions")
    assert int(profile.said) > 20 and counts["right"] > least_right * counts.total() > 50
    counted = re.findall(r"(\d+) (?:with an unknown|in JIT code)", profile.result.err)
    marked = count(one for one in profile.samples if "[unknown]" in (f.name for f in managed(one)))
    assert sum(map(int, counted)) >= marked


def java_churn(vm, java):
    command = f"{build_java(vm, java, 'Churn')} {SMALL_JVM} Churn 12"
    return record_service(vm, command)


def node_churn(vm, node):
    command = f"{node} {SMALL_HEAP} {SOURCES}/churn.js 12"
    return record_service(vm, command, "--no-lines")


def test_unloaded_classes_and_flushed_code_get_no_wrong_name(vm, record_property):
    check_churn(java_churn(vm, JAVA), record_property, 0.2)


def test_collected_functions_get_no_wrong_name(vm, record_property):
    check_churn(node_churn(vm, NODE), record_property, 0.8)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", [JAVAS[0], JAVAS[-1]])
def test_oldest_and_newest_java_give_no_wrong_name(vm, version, record_property):
    check_churn(java_churn(vm, from_conda("java", version)), record_property, 0.2)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", [NODES[0], NODES[-1]])
def test_oldest_and_newest_node_give_no_wrong_name(vm, version, record_property):
    check_churn(node_churn(vm, from_conda("node", version)), record_property, 0.8)


@pytest.mark.full
@pytest.mark.parametrize("runtime", ["java", "node"])
def test_code_that_is_freed_after_a_long_calm_gets_no_wrong_name(native, runtime, record_property):
    """By then the process is read only four times a second, and no side-band announces a change."""
    command = f"{NODE} {SMALL_HEAP} {SOURCES}/sudden.js"
    if runtime == "java":
        command = f"{build_java(native, JAVA, 'Churn', 'Sudden')} -XX:+UseSerialGC Sudden"
    native.run(f"{native.recorder('--no-lines -F 499')} -- {command} 18")
    named = Counter()
    for sample in native.load().samples:
        text = " ".join(sample.names)
        made, via = ({*map(int, re.findall(rf"\b{word}(\d+)", text))} for word in ("Made", "via"))
        assert not via or {number % 4 for number in made} <= via, sample.names
        named.update(dict.fromkeys(made if via else (), sample.count))
    record_property("samples", f"{named.total()} in {len(named)} functions")
    assert named[10000] > 500 and len(named) > 4


def check_contention(profile, kind, record_property):
    """The profile is a little low, since the thread spins for part of the wait that it reports."""
    for name, said in zip(("Contend.post", "Contend.pay"), profile.said.split(), strict=True):
        waits = under(profile, name)
        waited = sum(sample.values["delay"] for sample in waits) / MS
        record_property(f"{kind} {name}", f"{waited:.0f} ms against {said}")
        assert waited == pytest.approx(int(said), rel=0.05) and all(map(is_named, waits))
        longest = max(waits, key=lambda one: one.values["delay"])
        assert longest.labels.get("cause") == ("lock" if kind == "block" else None)
    for name in ("Contend.idle", "java.lang.Thread.sleep"):
        longest = max((one.values["delay"] for one in under(profile, name)), default=0)
        assert (longest > 500 * MS) == (kind == "block"), name


def test_java_locks_are_told_from_its_conditions(vm, record_property):
    command = f"{build_java(vm, JAVA, 'Contend')} Contend 2"
    check_contention(record_service(vm, command, "-t mutex", go=ONE_LINE), "mutex", record_property)


@pytest.mark.full
def test_java_in_a_container_is_named_with_its_locks(native, record_property):
    home = from_conda("java", "21").parents[1]
    build_java(native, home / "bin/java", "Orders", "Contend")
    make_image(native, "shop", "/app")
    paths = ("/lib", "/lib64", native.directory)
    mounts = " ".join(f"-v {path}:{path}:ro" for path in paths) + f" -v {home}:/opt/jdk:ro"
    java = f"{PODMAN} run --rm -i --network none --user 1234 --name shop {mounts} localhost/shop:1"
    java += f" /opt/jdk/bin/java -cp {native.directory}"
    scope = "-p $(pgrep -u 1234 java)"
    with own_guest(native.directory) as vm:
        vm.run(f"{PODMAN} load -q -i shop.tar")
        profile = record_service(vm, f"{java} Orders 4", scope=scope, go="echo >&3; head -2 <&4")
        check_java(profile, record_property)
        assert {one.labels["container"] for one in under(profile, "Orders.price")} == {"shop"}
        for kind in ("block", "mutex"):
            vm.run(f"{PODMAN} rm -f -t 0 shop || true")
            profile = record_service(vm, f"{java} Contend 3", f"-t {kind}", scope, go=ONE_LINE)
            check_contention(profile, kind, record_property)


@pytest.mark.full
def test_ten_jvms_keep_the_daemon_under_64_mb(vm, record_property):
    """Each JVM serves HTTP, which runs thousands of methods. The limit includes the rings."""
    java = build_java(vm, JAVA, "Server")
    result = vm.run(
        f"""{IN_GUEST} state_in_memory; start --interval 10s --dir kept
        for n in $(seq 10); do
            unshare -n sh -c "/run/busybox ip link set lo up
                echo | {java} -Xmx64m -XX:TieredStopAtLevel=1 Server 100 | (read ready
                while /run/busybox wget -qO /dev/null http://127.0.0.1:8000/; do :; done)" &
            servers="$servers $!"
        done 2>/dev/null
        wait $servers; pyroprof status --state-dir state --json >status.json
        sed -n 's/VmHWM:\\(.*\\)kB/\\1/p' /proc/$daemon/status; stop""",
        timeout=600,
    )
    samples = [one for profile in stored(vm.directory / "kept") for one in profile.samples]
    serving = [one for one in samples if "Server.report" in one.names]
    status = json.loads((vm.directory / "status.json").read_text())
    megabytes = int(result.out) * 1024 / 1e6
    record_property("peak", f"{megabytes:.1f} MB, {status['cut_stacks']} of {status['samples']}")
    assert count(serving) > 1000 and len({one.labels["pid"] for one in serving}) == 10
    assert megabytes < 64 and status["unnamed_samples"] < 0.02 * status["samples"]


def test_perf_source_names_java_and_node(native):
    start = f"echo | {native.recorder('--no-lines')} --"
    for command in f"{build_java(native, JAVA, 'Orders')} Orders", f"{NODE} {SOURCES}/orders.js":
        native.run(f"{start} {command} 1")
        warm = within(native.load().samples, "warm")
        assert ms(warm) > 300 and most(warm, is_named, 0.98)
        assert all(within(warm, part) for part in PARTS)


def test_inlined_java_method_is_the_leaf_if_the_jvm_records_it(native):
    flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:+PrintInlining"
    java = f"{build_java(native, JAVA, 'Orders')} {flags}"
    said = native.run(f"echo | {native.recorder('--no-lines')} -- {java} Orders 1").out
    assert re.search(r"Orders::discount .* inline \(hot\)", said)
    pricing = within(within(native.load().samples, "warm"), "price")
    assert most(
        pricing, lambda one: in_order(bare_names(one), "price", *["cost"] * 8, "discount"), 0.8
    )


def test_native_only_leaves_jit_code_alone(native):
    native.run(
        f"echo | {native.recorder('--native-only --no-lines')} -- {NODE} {SOURCES}/orders.js 0.3"
    )
    profile = native.load()
    assert under(profile, "[anonymous]") and not any(map(managed, profile.samples))
