# SPDX-License-Identifier: Apache-2.0
"""The frames of Lua and LuaJIT, with the module."""

import pytest
import scripts
from languages import from_conda, record_service
from machines import WORKLOADS
from scripts import came_by, names
from stacks import most, ms, scripted, under

SOURCE = scripts.SCRIPTS / "shares.lua"
DEBIAN = "5.1 5.2 5.3".split()
CONDA = "5.1 5.3 5.4 5.5".split()


def check_names_against_lua(profile):
    """The program has printed the line and debug.getinfo()'s name of each function in it."""
    told = dict(line.split("=") for line in profile.said.strip().split("\n")[2:])
    assert len(told) == 16
    expected = {
        int(line): name if name not in ("", "?") else f"function <{SOURCE}:{line}>"
        for line, name in told.items()
    }
    seen = {}
    for sample in under(profile, "tell"):
        if "spin" in sample.names:
            frame = scripted(sample)[names(sample).index("tell") - 1]
            seen.setdefault(frame.line, set()).add(frame.name)
    assert seen == {line: {name} for line, name in expected.items()}


def check_stack_against_lua(profile):
    expected = []
    for level in profile.said.split("\n")[1].split():
        name, defined, line = level.split(":")
        known = name not in ("", "?")
        expected.append((name if known else f"function <{SOURCE}:{defined}>", max(int(line), 0)))
    assert len(expected) > 40
    seen = {
        tuple(
            (frame.name, frame.line) for frame in scripted(one)[1 : names(one).index("tell_stack")]
        )
        for one in under(profile, "tell_stack")
    }
    assert seen == {tuple(expected)}


def check(vm, program, record_property, seconds=4, traces=False):
    profile = scripts.shares(vm, program, SOURCE, seconds)
    scripts.check_shares(profile, SOURCE, "main chunk", ("sixty", "thirty", "ten"), record_property)
    scripts.check_whole(scripts.in_interpreter(profile), record_property)
    assert "warning" not in profile.result.err
    if not traces:
        # RHEL 7's interrupts do not save the register that has LuaJIT's position.
        hidden = "luajit" in str(program) and vm.run("uname -r").out.startswith("3.")
        scripts.check_leaf_line(profile, "count_to", SOURCE, None if hidden else "counts")
    check_names_against_lua(profile)
    check_stack_against_lua(profile)

    deepest = [one for one in under(profile, "descend") if "spin" in one.names]
    assert most(deepest, lambda one: names(one).count("descend") == 150)
    for sample in came_by(profile, "main chunk", "search", "find"):
        assert scripted(sample)[2].file == "[C]"
    for sample in came_by(profile, "inner"):
        named = [name for name in names(sample) if not name.startswith("function <")]
        assert named[:6] == ["main chunk", "resume_twice", "wrapped", "outer", "resume", "inner"]
    for kind in "aaaa", "bbbb":
        for sample in came_by(profile, "make_and_free", "made", f"in_{kind}", f"spin_{kind}"):
            assert names(sample)[3] == f"in_{kind}" and scripted(sample)[3].file == "made"


@pytest.mark.core
def test_stripped_lua_is_named(vm, record_property):
    check(vm, "/usr/bin/lua5.4", record_property, 2)


@pytest.mark.core
def test_stripped_luajit_is_named_in_traces(vm, record_property):
    check(vm, "/usr/bin/luajit", record_property, 2, traces=True)


def test_stripped_luajit_is_named_in_its_interpreter(vm, record_property):
    check(vm, "/usr/bin/luajit -joff", record_property, 2)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", DEBIAN)
def test_each_debian_lua_is_named(vm, version, record_property):
    root = scripts.from_suite("trixie", f"lua{version}")
    check(vm, root / f"usr/bin/lua{version}", record_property)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", CONDA)
def test_each_conda_lua_is_named(vm, version, record_property):
    check(vm, from_conda("lua", version), record_property)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("mode", ["on", "off"])
@pytest.mark.parametrize("package", ["luajit", "luajit-openresty"])
def test_each_luajit_is_named(vm, package, mode, record_property):
    program = from_conda(package, "2.1").with_name("luajit")
    check(vm, f"{program} -j{mode}", record_property, traces=mode == "on")


@pytest.mark.x86
def test_program_with_luajit_linked_in_has_both_frames_and_labels(vm):
    """The steps for the two do not fit one walker."""
    flags = "-rdynamic -l:libluajit-5.1.a -lm"
    vm.here(f"gcc -O2 -o main {WORKLOADS}/labelled/lua.c {WORKLOADS}/labelled/main.c {flags}")
    profile = record_service(vm, "./main 2000", "--no-lines")
    samples = under(profile, "order")
    assert ms(samples) == pytest.approx(2000, rel=0.15)
    assert {one.labels.get("controller") for one in samples} == {"order"}
