# SPDX-License-Identifier: Apache-2.0
"""Wall time of goroutines and of asyncio's tasks, against the programs' own clocks."""

import pytest
from daemons import IN_GUEST, stored
from languages import PYTHON, PYTHONS, from_conda, record_service
from managed import PROGRAMS, SERVING, build_go, record_served, seconds_under
from stacks import is_whole, scripted, under

HANDLERS = {
    "go": ("main.checkout", "main.callBackEnd", "main.pause"),
    "aiohttp": ("main.<locals>.checkout", "call_back_end", "pause"),
}
WAYS = {
    "directly": 1,
    "by_gather": 3,
    "by_group": 2,
    "by_wait": 1,
    "by_wait_for": 1,
    "by_shield": 1,
    "by_iteration": 1,
}


@pytest.mark.parametrize("server", HANDLERS)
def test_handlers_waits_are_under_it(vm, server, record_property):
    command = build_go(vm, "handler") if server == "go" else f"{PYTHON} {PROGRAMS}/handler.py"
    result = record_served(vm, command, "-t wall --no-idle -F 99")
    samples, (handler, *waits) = vm.load().samples, HANDLERS[server]
    for wait, own in zip(waits, map(float, result.out.split()), strict=True):
        record_property(wait, f"{seconds_under(samples, handler, wait) / own - 1:+.1%}")
        assert seconds_under(samples, handler, wait) == pytest.approx(own, rel=0.1)
    asleep = [sample for sample in samples if sample.labels["cause"] == "sleep"]
    assert seconds_under(asleep, waits[1]) > 0.7 * seconds_under(samples, waits[1])
    # What is not idle is the handlers, their clients and the back end.
    assert seconds_under(samples) < 3.5 * seconds_under(samples, handler)


@pytest.mark.parametrize(
    "version",
    [
        pytest.param(None, marks=pytest.mark.core),
        *(pytest.param(one, marks=pytest.mark.full) for one in PYTHONS[PYTHONS.index("3.11") :]),
    ],
)
def test_task_is_under_the_one_that_awaits_it(vm, version):
    python = from_conda("python", version) if version else PYTHON
    record_served(vm, f"{python} {PROGRAMS}/tasks.py 0", "-t wall -F 99", go="sleep 3")
    profile = vm.load()
    tasks = [sample for sample in profile.samples if sample.names[:1] == ["main"]]
    one = seconds_under(tasks, "for_lock")
    assert one == pytest.approx(profile.duration_ns / 1e9, abs=1.5) and one > 2.5
    for way, count in WAYS.items():
        assert seconds_under(tasks, way, "leaf", "sleep") == pytest.approx(count * one, rel=0.01), (
            way
        )
    assert seconds_under(tasks) == pytest.approx((sum(WAYS.values()) + 1) * one, rel=0.01)
    assert seconds_under(tasks, "générateur") == pytest.approx(one, rel=0.01)
    source = (PROGRAMS / "tasks.py").read_text().splitlines()
    for sample in tasks:
        assert sample.labels["cause"] == ("lock" if "for_lock" in sample.names else "sleep")
        for frame in sample.frames:
            assert frame.name != "leaf" or "asyncio.sleep" in source[frame.line - 1]


@pytest.mark.parametrize("proc", ["--mount-proc", ""], ids=["own", "shared"])
def test_tasks_in_a_pid_namespace_are_found_or_said_to_be_missing(vm, proc):
    """Python 3.11 marks its loop with its own pid, which /proc gives only from Linux 4.1."""
    command = f"unshare -pf {proc} --kill-child {PYTHON} {PROGRAMS}/tasks.py 0"
    result = record_served(vm, command, "-t wall -F 99", go="sleep 3; kill -9 $target")
    seconds = seconds_under(vm.load().samples, "main", "for_lock")
    is_hidden = not proc and "NSpid" not in vm.run("cat /proc/self/status").out
    assert ("has its tasks left out" in result.err) == is_hidden
    assert seconds == 0 if is_hidden else 2 < seconds < 4.5


@pytest.mark.full
@pytest.mark.x86
@pytest.mark.parametrize("version", PYTHONS[PYTHONS.index("3.14") :])
def test_running_task_is_under_the_ones_that_await_it(vm, version):
    profile = record_service(vm, f"{from_conda('python', version)} {PROGRAMS}/busy_tasks.py")
    own = {tuple(line.split()) for line in profile.said.splitlines()}
    assert len(own) == 5 and all(chain[0] == "main" for chain in own)
    found = set()
    for sample in under(profile, "spin"):
        names = [frame.name for frame in scripted(sample)]
        assert is_whole(sample) and names[0] == "<module>"
        found.add(tuple(names[names.index("Handle._run") + 1 : names.index("spin")]))
    assert found == {(*chain, "leaf") for chain in own} | {("unawaited",)}


@pytest.mark.full
@pytest.mark.parametrize("crowd", ["goroutines", "tasks"])
def test_daemon_stays_cheap_beside_a_crowd(vm, crowd, record_property):
    """An emulated CPU is slow, so the daemon reads less often there."""
    command, name, count = f"{PYTHON} {PROGRAMS}/tasks.py 10000", "crowd", 10000
    if crowd == "goroutines":
        command, name, count = f"{build_go(vm, 'service')} 100000", "main.receive", 100000
    result = vm.run(
        f"""{IN_GUEST} {SERVING} serve {command}; state_in_memory
        [ {crowd} = tasks ] || eval "$go"
        start -t wall -F 19 --interval 15s -p $target
        ticks() {{ awk '{{ print $14 + $15 }}' /proc/$daemon/stat; }}
        before=$(ticks); sleep 60; echo $(($(ticks) - before))
        awk '/VmHWM/ {{ print $2 }}' /proc/$daemon/status; stop; cp -r state/spool .""",
        timeout=600,
    )
    ticks, kib = map(int, result.out.split())
    record_property("cost", f"{ticks / 60:.1f}% of a CPU, {kib / 1024:.0f} MiB")
    profiles = stored(vm.directory / "spool", "wall")[1:]
    found = sum(seconds_under(profile.samples, name) for profile in profiles)
    assert found == pytest.approx(count * sum(one.duration_ns for one in profiles) / 1e9, rel=0.05)
    assert ticks / 60 < 2 and kib * 1024 < 64e6
