# SPDX-License-Identifier: Apache-2.0
"""The daemon's lifecycle: start, reload and stop; outages, kills, full disks and clock steps."""

import json
import os
import random
import signal
import socket
import time
from collections import Counter
from fractions import Fraction

import pprof
import pytest
from daemons import IN_GUEST, stored, upload
from servers import wait_for
from stacks import is_whole, ms, of, under


def arrivals(server, intervals):
    """How often each interval with samples arrived. An interval across a reload has two series."""
    arrived, starts = Counter(), [one.start_ns for one in intervals]
    for request in server.accepted:
        start = min(starts, key=lambda one: abs(one - request.profile.start_ns))
        arrived[start] += request.profile.total_ns
    return [Fraction(arrived[one.start_ns], one.total_ns) for one in intervals if one.samples]


def assert_no_gaps(intervals):
    for before, after in zip(intervals, intervals[1:], strict=False):
        assert abs(after.start_ns - before.start_ns - before.duration_ns) < 50e6


def total_ms(intervals, comm):
    return sum(ms(of(interval, comm)) for interval in intervals)


def test_with_no_config_it_keeps_the_hosts_profiles_for_report(vm):
    vm.build("timed", "timed.c")
    result = vm.run(f"""{IN_GUEST}
        mount -t tmpfs none /var/lib; trap 'umount -l /var/lib' EXIT
        pyroprof daemon 2>log & daemon=$!
        until pyroprof status >status 2>/dev/null; do sleep 0.3; kill -0 $daemon; done
        ./timed shares 3000; stop
        pyroprof report --since 10m -o out.pb.gz; cp -r /var/lib/pyroprof/archive .""")
    assert "module, 99 Hz, in intervals of 15 s" in (vm.directory / "status").read_text()
    profile, used = vm.load(), json.loads(result.out)["self"]
    assert ms(of(profile, "timed")) == pytest.approx(used, rel=0.05)
    assert profile.total_ns == sum(one.total_ns for one in stored(vm.directory / "archive"))
    sample = under(profile, "sixty")[0]
    wanted = {"service_name": "timed", "host": "pyroprof-guest", "source": "module"}
    assert wanted.items() <= sample.labels.items() and is_whole(sample)


@pytest.mark.every_kernel
def test_reloads_that_change_the_rate_leave_no_gap(vm, record_property):
    vm.build("timed", "timed.c")
    result = vm.run(f"""{IN_GUEST}
        state_in_memory; echo 'frequency: 199' >state/config; start -c state/config --interval 2s
        ./timed shares 6000 & work=$!
        for i in $(seq 12); do
            echo "frequency: $((199 + i % 2 * 100))" >state/config; kill -HUP $daemon; sleep 0.5
        done
        wait $work; stop; cp -r state/spool .""")
    intervals, used = stored(vm.directory / "spool"), json.loads(result.out)["self"]
    record_property("total", f"{total_ms(intervals, 'timed') / used - 1:+.1%}")
    assert result.err.count("reloaded the config") >= 8
    assert {one.period for one in intervals} == {10**9 // 199, 10**9 // 299}
    assert total_ms(intervals, "timed") == pytest.approx(used, rel=0.03)


def test_cpu_budget_lowers_the_rate_and_keeps_the_total(vm, record_property):
    vm.build("timed", "timed.c")
    result = vm.run(f"""{IN_GUEST}
        state_in_memory; echo 'frequency: 999' >state/config
        start -c state/config --interval 1s --native-only
        ./timed shares 10000 & work=$!
        await_intervals 2; echo 'cpu_budget: 10' >>state/config; kill -HUP $daemon
        wait $work; pyroprof status --state-dir state >status; stop; cp -r state/spool .""")
    intervals, used = stored(vm.directory / "spool"), json.loads(result.out)["self"]
    busy = [one for one in intervals if of(one, "timed")]
    total = total_ms(intervals, "timed") / used - 1
    record_property("total", f"{total:+.1%} at {[10**9 // one.period for one in busy]} Hz")
    assert busy[0].period == 10**9 // 999 < busy[-1].period / 2
    # The program may end in the next interval, before the first tick at a lower rate.
    last = intervals.index(busy[-1])
    period = max(one.period for one in intervals[last : last + 2])
    assert abs(total) < 0.05 + period / 1e6 / used
    assert "of the configured 999: it took" in result.err and "cpu_budget is 10" in result.err
    assert "the rate is down from 999 Hz" in (vm.directory / "status").read_text()


def test_memory_budget_lowers_the_rate_until_a_reload_lifts_it(daemons):
    daemon = daemons.start(config="memory_budget: 64K")
    wait_for(lambda: daemon.status()["frequency"] < 100)
    assert daemon.status()["configured_frequency"] == 499
    assert "now sampling at 249 Hz" in daemon.log and "memory_budget is 64 KiB" in daemon.log
    (daemon.directory / "config.yaml").write_text("memory_budget: 1G")
    daemon.reload()
    daemon.wait_intervals(4)
    assert daemon.status()["frequency"] == 499


def test_reload_changes_labels_and_sinks_and_a_bad_one_changes_nothing(daemons, mock):
    first, second = mock(), mock()
    config = "labels: {round: '%s'}\nsinks: [{type: pyroscope, url: '%s'}]\n"
    daemon = daemons.start(config=config % (1, first.url))
    path = daemon.directory / "config.yaml"
    for bad, message in [
        ("frequncy: 9", "line 3: unknown key 'frequncy'"),
        ("debug_dirs: [/]", "debug_dirs has changed, which takes a restart"),
        (f"listen: {{address: {first.port}}}", "Address already in use"),
    ]:
        path.write_text(config % (2, second.url) + bad)
        daemon.reload()
        assert message in daemon.status()["config"]["error"] and message in daemon.log
    daemon.wait_intervals(3)
    assert {request.labels["round"] for request in first.requests} == {"1"} and not second.requests
    path.write_text(config % (2, second.url))
    daemon.reload()
    daemon.wait_intervals(3)
    assert daemon.status()["config"]["error"] is None
    daemon.stop()
    intervals = stored(daemon.spool)
    assert second.requests[-1].labels["round"] == "2"
    both = zip(arrivals(first, intervals), arrivals(second, intervals), strict=True)
    assert {a + b for a, b in both} == {1}
    assert_no_gaps(intervals)


def test_watched_config_is_reloaded_once_for_each_whole_change(native, daemons):
    def publish(number):
        """As the kubelet does: the file is a link through `data`, which is replaced."""
        native.run(f"""mkdir {number}; echo 'max_series: {number}' >{number}/config.yaml
            ln -s {number} new; mv -T new data""")

    publish(100)
    path = native.directory / "config.yaml"
    path.symlink_to("data/config.yaml")
    daemon = daemons.start("--watch-config -c config.yaml")
    publish(200)
    wait_for(lambda: daemon.status()["config"]["reloads"])
    path.write_text("")
    time.sleep(2.5)
    path.write_text("max_series: 1")
    wait_for(lambda: daemon.status()["config"]["failed_reloads"])
    time.sleep(2.5)
    config = daemon.status()["config"]
    assert (config["reloads"], config["failed_reloads"]) == (1, 1)
    assert "max_series" in config["error"]


def test_systemd_hears_of_readiness_reloads_and_life(daemons):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(10)
        name = "@" + systemd.getsockname()[1:].decode()
        daemon = daemons.start(NOTIFY_SOCKET=name, WATCHDOG_USEC="800000")

        def heard():
            return systemd.recv(256).decode().split("\n")[0]

        assert heard() == "READY=1"
        start = time.monotonic()
        assert [heard() for _ in range(4)] == ["WATCHDOG=1"] * 4
        assert time.monotonic() - start < 4 * 0.8
        daemon.reload()
        daemon.stop()
        rest = [line for line in iter(heard, "STOPPING=1") if line != "WATCHDOG=1"]
    assert rest == ["RELOADING=1", "READY=1"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stop_delivers_the_open_interval(daemons, mock, number):
    server = mock()
    daemon = daemons.start(f"--pyroscope {server.url} --interval 1h")
    time.sleep(1)
    daemon.process.send_signal(number)
    assert daemon.process.wait(10) == 0
    (request,) = [one for one in server.requests if one.labels["service_name"] == "timed"]
    assert ms(under(request.profile, "ten")) > 50


def test_second_daemon_is_refused_and_status_knows_when_none_runs(native, daemons):
    daemon = daemons.start()
    second = f"pyroprof daemon --source perf --state-dir state -p {daemons.target}"
    assert "state/spool is in use" in native.run(second, status=1).err
    daemon.kill()
    assert "none is running" in native.run("pyroprof status --state-dir state", status=1).err


def test_outage_of_40_intervals_with_a_kill_loses_and_repeats_nothing(native, daemons, mock):
    server = mock()
    options = f"--pyroscope {server.url}"
    daemon = daemons.start(options)
    wait_for(lambda: len(server.accepted) >= 3)
    server.stop()
    daemon.wait_intervals(20)
    shown = native.run("pyroprof status --state-dir state").out
    assert "FAILING" in shown and "Last error" in shown and daemon.sink()["backlog_intervals"] >= 18
    daemon.kill()
    daemon = daemons.start(options)
    daemon.wait_intervals(20)

    def kill_before_replying(_):
        if len(server.requests) == cut_off:
            daemon.kill()

    cut_off, server.answer = len(server.requests) + 10, kill_before_replying
    server.start()
    daemon.process.wait(40)
    daemons.start(options).stop()
    counts = arrivals(server, stored(daemon.spool))
    assert len(counts) > 40 and sorted(counts) == [1] * (len(counts) - 1) + [2]


def test_hung_sink_delays_no_other_and_costs_no_samples(daemons, mock):
    healthy, hung = mock(), mock()
    hung.answer = hung.hang
    daemon = daemons.start(
        config=f"""sinks:
        - {{type: pyroscope, name: hung, url: "{hung.url}", timeout: 10m}}
        - {{type: pyroscope, url: "{healthy.url}"}}"""
    )
    daemon.wait_intervals(15)
    assert daemon.sink("hung")["backlog_intervals"] >= 14 and len(hung.requests) == 1
    assert daemon.sink()["backlog_intervals"] <= 1
    assert not any(daemon.status()["lost_samples"].values())
    start = time.monotonic()
    daemon.stop()
    assert time.monotonic() - start < 14
    intervals = stored(daemon.spool)
    assert set(arrivals(healthy, intervals)) == {1}
    assert_no_gaps(intervals)
    seconds = sum(interval.duration_ns for interval in intervals) / 1e9
    assert total_ms(intervals, "timed") > 0.9 * 100 * seconds


@pytest.mark.parametrize("status", [401, 403])
def test_denied_profiles_wait_for_a_new_token(native, daemons, mock, status):
    server = mock(
        lambda r: None if r.headers["Authorization"] == "Bearer good" else (status, "", {})
    )
    (native.directory / "token").write_text("stale\n")
    daemon = daemons.start(f"--pyroscope {server.url} --bearer-token-file token")
    wait_for(lambda: len(server.requests) >= 2)
    assert f"HTTP {status} (check the credentials" in daemon.sink()["last_error"]
    (native.directory / "token").write_text("good\n")
    wait_for(lambda: server.accepted)
    daemon.stop()
    assert set(arrivals(server, stored(daemon.spool))) == {1}


@pytest.mark.parametrize("status", [400, 413, 429, 500])
def test_refused_profile_is_set_aside_and_can_be_resent(native, daemons, mock, status):
    """The server never takes the first interval, whole or in pieces."""

    def answer(request):
        poisoned = request.profile.start_ns - server.requests[0].profile.start_ns < 10**6
        return (status, '{"message": "duplicate label a"}', {}) if poisoned else None

    server = mock(answer)
    config = f"sinks: [{{type: pyroscope, url: '{server.url}', max_attempts: 2}}]"
    daemon = daemons.start(config=config)
    wait_for(lambda: len(server.accepted) >= 3)
    assert daemon.sink()["last_error"] == f"HTTP {status}: duplicate label a"
    daemon.stop()
    assert "pyroprof upload --sink pyroscope state/refused/pyroscope" in daemon.log
    refused = sorted((native.directory / "state/refused/pyroscope").glob("*.pb.gz"))
    reason = f"refused by sink pyroscope: HTTP {status}: duplicate label a"
    assert reason in pprof.load(refused[0]).comments
    server.answer = lambda _: None
    upload(native, "-c config.yaml --sink pyroscope state/refused/pyroscope")
    assert server.total_ns() == sum(interval.total_ns for interval in stored(daemon.spool))


def test_corrupt_spool_file_costs_only_itself(daemons, mock):
    server = mock(lambda _: (503, "", {}))
    daemon = daemons.start(f"--pyroscope {server.url}")
    daemon.wait_intervals(4)
    daemon.stop()
    victim = sorted(daemon.spool.glob("*.pb.gz"))[1]
    victim.write_bytes(victim.read_bytes()[:40])
    server.answer = lambda _: None
    daemons.start(f"--pyroscope {server.url}").stop()
    assert f"{victim.name}: the file is truncated" in daemon.log
    victim.unlink()
    assert set(arrivals(server, stored(daemon.spool))) == {1}


def test_quota_holds_through_20_kills_and_every_file_parses(native, daemons, mock):
    server = mock(lambda _: (503, "", {}))
    config = f"""{{spool: {{max_size: 256K}}, sinks: [{{type: pyroscope, url: "{server.url}"}},
        {{type: dir, path: out, max_size: 64K}}]}}"""
    spool, out = native.directory / "state/spool", native.directory / "out"
    pauses = random.Random(1)
    for _ in range(20):
        daemon = daemons.start("--interval 100ms", config)
        time.sleep(pauses.uniform(0.5, 0.8))
        daemon.kill()
        for directory, quota in (spool, 256), (out, 64):
            assert sum(path.stat().st_blocks for path in directory.glob("*.gz")) / 2 <= quota
            stored(directory)
    (spool / ".pyroprof-1-2.tmp").write_text("as a kill at the last moment leaves")
    daemon = daemons.start("--interval 100ms", config)
    wait_for(lambda: daemon.sink()["dropped_intervals"])
    daemon.stop()
    assert "raise spool.max_size" in daemon.log
    others = {path.name for path in [*spool.iterdir(), *out.iterdir()] if path.suffix != ".gz"}
    assert others == {"FORMAT", "dir.cursor", "dir.backup", "pyroscope.cursor", "pyroscope.backup"}
    assert stored(out)[-1].start_ns == stored(spool)[-1].start_ns


def test_age_rotates_what_was_delivered_and_spares_other_files(native, daemons):
    (native.directory / "out").mkdir()
    (native.directory / "out/mine.pb.gz").write_bytes(b"")
    config = "{spool: {keep: 2s}, sinks: [{type: dir, path: out, max_age: 1s}]}"
    daemon = daemons.start(config=config)
    daemon.wait_intervals(20)
    daemon.stop()
    (native.directory / "out/mine.pb.gz").unlink()
    for directory, seconds in (daemon.spool, 2), (native.directory / "out", 1):
        kept = sum(interval.duration_ns for interval in stored(directory)) / 1e9
        assert seconds - 0.01 <= kept < seconds + 0.5


def test_directory_that_is_carried_off_is_made_again(native, daemons):
    daemon = daemons.start("--dir out")
    daemon.wait_intervals(3)
    native.run("mv out carried")
    daemon.wait_intervals(3)
    daemon.stop()
    kept = [*stored(native.directory / "carried"), *stored(native.directory / "out")]
    assert {one.start_ns for one in kept} == {one.start_ns for one in stored(daemon.spool)}


def test_refused_directory_that_is_removed_is_made_again(native, daemons, mock):
    daemon = daemons.start(f"--pyroscope {mock(lambda _: (400, 'no', {})).url}")
    refused = native.directory / "state/refused/pyroscope"
    wait_for(lambda: list(refused.glob("*.pb.gz")))
    daemon.wait_intervals(1)
    refused.rename(native.directory / "carried")
    daemon.wait_intervals(3)
    daemon.stop()
    kept = [*stored(native.directory / "carried"), *stored(refused)]
    # Each further slice of an interval, as of its lost samples, is some nanoseconds later.
    assert {one.start_ns // 10**6 for one in kept} == {
        one.start_ns // 10**6 for one in stored(daemon.spool) if one.samples
    }


def test_sink_that_was_served_from_memory_gets_nothing_twice(daemons, mock):
    """A sink that was served from memory has its cursor past the spool's last file."""
    server = mock()
    daemon = daemons.start(f"--pyroscope {server.url}")
    daemon.wait_intervals(4)
    daemon.stop()
    max(daemon.spool.glob("*.pb.gz")).unlink()
    daemon = daemons.start(f"--pyroscope {server.url}")
    daemon.wait_intervals(2)
    daemon.stop()
    starts = [request.profile.start_ns for request in server.accepted]
    assert len(starts) == len(set(starts)) > 4


def test_interval_with_many_stacks_ends_early_and_loses_nothing(native):
    native.build("branches", "branches.c")
    options = "--source perf --no-lines --state-dir state --interval 1h -F 8000 --stack-size 8K"
    native.run(f"""(await 'grep "sampling at" log'; exec ./branches 6000 200) &
        pyroprof daemon {options} -p $! 2>log""")
    intervals = stored(native.directory / "state/archive")
    frames = sum(len(sample.frames) for sample in intervals[0].samples)
    assert len(intervals) == 2 and 20 * 2**20 < 4 * frames < 25 * 2**20
    assert total_ms(intervals, "branches") == pytest.approx(6000, rel=0.1)
    assert_no_gaps(intervals)


def test_full_disk_stops_no_delivery_and_loses_nothing(vm):
    vm.build("timed", "timed.c")
    result = vm.run(f"""{IN_GUEST}
        taskset -pc 0 $$ >&2  # the workload has a CPU to itself, so that its total tells of loss
        state_in_memory; ln -s $(mktemp -d /dev/shm/XXXX) out; start --interval 300ms --dir out
        taskset -c 1 ./timed shares 4000 & work=$!
        until pyroprof status --state-dir state | grep 'only in memory' >&2; do
            ln -f state/spool/*.pb.gz state/ || true  # so that removing them frees nothing
            cat /dev/zero >>state/ballast 2>/dev/null || true; done
        before=$(ls out/ | wc -l); sleep 2; test $(ls out/ | wc -l) -gt $before
        rm state/ballast; wait $work; stop; cp -r state/spool .; cp -rL out delivered""")
    assert "No space left on device" in result.err and "never reached" not in result.err
    delivered, used = stored(vm.directory / "delivered"), json.loads(result.out)["self"]
    assert total_ms(delivered, "timed") == pytest.approx(used, rel=0.05)
    assert_no_gaps(delivered)
    assert stored(vm.directory / "spool")[-1].start_ns == delivered[-1].start_ns


def test_clock_steps_lose_nothing(vm):
    vm.build("timed", "timed.c")
    result = vm.run(f"""{IN_GUEST}
        start --interval 500ms --dir out
        ./timed shares 5000 & work=$!
        for days in +400 -800 +400; do sleep 1.5; date -s "$days days" >/dev/null; done
        wait $work; stop""")
    intervals, used = stored(vm.directory / "out"), json.loads(result.out)["self"]
    starts = [interval.start_ns for interval in intervals]
    assert max(starts) - min(starts) > 799 * 86400e9
    assert starts == [interval.start_ns for interval in stored(vm.directory / "state/spool")]
    assert all(0 < interval.duration_ns < 10e9 for interval in intervals)
    assert total_ms(intervals, "timed") == pytest.approx(used, rel=0.05)


@pytest.mark.full
def test_files_that_nothing_runs_any_more_are_forgotten(native, daemons):
    """With no build id, each copy has its own extracted tables, which the daemon maps."""
    native.build("named", "named.c", "-Wl,--build-id=none")
    os.mkfifo(native.directory / "go")
    script = "read x <go; for i in $(seq 100); do cp named app$i; ./app$i 30; done; touch done"
    daemons.run_target("bash", "-c", f"{script}; exec sleep 999")
    daemon = daemons.start("--interval 1s")
    (native.directory / "go").write_text("\n")

    def mapped_tables():
        with open(f"/proc/{daemon.process.pid}/maps") as maps:
            return sum("(deleted)" in line for line in maps)

    wait_for((native.directory / "done").exists, 60)
    assert mapped_tables() > 100
    wait_for(lambda: mapped_tables() < 15, 90)
