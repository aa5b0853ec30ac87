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
FIBONACCI = """
def f(n): return 1 if n < 2 else f(n - 1) + f(n - 2)
for _ in range(3):
    start = time.thread_time(); f(28); print("took", (time.thread_time() - start) * 1e3)
"""
# Recursion is the cheap case. Here 28 frames each have a function, and a file, of their own.
# The loop allocates nothing, since the cost of that varies from one process to the next.
LAYERS = """
import itertools
def call():
    for _ in range(3):
        start = time.thread_time()
        for _ in itertools.repeat(None, 8_000_000): pass
        print("took", (time.thread_time() - start) * 1e3)
for n in range(26):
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
    "bpftrace": f"bpftrace -e 'profile:hz:{HZ} {{ @[kstack, ustack] = count(); }}' -c",
}

# A command, the bytes that the module copies of it, and who watches it.
CASES = {
    "4 KB": ("./steady 14", 4096, list(PROFILERS)[:6]),
    "32 KB": ("./steady 126", 32768, ["pyroprof", "perf, equal bytes", "perf, 64 KB"]),
    "4 KB, framed": ("./framed 14", 4096, ["pyroprof", "perf, pointers", "bpftrace"]),
    "32 KB, framed": ("./framed 126", 32768, ["pyroprof"]),
    "Python": ("/usr/bin/python3 fibonacci.py", 0, ["pyroprof"]),
    "Python, layers": ("/usr/bin/python3 layers.py", 0, ["pyroprof"]),
}
LANGUAGES = {
    "PHP": f"php -n {WORKLOADS}/scripts/depth.php",
    "Perl": f"perl {WORKLOADS}/scripts/depth.pl",
    "Lua": f"lua5.4 {WORKLOADS}/scripts/depth.lua",
    "LuaJIT": f"luajit -joff {WORKLOADS}/scripts/depth.lua",
}
for language, program in LANGUAGES.items():
    CASES[language] = (f"{program} recursion", 0, ["pyroprof"])
    CASES[f"{language}, layers"] = (f"{program} layers", 0, ["pyroprof"])
CASES["Erlang"] = (f"escript -c {WORKLOADS}/scripts/depth.escript", 0, ["pyroprof"])


def main() -> None:
    compile_workload("steady", WORKLOADS / "steady.c")
    compile_workload("framed", WORKLOADS / "steady.c", "-fno-omit-frame-pointer")
    (BUILD / "fibonacci.py").write_text(WARM_UP + FIBONACCI)
    (BUILD / "layers.py").write_text(WARM_UP + LAYERS)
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
