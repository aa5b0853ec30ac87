# SPDX-License-Identifier: Apache-2.0
"""What the Helm chart renders, as the daemon and a real API server read it."""

import base64
import json
import re

import pytest
import yaml
from cluster import BIN, CHART, Cluster, helm, install_programs
from daemons import make_profile
from machines import ROOT, VERSION
from manual import code_block, section

pytestmark = pytest.mark.full

PASSWORD = "p'a\"s$${S} {{ w }}: #ord\\"


@pytest.fixture
def render(native):
    def rendered(values, status=0):
        (native.directory / "values.json").write_text(json.dumps(values))
        result = helm(native, f"template pyroprof {CHART} -n pyroprof -f values.json", status)
        objects = filter(None, yaml.safe_load_all(result.out))
        return result.err if status else {(o["kind"], o["metadata"]["name"]): o for o in objects}

    install_programs()
    return rendered


def lay_out_as_the_pod(objects, directory, secrets):
    """Writes the config and the secrets that the daemon's container mounts, below `directory`."""
    own = objects.get(("Secret", "pyroprof"), {"data": {}})["data"]
    secrets = {**secrets, "pyroprof": {k: base64.b64decode(v).decode() for k, v in own.items()}}
    pod = objects["DaemonSet", "pyroprof"]["spec"]["template"]["spec"]
    places = {mount["name"]: mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]}
    for volume in (volume for volume in pod["volumes"] if "secret" in volume):
        place = directory / places[volume["name"]].lstrip("/")
        place.mkdir(parents=True)
        for item in volume["secret"]["items"]:
            (place / item["path"]).write_text(secrets[volume["secret"]["secretName"]][item["key"]])
    config = objects["ConfigMap", "pyroprof"]["data"]["pyroprof.yaml"]
    (directory / "run/pods").mkdir(parents=True)
    config = config.replace(" /run/", " run/").replace("/proc/1/root", "/")
    (directory / "config.yaml").write_text(config)
    return "NODE_NAME=node-1 POD_IP=127.0.0.1 METRICS_PORT=4041"


def test_secrets_reach_the_server_as_typed_and_stay_out_of_the_configmap(native, render, mock):
    server = mock()
    sink = {"url": server.url, "username": "123456", "password": PASSWORD}
    sink |= {
        "headers": {"X-Own": "inline-key", "X-Node": "${NODE_NAME}"},
        "labels": {"note": "a: b # c"},
    }
    sink |= {"header_files": {"X-API-KEY": {"secret": "keys", "key": "api"}}}
    objects = render({"sinks": {"pyroscope": sink}})
    assert not re.search("inline-key|#ord", str(objects))
    environment = lay_out_as_the_pod(objects, native.directory, {"keys": {"api": "mounted-key"}})
    make_profile(native.directory / "a.pb.gz")
    native.run(f"{environment} pyroprof upload --state-dir state -c config.yaml a.pb.gz")
    (request,) = server.accepted
    login = base64.b64decode(request.headers["Authorization"].split()[1]).decode()
    assert login == f"123456:{PASSWORD}" and request.labels["note"] == "a: b # c"
    assert request.headers["X-Node"] == "node-1"
    assert (request.headers["X-Own"], request.headers["X-API-KEY"]) == ("inline-key", "mounted-key")


@pytest.mark.manual
def test_manuals_values_give_a_valid_config(native, render):
    text = code_block(section("reference/kubernetes", "Values"), "yaml")
    secrets = {"grafana-cloud": {"token": "t"}}
    environment = lay_out_as_the_pod(render(yaml.safe_load(text)), native.directory, secrets)
    for address in "127.0.0.1", "::1":
        result = native.run(
            f"{environment} POD_IP={address} pyroprof daemon -c config.yaml --check"
        )
        assert result.out.count("sink ") == 2 and not result.err


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sink": {}}, "'sink' not allowed"),
        ({"config": {"frequncy": 9}}, "'frequncy' not allowed"),
        ({"config": {"profile_types": ["cpus"]}}, "/config/profile_types/0"),
        ({"config": {"relabel_configs": [{"sourceLabels": ["a"]}]}}, "'sourceLabels' not allowed"),
        ({"sinks": {"pyroscope": {"url": "pyroscope:4040"}}}, "/sinks/pyroscope/url"),
        ({"sinks": {"otlp": {"url": "http://a", "password": 12345678}}}, "want string"),
        ({"sinks": {"otlp": {"url": "http://a", "ca_file": "/ca.pem"}}}, "/sinks/otlp/ca_file"),
        ({"sinks": {"cloud": {"url": "http://a"}}}, "sinks.cloud has no type"),
        ({"sinks": {"otlp": {"protocol": "grpc"}}}, "sinks.otlp has no url"),
        ({"sinks": {"otlp": {"url": "http://me:pw@a"}}}, "sinks.otlp.url has credentials"),
        ({"sinks": {"otlp": {"url": "http://a/?key=k"}}}, "sinks.otlp.url has credentials"),
        ({"sinks": {"otlp": {"url": "http://a/?key=k&b=${B}"}}}, "sinks.otlp.url has credentials"),
        ({"sinks": {"otlp": {"url": "http://a", "proxy": "me:p/w@b"}}}, "otlp.proxy has credent"),
        ({"sinks": {"otlp": {"url": "http://a", "password": "x${POD_IP}"}}}, "mixes text with"),
        ({"config": {"debuginfod": {"urls": ["http://me:pw@a"]}}}, "debuginfod.urls has credent"),
        ({"config": {"scrape_configs": [{"url": "http://me:pw@a"}]}}, "scrape_configs has credent"),
        ({"config": {"listen": {"metrics_only": False}}}, "would serve profiles to any pod"),
        ({"config": {"relabel_configs": [{"action": "dorp"}]}}, "/relabel_configs/0/action"),
        ({"port": None}, "missing property 'port'"),
    ],
)
def test_bad_values_are_refused_by_name(render, values, message):
    assert message in render(values, status=1)


def test_schema_has_every_key_of_the_daemon():
    def keys(*files):
        text = "".join((ROOT / "daemon" / file).read_text() for file in files)
        return set(re.findall(r'KEY\("(\w+)"', text))

    schema = (CHART / "values.schema.json").read_text()
    sinks = [f"sink/{path.name}" for path in ROOT.glob("daemon/sink/*.c")]
    missing = {key for key in keys("config/keys.c", *sinks) if f'"{key}"' not in schema}
    set_by_the_chart = {"address", "node_name", "pods_dir", "root", "state_dir"}
    assert missing == set_by_the_chart | {"types", "godeltaprof"}  # scrape_configs is not checked


def test_only_a_change_that_needs_it_replaces_the_pod(render):
    def pod(values):
        return render(values)["DaemonSet", "pyroprof"]["spec"]["template"]

    sink = {"url": "http://a"}
    assert pod({}) == pod({"config": {"frequency": 19}, "sinks": {"otlp": sink}})
    assert pod({}) != pod({"config": {"debug_dirs": ["/proc/1/root/debug"]}})
    assert pod({}) != pod({"sinks": {"otlp": {**sink, "bearer_token": "t"}}})


def test_removed_defaults_and_a_digest_leave_the_pod_safe_and_able_to_start(render):
    values = {"config": {"listen": None}, "podLabels": None, "image": {"tag": "1@sha256:0a"}}
    objects = render({**values, "sinks": {"otlp": {"url": "http://me:${PW}@a/?key=${KEY}"}}})
    config = yaml.safe_load(objects["ConfigMap", "pyroprof"]["data"]["pyroprof.yaml"])
    assert config["listen"]["metrics_only"] is True
    (init,) = objects["DaemonSet", "pyroprof"]["spec"]["template"]["spec"]["initContainers"]
    assert init["image"] == "localhost/pyroprof-module:1"


def test_manifest_is_what_the_chart_generates(native):
    install_programs()
    native.run(f"make -s -C {ROOT} manifest HELM={BIN}/helm MANIFEST=$PWD/manifest.yaml")
    native.run(f"diff manifest.yaml {ROOT}/packaging/kubernetes/pyroprof.yaml")
    assert f"localhost/pyroprof:{VERSION}" in (native.directory / "manifest.yaml").read_text()
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["version"] == VERSION
    helm(native, f"lint --strict {CHART}")


def test_api_server_takes_every_option_and_the_manifest_over_the_released_one(native, render):
    manifest = "packaging/kubernetes/pyroprof.yaml"
    native.run(f"git -C {ROOT} show 9c9fcf6:{manifest} >released.yaml")
    everything = {
        "imagePullSecrets": [{"name": "registry"}],
        "sinks": {"otlp": {"url": "${URL}", "bearer_token": "t"}},
        "config": {"debug_dirs": ["/a"], "listen": {"bearer_token": "t", "metrics_only": False}},
        "module": {"prebuiltVolume": {"hostPath": {"path": "/m"}}, "parameters": {"a": 10**8}},
        "env": [{"name": "URL", "value": "http://a"}],
        "resources": {"limits": {"memory": "1Gi"}},
        "nodeSelector": {"pool": "web"},
        "maxUnavailable": 2,
        "podLabels": {"team": "a"},
        "dashboard": {"enabled": True},
    }
    nothing = {part: {"enabled": False} for part in ("module", "sidecar")}
    nothing |= {"priorityClass": {"create": False}, "affinity": None, "tolerations": []}
    with Cluster(native) as cluster:
        cluster.kubectl("apply -f released.yaml")
        assert "daemonset.apps/pyroprof configured" in cluster.kubectl(
            f"apply -f {ROOT}/{manifest}"
        )
        for name, values in ("everything", everything), ("nothing", nothing):
            objects = {"apiVersion": "v1", "kind": "List", "items": [*render(values).values()]}
            (native.directory / f"{name}.json").write_text(json.dumps(objects))
            cluster.kubectl(f"apply --validate=strict -f {name}.json")
    assert '"a=100000000"' in (native.directory / "everything.json").read_text()


def test_monitoring_objects_select_the_pod_and_hold_the_files(render):
    enabled = {part: {"enabled": True} for part in ("podMonitor", "alerts", "dashboard")}
    objects = render({**enabled, "config": {"listen": {"bearer_token": "t"}}})
    pod = objects["DaemonSet", "pyroprof"]["spec"]["template"]
    monitor = objects["PodMonitor", "pyroprof"]["spec"]
    (endpoint,) = monitor["podMetricsEndpoints"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert endpoint["port"] == pod["spec"]["containers"][0]["ports"][0]["name"]
    token = endpoint["authorization"]["credentials"]
    assert base64.b64decode(objects["Secret", token["name"]]["data"][token["key"]]) == b"t"
    rules = yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())
    assert objects["PrometheusRule", "pyroprof"]["spec"] == rules
    dashboard = objects["ConfigMap", "pyroprof-dashboard"]["data"]["pyroprof.json"]
    assert dashboard == (CHART / "monitoring/dashboard.json").read_text()
