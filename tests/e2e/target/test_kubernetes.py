# SPDX-License-Identifier: Apache-2.0
"""Our chart and manifest, from our images, under a real kubelet, containerd and API server."""

import json
import time
from contextlib import contextmanager

import kubelet
import pytest
import yaml
from cluster import CHART, SERVICE_ADDRESS, Cluster
from daemons import stored
from grafana import pyroscope
from images import make_image, own_guest, write_image
from kernel import debian_kernel
from machines import ROOT, VERSION, WORKLOADS, free_port
from manual import code_block, section
from own_images import as_installed, daemon_image, debian_root, module_image
from servers import Receiver, build_receiver, wait_for

pytestmark = pytest.mark.full

SINK_PORT = 4040
INSTALL = f"""install pyroprof {CHART} -n pyroprof --create-namespace \\
    --set sinks.pyroscope.url=http://{SERVICE_ADDRESS}:{SINK_PORT}"""
UPGRADE = f"upgrade pyroprof {CHART} -n pyroprof --reuse-values"
CHECKOUT = '{service_name="checkout", namespace="shop", deployment="checkout"%s}'
WITH_PROBES = """config:
  profile_types: [cpu, block, heap]
  relabel_configs:
    - source_labels: [service_name]
      regex: idle
      target_label: __profile_types__
      replacement: heap
podAnnotations: {restarted: "1"}
"""

# Counts the bytes of libc's code in which a process differs from the file, as a uprobe makes it.
BREAKPOINTS = """import sys
pid = sys.argv[1]
(line,) = (line for line in open(f"/proc/{pid}/maps") if "r-xp" in line and "libc.so" in line)
span, _, offset = line.split()[:3]
start, end = (int(address, 16) for address in span.split("-"))
with open(f"/proc/{pid}/mem", "rb") as memory, open(f"/proc/{pid}/map_files/{span}", "rb") as file:
    memory.seek(start), file.seek(int(offset, 16))
    print(sum(a != b for a, b in zip(memory.read(end - start), file.read(end - start))))
"""


class Node:
    def __init__(self, vm, cluster):
        self.vm, self.cluster = vm, cluster

    def pods(self, namespace="pyroprof"):
        return json.loads(self.cluster.kubectl(f"-n {namespace} get pods -o json"))["items"]

    def wait(self, condition, seconds=600):
        return wait_for(condition, seconds, pause=3)

    def ready_pod(self, other_than=None):
        def found():
            for pod in self.pods():
                ready = {c["type"]: c["status"] for c in pod["status"].get("conditions", [])}
                if ready.get("Ready") == "True" and pod["metadata"]["uid"] != other_than:
                    return pod

        return self.wait(found, 1800)

    def get(self, pod, route):
        url = f"http://{pod['status']['podIP']}:4041{route}"
        return self.vm.run(f"curl -sS --noproxy '*' {url}").out

    def status(self):
        return json.loads(self.vm.run("pyroprof status --json").out)

    def backlog(self):
        return self.status()["sinks"][0]["backlog_intervals"]

    def deploy(self, *arguments):
        (self.vm.directory / "deployment.json").write_text(kubelet.deployment(*arguments))
        self.cluster.kubectl("apply -f deployment.json")

    def deploy_python(self, name, *arguments):
        self.deploy(name, "localhost/python:1", ["python3", *arguments], "200m")


@contextmanager
def running_node(shell, cluster, sink_port, workload, prepare=""):
    images = [daemon_image(shell), module_image(shell), workload]
    with own_guest(shell.directory, ports=[cluster.port, sink_port], memory=6144) as vm:
        vm.run(prepare)
        kubelet.start_node(vm, cluster, images)
        kubelet.relay(vm, SINK_PORT, sink_port)
        cluster.kubectl("create namespace shop")
        try:
            yield Node(vm, cluster)
        finally:
            vm.run("tail -n 50 /var/log/pods/pyroprof*/*/*.log >pods.log || true")


@contextmanager
def node_with_pyroscope(shell, prepare=""):
    """The node has its kernel's headers, and neither the module nor a compiler for it."""
    python = debian_root("python", ["python3"]).read_bytes()
    files = {"mixed.py": (WORKLOADS / "mixed.py").read_bytes()}
    image = write_image(shell.directory, "python", files, "python3", base=python)
    prepare = f"{as_installed(debian_kernel('6.1'))} rm /usr/bin/{{*gcc*,make}}; {prepare}"
    port = free_port()
    with Cluster(shell) as cluster, pyroscope(shell.directory, port) as server:
        with running_node(shell, cluster, port, image, prepare) as node:
            yield node, server, port


@pytest.mark.outside("PYROSCOPE_BIN")
def test_helm_installs_reloads_upgrades_and_uninstalls(native, record_property):
    def breakpoints():
        return int(vm.run("python3 breakpoints.py $(pgrep -f '^python3 -c import')").out)

    (native.directory / "breakpoints.py").write_text(BREAKPOINTS)
    (native.directory / "probes.yaml").write_text(WITH_PROBES)
    with node_with_pyroscope(native) as (node, server, port):
        vm, helm, began = node.vm, node.cluster.helm, time.monotonic()
        helm(INSTALL)
        first = node.ready_pod()
        record_property("seconds until ready", round(time.monotonic() - began))
        assert vm.run("cat /sys/module/pyroprof/version").out == f"{VERSION}\n"
        assert "loaded the module built here" in kubelet.logs(vm, "module")
        node.deploy_python("checkout", "/mixed.py", "99999")
        node.deploy_python("idle", "-c", "import time\nwhile 1: time.sleep(1)")
        node.wait(lambda: server.totals(CHECKOUT % ', source="module"')["fibonacci"])
        assert 'source="module"} 1' in node.get(first, "/metrics")
        assert "only /metrics" in node.get(first, "/debug/pprof/profile?seconds=1")

        helm(f"{UPGRADE} --set config.labels.stage=reloaded")
        node.wait(lambda: server.totals(CHECKOUT % ', stage="reloaded"')["total"])
        (pod,) = node.pods()
        assert pod["metadata"]["uid"] == first["metadata"]["uid"]
        assert not any(one["restartCount"] for one in pod["status"]["containerStatuses"])

        kubelet.end_relay(vm, SINK_PORT)
        node.wait(lambda: node.backlog() >= 3)
        helm(f"{UPGRADE} -f probes.yaml")
        node.ready_pod(other_than=first["metadata"]["uid"])
        assert "is already loaded" in kubelet.logs(vm, "module")
        record_property("backlog after the upgrade", node.backlog())
        assert node.backlog() >= 4
        kubelet.relay(vm, SINK_PORT, port)
        node.cluster.kubectl("-n shop delete deployment checkout")
        node.wait(lambda: len(node.pods("shop")) == 1)
        last = node.status()["intervals"] + 2
        node.wait(lambda: node.status()["intervals"] >= last and not node.backlog())
        vm.run("cp -r /var/lib/pyroprof/spool .")
        spooled = sum(
            sample.ns
            for profile in stored(native.directory / "spool")
            for sample in profile.samples
            if sample.labels.get("service_name") == "checkout"
        )
        arrived = server.totals('{service_name="checkout"}')["total"]
        record_property("ns stored, and in Pyroscope", [spooled, arrived])
        assert spooled == arrived > 0

        assert node.wait(breakpoints)
        helm("uninstall pyroprof -n pyroprof")
        node.wait(lambda: not node.pods())
        assert breakpoints() == 0
        assert vm.run("find /proc/[0-9]*/fd -lname /dev/pyroprof 2>/dev/null || true").out == ""
        vm.run("grep -x 0 /sys/module/pyroprof/refcnt; rmmod pyroprof")
        assert "pyroprof" not in node.cluster.kubectl("get clusterroles,priorityclasses -o name")


@pytest.mark.outside("PYROSCOPE_BIN")
def test_node_without_headers_uses_perf_and_says_why(native):
    reason = f"the node has no headers for {debian_kernel('6.1').release}"
    with node_with_pyroscope(native, "rm /lib/modules/$(uname -r)/build") as (node, server, _):
        node.cluster.helm(INSTALL)
        node.deploy_python("checkout", "/mixed.py", "99999")
        pod = node.ready_pod()
        node.wait(lambda: server.totals(CHECKOUT % ', source="perf"')["_PyEval_EvalFrameDefault"])
        assert reason in kubelet.logs(node.vm, "pyroprof")
        metrics = node.get(pod, "/metrics")
        assert f'pyroprof_fallback_info{{reason="cannot open /dev/pyroprof: {reason}' in metrics
        assert 'source="perf"} 1' in metrics


def k8s_attributes(cluster):
    """The environment of a Collector with the manual's settings for the processor."""
    text = section("reference/kubernetes", "With an OpenTelemetry Collector")
    config = yaml.safe_load(code_block(text, "yaml"))["processors"]["k8s_attributes"]
    return {
        "K8S_ATTRIBUTES": json.dumps({**config, "auth_type": "kubeConfig"}),
        "KUBECONFIG": str(cluster.directory / "admin.conf"),
    }


@pytest.mark.manual
def test_manifest_reaches_a_collector_across_a_restart_of_the_api_server(native, record_property):
    def hot(since=0):
        """The resources of the profiles that have checkout's own function."""
        return [
            profile["resource"]
            for profile in receiver.profiles()
            if profile["time"] > since
            and any(f["name"] == "hot_checkout" for s in profile["samples"] for f in s["frames"])
        ]

    manifest = (ROOT / "packaging/kubernetes/pyroprof.yaml").read_text()
    manifest = manifest.replace("otel-collector.monitoring:4317", f"{SERVICE_ADDRESS}:{SINK_PORT}")
    (native.directory / "manifest.yaml").write_text(manifest.replace("my-cluster", "staging"))
    image, program = make_image(native, "checkout", "/app 9999999"), build_receiver("kubernetes")
    with (
        Cluster(native) as cluster,
        Receiver(program, native.directory, k8s_attributes(cluster)) as receiver,
        running_node(native, cluster, receiver.ports["grpc"], image) as node,
    ):
        cluster.kubectl("apply -f manifest.yaml")
        node.deploy("checkout", "localhost/checkout:1")
        node.wait(lambda: any(r["service.name"] == "checkout" for r in hot()), 900)
        settled, (first,) = time.time_ns(), node.pods("shop")
        cluster.kill("kube-apiserver")
        node.wait(lambda: len(hot(settled)) >= 2, 180)
        cluster.start_api_server()
        cluster.kubectl("-n shop scale deployment checkout --replicas 2")
        node.wait(lambda: len({r["k8s.pod.name"] for r in hot(settled)}) == 2)
        pods = {pod["metadata"]["name"]: pod for pod in node.pods("shop")}
        first = pods[first["metadata"]["name"]]

    expected = {
        "service.name": "checkout",
        "k8s.namespace.name": "shop",
        "k8s.deployment.name": "checkout",
        "k8s.container.name": "server",
        "k8s.node.name": "node-1",
        "k8s.cluster.name": "staging",
        "host.name": "node-1",
        "pyroprof.source": "module",
    }
    for resource in hot(settled):
        assert expected.items() <= resource.items() and resource["k8s.pod.name"] in pods
    resource = next(r for r in hot(settled) if r["k8s.pod.name"] == first["metadata"]["name"])
    record_property("resource", resource)
    assert resource["k8s.pod.uid"] == first["metadata"]["uid"]
    (status,) = first["status"]["containerStatuses"]
    assert f"containerd://{resource['container.id']}" == status["containerID"]
    resources = [profile["resource"] for profile in receiver.profiles()]
    assert any(resource.get("k8s.daemonset.name") == "pyroprof" for resource in resources)

    # Only the processor knows these two, and it takes none of the node's own services for a pod.
    assert resource["app"] == "checkout" and resource["k8s.pod.start_time"]
    kubelets = [resource for resource in resources if resource["service.name"] == "kubelet"]
    assert kubelets and not any(key.startswith("k8s.pod.") for one in kubelets for key in one)
