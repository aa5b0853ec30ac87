# SPDX-License-Identifier: Apache-2.0
"""Container images, made here, and a guest of a test's own to run them in."""

import hashlib
import io
import json
import tarfile
from contextlib import contextmanager

from machines import Guest, Shell

WRITABLE = """mount --make-rshared /
    for path in /var/lib /var/log /var/cache; do mount -t tmpfs none $path; done
    mkdir -p /run/etc/{upper,work}; modprobe overlay
    mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work none /etc
    echo 0a1b2c3d0a1b2c3d0a1b2c3d0a1b2c3d >/etc/machine-id
"""
PODMAN = "podman --runtime runc --cgroup-manager cgroupfs --events-backend none"

# `background NAME COMMAND...` starts a command that outlives the script. The guest kills a script's
# process group when the script ends, so this waits until the command has a group of its own.
BACKGROUND = """background() {
        setsid "${@:2}" >$1.log 2>&1 </dev/null & await "kill -0 -- -$! || [ ! -e /proc/$! ]"; }
"""


def _tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write_image(directory, name, files, command, base=None):
    """Writes NAME.tar, in `docker save`'s format. `base` is the bytes of a tarball."""
    layers = {"base": base, "top": _tar(files)} if base else {"top": _tar(files)}
    digests = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers.values()]
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": command.split(), "Env": ["PASSWORD=hunter2"]},
        "rootfs": {"type": "layers", "diff_ids": digests},
    }
    manifest = [{"Config": "config", "RepoTags": [f"localhost/{name}:1"], "Layers": [*layers]}]
    files = {"config": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    (directory / f"{name}.tar").write_bytes(_tar({**files, **layers}))
    return directory / f"{name}.tar"


def make_image(shell, name, command):
    """An image whose /app works in hot_NAME."""
    shell.build(name, "named.c", f"-static -DHOT=hot_{name}")
    with open("/bin/busybox", "rb") as busybox:
        files = {"app": (shell.directory / name).read_bytes(), "sleep": busybox.read()}
    return write_image(shell.directory, name, files, command)


@contextmanager
def own_guest(directory, kernel="6.1", ports=(), parameters="", **options):
    guest = Guest(kernel, directory, ports, parameters, **options)
    try:
        shell = Shell(guest.execute, directory, "module", guest.toolchain)
        shell.guest = guest
        shell.run(WRITABLE)
        yield shell
    finally:
        guest.close()
