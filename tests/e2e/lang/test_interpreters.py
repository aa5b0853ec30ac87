# SPDX-License-Identifier: Apache-2.0
"""Python's and Ruby's frames, with the module."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from daemons import IN_GUEST, stored
from images import PODMAN, make_image, own_guest
from languages import GOS, PYTHON, PYTHONS, RUBIES, RUBY, from_conda, record_service
from machines import ROOT, WORKLOADS
from stacks import EVALUATORS, LANGUAGES, count, in_order, is_whole, most, ms, of, scripted, under

from kmod import link_flags

THREAD_ROOTS = ("<module>", "<main>", "_bootstrap", "__bootstrap")


def short(name):
    """The name without its class."""
    return re.sub(r"\w+[.#]", "", name)


def short_names(sample):
    return [short(f.name) if f.mapping in LANGUAGES else f.name for f in sample.frames]


def inside(profile, name, least_ms):
    found = [one for one in profile.samples if name in map(short, (f.name for f in scripted(one)))]
    assert ms(found) >= least_ms, name
    return found


def frames_after(sample, name):
    frames = sample.frames[short_names(sample).index(name) :]
    return " ".join(f"{frame.mapping} {frame.name}" for frame in frames)


def check_orders(profile, source, hasher, record_property):
    """What orders.py and orders.rb have in common."""
    pricing, hashing = inside(profile, "price", 400), inside(profile, "digest", 400)
    share = ms(pricing) / ms(pricing + hashing)
    interpreted = [one for one in profile.samples if scripted(one) or EVALUATORS & set(one.names)]

    def has_root(sample):
        names = [short(frame.name) for frame in scripted(sample)]
        return names and names[0].endswith(THREAD_ROOTS) and "[unknown]" not in names

    whole = count(filter(has_root, interpreted)) / count(interpreted)
    record_property("pricing", f"{share:.1%} against {float(profile.said):.1%}")
    record_property("whole", f"{whole:.2%} of {count(interpreted)}")
    assert share == pytest.approx(float(profile.said), abs=0.03)
    assert whole >= 0.99 and "warning" not in profile.result.err
    assert most(pricing + hashing, is_whole, 0.99)
    assert most(pricing, lambda one: in_order(short_names(one), "handle_order", *["price"] * 5))
    assert most(hashing, lambda one: re.search(hasher, frames_after(one, "digest")))

    lines = {
        text.rpartition("# ")[2]: n for n, text in enumerate(source.read_text().split("\n"), 1)
    }
    for samples, mark in (pricing, "prices"), (hashing, "digests"):
        callers = [f for one in samples for f in scripted(one) if short(f.name) == "handle_order"]
        assert {(frame.file, frame.line) for frame in callers} == {(str(source), lines[mark])}
    assert most(pricing, lambda one: scripted(one)[2].line == lines["recurs"], 0.98)
    assert most(hashing, lambda one: scripted(one)[-1].line == lines["hashes"])

    deepest = [one for one in inside(profile, "descend", 100) if "spin" in short_names(one)]
    assert most(deepest, lambda one: short_names(one).count("descend") == 900 and has_root(one))
    assert inside(profile, "hold_the_gil", 20)
    for sample in inside(profile, "hash_without_the_gil", 20):
        assert "hold_the_gil" not in short_names(sample)

    made = set()
    for sample in inside(profile, "spin_even", 100) + inside(profile, "spin_odd", 100):
        names = [short(frame.name) for frame in scripted(sample)]
        place = next(i for i, name in enumerate(names) if name.startswith("spin_"))
        kind, number = names[place - 1].split("_")
        assert (names[place], scripted(sample)[place - 1].file) == (f"spin_{kind}", number)
        made.add(number)
    assert len(made) > 20


def check_python(profile, version, record_property):
    version = tuple(map(int, version.rstrip("t").split(".")))
    openssl = "libcrypto|sha256_block_data_order"  # some builds link it statically
    check_orders(profile, WORKLOADS / "orders.py", openssl, record_property)
    assert under(profile, "Shop.handle_order" if version >= (3, 11) else "handle_order")
    paths = [("consume", "generate", "spin")]
    if version >= (3,):
        paths += [("awaiting", "awaited", "spin"), ("\u4ef7\u683c", "caf\xe9", "spin")]
    for path in paths:
        assert most(
            inside(profile, path[1], 100), lambda one, path=path: in_order(one.names, *path)
        )
    for sample in inside(profile, "compare", 100):
        between = sample.frames[sample.names.index("sort_in_c") : sample.names.index("compare")]
        assert re.search("_ctypes.*libc.so.*_ctypes", " ".join(frame.mapping for frame in between))


def check_ruby(profile, version, record_property):
    check_orders(profile, WORKLOADS / "orders.rb", "sha2", record_property)
    names = ["Shop#handle_order", "Shop.price", "block in Shop#digest", "Object#generate"]
    for name in names:
        assert under(profile, short(name) if version == "3.2" else name), name
    for sample in inside(profile, "compare", 100):
        assert re.search(r"stringio.so.*\[ruby\]", frames_after(sample, "sort_in_c"))
    in_long = inside(profile, "long_one", 100)
    assert most(in_long, lambda one: scripted(one)[1].line == 402)


def orders(vm, program, language="py"):
    return record_service(vm, f"{program} {WORKLOADS}/orders.{language} 5")


def version_of(vm, program):
    return re.search(r"\d+\.\d+", vm.run(f"{program} --version").out)[0]


@pytest.mark.core
def test_stripped_static_python_is_named(vm, record_property):
    check_python(orders(vm, PYTHON), version_of(vm, PYTHON), record_property)


def test_embedded_python_is_named(vm, record_property):
    version = version_of(vm, PYTHON)
    program = vm.build("embed", "embed.c", f"-l:libpython{version}.so.1")
    check_python(orders(vm, f"PYTHONHOME=/usr {program}"), version, record_property)


@pytest.mark.core
def test_stripped_ruby_is_named(vm, record_property):
    check_ruby(orders(vm, RUBY, "rb"), version_of(vm, RUBY), record_property)


@pytest.mark.full
@pytest.mark.parametrize("version", PYTHONS)
def test_each_python_is_named(vm, version, record_property):
    check_python(orders(vm, from_conda("python", version)), version, record_property)


@pytest.mark.full
@pytest.mark.parametrize("version", RUBIES)
def test_each_ruby_is_named(vm, version, record_property):
    """The newest Ruby is stripped, so its evaluator and threads must be found without symbols."""
    program = from_conda("ruby", version)
    if version == RUBIES[-1]:
        vm.here(f"""mkdir bin lib; cp {program} bin; ln -s {program.parents[1]}/lib/* lib
            rm lib/libruby.so.*; strip -o lib/libruby.so.{version} lib/libruby.so""")
        program = "bin/ruby"
    check_ruby(orders(vm, program, "rb"), version, record_property)


@pytest.mark.full
def test_ruby_is_named_under_yjit(vm, record_property):
    profile = orders(vm, f"{from_conda('ruby', '3.4')} --yjit", "rb")
    pricing, hashing = inside(profile, "price", 50), inside(profile, "digest", 400)
    share = ms(pricing) / ms(pricing + hashing)
    record_property("pricing", f"{share:.1%} against {float(profile.said):.1%}")
    assert share == pytest.approx(float(profile.said), abs=0.03) and under(profile, "[anonymous]")
    assert most(pricing, lambda one: in_order(short_names(one), "handle_order", *["price"] * 5))
    in_jit = [one for one in pricing if one.names[-1] == "[anonymous]"]
    assert in_jit and not any(scripted(one)[-1].line for one in in_jit)
    assert most(in_jit, lambda one: all(frame.line for frame in scripted(one)[:-1]))


REUSE = """
import sys, time
clock = getattr(time, "process_time", None) or time.clock
def work():
    end = clock() + 0.004
    while clock() < end:
        sum(range(300))
spinners = [eval(compile("lambda: work()", str(n), "eval")) for n in range(4)]
def make(kind):
    name, file, line = "ab"[kind == 1], "xy"[kind == 2], 1 + (kind == 3)
    text = "\\n" * (line - 1) + "def long_name_%s(f, n):\\n f(f, n - 1) if n else spinner()"
    scope = {"spinner": spinners[kind]}
    exec(compile(text % name, "/a/long/path/" + file, "exec"), scope)
    return scope.pop("long_name_" + name)
print("ready"); sys.stdout.flush(); sys.stdin.readline()
kinds = {}
for turn in range(400):
    function = make(turn % 4)
    kinds.setdefault(id(function.__code__), set()).add(turn % 4)
    function(function, 2)
    del function
print(max(map(len, kinds.values())))
"""


@pytest.mark.parametrize(
    "version", [None, *(pytest.param(one, marks=pytest.mark.full) for one in PYTHONS)]
)
def test_code_at_a_reused_address_has_its_own_name_file_and_line(vm, version):
    """Each kind differs from the first in one respect, and calls a function that tells its kind."""
    (vm.directory / "reuse.py").write_text(REUSE)
    program = from_conda("python", version) if version else PYTHON
    profile = record_service(vm, f"{program} reuse.py")
    assert int(profile.said) > 1, "no address was reused"
    found = set()
    for sample in inside(profile, "work", 800):
        *callers, spinner, _ = scripted(sample)[1:]
        found.add((spinner.file, *((frame.name, frame.file, frame.line) for frame in callers)))
    kinds = [("a", "x", 2), ("b", "x", 2), ("a", "y", 2), ("a", "x", 3)]
    assert found == {
        (str(kind), *[(f"long_name_{name}", f"/a/long/path/{file}", line)] * 3)
        for kind, (name, file, line) in enumerate(kinds)
    }


GREENLET = """
import greenlet
def work():
    sum(range(5_000_000))
def task():
    list(map(lambda _: work(), "a"))
def hub():
    greenlet.greenlet(task).switch()
print("ready", flush=True); input()
list(map(lambda _: hub(), "a"))
"""


@pytest.mark.full
def test_greenlet_is_its_own_root(vm):
    (vm.directory / "tasks.py").write_text(GREENLET)
    for sample in inside(record_service(vm, f"{PYTHON} tasks.py"), "work", 100):
        assert "_greenlet" in sample.frames[0].mapping and not EVALUATORS & set(sample.names)
        assert in_order(sample.names, "task", "task.<locals>.<lambda>", "work")


@pytest.mark.full
def test_python_in_a_container_is_named(native, record_property):
    home = from_conda("python", "3.13").parents[1]
    make_image(native, "shop", "/app")
    mounts = " ".join(f"-v {path}:{path}:ro" for path in ("/lib", "/lib64", WORKLOADS))
    run = f"{PODMAN} run -i --name shop --network none --user 1234 {mounts} -v {home}:/opt/py:ro"
    with own_guest(native.directory) as vm:
        vm.run(f"{PODMAN} load -q -i shop.tar")
        command = f"{run} localhost/shop:1 /opt/py/bin/python {WORKLOADS}/orders.py 5"
        profile = record_service(vm, command, scope="-p $(pgrep -u 1234 python)")
    check_python(profile, "3.13", record_property)
    assert {sample.labels["container"] for sample in under(profile, "price")} == {"shop"}


@pytest.mark.x86
def test_unknown_version_gives_native_frames_and_one_message(vm):
    """The test patches a copy of Python to say that it is 3.99."""
    data = bytearray(Path(PYTHON).read_bytes())
    address = int(re.search(r"(\w+) R Py_Version", vm.here(f"nm -D {PYTHON}"))[1], 16)
    start, offset = re.search(
        r"rodata +\w+ +(\w+) (\w+)", vm.here(f"readelf -SW {PYTHON}")
    ).groups()
    data[address - int(start, 16) + int(offset, 16) + 2] = 99
    (vm.directory / "python99").write_bytes(data)
    (vm.directory / "python99").chmod(0o755)
    profile = vm.record(f"./python99 {WORKLOADS}/mixed.py 2", "--no-lines")
    assert profile.result.err.count("no Python names: this build of 3.99 is not known") == 1
    assert under(profile, "_PyEval_EvalFrameDefault") and not any(map(scripted, profile.samples))


BRIEF = """
import os, time
def brief(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))
if os.environ.get("FORK"):
    print("ready", flush=True); input()
    for _ in range(10):
        os.wait() if os.fork() else os._exit(brief(0.03) or 0)
else:
    brief(0.3 - time.process_time())
"""


def named_share(samples):
    interpreted = [one for one in samples if scripted(one) or EVALUATORS & set(one.names)]
    assert count(interpreted) > 20
    return count(filter(scripted, interpreted)) / count(interpreted)


def test_forked_child_is_named_from_its_first_sample(vm):
    (vm.directory / "brief.py").write_text(BRIEF)
    profile = record_service(vm, f"FORK=1 {PYTHON} brief.py")
    assert len({sample.labels["pid"] for sample in under(profile, "brief")}) == 10
    assert named_share(profile.samples) == 1


def test_script_of_300_ms_is_named_for_most_of_it(vm, record_property):
    """Python runs once beforehand, so that its executable has been read, as on a typical host."""
    (vm.directory / "brief.py").write_text(BRIEF)
    command = f"sh -c '{PYTHON} -c pass; await-helpers $PPID; ./script -S brief.py'"
    profile = vm.record(command, "--no-lines", f"ln -s {PYTHON} script")
    samples = of(profile, "script")
    named = ms(filter(scripted, samples)) / ms(samples)
    record_property("named", f"{named:.0%} of {ms(samples):.0f} ms, {named_share(samples):.0%}")
    assert named > 0.5 and named_share(samples) > 0.9


WAITS = """
import mmap, threading, time
def stuck(lock):
    lock.acquire()
def nap():
    time.sleep(0.2)
def touch():
    mmap.mmap(-1, 1 << 22).write(bytes(1 << 22))
lock = threading.Lock(); lock.acquire()
threading.Thread(target=stuck, args=[lock], daemon=True).start()
while True:
    nap(); touch()
"""


@pytest.mark.core
def test_every_type_has_interpreter_frames(vm):
    """The thread that is stuck never runs, so the daemon has to walk its frames itself."""
    (vm.directory / "waits.py").write_text(WAITS)
    vm.run(f"""{IN_GUEST} {PYTHON} waits.py & target=$!
        until [ $(ls /proc/$target/task | wc -l) = 2 ]; do sleep 0.2; done
        start -t cpu,block,runqueue,faults,heap --interval 2s -p $target
        sleep 4; stop""")
    expected = {"block": "nap", "runqueue": "nap", "faults": "touch", "heap": "touch"}
    for name, function in *expected.items(), ("block", "stuck"):
        profiles = stored(vm.directory / "state/spool", name)
        found = [sample for profile in profiles for sample in under(profile, function)]
        assert found and all(map(is_whole, found)), name


def test_scribbled_frames_cost_only_their_names(vm):
    vm.build("scribble.so", "scribble.c", "-shared -fPIC")
    (vm.directory / "victim.py").write_text("""if True:
        import ctypes, sys
        library = ctypes.PyDLL("./scribble.so")
        def victim():
            frame = ctypes.c_void_p.from_address(id(sys._getframe()) + 24)
            library.scribble(frame, 2000)
        print("ready", flush=True); input(); victim()""")
    profile = record_service(vm, f"{PYTHON} victim.py", "--no-lines")
    samples = under(profile, "scribble")
    assert ms(samples) == pytest.approx(2000, rel=0.15)
    assert "among an interpreter's frames" in profile.comments[0]
    names = {frame.name for sample in samples for frame in scripted(sample)}
    assert names == {"<module>", "victim", "[unknown]"}


def test_code_past_the_copy_of_a_line_table_has_no_line(vm):
    """The loop is on line 9003, and the table takes over four bytes for each line before it."""
    body = "    x = 1\n" * 9000 + "    print('ready', flush=True); input()\n"
    loop = "    for _ in range(10**6): x += 1\n"
    (vm.directory / "long.py").write_text(f"def lengthy():\n{body}{loop}lengthy()")
    samples = inside(record_service(vm, f"{PYTHON} long.py", "-F 99"), "lengthy", 50)
    assert {f.line for sample in samples for f in sample.frames if f.name == "lengthy"} == {0}


def test_walk_that_takes_too_long_keeps_its_leaf_end(vm):
    (vm.directory / "deep.py").write_text("""if True:
        def descend(depth):
            return descend(depth - 1) if depth else sum(range(10**7))
        print("ready", flush=True); input(); descend(900)""")
    limit = "/sys/module/pyroprof/parameters/walk_max_us"
    lowered = f'trap "echo $(cat {limit}) >{limit}" EXIT; echo 20 >{limit}'
    samples = inside(record_service(vm, f"{PYTHON} deep.py", before=lowered), "descend", 100)
    assert most(samples, lambda sample: sample.names[0] == "[truncated]")
    assert max(len(scripted(sample)) for sample in samples) < 900


@pytest.mark.core
@pytest.mark.every_kernel
def test_random_walkers_are_refused_or_bounded(vm, record_property):
    """The guest checks its kernel's log after every script."""
    vm.build("fuzz", "fuzz_walkers.c", link_flags(vm))
    counts = json.loads(vm.run("taskset 1 ./fuzz 200").out)
    record_property("counts", counts)
    assert counts["added"] + counts["refused"] == 1600 and min(counts.values()) > 30
    assert counts["largest"] <= 128 * 1024


def top_shares(stacks):
    """Each function's share of the samples that it is in, and of those that it is the leaf of."""
    total, inclusive, own = sum(weight for _, weight in stacks), Counter(), Counter()
    for names, weight in stacks:
        own[names[-1]] += weight / total
        inclusive.update(dict.fromkeys(names, weight / total))
    return inclusive, own


@pytest.mark.full
def test_gunicorn_agrees_with_py_spy(vm, record_property):
    vm.here(f"{PYTHON} -m venv spy; spy/bin/pip install -q py-spy==0.4.1")
    load = f"{PYTHON} {WORKLOADS}/shop.py /run/shop"
    vm.run(f"""gunicorn -w 2 --preload -b unix:/run/shop --pythonpath {WORKLOADS} 'shop:create()' &
        server=$!; until {load} 1 2>/dev/null; do sleep 1; done
        {vm.recorder("-p $server")} -- {load} 15
        {load} 25 & spy/bin/py-spy record -s -r 100 -d 24 -f raw -o spy.txt -p $server; wait $!
        kill $server; wait $server""")
    ours, theirs = [], []
    for sample in vm.load().samples:
        frames = [(f.name.rpartition(".")[2], os.path.basename(f.file)) for f in scripted(sample)]
        ours.append((frames, sample.count))
    for line in (vm.directory / "spy.txt").read_text().splitlines():
        frames = re.findall(r";([^; ]+) \((?:[^;]*/)?([^;/]+?)(?::\d+)?\)", line)
        theirs.append((frames, int(line.split()[-1])))
    (our_in, our_own), (their_in, their_own) = (
        top_shares([stack for stack in stacks if ("wsgi_app", "app.py") in stack[0]])
        for stacks in (ours, theirs)
    )
    gaps = {name: abs(our_in[name] - their_in[name]) for name in our_in | their_in}
    for name, own in ("ours", our_own), ("py-spy's", their_own):
        record_property(name, [f"{key[0]} {share:.1%}" for key, share in own.most_common(6)])
    record_property("largest gap", f"{max(gaps.values()):.1%}")
    assert max(gaps.values()) < 0.06, max(gaps, key=gaps.get)
    assert {key for key, _ in their_own.most_common(3)} <= {k for k, _ in our_own.most_common(6)}


@pytest.mark.full
@pytest.mark.parametrize(
    ("language", "versions"), [("python", PYTHONS), ("ruby", RUBIES[:3]), ("go", GOS)]
)
def test_rows_are_what_the_script_finds_in_real_builds(language, versions):
    """Later Rubies install no private headers."""
    programs = [from_conda(language, version) for version in versions]
    found = subprocess.check_output(
        [ROOT / "tools/runtime-offsets", language, *programs], text=True
    )
    assert (ROOT / f"daemon/lang/{language}/offsets.inc").read_text().startswith(found)
