# SPDX-License-Identifier: Apache-2.0
"""`vm` runs a test's commands in the guest, with the module. `native` runs them here, with perf.

Without --full, tests marked `full` are left out, and later kernels get those marked `every_kernel`.
"""

import re
import shutil

import pytest
from machines import ROOT, Guest, Shell, execute_here

KERNELS = ["6.1", "6.12"]
WORK = ROOT / "build/e2e"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long suites too")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: only for make test-full")
    config.addinivalue_line("markers", "every_kernel: run on each kernel in make test too")


def _kernel(item):
    return item.callspec.params.get("guest", "") if hasattr(item, "callspec") else ""


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def wanted(item):
        on_this_kernel = _kernel(item) in ("", KERNELS[0]) or "every_kernel" in item.keywords
        return config.getoption("--full") or (on_this_kernel and "full" not in item.keywords)

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = sorted(filter(wanted, items), key=lambda item: ["", *KERNELS].index(_kernel(item)))


@pytest.fixture(scope="session")
def work():
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    return WORK


@pytest.fixture(scope="session", params=KERNELS)
def guest(request, work):
    booted = Guest(request.param, work)
    yield booted
    booted.close()


@pytest.fixture
def directory(request, work):
    path = work / re.sub(r"[^\w.-]+", "_", request.node.name)
    path.mkdir()
    return path


@pytest.fixture
def vm(guest, directory):
    return Shell(guest.execute, directory, "module")


@pytest.fixture
def native(directory):
    return Shell(execute_here, directory, "perf")
