# SPDX-License-Identifier: Apache-2.0
"""OTLP, as the OpenTelemetry Collector's own receiver decodes it."""

import gzip
import os
import socket
import time
from collections import Counter

import goservice
import pprof
import pytest
from daemons import IN_GUEST, make_profile, stored, upload
from scripts import SCRIPTS
from servers import Receiver
from stacks import KERNEL

PROTOCOLS = ["grpc", "http/protobuf"]
Response = pprof.message_class({"R": "partial:P", "P": "rejected message:string"}, "R")
FRAME_TYPES = {KERNEL: "kernel", "[python]": "cpython"}


def assert_same_profiles(received, originals):
    """Compares every frame, attribute and value. Values are rounded to whole periods."""
    ours, theirs, entries = Counter(), Counter(), Counter()
    for original in originals:
        for sample in original.samples:
            frames = tuple(
                (f.name, f.file, f.line, f.address, f.mapping, f.build_id or None)
                + (FRAME_TYPES.get(f.mapping, "native") if f.mapping else None,)
                for f in reversed(sample.frames)
            )
            labels = tuple(map(sample.labels.get, ["service_name", "host", "source", "comm"]))
            ours[labels, frames] += sample.ns / original.period
            entries[labels, frames] += 1
    for profile in received:
        assert profile["type"] == ["samples", "count"]
        assert profile["period_type"] == ["cpu", "nanoseconds"]
        assert any(
            0 <= profile["time"] - original.start_ns <= len(original.samples)
            and (profile["period"], profile["duration"]) == (original.period, original.duration_ns)
            for original in originals
        )
        resource = tuple(
            map(profile["resource"].get, ["service.name", "host.name", "pyroprof.source"])
        )
        for sample in profile["samples"]:
            frames = tuple(
                (f["name"], f["file"], f["line"], f["address"], f["mapping"])
                + (f["mapping_attributes"].get("process.executable.build_id.gnu"),)
                + (f["attributes"].get("profile.frame.type"),)
                for f in sample["frames"]
            )
            names = sample["attributes"]
            labels = (*resource, names.get("process.title", names.get("process.executable.name")))
            (value,) = sample["values"]
            theirs[labels, frames] += value
    assert theirs.keys() <= ours.keys() and theirs.total() > 100
    assert all(abs(ours[key] - theirs[key]) < entries[key] for key in ours)
    assert theirs.total() == pytest.approx(ours.total(), abs=len(received) / 2 + 1)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_receiver_decodes_what_was_recorded(native, receiver, protocol):
    profile = native.record(native.build("frames", "frames.c", "-g") + " syscall 600")
    upload(native, f"{receiver.flags(protocol)} --label deployment.environment.name=qa out.pb.gz")
    assert_same_profiles(receiver.profiles(), [profile])
    assert receiver.profiles()[0]["resource"] == {
        "service.name": "frames",
        "host.name": socket.gethostname(),
        "pyroprof.source": "perf",
        "deployment.environment.name": "qa",
    }


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_receiver_decodes_what_the_daemon_took_from_the_module(
    vm, guest, receiver_program, protocol
):
    vm.build("timed", "timed.c")
    port = {protocol.partition("/")[0]: guest.port_out}
    with Receiver(receiver_program, vm.directory, **port) as receiver:
        flags = receiver.flags(protocol, guest.HOST)
        vm.run(f"{IN_GUEST} start --interval 2s {flags}; ./timed shares 2000; stop")
    assert_same_profiles(receiver.profiles(), stored(vm.directory / "state/spool"))
    assert {profile["resource"]["pyroprof.source"] for profile in receiver.profiles()} == {"module"}


def test_other_types_are_a_profile_each(native, receiver):
    types = [("alloc_objects", "count"), ("alloc_space", "bytes")]
    pprof.Builder(types, period=512).add(["a"], 3, 4096).write(native.directory / "a.pb.gz")
    upload(native, f"{receiver.flags('grpc')} a.pb.gz")
    assert [(tuple(p["type"]), p["samples"][0]["values"]) for p in receiver.profiles()] == [
        (types[0], [3]),
        (types[1], [4096]),
    ]


def test_message_over_grpcs_limit_is_split(native, receiver):
    builder = pprof.Builder()
    for number in range(3000):
        builder.add([f"{number:02000}"], 1, 10**7)
    builder.write(native.directory / "a.pb.gz")
    (native.directory / "config.yaml").write_text("sinks: [{type: otlp, max_request_size: 64M}]")
    upload(native, f"-c config.yaml {receiver.flags('grpc')} a.pb.gz")
    sizes = [len(profile["samples"]) for profile in receiver.profiles()]
    assert sum(sizes) == 3000 and len(sizes) > 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_receivers_delay_and_reason_are_heeded(native, receiver, protocol):
    make_profile(native.directory / "a.pb.gz")
    start = time.monotonic()
    upload(native, f"{receiver.flags(protocol)} --label fault=busy a.pb.gz")
    assert time.monotonic() - start >= 3 and len(receiver.profiles()) == 1
    refused = upload(native, f"{receiver.flags(protocol)} --label fault=invalid a.pb.gz", status=1)
    assert ": 100% wrong: é" in refused.err


@pytest.mark.parametrize("rejected", [0, 1])
def test_partial_success_is_told_and_not_retried(native, mock, rejected):
    body = Response(partial={"rejected": rejected, "message": "too old"}).SerializeToString()
    server = mock(
        lambda _: (200, body.decode("latin-1"), {"Content-Type": "application/x-protobuf"})
    )
    make_profile(native.directory / "a.pb.gz")
    assert "too old" in upload(native, f"--otlp {server.url} a.pb.gz", status=rejected).err
    assert len(server.requests) == 1


def test_environment_alone_makes_a_sink(native, receiver):
    pprof.Builder().add(["a"], 1, 10**7).add(["b"], 1, 10**7, service_name="own").write(
        native.directory / "a.pb.gz"
    )
    environment = f"""OTEL_EXPORTER_OTLP_ENDPOINT=127.0.0.1:{receiver.ports["grpc"]} \\
        OTEL_EXPORTER_OTLP_PROTOCOL=GRPC OTEL_EXPORTER_OTLP_INSECURE=True OTEL_SERVICE_NAME=rest \\
        OTEL_RESOURCE_ATTRIBUTES='k8s.cluster.name=a%2Cb, service.name=beaten'"""
    upload(native, "a.pb.gz", before=environment)
    assert [profile["resource"] for profile in receiver.profiles()] == [
        {"service.name": name, "k8s.cluster.name": "a,b"} for name in ("rest", "own")
    ]


def test_environment_sets_path_headers_and_compression(native, mock):
    server = mock()
    make_profile(native.directory / "a.pb.gz")
    otel = "OTEL_EXPORTER_OTLP_"
    upload(native, "a.pb.gz", before=f"{otel}ENDPOINT={server.url}/a {otel}HEADERS=k=v%20w,l=1=")
    whole = f"{otel}PROFILES_ENDPOINT={server.url}/b {otel}COMPRESSION=none"
    upload(native, "a.pb.gz", before=f"{otel}ENDPOINT={server.url} {whole}")
    first, second = server.requests
    assert (first.path, second.path) == ("/a/v1development/profiles", "/b")
    assert (first.headers["k"], first.headers["l"]) == ("v w", "1=")
    assert (
        first.headers["Content-Encoding"] == "gzip" and gzip.decompress(first.body) == second.body
    )
    smuggled = f"{otel}ENDPOINT={server.url} {otel}HEADERS=k=v%0D%0AX:1"
    assert f"{otel}HEADERS: k holds a line break" in upload(native, "a.pb.gz", 1, smuggled).err


@pytest.mark.full
@pytest.mark.parametrize("when", ["--", "-d 500ms -p"], ids=["started", "running"])
def test_executable_is_named_after_its_file_and_not_its_link(native, receiver, mock, when):
    native.build("a-name-of-over-fifteen-bytes", "named.c", "-z execstack")
    target = "./link 300" if when == "--" else "$!; kill $!"
    before = "" if when == "--" else "./link 60000 & until grep -q link /proc/$!/comm; do :; done;"
    native.run(f"ln -s a-name-* link; {before} {native.recorder(when)} {target}")
    server = mock()
    upload(native, f"{receiver.flags('grpc')} --pyroscope {server.url} out.pb.gz")
    names = {
        tuple(map(sample["attributes"].get, ["process.executable.name", "process.title"]))
        for profile in receiver.profiles()
        for sample in profile["samples"]
        if "hot" in [frame["name"] for frame in sample["frames"]]
    }
    assert names == {("a-name-of-over-fifteen-bytes", "link")}
    (request,) = server.requests
    assert {name for sample in request.profile.samples for name in sample.labels} == {"comm"}


@pytest.mark.full
def test_images_and_languages_are_spelt_as_the_conventions_have_them(native, receiver):
    digest = "sha256:" + "ab" * 32
    expected = {
        "registry:5000/cart": {"name": "registry:5000/cart"},
        "registry:5000/cart:1.2": {"name": "registry:5000/cart", "tags": ["1.2"]},
        f"cart:1@{digest}": {"name": "cart", "tags": ["1"], "repo_digests": [f"cart@{digest}"]},
    }
    goservice.build(native)
    native.record("sh -c 'for i in $(seq 20); do ./goservice nowhere; done 2>/dev/null; true'")
    for image in expected:
        labels = f"--label container_id=c --label image={image} --label given={image}"
        native.run("rm -rf state")
        upload(native, f"{receiver.flags('grpc')} {labels} out.pb.gz")
    profiles, prefix = receiver.profiles(), "container.image."
    assert expected == {
        resource["given"]: {k.removeprefix(prefix): v for k, v in resource.items() if prefix in k}
        for resource in (profile["resource"] for profile in profiles)
    }
    frames = [f for profile in profiles for one in profile["samples"] for f in one["frames"]]
    assert {
        f["attributes"]["profile.frame.type"] for f in frames if f["name"] == "runtime.main"
    } == {"go"}


@pytest.mark.full
def test_each_language_has_its_frame_type(vm, native, receiver):
    commands = {"php": "php %s.php", "perl": "perl %s.pl", "lua": "lua5.4 %s.lua"}
    commands |= {"luajit": "luajit %s.lua", "beam": "escript -c %s.escript"}
    script = "; ".join(command % (SCRIPTS / "depth") + " layers" for command in commands.values())
    vm.record(f"sh -c '{script}'", "-F 49 --no-lines")
    upload(native, f"{receiver.flags('grpc')} out.pb.gz")
    frames = [f for one in receiver.profiles() for each in one["samples"] for f in each["frames"]]
    found = {(f["mapping"], f["attributes"].get("profile.frame.type")) for f in frames}
    assert found >= {("[erlang]" if name == "beam" else f"[{name}]", name) for name in commands}


@pytest.mark.outside("OLD_PROTOBUF_C")
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_it_works_with_rhel_7s_protobuf_c(native, receiver, protocol):
    """In that protobuf-c, the functions that free a message crash on NULL."""
    make_profile(native.directory / "a.pb.gz")
    options = f"--otlp http://127.0.0.1:{receiver.ports[protocol]} a.pb.gz"
    options += " --otlp-protocol grpc" * (protocol == "grpc")
    upload(native, options, before=f"LD_PRELOAD={os.environ['OLD_PROTOBUF_C']}")
    assert receiver.output.read_text().count("function_00000002") == 1
