# SPDX-License-Identifier: Apache-2.0
"""Guests that are whole Debian systems, with a disk, systemd and dpkg, for installing packages.

They boot Debian's cloud kernels, which need no initramfs and no module to reach an NVMe disk.
"""

import os
import subprocess
from pathlib import Path

import archive
import emulator
import kernel
from common import HarnessError, cached, install, output, say
from guest import KERNEL_TROUBLE

BARE = "kmod,procps,systemd-sysv,tiny-initramfs,udev"
LIBRARIES = """libcurl4,libdw1,libisal2,libjansson4,libmicrohttpd12,libnl-genl-3-200,\
libprotobuf-c1,libncursesw6,libunistring2,libyaml-0-2"""
NOT_UNPACKED = ["/lib/modules/*/kernel/*", "/usr/lib/modules/*/kernel/*", "/etc/kernel/*/tiny-*"]
UNIT = """[Service]
ExecStart=/bin/sh -c 'systemctl is-system-running --wait >/dev/null; \\
    bash -e /script >/dev/ttyS1 2>&1; echo "status $?" >/dev/ttyS1; systemctl poweroff'
WorkingDirectory=/srv
"""


def releases() -> list[str]:
    """The kernel that is installed, and a later one."""
    return [kernel.debian_kernel(name).release for name in ("cloud", "later-cloud")]


def bootstrap(root: Path, with_compiler: bool) -> None:
    if os.geteuid():
        raise HarnessError("only root can make a guest's disk (run: sudo make test-full)")
    say("installing Debian for a guest's disk")
    first, later = releases()
    packages = f"{BARE},linux-image-{first}"
    options = [f"--dpkgopt=path-exclude={pattern}" for pattern in NOT_UNPACKED]
    if with_compiler:
        packages += f",{LIBRARIES},dkms,rpm,linux-headers-{first}"
        inside = 'chroot "$1" apt-get -qq --no-install-recommends'
        options += [
            f"--customize-hook={inside} install linux-headers-{later} linux-image-{later}",
            f"--customize-hook={inside} purge linux-headers-{later} linux-image-{later}",
            '--customize-hook=chroot "$1" sh -c "mkdir /srv/kernels && cd /srv/kernels && '
            f"apt-get -qq download linux-image-{later} linux-headers-{later} "
            f'linux-image-{first} linux-headers-{first}"',
        ]
    else:
        packages += ",dracut-core"
    sources = [f"deb {mirror} {suite} main" for suite, mirror in archive.mirrors().items()]
    options += ["--quiet", "--variant=apt", f"--include={packages}"]
    output("mmdebstrap", *options, archive.own_release(), root, *sources)
    units = root / "etc/systemd/system"
    (units / "script.service").write_text(UNIT)
    (units / "multi-user.target.wants/script.service").symlink_to("../script.service")


def base_image(with_compiler: bool) -> Path:
    def fill(directory: Path) -> None:
        install("vm", "installs")
        bootstrap(directory / "root", with_compiler)
        output("mke2fs", "-q", "-t", "ext4", "-d", directory / "root", directory / "disk", "4G")
        output("rm", "-rf", "--one-file-system", directory / "root")

    name = "disk-compiler" if with_compiler else "disk-no-compiler"
    return cached(name, fill, f"{BARE} {LIBRARIES} {releases()}") / "disk"


class Disk:
    """A copy of a fresh system, in `directory`. Each script is a boot, and runs in /srv."""

    def __init__(self, directory: Path, with_compiler: bool) -> None:
        self.directory, self.image = directory, directory / "disk"
        output("cp", "--sparse=always", base_image(with_compiler), self.image)

    def edit(self, *requests: str) -> None:
        text = "".join(f"{request}\n" for request in requests)
        command = ["/sbin/debugfs", "-w", "-f", "-", str(self.image)]
        subprocess.run(command, input=text, text=True, capture_output=True, check=True)

    def put(self, *files: Path) -> None:
        self.edit("cd /srv", *(f'write "{path}" "{path.name}"' for path in files))

    def get(self, *names: str) -> None:
        """Copies files or directories from /srv to `directory`."""
        self.edit(*(f'rdump "/srv/{name}" "{self.directory}"' for name in names))

    def boot(self, release: str, script: str, timeout: int = 1200, initramfs: str = "") -> str:
        """Returns what the script printed. `initramfs` is a path on the disk."""
        names = ("script", "vmlinuz", "initrd", "console", "printed")
        source, image, initrd, console, printed = (self.directory / name for name in names)
        source.write_text(script)
        self.edit(
            "rm script", f'write "{source}" script', f'dump /boot/vmlinuz-{release} "{image}"'
        )
        parameters = (
            "root=/dev/nvme0n1 rw console=ttyS0 loglevel=5 panic=-1 oops=panic tsc=reliable"
        )
        command = [
            *emulator.command(),
            *("-smp", "2", "-m", "3072", "-nic", "none"),
            *("-kernel", str(image), "-append", f"{parameters} mitigations=off"),
            *("-drive", f"file={self.image},format=raw,if=none,id=disk,cache=unsafe"),
            *("-device", "nvme,drive=disk,serial=1"),
            *("-serial", f"file:{console}", "-serial", f"file:{printed}"),
        ]
        if initramfs:
            self.edit(f'dump {initramfs} "{initrd}"')
            command += ["-initrd", str(initrd)]
        subprocess.run(command, stdin=subprocess.DEVNULL, timeout=timeout, check=True)
        text, logged = (path.read_text(errors="replace") for path in (printed, console))
        if KERNEL_TROUBLE.search(logged.partition("systemd")[2]):
            raise HarnessError(f"the guest's kernel logged a warning:\n{logged}")
        if not text.endswith("status 0\n"):
            raise HarnessError(f"the script failed:\n{text or logged}")
        return text.removesuffix("status 0\n")
