# SPDX-License-Identifier: Apache-2.0
"""scale.py [HOST...]: the daemon, natively, as it replays records that the module made in a guest.

The first interval is left out of its CPU, and is not left out of its peak memory or its losses.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from usage import BUILD, WORKLOADS, compile_workload, cpu_seconds, in_guest, megabytes

RECORDING = BUILD / "recording"
PROGRAMS = f"""
    /usr/bin/python3 {WORKLOADS}/mixed.py 6 & GOMAXPROCS=1 ./service 6000; wait
    sqlite3 /tmp/orders.db '.read {WORKLOADS}/orders.sql' >/dev/null &
    g++ -O2 -S -o /dev/null {WORKLOADS}/templates.cc; wait"""
HZ, WARMING, MEASURED = 99, 22, 30


@dataclass
class Host:
    cpus: int
    processes: int
    containers: int
    variants: int = 1  # of each stack
    pushes: bool = False


HOSTS = {
    "small": Host(16, 16, 8),
    "large": Host(256, 5000, 500),
    "pushing": Host(256, 5000, 500, pushes=True),
    "tenfold": Host(256, 50000, 500, variants=10),
}


class DiscardingServer(BaseHTTPRequestHandler):
    """Accepts every push without parsing it, so that a server's cost is not on this machine."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def record() -> None:
    compile_workload("service", WORKLOADS / "service.go")
    in_guest(f"./capture 997 /tmp/recording {shlex.quote(PROGRAMS)}; cp /tmp/recording .")


def configure(host: Host, directory: Path, port: int) -> None:
    for number in range(1, host.containers + 1):
        home = directory / f"var/lib/docker/containers/{number:064x}"
        home.mkdir(parents=True)
        facts = {"Name": f"/service-{number}", "Config": {"Image": f"service-{number}:1"}}
        (home / "config.v2.json").write_text(json.dumps(facts))
    config = {"state_dir": f"{directory}/state", "containers": {"root": str(directory)}}
    sinks = [{"type": "pyroscope", "url": f"http://127.0.0.1:{port}"}]
    (directory / "config").write_text(
        json.dumps(config | ({"sinks": sinks} if host.pushes else {}))
    )


def start_daemon(host: Host, directory: Path, seconds: int) -> subprocess.Popen[str]:
    shape = [host.cpus, host.processes, host.containers, host.variants, seconds]
    return subprocess.Popen(
        [BUILD / "replay", "daemon", "--source", "module", "-c", directory / "config"],
        env={"REPLAY": f"{' '.join(map(str, shape))} {RECORDING}"},
        stdout=subprocess.PIPE,
        text=True,
    )


def replay(name: str, host: Host, directory: Path) -> None:
    daemon = start_daemon(host, directory, WARMING + MEASURED + 1)
    start, peak, used = time.monotonic(), 0.0, []
    for until in WARMING, WARMING + MEASURED:
        while time.monotonic() < start + until:
            peak = max(peak, megabytes(daemon.pid))
            time.sleep(0.1)
        used.append((time.monotonic(), cpu_seconds(daemon.pid)))
    status = [str(BUILD / "replay"), "status", "--json", "--state-dir", f"{directory}/state"]
    state = json.loads(subprocess.check_output(status))
    taken, lost = map(int, re.findall(r"\d+", daemon.communicate()[0]))
    cores = (used[1][1] - used[0][1]) / (used[1][0] - used[0][0])
    # The recording has no walker's output, so Python's stacks have only their native frames.
    whole = state["whole_stacks"] + state["cut_stacks"]["language_frames"]
    print(
        f"{name:9}{cores:7.1%} of a core,{cores / host.cpus / HZ * 1e6:5.1f} µs a sample,"
        f"{peak:6.1f} MB; {lost} of {taken + lost} lost, "
        f"{whole / state['samples']:.2%} reach their root, {state['intervals']} intervals, "
        f"{state['dropped_intervals']} dropped, {state['sinks'][0]['backlog_intervals']} unsent",
        flush=True,
    )


def main() -> None:
    if not RECORDING.exists():
        record()
    server = ThreadingHTTPServer(("127.0.0.1", 0), DiscardingServer)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in sys.argv[1:] or HOSTS:
        with tempfile.TemporaryDirectory() as directory:
            configure(HOSTS[name], Path(directory), server.server_port)
            replay(name, HOSTS[name], Path(directory))


if __name__ == "__main__":
    main()
