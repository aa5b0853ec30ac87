# SPDX-License-Identifier: Apache-2.0
"""An hour of churn in intervals of 1 s, as many as 15 hours have. SOAK_MINUTES shortens it.

Targets are remembered for 10 minutes, so memory is flat only in a run of 40 or more.
"""

import json
import os
import statistics
import time

import pytest
from daemons import IN_GUEST
from images import own_guest
from stacks import count, under

from kmod import build_clients

SECONDS = round(60 * float(os.environ.get("SOAK_MINUTES", "60")))

# Two bounded things still grow, by about 170 KiB in the last half hour: the spool's list of files,
# until spool.keep, and libdw's cache of the unwind entries that samples have hit.
GROWTH_KIB = 250

# Each round has a new mount, a new cgroup, and a file with a new build id. The unmount must work.
CHURN = """churn() {
    for ((round = 0; ; round++)); do
        group=/sys/fs/cgroup/docker-$(printf %064x $round).scope; home=/tmp/$round
        mkdir $group $home; mount -t tmpfs none $home
        sed "s/buildid0/$(printf %08x $round)/" app >$home/app; chmod +x $home/app
        (echo 0 >$group/cgroup.procs; for i in 1 2 3; do $home/app 300; done)
        for try in {1..50}; do ! umount $home 2>/dev/null || break; sleep 0.2; done
        rmdir $group $home; echo $round >rounds
    done
}"""


def resting_memory(rows):
    """The lower quartile, which an export in progress does not move: a slow leak shows here."""
    return statistics.quantiles(row[0] for row in rows)[0]


@pytest.mark.full
def test_memory_and_descriptors_stay_flat_and_every_sample_arrives(native, mock, record_property):
    def flap(_):
        """In every 40 s, the server fails for 8 s and is too slow for 8 s."""
        phase = time.monotonic() % 40 // 8
        time.sleep(3 * (phase == 4))
        return (503, "", {}) if phase >= 3 else None

    server = mock(flap)
    native.build("app", "named.c", f"-Wl,--build-id=0x{b'buildid0'.hex()}")
    with own_guest(native.directory, ports=[server.port]) as vm:
        build_clients(vm, "last_count")
        sink = {"type": "pyroscope", "url": f"http://{vm.guest.HOST}:{server.port}"}
        config = {
            "interval": "1s",
            "ring_size": "512K",
            "stack_size": "64K",
            "sinks": [sink | {"timeout": "2s"}],
        }
        (native.directory / "config").write_text(json.dumps(config))
        result = vm.run(
            f"""{IN_GUEST}{CHURN}; state_in_memory; mount -o remount,size=512M state
            start -c config; churn & churner=$!
            for ((SECONDS = 0; SECONDS < {SECONDS}; )); do
                sleep 5; kill -0 $churner
                echo $(awk '/^RssAnon/ {{ print $2 }}' /proc/$daemon/status) \\
                    $(ls /proc/$daemon/fd | wc -l) $(wc -l </proc/$daemon/maps)
            done >rows; cat rows
            kill $churner; kill -STOP $daemon; ./app 10000; kill -CONT $daemon; sleep 5
            ./last_count $daemon $(find /proc/$daemon/fd -lname /dev/pyroprof -printf %f -quit)
            until pyroprof status --state-dir state | grep -q 'backlog of 0'; do sleep 1; done
            stop""",
            timeout=SECONDS + 600,
        )
    *rows, (written, dropped) = [list(map(int, line.split())) for line in result.out.splitlines()]
    delivered = [request.profile for request in server.accepted]
    # A very late tick gives its own sample, and one more for the stall.
    lost, stalls = (
        sum(count(under(profile, marker)) for profile in delivered)
        for marker in ("[lost]", "[stalled]")
    )
    arrived = sum(count(profile.samples) for profile in delivered) - lost - stalls
    quarter = len(rows) // 4
    early, late = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (rows[quarter : 2 * quarter], rows[-quarter:])
    )
    rounds = int((native.directory / "rounds").read_text())
    record_property("figures", [rounds, early, late, written, dropped, arrived, lost, stalls])
    assert rounds > SECONDS / 10 and len(server.requests) > len(delivered)
    assert (arrived, lost) == (written, dropped) and dropped
    assert all(after <= 1.1 * before + 3 for before, after in zip(early, late, strict=True))
    growth = resting_memory(rows[-quarter:]) - resting_memory(rows[quarter : 2 * quarter])
    assert growth <= GROWTH_KIB
