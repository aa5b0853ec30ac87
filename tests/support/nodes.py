# SPDX-License-Identifier: Apache-2.0
"""A node's cgroups and files, laid out by hand so that any of them can be absent or wrong."""

import hashlib
import json
import uuid

from daemons import IN_GUEST, stored

SECRET = "PASSWORD=hunter2"
BUNDLES = "run/containerd/io.containerd.runtime.v2.task"

# `work CGROUP MS` runs ./app in that cgroup. `finish` saves targets.json and spool/.
ON_NODE = f"""{IN_GUEST}
    work() {{ mkdir -p "/sys/fs/cgroup$1"
        sh -c 'echo $$ >"/sys/fs/cgroup$0/cgroup.procs"; exec /tmp/app "$@"' "$@"; }}
    finish() {{ pyroprof status --state-dir state --targets --json >targets.json
        stop; cp -r state/spool .; }}
    state_in_memory; rm -rf /tmp/node; cp -a node app /tmp
"""


def id_of(name):
    return hashlib.sha256(name.encode()).hexdigest()


def uid_of(name):
    return str(uuid.UUID(id_of(name)[:32]))


def labels_of(sample):
    """The labels that identify the sample's service, container or pod."""
    usual = ("host", "source", "comm", "thread_name", "pid", "tid")
    return {name: value for name, value in sample.labels.items() if name not in usual}


class Node:
    def __init__(self, vm):
        self.vm, self.root = vm, vm.directory / "node"
        (self.root / "pods").mkdir(parents=True)
        vm.build("app", "named.c", "-static")

    def write(self, path, content):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def docker_file(self, name, labels=None):
        config = {"Image": f"{name}:1", "Env": [SECRET], "Labels": labels}
        path = f"var/lib/docker/containers/{id_of(name)}/config.v2.json"
        return self.write(path, {"Name": f"/{name}", "Config": config})

    def docker(self, name, labels=None):
        """Writes the container's metadata and returns its cgroup, as pod() does for a pod."""
        self.docker_file(name, labels)
        return f"/system.slice/docker-{id_of(name)}.scope"

    def pod(self, namespace, container, **discovered):
        pod = f"{namespace}-{container}"
        keys = {"sandbox-name": pod, "sandbox-namespace": namespace, "container-name": container}
        annotations = {f"io.kubernetes.cri.{key}": value for key, value in keys.items()}
        config = {"process": {"env": [SECRET]}, "annotations": annotations}
        self.write(f"{BUNDLES}/k8s.io/{id_of(pod)}/config.json", config)
        labels = {f"__meta_kubernetes_pod_{key}": value for key, value in discovered.items()}
        self.write(f"pods/{uid_of(pod)}.json", labels)
        return f"/kubepods/burstable/pod{uid_of(pod)}/{id_of(pod)}"

    def run(self, script, config="", options="-F 199"):
        settings = "containers: {root: /tmp/node}\nkubernetes: {pods_dir: /tmp/node/pods}\n"
        (self.vm.directory / "config.yaml").write_text(settings + config)
        start = f"start -c config.yaml --interval 2s {options}"
        return self.vm.run(f"{ON_NODE}\n{start}\n{script}\nfinish", timeout=600)

    def samples(self):
        return [one for profile in stored(self.vm.directory / "spool") for one in profile.samples]

    def targets(self):
        """The targets that `status` listed, by cgroup."""
        listed = json.loads((self.vm.directory / "targets.json").read_text())
        return {target["cgroup"]: target for target in listed}
