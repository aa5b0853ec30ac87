# SPDX-License-Identifier: Apache-2.0
"""Names and lines from a real debuginfod, and what a bad server costs."""

import os
import re
import subprocess
import time

import pprof
import pytest
from daemons import stored
from machines import WORKLOADS, Shell, execute_here
from servers import wait_for
from stacks import calls, ms, under
from symbolizer import build_id, chains, disagreements

URL = "http://127.0.0.1:8002"
CACHE = "DEBUGINFOD_CACHE_PATH=cache"


@pytest.fixture
def stripped(native):
    """`app` is stripped. As in a distribution, its debug file in `served/` needs a dwz file."""
    native.here(f"""g++ -O2 -g -Wl,--build-id -o full {WORKLOADS}/units/*.cc; strip -o app full
        mkdir served; objcopy --only-keep-debug full served/app.debug; cp full twin
        dwz -m served/shared.debug -M /nowhere/shared.debug served/app.debug twin
        objcopy --compress-debug-sections served/app.debug""")
    return build_id(native, "app")


@pytest.fixture
def near_server(native, stripped):
    """debuginfod listens on every address, so it runs in a network namespace with this shell."""
    as_user = os.geteuid() != 0
    serve = "ip link set lo up; exec debuginfod -d :memory: -c 1 -F served"
    with (native.directory / "server.log").open("w") as log:
        server = subprocess.Popen(
            ["unshare", "-rn" if as_user else "-n", "sh", "-ec", serve],
            cwd=native.directory,
            env={**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"},
            stdout=log,
            stderr=log,
        )
    enter = f"nsenter -t {server.pid} -n" + " -U --preserve-credentials" * as_user

    def execute(script, directory, timeout):
        (directory / "script").write_text(script)
        return execute_here(f"{enter} bash -e script", directory, timeout)

    try:
        wait_for(lambda: "started http" in (native.directory / "server.log").read_text(), 60)
        shell = Shell(execute, native.directory, "perf")
        for wanted in (stripped, build_id(native, "served/shared.debug")):
            shell.run(f"""export DEBUGINFOD_URLS={URL} DEBUGINFOD_CACHE_PATH=$PWD/probe
                until rm -rf probe; debuginfod-find debuginfo {wanted}; do sleep 0.1; done""")
        yield shell
    finally:
        server.kill()
        server.wait()


def assert_named(shell, profile):
    found = chains(profile, "app")
    assert not disagreements(found, shell.directory / "full")
    assert any([f.name for f in frames][-1:] == ["mix::State::twist"] for frames in found.values())


def assert_only_the_names_are_lost(profile, least_ms):
    samples = [sample for sample in profile.samples if calls(sample)[-1].startswith("app+0x")]
    assert ms(samples) > least_ms
    assert all("__libc_start_main" in sample.names for sample in samples)


def cached(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def test_record_and_symbolize_get_names_and_lines_from_a_real_server(near_server, stripped):
    shell = near_server
    before = shell.record("./app 200")
    assert_only_the_names_are_lost(before, 100)
    hint = rf"\d+% of the profile has no names in \S+/app, .*{stripped} \(set DEBUGINFOD_URLS"
    assert re.search(hint, before.result.err)
    shell.run(f"{CACHE}1 DEBUGINFOD_URLS={URL} pyroprof symbolize -o named.pb.gz out.pb.gz")
    assert_named(shell, shell.load("named.pb.gz"))

    after = shell.record("./app 200", before=f"export {CACHE} DEBUGINFOD_URLS=' {URL}/ '")
    assert_named(shell, after)
    assert not re.search("warning|no names", after.result.err)


@pytest.mark.full
def test_the_daemon_gets_names_and_lines_from_a_real_server(near_server):
    shell = near_server
    (shell.directory / "config.yaml").write_text(f"debuginfod:\n  urls: [{URL}]\n")
    result = shell.run("""./app 600000 & trap "kill $!" EXIT
        pyroprof daemon --source perf --interval 500ms -c config.yaml --state-dir state -p $! &
        until zcat state/archive/*.pb.gz 2>/dev/null | grep -qa mix::State::twist; do
            kill -0 $!; sleep 0.3; done
        sleep 1; kill $!; wait $!""")
    profiles = [p for p in stored(shell.directory / "state/archive") if chains(p, "app")]
    assert_only_the_names_are_lost(profiles[0], 0)
    first = next(profile for profile in profiles if under(profile, "mix::State::twist"))
    assert_named(shell, first)
    for profile in profiles[profiles.index(first) :]:
        assert not any(name.startswith("app+") for s in profile.samples for name in s.names)
    assert "debuginfod" not in result.err
    assert (shell.directory / "state/debuginfod").stat().st_mode & 0o777 == 0o700


def files_by_id(shell, **paths):
    """An answer for a mock, which serves each of `paths` for the build id that is its key."""

    def answer(request):
        path = paths.get(request.path.split("/")[-2])
        body = (shell.directory / path).read_bytes().decode("latin-1") if path else ""
        return 200 if path else 404, body, {}

    return answer


LIES = {
    "another-build": (
        f"g++ -O2 -g -Wl,--build-id -Dtwist=wrong -o lie {WORKLOADS}/units/*.cc",
        "its build id is",
    ),
    "no-build-id": ("objcopy -R .note.gnu.build-id full lie", "its build id is missing"),
    "still-stripped": ("cp app lie", "it has no symbols"),
    "a-web-page": ("echo '<html>Log in</html>' >lie", "not an ELF file"),
    "cut-short": ("head -c 9000 full >lie", "cut short"),
    "code-elsewhere": (
        f"g++ -O2 -g -no-pie -Wl,--build-id=0x$id -o lie {WORKLOADS}/units/*.cc",
        "its code lies elsewhere",
    ),
    "too-large": ("cp full lie; truncate -s 2M lie", "over the limit of 1000000 bytes"),
}


@pytest.mark.parametrize(
    "lie", [k if k == "another-build" else pytest.param(k, marks=pytest.mark.full) for k in LIES]
)
def test_a_lying_server_costs_only_those_names(native, mock, stripped, lie):
    native.here(f"id={stripped}; {LIES[lie][0]}")
    url = mock(files_by_id(native, **{stripped: "lie"})).url.replace("//", "//user:secret@")
    settings = f"export {CACHE} DEBUGINFOD_MAXSIZE=1000000 DEBUGINFOD_URLS={url}"
    profile = native.record("./app 200", before=settings)
    assert_only_the_names_are_lost(profile, 100)
    (warning,) = re.findall(r"debuginfod, for \S+/app: .*", profile.result.err)
    assert LIES[lie][1] in warning and "secret" not in profile.result.err
    assert "no server in DEBUGINFOD_URLS gave its debug file" in profile.result.err
    assert not cached(native.directory / "cache")


@pytest.mark.full
@pytest.mark.parametrize("fault", ["hangs", "absent", "fails", "redirects-to-a-file"])
def test_a_server_that_is_out_of_order_costs_only_those_names(native, mock, stripped, fault):
    server = mock()
    server.answer, message = {
        "hangs": (server.hang, "is too slow"),
        "absent": (None, "gives no reply"),
        "fails": (lambda _: (503, "", {}), "HTTP status 503"),
        "redirects-to-a-file": (
            lambda _: (302, "", {"Location": f"file://{native.directory}/full"}),
            "Unsupported protocol",
        ),
    }[fault]
    if fault == "absent":
        server.stop()
    settings = f"export {CACHE} DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_URLS={server.url}"
    profile = native.record("./app 200", before=settings, timeout=60)
    assert_only_the_names_are_lost(profile, 100)
    assert re.search(rf"debuginfod, for \S+/app: 127.0.0.1:\d+ .*{message}", profile.result.err)
    assert not cached(native.directory / "cache")

    good = mock(files_by_id(native, **{stripped: "full"}))
    assert_named(native, native.record("./app 200", before=f"{settings}' {good.url}'"))
    good.requests.clear()
    assert_named(native, native.record("./app 200", before=settings))
    assert not good.requests


@pytest.mark.full
def test_ctrl_c_ends_the_wait_for_a_server_and_keeps_the_profile(native, mock, stripped):
    server = mock()
    server.answer = server.hang
    process = subprocess.Popen(
        [native.toolchain.program, *native.recorder().split()[1:], "--", "./app", "200"],
        cwd=native.directory,
        env={"DEBUGINFOD_URLS": server.url, "DEBUGINFOD_TIMEOUT": "0", "XDG_CACHE_HOME": "cache"},
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        wait_for(lambda: server.requests)
        process.send_signal(2)
        (warning,) = re.findall("warning: (?:debuginfod|DEBUG).*", process.communicate(None, 30)[1])
        assert process.returncode == 0 and warning.endswith("the wait was interrupted")
    finally:
        process.kill()
    assert server.requests[0].path == f"/buildid/{stripped}/debuginfo"
    assert_only_the_names_are_lost(native.load(), 100)
    assert not cached(native.directory / "cache")


def descendants(pid):
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False).stdout
    return [p for child in map(int, children.split()) for p in (child, *descendants(child))]


@pytest.mark.full
def test_a_server_that_hangs_delays_no_interval(native, daemons, mock, stripped):
    server = mock()
    server.answer = server.hang
    daemons.run_target("./app", "600000")
    daemon = daemons.start(config=f"debuginfod: {{urls: {server.url}, timeout: 10m}}")
    wait_for(lambda: server.requests)
    daemon.wait_intervals(10)
    assert daemon.status()["dropped_intervals"] == 0 and len(server.requests) == 1

    sockets = native.here(f"ss -Htnp 'dport = :{server.port}'")
    (client,) = map(int, re.findall(r"pid=(\d+)", sockets))
    assert client in descendants(daemon.process.pid)
    status = native.here(f"cat /proc/{client}/status")
    assert re.search(r"Uid:\t[1-9]", status) and re.search(r"CapPrm:\t0+\n", status)

    server.answer = files_by_id(native, **{stripped: "full"})
    daemon.reload()
    wait_for(lambda: under(stored(daemon.spool)[-1], "mix::second"))
    began = time.monotonic()
    daemon.stop()
    assert time.monotonic() - began < 10
    assert [path.parent.name + path.stem for path in cached(daemon.spool / "../debuginfod")] == [
        stripped
    ]


@pytest.mark.full
def test_the_daemon_ignores_the_variable(daemons, mock, stripped):
    server = mock()
    daemons.run_target("./app", "600000")
    daemon = daemons.start(DEBUGINFOD_URLS=server.url)
    daemon.wait_intervals(5)
    assert any(chains(profile, "app") for profile in stored(daemon.spool)) and not server.requests


@pytest.mark.full
def test_the_cache_keeps_to_its_size_and_names_outlast_it(native, daemons, mock):
    names = [f"hot{number}" for number in range(4)]
    for name in names:
        native.build(f"{name}.debug", "named.c", f"-g -Wl,--build-id -DHOT={name}")
        native.here(f"strip -o {name} {name}.debug; truncate -s 400K {name}.debug")
    server = mock(files_by_id(native, **{build_id(native, n): f"{n}.debug" for n in names}))
    turns = "; ".join(f"./{name} 100" for name in names)
    daemons.run_target("sh", "-c", f"while :; do {turns}; done")
    daemon = daemons.start(config=f"debuginfod: {{urls: [{server.url}], max_size: 1M}}")

    def named():
        paths = sorted(daemon.spool.glob("*ms.pb.gz"))[-10:]
        return {n for p in paths for s in pprof.parse(p.read_bytes()).samples for n in s.names}

    wait_for(lambda: named() >= set(names), 60)
    downloads = len(server.accepted)
    daemon.wait_intervals(12)
    wait_for(lambda: named() >= set(names), 60)
    assert len(cached(native.directory / "state/debuginfod")) == 2
    assert len(server.accepted) == downloads
