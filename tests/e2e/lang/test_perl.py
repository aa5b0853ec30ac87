# SPDX-License-Identifier: Apache-2.0
"""Perl's frames, with the module."""

import os
import re

import pytest
import scripts
from languages import from_conda
from scripts import came_by, names
from stacks import most, scripted, under

SOURCE = scripts.SCRIPTS / "shares.pl"
VERSIONS = "5.20 5.22 5.26 5.30 5.32 5.40 5.42 5.44".split()
SUITES = {"5.40": "trixie", "5.42": "forky"}
OTHER_BUILDS = "PERL_UNTHREADED_BIN", "PERL_516_BIN"


def perl(version):
    if version not in SUITES:
        return from_conda("perl", version)
    root = scripts.from_suite(SUITES[version], "perl")
    libraries = (
        f"-I{root}/usr/lib/x86_64-linux-gnu/perl/{version} -I{root}/usr/share/perl/{version}"
    )
    return f"{root}/usr/bin/perl {libraries}"


def check(vm, program, record_property, seconds=4):
    profile = scripts.shares(vm, program, SOURCE, seconds)
    parts = "Shop::Cart::sixty", "Shop::Cart::thirty", "main::ten"
    scripts.check_shares(profile, SOURCE, "(main)", parts, record_property)
    starting = {id(one) for one in under(profile, "perl_clone")}
    inside = [one for one in scripts.in_interpreter(profile) if id(one) not in starting]
    scripts.check_whole(inside, record_property)
    scripts.check_leaf_line(profile, "main::count_to", SOURCE, "counts")
    assert "warning" not in profile.result.err

    deepest = [one for one in under(profile, "main::descend") if "main::spin" in one.names]
    assert most(deepest, lambda one: names(one).count("main::descend") == 300)
    hashing = came_by(profile, "(main)", "main::digest")
    assert most(hashing, lambda one: re.search(r"\[perl] .*MD5.so", where(one)), 0.5)
    for sample in under(profile, "main::call_back"):
        if "main::spin" in sample.names:
            between = sample.frames[
                sample.names.index("main::call_back") : sample.names.index("main::__ANON__")
            ]
            assert any(frame.mapping.endswith("Util.so") for frame in between)
    came_by(profile, "main::arrange", "main::compare")
    came_by(profile, "main::\u4ef7\u683c", "main::caf\xe9")
    came_by(profile, "main::drop", "Tidy::DESTROY")

    made = set()
    for parity, kind in enumerate(["even", "odd"]):
        path = "main::make_and_free", "(eval)", "main::__ANON__", f"main::spin_{kind}"
        for sample in came_by(profile, *path):
            file = scripted(sample)[3].file
            assert int(os.path.basename(file)) % 2 == parity
            made.add(file)
    assert len(made) > 20

    if "useithreads='define'" in vm.run(f"{program} -V:useithreads").out:
        in_thread = came_by(profile, "main::in_thread")
        assert all(any(f.mapping.endswith("threads.so") for f in one.frames) for one in in_thread)


def where(sample):
    return " ".join(frame.mapping for frame in sample.frames)


@pytest.mark.core
def test_stripped_perl_is_named(vm, record_property):
    check(vm, "/usr/bin/perl", record_property, 3)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", VERSIONS)
def test_each_perl_is_named(vm, version, record_property):
    check(vm, perl(version), record_property)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize(
    "variable", [pytest.param(one, marks=pytest.mark.outside(one)) for one in OTHER_BUILDS]
)
def test_other_builds_are_named(vm, variable, record_property):
    """Neither Debian nor conda-forge has an unthreaded Perl, or one as old as RHEL 7's."""
    check(vm, os.environ[variable], record_property)
