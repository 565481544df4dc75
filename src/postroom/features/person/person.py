"""The result of get_person, and how it is held to its size."""

import time
from collections.abc import Iterable
from itertools import islice
from typing import Any, TypedDict, cast

from postroom.features.briefing.conversations import briefed_owner
from postroom.features.briefing.evidence import Evidence
from postroom.features.call import Call
from postroom.features.contacts.books import Books
from postroom.features.outbox import open_outbox
from postroom.features.person.correspondence import (
    Correspondence,
    FileItem,
    OpenItem,
    Sample,
    SignaturePhones,
    ThreadItem,
    day_of,
)
from postroom.features.person.identity import Identity, identify, nobody
from postroom.features.person.meetings import Meeting, MeetingLookup
from postroom.features.read_session import ReadSession
from postroom.features.results import UNTRUSTED, cut_to_fit, sentence, size_of, within_budget
from postroom.model.errors import InvalidArgument
from postroom.model.stores import StoreKind

_MOST_BYTES = 4_900
_GAP_BYTES = 500
_CUT_NOTE_BYTES = 170
_LONGEST_WHO = 300
_ADDRESS_BYTES = 330  # more than any real address has (RFC 5321 4.5.3.1)
# The most items of each list. They take turns in this order while there is space.
_MOST = {
    "needs_reply": 5,
    "waiting_on": 5,
    "promised": 5,
    "meetings": 4,
    "threads": 5,
    "samples": 3,
    "files": 5,
    "others": 3,
}
# Lists that would be taken for whole, so a cut is told.
_WHOLE = ("needs_reply", "waiting_on", "promised", "meetings")


class Card(TypedDict):
    id: str
    phones: list[str]
    organization: str
    title: str
    birthday: str
    note: str


class Candidate(TypedDict):
    who: str  # what to pass to get this one
    name: str
    email: str  # where `who` is a card
    organization: str
    written: int | None
    last_written: str
    never_written_to: bool


class PersonResult(TypedDict, total=False):
    name: str
    emails: list[str]
    card: Card | None
    signature_phones: SignaturePhones | None
    written: int | None
    last_written: str
    never_written_to: bool
    needs_reply: list[OpenItem]
    waiting_on: list[OpenItem]
    promised: list[OpenItem]
    meetings: list[Meeting]
    threads: list[ThreadItem]
    samples: list[Sample]
    files: list[FileItem]
    others: list[Candidate]
    # In place of all the above:
    candidates: list[Candidate]
    hint: str
    incomplete: str
    notice: str


def describe_person(call: Call, who: str) -> PersonResult:
    who, now = who.strip(), int(time.time())
    if not 0 < len(who) <= _LONGEST_WHO:
        raise InvalidArgument(f"who must be a name or address of 1 to {_LONGEST_WHO} characters.")
    session, books = ReadSession(call), _readable_books(call)
    with session.views() as views:
        session.require_mail(views)
        for account, view in views.items():
            session.note_missing_mail(account, view)
        evidence = Evidence(session, briefed_owner(session, views))
    (person, *rivals), others = identify(who, books, evidence, now)
    session.gaps += books.gaps
    if rivals:
        return _which([person, *rivals], session.gaps)
    calendars = MeetingLookup(call, person, now)
    mail = Correspondence(person, evidence, now)
    meetings = calendars.result(session)
    if not (mail or meetings or person.is_known):
        raise nobody(who, session.gaps)
    in_outbox = {each for item in open_outbox(call.room).waiting() for each in item.answered}
    turns = mail.open_turns(in_outbox)._asdict()
    head: PersonResult = {
        "name": _short(person.name or mail.claimed_name, 120),
        "emails": within_budget((_short(each, _ADDRESS_BYTES) for each in person.addresses), 400),
        "card": _card(person),
        "signature_phones": mail.phones(),
        "written": person.written or None,
        "last_written": day_of(person.last_written),
        "never_written_to": not person.is_known,
    }
    if more := len(person.addresses) - len(head["emails"]):
        session.gaps.append(f"they have {more} more address{'es' * (more > 1)} (search_contacts)")
    lists: dict[str, Iterable[object]] = {
        **{name: map(mail.show_turn, each) for name, each in turns.items()},
        "meetings": meetings,
        "threads": mail.threads(),
        "samples": mail.samples(),
        "files": mail.files(),
        "others": map(_candidate, others),
    }
    items = {name: [*islice(lists[name], most)] for name, most in _MOST.items()}
    totals = {name: len(each) for name, each in turns.items()} | {"meetings": len(meetings)}
    return _fitted(head, items, totals, session.gaps)


def _readable_books(call: Call) -> Books:
    """A book that is kept from search_contacts is not shown here either."""
    books = Books(call)
    searchable, refused = call.room.stores.of(StoreKind.BOOK, "search_contacts")
    books.keep_only({store.key for store in searchable})
    books.gaps += refused
    return books


def _fitted(
    head: PersonResult, items: dict[str, list[Any]], totals: dict[str, int], gaps: list[str]
) -> PersonResult:
    lacking = _lacking(gaps)
    frame = {**head, **{name: [0] for name in items}, "incomplete": lacking, "notice": UNTRUSTED}
    budget = _MOST_BYTES - size_of(frame) - _CUT_NOTE_BYTES
    shown: dict[str, list[Any]] = {name: [] for name in items}
    for place in range(max(_MOST.values())):
        for name, each in items.items():
            if len(shown[name]) == place < len(each) and (size := size_of(each[place])) <= budget:
                budget -= size
                shown[name].append(each[place])
    cuts = [
        f"{left} more of {name}" for name in _WHOLE if (left := totals[name] - len(shown[name]))
    ]
    cut = f"Cut to fit: {', '.join(cuts)} (get_briefing, list_events). " if cuts else ""
    rest = {"incomplete": (cut + lacking).strip(), "notice": UNTRUSTED}
    return cast(PersonResult, {**head, **shown, **rest})


def _which(people: list[Identity], gaps: list[str]) -> PersonResult:
    shown = within_budget(map(_candidate, people[:12]), _MOST_BYTES - 2 * _GAP_BYTES)
    if len(shown) < len(people):
        gaps.insert(0, "more people fit, so a fuller name may be needed")
    return {
        "candidates": shown,
        "hint": "Several people fit. Ask the owner which is meant, and call again with its `who`.",
        "incomplete": _lacking(gaps),
        "notice": UNTRUSTED,
    }


def _candidate(person: Identity) -> Candidate:
    card = person.cards[0] if person.cards else None
    address = person.addresses[0] if person.addresses else ""
    return {
        "who": card.id if card else _short(address, _ADDRESS_BYTES),
        "name": _short(person.name, 120),
        "email": _short(address, _ADDRESS_BYTES) if card else "",
        "organization": _short(card.contact.organization, 80) if card else "",
        "written": person.written or None,
        "last_written": day_of(person.last_written),
        "never_written_to": not person.is_known,
    }


def _card(person: Identity) -> Card | None:
    if not person.cards:
        return None
    contacts = [card.contact for card in person.cards]
    phones = dict.fromkeys(phone.value for each in contacts for phone in each.phones)

    def first(values: Iterable[str], budget: int) -> str:
        return _short(next(filter(None, values), ""), budget)

    return {
        "id": person.cards[0].id,
        "phones": [_short(each, 40) for each in islice(phones, 4)],
        "organization": first((each.organization for each in contacts), 80),
        "title": first((each.title for each in contacts), 80),
        "birthday": first((each.birthday for each in contacts), 30),
        "note": first((each.note for each in contacts), 200),
    }


def _lacking(gaps: list[str]) -> str:
    return _short(sentence(gaps), _GAP_BYTES)


def _short(text: str, budget: int) -> str:
    """Clip text to a number of bytes."""
    kept = cut_to_fit(text, budget)
    return text if kept == text else kept + "…"
