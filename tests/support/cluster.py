# SPDX-License-Identifier: Apache-2.0
"""A real Kubernetes control plane on this machine's loopback, for a kubelet in a guest."""

import json
import subprocess
from contextlib import suppress

from common import CACHE, cached
from languages import conda_create
from machines import ROOT, Guest, free_port
from servers import wait_for

BIN = CACHE / "cluster/env/bin"
PACKAGES = "kubernetes-server kubernetes-node kubernetes-client kubernetes-helm etcd"
CHART = ROOT / "packaging/helm/pyroprof"
SERVICE_ADDRESS = "10.96.0.1"


def install_programs():
    cached("cluster", lambda root: conda_create(root / "env", PACKAGES.split()), PACKAGES)


def helm(shell, arguments, status=0):
    homes = " ".join(f"HELM_{kind}_HOME=helm" for kind in ("CACHE", "CONFIG", "DATA"))
    command = f"{homes} KUBECACHEDIR=cache {BIN}/helm --kubeconfig admin.conf {arguments}"
    return shell.run(command, status=status)


class Cluster:
    def __init__(self, shell):
        self.shell, self.directory, self.port, self.processes = (
            shell,
            shell.directory,
            free_port(),
            {},
        )
        self.etcd = f"http://127.0.0.1:{free_port()}"

    def __enter__(self):
        install_programs()
        addresses = f"IP:127.0.0.1,IP:{Guest.HOST},IP:{SERVICE_ADDRESS}"
        self.shell.run(f"""openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api \\
            -addext subjectAltName={addresses} -keyout api.key -out api.pem
            echo admin-token,admin,1,system:masters >tokens""")
        self.write_kubeconfig("admin.conf", "127.0.0.1")
        self.write_kubeconfig("kubelet.conf", Guest.HOST)
        peer = f"http://127.0.0.1:{free_port()}"
        client = "--kubeconfig admin.conf --secure-port 0 --leader-elect=false"
        try:
            self.start(
                "etcd",
                f"""--listen-client-urls {self.etcd} --listen-peer-urls {peer}
                --advertise-client-urls {self.etcd} --initial-advertise-peer-urls {peer}
                --initial-cluster default={peer}""",
            )
            self.start_api_server()
            self.start("kube-scheduler", client)
            self.start(
                "kube-controller-manager",
                f"""{client} --root-ca-file api.pem
                --service-account-private-key-file api.key --controllers *,-nodelifecycle""",
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def write_kubeconfig(self, name, host):
        server = {"server": f"https://{host}:{self.port}", "certificate-authority": "api.pem"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "admin-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.directory / name).write_text(json.dumps(config))

    def start(self, name, options):
        with (self.directory / f"{name}.log").open("a") as log:
            argv = [BIN / name, *options.split()]
            self.processes[name] = subprocess.Popen(argv, cwd=self.directory, stderr=log)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def start_api_server(self):
        self.start(
            "kube-apiserver",
            f"""--etcd-servers {self.etcd} --bind-address 127.0.0.1
            --advertise-address 127.0.0.1 --endpoint-reconciler-type none --secure-port {self.port}
            --tls-cert-file api.pem --tls-private-key-file api.key --token-auth-file tokens
            --authorization-mode RBAC --allow-privileged --service-cluster-ip-range 10.96.0.0/24
            --service-account-key-file api.key --service-account-signing-key-file api.key
            --service-account-issuer https://{SERVICE_ADDRESS}
            --disable-admission-plugins TaintNodesByCondition""",
        )
        wait_for(self.is_ready, 180)

    def is_ready(self):
        with suppress(AssertionError):
            return self.kubectl("get --raw /readyz")

    def kubectl(self, arguments):
        return self.shell.run(
            f"{BIN}/kubectl --kubeconfig admin.conf --cache-dir cache {arguments}"
        ).out

    def helm(self, arguments):
        return helm(self.shell, arguments).out
