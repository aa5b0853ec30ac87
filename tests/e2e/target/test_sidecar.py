# SPDX-License-Identifier: Apache-2.0
"""The sidecar under faults. test_kubernetes.py has the real API server."""

import json
import queue
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from machines import PYROPROF
from nodes import SECRET, uid_of
from servers import wait_for

POD = "__meta_kubernetes_pod_"
REPLICA_SET = "/apis/apps/v1/namespaces/shop/replicasets/cart-1"


def owned(name, kind, owner, **metadata):
    reference = {"kind": kind, "name": owner, "uid": uid_of(owner), "controller": True}
    identity = {"name": name, "namespace": "shop", "uid": uid_of(name), "resourceVersion": "8"}
    return {"metadata": {**identity, "ownerReferences": [reference], **metadata}}


class Cluster:
    def __init__(self, directory):
        self.directory, self.pods, self.events, self.token = directory, [], queue.Queue(), "first"
        self.objects = {REPLICA_SET: (200, owned("cart-1", "Deployment", "cart"))}
        self.paths, self.times, self.busy_watches = [], [], 0
        cluster = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, documents = cluster.answer(self.path, self.headers["Authorization"])
                self.send_response(status)
                if status == 429:
                    self.send_header("Retry-After", "2")
                self.end_headers()
                for document in documents:
                    self.wfile.write(json.dumps(document).encode() + b"\n")

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, path, authorization):
        self.times.append(time.monotonic())
        self.paths.append(path)
        if authorization != f"Bearer {self.token}":
            return 401, [{"message": "Unauthorized"}]
        if "watch=true" in path and self.busy_watches:
            self.busy_watches -= 1
            return 429, [{"message": "Too many requests"}]
        if "watch=true" in path:
            return 200, self.watch(int(path.split("timeoutSeconds=")[1]))
        if path.startswith("/api/v1/pods?fieldSelector=spec.nodeName%3Dn1&"):
            metadata = {"resourceVersion": "7"}
            return 200, [{"kind": "PodList", "metadata": metadata, "items": self.pods}]
        status, document = self.objects.get(path, (404, {}))
        return status, [document]

    def watch(self, seconds):
        with suppress(queue.Empty):
            yield from iter(lambda: self.events.get(timeout=seconds), None)

    def asked(self, part):
        """The times of the matching requests."""
        return [at for at, path in zip(self.times, self.paths, strict=False) if part in path]

    def start(self):
        (self.directory / "token").write_text("first\n")
        options = f"--node n1 --pods-dir . --token-file token --server {self.url}".split()
        with (self.directory / "log").open("w") as log:
            argv = [f"{PYROPROF}-sidecar", *options]
            self.process = subprocess.Popen(argv, cwd=self.directory, stderr=log)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server.server_port}"

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def facts(self, name):
        with suppress(FileNotFoundError):
            return json.loads((self.directory / f"{uid_of(name)}.json").read_text())
        return {}


@pytest.fixture
def cluster(directory):
    made = Cluster(directory)
    yield made
    made.process.terminate()
    made.events.put(None)
    made.server.shutdown()
    assert made.process.wait(5) == 0


def test_each_kind_of_owner_is_followed(cluster):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "a/b.c": "d"}
    mirror = {"kubernetes.io/config.mirror": uid_of("static")}
    cluster.objects["/apis/batch/v1/namespaces/shop/jobs/j-1"] = 200, owned("j-1", "CronJob", "j")
    cluster.pods = [
        owned("a", "ReplicaSet", "cart-1", labels={"app.kubernetes.io/name": "x"}),
        owned("b", "StatefulSet", "db", annotations=applied),
        owned("c", "Job", "j-1"),
        owned("d", "ReplicaSet", "gone"),
        owned("e", "DaemonSet", "agent", uid="../escape"),
        owned("f", "Node", "n1", annotations=mirror),
    ]
    ports = [{"name": "go-debug", "containerPort": 6060}]
    proxy = {
        "name": "proxy",
        "ports": [{"name": "admin", "containerPort": 9}, {"containerPort": 8}],
    }
    cluster.pods[0]["spec"] = {
        "containers": [{"name": "server", "ports": ports}],
        "initContainers": [proxy],
    }
    cluster.start()
    wait_for(lambda: "watching" in cluster.log)
    a, b, c, d = map(cluster.facts, "abcd")
    assert (a[POD + "deployment_name"], a[POD + "controller_name"]) == ("cart", "cart-1")
    assert a[POD + "label_app_kubernetes_io_name"] == "x"
    assert (a[POD + "port_named_go_debug"], a[POD + "port_container_6060"]) == ("6060", "server")
    assert (a[POD + "port_named_admin"], a[POD + "ports_of_proxy"]) == ("9", "9/TCP/admin,8/TCP/")
    assert (a[POD + "init_of_proxy"], a[POD + "init_of_server"]) == ("true", "false")
    assert (b[POD + "statefulset_name"], b[POD + "annotation_a_b_c"]) == ("db", "d")
    assert (c[POD + "cronjob_name"], c[POD + "job_name"]) == ("j", "j-1")
    assert d[POD + "replicaset_name"] == "gone" and POD + "deployment_name" not in d
    assert cluster.facts("static")[POD + "name"] == "f" and SECRET not in str(b)
    assert not list(cluster.directory.parent.glob("escape*"))


def test_expired_watch_new_token_and_failed_lookup_lose_no_labels(cluster):
    kept, gone, new = (owned(name, "ReplicaSet", "cart-1") for name in ("kept", "gone", "new"))
    good, cluster.objects[REPLICA_SET] = cluster.objects[REPLICA_SET], (500, {})
    cluster.pods = [kept, gone]
    cluster.start()
    wait_for(lambda: "HTTP 500" in cluster.log)
    assert POD + "deployment_name" not in wait_for(lambda: cluster.facts("kept"))
    cluster.objects[REPLICA_SET] = good
    wait_for(lambda: POD + "deployment_name" in cluster.facts("gone"))
    cluster.events.put({"type": "MODIFIED", "object": {**kept, "status": {"phase": "Running"}}})
    cluster.events.put(None)
    wait_for(lambda: any("resourceVersion=8&watch" in path for path in cluster.paths))
    before = cluster.facts("kept")
    assert (before[POD + "phase"], before[POD + "deployment_name"]) == ("Running", "cart")

    cluster.pods, cluster.token = [kept, new], "second"
    cluster.events.put({"type": "ERROR", "object": {"code": 410, "message": "too old"}})
    cluster.events.put(None)
    wait_for(lambda: "HTTP 401" in cluster.log)
    assert cluster.facts("kept") == before and cluster.facts("gone")
    (cluster.directory / "token").write_text("second")
    wait_for(lambda: not cluster.facts("gone"))
    assert cluster.facts("new")[POD + "deployment_name"] == "cart"
    cluster.events.put({"type": "DELETED", "object": new})
    wait_for(lambda: not cluster.facts("new"))
    lists = [path for path in cluster.paths if "pods?" in path and "watch" not in path]
    assert lists[0].endswith("resourceVersion=0") and lists[-1].endswith("resourceVersion=")
    assert "too old" in cluster.log and "second" not in cluster.log


def test_busy_server_costs_no_pod_and_is_left_alone_for_as_long_as_it_asks(cluster):
    job = "/apis/batch/v1/namespaces/shop/jobs/j-1"
    cluster.objects |= {REPLICA_SET: (429, {}), job: (200, owned("j-1", "CronJob", "j"))}
    cluster.busy_watches = 1
    cluster.pods = [owned("a", "ReplicaSet", "cart-1", labels={"pod-template-hash": "1"})]
    cluster.pods.append(owned("b", "Job", "j-1"))
    cluster.start()
    wait_for(lambda: "watching" in cluster.log)
    cluster.objects[REPLICA_SET] = 200, owned("cart-1", "Deployment", "cart")
    assert cluster.facts("a")[POD + "deployment_name"] == "cart"
    assert cluster.facts("b")[POD + "job_name"] == "j-1" and not cluster.asked(job)
    wait_for(lambda: POD + "cronjob_name" in cluster.facts("b") and cluster.asked("watch")[1:])
    for part in (REPLICA_SET, "watch"):
        first, second = cluster.asked(part)
        assert second - first >= 2
    assert len(cluster.asked("pods?")) - len(cluster.asked("watch")) == 1


@pytest.mark.full
def test_owner_that_fails_during_a_watch_is_asked_for_again(cluster):
    good, cluster.objects[REPLICA_SET] = cluster.objects[REPLICA_SET], (503, {})
    cluster.start()
    cluster.events.put({"type": "ADDED", "object": owned("a", "ReplicaSet", "cart-1")})
    wait_for(lambda: cluster.facts("a"))
    cluster.objects[REPLICA_SET] = good
    wait_for(lambda: cluster.facts("a").get(POD + "deployment_name") == "cart")
    assert len(cluster.asked("pods?")) - len(cluster.asked("watch")) == 1


@pytest.mark.parametrize("status", [403, 404])
def test_owner_that_cannot_be_had_is_asked_for_once(cluster, status):
    cluster.objects[REPLICA_SET] = status, {}
    cluster.pods = [owned(name, "ReplicaSet", "cart-1") for name in "ab"]
    cluster.start()
    cluster.events.put({"type": "ADDED", "object": owned("c", "ReplicaSet", "cart-1")})
    wait_for(lambda: cluster.facts("c"))
    assert len(cluster.asked(REPLICA_SET)) == 1
