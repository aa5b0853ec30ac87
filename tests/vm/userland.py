# SPDX-License-Identifier: Apache-2.0
"""An arm64 guest's programs: Debian's, which are laid over the host's files, and ours."""

from pathlib import Path

import archive
from common import JOBS, REPO, cached, install, output, say

TOOLS = """bash busybox-static coreutils dash findutils g++ gawk grep gzip iproute2 kmod libc-bin
    libc6-dbg libcurl4-openssl-dev libjemalloc2 libpython3.11 mawk mount nodejs
    openjdk-17-jre-headless openssl procps python3 ruby sed sqlite3 tar util-linux xz-utils
    erlang-base lua5.1 lua5.3 lua5.4 luajit perl php-cli conmon make podman runc""".split()
CROSS = "aarch64-linux-gnu-"
BUILD = REPO / "build/arm64"


def packages() -> list[str]:
    needed = output(REPO / "tools/install-deps", "--list", "build").split()
    return [*TOOLS, *(name for name in needed if name.endswith("-dev"))]


def fetch(root: Path) -> None:
    say("fetching Debian's arm64 programs")
    with archive.opened(architecture="arm64") as apt:
        apt.get("install", "--download-only", *packages())
        apt.unpack(root)


def arm64_root() -> Path:
    install("vm-arm64")
    return cached("arm64-root", fetch, " ".join(packages()))


def make_flags() -> list[str]:
    """The variables that make our Makefile cross-compile for arm64."""
    root = arm64_root()
    libraries = root / "usr/lib/aarch64-linux-gnu"
    search = f"PKG_CONFIG_LIBDIR={libraries}/pkgconfig:{root}/usr/share/pkgconfig"
    return [
        f"BUILD={BUILD}",
        f"CC={CROSS}gcc --sysroot={root}",
        f"PKG_CONFIG=env PKG_CONFIG_SYSROOT_DIR={root} {search} pkg-config",
    ]


def build_programs() -> None:
    with_warnings_fatal = "WERROR=-Werror"
    output("make", "-sC", REPO, JOBS, with_warnings_fatal, *make_flags())
