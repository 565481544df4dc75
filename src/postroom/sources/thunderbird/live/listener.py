"""This process's loopback port, to which one add-on connects."""

import contextlib
import itertools
import logging
import socket
import threading
import time
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any

from cryptography.exceptions import InvalidTag
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from postroom.sources.thunderbird.live.channel import SEALED_RECORD_BYTES, Channel

_HOST = "127.0.0.1"
_HANDSHAKE_SECONDS = 10.0
_WRONG_SECRET = 4001

# What strangers send to the port is not worth a line in the client's log.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


class Peer:
    """An add-on that has proved the secret, for as long as its connection lasts."""

    def __init__(self, channel: Channel, build: str, origin: str) -> None:
        self.build, self.origin = build, origin
        self._channel = channel
        self._ids = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}

    def ask(self, name: str, arguments: dict[str, Any], timeout: float) -> Any:
        """Send the call once, and give its answer. None if that never came."""
        call_id = next(self._ids)
        answer = self._waiting[call_id] = Future()
        try:
            self._channel.send({"id": call_id, "name": name, "args": arguments})
            return answer.result(timeout)
        except (ConnectionClosed, TimeoutError):
            return None
        finally:
            self._waiting.pop(call_id, None)

    def take_answer(self) -> None:
        message = self._channel.receive()
        if answer := self._waiting.pop(message["id"], None):
            answer.set_result(message)

    def give_up(self) -> None:
        with contextlib.suppress(KeyError):
            while True:
                self._waiting.popitem()[1].set_result(None)


class Listener:
    """Takes the lowest free port of `ports`, or raises OSError."""

    def __init__(self, secret: str, ports: range) -> None:
        self._secret = secret
        self._peers: list[Peer] = []
        self._changed = threading.Condition()
        # A hint for the error only: anybody can claim it.
        self.wrong_secret_at = float("-inf")
        listening = bind_lowest(ports)
        self.port: int = listening.getsockname()[1]
        server = serve(
            self._serve,
            sock=listening,
            process_request=self._screen,
            compression=None,
            server_header="postroom",  # what the add-on's probe looks for
            open_timeout=_HANDSHAKE_SECONDS,
            close_timeout=1,
            # Thunderbird can be busy for long, and on loopback its end is always noticed.
            ping_interval=None,
            max_size=SEALED_RECORD_BYTES,
            max_queue=4,
            logger=_SILENT,
        )
        # The threads that it starts are daemons too, so none keeps the process from ending.
        threading.Thread(target=server.serve_forever, name="thunderbird link", daemon=True).start()

    def peers(self, wait: float) -> list[Peer]:
        """The add-ons that are connected, after waiting for a first one or for a refusal."""
        began = time.monotonic()
        with self._changed:
            self._changed.wait_for(lambda: self._peers or self.wrong_secret_at > began, wait)
            return list(self._peers)

    def _screen(self, connection: ServerConnection, request: Request) -> Response | None:
        hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
        is_addon = len(origins) == 1 and origins[0].startswith("moz-extension://")
        if is_addon and hosts == [f"{_HOST}:{self.port}"] and "Upgrade" in request.headers:
            return None
        return connection.respond(HTTPStatus.FORBIDDEN, "")

    def _serve(self, connection: ServerConnection) -> None:
        try:
            channel = Channel(connection, self._secret, self.port, _HANDSHAKE_SECONDS)
            channel.send({})
            build = channel.receive(_HANDSHAKE_SECONDS)["build"]
            assert connection.request
            self._keep(Peer(channel, build, connection.request.headers["Origin"]))
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code == _WRONG_SECRET:
                with self._changed:
                    self.wrong_secret_at = time.monotonic()
                    self._changed.notify_all()
        except (InvalidTag, ValueError, TimeoutError):
            pass
        finally:
            connection.close()

    def _keep(self, peer: Peer) -> None:
        with self._changed:
            self._peers.append(peer)
            self._changed.notify_all()
        try:
            while True:
                peer.take_answer()
        finally:
            with self._changed:
                self._peers.remove(peer)
            peer.give_up()


def bind_lowest(ports: range) -> socket.socket:
    for port in ports[:-1]:
        with contextlib.suppress(OSError):
            return socket.create_server((_HOST, port))
    return socket.create_server((_HOST, ports[-1]))
