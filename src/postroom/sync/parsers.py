"""Parses mail in worker processes. A worker ends with its input, so none outlives its parent."""

import atexit
import contextlib
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import IO, TYPE_CHECKING, Any

from postroom.catalog.indexed_message import IndexedMessage, index_messages
from postroom.model.message import Extent
from postroom.model.reader import Fetched
from postroom.sync.spool import HELD_CHARACTERS, characters_in

if TYPE_CHECKING:  # a sync that finds nothing new does without this, and without pickle
    from subprocess import Popen

# On a shared core, reads and the one writer go first: all else waits for them.
_NICENESS = 3
# One process writes the catalog, and it cannot keep up with more.
_MOST_WORKERS = 3
# A server allows us three connections, and one stays free for reads. Each thread feeds one worker.
SERVER_THREADS = 2
# Below this many messages, starting processes costs more than it saves.
_WORTH_PROCESSES = 1000
# The writer leaves part of its core idle. A parser there repays its start only in a long sync,
# or where it starts while we wait for a server.
_WORTH_SHARING, _WORTH_SHARING_FOR_SERVER = 10_000, 3000
_CHUNK_BYTES = 2_000_000  # parsing is quicker in long runs
_READY = b"ready"
_PIPE_BYTES, _BUFFER_BYTES = 1 << 20, 1 << 18


@cache
def _prepare_for_bulk_work() -> None:
    # glibc returns freed memory at once, only to fault it in again for the next message. But it
    # keeps twice the largest block that it has seen freed (mallopt(3), M_MMAP_THRESHOLD), and
    # this one costs nothing, since it is never touched.
    bytes(16 << 20)
    # Otherwise the interpreter takes every object apart before the process ends.
    atexit.register(gc.freeze)


def chunks(copies: Iterable[Fetched]) -> Iterator[list[Fetched]]:
    """Group copies for parsing, so that only so many bytes are held at once."""
    chunk: list[Fetched] = []
    size = 0
    for copy in copies:
        chunk.append(copy)
        size += len(copy.raw)
        if size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _send(pipe: IO[bytes], value: object) -> None:
    """Plain tuples and lists pickle several times faster than named tuples."""
    import pickle

    pickler = pickle.Pickler(pipe, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # no cycles, so no need to remember each object
    pickler.dump(value)
    pipe.flush()


def main() -> None:
    import pickle
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(_NICENESS)
    # Parsing makes many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(200_000)
    _prepare_for_bulk_work()
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    answers.write(_READY)
    answers.flush()
    while True:
        try:
            account_key, work = pickle.load(requests)
        except EOFError:
            return
        _send(answers, _answer(account_key, work))


def _answer(account_key: str, work: Any) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Parse all of a list of copies, or as many as may be held of those that a function reads."""
    locators: list[str] = []
    indexed: list[IndexedMessage] = []
    for chunk in chunks(work()) if callable(work) else [list(map(Fetched._make, work))]:
        locators += [copy.locator for copy in chunk]
        indexed += index_messages(account_key, chunk)
        if characters_in(indexed) > HELD_CHARACTERS:
            break
    return locators, list(map(tuple, indexed))


if __name__ == "__main__":
    main()


def worker_count(message_count: int, *, is_remote: bool = False) -> int:
    """How many processes should parse beside the one that writes."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    most = SERVER_THREADS if is_remote else _MOST_WORKERS
    if cores > 1 and message_count >= (_WORTH_SHARING_FOR_SERVER if is_remote else _WORTH_SHARING):
        return min(cores, most)
    # A lone parser beside the writer costs a fifth more CPU, and saves hardly any time.
    return min(cores - 1, most) if cores > 2 and message_count >= _WORTH_PROCESSES else 0


class Parsers:
    """Parses in the calling thread or, once it has `workers`, in that many processes."""

    def __init__(self, account_key: str) -> None:
        self.workers = 0
        self._account_key = account_key
        self._idle: list[Popen[bytes]] = []
        self._starting: list[Popen[bytes]] = []
        self._turns = threading.Semaphore(0)

    def prepare_for(self, message_count: int, *, is_remote: bool) -> None:
        """Start the workers that so many messages repay. Call this while no thread is parsing."""
        if message_count >= _WORTH_PROCESSES:
            _prepare_for_bulk_work()
            self.use_processes(worker_count(message_count, is_remote=is_remote))

    def use_processes(self, count: int) -> None:
        self.workers, self._turns = count, threading.Semaphore(count)
        with contextlib.suppress(OSError):
            while len(self._idle) + len(self._starting) < count:
                self._starting.append(_start())

    def parse(self, copies: Sequence[Fetched]) -> list[IndexedMessage]:
        if not self.workers or not copies:
            return index_messages(self._account_key, copies)
        if answer := self._ask(list(map(tuple, copies))):
            return answer[1]
        if not self.workers:
            return self.parse(copies)
        if len(copies) > 1:
            return [message for copy in copies for message in self.parse([copy])]
        # This message kills the parser. Its headers still get it listed.
        return index_messages(self._account_key, [copies[0]._replace(extent=Extent.HEADERS)])

    def fetch_and_parse(self, fetch: Callable[[], Iterator[Fetched]]) -> dict[str, IndexedMessage]:
        """Have a worker call `fetch`. Returns messages by locator, and may leave out any."""
        answer = self._ask(fetch)
        return dict(zip(*answer, strict=True)) if answer else {}

    def close(self) -> None:
        self.workers = 0
        for processes in (self._idle, self._starting):
            while processes:
                _end(processes.pop())

    def _ask(self, work: object) -> tuple[list[str], list[IndexedMessage]] | None:
        """Return locators and their messages, or None if the worker died or none could start."""
        import pickle

        process = None
        with self._turns:
            try:
                process = self._take()
                assert process.stdin and process.stdout
                _send(process.stdin, (self._account_key, work))
                locators, indexed = pickle.load(process.stdout)
            except BaseException as fault:
                if process:
                    _end(process)
                if isinstance(fault, OSError | EOFError | pickle.UnpicklingError):
                    return None
                raise
            self._idle.append(process)
        return locators, list(map(IndexedMessage._make, indexed))

    def _take(self) -> "Popen[bytes]":
        with contextlib.suppress(IndexError):
            # One that was killed while idle would cost the next message its text.
            while (idle := self._idle.pop()).poll() is not None:
                _end(idle)
            return idle
        process = None
        try:
            with contextlib.suppress(IndexError):
                process = self._starting.pop()
            process = process or _start()
            assert process.stdout
            if process.stdout.read(len(_READY)) != _READY:
                raise EOFError
        except (OSError, EOFError):
            self.workers = 0  # a process that cannot start is no fault of a message
            if process:
                _end(process)
            raise
        return process


def _start() -> "Popen[bytes]":
    import subprocess

    # -P: a folder named like a module in the working directory must not be imported.
    command = [sys.executable, "-P", "-m", "postroom.sync.parsers"]
    pipe = subprocess.PIPE
    # Large buffers, since after each read or write a thread must wait for the GIL.
    process = subprocess.Popen(
        command, _BUFFER_BYTES, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    )
    _widen_pipes(process)
    return process


def _widen_pipes(process: "Popen[bytes]") -> None:
    """Enlarge the pipes, since each time one fills both ends wait for a turn on a core."""
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _end(process: "Popen[bytes]") -> None:
    process.kill()
    with contextlib.suppress(OSError):
        process.__exit__(None, None, None)
