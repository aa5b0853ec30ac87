# SPDX-License-Identifier: Apache-2.0
"""How `make test-full` resumes: our conftest.py, on a small project whose tests log each run."""

import shutil

import pytest
from machines import ROOT
from suites import KERNELS

TESTS = """import os, pathlib, pytest

@pytest.fixture(scope="session")
def guest(request):
    return request.param

def run(name):
    with open("build/ran", "a") as log:
        print(name, file=log)
    if os.environ.get("STOP") == name:
        raise KeyboardInterrupt
    assert os.environ.get("FAIL") != name

@pytest.mark.manual
def test_docs():
    run("docs")

def test_boots(guest):
    run(guest)

"""
LOCKS = """
def test_kernel_locks(guest):
    if guest == "5.10":
        pytest.skip("it has none")
"""
OLD_TABLE = "Before.\n\n| Kernel | Base suite | Old |\n|---|---|---|\n| 2.6 | ✓ | |\n\nAfter.\n"
AT_HAND = {row.name for row in KERNELS if not row.variable}


pytestmark = pytest.mark.full


@pytest.fixture
def project(native):
    root = native.directory
    for part in "support", "vm":
        shutil.copytree(ROOT / "tests" / part, root / "tests" / part)
    native.run(f"""cp {ROOT}/{{pyproject.toml,dkms.conf,.gitignore}} .
        cp {ROOT}/tests/conftest.py tests
        mkdir -p build docs/reference tests/e2e/{{kernel,profiles}}; git init -q
        git -c user.name=test -c user.email=test@example.org commit -qm empty --allow-empty""")
    (root / "tests/e2e/kernel/test_it.py").write_text(TESTS)
    (root / "tests/e2e/profiles/test_locks.py").write_text(TESTS.partition("def run")[0] + LOCKS)
    (root / "docs/reference/install.md").write_text(OLD_TABLE)

    def call(variables="", flags="", status=0):
        """Returns the names that ran, and the output."""
        unset = " ".join(row.variable for row in KERNELS)
        command = f"/usr/bin/python3 -B -m pytest -q --full --resume {flags}"
        out = native.run(f"unset {unset}; : >build/ran; {variables} {command}", status).out
        return set((root / "build/ran").read_text().split()), out

    return call


def test_run_resumes_keeps_its_failures_and_writes_the_table_at_its_end(native, project):
    def cells(title):
        (row,) = (row for row in page.read_text().splitlines() if row.startswith(f"| {title} |"))
        return row.split(" | ")[1:4:2]

    page = native.directory / "docs/reference/install.md"
    assert project("FAIL=6.1 STOP=5.10", status=2)[0] == {"docs", "6.1", "5.10"}
    assert page.read_text() == OLD_TABLE

    ran, out = project(status=1)
    assert ran == AT_HAND - {"6.1"}
    assert "FAILED: tests/e2e/kernel/test_it.py::test_boots[6.1]" in out
    assert "INTERRUPTED, and then passed: tests/e2e/kernel/test_it.py::test_boots[5.10]" in out
    assert cells("Debian's 6.1") == ["**1 failed**", "✓"]
    assert cells("Debian's 5.10") == ["✓", "No"] and cells("5.4") == ["Not run", "Not run"]
    assert page.read_text().startswith("Before.") and page.read_text().endswith("|\n\nAfter.\n")

    assert project(flags="--retry")[0] == {"6.1"}
    assert cells("Debian's 6.1") == ["✓, 1 on a retry", "✓"]
    page.write_text(page.read_text() + "More.\n")
    assert project()[0] == {"docs"}
    (native.directory / "tests/e2e/profiles/test_locks.py").write_text("")
    assert project()[0] == set()
    (native.directory / "tests/e2e/kernel/test_it.py").write_text(f"{TESTS}# mended")
    assert project()[0] == {"docs", *AT_HAND}
    (native.directory / "new.c").touch()
    assert project(flags="--only-kernel 6.12")[0] == {"6.12"}
