"""Serving the page, on loopback only."""

import uvicorn

from postroom.app.room import Postroom
from postroom.system.listening import UVICORN_OPTIONS, listen
from postroom.web.access import HOST, Access
from postroom.web.guard import Guard
from postroom.web.routes import build_app

_CLOSING_SECONDS = 5


class WebServer:
    """Listens from the moment that it is made, so its link works before `run` is reached."""

    def __init__(self, room: Postroom, port: int | None = None) -> None:
        hint = "Give another --port, or none to have a free one chosen."
        self._listener = listen(HOST, port or 0, hint)
        self.access = Access(self._listener.getsockname()[1])
        config = uvicorn.Config(
            Guard(build_app(room, self.access), self.access),
            log_level="error",
            timeout_graceful_shutdown=_CLOSING_SECONDS,
            **UVICORN_OPTIONS,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until `stop` or a signal."""
        with self._listener:
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True
