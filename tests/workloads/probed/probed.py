# SPDX-License-Identifier: Apache-2.0
"""probed.py write|throw ROUNDS PAUSE: as probed.c, or with exceptions in place of the writes."""

import os
import sys
import time
from contextlib import suppress

action, rounds, pause = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
sink = os.open("/dev/null", os.O_WRONLY)


def act(size):
    if action == "throw":
        raise ValueError(size)
    os.write(sink, bytes(size))


def often():
    act(100)


def seldom():
    act(1000)


while not os.path.exists("go"):
    sum(range(20000))
for _ in range(rounds):
    for function in often, often, often, seldom:
        with suppress(ValueError):
            function()
    if pause:
        time.sleep(pause)
