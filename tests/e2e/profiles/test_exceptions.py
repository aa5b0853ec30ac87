# SPDX-License-Identifier: Apache-2.0
"""Exceptions, in programs that throw from two places, three to one."""

import pytest
from events import PROGRAMS, by_caller, record_runtime

BUILDS = {
    "c++": lambda vm: vm.build("app", "probed/throws.cc", compiler="g++"),
    "static c++": lambda vm: vm.build("app", "probed/throws.cc", "-static", "g++"),
    "go": lambda vm: vm.here(f"GOTOOLCHAIN=local go build -ldflags=-s -o app {PROGRAMS}/panics.go"),
    "rust": lambda vm: vm.here(f"rustc -O --edition 2021 -o app {PROGRAMS}/panics.rs"),
}


@pytest.mark.parametrize(
    "language",
    [
        pytest.param("c++", marks=pytest.mark.core),
        "static c++",
        "go",
        pytest.param("rust", marks=pytest.mark.x86),
    ],
)
def test_every_throw_of_a_short_command_is_counted(vm, language):
    BUILDS[language](vm)
    assert by_caller(vm.record("./app 10", "-t exceptions --no-lines"), "exceptions") == (30, 10)


def test_shares_hold_above_the_rate(vm, record_property):
    BUILDS["c++"](vm)
    profile = vm.record("./app 20000", "-t exceptions --no-lines")
    often, seldom = by_caller(profile, "exceptions")
    record_property("share", f"{often / (often + seldom):.1%}")
    assert often / (often + seldom) == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("language", ["python", "java", "node"])
def test_throws_are_under_the_runtimes_own_frames(vm, language):
    record_runtime(vm, language, "throw 50 0.03", "-t exceptions")
    assert by_caller(vm.load(), "exceptions") == (150, 50)
    unseen = [comment for comment in vm.load().comments if "preallocated" in comment]
    assert len(unseen) == (language == "java")


@pytest.mark.x86
def test_php_throws_and_errors_are_counted_once(vm):
    profile = vm.record(f"php -n {PROGRAMS}/throws.php 10", "-t exceptions --no-lines")
    assert profile.total("exceptions") == int(profile.result.out) == 30


def test_program_with_no_such_runtime_says_so(vm):
    profile = vm.record("sleep 1", "-t exceptions --no-lines")
    assert not profile.samples and "no event of the type exceptions" in profile.result.err
