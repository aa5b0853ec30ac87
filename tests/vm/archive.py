# SPDX-License-Identifier: Apache-2.0
"""Unpacks Debian packages of any suite or architecture, and leaves the machine's apt as it was."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import HarnessError, install, output

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirrors() -> dict[str, str]:
    """Where the machine's apt gets each of Debian's suites. The first is its own release."""
    fields = "$(CODENAME) $(REPO_URI)"
    listed = output("apt-get", "indextargets", "--format", fields, "Origin: Debian")
    if not listed:
        install("--update")
        listed = output("apt-get", "indextargets", "--format", fields, "Origin: Debian")
    found = sorted(re.findall(r"^(\S+) (\S+)$", listed, re.MULTILINE), key=lambda row: len(row[0]))
    if not found:
        raise HarnessError("apt has no Debian mirror (add one, or give a kernel build tree)")
    return dict(found)


def own_release() -> str:
    return next(iter(mirrors()))


class Archive:
    def __init__(self, scratch: Path, suites: list[str], architecture: str) -> None:
        known = mirrors()
        usual = known[own_release()]
        self.scratch = scratch
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "archives/partial").mkdir(parents=True)
        (scratch / "status").touch()
        (scratch / "sources.list").write_text(
            "".join(f"deb [signed-by={KEYRING}] {known.get(s, usual)} {s} main\n" for s in suites)
        )
        settings = {
            "Dir::Etc::SourceList": scratch / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": scratch / "lists",
            "Dir::State::status": scratch / "status",
            "Dir::Cache": scratch,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
            "Debug::NoLocking": "true",
        }
        self.options = [f"-o{key}={value}" for key, value in settings.items()]
        self.get("update")

    def get(self, *words: str) -> None:
        output("apt-get", "-qq", *self.options, *words, cwd=self.scratch / "archives")

    def query(self, *words: str) -> str:
        return output("apt-cache", *self.options, *words)

    def newest(self, pattern: str) -> str:
        """Exact versions leave the archive, so a kernel is the newest release that matches."""
        found = re.findall(f"^linux-image-({pattern})$", self.query("pkgnames"), re.MULTILINE)
        if not found:
            raise HarnessError(f"Debian's archive has no kernel like {pattern}")
        return str(max(found, key=lambda release: [int(n) for n in re.findall(r"\d+", release)]))

    def unpack(self, root: Path) -> None:
        """Empties the downloads into `root`, with a merged /usr and no link that leads out."""
        for name in "bin", "sbin", "lib", "lib64":
            (root / "usr" / name).mkdir(parents=True, exist_ok=True)
            if not (root / name).is_symlink():
                (root / name).symlink_to(f"usr/{name}")
        script = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink'
        for package in (self.scratch / "archives").glob("*.deb"):
            output("bash", "-o", "pipefail", "-c", script, package, cwd=root)
            package.unlink()
        for link in output("find", root / "usr", "-lname", "/*", "-print0").split("\0")[:-1]:
            target = root / os.readlink(link).lstrip("/")
            os.unlink(link)
            os.symlink(os.path.relpath(target, os.path.realpath(Path(link).parent)), link)


@contextmanager
def opened(suites: list[str] | None = None, architecture: str = "amd64") -> Iterator[Archive]:
    """With no suites, those that the machine follows."""
    with tempfile.TemporaryDirectory(prefix="pyroprof-apt-", dir="/var/tmp") as scratch:
        yield Archive(Path(scratch), suites or list(mirrors()), architecture)


def use_own_libraries(root: Path, *directories: Path) -> None:
    """Makes the programs in `directories` run on the C library in `root`, if it may be newer."""
    libraries = root / "usr/lib/x86_64-linux-gnu"
    if any(libraries.glob("ld-2.*.so")):  # its name until 2.33
        return
    loader = shlex.join([f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)])
    for path in [path for directory in directories for path in directory.rglob("*")]:
        if path.is_symlink() or not path.is_file() or ".so" in path.name:
            continue
        with path.open("rb") as file:
            start = file.read(4096)
        if start.startswith(b"\x7fELF") and b"ld-linux" in start:
            real = path.with_name(path.name + ".real")
            path.rename(real)
            path.write_text(
                f'#!/bin/sh\nexec {loader} --argv0 "$0" {shlex.quote(str(real))} "$@"\n'
            )
            shutil.copymode(real, path)
