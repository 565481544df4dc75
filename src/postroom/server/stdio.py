"""Serving one client on standard input and output."""

import os
import signal
from types import FrameType
from typing import NoReturn

import anyio
from mcp.server.lowlevel import NotificationOptions
from mcp.server.stdio import stdio_server

from postroom.app.room import Postroom
from postroom.server.mcp_server import build_server


def serve(room: Postroom) -> NoReturn:
    """Exits the process when the client goes."""

    def leave(number: int = 0, frame: FrameType | None = None) -> NoReturn:
        try:
            room.close()
        finally:
            # A thread may be stuck on a dead connection or on standard input. All that we
            # store survives a kill, so none is waited for.
            os._exit(0)

    async def run() -> None:
        server = build_server(room)
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, options)

    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), leave)
    try:
        anyio.run(run)
    except* (BrokenPipeError, anyio.BrokenResourceError, anyio.ClosedResourceError):
        pass
    leave()
