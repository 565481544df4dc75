"""A query as SQL that selects the `seq` of its hits."""

import copy
import json
from collections.abc import Mapping, Sequence, Set
from typing import Any

from postroom.catalog import copies, cross_posts, vocabulary
from postroom.catalog.full_text import expression
from postroom.catalog.schema import ARRIVED, SEQ_SHIFT, Trait
from postroom.catalog.scope import Scope, sql_list
from postroom.model.folders import Flag
from postroom.model.query import (
    Among,
    And,
    Arrived,
    Dated,
    Field,
    In,
    Is,
    Labelled,
    Mark,
    Not,
    Or,
    Query,
    Sized,
    Tagged,
    Text,
)
from postroom.query.tree import as_sent, conjuncts, terms
from postroom.query.words import phrase

_FLAG_TESTS = {
    Mark.UNREAD: f"NOT @.flags & {Flag.SEEN.value}",
    Mark.FLAGGED: f"@.flags & {Flag.FLAGGED.value}",
    Mark.ANSWERED: f"@.flags & {Flag.ANSWERED.value}",
    Mark.FORWARDED: f"@.flags & {Flag.FORWARDED.value}",
    Mark.DRAFT: f"@.flags & {Flag.DRAFT.value}",
}
_TRAITS = {
    Mark.BULK: Trait.BULK,
    Mark.ATTACHMENT: Trait.ATTACHMENT,
    Mark.INVITE: Trait.INVITE,
    Mark.CONTAINER: Trait.CONTAINER,
}
_FIRST_SEQ, _LAST_SEQ = -(1 << 62), 1 << 62

# Messages that a server found a term in, though the catalog lacks their text.
ServerHits = Mapping[Text, Set[int]]


class Selection:
    """A message is a hit if one of its placements, `p`, satisfies the query.

    Where the query names a folder, its folder and flag terms test that same placement.
    Otherwise, and for a negated or second folder, they ask whether any placement does.
    """

    def __init__(self, query: Query, scope: Scope, server_hits: ServerHits | None = None) -> None:
        self.query = query
        self.leaders: Mapping[int, float] = {}
        self.omitted: frozenset[int] = frozenset()  # by `without`
        self._whole: Selection | None = None
        self._scope = scope
        self._expand = vocabulary.expander(scope.db, scope)
        # Hits that `words` does not give.
        self._other_hits = {**(server_hits or {}), **self._cross_posted()}
        self.bindings: dict[str, Any] = {}
        self._names_folders = _names_folders(query)
        named = {i for t, wanted in terms(query) if wanted for i in self._folders_of(t)}
        self.named_folders = named
        self.left_out = scope.discarded - named
        parts = _without_noise(conjuncts(query))
        self.folders = self._possible_folders(parts)
        self._low, self._high = _seq_range(parts)
        indexed = [part for part in parts if self._is_indexed(part)]
        self.match = expression(And(tuple(indexed)), self._expand)
        rest = tuple(part for part in parts if not (self.match and part in indexed))
        self.placement_test = (
            f"{scope.allows('p', self.left_out)} AND {self._test(And(rest), binds=True)}"
        )
        self.bindings["match"] = self.match
        self._has_filters = not all(isinstance(part, Dated) for part in rest)
        # Tests that every hit passes, and that spare most rows the subqueries of the full test.
        self._flag_sieve = "1" if self._names_folders else _flag_sieve(parts)
        for part in parts:
            if isinstance(part, Text) and part in self._other_hits and not self.match:
                self._flag_sieve += f" AND p.message IN ({self._text_hits(part)})"
        if Is(Mark.DUPLICATE) in parts and not self.match:
            listed = self._bind(json.dumps([*copies.duplicated(scope, self.left_out).seqs]))
            self._flag_sieve += f" AND p.message IN (SELECT value FROM json_each({listed}))"
        self._message_sieve = " AND ".join(filter(None, map(_message_condition, parts)))

    def sql(self, low: int | None = None, high: int | None = None, *, columns: str = "") -> str:
        """Selects `seq`, within `low <= seq < high`."""
        low = self._low if low is None else max(low, self._low)
        high = self._high if high is None else min(high, self._high)
        if not self.match and Is(Mark.UNSEARCHED) in conjuncts(self.query):
            rows = f"{self.among('unsearched')} AND u.message >= {low} AND u.message < {high}"
            return f"SELECT u.message AS seq {rows}"
        if not self.match and self._message_sieve and not self._names_folders:
            return (
                f"SELECT s.seq AS seq FROM messages s WHERE s.seq >= {low} AND s.seq < {high}"
                f" AND {self._message_sieve} AND EXISTS(SELECT 1 FROM placements p"
                f" WHERE p.message = s.seq AND {self.placement_test} LIMIT 1)"
            )
        if not self.match:
            return (
                f"SELECT DISTINCT p.message AS seq FROM placements p WHERE p.message >= {low}"
                f" AND p.message < {high} AND {self._flag_sieve} AND {self.placement_test}"
            )
        return (
            f"SELECT words.rowid AS seq{columns} FROM words WHERE words MATCH :match"
            f" AND words.rowid >= {low} AND words.rowid < {high} AND EXISTS(SELECT 1 FROM"
            f" placements p WHERE p.message = words.rowid AND {self.placement_test} LIMIT 1)"
        )

    def grouped_sql(self, columns: str) -> str | None:
        """As `sql`, with aggregates over all of a hit's placements `p` in the searched folders.

        None unless finding the hits reads all of those anyway.
        """
        parts = [part for part in conjuncts(self.query) if not isinstance(part, Dated)]
        is_one_folder = len(parts) == len(self.folders) == 1 and isinstance(parts[0], In)
        is_sieved = self.match or self._message_sieve or self._flag_sieve != "1"
        if is_sieved or (self._names_folders and not is_one_folder) or Is(Mark.UNSEARCHED) in parts:
            return None
        return (
            f"SELECT p.message AS seq, {columns} FROM placements p WHERE p.message >= {self._low}"
            f" AND p.message < {self._high} AND {self.placement_test} GROUP BY p.message"
        )

    @property
    def is_tallied(self) -> bool:
        """Whether the query asks only about placements, so that `tallies` can count `whole`."""
        return not self.match and all(
            isinstance(term, In | Labelled | Tagged)
            or (isinstance(term, Is) and term.mark in _FLAG_TESTS)
            for term, _ in terms(self.query)
        )

    @property
    def matches_sql(self) -> str | None:
        """As `sql`, but of all stored mail, if the index alone can answer the query."""
        if not self.match or self._has_filters or self.omitted:
            return None
        return (
            "SELECT rowid FROM words WHERE words MATCH :match"
            f" AND rowid >= {self._low} AND rowid < {self._high}"
        )

    @property
    def placement_test_of_hit(self) -> str:
        """As `placement_test`, but quicker, for a message that is known to be a hit."""
        if self._names_folders:
            return self.placement_test
        return self._scope.allows("p", self.left_out)

    def without(self, seqs: Sequence[int]) -> "Selection":
        narrowed = copy.copy(self)
        narrowed.bindings, narrowed.omitted = dict(self.bindings), self.omitted.union(seqs)
        narrowed._whole = self.whole
        listed = f"SELECT value FROM json_each({narrowed._bind(json.dumps(seqs))})"
        narrowed.placement_test = f"+p.message NOT IN ({listed}) AND {self.placement_test}"
        return narrowed

    @property
    def whole(self) -> "Selection":
        """This selection as it was before `without`."""
        return self._whole or self

    def with_match(self, match: str) -> "Selection":
        """Only the hits that also match this FTS5 expression."""
        narrowed = copy.copy(self)
        narrowed.match = f"({match}) AND {self.match}" if self.match else match
        narrowed.bindings = self.bindings | {"match": narrowed.match}
        return narrowed

    def by_claimed_authors(self) -> "Selection | None":
        """The hits that meet a `from:` only by the author whom a list's headers name."""
        matches = [
            f"({expression(term, self._expand)} NOT {expression(as_sent(term), self._expand)})"
            for term, is_wanted in terms(self.query)
            if is_wanted and isinstance(term, Text) and term != as_sent(term)
        ]
        return self.with_match(" OR ".join(matches)) if matches else None

    def led_by(self, scores: Mapping[int, float]) -> "Selection":
        """The same hits, of which these come first by relevance, the highest score first."""
        led = copy.copy(self)
        led.leaders = scores
        return led

    def is_hit(self, message: str) -> str:
        """SQL: the message with this `seq` is a hit."""
        test = f"EXISTS(SELECT 1 FROM placements p WHERE p.message = {message}"
        test += f" AND {self.placement_test} LIMIT 1)"
        if self.match:
            test += f" AND +{message} IN (SELECT rowid FROM words WHERE words MATCH :match)"
        return test

    def among(self, table: str) -> str:
        """SQL, from FROM on: the rows of a small table whose `message` is a hit."""
        dated = f"@ >= {self._low} AND @ < {self._high}"
        found = (
            f"SELECT rowid FROM words WHERE words MATCH :match AND {dated.replace('@', 'rowid')}"
        )
        matches = f"+u.message IN ({found})"
        return (
            f"FROM {table} u WHERE {dated.replace('@', 'u.message')}"
            f" AND {matches if self.match else 1} AND EXISTS(SELECT 1 FROM placements p"
            f" WHERE p.message = u.message AND {self.placement_test} LIMIT 1)"
        )

    def is_unread(self, message: str) -> str:
        """SQL, for a hit. Where any mail may be one, listing the unread beats asking of each."""
        if Is(Mark.UNREAD) in conjuncts(self.query):
            return "1"
        if self.match or self._names_folders:
            return self._scope.is_unread(message, self.left_out)
        return (
            f"{message} IN (SELECT message FROM placements q WHERE message >= {self._low}"
            f" AND message < {self._high} AND NOT flags & {Flag.SEEN.value}"
            f" AND {self._scope.allows('q', self.left_out)})"
        )

    def _cross_posted(self) -> ServerHits:
        scope = self._scope
        lists = (t for t, _ in terms(self.query) if isinstance(t, Text) and t.field == Field.LIST)
        matches = {term: str(expression(term, self._expand)) for term in lists}
        found = {term: cross_posts.matching(scope.db, scope, m) for term, m in matches.items()}
        return {term: seqs for term, seqs in found.items() if seqs}

    def _is_indexed(self, part: Query) -> bool:
        if any(term in self._other_hits for term, _ in terms(part)):
            return False
        return expression(part.term if isinstance(part, Not) else part) is not None

    def _folders_of(self, term: Query) -> Set[int]:
        if isinstance(term, In):
            return self._scope.folder_ids(term.folder)
        if isinstance(term, Labelled):
            return self._scope.folder_ids(term.label)
        return frozenset()

    def _possible_folders(self, parts: list[Query]) -> Set[int]:
        for part in parts:
            options = part.terms if isinstance(part, Or) else (part,)
            if all(isinstance(option, In) for option in options):
                return {folder for option in options for folder in self._folders_of(option)}
        return self._scope.names.keys() - self.left_out

    def _bind(self, value: Any) -> str:
        name = f"v{len(self.bindings)}"
        self.bindings[name] = value
        return ":" + name

    def _test(self, query: Query, binds: bool) -> str:
        """`binds`: whether a folder term here chooses the placement `p`."""
        match query:
            case And():
                tests = []
                for part in query.terms:
                    tests.append(self._test(part, binds))
                    binds = binds and not _names_folders(part)
                return f"({' AND '.join(tests) or 1})"
            case Or():
                return f"({' OR '.join(self._test(part, binds) for part in query.terms) or 0})"
            case Not():
                return f"NOT {self._test(query.term, False)}"
            case In():
                return self._folder_test(query.folder, binds)
            case Labelled():
                tagged = self._keyword_test(query.label)
                return f"({self._folder_test(query.label, binds)} OR {tagged})"
            case Tagged():
                return self._tag_test(query.tag)
            case Is(Mark.DRAFT):
                drafts = sql_list(self._scope.folder_ids("drafts"))
                return self._flag_test(f"{_FLAG_TESTS[Mark.DRAFT]} OR @.folder IN {drafts}")
            case Is(mark) if mark in _FLAG_TESTS:
                return self._flag_test(_FLAG_TESTS[mark])
            case Is(Mark.UNSEARCHED):
                return "EXISTS(SELECT 1 FROM unsearched x WHERE x.message = p.message)"
            case Is(Mark.DUPLICATE):
                seqs = frozenset(copies.duplicated(self._scope, self.left_out).seqs)
                return self._test(Among(seqs), binds)
            case Is() | Sized() | Arrived():
                return (
                    f"(SELECT {_message_condition(query)} FROM messages m WHERE m.seq = p.message)"
                )
            case Dated():
                low, high = _seq_range([query])
                return f"(p.message >= {low} AND p.message < {high})"
            case Text():
                return f"(+p.message IN ({self._text_hits(query)}))"
            case Among():
                listed = self._bind(json.dumps(list(query.seqs)))
                return f"(+p.message IN (SELECT value FROM json_each({listed})))"
        raise ValueError(f"{query} must be resolved before it reaches the catalog")

    def _text_hits(self, term: Text) -> str:
        match = self._bind(expression(term, self._expand))
        found = f"SELECT rowid FROM words WHERE words MATCH {match}"
        if term in self._other_hits:
            hits = self._bind(json.dumps(list(self._other_hits[term])))
            found += f" UNION SELECT value FROM json_each({hits})"
        return found

    def _keyword_test(self, tag: str) -> str:
        return self._flag_test(f"@.tags != '' AND has_tag(@.tags, {self._bind(tag)})")

    def _tag_test(self, tag: str) -> str:
        test = self._keyword_test(tag)
        if labels := self._scope.label_ids(tag):
            labelled = self._scope.any_placement("p.message", f"@.folder IN {sql_list(labels)}")
            return f"({test} OR {labelled})"
        return test

    def _folder_test(self, name: str, binds: bool) -> str:
        test = f"@.folder IN {sql_list(self._scope.folder_ids(name))}"
        if self._scope.archives_by_unlabelling(name):
            inbox = f"@.folder IN {sql_list(self._scope.folder_ids('inbox'))}"
            outside_inbox = f" AND NOT {self._scope.any_placement('p.message', inbox)}"
        else:
            outside_inbox = ""
        test = test.replace("@", "p") if binds else self._scope.any_placement("p.message", test)
        return f"({test}{outside_inbox})"

    def _flag_test(self, test: str) -> str:
        own = f"({test.replace('@', 'p')})"
        if self._names_folders:
            return own
        # Where `p` itself passes, the subquery is spared.
        return f"({own} OR {self._scope.any_placement('p.message', test, self.left_out)})"


def _message_condition(query: Query) -> str:
    """Return SQL on the columns of `messages`, or nothing if the query is about anything else."""
    match query:
        case Is(mark) if mark in _TRAITS:
            return f"traits & {_TRAITS[mark].value}"
        case Sized(above, below):
            low, high = -1 if above is None else above, _LAST_SEQ if below is None else below
            return f"size > {low} AND size < {high}"
        case Arrived(start, end):
            low, high = _FIRST_SEQ if start is None else start, _LAST_SEQ if end is None else end
            return f"{ARRIVED} >= {low} AND {ARRIVED} < {high}"
    return ""


def _flag_sieve(parts: list[Query]) -> str:
    """Return SQL for one flag only, since two may be on different placements. Drafts need none."""
    marks = (part.mark for part in parts if isinstance(part, Is) and part.mark != Mark.DRAFT)
    return next((_FLAG_TESTS[m].replace("@", "p") for m in marks if m in _FLAG_TESTS), "1")


def _names_folders(query: Query) -> bool:
    return any(wanted and isinstance(term, In | Labelled) for term, wanted in terms(query))


def _without_noise(parts: list[Query]) -> list[Query]:
    """Drop a term without words, such as the "&" of `fish & chips`, if others have words."""
    noise = [p for p in parts if isinstance(p, Text) and p.field == Field.ANY and _is_wordless(p)]
    has_words = any(isinstance(part, Text) and part not in noise for part in parts)
    return [part for part in parts if part not in noise] if has_words else parts


def _is_wordless(term: Text) -> bool:
    return not phrase(term.text, False).tokens


def _seq_range(parts: list[Query]) -> tuple[int, int]:
    dates = [part for part in parts if isinstance(part, Dated)]
    return (
        max((d.start << SEQ_SHIFT for d in dates if d.start is not None), default=_FIRST_SEQ),
        min((d.end << SEQ_SHIFT for d in dates if d.end is not None), default=_LAST_SEQ),
    )
