# SPDX-License-Identifier: Apache-2.0
"""tasks.py COUNT: has a task wait under each way to await one, and COUNT more by themselves."""

import asyncio
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


async def leaf():
    await asyncio.sleep(3600)


async def directly():
    await asyncio.create_task(leaf())


async def by_gather():
    await asyncio.gather(leaf(), asyncio.gather(leaf(), leaf()))


async def by_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(leaf())
        group.create_task(leaf())


async def by_wait():
    await asyncio.wait([asyncio.create_task(leaf())])


async def by_wait_for():
    await asyncio.wait_for(asyncio.create_task(leaf()), 3600)


async def by_shield():
    await asyncio.shield(leaf())


async def générateur():
    yield await leaf()


async def by_iteration():
    async for _ in générateur():
        pass


async def for_lock():
    lock = asyncio.Lock()
    async with lock, lock:
        pass


async def crowd():
    await leaf()


def in_child():
    """Its process has a copy of the tasks, none of which will ever run."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)


def start():
    ProcessPoolExecutor(1, get_context("fork")).submit(in_child)
    print("ready", flush=True)


async def main():
    ways = directly, by_gather, by_group, by_wait, by_wait_for, by_shield, by_iteration, for_lock
    others = [asyncio.create_task(crowd()) for _ in range(int(sys.argv[1]))]
    asyncio.get_running_loop().call_later(0.5, start)
    await asyncio.gather(*(way() for way in ways))
    return others


asyncio.run(main())
