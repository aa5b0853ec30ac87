# SPDX-License-Identifier: Apache-2.0
"""Several series in one request: what each server stores must not depend on it."""

from collections import Counter

import pprof
import pytest
from daemons import make_replicas, upload
from grafana import pyroscope

PODS = {f"{service}-{pod}": pod * 3 * 10**7 for service in ("web", "api") for pod in range(1, 6)}


def by_pod(requests):
    totals = Counter()
    for request in requests:
        for sample in request.profile.samples:
            assert not request.labels.keys() & sample.labels.keys()
            totals[(request.labels | sample.labels)["pod"]] += sample.ns
    return totals


def write_sink(native, settings):
    (native.directory / "config.yaml").write_text(f"sinks: [{{{settings}}}]")


def test_replicas_of_a_service_share_a_push(native, mock):
    server = mock()
    make_replicas(native.directory / "a.pb.gz")
    upload(native, f"--pyroscope {server.url} a.pb.gz")
    assert [(r.labels["service_name"], r.labels["namespace"]) for r in server.accepted] == [
        ("web", "shop"),
        ("api", "shop"),
    ]
    assert by_pod(server.accepted) == PODS


@pytest.mark.parametrize("label", ["service_git_ref", "namespace"])
def test_label_that_pyroscope_reads_from_the_request_stays_there(native, mock, label):
    server = mock()
    make_replicas(native.directory / "a.pb.gz", **{label: "canary"})
    upload(native, f"--pyroscope {server.url} a.pb.gz")
    (canary,) = [r for r in server.accepted if r.labels.get(label) == "canary"]
    assert canary.labels["pod"] == "web-2" and by_pod(server.accepted) == PODS


def test_function_and_label_of_one_name_share_a_string(native, mock):
    """Pyroscope finds span_id by its text, and would otherwise make a series of each span."""
    server = mock()
    builder = pprof.Builder().add(["span_id"], 1, 10**7, span_id="00000000000000a1")
    builder.write(native.directory / "a.pb.gz")
    upload(native, f"--pyroscope {server.url} a.pb.gz")
    assert server.accepted[0].profile.strings.count("span_id") == 1


def test_setting_gives_each_series_a_push(native, mock):
    server = mock()
    make_replicas(native.directory / "a.pb.gz")
    write_sink(native, f"type: pyroscope, url: '{server.url}', series_per_request: 1")
    upload(native, "-c config.yaml a.pb.gz")
    assert [request.labels["pod"] for request in server.accepted] == list(PODS)


def test_refused_pod_holds_back_no_replica(native, mock):
    def refuse(request):
        return (400, "invalid label", {}) if "web-2" in by_pod([request]) else None

    server = mock(refuse)
    make_replicas(native.directory / "a.pb.gz")
    upload(native, f"--pyroscope {server.url} a.pb.gz", status=1)
    assert by_pod(server.accepted) == {pod: ns for pod, ns in PODS.items() if pod != "web-2"}
    server.answer = lambda _: None
    upload(native, f"--pyroscope {server.url} a.pb.gz")
    assert by_pod(server.accepted) == PODS


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_collector_gets_the_same_resources_from_one_request(native, receiver, protocol):
    def summary(profiles):
        return [(one["resource"], one["type"], one["samples"]) for one in profiles]

    make_replicas(native.directory / "a.pb.gz")
    upload(native, f"{receiver.flags(protocol)} a.pb.gz")
    singly = receiver.profiles()
    write_sink(native, "type: otlp, series_per_request: 100")
    upload(native, f"-c config.yaml --again {receiver.flags(protocol)} a.pb.gz")
    joined = receiver.profiles()[len(singly) :]
    assert summary(joined) == summary(singly)
    assert {
        one["resource"]["k8s.pod.name"]: sum(s["values"][0] for s in one["samples"]) * 10**7
        for one in joined
    } == PODS


@pytest.mark.parametrize("settings, requests", [("", 10), (", series_per_request: 4", 3)])
def test_otlp_joins_resources_only_when_asked(native, mock, settings, requests):
    server = mock()
    make_replicas(native.directory / "a.pb.gz")
    write_sink(native, f"type: otlp, url: '{server.url}'{settings}")
    upload(native, "-c config.yaml a.pb.gz")
    assert len(server.accepted) == requests


@pytest.mark.outside("PYROSCOPE_BIN")
@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_pyroscope_stores_the_same_series_either_way(native, storage):
    """One pod has a label that is too long for the server."""
    make_replicas(native.directory / "a.pb.gz", note="x" * 3000)
    with pyroscope(native.directory, storage=storage) as server:
        for api in "push", "ingest":
            found = []
            for count in 1, 100:
                route = f"{api}-{count}"
                sink = f"type: pyroscope, api: {api}, url: '{server.url}'"
                write_sink(native, f"{sink}, series_per_request: {count}, labels: {{r: {route}}}")
                upload(native, "-c config.yaml a.pb.gz", status=1)
                series = server.ask("Series", matchers=[f'{{r="{route}"}}'])["labelsSet"]
                found.append(
                    sorted(
                        [
                            (pair["name"], pair["value"])
                            for pair in one["labels"]
                            if pair["name"] != "r"
                        ]
                        for one in series
                    )
                )
                totals = {pod: server.totals(f'{{r="{route}", pod="{pod}"}}') for pod in PODS}
                assert {pod: one["total"] for pod, one in totals.items()} == PODS | {"web-2": 0}
            assert found[0] == found[1] and found[0]
