# SPDX-License-Identifier: Apache-2.0
"""The flame graph, as a user meets it in Chromium."""

import math
import time

import pytest
from pprof import Builder
from reports import MS, run
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select


@pytest.fixture
def show(browser, tmp_path):
    def show(profile, *args, **window):
        run("-o", tmp_path / "out.html", profile.write(tmp_path / "in.pb.gz"), *args)
        return browser.open(tmp_path / "out.html", **window)

    yield show
    assert browser.errors() == []


def server():
    """Draws as follows, with the whole width being one second:

    0  all
    1  web                                                    | [lost]
    2  main                                                   |
    3  parse                        | serve             |     |
    4  copy (inlined)     |         | vfs_read  | copy  |
       0                  0.4       0.5         0.7     0.8   0.9
    """
    profile = Builder(duration_nanos=2500 * MS)
    read = profile.location("vfs_read", file="[kernel.kallsyms]")
    parse = profile.location("parse", source="src/parse.c")
    profile.add(["main", profile.location("parse", "copy")], 4, 400 * MS, comm="web")
    profile.add(["main", parse], 1, 100 * MS, comm="web")
    profile.add(["main", "serve", read], 12, 200 * MS, comm="web")
    profile.add(["main", "serve", "copy"], 1, 100 * MS, comm="web")
    profile.add(["main"], 1, 100 * MS, comm="web")
    profile.add([profile.location("[lost]", file="")], 1, 100 * MS)
    profile.message.comment.append(profile.string("source: module"))
    return profile


def test_the_header_describes_the_profile(show):
    page = show(server(), "--title", "Checkout")
    assert page.driver.title == page.text("title") == "Checkout"
    assert (page.total(), page.text("total")) == (1000 * MS, "1.00 s")
    assert page.text("duration") == "2.50 s"
    assert page.text("comments") == "source: module"


def test_the_tooltip_gives_a_frames_times_and_files(show):
    page = show(server())
    assert page.hover(3, 0.25) == {
        "Name": "parse",
        "Total": "500.00 ms (50.0%)",
        "Self": "100.00 ms (10.0%)",
        "Kind": "user",
        "File": "/bin/app",
        "Source": "src/parse.c",
    }
    assert page.hover(4, 0.45) == {}


def test_each_kind_of_frame_has_the_colour_nearest_its_legend_entry(show):
    page = show(server())
    legend = page.driver.execute_script(
        "return Object.fromEntries([...document.querySelectorAll('#legend li')].map((entry) => ["
        "  entry.textContent,"
        "  getComputedStyle(entry.firstChild).backgroundColor.match(/\\d+/g).map(Number)]))"
    )

    def kind_at(row, across):
        drawn = page.colour(row, across)
        return min(legend, key=lambda kind: math.dist(legend[kind], drawn[:3]))

    places = [(1, 0.5), (1, 0.95), (2, 0.5), (4, 0.2), (4, 0.6)]
    assert [kind_at(*at) for at in places] == ["process", "marker", "user", "inlined", "kernel"]


def test_a_click_zooms_and_back_and_reset_undo_it(show):
    page = show(server())
    page.click(3, 0.6)
    assert page.hover(4, 0.05)["Name"] == "vfs_read"
    assert page.hover(4, 0.95)["Of zoom"] == "33.3%"
    page.click(4, 0.95)
    assert page.hover(4, 0.05)["Name"] == "copy"
    page.element("back").click()
    assert page.hover(4, 0.05)["Name"] == "vfs_read"
    page.element("reset").click()
    assert page.hover(1, 0.95)["Name"] == "[lost]"
    assert not page.element("reset").is_enabled()


def test_a_search_highlights_and_counts_each_stack_once(show):
    page = show(server())
    plain = page.colour(4, 0.2)
    page.element("search").send_keys("copy")
    assert page.matched() == "Matched 500.00 ms (50.0%)"
    assert plain != page.colour(4, 0.2) == page.colour(4, 0.75) != page.colour(4, 0.6)
    page.press(Keys.ESCAPE)
    assert (page.matched(), page.colour(4, 0.2)) == ("", plain)
    page.element("search").send_keys("p")  # parse, and the copy inside it
    assert page.matched() == "Matched 600.00 ms (60.0%)"


def test_a_search_is_plain_until_asked_to_be_a_regular_expression(show):
    page = show(server())
    page.element("search").send_keys("[lost")
    assert page.matched() == "Matched 100.00 ms (10.0%)"
    page.element("regex").click()
    assert page.matched() == "Not a valid regular expression"
    page.press("/", "^(vfs_|parse$)")
    assert page.matched() == "Matched 700.00 ms (70.0%)"


def test_the_inverted_view_puts_callers_under_hot_functions(show):
    page = show(server())
    page.element("inverted").click()
    assert page.hover(1, 0.25)["Self"] == "500.00 ms (50.0%)"
    assert [page.hover(row, 0.45)["Name"] for row in (1, 2, 3)] == ["copy", "serve", "main"]
    assert page.hover(2, 0.2)["Total"] == "400.00 ms (40.0%)"
    assert page.total() == 1000 * MS


def test_another_sample_type_reweighs_the_graph_and_keeps_the_zoom(show):
    page = show(server())
    page.click(3, 0.6)
    Select(page.element("type")).select_by_visible_text("samples")
    assert page.total() == 20
    assert page.hover(4, 0.85)["Total"] == "12 (60.0%)"


def test_the_keyboard_moves_zooms_and_inverts(show):
    page = show(server())
    page.press(Keys.DOWN * 4, Keys.RIGHT)
    assert page.tooltip()["Name"] == "serve"
    page.press(Keys.ENTER)
    assert page.hover(4, 0.05)["Name"] == "vfs_read"
    page.press(Keys.ESCAPE, "i", Keys.DOWN * 2)
    assert page.tooltip()["Name"] == "copy"


def test_the_graph_follows_the_windows_width(show):
    page = show(server())
    page.resize(600, 500)
    page.settle()
    assert 500 < page.element("chart").rect["width"] < 600
    assert page.hover(1, 0.95)["Name"] == "[lost]"


def test_the_theme_follows_the_system_until_switched(show):
    def brightness():
        colour = page.driver.execute_script("return getComputedStyle(document.body).background")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page = show(server(), dark=True)
    assert brightness() < 64
    page.element("theme").click()
    assert brightness() > 192


def test_an_empty_profile_says_so(show):
    page = show(Builder())
    page.press(Keys.DOWN, Keys.ENTER, "i", "/", "x")
    assert "no samples" in page.text("empty")
    assert page.total() == 0


def test_bad_text_stays_text(show):
    name = "</script><!--<script><img src=x onerror=alert(1)>{{page.js}}&amp;\"'\\;"
    raw, shown = name.encode() + b"\n\xff\xe2\x82", name + "\ufffd" * 3
    profile = Builder(types=[(raw, raw)])
    profile.add([profile.location(raw, file=raw, source=raw)], 1, comm=raw)
    profile.message.comment.append(profile.string(raw))
    page = show(profile, "--title", name)
    tooltip = page.hover(2, 0.5)
    assert [tooltip[key] for key in ("Name", "File", "Source")] == [shown] * 3
    assert page.hover(1, 0.5)["Name"] == page.text("comments") == page.text("total-name") == shown
    assert page.driver.title == name
    assert page.driver.execute_script("return document.images.length") == 0


def test_the_page_may_load_nothing(show):
    page = show(server())
    outcome = page.driver.execute_async_script(
        "fetch('data:,').then(() => 'loaded', () => 'refused').then(arguments[0])"
    )
    assert outcome == "refused"
    assert "Content Security Policy" in "".join(page.errors())


def test_100000_boxes_in_stacks_4100_deep_stay_quick(show):
    profile = Builder()
    recurse = profile.location("recurse")
    for branch in range(25):
        profile.add([f"branch{branch}", *[recurse] * 4098, f"leaf{branch}"], 1, 10 * MS)
    page = show(profile)
    started = time.monotonic()
    page.driver.refresh()
    page.click(1, 0.01)
    page.driver.execute_script("arguments[0].scrollTop = 1e9", page.element("scroller"))
    page.settle()
    assert page.hover(20, 0.5)["Name"] == "recurse"
    page.press(Keys.DOWN * 20)
    assert page.tooltip()["Name"] == "leaf0"
    page.press(Keys.ESCAPE, "i", "/", "leaf7")
    assert page.matched() == "Matched 10.00 ms (4.0%)"
    assert page.hover(1, 0.01)["Name"] == "leaf0"
    assert time.monotonic() - started < 10


def test_a_reload_or_a_link_gives_the_same_zoom_search_view_and_theme(show):
    def seen():
        is_dark = page.driver.execute_script("return document.documentElement.className")
        return page.hover(1, 0.9), page.matched(), is_dark

    page = show(server())
    page.click(3, 0.6)
    page.press("t", "i", "/", "copy")
    before, link = seen(), page.driver.current_url
    assert before[0]["Name"] == "copy"
    assert before[1:] == ("Matched 100.00 ms (33.3% of the zoom)", "dark")
    page.driver.refresh()
    assert seen() == before
    page.driver.get("about:blank")
    page.open(link)
    assert seen() == before


def test_the_browsers_back_and_forward_step_through_the_zooms(show):
    page = show(server())
    page.click(3, 0.6)
    page.click(4, 0.95)
    page.driver.back()
    assert page.hover(4, 0.05)["Name"] == "vfs_read"
    page.driver.back()
    assert page.hover(1, 0.95)["Name"] == "[lost]"
    page.driver.forward()
    assert page.hover(4, 0.05)["Name"] == "vfs_read"


def test_a_damaged_address_gives_the_whole_graph(show):
    page = show(server())
    link = page.driver.current_url
    page.open(f"{link}#zoom=x._9-1*..*&type=%ff&range=9-1&base=x&sort=-&panes=<b>&function=1")
    assert page.total() == 1000 * MS and page.hover(1, 0.95)["Name"] == "[lost]"


def test_inverting_and_searching_keep_to_the_zoom(show):
    page = show(server())
    page.click(3, 0.6)
    page.element("inverted").click()
    assert page.hover(0, 0.5)["Name"] == "all in serve"
    assert [page.hover(1, across)["Name"] for across in (0.3, 0.9)] == ["vfs_read", "copy"]
    page.element("search").send_keys("parse")
    assert page.matched() == "No match in the zoom; 500.00 ms outside it"
    page.element("top-down").click()
    assert page.matched() == "No match in the zoom; 500.00 ms outside it"
    assert page.hover(3, 0.05)["Name"] == "serve"


def test_processes_and_threads_of_one_name_are_told_apart(show):
    profile = Builder()
    for pid, tid, ms in (10, 11, 400), (10, 12, 300), (20, 21, 300):
        profile.add(["run"], 1, ms * MS, comm="web", thread_name="worker", pid=pid, tid=tid)
    page = show(profile)
    assert [page.hover(1, across)["Pid"] for across in (0.5, 0.8)] == ["10", "20"]
    page.element("threads").click()
    assert [page.hover(2, across)["Tid"] for across in (0.2, 0.5, 0.8)] == ["11", "12", "21"]
    Select(page.element("pids")).select_by_value("merged")
    merged = page.hover(1, 0.8)
    assert (merged["Pid"], merged["Total"]) == ("10, 20", "1.00 s (100.0%)")


def test_a_recordings_threads_show_the_tids_that_the_kernel_gave_them(browser, native):
    (native.directory / "pool.py").write_text(
        "import threading, time\n"
        "def work():\n"
        "    while time.thread_time() < 0.2: sum(range(10000))\n"
        "pool = [threading.Thread(target=work) for _ in range(2)]\n"
        "for thread in pool: thread.start(); print(thread.native_id)\n"
    )
    record = native.recorder("--threads --no-lines", "out.html")
    tids = native.run(f"{record} -- /usr/bin/python3 -S pool.py").out.split()
    page = browser.open(native.directory / "out.html")
    assert {page.hover(2, across)["Tid"] for across in (0.1, 0.65)} == set(tids)


def release(*functions):
    profile = Builder(duration_nanos=1000 * MS)
    for name, ms in functions:
        profile.add(["main", name], ms // 10, ms * MS, comm="web")
    return profile


@pytest.fixture
def difference(show, tmp_path):
    base = release(("kept", 6000), ("gone", 2000)).write(tmp_path / "base.pb.gz")
    return show(release(("kept", 9000), ("new", 1000)), "--base", base)


def test_the_type_menu_matches_the_graph_after_back(difference):
    def seen():
        page.settle()
        return Select(page.element("type")).first_selected_option.text, page.total() // MS

    page = difference
    page.element("type").send_keys(Keys.END)
    page.driver.get("about:blank")
    page.driver.back()
    assert seen() == ("cpu (base)", 8000)
    page.driver.back()
    assert seen() == ("cpu", 10000)


def test_a_differences_search_gives_the_base_and_finds_what_has_gone(difference):
    page = difference
    page.element("search").send_keys("kept")
    assert page.matched() == "Matched 9.00 s (90.0%), base 6.00 s, +3.00 s (+50.0%)"
    page.press(Keys.ESCAPE, "/", "gone")
    assert page.matched() == "Only in the base: 2.00 s"
    assert page.rows() == [["gone", "0", "−2.00 s", "0", "−2.00 s"]]
    page.press(Keys.ENTER)
    assert (page.tooltip()["Name"], page.text("total-name")) == ("gone", "cpu (base)")


def test_a_difference_shows_its_noise(difference):
    """1,500 samples of 10 ms: the standard error is 387 ms, and 99% is within 2.576 of those."""
    assert difference.hover(3, 0.5)["Noise"] == "±997.68 ms"
    assert "noise of" not in difference.text("comments")


def deep():
    """`left` and `right` part at row 62, far below the window, and go on for 30 more rows."""
    profile, trunk = Builder(), [f"call{depth}" for depth in range(60)]
    for name, ms in ("left", 600), ("right", 400):
        profile.add([*trunk, *(f"{name}{depth}" for depth in range(30))], 1, ms * MS, comm="app")
    return profile


def test_a_search_leads_to_its_matches(show):
    profile = deep().add(["rare", "right20"], 1, MS // 10, comm="app")
    page = show(profile)
    page.element("search").send_keys("right20")
    page.settle()
    assert 0 <= 82 - page.scrolled() < page.element("scroller").rect["height"] / page.row_height
    page.press(Keys.ENTER)
    assert (page.text("step"), page.tooltip()["Total"]) == ("1 of 2", "400.00 ms (40.0%)")
    page.press(Keys.ENTER)
    assert (page.text("step"), page.tooltip()["Total"]) == ("2 of 2", "100.00 µs (0.01%)")
    assert page.hover(2 - page.scrolled(), 0.5)["Name"] == "rare"


def test_a_strip_of_narrow_frames_takes_a_click(show):
    profile = Builder().add(["main", "hot"], 1, 3160 * MS)
    for number in range(840):
        profile.add(["main", f"cold{number:03}"], 1, MS)
    page = show(profile)
    page.element("inverted").click()
    assert page.hover(1, 0.8)["Name"] == "100 narrow frames"
    page.click(1, 0.8)
    assert page.hover(2, 0.005)["Name"] == "cold000"


def test_a_zoom_in_a_scrolled_graph_takes_the_frame_under_the_pointer_and_stays_put(show):
    page = show(deep())
    page.driver.execute_script("arguments[0].scrollTop = 55 * 19", page.element("scroller"))
    page.settle()
    assert page.hover(10, 0.8)["Name"] == "right3"
    page.double_click(10, 0.8)
    assert page.text("table-scope") == "In right3"
    assert (page.scrolled(), page.hover(10, 0.1)["Name"]) == (55, "right3")
    page.element("back").click()
    assert (page.scrolled(), page.hover(10, 0.1)["Name"]) == (55, "left3")


def test_escapes_and_blanks_do_not_spoil_a_search(show):
    page = show(release(("sqlite3BtreeInsert", 300), ("other", 700)))
    page.element("search").send_keys("btree ")
    assert page.matched() == "Matched 300.00 ms (30.0%)"
    page.press(Keys.ESCAPE)
    page.element("regex").click()
    page.press(r"btree\S+")  # with t, which is a shortcut outside the box
    assert page.matched() == "Matched 300.00 ms (30.0%)"
    assert "theme" not in page.driver.current_url


def test_a_slow_regular_expression_does_not_freeze_the_page(show):
    page = show(release(*((f"{'a' * 4000}{number}", 10) for number in range(9)), ("foo", 10)))
    page.element("regex").click()
    page.press(".*.*foo")
    assert page.matched() == "Matched 10.00 ms (10.0%)"
    page.press(Keys.ESCAPE, "/", "(a+)+b")  # would take for ever
    assert page.hover(2, 0.5)["Name"] == "main"
    assert page.matched() == "This regular expression takes too long"


def test_a_tap_on_a_phone_shows_a_frames_numbers_and_another_zooms(show):
    page = show(server(), width=390, height=750, touch=True)
    page.tap(3, 0.6)
    assert (page.tooltip()["Name"], page.tooltip()["Total"]) == ("serve", "300.00 ms (30.0%)")
    tip = page.element("tooltip").rect
    assert tip["x"] >= 0 and tip["x"] + tip["width"] <= 390 and tip["y"] + tip["height"] <= 750
    assert page.driver.execute_script("return document.body.scrollWidth") == 390
    page.choose("#tooltip button", "Zoom")
    page.tap(4, 0.1)
    assert page.tooltip()["Of zoom"] == "66.7%"


def test_the_table_sorts_and_gives_callers_callees_and_lines(show):
    profile = server()
    for location in profile.message.location:
        location.line[-1].line = 40 + len(location.line)
    page = show(profile)
    assert page.rows()[0] == ["copy", "500.00 ms", "500.00 ms"]
    assert ["serve", "200.00 ms", "300.00 ms"] in page.rows()  # with its time in the kernel
    page.choose("th button", "Total")
    assert page.rows()[0] == ["main", "100.00 ms", "900.00 ms"]
    page.choose("#table-body button", "parse")
    assert page.rows("callers") == [["main", "500.00 ms"]]
    assert page.rows("callees") == [["copy", "400.00 ms"]]
    assert page.rows("lines") == [["parse.c:42", "400.00 ms"], ["parse.c:41", "100.00 ms"]]
    Select(page.element("attribution")).select_by_value("leaf")
    assert ["serve", "0", "300.00 ms"] in page.rows()


def test_labels_filter_and_group_the_graph(show):
    profile = Builder(types=[("wall", "nanoseconds")])
    for cause, idle, ms in ("poll", "true", 700), ("disk", "false", 200), ("cpu", "false", 100):
        profile.add(["main"], ms * MS, comm="web", cause=cause, idle=idle)
    page = show(profile, "--by", "cause")
    assert page.hover(1, 0.8)["Name"] == "cause=disk"
    page.choose("#idle")
    assert page.total() == 300 * MS
    page.choose("#labels")
    page.choose("#label-keys button", "disk")
    assert page.total() == 200 * MS
    assert page.texts("#chips span") == ["idle=false", "cause=disk"]


def test_a_hosts_roots_are_its_services(show):
    host = Builder()
    for service, ms in ("shop", 30), ("billing", 10):
        host.add(["main"], 1, ms * MS, comm="python3", service_name=service)
    page = show(host)
    assert [page.hover(1, across)["Name"] for across in (0.5, 0.9)] == ["shop", "billing"]
    assert page.hover(2, 0.9)["Name"] == "python3"
