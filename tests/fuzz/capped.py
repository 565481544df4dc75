"""A child process that the system ends if one call takes too much memory or CPU."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

MEMORY_BYTES = 2 << 30
CPU_SECONDS = 30  # many times what any case needs


class Capped:
    def __init__(self):
        self._pool = None

    def __call__(self, function, *arguments):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_run, function, arguments).result()
        except BrokenProcessPool:
            self.close()
            raise AssertionError("it ran out of CPU time or memory") from None

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _run(function, arguments):
    for kind, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_AS, MEMORY_BYTES),
        (resource.RLIMIT_CPU, int(time.process_time()) + CPU_SECONDS),
    ):
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
    return function(*arguments)
