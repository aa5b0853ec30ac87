# SPDX-License-Identifier: Apache-2.0
"""A real Pyroscope and a real Alloy, from the paths in PYROSCOPE_BIN and ALLOY_BIN."""

import json
import os
import subprocess
import time
import urllib.request
from collections import Counter
from contextlib import contextmanager, suppress

from machines import free_port
from servers import wait_for

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
LOOPBACK_FLAGS = """server.http-listen-address server.grpc-listen-address memberlist.bind-addr
    admin-server.http-listen-address memberlist.advertise-addr ingester.lifecycler.addr
    segment-writer.lifecycler.addr distributor.ring.instance-addr query-frontend.instance-addr
    query-scheduler.ring.instance-addr overrides-exporter.ring.instance-addr
    compactor.ring.instance-addr store-gateway.sharding-ring.instance-addr""".split()

# The keys of a sink for each way into Pyroscope.
ROUTES = {
    "push": "type: pyroscope",
    "ingest": "type: pyroscope, api: ingest",
    "otlp-http": "type: otlp",
    "otlp-grpc": "type: otlp, protocol: grpc",
}


@contextmanager
def running(argv, directory):
    directory.mkdir()
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(argv, cwd=directory, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Pyroscope:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def is_ready(self):
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/ready", timeout=5):
            return True

    def ask(self, method, **fields):
        now = int(time.time() * 1000)
        body = json.dumps({"start": now - 3_600_000, "end": now + 60_000, **fields}).encode()
        url = f"{self.url}/querier.v1.QuerierService/{method}"
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)

    def totals(self, selector, type_id=CPU):
        """The value under each function, and under "total"."""
        query = {"profileTypeID": type_id, "labelSelector": selector, "maxNodes": 500_000}
        graph, totals = self.ask("SelectMergeStacktraces", **query)["flamegraph"], Counter()
        for level in graph["levels"]:
            values = list(map(int, level["values"]))
            for total, name in zip(values[1::4], values[3::4], strict=True):
                totals[graph["names"][name]] += total
        return totals


@contextmanager
def pyroscope(directory, port=None, storage="v2", settings=None):
    """Runs a Pyroscope with its default limits, except for the flags in `settings`."""
    port, grpc, raft = port or free_port(), free_port(), f"127.0.0.1:{free_port()}"
    flags = {
        **dict.fromkeys(LOOPBACK_FLAGS, "127.0.0.1"),
        **{
            f"metastore.raft.{key}": raft
            for key in ("server-id", "bind-address", "advertise-address")
        },
        **{
            f"{key}.min-ready-duration": "0s" for key in ("ingester", "metastore", "segment-writer")
        },
        **dict.fromkeys(["metastore.address", "query-backend.address"], f"127.0.0.1:{grpc}"),
        "server.http-listen-port": port,
        "server.grpc-listen-port": grpc,
        "admin-server.http-listen-port": free_port(),
        "memberlist.bind-port": free_port(),
        "architecture.storage": storage,
        **({"write-path": "ingester", "enable-query-backend": "false"} if storage == "v1" else {}),
        "usage-stats.enabled": "false",
        "tracing.enabled": "false",
        "self-profiling.disable-push": "true",
        **(settings or {}),
    }
    argv = [os.environ["PYROSCOPE_BIN"], *(f"-{key}={value}" for key, value in flags.items())]
    with running(argv, directory / "pyroscope") as process:
        server = Pyroscope(port)
        wait_for(lambda: process.poll() is not None or server.is_ready(), 120)
        assert process.poll() is None, (directory / "pyroscope/log").read_text()[-2000:]
        yield server


def alloy(directory, config):
    (directory / "config.alloy").write_text(config)
    listen = f"--server.http.listen-addr=127.0.0.1:{free_port()}"
    argv = [os.environ["ALLOY_BIN"], "run", "--disable-reporting", listen, "../config.alloy"]
    return running(argv, directory / "alloy")
