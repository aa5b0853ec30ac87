# SPDX-License-Identifier: Apache-2.0
"""`vm` runs a test's commands in the guest, with the module. `native` runs them here, with perf.

By default, tests marked `full` are left out, and so are guest tests that are not marked `core`.
Kernels after the first get only the core tests that are also marked `every_kernel`.

With --full, the first kernel gets every guest test, and the others all but those marked `full`.
--suite and --only-kernel narrow that down, and --resume leaves out what already has a result.

With --quick, only the default tests that need no guest run. A default test that boots a guest of
its own, or builds against a guest's kernel, must therefore be marked `needs_vm`.

A test marked `outside(VARIABLE)` needs a program that is built elsewhere, and runs only if the
variable gives that program's path.
"""

import os
import re
import shutil

import pytest
from browser import Browser
from daemons import Daemons
from machines import ROOT, Guest, Shell, execute_here
from results import Results
from servers import MockServer, Receiver, build_receiver
from shapes import SHAPES
from suites import FIRST_KERNEL, KERNELS, suite_of

DEFAULT_KERNELS = ["6.1", "6.12"]
WORK = ROOT / "build/e2e"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long suites too")
    parser.addoption("--quick", action="store_true", help="leave out all that needs a guest")
    parser.addoption(
        "--kernel", action="append", help="a name or build tree, in place of the usual"
    )
    parser.addoption("--shape", default="plain", choices=SHAPES, help="of the `vm` fixture's guest")
    parser.addoption("--suite", action="append", help="run only this; see tests/support/suites.py")
    parser.addoption(
        "--only-kernel", action="append", help="of the usual kernels, run only this one's tests"
    )
    parser.addoption("--resume", action="store_true", help="keep results, and go on from them")
    parser.addoption("--retry", action="store_true", help="with --resume, run failed tests again")


def _kernels(config):
    """What tests/vm/run takes for each kernel, by its name in a test's id."""
    at_hand = {row.name: row.argument for row in KERNELS if row.argument}
    usual = [FIRST_KERNEL, *at_hand] if config.getoption("--full") else DEFAULT_KERNELS
    chosen = config.getoption("--kernel") or usual
    return {os.path.basename(name.rstrip("/")): at_hand.get(name, name) for name in chosen}


def pytest_generate_tests(metafunc):
    if "guest" in metafunc.fixturenames:
        metafunc.parametrize("guest", _kernels(metafunc.config), indirect=True, scope="session")


def pytest_configure(config):
    if config.getoption("--quick") and config.getoption("--full"):
        raise pytest.UsageError("give only one of --quick and --full")
    if config.getoption("--resume"):
        if config.getoption("--kernel") or config.getoption("--shape") != "plain":
            raise pytest.UsageError("--resume takes only the usual kernels (use --only-kernel)")
        config.pluginmanager.register(Results(ROOT, config.getoption("--retry")), "results")
    Guest.may_boot = not config.getoption("--quick")
    # Distributions name a debuginfod server in these, which our programs, gdb and LLVM would ask.
    for name in [name for name in os.environ if name.startswith("DEBUGINFOD_")]:
        del os.environ[name]
    config.addinivalue_line("markers", "full: only for make test-full")
    config.addinivalue_line("markers", "core: a guest test that make test runs")
    config.addinivalue_line("markers", "every_kernel: if core, it runs on each kernel")
    config.addinivalue_line("markers", "needs_vm: make test-quick leaves it out")
    config.addinivalue_line("markers", "manual: it reads the manual")
    config.addinivalue_line("markers", "x86: its workload exists only for x86-64")
    config.addinivalue_line("markers", "outside(variable): needs the program that it names")


def _kernel(item):
    return item.callspec.params.get("guest", "") if hasattr(item, "callspec") else ""


def _is_wanted(config, item, first):
    for mark in item.iter_markers("outside"):
        if not os.environ.get(mark.args[0]):
            item.add_marker(pytest.mark.skip(f"{mark.args[0]} is not set"))
            return config.getoption("--full") and first
    if config.getoption("--quick") and (item.kernel or "needs_vm" in item.keywords):
        return False
    if "x86" in item.keywords and item.kernel == "arm64":
        return False
    if config.getoption("--full"):
        return first or "full" not in item.keywords
    by_default = "full" not in item.keywords and (not item.kernel or "core" in item.keywords)
    return by_default and (first or "every_kernel" in item.keywords)


def _narrowed(config, items, option, key):
    chosen, known = config.getoption(option), {key(item) for item in items}
    if unknown := set(chosen or []) - known:
        raise pytest.UsageError(f"{option} takes {', '.join(sorted(known))}, not {unknown.pop()}")
    return {item for item in items if not chosen or key(item) in chosen}


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    """The results' summary is of the whole run, so it gets the tests before -k drops any."""
    kernels, collected = ["", *_kernels(config)], list(items)
    for item in items:
        item.kernel = _kernel(item)
        test = item.nodeid.removeprefix("tests/e2e/")
        item.suite = suite_of(test, item.kernel and "full" not in item.keywords)
    whole = [item for item in items if _is_wanted(config, item, item.kernel in kernels[:2])]
    results = config.pluginmanager.get_plugin("results")
    kept = set(results.still_to_run(whole) if results else whole)
    kept &= _narrowed(config, whole, "--suite", lambda item: item.suite)
    kept &= _narrowed(config, whole, "--only-kernel", lambda item: item.kernel or "none")
    config.hook.pytest_deselected(items=[item for item in collected if item not in kept])
    items[:] = [item for item in collected if item in kept]
    yield
    # Sorted by kernel, so that each kernel's guest boots once.
    items.sort(key=lambda item: kernels.index(item.kernel))


@pytest.fixture(scope="session")
def work():
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    return WORK


@pytest.fixture(scope="session")
def guest(request, work):
    """The debug kernel gets a slower clock, since it takes almost 1 ms to emulate an interrupt."""
    slowness = 4 if request.param == "debug" else 1
    kernel, shape = _kernels(request.config)[request.param], request.config.option.shape
    booted = Guest(kernel, work, slowness=slowness, shape=shape, hours=12)
    yield booted
    booted.close()


@pytest.fixture
def directory(request, work):
    path = work / re.sub(r"[^\w.-]+", "_", request.node.name)
    path.mkdir()
    return path


@pytest.fixture
def vm(guest, directory):
    guest.recover()
    return Shell(guest.execute, directory, "module", guest.toolchain)


@pytest.fixture
def native(directory):
    return Shell(execute_here, directory, "perf")


@pytest.fixture
def daemons(native):
    with Daemons(native) as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


@pytest.fixture
def mock():
    """Makes servers that misbehave on demand."""
    servers = []
    yield lambda *args, **options: servers.append(MockServer(*args, **options)) or servers[-1]
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def receiver_program():
    return build_receiver()


@pytest.fixture
def receiver(receiver_program, directory):
    with Receiver(receiver_program, directory) as started:
        yield started


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """Requests go where a test says, whatever the machine's proxy or collector."""
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.delenv(name)
