# SPDX-License-Identifier: Apache-2.0
"""Drives the page, as a file or from `pyroprof view`, in headless Chromium.

with Browser() as browser:
    browser.open(path)
    assert browser.total() == expected_ns
    browser.screenshot(png_path)
"""

import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
ROW_HEIGHT, TOUCH_ROW_HEIGHT = 19, 26


def _program(name):
    path = shutil.which(name)
    assert path, f"{name} is not installed (on Debian, install chromium and chromium-driver)"
    return path


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = _program("chromium")
        for flag in FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(_program("chromedriver")), options=options)
        self.driver.set_script_timeout(120)
        self.row_height = ROW_HEIGHT

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, place, width=1280, height=720, scale=1, dark=False, touch=False):
        """Loads a file or a URL, and asserts that the page logged no error."""
        self.begin(place, width, height, scale, dark, touch)
        self.settle()
        assert self.errors() == []
        return self

    def begin(self, place, width=1280, height=720, scale=1, dark=False, touch=False):
        """Likewise, but does not wait for the server's answers. The time zone is UTC."""
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.driver.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": touch})
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "UTC"})
        self.row_height = TOUCH_ROW_HEIGHT if touch else ROW_HEIGHT
        self.resize(width, height, scale)
        self.driver.get(place if "://" in str(place) else Path(place).resolve().as_uri())

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def wait(self, condition, seconds=60):
        return WebDriverWait(self.driver, seconds, 0.02).until(lambda _: condition())

    def settle(self):
        """Waits until the page has its answers, and has drawn them."""
        self.driver.execute_async_script(
            "const check = () => document.querySelector('[aria-busy=true]')"
            "  ? setTimeout(check, 10) : requestAnimationFrame(arguments[0]);"
            "requestAnimationFrame(check)"
        )

    def errors(self):
        """Returns the errors that the page has logged since the last call."""
        log = self.driver.get_log("browser")
        return [entry["message"] for entry in log if entry["level"] == "SEVERE"]

    def element(self, element_id):
        return self.driver.find_element(By.ID, element_id)

    def text(self, element_id):
        """Returns the element's visible text."""
        return self.element(element_id).text

    def matched(self):
        """Returns the search's result, which a regular expression gives a moment later."""
        self.settle()
        return self.text("matched")

    def total(self):
        """Returns the header's total unrounded, in the sample type's unit: nanoseconds for cpu."""
        return int(self.element("total").get_attribute("data-value"))

    def screenshot(self, path):
        assert self.driver.save_screenshot(str(path))

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def choose(self, selector, text=""):
        """Clicks the first element of a CSS selector that has the text."""
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        next(element for element in found if text in element.text).click()
        self.settle()

    def enter(self, element_id, text):
        """Replaces a field's text, and presses Enter."""
        self.element(element_id).send_keys(Keys.CONTROL, "a", Keys.NULL, text, Keys.ENTER)
        self.settle()

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((one) => one.textContent)",
            selector,
        )

    def rows(self, element_id="table-body"):
        """Returns each row of a table as a name and its amounts, without files and shares."""
        return self.driver.execute_script(
            "return [...arguments[0].rows].map((row) => [...row.cells].map("
            "  (cell) => (cell.querySelector('span') || cell).textContent))",
            self.element(element_id),
        )

    def scrolled(self):
        """Returns the rows by which the graph is scrolled."""
        return self.element("scroller").get_property("scrollTop") / self.row_height

    def _place(self, row, across):
        area = self.element("chart").rect
        x, y = area["x"] + across * area["width"], area["y"] + (row + 0.5) * self.row_height
        return int(x), int(y)

    def _point(self, row, across):
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*self._place(row, across))
        return actions

    def double_click(self, row, across):
        self._point(row, across).double_click().perform()

    def tap(self, row, across):
        x, y = self._place(row, across)
        for kind, points in ("touchStart", [{"x": x, "y": y}]), ("touchEnd", []):
            event = {"type": kind, "touchPoints": points}
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", event)
        self.settle()

    def drag(self, start, end):
        """Drags over the timeline, between two fractions of its width."""
        area = self.element("plot").rect
        actions = ActionChains(self.driver, duration=0)
        pointer, y = actions.w3c_actions.pointer_action, int(area["y"] + area["height"] / 2)
        pointer.move_to_location(int(area["x"] + start * area["width"]), y).pointer_down()
        pointer.move_to_location(int(area["x"] + end * area["width"]), y).pointer_up()
        actions.perform()
        self.settle()

    def hover(self, row, across):
        """Points at a row (0 is "all"), a fraction of the way across, and returns the tooltip."""
        self._point(row, across).perform()
        return self.tooltip()

    def click(self, row, across):
        self._point(row, across).click().perform()

    def tooltip(self):
        """Returns the visible tooltip as a dict, with the frame's name under "Name"."""
        lines = self.driver.execute_script(
            "const tip = document.getElementById('tooltip');"
            "return tip.hidden ? [] : [...tip.querySelectorAll('strong, dt, dd')]"
            "  .map((part) => part.textContent)"
        )
        return dict(zip(["Name", *lines[1::2]], lines[::2], strict=False))

    def colour(self, row, across):
        """Returns the red, green, blue and alpha of a box, from above its label."""
        return self.driver.execute_script(
            "const [across, y] = arguments, canvas = document.getElementById('chart');"
            "return [...canvas.getContext('2d').getImageData("
            "  across * canvas.width, y * devicePixelRatio, 1, 1).data]",
            across,
            row * self.row_height + 2,
        )
