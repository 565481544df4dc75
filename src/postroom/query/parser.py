"""Query text to a tree."""

from datetime import UTC, datetime

from postroom.model.query import And, Query
from postroom.query.limits import MAX_CHARACTERS, MAX_DEPTH, MAX_TERMS, check_limit

__all__ = ["MAX_CHARACTERS", "MAX_DEPTH", "MAX_TERMS", "parse_query"]

_EVERYTHING = ("", "*", '""')


def parse_query(text: str, now: datetime | None = None) -> Query:
    """Read a query. Relative dates count from `now`, and days are those of the local zone.

    Raises:
        InvalidArgument: it has no clear meaning; the hint says how to write it.
        LimitExceeded: it is too long or too deeply nested.
    """
    check_limit(len(text), MAX_CHARACTERS, "characters")
    if text.strip() in _EVERYTHING:
        return And(())
    # Imported here, since its patterns are slow to compile and many commands have no query.
    from postroom.query.grammar import read_query

    return read_query(text, now or datetime.now(UTC))
