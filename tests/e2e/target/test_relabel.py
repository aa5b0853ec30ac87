# SPDX-License-Identifier: Apache-2.0
"""What rules mean. The expected values are Prometheus's, by its documentation."""

import hashlib
import json
import os
from pathlib import Path

import pytest
from daemons import stored
from servers import wait_for

LABELS = "labels: {a: one, b: two, baz: baz, m_x: X, m_y: Y, lines.not: é}\nrelabel_configs:\n"


def target_of(daemon):
    command = "pyroprof status --targets --json --state-dir state"
    return wait_for(lambda: json.loads(daemon.shell.run(command).out))[0]


def start(daemons, rules, **environment):
    return daemons.start(config=LABELS + "".join(f"- {{{r}}}\n" for r in rules), **environment)


def test_rules_rewrite_labels(daemons):
    rewrites = {
        "source_labels: [a]": "one",
        "source_labels: [a, absent, b]": "one;;two",
        "source_labels: [a, b], separator: ''": "onetwo",
        "source_labels: [a, b], separator: ' / '": "one / two",
        "source_labels: [a], regex: n": None,
        "source_labels: [a], regex: 'o|x', replacement: hit": None,
        "source_labels: [a], regex: 'o|one', replacement: hit": "hit",
        "source_labels: [absent], regex: '', replacement: empty": "empty",
        "source_labels: [a], regex: '(o)(x)?(.*)', replacement: '${3}$2-$1$9'": "ne-o",
        "source_labels: [a], replacement: '$1x|${1}x|$$1|$'": "|onex|$1|$",
        "source_labels: [a], regex: '(?P<rest>.*)e', replacement: '${rest}.$rest'": "on.on",
        "source_labels: [a], regex: '${PATTERN}', replacement: '${PRICE}-${1}'": "$1-ne",
        "source_labels: [lines.not], regex: '.', replacement: char": "char",
        "source_labels: [lines.not, a], action: uppercase": "É;ONE",
        "source_labels: [m_x], action: lowercase": "x",
        "replacement: static": "static",
        "source_labels: [a, b], action: hashmod, modulus: 1000000007": str(
            int.from_bytes(hashlib.md5(b"one;two").digest()[8:], "big") % 1000000007
        ),
        "source_labels: [baz], action: hashmod, modulus: 1000": "976",
        r"source_labels: [a, b], separator: '-.', regex: '([\w-.]+)'": "one-.two",
        r"source_labels: [a, b], separator: '-', regex: '([[:alpha:]-_\d-z]+)'": "one-two",
        r"source_labels: [a], regex: '([]\w-.]+)\Q[\w-\E?'": None,
        r"source_labels: [a], regex: '[m-p]\w-?(.)'": "e",
        r"source_labels: [lines.not], regex: '(\p{Letter})\P{Lowercase_Letter}*'": "é",
        "source_labels: [b], regex: '(?P<n>o).*|t(?P<n>.*)', replacement: $n": "wo",
        "source_labels: [comm, thread_name]": "timed;timed",
        "source_labels: [__process_pid__]": "PID",
        "source_labels: [__meta_process_uid]": str(os.getuid()),
        "source_labels: [__meta_process_commandline]": "./timed duty 3000",
        "source_labels: [__meta_process_exe]": str(daemons.shell.directory / "timed"),
        "source_labels: [__meta_process_cwd]": str(daemons.shell.directory),
    }
    rules = [f"{rule}, target_label: r{number}" for number, rule in enumerate(rewrites)]
    rules += [
        "source_labels: [b], target_label: 'by_${1}', replacement: named",
        "action: labelmap, regex: 'm_(.+)', replacement: 'mapped_$1'",
        "action: labeldrop, regex: m_x|m",
        "target_label: b, replacement: ''",
        "target_label: __tmp, replacement: hidden",
    ]
    daemon = start(daemons, rules, PATTERN="o(.*)", PRICE="$1")
    daemon.wait_intervals(3)
    samples = [one for profile in stored(daemon.spool) for one in profile.samples]
    labels = next(one.labels for one in samples if "[lost]" not in one.names)
    for number, (rule, value) in enumerate(rewrites.items()):
        assert labels.get(f"r{number}") == (str(daemons.target) if value == "PID" else value), rule
    wanted = {"by_two": "named", "mapped_x": "X", "mapped_y": "Y", "m_y": "Y"}
    assert wanted.items() <= labels.items() and not {"m_x", "b"} & set(labels)
    assert not any(name.startswith("__") for name in labels)


def test_every_profile_keeps_its_service_host_and_source(daemons):
    labels = target_of(start(daemons, ["action: labelkeep, regex: a"]))["labels"]
    assert labels == {"a": "one", "service_name": "timed", "host": os.uname()[1], "source": "perf"}


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ("action: keep, source_labels: [a], regex: one", True),
        ("action: keep, source_labels: [a], regex: on", False),
        ("action: drop, source_labels: [a], regex: on", True),
        ("action: drop, source_labels: [comm], regex: timed", False),
        ("action: Drop, source_labels: [a, b], regex: 'one;.*'", False),
        ("action: keepequal, source_labels: [a], target_label: b", False),
        ("action: dropequal, source_labels: [a], target_label: b", True),
    ],
)
def test_rules_keep_and_drop(daemons, rule, kept):
    daemon = start(daemons, ["target_label: c, replacement: three", rule])
    dropped_by = target_of(daemon)["dropped_by"]
    daemon.stop()
    assert any(profile.samples for profile in stored(daemon.spool)) == kept
    assert dropped_by is None if kept else (dropped_by["rule"], dropped_by["line"]) == (2, 4)


def test_regex_that_backtracks_without_end_still_drops_and_gives_no_groups(daemons):
    rules = [
        f"target_label: a, replacement: {'x' * 200}yz",
        "target_label: b, source_labels: [a], regex: '(x+x+)+y|x+yz'",
        "action: drop, source_labels: [a], regex: '(x+x+)+y'",
        "action: drop, source_labels: [a], regex: '(x+x+)+y|x+yz'",
    ]
    daemon = start(daemons, rules)
    assert target_of(daemon)["dropped_by"]["rule"] == 4 and daemon.log.count("takes too long") == 1


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("regex: 'a)|(b', action: keep", "the regex is wrong at character 2"),
        (r"regex: '[\w-.]+)', action: keep", "the regex is wrong at character 8"),
        ("action: hash", "action takes replace, keep, drop"),
        ("action: hashmod, target_label: a", "needs a modulus"),
        ("modulus: 4, target_label: a", "no use for modulus"),
        ("source_label: [a]", "did you mean 'source_labels'"),
        ("source_labels: a, action: keep", "takes a list"),
        ("source_labels: ['a, b'], action: keep", "write a list as [a, b]"),
        ("source_labels: [a]", "needs a target_label"),
        ("target_label: 1-a", "no label name"),
        ("action: labeldrop, source_labels: [a]", "no use for source_labels"),
        ("target_label: a, replacement: '${UNSET_NAME}'", "UNSET_NAME is not set"),
        ("target_label: __frequency__, replacement: 500", "can only lower the rate"),
        ("target_label: __profile_types__, replacement: gpu", "not 'gpu'"),
    ],
)
def test_bad_rule_is_refused_with_its_line(native, rule, message):
    (native.directory / "config.yaml").write_text(f"{LABELS}- {{{rule}}}\n")
    errors = native.run("pyroprof daemon --check --state-dir state -c config.yaml", status=1).err
    assert "config.yaml, line 3: " in errors and message in errors


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ("source_labels: [servce_name]", "nothing sets the label servce_name"),
        ("source_labels: [__meta_kubernetes_service_name]", "nothing sets the label __meta_k"),
        ("source_labels: [__meta_kubernetes_pod_label_app]", "set kubernetes.pods_dir"),
        ("source_labels: [later]", "nothing sets the label later"),
        ("source_labels: [comm], regex: sh|password-manager", "cuts a name to 15 bytes"),
        ("source_labels: [__meta_process_cgroup_path], regex: '0::/a'", "remove 0::"),
        ("source_labels: [a, earlier, to_x, comm, pod, host, __meta_process_exe]", None),
    ],
)
def test_check_warns_of_a_rule_that_cannot_match(native, rule, warning):
    rules = ["target_label: earlier", "action: labelmap, regex: 'm_(.)', replacement: to_$1"]
    rules += [f"action: drop, {rule}", "target_label: later"]
    (native.directory / "config.yaml").write_text(LABELS + "".join(f"- {{{r}}}\n" for r in rules))
    errors = native.run("pyroprof daemon --check --state-dir state -c config.yaml").err
    assert "config.yaml, line 5: " in errors and warning in errors if warning else not errors


def names_under(daemons, program, rules, wanted):
    """The service, process and thread of each sample, once all the `wanted` processes have one."""

    def names():
        keys = ("service_name", "comm", "thread_name")
        samples = [sample for profile in stored(daemon.spool) for sample in profile.samples]
        return {tuple(map(one.labels.get, keys)) for one in samples if "comm" in one.labels}

    daemons.shell.build("renamer", "renamer.c", "-pthread")
    (daemons.shell.directory / "link").symlink_to("renamer")
    daemons.run_target(program)
    wait_for(lambda: Path(f"/proc/{daemons.target}/comm").read_text() == "MainThread\n")
    daemon = start(daemons, rules)
    # A child that exits while the daemon first reads /proc would have no program.
    wait_for(names)
    (daemons.shell.directory / "go").touch()
    wait_for(lambda: wanted <= {comm for _, comm, _ in names()})
    daemon.wait_intervals(2)
    return names()


@pytest.mark.parametrize("program", ["renamer", "link"])
def test_service_is_the_program_whatever_its_tasks_are_called(daemons, program):
    rules = ["target_label: c, replacement: three"]
    names = names_under(daemons, f"./{program}", rules, {"MainThread", "forker", "exe"})
    assert {service for service, comm, _ in names if comm != "exe"} == {program}
    assert {service for service, _, _ in names} == {program, "renamer"}


def test_rule_on_a_threads_name_drops_only_that_thread(daemons):
    rules = ["action: drop, source_labels: [thread_name], regex: forker"]
    names = names_under(daemons, "./renamer", rules, {"MainThread", "exe"})
    assert {thread for _, _, thread in names} == {"MainThread", "exe"}
