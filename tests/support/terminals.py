# SPDX-License-Identifier: Apache-2.0
"""A terminal in tmux, and a stand-in for the daemon's live socket."""

import json
import os
import re
import shlex
import socket
import threading
import time
from pathlib import Path


class Terminal:
    """Runs a script in a tmux server of its own, wherever `shell` runs its commands."""

    def __init__(self, shell, script, size=(100, 30), locale="C.UTF-8"):
        self.shell, self.socket = shell, f"/tmp/pyroprof-tmux-{os.getpid()}-{id(self)}"
        command = shlex.quote(f"export LC_ALL={locale} TZ=UTC; {script}; sleep 600")
        self.tmux(f"new -d -x {size[0]} -y {size[1]} sh -c {command} >/dev/null 2>&1")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux(f"kill-server; rm {self.socket}")

    @property
    def command(self):
        return f"LC_ALL=C.UTF-8 tmux -u -f /dev/null -S {self.socket}"

    def tmux(self, arguments):
        return self.shell.run(f"{self.command} {arguments}").out

    def ask(self, variable):
        return self.tmux(f"display -p '#{{{variable}}}'").strip()

    def resize(self, width, height):
        self.tmux(f"resize-window -x {width} -y {height}")

    def screen(self):
        return self.tmux("capture-pane -p")

    def wait(self, pattern, seconds=30):
        """Returns the first screen that has the pattern, which may use ^ and $ for its lines."""
        deadline = time.monotonic() + seconds
        while not re.search(pattern, screen := self.screen(), re.MULTILINE):
            assert time.monotonic() < deadline, f"no {pattern} in:\n{screen}"
            time.sleep(0.05)
        with (self.shell.directory / "screens.txt").open("a") as kept:
            print(screen, file=kept)
        return screen

    def film(self, pid):
        """Each screen with its time, from 4 s before a SIGUSR1 to the process until 5 s after."""
        script = Path(__file__).with_name("film.py")
        command = f"LC_ALL=C.UTF-8 /usr/bin/python3 {script} {self.socket} {pid}"
        return json.loads(self.shell.run(command).out)

    def press(self, keys, until=""):
        """Takes tmux's names of keys, with blanks between them."""
        self.tmux(f"send-keys {shlex.join(keys.split())}")
        return self.wait(until)


def connect(state, request=b"cpu\n"):
    """A client of the live socket. The address of a socket is too short for the whole path."""
    directory, client = os.open(state, os.O_PATH), socket.socket(socket.AF_UNIX)
    try:
        client.connect(f"/proc/self/fd/{directory}/live.sock")
    finally:
        os.close(directory)
    client.sendall(request)
    return client


def read_answer(client):
    """The heading, and the bytes that follow it."""
    with client, client.makefile("rb") as stream:
        return json.loads(stream.readline()), stream.read()


class MockFeed:
    """Gives ten seconds in each real one. `make(type, number)` returns a second's pprof.Builder."""

    START = 1_800_000_000  # 08:00:00 UTC

    def __init__(self, state, make, types="cpu", lost=0):
        self.make, self.types, self.lost = make, types, lost
        self.seconds, self.mangle = 0, lambda answer: answer
        state.mkdir()
        self.listener, directory = socket.socket(socket.AF_UNIX), os.open(state, os.O_PATH)
        self.listener.bind(f"/proc/self/fd/{directory}/live.sock")
        os.close(directory)
        self.listener.listen()
        self.thread = threading.Thread(target=self._serve)
        self.thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()

    def _answer(self, name):
        body = b""
        if name in self.types:
            message = self.make(name, self.seconds).message
            message.time_nanos = (self.START + self.seconds) * 10**9
            message.duration_nanos = 10**9
            body = message.SerializeToString()
        heading = {"source": "module", "frequency": 100, "types": self.types, "samples": 100}
        heading |= {"lost": self.lost, "size": len(body)}
        return self.mangle(json.dumps(heading).encode() + b"\n" + body)

    def _serve(self):
        while True:
            time.sleep(0.1)
            try:
                client, _ = self.listener.accept()
            except OSError:
                return
            with client:
                try:
                    client.sendall(self._answer(client.recv(32).decode()))
                    self.seconds += 1
                except OSError:
                    pass
