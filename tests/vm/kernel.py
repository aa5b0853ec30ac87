# SPDX-License-Identifier: Apache-2.0
"""Finds or fetches a kernel, and builds the module for it. Nothing goes into /boot."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyroprof-vm"

# Exact versions leave the archive, so a name stands for the newest release that matches.
DEBIAN_FLAVOURS = {
    "6.1": r"6\.1\.0-\d+-amd64",
    "6.12": r"6\.12\.\d+\+deb\d+(\+\d+)?-amd64",
}


class HarnessError(Exception):
    pass


@dataclass
class Kernel:
    release: str
    image: Path
    build_tree: Path
    modules: Path  # ROOT/lib/modules/RELEASE


def output(*command: object, cwd: Path | None = None) -> str:
    path = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, "PATH": path, "LC_ALL": "C", "MAKEFLAGS": ""},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install_tools() -> None:
    subprocess.run([REPO / "tools/install-deps", "vm"], stdout=sys.stderr, check=True)


def newest_release(name: str) -> str:
    pattern = f"^linux-image-({DEBIAN_FLAVOURS[name]}) "
    found = output("apt-cache", "search", "--names-only", "^linux-image-")
    releases = [match[1] for match in re.finditer(pattern, found, re.MULTILINE)]
    if not releases:
        raise HarnessError(f"apt offers no {name} kernel (on Debian 12, run: apt-get update)")
    return max(releases, key=lambda release: [int(n) for n in re.findall(r"\d+", release)])


def unpack_debian(name: str, root: Path) -> None:
    subprocess.run([REPO / "tools/install-deps", "--update"], stdout=sys.stderr, check=True)
    release = newest_release(name)
    print(f"tests/vm/run: fetching Linux {release}", file=sys.stderr)
    headers = f"linux-headers-{release}"
    depends = output("apt-cache", "depends", headers)
    support = re.findall(r"Depends: (linux-headers-\S+-common\S*|linux-kbuild-\S+)", depends)

    staging = root.with_name(root.name + ".part")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    packages = [f"linux-image-{release}", headers, *support]
    output("apt-get", "-qq", "-oAPT::Sandbox::User=root", "download", *packages, cwd=staging)
    for package in staging.glob("*.deb"):
        output("dpkg-deb", "-x", package, staging)
        package.unlink()

    if not (staging / "lib/modules" / release / "kernel").is_dir():
        shutil.rmtree(staging / "lib", ignore_errors=True)
        (staging / "lib").symlink_to("usr/lib")
    makefile = staging / "usr/src" / headers / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))
    staging.rename(root)


def debian_kernel(name: str) -> Kernel:
    root = CACHE / name
    with locked(CACHE):
        if not root.is_dir():
            unpack_debian(name, root)
    image = next(root.glob("boot/vmlinuz-*"))
    release = image.name.removeprefix("vmlinuz-")
    tree = root / f"usr/src/linux-headers-{release}"
    return Kernel(release, image, tree, root / "lib/modules" / release)


def built_kernel(tree: Path) -> Kernel:
    image = tree / "arch/x86/boot/bzImage"
    if not image.is_file():
        raise HarnessError(f"{image} is missing (run make in that tree)")
    release = (tree / "include/config/kernel.release").read_text().strip()
    root = REPO / "build/vm" / release
    with locked(root):
        output("make", "-sC", tree, f"INSTALL_MOD_PATH={root}", "modules_install")
    return Kernel(release, image, tree, root / "lib/modules" / release)


def find(name: str) -> Kernel:
    if name not in DEBIAN_FLAVOURS and not Path(name).is_dir():
        names = ", ".join(DEBIAN_FLAVOURS)
        raise HarnessError(f"unknown kernel '{name}' (give {names}, or a build tree)")
    install_tools()
    return debian_kernel(name) if name in DEBIAN_FLAVOURS else built_kernel(Path(name).resolve())


def build_module(kernel: Kernel) -> Path:
    directory = REPO / "build/kmod" / kernel.release
    with locked(directory):
        output("make", "-sC", REPO, "module", f"KDIR={kernel.build_tree}", f"KOUT={directory}")
    return directory / "pyroprof.ko"


def check_module(kernel: Kernel) -> None:
    strict = ["C=2", "CF=-Wsparse-error", "W=1", "KCFLAGS=-Werror"]
    directory = REPO / "build/kmod/checked"
    output("make", "-sC", REPO, "module", f"KDIR={kernel.build_tree}", f"KOUT={directory}", *strict)


def index_modules(kernel: Kernel, module: Path) -> None:
    """Lists ours among the kernel's modules, once. The guest puts the newest build in its place."""
    with locked(kernel.modules):
        index = kernel.modules / "modules.dep"
        if not index.exists() or "extra/pyroprof.ko" not in index.read_text():
            (kernel.modules / "extra").mkdir(exist_ok=True)
            shutil.copy(module, kernel.modules / "extra")
            output("depmod", "-b", kernel.modules.parents[2], kernel.release)
