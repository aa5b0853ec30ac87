# SPDX-License-Identifier: Apache-2.0
"""Finds a QEMU that can emulate several CPUs safely, and fetches one if the machine's cannot.

Before 8.1, one CPU could keep a translation of code that another had patched. The guest then died
of "Oops: int3" while it flipped a static key, as perf does for its first event on a task.
"""

import re
import shutil
import sys
from pathlib import Path

from kernel import CACHE, HarnessError, locked, output

PROGRAM = "qemu-system-x86_64"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def is_recent() -> bool:
    version = re.findall(r"\d+", output(PROGRAM, "--version"))
    return (int(version[0]), int(version[1])) >= (8, 1)


def backports() -> tuple[str, str]:
    """The mirror that apt already uses, and the suite."""
    fields = "$(REPO_URI) $(CODENAME)"
    listed = output("apt-get", "indextargets", "--format", fields, "Label: Debian")
    found = re.search(r"^(\S+) ([a-z]+)$", listed, re.MULTILINE)
    if not found:
        raise HarnessError("QEMU is older than 8.1, and apt has no Debian mirror (upgrade QEMU)")
    return found[1], f"{found[2]}-backports"


def unpack(root: Path) -> None:
    """With lists of its own, so that the machine's apt is left as it was."""
    mirror, suite = backports()
    print(f"tests/vm/run: fetching QEMU from {suite}", file=sys.stderr)
    staging = root.with_name(root.name + ".part")
    shutil.rmtree(staging, ignore_errors=True)
    (staging / "lists/partial").mkdir(parents=True)
    (staging / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": staging / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": staging / "lists",
        "Dir::Cache": staging,
        "APT::Sandbox::User": "root",
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    output(*apt, "update")
    output(*apt, "download", f"qemu-system-x86/{suite}", f"qemu-system-data/{suite}", cwd=staging)
    for package in staging.glob("*.deb"):
        output("dpkg-deb", "-x", package, staging)
        package.unlink()
    staging.rename(root)


def command() -> list[str]:
    if is_recent():
        return [PROGRAM]
    root = CACHE / "qemu"
    with locked(CACHE):
        if not root.is_dir():
            unpack(root)
    firmware = ["-L", "/usr/share/seabios", "-L", "/usr/lib/ipxe/qemu"]
    return [str(root / "usr/bin" / PROGRAM), *firmware]
