# SPDX-License-Identifier: Apache-2.0
"""What profiles are sent to: the Collector's receiver, and a mock for injecting faults."""

import json
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pprof
from machines import ROOT, free_port

PushRequest = pprof.message_class(
    {
        "Request": "series:*Series",
        "Series": "labels:*Pair samples:*Raw",
        "Pair": "name:string value:string",
        "Raw": "raw_profile:bytes",
    },
    "Request",
)

# Shell functions for a PostgreSQL server that listens only on a socket in a guest's /tmp.
POSTGRES = """bin=$(echo /usr/lib/postgresql/*/bin)
    data=/tmp/postgres; mkdir $data; chown nobody $data
    as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups $bin/"$@"; }
    sql() { $bin/psql -qAt -h /tmp -U nobody -d postgres "$@"; }
"""


def wait_for(condition, seconds=30, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    time: float
    status: int = 0

    @cached_property
    def _series(self):
        (series,) = PushRequest.FromString(self.body).series
        return series

    @cached_property
    def labels(self):
        return {pair.name: pair.value for pair in self._series.labels}

    @cached_property
    def profile(self):
        (sample,) = self._series.samples
        return pprof.parse(sample.raw_profile)


class MockServer:
    """`answer` takes a Request, and gives None for 200, or a status, a body and headers."""

    def __init__(self, answer=lambda request: None, certificates=None):
        self.answer, self.requests = answer, []
        self.port, self.certificates, self.server = free_port(), certificates, None
        self.url = f"http{'s' if certificates else ''}://127.0.0.1:{self.port}"
        self.stopped = threading.Event()
        self.start()

    def start(self):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(self.path, self.headers, body, time.monotonic())
                mock.requests.append(request)
                status, text, headers = mock.answer(request) or (200, "", {})
                request.status = status
                with suppress(OSError):
                    self.send_response(status)
                    for name, value in {"Content-Length": len(text), **headers}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(text.encode("latin-1"))

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self.stopped.clear()
        ThreadingHTTPServer.request_queue_size = 128
        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(
                *(self.certificates / f"server.{end}" for end in ("pem", "key"))
            )
            context.load_verify_locations(self.certificates / "client.pem")
            context.verify_mode = ssl.CERT_REQUIRED
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.server.shutdown()
        self.server.server_close()

    def hang(self, request):
        """An answer that does not come while the server runs."""
        self.stopped.wait()
        return 503, "", {}

    @property
    def accepted(self):
        return [request for request in self.requests if request.status == 200]

    def total_ns(self):
        return sum(request.profile.total_ns for request in self.accepted)


def make_certificates(shell):
    """Writes server.pem, client.pem and their keys, each signed by itself."""
    shell.here("""for name in server client; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \\
            -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.pem; done""")
    return shell.directory


def build_receiver(tag=""):
    program = ROOT / f"build/otlp-receiver{tag and '-'}{tag}"
    command = ["go", "build", f"-tags={tag}", "-o", program, "."]
    subprocess.run(command, cwd=ROOT / "tests/otlp", check=True)
    return program


class Receiver:
    def __init__(self, program, directory, environment=None, **ports):
        self.ports = {"grpc": free_port(), "http": free_port(), **ports}
        self.output = directory / "received.json"
        with self.output.open("w") as output:
            addresses = [f"127.0.0.1:{port}" for port in self.ports.values()]
            self.process = subprocess.Popen(
                [program, *addresses], stdout=output, stderr=subprocess.PIPE, env=environment
            )
        assert b"ready\n" in self.process.stderr

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def flags(self, protocol, host="127.0.0.1"):
        port = self.ports[protocol.partition("/")[0]]
        return f"--otlp http://{host}:{port} --otlp-protocol {protocol}"

    def profiles(self):
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]


@contextmanager
def raw_server(reply):
    """Serves the bytes of `reply`, and keeps each connection open unless the reply says close."""
    held = []

    def serve():
        with suppress(OSError):
            while True:
                held.append(listener.accept()[0])
                with suppress(OSError):
                    held[-1].recv(4096)
                    held[-1].sendall(reply)
                if b"close" in reply[:100]:
                    held[-1].close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def http_reply(body, length=None, status="200 OK"):
    size = "" if length == 0 else f"Content-Length: {length or len(body)}\r\n"
    return f"HTTP/1.1 {status}\r\nConnection: close\r\n{size}\r\n".encode() + body
