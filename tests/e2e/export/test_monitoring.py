# SPDX-License-Identifier: Apache-2.0
"""The alerts and the dashboard, under promtool and in a Prometheus that scrapes the daemon."""

import json
import re
import urllib.parse
import urllib.request
from contextlib import suppress

import pytest
import yaml
from cluster import CHART
from grafana import running
from images import BACKGROUND
from machines import free_port
from servers import wait_for
from zoo import from_debian

pytestmark = pytest.mark.full

ALERTS = CHART / "monitoring/alerts.yaml"
(GROUP,) = yaml.safe_load(ALERTS.read_text())["groups"]

# An hour of a host that is well, a minute at a time.
WELL = {
    'up{job="pyroprof"}': "1x60",
    "pyroprof_samples_total": "0+6000x60",
    'pyroprof_lost_samples_total{cause="ring_full"}': "0+20x60",
    'pyroprof_lost_samples_total{cause="stuck"}': "0+20x60",
    "pyroprof_dropped_intervals_total": "3x60",
    'pyroprof_sink_dropped_intervals_total{sink="a"}': "3x60",
    'pyroprof_sink_backlog_intervals{sink="a"}': "700-10x60",
    'pyroprof_sink_refused_requests_total{sink="a"}': "3x60",
    "pyroprof_spool_unwritten_intervals": "0x58 1 1",
    "pyroprof_config_failed_reloads_total": "3x60",
    'pyroprof_cpu_seconds_total{part="daemon"}': "0+7x60",
    'pyroprof_cpu_seconds_total{part="kernel"}': "0+7x60",
    "pyroprof_frequency_hertz": "49x60",
    "pyroprof_configured_frequency_hertz": "99x60",
}
FAULTS = [
    ("PyroprofDown", 'up{job="pyroprof"}', "1x40 0x19"),
    ("PyroprofWithoutModule", 'pyroprof_fallback_info{reason="no headers"}', "1x60"),
    ("PyroprofLosingSamples", 'pyroprof_lost_samples_total{cause="stuck"}', "0+50x60"),
    ("PyroprofDroppedProfiles", "pyroprof_dropped_intervals_total", "0x55 1x4"),
    ("PyroprofDroppedProfiles", 'pyroprof_sink_dropped_intervals_total{sink="a"}', "0x55 1x4"),
    ("PyroprofBacklog", 'pyroprof_sink_backlog_intervals{sink="a"}', "0x40 4+4x19"),
    ("PyroprofRefusedProfiles", 'pyroprof_sink_refused_requests_total{sink="a"}', "0x55 1x4"),
    ("PyroprofSpoolUnwritable", "pyroprof_spool_unwritten_intervals", "0x50 2x9"),
    ("PyroprofConfigRefused", "pyroprof_config_failed_reloads_total", "0x55 1x4"),
    ("PyroprofHighCost", 'pyroprof_cpu_seconds_total{part="kernel"}', "0+9x60"),
    ("PyroprofOverBudget", "pyroprof_frequency_hertz", "12x60"),
]


@pytest.fixture(scope="module")
def programs():
    return from_debian("prometheus") / "usr/bin"


def test_each_alert_fires_for_its_fault_alone(native, programs):
    def case(series, firing):
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "60m", "exp_samples": samples}],
        }

    assert {rule["alert"] for rule in GROUP["rules"]} == {name for name, _, _ in FAULTS}
    tests = [case(WELL, []), *(case({**WELL, key: bad}, [name]) for name, key, bad in FAULTS)]
    (native.directory / "t.json").write_text(
        json.dumps({"rule_files": [str(ALERTS)], "tests": tests})
    )
    native.run(f"{programs}/promtool check rules {ALERTS}; {programs}/promtool test rules t.json")


def test_every_query_has_data_from_a_real_daemon(vm, guest, programs):
    """The daemon starts on the module, and is then made to fall back, with an awkward reason."""

    def query(expression):
        form = urllib.parse.urlencode({"query": expression})
        with suppress(ConnectionError, urllib.error.URLError):
            with urllib.request.urlopen(f"http://{address}/api/v1/query?{form}") as response:
                return json.load(response)["data"]["result"]

    reason, address = 'no "headers" in C:\\ for é', f"127.0.0.1:{free_port()}"
    target = f"127.0.0.1:{guest.port_in}"
    job = {
        "job_name": "pyroprof",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [target]}],
    }
    (vm.directory / "prometheus.json").write_text(json.dumps({"scrape_configs": [job]}))
    (vm.directory / "reason").write_text(f"{reason}\n")
    panels = json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel.get("targets", [])
    ]
    start = f"""{BACKGROUND} background daemon pyroprof daemon --interval 1s \\
        --state-dir /tmp/watched --listen {guest.ADDRESS}:{guest.port_in}
        echo $! >pid; await grep -q sampling daemon.log"""
    stop = "kill $(cat pid); await '! kill -0 $(cat pid)'"
    flags = ["--config.file=../prometheus.json", f"--web.listen-address={address}"]
    with running(
        [programs / "prometheus", *flags, "--storage.tsdb.path=."], vm.directory / "server"
    ):
        try:
            vm.run(start)
            for expression in (one for one in queries if "fallback" not in one):
                assert wait_for(lambda expression=expression: query(expression), 60), expression
            assert query("pyroprof_fallback_info") == []
            named = set(re.findall(r"pyroprof_\w+", ALERTS.read_text())) - {
                "pyroprof_fallback_info"
            }
            assert all(map(query, named))

            vm.run(f"{stop}; rmmod pyroprof; install -D reason /run/pyroprof/module-error\n{start}")
            (series,) = wait_for(lambda: query(next(one for one in queries if "fallback" in one)))
            assert series["metric"]["reason"] == f"cannot open /dev/pyroprof: {reason}"
            vm.here(f"curl -s http://{target}/metrics | {programs}/promtool check metrics")
        finally:
            vm.run(f"{stop}; rm -rf /run/pyroprof /tmp/watched; modprobe pyroprof")
