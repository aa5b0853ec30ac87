# SPDX-License-Identifier: Apache-2.0
"""record --name and --unit. They see every process of a host, so all of these run in a guest."""

import pytest
from images import BACKGROUND, own_guest
from stacks import ms

SPIN = "cp /bin/dash /tmp/{0}; /tmp/{0} -c 'while :; do :; done' & pids+=($!); await pidof {0} >&2"


def pids_of(profile):
    return {sample.labels["pid"] for sample in profile.samples if "pid" in sample.labels}


@pytest.mark.parametrize("source", ["module", "perf"])
def test_name_takes_every_process_of_that_name_until_all_have_ended(vm, source):
    name = "a-name-of-over-15-bytes"
    result = vm.run(f"""cp /bin/dash /tmp/{name}; {SPIN.format("a-name")}
        for file in first second; do
            /tmp/{name} -c "touch $file; while [ -e $file ]; do :; done" & echo $!
            await test -e $file; done
        pyroprof record --source {source} --no-lines -o out.pb.gz --name {name} & recorder=$!
        await "ls -l /proc/$recorder/fd | grep -q signalfd"; sleep 1
        rm first; sleep 2; kill -0 $recorder; rm second; wait $recorder; kill $pids""")
    profile = vm.load()
    first, second = map(int, result.out.split())
    assert pids_of(profile) == {first, second}
    assert ms(one for one in profile.samples if one.labels.get("pid") == second) > 1000


def test_unknown_name_lists_the_near_ones_as_plain_text(vm):
    result = vm.run(f"""{SPIN.format("billing")}; cp /bin/sleep /tmp/$'biling\\e[2J'
        /tmp/biling?\\[2J 100 & pids+=($!); await "grep -q biling /proc/$!/comm"
        for name in biling /tmp/billing zzzzzz; do
            pyroprof record --name $name -- touch ran || echo $?; done; kill ${{pids[@]}}""")
    typo, path, far = [line for line in result.err.splitlines() if "error" in line]
    assert result.out.split() == ["1"] * 3 and not (vm.directory / "ran").exists()
    assert "named 'biling' (did you mean 'billing' or 'biling" in typo and "\x1b" not in typo
    assert "did you mean 'billing'" in path and "ps -eo comm" in far


V1 = """umount /sys/fs/cgroup; mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup
    mkdir systemd pids; mount -t cgroup -o none,name=systemd none systemd
    mount -t cgroup -o pids none pids; cd - >/dev/null"""
UNIT = """[Unit]
DefaultDependencies=no
{}
[Service]
ExecStart=/bin/sh -c '/tmp/{name} -c "while :; do :; done" & \\
    exec /tmp/{name}-main -c "while :; do :; done"'
{}
"""


@pytest.mark.full
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_unit_takes_the_processes_of_a_real_systemd_unit(native, version):
    """On cgroup v1, `plain` is only in systemd's own hierarchy, which no source can follow."""
    unseen = "Slice=plain.slice\nTasksAccounting=no\nTasksMax="
    for name, *settings in ("billing", "Wants=plain.service", ""), ("plain", "", unseen):
        (native.directory / f"{name}.service").write_text(UNIT.format(*settings, name=name))
    runs = [
        (source, unit) for source in ("module", "perf") for unit in ("billing", "plain.service")
    ]
    records = "\n".join(
        f"pyroprof record --source {source} --no-lines -d 1s -o {source}-{unit}.pb.gz --unit {unit}"
        for source, unit in runs
    )
    with own_guest(native.directory) as vm:
        result = vm.run(f"""{BACKGROUND} {V1 if version == "v1" else ""}
            for name in {{billing,plain}}{{,-main}}; do cp /bin/dash /tmp/$name; done
            mkdir -p /run/systemd/system; cp *.service /run/systemd/system
            container=test background systemd unshare --pid --fork --mount-proc \\
                /lib/systemd/systemd --unit billing.service --log-target console
            for name in billing plain; do await pidof $name; await pidof $name-main; done
            {records}
            if pyroprof record --unit biling; then exit 1; fi""")
    for source, unit in runs:
        name = unit.removesuffix(".service")
        samples = native.load(f"{source}-{unit}.pb.gz").samples
        assert {one.labels["comm"] for one in samples if "comm" in one.labels} == {
            name,
            f"{name}-main",
        }
    assert "unit is named 'biling.service' (did you mean 'billing.service'?)" in result.err
