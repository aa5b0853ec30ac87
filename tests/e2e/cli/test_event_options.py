# SPDX-License-Identifier: Apache-2.0
"""Events with the perf source, and what users may type for one."""

import re
from urllib.request import urlopen

import pprof
import pytest
from servers import wait_for

# Prints how many faults its children took, by the kernel's own count.
SHORT_TASKS = """
import resource, subprocess, time
for _ in range(10):
    subprocess.run(["/bin/true"])
    time.sleep(0.02)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt)
"""


def test_faults_of_short_tasks_add_up_to_the_kernels_count(native):
    """The kernel also counts the few faults that it takes for a process inside exec."""
    (native.directory / "tasks.py").write_text(SHORT_TASKS)
    options = "-e minor-faults --no-lines --ring-size 32M --stack-size 4K"
    profile = native.record("/usr/bin/python3 tasks.py", options)
    counted = sum(one.values["events"] for one in profile.samples if one.labels["comm"] == "true")
    assert profile.types == [("events", "count")]
    assert counted == pytest.approx(int(profile.result.out), rel=0.15)


def test_report_tells_one_events_file_from_anothers(native):
    native.run(f"{native.recorder('-e faults -e minor-faults,name=minor --no-lines')} -- true")
    assert "Total events of minor:" in native.run("pyroprof report -e minor out.pb.gz").out
    assert "of page_faults:" in native.run("pyroprof report -e page-faults out.*.pb.gz").out
    assert "(choose one with -t or -e)" in native.run("pyroprof report out.pb.gz", status=1).err
    other = native.run("pyroprof report -e cycles out.event-minor.pb.gz", status=1)
    assert "is not a cycles profile" in other.err


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ("cycels", "no such counter"),
        ("cycles,instructions", "give each event by itself"),
        ("exceptions", "it is a profile type"),
        ("sched:sched_switch", "write tracepoint:sched:sched_switch"),
        ("tracepoint:sched", "the form tracepoint:GROUP:NAME"),
        ("tracepoint:../..:x", "the form tracepoint:GROUP:NAME"),
        ("uprobe:malloc", "the form uprobe:FILE:FUNCTION"),
        ("tracepoint:ipi:ipi_raise", "feed itself"),
        ("tracepoint:irq_vectors:irq_work_entry", "feed itself"),
        ("kprobe:irq_work_run", "feed itself"),
        ("kprobe:unwind_next_frame", "feed itself"),
        ("kprobe:pyroprof:pp_sample_take", "feed itself"),
        ("kprobe:vfs_read,weight=arg0", "arg1 to arg6"),
        ("kprobe:vfs_read,unit=bytes", "a unit needs a weight"),
        ("kprobe:vfs_read,wieght=arg1", "name, weight, unit or period"),
        ("cycles,weight=arg1", "takes no weight"),
        ("cycles,period=5", "10000"),
        ("cycles,name=cpu", "cannot be its name"),
        ("cycles,name=../x", "cannot be its name"),
        ("cycles -e instructions,name=cycles", "both named cycles"),
        ("uprobe:libc:" + "x" * 600, "at most 511 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_event_is_refused_with_its_cause(native, event, words):
    assert words in native.run(f"pyroprof record -e {event} -- true", status=2).err


def test_probes_need_a_chosen_target(native):
    result = native.run("pyroprof record -d 1s -e uprobe:libc:malloc", status=2)
    assert "uprobe_malloc slows what it probes" in result.err
    result = native.run("pyroprof daemon --check --state-dir state -t cpu,exceptions")
    assert "no process is probed for exceptions" in result.err


def test_event_that_a_reload_adds_reaches_the_pull_endpoint_and_top(daemons, native):
    name = "a_name_that_is_longer_than_any_profile_types"
    daemons.run_target("bash", "-c", "while sleep 0.05; do :; done")
    daemon = daemons.start("--listen 0", config="events: []")
    daemon.wait_intervals(1)
    (native.directory / "config.yaml").write_text(f'events: ["minor-faults,name={name}"]')
    daemon.reload()
    wait_for(lambda: list(native.directory.glob(f"state/archive/*.event-{name}.pb.gz")))
    with urlopen(f"{daemon.url}/debug/pprof/{name}") as reply:
        assert pprof.parse(reply.read()).total("events") > 0
    assert re.search(
        r"bash|sleep", native.run(f"pyroprof top --state-dir state -e {name} -n 1").out
    )
    absent = native.run("pyroprof top --state-dir state -e misspelt -n 1", status=1)
    assert "the daemon does not take misspelt" in absent.err
