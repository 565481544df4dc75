"""A loopback HTTPS server that stands in for every list's unsubscribe address."""

import contextlib
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import NamedTuple

import pytest
import trustme

from postroom.sources import one_click

HOST = "127.0.0.1"
NAME = "lists.example.org"
# Only ever a value to check: the stand-in for `connect` leads to this server instead.
PUBLIC = "93.184.215.14"
_DOMAINS = ("example.org", "example.com", "example.net")


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes


class OneClickServer:
    """While it runs, `one_click` in this process asks no DNS and can reach nothing else.

    Its certificate is trusted, and is for the example domains and one level under them.
    """

    def __init__(self):
        self.requests = []
        self.addresses = {}  # what a name resolves to, or an exception; by default `PUBLIC`
        self.unreachable = set()  # addresses that refuse the connection
        self.lookups = []
        self.connections = []  # the (address, port) that each was meant for
        self.status = 200
        self.raw_reply = None  # bytes in place of a proper answer; b"" hangs up
        self.on_request = lambda request: None  # once it is kept, before the answer

    def url(self, path="/unsubscribe?token=7", host=NAME):
        return f"https://{host}{path}"

    def __enter__(self):
        authority = trustme.CA()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*_DOMAINS, *(f"*.{name}" for name in _DOMAINS)).configure_cert(tls)
        self._cleanup = cleanup = contextlib.ExitStack()
        server = cleanup.enter_context(ThreadingTCPServer((HOST, 0), _Handler))
        server.tls, server.rig, server.daemon_threads = tls, self, True
        self.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        cleanup.callback(server.shutdown)
        patch = cleanup.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SSL_CERT_FILE", cleanup.enter_context(authority.cert_pem.tempfile()))
        patch.setattr(one_click, "resolve", self._resolve)
        patch.setattr(one_click, "connect", self._connect)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _resolve(self, host, port):
        self.lookups.append(host)
        found = self.addresses.get(host, [PUBLIC])
        if isinstance(found, Exception):
            raise found
        return found

    def _connect(self, address, port):
        self.connections.append((address, port))
        if address in self.unreachable:
            raise ConnectionRefusedError("refused")
        return socket.create_connection((HOST, self.port), 10)


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, plain, client, server):
        # A client may refuse the certificate, or leave without reading the answer.
        with contextlib.suppress(OSError), server.tls.wrap_socket(plain, server_side=True) as tls:
            super().__init__(tls, client, server)

    def do_POST(self):
        rig = self.server.rig
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, dict(self.headers), body)
        rig.requests.append(request)
        rig.on_request(request)
        if rig.raw_reply is not None:
            self.wfile.write(rig.raw_reply)
            return
        self.send_response(rig.status)
        self.send_header("Location", rig.url("/elsewhere"))
        self.send_header("Set-Cookie", "seen=1")
        self.end_headers()

    def log_message(self, *_):
        pass
