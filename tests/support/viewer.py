# SPDX-License-Identifier: Apache-2.0
"""Runs `pyroprof view` on loopback."""

import http.client
import os
import subprocess
from urllib.parse import urlsplit

from machines import PYROPROF


class Viewer:
    def __init__(self, *args, cache, **options):
        self.process = subprocess.Popen(
            [PYROPROF, "view", *map(str, args)],
            env={**os.environ, "XDG_CACHE_HOME": str(cache)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.communicate()[1]
        self.port, self.token = urlsplit(self.url).port, self.url.partition("token=")[2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            self.log = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, self.log

    def get(self, target, method="GET", **headers):
        """Returns the response, with its `text`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        connection.request(method, target, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response
