"""A rule's condition from a typed query. Rules compare letters where a search compares words."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from postroom.model.errors import InvalidArgument, Unsupported
from postroom.model.query import Aged, Compared, Dated, Field, How, Me, Or, Query, Term, Text
from postroom.query.parser import parse_query
from postroom.query.tree import rewrite, terms

DAY_SECONDS = 86_400
LIST_HEADER = "list-id"
ADDRESS_PARTS = ("from", "to", "cc", "bcc")
_BRACKETED = re.compile(r"<([^<>\s]+)>\s*$")
# As in a search, where "ada.lovelace" is no domain.
_DOMAIN = re.compile(r"\w[\w.-]*\.([a-z]{2}|com|org|net|edu|gov|info|biz|dev|app|test|invalid)")
_LATER = timedelta(days=400)


def read_condition(text: str, addresses: Sequence[str] = ()) -> Query:
    """`addresses` are what `me` means. Terms that need no translation stay as they are.

    Raises:
        InvalidArgument, LimitExceeded, Unsupported
    """
    now = datetime.now(UTC).replace(microsecond=0)
    # A date that comes out otherwise on another day is relative.
    later: Iterator[Term] = (term for term, _ in terms(parse_query(text, now + _LATER)))

    def translated(term: Term) -> Query:
        if next(later) != term and isinstance(term, Dated):
            return _age(term, now, text)
        if isinstance(term, Me):
            if not addresses:
                raise InvalidArgument('"me" is unknown here.', hint="Give the address itself.")
            return Or(tuple(Compared(term.field.value, How.IS, each) for each in addresses))
        return _compared(term) if isinstance(term, Text) else term

    return rewrite(parse_query(text, now), translated)


def aged(days: int, *, older: bool, now: datetime | None = None) -> Aged:
    moment = int((now or datetime.now(UTC)).timestamp()) - days * DAY_SECONDS
    return Aged(end=moment, days=days) if older else Aged(start=moment, days=days)


def _age(term: Dated, now: datetime, text: str) -> Aged:
    bounds = [bound for bound in (term.start, term.end) if bound is not None]
    days, rest = divmod(int(now.timestamp()) - bounds[0], DAY_SECONDS)
    if rest or len(bounds) > 1:
        raise Unsupported(
            f"A rule cannot hold the relative date in {text[:200]!r}.",
            hint="Use newer_than: or older_than: with days, like 30d, or a fixed date.",
        )
    return aged(days, older=term.start is None, now=now)


def _compared(term: Text) -> Query:
    if term.field in (Field.ANY, Field.FILENAME, Field.TYPE):
        return term
    if term.field == Field.LIST:
        return Compared(LIST_HEADER, How.CONTAINS, term.text)
    part = term.field.value
    if part not in ADDRESS_PARTS or term.prefix:
        return Compared(part, How.CONTAINS, term.text)
    bracketed = _BRACKETED.search(term.text)
    text = (bracketed[1] if bracketed else term.text).strip().removeprefix("*")
    if " " not in text:
        if text.endswith("@"):
            return Compared(part, How.BEGINS, text)
        if "@" in text and "." in text.rpartition("@")[2]:
            return Compared(part, How.ENDS if text.startswith("@") else How.IS, text)
        if _DOMAIN.fullmatch(text.lower()):
            return Compared(part, How.DOMAIN, text)
    return Compared(part, How.CONTAINS, term.text)
