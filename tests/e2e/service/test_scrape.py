# SPDX-License-Identifier: Apache-2.0
"""Go services' own profiles, through the sidecar, and the pull endpoint's other types."""

import gzip
import json
import re
import socket
import urllib.request

import goservice
import pprof
import pytest
from daemons import IN_GUEST, stored
from goservice import LEVELS, WORK, GoService, endpoint
from nodes import Node
from servers import Receiver, http_reply, raw_server, wait_for
from stacks import under

PACE = "--interval 500ms"


def total(profiles, function, column):
    chosen = profiles[-1:] if column in LEVELS else profiles
    return sum(one.values[column] for profile in chosen for one in under(profile, function))


def work(daemon, service):
    daemon.wait_intervals(2)
    times = service.work()
    daemon.wait_intervals(3)
    return times


@pytest.mark.parametrize("godeltaprof", [pytest.param("true", marks=pytest.mark.full), "false"])
def test_values_match_the_service_across_its_restart(daemons, godeltaprof):
    service = GoService(daemons.shell)
    config = "scrape_configs:\n" + endpoint(service.url, more=f"godeltaprof: {godeltaprof}")
    with service:
        daemon = daemons.start(config=config, pace=PACE)
        times = [work(daemon, service), work(daemon, service)]
    wait_for(lambda: "cannot scrape" in daemon.log)
    with service:
        times.append(service.work())
        daemon.wait_intervals(3)
        assert [scrape["error"] for scrape in daemon.status()["scrapes"]] == [None] * 4
        daemon.stop()
    for (name, function, column), each in WORK.items():
        expected = each if column in LEVELS else 3 * each
        assert total(stored(daemon.spool, name), function, column) == expected, column
    for name, function in (("block", "main.awaitChannel"), ("mutex", "main.holdMutex")):
        waited = sum(one[name] for one in times)
        assert total(stored(daemon.spool, name), function, "delay") == pytest.approx(
            waited, rel=0.05
        )
    labels = stored(daemon.spool, "heap")[-1].samples[0].labels
    assert (labels["service_name"], labels["source"], labels["__name__"]) == (
        "shop",
        "scrape",
        "memory",
    )


RULES = """relabel_configs:
- {{target_label: __address__, replacement: '{address}'}}
- {{target_label: __scrape_types__, replacement: 'cpu, goroutine'}}
- {{target_label: team, replacement: blue}}
"""
CONFIG = """scrape_configs:
- url: http://{address}
  labels: {{service_name: goservice, team: blue}}
  types: [cpu, goroutine]
"""


@pytest.mark.parametrize(
    "config", [pytest.param(RULES, marks=pytest.mark.full), CONFIG], ids=["rule", "config"]
)
def test_local_service_has_its_cpu_sampled_and_not_scraped(daemons, config):
    with GoService(daemons.shell) as service:
        daemons.target = service.process.pid
        daemon = daemons.start(config=config.format(address=service.address), pace=f"-F 499 {PACE}")
        before = service.cpu_ns()
        service.work()
        used = service.cpu_ns() - before
        daemon.wait_intervals(2)
        assert [scrape["type"] for scrape in daemon.status()["scrapes"]] == ["goroutine"]
        daemon.stop()
    for name, source in (("cpu", "perf"), ("goroutine", "scrape")):
        samples = [one for each in stored(daemon.spool, name) for one in each.samples]
        samples = [one for one in samples if one.names != ["[lost]"]]  # these have no service
        assert {(one.labels["source"], one.labels["team"]) for one in samples} == {(source, "blue")}
    spent = sum(profile.total_ns for profile in stored(daemon.spool))
    assert spent == pytest.approx(used, rel=0.1, abs=30e6) and not stored(daemon.spool, "heap")


def test_scraped_cpu_covers_whole_intervals_and_keeps_its_labels(daemons):
    """The endpoint says that one CPU was busy all the time."""
    builder = pprof.Builder().add(["serve"], 50, 5 * 10**8, route="/cart", service_name="forged")
    for number in range(500):
        builder.add(["rest"], 1, 10**6, user=f"u{number}")
    with raw_server(http_reply(builder.message.SerializeToString())) as url:
        config = "scrape_configs:\n" + endpoint(url, more="types: [cpu]")
        daemon = daemons.start(config=config, pace=PACE)
        daemon.wait_intervals(6)
        profiles = stored(daemon.spool)[2:]
    samples = [one for each in profiles for one in each.samples if one.labels["source"] == "scrape"]
    covered = sum(profile.duration_ns for profile in profiles)
    assert sum(one.ns for one in samples) == pytest.approx(covered, rel=0.05)
    served = [one.labels for one in samples if "serve" in one.names]
    assert {(labels["service_name"], labels["route"]) for labels in served} == {("shop", "/cart")}
    assert len({one.labels.get("user") for one in samples}) == 250
    assert "over 250 sets of request labels" in daemon.log


@pytest.mark.full
def test_gos_reason_for_refusing_is_shown(daemons):
    with GoService(daemons.shell) as service:
        host, port = service.address.split(":")
        with socket.create_connection((host, port)) as rival:
            rival.sendall(b"GET /debug/pprof/profile?seconds=60 HTTP/1.1\r\nHost: x\r\n\r\n")
            config = "scrape_configs:\n" + endpoint(service.url, more="types: [cpu]")
            daemon = daemons.start(config=config)
            wait_for(lambda: "cannot scrape" in daemon.log)
    assert "HTTP 500: Could not enable CPU profiling: cpu profiling already in use" in daemon.log


def test_pod_annotations_choose_what_is_scraped_and_the_module_keeps_the_rest(vm):
    """The server joins its pod once it listens, since the module stands in for a failed scrape."""
    node = Node(vm)
    goservice.build(vm)
    notes = {
        "godeltaprof_block_scrape": "true",
        "godeltaprof_block_port": "6060",
        "memory_scrape": "true",
        "memory_port_name": "debug",
        "goroutine_scrape": "true",
        "goroutine_port": "6060@elsewhere",
    }
    discovered = {f"annotation_profiles_grafana_com_{key}": value for key, value in notes.items()}
    discovered |= {"ip": "127.0.0.1", "port_named_debug": "6060", "port_container_6060": "server"}
    server, proxy = (
        node.pod("shop", "server", **discovered),
        node.pod("shop", "proxy", **discovered),
    )
    script = f"""{goservice.IN_SHELL} work {proxy} 300; mkdir -p /sys/fs/cgroup{server}
        serve; echo $! >/sys/fs/cgroup{server}/cgroup.procs; work_once
        until ls state/spool/*.heap.pb.gz >/dev/null 2>&1; do sleep 1; done
        work_once; await_intervals 3"""
    node.run(script, "profile_types: [cpu, block, faults]")
    assert node.targets()[server]["scrapes"] == {
        "block": f"http://{goservice.ADDRESS}/debug/pprof/delta_block",
        "heap": f"http://{goservice.ADDRESS}/debug/pprof/allocs",
    }
    assert not node.targets()[proxy]["scrapes"]
    spool = vm.directory / "spool"
    for name, source in (("block", "scrape"), ("heap", "scrape"), ("faults", "module")):
        samples = [one for profile in stored(spool, name) for one in profile.samples]
        ours = [one for one in samples if one.labels.get("container") == "server"]
        assert {(one.labels["source"], one.labels["namespace"]) for one in ours} == {
            (source, "shop")
        }
    assert total(stored(spool, "block"), "main.awaitChannel", "contentions") == 2
    assert total(stored(spool, "heap"), "main.allocate", "inuse_objects") == 50


ENDPOINT = """import http.server, itertools, os
numbers = itertools.count(1)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503 if os.path.exists("/tmp/down") else 200); self.end_headers()
        self.wfile.write(open(f"{next(numbers)}.pb.gz", "rb").read()); print(flush=True)
server = http.server.HTTPServer(("127.0.0.1", 6061), Handler); print(flush=True)
server.serve_forever()"""


def test_waits_are_sampled_while_their_endpoint_fails(vm):
    """The endpoint counts a wait for each request. It refuses while the file `down` exists."""
    (vm.directory / "endpoint.py").write_text(ENDPOINT)
    for number in range(1, 200):
        builder = pprof.Builder(types=[("contentions", "count"), ("delay", "nanoseconds")])
        builder.add(["scraped"], number, number).write(vm.directory / f"{number}.pb.gz")
    config = endpoint("http://127.0.0.1:6061", "sleeper", "types: [block]")
    (vm.directory / "config.yaml").write_text(f"scrape_configs:\n{config}")
    vm.run(f"""{IN_GUEST} state_in_memory; cp /usr/bin/sleep /tmp/sleeper
        /usr/bin/python3 endpoint.py >/tmp/asked & server=$!
        asked() {{ n=$(($(wc -l </tmp/asked) + $1))
            until [ $(wc -l </tmp/asked) -ge $n ]; do sleep 0.3; done; }}
        until [ -s /tmp/asked ]; do sleep 0.3; done; /tmp/sleeper 600 & sleeper=$!
        start -c config.yaml -t cpu,block --interval 3s -p $sleeper
        asked 3; touch /tmp/down; asked 3; rm /tmp/down; asked 3
        stop; kill $server $sleeper; cp -r state/spool .""")
    profiles = stored(vm.directory / "spool", "block")
    sources = [{one.labels["source"] for one in each.samples} for each in profiles]
    assert all(len(found) == 1 for found in sources)
    assert re.fullmatch("m+s+m{4}s+", "".join(found.pop()[0] for found in sources))
    assert len(profiles) >= len(stored(vm.directory / "spool")) - 1
    for profile in profiles[1:-1]:
        counted = sum(one.values["contentions"] for one in under(profile, "scraped"))
        slept = sum(one.values["delay"] for one in profile.samples)
        assert counted == 1 or slept == pytest.approx(profile.duration_ns, rel=0.2)
        assert not any("__endpoint__" in one.labels for one in profile.samples)


def test_bad_endpoints_cost_only_themselves(daemons):
    cpu = pprof.Builder().add(["main"], 1, 1).message.SerializeToString()
    replies = {
        "hangs": (b"", "Timeout"),
        "short": (http_reply(b"abc", 1000), "partial"),
        "claims": (http_reply(b"abc", 10**12), "over the limit"),
        "endless": (http_reply(bytes(20 << 20), 0), "over the limit"),
        "bomb": (http_reply(gzip.compress(bytes(200 << 20), 1)), "over the limit"),
        "garbage": (http_reply(b"<html>hello"), "no goroutine profile"),
        "other": (http_reply(cpu), "no goroutine profile"),
        "moved": (http_reply(b"", status="302 Found\r\nLocation: /elsewhere"), "HTTP 302"),
    }
    servers = {name: raw_server(reply) for name, (reply, _) in replies.items()}
    urls = {name: server.__enter__() for name, server in servers.items()}
    config = "".join(endpoint(url, name, "types: [goroutine]") for name, url in urls.items())
    with GoService(daemons.shell) as service:
        service.work()
        config += endpoint(service.url, more="types: [goroutine]")
        daemon = daemons.start(config="scrape_configs:\n" + config, pace="--interval 1s")
        wait_for(lambda: "Timeout" in daemon.log, 40)
        daemon.wait_intervals(1)
        errors = [scrape["error"] for scrape in daemon.status()["scrapes"]]
        daemon.stop()
    for server in servers.values():
        server.__exit__(None, None, None)
    for error, (_, expected) in zip(errors, replies.values(), strict=False):
        assert expected in error
    profiles = stored(daemon.spool, "goroutine")
    assert errors[-1] is None and len(profiles) >= len(stored(daemon.spool)) - 2 >= 8
    assert {total([profile], "main.parked", "goroutine") for profile in profiles} == {7}
    assert {one.labels["service_name"] for each in profiles for one in each.samples} == {"shop"}


def test_types_reach_each_sink_and_the_pull_endpoint(daemons, mock, receiver_program):
    def pull(route):
        with urllib.request.urlopen(f"{daemon.url}/debug/pprof/{route}") as reply:
            return pprof.parse(reply.read())

    def allocated(route):
        return [
            total([pull(route)], "main.allocate", f"{kind}_objects") for kind in ("alloc", "inuse")
        ]

    server = mock()
    with (
        GoService(daemons.shell) as service,
        Receiver(receiver_program, daemons.shell.directory) as receiver,
    ):
        options = f"--listen 0 --dir out --pyroscope {server.url} {receiver.flags('grpc')}"
        daemon = daemons.start(options, "scrape_configs:\n" + endpoint(service.url), PACE)
        work(daemon, service)
        assert allocated("allocs") == allocated("delta_heap?service=shop") == [100, 25]
        before = {one.frames[-1].address for one in under(pull("heap"), "main.allocate")}
        work(daemon, service)
        assert (
            allocated("allocs?service=shop") == [200, 50] and not pull("allocs?service=x").samples
        )
        assert allocated("delta_heap") == [100, 50] and allocated("allocs?seconds=1") == [0, 50]
        after = pull("allocs")
        assert {one.frames[-1].address for one in under(after, "main.allocate")} == before
        addresses = [location.address for location in after.message.location]
        assert len(set(addresses)) == len(addresses)
        assert total([pull("goroutine")], "main.parked", "goroutine") == 14
        assert not pull("runqueue").samples
        daemon.stop()
        received = json.dumps(receiver.profiles())
    names = {request.labels["__name__"] for request in server.requests}
    assert names == {"process_cpu", "memory", "block", "mutex", "goroutine"}
    assert all(
        word in received for word in ("inuse_space", "delay", "pyroprof.type", "main.parked")
    )
    daemons.shell.run("pyroprof report -t heap -o heap.pb.gz out; pyroprof report -o cpu.pb.gz out")
    merged, files = daemons.shell.load("heap.pb.gz"), stored(daemon.directory / "out", "heap")
    mean = sum(total([one], "main.allocate", "inuse_space") for one in files) / len(files)
    assert total([merged], "main.allocate", "alloc_objects") == 200
    assert total([merged], "main.allocate", "inuse_space") == pytest.approx(mean, abs=2)
    assert daemons.shell.load("cpu.pb.gz").total_ns > 0


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            "profile_types: [cpu, disk]",
            "takes cpu, block, mutex, runqueue, faults, heap, goroutine, wall, exceptions, alloc, "
            "not 'disk'",
        ),
        ("scrape_configs: [{url: 'http://127.0.0.1:1'}]", "needs the label service_name"),
        ("scrape_configs: [{labels: {service_name: x}}]", "needs a url"),
        ("scrape_configs: [{types: [faults]}]", "not 'faults'"),
        (
            "relabel_configs: [{target_label: __profile_types__, replacement: heap}]",
            "among profile_types",
        ),
    ],
)
def test_bad_config_is_explained(native, config, message):
    (native.directory / "config.yaml").write_text(config)
    error = native.run("pyroprof daemon --check -c config.yaml --state-dir state", status=1).err
    assert "line 1" in error and message in error
