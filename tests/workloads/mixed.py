# SPDX-License-Identifier: Apache-2.0
"""mixed.py SECONDS: bytecode, JSON, regular expressions and zlib, for that much CPU time."""

import json
import re
import sys
import time
import zlib


def fibonacci(n):
    return 1 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


while time.process_time() < float(sys.argv[1]):
    fibonacci(20)
    text = json.dumps([{"id": i, "tags": [str(i), {"even": i % 2 == 0}]} for i in range(2000)])
    sorted(json.loads(text), key=lambda entry: entry["tags"][0])
    re.sub(r"\d+", lambda match: match[0][::-1], text)
    zlib.compress(text.encode())
