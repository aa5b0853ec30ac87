# SPDX-License-Identifier: Apache-2.0
"""`pyroprof view` serves the page over a history, and only to whoever has its URL."""

import fcntl
import json
import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import pprof
import pytest
from daemons import IN_GUEST
from histories import BURST, PARSE, START, History
from machines import PYROPROF
from reports import MS, run
from selenium.webdriver.support.select import Select
from viewer import Viewer

NOBODY = 65534


@pytest.fixture
def serve(tmp_path, browser):
    with ExitStack() as stack:
        yield lambda *args: stack.enter_context(Viewer(*args, cache=tmp_path / "cache"))
        browser.driver.get("about:blank")  # or the page would log that its server has gone


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Five minutes from 14:00, with billing's burst at 14:03:07."""
    return History(tmp_path_factory.mktemp("view")).steady(300).burst().write()


@pytest.fixture(params=["view", "file"])
def page(request, browser, serve, history, tmp_path):
    if request.param == "file":
        run("-o", tmp_path / "out.html", history.directory)
    yield browser.open(
        serve(history.directory).url if request.param == "view" else tmp_path / "out.html"
    )
    assert browser.errors() == []


def drag(page, first, last):
    """Drags over the seconds from `first` to `last` of those five minutes."""
    page.drag((first + 0.5 - START) / 300, (last + 0.5 - START) / 300)


def test_a_drag_and_a_click_on_a_service_name_a_bursts_function(page, history):
    assert page.total() == history.total()
    assert page.texts("#series span") == ["search", "billing", "gateway", "mailer"]
    drag(page, BURST, BURST + 1)
    page.choose("#series button", "billing")
    assert page.text("start") == "2026-01-01 14:03:07 UTC"
    assert page.rows()[0] == ["parse_invoice", "2.00 s", "2.00 s"]
    # A file keeps each second's share of a sample to four digits.
    assert page.total() == pytest.approx(history.total("billing", [BURST, BURST + 1]), rel=1e-4)
    page.driver.refresh()
    page.settle()
    assert page.rows()[0] == ["parse_invoice", "2.00 s", "2.00 s"]


def test_two_ranges_are_compared_as_rates(page, history):
    page.enter("range-from", "14:03:05")
    page.enter("range-to", "14:03:10")
    page.choose("#compare")
    drag(page, START + 20, START + 69)
    before = history.total(seconds=range(START + 20, START + 70)) / 10
    after = history.total(seconds=range(START + 185, START + 190))
    assert page.text("change") == f"+{(after - before) / 1e9:.2f} s (+{after / before - 1:.1%})"
    assert page.rows()[0][:3] == ["parse_invoice", "2.00 s", "+2.00 s"]
    assert page.texts("#table-body tr:first-child .more") == ["+2.00 s"] * 2


def test_a_burst_in_hours_of_history_is_listed_and_one_click_goes_to_it(browser, serve, tmp_path):
    history = History(tmp_path).steady(3 * 3600, {("search", "main;rank"): 40, PARSE: 1})
    page = browser.open(serve(history.burst().write(length=30).directory).url)
    assert page.text("duration") == "15 min"
    assert page.texts("#spike-list :is(b, span)") == ["14:03:07", "billing: parse_invoice"]
    page.choose("#spike-list button")
    assert (page.text("duration"), page.rows()[0][0]) == ("2.00 s", "parse_invoice")
    assert page.total() == history.total("billing", [BURST, BURST + 1])


def test_a_label_filters_the_timeline(page):
    page.choose("#labels")
    page.choose("#label-keys button[value='pid=7']")
    assert page.texts("#series span") == ["billing", "gateway"]


def test_older_files_open_at_their_intervals_resolution(browser, serve, tmp_path):
    history = History(tmp_path).steady(300).burst().write(timed=False)
    page = browser.open(serve(history.directory).url)
    assert page.text("timeline-note") == "Times are known to 15 s."
    drag(page, BURST, BURST + 1)
    assert (page.text("start"), page.text("duration")) == ("2026-01-01 14:03:00 UTC", "15.00 s")
    assert page.total() == history.total(seconds=range(START + 180, START + 195))


def test_latest_finds_new_files_and_types_and_a_bad_file_hides_no_other(browser, serve, tmp_path):
    history = History(tmp_path).steady(30).write()
    page = browser.open(serve(history.directory).url)
    history.steady(15, start=START + 30).write()
    history.path(START + 45).write_bytes(history.path(START).read_bytes()[:99])
    types = [("contentions", "count"), ("delay", "nanoseconds")]
    waits = pprof.Builder(types, 1, time_nanos=START * 10**9, duration_nanos=15 * 10**9)
    waits.add(["main", "lock_row"], 1, 700 * MS, service_name="db", __name__="block")
    waits.write(history.path(START, kind=".block"))
    page.wait(lambda: page.choose("#latest") or page.total() == history.total())
    assert "files left out: 1" in page.text("comments") and "truncated" in page.text("comments")
    Select(page.element("profile")).select_by_value("block")
    page.settle()
    assert (page.total(), page.texts("#series span")) == (700 * MS, ["db"])


@pytest.mark.parametrize("served", [True, False])
def test_memory_in_use_is_a_mean_over_the_range(browser, serve, tmp_path, served):
    history = History(tmp_path)
    kinds = ("objects", "count"), ("space", "bytes")
    types = [(f"{when}_{name}", unit) for when in ("alloc", "inuse") for name, unit in kinds]
    for number in range(20):
        start = START + 15 * number
        heap = pprof.Builder(types, 1, time_nanos=start * 10**9, duration_nanos=15 * 10**9)
        heap.add(["leak"], 1, 2**20, number + 1, (number + 1) * 2**20, __name__="memory")
        heap.write(history.path(start, kind=".heap"))
    run("-t", "heap", "-o", tmp_path / "out.html", history.directory)
    page = browser.open(serve(history.directory).url if served else tmp_path / "out.html")
    Select(page.element("type")).select_by_value("inuse_space")
    page.enter("range-from", "14:04")
    assert page.text("total") == "18.50 MiB"  # the last four files have 17, 18, 19 and 20
    Select(page.element("type")).select_by_value("alloc_space")
    page.settle()
    assert page.text("total") == "4.00 MiB"


def test_files_of_any_kind_are_shown_and_a_server_that_has_gone_is_named(browser, serve, tmp_path):
    (tmp_path / "stacks.txt").write_text("main;work 30\nmain;rest 10\n")
    viewer = serve(tmp_path / "stacks.txt")
    page = browser.open(viewer.url)
    assert page.rows()[0] == ["work", "30", "30"] and not page.element("timeline").is_displayed()
    viewer.stop()
    page.begin(f"{viewer.url}#range=1-2")
    page.settle()
    assert "Is pyroprof view still running?" in page.text("problem")
    assert "ERR_CONNECTION_REFUSED" in "".join(page.errors())


@contextmanager
def slow_files(directory):
    """A lease holds up whoever opens a file. Yields a function that waits, and lets those go on."""

    def let_through():
        time.sleep(0.1)
        for file in files:
            if not file.closed and fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK:
                file.close()

    with ExitStack() as stack:
        files = [stack.enter_context(path.open()) for path in directory.iterdir()]
        for file in files:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield let_through


def test_a_long_range_is_first_a_marked_estimate_and_then_exact(browser, serve, tmp_path):
    history = History(tmp_path)
    history.seconds = {START + second: Counter({PARSE: 50}) for second in range(1800)}
    history.write()
    viewer = serve(history.directory)
    page = browser.open(f"{viewer.url}#range={START}-{START + 1}")
    with slow_files(history.directory) as let_through:
        page.begin(f"{viewer.url}#range={START}-{START + 1800}")
        page.wait(lambda: let_through() or page.text("total") == "≈ 900.00 s")
        assert "an estimate from" in page.text("comments")
        page.wait(lambda: "of 120 files" in page.text("reading"))
    page.settle()
    assert (page.text("total"), page.text("comments")) == ("900.00 s", "")


def test_a_first_pass_shows_its_progress(browser, serve, tmp_path):
    history = History(tmp_path).steady(600).write(length=2)
    with slow_files(history.directory) as let_through:
        browser.begin(f"{serve(history.directory).url}#range={START}-{START + 1}")
        browser.wait(lambda: let_through() or "of 300 files" in browser.text("first-pass"))
    browser.settle()
    assert browser.text("first-pass") == "" and len(browser.texts("#series span")) == 4


def test_hostile_names_and_labels_stay_text(browser, serve, tmp_path):
    name = "</script><img src=x onerror=alert(1)>&token=\"'\\%00#"
    raw, shown = name + "\x1b[2J\n", name + "\ufffd[2J\ufffd"
    history = History(tmp_path).steady(60, {(raw, f"main;{raw}"): 9, PARSE: 1})
    viewer = serve(history.burst(START + 30, key=(raw, f"main;{raw}")).write().directory)
    page = browser.open(viewer.url)
    assert page.texts("#spike-list span") == [f"{shown}: {shown}"]
    page.choose("#series button")
    page.choose("#table-body button")
    page.choose("#labels")
    assert page.total() == history.total(raw)
    assert page.texts("#chips span") == [f"service_name={shown}"]
    assert page.rows()[0][0] == page.texts("#open-name")[0] == shown
    assert page.texts("#series span")[0] == page.texts("#label-keys span")[0] == shown
    assert page.texts("img") == [] == page.errors()
    series = json.loads(viewer.get(f"/timeline?token={viewer.token}").text)["series"]
    assert series[0]["name"] == shown


ROUTES = "/", "/history", "/timeline", "/spikes", "/profile", "/progress"


def test_every_route_needs_the_token_and_a_local_host(serve, history):
    viewer = serve(history.directory)
    assert viewer.url.startswith("http://127.0.0.1:") and len(viewer.token) == 32
    assert viewer.token != serve(history.directory).token
    for route in ROUTES:
        for token in "", viewer.token[:-1], viewer.token + "0", "0" * 32:
            refused = viewer.get(f"{route}?token={token}")
            assert (refused.status, "token is missing or wrong" in refused.text) == (403, True)
        target = f"{route}?token={viewer.token}"
        for host in "example.test", "localhost.example.test", "127.0.0.1.example.test:80":
            refused = viewer.get(target, Host=host)
            assert (refused.status, "Host header" in refused.text) == (403, True)
        answer = viewer.get(target, Host="localhost:9")  # as through a forwarded port
        assert (answer.status, answer.headers["Cache-Control"]) == (200, "no-store")
        assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert viewer.get(target, "POST").status == 405


def test_another_user_finds_neither_the_token_nor_a_profile(serve, history, tmp_path):
    viewer = serve(history.directory)
    assert "billing" in viewer.get(f"/timeline?token={viewer.token}").text
    script = (
        f"cat /proc/{viewer.process.pid}/{{cmdline,environ}}\n"
        f"for route in {' '.join(ROUTES)}; do exec 3<>/dev/tcp/127.0.0.1/{viewer.port}\n"
        "printf 'GET %s HTTP/1.0\\r\\nHost: localhost\\r\\n\\r\\n' $route >&3; cat <&3; done"
    )
    other = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if not os.geteuid() else {}
    seen = subprocess.run(["bash", "-c", script], capture_output=True, text=True, **other).stdout
    assert seen.count(" 403 Forbidden") == len(ROUTES)
    assert viewer.token not in seen and "billing" not in seen
    cached = list((tmp_path / "cache/pyroprof").rglob("*"))
    assert cached and not any(path.stat().st_mode & 0o077 for path in cached)


def test_bad_requests_and_operands_get_their_cause(serve, history, tmp_path):
    viewer = serve(history.directory)
    for query, cause in {
        "profile?range=9": "START-END",
        "profile?range=9-3": "the range's end",
        "timeline?buckets=0": "buckets",
        "spikes?profile=heap": "no file has that profile type",
    }.items():
        answer = viewer.get(f"/{query}&token={viewer.token}")
        assert (answer.status, cause in answer.text) == (400, True), answer.text
    for route in "timeline", "spikes", "profile":
        assert viewer.get(f"/{route}?range=1-9000000000&token={viewer.token}").status == 200
    for args, cause in [
        ([tmp_path / "missing"], "No such file"),
        ([PYROPROF], "not a pprof profile"),
        (["--state-dir", tmp_path / "missing"], "cannot read the daemon's profiles"),
        (["--listen", str(viewer.port), history.directory], "in use"),
    ]:
        done = subprocess.run([PYROPROF, "view", *args], capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr


@pytest.mark.full
def test_a_burst_among_four_services_is_named_with_the_module(vm, browser, serve):
    """The daemon's start is left out: under emulation, it has the largest spikes."""
    vm.build("services", "services.c")
    vm.run(
        f"""{IN_GUEST}
        ./services 600 >out & services=$!
        state_in_memory; start --interval 3s; sleep 3; early=$(ls state/archive/*.pb.gz)
        sleep 15; kill -USR1 $services; sleep 12
        stop; kill $services; rm $early; cp -r state/archive kept"""
    )
    second, cpu_ms = map(int, (vm.directory / "out").read_text().split()[-2:])
    page = browser.open(serve(vm.directory / "kept").url, 1440, 860)
    page.screenshot(vm.directory / "opened.png")
    page.choose("#spike-list button", "billing: parse_invoice")
    page.screenshot(vm.directory / "spike.png")
    assert page.text("start") == time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(second))
    name, _, total = page.rows()[0]
    value, unit = total.split()
    assert name == "parse_invoice"
    assert float(value) * {"s": 1000, "ms": 1}[unit] == pytest.approx(cpu_ms, rel=0.15)
