# SPDX-License-Identifier: Apache-2.0
"""Where a test's commands run: in the guest, with the module loaded, or on this machine."""

import json
import os
import re
import shlex
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import lines_run
import pprof
import shapes
import userland

ROOT = Path(__file__).resolve().parents[2]
PYROPROF = Path(os.environ.get("PYROPROF", ROOT / "build/pyroprof")).resolve()
VERSION = re.search(r'PACKAGE_VERSION="(.*)"', (ROOT / "dkms.conf").read_text())[1]
WORKLOADS = ROOT / "tests/workloads"
KERNEL_TROUBLE = re.compile(r"WARNING:|BUG:|Oops|Call Trace|overflowed|rcu.*stall")
SCRIPTS = ROOT / "tests/support/bin"

# Shell functions for every script.
# `await COMMAND` repeats the command until it succeeds, and ends the script after $await_seconds.
# `await_work PID MS` waits until the process has used that much CPU time, and so is past its start.
AWAIT = """await() {
    local end=$((SECONDS + ${await_seconds-200}))
    until eval "$*" >/dev/null 2>&1; do
        ((SECONDS <= end)) || { echo "timed out waiting for: $*" >&2; exit 1; }
        sleep 0.2
    done
}
await_work() {
    local stat
    await "read -ra stat </proc/$1/stat && ((10 * (stat[13] + stat[14]) >= $2))"
}"""


@dataclass
class Toolchain:
    """The compiler settings for an architecture, and the pyroprof that is built for it."""

    architecture: str = "amd64"
    program: Path = PYROPROF
    prefix: str = ""
    flags: str = ""
    make_flags: tuple = ()

    @staticmethod
    def of(kernel):
        if not kernel.startswith("arm64"):
            return Toolchain()
        userland.build_programs()  # a test may link to their objects before the guest is up
        flags = f"--sysroot={userland.arm64_root()} -mbranch-protection=standard"
        program = userland.BUILD / "pyroprof"
        return Toolchain("arm64", program, userland.CROSS, flags, tuple(userland.make_flags()))

    def ask_make(self, target):
        return f"$(make -s -C {ROOT} {shlex.join(self.make_flags)} {target})"


@dataclass
class Result:
    status: int
    out: str
    err: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Guest:
    """One boot of a guest. Only `directory` is writable by both the guest and this machine.

    The guest reaches this machine's loopback ports `port_out` and `more_out` at the address HOST.
    This machine's loopback port `port_in` leads to the same port at the guest's ADDRESS.
    A second in the guest lasts `slowness` real seconds. `shape` is a key of SHAPES.
    """

    HOST, ADDRESS = "10.0.2.100", "10.0.2.15"
    may_boot = True

    def __init__(
        self,
        kernel,
        directory,
        more_out=(),
        parameters="",
        slowness=1,
        shape="plain",
        memory=3072,
        hours=2,
    ):
        assert self.may_boot, "--quick boots no guest (mark this test needs_vm)"
        self.kernel, self.toolchain, self.directory = kernel, Toolchain.of(kernel), directory
        self.trouble = KERNEL_TROUBLE
        self.slowness = slowness
        agent = ["/usr/bin/python3", Path(__file__).with_name("agent.py")]
        self.port_out, self.port_in = free_port(), free_port()
        options = [
            f"--timeout={3600 * hours * slowness}",
            f"--slow-clock={slowness}",
            f"--shape={shape}",
        ]
        options += [
            f"--memory={memory}",
            f"--port-out={self.port_out}",
            f"--port-in={self.port_in}",
        ]
        options += [f"--port-out={port}" for port in more_out] + [f"--append={parameters}"]
        self.command = [ROOT / "tests/vm/run", "--kernel", kernel, *options, "--", *agent]
        self.boot()

    def boot(self):
        self.log, self.has_failed_a_test = tempfile.TemporaryFile("w+"), False
        self.process = subprocess.Popen(
            self.command,
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def recover(self):
        """Boots again after a crash, a warning or a timeout, so that each fails only one test."""
        if self.has_failed_a_test:
            self.process.terminate()
            self.process.wait()
            self.boot()

    def log_tail(self):
        self.process.wait(120)
        self.log.seek(0)
        return self.log.read()[-8000:]

    def execute(self, script, directory, timeout):
        request = {"script": script, "directory": str(directory), "timeout": timeout}
        request["time"] = time.time() + timeout * (self.slowness - 1)
        failed_before, self.has_failed_a_test = self.has_failed_a_test, True
        assert self.process.poll() is None, f"the guest had ended:\n{self.log_tail()}"
        print(json.dumps(request), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, f"the guest has ended:\n{self.log_tail()}"
        status, out, err, messages = json.loads(reply)
        assert not any(map(self.trouble.search, messages)), "".join(messages)
        # A script that was killed has not run its traps.
        self.has_failed_a_test = failed_before or status == "timed out"
        return Result(status, out, err)

    def device_reads(self):
        """QEMU's line for each read so far of the `device` shape's registers."""
        with open(self.directory / shapes.DEVICE_TRACE) as trace:
            return [line for line in trace if shapes.DEVICE in line]

    def close(self):
        if self.kernel == "debug" and self.process.poll() is None:
            self.execute(lines_run.GATHER, self.directory, 300)
            lines_run.keep(self.directory)
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        assert self.process.wait(120) == 0, self.log_tail()


def execute_here(script, directory, timeout):
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=timeout,
        check=False,
        errors="replace",
    )
    return Result(done.returncode, done.stdout, done.stderr)


class Shell:
    """Runs scripts in one test's directory, with `pyroprof` on the path."""

    rate = 499

    def __init__(self, execute, directory, source, toolchain=None):
        self.execute, self.directory, self.source = execute, directory, source
        self.toolchain = toolchain or Toolchain()

    def run(self, script, status=0, timeout=240):
        path = f"{self.toolchain.program.parent}:{SCRIPTS}:$PATH:/usr/sbin:/sbin"
        result = self.execute(f"PATH={path}\n{AWAIT}\n{script}", self.directory, timeout)
        assert result.status == status, f"status {result.status}\n{result.out}\n{result.err}"
        return result

    def load(self, name="out.pb.gz"):
        return pprof.load(self.directory / name)

    def recorder(self, options="", output="out.pb.gz"):
        return f"pyroprof record --source {self.source} -F {self.rate} -o {output} {options}"

    def record(self, command, options="", before="", timeout=240):
        """Returns the profile, with what the run printed as its `result`."""
        result = self.run(f"{before}\n{self.recorder(options)} -- {command}", timeout=timeout)
        profile = self.load()
        profile.result = result
        return profile

    def build(self, name, source, flags="", compiler="gcc"):
        """Compiles a workload on this machine, as Debian would: with no frame pointers."""
        compiler = f"{self.toolchain.prefix}{compiler} {self.toolchain.flags}"
        command = f"{compiler} -D_GNU_SOURCE -O2 -o {name} {WORKLOADS / source} {flags}"
        self.here(command)
        return f"./{name}"

    def here(self, script):
        """Runs a script on this machine, with binutils and Go set to the shell's architecture."""
        tools = f"export GOARCH={self.toolchain.architecture}\n"
        for tool in ("addr2line", "nm", "objcopy", "strip") if self.toolchain.prefix else ():
            tools += f'{tool}() {{ {self.toolchain.prefix}{tool} "$@"; }}\n'
        return Shell(execute_here, self.directory, "perf").run(tools + script).out
