# SPDX-License-Identifier: Apache-2.0
"""Labels that programs put on their own work, with the module."""

from collections import Counter

import pprof
import pytest
from daemons import IN_GUEST, stored, upload
from grafana import CPU, pyroscope
from languages import GOS, from_conda, record_service
from machines import ROOT, WORKLOADS
from servers import Receiver
from stacks import ms, under

SOURCES = WORKLOADS / "labelled"
MAIN = f"{SOURCES}/main.c"
TRACES = {"order": "ab" + "0" * 29 + "1", "search": "ab" + "0" * 29 + "2"}
SPANS = {"order": "cd00000000000001", "search": "cd00000000000002"}

Context = pprof.message_class(
    {
        "Context": "resource:Resource attributes:*Pair",
        "Resource": "attributes:*Pair",
        "Pair": "key:string value:Value",
        "Value": "text:string flag:bool number real:double array:Array",
        "Array": "values:*Value",
    },
    "Context",
)


def build_c(vm, flags="", compiler="gcc"):
    return vm.build("main", "labelled/own.c", f"{MAIN} {flags}", compiler) + " %d"


def build_library(vm, flags, compiler="gcc", source="own.c"):
    """The library's name makes the profiler read it at once, before any stack has led to it."""
    vm.build("libotel.so", f"labelled/{source}", f"-shared -fPIC {flags}", compiler)
    return vm.build("main", "labelled/main.c", "", compiler) + " %d ./libotel.so"


def build_go(vm, go="go", flags="", cgo=0):
    settings = f"CGO_ENABLED={cgo} CC=gcc GOTOOLCHAIN=local GOENV=off GOFLAGS="
    vm.here(f"cp {SOURCES}/main.go .; {settings} {go} build {flags} -o main main.go")
    return "./main %d"


def build_python(vm, python="/usr/bin/python3"):
    vm.here(f"""cp -r {ROOT}/labels/python package; /usr/bin/python3 -m venv tools
        tools/bin/pip install -q --target site ./package""")
    return f"PYTHONPATH=site {python} {SOURCES}/main.py %d"


def build_rust(vm):
    vm.here(f"""rustc -O --edition 2021 --crate-type rlib --crate-name pyroprof_labels \\
            {ROOT}/labels/rust/src/lib.rs
        rustc -O --edition 2021 -C lto -C strip=symbols --extern pyroprof_labels -L . \\
            {SOURCES}/main.rs""")
    return "./main %d"


def build_others(vm, flags=""):
    context = Context()
    context.resource.attributes.add(key="service.version").value.text = "1.2"
    context.attributes.add(key="threadlocal.schema_version").value.text = "tlsdesc_v1_dev"
    names = context.attributes.add(key="threadlocal.attribute_key_map").value.array.values
    for name in ("unused", "controller"):
        names.add(text=name)
    (vm.directory / "context.pb").write_bytes(context.SerializeToString())
    return build_library(vm, flags, source="others.c")


def record_shares(vm, command, record_property):
    profile = record_service(vm, command % 3000, "--no-lines")
    times = Counter()
    for sample in profile.samples:
        label = sample.labels.get("controller")
        times[label] += ms([sample])
        functions = {name.removeprefix("main.") for name in sample.names}
        assert functions & {"order", "search", "idle"} <= {label or "idle"}, sample.labels
    share = times["order"] / (times["order"] + times["search"])
    record_property("order", f"{share:.1%}")
    assert share == pytest.approx(0.7, abs=0.03)
    assert times["order"] == pytest.approx(2100, rel=0.15) and times[None] > 1200
    return profile


LANGUAGES = {"c": build_c, "go": build_go, "python": build_python, "rust": build_rust}
MARKS = {"c": pytest.mark.core, "go": pytest.mark.core, "python": (), "rust": pytest.mark.x86}


@pytest.mark.parametrize("language", [pytest.param(one, marks=MARKS[one]) for one in LANGUAGES])
def test_two_labels_have_their_shares(vm, language, record_property):
    profile = record_shares(vm, LANGUAGES[language](vm), record_property)
    for sample in under(profile, "order") if language == "c" else ():
        assert sample.labels["http_route"] == "/a\ufffd"
        assert "impostor" not in sample.labels.values()


LINKINGS = {
    "static": lambda vm: build_c(vm, f"-static -s -w -include {ROOT}/labels/c/pyroprof_labels.h"),
    "dynamic": lambda vm: build_library(vm, ""),
    "descriptor": lambda vm: build_library(vm, "-mtls-dialect=gnu2"),
    "initial-exec": lambda vm: build_library(vm, "-ftls-model=initial-exec"),
    "musl": lambda vm: build_library(vm, "", "musl-gcc"),
    "musl-descriptor": lambda vm: build_library(vm, "-mtls-dialect=gnu2", "musl-gcc"),
    "cgo": lambda vm: build_go(vm, flags="-buildmode=pie -ldflags='-s -linkmode external'", cgo=1),
}


@pytest.mark.full
@pytest.mark.parametrize("linking", LINKINGS)
def test_labels_are_found_however_they_are_linked(vm, linking, record_property):
    record_shares(vm, LINKINGS[linking](vm), record_property)


@pytest.mark.full
@pytest.mark.parametrize(
    ("language", "version"),
    [("go", GOS[0]), ("go", "1.23"), ("go", "1.24")]
    + [("python", version) for version in ("3.7", "3.14t", "3.15")],
)
def test_labels_are_found_in_old_and_new_runtimes(vm, language, version, record_property):
    record_shares(vm, LANGUAGES[language](vm, from_conda(language, version)), record_property)


@pytest.mark.core
def test_opentelemetry_context_gives_labels_and_links(
    vm, native, receiver_program, record_property
):
    descriptors = "" if vm.toolchain.prefix else "-mtls-dialect=gnu2"
    profile = record_shares(vm, build_others(vm, descriptors), record_property)
    for name in TRACES:
        for sample in under(profile, name):
            found = [sample.labels.get(key) for key in ("trace_id", "span_id", "tenant")]
            assert found == [TRACES[name], SPANS[name], "acme"]
            assert sample.labels["service_version"] == "1.2"
    with Receiver(receiver_program, native.directory) as receiver:
        upload(native, f"{receiver.flags('grpc')} out.pb.gz")
        links = {
            (one["resource"].get("controller"), *sample["link"])
            for one in receiver.profiles()
            for sample in one["samples"]
        }
    assert links == {(None, "", ""), *((name, TRACES[name], SPANS[name]) for name in TRACES)}


def test_header_suits_cplusplus_and_several_files(native):
    (native.directory / "other.cc").write_text(f'#include "{ROOT}/labels/c/pyroprof_labels.h"\n')
    flags = "-std=c++11 -Wall -Wextra -Werror -pedantic -shared -fPIC other.cc"
    native.build("both.so", "labelled/own.c", flags, "g++")
    assert native.run("nm both.so").out.count("pyroprof_this_thread") == 1


MANY = """
import itertools, time
from pyroprof_labels import tag_wrapper
for number in itertools.count():
    with tag_wrapper({"user": number, "span_id": f"{number + 1:016x}"}):
        sum(range(20000))
"""


def test_labels_with_many_values_stay_under_the_cap_on_series(vm):
    (vm.directory / "many.py").write_text(MANY)
    (vm.directory / "config.yaml").write_text("max_series: 80")
    result = vm.run(f"""{IN_GUEST} PYTHONPATH={ROOT}/labels/python /usr/bin/python3 many.py &
        start -c config.yaml --interval 2s -p $!; sleep 3; stop""")
    samples = [one for profile in stored(vm.directory / "state/spool") for one in profile.samples]
    assert 10 < len({sample.labels.get("user") for sample in samples}) <= 20
    assert len({sample.labels.get("span_id") for sample in samples}) > 100
    assert {sample.labels["service_name"] for sample in samples} == {
        samples[0].labels["service_name"]
    }
    assert result.err.count("lose their request labels") == 1


@pytest.mark.full
@pytest.mark.outside("PYROSCOPE_BIN")
def test_pyroscope_filters_by_label_and_by_span(vm, native, record_property):
    with pyroscope(vm.directory) as server:
        for name, build in {**LANGUAGES, "otel": build_others}.items():
            record_service(vm, build(vm) % 3000, "--no-lines")
            upload(native, f"--pyroscope {server.url} --label language={name} out.pb.gz")
            order, search = (
                server.totals(f'{{language="{name}", controller="{controller}"}}')["total"]
                for controller in ("order", "search")
            )
            record_property(name, f"{order / (order + search):.1%}")
            assert order / (order + search) == pytest.approx(0.7, abs=0.03)
        query = {"profileTypeID": CPU, "labelSelector": '{language="otel"}'}
        graph = server.ask("SelectMergeSpanProfile", **query, spanSelector=[SPANS["search"]])
        assert int(graph["flamegraph"]["total"]) == search
        assert not {"span_id", "trace_id"} & set(server.ask("LabelNames")["names"])
