# SPDX-License-Identifier: Apache-2.0
"""An appliance's two stripped releases, profiled a week ago, and their debug files."""

from daemons import IN_GUEST


def record_two_releases(vm):
    """Leaves carried/v1, carried/v2 and debug/. v2 runs for less time, with a slower parse."""
    for name, parse_ms in ("v1", 10), ("v2", 60):
        vm.build(name, "appliance.c", f"-g -DPARSE_MS={parse_ms}")
        vm.here(f"mkdir -p debug; objcopy --only-keep-debug {name} debug/{name}; strip {name}")
    vm.run(f"""{IN_GUEST}
        date -s '-7 days'; trap "date -s '+7 days'" EXIT
        for run in 'v1 6' 'v2 3'; do
            set -- $run; rm -rf state; cp $1 /tmp/appliance
            /tmp/appliance 600000 & work=$!
            start --interval 1s --dir carried/$1; sleep 1; rm carried/$1/*.pb.gz
            sleep $2; stop; kill $work; wait $work || true
        done""")
