# SPDX-License-Identifier: Apache-2.0
"""Runs the daemon: here, on a command that the test starts, or in the guest, on the whole host."""

import itertools
import json
import os
import re
import shlex
import signal
import subprocess
import time

import pprof
from machines import PYROPROF
from servers import wait_for

# Shell functions for the guest. `start` returns once the daemon has finished an interval, and
# its helpers, which take both emulated CPUs at first, are idle.
# `await_intervals N` waits until the daemon has stored N more intervals.
# `status` needs `state_in_memory` first, since a socket does not work on the shared directory.
IN_GUEST = """
    state_in_memory() {
        mkdir state; mount -t tmpfs -o size=16M none state; trap 'umount -l state' EXIT
    }
    start() {
        pyroprof daemon --source module --no-lines --state-dir state "$@" 2>>log & daemon=$!
        until ls state/spool/*.pb.gz >/dev/null 2>&1; do kill -0 $daemon || cat log; sleep 0.3
            kill -0 $daemon; done
        await-helpers $daemon
    }
    count_intervals() { set -- state/spool/*ms.pb.gz; [ -e $1 ] && echo $# || echo 0; }
    await_intervals() { await "[ \\$(count_intervals) -ge $(($(count_intervals) + $1)) ]"; }
    stop() { kill $daemon; wait $daemon; cat log >&2; }
"""
SERVICES = [f"s{number:02}" for number in range(20)]


def stored(directory, name="cpu"):
    """The profiles of one type in a directory, oldest first."""
    paths = sorted(directory.glob("*ms.pb.gz" if name == "cpu" else f"*ms.{name}.pb.gz"))
    return [pprof.parse(path.read_bytes()) for path in paths]


def make_profile(path, stacks=3, services=("api",), age=60, **fields):
    """Each stack has its own function, and 10 ms for each service."""
    start = time.time_ns() - age * 10**9
    builder = pprof.Builder(**{"time_nanos": start, "duration_nanos": 15 * 10**9, **fields})
    for number in range(stacks):
        for service in services:
            labels = {"service_name": service, "comm": "app", "thread_name": "t", "pid": 7}
            builder.add(["main", f"function_{number:08}"], 1, 10_000_000, **labels)
    path.parent.mkdir(exist_ok=True)
    return builder.write(path)


def make_replicas(path, pods=5, stacks=3, **labels):
    """Two services, whose pod N has N times 10 ms in each stack. `labels` go on web's pod 2."""
    builder = pprof.Builder(time_nanos=time.time_ns() - 60 * 10**9, duration_nanos=15 * 10**9)
    for service in "web", "api":
        for pod, number in itertools.product(range(1, pods + 1), range(stacks)):
            own = {"service_name": service, "namespace": "shop", "pod": f"{service}-{pod}"}
            own |= labels if own["pod"] == "web-2" else {}
            builder.add(["main", f"function_{number}"], pod, pod * 10**7, comm="app", **own)
    return builder.write(path)


def upload(shell, options, status=0, before=""):
    return shell.run(f"{before} pyroprof upload --state-dir state {options}", status=status)


class Daemon:
    def __init__(self, shell, target, options, environment):
        self.shell, self.directory = shell, shell.directory
        self.spool = self.directory / "state/spool"
        argv = [PYROPROF, "daemon", "--source", "perf", "--no-lines", "--state-dir", "state"]
        self._log = self.directory / "log"
        starts = self.log.count("sampling at")
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*argv, "-p", str(target), *shlex.split(options)],
                cwd=self.directory,
                env={**os.environ, **environment},
                stderr=log,
            )
        wait_for(lambda: self.log.count("sampling at") > starts or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    @property
    def url(self):
        return re.findall(r"listening on (\S+)", self.log)[-1]

    def status(self):
        return json.loads(self.shell.run("pyroprof status --json --state-dir state").out)

    def sink(self, name="pyroscope"):
        return next(sink for sink in self.status()["sinks"] if sink["name"] == name)

    def wait_intervals(self, count):
        goal = self.status()["intervals"] + count
        wait_for(lambda: self.status()["intervals"] >= goal, 60)

    def reload(self):
        before = self.log.count("reload")
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.count("reload") > before)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Daemons:
    """Starts daemons that share one target: by default `timed`, which is busy 10% of the time."""

    def __init__(self, shell):
        self.shell, self.processes, self.target = shell, [], None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def run_target(self, *argv):
        self.processes.append(subprocess.Popen(argv, cwd=self.shell.directory))
        self.target = self.processes[-1].pid

    def start(self, options="", config=None, pace="-F 499 --interval 200ms", **environment):
        if not self.target:
            self.run_target(self.shell.build("timed", "timed.c"), "duty", "3000")
        if config is not None:
            (self.shell.directory / "config.yaml").write_text(config)
            options += " -c config.yaml"
        daemon = Daemon(self.shell, self.target, f"{pace} {options}", environment)
        self.processes.append(daemon.process)
        return daemon


def spool_with(native, count, cursor=None, age=100, **profile):
    """A backlog, as the first release leaves it. Each interval has 10 ms for each service."""
    spool = native.directory / "state/spool"
    spool.mkdir(parents=True)
    for number in range(1, count + 1):
        name = f"{number:010}-20260101T000000.{number:03}Z-15000ms.pb.gz"
        make_profile(spool / name, **{"stacks": 1, "age": age + number, **profile})
    if cursor is not None:
        (spool / "pyroscope.cursor").write_text(cursor and f"{cursor:020} {0:020}\n")
    return spool


def start_idle(daemons, options="", config=None):
    """Starts a daemon on a sleeping target, so that its own intervals have no samples."""
    if not daemons.target:
        daemons.run_target("sleep", "600")
    return daemons.start(options, config)
