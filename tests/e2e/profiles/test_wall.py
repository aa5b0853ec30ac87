# SPDX-License-Identifier: Apache-2.0
"""Wall profiles, against a thread's own clocks and the scheduler's count of its run queue time."""

import json
import re
from collections import Counter, defaultdict

import pprof
import pytest
from daemons import IN_GUEST, stored
from grafana import ROUTES, pyroscope
from languages import JAVA, NODE
from machines import WORKLOADS
from servers import POSTGRES
from stacks import MS, of, under

WALL = "wall:wall:nanoseconds:wall:nanoseconds"
POOLS = WORKLOADS / "pools"
CAUSES = "cpu", "runqueue", "sleep", "lock", "network"

# The workload begins once the daemon has read its files. Both of its threads share one CPU.
HELD = """rm -f /run/go; mkfifo /run/go
    (read word </run/go; exec taskset 1 ./wall mixed) & target=$!"""
SERVICE = """./wall service & target=$!
    await "[ \\$(grep -l ') S ' /proc/$target/task/*/stat | wc -l) = 15 ]" """
IDLE = "pool_thread", "queue_thread", "reactor", "event_loop", "acceptor", "ticker", "main"
REQUESTS = (
    *("take_lock", "read_backend", "poll_backend", "result_thread"),
    *("retry_thread", "query_thread", "main_loop"),
)


@pytest.fixture
def wall(vm):
    vm.build("wall", "wall.c", "-pthread")
    return vm


def ms(samples, column="wall"):
    return sum(sample.values[column] for sample in samples) / MS


def by_cause(profiles, function="measured"):
    totals = Counter()
    for sample in (sample for profile in profiles for sample in under(profile, function)):
        totals[sample.labels["cause"]] += ms([sample])
    return totals


def stalled_ms(profiles):
    return sum(by_cause(profiles, "[stalled]").values())


def assert_matches(found, own, record_property, name="error", stalled=0, cpu_error=0.05, cut=None):
    """A thread's CPU clock runs on while the host pauses the guest. That time has no stack.

    Nor has an open wait that ends just after it is listed. `cut` has that time, by cause.
    """
    errors = {cause: found[cause] / own[cause] - 1 for cause in CAUSES}
    errors["wall"] = sum(found.values()) / own["wall"] - 1
    record_property(name, ", ".join(f"{key} {error:+.2%}" for key, error in errors.items()))
    assert min(own.values()) > 1000
    assert abs(errors.pop("wall")) < 0.03, (found, own)
    assert -cpu_error - stalled / own["cpu"] < errors.pop("cpu") < cpu_error, (found, own, stalled)
    for cause, error in errors.items():
        assert -0.05 - (cut[cause] if cut else 0) / own[cause] < error < 0.05, (found, own, cut)


@pytest.mark.full
def test_recording_matches_the_threads_clock_and_the_other_types(wall, record_property):
    recorder = wall.recorder("-t wall,cpu,block,mutex,runqueue --no-lines")
    own = json.loads(wall.run(f"{recorder} -- taskset 1 ./wall mixed").out)
    profile = wall.load("out.wall.pb.gz")
    assert profile.types == [("wall", "nanoseconds")]
    assert_matches(by_cause([profile]), own, record_property, stalled=stalled_ms([profile]))
    parts = {"cpu": "cpu", "block": "delay", "runqueue": "runqueue"}
    assert profile.total("wall") == sum(
        wall.load(f"out.{name}.pb.gz").total(column) for name, column in parts.items()
    )

    seconds = Counter()
    for sample in under(profile, "measured"):
        for second, fraction in sample.seconds.items():
            seconds[second] += fraction * ms([sample])
    whole = [seconds[second] for second in range(min(seconds) + 1, max(seconds))]
    assert len(whole) > 10 and whole == pytest.approx([1000] * len(whole), rel=0.1)


@pytest.mark.full
@pytest.mark.parametrize("mode", ["naps", "remap"])
def test_short_waits_and_kernel_locks_count_once(wall, mode, record_property):
    """Two threads that map memory contend for a lock of the kernel's, on which they also spin."""
    result = wall.run(f"{wall.recorder('-t wall,mutex --no-lines')} -- ./wall {mode}")
    found, own = by_cause([wall.load("out.wall.pb.gz")]), json.loads(result.out)
    record_property("error", f"{sum(found.values()) / own['wall'] - 1:+.2%}, {found}, {own}")
    assert sum(found.values()) == pytest.approx(own["wall"], rel=0.03)


@pytest.mark.full
def test_lost_samples_keep_their_time_and_their_state(wall, record_property):
    result = wall.run(f"""{wall.recorder("-t wall --no-lines --native-only --ring-size 64K")} \\
            --stack-size 16K -- ./wall naps & recorder=$!
        await pidof wall >/dev/null; sleep 2; kill -STOP $recorder; sleep 3; kill -CONT $recorder
        wait $recorder""")
    profile, own = wall.load(), json.loads(result.out)
    lost = by_cause([profile], "[lost]")
    total = sum(lost.values()) + ms(under(profile, "measured"))
    record_property("error", f"{total / own['wall'] - 1:+.2%}, {lost}")
    assert sum(lost.values()) > 2000 and set(lost) == {"cpu", "runqueue", "other"}
    assert total == pytest.approx(own["wall"], rel=0.03)


@pytest.mark.full
def test_rules_choose_wall_for_a_target_at_its_own_rate(wall, record_property):
    """`wall` gets only that type, at a third of the rate, and `sleep` gets only `block`."""
    (wall.directory / "config.yaml").write_text("""
        profile_types: [cpu, block, wall]
        relabel_configs:
          - {target_label: __profile_types__, replacement: none}
          - {source_labels: [comm], regex: sleep, target_label: __profile_types__,
             replacement: block}
          - {source_labels: [comm], regex: wall, target_label: __profile_types__, replacement: wall}
          - {source_labels: [comm], regex: wall, target_label: __frequency__, replacement: "333"}
    """)
    result = wall.run(f"""{IN_GUEST} start -c config.yaml -F 999 --interval 2s --listen 4041
        sleep 3 & taskset 1 ./wall mixed >own; await_intervals 2
        curl -sf -o pulled.pb.gz localhost:4041/debug/pprof/wall
        pyroprof status --state-dir state --json; stop""")
    spool, own = wall.directory / "state/spool", json.loads((wall.directory / "own").read_text())
    profiles, status = stored(spool, "wall"), json.loads(result.out)
    # Two in three CPU samples are dropped at random, which alone is a standard error of 3%.
    assert_matches(by_cause(profiles), own, record_property, cpu_error=0.15)
    assert by_cause([wall.load("pulled.pb.gz")]) == pytest.approx(by_cause(profiles))
    assert status["types"] == "cpu, block, wall"
    for name, expected in ("wall", {"wall"}), ("block", {"sleep"}), ("cpu", set()):
        samples = [one for profile in stored(spool, name) for one in profile.samples]
        assert {one.labels["comm"] for one in samples if one.names != ["[lost]"]} == expected
    assert not stored(spool, "runqueue")


def test_status_counts_a_sample_of_two_types_once(wall):
    result = wall.run(f"""{IN_GUEST} {SERVICE}
        start -t block,wall --interval 1s -p $target; await_intervals 2; kill -STOP $target
        pyroprof status --state-dir state --json; stop; kill -KILL $target""")
    status = json.loads(result.out)
    profiles = stored(wall.directory / "state/spool", "wall")
    counts = [int(re.search(r"(\d+) samples?", one.comments[0])[1]) for one in profiles]
    assert 15 <= status["samples"] <= sum(counts) < 2 * status["samples"]


@pytest.mark.outside("PYROSCOPE_BIN")
@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_pyroscope_has_the_threads_clock_by_every_route(wall, guest, storage, record_property):
    url = f"http://{guest.HOST}:{guest.port_out}"
    sinks = [
        f"{{{ROUTES[one]}, name: {one}, url: '{url}', labels: {{route: {one}}}}}" for one in ROUTES
    ]
    (wall.directory / "config.yaml").write_text(
        f"sinks: [{', '.join(sinks)}, {{type: dir, path: copy}}]"
    )
    with pyroscope(wall.directory, guest.port_out, storage) as server:
        result = wall.run(f"""{IN_GUEST} state_in_memory; {HELD}
            sed -i "s,path: copy,path: $PWD/copy," config.yaml
            mkdir /sys/fs/cgroup/{storage}; echo $target >/sys/fs/cgroup/{storage}/cgroup.procs
            held=$target; {SERVICE}; echo $target >/sys/fs/cgroup/{storage}/cgroup.procs
            start -c config.yaml -t wall -F {wall.rate} --interval 2500ms --cgroup {storage}
            echo >/run/go; wait $held; kill $target; await_intervals 2
            await "[ \\$(pyroprof status --state-dir state | grep -c 'backlog of 0') = 5 ]"
            stop""")
        assert "warning: sink" not in result.err
        own, copy = json.loads(result.out), stored(wall.directory / "copy", "wall")
        cut = by_cause(copy, "[truncated]")
        assert {entry["ID"] for entry in server.ask("ProfileTypes")["profileTypes"]} == {WALL}
        for route in ROUTES:
            found = {
                cause: server.totals(f'{{route="{route}", cause="{cause}"}}', WALL)["measured"] / MS
                for cause in CAUSES
            }
            everything = server.totals(f'{{route="{route}"}}', WALL)
            found["rest"] = everything["measured"] / MS - sum(found.values())
            assert_matches(found, own, record_property, route, stalled_ms(copy), cut=cut)
            busy = server.totals(f'{{route="{route}", idle="false"}}', WALL)
            assert busy["measured"] == everything["measured"]
            assert busy["poll_backend"] == everything["poll_backend"] > 10**10
            assert busy["reactor"] < everything["reactor"] / 100
    assert_matches(by_cause(copy), own, record_property, "dir", stalled_ms(copy), cut=cut)


def idle_share(profile, function):
    samples = under(profile, function)
    assert ms(samples) > 900, function
    return round(ms(one for one in samples if one.labels["idle"] == "true") / ms(samples), 1)


@pytest.mark.core
def test_threads_that_wait_for_work_are_idle_and_requests_are_not(wall):
    options = "-t wall --no-lines -p $target -d 1s"
    named = "--idle-function 'poll_back*' --idle-function take_lock"
    wall.run(f"""{SERVICE}
        {wall.recorder(options)}; {wall.recorder(f"{options} --no-idle {named}", "busy.pb.gz")}
        kill $target; pyroprof report --no-idle -o filtered.pb.gz out.pb.gz""")
    profile = wall.load()
    found = {name: idle_share(profile, name) for name in IDLE + REQUESTS}
    assert found == dict.fromkeys(IDLE, 1) | dict.fromkeys(REQUESTS, 0)
    for name, expected in ("filtered", set(REQUESTS)), ("busy", set(REQUESTS) - {"poll_backend"}):
        kept = wall.load(f"{name}.pb.gz")
        assert {one for one in IDLE + REQUESTS if under(kept, one)} == expected


@pytest.mark.full
def test_pythons_pools_are_idle_and_its_requests_are_not(vm):
    vm.run(f"""/usr/bin/python3 {POOLS}/pools.py & target=$!; await test -e ready
        {vm.recorder("-t wall --no-lines -p $target")} -- sleep 2; kill $target""")
    profile = vm.load()
    expected = {"consumer": 1, "reactor": 1, "<module>": 1}
    expected |= {"take_lock": 0, "await_result": 0, "read_backend": 0}
    assert {name: idle_share(profile, name) for name in expected} == expected
    assert idle_share(profile, "_worker") == 0.3


def busy_threads(vm, command, target="-p $target"):
    """Each thread that is mostly not idle, as the names in its largest stack."""
    vm.run(f"""{command} & target=$!; await test -e ready; sleep 2
        {vm.recorder(f"-t wall --no-lines {target} -F 99")} -- sleep 2; kill -KILL $target""")
    profile, threads = vm.load(), defaultdict(list)
    for sample in profile.samples:
        if sample.labels["idle"] == "false":
            threads[sample.labels.get("pid"), sample.labels.get("tid")].append(sample)
    assert any(sample.labels["idle"] == "true" for sample in profile.samples)
    return [
        ";".join(max(samples, key=lambda one: ms([one])).names)
        for samples in threads.values()
        if ms(samples) > profile.duration_ns / MS / 2
    ]


def assert_one_each(stacks, functions):
    assert len(stacks) == len(functions), stacks
    assert all(any(function in stack for stack in stacks) for function in functions), stacks


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("runtime", ["go", "java", "node"])
def test_only_a_runtimes_requests_are_not_idle(vm, runtime):
    build, command, requests = {
        "go": (f"go build {POOLS}/pools.go", "./pools", ["read_backend"]),
        "java": (
            f"{JAVA}c -d . {POOLS}/Pools.java",
            f"{JAVA} -XX:+UseG1GC -cp . Pools",
            ["take_lock", "await_result", "read_backend"],
        ),
        "node": ("true", f"{NODE} {POOLS}/pools.js", []),
    }[runtime]
    vm.here(build)
    assert_one_each(busy_threads(vm, command), requests)


@pytest.mark.full
@pytest.mark.x86
def test_only_postgresqls_statements_are_not_idle(vm):
    """All of its sessions wait in epoll, and the one that holds the lock waits for its client."""
    server = f"""{POSTGRES} here=$PWD; cd /tmp; as_nobody initdb -N -D $data >/dev/null
        as_nobody pg_ctl -s -w -D $data -o '-k /tmp -h ""' -l $data/log start; cd $here
        trap 'cd /tmp; as_nobody pg_ctl -s -m immediate -D $data stop; rm -r $data' EXIT
        lock='select pg_advisory_lock(1)'
        sql -c "$lock" -c '\\! touch held; while [ -e /tmp/postgres ]; do sleep 1; done' &
        await test -e held; sql -c "$lock" & sql -c 'select pg_sleep(1000)' &
        await "sql -c 'select query from pg_stat_activity' | grep -c pg_[as][dl] | grep -q 3"
        touch ready; sleep 1000"""
    assert_one_each(busy_threads(vm, server, "--name postgres"), ["ProcSleep", "pg_sleep"])


@pytest.mark.full
def test_time_spent_listing_open_waits_is_not_recorded(wall, record_property):
    """Listing a thousand sleeping threads takes long, and two more threads go on meanwhile."""
    result = wall.run(f"""./wall crowd & target=$!; await test -e ready
        {wall.recorder("-t wall --no-lines -p $target -d 6s -F 99")}; kill $target""")
    profile = wall.load()
    duration = profile.duration_ns / MS
    errors = [ms(under(profile, name)) / duration - 1 for name in ("main", "napper")]
    listed = len({sample.labels.get("tid") for sample in under(profile, "ticker")})
    record_property("error", f"{errors[0]:+.2%}, {errors[1]:+.2%}; {listed} listed")
    assert max(map(abs, errors)) < 0.03
    assert listed == 1000 or "lacks some waits that had not ended" in result.err


def test_daemon_on_perf_says_that_wall_needs_the_module(daemons):
    daemon = daemons.start("-t wall")
    daemon.wait_intervals(1)
    assert "cannot profile wall: that takes the module" in daemon.log
    assert daemon.status()["types"] == "cpu"


def test_daemon_does_not_advise_the_source_that_it_has(daemons):
    daemon = daemons.start("-t wall --source auto")
    daemon.wait_intervals(1)
    assert "that takes the module" in daemon.log and "--source auto" not in daemon.log


def test_several_types_give_a_table_or_a_file_each(wall):
    tables = wall.run(
        "pyroprof record --no-lines -t block,wall --sample-type contentions -- sleep 1"
    )
    assert re.findall(r"(?m)^sleep: (\w+)\nTotal (\w+)", tables.out) == [
        ("block", "contentions"),
        ("wall", "wall"),
    ]
    wall.run(f"mkdir d; {wall.recorder('--no-lines -t block,mutex,wall', 'd/x.pb.gz')} -- sleep 1")
    names = sorted(path.name for path in (wall.directory / "d").iterdir())
    assert names == ["x.block.pb.gz", "x.mutex.pb.gz", "x.wall.pb.gz"]
    assert ms(of(wall.load("d/x.wall.pb.gz"), "sleep")) > 1000


@pytest.mark.parametrize("operands", ["d", "d/*", "d/x.pb.gz"], ids=["dir", "glob", "name"])
def test_report_picks_one_type_of_a_recording(native, operands):
    """The two types have the same columns, so nothing else would keep them from being added."""
    (native.directory / "d").mkdir()
    for name, delay in ("block", 700), ("mutex", 50):
        builder = pprof.Builder([("contentions", "count"), ("delay", "nanoseconds")], 1)
        builder.add(["main"], 1, delay, __name__=name)
        builder.write(native.directory / f"d/x.{name}.pb.gz")
    for name, delay in ("block", 700), ("mutex", 50):
        native.run(f"pyroprof report -t {name} -o out.pb.gz {operands}")
        assert native.load().total("delay") == delay
    assert "block, mutex, and not cpu" in native.run(f"pyroprof report {operands}", 1).err
