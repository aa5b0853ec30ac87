# SPDX-License-Identifier: Apache-2.0
"""What holds for PHP, Perl, Lua and Erlang alike, and for every interpreter's first samples."""

import re
import subprocess
from pathlib import Path

import pytest
import scripts
from daemons import IN_GUEST, stored
from images import PODMAN, make_image, own_guest
from languages import PYTHON, RUBY, from_conda, record_service
from machines import ROOT, WORKLOADS
from stacks import count, ms, of, scripted, under

# Each waits in nap(), and takes fresh memory in touch_memory(). glibc may reuse less than 32 MiB.
WAITS = {
    "php": """<?php
        function nap() { usleep(200000); }
        function touch_memory() { return strlen(str_repeat("x", 1 << 25)); }
        while (true) { nap(); touch_memory(); }""",
    "perl": """
        sub nap { select undef, undef, undef, 0.2 }
        sub touch_memory { my $text = "x" x $_[0]; undef $text }
        while (1) { nap(); touch_memory(1 << 25) }""",
    "lua5.4": """
        local function nap() os.execute("sleep 0.2") end
        local function touch_memory() return #("x"):rep(64):rep(1 << 19) end
        while true do nap(); touch_memory(); collectgarbage() end""",
    "luajit": """
        local ffi = require("ffi")
        ffi.cdef("int usleep(int); void *malloc(size_t); void free(void *);")
        local function nap() ffi.C.usleep(200000) end
        local function touch_memory(size)
            local block = ffi.C.malloc(size); ffi.fill(block, size, 1); ffi.C.free(block)
        end
        while true do nap(); touch_memory(2 ^ 25) end""",
}

# Each computes in brief() for about as many seconds as its argument says.
BRIEF = {
    PYTHON: """import sys, time
def brief(end):
    while time.process_time() < end: sum(range(1000))
brief(time.process_time() + float(sys.argv[1]))""",
    RUBY: """def now = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
        def brief(finish) = (1000.times { } while now < finish)
        brief(now + ARGV[0].to_f)""",
    "php": """<?php
        function now() { return
            ($r = getrusage())["ru_utime.tv_sec"] + $r["ru_utime.tv_usec"] / 1e6; }
        function brief($end) { while (now() < $end) for ($i = 0; $i < 9999; $i++); }
        brief(now() + $argv[1]);""",
    "perl": """sub brief { while ((times)[0] < $_[0]) { for (1 .. 1000) {} } }
        brief((times)[0] + $ARGV[0]);""",
    "lua5.4": """
        local function brief(finish) while os.clock() < finish do for _ = 1, 9999 do end end end
        brief(os.clock() + arg[1])""",
}
EVALUATORS = re.compile(r"_PyEval_EvalFrameDefault|execute_ex|Perl_runops_standard")


def in_brief(profile):
    return [one for one in profile.samples if any("brief" in frame.name for frame in scripted(one))]


@pytest.mark.parametrize("program", WAITS)
def test_every_type_has_the_language_s_frames(vm, program):
    (vm.directory / "waits").write_text(WAITS[program])
    vm.run(f"""{IN_GUEST} USE_ZEND_ALLOC=0 {program} waits & target=$!
        start -t cpu,block,runqueue,faults,heap --interval 2s -p $target
        sleep 5; stop""")
    expected = {"block": "nap", "runqueue": "nap", "faults": "touch_memory", "heap": "touch_memory"}
    for name, function in expected.items():
        samples = [
            one for part in stored(vm.directory / "state/spool", name) for one in part.samples
        ]
        assert any(frame.name.endswith(function) for one in samples for frame in scripted(one)), (
            name
        )


@pytest.mark.parametrize(
    "program", [PYTHON, *(pytest.param(one, marks=pytest.mark.full) for one in list(BRIEF)[1:])]
)
def test_first_script_of_300_ms_is_named(vm, program, record_property):
    """The recording has never seen the interpreter, which only the script's first line names."""
    (vm.directory / "script").write_text(f"#!/usr/bin/env {program}\n{BRIEF[program]}")
    profile = vm.record("./script 0.3", "--no-lines", "chmod +x script")
    unnamed = [
        one
        for one in profile.samples
        if EVALUATORS.search(" ".join(one.names)) and not scripted(one)
    ]
    record_property(
        "named", f"{ms(in_brief(profile)):.0f} ms of 300, and {ms(unnamed):.0f} ms lack frames"
    )
    assert ms(in_brief(profile)) > 270 and ms(unnamed) < 30


@pytest.mark.parametrize("program", [PYTHON, pytest.param(RUBY, marks=pytest.mark.full)])
def test_running_interpreter_is_named_from_the_first_sample(vm, program, record_property):
    (vm.directory / "script").write_text(BRIEF[program])
    vm.run(f"""{program} script 100 & target=$!
        until [ $(cut -d' ' -f14 /proc/$target/stat) -gt 200 ]; do sleep 0.2; done
        {vm.recorder("-p $target -d 2s --no-lines")}; kill $target""")
    profile = vm.load()
    record_property("named", f"{count(in_brief(profile))} of {count(profile.samples)}")
    assert ms(profile.samples) > 1000 and count(in_brief(profile)) >= 0.99 * count(profile.samples)


@pytest.mark.parametrize(("program", "language"), [("perl", "Perl"), (PYTHON, "Python")])
def test_perf_source_says_what_the_module_would_name(native, program, language):
    (native.directory / "script").write_text(BRIEF[program])
    profile = native.record(f"{program} script 0.3", "--no-lines")
    assert profile.result.err.count(f"{language}'s frames are native only (the kernel module") == 1
    assert "native only" not in native.record(f"{program} script 0.3", "--native-only").result.err


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize(
    ("program", "old", "new", "message"),
    [
        (
            "php",
            b"X-Powered-By: PHP/8.2",
            b"X-Powered-By: PHP/9.9",
            "no PHP names: 9.9 is not known",
        ),
        (
            "lua5.4",
            b"$LuaVersion: Lua 5.4",
            b"$LuaVersion: Lua 5.9",
            "no Lua names: its version, 5.9,",
        ),
    ],
)
def test_unknown_version_gives_native_frames_and_one_message(vm, program, old, new, message):
    (vm.directory / program).write_bytes(Path("/usr/bin", program).read_bytes().replace(old, new))
    (vm.directory / "script").write_text(BRIEF[program])
    profile = vm.record(f"./{program} script 1", "--no-lines", f"chmod +x {program}")
    assert profile.result.err.count(message) == 1
    assert ms(of(profile, program)) > 500 and not any(map(scripted, profile.samples))


@pytest.mark.full
@pytest.mark.x86
def test_scripts_in_a_container_are_named(native):
    """Each interpreter is at a path that the host does not have."""
    make_image(native, "shop", "/app")
    cases = {
        ("php", "8.5", "php"): "Shop\\Cart::sixty",
        ("perl", "5.32", "pl"): "Shop::Cart::sixty",
        ("lua", "5.4", "lua"): "sixty",
    }
    mounts = " ".join(f"-v {path}:{path}:ro" for path in ("/lib", "/lib64", WORKLOADS))
    with own_guest(native.directory) as vm:
        vm.run(f"{PODMAN} load -q -i shop.tar")
        for (language, version, suffix), function in cases.items():
            home = from_conda(language, version).parents[1]
            libraries = "-e PERL5LIB=/opt/it/lib/perl5/5.32/core_perl:/opt/it/lib/perl5/core_perl"
            run = (
                f"{PODMAN} run -i --name {language} --network none --user 1234 {libraries} {mounts}"
            )
            command = f"{run} -v {home}:/opt/it:ro localhost/shop:1 /opt/it/bin/{language}"
            command += f" {scripts.SCRIPTS}/shares.{suffix} 2"
            profile = record_service(vm, command, scope=f"-p $(pgrep -u 1234 {language})")
            assert ms(under(profile, function)) > 1000
            assert {one.labels["container"] for one in under(profile, function)} == {language}


@pytest.mark.full
@pytest.mark.parametrize(
    ("language", "version", "header"),
    [("php", "7.4", "main/php.h"), ("php", "8.5", "main/php.h"), ("perl", "5.32", "perl.h")],
)
def test_rows_are_what_the_script_finds_in_real_builds(language, version, header):
    found = next(from_conda(language, version).parents[1].rglob(header))
    directory = str(found).removesuffix(header)
    rows = subprocess.check_output([ROOT / "tools/runtime-offsets", language, directory], text=True)
    assert rows.split("*/\n")[-1] in (ROOT / f"daemon/lang/{language}/offsets.inc").read_text()


@pytest.mark.full
@pytest.mark.needs_vm
def test_no_walker_costs_over_twice_python_s(native, record_property):
    """The emulator counts the instructions of a tick, with and without each walker."""
    cases = "'Python|PHP|Perl|Lua|Erlang'"
    said = native.run(
        f"/usr/bin/python3 {ROOT}/tests/bench/handler.py 6.1 {cases}", timeout=900
    ).out
    bare = dict(re.findall(r"^(\w+) +pyroprof, no walker +(\d+)", said, re.MULTILINE))
    costs = {
        (language, layers): int(tick) - int(bare[language])
        for language, layers, tick in re.findall(r"^(\w+)(, layers)? +pyroprof +(\d+)", said, re.M)
    }
    record_property("instructions", costs)
    assert len(costs) == 11
    for (language, layers), cost in costs.items():
        assert 5000 < cost <= 2 * costs["Python", layers], (language, layers)
