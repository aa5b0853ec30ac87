# SPDX-License-Identifier: Apache-2.0
"""Where names come from, and what shows when there are none."""

import json
import random
import re

import pytest
from browser import Browser
from machines import PYROPROF, WORKLOADS
from stacks import KERNEL, ZERO_READERS, assert_path, calls, is_whole, ms, of, under, user_frames
from symbolizer import build_id


def test_stripped_code_shows_its_offset_and_never_a_neighbours_name(vm):
    """`outer` stays in the dynamic symbols, next to the hot function, which has no name left."""
    vm.build("full", "named.c", "-rdynamic")
    vm.here("strip -o app full")
    start = int(re.search(r"(\w+) t hot\n", vm.here("nm full"))[1], 16)
    profile = vm.record("./app 1000")
    samples = assert_path(profile, "main", "outer", f"app+{start:#x}", least_ms=900)
    frames = [frame for s in samples for frame in s.frames if frame.mapping.endswith("/app")]
    assert {frame.build_id for frame in frames} == {build_id(vm, "full")}
    leaves = {hex(frame.address) for frame in frames if frame.name.startswith("app+")}
    assert set(vm.here(f"addr2line -f -e full {' '.join(leaves)}").split()[::2]) == {"hot"}


SPLIT = "objcopy --only-keep-debug full app.debug; strip -o app full"
BY_ID = "d=%s/.build-id/${id:0:2}; mkdir -p $d; cp app.debug $d/${id:2}.debug"
SOURCES = {
    "minidebuginfo": (
        "objcopy -S -K hot -K outer -K main app.debug mini; xz mini; "
        "objcopy --add-section .gnu_debugdata=mini.xz app",
        "",
    ),
    "debuglink": ("objcopy --add-gnu-debuglink=app.debug app", ""),
    "debuglink-subdirectory": (
        "objcopy --add-gnu-debuglink=app.debug app; mkdir .debug; mv app.debug .debug",
        "",
    ),
    "debug-dir": (BY_ID % "symbols", "--debug-dir symbols"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_names_from_outside_the_symbol_table(vm, source):
    prepare, options = SOURCES[source]
    vm.build("full", "named.c", "-g" + " -Wl,--build-id=none" * (source == "debuglink"))
    identity = "" if source == "debuglink" else f"id={build_id(vm, 'full')};"
    vm.here(f"{identity} {SPLIT}; {prepare}; rm full")
    assert_path(vm.record("./app 400", options), "main", "outer", "hot", least_ms=300)


def test_names_from_the_targets_own_build_id_directory(vm):
    vm.build("full", "named.c", "-g")
    vm.here(SPLIT)
    script = f"mount -t tmpfs x /usr/lib/debug; {BY_ID % '/usr/lib/debug'}; ./app 1500"
    profile = vm.record(f"unshare -m bash -c 'id={build_id(vm, 'full')}; {script}'")
    assert_path(profile, "main", "outer", "hot", least_ms=1200)


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_debug_file_of_another_build_is_not_used(native, identity):
    native.build("full", "named.c", f"-g -Wl,--build-id={identity}")
    native.build("other", "named.c", f"-g -DHOT=wrong -Wl,--build-id={identity}")
    native.here(f"{SPLIT}; objcopy --add-gnu-debuglink=app.debug app; cp other app.debug")
    profile = native.record("./app 300")
    assert ms(s for s in profile.samples if calls(s) and calls(s)[-1].startswith("app+0x")) > 200
    assert not under(profile, "wrong")


def line_of(comment):
    lines = (WORKLOADS / "inlined.cc").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4 -gz"])
def test_lines_inlined_calls_and_demangling(vm, flags):
    profile = vm.record(vm.build("app", "inlined.cc", flags, "g++") + " 600")
    samples = [*under(profile, "shop::weigh"), *under(profile, "weigh")]
    assert ms(samples) > 450
    for sample in samples:
        main, total, weigh = user_frames(sample)[-3:]
        assert (main.name, main.line) == ("main", line_of("the real call"))
        assert (total.name, total.line) == ("shop::Cart<double>::total", line_of("inlined call"))
        assert total.system_name == "_ZN4shop4CartIdE5totalEd"
        assert weigh.inlined and weigh.file == str(WORKLOADS / "inlined.cc")
        assert abs(weigh.line - line_of("the inlined loop")) <= 1


def test_no_lines_keeps_demangling(native):
    profile = native.record(native.build("app", "inlined.cc", "-g", "g++") + " 300", "--no-lines")
    assert_path(profile, "main", "shop::Cart<double>::total", least_ms=200)
    assert not any(frame.line or frame.inlined for s in profile.samples for frame in s.frames)


@pytest.mark.parametrize("scheme", ["", "-C symbol-mangling-version=v0"])
def test_rust_names_are_demangled_without_hashes(native, scheme):
    native.here(f"rustc -O -g {scheme} {WORKLOADS}/index.rs")
    profile = native.record("./index 1500")
    assert ms(under(profile, "index::count_words")) > 200
    names = {name for sample in profile.samples for name in sample.names}
    assert not [name for name in names if re.match(r"_ZN|_R[A-Z]|.*::h[0-9a-f]{16}$", name)]


def test_anonymous_code_has_a_placeholder(vm):
    profile = vm.record(vm.build("frames", "frames.c") + " anonymous 1000 1000")
    samples = under(profile, "[anonymous]")
    assert ms(samples) > 800
    path = ["main", "run_anonymous_code", "[anonymous]"]
    assert ms(s for s in samples if is_whole(s) and calls(s)[-3:] == path) > 0.98 * ms(samples)


SYSCALLS = "./frames syscall 600"


def test_unsorted_kallsyms_gives_the_same_names(vm):
    vm.build("frames", "frames.c")
    shuffle = "tac /proc/kallsyms >/tmp/k; trap 'umount /proc/kallsyms' EXIT"
    profile = vm.record(SYSCALLS, before=f"{shuffle}; mount --bind /tmp/k /proc/kallsyms")
    assert ms(s for s in under(profile, "vfs_read") if ZERO_READERS & set(s.names)) > 400


def test_hidden_kallsyms_gets_a_message_and_one_frame(vm):
    vm.build("frames", "frames.c")
    hide = "trap 'sysctl -q kernel.kptr_restrict=0' EXIT; sysctl -q kernel.kptr_restrict=2"
    profile = vm.record(SYSCALLS, before=hide)
    assert profile.result.err.count("kernel.kptr_restrict") == 1
    assert ms(s for s in profile.samples if s.names[-2:] == ["read", "[kernel]"]) > 400


def test_kernel_addresses_are_not_given_away(vm):
    vm.build("frames", "frames.c")
    frames = [f for s in vm.record(SYSCALLS).samples for f in s.frames if f.mapping == KERNEL]
    assert frames and max(frame.address for frame in frames) < 1 << 30


def test_storm_of_module_loads_rereads_kallsyms_at_most_once_a_second(vm):
    """Each reading opens the file once, which inotify counts. Linux 3.10 needs it held open."""
    (vm.directory / "count.py").write_text(
        "import ctypes, os, subprocess, sys, time\n"
        "libc = ctypes.CDLL(None); fd = libc.inotify_init1(os.O_NONBLOCK)\n"
        "held = open('/proc/kallsyms')\n"
        "libc.inotify_add_watch(fd, b'/proc/kallsyms', 0x30)\n"
        "start = time.time(); subprocess.run(sys.argv[1:], check=True)\n"
        "print(len(os.read(fd, 65536)) // 32, time.time() - start)\n"
    )
    storm = "for i in $(seq 40); do modprobe dummy numdummies=8; rmmod dummy; done"
    result = vm.run(f"/usr/bin/python3 count.py {vm.recorder()} -- sh -c '{storm}'")
    readings, seconds = map(float, result.out.split())
    assert 2 <= readings <= min(seconds + 2, 20)


@pytest.mark.core
def test_bad_text_stays_text(vm):
    """Both the file's name and its threads' names hold invalid UTF-8, separators and markup."""
    vm.build("frames", "frames.c")
    name = r"$'/tmp/x;\xff\n<script>'"
    profile = vm.record(f"{name} names 300", before=f"cp frames {name}")
    samples = assert_path(profile, "work_under_name", "hot", least_ms=700)
    threads = {sample.labels["thread_name"] for sample in samples}
    assert threads == {"é" * 7 + "\ufffd", "a\ufffd;b\nc", "<script>x()"}
    assert {user_frames(s)[-1].mapping for s in samples} >= {"/tmp/x;\ufffd\n<script>"}
    vm.here(f"for o in folded html; do {PYROPROF} report --threads -o out.$o out.pb.gz; done")
    lines = (vm.directory / "out.folded").read_text().splitlines()
    assert all(re.fullmatch(r"[^\x00-\x1f]+ \d+", line) for line in lines)
    assert {line.split(";")[2] for line in lines if ";hot " in line} in (
        {"clone3"},
        {"clone"},
        {"thread_start"},
    )
    with Browser() as browser:
        assert browser.open(vm.directory / "out.html").total() == profile.total_ns


CORRUPTIONS = {
    "section-table": (0x28, (1 << 40).to_bytes(8, "little")),
    "section-count": (0x3C, b"\xf0\x7f"),
    "section-names": (0x3E, b"\xf0\x7f"),
}


@pytest.mark.parametrize("damage", CORRUPTIONS)
def test_corrupt_elf_gets_a_message_and_keeps_its_time(vm, damage):
    vm.build("app", "timed.c")
    offset, junk = CORRUPTIONS[damage]
    with open(vm.directory / "app", "r+b") as file:
        file.seek(offset)
        file.write(junk)
    profile = vm.record("./app shares 500")
    assert re.search(r"/app: it is a corrupt ELF file.*\(reinstall it\)", profile.result.err)
    assert ms(of(profile, "app")) == pytest.approx(json.loads(profile.result.out)["self"], rel=0.25)
    assert ms(s for s in of(profile, "app") if is_whole(s)) > 400


def test_random_damage_to_tables_never_ends_the_profiler(native):
    """The unwind tables are read by the profiler itself, and the rest by its helpers."""
    native.build("sound", "named.c", "-g")
    table = native.here("readelf -SW sound")
    spans = re.findall(r"\.(?:eh_frame\w*|debug_\w+|symtab|strtab) +\w+ +\w+ (\w+) (\w+)", table)
    assert len(spans) > 5
    for seed in range(40):
        data, chance = bytearray((native.directory / "sound").read_bytes()), random.Random(seed)
        for start, size in ((int(a, 16), int(b, 16)) for a, b in spans):
            for _ in range(1 + size // 100):
                data[start + chance.randrange(size)] = chance.randrange(256)
        (native.directory / f"app{seed}").write_bytes(data)
    profile = native.record("sh -c 'for p in ./app*; do $p 30; done'", before="chmod +x app*")
    assert ms(profile.samples) > 0.8 * 40 * 30
