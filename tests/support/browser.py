# SPDX-License-Identifier: Apache-2.0
"""Drives a flame graph in headless Chromium.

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

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
ROW_HEIGHT = 19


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

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, path, width=1280, height=720, scale=1, dark=False):
        """Loads the page, and asserts that it logged no error."""
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        self.resize(width, height, scale)
        self.driver.get(Path(path).resolve().as_uri())
        self.settle()
        assert self.errors() == []
        return self

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def settle(self):
        """Waits until the page has drawn what a resize or a scroll asked for."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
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

    def total(self):
        """Returns the header's total unrounded, in the sample type's unit: nanoseconds for cpu."""
        return int(self.element("total").get_attribute("data-value"))

    def screenshot(self, path):
        assert self.driver.save_screenshot(str(path))

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def _point(self, row, across):
        area = self.element("chart").rect
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(
            int(area["x"] + across * area["width"]), int(area["y"] + (row + 0.5) * ROW_HEIGHT)
        )
        return actions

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
            row * ROW_HEIGHT + 2,
        )
