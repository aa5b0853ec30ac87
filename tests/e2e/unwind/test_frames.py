# SPDX-License-Identifier: Apache-2.0
"""Frames that are hard to walk, and stacks that are deep."""

import pytest
from stacks import assert_path, calls, count, in_order, is_whole, ms, of, under, whole_share

OTHER_PLTS = ["-fuse-ld=lld", "-fcf-protection -Wl,-z,ibtplt"]
# Under emulation the reader starts slowly, and once a ring is half full the module no longer
# copies the far end of a large stack. These options keep the ring from filling.
ROOMY = "-F 199 --ring-size 32M"


def trampoline(vm):
    return {"amd64": "__restore_rt", "arm64": "__kernel_rt_sigreturn"}[vm.toolchain.architecture]


def record(vm, arguments, flags="", options=""):
    return vm.record(f"{vm.build('frames', 'frames.c', flags)} {arguments}", options)


@pytest.mark.every_kernel
def test_vdso_is_walked_and_named(vm):
    profile = record(vm, "vdso 1000")
    samples = [s for s in profile.samples if any(f.mapping == "[vdso]" for f in s.frames)]
    name = {"amd64": "clock_gettime", "arm64": "__kernel_clock_gettime"}[vm.toolchain.architecture]
    assert ms(samples) > 100
    for sample in samples:
        assert is_whole(sample) and in_order(calls(sample), "main", "ask_the_time")
    assert ms(s for s in samples if calls(s)[-2:] == ["clock_gettime", name]) > 0.9 * ms(samples)


@pytest.mark.parametrize(
    "flags", ["", *(pytest.param(one, marks=pytest.mark.x86) for one in OTHER_PLTS)]
)
def test_plt_stub_is_walked_and_named(vm, flags):
    profile = record(vm, "plt 1000", f"-fno-builtin {flags}")
    assert_path(profile, "main", "call_through_plt", "labs@plt", least_ms=10)


@pytest.mark.core
def test_signal_handler_sits_on_the_interrupted_code(vm):
    for sample in assert_path(
        record(vm, "signal 500"), trampoline(vm), "on_signal", "hot", least_ms=400
    ):
        assert in_order(calls(sample), "main", "raise_signal", "raise")


def test_handler_on_another_stack_is_whole_or_says_truncated(vm):
    samples = under(record(vm, "signal 500 1"), "hot")
    assert ms(samples) > 400
    for sample in samples:
        assert in_order(calls(sample), trampoline(vm), "on_signal", "hot")
        assert is_whole(sample) or sample.names[0] == "[truncated]"


def test_final_call_belongs_to_its_own_function(vm):
    profile = record(vm, "noreturn 500")
    assert_path(profile, "main", "ends_in_a_call", "never_returns", "hot", least_ms=400)


def test_assembly_leaf_with_no_table_is_walked(vm):
    assert_path(record(vm, "assembly 500 0"), "main", "call_assembly", "bare_leaf", least_ms=400)


def test_assembly_that_hides_its_caller_says_truncated(vm):
    profile = record(vm, "assembly 500 1")
    cut = [s for s in profile.samples if calls(s) == ["[truncated]", "lawless_leaf"]]
    assert ms(cut) > 0.95 * ms(under(profile, "lawless_leaf")) > 400
    assert "in code with no unwind table" in profile.result.err


@pytest.mark.parametrize("algorithm", ["-evp sha256", "-evp aes-128-ctr", "rsa2048"])
def test_hand_written_crypto_is_whole_or_says_truncated(vm, algorithm, record_property):
    samples = of(vm.record(f"openssl speed -seconds 2 -bytes 16384 {algorithm}"), "openssl")
    inside = [s for s in samples if any("libcrypto" in frame.mapping for frame in s.frames)]
    record_property("whole", f"{whole_share(inside):.2%} of {count(inside)}")
    assert ms(inside) > 700
    assert all(is_whole(sample) or sample.names[0] == "[truncated]" for sample in inside)


@pytest.mark.x86
@pytest.mark.parametrize("flags", ["", "-static"])
def test_musl_is_whole_through_the_module(vm, flags):
    profile = vm.record(vm.build("app", "named.c", flags, "musl-gcc") + " 500")
    for sample in assert_path(profile, "main", "outer", "hot", least_ms=351):
        assert calls(sample)[0] == "_start"


def test_frame_pointers_serve_where_there_are_no_tables(vm):
    flags = "-fno-asynchronous-unwind-tables -fno-omit-frame-pointer"
    profile = vm.record(vm.build("app", "named.c", flags) + " 500")
    samples = under(profile, "hot")
    assert ms(samples) > 450
    for sample in samples:
        at = calls(sample).index("hot")
        assert is_whole(sample) and calls(sample)[at - 2 : at] == ["main", "outer"]


@pytest.mark.x86
@pytest.mark.parametrize("tables", ["", "-fno-asynchronous-unwind-tables"])
def test_32_bit_program_with_no_c_library_is_whole(vm, tables):
    profile = vm.record(
        vm.build("app", "narrow.c", f"-O0 -m32 -nostdlib -static -fno-pie {tables}")
    )
    assert_path(profile, "_start", "outer", "hot", least_ms=50)


@pytest.mark.parametrize("depth", [100, 900])
@pytest.mark.core
def test_deep_stack_is_whole(vm, depth):
    for sample in assert_path(record(vm, f"depth 600 {depth}"), "recurse", "hot", least_ms=400):
        assert calls(sample).count("recurse") == depth


def test_stack_past_the_depth_limit_keeps_its_leaf_end(vm):
    profile = record(vm, "depth 800 5000", options="-F 99")
    samples = under(profile, "hot")
    assert ms(samples) > 600
    for sample in samples:
        assert calls(sample)[:2] == ["[truncated]", "recurse"] and len(calls(sample)) == 1 + 4096
    assert f"{count(under(profile, '[truncated]'))} past the depth limit" in profile.result.err


def test_64_kib_of_locals_are_crossed(vm):
    profile = record(vm, "locals 600 64", options="-F 299")
    assert_path(profile, "main", "keep_locals", "hot", least_ms=400)


@pytest.mark.core
@pytest.mark.parametrize(
    ("kind", "caller"), [("locals", "main"), ("locals-in-thread", "keep_locals_there")]
)
def test_one_frame_that_is_larger_than_the_copy_is_crossed(vm, kind, caller):
    profile = record(vm, f"{kind} 600 2000", "-fomit-frame-pointer", options=ROOMY)
    assert_path(profile, caller, "keep_locals", "hot", least_ms=400)


@pytest.mark.core
def test_several_such_frames_are_crossed_if_they_are_mostly_untouched(vm):
    profile = record(vm, "locals-untouched 600 500", "-fomit-frame-pointer", options=ROOMY)
    assert_path(profile, *["leave_locals"] * 3, "hot", least_ms=400)


def test_open_wait_under_such_a_frame_is_whole(vm):
    vm.build("frames", "frames.c")
    start = """./frames locals-asleep 0 2000 & trap 'kill $!' EXIT
        until grep -q '^State:.S' /proc/$!/status; do :; done"""
    profile = vm.record("sleep 2", "-t block -p $!", start)
    samples = under(profile, "pause")
    assert samples
    for sample in samples:
        assert is_whole(sample) and in_order(calls(sample), "main", "sleep_under_locals")


def test_stack_past_the_copy_keeps_its_leaf_end(vm):
    profile = record(vm, "locals-twice 600 200", "-fomit-frame-pointer")
    samples = under(profile, "hot")
    assert ms(samples) > 400
    for sample in samples:
        assert sample.names[0] == "[truncated]" and in_order(calls(sample), "keep_locals", "hot")
    assert "past the copied stack" in profile.result.err


def test_larger_stack_size_crosses_larger_locals(vm):
    profile = record(vm, "locals-twice 1600 200", options="-F 19 --stack-size 512K --ring-size 32M")
    assert_path(profile, "main", "keep_locals_twice", "keep_locals", "hot", least_ms=1200)
