# SPDX-License-Identifier: Apache-2.0
"""Finds, fetches or builds a kernel, and builds the module for it. Nothing goes into /boot."""

import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import archive
import userland
from common import JOBS, REPO, HarnessError, cached, install, locked, output, say

HERE = Path(__file__).parent


@dataclass
class Flavour:
    releases: str
    suites: list[str] | None = None  # another Debian release's, whose compiler then comes too
    architecture: str = "amd64"


FLAVOURS = {
    "5.10": Flavour(r"5\.10\.0-\d+-amd64", ["bullseye"]),
    "6.1": Flavour(r"6\.1\.0-\d+-amd64"),
    "6.12": Flavour(r"6\.12\.\d+\+deb\d+(?:\+\d+)?-amd64"),
    "6.12-rt": Flavour(r"6\.12\.\d+\+deb\d+(?:\+\d+)?-rt-amd64"),
    "latest": Flavour(r"[\d.]+\+deb\d+(?:\+\d+)?-amd64", ["trixie", "trixie-backports"]),
    "arm64": Flavour(r"6\.1\.0-\d+-arm64", architecture="arm64"),
}

CROSS_FLAGS = ["ARCH=arm64", f"CROSS_COMPILE={userland.CROSS}"]
IMAGES = {"amd64": "arch/x86/boot/bzImage", "arm64": "arch/arm64/boot/Image"}
X86_OPTIONS = re.compile(r"^CONFIG_(IA32|X86|ACPI|RTC_DRV_CMOS|SERIAL_8250).*\n", re.MULTILINE)

LLVM_FLAGS = ["LLVM=-19"]  # as in tools/install-deps

# From NAME.config, with these flags.
BUILT: dict[str, list[str]] = {
    "debug": [],
    "kcsan": ["KCSAN_SANITIZE=n"],
    "clang": LLVM_FLAGS,
    "arm64-nmi": CROSS_FLAGS,
}
NAMES = [*FLAVOURS, *BUILT]

# For disk.py. These kernels have no 9p.
FLAVOURS["cloud"] = Flavour(r"6\.1\.0-\d+-cloud-amd64")
FLAVOURS["later-cloud"] = Flavour(r"6\.12\.\d+\+deb\d+(?:\+\d+)?-cloud-amd64")
DEBUG_SOURCE = "linux-source-6.12"


@dataclass
class Kernel:
    release: str
    image: Path
    build_tree: Path
    modules: Path  # ROOT/lib/modules/RELEASE
    architecture: str = "amd64"
    make_flags: list[str] = field(default_factory=list)


def architecture_of(name: str) -> str:
    return "arm64" if name.startswith("arm64") else "amd64"


def fetch_debian(flavour: Flavour, root: Path) -> None:
    with archive.opened(flavour.suites, flavour.architecture) as apt:
        release = apt.newest(flavour.releases)
        say(f"fetching Linux {release}")
        packages = [f"linux-image-{release}", f"linux-headers-{release}"]
        depends = apt.query("depends", packages[1])
        kbuild = re.findall(r"Depends: (linux-kbuild-\S+)", depends)
        if flavour.suites:
            apt.get("install", "--download-only", "-t", flavour.suites[-1], *packages)
        else:
            common = re.findall(r"Depends: (linux-headers-\S+-common\S*)", depends)
            apt.get("download", *packages, *common, *kbuild)
        apt.unpack(root)
    if flavour.architecture != "amd64":
        with archive.opened() as apt:
            apt.get("download", *kbuild)
            apt.unpack(root)
    if flavour.suites:
        tools = ["bin", "libexec", "lib/gcc", *(f"lib/{name}" for name in kbuild)]
        archive.use_own_libraries(root, *(root / "usr" / name for name in tools))
    makefile = root / "usr/src" / packages[1] / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))


def debian_kernel(name: str) -> Kernel:
    flavour = FLAVOURS[name]
    root = cached(name, lambda root: fetch_debian(flavour, root))
    (modules,) = (root / "lib/modules").iterdir()
    image = next(
        path
        for path in (root / f"boot/vmlinuz-{modules.name}", modules / "vmlinuz")
        if path.exists()
    )
    flags = [f"CC={path}" for path in root.glob("usr/bin/x86_64-linux-gnu-gcc-[0-9][0-9]")]
    if flavour.architecture == "arm64":
        install("vm-arm64")
        flags = CROSS_FLAGS
    tree = root / f"usr/src/linux-headers-{modules.name}"
    return Kernel(modules.name, image, tree, modules, flavour.architecture, flags)


def build_kernel(name: str, wanted: str, tree: Path) -> None:
    install("vm-debug")
    say(f"building the {name} kernel from {DEBUG_SOURCE}, which takes some minutes")
    with archive.opened() as apt:
        apt.get("download", DEBUG_SOURCE)
        apt.unpack(apt.scratch / "source")
        source = apt.scratch / f"source/usr/src/{DEBUG_SOURCE}.tar.xz"
        output("tar", "-xf", source, "-I", "xz -T0", "--strip-components=1", cwd=tree)
    (tree / "wanted.config").write_text(wanted)
    output("make", "-sC", tree, *BUILT[name], "KCONFIG_ALLCONFIG=wanted.config", "allnoconfig")
    settings = {line for line in wanted.splitlines() if line.startswith("CONFIG_")}
    if missing := settings - set((tree / ".config").read_text().splitlines()):
        raise HarnessError(f"the {name} kernel did not take {' '.join(sorted(missing))}")
    image = Path(IMAGES[architecture_of(name)]).name
    output("make", "-sC", tree, JOBS, *BUILT[name], image, "modules")


def built_kernel(tree: Path, flags: list[str], architecture: str = "amd64") -> Kernel:
    image = tree / IMAGES[architecture]
    if not image.is_file():
        raise HarnessError(f"{image} is missing (run make in that tree)")
    release = (tree / "include/config/kernel.release").read_text().strip()
    root = REPO / "build/vm" / release
    with locked(root):
        output("make", "-sC", tree, *flags, f"INSTALL_MOD_PATH={root}", "modules_install")
    return Kernel(release, image, tree, root / "lib/modules" / release, architecture, flags)


def own_kernel(name: str) -> Kernel:
    wanted = "".join((HERE / f"{part}.config").read_text() for part in ("guest", name))
    if architecture_of(name) == "arm64":
        install("vm-arm64")
        wanted = X86_OPTIONS.sub("", wanted)
    if name == "clang":
        install("vm-clang")
    tree = cached(name, lambda tree: build_kernel(name, wanted, tree), wanted)
    # The module is built with the kernel's tools, and is all that KCSAN instruments.
    return built_kernel(tree, [] if name == "kcsan" else BUILT[name], architecture_of(name))


def find(name: str) -> Kernel:
    if name not in NAMES and not Path(name).is_dir():
        raise HarnessError(f"unknown kernel '{name}' (give {', '.join(NAMES)}, or a build tree)")
    install("vm")
    if name in FLAVOURS:
        return debian_kernel(name)
    if name in BUILT:
        return own_kernel(name)
    return built_kernel(Path(name).resolve(), [])


def make_module(kernel: Kernel, directory: Path, *flags: str) -> Path:
    places = [f"KDIR={kernel.build_tree}", f"KOUT={directory}"]
    with locked(directory):
        output("make", "-sC", REPO, "module", *places, *kernel.make_flags, *flags)
    return directory / "pyroprof.ko"


def build_module(kernel: Kernel) -> Path:
    """The debug kernel's tree has a key to sign it with, and can count the lines that run."""
    key = kernel.build_tree / "certs/signing_key.pem"
    signing = [f"SIGN_KEY={key}", f"SIGN_CERT={key.with_suffix('.x509')}"] if key.exists() else []
    return make_module(kernel, REPO / "build/kmod" / kernel.release, "GCOV_PROFILE=y", *signing)


def check_module(kernel: Kernel) -> None:
    strict = ["C=2", "CF=-Wsparse-error", "W=1", "KCFLAGS=-Werror"]
    make_module(kernel, REPO / f"build/kmod/checked-{kernel.release}", *strict)


def index_modules(kernel: Kernel, module: Path) -> None:
    """Adds pyroprof to the kernel's module index, once. Each guest then copies in the new build."""
    with locked(kernel.modules):
        index = kernel.modules / "modules.dep"
        if not index.exists() or "extra/pyroprof.ko" not in index.read_text():
            (kernel.modules / "extra").mkdir(exist_ok=True)
            shutil.copy(module, kernel.modules / "extra")
            output("depmod", "-b", kernel.modules.parents[2], kernel.release)
