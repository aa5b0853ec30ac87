# SPDX-License-Identifier: Apache-2.0
"""Makes a daemon's history whose every second is known."""

import json
import os
import random
import time
from collections import Counter
from datetime import datetime

import pprof
import reports

START = 1_767_276_000  # 2026-01-01T14:00:00Z
BURST = START + 187  # 14:03:07
TICK = 10 * reports.MS
STEADY = {
    ("search", "main;serve;rank_results"): 40,
    ("gateway", "main;serve;route_request"): 10,
    ("mailer", "main;serve;render_message"): 3,
    ("billing", "main;serve;post_ledger"): 10,
}
PARSE = "billing", "main;serve;import_invoices;parse_invoice"


class History:
    """A daemon's directory, made from each second's ticks by service and stack."""

    def __init__(self, directory):
        self.directory, self.seconds = directory / "history", {}
        self.cache = directory / "cache/pyroprof"
        self.environment = {"XDG_CACHE_HOME": str(directory / "cache"), "TZ": "UTC"}
        self.environment |= {"LC_ALL": "C.UTF-8", "COLUMNS": "100"}
        self.random = random.Random(1)
        self.directory.mkdir()

    def steady(self, seconds, rates=None, start=START):
        """Each rate, in ticks a second, varies as much as a count of random events does."""
        for second in range(start, start + seconds):
            ticks = self.seconds.setdefault(second, Counter())
            for key, rate in (rates or STEADY).items():
                ticks[key] += max(0, round(self.random.gauss(rate, rate**0.5)))
        return self

    def burst(self, start=BURST, seconds=2, key=PARSE, ticks=100):
        for second in range(start, start + seconds):
            self.seconds[second][key] += ticks
        return self

    def path(self, start, length=15, kind=""):
        date = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start))
        return self.directory / f"{start:010}-{date}.000Z-{length}000ms{kind}.pb.gz"

    def write(self, timed=True, length=15):
        for start in sorted(self.seconds)[::length]:
            builder = pprof.Builder(time_nanos=start * 10**9, duration_nanos=length * 10**9)
            stacks = {}
            for second in range(start, start + length):
                for (service, stack), ticks in self.seconds[second].items():
                    labels = {"service_name": service, "comm": "app", "pid": len(service)}
                    labels |= {pprof.TIME_LABEL: second * 10**6 + 1} if timed else {}
                    if stack not in stacks:
                        stacks[stack] = [builder.location(name) for name in stack.split(";")]
                    builder.add(stacks[stack], ticks, ticks * TICK, **labels)
            builder.write(self.path(start, length))
        return self

    def total(self, service=None, seconds=None):
        ticks = sum((self.seconds[second] for second in seconds or self.seconds), Counter())
        return TICK * sum(count for key, count in ticks.items() if service in (None, key[0]))

    def run(self, *options, status=0, **environment):
        env = os.environ | self.environment | environment
        return reports.run(self.directory, "--timeline", *options, status=status, env=env)

    def text(self, *options, **environment):
        return self.run(*options, **environment).stdout

    def json(self, *options):
        return json.loads(self.text("--json", *options))

    def spikes(self, *options):
        return [describe(spike) for spike in self.json(*options)["spikes"]]


def unix(moment):
    return int(datetime.fromisoformat(moment).timestamp())


def describe(spike):
    group = ",".join(spike["labels"].values()) if spike["labels"] else None
    return unix(spike["start"]), spike["seconds"], group, spike["function"]["name"]
