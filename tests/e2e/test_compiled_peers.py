# SPDX-License-Identifier: Apache-2.0
"""Real programs, with the module, beside their runtimes' own profilers in the same run."""

import json
import re
import zipfile
from collections import Counter

import pytest
from compilers import build_java, is_named, managed
from languages import from_conda, record_service
from stacks import count, user_frames

pytestmark = [pytest.mark.full, pytest.mark.x86]

TOP = 15


def shares(stacks, part):
    """Of each name in `part` of a stack, which is root first."""
    found = Counter()
    for names, weight in stacks:
        found.update(dict.fromkeys(part(names), weight))
    total = sum(weight for _, weight in stacks)
    return Counter({name: weight / total for name, weight in found.items()})


def assert_agree(ours, theirs, record_property):
    assert sum(weight for _, weight in theirs) > 1000
    gaps = {}
    for kind, part in ("total", set), ("self", lambda names: names[-1:]):
        mine, other = shares(ours, part), shares(theirs, part)
        names = {name for table in (mine, other) for name, _ in table.most_common(TOP)}
        rows = sorted(((abs(mine[n] - other[n]), n) for n in names), reverse=True)
        listing = [f"{n} {mine[n]:.1%} against {other[n]:.1%}" for _, n in rows[:4]]
        shared = {n for n, _ in mine.most_common(10)} & {n for n, _ in other.most_common(10)}
        record_property(kind, f"{len(shared)} of the top 10; {listing}")
        gaps[kind] = rows[0]
    assert all(gap < 0.05 for gap, _ in gaps.values()), gaps


def note_wholeness(profile, record_property):
    own = [one for one in profile.samples if managed(one) or "[anonymous]" in one.names]
    whole = count(filter(is_named, own)) / count(own)
    record_property("whole", f"{whole:.2%} of {count(own)}")
    assert whole >= 0.98


def is_hidden(name):
    """The recorder leaves these out, or numbers them."""
    return re.search(r"\$\$Lambda|java.lang.invoke|jdk.jfr|Thread.runWith", name)


def compare_with_jfr(vm, java, profile, record_property):
    """It samples a thread only while that is in Java's own code."""
    printed = vm.here(
        f"{java.parent}/jfr print --stack-depth 2048 --events ExecutionSample out.jfr"
    )
    theirs = []
    for event in printed.split("stackTrace = [")[1:]:
        names = re.findall(r"^ +([^\s(]+)\(", event.partition("\n  ]")[0], re.MULTILINE)[::-1]
        theirs.append(([name for name in names if not is_hidden(name)], 1))
    ours = []
    for sample in filter(is_named, profile.samples):
        names = [
            frame.name for frame in managed(sample) if frame.file and not is_hidden(frame.name)
        ]
        if names and sample.frames[-1].mapping == "[java]" and user_frames(sample)[-1].line:
            ours.append((names, sample.ns))
    note_wholeness(profile, record_property)
    assert_agree(ours, theirs, record_property)


def recorder_flags(vm):
    (vm.directory / "only.jfc").write_text("""<configuration version="2.0">
        <event name="jdk.ExecutionSample"><setting name="enabled">true</setting>
        <setting name="period">10 ms</setting></event></configuration>""")
    return [
        "-XX:StartFlightRecording=settings=only.jfc,filename=out.jfr",
        "-XX:FlightRecorderOptions=stackdepth=2048",
        "-Xlog:jfr+startup=off",
    ]


def test_javac_agrees_with_jfr(vm, record_property):
    """It compiles itself."""
    java = from_conda("java", "21").resolve()
    with zipfile.ZipFile(java.parents[1] / "lib/src.zip") as sources:
        names = [name for name in sources.namelist() if re.match(r"jdk.compiler/com/.*java$", name)]
        sources.extractall(vm.directory, names)
    (vm.directory / "files").write_text("\n".join(names))
    flags = " ".join(f"-J{flag}" for flag in recorder_flags(vm))
    options = "-nowarn -proc:none --patch-module jdk.compiler=jdk.compiler -d /tmp/classes @files"
    profile = vm.record(f"{java}c {flags} {options}", "-F 99", timeout=900)
    compare_with_jfr(vm, java, profile, record_property)
    threads = {sample.labels["thread_name"] for sample in profile.samples}
    assert "C2 CompilerThre" in threads and threads & {"GC Thread#0", "VM Thread"}


def test_http_server_agrees_with_jfr(vm, record_property):
    java = from_conda("java", "21").resolve()
    server = f"{build_java(vm, java, 'Server')} {' '.join(recorder_flags(vm))} Server 60"
    (vm.directory / "load").write_text("""echo >&3
        while /run/busybox wget -qO /dev/null http://127.0.0.1:8000/; do :; done 2>/dev/null""")
    profile = record_service(vm, server, "-F 199", go="sh load; cat <&4")
    compare_with_jfr(vm, java, profile, record_property)


def test_typescript_compiler_agrees_with_cpu_prof(vm, record_property):
    """V8's profiler leaves out builtins, gives a collection no caller, and misses the exit."""
    node = from_conda("node", "24")
    library = from_conda("tsc", "5.9").parents[1] / "lib/node_modules/typescript/lib"
    arguments = f"--noEmit --strict --lib esnext,dom {library}/typescript.d.ts"
    own = "--cpu-prof --cpu-prof-interval 10000 --cpu-prof-name out.json"
    command = f"""{node} {own} -e 'fs.writeSync(1, "ready\\n"); fs.readSync(0, Buffer.alloc(1))
        require("{library}/tsc.js")' tsc {arguments}"""
    profile = record_service(vm, command, "-F 199")

    recorded = json.loads((vm.directory / "out.json").read_text())
    paths = {recorded["nodes"][0]["id"]: []}
    for entry in recorded["nodes"]:
        frame = entry["callFrame"]
        if "tsc.js" in frame["url"]:
            name = f"{frame['functionName'] or '(anonymous)'}:{frame['lineNumber'] + 1}"
            paths[entry["id"]] = [*paths[entry["id"]], name]
        paths.update(dict.fromkeys(entry.get("children", []), paths[entry["id"]]))
    theirs = [(paths[number], 1) for number in recorded["samples"] if paths[number]]

    ours = []
    for sample in profile.samples:
        frames = [frame for frame in managed(sample) if "tsc.js" in frame.file]
        if frames and not re.search("CollectGarbage|reallyExit|ReallyExit", " ".join(sample.names)):
            ours.append(([f"{frame.name}:{frame.start_line}" for frame in frames], sample.ns))
    note_wholeness(profile, record_property)
    assert_agree(ours, theirs, record_property)
