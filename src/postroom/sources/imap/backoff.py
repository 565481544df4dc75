"""How long to leave alone a server that is rationing requests."""

import math
import time

from postroom.sources.imap.errors import Throttled
from postroom.sources.imap.quirks import suggested_pause

FIRST_PAUSE = 1.0  # where the server suggests none; it doubles while the refusals last
LONGEST_PAUSE = 3600.0
PATIENCE = 5.0  # a longer pause is reported instead of sat out


class Backoff:
    """Shared by an account's connections, since the server counts by account."""

    def __init__(self) -> None:
        self._until = self._pause = 0.0
        self._reason = ""

    def note_refusal(self, reason: str) -> None:
        self._pause = min(max(self._pause * 2, FIRST_PAUSE), LONGEST_PAUSE)
        pause = min(suggested_pause(reason) or self._pause, LONGEST_PAUSE)
        self._until, self._reason = max(self._until, time.monotonic() + pause), reason

    def note_success(self) -> None:
        self._pause = 0.0

    def seconds_to_wait(self) -> float:
        """Raises: Throttled, if that is more than a caller should wait."""
        seconds = max(0.0, self._until - time.monotonic())
        if seconds > PATIENCE:
            raise Throttled(self._reason, hint=f"Try again in {math.ceil(seconds)} seconds.")
        return seconds
