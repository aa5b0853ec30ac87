# SPDX-License-Identifier: Apache-2.0
"""Threads that wait for work, beside requests that wait for a lock, a result or a back end."""

import asyncio
import queue
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

lock = threading.Lock()
ours, theirs = socket.socketpair()


def consumer() -> None:
    queue.Queue().get()


def reactor() -> None:
    asyncio.new_event_loop().run_forever()


def take_lock() -> None:
    lock.acquire()


def await_result() -> None:
    Future().result()


def read_backend() -> None:
    ours.settimeout(1000)
    ours.recv(1)


lock.acquire()
for target in consumer, reactor, take_lock:
    threading.Thread(target=target).start()
busy, spare = ThreadPoolExecutor(2), ThreadPoolExecutor(1)
busy.submit(await_result)
busy.submit(read_backend)
spare.submit(int).result()
Path("ready").touch()
threading.Event().wait()
