# SPDX-License-Identifier: Apache-2.0
"""The pull endpoint."""

import http.client
import json
import re
import resource
import selectors
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pprof
import pytest
from daemons import IN_GUEST
from servers import make_certificates, wait_for
from stacks import ms, under
from usage import megabytes

PROFILE = "/debug/pprof/profile"


def get(url, path, headers=None, method="GET", ca_file=None):
    address = urlsplit(url).netloc
    if ca_file:
        context = ssl.create_default_context(cafile=ca_file)
        connection = http.client.HTTPSConnection(address, context=context, timeout=30)
    else:
        connection = http.client.HTTPConnection(address, timeout=30)
    connection.request(method, path, headers=headers or {})
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def go_tool_pprof(url, directory):
    argv = ["env", f"PPROF_TMPDIR={directory}", *"go tool pprof -timeout 100 -proto".split(), url]
    return subprocess.run(argv, capture_output=True, timeout=120, check=False)


def test_go_tool_pprof_pulls_one_service_from_the_module(vm, guest):
    vm.build("timed", "timed.c")
    vm.build("other", "named.c")
    script = f"""{IN_GUEST} state_in_memory
        start --interval 1s --listen {guest.ADDRESS}:{guest.port_in}
        ./timed shares 700000 & ./other 700000 & touch ready
        until [ -e done ]; do sleep 0.3; done; stop"""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(vm.run, script)
        try:
            wait_for((vm.directory / "ready").exists, 120)
            url = f"http://127.0.0.1:{guest.port_in}{PROFILE}?seconds=3&service=timed"
            pulled = go_tool_pprof(url, vm.directory)
        finally:
            (vm.directory / "done").touch()
        assert "anyone who reaches that address" in running.result().err
    assert pulled.returncode == 0, pulled.stderr
    profile = pprof.parse(pulled.stdout)
    assert {sample.labels["service_name"] for sample in profile.samples} == {"timed"}
    assert profile.duration_ns == pytest.approx(3e9, rel=0.1)
    assert ms(under(profile, "sixty")) > 0.9 * ms(profile.samples) > 1000


def test_nothing_listens_unless_asked_and_then_on_loopback(native, daemons):
    def sockets(daemon):
        listed = native.run("ss -Hltnp").out.splitlines()
        return [line.split()[3] for line in listed if f"pid={daemon.process.pid}," in line]

    daemon = daemons.start()
    assert not sockets(daemon)
    daemon.stop()
    daemon = daemons.start("--listen :0")
    assert sockets(daemon) == [daemon.url.removeprefix("http://")]
    assert daemon.url.startswith("http://127.0.0.1:")


def test_discovery_leads_to_concurrent_scrapes_that_each_get_everything(daemons):
    daemon = daemons.start("--listen 0")
    wait_for(lambda: json.loads(get(daemon.url, "/targets").body))
    response = get(daemon.url, "/targets")
    assert response.headers["Content-Type"] == "application/json"
    labels = {"service_name": "timed", "__param_service": "timed", "__scheme__": "http"}
    assert json.loads(response.body) == [
        {"targets": [urlsplit(daemon.url).netloc], "labels": labels}
    ]
    paths = [f"{PROFILE}?seconds=2&service={name}" for name in ["timed"] * 20 + ["absent"]]
    with ThreadPoolExecutor(len(paths)) as pool:
        *scrapes, empty = pool.map(lambda path: get(daemon.url, path), paths)
    for scrape in scrapes:
        assert scrape.headers["Content-Type"] == "application/octet-stream"
        profile = pprof.parse(scrape.body)
        assert ms(profile.samples) == pytest.approx(200, rel=0.25)
        assert "thread_name" not in profile.samples[0].labels
    assert empty.status == 200 and pprof.parse(empty.body).samples == []


def test_bad_requests_get_a_reason(daemons):
    url = daemons.start("--listen 0").url
    for seconds in "0", "601", "x", "-1", "":
        response = get(url, f"{PROFILE}?seconds={seconds}")
        assert response.status == 400 and b"from 1 to 600" in response.body
    assert get(url, "/debug/pprof/trace").status == 404
    assert get(url, "/metrics", method="POST").status == 405


def test_metrics_agree_with_status(daemons, mock):
    server = mock(lambda _: (503, "", {}))
    daemon = daemons.start(f"--listen 0 --pyroscope {server.url}")
    daemon.wait_intervals(4)
    before, text, after = (
        daemon.status(),
        get(daemon.url, "/metrics").body.decode(),
        daemon.status(),
    )
    metrics = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            name, labels, value = re.fullmatch(
                r'(\w+)(\{(?:\w+="[^"]*",?)+\})? ([\d.]+)', line
            ).groups()
            assert f"# TYPE {name} " in text
            metrics[name + (labels or "")] = float(value)
    assert 0 < before["samples"] <= metrics["pyroprof_samples_total"] <= after["samples"]
    assert metrics['pyroprof_sink_up{sink="pyroscope"}'] == 0
    assert metrics['pyroprof_sink_backlog_intervals{sink="pyroscope"}'] >= 3
    assert metrics['pyroprof_lost_samples_total{cause="ring_full"}'] == 0
    for part in "daemon", "helpers":
        low, high = (status["cost"]["cpu_seconds"][part] for status in (before, after))
        seconds = metrics[f'pyroprof_cpu_seconds_total{{part="{part}"}}']
        assert 0 < 0.9999 * low <= seconds <= 1.0001 * high  # the status is rounded
    rings = after["cost"]["memory_bytes"]["kernel"]
    assert metrics['pyroprof_memory_bytes{part="kernel"}'] == rings > 0
    assert 'pyroprof_cpu_seconds_total{part="kernel"}' not in metrics
    assert "pyroprof_longest_interrupts_off_seconds" not in metrics
    assert get(daemon.url, "/healthz").status == 200


def test_metrics_only_serves_no_profile_and_names_no_service(daemons):
    daemon = daemons.start(config="listen: {address: 0, metrics_only: true}")
    assert get(daemon.url, "/metrics").status == get(daemon.url, "/healthz").status == 200
    for path in f"{PROFILE}?seconds=1", "/debug/pprof/delta_block", "/targets":
        response = get(daemon.url, path)
        assert response.status == 403 and b"listen.metrics_only" in response.body


def test_token_and_tls_with_a_certificate_that_is_renewed(native, daemons):
    ca_file = make_certificates(native) / "server.pem"
    (native.directory / "token").write_text("letmein\r\n")
    keys = "bearer_token_file: token, cert_file: server.pem, key_file: server.key"
    daemon = daemons.start(config=f"listen: {{address: 0, {keys}}}")
    url = daemon.url

    def status(path, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return get(url, path, headers, ca_file=ca_file).status

    for path in "/metrics", "/targets", f"{PROFILE}?seconds=1":
        tokens = None, "letme", "letmeinletmein", "letmein"
        assert [status(path, token) for token in tokens] == [401, 401, 401, 200]
    assert status("/healthz") == 200
    with_password = url.replace("https://", "https+insecure://any:letmein@")
    assert go_tool_pprof(f"{with_password}{PROFILE}?seconds=1", native.directory).returncode == 0
    make_certificates(native)
    with pytest.raises(ssl.SSLCertVerificationError):
        status("/healthz")
    daemon.reload()
    assert status("/metrics", "letmein") == 200


def test_scrape_under_way_does_not_hold_up_a_stop(daemons, crowd):
    """The daemon refuses the 33rd pull of a profile, which shows that the others are under way."""
    daemon = daemons.start("--listen 0")
    clients = crowd(daemon.url, [request_for("seconds=600")] * 33)
    (refused,) = wait_for(lambda: answered(clients))
    assert answer_to(refused).status == 503
    start = time.monotonic()
    daemon.stop()
    assert time.monotonic() - start < 5


def test_foreign_hosts_and_origins_are_refused_unless_there_is_a_token(daemons):
    daemon = daemons.start(config="listen: {address: 0, allowed_hosts: [node1.example]}")
    own = urlsplit(daemon.url).netloc
    hosts = "localhost:4041", "LOCALHOST.", "10.1.2.3:80", "[::1]:4041", "node1.example:4041"
    accepted = [{"Host": host} for host in (*hosts, socket.gethostname())]
    accepted += [{"Origin": f"http://{own}"}]
    accepted += [{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}]
    hosts = "evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "node1", "[x]"
    foreign = [{"Host": host} for host in hosts]
    origins = "http://evil.example", "null", "http://127.0.0.1:1", f"http://{own}.evil.example"
    foreign += [{"Origin": origin} for origin in origins]
    foreign += [{"Host": "evil.example", "Origin": "http://evil.example"}]
    foreign += [{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}]
    for headers in accepted:
        assert get(daemon.url, "/metrics", headers).status == 200, headers
    for headers in foreign:
        for path in "/metrics", "/targets", PROFILE, "/debug/pprof/delta_block":
            response = get(daemon.url, path, headers)
            assert response.status == 403 and b"listen.bearer_token_file" in response.body, headers
        assert get(daemon.url, "/healthz", headers).status == 200
    (daemon.directory / "config.yaml").write_text("listen: {address: 0, bearer_token: letmein}")
    daemon.reload()
    for headers in foreign:
        assert get(daemon.url, "/metrics", headers).status == 401
        headers["Authorization"] = "Bearer letmein"
        assert get(daemon.url, "/metrics", headers).status == 200


@pytest.fixture
def crowd():
    """Opens a connection for each text, and sends it."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as opened:

        def connect(url, text):
            client = opened.enter_context(socket.create_connection(url[7:].split(":"), 30))
            client.sendall(text.encode())
            return client

        yield lambda url, texts: [connect(url, text) for text in texts]


def request_for(query):
    return f"GET {PROFILE}?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n"


def answer_to(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    response.body = response.read()
    return response


def answered(clients):
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(0)]


def threads_of(daemon):
    return len(list(Path(f"/proc/{daemon.process.pid}/task").iterdir()))


def test_pulls_past_the_limit_are_refused_at_once_and_slots_are_freed(daemons, crowd):
    daemon = daemons.start("--listen 0")
    clients = crowd(daemon.url, [request_for("seconds=600")] * 300)
    wait_for(lambda: len(answered(clients)) == 300 - 32, 5)
    for client in answered(clients):
        response = answer_to(client)
        assert response.status == 503 and b"32 pulls of that profile" in response.body
    assert megabytes(daemon.process.pid, alone=True) < 50
    for client in clients:
        client.close()
    wait_for(lambda: get(daemon.url, f"{PROFILE}?seconds=1").status == 200, 10)


def test_crowd_of_slow_clients_and_pulls_takes_no_thread_and_leaves_health_answered(daemons, crowd):
    daemon = daemons.start("--listen 0")
    threads = threads_of(daemon)
    pulls = crowd(daemon.url, [request_for(f"seconds=600&service={n}") for n in range(1200)])
    wait_for(lambda: len(answered(pulls)) == 1200 - 1104, 10)
    waiting = set(pulls) - set(answered(pulls))
    crowd(daemon.url, ["", "GET /healthz HTTP/1.1\r\nHost: loc"] * 1000)
    start = time.monotonic()
    assert get(daemon.url, "/healthz").status == get(daemon.url, "/metrics").status == 200
    assert time.monotonic() - start < 3 and threads_of(daemon) == threads
    assert not answered(waiting) and megabytes(daemon.process.pid, alone=True) < 80
    daemon.stop()


@pytest.mark.full
def test_each_of_a_thousand_services_is_pulled_at_once(daemons, crowd):
    daemon = daemons.start("--listen 0")
    names = [*range(999), "timed"]
    clients = crowd(daemon.url, [request_for(f"seconds=2&service={name}") for name in names])
    responses = [answer_to(client) for client in clients]
    assert {response.status for response in responses} == {200}
    assert ms(pprof.parse(responses[-1].body).samples) == pytest.approx(200, rel=0.25)


@pytest.mark.full
def test_largest_pulls_end_when_all_together_pass_their_memory(daemons, crowd, record_property):
    daemons.run_target(daemons.shell.build("wander", "wander.c"))
    daemon = daemons.start("--listen 0", pace="-F 999 --interval 1s")
    daemon.wait_intervals(2)
    before = peak = megabytes(daemon.process.pid, alone=True)
    clients = crowd(daemon.url, [request_for("seconds=600")] * 300)
    deadline = time.monotonic() + 200
    while len(answered(clients)) < 300 - 8:
        peak = max(peak, megabytes(daemon.process.pid, alone=True))
        assert time.monotonic() < deadline
        time.sleep(0.2)
    reasons = [answer_to(client).body for client in answered(clients)]
    assert sum(b"passed 64 MiB" in reason for reason in reasons) >= 32 - 8
    record_property("memory", f"{before:.0f} MB, and {peak:.0f} at most")
    assert peak - before < 100
    assert pprof.parse(get(daemon.url, f"{PROFILE}?seconds=1&service=wander").body).samples


@pytest.mark.full
def test_trickled_request_is_cut_off_and_a_long_pull_is_not(daemons, crowd):
    daemon = daemons.start("--listen 0")
    slow, pull = crowd(daemon.url, ["GET /", request_for("seconds=35")])
    start = time.monotonic()
    while not answered([slow]):
        slow.send(b"x")
        time.sleep(0.5)
        assert time.monotonic() - start < 33
    assert time.monotonic() - start > 29
    assert ms(pprof.parse(answer_to(pull).body).samples) == pytest.approx(3500, rel=0.25)


def test_one_connection_serves_one_request_after_another(daemons):
    connection = http.client.HTTPConnection(urlsplit(daemons.start("--listen 0").url).netloc)
    connection.timeout, ports = 10, set()
    for path in ["/metrics", "/healthz", "/debug/pprof/block", "/targets"] * 50:
        for method in "HEAD", "GET":
            connection.request(method, path)
            ports.add(connection.sock.getsockname())
            response = connection.getresponse()
            assert response.status == 200 and bool(response.read()) == (method == "GET")
    assert len(ports) == 1
