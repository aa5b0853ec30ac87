# SPDX-License-Identifier: Apache-2.0
"""PHP's frames, with the module."""

import os
import re

import pytest
import scripts
from languages import from_conda, record_service
from scripts import came_by, names
from stacks import is_whole, most, ms, scripted, under

SOURCE = scripts.SCRIPTS / "shares.php"
LINES = scripts.marks(SOURCE)
VERSIONS = "7.3 7.4 8.0 8.1 8.2 8.4 8.5".split()
JIT = "-d opcache.enable_cli=1 -d opcache.jit_buffer_size=16M -d opcache.file_update_protection=0"


def php(version, opcache=False):
    """From 8.5, opcache is built in."""
    extension = "opcache"
    if version == "8.2":
        program = "/usr/bin/php"
    elif version == "8.4":
        root = scripts.from_suite("trixie", "php8.4-cli")
        program, extension = root / "usr/bin/php8.4", next(root.rglob("opcache.so"))
    else:
        program = from_conda("php", version)
    return f"{program} -n" + f" -d zend_extension={extension}" * (opcache and version != "8.5")


def check(profile, record_property, jit=False):
    parts = "Shop\\Cart::sixty", "Shop\\Cart::thirty", "Shop\\ten"
    scripts.check_shares(profile, SOURCE, "{main}", parts, record_property)
    scripts.check_whole(scripts.in_interpreter(profile), record_property)
    assert "warning" not in profile.result.err
    if jit:
        leaves = [one for one in profile.samples if one.names[-1] == "Shop\\count_to"]
        assert most(leaves, lambda one: not scripted(one)[-1].line)
        assert {scripted(one)[-1].line for one in leaves} <= {0, *range(12, 16)}
    else:
        scripts.check_leaf_line(profile, "Shop\\count_to", SOURCE, "counts")

    deepest = [one for one in under(profile, "Shop\\descend") if "Shop\\spin" in one.names]
    assert most(deepest, lambda one: names(one).count("Shop\\descend") == 300)
    came_by(profile, "Shop\\digest", "sha1")
    in_closure = [one for one in under(profile, "usort") if "Shop\\spin" in one.names]
    closure = rf"\{{closure:.*:{LINES['closure']}}}"
    assert most(in_closure, lambda one: re.fullmatch(closure, names(one)[3]), 0.99)
    for sample in came_by(profile, "Shop\\consume", "Shop\\outer", "Shop\\middle", "Shop\\inner"):
        assert scripted(sample)[3].line == LINES["delegates"]
    for kind in "odd", "even":
        for sample in came_by(profile, "Shop\\make_and_free", "{eval}", f"Shop\\spin_{kind}"):
            assert scripted(sample)[2].file == f"{SOURCE}({LINES[kind]}) : eval()'d code"


@pytest.mark.core
def test_stripped_php_is_named(vm, record_property):
    profile = scripts.shares(vm, php("8.2"), SOURCE, 3)
    check(profile, record_property)
    came_by(profile, "{main}", "Fiber::start", "Shop\\in_fiber")


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", [one for one in VERSIONS if one != "8.2"])
def test_each_php_is_named(vm, version, record_property):
    check(scripts.shares(vm, php(version), SOURCE), record_property)


@pytest.mark.parametrize("mode", ["tracing", "function"])
@pytest.mark.parametrize(
    "version",
    [
        one if one == "8.2" else pytest.param(one, marks=[pytest.mark.full, pytest.mark.x86])
        for one in VERSIONS[2:]
    ],
)
def test_jit_code_is_named(vm, version, mode, record_property):
    program = f"{php(version, opcache=True)} {JIT} -d opcache.jit={mode}"
    check(scripts.shares(vm, program, SOURCE), record_property, jit=True)


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.outside("PHP_ZTS_BIN")
def test_threaded_php_is_named(vm, record_property):
    """Neither Debian nor conda-forge has such a build."""
    program = os.environ["PHP_ZTS_BIN"]
    assert "ZTS" in vm.here(f"{program} -v")
    check(scripts.shares(vm, f"{program} -n", SOURCE), record_property)


@pytest.mark.x86
def test_regular_expression_has_a_whole_stack(vm):
    (vm.directory / "match.php").write_text("""<?php
        function search($text) { return preg_match('/(a|b)+(c|d)*e/', $text); }
        echo "ready\\n"; fgets(STDIN);
        for ($end = microtime(true) + 2; microtime(true) < $end;)
            search(str_repeat("ab", 300) . "xe");""")
    profile = record_service(vm, f"{php('8.2')} match.php")
    in_jit = [
        one for one in came_by(profile, "search", "preg_match") if one.names[-1] == "[anonymous]"
    ]
    assert ms(in_jit) > 500
    assert most(in_jit, lambda one: is_whole(one) and "libpcre2" in one.frames[-2].mapping, 0.95)
