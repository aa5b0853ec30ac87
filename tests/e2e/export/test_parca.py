# SPDX-License-Identifier: Apache-2.0
"""Against a real Parca, from the path in PARCA_BIN, by what its query API returns."""

import base64
import json
import os
import re
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pprof
import pytest
import yaml
from daemons import IN_GUEST, make_profile, upload
from grafana import running
from machines import free_port
from manual import code_block, section
from servers import wait_for
from stacks import MS, in_order, under

pytestmark = [pytest.mark.full, pytest.mark.manual, pytest.mark.outside("PARCA_BIN")]


class Parca:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, route, fields=()):
        url = f"{self.url}/api/profiles/{route}?{urllib.parse.urlencode(fields)}"
        with urllib.request.urlopen(url, timeout=60) as response:
            return json.load(response)

    def is_ready(self):
        with suppress(OSError):
            return self.ask("types") is not None

    def merged(self, query):
        now, hour = datetime.now(UTC), timedelta(hours=1)
        span = {"merge.start": (now - hour).isoformat(), "merge.end": (now + hour).isoformat()}
        fields = {"mode": "MODE_MERGE", "report_type": "REPORT_TYPE_PPROF", "merge.query": query}
        return pprof.parse(base64.b64decode(self.ask("query", fields | span)["pprof"]))


@contextmanager
def parca(directory, config):
    bucket = {"type": "FILESYSTEM", "config": {"directory": "data"}}
    (directory / "parca.json").write_text(
        json.dumps({"object_storage": {"bucket": bucket}, **config})
    )
    port = free_port()
    flags = [f"--http-address=127.0.0.1:{port}", "--config-path=../parca.json"]
    flags += ["--debuginfod-upstream-servers=", "--profile-share-server=127.0.0.1:1"]
    with running([os.environ["PARCA_BIN"], *flags], directory / "parca"):
        server = Parca(port)
        wait_for(server.is_ready, 60)
        yield server


def total(samples):
    return sum(value for sample in samples for value in sample.values.values())


def test_manuals_config_gives_parca_the_shares_and_the_total(vm, guest, record_property):
    text = section("reference/daemon", "Pull endpoint").split("### Pulling with Parca")[1]
    config = code_block(text, "yaml")
    config = yaml.safe_load(config.replace("localhost:4041", f"127.0.0.1:{guest.port_in}"))
    query = re.search(r"`(process_cpu:\S+)`", text)[1] + '{service_name="timed"}'
    vm.build("timed", "timed.c")
    with parca(vm.directory, config) as server:
        result = vm.run(f"""{IN_GUEST}
            start -F 499 --interval 2s --listen {guest.ADDRESS}:{guest.port_in}
            ./timed shares 100 >/dev/null; sleep 40; ./timed shares 12000; sleep 14; stop""")
        profile = server.merged(query)
    whole, used = total(profile.samples), json.loads(result.out)["self"]
    shares = [100 * total(under(profile, name)) / whole for name in ("sixty", "thirty", "ten")]
    record_property("shares, and the error of the total", [shares, whole / MS / used - 1])
    assert shares == pytest.approx([60, 30, 10], abs=3)
    assert whole / MS == pytest.approx(used, rel=0.05)
    for sample in under(profile, "sixty"):
        assert sample.names[0] == "_start" and in_order(sample.names, "main", "sixty")


def test_parca_rejects_otlp_rather_than_store_wrong_names(native):
    """It looks a function up one index too low. Only its check of our first link keeps that out."""
    make_profile(native.directory / "a.pb.gz")
    with parca(native.directory, {}) as server:
        result = upload(native, f"--otlp {server.url} --otlp-protocol grpc a.pb.gz", status=1)
    assert "first link table entry must be nil" in result.err
