# SPDX-License-Identifier: Apache-2.0
"""The kernels that `make test-full` boots, and the suites that make the manual's table of them."""

import os
import re
from dataclasses import dataclass


@dataclass
class Row:
    name: str
    title: str
    variable: str = ""  # gives the path of the kernel's build tree, if Debian has no such kernel

    @property
    def argument(self):
        """What tests/vm/run takes for this kernel, or None if it is not at hand."""
        return os.environ.get(self.variable) if self.variable else self.name


FIRST_KERNEL = "6.1"
KERNELS = [
    Row("rhel7", "RHEL 7.9's 3.10", "RHEL7_TREE"),
    Row("4.14", "4.14", "LINUX_4_14_TREE"),
    Row("rhel8", "AlmaLinux 8.10's 4.18", "RHEL8_TREE"),
    Row("5.4", "5.4", "LINUX_5_4_TREE"),
    Row("5.10", "Debian's 5.10"),
    Row("rhel9", "AlmaLinux 9.6's 5.14", "RHEL9_TREE"),
    Row("6.1", "Debian's 6.1"),
    Row("arm64", "Debian's 6.1, arm64"),
    Row("6.12", "Debian's 6.12"),
    Row("6.12-rt", "Debian's 6.12, PREEMPT_RT"),
    Row("clang", "6.12 built by clang, with CFI and LTO"),
    Row("debug", "6.12 with KASAN and lockdep"),
    Row("latest", "Debian 13's newest backport"),
]


@dataclass
class Suite:
    name: str
    title: str
    tests: str  # a regular expression for FOLDER/FILE::TEST


# A test that takes the `vm` fixture is in the first of these that it matches. Any other test is in
# a suite that is named for its folder.
COLUMNS = [
    Suite(
        "base",
        "Base suite",
        "^(cli|export|hardening|kernel|service|symbolize|target|unwind)/|test_totals|::test_faults",
    ),
    Suite(
        "waits",
        "Block, mutex, run queue, wall",
        "::test_(sleeps_and_locks|cpu_block_and|deadlock_from|throttling_is|threads_that_wait)",
    ),
    Suite("kernel-locks", "Kernel locks", "::test_kernel_locks"),
    Suite("heap", "Heap", "::test_(leak_stands_out|each_way_to|running_process_is_unharmed)"),
    Suite(
        "events",
        "Events, exceptions",
        "::test_(counts_and_sizes_are_exact|switches_have_the_stack|every_throw_of)",
    ),
    Suite("go", "Go's profiles", "::test_(profiles_equal_the_programs|tables_name_the_leak)"),
    Suite(
        "python", "Python, Ruby", "::test_(stripped_static_python|stripped_ruby|every_type_has_i)"
    ),
    Suite("scripts", "PHP, Perl, Lua, Erlang", "::test_stripped_(php|perl|lua|erlang)"),
    Suite(
        "jit", "Java, Node.js, perf maps", "::test_(java_is_named|node_is_named|names_are_found)"
    ),
    Suite("dotnet", ".NET", "::test_each_dotnet"),
    Suite("labels", "Request labels", "::test_(two_labels_have|opentelemetry_context)"),
]


def suite_of(test, on_every_kernel):
    """`test` is its id below tests/e2e."""
    columns = COLUMNS if on_every_kernel else []
    return next((one.name for one in columns if re.search(one.tests, test)), test.split("/")[0])
