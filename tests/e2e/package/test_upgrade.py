# SPDX-License-Identifier: Apache-2.0
"""The last release: an upgrade of its packages with a backlog, and its programs on our module."""

import json
import subprocess
from collections import Counter

import pytest
from common import JOBS, cached
from daemons import stored
from disk import Disk, releases
from machines import ROOT, VERSION, WORKLOADS
from stacks import MS, ms, of, under

pytestmark = pytest.mark.full

RELEASED_COMMIT, RELEASED = "9c9fcf6", "0.1.0"
INSTALL = {
    "deb": "dpkg -i --force-confold pyroprof_{0}_*.deb pyroprof-dkms_{0}_*.deb",
    "rpm": "rpm -U --nodeps pyroprof-{0}-*.x86_64.rpm pyroprof-dkms-{0}-*.rpm",
}
CONFIG = """interval: 5s
labels: {kept: yes-indeed}
sinks: [{type: otlp, url: "http://localhost:4318"}]
"""


@pytest.fixture(scope="module")
def released():
    """The last release's build directory, with its programs and packages."""

    def fill(root):
        script = f"git -C {ROOT} archive {RELEASED_COMMIT} | tar -x; make -s {JOBS} all deb rpm"
        environment = f"export MAKEFLAGS= DEB_BUILD_OPTIONS=parallel={JOBS[2:]}"
        subprocess.run(["bash", "-ec", f"{environment}; {script}"], cwd=root, check=True)

    return cached("released", fill, RELEASED_COMMIT) / "build"


@pytest.mark.parametrize("kind", INSTALL)
def test_backlog_and_config_outlast_the_upgrade(
    kind, released, packages, receiver_program, directory, record_property
):
    """Some intervals are delivered before the server goes, so a cursor that is lost would show."""
    disk = Disk(directory, with_compiler=True)
    for place in released / "packages", packages:
        disk.put(*(path for path in place.glob(f"*.{kind}") if "module-" not in path.name))
    (directory / "config.yaml").write_text(CONFIG)
    disk.put(receiver_program, directory / "config.yaml")
    shown = disk.boot(
        releases()[0],
        f"""trap 'echo "failed at line $LINENO: $BASH_COMMAND"; journalctl -u pyroprof | tail' ERR
        serve() {{ ./otlp-receiver 127.0.0.1:4317 127.0.0.1:4318 >>received & server=$!; }}
        backlog() {{ pyroprof status | sed -n 's/.*backlog of \\([0-9]*\\).*/\\1/p'; }}
        idle() {{ until [ "$(backlog)" = 0 ]; do sleep 0.2; done; }}
        chmod +x otlp-receiver; serve
        {INSTALL[kind].format(RELEASED)}
        systemctl stop pyroprof; rm -r /var/lib/pyroprof/*
        cp config.yaml /etc/pyroprof/pyroprof.yaml
        systemctl start pyroprof; systemd-run -u busy -p CPUQuota=20% md5sum /dev/zero
        until grep -q '"busy"' received; do sleep 1; done
        idle; kill $server; until [ "$(backlog)" -ge 5 ]; do sleep 1; done
        pyroprof status; echo "module $(cat /sys/module/pyroprof/version)"
        {INSTALL[kind].format(VERSION)}
        cmp config.yaml /etc/pyroprof/pyroprof.yaml; test ! -e /var/lib/dkms/pyroprof/{RELEASED}
        pyroprof status; echo "module $(cat /sys/module/pyroprof/version), backlog $(backlog)"
        sleep 12; systemctl stop busy; serve; sleep 12; idle; pyroprof doctor
        systemctl stop pyroprof; cp -r /var/lib/pyroprof/spool .""",
        timeout=2400,
    )
    before, after = shown.split(f"module {RELEASED}\n")
    assert f"pyroprof {RELEASED}, " in before and "Source:   module" in before
    assert f"pyroprof {VERSION}, " in after and "Source:   module" in after
    backlog = int(after.split(f"module {VERSION}, backlog ")[1].split()[0])
    assert backlog >= 5

    disk.get("spool", "received")
    profiles = stored(directory / "spool")
    assert {profile.comments[0].split(",")[0] for profile in profiles} == {
        f"pyroprof {version}" for version in (RELEASED, VERSION)
    }
    expected, arrived = Counter(), Counter()
    for profile in profiles:
        for sample in profile.samples:
            if sample.labels["service_name"] == "busy":
                expected[profile.start_ns // MS] += sample.ns / profile.period
    for profile in map(json.loads, (directory / "received").read_text().splitlines()):
        if profile["resource"]["service.name"] == "busy":
            assert profile["resource"]["kept"] == "yes-indeed"
            arrived[profile["time"] // MS] += sum(one["values"][0] for one in profile["samples"])
    record_property("backlog, intervals, samples", [backlog, len(expected), arrived.total()])
    assert arrived.keys() == expected.keys() and len(expected) > backlog
    assert dict(arrived) == pytest.approx(dict(expected), abs=1)


def test_released_program_works_with_this_module(vm, released):
    def record(options, command):
        old = f"{released}/pyroprof record --source module -F 499 -o out.pb.gz"
        result = vm.run(f"{old} {options} -- {command}")
        assert f"pyroprof {RELEASED}, module source" in vm.load().comments[0]
        return vm.load(), result.out

    vm.build("heap", "heap.c", "-pthread")
    profile, _ = record("-t heap -F 4999", "./heap leak 12000")
    leaked = sum(sample.values["inuse_space"] for sample in under(profile, "leak"))
    assert leaked == pytest.approx(12000 * 1000, rel=0.1)
    profile, _ = record("-t block", "sleep 2")
    assert sum(one.values["delay"] for one in profile.samples) == pytest.approx(2e9, rel=0.1)
    profile, _ = record("", f"/usr/bin/python3 {WORKLOADS}/mixed.py 5")
    assert under(profile, "fibonacci")

    vm.build("timed", "timed.c")
    used = vm.run(f"""{released}/pyroprof daemon --source module -F 499 --interval 2s \\
            --state-dir state 2>log & daemon=$!
        await ls state/spool/*.pb.gz; await-helpers $daemon
        ./timed shares 5000; kill $daemon; wait $daemon""").out
    profiles = stored(vm.directory / "state/spool")
    total = sum(ms(of(profile, "timed")) for profile in profiles)
    assert total == pytest.approx(json.loads(used)["self"], rel=0.05)
    assert sum(ms(under(one, "sixty")) for one in profiles) / total == pytest.approx(0.6, abs=0.03)
