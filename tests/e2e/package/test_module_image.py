# SPDX-License-Identifier: Apache-2.0
"""The init container's choices, with its image under Podman in a guest."""

import shlex

import kernel
import pytest
from images import PODMAN, own_guest
from machines import ROOT, VERSION, Toolchain
from own_images import DAEMON_IMAGE, MODULE_IMAGE, as_installed, module_image
from stacks import assert_path

pytestmark = pytest.mark.full

OLDER = "0.0.9"

# `load` runs the container as the chart does, and prints the loaded version and any reason.
LOAD = f"""load() {{
    mkdir -p /run/pyroprof /run/prebuilt/$(uname -r)
    {PODMAN} run --rm --privileged --pid host --network none --read-only \\
        -v /lib/modules:/usr/lib/modules:ro -v /usr:/host/usr:ro -v /run/prebuilt:/prebuilt:ro \\
        -v /run/pyroprof:/run/pyroprof {MODULE_IMAGE} "$@"
    cat /sys/module/pyroprof/version 2>/dev/null || echo none
    cat /run/pyroprof/module-error 2>/dev/null || true
}}
offer() {{ install -D $1 /run/prebuilt/$(uname -r)/pyroprof.ko; }}
"""


def write_modules(shell, name):
    """Writes new.ko and older.ko, and other.ko, which is for another kernel."""
    module = kernel.build_module(kernel.find(name)).read_bytes()
    other = kernel.build_module(kernel.find("6.12")).read_bytes()
    older = module.replace(VERSION.encode(), OLDER.encode())
    for file, content in ("new", module), ("older", older), ("other", other):
        (shell.directory / f"{file}.ko").write_bytes(content)


def test_prebuilt_module_replaces_an_older_one_only_when_that_is_safe(native):
    def load(before, arguments=""):
        return vm.run(f"{LOAD}\n{before}\nload {arguments}").out.splitlines()

    image, debian = module_image(native), kernel.find("6.1")
    write_modules(native, "6.1")
    with own_guest(native.directory, memory=4096) as vm:
        vm.run(f"{as_installed(debian)} {PODMAN} load -i {image}", timeout=900)
        vm.run("rm /lib/modules/$(uname -r)/build; mkdir -p /etc/modprobe.d")

        loaded, reason = load("offer other.ko")
        assert loaded == "none" and f"for {kernel.find('6.12').release}, and not" in reason
        assert "the node has no headers" in reason
        assert reason in vm.run("pyroprof record --source module -- true", status=1).err
        assert "is not a kernel module" in load("offer /bin/true")[1]
        assert f"is {OLDER} for" in load("offer older.ko")[1]

        loaded, reason = load("offer new.ko; echo blacklist pyroprof >/etc/modprobe.d/a.conf")
        assert loaded == "none" and "blacklists the module" in reason

        in_use = "echo options pyroprof walk_max_us=7 >/etc/modprobe.d/a.conf; insmod older.ko"
        loaded, reason = load(f"{in_use}; sleep 999 </dev/pyroprof &")
        assert loaded == OLDER and "is in use" in reason
        assert load("sleep 15 </dev/pyroprof &", "walk_max_us=321") == [VERSION]
        vm.run("grep -x 321 /sys/module/pyroprof/parameters/walk_max_us")
        assert load("", "walk_max_us=123") == [VERSION]
        vm.run("grep -x 123 /sys/module/pyroprof/parameters/walk_max_us")

        enforce = "echo 1 >/sys/module/module/parameters/sig_enforce"
        loaded, reason = load(f"rmmod pyroprof; insmod older.ko; {enforce}")
        assert loaded == OLDER and "requires a signature" in reason

        headers = f"/usr/src/linux-headers-{debian.release}"
        broken = f"ln -s {headers} /lib/modules/$(uname -r)/build; : >{headers}/Module.symvers"
        loaded, reason = load(f"rmmod pyroprof; rm -r /run/prebuilt; {broken}")
        assert loaded == "none" and "failed: pyroprof: cannot build against this kernel" in reason
        assert "loads no modules" in load("echo 1 >/proc/sys/kernel/modules_disabled")[1]


def test_images_build_and_run_on_arm64(native):
    image, make_flags = module_image(native, "arm64"), Toolchain.of("arm64").make_flags
    write_modules(native, "arm64")
    # The programs are cross-compiled, since that takes an hour in this guest.
    (programs,) = (flag for flag in make_flags if flag.startswith("BUILD="))
    with own_guest(native.directory, "arm64", memory=4096) as vm:
        vm.build("app", "named.c", "-static")
        shown = vm.run(
            f"""{LOAD} rmmod pyroprof; offer new.ko; {PODMAN} load -qi {image} >&2; load
            cp -a {programs[6:]} /tmp/build
            make -s -C {ROOT} -o all image BUILD=/tmp/build ENGINE={shlex.quote(PODMAN)} >&2
            {PODMAN} run --rm --privileged --pid host --network none -v $PWD:/work {DAEMON_IMAGE} \\
                record --source module -F 499 -o /work/out.pb.gz -- /work/app 1500
            {PODMAN} image inspect -f '{{{{.Architecture}}}}' {DAEMON_IMAGE} {MODULE_IMAGE}""",
            timeout=1800,
        ).out
    assert shown.split() == [VERSION, "arm64", "arm64"]
    assert_path(native.load(), "main", "outer", "hot", least_ms=1000)
