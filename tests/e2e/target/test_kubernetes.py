# SPDX-License-Identifier: Apache-2.0
"""Our DaemonSet, from our image, under a real kubelet, containerd and API server."""

import json
import time

import pytest
from cluster import BIN, SERVICE_ADDRESS, Cluster
from images import BACKGROUND, PODMAN, make_image, own_guest
from machines import ROOT, Guest
from servers import Receiver, wait_for

CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/run/cni-config"}
"""
ADDRESSES = {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
NETWORK = {"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": ADDRESSES}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "enableServer": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    "resolvConf": "",
}
CHECKOUT = """{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      containers:
        - {name: server, image: "localhost/checkout:1", resources: {limits: {cpu: 100m}}}
"""


def write_files(shell, collector):
    make_image(shell, "pause", "/sleep 99999")
    make_image(shell, "checkout", "/app 9999999")
    manifest = (ROOT / "packaging/kubernetes/pyroprof.yaml").read_text()
    manifest = manifest.replace("otel-collector.monitoring:4317", f"{SERVICE_ADDRESS}:{collector}")
    files = {
        "containerd.toml": CONTAINERD,
        "pods.conf": json.dumps(NETWORK),
        "kubelet.json": json.dumps(KUBELET),
        "all.yaml": f"{manifest.replace('my-cluster', 'staging')}---\n{CHECKOUT}",
    }
    for name, text in files.items():
        (shell.directory / name).write_text(text)
    # The engine runs only in the guest, so here `make image` only gathers its files.
    return shell.run(f"make -s -C {ROOT} image ENGINE=echo").out.strip()


def start_node(vm, build, api_port, collector):
    """Two relays stand in for kube-proxy."""
    vm.run(
        f"""{BACKGROUND}
        (cd {ROOT}; {PODMAN} {build})
        {PODMAN} save -o /tmp/pyroprof.tar {build.split()[2]}
        mkdir /run/cni-config; cp pods.conf /run/cni-config; modprobe veth
        background containerd containerd -c containerd.toml; await ctr version
        for image in pause.tar checkout.tar /tmp/pyroprof.tar; do
            ctr -n k8s.io image import $image; done
        /run/busybox ip address add {SERVICE_ADDRESS}/32 dev lo
        background api socat TCP-LISTEN:443,fork TCP:{Guest.HOST}:{api_port}
        background otlp socat TCP-LISTEN:{collector},fork TCP:{Guest.HOST}:{collector}
        background kubelet {BIN}/kubelet --config kubelet.json --kubeconfig kubelet.conf \\
            --hostname-override node-1 --node-ip {Guest.ADDRESS}""",
        timeout=900,
    )


@pytest.mark.full
def test_deployment_arrives_over_grpc_across_a_restart(native, receiver_program, record_property):
    def hot(since=0):
        """The resources of the profiles that have checkout's own function."""
        return [
            profile["resource"]
            for profile in receiver.profiles()
            if profile["time"] > since
            and any(f["name"] == "hot_checkout" for s in profile["samples"] for f in s["frames"])
        ]

    def pods():
        return cluster.kubectl("-n shop get pods -o jsonpath={..metadata.name}").split()

    with Receiver(receiver_program, native.directory) as receiver, Cluster(native) as cluster:
        collector = receiver.ports["grpc"]
        build = write_files(native, collector)
        with own_guest(native.directory, ports=[cluster.port, collector]) as vm:
            cluster.kubectl("apply -f all.yaml")
            start_node(vm, build, cluster.port, collector)
            try:
                wait_for(lambda: any(r["service.name"] == "checkout" for r in hot()), 600)
                settled, (first,) = time.time_ns(), pods()
                cluster.kill("kube-apiserver")
                wait_for(lambda: len(hot(settled)) >= 2, 180)
                cluster.start_api_server()
                cluster.kubectl("-n shop scale deployment checkout --replicas 2")
                wait_for(lambda: len({r["k8s.pod.name"] for r in hot(settled)}) == 2, 600)
            finally:
                vm.run("tail -n 50 /var/log/pods/pyroprof*/*/*.log >pods.log || true")
            names = pods()
            listed = json.loads(cluster.kubectl(f"-n shop get pod {first} -o json"))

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
        assert expected.items() <= resource.items() and resource["k8s.pod.name"] in names
    resource = next(resource for resource in hot(settled) if resource["k8s.pod.name"] == first)
    record_property("resource", resource)
    assert resource["k8s.pod.uid"] == listed["metadata"]["uid"]
    (status,) = listed["status"]["containerStatuses"]
    assert f"containerd://{resource['container.id']}" == status["containerID"]
    assert any(p["resource"].get("k8s.daemonset.name") == "pyroprof" for p in receiver.profiles())
