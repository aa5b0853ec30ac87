# SPDX-License-Identifier: Apache-2.0
"""tools/check-includes, on the source tree and on copies that break its rules."""

import shutil
import subprocess

import pytest
from machines import ROOT


def check_includes(*tree):
    command = [ROOT / "tools/check-includes", *tree]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def test_the_trees_includes_run_one_way():
    result = check_includes()
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("path", "header", "complaint"),
    [
        ("daemon/base/new.c", "sink/sink.h", "new.c:2: base/ may not include sink/"),
        ("daemon/lang/v8/new.h", "lang/ruby/ruby.h", "lang/v8/ may not include lang/ruby/"),
        ("daemon/misc/new.c", "base/util.h", "daemon/misc is not in the order"),
        ("daemon/cli/new.c", "misc/new.h", "cli/ may not include misc/"),
        ("sidecar/new.c", "sink/sink.h", "new.c:2: sink/ is not in the sidecar's library"),
    ],
    ids=["backward", "another_language", "in_unknown_folder", "of_unknown_folder", "sidecar"],
)
def test_an_include_against_the_order_is_the_one_complaint(tmp_path, path, header, complaint):
    for folder in "daemon/base", "daemon/model", "sidecar":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(f'#include "base/log.h"\n#include "{header}"\n')

    result = check_includes(tmp_path)

    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert complaint in line
