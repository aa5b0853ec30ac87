# SPDX-License-Identifier: Apache-2.0
"""Runs in the guest, so that one boot serves many tests: a JSON request a line, and its reply."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time

kernel_log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
os.lseek(kernel_log, 0, os.SEEK_END)


def new_kernel_messages():
    messages = []
    while True:
        try:
            messages.append(os.read(kernel_log, 8192).decode(errors="replace"))
        except BlockingIOError:
            return messages
        except BrokenPipeError:
            messages.append("4,0,0,-;the kernel's log overflowed")


for line in sys.stdin:
    request = json.loads(line)
    # Some tests set the clock back. If it stayed behind the host's, new files in the shared
    # directory would be dated in the future, and would look as if they had been rewritten.
    if time.time() < request["time"]:
        time.clock_settime(time.CLOCK_REALTIME, request["time"])
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        shell = subprocess.Popen(
            ["bash", "-ec", request["script"]],
            cwd=request["directory"],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        try:
            status = shell.wait(request["timeout"])
        except subprocess.TimeoutExpired:
            status = "timed out"
        try:
            os.killpg(shell.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        shell.wait()
        out.seek(0)
        err.seek(0)
        texts = [stream.read().decode(errors="replace") for stream in (out, err)]
    print(json.dumps([status, *texts, new_kernel_messages()]), flush=True)
