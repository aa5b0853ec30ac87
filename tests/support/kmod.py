# SPDX-License-Identifier: Apache-2.0
"""What the tests of the module share: programs that call its interface, and checks for leaks."""

import shutil
import subprocess

import kernel as kernels
from machines import ROOT

AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
# The kernel's log is read only after each script, and bad requests would overflow it before then.
LONG_LOG = "log_buf_len=16M"
# `patched PID` prints how many 64-byte blocks of libc's code in the process differ from the file.
PATCHED = """patched() { /usr/bin/python3 -c '
import sys
line = next(l for l in open(f"/proc/{sys.argv[1]}/maps") if "r-xp" in l and "/libc.so" in l).split()
start, end = (int(part, 16) for part in line[0].split("-"))
memory, file = open(f"/proc/{sys.argv[1]}/mem", "rb"), open(line[5], "rb")
memory.seek(start); file.seek(int(line[2], 16))
ours, theirs = memory.read(end - start), file.read(end - start)
print(sum(ours[i : i + 64] != theirs[i : i + 64] for i in range(0, len(theirs), 64)))' $1; }
await_probes() { until [ $(patched $1) -gt 0 ]; do sleep 0.3; done; }
"""


def link_flags(vm, objects=r"/daemon/base/\|/daemon/model/\|/event_types.o"):
    """Flags that compile control.c into a program, and link the objects whose paths match."""
    ask = vm.toolchain.ask_make
    found = f"$(printf '%s\\n' {ask('print-objects')} | grep '{objects}' | grep -v /control.o)"
    flags = f"-I{ROOT}/daemon -I{ROOT}/include {ask('print-flags')}"
    return f"{ROOT}/daemon/source/control.c {flags} {found} {ask('print-libraries')}"


def build_clients(vm, *names):
    for name in names:
        vm.build(name, f"{name}.c", link_flags(vm))


def build_nmi_module(vm, kernel):
    """Builds tests/vm/nmi_source for the kernel of that name, and returns its path."""
    found, directory = kernels.find(kernel), vm.directory / "nmi_source"
    shutil.copytree(ROOT / "tests/vm/nmi_source", directory)
    flags = [*found.make_flags, "CONFIG_DEBUG_INFO_BTF_MODULES="]
    subprocess.run(
        ["make", "-sC", found.build_tree, f"M={directory}", *flags, "modules"], check=True
    )
    return directory / "nmi_source.ko"


def assert_nothing_is_left(vm):
    result = vm.run("""until [ $(cat /sys/module/pyroprof/refcnt) = 0 ]; do sleep 0.5; done
        grep -c '\\[pyroprof\\]' /proc/vmallocinfo || true; cd /sys/kernel/debug
        mountpoint -q . || mount -t debugfs none .; cd .; [ -e kmemleak ] || exit 0
        for i in 1 2 3; do sleep 5; echo scan >kmemleak; done; cat kmemleak
        grep -q 'debug_locks: *1' /proc/lockdep_stats""")
    assert result.out == "0\n"
