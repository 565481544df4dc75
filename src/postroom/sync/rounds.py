"""What a caller of a scheduler waits for."""

import threading
import time

from postroom.model.errors import PostroomError


class Round:
    """One sync, from its request to its end."""

    def __init__(self) -> None:
        self.requested = time.monotonic()
        self.done = threading.Event()
        self.error: PostroomError | None = None
