# SPDX-License-Identifier: Apache-2.0
"""film.py SOCKET PID: prints, as JSON, a tmux server's screens around a SIGUSR1 to PID.

One client takes them all. In an emulated guest, a process for each would be the busiest service.
"""

import json
import os
import signal
import subprocess
import sys
import time

command = ["tmux", "-u", "-S", sys.argv[1], "-C", "attach", "-f", "no-output,ignore-size"]
client = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
screens = []


def capture():
    print("capture-pane -p", file=client.stdin, flush=True)
    lines = []
    for line in client.stdout:
        if line.startswith("%end") and lines:
            return "".join(lines)
        if not line.startswith("%"):
            lines.append(line)
    sys.exit("tmux has ended")


def film(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        screen = capture()
        screens.append((time.time(), screen))
        time.sleep(0.1)


film(4)
os.kill(int(sys.argv[2]), signal.SIGUSR1)
film(5)
client.communicate()
json.dump(screens, sys.stdout)
