"""How a server's process ends."""

import os
import signal
from typing import NoReturn

from postroom.app.room import Postroom


def leave(room: Postroom) -> NoReturn:
    try:
        room.close()
    finally:
        # A thread may be stuck on a dead connection or on standard input. All that we
        # store survives a kill, so none is waited for.
        os._exit(0)


def leave_on_signals(room: Postroom) -> None:
    for name in ("SIGTERM", "SIGINT", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, frame: leave(room))
