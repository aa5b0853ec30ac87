# SPDX-License-Identifier: Apache-2.0
"""Builds the initramfs, runs QEMU, and relays the command's streams over virtio ports."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import emulator
import userland
from common import HarnessError, install, output
from kernel import Kernel
from shapes import Shape, device_options, numa_options

TIMED_OUT = 124
FAILED = 125

BOOT_MODULES = ["virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p", "overlay"]
EMULATED = "pyroprof.walk_max_us=100000000"  # a walk takes up to hundreds of times as long here
HOST_ADDRESS, GUEST_ADDRESS = "10.0.2.100", "10.0.2.15"
FILE_SERVER = "10.0.2.101"
PASSED_VARIABLES = re.compile(r"PATH|HOME|LANG|TERM|CI|PYROPROF.*")
KERNEL_TROUBLE = re.compile(
    r"WARNING:|BUG:|Oops|Call Trace:|Kernel panic|UBSAN:|INFO: (task|rcu|possible)|detected stall"
)


@dataclass
class Machine:
    shape: Shape
    cpus: int
    memory_mib: int
    timeout: int
    parameters: str
    ports_out: list[int]
    ports_in: list[int]
    counts_instructions: bool
    slowness: int


def foreign_root(kernel: Kernel) -> Path | None:
    return userland.arm64_root() if kernel.architecture == "arm64" else None


def boot_modules(kernel: Kernel, shape: Shape) -> list[Path]:
    """The files that the guest needs to reach the host's root, in loading order."""
    base = kernel.modules.parents[2]
    names = BOOT_MODULES
    # Before Linux 5.17, 9p over TCP has no module of its own.
    if shape.suspends and "/9pnet_fd.ko" in (kernel.modules / "modules.dep").read_text():
        names = [*names, "9pnet_fd"]
    listing = output("modprobe", "-d", base, "-S", kernel.release, "-aD", *names)
    return [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (\S+)", listing, re.M))]


def command_script(command: list[str]) -> str:
    variables = {k: v for k, v in os.environ.items() if PASSED_VARIABLES.fullmatch(k)}
    variables["PATH"] = variables.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    words = ["/usr/bin/env", "-i", *(f"{k}={v}" for k, v in variables.items()), *command]
    return f"cd {shlex.quote(os.getcwd())} && exec {shlex.join(words)}\n"


def make_initramfs(
    kernel: Kernel, shape: Shape, module: Path, command: list[str], scratch: Path
) -> Path:
    root = scratch / "root"
    (root / "modules").mkdir(parents=True)
    shutil.copy((foreign_root(kernel) or Path("/")) / "bin/busybox", root)
    shutil.copy(Path(__file__).with_name("init"), root)
    shutil.copy(module, root)
    for number, path in enumerate(boot_modules(kernel, shape)):
        shutil.copy(path, root / "modules" / f"{number:02}-{path.name}")
    (root / "command").write_text(command_script(command), errors="surrogateescape")
    settings = {"workdir": os.getcwd(), "module_tree": str(kernel.modules)}
    settings["foreign"] = "yes" if foreign_root(kernel) else ""
    settings["file_server"] = FILE_SERVER if shape.suspends else ""
    (root / "settings").write_text("".join(f"{k}={shlex.quote(v)}\n" for k, v in settings.items()))
    output("sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs", cwd=root)
    return scratch / "initramfs"


def escape(path: object) -> str:
    return str(path).replace(",", ",,")


def file_servers() -> list[str]:
    """9p over virtio does not survive a suspend, and over TCP it does. No port is opened here."""
    install("vm-suspend")
    # It can crash when its client goes, and in /proc it leaves no core file.
    diod = "env -C /proc /usr/sbin/diod -f -r 0 -w 1 --no-auth -c /dev/null -L /dev/null"
    return [
        f"guestfwd=tcp:{FILE_SERVER}:564-cmd:{diod} -o ro -e /",
        f"guestfwd=tcp:{FILE_SERVER}:565-cmd:{diod} -e {escape(shlex.quote(os.getcwd()))}",
    ]


def network(machine: Machine) -> list[str]:
    """The guest reaches nothing but the forwarded ports of the host's loopback."""
    rules = [f"hostfwd=tcp:127.0.0.1:{port}-{GUEST_ADDRESS}:{port}" for port in machine.ports_in]
    for port in machine.ports_out:
        rules.append(f"guestfwd=tcp:{HOST_ADDRESS}:{port}-cmd:/bin/busybox nc 127.0.0.1 {port}")
    if machine.shape.suspends:
        rules += file_servers()
    nic = ",".join(["user,model=virtio-net-pci,restrict=on,ipv6=off", *rules])
    return ["-nic", nic if rules else "none"]


def qemu_command(kernel: Kernel, machine: Machine, initramfs: Path, scratch: Path) -> list[str]:
    share = "local,security_model=none,multidevs=remap"
    foreign = foreign_root(kernel)
    # RHEL leaves interrupts out of a task's clock, and an emulator makes them a large part of it.
    console = "ttyAMA0" if foreign else "ttyS0 tsc=reliable tsc=noirqtime"
    parameters = f"console={console} loglevel=5 panic=-1 oops=panic {EMULATED} {machine.parameters}"
    programs = ["-virtfs", f"{share},mount_tag=programs,path={escape(foreign)},readonly=on"]
    return [
        *(emulator.slowed(machine.slowness) if machine.slowness > 1 else []),
        *emulator.command(kernel.architecture, machine.counts_instructions),
        *network(machine),
        *(programs if foreign else []),
        *("-smp", str(machine.cpus), "-m", str(machine.memory_mib)),
        *machine.shape.qemu_options,
        *numa_options(machine.shape.nodes, machine.cpus, machine.memory_mib),
        *(device_options(kernel.architecture) if machine.shape.has_device else []),
        *("-kernel", str(kernel.image), "-initrd", str(initramfs), "-append", parameters),
        *("-virtfs", f"{share},mount_tag=root,path=/,readonly=on"),
        *("-virtfs", f"{share},mount_tag=work,path={escape(os.getcwd())}"),
        *("-serial", f"file:{scratch / 'console'}"),
        *("-device", "virtio-serial-pci"),
        *("-chardev", f"file,id=status,path={escape(scratch / 'status')}"),
        *("-device", "virtserialport,chardev=status,name=status"),
    ]


def relay_output(port: socket.socket, fd: int) -> None:
    while data := port.recv(65536):
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(fd, data) :]


def relay_input(port: socket.socket) -> None:
    """Waits for the guest to listen. A port that closes drops data, so chunks carry lengths."""
    with suppress(OSError):
        port.recv(1)
        while data := os.read(0, 65536):
            port.sendall(b"%d\n" % len(data) + data)
    with suppress(OSError):
        port.sendall(b"0\n")


def boot(command: list[str], timeout: int) -> None:
    with ExitStack() as stack:
        ours, theirs = {}, {}
        for name in ("stdin", "stdout", "stderr"):
            ours[name], theirs[name] = socket.socketpair()
            command += ["-chardev", f"socket,id={name},fd={theirs[name].fileno()}"]
            command += ["-device", f"virtserialport,chardev={name},name={name}"]
        fds = [end.fileno() for end in theirs.values()]
        qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=fds)
        for end in theirs.values():
            end.close()
        threading.Thread(target=relay_input, args=[ours["stdin"]], daemon=True).start()
        for name, fd in (("stdout", 1), ("stderr", 2)):
            relay = threading.Thread(target=relay_output, args=[ours[name], fd], daemon=True)
            relay.start()
            stack.callback(relay.join)
        stack.callback(qemu.wait)
        stack.callback(qemu.kill)
        if qemu.wait(timeout):
            raise HarnessError(f"QEMU ended with status {qemu.returncode}")


def run(kernel: Kernel, module: Path, machine: Machine, command: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="pyroprof-vm-") as directory:
        scratch = Path(directory)
        initramfs = make_initramfs(kernel, machine.shape, module, command, scratch)
        timed_out = False
        try:
            boot(qemu_command(kernel, machine, initramfs, scratch), machine.timeout)
        except subprocess.TimeoutExpired:
            timed_out = True
        console = (scratch / "console").read_text(errors="replace")
        status = (scratch / "status").read_text().strip()

    # What the kernel says of the emulated hardware while it boots is not the command's doing.
    since_boot = console.partition("pyroprof-vm: booted")[2]
    if timed_out:
        problem = f"the guest ran past its {machine.timeout} s (see --timeout)"
    elif KERNEL_TROUBLE.search(since_boot):
        problem = "the guest's kernel logged a warning"
    elif not status:
        problem = "the guest stopped before the command ended"
    else:
        return int(status)
    print(f"{since_boot or console}\ntests/vm/run: {problem}", file=sys.stderr)
    return TIMED_OUT if timed_out else FAILED
