# SPDX-License-Identifier: Apache-2.0
"""What the parts of the harness share."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyroprof-vm"
JOBS = f"-j{os.cpu_count()}"


class HarnessError(Exception):
    pass


def say(message: str) -> None:
    print(f"tests/vm/run: {message}", file=sys.stderr)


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


def install(*groups: str) -> None:
    subprocess.run([REPO / "tools/install-deps", *groups], stdout=sys.stderr, check=True)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, fill: Callable[[Path], None], recipe: str = "") -> Path:
    """A directory of the cache. `fill` runs unless it has finished with the same recipe."""
    root = CACHE / name
    complete = root / ".complete"
    with locked(CACHE / "locks" / name):
        if not complete.exists() or complete.read_text() != recipe:
            shutil.rmtree(root, ignore_errors=True)
            root.mkdir()
            fill(root)
            complete.write_text(recipe)
    return root
