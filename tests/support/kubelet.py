# SPDX-License-Identifier: Apache-2.0
"""A guest that is a Kubernetes node, with a real kubelet and containerd."""

import json

from cluster import BIN, SERVICE_ADDRESS
from images import BACKGROUND, make_image
from machines import Guest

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
    "syncFrequency": "10s",
}


def deployment(name, image, command=None, cpu="100m"):
    """A Deployment in the namespace shop, as JSON."""
    container = {"name": "server", "image": image, "resources": {"limits": {"cpu": cpu}}}
    pod = {"containers": [{**container, "command": command}], "terminationGracePeriodSeconds": 1}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return json.dumps(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": "shop"},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
        }
    )


def relay(vm, service_port, port):
    """Stands in for kube-proxy: pods reach this machine's `port` at SERVICE_ADDRESS."""
    vm.run(f"""{BACKGROUND} background relay-{service_port} \\
            socat TCP-LISTEN:{service_port},fork,reuseaddr TCP:{Guest.HOST}:{port}
        echo $! >relay-{service_port}.pid""")


def end_relay(vm, service_port):
    vm.run(f"kill -- -$(cat relay-{service_port}.pid)")


def start_node(vm, cluster, images):
    make_image(vm, "pause", "/sleep 99999")
    (vm.directory / "containerd.toml").write_text(CONTAINERD)
    (vm.directory / "pods.conf").write_text(json.dumps(NETWORK))
    (vm.directory / "kubelet.json").write_text(json.dumps(KUBELET))
    vm.run(f"/run/busybox ip address add {SERVICE_ADDRESS}/32 dev lo")
    relay(vm, 443, cluster.port)
    vm.run(
        f"""{BACKGROUND}
        mkdir /run/cni-config; cp pods.conf /run/cni-config; modprobe veth
        background containerd containerd -c containerd.toml; await ctr version
        for image in pause.tar {" ".join(map(str, images))}; do
            ctr -n k8s.io image import $image; done
        background kubelet {BIN}/kubelet --config kubelet.json --kubeconfig kubelet.conf \\
            --hostname-override node-1 --node-ip {Guest.ADDRESS}""",
        timeout=900,
    )


def logs(vm, container):
    """The output of that container of pyroprof's pods."""
    return vm.run(f"cat /var/log/pods/pyroprof*/{container}/*.log 2>/dev/null || true").out
