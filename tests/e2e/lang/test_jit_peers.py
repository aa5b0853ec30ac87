# SPDX-License-Identifier: Apache-2.0
"""Real programs, with the module, beside their runtimes' own profilers in the same run."""

import re
import zipfile

import pytest
from jit import build_java, note_wholeness
from languages import from_conda, record_service
from peers import assert_agree, beside_jfr, jfr_flags

pytestmark = [pytest.mark.full, pytest.mark.x86]


def compare_with_jfr(vm, java, profile, record_property):
    note_wholeness(profile, record_property)
    assert_agree(*beside_jfr(vm, java, profile), record_property)


def test_javac_agrees_with_jfr(vm, record_property):
    """javac compiles its own source."""
    java = from_conda("java", "21").resolve()
    with zipfile.ZipFile(java.parents[1] / "lib/src.zip") as sources:
        names = [name for name in sources.namelist() if re.match(r"jdk.compiler/com/.*java$", name)]
        sources.extractall(vm.directory, names)
    (vm.directory / "files").write_text("\n".join(names))
    flags = " ".join(f"-J{flag}" for flag in jfr_flags(vm))
    options = "-nowarn -proc:none --patch-module jdk.compiler=jdk.compiler -d /tmp/classes @files"
    profile = vm.record(f"{java}c {flags} {options}", "-F 99", timeout=900)
    compare_with_jfr(vm, java, profile, record_property)
    threads = {sample.labels["thread_name"] for sample in profile.samples}
    assert "C2 CompilerThre" in threads and threads & {"GC Thread#0", "VM Thread"}


def test_http_server_agrees_with_jfr(vm, record_property):
    java = from_conda("java", "21").resolve()
    server = f"{build_java(vm, java, 'Server')} {' '.join(jfr_flags(vm))} Server 60"
    (vm.directory / "load").write_text("""echo >&3
        while /run/busybox wget -qO /dev/null http://127.0.0.1:8000/; do :; done 2>/dev/null""")
    profile = record_service(vm, server, "-F 199", go="sh load; cat <&4")
    compare_with_jfr(vm, java, profile, record_property)
