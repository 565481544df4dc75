"""A condition as Thunderbird's search terms. Where none is exact, a narrower one stands in."""

from datetime import timedelta

from postroom.model.errors import Unsupported
from postroom.model.query import (
    Aged,
    And,
    Compared,
    Dated,
    Field,
    How,
    Is,
    Mark,
    Not,
    Or,
    Query,
    Sized,
    Tagged,
    Text,
)
from postroom.model.rules import Vocabulary
from postroom.rules.conditions import LIST_HEADER
from postroom.rules.spelling import cannot_express, local_day, spelled
from postroom.rules.thunderbird.meaning import PARTS, STATUSES, negated
from postroom.rules.thunderbird.terms import MONTHS, SearchTerm

_KNOWN = "It knows from:, to:, cc:, list:, subject:, body:, tag:, is:read, dates and sizes."


def terms_for(
    condition: Query, vocabulary: Vocabulary, *, is_search: bool = False
) -> list[SearchTerm]:
    """No terms match everything. Raises: Unsupported, NotFound."""
    plain = _without_inner_negation(condition)
    is_or = isinstance(plain, Or)
    parts = _merged(plain.terms) if isinstance(plain, Or) else _conjuncts(plain)
    if is_or and len(parts) == 1:
        is_or = False
    writer = _Writer(vocabulary, is_search, may_offer_choices=is_or or len(parts) == 1)
    found = [term for part in parts for term in writer.terms(part)]
    return [term._replace(is_or=is_or or term.is_or) for term in found]


def _conjuncts(query: Query) -> list[Query]:
    return list(query.terms) if isinstance(query, And) else [query]


def _without_inner_negation(query: Query, wanted: bool = True) -> Query:
    """Flat, with each `Not` directly on a term and each date or size with one bound."""
    if isinstance(query, Not):
        return _without_inner_negation(query.term, not wanted)
    if isinstance(query, Dated) and query.start is not None and query.end is not None:
        query = And((Dated(start=query.start), Dated(end=query.end)))
    if isinstance(query, And | Or):
        kind = And if isinstance(query, And) == wanted else Or
        parts: list[Query] = []
        for part in (_without_inner_negation(each, wanted) for each in query.terms):
            parts += part.terms if isinstance(part, kind) else [part]
        return parts[0] if len(parts) == 1 else kind(tuple(parts))
    if wanted:
        return query
    match query:
        case Aged(start, end, days):
            return Aged(end, start, days)
        case Dated(start, end):
            return Dated(end, start)
        case Sized(above, below):
            return Sized(None if below is None else below - 1, None if above is None else above + 1)
    return Not(query)


def _merged(options: tuple[Query, ...]) -> list[Query]:
    """`to:x OR cc:x` becomes one term, whose part is Thunderbird's attribute."""
    left = list(options)
    for term in options:
        if not isinstance(term, Compared):
            continue
        for attribute, parts in PARTS.items():
            group = [Compared(part, term.how, term.text) for part in parts]
            if len(group) > 1 and term in group and all(each in left for each in group):
                left[left.index(term)] = Compared(attribute, term.how, term.text)
                left = [each for each in left if each not in group]
    return left


class _Writer:
    def __init__(self, vocabulary: Vocabulary, is_search: bool, may_offer_choices: bool) -> None:
        self._vocabulary = vocabulary
        self._is_search = is_search
        self._may_offer_choices = may_offer_choices

    def terms(self, part: Query) -> list[SearchTerm]:
        if isinstance(part, Or) and len(merged := _merged(part.terms)) == 1:
            part = merged[0]
        if isinstance(part, And | Or):
            # Its file could hold some mixtures, but its editor would flatten them unasked.
            raise Unsupported(
                f"Thunderbird cannot mix AND with OR, as in {spelled(part, True)[:300]}.",
                hint="All terms must hold, or any one. Make a rule for each alternative.",
            )
        wanted = not isinstance(part, Not)
        term = part.term if isinstance(part, Not) else part
        if isinstance(term, Compared):
            return self._comparison(term, wanted)
        found = self._other(term, wanted)
        if found is None:
            is_bare = isinstance(term, Text) and term.field == Field.ANY
            hint = "Say where to look, with subject:, body: or from:." if is_bare else _KNOWN
            raise self._refusal(part, hint)
        return [found]

    def _comparison(self, term: Compared, wanted: bool) -> list[SearchTerm]:
        if term.part not in PARTS and term.part != LIST_HEADER:
            raise self._refusal(term, _KNOWN)
        attribute = term.part if term.part in PARTS else f'"{term.part}"'
        if not wanted:
            if term.how == How.IS:
                return [SearchTerm(attribute, "isn't", term.text)]
            text = term.text.removeprefix("@") if term.how == How.ENDS else term.text
            return [SearchTerm(attribute, "doesn't contain", text)]
        if term.how != How.DOMAIN:
            return [SearchTerm(attribute, term.how.value, term.text)]
        if not self._may_offer_choices:
            return [SearchTerm(attribute, How.ENDS.value, "@" + term.text)]
        return [SearchTerm(attribute, How.ENDS.value, mark + term.text, True) for mark in "@."]

    def _other(self, term: Query, wanted: bool) -> SearchTerm | None:
        for name, status in STATUSES.items():
            if term in (status, negated(status)):
                return SearchTerm("status", "is" if (term == status) == wanted else "isn't", name)
        match term:
            case Is(Mark.ATTACHMENT) if self._is_search:  # not yet known when mail is filtered
                return SearchTerm("has attachment status", "is" if wanted else "isn't", "true")
            case Tagged(tag):
                operator = "contains" if wanted else "doesn't contain"
                return SearchTerm("tag", operator, self._vocabulary.word_for_tag(tag))
            case Sized(above, below) if max(above or 0, below or 0) < 2**32:
                operator = "is less than" if above is None else "is greater than"
                return SearchTerm("size", operator, str((above or below or 0) // 1024))
            case Aged(start, _, days) if days < 2**31:
                operator = "is greater than" if start is None else "is less than"
                return SearchTerm("age in days", operator, str(days))
            case Dated(start, end) if day := local_day(start or end or 0):
                day -= timedelta(days=start is not None)
                named = f"{day.day:02}-{MONTHS[day.month - 1]}-{day.year:04}"
                return SearchTerm("date", "is before" if start is None else "is after", named)
        return None

    def _refusal(self, part: Query, hint: str) -> Unsupported:
        kind = "saved search" if self._is_search else "filter"
        return cannot_express(f"A Thunderbird {kind}", part, hint)
