# SPDX-License-Identifier: Apache-2.0
"""Labels and selection, with the module. test_runtimes.py has the real runtimes."""

import json
import os
from collections import Counter

import pytest
from daemons import IN_GUEST, stored
from nodes import BUNDLES, SECRET, Node, id_of, labels_of, uid_of
from stacks import is_whole, ms


@pytest.fixture
def node(vm):
    return Node(vm)


def hot(node):
    return [sample for sample in node.samples() if "hot" in sample.names]


def assert_labelled(node, expected, before=""):
    """`expected` has the labels by cgroup."""
    rule = "relabel_configs: [{source_labels: [__meta_process_cgroup_path], target_label: at}]"
    node.run(before + "\n".join(f"work '{cgroup}' 150" for cgroup in expected), rule)
    samples = hot(node)
    assert {sample.labels["at"] for sample in samples} == set(expected)
    for sample in samples:
        labels = labels_of(sample)
        assert expected[labels.pop("at")] == labels
    assert SECRET not in f"{node.targets()} {node.samples()}"


def container(name, **labels):
    usual = {"service_name": name, "container": name, "image": f"{name}:1"}
    return {**usual, "container_id": id_of(name), **labels}


def pod(name, namespace, inner, **labels):
    ids = {"container_id": id_of(name), "pod_uid": uid_of(name), "node": "pyroprof-guest"}
    names = {"service_name": inner, "container": inner, "pod": name, "namespace": namespace}
    return {**ids, **names, **labels}


@pytest.mark.every_kernel
def test_each_runtimes_files_give_its_labels(node):
    def podman(store, name):
        entry = {"id": id_of(name), "names": [name], "metadata": f'{{"image-name": "{name}:1"}}'}
        node.write(store, [{"id": id_of("other"), "names": ["other"]}, entry])
        return f"libpod-{id_of(name)}.scope"

    def in_pod(name, prefix=""):
        node.write(f"pods/{uid_of(name)}.json", {})
        return f"/kubepods/pod{uid_of(name)}/{prefix}{id_of(name)}"

    stores = "containers/storage/overlay-containers"
    node.write("etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n")
    node.write(f"{BUNDLES}/default/plain/config.json", {})
    node.write(f"var/log/containers/db-0_data_pg-main-{id_of('db-0')}.log", "")
    crio = {"pod.name": "ui-1", "pod.namespace": "web", "container.name": "ui"}
    crio = {"annotations": {f"io.kubernetes.{key}": value for key, value in crio.items()}}
    node.write(f"run/{stores}/{id_of('ui-1')}/userdata/config.json", crio)
    ecs = {"cluster": "prod", "container-name": "api", "task-definition-family": "shop"}
    ecs = {f"com.amazonaws.ecs.{key}": value for key, value in ecs.items()}
    rootless = podman(f"home/ann/.local/share/{stores}/containers.json", "own")
    expected = {
        "/system.slice/nginx.service": {"service_name": "nginx", "systemd_unit": "nginx.service"},
        "/system.slice/pg@16.service": {"service_name": "pg", "systemd_unit": "pg@16.service"},
        "/user.slice/session-3.scope": {"service_name": "app"},
        "/unheard-of/encoder/job-83719": {"service_name": "encoder"},
        "/lxc.payload.web1": {"service_name": "web1", "container": "web1"},
        f"/nomad.slice/{uid_of('a')}.api.scope": {"service_name": "api", "nomad_task": "api"},
        "/default/plain": {"service_name": "plain", "container": "plain", "container_id": "plain"},
        node.docker("cache"): container("cache"),
        node.docker("x-1", {"com.docker.compose.service": "x"}): container("x-1", service_name="x"),
        node.docker("ecs-1", ecs): container(
            "ecs-1", service_name="api", container="api", ecs_cluster="prod", ecs_task_family="shop"
        ),
        "/" + podman(f"var/lib/{stores}/volatile-containers.json", "job"): container("job"),
        f"/user.slice/user@1000.service/{rootless}": container("own"),
        node.pod("shop", "server", deployment_name="cart"): pod(
            "shop-server", "shop", "server", service_name="cart", deployment="cart"
        ),
        in_pod("db-0"): pod("db-0", "data", "pg-main"),
        in_pod("ui-1", "crio-"): pod("ui-1", "web", "ui"),
    }
    assert_labelled(node, expected, before="chown -R 1000 /tmp/node/home/ann\n")


def test_bad_metadata_costs_only_its_labels(node):
    def replace(name, make):
        path = node.docker_file(name)
        outside = path.rename(node.vm.directory / f"outside-{name}")
        make(path, outside)

    replace("link", lambda path, outside: path.symlink_to(outside))
    replace("zero", lambda path, _: path.symlink_to("/dev/zero"))
    replace("fifo", lambda path, _: os.mkfifo(path))
    replace("huge", lambda path, old: path.write_text(old.read_text() + " " * (9 << 20)))
    replace("cut", lambda path, old: path.write_text(old.read_text()[:-9]))
    replace("deep", lambda path, _: path.write_text("[" * 100_000))
    replace("odd", lambda path, _: path.write_text('{"Name": 7, "Config": [{"Labels": 1}]}'))
    folder = node.docker_file("folder").parent
    folder.symlink_to(folder.rename(node.vm.directory / "outside"))
    names = ["link", "zero", "fifo", "huge", "cut", "deep", "odd", "folder"]
    expected = {
        f"/docker/{id_of(name)}": {"service_name": "app", "container_id": id_of(name)}
        for name in names
    }
    expected[node.docker("long", {"com.docker.compose.service": "x" * 5000})] = container("long")
    text = {"com.docker.compose.service": 'a"\n{b}'}
    expected[node.docker("text", text)] = container("text", service_name='a"\n{b}')

    # A user's cgroup gets neither root's container of that id, nor a file that is not theirs.
    node.write("etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n")
    theirs = f"home/ann/.local/share/docker/containers/{id_of('long')}/config.v2.json"
    node.write(theirs, {"Name": "/roots"})
    borrowed = f"/user.slice/user@1000.service/docker-{id_of('long')}.scope"
    expected[borrowed] = {"service_name": "app", "container_id": id_of("long")}
    assert_labelled(node, expected)


RULES = """relabel_configs:
  - source_labels: [__meta_kubernetes_pod_phase]
    regex: Succeeded|Failed
    action: drop
  - source_labels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_container_name]
    separator: "@"
    regex: (.*)@(.*)
    replacement: ${1}/${2}
    target_label: service_name
  - source_labels: [service_name]
    regex: (ns1/.*)|(ns2/container-.*0)
    action: keep
"""


@pytest.mark.core
def test_rules_select_exactly_and_nothing_is_copied_for_the_rest(node, record_property):
    kept = ["ns1/web", "ns2/container-10"]
    others = ["ns2/container-11", "ns2/container-101", "xns1/web", "ns3/container-10"]
    cgroups = {name: node.pod(*name.split("/"), phase="Running") for name in kept + others}
    cgroups["finished"] = node.pod("ns1", "done", phase="Succeeded")
    cgroups["unit"] = "/system.slice/ns1.service"
    script = "\n".join(f"work {cgroups[name]} {1800 if name in kept else 600}" for name in cgroups)
    shown = node.run(f"{script}\npyroprof status --state-dir state --targets", RULES).out
    samples, targets = node.samples(), node.targets()
    assert {sample.labels["service_name"] for sample in samples} == set(kept)
    for name, cgroup in cgroups.items():
        target = targets[cgroup]
        record_property(name, target["module"])
        if name in kept:
            own = [one for one in samples if one.labels["service_name"] == name]
            assert 1710 < ms(own) < 2400 and ms(filter(is_whole, own)) > 1350
            assert target["module"]["copied"] > 240 and not target["dropped_by"]
        else:
            assert target["module"]["copied"] == 0 and target["module"]["skipped"] > 80
            assert target["dropped_by"]["rule"] == (1 if name == "finished" else 3)
    # In the root cgroup the service is the program's name, so only the daemon can apply the rule.
    assert targets["/"]["dropped_by"]["rule"] == 3 and targets["/"]["samples"] == 0
    assert "dropped by rule 1, on line 4 (drop Succeeded|Failed)" in shown


def test_pod_that_finishes_and_a_reload_change_what_is_copied(node):
    first, second = node.pod("ns1", "web", phase="Running"), node.pod("ns3", "db")
    script = f"""work {first} 500; work {second} 500
        sed -i s/Running/Failed/ /tmp/node/pods/*; sed -i 's,(ns1/,(ns./,' config.yaml
        kill -HUP $daemon; await 'grep reloaded log'
        await 'pyroprof status --state-dir state --targets | grep "dropped by rule 1"'
        work {first} 1000; work {second} 1000"""
    node.run(script, RULES)
    spent = Counter()
    for sample in hot(node):
        spent[sample.labels["service_name"]] += ms([sample])
    assert spent == pytest.approx({"ns1/web": 500, "ns3/db": 1000}, rel=0.2)
    assert (
        node.targets()[first]["module"]["copied"] < 150 < node.targets()[first]["module"]["skipped"]
    )


def test_rate_and_types_are_chosen_for_each_target(node):
    rules = """relabel_configs:
      - {source_labels: [service_name], regex: slow, target_label: __frequency__, replacement: 199}
      - {source_labels: [service_name], regex: none, target_label: __profile_types__,
         replacement: none}"""
    node.run("work /slow 3000; work /fast 1000; work /none 300", rules, "-F 597")
    slow, fast = ([s for s in hot(node) if s.labels["service_name"] == n] for n in ("slow", "fast"))
    assert ms(slow) == pytest.approx(3000, rel=0.15) and ms(fast) == pytest.approx(1000, rel=0.1)
    ticks = {path: Counter(target["module"]) for path, target in node.targets().items()}
    assert ticks["/slow"]["copied"] == pytest.approx(ticks["/slow"].total() / 3, rel=0.2)
    assert ticks["/none"]["copied"] == 0
    assert ms(slow) + ms(fast) == pytest.approx(ms(hot(node)))


def test_rule_on_a_process_leaves_its_neighbours_in_the_cgroup(node):
    rule = "relabel_configs: [{source_labels: [__meta_process_exe], regex: .*/twin, action: keep}]"
    script = "cp app /tmp/twin; work /both 300; work /both 300 /tmp/twin 600"
    node.run(script, rule)
    assert {sample.labels["comm"] for sample in hot(node)} == {"twin"}
    assert ms(hot(node)) == pytest.approx(600, rel=0.15)


@pytest.mark.parametrize("scopes", [100, pytest.param(1000, marks=pytest.mark.full)])
def test_series_stay_under_the_cap_and_removed_cgroups_are_let_go(node, scopes, record_property):
    node.vm.build("churn", "churn.c")
    dying = "$(awk '/nr_dying_descendants/ { print $2 }' /sys/fs/cgroup/cgroup.stat)"
    if "cgroup.stat" not in node.vm.run("ls /sys/fs/cgroup").out:
        dying = "$(awk '/^cpu\\t/ { print $3 }' /proc/cgroups)"
    script = f"""before={dying}; ./churn {scopes}; test {dying} -gt $before
        for i in $(seq 20); do [ {dying} -le $before ] || sleep 1; done; test {dying} -le $before"""
    config = f"max_series: {scopes}\nlisten: {{thread_names: true}}"
    result = node.run(script, config, "-F 499")
    samples, used = node.samples(), json.loads(result.out)
    series = {frozenset({**sample.labels, "pid": 0}.items()) for sample in samples}
    own = [sample for sample in samples if sample.labels.get("pid") == used["pid"]]
    record_property("series", f"{len(series)}, total {ms(own) / used['self'] - 1:+.1%}")
    assert scopes / 2 < len(series) <= scopes
    assert ms(own) == pytest.approx(used["self"], rel=0.05)
    assert any(sample.labels["service_name"] == "overflow" for sample in own)
    assert "raise max_series" in result.err


def test_daemon_in_a_pid_namespace_counts_only_its_own(vm):
    """The outer process has the same pid as an inner process."""
    for name in ("inner", "outer"):
        vm.build(name, "named.c", f"-DHOT=hot_{name}")
    (vm.directory / "inside").write_text(f"""{IN_GUEST} start --interval 2s -F 199
        echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid; ./inner 1500 & test $! = $1
        wait $!; stop""")
    result = vm.run("""mkdir -p /sys/fs/cgroup/outside.service
        echo 20000 >/proc/sys/kernel/ns_last_pid
        ./outer 600000 & echo $! | tee /sys/fs/cgroup/outside.service/cgroup.procs
        unshare --pid --fork --mount-proc bash -e inside $!""")
    samples = [one for profile in stored(vm.directory / "state/spool") for one in profile.samples]
    inner = [sample for sample in samples if sample.labels.get("pid") == int(result.out)]
    assert ms(s for s in inner if "hot_inner" in s.names) == pytest.approx(1500, rel=0.1)
    assert ms(inner) < 1800 and all(sample.labels["comm"] != "outer" for sample in inner)
    assert not {"outside", "kernel"} & {sample.labels["service_name"] for sample in samples}
    assert all("pid" in sample.labels for sample in samples if "comm" in sample.labels)
    assert "only its own processes are profiled" in result.err
    refused = vm.run("unshare --pid --fork pyroprof record -d 1", status=1)
    assert "another PID namespace" in refused.err


@pytest.mark.full
def test_our_own_threads_and_helpers_are_one_service(node):
    """A thread for each request, and a helper for each new file, come and go all the time."""
    options = "-F 999 --pyroscope http://127.0.0.1:1"
    node.run("for i in $(seq 20); do cp app /tmp/app$i; /tmp/app$i 300; done", options=options)
    ours = [one.labels for one in node.samples() if one.labels.get("comm", "").startswith("pyrop")]
    assert "pyroprof-helper" in {labels["comm"] for labels in ours}
    services = {sample.labels["service_name"] for sample in node.samples()}
    assert {name for name in services if name.startswith(("pyroprof", "exe"))} == {"pyroprof"}
