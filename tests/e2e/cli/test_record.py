# SPDX-License-Identifier: Apache-2.0
"""`record` as a command: options, endings, exit status and messages. These use the perf source."""

import json
import os
import pty
import re
import signal
import time

import pytest
from machines import PYROPROF, WORKLOADS
from stacks import assert_path, count, ms, under, whole_share
from usage import Watched, megabytes


def test_table_and_closing_line(native):
    result = native.run(f"pyroprof record -F 499 -- {native.build('timed', 'timed.c')} shares 1000")
    assert re.search(r"\n *(5[5-9]|6[0-5])\.\d%.*(spin|sixty)\n", result.out)
    assert re.search(r"\d+ samples, [\d.]+% of user stacks whole.*, 0 lost; ", result.err)
    assert "recording:" not in result.err


def test_perf_source_gives_the_shares(native):
    profile = native.record(native.build("timed", "timed.c") + " shares 2000", "-F 1999")
    measured = json.loads(profile.result.out)
    for name in "sixty", "thirty", "ten":
        share = ms(assert_path(profile, name, least_ms=100)) / ms(profile.samples)
        assert share == pytest.approx(measured[name] / measured["self"], abs=0.03)


@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_exit_status_is_the_commands(native, script, status):
    native.run(f"{native.recorder()} -- sh -c '{script}'", status=status)
    assert native.load().types == [("samples", "count"), ("cpu", "nanoseconds")]


def test_command_runs_as_it_would_alone(native):
    probe = "sh -c 'cat; ls /proc/$$/fd; ulimit -n; grep ^Sig[BI] /proc/self/status; env | sort'"
    alone, profiled = (
        native.run(f"echo input | {prefix} env -u _ {probe}").out
        for prefix in ("", f"{native.recorder()} --")
    )
    assert profiled == alone and alone.startswith("input\n")


@pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_command_that_cannot_run_leaves_no_file(native, command, status):
    assert f"cannot run {command}" in native.run(f"{native.recorder()} -- {command}", status).err
    assert not list(native.directory.iterdir())


def test_ctrl_c_writes_the_profile_and_a_terminal_sees_progress(native):
    native.build("app", "named.c")
    pid, terminal = pty.fork()
    if not pid:
        os.chdir(native.directory)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execv(PYROPROF, [*native.recorder().split(), "--", "./app", "60000"])
    seen = b""
    while b"recording: 1." not in seen:
        seen += os.read(terminal, 4096)
    os.write(terminal, b"\x03")
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 128 + signal.SIGINT
    assert re.search(rb"recording: [\d.]+ s, [1-9]\d* samples", seen)
    with pytest.raises(OSError, match="Input/output"):  # the end of what a terminal has
        while True:
            seen += os.read(terminal, 4096)
    assert b"wrote out.pb.gz" in seen
    assert_path(native.load(), "outer", "hot", least_ms=500)


def test_sigterm_writes_the_profile_and_reaches_the_command(native):
    program = native.build("app", "named.c")
    working = "await 'app=$(pgrep -x -P $! app)'; await_work $app 600"
    native.run(f"{native.recorder()} -- {program} 60000 & {working}; kill $!; wait $!", status=143)
    assert ms(under(native.load(), "hot")) > 300


def test_duration_ends_the_command(native):
    start = time.monotonic()
    profile = native.record(native.build("app", "named.c") + " 60000", "-d 700ms")
    assert profile.duration_ns == pytest.approx(700e6, rel=0.1) and time.monotonic() - start < 30


def test_pid_is_followed_until_it_ends_and_left_running_after_a_duration(native):
    program = native.build("app", "named.c")
    native.run(f"""{program} 2000 & await_work $! 10
        {native.recorder("-p $! -d 0.3", "early.pb.gz")}; kill -0 $!
        {native.recorder("-p $!")}""")
    assert_path(native.load("early.pb.gz"), "outer", "hot", least_ms=150)
    assert_path(native.load(), "outer", "hot", least_ms=500)


FAILURES = {
    "-p 4194303": (1, r"process 4194303: no such process.*pgrep"),
    "-p nginx": (2, r"-p takes a whole number"),
    "--cgroup /etc": (1, r"/etc: it is no cgroup.*/proc/PID/cgroup"),
    "-o /nonexistent/x.html": (1, r"/nonexistent/x.html.*\(.+\)"),
    "-o /proc/x.html": (1, r"/proc/x.html.*\(.+\)"),
    "-o x.svg": (2, r"\.html"),
    "-F 0": (2, r"from 1 to 10000"),
    "-d soon": (2, r"such as 30s"),
    "-t disk": (2, r"-t takes cpu, block"),
    "--source ebpf": (2, r"auto, module or perf"),
    "--stack-size 2M": (2, r"from 1K to 1M"),
    "--debug-dir /nonexistent": (2, r"/nonexistent: No such file"),
    "-p 1 --cgroup x": (2, r"only one of"),
    "--name x --unit x": (2, r"only one of"),
    "--unit=": (2, r"--unit is empty"),
    "-t cpu,disk": (2, r"not 'disk'"),
    "-t cpu,wall": (1, r"wall: that takes the module"),
    "-t cpu,wall --sample-type delay": (2, r"none of cpu, wall has the sample type 'delay'"),
    "--no-idle": (2, r"give -t wall"),
}


@pytest.mark.parametrize("options", FAILURES)
def test_bad_request_is_refused_before_anything_runs(native, options):
    status, message = FAILURES[options]
    assert re.search(message, native.run(f"{native.recorder(options)} -- touch ran", status).err)
    assert not list(native.directory.iterdir())


def test_unusable_scratch_directory_is_found_before_recording(native):
    error = native.run(f"TMPDIR=/nonexistent {native.recorder()} -- touch ran", 1).err
    assert re.search("/nonexistent.*TMPDIR", error) and not list(native.directory.iterdir())


def test_recording_with_very_many_stacks_is_whole(native):
    """So many samples are written as several gzip members."""
    compiler = f"g++ -O2 -DHEAVY -S -o /dev/null {WORKLOADS}/templates.cc"
    profile = native.record(f"bash -c 'while ((SECONDS < 7)); do {compiler}; done'", "-F 1999")
    assert len(profile.samples) > 2 * 4096 and whole_share(profile.samples) > 0.98
    assert (
        f": {count(s for s in profile.samples if s.names != ['[lost]'])} samples"
        in profile.result.err
    )
    native.run("pyroprof report -o again.pb.gz out.pb.gz")
    assert native.load("again.pb.gz").total_ns == profile.total_ns


def test_report_refuses_a_recording_of_another_type_than_it_was_asked_for(native):
    native.record(native.build("app", "named.c") + " 100")
    refused = native.run("pyroprof report -t heap out.pb.gz", 1).err
    assert "out.pb.gz is not a heap profile" in refused
    assert "Total cpu" in native.run("pyroprof report -t cpu out.pb.gz").out


@pytest.mark.parametrize("output", ["-o out.pb.gz", "-o out.html", ""])
def test_memory_stays_within_its_limit_and_the_total_stays_true(native, monkeypatch, output):
    """Whole, these stacks would take over 15 MB in each of their forms."""
    native.build("branches", "branches.c")

    def record(milliseconds):
        options = f"--source perf --no-lines -F 8000 --stack-size 8K --memory-limit 16M {output}"
        argv = [PYROPROF, "record", *options.split(), "--", "./branches", str(milliseconds), "250"]
        watched, peak = Watched(argv), 0
        while watched.runs():
            peak = max(peak, megabytes(watched.process.pid, alone=True))
            time.sleep(0.005)
        return watched.usage.said, peak * 1e6

    monkeypatch.chdir(native.directory)
    (_, least), (said, peak) = record(50), record(2000)
    assert peak - least < 16 * 2**20
    assert "raise --memory-limit" in said
    cut = int(re.search(r"(\d+) by the limit on memory", said)[1])
    if output.endswith(".pb.gz"):
        samples = native.load().samples
        assert ms(samples) == pytest.approx(2000, rel=0.05)
        assert count([s for s in samples if len(s.frames) < 250]) >= cut > 1000
        assert count([s for s in samples if "main" in s.names]) > 1000


def test_target_that_never_stops_forking_may_lack_a_task_and_says_so(native):
    """Its many threads make each try at opening the events long enough for another fork."""
    program = """import os, threading, time
for _ in range(200):
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
open("ready", "w").close()
os.system("until [ -e stop ]; do sleep 0.3 & sleep 0.001; done; wait")"""
    (native.directory / "forks.py").write_text(program)
    native.run(f"""trap 'touch stop; wait' EXIT; /usr/bin/python3 forks.py & await test -e ready
        {native.recorder("--no-lines -d 200ms")} -p $!""")
    assert any("may be missing" in comment for comment in native.load().comments)
