# SPDX-License-Identifier: Apache-2.0
"""Code that a program has moved to anonymous memory, as huge-page loaders do."""

import pytest
from stacks import assert_path, ms, under

PATH = ("main", "move_and_work", "outer", "hot")
full = pytest.mark.full


def build_with_library(native):
    native.build("library.so", "mover.c", "-DLIBRARY -shared -fPIC")
    return native.build("app", "mover.c", "-DHOST")


@pytest.mark.parametrize("how", ["mmap", pytest.param("mremap", marks=full)])
def test_moved_code_keeps_its_names_and_callers(native, how):
    profile = native.record(f"{native.build('app', 'mover.c')} {how} 400")
    assert_path(profile, *PATH, least_ms=330)


def test_moved_code_of_a_library_keeps_its_names(native):
    profile = native.record(f"{build_with_library(native)} mmap 600")
    assert_path(profile, *PATH, least_ms=500)


@pytest.mark.parametrize("linker", ["bfd", *(pytest.param(x, marks=full) for x in ("gold", "lld"))])
def test_code_that_moved_before_the_recording_keeps_its_names(native, linker):
    program = native.build("app", "mover.c", f"-fuse-ld={linker}")
    native.run(f"""
        {program} mremap 20000 & trap "kill $!" EXIT
        until grep -Eq 'r-xp 00000000 00:00 0 *$' /proc/$!/maps; do sleep 0.01; done
        {native.recorder()} -p $! -d 600ms""")
    profile = native.load()
    assert_path(profile, *PATH, least_ms=0.9 * ms(profile.samples))
    assert profile.samples


def test_other_code_where_a_library_was_does_not_take_its_names(native):
    profile = native.record(f"{build_with_library(native)} unload 600")
    assert ms(under(profile, "[anonymous]")) > 500
    assert not under(profile, "move_and_work") and not under(profile, "hot")
