# SPDX-License-Identifier: Apache-2.0
"""Questions about the stacks in a loaded profile."""

KERNEL = "[kernel.kallsyms]"
MS = 1e6

# Where glibc and Go start a thread. The first of these frames may be a stripped _start.
C_ROOTS = {"__libc_start_main", "start_thread", "_dl_start", "_dl_init", "_start", "clone3"}
C_ROOTS |= {"thread_start", "make_fcontext"}  # on arm64, and in a fiber
GO_ROOTS = {f"runtime.{name}" for name in "goexit mstart rt0_go mcall morestack".split()} | {"gogo"}
LANGUAGES = ("[python]", "[ruby]", "[php]", "[perl]", "[lua]", "[luajit]", "[erlang]")
# What a read of /dev/zero runs. The last two may set no frame pointer, which hides their caller.
ZERO_READERS = {"read_zero", "read_iter_zero", "__clear_user", "__arch_clear_user"}
EVALUATORS = {"_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx", "vm_exec_core"}


def user_frames(sample):
    return [frame for frame in sample.frames if frame.mapping != KERNEL]


def calls(sample):
    """The user functions, root first, without those that were inlined."""
    return [frame.name for frame in user_frames(sample) if not frame.inlined]


def has_user_stack(sample):
    return "[truncated]" in sample.names[:1] or any(frame.mapping for frame in user_frames(sample))


def is_whole(sample):
    """Whether the stack starts at a known thread entry. Lacking [truncated] is not enough."""
    names = calls(sample) or ["[truncated]"]
    return names[0] != "[truncated]" and (bool(C_ROOTS & set(names[:2])) or names[0] in GO_ROOTS)


def count(samples):
    return sum(sample.count for sample in samples)


def ms(samples):
    return sum(sample.ns for sample in samples) / MS


def under(profile, name):
    return [sample for sample in profile.samples if name in sample.names]


def of(profile, comm):
    return [sample for sample in profile.samples if sample.labels.get("comm") == comm]


def whole_share(samples):
    with_stack = list(filter(has_user_stack, samples))
    return count(filter(is_whole, with_stack)) / count(with_stack)


def in_order(names, *wanted):
    """Whether `wanted` appear in `names`, one directly after another."""
    return any(tuple(names[i : i + len(wanted)]) == wanted for i in range(len(names)))


def assert_path(profile, *path, least_ms):
    """Every sample in the path's last function came by that path, from its thread's root."""
    samples = under(profile, path[-1])
    assert ms(samples) >= least_ms, f"only {ms(samples)} ms in {path[-1]}"
    for sample in samples:
        assert is_whole(sample) and in_order(calls(sample), *path), sample.names
    return samples


def scripted(sample):
    return [frame for frame in sample.frames if frame.mapping in LANGUAGES]


def most(samples, holds, share=0.9):
    return count(filter(holds, samples)) > share * count(samples)
