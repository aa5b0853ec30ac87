# SPDX-License-Identifier: Apache-2.0
"""Builds the workloads for Java and .NET, and checks JIT frames."""

import re
from collections import Counter

import pytest
from machines import WORKLOADS
from stacks import count, in_order, is_whole, most, ms

SOURCES = WORKLOADS / "jit"
MAPPINGS = ("[java]", "[javascript]", "[dotnet]", "[jit]")
PARTS = ("price", "digest", "compress")


def build_java(shell, java, *names):
    """Returns the command that runs a class."""
    shell.here(f"{java}c -d . " + " ".join(f"{SOURCES}/{name}.java" for name in names))
    if shell.toolchain.architecture == "arm64":
        java = "/usr/lib/jvm/java-17-openjdk-arm64/bin/java"
    return f"{java} -Xss2m -cp ."


def build_dotnet(shell, home, name="Orders"):
    """Returns the command that runs the program."""
    return shell.here(f"{SOURCES}/build-dotnet {home} {name}").strip()


def managed(sample):
    return [frame for frame in sample.frames if frame.mapping in MAPPINGS]


def bare_names(sample):
    """The names of the sample's JIT frames, without their classes."""
    return [frame.name.rpartition(".")[2] for frame in managed(sample)]


def is_named(sample):
    return is_whole(sample) and not {"[unknown]", "[anonymous]"} & set(sample.names)


def count_generated(profile):
    """Counts the samples in generated functions that are named rightly, and those left unknown.

    The workload names its thread after each function that it generates, so a wrong name shows.
    """
    counts = Counter()
    for sample in profile.samples:
        thread = sample.labels.get("thread_name", "")
        made = set(re.findall(r"Made\d+", " ".join(sample.names)))
        assert made <= {thread}, (thread, sample.names)
        if thread.startswith("Made") and (made or not is_named(sample)):
            counts["right" if made else "unknown"] += sample.count
    return counts


def within(samples, name):
    return [sample for sample in samples if name in bare_names(sample)]


def check_shares(profile, record_property):
    """Compares each part's share with the program's own timing, and returns each part's samples."""
    for phase, said in zip(("cold", "warm"), profile.said.splitlines(), strict=True):
        theirs = [float(word) for word in said.split()]
        ours = [ms(within(within(profile.samples, phase), part)) for part in PARTS]
        theirs, ours = ([time / sum(times) for time in times] for times in (theirs, ours))
        record_property(
            phase, [f"{a:.1%} against {b:.1%}" for a, b in zip(ours, theirs, strict=True)]
        )
        assert ours == pytest.approx(theirs, abs=0.03)

    # The busiest thread is the program's, and its name may be that of the runtime's helpers too.
    threads = {one.labels["thread_name"] for one in within(profile.samples, "handle")}
    own = [one for one in profile.samples if one.labels.get("thread_name") in threads]
    own = [one for one in own if managed(one) or not is_named(one)]
    whole = count(filter(is_named, own)) / count(own)
    record_property("whole", f"{whole:.2%} of {count(own)}")
    assert whole >= 0.98 and "warning" not in profile.result.err
    parts = [within(profile.samples, part) for part in PARTS]
    assert most(parts[0], lambda one: in_order(bare_names(one), "handle", "price", *["cost"] * 3))
    return parts


def note_wholeness(profile, record_property):
    own = [one for one in profile.samples if managed(one) or "[anonymous]" in one.names]
    whole = count(filter(is_named, own)) / count(own)
    record_property("whole", f"{whole:.2%} of {count(own)}")
    assert whole >= 0.98
