# SPDX-License-Identifier: Apache-2.0
"""main.py MS: two tasks that take turns, with 70% and 30% of the work, among many variables."""

import asyncio
import contextvars
import sys
import time

from pyroprof_labels import tag_wrapper

MS = float(sys.argv[1])


def spin(ms):
    end = time.process_time() + ms / 1000
    while time.process_time() < end:
        sum(range(2000))


def idle(ms):
    spin(ms)


def order(ms):
    spin(ms)


def search(ms):
    spin(ms)


async def in_child(work, ms):
    work(ms)


async def handle(work, ms):
    with tag_wrapper({"controller": work.__name__}):
        for turn in range(10):
            await asyncio.sleep(0)
            work(ms / 2)
            await asyncio.create_task(in_child(work, ms / 2))
            for number in range(6):
                contextvars.ContextVar(f"other {turn} {number}").set(b"x" * 100)


async def main():
    idle(MS / 2)
    with tag_wrapper({"controller": "hidden"}):
        await asyncio.gather(handle(order, 0.07 * MS), handle(search, 0.03 * MS))
    idle(MS / 10)


print("ready", flush=True)
sys.stdin.readline()
asyncio.run(main())
