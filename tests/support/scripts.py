# SPDX-License-Identifier: Apache-2.0
"""What the tests of PHP, Perl and Lua ask of the programs in workloads/scripts/."""

import re

import archive
import pytest
from common import cached
from languages import record_service
from machines import WORKLOADS
from stacks import count, in_order, is_whole, most, ms, scripted, under

SCRIPTS = WORKLOADS / "scripts"


def from_suite(suite, *packages):
    """Returns the root of another Debian release's packages, which run on their own libraries."""

    def fill(root):
        with archive.opened([suite]) as opened:
            opened.get("install", "--download-only", "-y", *packages)
            opened.unpack(root)
        archive.use_own_libraries(root, root / "usr/bin", root / "usr/sbin")

    return cached(f"{suite}-{packages[0]}-runnable", fill)


def shares(vm, program, source, seconds=4):
    return record_service(vm, f"{program} {source} {seconds}")


def names(sample):
    return [frame.name for frame in scripted(sample)]


def marks(source):
    """The number of each line that ends in a comment of one word, by that word."""
    lines = enumerate(source.read_text().split("\n"), 1)
    return {
        found[1]: n for n, text in lines if (found := re.search(r" (?:#|//|--|%) (\w+)$", text))
    }


def came_by(profile, *path, least_ms=100):
    """Returns the samples in the path's last function, nearly all of which must have the path."""
    samples = under(profile, path[-1])
    assert ms(samples) >= least_ms, path
    strays = [one.names for one in samples if not in_order(names(one), *path)]
    assert most(samples, lambda one: in_order(names(one), *path), 0.99), strays[:3]
    return samples


def check_shares(profile, source, root, parts, record_property, on_clock=lambda sample: True):
    """`parts` names the three functions that the program times. Each calls the next directly.

    `on_clock` picks the samples whose time the program's clock counts.
    """
    own = [float(word) for word in profile.said.split()[:3]]
    groups = [list(filter(on_clock, came_by(profile, root, name))) for name in parts]
    ours = [ms(group) / sum(map(ms, groups)) for group in groups]
    theirs = [seconds / sum(own) for seconds in own]
    record_property(
        "shares", [f"{a:.1%} against {b:.1%}" for a, b in zip(ours, theirs, strict=True)]
    )
    record_property("total", f"{sum(map(ms, groups)):.0f} ms against {1000 * sum(own):.0f}")
    assert ours == pytest.approx(theirs, abs=0.02)
    assert sum(map(ms, groups)) == pytest.approx(1000 * sum(own), rel=0.05)
    for name, mark, group in zip(parts, ("sixty", "thirty", "ten"), groups, strict=True):
        callers = [f for one in group for f in scripted(one)[:-1] if f.name == name]
        assert {(frame.file, frame.line) for frame in callers} == {
            (str(source), marks(source)[mark])
        }


def check_whole(samples, record_property):
    """A whole stack has the native root, and every one of its language's frames."""

    def holds(one):
        in_thread = one.names[0].startswith("libc.so.6+")  # of a release with no debug file here
        return (is_whole(one) or in_thread) and names(one) and "[unknown]" not in one.names

    whole = count(filter(holds, samples)) / count(samples)
    record_property("whole", f"{whole:.2%} of {count(samples)}")
    assert whole >= 0.99, [one.names for one in samples if not holds(one)][:5]


def in_interpreter(profile):
    """Every sample but those of the shell that starts the program's work, and of its exit."""
    pids = {one.labels["pid"] for one in profile.samples if scripted(one)}
    leaving = re.compile(r"exit|shutdown|destruct|close")
    return [
        one
        for one in profile.samples
        if one.labels["pid"] in pids and (scripted(one) or not leaving.search(" ".join(one.names)))
    ]


def check_leaf_line(profile, function, source, mark):
    """The function spends nearly all of its own time on one line, or with no `mark`, on none."""
    leaves = [one for one in under(profile, function) if names(one)[-1] == function]
    line = marks(source)[mark] if mark else 0
    assert ms(leaves) > 500 and most(leaves, lambda one: scripted(one)[-1].line == line, 0.95)
