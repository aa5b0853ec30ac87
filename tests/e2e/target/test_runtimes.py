# SPDX-License-Identifier: Apache-2.0
"""Real systemd, Podman and containerd, each time in a guest of their own."""

import json

import pytest
from daemons import IN_GUEST, stored
from images import BACKGROUND, PODMAN, make_image, own_guest
from nodes import labels_of
from stacks import is_whole, ms

pytestmark = pytest.mark.full

CGROUPS = {
    "v2": "used() { awk '/usage_usec/ { print $2 / 1e3 }' /sys/fs/cgroup$1/cpu.stat; }",
    "v1": """umount /sys/fs/cgroup; mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup
        for set in cpu,cpuacct $(awk 'NR > 1 && $1 !~ /^cpu(acct)?$/ { print $1 }' /proc/cgroups)
        do
            mkdir $set; mount -t cgroup -o $set none $set; done
        ln -s cpu,cpuacct cpu; ln -s cpu,cpuacct cpuacct
        mkdir systemd; mount -t cgroup -o none,name=systemd none systemd; cd - >/dev/null
        used() { awk '{ print $1 / 1e6 }' /sys/fs/cgroup/cpuacct$1/cpuacct.usage; }""",
}
UNIT = "[Unit]\nDefaultDependencies=no\n{}\n[Service]\nExecStart={} /bin/sleep 900\n{}\n"


def all_samples(directory):
    return [sample for profile in stored(directory / "state/spool") for sample in profile.samples]


@pytest.mark.parametrize("version", CGROUPS)
def test_service_and_containers_have_their_labels_names_and_cpu(native, version, record_property):
    here = native.directory
    for name in ("podman", "containerd"):
        make_image(native, name, "/app 8000 /sleep 900")
    for name in ("billing", "plain"):
        native.build(name, "named.c", f"-DHOT=hot_{name}")
    billing = UNIT.format("Wants=plain.service", f"{here}/billing 8000", "CPUAccounting=yes")
    (here / "billing.service").write_text(billing)
    # On cgroup v1 this unit is only in systemd's own hierarchy, which the module cannot see.
    unseen = "Slice=plain.slice\nCPUAccounting=no\nMemoryAccounting=no\nTasksAccounting=no"
    (here / "plain.service").write_text(
        UNIT.format("", f"{here}/plain 2000", unseen + "\nTasksMax=")
    )
    script = f"""{IN_GUEST} {BACKGROUND} {CGROUPS[version]}
        background containerd containerd; await ctr version
        ctr image import containerd.tar >&2; {PODMAN} load -q -i podman.tar >&2
        start --interval 5s
        idle() {{ test "$(pgrep -cxf '(/bin)?/sleep 900')" = $1; }}
        mkdir -p /run/systemd/system; cp *.service /run/systemd/system
        container=test background systemd unshare --pid --fork --mount-proc \\
            /lib/systemd/systemd --unit billing.service --log-target console
        await idle 2
        id=$({PODMAN} run -d --network none --name cart localhost/podman:1); await idle 3
        ctr run -d localhost/containerd:1 search; await idle 4
        echo "[\\"$id\\", $(used /system.slice/billing.service),
            $(used /libpod_parent/libpod-$id), $(used /default/search)]"
        stop"""
    with own_guest(here) as vm:
        podman_id, *accounted = json.loads(vm.run(script, timeout=900).out)
    image = {"container_id": podman_id, "image": "localhost/podman:1"}
    expected = {
        "billing": {"service_name": "billing", "systemd_unit": "billing.service"},
        "podman": {"service_name": "cart", "container": "cart", **image},
        "containerd": dict.fromkeys(["service_name", "container", "container_id"], "search"),
        "plain": {"service_name": "plain", "systemd_unit": "plain.service"},
    }
    samples = all_samples(here)
    for (name, labels), used in zip(expected.items(), [*accounted, None], strict=True):
        working = [sample for sample in samples if f"hot_{name}" in sample.names]
        assert working and all(labels_of(s) == labels and is_whole(s) for s in working), name
        own = [s for s in samples if s.labels["service_name"] == labels["service_name"]]
        assert ms(working) == pytest.approx(8000 if used else 2000, rel=0.1)
        if used:
            record_property(name, f"{ms(own):.0f} ms of {used:.0f}, {ms(own) / used - 1:+.1%}")
            assert ms(own) == pytest.approx(used, rel=0.05)


def test_200_containers_of_50_ms_are_labelled_and_named(native, record_property):
    make_image(native, "brief", "/app 50")
    script = f"""{IN_GUEST} {BACKGROUND}
        background containerd containerd; await ctr version; ctr image import brief.tar
        start --interval 5s
        run() {{ for i; do
            ctr run --rm localhost/brief:1 brief-$i
            if grep /brief-$i/ /proc/mounts; then exit 1; fi
        done; }}
        run $(seq 100) & run $(seq 101 200); wait $!
        stop"""
    with own_guest(native.directory) as vm:
        vm.run(script, timeout=2400)
    # comm cannot select the samples: runc's many names overflow max_series, which drops that label.
    samples = all_samples(native.directory)
    own = [s for s in samples if any(frame.mapping == "/app" for frame in s.frames)]
    named = [sample for sample in own if "hot_brief" in sample.names and is_whole(sample)]
    record_property("named", f"{ms(named):.0f} ms of {ms(own):.0f}")
    assert {sample.labels.get("container") for sample in own} == {
        f"brief-{i + 1}" for i in range(200)
    }
    assert len({sample.labels["container"] for sample in named}) == 200
    assert not [sample.names for sample in own if "[truncated]" in sample.names]


def test_mount_unmounts_as_soon_as_its_program_ends(vm):
    """A plain unmount fails while anything holds a file of the mount."""
    vm.build("brief", "named.c", "-static")
    vm.run(f"""{IN_GUEST} start --interval 5s; mkdir -p /tmp/root
        for i in $(seq 20); do
            mount -t tmpfs none /tmp/root; cp brief /tmp/root; chroot /tmp/root /brief 300
            umount /tmp/root
        done; stop""")
    named = [sample for sample in all_samples(vm.directory) if "hot" in sample.names]
    assert ms(filter(is_whole, named)) == pytest.approx(20 * 300, rel=0.1)
