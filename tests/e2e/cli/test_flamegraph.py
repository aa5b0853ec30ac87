# SPDX-License-Identifier: Apache-2.0
"""The flame graph, as a user meets it in Chromium."""

import math
import time

import pytest
from browser import Browser
from pprof import Builder
from reports import MS, run
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select


@pytest.fixture(scope="module")
def browser():
    with Browser() as browser:
        yield browser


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
    assert page.text("matched") == "Matched 500.00 ms (50.0%)"
    assert plain != page.colour(4, 0.2) == page.colour(4, 0.75) != page.colour(4, 0.6)
    page.press(Keys.ESCAPE)
    assert (page.text("matched"), page.colour(4, 0.2)) == ("", plain)
    page.element("search").send_keys("p")  # parse, and the copy inside it
    assert page.text("matched") == "Matched 600.00 ms (60.0%)"


def test_a_search_is_plain_until_asked_to_be_a_regular_expression(show):
    page = show(server())
    page.element("search").send_keys("[lost")
    assert page.text("matched") == "Matched 100.00 ms (10.0%)"
    page.element("regex").click()
    assert page.text("matched") == "Not a valid regular expression"
    page.press("/", "^(vfs_|parse$)")
    assert page.text("matched") == "Matched 700.00 ms (70.0%)"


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
    assert page.text("matched") == "Matched 10.00 ms (4.0%)"
    assert page.hover(1, 0.01)["Name"] == "leaf0"
    assert time.monotonic() - started < 10
