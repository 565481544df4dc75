"""One page of a search's results: its hits, or their counts by group."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NotRequired, TypedDict

from postroom.catalog.counts import Grouping, HitCounts, count, count_repeats
from postroom.catalog.ordering import RANKED, Order, Sort
from postroom.catalog.view import Summary
from postroom.features.cursors import TAG_LENGTH, Cursors, FrozenListing
from postroom.features.results import BUDGET, UNTRUSTED, clipped, local_time, size_of, within_budget
from postroom.features.search.file_hits import FileMatches
from postroom.features.search.hits import Group, HitDetails, SearchHit, show_hit, show_others
from postroom.features.search.listings import Row, SortedHits, by_tag, exceeds
from postroom.features.search.lookup import elsewhere
from postroom.features.search.misses import misses
from postroom.features.search.own_mail import OwnMail
from postroom.features.search.search import AccountSearch, Distinct, Search
from postroom.features.search.suggestions import suggestions
from postroom.features.search.trials import Suggestion
from postroom.model.query import Text, Uids
from postroom.query.snippets import Snippets
from postroom.query.tree import asks_for_duplicates, body_terms, conjuncts, terms

if TYPE_CHECKING:
    from postroom.features.search.ranking import Match
    from postroom.query.question import Question

_FEW_HITS = 9  # with no more, partial matches are looked for
_NO_COUNT = "total is how many matches are on offer, some of them weak. It is no count of mail."
_KEEP_ONE = (
    "To remove the extra copies, give this query to update_mail, which keeps one of each."
    " Trashing these ids would take every copy."
)


class SearchResult(TypedDict):
    total: int
    note: NotRequired[str]
    items: list[SearchHit]
    next_cursor: str | None
    closest: list[SearchHit]
    suggestions: list[Suggestion]
    incomplete: str
    notice: str | None


def page_of_hits(
    search: Search, order: Order, group: Group, limit: int, cursor: str | None
) -> SearchResult:
    room, sort = search.room, order.sort
    arguments = search.text.strip(), search.account_name, "-" * order.is_reversed + sort, group
    cursors = Cursors(room.places.cache_dir, *arguments, room.visibility)
    with search.parts() as parts:
        page, hits = _Page(search, by_tag(parts), sort, group, limit), Distinct(parts)
        if group == "message" and sort in ("newest", "oldest"):
            after = cursors.read(cursor) if cursor else None
            rows = _rows_by_date(by_tag(hits.parts), sort, limit + 1, after)
            if not cursor and len(rows) <= limit:
                hits.total = len(rows)  # which spares counting them
            total = hits.total
            items, used = page.fill(iter(rows))
            more = used < len(rows)
            next_cursor = cursors.make(rows[used - 1][1], rows[used - 1][0]) if more else None
        else:
            listing = SortedHits(search.query, hits, order, group).listing(cursors, cursor, limit)
            total = listing.total
            items, used = page.fill(listing.rows)
            next_cursor = listing.cursor_after(used)
        search.note_unsearched(parts, total)
        is_few = not total if group == "thread" else group == "message" and total <= _FEW_HITS
        closest = _closest(search, parts, total, limit - total) if is_few and not cursor else []
        nearby = (
            []
            if cursor
            else suggestions(search, parts, group, hits.total, has_closest=bool(closest))
        )
        if sort == "relevance" and exceeds(parts, RANKED):
            search.session.gaps.append(
                f"after the best few, only the newest {RANKED} hits were ranked, and older ones"
                " follow by date"
            )
    return {
        "total": total,
        "note": _KEEP_ONE if items and asks_for_duplicates(search.query) else "",
        "items": items,
        "next_cursor": next_cursor,
        "closest": closest,
        "suggestions": nearby,
        "incomplete": search.session.incomplete,
        "notice": UNTRUSTED if items or closest or any("note" in each for each in nearby) else None,
    }


def _closest(
    search: Search, parts: Sequence[AccountSearch], hits: int, limit: int
) -> list[SearchHit]:
    words = sum(isinstance(term, Text) for term in conjuncts(search.query))
    if limit <= 0 or words < (2 if hits else 1):
        return []
    from postroom.features.search.best_matches import add_passage
    from postroom.features.search.closest import closest

    found = closest(search.query, parts, hits, limit)
    if not found:
        return []
    matches = {match.message.id: (match, lacks) for match, lacks in found.matches}

    def add_snippet(hit: SearchHit, _: AccountSearch, message: Summary) -> None:
        match, hit["lacks"] = matches[message.id]
        add_passage(hit, found.ranker, match, None)

    page = _Page(search, by_tag(found.ranker.parts), "relevance", "message", limit, add_snippet)
    return page.fill(_row(match) for match, _ in found.matches)[0]


def page_of_matches(
    search: Search,
    question: "Question",
    group: Group,
    limit: int,
    cursor: str | None,
) -> SearchResult:
    """A page of the hits that answer a question best."""
    from postroom.features.search import best_matches, ranking

    room, arguments = search.room, (search.text.strip(), search.account_name, "about", group)
    cursors = Cursors(room.places.cache_dir, question.text, *arguments, room.visibility)
    with search.parts(question.text) as parts:
        ranker = ranking.Ranker(question, parts)

        def list_rows() -> list[Row]:
            matches = best_matches.best_matches(search.session, ranker, limit)
            if group == "thread":
                return [(*_row(m), count) for m, count in best_matches.by_thread(matches, parts)]
            return [*map(_row, matches)]

        def add_snippet(hit: SearchHit, part: AccountSearch, message: Summary) -> None:
            match = ranking.Match(part, message, 0)
            best_matches.add_passage(hit, ranker, match, None if cursor else next(places))

        places = itertools.count()
        listing = FrozenListing(cursors, cursor, list_rows)
        page = _Page(search, by_tag(parts), "relevance", group, limit, add_snippet)
        items, used = page.fill(listing.rows)
        search.note_unranked(parts, listing.total)
    notes = [_NO_COUNT] if listing.total > 1 and not cursor else []
    notes += [_KEEP_ONE] if items and asks_for_duplicates(search.query) else []
    return {
        "total": listing.total,
        "note": " ".join(notes),
        "items": items,
        "next_cursor": listing.cursor_after(used),
        "closest": [],
        "suggestions": [],
        "incomplete": search.session.incomplete,
        "notice": UNTRUSTED if items else None,
    }


def _row(match: "Match") -> Row:
    return match.message.seq, match.part.account.catalog.tag[:TAG_LENGTH]


class _Page:
    """Turns rows into hits, until it has `limit` of them or the result is full."""

    def __init__(
        self,
        search: Search,
        parts: Mapping[str, AccountSearch],
        sort: Sort,
        group: Group,
        limit: int,
        add_snippet: Callable[[SearchHit, AccountSearch, Summary], None] | None = None,
    ) -> None:
        """Without `add_snippet`, a snippet shows the query's words."""
        self._add_snippet = add_snippet
        self._room, self._parts = search.room, parts
        self._own = OwnMail(search.room, (part.view for part in parts.values()))
        self._sort, self._group, self._limit = sort, group, limit
        words = (term for term, wanted in body_terms(search.query) if wanted)
        self._uid_folders = {t.folder for t, _ in terms(search.query) if isinstance(t, Uids)}
        self._snippets = None if add_snippet else Snippets(words)

    def fill(self, rows: Iterator[Row]) -> tuple[list[SearchHit], int]:
        """The hits, and how many rows they used up."""
        hits: list[SearchHit] = []
        budget, used = BUDGET, 0
        for hit in self._hits(rows):
            if hit:
                budget -= size_of(hit)
                if hits and budget < 0:
                    break
                hits.append(hit)
            used += 1
            if len(hits) == self._limit:
                break
        return hits, used

    def _hits(self, rows: Iterator[Row]) -> Iterator[SearchHit | None]:
        """Yields None for a message that has left since its listing was frozen."""
        parts = self._parts
        while chunk := [*islice(rows, self._limit)]:
            summaries = {
                tag: part.view.summaries([row[0] for row in chunk if row[1] == tag])
                for tag, part in parts.items()
            }
            matches = {
                tag: FileMatches(part.view, part.selection.query, summaries[tag].values())
                for tag, part in parts.items()
            }
            claimed = {
                tag: part.view.with_claimed_author(part.selection, summaries[tag])
                for tag, part in parts.items()
            }
            others = elsewhere(
                {part.account: part.view for part in parts.values()},
                [(part.account, m) for tag, part in parts.items() for m in summaries[tag].values()],
            )
            for row in chunk:
                seq, tag = row[:2]
                message = summaries.get(tag, {}).get(seq)
                if message is None:
                    yield None
                    continue
                hit: SearchHit = {
                    **show_hit(self._room, parts[tag].account, message, self._snippets),
                    **self._own.show_recipients(parts[tag].view, message),
                    "also_in": show_others(self._room, others.get(message.id, ())),
                    **_details_in(row, self._sort, self._group),
                }
                if self._sort == "arrived":
                    hit["arrived"] = local_time(row[-1])
                if uid := self._uid(parts[tag], message):
                    hit["uid"] = uid
                if seq in claimed[tag]:
                    hit["author_claimed"] = True
                if self._add_snippet:
                    self._add_snippet(hit, parts[tag], message)
                elif "part" not in hit:
                    matches[tag].add_source(hit, message)
                for file in message.attachments:
                    if file.part == hit.get("part"):
                        matches[tag].add_file(hit, parts[tag].account, message, file)
                yield hit

    def _uid(self, part: AccountSearch, message: Summary) -> int | None:
        """Its UID in the folder that `uid:` is about, unless it has several such copies."""
        folders = {each for name in self._uid_folders for each in part.view.scope.folder_ids(name)}
        uids = [each.uid for each in message.placements if each.folder.id in folders]
        return uids[0] if len(uids) == 1 else None


def _rows_by_date(
    parts: Mapping[str, AccountSearch], sort: Sort, limit: int, after: tuple[str, int] | None
) -> list[Row]:
    """The next messages by date. `after` is the tag and `seq` of the last one shown."""
    rows: list[tuple[int, str]] = []
    for tag, (_, view, selection) in parts.items():
        # Two accounts can use the same `seq`; the tag breaks the tie.
        if sort == "newest":
            seqs = view.newest(selection, limit, after[1] + (tag < after[0]) if after else None)
        else:
            seqs = view.oldest(selection, limit, after[1] + (tag <= after[0]) if after else None)
        rows += [(seq, tag) for seq in seqs]
    return [*sorted(rows, reverse=sort == "newest")[:limit]]


def _details_in(row: Row, sort: Sort, group: Group) -> HitDetails:
    details: HitDetails = {}
    if group == "thread":
        details["matches"] = row[2]
    elif group == "attachment":
        details["part"] = row[2]
    if sort == "largest":
        details["size"] = row[-1]
    return details


class GroupCount(TypedDict):
    key: str
    count: int
    unread: int
    bytes: int


class CountResult(TypedDict):
    total: int
    unread: int
    bytes: int
    items: list[GroupCount]
    groups: int | None  # only if some are on a later page
    next_cursor: str | None
    suggestions: list[Suggestion]
    incomplete: str
    notice: str | None


def count_hits(search: Search, by: Grouping | None, limit: int, cursor: str | None) -> CountResult:
    with search.parts() as parts:
        hits = Distinct(parts)
        counts = [count(part.view, part.selection, by) for part in hits.parts]
        if hits.repeats:
            counts.append(count_repeats(hits.sides, hits.repeats, by))
        counted = sum(each.total for each in counts)
        search.note_unsearched(parts, counted)
        nearby = [] if cursor else misses(search, parts, counted, is_thorough=True)
    room, arguments = (
        search.room,
        ("count with bytes", search.text.strip(), search.account_name, by),
    )
    cursors = Cursors(room.places.cache_dir, *arguments, room.visibility)
    listing = FrozenListing(cursors, cursor, lambda: _groups(counts, by))
    items = within_budget(
        GroupCount(key=clipped(key, 320), count=total, unread=unread, bytes=size)
        for key, total, unread, size in islice(listing.rows, limit)
    )
    next_cursor = listing.cursor_after(len(items))
    quotes_mail = (items and by not in ("month", "folder")) or any(each.note for each in nearby)
    return {
        "total": counted,
        "unread": sum(each.unread for each in counts),
        "bytes": sum(each.size for each in counts),
        "items": items,
        "groups": listing.total if next_cursor else None,
        "next_cursor": next_cursor,
        "suggestions": [each.show() for each in nearby],
        "incomplete": search.session.incomplete,
        "notice": UNTRUSTED if quotes_mail else None,
    }


def _groups(counts: Sequence[HitCounts], by: Grouping | None) -> list[tuple[str, int, int, int]]:
    """Each key with its total, unread and bytes: the largest first, or the latest month."""
    totals: Counter[str] = Counter()
    unread: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for each in counts:
        totals.update(each.total_by_key)
        unread.update(each.unread_by_key)
        sizes.update(each.size_by_key)
    keys = sorted(totals, reverse=by == "month")
    if by != "month":
        keys.sort(key=totals.__getitem__, reverse=True)
    return [(key, totals[key], unread.get(key, 0), sizes[key]) for key in keys]
