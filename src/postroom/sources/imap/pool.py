"""An account's few connections, each lent to one owner at a time."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from postroom.model.errors import ConnectionFailed, PostroomError, Unreachable
from postroom.sources.imap.connection import Connection
from postroom.sources.imap.errors import Dropped

MAX_CONNECTIONS = 3

T = TypeVar("T")


class Pool:
    """First come, first served. Long jobs borrow once per step, so none starves another."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._changed = threading.Condition()
        self._queue: deque[object] = deque()
        self._spare: list[Connection] = []
        self._lent: set[Connection] = set()
        self._places_taken = 0  # by connections that are lent or being opened
        self.closings = 0  # work begun before a `close` must not reconnect after it

    def read(self, action: Callable[[Connection], T]) -> T:
        """Run something that is safe to repeat, a second time if the connection drops."""
        closings = self.closings
        try:
            with self.borrowed() as connection:
                return action(connection)
        except Dropped:
            self._check_open(closings)
        try:
            with self.borrowed() as connection:
                return action(connection)
        except Dropped:
            self._check_open(closings)
            raise

    @contextmanager
    def borrowed(self) -> Iterator[Connection]:
        connection = self.take()
        try:
            yield connection
        except BaseException as error:
            # Anything but an orderly refusal may have left a response half read.
            orderly = isinstance(error, PostroomError) and not isinstance(error, Unreachable)
            self.give_back(connection, reusable=orderly)
            raise
        self.give_back(connection, reusable=True)

    def take(self) -> Connection:
        """Borrow a connection until `give_back`."""
        turn = object()
        with self._changed:
            closings = self.closings
            self._queue.append(turn)
            try:
                while self._queue[0] is not turn or self._places_taken == MAX_CONNECTIONS:
                    self._changed.wait()
                    self._check_open(closings)
            finally:
                self._queue.remove(turn)
                self._changed.notify_all()
            self._places_taken += 1
            if self._spare:
                self._lent.add(connection := self._spare.pop())
                return connection
        try:
            connection = self._connect()
            with self._changed:
                if closings != self.closings:
                    connection.wire.leave()
                self._check_open(closings)
                self._lent.add(connection)
        except BaseException:
            self._free_place()
            raise
        return connection

    def give_back(self, connection: Connection, *, reusable: bool) -> None:
        with self._changed:
            if reusable and connection in self._lent:
                self._spare.append(connection)
            else:
                connection.wire.leave()
                # What broke one, such as a night's sleep, has usually broken the others.
                self._drop_spares()
            self._lent.discard(connection)
            self._free_place()

    def close(self) -> None:
        with self._changed:
            self.closings += 1
            self._drop_spares()
            while self._lent:
                self._lent.pop().wire.interrupt()
            self._changed.notify_all()

    def _free_place(self) -> None:
        with self._changed:
            self._places_taken -= 1
            self._changed.notify_all()

    def _drop_spares(self) -> None:
        while self._spare:
            self._spare.pop().wire.leave()

    def _check_open(self, closings: int) -> None:
        if closings != self.closings:
            raise ConnectionFailed("The account was closed while it was in use.")
