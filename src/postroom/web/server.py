"""Serving the page, on loopback only."""

import os
import socket

import uvicorn

from postroom.app.room import Postroom
from postroom.model.errors import InvalidArgument
from postroom.web.access import HOST, Access
from postroom.web.guard import Guard
from postroom.web.routes import build_app

_CLOSING_SECONDS = 5


class WebServer:
    """Listens from the moment that it is made, so its link works before `run` is reached."""

    def __init__(self, room: Postroom, port: int | None = None) -> None:
        self._listener = _listen(port or 0)
        self.access = Access(self._listener.getsockname()[1])
        config = uvicorn.Config(
            Guard(build_app(room, self.access), self.access),
            # Addresses hold secrets, so no request is logged.
            access_log=False,
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until `stop` or a signal."""
        with self._listener:
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(port: int) -> socket.socket:
    hint = "Give another --port, or none to have a free one chosen."
    if not 0 <= port <= 65535:
        raise InvalidArgument(f"{port} is not a port: they run from 1 to 65535.", hint=hint)
    try:
        return socket.create_server((HOST, port))
    except OSError as fault:
        cause = os.strerror(fault.errno) if fault.errno else str(fault)
        raise InvalidArgument(f"Cannot listen on port {port}: {cause}.", hint=hint) from None
