# SPDX-License-Identifier: Apache-2.0
"""What the tests of events share: the programs in workloads/probed/, and sums by their callers."""

import re

from machines import WORKLOADS

PROGRAMS = WORKLOADS / "probed"
WRITES = "tracepoint:syscalls:sys_enter_write"


def build_probed(shell, name="probed"):
    """<sys/sdt.h> is the same for every architecture, so a cross build takes this machine's."""
    flags = "-fno-ipa-icf -idirafter /usr/include/x86_64-linux-gnu"
    return shell.build(name, "probed/probed.c", flags)


def by_caller(profile, column="events"):
    """The sums under the functions `often` and `seldom`, in any language."""
    return tuple(
        sum(
            sample.values[column]
            for sample in profile.samples
            if any(re.search(rf"(^|[.:]){caller}$", name) for name in sample.names)
        )
        for caller in ("often", "seldom")
    )


def record_runtime(vm, language, arguments, options, rate=499):
    """Records a program that waits for the file `go`, which comes once its probes are in place."""
    is_foreign = vm.toolchain.architecture == "arm64"
    java = "/usr/lib/jvm/java-17-openjdk-arm64/bin/java" if is_foreign else "java"
    if language == "java":
        vm.here(f"javac --release 17 -d . {PROGRAMS}/Probed.java")
    command = {
        "python": f"/usr/bin/python3 {PROGRAMS}/probed.py",
        "java": f"{java} -Xshare:auto -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp . Probed",
        "node": f"node {PROGRAMS}/probed.js",
    }[language]
    return vm.run(
        f"""rm -f go; {command} {arguments} & target=$!
        await_work $target 300; sleep 3
        {vm.recorder(f"{options} --no-lines --event-budget 0 -F {rate}")} -p $target -- bash -c \\
            "sleep 2; touch go; while kill -0 $target 2>/dev/null; do sleep 0.5; done" &
        wait $target; wait $!""",
        timeout=600,
    )
