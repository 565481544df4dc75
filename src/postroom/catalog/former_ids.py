"""What a new catalog takes from that of an earlier release: the ids of twins, and known copies.

Twins are messages with the same identifying headers and different content. Which has which id
depends on the order of indexing, and on how a release reads their text.
"""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from postroom.system.database import Transaction

_TWINS = """
    SELECT identity, id, size, digest, (
        SELECT json_group_array(json_array(name, locator))
        FROM placements JOIN folders ON folders.id = home WHERE message = seq
    ) FROM messages WHERE identity IN (SELECT identity FROM messages WHERE id != identity)
"""
_COPIES = """
    WITH copies AS (
        SELECT DISTINCT identity, name, locator
        FROM placements JOIN messages ON seq = message JOIN folders ON folders.id = home
    )
    SELECT * FROM copies
    WHERE identity IN (SELECT identity FROM copies GROUP BY identity HAVING count(*) > 1)
"""

Copy = tuple[str, str]  # a folder's name, and a locator in it


class FormerId(NamedTuple):
    identity: int
    id: int
    size: int
    digest: int
    copies: str  # JSON

    def had(self, copy: Copy) -> bool:
        return list(copy) in json.loads(self.copies)


def twins_in(catalog: Path) -> list[FormerId]:
    """Read the twins from a catalog of any version, as far as damage allows."""
    return [FormerId(*row) for row in _rows_in(catalog, _TWINS, "SELECT * FROM former_ids")]


def copies_in(catalog: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the identity, folder and locator of each copy whose headers another one shares."""
    return _rows_in(catalog, _COPIES)


def _rows_in(catalog: Path, *statements: str) -> Iterator[Any]:
    with (
        contextlib.suppress(apsw.Error),
        contextlib.closing(apsw.Connection(str(catalog), apsw.SQLITE_OPEN_READWRITE)) as db,
    ):
        for sql in statements:
            yield from db.execute(sql)


def keep(db: Transaction, twins: list[FormerId]) -> None:
    db.run_many("INSERT OR IGNORE INTO former_ids VALUES(?, ?, ?, ?, ?)", twins)


def load(db: Transaction, identities: list[int]) -> dict[int, list[FormerId]]:
    """Return the former ids, grouped by identity."""
    found = defaultdict(list)
    sql = "SELECT * FROM former_ids WHERE identity IN (SELECT value FROM json_each(?))"
    for former in map(FormerId._make, db.rows(sql, (json.dumps(identities),))):
        found[former.identity].append(former)
    return found
