# SPDX-License-Identifier: Apache-2.0
"""`pyroprof report`: reading and merging pprof files, and every format but the flame graph."""

import gzip
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pprof
import pytest
from machines import PYROPROF
from manual import section
from pprof import Builder
from reports import MS, folded, refusal, run

MIB = 1 << 20
NOBODY = 65534
BAD_NAME = b"a;b\nc\x1b[2J\xff<script>\xe2\x82"

GO_PROGRAM = """
package main

import ("os"; "runtime"; "runtime/pprof"; "sort"; "time")

var kept [][]int

func main() {
    cpu, _ := os.Create("cpu.pprof")
    pprof.StartCPUProfile(cpu)
    for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
        numbers := make([]int, 1<<16)
        for i := range numbers { numbers[i] = i * 7919 % 10007 }
        sort.Ints(numbers)
        kept = append(kept, numbers)
    }
    pprof.StopCPUProfile()
    runtime.GC()
    heap, _ := os.Create("heap.pprof")
    pprof.Lookup("allocs").WriteTo(heap, 0)
}
"""


def weights(lines):
    return {stack: int(value) for stack, value in (line.rsplit(" ", 1) for line in lines)}


def table(*args):
    """Returns the rows, each split into its columns."""
    lines = run(*args).stdout.splitlines()
    return [re.split(r" {2,}", line.strip()) for line in lines if re.match(r" *[\d.]+%", line)]


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.pb.gz"


@pytest.fixture
def server(source):
    profile = Builder(time_nanos=5000, duration_nanos=2000 * MS)
    read = profile.location("vfs_read", file="[kernel.kallsyms]")
    parse = profile.location("parse", "next_token")
    profile.add(["main", parse], 6, 600 * MS, comm="web", thread_name="worker", pid=10)
    profile.add(["main", "walk", "walk"], 3, 300 * MS, comm="web", thread_name="gc", pid=10)
    profile.add(["main", read], 1, 100 * MS, comm="db", thread_name="io", pid=11)
    profile.message.comment.append(profile.string("source: module"))
    return profile.write(source)


@pytest.fixture(scope="module")
def go_profiles(tmp_path_factory):
    directory = tmp_path_factory.mktemp("go")
    (directory / "main.go").write_text(GO_PROGRAM)
    subprocess.run(["go", "run", "main.go"], cwd=directory, check=True, timeout=300)
    return directory


def test_the_table_ranks_by_self_counts_recursion_once_and_marks_the_kernel(server):
    assert run(server).stdout.startswith("Total cpu: 1.00 s in 2.00 s\n")
    assert table(server, "--leaf") == [
        ["60.0%", "600.00 ms", "60.0%", "600.00 ms", "app", "next_token"],
        ["30.0%", "300.00 ms", "30.0%", "300.00 ms", "app", "walk"],
        ["10.0%", "100.00 ms", "10.0%", "100.00 ms", "[kernel]", "vfs_read"],
        ["0.0%", "0", "100.0%", "1.00 s", "app", "main"],
        ["0.0%", "0", "60.0%", "600.00 ms", "app", "parse"],
    ]


def test_the_table_takes_a_length_and_a_sample_type(server):
    assert table(server, "--top", 1, "--sample-type", "samples") == [
        ["60.0%", "6", "60.0%", "6", "app", "next_token"]
    ]
    assert "it has: samples/count, cpu/nanoseconds" in refusal(server, "--sample-type", "wall")


def test_folded_lines_are_sorted_periods_under_their_process(server):
    assert folded(server) == [
        "db;main;vfs_read 10",
        "web;main;parse;next_token 60",
        "web;main;walk;walk 30",
    ]


def test_folded_lines_can_show_threads_and_raw_counts(server):
    assert folded(server, "--threads", "--sample-type", "samples") == [
        "db;io;main;vfs_read 1",
        "web;gc;main;walk;walk 3",
        "web;worker;main;parse;next_token 6",
    ]


def test_a_kernel_threads_root_frame_stands_for_its_process(source):
    profile = Builder()
    work = profile.location("shrink_node", file="[kernel.kallsyms]")
    profile.add([profile.location("kswapd0", file=""), work], 1, 10 * MS, thread_name="kswapd0")
    assert folded(profile.write(source), "--threads") == ["kswapd0;shrink_node 1"]
    assert [row[-1] for row in table(source)] == ["shrink_node"]


def test_stacks_that_read_the_same_are_one_folded_line(source):
    profile = Builder()
    profile.add([profile.location("f", address=0x400010)], 1, 10 * MS, pid=1)
    profile.add([profile.location("f", file="/bin/other")], 1, 10 * MS, pid=2)
    assert folded(profile.write(source)) == ["f 2"]


@pytest.mark.parametrize("hz", [19, 99, 997])
def test_rounding_keeps_the_folded_total_and_each_share(source, hz):
    period, rng = 10**9 // hz, random.Random(hz)
    times = {f"f{i}": int(period * (rng.randint(1, 5) + 0.4)) for i in range(500)}
    profile = Builder(period=period)
    for name, ns in times.items():
        profile.add([name], 1, ns)
    found = weights(folded(profile.write(source)))
    assert sum(found.values()) == round(sum(times.values()) / period)
    assert all(abs(found[name] - ns / period) <= 1 for name, ns in times.items())


def test_stacks_shorter_than_a_period_stay_and_the_total_holds(source):
    profile = Builder().add(["a"], 1, 990 * MS)
    for i in range(10):
        profile.add([f"z{i}"], 1, 1 * MS)
    assert weights(folded(profile.write(source))) == {"a": 90} | {f"z{i}": 1 for i in range(10)}


def test_frames_without_names_get_placeholders(source):
    profile = Builder().add([], 1, 10 * MS)
    profile.add([profile.location(file="/lib/libfoo.so", address=0x400A30)], 1, 10 * MS)
    profile.add([profile.location("", file="", address=0xBEEF)], 1, 10 * MS)
    assert folded(profile.write(source)) == ["0xbeef 1", "[unknown] 1", "libfoo.so+0x1a30 1"]


def test_merging_adds_samples_and_keeps_labels_comments_and_time(server, tmp_path):
    later = Builder(time_nanos=9000, duration_nanos=500 * MS).add(["main", "idle"], 2, 20 * MS)
    later.write(tmp_path / "later.pb.gz")
    (tmp_path / "notes.txt").write_text("not a profile")
    run("-o", tmp_path / "sum.pprof", tmp_path, server)
    merged = pprof.load(tmp_path / "sum.pprof")
    assert (merged.total_count, merged.total_ns) == (22, 2020 * MS)
    assert (merged.start_ns, merged.duration_ns) == (5000, 4500 * MS)
    assert merged.comments == [
        "source: module",
        "covers 1970-01-01T00:00:00.000Z to 1970-01-01T00:00:02.000Z",
    ]
    assert len(merged.samples) == 4
    first = merged.samples[0]
    assert first.labels == {"comm": "web", "thread_name": "worker", "pid": 10}
    assert [(frame.name, frame.inlined) for frame in first.frames] == [
        ("main", False),
        ("parse", False),
        ("next_token", True),
    ]


def test_files_of_different_periods_merge_by_time(tmp_path):
    slow = Builder(period=50 * MS).add(["slow"], 20, 1000 * MS).write(tmp_path / "slow.pb.gz")
    fast = Builder(period=1 * MS).add(["fast"], 1000, 1000 * MS).write(tmp_path / "fast.pb.gz")
    assert folded(slow, fast) == folded(fast, slow) == ["fast 1000", "slow 1000"]
    assert "the shortest, 1000000 nanoseconds" in run(slow, fast).stderr


def test_files_of_different_types_are_not_merged(server, tmp_path):
    heap = Builder(types=[("space", "bytes")]).add(["f"], 64).write(tmp_path / "heap.pb.gz")
    message = refusal(server, heap)
    assert f"cannot merge {heap}: it has space/bytes" in message
    assert "cpu/nanoseconds" in message


@pytest.mark.parametrize(
    ("labels", "total"),
    [
        (["comm=web"], 90),
        (["pid=11"], 10),
        (["comm=web", "thread_name=gc"], 30),
        (["thread_name=io", "thread_name=gc"], 40),
    ],
)
def test_labels_select_samples(server, labels, total):
    lines = folded(server, *(f"--label={label}" for label in labels))
    assert sum(weights(lines).values()) == total


def test_a_label_that_selects_nothing_says_so(server):
    result = run(server, "--label", "comm=nobody")
    assert "no sample has those labels" in result.stderr
    assert "The profile has no samples." in result.stdout


def test_an_empty_profile_is_valid_in_each_format(source, tmp_path):
    assert folded(Builder().write(source)) == []
    run("-o", tmp_path / "out.pb.gz", source)
    assert pprof.load(tmp_path / "out.pb.gz").samples == []


def test_negative_values_are_left_out_with_a_warning(source):
    Builder().add(["up"], 1, 10 * MS).add(["down"], -1, -10 * MS).write(source)
    assert folded(source) == ["up 1"]
    assert "left out for a negative value: 1" in run(source).stderr


@pytest.mark.parametrize(("name", "default"), [("cpu", "cpu"), ("heap", "alloc_space")])
def test_profiles_from_go_keep_their_totals_and_default_type(go_profiles, name, default):
    original, copy = go_profiles / f"{name}.pprof", go_profiles / f"{name}.pb.gz"
    run("-o", copy, original)
    before, after = pprof.load(original), pprof.load(copy)
    assert before.total(default) > 0
    assert [after.total(t) for t, _ in after.types] == [before.total(t) for t, _ in before.types]
    assert run(copy).stdout.startswith(f"Total {default}: ")


def test_the_table_agrees_with_go_tool_pprof(go_profiles):
    path = go_profiles / "cpu.pprof"
    listing = pprof.go_tool_pprof(path, "-top", "-nodefraction=0", "-sample_index=samples")
    row = r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.+?)(?: \((?:partial-)?inline\))?$"
    rows = re.findall(row, listing, re.MULTILINE)
    ours = table(path, "--leaf", "--top", 10_000, "--sample-type", "samples")
    assert "main.main" in [name for *_, name in rows]
    assert sorted((row[1], row[3], row[5]) for row in ours) == sorted(rows)


def test_bad_text_stays_text_in_each_format(source, tmp_path):
    profile = Builder()
    profile.add([profile.location(BAD_NAME, file=BAD_NAME)], 1, 10 * MS, comm=BAD_NAME)
    shown = "a;b\ufffdc\ufffd[2J\ufffd<script>\ufffd"
    assert folded(profile.write(source)) == [";".join([shown.replace(";", ":")] * 2) + " 1"]
    assert table(source)[0][4:] == [shown, shown]
    assert run(source, "--title", "x\x1b\ny").stdout.startswith("x\ufffd\ufffdy\n")
    run("-o", tmp_path / "out.pb.gz", source)
    (sample,) = pprof.load(tmp_path / "out.pb.gz").samples
    assert sample.names == [sample.labels["comm"]] == [BAD_NAME.decode(errors="replace")]


def test_a_profile_need_not_be_gzipped(server):
    expected = folded(server)
    server.write_bytes(gzip.decompress(server.read_bytes()))
    assert folded(server) == expected


FOLDED = """main;Vec<T> as Drop;worker 7 5
#<Class:A>;load 2

# a comment
main;parse\t30
main;parse 3"""


@pytest.mark.parametrize(
    "saved",
    [
        FOLDED.encode(),
        gzip.compress(FOLDED.encode()),
        FOLDED.replace("\n", " \r\n").encode("utf-8-sig"),
    ],
    ids=["plain", "gzipped", "windows"],
)
def test_folded_stacks_are_an_input(tmp_path, saved):
    path = tmp_path / "perf.txt"
    path.write_bytes(saved)
    assert weights(folded(path, path)) == {
        "#<Class:A>;load": 4,
        "main;Vec<T> as Drop;worker 7": 10,
        "main;parse": 66,
    }
    assert table(path)[0] == ["82.5%", "33", "82.5%", "33", "-", "parse"]


def test_folded_stacks_compare_as_measured_and_their_difference_reads_back(tmp_path):
    (tmp_path / "a").write_text("main;work 10\nmain;gone 10\n")
    (tmp_path / "b").write_text("main;work 30\n")
    sides = ["--base", tmp_path / "a", tmp_path / "b"]
    expected = run(*sides).stdout
    assert "30, against 20 in the base (+50.0%)\nCompared as measured" in expected
    run(*sides, "-o", tmp_path / "change.folded")
    assert run(tmp_path / "change.folded").stdout == expected


def test_paths_may_start_with_a_tilde_and_extensions_be_in_capitals(server, tmp_path):
    home = {"env": {**os.environ, "HOME": str(tmp_path)}}
    run("--output=~/X.HTML", f"~/{server.name}", **home)
    assert (tmp_path / "X.HTML").read_text().startswith("<!DOCTYPE html>")
    run("-o", "~/X.PB.GZ", server, **home)
    assert "(+0.0%)" in run("--base=~/X.PB.GZ", server, **home).stdout


def test_help_and_version_are_commands_too(native):
    for command in "record", "report", "daemon", "status", "doctor", "upload", "symbolize", "view":
        assert native.run(f"pyroprof help {command}").out.startswith(f"Usage: pyroprof {command}")
    assert re.fullmatch(r"pyroprof \d+\.\d+\.\d+\n", native.run("pyroprof version").out)
    assert "unknown command 'helper'" in native.run("pyroprof help helper", status=2).err


BAD_BYTES = {
    "empty": (lambda good: b"", "it is empty"),
    "text": (lambda good: b"main;work 12\nsome words\n", "line 2 is not a folded stack"),
    "only comments": (lambda good: b"# nothing\n", "has no folded stacks"),
    "huge counts": (lambda good: b"a 9223372036854775807\nb 1\n", "overflow 64 bits at line 2"),
    "binary": (lambda good: b"\x7fELF\x02\x01\x01\x00", "not a pprof profile"),
    "cut gzip": (lambda good: good[:-12], "truncated"),
    "cut protobuf": (lambda good: gzip.decompress(good)[:-1], "only part of one"),
    "bad checksum": (lambda good: good[:-8] + bytes(4) + good[-4:], "corrupt"),
    "two in one": (lambda good: good + good, "not a valid pprof profile"),
    "gzip bomb": (lambda good: gzip.compress(bytes(16 * MIB)) * 4096, "limit of 128 MiB"),
    "message bomb": (lambda good: gzip.compress(b"\x12\x00" * MIB) * 60, "limit of 1024 MiB"),
}


@pytest.mark.parametrize("case", BAD_BYTES)
def test_a_file_that_is_no_profile_is_refused_with_the_cause(server, case):
    damage, cause = BAD_BYTES[case]
    server.write_bytes(damage(server.read_bytes()))
    message = refusal(server)
    assert f"cannot read {server}: " in message
    assert cause in message


def repeat_inlined_frames(message):
    message.location[0].line.extend([message.location[0].line[0]] * 20_000)
    message.sample[0].location_id.extend([message.location[0].id] * 20_000)


BAD_MESSAGES = {
    "string index is out of range": lambda m: setattr(m.function[0], "name", 10**6),
    "index is out of range": lambda m: setattr(m.sample[0].label[0], "str", -1),
    "does not start with an empty string": lambda m: m.string_table.insert(0, b"x"),
    "an id is 0": lambda m: setattr(m.mapping[0], "id", 0),
    "an id is used twice": lambda m: m.function.add(id=m.function[0].id),
    "missing function": lambda m: m.function.pop(),
    "missing location": lambda m: m.sample[0].location_id.append(5),
    "one value for each type": lambda m: m.sample[0].value.pop(),
    "negative": lambda m: setattr(m, "period", -1),
    "overflow": lambda m: m.sample.add(value=[2**62, 2**62]),
    "expand past the limit": repeat_inlined_frames,
}


@pytest.mark.parametrize("cause", BAD_MESSAGES)
def test_an_inconsistent_profile_is_refused_with_the_cause(source, cause):
    profile = Builder().add(["main"], 1, MS, comm="web")
    BAD_MESSAGES[cause](profile.message)
    assert cause in refusal(profile.write(source))


def test_damaged_profiles_never_crash_the_reader(server, tmp_path):
    good, rng, statuses = gzip.decompress(server.read_bytes()), random.Random(1), set()
    for attempt in range(200):
        damaged = bytearray(good)
        damaged[rng.randrange(len(good))] = rng.randrange(256)
        server.write_bytes(damaged)
        output = tmp_path / ("out.html", "out.folded", "out.pb.gz")[attempt % 3]
        command = [PYROPROF, "report", "-o", output, server]
        statuses.add(subprocess.run(command, capture_output=True, check=False).returncode)
    assert statuses == {0, 1}


def test_missing_inputs_are_named(tmp_path):
    assert f"{tmp_path}/gone: No such file" in refusal(tmp_path / "gone")
    assert f"{tmp_path} has no *.pb.gz files" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "at least one pprof file"),
        (["-o", "x.svg", "in"], ".pb.gz, .pprof, .folded, .html"),
        (["--label", "comm", "in"], "KEY=VALUE"),
        (["--top", "0", "in"], "whole number"),
        (["--normalize", "rate", "in"], "takes auto, none, time or total"),
        (["--normalize", "time", "in"], "so give --base"),
        (["--colour", "in"], "unknown option --colour"),
        (["in", "-o"], "-o needs a value"),
    ],
)
def test_bad_usage_exits_2(args, message, tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "pyroprof"))
    assert message in run(*args, status=2).stderr


@pytest.mark.manual
def test_help_and_the_docs_name_the_same_options():
    page = section("reference/commands", "`pyroprof report`")
    options = set(re.findall(r"--[a-z-]+", run("--help").stdout))
    assert options - {"--help"} == set(re.findall(r"--[a-z][a-z-]+", page))


def test_an_unwritable_output_is_found_before_any_input_is_read(tmp_path):
    (tmp_path / "dir.html").mkdir()
    assert "directory does not exist (create it" in refusal("-o", tmp_path / "no/x.html", "gone")
    assert "Is a directory (name a file" in refusal("-o", tmp_path / "dir.html", "gone")


@pytest.mark.parametrize("name", ["locked/new.html", "locked.html"])
def test_a_read_only_output_is_refused(name):
    user = {"user": NOBODY} if os.geteuid() == 0 else {}
    # pytest's own directories, and perhaps the binary's, are closed to other users.
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        Path(directory, "locked").mkdir(0o555)
        Path(directory, "locked.html").touch(0o444)
        program = shutil.copy(PYROPROF, directory)
        message = refusal("-o", name, "gone", program=program, cwd=directory, **user)
    assert f"cannot write {name}: Permission denied (choose" in message


@pytest.mark.parametrize("extension", ["pb.gz", "folded", "html"])
def test_a_full_disk_is_reported(server, tmp_path, extension):
    output = tmp_path / f"full.{extension}"
    output.symlink_to("/dev/full")
    assert "No space left on device (free some space" in refusal("-o", output, server)


def test_a_table_that_cannot_be_printed_is_a_failure(server):
    with open("/dev/full", "w") as full:
        assert "No space left on device" in refusal(server, stdout=full)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(server, tmp_path):
    def allow_only_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    output = tmp_path / "out.html"
    output.write_text("old")
    assert "File too large" in refusal("-o", output, server, preexec_fn=allow_only_small_files)
    assert output.read_text() == "old"
    assert set(tmp_path.iterdir()) == {server, output}


def test_replacing_a_file_keeps_its_mode_and_the_link_to_it(server, tmp_path):
    target = tmp_path / "private"
    target.touch(0o600)
    (tmp_path / "out.folded").symlink_to(target)
    assert folded(server) == target.read_text().splitlines() != []
    assert target.stat().st_mode & 0o777 == 0o600
