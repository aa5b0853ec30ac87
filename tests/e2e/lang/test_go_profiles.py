# SPDX-License-Identifier: Apache-2.0
"""Go's profiles from the memory of stripped programs, against runtime/pprof's own."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pprof
import pytest
import zoo
from daemons import IN_GUEST, stored
from grafana import pyroscope
from languages import GOS
from managed import GO_TYPES, SERVING, build_go, by_function, record_served
from reports import rows_of
from servers import wait_for

WORK = ["leak", "cache", "churn", "entry", "block", "block itself"]
COLUMNS = {
    "heap": (WORK, ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]),
    "block": (["awaitReply", "holdLock"], ["contentions", "delay"]),
    "mutex": (["holdLock"], ["contentions", "delay"]),
    "goroutine": (["receive", "nap", "acquire", "accept", "read", "main"], ["goroutine"]),
}
VERSIONS = [pytest.param(version, marks=pytest.mark.full) for version in GOS[GOS.index("1.21") :]]


def assert_equals_own(ours, own, kind):
    names, columns = COLUMNS[kind]
    for column in columns:
        found, expected = by_function(ours.samples, column), by_function(own.samples, column)
        assert expected[f"main.{names[0]}"]
        for name in map("main.{}".format, names):
            assert found[name] == pytest.approx(expected[name], rel=0.02), (name, column)


def count_by(profile, label):
    counts = Counter()
    for sample in profile.samples:
        counts[sample.labels.get(label)] += sample.values["goroutine"]
    return counts


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        pytest.param(None, "", marks=pytest.mark.core),
        (None, "-buildmode=pie"),
        *(pytest.param(*one.values, "", marks=one.marks) for one in VERSIONS),
    ],
)
def test_profiles_equal_the_programs_own(vm, version, flags):
    record_served(vm, f"{build_go(vm, 'service', version, flags)} 30", f"-t {','.join(GO_TYPES)}")
    for kind in GO_TYPES:
        assert_equals_own(vm.load(f"out.{kind}.pb.gz"), vm.load(f"own.{kind}.pb.gz"), kind)
    cached = [one for one in vm.load("out.heap.pb.gz").samples if "main.cache" in one.names]
    assert ["runtime.main", "main.main", "main.cache", "main.entry", "main.block"] in [
        one.names for one in cached
    ]
    assert {one.labels["heap"] for one in cached} == {"go"}
    goroutines = vm.load("out.goroutine.pb.gz")
    assert goroutines.total("goroutine") == vm.load("own.goroutine.pb.gz").total("goroutine")
    assert count_by(goroutines, "tenant") == {"north": 20, "south": 10, None: 17}
    states = {"chan receive": 30, "sleep": 8, "sync.Mutex.Lock": 7, "IO wait": 1, "syscall": 1}
    assert count_by(goroutines, "goroutine_state") == states
    assert not (vm.directory / "out.alloc.pb.gz").exists()


@pytest.mark.core
def test_tables_name_the_leak_and_the_garbage(vm):
    result = record_served(vm, f"{build_go(vm, 'service')} 0", "-t heap")
    assert "out of sight" not in result.err
    for column, function in ("inuse_space", "main.leak"), ("alloc_space", "main.churn"):
        table = vm.run(f"pyroprof report --sample-type {column} out.pb.gz").out
        assert "By heap: go 100.0%" in table and rows_of(table)[0]["FUNCTION"] == function
    vm.run("pyroprof report -o out.folded out.pb.gz")
    assert "service;[go heap];runtime.main;" in (vm.directory / "out.folded").read_text()


def test_goroutines_need_no_module_and_many_are_sampled(native):
    record_served(native, f"{build_go(native, 'service')} 30000", "-t goroutine")
    profile = native.load()
    assert count_by(profile, "tenant")["north"] == pytest.approx(20000, rel=0.02)
    assert profile.total("goroutine") == pytest.approx(30017, rel=0.01)
    assert any("are estimated from 3" in comment for comment in profile.comments)


@pytest.mark.parametrize("version", [None, *VERSIONS])
def test_program_with_no_heap_profile_says_so_and_is_probed(vm, version):
    result = record_served(vm, build_go(vm, "bare", version), "-t heap -F 4000 --event-budget 0")
    assert "keeps no profile of its Go heap" in result.err
    profile = vm.load("out.alloc.pb.gz")
    assert [name for name, _ in profile.types] == ["alloc_objects", "alloc_space"]
    found = by_function(profile.samples, "alloc_space")
    assert found["main.main"] == pytest.approx(int(result.out), rel=0.1)
    assert found["main.often"] / found["main.main"] == pytest.approx(0.75, abs=0.03)
    assert {one.labels["heap"] for one in profile.samples} == {"go"}


@pytest.mark.core
def test_daemon_reads_an_idle_service_with_no_rule_and_counts_nothing_twice(vm):
    """One copy has done its work before the daemon starts, and has had no sample since."""
    build_go(vm, "service")
    vm.run(f"""{IN_GUEST} {SERVING} cp service early
        serve ./early 3; early=$target; eval "$go"; serve ./service 30; state_in_memory
        start -t cpu,{",".join(GO_TYPES)} --interval 1s
        await "ls state/spool/*.goroutine.pb.gz"; await_intervals 2; eval "$go"; await_intervals 2
        stop; kill $target $early; cp -r state/spool .""")

    def samples(profiles, program):
        return [one for at in profiles for one in at.samples if one.labels.get("comm") == program]

    heaps, own = stored(vm.directory / "spool", "heap"), vm.load("own.heap.pb.gz").samples
    for column, profiles in ("alloc_space", heaps), ("inuse_space", heaps[-1:]):
        found = by_function(samples(profiles, "service"), column)["main.leak"]
        assert found == pytest.approx(by_function(own, column)["main.leak"], rel=0.02)
    assert by_function(samples(heaps[-1:], "early"), "inuse_space")["main.leak"] > 20e6
    assert not by_function(samples(heaps, "early"), "alloc_space")["main.leak"]
    last = samples(stored(vm.directory / "spool", "block")[-2:], "early")
    assert all(sample.labels["source"] == "runtime" for sample in last)


def test_goroutines_end_with_the_rule_that_drops_their_process(daemons):
    service = build_go(daemons.shell, "service")
    daemons.run_target("sh", "-c", f"exec {service} 3 </dev/null >/dev/null")
    daemon = daemons.start(config="profile_types: [cpu, goroutine]")
    wait_for(
        lambda: [one.total("goroutine") for one in stored(daemon.spool, "goroutine")][-1:] == [19]
    )
    with (daemons.shell.directory / "config.yaml").open("a") as config:
        config.write("\nrelabel_configs: [{action: drop}]")
    daemon.reload()
    daemon.wait_intervals(3)
    count = len(stored(daemon.spool, "goroutine"))
    daemon.wait_intervals(3)
    assert len(stored(daemon.spool, "goroutine")) == count


def test_top_follows_a_go_heap(vm):
    result = vm.run(f"""{SERVING} serve {build_go(vm, "service")} 0
        pyroprof top -t heap -p $target -n 12 >top.txt & sleep 4; eval "$go"; wait $!""")
    assert "main.leak" in (vm.directory / "top.txt").read_text(), result.err


@pytest.mark.full
@pytest.mark.x86
def test_etcd_equals_its_endpoint(vm, guest, record_property):
    """It is read at rest, after a load. Debian 12's is built with too old a Go."""
    site, server = zoo.Site(vm, guest.ADDRESS, guest.port_in), zoo.etcd("trixie")
    (vm.directory / "data").mkdir()
    with zoo.running(site, server) as pid, ThreadPoolExecutor() as pool:
        before = pprof.parse(site.get("/debug/pprof/heap?gc=1"))
        wait = "touch began; until [ -e stop ]; do sleep 0.2; done"
        recorded = pool.submit(
            vm.run, f"{vm.recorder('-t heap,goroutine')} -p {pid} -- sh -c '{wait}'"
        )
        wait_for((vm.directory / "began").exists, 120)
        for _ in range(5):
            site.check_client(server.load)
        time.sleep(3)
        goroutines = pprof.parse(site.get("/debug/pprof/goroutine"))
        heap = [pprof.parse(site.get("/debug/pprof/heap?gc=1")) for _ in range(2)][-1]
        (vm.directory / "stop").touch()
        recorded.result()
    ours = vm.load("out.heap.pb.gz")
    for column in "inuse_space", "alloc_space":
        own, found = (by_function(one.samples, column, "go.etcd.io/") for one in (heap, ours))
        own -= (
            by_function(before.samples, column, "go.etcd.io/")
            if column == "alloc_space"
            else Counter()
        )
        errors = {name: found[name] / size - 1 for name, size in own.most_common(50)}
        record_property(column, f"{len(errors)} functions, {max(map(abs, errors.values())):.2%}")
        assert len(errors) > 10 and max(map(abs, errors.values())) < 0.02, errors
    resting = [
        one for one in goroutines.samples if "net/http/pprof.handler.ServeHTTP" not in one.names
    ]
    own = by_function(resting, "goroutine", "go.etcd.io/")
    found = by_function(vm.load("out.goroutine.pb.gz").samples, "goroutine", "go.etcd.io/")
    assert len(own) > 20 and found == own


@pytest.mark.outside("PYROSCOPE_BIN")
def test_pyroscope_gets_all_ten_of_the_sdks_types(vm, guest):
    build_go(vm, "service")
    with pyroscope(vm.directory, guest.port_out) as server:
        vm.run(f"""{IN_GUEST} {SERVING} serve ./service 30; state_in_memory
            start -t cpu,{",".join(GO_TYPES)} --interval 2s -F 499 -p $target \\
                --pyroscope http://{guest.HOST}:{guest.port_out}
            await_intervals 1; eval "$go"; await_intervals 2
            await "pyroprof status --state-dir state | grep 'backlog of 0'"; stop; kill $target""")
        for type_id, function in {
            "process_cpu:cpu:nanoseconds:cpu:nanoseconds": "main",
            "memory:alloc_objects:count:space:bytes": "churn",
            "memory:alloc_space:bytes:space:bytes": "churn",
            "memory:inuse_objects:count:space:bytes": "leak",
            "memory:inuse_space:bytes:space:bytes": "leak",
            "goroutine:goroutine:count:goroutine:count": "receive",
            "block:contentions:count:contentions:count": "awaitReply",
            "block:delay:nanoseconds:contentions:count": "awaitReply",
            "mutex:contentions:count:contentions:count": "holdLock",
            "mutex:delay:nanoseconds:contentions:count": "holdLock",
        }.items():
            total = server.totals('{service_name="service"}', type_id)[f"main.{function}"]
            kind, column = re.sub("^memory", "heap", type_id).split(":")[:2]
            assert total > 0, type_id
            if kind in COLUMNS and not column.startswith(("inuse", "goroutine")):
                own = by_function(vm.load(f"own.{kind}.pb.gz").samples, column)
                assert total == pytest.approx(own[f"main.{function}"], rel=0.02), type_id
