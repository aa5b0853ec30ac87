# SPDX-License-Identifier: Apache-2.0
"""A pytest plugin that keeps each test's result, so that `make test-full` can stop and resume.

A result holds for the contents of the files that git would commit, apart from the Markdown and the
other tests' files. A test that is marked `manual` depends on the Markdown too.
"""

import hashlib
import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path

import pytest
from suites import COLUMNS, KERNELS

PAGE = "docs/reference/install.md"
TABLE = re.compile(r"(?m)^\| Kernel \| Base suite .*\n(?:\|.*\n)+")
NEEDS_PROGRAM = re.compile(r"\w+ is not set")
ENDED = ("passed", "failed", "skipped")
MANUAL, TESTS = r".*\.md", r"tests/e2e/\w+/test_\w+\.py"
SHARED = f"(?!({MANUAL}|{TESTS})$).*"


def git(root, *words):
    return subprocess.run(["git", *words], cwd=root, capture_output=True, check=True).stdout


def digest(root, names):
    """Covers the files whose names match that regular expression."""
    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    total = hashlib.sha256()
    for name in sorted(set(listed.decode().split("\0"))):
        if re.fullmatch(names, name) and (root / name).is_file():
            content = (root / name).read_bytes()
            content = TABLE.sub("", content.decode()).encode() if name == PAGE else content
            total.update(name.encode() + hashlib.sha256(content).digest())
    return total.hexdigest()[:12]


def directory_of(root):
    return root / "build/results" / digest(root, SHARED)


class Results:
    """Each line of the log is one event: a test's start, or its outcome."""

    def __init__(self, root, retry):
        self.root, self.retry = root, retry
        self.log = directory_of(root) / "tests.jsonl"
        self.commit = git(root, "describe", "--always", "--dirty").decode().strip()
        self.tests, self.inputs, self.reports, self.events = {}, {}, [], defaultdict(list)
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.touch()

    def note(self, test, outcome, **details):
        item = self.tests[test]
        event = {"test": test, "outcome": outcome, "kernel": item.kernel, "suite": item.suite}
        event |= {"commit": self.commit, "inputs": self.inputs[test], **details}
        self.events[test].append(event)
        with self.log.open("a") as log:
            log.write(json.dumps(event) + "\n")

    def outcomes(self, test):
        return [event["outcome"] for event in self.events[test] if event["outcome"] in ENDED]

    def state(self, test):
        outcomes = self.outcomes(test) or ["to run"]
        flaky = outcomes[-1] == "passed" and "failed" in outcomes
        return "passed on a retry" if flaky else outcomes[-1]

    def still_to_run(self, items):
        """Takes every test of the whole run, and not only those that this call will run."""
        self.tests = {item.nodeid: item for item in items}
        digest_of = cache(partial(digest, self.root))
        for test, item in self.tests.items():
            manual = f"|{MANUAL}" if item.get_closest_marker("manual") else ""
            self.inputs[test] = digest_of(re.escape(test.partition("::")[0]) + manual)
        for event in map(json.loads, self.log.read_text().splitlines()):
            if event["inputs"] == self.inputs.get(event["test"]):
                self.events[event["test"]].append(event)
        again = ["to run", "failed"] if self.retry else ["to run"]
        return [item for item in items if self.state(item.nodeid) in again]

    def pytest_runtest_logstart(self, nodeid):
        self.reports = []
        self.note(nodeid, "started")

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def pytest_runtest_logfinish(self, nodeid):
        worst = max(self.reports, key=lambda report: (report.failed, report.skipped))
        reason = (
            worst.longrepr[2].removeprefix("Skipped: ") if worst.skipped else worst.longreprtext
        )
        if worst.skipped and NEEDS_PROGRAM.fullmatch(reason):
            self.note(nodeid, "not run", reason=reason)
            return
        seconds = round(sum(report.duration for report in self.reports), 1)
        figures = {name: str(value) for name, value in self.reports[-1].user_properties}
        self.note(nodeid, worst.outcome, reason=reason, seconds=seconds, figures=figures)

    def counts(self):
        """For each kernel and suite, how many tests are in each state."""
        counts = defaultdict(Counter)
        for test, item in self.tests.items():
            lacks_program = self.events[test] and self.events[test][-1]["outcome"] == "not run"
            counts[item.kernel, item.suite]["not run" if lacks_program else self.state(test)] += 1
        return counts

    def table(self):
        """Returns None while any of the table's tests has yet to run."""
        counts = self.counts()
        rows = [["Kernel", *(suite.title for suite in COLUMNS)]]
        for row in KERNELS:
            cells = [counts.get((row.name, suite.name), Counter()) for suite in COLUMNS]
            if any(one["to run"] for one in cells):
                return None
            rows.append([row.title, *map(cell, cells)])
        lines = [f"| {' | '.join(row)} |\n" for row in rows]
        return "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])

    def pytest_terminal_summary(self, terminalreporter):
        say = terminalreporter.write_line
        terminalreporter.section(f"every result in {self.log.relative_to(self.root)}")
        for (kernel, suite), count in self.counts().items():
            states = ", ".join(f"{number} {state}" for state, number in sorted(count.items()))
            say(f"{kernel or '-':8} {suite:13} {states}")
        for test in self.tests:
            starts = sum(event["outcome"] == "started" for event in self.events[test])
            if "failed" in self.outcomes(test):
                say(f"{self.state(test).upper()}: {test}")
            elif 2 * starts > len(self.events[test]):
                say(f"INTERRUPTED, and then {self.state(test)}: {test}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session):
        """An earlier failure fails this call too, and having nothing left to run does not."""
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            failed = not self.tests or any(self.state(test) == "failed" for test in self.tests)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if failed else pytest.ExitCode.OK
        whole = {row.name for row in KERNELS if row.argument} <= {key[0] for key in self.counts()}
        if (
            whole
            and session.config.args == session.config.getini("testpaths")
            and (table := self.table())
        ):
            page = self.root / PAGE
            page.write_text(TABLE.sub(lambda _: table, page.read_text()))


def cell(count):
    if count["failed"]:
        return f"**{count['failed']} failed**"
    if count["passed on a retry"]:
        return f"✓, {count['passed on a retry']} on a retry"
    return "✓" if count["passed"] else "No" if count["skipped"] else "Not run"


if __name__ == "__main__":
    # The Makefile creates this file once the linters have passed.
    sys.stdout.write(f"{directory_of(Path.cwd())}/linted-{digest(Path.cwd(), TESTS)}\n")
