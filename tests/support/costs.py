# SPDX-License-Identifier: Apache-2.0
"""Reads the figures in which pyroprof gives its own cost."""

import re

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "B": 1, "KiB": 2**10, "MiB": 2**20}


def figure(text, name):
    """The seconds or bytes that follow the last `name` in the text."""
    number, unit = re.findall(rf"{name} ([\d.]+) ({'|'.join(UNITS)})\b", text)[-1]
    return float(number) * UNITS[unit]
