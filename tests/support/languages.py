# SPDX-License-Identifier: Apache-2.0
"""Runtimes from conda-forge, and how to profile a service that is already running."""

import shutil
import subprocess
from pathlib import Path

from common import cached

PYTHONS = "2.7 3.6 3.7 3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15".split()
RUBIES = "2.7 3.1 3.2 3.3 3.4 4.0".split()
GOS = [f"1.{minor}" for minor in range(17, 27)]
JAVAS = "8 11 17 21 22 23 24 25".split()
NODES = "18 20 22 24 25 26".split()
DOTNETS = "8 9 10".split()
PACKAGES = {"java": "openjdk", "node": "nodejs", "dotnet": "dotnet-sdk", "tsc": "typescript"}
PYTHON, RUBY = "/usr/bin/python3", "/usr/bin/ruby"
JAVA, NODE = Path(shutil.which("java") or "java").resolve(), shutil.which("node") or "node"


def conda_create(prefix, packages):
    create = ["micromamba", "create", "-qy", "-p", prefix, "--override-channels"]
    subprocess.run([*create, "-c", "conda-forge", *packages], check=True)


def from_conda(language, version):
    """Returns the path of the runtime's executable."""
    packages = [f"{PACKAGES.get(language, language)}={version.rstrip('t')}"]
    packages += ["python-freethreading"] * version.endswith("t") + ["--no-deps"] * (
        language == "go"
    )

    root = cached(f"{language}-{version}", lambda root: conda_create(root / "env", packages))
    return root / "env/bin" / language


def record_service(vm, command, options="", scope="-p $!", before="", go="echo >&3; cat <&4"):
    """Profiles a command that prints "ready", and starts to work once it has read a line.

    The profile's `said` holds the rest of the command's output.
    """
    pipes = "rm -f /run/in /run/out; mkfifo /run/in /run/out"
    start = f"{pipes}; {command} </run/in >/run/out & exec 3>/run/in 4</run/out; read ready <&4"
    profile = vm.record(f"sh -c '{go}'", f"{scope} {options}", f"{before}\n{start}")
    profile.said = profile.result.out
    return profile


def dotnet_home(version):
    return from_conda("dotnet", version).parents[1] / "lib/dotnet"
