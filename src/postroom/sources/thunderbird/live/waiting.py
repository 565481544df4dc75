"""Waiting for Thunderbird, whose calls return before its files show what they did."""

import time
from collections.abc import Callable

_LONGEST_PAUSE = 0.25


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.01
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
    return True
