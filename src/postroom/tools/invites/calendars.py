"""What the calendars say about invitations. One that is slow is not waited for."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from postroom.agenda.clocks import EARLIEST
from postroom.agenda.invitations import Invitation
from postroom.agenda.series import Occurrence, Series
from postroom.app.room import Postroom
from postroom.catalog.events import EventIndex
from postroom.model.errors import as_postroom_error, describe
from postroom.model.records import Store, StoreKind

_DISK_SECONDS = 20.0
_OCCURRENCES_CHECKED = 10
_MOST_AT_ONCE = 50


@dataclass
class Bearing:
    """Of the calendars on one invitation."""

    copies: list[tuple[Store, Series]] = field(default_factory=list)  # all with its UID
    clashes: list[tuple[str, Occurrence]] = field(default_factory=list)  # with their ids


@dataclass
class Consulted:
    bearings: list[Bearing]  # in the order of the invitations
    stores: list[Store] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


def owner_addresses(room: Postroom, stores: Sequence[Store] = ()) -> set[str]:
    lists = [*(each.addresses for each in room.accounts), *(each.addresses for each in stores)]
    return {address.lower() for addresses in lists for address in addresses}


def consult(
    room: Postroom, invitations: Sequence[Invitation], tool: str, server_seconds: float
) -> Consulted:
    shelves = room.stores.shelves_of(StoreKind.CALENDAR) if invitations else []
    spans = [_spans(each) for each in invitations] if shelves else []
    answers: dict[str, Consulted] = {}

    def ask(shelf_id: str, name: str) -> None:
        try:
            answers[shelf_id] = _on_shelf(room, shelf_id, tool, invitations, spans)
        except Exception as fault:
            gap = f"calendar {name} was not checked: {describe(as_postroom_error(fault))}"
            answers[shelf_id] = Consulted([], gaps=[gap])

    threads = [threading.Thread(target=ask, args=(s.id, s.name), daemon=True) for s in shelves]
    began = time.monotonic()
    for thread in threads:
        thread.start()
    whole = Consulted([Bearing() for _ in invitations])
    for shelf, thread in zip(shelves, threads, strict=True):
        patience = server_seconds if shelf.is_remote else _DISK_SECONDS
        thread.join(max(0, began + patience - time.monotonic()))
        late = Consulted([], gaps=[f"calendar {shelf.name} did not answer in time"])
        part = answers.get(shelf.id, late)
        whole.stores += part.stores
        whole.gaps += part.gaps
        for bearing, more in zip(whole.bearings, part.bearings, strict=False):
            bearing.copies += more.copies
            bearing.clashes += more.clashes
    return whole


def _spans(invitation: Invitation) -> list[tuple[int, int]]:
    """The first occurrence and the next few."""
    if invitation.kind not in ("invitation", "update", "event") or invitation.entry.is_task:
        return []
    coming = invitation.upcoming(int(time.time()), _OCCURRENCES_CHECKED)
    first = invitation.upcoming(EARLIEST, 1 if coming else _OCCURRENCES_CHECKED)
    return sorted({each.span for each in (*first, *coming) if each.span})


def _on_shelf(
    room: Postroom,
    shelf_id: str,
    tool: str,
    invitations: Sequence[Invitation],
    spans: Sequence[Sequence[tuple[int, int]]],
) -> Consulted:
    stores, gaps = room.stores.of(StoreKind.CALENDAR, tool, shelf_id)
    found = Consulted([Bearing() for _ in invitations], stores, gaps)
    for store in stores:
        addresses = owner_addresses(room, [store])
        with EventIndex(room.places.cache_dir, store) as index:
            found.gaps += [f"calendar {store.name}: {gap}" for gap in index.update()]
            for invitation, times, bearing in zip(invitations, spans, found.bearings, strict=True):
                named = index.named(invitation.uid)
                bearing.copies += [(store, e.series) for e in named if e.key == invitation.uid]
                bearing.clashes += [
                    (other.id, each)
                    for start, end in times
                    for other in index.near(start, end, False, ())
                    if not _is_same(invitation, other.key, other.series)
                    for each in other.series.between(start, end, _MOST_AT_ONCE).occurrences
                    if each.entry.keeps_busy(addresses)
                ]
    return found


def _is_same(invitation: Invitation, key: str, series: Series) -> bool:
    return key == invitation.uid and (not invitation.organizer or invitation.is_about(series))
