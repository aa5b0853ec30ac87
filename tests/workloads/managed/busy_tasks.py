# SPDX-License-Identifier: Apache-2.0
"""Has a task compute under each way to await one, and prints the parents that asyncio gives it."""

import asyncio
import time


def chain(graph):
    """The coroutines of the tasks that await this one, outermost first."""
    if not graph.awaited_by:
        return []
    parent = graph.awaited_by[0]
    return chain(parent) + [entry.frame.f_code.co_qualname for entry in parent.call_stack[::-1]]


def spin():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        sum(range(1000))


async def leaf():
    await asyncio.sleep(0.01)
    print(*chain(asyncio.capture_call_graph()))
    spin()


async def directly():
    await asyncio.create_task(leaf())


async def by_gather():
    await asyncio.gather(asyncio.gather(leaf()))


async def by_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(leaf())


async def by_wait():
    await asyncio.wait([asyncio.create_task(leaf())])


async def by_shield():
    await asyncio.shield(leaf())


async def unawaited():
    await asyncio.sleep(0.01)
    spin()


async def beside_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(unawaited())
        await asyncio.sleep(1)


async def main():
    for way in directly, by_gather, by_group, by_wait, by_shield, beside_group:
        await asyncio.create_task(way())


print("ready", flush=True)
input()
asyncio.run(main())
