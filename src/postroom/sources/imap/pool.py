"""An account's few connections, each lent to one owner at a time."""

import threading
from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import TypeVar

from postroom.model.errors import ConnectionFailed, PostroomError, Unreachable
from postroom.sources.imap.connection import Connection
from postroom.sources.imap.errors import Dropped

MAX_CONNECTIONS = 3

T = TypeVar("T")
P = TypeVar("P")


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

    def change(self, prepare: Callable[[Connection], P], act: Callable[[Connection, P], T]) -> T:
        """Run `act` at most once. `prepare` is repeated as a read is, and must talk to the
        server: that shows the connection to be alive."""
        closings = self.closings
        may_retry = True
        while True:
            try:
                with self.borrowed() as connection:
                    prepared = prepare(connection)
                    may_retry = False
                    with _reset_on_failure(connection):
                        return act(connection, prepared)
            except Dropped:
                self._check_open(closings)
                if not may_retry:
                    raise
                may_retry = False

    def vacate(self, folders: Container[bytes | None]) -> None:
        """End the spare connections that have one of these open."""
        with self._changed:
            for connection in [spare for spare in self._spare if spare.folder in folders]:
                self._spare.remove(connection)
                connection.wire.leave()

    @contextmanager
    def borrowed(self) -> Iterator[Connection]:
        connection = self.take()
        try:
            yield connection
        except BaseException as error:
            self.give_back(connection, reusable=_is_orderly(error))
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


def _is_orderly(error: BaseException) -> bool:
    """Anything but a refusal may have left a command half sent, or a response half read."""
    return isinstance(error, PostroomError) and not isinstance(error, Unreachable)


@contextmanager
def _reset_on_failure(connection: Connection) -> Iterator[None]:
    """A change still queued here must not reach the server after we have looked for its effect."""
    connection.wire.reset_on_close(True)
    try:
        yield
    except BaseException as error:
        if not _is_orderly(error):
            connection.wire.shutdown()  # no LOGOUT: it could complete a half-sent message
        raise
    finally:
        connection.wire.reset_on_close(False)
