# SPDX-License-Identifier: Apache-2.0
"""Runs `pyroprof report` on files."""

import subprocess

from machines import PYROPROF

MS = 1_000_000


def run(*args, status=0, program=PYROPROF, **options):
    options.setdefault("stdout", subprocess.PIPE)
    command = [program, "report", *map(str, args)]
    result = subprocess.run(
        command, stderr=subprocess.PIPE, encoding="utf-8", timeout=30, check=False, **options
    )
    assert result.returncode == status, result.stderr
    return result


def refusal(*args, **options):
    return run(*args, status=1, **options).stderr


def folded(source, *args):
    output = source.with_name("out.folded")
    run("-o", output, source, *args)
    return output.read_text(encoding="utf-8").splitlines()
