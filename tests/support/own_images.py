# SPDX-License-Identifier: Apache-2.0
"""Our two container images, as `make images` builds them in a guest."""

import hashlib
import re
import shutil

import archive
from common import cached, output
from images import PODMAN, own_guest
from machines import ROOT, VERSION, Toolchain

DAEMON_IMAGE, MODULE_IMAGE = (f"localhost/pyroprof{end}:{VERSION}" for end in ("", "-module"))
CONTAINERFILE = ROOT / "packaging/kubernetes/Containerfile.module"
UNUSED = "usr/share/doc usr/share/locale usr/share/man usr/lib/*/gconv usr/libexec/gcc/*/*/lto1"


def debian_root(name, packages, suites=None, architecture="amd64"):
    """A tarball of Debian's packages, with those that they depend on."""

    def fill(directory):
        root = directory / "root"
        with archive.opened(suites, architecture) as apt:
            apt.get("install", "--download-only", *packages)
            apt.unpack(root)
        links = "ln -sf mawk usr/bin/awk; ln -sf gcc usr/bin/cc"
        output("sh", "-ec", f"rm -rf {UNUSED}; {links}; tar -cf ../root.tar .", cwd=root)
        shutil.rmtree(root)

    return cached(f"{name}-{architecture}", fill, " ".join(packages)) / "root.tar"


def module_base(architecture):
    """A guest cannot download, so its base has the packages that the Containerfile would add."""
    added = re.search(r"--no-install-recommends (.*) &&", CONTAINERFILE.read_text())[1].split()
    return debian_root("module-base", ["?essential", "mawk", *added], ["trixie"], architecture)


def _built(shell, kernel, target, image, context, before=""):
    """`make TARGET` gathers the files here, and the engine's command then runs in a guest."""
    toolchain = Toolchain.of(kernel)
    flags = f"{' '.join(map(repr, toolchain.make_flags))} BASE_IMAGE=localhost/base"
    command = shell.run(f"make -s -C {ROOT} {flags} ENGINE=echo {target}").out.strip()
    digest = hashlib.sha256(f"{before}{command}".encode())
    recipes = CONTAINERFILE.parent.glob("Containerfile*")
    for path in sorted([*recipes, *(toolchain.program.parent / context).rglob("*")]):
        digest.update(path.read_bytes() if path.is_file() else b"")

    def fill(directory):
        with own_guest(directory, kernel, memory=6144) as vm:
            script = (
                f"{before}\n(cd {ROOT}; {PODMAN} {command})\n{PODMAN} save -o image.tar {image}"
            )
            vm.run(script, timeout=3000)

    name = f"{target}-{toolchain.architecture}"
    return cached(name, fill, digest.hexdigest()) / "image.tar"


def daemon_image(shell):
    return _built(shell, "6.1", "image", DAEMON_IMAGE, "image")


def module_image(shell, kernel="6.1"):
    base = f"{PODMAN} import {module_base(Toolchain.of(kernel).architecture)} localhost/base"
    return _built(shell, kernel, "module-image", MODULE_IMAGE, "module-image", base)


def as_installed(kernel):
    """A script that gives a guest its kernel's headers as Debian installs them, and no module."""
    root = kernel.build_tree.parents[2]
    return f"""rmmod pyroprof; mkdir -p /run/usr/{{upper,work}}
        mount -t overlay none /usr \\
            -o lowerdir=/usr:{root}/usr,upperdir=/run/usr/upper,workdir=/run/usr/work
        sed -i 's|{root}||' /usr/src/linux-headers-{kernel.release}/Makefile
        cd /lib/modules/{kernel.release}; rm -r extra
        ln -sfn /usr/src/linux-headers-{kernel.release} build; cd - >/dev/null
    """
