# SPDX-License-Identifier: Apache-2.0
"""A process that holds its mmap lock on a frozen file system costs only its own names."""

import json
import re
from itertools import pairwise

import pprof
import pytest
from daemons import IN_GUEST
from stacks import calls, count, has_user_stack, is_whole, ms, of, under, user_frames

WATCHDOG_SECONDS = 4
PROMPT_SECONDS = 4

# Stands in for systemd.
LISTENER = """
import socket, time
systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
systemd.bind("/run/stuck.notify")
while message := systemd.recv(256):
    print(time.time(), message.split()[0].decode(), flush=True)
"""

# `pgrep` and `ps` would hang on a stuck process, so these functions use neither. An old kernel lets
# no signal end such a read, so `hangs` does not wait for its own. If that one is left, the
# daemon's will be too, and `stop` lists the files that they keep open. Each wait and each freeze
# has a time limit, so that a failure spoils no later test. `lose` stops the daemon and overflows
# its side-band ring. `mount -o loop` would need CONFIG_BLK_DEV_WRITE_MOUNTED.
FROZEN = f"""{IN_GUEST} state_in_memory
    modprobe -a loop ext4; disk=$(mktemp -d); cp disk.img $disk.img
    loop=$(losetup -f --show $disk.img); mount $loop $disk; losetup -d $loop
    echo >$disk/file; rm -f /run/stuck.notify
    finish() {{ thaw || true; cp -a state/spool . || true; cat log >&2 || true
        umount -l state $disk; rm $disk.img; }}
    trap finish EXIT
    freeze() {{ fsfreeze -f $disk; (sleep 110; thaw) & }}
    thaw() {{ fsfreeze -u $disk 2>/dev/null; }}
    mark() {{ echo $1 ${{2-$EPOCHREALTIME}}; }}
    await_seconds=60
    launch() {{ read ready < <(exec ./$1 $disk/file ${{@:2}}); declare -g $1=$!; mark $1 $!; }}
    hangs() (cat /proc/$1/${{2-cmdline}} &>/dev/null & echo $! >reader; sleep 1; kill -9 $! 2>&-)
    stick() {{ kill -USR1 $@; sleep 0.5; for pid; do await "hangs $pid"; done; }}
    lose() {{ kill -STOP $daemon; taskset 1 ./mappings 4000 0 0; kill -CONT $daemon; }}
    start() {{
        /usr/bin/python3 -IS listener.py >notices & await "[ -S /run/stuck.notify ]"
        mark starting
        NOTIFY_SOCKET=/run/stuck.notify WATCHDOG_USEC={WATCHDOG_SECONDS}000000 pyroprof daemon \\
            --source module --no-lines --state-dir state --interval 1s "$@" 2>log & daemon=$!
        await_intervals 2
    }}
    stop() {{
        mark stopping; kill $daemon
        if grep -qs '^State:.D' /proc/$(<reader)/status; then
            await "[ ! -e /proc/$daemon/cwd ]"; ls -l /proc/$daemon/task/*/fd >held; thaw
        fi
        await "[ ! -e /proc/$daemon ]"; wait $daemon; mark stopped
    }}
"""


class Run:
    """What a script left behind. Its marks, which are times and pids, are attributes."""

    def __init__(self, vm, script, programs=("stuck",), timeout=240):
        vm.build("stuck", "stuck.c", "-pthread -Wl,-z,now")
        vm.build("mappings", "mappings.c")
        vm.build("healthy", "named.c")
        vm.here("truncate -s 4M disk.img; /sbin/mkfs.ext4 -q disk.img")
        for program in set(programs) - {"stuck"}:
            vm.here(f"cp stuck {program}")
        (vm.directory / "listener.py").write_text(LISTENER)
        result = vm.run(FROZEN + script, timeout=timeout)
        self.directory, self.log = vm.directory, result.err
        if (held := vm.directory / "held").exists():
            assert "-> /proc/" in held.read_text()
            assert not re.search("/dev/pyroprof|/state", held.read_text())
        for name, value in map(str.split, result.out.splitlines()):
            setattr(self, name, float(value) if "." in value else int(value))

    def intervals(self, since, until):
        """The intervals between two times, each with the time at which it was stored."""
        found = []
        for path in sorted((self.directory / "spool").glob("*ms.pb.gz")):
            profile = pprof.parse(path.read_bytes())
            profile.end = (profile.start_ns + profile.duration_ns) / 1e9
            profile.stored_at = path.stat().st_mtime
            if since <= profile.start_ns / 1e9 and profile.end <= until:
                found.append(profile)
        assert found
        return found

    def notices(self, kind):
        lines = (self.directory / "notices").read_text().splitlines()
        return [float(time) for time, text in map(str.split, lines) if text == kind]

    def warnings(self, name):
        return len(re.findall(rf"process {getattr(self, name)} \({name}\) is stuck", self.log))

    def assert_on_time(self, since, until):
        """Intervals keep coming, with the healthy process named, and the watchdog is fed."""
        profiles = self.intervals(since, until)
        for times in ([one.stored_at for one in profiles], self.notices("WATCHDOG=1")):
            times = [since, *(time for time in times if since < time < until), until]
            assert max(b - a for a, b in pairwise(times)) < WATCHDOG_SECONDS, times
        # After any loss, samples wait while their files are checked, and may miss an interval.
        healthy = [sample for profile in profiles for sample in of(profile, "healthy")]
        assert ms(s for s in healthy if is_whole(s) and "hot" in s.names) > 0.9 * ms(healthy)

    def assert_unnamed(self, name, since, until):
        profiles = self.intervals(since, until)
        samples = list(filter(has_user_stack, (s for one in profiles for s in of(one, name))))
        assert count(samples) > 10
        for sample in samples:
            assert sample.names[0] == "[truncated]", sample.names
            assert not any(frame.mapping for frame in user_frames(sample)), sample.names

    def assert_named(self, name, since, until):
        samples = [sample for one in self.intervals(since, until) for sample in of(one, name)]
        named = [s for s in samples if is_whole(s) and {"main", "hot_stuck"} <= set(calls(s))]
        assert count(samples) > 10 and count(named) > 0.8 * count(samples)


def test_stuck_process_delays_nothing_at_the_start_or_after_a_loss(vm):
    (vm.directory / "config.yaml").write_text("frequency: 99")
    script = """./healthy 900000 & launch early busy; launch late busy; freeze; stick $early
        start -c config.yaml; mark started; await_intervals 3; mark sticking
        stick $late; lose; mark lost; sleep 2; await_intervals 3; mark reloading
        echo 'frequency: 101' >config.yaml; kill -HUP $daemon; await 'grep -q reloaded log'
        mark reloaded; pyroprof status --json --state-dir state >status
        thaw; mark thawed; await_intervals 3; await '[ $(grep -c "no longer stuck" log) = 2 ]'
        mark refreezing; freeze; stick $early; lose; await_intervals 1; stop"""
    run = Run(vm, script, ["early", "late"])
    assert run.notices("READY=1")[0] - run.starting < 2 * PROMPT_SECONDS
    run.assert_on_time(run.started, run.sticking)
    run.assert_on_time(run.lost, run.reloading)
    assert run.reloaded - run.reloading < PROMPT_SECONDS
    assert run.stopped - run.stopping < PROMPT_SECONDS
    assert (run.warnings("early"), run.warnings("late")) == (2, 1)
    assert run.log.count("is stuck") == 3

    run.assert_unnamed("early", run.starting, run.reloading)
    run.assert_named("late", run.started, run.sticking)
    run.assert_unnamed("late", run.lost, run.reloading)
    assert json.loads((vm.directory / "status").read_text())["cut_stacks"]["stuck_process"] > 20
    run.assert_named("early", run.thawed, run.refreezing)
    run.assert_named("late", run.thawed, run.refreezing)


RULES = """
profile_types: [cpu, block]
relabel_configs:
- {source_labels: [__meta_process_commandline], regex: '.* private', action: drop}
- {source_labels: [__meta_process_exe], target_label: exe}
"""


@pytest.mark.full
def test_stuck_process_is_withheld_until_the_rules_can_see_its_command_line(vm):
    (vm.directory / "config.yaml").write_text(RULES)
    script = """./healthy 900000 & launch kept busy; launch dropped busy private
        freeze; stick $kept $dropped; start -c config.yaml; await_intervals 3
        mark started; await_intervals 4
        mark asking; pyroprof status --json --state-dir state >status
        pyroprof status --targets --state-dir state >targets
        thaw; mark thawed; await_intervals 3; stop"""
    run = Run(vm, script, ["kept", "dropped"])
    run.assert_on_time(run.started, run.asking)
    assert (run.warnings("kept"), run.warnings("dropped")) == (1, 1)
    for profile in run.intervals(run.started, run.asking):
        assert not of(profile, "kept") and ms(under(profile, "[lost]")) > 100
    assert json.loads((vm.directory / "status").read_text())["lost_samples"]["stuck_process"] > 20
    assert (vm.directory / "targets").read_text().count("withheld, as it is stuck") == 2

    run.assert_named("kept", run.thawed, run.stopped)
    everything = [pprof.parse(path.read_bytes()) for path in vm.directory.glob("spool/*.pb.gz")]
    assert not any(of(profile, "dropped") for profile in everything)
    exes = {sample.labels["exe"] for profile in everything for sample in of(profile, "kept")}
    assert exes == {str(vm.directory / "kept")}


@pytest.mark.full
def test_hundreds_of_stuck_processes_do_not_add_up_to_a_stall(vm):
    """A wait of 100 ms for each would be half a minute. The healthy process is listed last."""
    script = """for i in $(seq 300); do launch stuck idle; all="$all $stuck"; done
        ./healthy 900000 & freeze; kill -USR1 $all; sleep 3; await "hangs $stuck"
        start; mark started; await_intervals 4; stop"""
    run = Run(vm, script)
    assert run.notices("READY=1")[0] - run.starting < 2 * PROMPT_SECONDS
    run.assert_on_time(run.started, run.stopping)
    assert run.stopped - run.stopping < PROMPT_SECONDS
    assert len(set(re.findall(r"process (\d+) \(stuck\) is stuck", run.log))) == 300
    assert run.log.count("is stuck") == 300


@pytest.mark.full
def test_record_ends_beside_a_process_that_is_stuck_in_exec(vm):
    """On newer kernels even /proc/PID/stat hangs for such a process, and -p reads every one."""
    script = f"""./healthy 900000 & healthy=$!; launch stuck exec; freeze; stick $stuck
        child=$(grep -ls "^PPid:.$stuck$" /proc/[0-9]*/status | cut -d/ -f3 || true)
        mark child $child; await "hangs $child stack"
        timeout -s KILL 60 {vm.recorder("--no-lines -d 2 -p $healthy", "healthy.pb.gz")}
        timeout -s KILL 60 {vm.recorder("--no-lines -d 2 -p $child", "child.pb.gz")}
        timeout -s KILL 60 {vm.recorder("--no-lines -d 2 -a")}"""
    run = Run(vm, script)
    for name in ("healthy.pb.gz", "out.pb.gz"):
        assert ms(filter(is_whole, under(vm.load(name), "hot"))) > 1000
    assert run.warnings("stuck") == 1
    assert run.log.count(f"process {run.child} (stuck) is stuck") == 2


HEAP_RULES = """
profile_types: [cpu, heap]
heap_budget: 0
relabel_configs:
- {source_labels: [__meta_process_comm], regex: chosen, target_label: __profile_types__,
   replacement: 'cpu, heap'}
"""


@pytest.mark.full
def test_heap_probes_wait_for_the_thaw_so_that_fork_does_not(vm):
    """To probe libc, the kernel would wait for the stuck process, and hold up every fork."""
    vm.build("chosen", "heap.c", "-pthread")
    (vm.directory / "config.yaml").write_text(HEAP_RULES)
    script = """./healthy 900000 & launch stuck idle; freeze; stick $stuck
        start -c config.yaml; mark started; ./chosen churn &
        await 'grep -q "probes are not put in" log'; await_intervals 3; mark thawing; thaw
        await 'ls state/spool/*.heap.pb.gz >/dev/null 2>&1'; await_intervals 2; stop"""
    run = Run(vm, script)
    run.assert_on_time(run.started, run.thawing)
    heaps = [pprof.parse(path.read_bytes()) for path in vm.directory.glob("spool/*.heap.pb.gz")]
    assert any(under(profile, "churn") for profile in heaps)


@pytest.mark.full
def test_source_lines_are_not_sought_through_a_stuck_process(vm):
    """The only process that maps the program gets stuck after its maps have been read."""
    vm.build("lined", "stuck.c", "-g -pthread -Wl,-z,now")
    script = f"""launch lined busy; freeze
        timeout -s KILL 100 {vm.recorder("-p $lined")} & recorder=$!; sleep 10; stick $lined
        kill $recorder; wait $recorder"""
    run = Run(vm, script, [])
    frames = [frame for one in vm.load().samples for frame in one.frames]
    assert {frame.file[-8:] for frame in frames if frame.name == "hot_stuck"} == {"/stuck.c"}
    assert "too long" not in run.log
