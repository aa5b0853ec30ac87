# SPDX-License-Identifier: Apache-2.0
"""Acknowledged data is not sent again, no loss is silent, and files are private."""

import json
import os
import shutil
import stat
import time
import urllib.request
from collections import Counter

import pprof
import pytest
from daemons import IN_GUEST, SERVICES, make_profile, spool_with, start_idle, stored, upload
from images import own_guest
from machines import ROOT
from servers import Receiver, wait_for

FIXTURE = ROOT / "tests/fixtures/state-v1"
TOO_OLD = 400, '{"message": "profile is outside of ingestion window"}', {}


def arrived(server):
    return Counter(request.labels["service_name"] for request in server.accepted)


def failing_one(name):
    """A slow server, which is sent several series at a time, and fails one while `failing`."""

    def answer(request):
        time.sleep(0.3)
        return (503, "", {}) if answer.failing and request.labels["service_name"] == name else None

    answer.failing = True
    return answer


def test_resumed_upload_repeats_nothing_that_was_taken_beside_a_failure(native, mock):
    server = mock(failing_one("s01"))
    make_profile(native.directory / "a.pb.gz", services=SERVICES, duration_nanos=10**9)
    upload(native, f"--pyroscope {server.url} --retry-for 100ms a.pb.gz", status=1)
    assert len(server.accepted) > 5
    server.answer.failing = False
    upload(native, f"--pyroscope {server.url} a.pb.gz")
    assert arrived(server) == Counter(SERVICES)


@pytest.mark.parametrize("event", ["reload", "restart", "rename"])
def test_change_during_a_retry_repeats_nothing(native, daemons, mock, event):
    server = mock(failing_one("s01"))
    spool_with(native, 1, cursor=1, services=SERVICES, duration_nanos=10**9)
    config = f"sinks: [{{type: pyroscope, url: '{server.url}'}}]"
    daemon = start_idle(daemons, config=config)
    wait_for(lambda: daemon.sink()["failed_requests"])
    assert len(server.accepted) > 5
    if event == "restart":
        daemon.stop()
        daemon = start_idle(daemons, config=config)
    else:
        name = "name: main, " * (event == "rename")
        (native.directory / "config.yaml").write_text(config.replace("url:", f"{name}url:"))
        daemon.reload()
    server.answer.failing = False
    wait_for(lambda: not daemon.status()["sinks"][0]["backlog_intervals"])
    assert arrived(server) == Counter(SERVICES)


def test_naming_a_sink_keeps_its_backlog(native, daemons, mock):
    server = mock()
    spool_with(native, 5, cursor=3)
    daemon = start_idle(daemons, config=f"sinks: [{{type: pyroscope, name: a, url: {server.url}}}]")
    daemon.stop()
    assert arrived(server) == {"api": 3} and "sink a goes on from where pyroscope" in daemon.log


@pytest.mark.parametrize("cursor", ["", None], ids=["empty", "missing"])
def test_lost_cursor_neither_resends_nor_skips_in_silence(native, daemons, mock, cursor):
    server = mock()
    spool_with(native, 5, cursor)
    daemon = start_idle(daemons, f"--pyroscope {server.url}")
    daemon.stop()
    assert not server.requests and "warning: sink pyroscope has lost its position" in daemon.log
    upload(native, f"--pyroscope {server.url} state/refused/pyroscope")
    assert arrived(server) == {"api": 5}


def test_backlog_past_the_servers_window_stays_until_the_quota(native, daemons, mock):
    """The backlog takes 40% of the quota, and as much again once it is set aside as refused."""
    server = mock(lambda _: TOO_OLD)
    spool_with(native, 100, cursor=1, services=SERVICES)
    config = f"{{spool: {{max_size: %dK}}, sinks: [{{type: pyroscope, url: '{server.url}'}}]}}"
    daemon = start_idle(daemons, config=config % 1000)
    wait_for(lambda: daemon.sink()["refused_requests"] == 100)
    refused = native.directory / "state/refused/pyroscope"
    assert sum(one.total_ns for one in stored(refused)) == 100 * len(SERVICES) * 10**7
    assert not daemon.sink()["dropped_intervals"] and "dropped" not in daemon.log

    (native.directory / "config.yaml").write_text(config % 256)
    daemon.reload()
    daemon.wait_intervals(2)
    dropped = daemon.sink()["dropped_intervals"]
    assert dropped == 100 - len(stored(refused)) > 35
    assert f"dropped {dropped} undelivered profiles" in daemon.log


def add_up(totals, service, profile):
    for sample in profile.samples:
        for column, value in sample.values.items():
            totals[f"{service or sample.labels['service_name']} {column}"] += value


def test_state_of_the_first_release_is_delivered_whole_and_once(
    native, daemons, mock, receiver_program, monkeypatch
):
    """Release 0.1.0 wrote the state. A failing server stopped each sink and two uploads partway.

    A journal belongs to its URL, so the mock is reached as that URL's proxy.
    """
    state = shutil.copytree(ROOT / "tests/fixtures/state-0.1.0", native.directory / "state")
    acknowledged = json.loads((state / "acknowledged.json").read_text())
    had, whole = {tenant: Counter(totals) for tenant, totals in acknowledged.items()}, Counter()
    for profile in stored(state / "spool") + stored(state / "spool", "heap"):
        add_up(whole, None, profile)
    server = mock()
    monkeypatch.setenv("PROXY", server.url)
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    upload(native, "-c state/config.yaml --sink pyroscope --tenant carried state/archive")
    upload(native, "-c state/config.yaml --sink pyroscope state/refused/pyroscope")
    daemon = start_idle(daemons, "-c state/config.yaml")
    wait_for(lambda: not any(sink["backlog_intervals"] for sink in daemon.status()["sinks"]))
    daemon.stop()

    with Receiver(receiver_program, native.directory) as receiver:
        for request in server.requests:
            tenant = request.headers["X-Scope-OrgID"]
            if tenant != "otlp":
                add_up(had[tenant], request.labels["service_name"], request.profile)
                continue
            url = f"http://127.0.0.1:{receiver.ports['http']}/v1development/profiles"
            headers = {"Content-Type": request.headers["Content-Type"]}
            urllib.request.urlopen(urllib.request.Request(url, request.body, headers)).close()
        for profile in receiver.profiles():
            key = f"{profile['resource']['service.name']} {profile['type'][0]}"
            had["otlp"][key] += sum(sample["values"][0] for sample in profile["samples"])
    for tenant, totals in had.items():
        columns = [key for key in whole if tenant != "otlp" or not key.endswith(" cpu")]
        assert {key: totals[key] for key in columns} == {key: whole[key] for key in columns}, tenant
        assert sum(acknowledged[tenant].values()) < totals.total()
    archived = Counter()
    for profile in stored(state / "archive") + stored(state / "archive", "heap"):
        add_up(archived, None, profile)
    assert {key: archived[key] for key in whole} == whole


@pytest.mark.full
def test_columns_of_other_types_keep_up_with_a_server_that_takes_half_a_second(native, mock):
    """One at a time, these 18 requests would take 9 s, and an interval has six such types."""
    server = mock(lambda _: time.sleep(0.5))
    types = [("contentions", "count"), ("delay", "nanoseconds")]
    builder = pprof.Builder(types, 1, time_nanos=time.time_ns(), duration_nanos=15 * 10**9)
    for service in SERVICES[:9]:
        builder.add(["main"], 1, 1000, service_name=service, __name__="block")
    builder.write(native.directory / "a.pb.gz")
    upload(native, f"--otlp {server.url} a.pb.gz")
    assert len(server.accepted) == 18 and server.requests[-1].time - server.requests[0].time < 2.5


def test_cancelled_request_is_retried(native, mock):
    server = mock(lambda _: (499, "context canceled", {}) if len(server.requests) < 2 else None)
    make_profile(native.directory / "a.pb.gz")
    upload(native, f"--pyroscope {server.url} a.pb.gz")
    assert [request.status for request in server.requests] == [499, 200]


def test_daemon_that_can_start_no_thread_carries_on(native, daemons, mock):
    """With no new threads, the daemon must still deliver, and must refuse a second sink."""
    server = mock(failing_one("s00"))
    spool_with(native, 1, cursor=1, services=SERVICES[:6], duration_nanos=10**9)
    native.build("no_threads.so", "no_threads.c", "-shared -fPIC")
    daemons.run_target("sleep", "600")
    daemon = daemons.start(f"--pyroscope {server.url}", "", LD_PRELOAD="./no_threads.so")
    (native.directory / "no-threads").touch()
    server.answer.failing = False
    wait_for(lambda: not daemon.sink()["backlog_intervals"])
    (native.directory / "config.yaml").write_text("sinks: [{type: dir, path: second}]")
    daemon.reload()
    assert "the old config stays in force" in daemon.log
    daemon.wait_intervals(2)
    daemon.stop()
    assert arrived(server) == Counter(SERVICES[:6]) and "cannot start a" in daemon.log


def open_to_others(root):
    return [path for path in root.rglob("*") if path.stat().st_mode & stat.S_IRWXO]


def test_profiles_are_private_old_ones_too(native, daemons, mock):
    shutil.copytree(FIXTURE, native.directory / "state", ignore=shutil.ignore_patterns("expected*"))
    shutil.move(native.directory / "state/config.yaml", native.directory / "old.yaml")
    native.run(
        "chmod -R a+rX state; mkdir -m 755 out; cp -p state/archive/*.gz out; echo >out/mine"
    )
    mask = os.umask(0)
    try:
        daemon = daemons.start(f"--dir out --pyroscope {mock(lambda _: (400, '', {})).url}")
    finally:
        os.umask(mask)
    daemon.wait_intervals(3)
    state = native.directory / "state"
    assert not [path for path in open_to_others(state) if path.parent == state]
    assert not [
        path
        for path in open_to_others(state)
        if path.suffix == ".gz" and "archive" not in path.parts
    ]
    assert [path.name for path in open_to_others(native.directory / "out")] == ["mine"]


@pytest.mark.full
def test_group_members_read_and_a_frozen_disk_stops_no_answer(native):
    """The guest has the group, and a state directory on a file system that can be frozen."""
    notes = native.directory / "watchdog.py"
    notes.write_text("""import socket, time
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); listener.bind("/run/notify")
while True:
    if b"WATCHDOG=1" in listener.recv(99): print(time.monotonic(), flush=True)""")
    with own_guest(native.directory) as vm:
        result = vm.run(f"""{IN_GUEST} echo pyroprof:x:987: >>/etc/group; modprobe -a loop ext4
            cp $(command -v pyroprof) /tmp; truncate -s 64M /tmp/disk; mkfs.ext4 -q /tmp/disk
            /usr/bin/python3 watchdog.py >/tmp/fed & until [ -e /run/notify ]; do sleep 0.2; done
            mkdir /tmp/state; mount -o loop /tmp/disk /tmp/state; chmod 700 /tmp/state; cd /tmp
            NOTIFY_SOCKET=/run/notify WATCHDOG_USEC=2000000 start --interval 1s
            as() {{ setpriv --reuid 1234 --regid 1234 $1 ./pyroprof ${{@:2}} --state-dir state; }}
            for command in status report; do
                as --groups=987 $command >/dev/null; if as --clear-groups $command; then exit 1; fi
            done
            fsfreeze -f state; before=$(wc -l <fed); sleep 7; kill -HUP $daemon; sleep 1
            timeout 5 ./pyroprof status --state-dir state; echo fed $(($(wc -l <fed) - before))
            fsfreeze -u state; stop; kill %1""")
    assert "has not answered" in result.out and "reloaded" in result.err
    assert int(result.out.split()[-1]) >= 6
