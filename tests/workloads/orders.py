# SPDX-License-Identifier: Apache-2.0
"""orders.py SECONDS: a service, and then every kind of frame. It suits Python 2.7 too.

It begins when a line comes on its input, and prints the share of its time that pricing took.
"""

import ctypes
import hashlib
import sys
import threading
import time

clock = getattr(time, "process_time", None) or time.clock
BLOCK = b"x" * 300000

MADE = """def {kind}_{number}():
    spin_{kind}()
"""
NEWER = b"""
import asyncio

async def awaited():
    await asyncio.sleep(0)
    spin(SHORT)

async def awaiting():
    await awaited()

def \\u4ef7\\u683c():
    caf\\xe9()

def caf\\xe9():
    spin(SHORT)

asyncio.new_event_loop().run_until_complete(awaiting())
\\u4ef7\\u683c()
""".decode("unicode_escape")


def spin(seconds):
    end = clock() + seconds
    while clock() < end:
        for _ in range(3000):
            pass


def price(depth):
    if depth < 2:
        return 1
    return price(depth - 1) + price(depth - 2)  # recurs


def digest():
    for _ in range(8):
        hashlib.sha256(BLOCK).digest()  # hashes


class Shop:
    pricing = hashing = 0

    def handle_order(self):
        start = clock()
        price(19)  # prices
        middle = clock()
        digest()  # digests
        self.pricing += middle - start
        self.hashing += clock() - middle


def descend(depth):
    return descend(depth - 1) if depth > 1 else spin(SHORT)


def generate():
    yield
    spin(SHORT)
    yield


def consume():
    return list(generate())


def compare(left, right):
    spin(SHORT)
    return 0


def sort_in_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def hash_without_the_gil():
    hashlib.pbkdf2_hmac("sha256", b"a", b"b", int(50000 * SHORT))


def hold_the_gil(thread):
    thread.start()
    while thread.is_alive():
        spin(0.01)


def spin_even():
    spin(0.002)


def spin_odd():
    spin(0.002)


def make_and_free():
    end, number = clock() + 3 * SHORT, 10000
    while clock() < end:
        number += 1
        kind, scope = ["even", "odd"][number % 2], {"spin_even": spin_even, "spin_odd": spin_odd}
        exec(compile(MADE.format(kind=kind, number=number), str(number), "exec"), scope)
        scope.pop(kind + "_" + str(number))()


SECONDS = float(sys.argv[1])
SHORT = SECONDS / 16
print("ready")
sys.stdout.flush()
sys.stdin.readline()
shop = Shop()
while shop.pricing + shop.hashing < SECONDS:
    shop.handle_order()
descend(900)
consume()
sort_in_c()
hold_the_gil(threading.Thread(target=hash_without_the_gil))
make_and_free()
if bytes is not str:
    exec(NEWER)
print(shop.pricing / (shop.pricing + shop.hashing))
