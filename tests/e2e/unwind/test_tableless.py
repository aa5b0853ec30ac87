# SPDX-License-Identifier: Apache-2.0
"""x86 code that has no unwind table and no frame pointer, and 32-bit programs."""

import pytest
from stacks import assert_path, calls, count, has_user_stack, in_order, ms, under

pytestmark = pytest.mark.x86
full = pytest.mark.full
KINDS = ["pushes", "stores", "keeps_in_register", "keeps_on_stack", "blank_table"]
# Debian keeps the kernel's headers for both widths in the 64-bit directory.
M32 = "-m32 -idirafter /usr/include/x86_64-linux-gnu"


@pytest.mark.parametrize("kind", KINDS)
def test_assembly_is_walked_by_its_instructions(native, kind):
    profile = native.record(f"{native.build('app', 'tableless.c')} {kind} 200", "--no-lines")
    assert_path(profile, "main", "caller", kind, "subroutine", least_ms=150)


@full
@pytest.mark.parametrize("kind", KINDS)
def test_stripped_assembly_is_walked_by_its_instructions(native, kind):
    program = native.build("app", "tableless.c", "-rdynamic -s")
    samples = under(native.record(f"{program} {kind} 200", "--no-lines"), "caller")
    assert ms(s for s in samples if calls(s)[-4:-2] == ["main", "caller"]) > 150
    assert "[truncated]" not in {sample.names[0] for sample in samples}


def assert_library_is_crossed(profile):
    """The program spends a third of its time in each of three places."""
    samples = list(filter(has_user_stack, profile.samples))
    rooted = [sample for sample in samples if sample.names[0] != "[truncated]"]
    assert count(rooted) >= 0.99 * count(samples), profile.result.err
    work = [s for s in rooted if "use_library" in s.names]
    for path in (
        ("main", "use_library"),
        ("in_thread", "use_library"),
        ("in_handler", "use_library"),
    ):
        there = [s for s in work if in_order(calls(s), *path)]
        assert ms(there) / ms(work) == pytest.approx(1 / 3, abs=0.06)
        assert any("compare" in s.names for s in there)
    assert {calls(s)[0] for s in work if "in_thread" not in s.names} == {"_start"}
    # A thread starts in clone(), which calls the library's own function, which calls ours.
    assert {calls(s).index("in_thread") for s in work if "in_thread" in s.names} == {2}


@pytest.mark.parametrize("flags", ["-static", pytest.param("", marks=full)])
def test_musl_is_whole(native, flags):
    program = native.build("app", "library_calls.c", f"-fno-builtin {flags}", "musl-gcc")
    assert_library_is_crossed(native.record(f"{program} 900"))


@full
def test_stripped_static_musl_is_whole_too(native):
    program = native.build("app", "library_calls.c", "-fno-builtin -static", "musl-gcc")
    native.here("strip -o stripped app")
    profile = native.record("./stripped 1500")
    samples = list(filter(has_user_stack, profile.samples))
    roots = {hex(sample.frames[0].address) for sample in samples if sample.frames[0].mapping}
    assert count(s for s in samples if s.frames[0].mapping) >= 0.99 * count(samples)
    named = native.here(f"addr2line -fe {program} {' '.join(roots)}").split()[::2]
    assert set(named) == {"_start", "__clone"}


@pytest.mark.parametrize("flags", ["", pytest.param("-static", marks=full)])
def test_32_bit_program_is_walked_by_its_tables(native, flags):
    program = native.build("app", "library_calls.c", f"-fno-builtin {M32} {flags}")
    assert_library_is_crossed(native.record(f"{program} 900"))


def test_32_bit_program_is_whole_through_the_module(vm):
    program = vm.build("app", "library_calls.c", f"-fno-builtin {M32}")
    assert_library_is_crossed(vm.record(f"{program} 3000"))


def test_32_bit_program_is_whole_after_a_debugger_has_read_its_vdso(vm):
    """On some kernels, the read leaves the process with its own copy of each page."""
    program = vm.build("app", "library_calls.c", f"-fno-builtin {M32}")
    before = f"""{program} 600000 & sleep 2
        range=$(grep -F '[vdso]' /proc/$!/maps)
        dd if=/proc/$!/mem of=vdso bs=4096 skip=$((0x${{range%%-*}} / 4096)) count=1"""
    profile = vm.record("sleep 3", "-p $!", before)
    assert under(profile, "__kernel_vsyscall"), profile.result.err
    assert count(under(profile, "main")) >= 0.99 * count(filter(has_user_stack, profile.samples))
