# SPDX-License-Identifier: Apache-2.0
"""What a parser of foreign data inherits, and what follows when one is killed."""

import gzip
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pprof
import pytest
from daemons import stored
from goservice import endpoint
from images import own_guest
from machines import PYROPROF, ROOT
from servers import http_reply, raw_server, wait_for
from stacks import assert_path, ms, of, under
from usage import family

SECRET = "Xq7kZp2w"
GIB = 1 << 30


def build_with_slow_debug_file(shell, name="app", flags=""):
    """With no build id, a parser takes the checksum of the debug file, which is 64 GiB of holes."""
    shell.build(name, "named.c", f"-Wl,--build-id=none {flags}")
    shell.run(f"cp {name} slow; objcopy --add-gnu-debuglink=slow {name}; truncate -s 64G slow")
    return shell.directory / "slow"


def stop_parser(pid, has_file, program="helper"):
    """Stops a sandboxed descendant that has a file open whose path contains `has_file`."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        for home in family(pid):
            with suppress(OSError):
                if program not in (home / "cmdline").read_text():
                    continue
                limited = re.search(r"Max processes +0 ", (home / "limits").read_text())
                if limited and any(has_file in os.readlink(fd) for fd in home.glob("fd/*")):
                    time.sleep(0.02)
                    os.kill(int(home.name), signal.SIGSTOP)
                    wait_for(lambda home=home: ") R " not in (home / "stat").read_text())
                    if ") T " in (home / "stat").read_text():
                        return home
        time.sleep(0.005)
    raise AssertionError("no parser came")


def kill(home, victim="parser"):
    parent = re.search(r"PPid:\s+(\d+)", (home / "status").read_text())[1]
    os.kill(int(home.name if victim == "parser" else parent), signal.SIGKILL)
    wait_for(lambda: not any(home.glob("fd/*")))


def writable_memory(home):
    spans = re.findall(r"^(\w+)-(\w+) rw-p", (home / "maps").read_text(), re.MULTILINE)
    with open(home / "mem", "rb", buffering=0) as memory:
        spans = [(int(start, 16), int(end, 16)) for start, end in spans]
        return b"".join(os.pread(memory.fileno(), end - start, start) for start, end in spans)


def assert_confined(home, daemon, memory, mapped=0):
    assert SECRET.encode() in writable_memory(Path(f"/proc/{daemon.process.pid}"))
    assert SECRET.encode() not in writable_memory(home)
    assert len(list(home.glob("fd/*"))) == 1
    ours, its = (
        int(re.search(r"Seccomp_filters:\s+(\d+)", (place / "status").read_text())[1])
        for place in (Path("/proc/self"), home)
    )
    assert its == ours + 1
    limit = int(re.search(r"Max address space +(\d+)", (home / "limits").read_text())[1])
    assert memory < limit - mapped < memory + GIB // 4


pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root may look into a parser")


def test_parser_of_files_has_no_secret_no_other_descriptor_and_a_limit(daemons):
    build_with_slow_debug_file(daemons.shell)
    daemons.run_target("./app", "60000")
    daemon = daemons.start(OTEL_EXPORTER_OTLP_HEADERS=f"key={SECRET}", ANYTHING=SECRET)
    assert_confined(stop_parser(daemon.process.pid, "/slow"), daemon, GIB, mapped=64 * GIB)


@pytest.mark.full
def test_memory_is_limited_by_a_kernel_that_ignores_rlimit_data(native):
    """Linux before 4.7 ignores RLIMIT_DATA for the memory that malloc() gets from mmap()."""
    native.run(f"make -s -C {ROOT} build/unit/test_sandbox")
    with own_guest(native.directory, parameters="ignore_rlimit_data=1") as vm:
        result = vm.run(f"""cat /sys/module/kernel/parameters/ignore_rlimit_data
            {ROOT}/build/unit/test_sandbox""")
    assert result.out.startswith("Y\n") and "PASSED" in result.err


def test_parser_of_scraped_profiles_has_the_same_and_its_death_is_explained(daemons):
    """Protobuf merges concatenated messages, so the reply parses as a million samples."""
    message = pprof.Builder().add(["main"], 1, 1).message
    more = type(message)(sample=message.sample).SerializeToString()
    body = gzip.compress(message.SerializeToString() + more * 10**6, 1)
    with raw_server(http_reply(body)) as url:
        config = "scrape_configs:\n" + endpoint(url, more="types: [cpu]")
        daemon = daemons.start(config=config, ANYTHING=SECRET)
        parser = stop_parser(daemon.process.pid, "/pyroprof.", "pyroprof-sidecar")
        assert_confined(parser, daemon, GIB // 2)
        kill(parser)
        wait_for(lambda: re.search("cannot scrape .* killed by signal 9", daemon.log))


@pytest.mark.parametrize("victim", ["parser", "helper"])
def test_one_kill_loses_no_stack(native, victim):
    slow = build_with_slow_debug_file(native)
    argv = [PYROPROF, *native.recorder().split()[1:], "--", "./app", "500"]
    with subprocess.Popen(argv, cwd=native.directory, stderr=subprocess.PIPE, text=True) as record:
        parser = stop_parser(record.pid, "/slow")
        slow.unlink()
        kill(parser, victim)
        said = record.communicate()[1]
    assert re.search(f"reading .*/app again: its {victim} was killed", said)
    assert "cannot name" not in said and "takes more than" not in said
    assert_path(native.load(), "main", "outer", "hot", least_ms=450)


@pytest.mark.full
def test_kills_in_a_row_are_retried_ever_later(daemons):
    slow = build_with_slow_debug_file(daemons.shell)
    daemons.run_target("./app", "100000")
    daemon, times = daemons.start(), []
    for number in range(8):
        parser = stop_parser(daemon.process.pid, "/slow")
        times.append(time.monotonic())
        if number == 7:
            slow.unlink()
        kill(parser)
    assert times[2] - times[1] > 0.7 and times[4] - times[3] > 1.7 and times[6] - times[5] > 3.7
    assert re.search("cannot name frames in .*/app: its parser was killed by signal 9", daemon.log)
    wait_for(lambda: under(stored(daemon.spool)[-1], "hot"), 60)


@pytest.mark.full
def test_rewritten_file_whose_parser_is_killed_never_gets_its_old_names(daemons):
    daemons.shell.build("app", "named.c", "-DHOT=hot_old")
    slow = build_with_slow_debug_file(daemons.shell, "new", "-DHOT=hot_new")
    os.mkfifo(daemons.shell.directory / "go")
    script = "read x <go; ./app 300; read x <go; cp new app; exec ./app 60000"
    daemons.run_target("bash", "-c", script)
    daemon = daemons.start()
    (daemon.directory / "go").write_text("\n")
    wait_for(lambda: any(under(one, "hot_old") for one in stored(daemon.spool)))
    (daemon.directory / "go").write_text("\n")
    kill(stop_parser(daemon.process.pid, "/slow"))
    parser = stop_parser(daemon.process.pid, "/slow")
    slow.unlink()
    kill(parser)
    wait_for(lambda: under(stored(daemon.spool)[-1], "hot_new"))
    old = [sample for one in stored(daemon.spool) for sample in under(one, "hot_old")]
    assert daemons.target not in {sample.labels["pid"] for sample in old}


@pytest.mark.full
def test_lines_come_after_their_parser_was_killed(daemons):
    slow = build_with_slow_debug_file(daemons.shell, flags="-g")
    slow.rename(later := slow.with_name("later"))
    daemons.run_target("./app", "200000")
    options = f"daemon --source perf --state-dir state --interval 3s -p {daemons.target}"
    daemons.run_target(PYROPROF, *options.split())
    time.sleep(1.5)
    later.rename(slow)
    kill(stop_parser(daemons.target, "/slow"))
    parser = stop_parser(daemons.target, "/slow")
    slow.unlink()
    kill(parser)

    def has_lines(profile):
        return any(frame.line for one in under(profile, "hot") for frame in one.frames[-1:])

    spool = slow.parent / "state/spool"
    wait_for(lambda: any(map(has_lines, stored(spool))), 100)
    assert under(stored(spool)[0], "hot") and not has_lines(stored(spool)[0])


def test_file_dated_ahead_is_named_though_its_date_passes_before_it_is_opened(native):
    native.build("app", "named.c")
    native.build("slow_clock.so", "slow_clock.c", "-shared -fPIC")
    script = "kill -STOP $PPID; cp app new; ./new 800 & sleep 0.3; kill -CONT $PPID; wait"
    profile = native.record(f"sh -c '{script}'", before="export LD_PRELOAD=$PWD/slow_clock.so")
    assert ms(under(profile, "hot")) > 0.97 * ms(of(profile, "new")) > 700
    assert "cannot name" not in profile.result.err


def test_parser_still_opens_the_shared_file_of_dwz(native):
    native.build("app", "inlined.cc", "-g", "g++")
    native.run("cp app twin; dwz -m shared.debug -r app twin")
    assert "weigh" in native.run("strings shared.debug").out
    profile = native.record("./app 300")
    assert ms(one for one in profile.samples if "weigh" in one.names[-1]) > 200
    (native.directory / "shared.debug").unlink()
    assert not any("weigh" in one.names[-1] for one in native.record("./app 300").samples)
