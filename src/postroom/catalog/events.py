"""An index of one calendar, so that a week costs no pass over all of its events."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from postroom.catalog.compression import CorruptText, Packer, unpack_text
from postroom.catalog.records import RecordIndex
from postroom.formats.ical.clocks import DAY, EARLIEST, LATEST
from postroom.formats.ical.series import Series
from postroom.model.errors import StorageError
from postroom.model.ids import format_id, record_number
from postroom.model.stores import Record, Store
from postroom.query.words import folded
from postroom.system.database import Transaction

_MOST_PROBLEMS = 5
_SEARCHES_KEPT = 10
_WEEKS = 52
_YEAR = 365 * DAY + 20_952  # on average, from which the calendar strays by under three days
_AMONG = "IN (SELECT value FROM json_each(?))"


class IndexedEvent(NamedTuple):
    id: str
    key: str
    series: Series  # shared between calls: never change it


class Changes(NamedTuple):
    """Selects the events that changed after a revision of the index, and those with these ids."""

    after: int
    also: Collection[str]


def event_id(store: Store, key: str) -> str:
    return format_id(record_number(store.key, key))


class EventIndex(RecordIndex):
    FILE = "calendars/events-2-{}.sqlite"
    SCHEMA = """
    CREATE TABLE records (
        key TEXT PRIMARY KEY, revision INTEGER NOT NULL, id TEXT NOT NULL,
        is_task INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
        weeks INTEGER NOT NULL, problem TEXT, words TEXT NOT NULL, text BLOB NOT NULL
    );
    CREATE INDEX by_time ON records (is_task, last, first, weeks);
    CREATE INDEX by_id ON records (id);
    CREATE INDEX by_revision ON records (revision, id);
    CREATE INDEX troubled ON records (problem) WHERE problem IS NOT NULL;
    CREATE TABLE searches (digest TEXT UNIQUE, revision INTEGER NOT NULL, found TEXT NOT NULL);
    """

    def update(self, give_up: Callable[[], bool] = lambda: False) -> list[str]:
        gaps = super().update(give_up)
        if len(gaps) > _MOST_PROBLEMS:
            gaps[_MOST_PROBLEMS:] = [f"{len(gaps) - _MOST_PROBLEMS:,} more have such faults"]
        return gaps

    def near(
        self, start: int, end: int, is_task: bool, words: Sequence[str], only: Changes | None = None
    ) -> list[IndexedEvent]:
        """Return the events that may touch the span and hold all these folded words."""
        condition = "is_task = ? AND last >= ? AND first <= ? AND weeks & ?"
        condition += " AND instr(words, ?)" * len(words)
        bindings = [is_task, start, end, _weeks(start, end), *words]
        if only:
            changed = f"SELECT rowid FROM records WHERE revision > ? OR id {_AMONG}"
            condition = f"+{condition} AND rowid IN ({changed})"  # + rules out the index by time
            bindings += [only.after, json.dumps([*only.also])]
        return self._select(condition, bindings)

    def named(self, name: str) -> list[IndexedEvent]:
        """Return the events with this id or UID."""
        return self._select("id = ? OR key = ?", [name.lower(), name])

    def with_ids(self, ids: Collection[str]) -> list[IndexedEvent]:
        return self._select(f"id {_AMONG}", [json.dumps([*ids])])

    def revision(self) -> int:
        with self._reading() as db:
            return int(db.value("SELECT revision FROM listing") or 0)

    def unchanged_since(self, revision: int) -> set[str]:
        with self._reading() as db:
            sql = "SELECT json_group_array(id) FROM records WHERE revision <= ?"
            return set(json.loads(db.value(sql, [revision])))

    def recall(self, search: str) -> tuple[int, Any] | None:
        """Return what a search found, after the revision at which it did."""
        with self._reading() as db:
            rows = db.rows("SELECT revision, found FROM searches WHERE digest = ?", [_hash(search)])
        return (rows[0][0], json.loads(rows[0][1])) if rows else None

    def remember(self, search: str, found: object) -> None:
        """Keep what a search found within `unchanging`, if that can be done without waiting."""
        row = _hash(search), self.revision(), json.dumps(found, separators=(",", ":"))
        with suppress(StorageError), self._database.writing_unless_busy() as db:
            if self._database.file_id() == self._snapshot_file:
                db.run("INSERT OR REPLACE INTO searches VALUES (?, ?, ?)", row)
                newest = f"SELECT rowid FROM searches ORDER BY rowid DESC LIMIT {_SEARCHES_KEPT}"
                db.run(f"DELETE FROM searches WHERE rowid NOT IN ({newest})")

    def _select(self, condition: str, bindings: Sequence[object]) -> list[IndexedEvent]:
        with self._reading() as db:
            rows = db.rows(f"SELECT id, key, text FROM records WHERE {condition}", bindings)
        try:
            return [IndexedEvent(id_, key, _series(text)) for id_, key, text in rows]
        except CorruptText as fault:
            raise self._database.replace_damaged(self._database.file_id(), str(fault)) from None

    @cached_property
    def _packer(self) -> Packer:
        return Packer()

    def _columns(self, record: Record) -> Sequence[Any]:
        packed = self._packer.pack(record.text.encode())
        return event_id(self.store, record.key), *_facts(record), packed

    def _problems(self, db: Transaction) -> list[str]:
        return db.column("SELECT problem FROM records WHERE problem IS NOT NULL")

    def _unreadable(self, cause: str) -> str:
        shown = ", and is shown as it was last read" if self._is_filled else ""
        return f"it cannot be read ({cause}){shown}"


def _weeks(start: int, end: int) -> int:
    """Return a bit for each week of the year in a span, so that a week parses few birthdays."""
    first, last = ((instant * _WEEKS) // _YEAR for instant in (start, end))
    if not 0 <= last - first < _WEEKS:
        return -1
    return sum(1 << week % _WEEKS for week in range(first, last + 1))


def _hash(search: str) -> str:
    return hashlib.sha256(ascii(search).encode()).hexdigest()


def _facts(record: Record) -> tuple[bool, int, int, int, str | None, str]:
    try:
        series = Series(record.text)
        first, last = series.bounds()
        weeks = _weeks(*series.yearly_bounds() or (first, last))
    except (ValueError, OverflowError) as fault:
        problem = f"{record.key[:60]!r} is left out: {fault}"
        return False, LATEST, EARLIEST, 0, problem, ""
    words = folded("\n".join(entry.searchable for entry in series.entries))
    is_task = bool(series.main and series.main.is_task)
    return is_task, first, last, weeks, next(iter(series.problems), None), words


@lru_cache(maxsize=2048)  # at about 4 kB each
def _series(packed: bytes) -> Series:
    return Series(unpack_text(packed))
