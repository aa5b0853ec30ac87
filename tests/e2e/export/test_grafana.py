# SPDX-License-Identifier: Apache-2.0
"""Against a real Pyroscope, by what its query API returns, and a real Alloy."""

import json
import time

import goservice
import pprof
import pytest
from daemons import IN_GUEST, SERVICES, make_profile, spool_with, start_idle, stored, upload
from grafana import CPU, alloy, pyroscope
from manual import code_block, section
from releases import record_two_releases
from servers import wait_for
from stacks import MS, ms, under

needs_pyroscope = pytest.mark.outside("PYROSCOPE_BIN")
each_storage = pytest.mark.parametrize("storage", ["v1", "v2"])

ROUTES = {
    "push": "type: pyroscope",
    "ingest": "type: pyroscope, api: ingest",
    "otlp-http": "type: otlp",
    "otlp-grpc": "type: otlp, protocol: grpc",
}


def write_config(directory, url):
    sinks = (
        f"- {{{kind}, name: {route}, url: '{url}', labels: {{route: {route}}}}}\n"
        for route, kind in ROUTES.items()
    )
    (directory / "config.yaml").write_text("sinks:\n" + "".join(sinks))


@needs_pyroscope
@each_storage
def test_every_route_gives_the_shares_and_the_total(vm, guest, storage, record_property):
    vm.build("timed", "timed.c")
    write_config(vm.directory, f"http://{guest.HOST}:{guest.port_out}")
    with pyroscope(vm.directory, guest.port_out, storage) as server:
        result = vm.run(f"""{IN_GUEST} state_in_memory; start -c config.yaml -F 499 --interval 5s
            ./timed shares 8000; await_intervals 1
            until [ $(pyroprof status --state-dir state | grep -c 'backlog of 0') = 4 ]; do
                sleep 1; done
            stop; cp -r state/spool .""")
        assert "warning: sink" not in result.err
        used = json.loads(result.out)["self"]
        # Not by comm, which changes in the middle of an exec, before the service does.
        samples = [one for profile in stored(vm.directory / "spool") for one in profile.samples]
        spooled = ms(one for one in samples if one.labels.get("service_name") == "timed")
        for route in ROUTES:
            totals = server.totals(f'{{service_name="timed", route="{route}"}}')
            shares = [100 * totals[name] / totals["total"] for name in ("sixty", "thirty", "ten")]
            total = totals["total"] / MS
            record_property(route, f"{shares}, {total / used - 1:+.2%}, {total - spooled:+.2f} ms")
            assert shares == pytest.approx([60, 30, 10], abs=3)
            assert total == pytest.approx(used, rel=0.05)
            assert total == pytest.approx(spooled, abs=6 if "otlp" in route else 0.001)
        types = {entry["ID"] for entry in server.ask("ProfileTypes")["profileTypes"]}
        assert types == {CPU, "process_cpu:samples:count:cpu:nanoseconds"}


@needs_pyroscope
@each_storage
def test_pod_with_too_many_labels_arrives(native, storage):
    labels = {f"label_{number:02}": "x" for number in range(26)}
    labels |= {"service_name": "api", "pod": "p", "pod_uid": "u", "replicaset": "r", "image": "i"}
    builder = pprof.Builder(time_nanos=time.time_ns())
    builder.add(["main"], 1, 10**7, comm="app", **labels)
    builder.write(native.directory / "a.pb.gz")
    with pyroscope(native.directory, storage=storage) as server:
        write_config(native.directory, server.url)
        errors = upload(native, "-c config.yaml a.pb.gz").err
        assert errors.count("more labels than the server takes") == len(ROUTES)
        for route in ROUTES:
            name = '"k8s.{}.name"'.format if "otlp" in route else str
            kept = f'route="{route}", {name("pod")}="p", label_00="x"'
            assert server.totals(f"{{{kept}}}")["total"] == 10**7, route
            assert not server.totals(f'{{{kept}, {name("replicaset")}="r"}}')["total"], route


@needs_pyroscope
@each_storage
def test_profile_past_every_limit_arrives_whole(native, storage):
    """The profile passes the server's limits on samples, size, burst and depth. Ours are raised."""
    builder = pprof.Builder(time_nanos=time.time_ns())
    for number in range(17_000):
        builder.add(["main", f"{number:0150}"], 1, 10**7, service_name="large")
    builder.add([f"f{depth}" for depth in range(1500)], 1, 10**7, service_name="large")
    builder.write(native.directory / "a.pb.gz")
    with pyroscope(native.directory, storage=storage) as server:
        write_config(native.directory, server.url)
        limits = "max_samples: 99999, max_request_size: 64M, name:"
        native.run(f"sed -i 's/name:/{limits}/' config.yaml")
        upload(native, "-c config.yaml a.pb.gz")
        for route in ROUTES:
            totals = server.totals(f'{{route="{route}"}}')
            assert totals["total"] == 17_001 * 10**7, route
            assert totals["f1499"] == totals["[truncated]"] == 10**7 and not totals["f500"], route


@needs_pyroscope
@each_storage
def test_backlog_past_the_window_is_kept_and_arrives_with_shift_time(native, daemons, storage):
    spool_with(native, 10, cursor=1, services=SERVICES, age=7200)
    with pyroscope(native.directory, storage=storage) as server:
        daemon = start_idle(daemons, f"--pyroscope {server.url}")
        wait_for(lambda: not daemon.sink()["backlog_intervals"], 60)
        assert not daemon.sink()["dropped_intervals"] and not server.totals("{}")["total"]
        daemon.stop()
        for _ in range(2):
            upload(native, f"--pyroscope {server.url} --shift-time state/refused/pyroscope")
        assert server.totals('{service_name=~"s[0-9]+"}')["total"] == 10 * len(SERVICES) * 10**7


@needs_pyroscope
@each_storage
def test_service_over_its_quota_holds_up_no_other(native, storage):
    limits = {
        "distributor_usage_groups": {"greedy": '{service_name="s01"}'},
        "ingestion_limit": {"usage_groups": {"greedy": {"limit_reached": True}}},
    }
    overrides = native.directory / "overrides.yaml"
    overrides.write_text(json.dumps({"overrides": {"anonymous": limits}}))
    make_profile(native.directory / "a.pb.gz", stacks=300, services=SERVICES[:4])
    with pyroscope(native.directory, None, storage, {"runtime-config.file": overrides}) as server:
        write_config(native.directory, server.url)
        errors = upload(native, "-c config.yaml a.pb.gz", status=1).err
        assert errors.count("for usage group") == len(ROUTES) and "trying again" not in errors
        for route in ROUTES:
            assert server.totals(f'{{route="{route}"}}')["total"] == 3 * 300 * 10**7, route


HEAP_COLUMNS = [
    (f"{kind}_{what}", unit)
    for kind in ("alloc", "inuse")
    for what, unit in (("objects", "count"), ("space", "bytes"))
]


@needs_pyroscope
@each_storage
def test_throttled_and_resumed_uploads_count_each_column_once(native, storage):
    builder = pprof.Builder(HEAP_COLUMNS, 1, time_nanos=time.time_ns(), duration_nanos=10**9)
    builder.message.period_type.type = builder.string("space")
    for service in SERVICES[:10]:
        for number in range(60):
            stack = ["main", f"{number:0100}"]
            builder.add(stack, 1, 20, 300, 4000, service_name=service, __name__="memory")
    builder.write(native.directory / "a.pb.gz")
    limits = {
        "distributor.ingestion-rate-limit-mb": 0.04,
        "distributor.ingestion-burst-size-mb": 0.02,
    }
    with pyroscope(native.directory, None, storage, limits) as server:
        write_config(native.directory, server.url)
        for route in ROUTES:
            result = native.run(f"""
                send="pyroprof upload --state-dir state -c config.yaml --sink {route} a.pb.gz"
                if timeout -s INT 1 $send; then exit 1; fi; $send""")
            assert "rate limit" in result.err, route
            name = "space" if "otlp" in route else "memory"
            for (column, unit), each in zip(HEAP_COLUMNS, (1, 20, 300, 4000), strict=True):
                totals = server.totals(
                    f'{{route="{route}"}}', f"{name}:{column}:{unit}:space:bytes"
                )
                assert totals["total"] == 600 * each, (route, column)


@needs_pyroscope
def test_block_and_mutex_stay_apart_over_otlp(native):
    for name, delay in ("block", 700), ("mutex", 50):
        types = [("contentions", "count"), ("delay", "nanoseconds")]
        builder = pprof.Builder(types, 1, time_nanos=time.time_ns())
        builder.message.period_type.CopyFrom(builder.message.sample_type[0])
        builder.add(["main"], 1, delay, service_name="api", __name__=name)
        builder.write(native.directory / f"{name}.pb.gz")
    with pyroscope(native.directory) as server:
        upload(native, f"--otlp {server.url} block.pb.gz mutex.pb.gz")
        for name, delay in ("contentions", 700), ("mutex", 50):
            assert server.totals("{}", f"{name}:delay:nanoseconds:{name}:count")["total"] == delay


@needs_pyroscope
@pytest.mark.parametrize("route", ROUTES)
def test_old_profile_is_refused_at_once_with_the_servers_reason(native, route):
    make_profile(native.directory / "a.pb.gz", age=7200)
    with pyroscope(native.directory) as server:
        write_config(native.directory, server.url)
        errors = upload(native, f"-c config.yaml --sink {route} a.pb.gz", status=1).err
    assert "outside of ingestion window" in errors and "(pass --shift-time)" in errors
    assert "trying again" not in errors


@needs_pyroscope
def test_week_old_appliance_profiles_arrive_with_shift_time(vm, native):
    record_two_releases(vm)
    native.run("pyroprof symbolize -d debug carried/v2")
    expected = sum(ms(under(one, "parse")) for one in stored(vm.directory / "carried/v2"))
    with pyroscope(native.directory) as server:
        upload(native, f"--pyroscope {server.url} carried/v2", status=1)
        for _ in range(2):
            upload(native, f"--pyroscope {server.url} --shift-time carried/v2")
        assert server.totals('{service_name="appliance"}')["parse"] / MS == pytest.approx(expected)
    assert expected > 1000


@pytest.mark.outside("ALLOY_BIN")
@pytest.mark.manual
def test_alloy_discovers_and_scrapes_with_the_documented_config(native, daemons, mock):
    server, daemon = mock(), daemons.start("--listen 0")
    wait_for(lambda: daemon.status()["samples"])
    config = code_block(section("reference/daemon", "Pull endpoint"), "alloy")
    config = config.replace("http://localhost:4041", daemon.url)
    with alloy(native.directory, config.replace("http://localhost:4040", server.url)):
        wait_for(lambda: server.accepted, 90)
    request = server.accepted[0]
    assert (request.labels["__name__"], request.labels["service_name"]) == ("process_cpu", "timed")
    assert request.profile.duration_ns == pytest.approx(14e9, rel=0.02)
    assert ms(under(request.profile, "ten")) == pytest.approx(1400, rel=0.15)


GRAFANA_IDS = {
    ("heap", "alloc_objects"): "memory:alloc_objects:count:space:bytes",
    ("heap", "alloc_space"): "memory:alloc_space:bytes:space:bytes",
    ("heap", "inuse_objects"): "memory:inuse_objects:count:space:bytes",
    ("heap", "inuse_space"): "memory:inuse_space:bytes:space:bytes",
    ("block", "contentions"): "block:contentions:count:contentions:count",
    ("block", "delay"): "block:delay:nanoseconds:contentions:count",
    ("mutex", "contentions"): "mutex:contentions:count:contentions:count",
    ("mutex", "delay"): "mutex:delay:nanoseconds:contentions:count",
    ("goroutine", "goroutine"): "goroutine:goroutine:count:goroutine:count",
}


@needs_pyroscope
def test_go_service_has_all_ten_types_under_the_ids_that_grafana_knows(vm, guest, record_property):
    goservice.build(vm)
    write_config(vm.directory, f"http://{guest.HOST}:{guest.port_out}")
    with (vm.directory / "config.yaml").open("a") as config:
        endpoint = f"url: 'http://{goservice.ADDRESS}', labels: {{service_name: goservice}}"
        config.write(f"scrape_configs: [{{{endpoint}, godeltaprof: true}}]\n")
    with pyroscope(vm.directory, guest.port_out) as server:
        result = vm.run(f"""{IN_GUEST} {goservice.IN_SHELL} state_in_memory; serve
            start -c config.yaml -t cpu,block,runqueue,faults --interval 15s -p $!
            work_once; await_intervals 2
            until [ $(pyroprof status --state-dir state | grep -c 'backlog of 0') = 4 ]; do
                sleep 1; done
            stop; cp -r state/spool .""")
        assert "warning: sink" not in result.err
        types = {entry["ID"] for entry in server.ask("ProfileTypes")["profileTypes"]}
        record_property("types", sorted(types))
        ours = {
            "faults:faults:count:faults:count",
            "runqueue:runqueue:nanoseconds:runqueue:nanoseconds",
        }
        assert types >= {CPU, *GRAFANA_IDS.values(), *ours}
        expected = dict(goservice.WORK)
        expected["block", "main.awaitChannel", "delay"] = json.loads(result.out)["block"]
        expected["mutex", "main.holdMutex", "delay"] = json.loads(result.out)["mutex"]
        for route in ("push", "ingest"):
            selector = f'{{service_name="goservice", route="{route}"}}'
            assert server.totals(selector)["main.compute"] / MS == pytest.approx(500, rel=0.3)
            for (name, function, column), value in expected.items():
                type_id = GRAFANA_IDS[name, column]
                if route == "ingest" and name == "goroutine":
                    type_id = type_id.replace("goroutine", "goroutines", 1)
                # Pyroscope's flame graph sums a gauge over all the profiles that report it.
                shown = sum(
                    bool(under(one, function)) for one in stored(vm.directory / "spool", name)
                )
                value *= shown if column in goservice.LEVELS else 1
                found = server.totals(selector, type_id)[function]
                assert found == pytest.approx(value, rel=0.05 * (column == "delay")), (
                    route,
                    column,
                )
