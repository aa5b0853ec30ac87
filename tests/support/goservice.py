# SPDX-License-Identifier: Apache-2.0
"""A real Go service, with net/http/pprof and godeltaprof."""

import json
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

from machines import ROOT, free_port
from servers import wait_for

# What each call of work() adds, by type, function and sample type. Its reply has the times.
WORK = {
    ("heap", "main.allocate", "alloc_objects"): 100,
    ("heap", "main.allocate", "alloc_space"): 100 * 65536,
    ("heap", "main.allocate", "inuse_objects"): 25,
    ("heap", "main.allocate", "inuse_space"): 25 * 65536,
    ("goroutine", "main.parked", "goroutine"): 7,
    ("block", "main.awaitChannel", "contentions"): 1,
    ("mutex", "main.holdMutex", "contentions"): 1,
}
LEVELS = {"inuse_objects", "inuse_space", "goroutine"}


# For the guest: `serve` starts the service at ADDRESS, and `work_once` prints what work() returns.
ADDRESS = "127.0.0.1:6060"
IN_SHELL = f"""get() {{ /run/busybox wget -qO- http://{ADDRESS}$1; }}
    serve() {{ ./goservice {ADDRESS} &
        until get /debug/pprof/ >/dev/null 2>&1; do sleep 1; done; }}
    work_once() {{ get /work; }}
"""


def build(shell):
    shell.here(f"CGO_ENABLED=0 go build -C {ROOT}/tests/goservice -o $PWD/goservice .")


class GoService:
    def __init__(self, shell):
        build(shell)
        self.program = shell.directory / "goservice"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        self.process = subprocess.Popen([self.program, self.address])
        wait_for(self._is_up)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _is_up(self):
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/debug/pprof/cmdline"):
            return True

    def cpu_ns(self):
        """The service's CPU time, as the scheduler counts it."""
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in threads)

    def work(self):
        """Returns the nanoseconds that the service waited, by profile type."""
        with urllib.request.urlopen(f"{self.url}/work") as reply:
            return json.load(reply)


def endpoint(url, service="shop", more=""):
    return f"- {{url: '{url}', labels: {{service_name: {service}}}, {more}}}\n"
