"""Sparing the allocator and the garbage collector in a process that indexes much mail."""

import atexit
import gc
from functools import cache


@cache
def prepare_for_bulk_work() -> None:
    # glibc returns freed memory at once, only to fault it in again for the next message. But it
    # keeps twice the largest block that it has seen freed (mallopt(3), M_MMAP_THRESHOLD), and
    # this one costs nothing, since it is never touched.
    bytes(16 << 20)
    # Otherwise the interpreter takes every object apart before the process ends.
    atexit.register(gc.freeze)
