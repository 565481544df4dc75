"""What Thunderbird's search terms mean, as a condition."""

from collections.abc import Sequence
from datetime import date, timedelta

from postroom.model.errors import Unsupported
from postroom.model.query import (
    And,
    Compared,
    Dated,
    How,
    Is,
    Mark,
    Not,
    Or,
    Query,
    Sized,
    Tagged,
)
from postroom.model.rules import Vocabulary
from postroom.rules.conditions import ADDRESS_PARTS, aged
from postroom.rules.spelling import start_of
from postroom.rules.thunderbird.terms import MONTHS, SearchTerm

PARTS = {
    "all addresses": ADDRESS_PARTS,
    "to or cc": ("to", "cc"),
    **{part: (part,) for part in ("subject", "body", "from", "to", "cc")},
}
STATUSES: dict[str, Query] = {
    "read": Not(Is(Mark.UNREAD)),
    "flagged": Is(Mark.FLAGGED),
    "replied": Is(Mark.ANSWERED),
}
_OPPOSITES = {"doesn't contain": "contains", "isn't": "is"}
_KILOBYTE = 1024


def condition_of(terms: Sequence[SearchTerm], vocabulary: Vocabulary) -> Query:
    """Raises: Unsupported, with a clause that names the term."""
    condition = _meaning(terms[0], vocabulary)
    for term in terms[1:]:  # from left to right: AND binds no tighter than OR
        kind = Or if term.is_or else And
        parts = (condition, _meaning(term, vocabulary))
        condition = kind(tuple(each for part in parts for each in _members(part, kind)))
    return _with_domains(condition) if isinstance(condition, Or) else condition


def negated(query: Query) -> Query:
    return query.term if isinstance(query, Not) else Not(query)


def _members(query: Query, kind: type[And | Or]) -> tuple[Query, ...]:
    return query.terms if isinstance(query, kind) and query.terms else (query,)


def _with_domains(options: Or) -> Query:
    """Two endings make a domain with those below it."""
    kept = list(options.terms)
    for term in options.terms:
        if isinstance(term, Compared) and term.how == How.ENDS and term.text.startswith("@"):
            below = Compared(term.part, How.ENDS, "." + term.text[1:])
            if below in kept and term in kept:
                kept[kept.index(term)] = Compared(term.part, How.DOMAIN, term.text[1:])
                kept.remove(below)
    return kept[0] if len(kept) == 1 else Or(tuple(kept))


def _meaning(term: SearchTerm, vocabulary: Vocabulary) -> Query:
    if term.matches_all:
        return And()
    operator = _OPPOSITES.get(term.operator, term.operator)
    try:
        meant = _positive(term.attribute, operator, term.value, vocabulary)
    except (ValueError, OverflowError, OSError):  # no number, or no date
        meant = None
    if meant is None:
        raise Unsupported(f"postroom cannot evaluate “{str(term)[:200]}”")
    return meant if operator == term.operator else negated(meant)


def _positive(attribute: str, operator: str, value: str, vocabulary: Vocabulary) -> Query | None:
    parts = (attribute.strip('"'),) if attribute.startswith('"') else PARTS.get(attribute)
    if parts:
        # Thunderbird compares a body line by line, and finds no empty text anywhere.
        if not value or (parts == ("body",) and operator != How.CONTAINS):
            return None
        options = tuple(Compared(part, How(operator), value) for part in parts)
        return options[0] if len(options) == 1 else Or(options)
    match attribute, operator:
        case "status", "is":
            return STATUSES.get(value)
        case "has attachment status", "is":
            return Is(Mark.ATTACHMENT)
        case "tag", "contains":
            return Tagged(vocabulary.tag_of(value))
        case "size", "is greater than":
            return Sized(above=(int(value) + 1) * _KILOBYTE - 1)
        case "size", "is less than":
            return Sized(below=int(value) * _KILOBYTE if int(value) > 1 else 0)
        case "age in days", "is greater than" | "is less than" if int(value) >= 0:
            return aged(int(value), older=operator == "is greater than")
        case "date", "is" | "is before" | "is after":
            day, month, year = value.split("-")
            named = date(int(year), MONTHS.index(month.title()) + 1, int(day))
            start, end = start_of(named), start_of(named + timedelta(days=1))
            spans = {"is": (start, end), "is before": (None, start), "is after": (end, None)}
            return Dated(*spans[operator])
    return None
