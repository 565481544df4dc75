"""Statements within one transaction."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import apsw

_STEPS_BETWEEN_CHECKS = 1000
_SORTING_KIB = 4000

Bindings = Sequence[Any] | Mapping[str, Any]
# What a statement may raise because of its file. Damaged text fails to decode.
FAULTS = (apsw.Error, UnicodeDecodeError)


class Transaction:
    """`explain` gives the error to raise for a fault. It is asked at the statement, since
    transactions on several files are often open at once."""

    def __init__(
        self, connection: apsw.Connection, explain: Callable[[Exception], Exception]
    ) -> None:
        self._connection = connection
        self._explain = explain

    def run(self, sql: str, bindings: Bindings = ()) -> None:
        self.rows(sql, bindings)

    def run_many(self, sql: str, rows: Sequence[Bindings]) -> None:
        try:
            if rows:
                self._connection.executemany(sql, rows)
        except FAULTS as fault:
            raise self._explain(fault) from None

    def rows(self, sql: str, bindings: Bindings = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, bindings).fetchall()
        except FAULTS as fault:
            raise self._explain(fault) from None

    def stream(self, sql: str, bindings: Bindings = ()) -> Iterator[Any]:
        """For more rows than memory should hold. Read them all before the transaction ends."""
        try:
            yield from self._connection.execute(sql, bindings)
        except FAULTS as fault:
            raise self._explain(fault) from None

    def sorted_stream(self, sql: str, bindings: Bindings = ()) -> Iterator[Any]:
        """For a statement that sorts before its first row. Each of its sorts would otherwise
        take as much memory again as the page cache."""
        usual = self.value("PRAGMA cache_size")
        self.run(f"PRAGMA cache_size = -{_SORTING_KIB}")
        try:
            rows = self.stream(sql, bindings)
            return chain([*islice(rows, 1)], rows)
        finally:
            self.run(f"PRAGMA cache_size = {usual}")

    def column(self, sql: str, bindings: Bindings = ()) -> list[Any]:
        try:
            return [row[0] for row in self._connection.execute(sql, bindings)]
        except FAULTS as fault:
            raise self._explain(fault) from None

    def value(self, sql: str, bindings: Bindings = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, bindings)
        return rows[0][0] if rows else None

    @contextlib.contextmanager
    def until(self, is_late: Callable[[], bool]) -> Iterator[None]:
        """For reads. Raises TimeoutError from a statement that runs on once it is late."""
        self._connection.set_progress_handler(is_late, _STEPS_BETWEEN_CHECKS)
        try:
            yield
        except apsw.InterruptError:
            raise TimeoutError from None
        finally:
            self._connection.set_progress_handler(None)
