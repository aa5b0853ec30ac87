# SPDX-License-Identifier: Apache-2.0
"""The kinds of host that a guest can be, by name."""

from dataclasses import dataclass

import emulator
from common import HarnessError

# In the current directory. Each read of the `device` shape's registers adds a line with DEVICE.
DEVICE_TRACE, DEVICE = "device-reads.log", "'edu-mmio'"


@dataclass(frozen=True)
class Shape:
    cpus: int = 2
    nodes: int = 1
    parameters: str = ""  # the kernel's
    has_device: bool = False
    suspends: bool = False
    qemu_options: tuple[str, ...] = ()


SHAPES = {
    "plain": Shape(),
    "two-node": Shape(nodes=2),
    "large": Shape(cpus=16, nodes=4),
    "isolated": Shape(parameters="isolcpus=1 nohz_full=1"),
    # A spinner that starves RCU's work or a device's interrupts stalls the whole kernel.
    "realtime": Shape(
        parameters="sysctl.kernel.sched_rt_runtime_us=-1 irqaffinity=0 "
        "rcutree.use_softirq=0 rcutree.kthread_prio=60"
    ),
    "device": Shape(has_device=True),
    "suspend": Shape(suspends=True),
    # Only for arm64, where the PMU's interrupt is then an NMI.
    "pseudo-nmi": Shape(
        parameters="irqchip.gicv3_pseudo_nmi=1", qemu_options=("-machine", "gic-version=3")
    ),
}


def numa_options(nodes: int, cpus: int, memory_mib: int) -> list[str]:
    """Each node is a socket, with an equal share of the memory and a run of the CPUs."""
    if nodes == 1:
        return []
    if cpus % nodes or memory_mib % nodes:
        raise HarnessError(f"--cpus and --memory must be multiples of the shape's {nodes} nodes")
    options = ["-smp", f"sockets={nodes}"]
    for node in range(nodes):
        first, last = node * cpus // nodes, (node + 1) * cpus // nodes - 1
        options += ["-object", f"memory-backend-ram,id=node{node},size={memory_mib // nodes}M"]
        options += ["-numa", f"node,nodeid={node},cpus={first}-{last},memdev=node{node}"]
    return options


def device_options(architecture: str) -> list[str]:
    """QEMU refuses a read of a size that the device does not take, and logs it apart."""
    program = emulator.program(architecture)[0]
    refusals = "invalid_mem" if emulator.version(program) >= (10, 0) else "guest_errors"
    logging = ["-trace", "memory_region_ops_read", "-d", refusals, "-D", DEVICE_TRACE]
    return ["-device", "edu", *logging]
