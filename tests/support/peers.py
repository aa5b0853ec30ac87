# SPDX-License-Identifier: Apache-2.0
"""Reads other profilers' results, and ours in their terms, as pairs of names and a weight.

The names are root first.
"""

import json
import os
import re
from collections import Counter
from datetime import UTC, datetime

from jit import is_named, managed
from stacks import scripted, user_frames

TOP = 15


def shares(stacks, part=set):
    """Each name's share of the weight, counting the `part` of each stack: by default, all of it."""
    found = Counter()
    for names, weight in stacks:
        found.update(dict.fromkeys(part(names), weight))
    total = sum(weight for _, weight in stacks)
    return Counter({name: weight / total for name, weight in found.items()})


def jfr_flags(shell, period_ms=10):
    """Flags that make Java write out.jfr in the shell's directory."""
    (shell.directory / "only.jfc").write_text(f"""<configuration version="2.0">
        <event name="jdk.ExecutionSample"><setting name="enabled">true</setting>
        <setting name="period">{period_ms} ms</setting></event></configuration>""")
    here = shell.directory
    return [
        f"-XX:StartFlightRecording=settings={here}/only.jfc,filename={here}/out.jfr",
        "-XX:FlightRecorderOptions=stackdepth=2048",
        "-Xlog:jfr+startup=off",
    ]


def is_hidden(name):
    """Whether JFR omits the method, or gives it a numbered name that cannot be compared."""
    return re.search(r"\$\$Lambda|java.lang.invoke|jdk.jfr|Thread.runWith", name)


def beside_jfr(shell, java, profile):
    """Returns our stacks, and JFR's for the same time. JFR samples only threads in Java code."""
    printed = shell.here(
        f"TZ=UTC {java.parent}/jfr print --stack-depth 2048 --events ExecutionSample out.jfr"
    )
    start = datetime.fromtimestamp(profile.start_ns / 1e9, UTC)
    theirs = []
    for time, stack in re.findall(r"startTime = (\S+).*?stackTrace = (.*?)\n  \]", printed, re.S):
        offset = datetime.combine(start, datetime.strptime(time, "%H:%M:%S.%f").time(), UTC) - start
        if offset.seconds < profile.duration_ns / 1e9:
            names = re.findall(r"^ +([^\s(]+)\(", stack, re.MULTILINE)[::-1]
            theirs.append(([name for name in names if not is_hidden(name)], 1))
    ours = []
    for sample in filter(is_named, profile.samples):
        names = [
            frame.name for frame in managed(sample) if frame.file and not is_hidden(frame.name)
        ]
        if names and sample.frames[-1].mapping == "[java]" and user_frames(sample)[-1].line:
            ours.append((names, sample.ns))
    return ours, theirs


def beside_cpu_prof(path, profile, script):
    """V8's profiler leaves out builtins, gives a collection no caller, and misses the exit."""
    recorded = json.loads(path.read_text())
    paths = {recorded["nodes"][0]["id"]: []}
    for entry in recorded["nodes"]:
        frame = entry["callFrame"]
        if script in frame["url"]:
            name = f"{frame['functionName'] or '(anonymous)'}:{frame['lineNumber'] + 1}"
            paths[entry["id"]] = [*paths[entry["id"]], name]
        paths.update(dict.fromkeys(entry.get("children", []), paths[entry["id"]]))
    theirs = [(paths[number], 1) for number in recorded["samples"] if paths[number]]
    ours = []
    for sample in profile.samples:
        frames = [frame for frame in managed(sample) if script in frame.file]
        if frames and not re.search("CollectGarbage|reallyExit|ReallyExit", " ".join(sample.names)):
            ours.append(([f"{frame.name}:{frame.start_line}" for frame in frames], sample.ns))
    return ours, theirs


def beside_py_spy(path, profile):
    """py-spy names a function without its class. The file is in py-spy's raw format."""

    def function(name, file):
        """NumPy renames each copy of its one wrapper, and leaves its qualified name as it was."""
        return f"{file}:{'' if '__array_function__' in file else name.rpartition('.')[2]}"

    ours, theirs = [], []
    for line in path.read_text().splitlines():
        frames = re.findall(r"(?:^|;)([^; ]+) \((?:[^;]*/)?([^;/]+?)(?::\d+)?\)", line)
        theirs.append(([function(name, file) for name, file in frames], int(line.split()[-1])))
    for sample in profile.samples:
        frames = [frame for frame in sample.frames if frame.mapping == "[python]"]
        ours.append(([function(f.name, os.path.basename(f.file)) for f in frames], sample.ns))
    return [one for one in ours if one[0]], [one for one in theirs if one[0]]


def beside_stackprof(results, profile):
    """stackprof counts a block as its enclosing method, and has frames for methods in C."""

    def method(name, file):
        return f"{os.path.basename(file)}:{re.split(r'[ #.]', name)[-1]}"

    ours, theirs, raw = [], [], results["raw"]
    place = 0
    while place < len(raw):
        end = place + 1 + raw[place]
        frames = [results["frames"][str(number)] for number in raw[place + 1 : end]]
        names = [method(f["name"], f["file"]) for f in frames if f["file"] != "<cfunc>"]
        theirs.append((names, raw[end]))
        place = end + 1
    for sample in profile.samples:
        if names := [method(f.name, f.file) for f in sample.frames if f.mapping == "[ruby]"]:
            ours.append((names, sample.ns))
    return ours, theirs


def beside_go(own, profile):
    """Go leaves out the function at every goroutine's root, and has no timer on sysmon's thread."""
    return [
        [
            ([f.name for f in user_frames(sample) if f.name != "runtime.goexit"], sample.count)
            for sample in one.samples
            if "runtime.sysmon" not in sample.names
        ]
        for one in (profile, own)
    ]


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


def beside_excimer(text, profile):
    """Excimer has no frames for built-in functions, and names no closure."""

    def named(names):
        return [name for name in names if "{" not in name]

    theirs = [(named(names), weight) for names, weight in map(json.loads, text.splitlines())]
    ours = [(named(f.name for f in scripted(one) if f.file), one.ns) for one in profile.samples]
    return [one for one in ours if one[0]], [one for one in theirs if one[0]]


def beside_nytprof(text, profile):
    """The text is from nytprofcalls. NYTProf has frames for some operators, and none for evals."""

    def named(names):
        return [name for name in names if not re.search(r"CORE:|__ANON__|BEGIN|^\(", name)]

    rows = [line.rpartition(" ") for line in text.splitlines()]
    theirs = [(named(stack.split(";")), float(time)) for stack, _, time in rows]
    ours = [(named(frame.name for frame in scripted(one)), one.ns) for one in profile.samples]
    return [one for one in ours if one[0]], [one for one in theirs if one[0]]


def beside_luajit(stacks, profile):
    """Each frame is known by its file and line. Only callers count, as a trace has no line."""

    def callers(places):
        return [place for place in places[:-1] if ".lua:" in place]

    theirs = [(callers(stack.split(";")), weight) for stack, weight in stacks.items()]
    ours = [
        (
            callers(
                [f"{os.path.basename(f.file)}:{f.line}" for f in scripted(one) if f.file != "[C]"]
            ),
            one.ns,
        )
        for one in profile.samples
    ]
    return [one for one in ours if one[0]], [one for one in theirs if one[0]]
