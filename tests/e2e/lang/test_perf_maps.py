# SPDX-License-Identifier: Apache-2.0
"""Perf maps and jitdump files, with the module."""

import pytest
from jit import count_generated, managed
from languages import record_service
from stacks import count, in_order, is_whole, ms, under

MAP = "/tmp/perf-$$.map"
STRANGER = "unshare -mpf --mount-proc sh -ec 'mount -t tmpfs none /tmp; exec %s'"
AS_NOBODY = "setpriv --reuid 1234 --regid 1234 --clear-groups"


def build(vm):
    return vm.build("jit", "jit/jit.c")


def assert_named(profile):
    counts = count_generated(profile)
    assert counts["right"] > 0.6 * counts.total() > 100
    for sample in filter(managed, profile.samples):
        if "[unknown]" not in sample.names:
            assert is_whole(sample) and in_order(
                sample.names, "main", "run", managed(sample)[0].name
            )


@pytest.mark.core
@pytest.mark.parametrize("kind", ["map", "dump"])
def test_names_are_found_in_the_namespaces_as_they_are_written(vm, kind):
    command = STRANGER % f"{AS_NOBODY} {build(vm)} {kind} 15"
    profile = record_service(vm, command)
    assert_named(profile)
    assert kind == "map" or "unknown JIT frame" not in profile.result.err


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(f"truncate -s 1T {MAP}; echo >>{MAP}", id="huge"),
        pytest.param(
            f"(head -c 99999 /dev/urandom; echo; echo 0 ffffffffffffffff All; echo 1) >{MAP}",
            id="garbage",
        ),
        pytest.param(f'seq -f "%.0f0 10 other" 300000 >{MAP}', id="crowded"),
    ],
)
def test_bad_start_of_a_map_costs_nothing_later(vm, start):
    prepare = f"mount -t tmpfs none /tmp; {start}"
    assert_named(record_service(vm, f"unshare -m sh -ec '{prepare}; exec {build(vm)} map 40'"))


@pytest.mark.parametrize(
    "spoil, message",
    [
        (f"chown 1234 {MAP}", "its owner, 1234, is another user"),
        (f"touch -d yesterday {MAP}", "it is older than the process"),
        (f"mv {MAP} /tmp/real; ln -s real {MAP}", None),
        (f"rm {MAP}; mkfifo {MAP}", None),
    ],
    ids=["owner", "stale", "link", "fifo"],
)
def test_map_that_is_not_the_processs_own_is_not_used(vm, spoil, message):
    """The map names all the memory in which mmap() can have put the code."""
    write = 'for a in $(grep -F rwxp /proc/$$/maps | cut -d- -f1); do echo "$a 1000 Forged"; done'
    mapped = "until grep -q rwxp /proc/$$/maps; do sleep 0.1; done"
    script = f"({mapped}; {write} >/tmp/new; mv /tmp/new {MAP}; {spoil}; echo ready) &"
    script += f"\nexec {build(vm)} none 10 5>&1 >/dev/null"
    (vm.directory / "spoiled").write_text(script)
    profile = record_service(vm, "sh spoiled")
    assert ms(under(profile, "[anonymous]")) > 500 and not under(profile, "Forged")
    assert not message or profile.result.err.count(message) == 1

    (vm.directory / "spoiled").write_text(script.replace(spoil, "true"))
    assert ms(under(record_service(vm, "sh spoiled"), "Forged")) > 500


def test_map_that_has_the_outer_pid_is_not_used(vm):
    """The namespace has no /proc of its own, so before Linux 4.1 the inner pid cannot be found."""
    (vm.directory / "stranger").write_text(f"""
        read outer rest </proc/self/stat; mount -t tmpfs none /tmp
        (until grep -q rwxp /proc/$outer/maps; do sleep 0.1; done
        sed -n 's/-.*rwxp.*/ 1000 Forged/p' /proc/$outer/maps >/tmp/perf-$outer.map; echo ready) &
        exec {build(vm)} none 10 5>&1 >/dev/null""")
    profile = record_service(vm, "unshare -mpf sh stranger")
    assert ms(under(profile, "[anonymous]")) > 500 and not under(profile, "Forged")


def test_hung_mount_costs_only_that_processs_names(vm):
    hang = "exec 5<>/dev/fuse; mount -it fuse -o fd=5,rootmode=40000,user_id=0,group_id=0 x /tmp"
    hung = f"unshare -m sh -ec '{hang}; exec ./hung none 80' </dev/null >/dev/null"
    vm.here(f"cp {build(vm)} hung")
    (vm.directory / "both").write_text(f"echo ready; read go; {hung} & echo | ./jit dump 70; wait")
    profile = record_service(vm, "sh both", before="modprobe fuse")
    assert profile.result.err.count("does not answer reads") == 1
    assert count(under(profile, "[anonymous]")) > 100
    assert len({managed(one)[0].name for one in profile.samples if managed(one)}) >= 70
