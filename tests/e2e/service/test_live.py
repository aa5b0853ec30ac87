# SPDX-License-Identifier: Apache-2.0
"""The daemon's live socket, and `pyroprof top` on real samples."""

import os
import re
import socket
import time
from pathlib import Path

import pprof
import pytest
from daemons import stored
from machines import PYROPROF
from servers import wait_for
from terminals import Terminal, connect, read_answer

TOP = "pyroprof top --state-dir state"
NOBODY = "setpriv --reuid 65534 --regid 65534"


def live_thread(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task")
    return wait_for(
        lambda: [t for t in threads.iterdir() if (t / "comm").read_text() == "pyroprof-live\n"]
    )[0]


def stays_asleep(thread):
    before = (thread / "schedstat").read_text()
    time.sleep(1.3)
    return before == (thread / "schedstat").read_text()


def ask(daemon):
    return read_answer(connect(daemon.directory / "state"))


@pytest.fixture
def daemon(daemons):
    started = daemons.start(pace="-F 499")
    live_thread(started)
    return started


def test_seconds_follow_one_another_and_add_up_to_the_programs_own_clock(native, daemons):
    program = native.build("services", "services.c")
    daemons.run_target("sh", "-c", f"exec {program} 60 >out")
    daemon = daemons.start(pace="-F 499")
    live_thread(daemon)
    seconds = [pprof.parse(ask(daemon)[1])]
    native.run(f"kill -USR1 {daemons.target}")
    while "burst" not in (out := (native.directory / "out").read_text()):
        seconds.append(pprof.parse(ask(daemon)[1]))
    seconds.append(pprof.parse(ask(daemon)[1]))
    for earlier, later in zip(seconds, seconds[1:], strict=False):
        assert abs(earlier.start_ns + earlier.duration_ns - later.start_ns) < 20e6
    ns = sum(s.ns for second in seconds for s in second.samples if "parse_invoice" in s.names)
    assert ns / 1e6 == pytest.approx(int(out.split()[-1]), rel=0.15)


@pytest.mark.full
def test_live_thread_runs_only_while_a_client_asks(daemon):
    thread = live_thread(daemon)
    wait_for(lambda: stays_asleep(thread), 3)
    with connect(daemon.directory / "state"):
        assert not stays_asleep(thread)
        wait_for(lambda: stays_asleep(thread), 6)


@pytest.mark.full
def test_stopped_killed_silent_and_many_clients_neither_delay_nor_bloat_the_daemon(native, daemons):
    """The profile of a second is larger than a socket holds, so that a send cannot finish."""
    count = 300
    name = "f{}_" + "x" * 2000
    source = "volatile int v;\n"
    for number in range(count):
        call = f"{name.format(number - 1)}();" if number else "for (;;) v++;"
        source += f"void {name.format(number)}(void) {{ {call} }}\n"
    source += f"int main(void) {{ {name.format(count - 1)}(); }}"
    (native.directory / "deep.c").write_text(source)
    native.here("gcc -O0 deep.c -o deep")
    daemons.run_target("./deep")
    daemon, state = daemons.start(pace="--interval 1s"), native.directory / "state"
    thread, process = live_thread(daemon), Path(f"/proc/{daemon.process.pid}")

    def anonymous_kib():
        return int(re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())[1])

    wait_for(lambda: ask(daemon)[0]["size"] > 500_000)
    memory, files, before = anonymous_kib(), len(os.listdir(process / "fd")), daemon.status()
    began = time.monotonic()
    for _ in range(100):
        connect(state).close()
    silent = [connect(state, request) for request in [b"", b"\xff" * 9999, b"nonsense"] * 30]
    stopped = [connect(state) for _ in range(100)]
    reader, peak = connect(state), 0
    reader.setblocking(False)
    while True:
        peak = max(peak, anonymous_kib())
        assert len(os.listdir(process / "fd")) < files + 32 + 10
        try:
            reader.recv(1, socket.MSG_PEEK)
            break
        except BlockingIOError:
            time.sleep(0.005)
    reader.setblocking(True)
    heading, body = read_answer(reader)
    took = time.monotonic() - began
    assert len(body) == heading["size"] and took < 10
    assert peak < memory + 8192
    assert daemon.status()["intervals"] - before["intervals"] >= took - 2
    heading, body = read_answer(stopped[0])
    assert len(body) < heading["size"]
    wait_for(lambda: stays_asleep(thread), 6)
    stopped += [connect(state) for _ in range(100)]
    time.sleep(1.2)
    began = time.monotonic()
    daemon.stop()
    assert time.monotonic() - began < 3
    for client in silent + stopped:
        client.close()


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be another user")
def test_only_those_who_may_read_the_profiles_may_follow(native, daemons):
    """The directory is open to all, so that only the socket's own mode stands in the way."""
    native.run(f"mkdir state; chgrp 4242 state; chmod 2750 state; cp {PYROPROF} .")
    live_thread(daemons.start())
    native.run("chmod o+rx . state")
    result = native.run(f"{NOBODY} --clear-groups ./{TOP} -n 1", status=1)
    assert not result.out and "permission denied (use sudo, or join the group" in result.err
    assert "timed" in native.run(f"{NOBODY} --groups 4242 ./{TOP} -n 1 -w 1").out


@pytest.mark.full
def test_top_outlasts_a_restart_of_the_daemon(native, daemons, daemon):
    with Terminal(native, TOP) as top:
        top.wait(rf"process {daemon.process.pid}\)(.|\n)* timed ")
        top.press("t", r"does not take block, only cpu \(it needs the module\)")
        top.press("T", " timed ")
        daemon.kill()
        assert " timed " in top.wait("the daemon has stopped")
        again = daemons.start()
        top.wait(rf"process {again.process.pid}\).*\n.*\n.*lost.*\n\n")


def test_top_samples_a_process_by_itself_until_that_ends(native, daemons):
    """A process may give itself any name, and both the title and the tables show it."""
    native.build("app", "timed.c")
    name = "a\x1b]2;owned\x07"
    (native.directory / "app").rename(native.directory / name)
    daemons.run_target(f"./{name}", "duty", "3000")
    text = re.escape("a\ufffd]2;owned\ufffd")
    with Terminal(native, f"pyroprof top --source perf -F 499 -p {daemons.target}") as top:
        top.wait(rf"sampling {text} \(process {daemons.target}\) by itself; perf, 499 Hz")
        top.wait(rf"100.0% +{text} ")
        top.press("t", "the perf source does not take block")
        top.press("1", "SELF%(.|\n)*%")
        daemons.processes[0].kill()
        top.wait("the process has ended")
        assert "owned" not in top.ask("pane_title")


def test_batch_ends_with_the_last_process_of_a_name_and_has_all_their_time(native):
    name = f"top{os.getpid()}"
    native.build(name, "timed.c")
    result = native.run(
        f"""./{name} burst 2 300 >out & first=$!; ./{name} burst 3 600 >>out &
        until grep -qx {name} /proc/$first/comm && grep -qx {name} /proc/$!/comm; do :; done
        pyroprof top --source perf -F 499 -w 60 --name {name}"""
    )
    assert "(2 processes)" in result.out and "the process has ended" in result.err
    assert float(re.search(r"lost; cpu (\S+) ms", result.out)[1]) == pytest.approx(900, rel=0.1)


@pytest.fixture
def services(vm):
    """Starts the four services in the guest, and returns a function that starts more."""
    vm.build("services", "services.c")
    vm.run("mkdir state; mount -t tmpfs -o size=16M none state")

    def start(command, log):
        """The agent ends the script's process group, so the script waits until it has left."""
        return vm.run(
            f"""setsid {command} >{log} 2>&1 &
            await "read -ra stat </proc/$!/stat && ((stat[5] == $!))"; echo $! | tee -a pids"""
        ).out.strip()

    start.pid = start("./services 600", "out")
    vm.run("await grep ready out")
    yield start
    vm.run(
        """kill $(cat pids)
        for pid in $(cat pids); do await "! grep -v ') Z' /proc/$pid/stat"; done
        umount -l state"""
    )


def start_daemon(vm, services, options=""):
    pid = services(f"pyroprof daemon --source module --state-dir state {options}", "log")
    vm.run(f"await test -S state/live.sock; await-helpers {pid}")


def watch_burst(shell, top, pid):
    """Returns the first screen on which the burst leads, which must come before the burst ends."""
    first = top.wait("search .* rank_results", 90)
    assert float(re.search(r"(\S+) +\S+ +search ", first)[1]) < 50, first
    screens = top.film(pid)
    began = int(re.search(r"begins (\d+)", shell.run("cat out").out)[1])
    before = [screen for at, screen in screens if at < began][-1]
    assert all(f" {name} " in before for name in ("search", "gateway", "billing")), before
    assert "parse_invoice" not in before
    leads = re.compile(r"\(all\).*\n.* billing .* parse_invoice")
    seen_at, screen = next((seen for seen in screens if leads.search(seen[1])), screens[-1])
    print(f"{screen}named {seen_at - began:.2f} s after it began")
    assert began < seen_at < began + 2, screen
    assert re.search(r"SELF%.*\n(.* rank_results\n)?.* parse_invoice\n", screen), screen
    return screen


@pytest.mark.full
def test_burst_among_four_services_is_named_while_it_lasts(vm, services):
    start_daemon(vm, services)
    with Terminal(vm, TOP, (80, 24)) as top:
        assert "following the daemon" in watch_burst(vm, top, services.pid)
        top.press("Space + + + + / p a r s e _ i Enter Enter", "Callers of parse_invoice")
        top.wait(r"^> 100.0%.* import_invoices ← ")


@pytest.mark.full
def test_with_no_daemon_top_samples_the_host_and_changes_its_type(vm, services):
    with Terminal(vm, "pyroprof top", (80, 24)) as top:
        assert "sampling the host by itself; module" in watch_burst(vm, top, services.pid)
        top.press("2 / s e r v e Enter", r"\[2 block\](.|\n)* services +serve$")
        top.press("7 / r a n k Enter", r"\[7 wall\](.|\n)* services +rank_results$")
        top.press("6", "heap slows what it watches")
        top.press("1", "search .* rank_results")
    result = vm.run(f"cp {PYROPROF} /tmp; {NOBODY} --clear-groups /tmp/pyroprof top", status=1)
    print(result.err)
    assert "cannot follow a daemon" in result.err and "cannot sample without it" in result.err
    assert "root" in result.err and not result.out


@pytest.mark.full
def test_thread_that_never_wakes_waits_a_second_in_each_second(vm, services):
    """The daemon's own intervals list it too, and neither list may take time from the other."""
    start_daemon(vm, services, "-t cpu,block --interval 5s")
    sleeper = int(services("sleep 600", "/dev/null"))
    time.sleep(3)
    out = vm.run(f"{TOP} -t block --label pid={sleeper} -n 4 -w 3").out
    print(out)
    windows = re.findall(r"\((\S+) s\): .* delay (\S+) s", out)
    assert len(windows) == 4
    for covered, waited in windows:
        assert float(waited) == pytest.approx(float(covered), rel=0.15)
    vm.run("mkdir kept; cp state/spool/*.block.pb.gz kept")
    last = stored(vm.directory / "kept", "block")[-2:]
    waited = sum(
        s.values["delay"] for p in last for s in p.samples if s.labels.get("pid") == sleeper
    )
    assert waited == pytest.approx(sum(profile.duration_ns for profile in last), rel=0.05)
