# SPDX-License-Identifier: Apache-2.0
"""Runs `pyroprof report` on files."""

import json
import re
import subprocess
import time

import pytest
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


def document(*args, **options):
    return json.loads(run("--json", *args, **options).stdout)


def rows_of(table):
    """Returns the rows of a printed table of functions, each with its cells by their headings."""
    heading, *lines = re.search(r"(?ms)^ *SELF.*", table)[0].splitlines()
    texts = list(re.finditer("CAUSE|HEAP|FILE|FUNCTION|MOSTLY IN", heading))
    start, rows = texts[0].start(), []
    for line in lines:
        if line and not line.startswith("("):
            cells = re.split(" {2,}", line[start:])
            row = dict(zip([text[0] for text in texts], cells, strict=False))
            rows.append(row | {"numbers": line[:start].split()})
    return rows


def assert_burst_is_named(text, printed):
    """In a timeline in UTC. `printed` is by workloads/services.c, from its own clocks."""
    second, cpu_ms = map(int, re.search(r"burst (\d+) (\d+)", printed).groups())
    clock = time.strftime("%T", time.gmtime(second))
    found = re.search(rf"At {clock}, billing spent ([\d.]+) (m?s) in parse_invoice\.", text)
    assert found, printed + text
    assert float(found[1]) * (1000 if found[2] == "s" else 1) == pytest.approx(cpu_ms, rel=0.1)
    for service in "search", "gateway", "mailer", "billing":
        assert f"\n{service} " in text
