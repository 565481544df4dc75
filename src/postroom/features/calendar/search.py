"""Finds occurrences in any kind of calendar, with a bound on the work that one call may take."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from postroom.app.room import Postroom
from postroom.catalog.events import Changes, EventIndex, IndexedEvent
from postroom.catalog.owner import Owner
from postroom.features.call import Call
from postroom.features.owner import owner_of
from postroom.formats.ical.clocks import DAY, EARLIEST, LATEST
from postroom.formats.ical.entries import other_people
from postroom.formats.ical.moments import show_instant
from postroom.formats.ical.recurrence import FREQUENCIES, MOST_STEPS, limited
from postroom.formats.ical.series import (
    MOST_OCCURRENCES,
    UPGRADED,
    Expansion,
    Occurrence,
    Series,
    is_placeholder,
)
from postroom.model.errors import Ambiguous, NotFound, PostroomError, describe
from postroom.model.stores import ReviewReason, Store, StoreKind
from postroom.query.words import folded

# Once a call has this many occurrences, each further series gets only a few.
_PLENTY, _FEW = 50_000, 50
# The work that one call shares among series that need more than is usual: the owner's, and
# those that others have put into the calendar.
_SPARE_STEPS = {True: MOST_STEPS // 2, False: MOST_STEPS // 6}
_MOST_A_DAY = 100
_MOST_NAMED = 3
_TERM = re.compile(r'(-?)(?:"([^"]+)"|(\S+))')


class FoundOccurrence(NamedTuple):
    store: Store
    event: IndexedEvent
    occurrence: Occurrence

    @property
    def id(self) -> str:
        return self.event.id


_Expanded = tuple[Store, IndexedEvent, Expansion]


def own_addresses(room: Postroom, store: Store) -> Owner:
    """Return the owner's addresses, with this calendar's own first."""
    mains = [each.email for each in room.accounts]
    return owner_of(room).also([*store.addresses, *mains])


def attendee_review(
    room: Postroom, store: Store, texts: Iterable[str | None]
) -> ReviewReason | None:
    """Return why a change needs a review, given the records before and after it."""
    # Only an address that the owner named is spared the review: a learnt one may be shared.
    own = own_addresses(room, store).configured
    recipients = other_people(texts, own) if store.mails_attendees else ()
    if not recipients:
        return None
    if store.is_shared:
        return ReviewReason("The calendar's server may mail the other attendees.", "", recipients)
    why = "If this calendar is synced to a server, that may mail the other attendees."
    return ReviewReason(why, "", recipients)


class EventSearch:
    """The calendars that one call may read. What it could not read is noted in `gaps`."""

    def __init__(
        self,
        call: Call,
        calendar: str | None = None,
        provider_id: str = "",
        *,
        for_change: bool = False,
    ) -> None:
        """A change waits for whole indexes, or it might miss a second event with a UID."""
        self._addresses: dict[str, Sequence[str]] = {}
        self._room = room = call.room
        self._give_up = lambda: not for_change and call.should_stop_waiting()
        self._held: list[EventIndex] = []
        self.only: dict[str, Changes] = {}  # by a store's key: the events to search, if not all
        # The ids of events whose outcome depends on the rest of the call, or is among its gaps.
        self.unsettled: set[str] = set()
        self.gaps: list[str] = []
        self.complete_until: int | None = None  # where a series was cut short
        self.missing_tasks: list[str] = []  # clauses, which hold for good and so are no gaps
        if calendar:
            self.stores = [room.stores.named(StoreKind.CALENDAR, calendar, call.tool)]
        else:
            self.stores, self.gaps = room.stores.of(StoreKind.CALENDAR, call.tool, provider_id)

    @classmethod
    def of_listable(cls, call: Call, provider_id: str) -> "EventSearch":
        """For another tool than list_events, which shows no calendar that is kept from that."""
        search = cls(call, provider_id=provider_id)
        listable, refused = call.room.stores.of(StoreKind.CALENDAR, "list_events", provider_id)
        search.gaps += refused
        search.stores = [s for s in search.stores if s.key in {each.key for each in listable}]
        return search

    def addresses_in(self, store: Store) -> Sequence[str]:
        if store.key not in self._addresses:
            self._addresses[store.key] = own_addresses(self._room, store)
        return self._addresses[store.key]

    def refresh(self) -> None:
        for store in self.stores:
            try:
                if store.refresh:
                    store.refresh()
            except (PostroomError, OSError) as fault:
                self.gaps.append(f"{store.name} was not refreshed: {describe(fault)}")

    @contextmanager
    def held(self) -> Iterator[list[EventIndex]]:
        """Update the indexes, and let all searches in the block see them as they then are."""
        with ExitStack() as stack:
            indexes = [stack.enter_context(self._updated(store)) for store in self.stores]
            for index in indexes:
                stack.enter_context(index.unchanging())
            self._held = indexes
            stack.callback(setattr, self, "_held", [])
            yield indexes

    def named(self, name: str) -> tuple[Store, IndexedEvent]:
        found = [(s, each) for s, index in self._indexes() for each in index.named(name.strip())]
        if len(found) > 1:
            ids = ", ".join(f"{each.id} in {store.name}" for store, each in found)
            raise Ambiguous("Several calendars hold that UID.", hint=f"Use one of: {ids}.")
        if not found:
            also = "".join(f" Also, {gap}." for gap in self.gaps[:3])
            raise NotFound(
                f"No event or task has the id {name[:80]!r}.{also}", hint="list_events gives ids."
            )
        return found[0]

    def between(
        self,
        start: int,
        end: int,
        *,
        tasks: bool = False,
        query: str = "",
        daily: int = _MOST_A_DAY,
    ) -> list[FoundOccurrence]:
        """Find the occurrences in a span.

        A series with more than `daily` of them in a day would bury the rest, so it is given once.
        """
        terms = _Terms(query)
        found, cuts = [], []
        for store, each, (occurrences, stopped_at) in self._expanded(start, end, tasks, terms):
            matches = list(filter(terms.match, occurrences))
            if _is_denser(matches, daily):
                self.unsettled.add(each.id)
                matches = [min(matches, key=lambda o: o.span or (0, 0))]
                cuts.append((each.series, "is shown once (list_events has more in a shorter time)"))
            elif stopped_at is not None:
                cuts.append((each.series, _stop(stopped_at)))
            found += [FoundOccurrence(store, each, match) for match in matches]
        self._note_cuts(cuts)
        return found

    def busy(self, start: int, end: int) -> list[tuple[int, int]]:
        """Return the spans that events take. From `complete_until` on, there may be more."""
        spans, cuts = [], []
        for store, each, (found, stopped_at) in self._expanded(start, end, False, _Terms("")):
            own = self.addresses_in(store)
            spans += [span for o in found if (span := o.span) and o.entry.keeps_busy(own)]
            if stopped_at is not None and any(e.keeps_busy(own) for e in each.series.entries):
                cuts.append((stopped_at, each.series))
        cuts.sort(key=lambda cut: cut[0])
        self.complete_until = cuts[0][0] if cuts else None
        self._note_cuts([(series, _stop(stopped_at)) for stopped_at, series in cuts])
        return spans

    def once_each(
        self, start: int, end: int, now: int, *, tasks: bool, query: str
    ) -> list[FoundOccurrence]:
        """Find the next occurrence of each series, or else its last."""
        terms, now = _Terms(query), min(max(now, start), end)

        def nearest(series: Series) -> Expansion:
            first, last = series.bounds()
            last = min(now, last)
            for low, high in ((now, end), (max(start, last - 400 * DAY), now), (start, now)):
                most = 1 if low == now else MOST_OCCURRENCES
                found, stopped_at = series.between(max(low, first), high, most)
                if matches := list(filter(terms.match, found)):
                    best = (min if low == now else max)(matches, key=lambda o: o.span or (0, 0))
                    return Expansion([best], None if low == now else stopped_at)
            return Expansion([])

        expanded = self._within_budget(start, end, tasks, terms, 400, nearest)
        cut = [each.series for _, each, expansion in expanded if expansion.stopped_at is not None]
        self._note_cuts([(series, "may be missing, or shown at another date") for series in cut])
        return [
            FoundOccurrence(s, each, o) for s, each, found in expanded for o in found.occurrences
        ]

    def holds_placeholders(self, store: Store) -> bool:
        with EventIndex(self._room.places.cache_dir, store) as index:
            index.update()
            tasks = index.near(EARLIEST, LATEST, True, ())
        return any(is_placeholder(each.series, store) for each in tasks)

    def _expanded(self, start: int, end: int, tasks: bool, terms: "_Terms") -> list[_Expanded]:
        count = 0

        def expand(series: Series) -> Expansion:
            nonlocal count
            expansion = series.between(start, end, MOST_OCCURRENCES if count < _PLENTY else _FEW)
            count += len(expansion.occurrences)
            return expansion

        expanded = self._within_budget(start, end, tasks, terms, (end - start) // DAY, expand)
        if count >= _PLENTY:
            self.unsettled.update(each.id for _, each, _ in expanded)
        return expanded

    def _within_budget(
        self,
        start: int,
        end: int,
        tasks: bool,
        terms: "_Terms",
        days: int,
        expand: Callable[[Series], Expansion],
    ) -> list[_Expanded]:
        """Expand the series near a span, so that a costly one crowds out no other.

        Each gets the usual number of steps. Those that need more then share the spare steps evenly.
        """

        def attempt(store: Store, each: IndexedEvent, steps: int) -> tuple[_Expanded, int]:
            with limited(steps) as budget:
                expansion = expand(each.series)
            if budget.is_spent and expansion.stopped_at is None:
                expansion = expansion._replace(stopped_at=start)
            return (store, each, expansion), budget.left

        near = sorted(self._near(start, end, tasks, terms), key=lambda e: _rank(e[1].series))
        done: list[_Expanded] = []
        unfinished: dict[bool, list[_Expanded]] = {True: [], False: []}
        for store, each in near:
            result, left = attempt(store, each, each.series.usual_steps(days))
            if left < 0 or result[2].stopped_at is not None:
                self.unsettled.add(each.id)
            if left < 0:
                unfinished[_is_owners(each.series, self.addresses_in(store))].append(result)
            else:
                done.append(result)
        for is_owners, results in unfinished.items():
            spare = _SPARE_STEPS[is_owners]
            for number, result in enumerate(results):
                store, each, _ = result
                share = spare // (len(results) - number)
                if share > each.series.usual_steps(days):
                    result, left = attempt(store, each, share)
                    spare -= share - max(0, left)
                done.append(result)
        return done

    def _note_cuts(self, cuts: list[tuple[Series, str]]) -> None:
        self.gaps += [
            f"{series.title[:60]!r} repeats too often to list in full, and {clause}"
            for series, clause in cuts[:_MOST_NAMED]
        ]
        if more := len(cuts[_MOST_NAMED:]):
            verb = "is" if more == 1 else "are"
            self.gaps.append(f"{more:,} more series {verb} cut short likewise")

    def _near(
        self, start: int, end: int, tasks: bool, terms: "_Terms"
    ) -> Iterator[tuple[Store, IndexedEvent]]:
        words = [word for phrase in terms.wanted for word in phrase.split()][:20]
        for store, index in self._indexes():
            missing = store.missing_tasks
            for each in index.near(start, end, tasks, words, self.only.get(store.key)):
                if tasks and is_placeholder(each.series, store):
                    missing = UPGRADED
                    self.unsettled.add(each.id)
                else:
                    yield store, each
            if tasks and missing:
                self.missing_tasks.append(missing)

    def _indexes(self) -> Iterator[tuple[Store, EventIndex]]:
        if self._held:
            yield from zip(self.stores, self._held, strict=True)
            return
        for store in self.stores:
            with self._updated(store) as index:
                yield store, index

    @contextmanager
    def _updated(self, store: Store) -> Iterator[EventIndex]:
        with EventIndex(self._room.places.cache_dir, store) as index:
            self.gaps += [f"calendar {store.name}: {gap}" for gap in index.update(self._give_up)]
            yield index


def _rank(series: Series) -> tuple[bool, int]:
    """Put sparse series first, so that they are expanded before the call has plenty."""
    rules = series.slots.rules if series.slots else []
    return not series.is_plain, -FREQUENCIES.index(rules[0].frequency) if rules else -99


def _is_owners(series: Series, addresses: Sequence[str]) -> bool:
    """Whether the owner made the series or agreed to it."""
    main = series.main
    if not (main and main.organizer) or main.organizer.email.lower() in addresses:
        return True
    return main.answer_of(addresses) in ("accepted", "tentative")


def _is_denser(occurrences: list[Occurrence], daily: int) -> bool:
    days = Counter(o.start.wall.date() for o in occurrences if o.start and o.recurrence_id)
    return max(days.values(), default=0) > daily


def _stop(instant: int) -> str:
    return f"stops at {show_instant(instant)} (ask again from there, or for a shorter time)"


class _Terms:
    """Words and "phrases" that must all occur, and -words that must not."""

    def __init__(self, query: str) -> None:
        terms = [(sign, a or b.strip('*"')) for sign, a, b in _TERM.findall(folded(query))]
        self.wanted = [" ".join(text.split()) for sign, text in terms if not sign]
        self._unwanted = [" ".join(text.split()) for sign, text in terms if sign and text]

    def match(self, occurrence: Occurrence) -> bool:
        if not (self.wanted or self._unwanted):
            return True
        text = " ".join(folded(occurrence.entry.searchable).split())
        return all(t in text for t in self.wanted) and not any(t in text for t in self._unwanted)
