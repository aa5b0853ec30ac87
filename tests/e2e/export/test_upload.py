# SPDX-License-Identifier: Apache-2.0
"""How requests are made, split and repeated. `upload` and the daemon share all of that."""

import email.utils
import gzip
import json
import signal
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

import pprof
import pytest
from daemons import make_profile, stored, upload
from machines import PYROPROF
from servers import make_certificates, wait_for

WEEK = 7 * 86400


def with_sink(native, server, settings, status=0):
    sink = {"type": "pyroscope", "url": server.url, **settings}
    (native.directory / "config.yaml").write_text(json.dumps({"sinks": [sink]}))
    return upload(native, "-c config.yaml --retry-for 1s in", status=status)


def assert_each_stack_once(server, stacks):
    names = [s.names[-1] for request in server.accepted for s in request.profile.samples]
    assert sorted(names) == [f"function_{number:08}" for number in range(stacks)]
    times = [request.profile.start_ns // 10**6 for request in server.accepted]
    assert len(set(times)) == len(times), "Pyroscope keeps one profile for each millisecond"


def test_each_service_is_a_series_with_the_ids_that_grafana_knows(native, mock):
    server = mock()
    make_profile(native.directory / "in/a.pb.gz", services=["api", "db"])
    upload(native, f"--pyroscope {server.url}/v1/pyroscope/inst-1/ --header X-API-KEY=k3y in")
    for request, service in zip(server.requests, ["api", "db"], strict=True):
        assert request.path == "/v1/pyroscope/inst-1/push.v1.PusherService/Push"
        assert request.headers["Content-Type"] == "application/proto"
        assert request.headers["X-API-KEY"] == "k3y"
        wanted = {"__name__": "process_cpu", "__delta__": "false", "service_name": service}
        assert request.labels == wanted
        assert [sample.labels for sample in request.profile.samples] == [{"comm": "app"}] * 3


def test_ingest_keeps_odd_labels_out_of_its_name(native, mock):
    server = mock()
    make_profile(native.directory / "in/a.pb.gz", services=["a b,x=y}&z"])
    with_sink(native, server, {"api": "ingest", "labels": {"note": "1,2}"}})
    (request,) = server.requests
    query = parse_qs(urlsplit(request.path).query)
    assert query["name"] == ["pyroprof{service_name=a b_x=y_&z}"] and query["format"] == ["pprof"]
    assert pprof.parse(request.body).samples[0].labels == {"comm": "app", "note": "1,2}"}


def test_tls_with_a_ca_file_and_a_client_certificate(native, mock):
    server = mock(certificates=make_certificates(native))
    make_profile(native.directory / "in/a.pb.gz")
    assert "check ca_file" in with_sink(native, server, {}, status=1).err
    with_sink(native, server, {"ca_file": "server.pem"}, status=1)
    assert not server.requests
    identity = {"cert_file": "client.pem", "key_file": "client.key"}
    with_sink(native, server, {"ca_file": "server.pem", **identity})
    assert_each_stack_once(server, 3)


def test_proxy_carries_the_request(native, mock):
    server, proxy = mock(), mock()
    make_profile(native.directory / "in/a.pb.gz")
    with_sink(native, server, {"proxy": proxy.url})
    assert proxy.requests[0].path.startswith(server.url) and not server.requests


def test_old_libcurl_shows_no_credentials_to_the_environments_proxy(native, mock):
    server, proxy = mock(), mock()
    make_profile(native.directory / "a.pb.gz")
    native.build("old_curl.so", "old_curl.c", "-shared -fPIC")
    before = f"LD_PRELOAD=./old_curl.so no_proxy= NO_PROXY= https_proxy={proxy.url}"
    options = f"--pyroscope {server.url.replace('http', 'https')} --retry-for 100ms a.pb.gz"
    refused = upload(native, f"--header X-Key=s3cret-key {options}", 1, before).err
    assert "would show the credentials to the proxy in https_proxy" in refused
    assert "501" in upload(native, options, 1, before).err, "the mock's answer to CONNECT"


def test_default_limits_are_pyroscopes(native, mock):
    server = mock()
    make_profile(native.directory / "in/a.pb.gz", stacks=40_000)
    with_sink(native, server, {})
    assert_each_stack_once(server, 40_000)
    for request in server.requests:
        assert len(request.profile.samples) <= 16_000
        assert request.profile.message.ByteSize() <= 2**20


@pytest.mark.parametrize(
    "refusal",
    [
        (413, "", {}),
        (400, '{"message": "the profile exceeds the samples count limit"}', {}),
        (400, '{"message": "uncompressed profile payload size exceeds limit of 4.0 MB"}', {}),
        (429, '{"message": "push rate limit exceeded"}', {}),
    ],
    ids=["413", "samples", "size", "burst"],
)
def test_profile_over_a_servers_limit_is_split(native, mock, refusal):
    server = mock(lambda request: refusal if len(request.profile.samples) > 400 else None)
    make_profile(native.directory / "in/a.pb.gz", stacks=1000)
    with_sink(native, server, {})
    assert_each_stack_once(server, 1000)


def test_deep_stack_is_cut_at_its_root_end(native, mock):
    server, names = mock(), [f"f{depth}" for depth in range(1500)]
    (native.directory / "in").mkdir()
    pprof.Builder().add(names, 1, 5).add(names[:1000], 1, 7).write(native.directory / "in/a.pb.gz")
    with_sink(native, server, {})
    cut, whole = server.requests[0].profile.samples
    assert (cut.names, cut.ns) == (["[truncated]", *names[-999:]], 5)
    assert whole.names == names[:1000]


@pytest.mark.parametrize(("status", "as_date"), [(429, False), (503, True)])
def test_retry_after_is_honoured(native, mock, status, as_date):
    def answer(_):
        when = email.utils.formatdate(time.time() + 3, usegmt=True) if as_date else 2
        return (status, "", {"Retry-After": when}) if len(server.requests) == 1 else None

    server = mock(answer)
    make_profile(native.directory / "in/a.pb.gz")
    upload(native, f"--pyroscope {server.url} in")
    first, second = server.requests
    assert 2 <= second.time - first.time < 4 and first.body == second.body


def test_outage_of_the_servers_storage_is_waited_out(native, mock):
    down = (500, '{"code": "unknown", "message": "service is unavailable"}', {})
    server = mock(lambda _: down if len(server.requests) == 1 else None)
    make_profile(native.directory / "in/a.pb.gz")
    with_sink(native, server, {"max_attempts": 1})
    assert_each_stack_once(server, 3)


def test_waits_grow_and_differ(native, mock):
    server = mock(lambda _: (503, "", {}) if len(server.requests) < 4 else None)
    make_profile(native.directory / "in/a.pb.gz")
    upload(native, f"--pyroscope {server.url} in")
    times = [request.time for request in server.requests]
    shares = [(times[i + 1] - times[i]) / (0.5 * 2**i) for i in range(3)]
    assert all(0.5 <= share < 1.5 for share in shares) and max(shares) - min(shares) > 0.002


def test_web_page_is_not_taken_for_success(native, mock):
    server = mock(lambda _: (200, "<html>Log in</html>", {"Content-Type": "text/html"}))
    make_profile(native.directory / "in/a.pb.gz")
    assert "with a web page (check the URL)" in with_sink(native, server, {}, status=1).err


def test_upload_resumes_without_repeats(native, mock):
    """An outage ends the first upload and Ctrl-C the second. The file is then renamed."""
    server = mock(lambda _: (503, "", {}) if len(server.accepted) >= 3 else None)
    make_profile(native.directory / "in/a.pb.gz", stacks=100)
    assert "again to resume" in with_sink(native, server, {"max_samples": 7}, status=1).err
    server.answer = lambda _: time.sleep(0.3)
    argv = [PYROPROF, "upload", "--state-dir", "state", "-c", "config.yaml", "in"]
    with subprocess.Popen(argv, cwd=native.directory) as process:
        wait_for(lambda: len(server.accepted) >= 5 and not server.requests[-1].status)
        process.send_signal(signal.SIGINT)
    server.answer = lambda _: None
    native.run("mv in/a.pb.gz in/b.pb.gz")
    with_sink(native, server, {})
    assert "0 profiles sent, 1 sent before" in with_sink(native, server, {}).err
    assert_each_stack_once(server, 100)
    upload(native, "-c config.yaml --again in")
    assert server.total_ns() == 2 * 100 * 10**7


def test_bad_file_and_refused_series_cost_only_themselves(native, mock):
    server = mock(lambda r: (400, "no api", {}) if r.labels["service_name"] == "api" else None)
    make_profile(native.directory / "in/b.pb.gz", services=["api", "db"])
    (native.directory / "in/a.pb.gz").write_bytes(gzip.compress(b"junk")[:-3])
    errors = with_sink(native, server, {}, status=1).err
    assert "cannot read in/a.pb.gz" in errors and "refused in/b.pb.gz: HTTP 400: no api" in errors
    server.answer = lambda _: None
    with_sink(native, server, {}, status=1)
    assert [request.labels["service_name"] for request in server.accepted] == ["db", "api"]


@pytest.mark.parametrize(("apart", "expected"), [(600, 600), (WEEK, 3000)])
def test_shift_time_ends_now_and_fits_the_window(native, mock, apart, expected):
    server = mock()
    make_profile(native.directory / "in/a.pb.gz", age=WEEK + apart)
    make_profile(native.directory / "in/b.pb.gz", age=WEEK)
    upload(native, f"--pyroscope {server.url} --shift-time in")
    first, last = (request.profile.start_ns / 1e9 for request in server.requests)
    assert time.time() - 20 < last < time.time()
    assert last - first == pytest.approx(expected, abs=1)
    upload(native, f"--pyroscope {server.url} --shift-time in")
    assert len(server.requests) == 2


def test_directory_is_a_sink_too(native):
    original = pprof.load(make_profile(native.directory / "in/a.pb.gz"))
    for _ in range(2):
        upload(native, "--dir out --label site=b in")
    (copy,) = stored(native.directory / "out")
    assert (copy.start_ns, copy.total_ns) == (original.start_ns, original.total_ns)
    assert copy.samples[0].labels == {**original.samples[0].labels, "site": "b"}


def test_upload_rotates_nothing_out_of_a_directory(native):
    for week in range(3):
        path = native.directory / f"in/{week}.pb.gz"
        make_profile(path, age=week * 604800, duration_nanos=604800 * 10**9)
    upload(native, "-c /dev/null --dir out in")
    assert len(stored(native.directory / "out")) == 3


@pytest.mark.parametrize("status", [200, 400, 429, 503])
def test_slow_server_gets_series_side_by_side_and_each_once(native, mock, status):
    services, failed = [f"s{number}" for number in range(100)], set()

    def answer(request):
        time.sleep(0.25)
        name = request.labels["service_name"]
        if name in ("s3", "s40", "s41") and name not in failed:
            failed.add(name)
            return status, "", {}

    server = mock(answer)
    make_profile(native.directory / "a.pb.gz", services=services)
    began = time.monotonic()
    upload(native, f"--pyroscope {server.url} a.pb.gz", status=int(status == 400))
    assert time.monotonic() - began < 12, "one at a time takes 25 s"
    upload(native, f"--pyroscope {server.url} a.pb.gz")
    assert sorted(request.labels["service_name"] for request in server.accepted) == sorted(services)


def test_span_after_a_blank_sends_nothing(native, mock):
    server = mock()
    make_profile(native.directory / "a.pb.gz")
    refused = upload(native, f"--pyroscope {server.url} --shift-time 10m a.pb.gz", 2).err
    assert "write --shift-time=10m" in refused and not server.requests


@pytest.mark.parametrize(
    ("options", "advice"), [("", "give --sink with kept"), ("--sink kpet", "give kept")]
)
def test_upload_with_no_sink_chosen_names_the_configs(native, options, advice):
    make_profile(native.directory / "a.pb.gz")
    (native.directory / "c.yaml").write_text("sinks: [{type: dir, name: kept, path: out}]")
    assert advice in upload(native, f"-c c.yaml {options} a.pb.gz", 2).err
