# SPDX-License-Identifier: Apache-2.0
"""`report`'s tables: which frame they name, how they group and filter, and their JSON."""

import json
import re
import unicodedata

import pytest
from pprof import TIME_LABEL, Builder
from reports import MS, document, folded, refusal, rows_of, run

SECOND = 1000 * MS
NOON = 1772366400  # 2026-03-01T12:00:00Z
WAITS = (("contentions", "count"), ("delay", "nanoseconds"))
FILES = {
    "k": "[kernel.kallsyms]",
    "c": "/lib/libc.so.6",
    "py": "[python]",
    "cpython": "/usr/bin/python3.11",
    "rb": "[ruby]",
    "mri": "/usr/lib/libruby-3.1.so.3.1",
    "java": "[java]",
    "jvm": "/jdk/lib/server/libjvm.so",
    "js": "[javascript]",
    "node": "/usr/bin/node",
    "z": "/lib/libz.so.1",
    "none": "",
    "": "/bin/app",
}
START = "_start c|__libc_start_main main"
ASLEEP = "k|do_syscall_64 k|futex_wait k|schedule"


def frames(profile, text):
    """Each frame, from the root, is NAME, FILE|NAME or FILE|NAME|SOURCE."""
    stack = []
    for frame in text.split():
        file, name, source = [*(frame if "|" in frame else f"|{frame}").split("|"), ""][:3]
        stack.append(profile.location(name, file=FILES[file], source=source))
    return stack


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.pb.gz"


STACKS = {
    "lock": (
        f"{START} charge c|pthread_mutex_lock c|libc.so.6+0x10 {ASLEEP}",
        "charge",
        "pthread_mutex_lock",
    ),
    "allocator": (f"{START} remember xmalloc c|malloc", "remember", "xmalloc"),
    "static-allocator": ("main remember malloc _int_malloc sysmalloc", "remember", "malloc"),
    "template": (
        "main load std::vector<int>::push_back c|malloc",
        "load",
        "std::vector<int>::push_back",
    ),
    "long-template": (
        "main load std::vector<std::pair<int,std::string>>::emplace_back<int> c|malloc",
        "load",
        "std::vector<>::emplace_back<>",
    ),
    "long-operator": (
        "main log std::basic_ostream<char,std::char_traits<char>>::operator<< c|write",
        "log",
        "std::basic_ostream<char,std::char_traits<char>>::operator<<",
    ),
    "callback": (f"{START} sort_all c|qsort compare", "compare", None),
    "signal-handler": (
        "main WaitLatch c|epoll_wait c|libc.so.6+0x3c reaper",
        "reaper",
        None,
    ),
    "library": (f"{START} save z|deflate", "deflate", None),
    "stripped": ("app+0x10 c|__libc_start_main app+0x20 app+0x30 c|read", "app+0x30", "read"),
    "postgresql": (
        f"main LockTuple LockAcquire app+0x40 ProcSleep WaitLatch c|epoll_wait {ASLEEP}",
        "LockTuple",
        "LockAcquire",
    ),
    "kernel-thread": (
        "none|kswapd0 k|kthread k|kswapd k|schedule_timeout k|schedule",
        "kswapd",
        None,
    ),
    "no-user-stack": ("none|[truncated] none|[unknown] k|do_exit", "do_exit", None),
    "lost": ("none|[lost]", "[lost]", None),
    "unreadable": (
        "py|serve|/srv/a.py none|[unknown] cpython|PyDict_GetItem",
        "[unknown]",
        "PyDict_GetItem",
    ),
    "python": (
        "cpython|Py_RunMain py|bill|/srv/a.py py|loads|/usr/lib/python3.11/json/__init__.py"
        " cpython|_PyObject_MakeTpCall c|memcpy",
        "bill",
        "loads",
    ),
    "python-package": (
        "py|<module>|/usr/bin/shop py|bill|/usr/lib/python3.11/site-packages/shop.py z|deflate",
        "bill",
        "deflate",
    ),
    "python-without-frames": (
        "cpython|_start c|__libc_start_main cpython|_PyEval_EvalFrameDefault c|memcpy",
        "_PyEval_EvalFrameDefault",
        "memcpy",
    ),
    "ruby": (
        "mri|ruby_run_node rb|Shop#digest|/srv/a.rb rb|Set#add|/usr/lib/ruby/3.1.0/set.rb"
        " mri|rb_hash_aset",
        "Shop#digest",
        "Set#add",
    ),
    "java": (
        "java|java.lang.Thread.run java|shop.Cart.add"
        " java|java.util.concurrent.locks.ReentrantLock.lock"
        f" java|jdk.internal.misc.Unsafe.park jvm|Unsafe_Park c|pthread_cond_wait {ASLEEP}",
        "shop.Cart.add",
        "java.util.concurrent.locks.ReentrantLock.lock",
    ),
    "java-collector": ("c|start_thread jvm|Thread::call_run jvm|G1::scan", "G1::scan", None),
    "node": (
        "node|main js|emit|node:events js|render|/srv/a.js js|(stub) node|Builtins_LoadIC",
        "render",
        "Builtins_LoadIC",
    ),
    "node-builtin": ("js|match|/srv/a.js js|replace js|(regexp)", "match", "replace"),
    "node-wasm": ("js|render|/srv/a.js js|(wasm)", "(wasm)", None),
    "go": (
        "runtime.goexit net/http.(*conn).serve shop/cart.Add fmt.Sprintf runtime.mallocgc",
        "shop/cart.Add",
        "fmt.Sprintf",
    ),
    "go-collector": (
        "runtime.goexit runtime.gcBgMarkWorker runtime.scanobject",
        "runtime.scanobject",
        None,
    ),
    "clone-named-like-go": ("main sort.constprop.0", "sort.constprop.0", None),
}


@pytest.mark.parametrize("case", STACKS)
def test_a_table_and_a_difference_name_the_applications_frame(source, tmp_path, case):
    stack, name, callee = STACKS[case]
    profile = Builder()
    profile.add(frames(profile, stack), 100, SECOND).write(source)
    base = Builder().write(tmp_path / "base.pb.gz")
    for options in [], ["--base", base]:
        first = rows_of(run(source, *options).stdout)[0]
        assert (first["FUNCTION"], first.get("MOSTLY IN")) == (name, callee)
    leaf = re.sub(r"^\w*\||\|.*", "", stack.split()[-1])
    assert document(source, "--leaf")["functions"][0]["name"] == leaf


def test_frames_that_every_stack_shares_are_left_out(source):
    profile = Builder()
    for stack, periods in (
        (f"{START} serve order parse", 5),
        (f"{START} serve order c|memcpy", 2),
        (f"{START} serve refund parse", 1),
        ("none|[truncated] parse", 1),
        ("none|[lost]", 1),
    ):
        profile.add(frames(profile, stack), periods, periods * 10 * MS)
    rows = document(profile.write(source))["functions"]
    assert [(row["name"], row["self"] // MS, row["total"] // MS) for row in rows] == [
        ("parse", 70, 70),
        ("order", 20, 70),
        ("[lost]", 10, 10),
        ("refund", 0, 10),
    ]
    assert {"_start", "main", "serve"} < {
        row["name"] for row in document(source, "--leaf")["functions"]
    }


def test_functions_of_one_name_in_two_scripts_are_two_rows(source):
    profile = Builder()
    for script, periods in ("a", 2), ("b", 1):
        profile.add(frames(profile, f"py|run|/srv/{script}.py"), periods, periods * MS)
    assert [row["FILE"] for row in rows_of(run(profile.write(source)).stdout)] == ["a.py", "b.py"]


def test_threads_that_are_held_up_come_before_those_that_may_be_idle(source):
    profile = Builder(WAITS, period=1, duration_nanos=10 * SECOND)
    for name, cause, ms in (
        ("idle", "poll", 80_000),
        ("charge", "lock", 11_950),
        ("charge", "network", 8000),
        ("brief", "disk", 50),
    ):
        profile.add(frames(profile, f"main {name} {ASLEEP}"), 1, ms * MS, cause=cause)
    table = run(profile.write(source)).stdout
    assert [(row["CAUSE"], row["FUNCTION"]) for row in rows_of(table)] == [
        ("lock 60%", "charge"),
        ("poll", "idle"),
        ("disk", "brief"),
    ]
    assert "By cause: poll 80.0%, lock 11.9%, network 8.0%, disk 0.1%\n" in table
    assert "may be idle" in table


@pytest.mark.parametrize(
    ("locks", "order"),
    [
        ({"brief": 300}, ["brief", "idle"]),
        ({"brief": 300, "long": 30_000}, ["long", "idle", "brief"]),
        ({"one": 10_000, "many": 600_000}, ["many", "one", "idle"]),
    ],
)
def test_a_brief_wait_goes_first_only_if_nothing_is_far_longer(source, locks, order):
    profile = Builder(WAITS, period=1, duration_nanos=10 * SECOND)
    profile.add(["idle"], 1, 80 * SECOND, cause="poll")
    for name, ms in locks.items():
        profile.add([name], 1, ms * MS, cause="lock")
    assert [row["name"] for row in document(profile.write(source))["functions"]] == order


def test_lines_are_those_of_the_source(native):
    (native.directory / "two.c").write_text(
        "int main(void) {\n"
        "for (volatile long i = 0; i < 90000000; i++);\n"
        "for (volatile long i = 0; i < 30000000; i++);\n"
        "}\n"
    )
    native.here("gcc -g -O1 -o two two.c")
    native.run(f"{native.recorder('-F 1999')} -- ./two")
    path = native.directory / "out.pb.gz"
    table = run("--lines", path).stdout
    assert {row["FILE"] for row in rows_of(table)[:2]} == {"two.c:2", "two.c:3"}
    by_line = {2: 0, 3: 0}
    for sample in native.load().samples:
        for frame in sample.frames:
            if frame.name == "main" and frame.line in by_line:
                by_line[frame.line] += sample.ns
    empty = Builder().write(native.directory / "empty.pb.gz")
    for options in [], ["--base", empty]:
        rows = document("--lines", path, *options)["functions"]
        assert {row["line"]: row["self"] for row in rows[:2]} == by_line


@pytest.fixture
def host(source):
    profile = Builder(time_nanos=NOON * SECOND, duration_nanos=10 * SECOND)
    for stack, ms, labels in (
        ("main parse", 500, {"service_name": "web", "pid": 10, "thread_name": "a=b"}),
        ("main gc sweep", 200, {"service_name": "web", "pid": 9, "thread_name": "~gc"}),
        ("main parse", 100, {"service_name": "web", "pid": 9, "thread_name": "gc"}),
        ("main query parse_sql", 160, {"service_name": "webdb", "pid": 11, "thread_name": "!x"}),
        ("main flush", 40, {"service_name": "kernel"}),
    ):
        profile.add(stack.split(), ms // 10, ms * MS, **labels)
    return profile.write(source)


def cells(table):
    return [re.split(" {2,}", line.strip()) for line in table.partition("\n\n")[2].splitlines()]


def test_by_groups_by_any_labels_and_names_each_groups_function(host):
    assert cells(run(host, "--by", "service_name,pid").stdout) == [
        ["TOTAL%", "TOTAL", "service_name", "pid", "TOP FUNCTION"],
        ["50.0%", "500.00 ms", "web", "10", "parse (100%)"],
        ["30.0%", "300.00 ms", "web", "9", "sweep (67%)"],
        ["16.0%", "160.00 ms", "webdb", "11", "parse_sql (100%)"],
        ["4.0%", "40.00 ms", "kernel", "-", "flush (100%)"],
    ]
    found = document(host, "--by", "service", "--by", "thread", "--top", 1)
    assert found["row_count"] == 5 and found["groups"] == [
        {
            "labels": {"service_name": "web", "thread_name": "a=b"},
            "total": 500 * MS,
            "function": {"name": "parse", "value": 500 * MS},
        }
    ]
    assert "pid=9;main;gc;sweep 20" in folded(host, "--by", "pid")
    assert "no sample has the label pod" in run(host, "--by", "pod").stderr


def test_labels_are_listed_with_their_totals_and_the_time_covered(host):
    stored = host.with_name("archive") / "0000000001-20260301T120000.000Z-10000ms.pb.gz"
    stored.parent.mkdir()
    host.rename(stored)
    table = run("--labels", stored.parent).stdout
    assert "Covers 2026-03-01T12:00:00.000Z to 2026-03-01T12:00:10.000Z\n" in table
    assert ["80.0%", "800.00 ms", "web"] in cells(table)
    found = document("--labels", stored.parent)
    assert (found["start"], found["end"]) == (
        "2026-03-01T12:00:00.000Z",
        "2026-03-01T12:00:10.000Z",
    )
    assert [label["name"] for label in found["labels"]] == ["pid", "service_name", "thread_name"]
    totals = [(row["value"], row["total"] // MS) for row in found["labels"][0]["values"]]
    assert totals == [("10", 500), ("9", 300), ("11", 160), (None, 40)]
    assert document("--labels", stored.parent, "--focus", "sweep")["total"] == 200 * MS


@pytest.mark.parametrize(
    ("options", "ms"),
    [
        ("--label service_name!=web", 200),
        ("--label service_name!=web --label service_name!=kernel", 160),
        ("--label service_name~web", 800),
        ("--label service_name~web.*", 960),
        ("--label service_name!~web.*", 40),
        ("--label service_name~web.+ --label service_name=kernel", 200),
        ("--label service_name~web.* --label service_name!=web", 160),
        ("--label pid~1[01]", 660),
        ("--label pid!=9", 700),
        ("--label pid!~.+", 40),
        ("--label thread_name=a=b", 500),
        ("--label thread_name=~gc", 200),
        ("--label thread_name=!x", 160),
        ("--label thread_name!=~gc", 800),
        ("--label thread_name~a=.", 500),
        ("--focus parse", 760),
        ("--focus ^parse$", 600),
        ("--focus gc --focus flush", 240),
        ("--ignore query|sweep", 640),
        ("--focus parse --ignore query --label pid=9", 100),
    ],
)
def test_filters_select_samples(host, options, ms):
    assert document(host, *options.split())["total"] == ms * MS


def test_a_regex_in_the_form_of_prometheus_gets_a_hint(host):
    assert "as in service_name~web.*" in run(host, "--label", "service_name=~web.*").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label !=a", "KEY!=VALUE"),
        ("--label a~(", "--label a~(: the regex is wrong at character 2"),
        ("--focus a)|(b", "--focus a)|(b: the regex is wrong"),
        ("--ignore [", "--ignore [: the regex is wrong"),
        ("--by a,,b", "takes names of labels"),
        ("--by a --lines", "give only one"),
        ("--by a -o x.pb.gz", "leave out --by"),
        ("--json -o x.html", "leave out -o"),
    ],
)
def test_bad_options_are_named(options, message):
    assert message in run(*options.split(), "in", status=2).stderr


HOSTILE = b'\x1b]0;t\x07\x1b[2J\xc2\x9b1m\r\n"\\}%s%n\xff\x7f'
SHOWN = '\ufffd]0;t\ufffd\ufffd[2J\ufffd1m\ufffd\ufffd"\\}%s%n\ufffd\ufffd'


def texts_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


@pytest.mark.parametrize("table", ["", "--leaf", "--lines", "--labels", "--by=cause,\x1b[1m"])
@pytest.mark.parametrize("compared", [False, True])
def test_hostile_names_and_labels_stay_text_in_the_terminal_and_json(source, table, compared):
    def write(path, ms):
        profile = Builder([("samples", "count"), (HOSTILE, HOSTILE)])
        named = profile.location(HOSTILE, file="[python]", source=HOSTILE)
        callee = profile.location(HOSTILE, file=HOSTILE)
        profile.message.location[0].line[0].line = 7
        profile.add([named, callee], 1, ms * MS, cause=HOSTILE, **{"\x1b[1m": HOSTILE})
        profile.message.comment.append(profile.string(b"note: " + HOSTILE))
        return profile.write(path)

    options = [write(source, 30), "--title", "\x1b[2J", "--focus", "%n", *table.split()]
    options += ["--base", write(source.with_name("base.pb.gz"), 10)] * compared
    printed, encoded = run(*options), run("--json", *options)
    texts = texts_in(json.loads(encoded.stdout))
    assert SHOWN in printed.stdout.partition("\n\n")[2] and texts.count(SHOWN) > 2
    lines = (printed.stdout + printed.stderr + encoded.stdout + encoded.stderr).split("\n")
    assert not [c for text in lines + texts for c in text if unicodedata.category(c) == "Cc"]
    assert not [line for line in lines if line.startswith('"\\}')]


@pytest.fixture
def timed(tmp_path):
    """Two intervals of 10 s from 0.5 s past noon. A steady 100 ms in each second, and a burst."""
    for number in 0, 1:
        first = NOON + 10 * number
        profile = Builder(time_nanos=first * SECOND + 500 * MS, duration_nanos=10 * SECOND)
        profile.add(["steady"], 100, SECOND)
        for second, more, share in (first, 0, 5), (first + 1, 8, 10), (first + 10, 0, 5):
            label = second * 10**6 + more * 1000 + share
            profile.message.sample[0].label.add(key=profile.string(TIME_LABEL), num=label)
        if not number:
            profile.add(["burst"], 200, 2 * SECOND, **{TIME_LABEL: (NOON + 7) * 10**6 + 1100})
        name = f"{number:010}-20260301T1200{10 * number:02}.500Z-10000ms.pb.gz"
        profile.write(tmp_path / name)
    return tmp_path


def at(**seconds):
    return [f"--{name.replace('_', '-')}={round((NOON + s) * 1000)}" for name, s in seconds.items()]


@pytest.mark.parametrize(
    ("options", "seconds", "steady", "burst"),
    [
        (at(since=7, until=9), 2, 200, 2000),
        (at(since=8, until=12), 4, 400, 1000),
        (at(since=7.6, until=12.4), 4, 400, 1000),
        (at(until=3), 2.5, 250, 0),
        (at(since=9), 11.5, 1150, 0),
    ],
)
def test_a_range_selects_to_the_second(timed, options, seconds, steady, burst):
    found = document(timed, *options)
    totals = {"burst": 0} | {row["name"]: row["self"] / MS for row in found["functions"]}
    assert totals == pytest.approx({"steady": steady, "burst": burst})
    assert found["duration_ns"] == seconds * SECOND


@pytest.mark.parametrize(
    ("options", "seconds", "base_seconds", "burst", "base_burst"),
    [
        (at(since=8, base_until=8), 12.5, 7.5, 1, 1),
        (at(since=7.7, base_until=7.7), 12.5, 7.5, 1, 1),
        (at(since=7, until=9, base_since=2, base_until=4), 2, 2, 2, 0),
        (at(since=7, until=9, base_since=1, base_until=15), 2, 12, 2, 0),
        (at(since=1, until=15, base_since=7, base_until=9), 12, 2, 0, 2),
    ],
)
def test_sides_share_a_file_but_no_second(timed, options, seconds, base_seconds, burst, base_burst):
    found = document(timed, *options, "--normalize", "none")
    assert found["total"] / SECOND == pytest.approx(seconds / 10 + burst)
    assert found["base"] / SECOND == pytest.approx(base_seconds / 10 + base_burst)
    rates = document(timed, *options)
    assert rates["base_scale"] == pytest.approx(seconds / base_seconds, rel=1e-5)
    assert all(abs(row["change"]) < 10 for row in rates["functions"] if row["name"] == "steady")


def test_a_range_within_one_second_is_refused(timed):
    assert "is of that time (widen" in refusal(timed, *at(since=7.1, until=7.3))


@pytest.mark.full
def test_a_recordings_seconds_have_the_time_of_the_programs_own_clock(native):
    result = native.run(f"{native.recorder('-F 999')} -- {native.build('bursts', 'bursts.c')}")
    first, *used = map(float, result.out.split())
    for second, name, ms in zip((0, 1, 3), ("early", "early", "late"), used, strict=True):
        start = int(first) + second
        found = document(native.directory / "out.pb.gz", "--since", start, "--until", start + 1)
        assert found["total"] / MS == pytest.approx(ms, rel=0.05)
        assert {"early", "late"} & {
            row["name"] for row in found["functions"] if row["total"] > 20 * MS
        } <= {name}
