# SPDX-License-Identifier: Apache-2.0
"""`pyroprof top` in tmux, on seconds whose figures the test has chosen."""

import os
import re
import signal

import pprof
import pytest
from servers import wait_for
from terminals import MockFeed, Terminal

TOP = "pyroprof top --state-dir state"
MS = 10**6
WAIT_TYPES = (("contentions", "count"), ("delay", "nanoseconds"))
HEAP_TYPES = (
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
)
BILLING = {"service_name": "billing", "comm": "java", "thread_name": "worker", "pid": 7}
SEARCH = {"service_name": "search", "comm": "finder", "thread_name": "finder", "pid": 8}


def shop(name, _):
    if name == "block":
        builder = pprof.Builder(WAIT_TYPES)
        builder.add(["main", "lock_ledger"], 4, 3000 * MS, cause="lock", **BILLING)
        return builder.add(["main", "read_index"], 9, 1000 * MS, cause="disk", **SEARCH)
    if name == "heap":
        builder = pprof.Builder(HEAP_TYPES)
        malloc = builder.location("malloc", file="/lib/libc.so.6")
        return builder.add(["main", "leak", malloc], 1, 2**20, 5, 5 * 2**20, **BILLING)
    builder = pprof.Builder()
    read = builder.location("read", file="/lib/libc.so.6")
    copy = builder.location("copy_page", file="[kernel.kallsyms]")
    inlined = builder.location("parse", "next_digit", address=1)
    builder.add(["main", "import", "parse"], 20, 200 * MS, **BILLING)
    builder.add(["main", "import", inlined], 10, 100 * MS, **BILLING)
    builder.add(["main", "refund", "parse", "parse"], 10, 100 * MS, **BILLING)
    builder.add(["main", "import", "load", read, copy], 10, 100 * MS, **BILLING)
    return builder.add(["main", "rank"], 30, 300 * MS, **SEARCH)


@pytest.fixture
def feed(directory):
    with MockFeed(directory / "state", shop, "cpu, block, heap") as mock:
        yield mock


@pytest.fixture
def top(native, feed):
    with Terminal(native, TOP) as terminal:
        terminal.wait(r"\(2\.0 s\)")
        yield terminal


def rows(screen, heading):
    """The words of each row under a heading, without charts or the cursor."""
    table = re.search(rf"{heading}.*\n((?:.+\n)*)", screen)[1]
    return [re.sub("[>▁-█]", "", line).split() for line in table.splitlines()]


def names(screen, heading):
    return [(row[0], row[-1]) for row in rows(screen, heading)]


def calls(screen):
    """The share of each caller or callee, and its chain."""
    return [(row[0], " ".join(row[4:])) for row in rows(screen, "CALLE[RE]")]


def test_first_screen_ranks_services_and_functions_and_says_what_it_covers(top):
    screen = top.screen()
    assert f"following the daemon (process {os.getpid()}); module, 100 Hz" in screen
    assert re.search(r"08:00:\d\d to 08:00:\d\d UTC \(2.0 s\): 200 samples, 0 lost", screen)
    assert rows(screen, "SERVICE") == [
        ["80.0", "100.0%", "(all)", "50%", "parse"],
        ["50.0", "62.5%", "billing", "80%", "parse"],
        ["30.0", "37.5%", "search", "100%", "rank"],
    ]
    assert rows(screen, "SELF%") == [
        ["50.0%", "800.00", "ms", "50.0%", "app", "parse"],
        ["37.5%", "600.00", "ms", "37.5%", "app", "rank"],
        ["12.5%", "200.00", "ms", "12.5%", "app", "load"],
        ["0.0%", "0", "50.0%", "app", "import"],
        ["0.0%", "0", "12.5%", "app", "refund"],
    ]


def test_keys_go_down_to_callers_and_callees_and_back(top):
    screen = top.press("Down Enter", "Functions in billing: 1.00 s")
    assert names(screen, "SELF%")[:2] == [("80.0%", "parse"), ("20.0%", "load")]
    screen = top.press("Enter", "Callers of parse in billing: 800.00 ms")
    assert calls(screen) == [("75.0%", "import ← main"), ("25.0%", "parse ← refund ← main")]
    screen = top.press("Down Enter", "Callers of parse ← parse in billing: 200.00 ms")
    assert calls(screen) == [("100.0%", "refund ← main")]
    top.press("Enter Enter Enter", r"← refund ← main in.*\n.*\n> 100.0%.* \(root\)$")
    top.press("Left Left BSpace", r"^>  25.0%.* parse ← refund ← main$")
    top.press("Escape", r"^>  80.0%.* parse$")
    top.press("j e", r"Callees of load in billing.*\n.*\n> 100.0%.* libc.so.6 +read → copy_page$")
    top.press("Enter", r"Callees of load → read.*\n.*\n> 100.0%.* \[kernel\] +copy_page$")
    top.press("Left Left Left Left", "Functions in every service")
    screen = top.press("/ m a i n Enter e", "Callees of main")
    assert calls(screen) == [
        ("50.0%", "import"),
        ("37.5%", "rank"),
        ("12.5%", "refund → parse → parse"),
    ]


def test_keys_sort_search_group_and_name_leaves(top):
    top.press("l", r"Leaf functions(.|\n)* 12.5% +200.00 ms .* copy_page$")
    assert names(top.press("l Down s", "by total"), "SELF%")[1] == ("0.0%", "import")
    screen = top.press("/ R e f q BSpace Enter", 'matching "Ref"(.|\n)*quit')
    assert names(screen, "SELF%") == [("0.0%", "refund")]
    top.press("g", r"PROCESS.*\n.*\n +50.0 .* java 7 ")
    top.press("g", r"THREAD.*\n.*\n +50.0 .* java/worker ")
    top.press("?", "Lengthen or shorten the window")
    top.press("q g", "SERVICE")


def test_keys_change_the_type_and_one_that_the_daemon_lacks_says_so(top):
    screen = top.press("t", r"\[2 block\](.|\n)*\(2.0 s\)")
    assert rows(screen, "SERVICE")[1] == ["3.00", "s", "75.0%", "billing", "100%", "lock_ledger"]
    top.press("v", r"^ +9.0 +69.2% +search")
    top.press("g g g", r"CAUSE.*\n.*\n.* disk .*\n.* lock ")
    screen = top.press("t", "inuse_space 5.00 MiB")
    assert rows(screen, "SERVICE")[1] == ["5.00", "MiB", "100.0%", "billing", "100%", "leak"]
    top.press("v v", "alloc_space 2.00 MiB")
    screen = top.press("3", "the daemon does not take mutex, only cpu, block, heap")
    assert "billing" not in screen
    top.press("1", "billing .* parse")


def test_wall_hides_idle_threads_until_asked_and_says_so(native):
    def threads(*_):
        builder = pprof.Builder((("wall", "nanoseconds"),))
        builder.add(["await_job"], 8000 * MS, cause="lock", idle="true", **SEARCH)
        return builder.add(["fetch"], 1000 * MS, cause="network", idle="false", **BILLING)

    with (
        MockFeed(native.directory / "state", threads, "wall"),
        Terminal(native, f"{TOP} -t wall --with-idle --no-idle") as top,
    ):
        screen = top.wait("wall 2.00 s\n without idle threads")
        assert "await_job" not in screen
        screen = top.press("i", "wall 18.00 s")
        assert names(screen, "SELF%") == [("88.9%", "await_job"), ("11.1%", "fetch")]
        assert "without idle" not in screen


def test_pause_holds_the_screen_and_steps_through_the_seconds(native):
    def rising(_, number):
        return pprof.Builder().add([f"second_{number}"], 1, 10 * MS, **SEARCH)

    def seconds(screen):
        return sorted(int(row[-1].split("_")[1]) for row in rows(screen, "SELF%"))

    with MockFeed(native.directory / "state", rising) as feed, Terminal(native, TOP) as top:
        wait_for(lambda: feed.seconds > 8)
        paused = top.press("Space", "PAUSED")
        first, last = seconds(paused)
        assert f"{first % 60:02} to 08:{(last + 1) // 60:02}:{(last + 1) % 60:02}" in paused
        wait_for(lambda: feed.seconds > last + 5)
        assert top.screen() == paused
        assert seconds(top.press("[", f"second_{first - 1}$")) == [first - 1, first]
        assert seconds(top.press("] ]", f"second_{last + 1}$")) == [last, last + 1]
        assert seconds(top.press("+", r"\(5.0 s\)")) == list(range(last - 3, last + 2))
        assert seconds(top.press("- -", r"\(1.0 s\)")) == [last + 1]
        assert seconds(top.press("p", "Space pause"))[0] > last + 3


def test_missed_second_is_marked_and_not_drawn_as_idle(native, feed):
    feed.mangle = lambda answer: b"" if feed.seconds % 4 == 3 else answer
    with Terminal(native, TOP) as top:
        top.wait(r"billing .*▇\?▇▇▇\?▇")


def test_lost_samples_and_filters_are_shown(native, feed):
    feed.lost = 3
    with Terminal(native, f"{TOP} --label 'service_name!~s.*' --ignore load") as top:
        screen = top.wait(r"\(2.0 s\): 200 samples, 6 lost; cpu 800.00 ms")
    assert "filtered by --label service_name!~s.* --ignore load" in screen
    assert [row[2] for row in rows(screen, "SERVICE")] == ["(all)", "billing"]


def test_any_labels_group_and_lost_samples_belong_to_no_group(native):
    def pods(*_):
        builder = pprof.Builder()
        builder.add(["parse"], 1, 400 * MS, pod="east", **BILLING)
        builder.add(["parse"], 1, 300 * MS, pod="west", **BILLING)
        builder.add(["rank"], 1, 200 * MS, **SEARCH)
        return builder.add(["[lost]"], 1, 100 * MS, service_name="unknown_service")

    with (
        MockFeed(native.directory / "state", pods),
        Terminal(native, f"{TOP} --by pod,pid") as top,
    ):
        assert [row[:-2] for row in rows(top.wait("POD,PID(.|\n)*quit"), "POD,PID")[1:]] == [
            ["40.0", "40.0%", "east,", "7"],
            ["30.0", "30.0%", "west,", "7"],
            ["20.0", "20.0%", "[none],", "8"],
            ["10.0", "10.0%", "[lost]"],
        ]
        assert "unknown_service" not in top.press("g", r"SERVICE(.|\n)*10.0% +\[lost\]")
        top.press("g g g", "POD,PID")


def test_every_size_of_terminal_works_and_a_long_table_scrolls(native):
    def crowded(*_):
        builder = pprof.Builder()
        for number in range(1, 51):
            builder.add([f"f{number}_" + "長" * 90], 1, number * MS, service_name=f"s{number}")
        return builder

    with MockFeed(native.directory / "state", crowded), Terminal(native, TOP) as top:
        top.wait("1-11 of 51")
        top.press("End", r"^> +0.1 .* s1 ")
        for width, height in (40, 10), (20, 4), (1, 1), (3, 40), (200, 2), (60, 15), (160, 60):
            top.resize(width, height)
            top.press("Tab NPage c ? ? Left Tab")
            top.wait(r"^> +0.1 .*s1\b" if min(width, height * 5) >= 20 else "")
        screen = top.wait(r"f1_長+…\n(.*\n)+.*q quit\n\Z")
        assert "following the daemon" in screen.splitlines()[0]


HOSTILE = "\x1b]2;owned\x07\x1b[2J\x9b31m\r\n\u202e%n%s".encode() + b"\xff"


def hostile(*_):
    builder = pprof.Builder()
    frame = builder.location(b"f" + HOSTILE, file=b"/x" + HOSTILE)
    builder.message.comment.append(builder.string(b"note: " + HOSTILE))
    labels = dict.fromkeys(["service_name", "comm", "thread_name", "cause"], b"s" + HOSTILE)
    return builder.add([b"caller" + HOSTILE, frame], 1, 10 * MS, **labels)


@pytest.mark.parametrize(("locale", "mark"), [("C.UTF-8", "\ufffd"), ("C", "?")])
def test_hostile_names_and_labels_stay_text(native, locale, mark):
    text = "_]2;owned__[2J_31m___%n%s_".replace("_", mark)
    label = "--label \"$(printf 'a!=\\033]2;owned\\007')\""
    script = f"read line; {TOP} {label}"
    with (
        MockFeed(native.directory / "state", hostile),
        Terminal(native, script, (180, 30), locale) as top,
    ):
        top.tmux(f"pipe-pane 'cat >{native.directory}/bytes'")
        screen = top.press("Enter", "SELF%")
        assert f" s{text} " in screen and f" f{text}\n" in screen and f"note: {text}" in screen
        assert f" caller{text}\n" in top.press("Down c", "Callers of")
        for heading in "PROCESS", "THREAD", "CAUSE":
            assert f" s{text} " in top.press("g", heading)
        assert "owned" not in top.ask("pane_title")
        batch = native.run(f"LC_ALL={locale} {TOP} -n1 {label}").out
    sent = (native.directory / "bytes").read_bytes().decode("ascii" if mark == "?" else "utf-8")
    assert "owned" in sent and not re.search("\x1b]|[\x07\x9b\u202e]", sent)
    assert f" f{text}\n" in batch and batch.replace("\n", "").isprintable()


ENDINGS = ["q", "C-c", "C-\\", "SIGTERM", "SIGHUP", "SIGSEGV", "SIGABRT", "SIGUSR1", "SIGRTMIN"]
WITH_PID = f"sh -c 'echo $$ >pid; exec {TOP}'"


def assert_restored(terminal, directory):
    assert (directory / "before").read_text() == (directory / "after").read_text()
    flags = ["alternate_on", "cursor_flag", "keypad_cursor_flag"]
    assert [terminal.ask(flag) for flag in flags] == ["0", "1", "0"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_terminal_is_restored_however_it_ends(native, feed, ending):
    script = f"trap : INT QUIT; ulimit -c 0; stty -g >before; {WITH_PID}; s=$?; stty -g >after"
    with Terminal(native, f"{script}; echo status $s") as top:
        top.wait("billing")
        assert top.ask("alternate_on") == "1"
        if ending.startswith("SIG"):
            os.kill(int((native.directory / "pid").read_text()), getattr(signal, ending))
        else:
            top.press(ending)
        is_fatal = ending not in ("q", "C-c", "SIGTERM", "SIGHUP")
        top.wait(r"status 1\d\d" if is_fatal else "status 0")
        assert_restored(top, native.directory)


def test_suspending_restores_the_terminal_and_resuming_redraws_it(native, feed):
    script = f"set -m; stty -g >before; {TOP}; stty -g >after; echo stopped; read line; fg"
    with Terminal(native, script) as top:
        top.wait("billing")
        top.press("C-z", "^stopped")
        assert_restored(top, native.directory)
        top.press("Enter", "billing")
        assert top.ask("keypad_cursor_flag") == "1"
        top.press("Down", "Functions in billing")


def test_it_ends_with_its_terminal_even_if_it_ignores_the_hangup(native, feed):
    with Terminal(native, f"trap '' HUP; {WITH_PID}; touch ended; exit") as top:
        top.wait("billing")
    wait_for((native.directory / "ended").exists)


def test_unknown_terminal_gets_a_screen_and_a_dumb_one_gets_plain_tables(native, feed):
    with Terminal(native, f"TERM=no-such {TOP}; TERM=dumb {TOP}") as top:
        top.wait("billing")
        top.press("Down", "Functions in billing")
        screen = top.press("F9 C-Up NPage", "Functions in search")
        assert "[1 cpu]" in screen and "PAUSED" not in screen
        top.press("q", "^following the daemon")


def test_without_a_terminal_it_prints_each_window_once(native, feed):
    out = native.run(f"TZ=UTC {TOP} -n 2 -w 3 --top 1 --by pid").out
    assert re.findall(r"2027-01-15 (\S+) to (\S+) UTC \(3.0 s\)", out) == [
        ("08:00:00", "08:00:03"),
        ("08:00:03", "08:00:06"),
    ]
    assert "\x1b" not in out and "1-2 of 3" in out
    assert rows(out, "PROCESS")[1] == ["50.0", "62.5%", "java", "7", "80%", "parse"]
    assert native.run(f"{TOP} | head -1").out.startswith("following the daemon")
    assert "cannot write" in native.run(f"{TOP} >/dev/full", status=1).err
    assert "run: pyroprof top -t mutex -a" in native.run(f"{TOP} -t mutex", status=1).err


def test_answer_that_is_cut_short_or_corrupt_is_not_shown(native, feed):
    feed.mangle = lambda answer: answer[:-9] if feed.seconds < 3 else answer
    assert "08:00:03 to 08:00:05" in native.run(f"TZ=UTC {TOP} -n 1").out
    for mangle in lambda answer: answer[:-99] + b"\xff" * 99, lambda answer: b"junk":
        feed.mangle = mangle
        result = native.run(f"{TOP} -d 0.7s")
        assert not result.out and result.err.count("cannot read the daemon's answer") == 1


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("", 1, "cannot follow a daemon through state: none is running there"),
        ("-p 2147483647", 1, "no such process"),
        ("-p 2147483647 --cgroup x", 2, "only one of"),
        ("-w 61", 2, "-w"),
        ("-w 1.5s", 2, "whole seconds"),
        ("--label x", 2, "--label"),
        ("--focus '('", 2, "--focus"),
        ("--by pod,", 2, "names of labels"),
        ("--sample-type delay", 2, "no sample type 'delay'"),
        ("123", 2, "-p PID"),
    ],
)
def test_bad_usage_gets_its_cause(native, options, status, message):
    assert message in native.run(f"{TOP} {options}", status=status).err


def test_short_keys_work_and_an_unknown_key_gets_a_warning(native, feed):
    result = native.run(f"{TOP} -n 1 -w 1s --label service!=billing --label pod!=x --by thread")
    assert "finder" in result.out and "parse" not in result.out
    assert result.err.count("no sample has the label") == 1
    assert "label pod (the labels are: comm, pid, service_name, thread_name)" in result.err
