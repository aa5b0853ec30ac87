# SPDX-License-Identifier: Apache-2.0
"""handler.py [KERNEL [CASES]]: the instructions that a tick takes from a thread, by profiler.

The emulator's clock advances a nanosecond for each instruction, so a thread's CPU time is a count
of them, with those of its interrupts. A string instruction counts once for each repeat. CASES is a
regular expression.
"""

import re
import statistics
import sys

from usage import BUILD, PYROPROF, WORKLOADS, compile_workload, in_guest, spread

HZ = 999
# The first samples make the profiler read the interpreter, and the sleep lets it load the walker.
WARM_UP = "import time; sum(range(10**6)); time.sleep(2)"
# As workloads/scripts/depth.php. The loop allocates nothing, since the cost of that varies from one
# process to the next.
DEPTH = """
import itertools, sys
def call():
    for _ in range(3):
        start = time.thread_time()
        for _ in itertools.repeat(None, 8_000_000): pass
        print("took", (time.thread_time() - start) * 1e3)
def descend(depth): descend(depth - 1) if depth else call()
if sys.argv[1] == "recursion": sys.exit(descend(27))
for n in range(28):
    scope = {"inner": call}
    file = f"/usr/lib/python3/dist-packages/shop/layer_{n}.py"
    exec(compile(f"def handle_request_{n}(): inner()", file, "exec"), scope)
    call = scope[f"handle_request_{n}"]
call()
"""

# Each is followed by its command.
OURS = f"{PYROPROF} record --source module --no-lines -F {HZ} -o /tmp/x.pb.gz"
PERF = f"perf record -qBN --synth no -a -F {HZ} -o /tmp/perf.data"
PROFILERS = {
    "the timer alone": f"{PERF} -e cpu-clock:k --",
    "pyroprof, unselected": f"{OURS} -p $other --",
    "pyroprof": f"{OURS} --",
    "perf, equal bytes": f"{PERF} -e cpu-clock --call-graph dwarf,$bytes --",
    "perf, 8 KB": f"{PERF} -e cpu-clock --call-graph dwarf --",
    "perf, 64 KB": f"{PERF} -e cpu-clock --call-graph dwarf,65528 --",
    "perf, pointers": f"{PERF} -e cpu-clock -g --",
    "pyroprof, no walker": f"{OURS} --native-only --",
    "bpftrace": f"bpftrace -e 'profile:hz:{HZ} {{ @[kstack, ustack] = count(); }}' -c",
}

# A command, the bytes that the module copies of it, and who watches it.
CASES = {
    "4 KB": ("./steady 14", 4096, list(PROFILERS)[:6]),
    "32 KB": ("./steady 126", 32768, ["pyroprof", "perf, equal bytes", "perf, 64 KB"]),
    "4 KB, framed": ("./framed 14", 4096, ["pyroprof", "perf, pointers", "bpftrace"]),
    "32 KB, framed": ("./framed 126", 32768, ["pyroprof"]),
}
LANGUAGES = {
    "Python": "/usr/bin/python3 depth.py",
    "PHP": f"php -n {WORKLOADS}/scripts/depth.php",
    "Perl": f"perl {WORKLOADS}/scripts/depth.pl",
    "Lua": f"lua5.4 {WORKLOADS}/scripts/depth.lua",
    "LuaJIT": f"luajit -joff {WORKLOADS}/scripts/depth.lua",
}
WALKERS = ["pyroprof, no walker", "pyroprof"]
for language, program in LANGUAGES.items():
    CASES[language] = (f"{program} recursion", 0, WALKERS)
    CASES[f"{language}, layers"] = (f"{program} layers", 0, WALKERS[1:])
CASES["Erlang"] = (f"escript -c {WORKLOADS}/scripts/depth.escript", 0, WALKERS)


def main() -> None:
    compile_workload("steady", WORKLOADS / "steady.c")
    compile_workload("framed", WORKLOADS / "steady.c", "-fno-omit-frame-pointer")
    (BUILD / "depth.py").write_text(WARM_UP + DEPTH)
    script = "mount -t debugfs none /sys/kernel/debug; sleep 1d & other=$!\n"
    cases = {name: case for name, case in CASES.items() if re.search("".join(sys.argv[2:]), name)}
    for command, size, profilers in cases.values():
        script += f"bytes={size}; {command}\n"
        for name in profilers:
            script += f"{PROFILERS[name]} {repr(command) if name == 'bpftrace' else command}\n"
    kernel = sys.argv[1] if len(sys.argv) > 1 else "6.1"
    said = in_guest(script, f"--kernel={kernel}", "--count-instructions", "--cpus=1")
    times = iter(map(float, re.findall(r"^took (\S+)", said, re.MULTILINE)))
    for case, (_, _, profilers) in cases.items():
        alone = statistics.median(next(times) for _ in range(3))
        for name in profilers:
            ticks = [(1 - alone / next(times)) * 1e9 / HZ for _ in range(3)]
            print(f"{case:15}{name:22}{spread(ticks, 0)} instructions a tick")


if __name__ == "__main__":
    main()
