# SPDX-License-Identifier: Apache-2.0
"""As handler.go, with aiohttp."""

import asyncio
import time

from aiohttp import ClientSession, web

CLIENTS, ROUNDS = 8, 120
waited = [0.0, 0.0]


async def serve(handler):
    application = web.Application()
    application.router.add_get("/", handler)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}/"


async def get(session, url):
    async with session.get(url) as reply:
        await reply.read()


async def answer(_):
    await asyncio.sleep(0.4)
    return web.Response()


async def call_back_end(session, url):
    await get(session, url)


async def pause():
    await asyncio.sleep(0.05)


async def main():
    async def checkout(_):
        began = time.monotonic()
        await call_back_end(session, back_end)
        middle = time.monotonic()
        await pause()
        waited[0] += middle - began
        waited[1] += time.monotonic() - middle
        return web.Response()

    async def client(number):
        await asyncio.sleep(number * 0.057)
        for _ in range(ROUNDS):
            await get(session, front)

    async with ClientSession() as session:
        back_end, front = await serve(answer), await serve(checkout)
        input("ready\n")
        await asyncio.gather(*map(client, range(CLIENTS)))
    print(*waited)


asyncio.run(main())
