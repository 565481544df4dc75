"""A review with its context: the mail that is answered, and the event of an invitation.

A page draws this again and again, so it starts no sync and waits only briefly for a server.
Like every tool, it sees no hidden folder.
"""

import time
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from postroom.app.account import Account
from postroom.app.room import Postroom
from postroom.catalog.schema import Trait
from postroom.features.answered_mail import content_within, original_of
from postroom.features.call import Call
from postroom.features.invitations import TOOL, Consulted, consult_cached
from postroom.features.outbox import open_outbox
from postroom.features.owner import owner_of
from postroom.features.read_session import ReadSession
from postroom.features.reading.bodies import ShownBody
from postroom.features.reading.trust import Trust
from postroom.features.results import clipped, sentence
from postroom.features.search.lookup import NamedMessage
from postroom.formats.ical.itip import Invitation
from postroom.formats.ical.recurrence import limited
from postroom.formats.ical.wording import facts_of, instant_words, moment_words, span_words
from postroom.formats.mime.headers import parse_headers
from postroom.formats.mime.views import read_body
from postroom.model.errors import PostroomError, as_postroom_error, describe
from postroom.model.message import Extent
from postroom.model.sender import SendWarning
from postroom.model.stores import StoreKind
from postroom.model.wording import counted, counted_are
from postroom.outbox.invitation_answers import invitation_answered
from postroom.outbox.items import CHANGEABLE, OutboxItem
from postroom.outbox.review import (
    OriginalReview,
    Review,
    event_review,
    review_of,
    shown_person,
    visible,
    visible_line,
)
from postroom.system.installation import with_own_command

ORIGINAL = "original"  # the kind of a warning about the mail that is answered or forwarded
_SERVER_SECONDS = 1.0
_MOST_CHARACTERS = 1500
_MOST_LINES = 20
_LONGEST_FIELD = 300
_MOST_LISTED = 10
_MOST_KEPT = 400
_RULES_WITHHELD = "The rules' own lines may name what is hidden. `postroom outbox` shows them."
_OF_AN_INVITATION = ("Title", "When", "Repeats", "Place", "Organizer")

# Judging a sender reads much of the catalog, so it is done once for each mail.
_judged: WeakKeyDictionary[Account, dict[object, tuple[OriginalReview, tuple[str, ...]]]]
_judged = WeakKeyDictionary()


def full_review(room: Postroom, item: OutboxItem, seconds: float = _SERVER_SECONDS) -> Review:
    """Return a review that an MCP client may show. `seconds` is the timeout for a server."""
    review = review_of(item, open_outbox(room).account_name, redacted=True)
    review = with_context(room, item, review, seconds)
    stores = room.stores.last_found(item.payloads[0].account)
    if room.hides_anything and any(store.kind == StoreKind.RULES for store in stores):
        review = review._replace(payloads=tuple(p._replace(lines="") for p in review.payloads))
        return _lacking(review, with_own_command(_RULES_WITHHELD))
    return review


def with_context(
    room: Postroom, item: OutboxItem, review: Review, seconds: float = _SERVER_SECONDS
) -> Review:
    """Add the original and the invitation. What cannot be had is named in `missing`."""
    if review.each:
        deadline = time.monotonic() + seconds
        each = [
            with_context(room, item.part(number), own, max(0, deadline - time.monotonic()))
            if number in item.unsent
            else own
            for number, own in enumerate(review.each)
        ]
        return review._replace(each=tuple(each))
    for add, what in ((_with_invitation, "The event"), (_with_original, _name_of_original(item))):
        try:
            review = add(room, item, review, seconds)
        except Exception as fault:
            cause = describe(as_postroom_error(fault, "adding context to a review"))
            review = _lacking(review, f"{what} cannot be shown: {cause}.")
    return review


def _lacking(review: Review, *sentences: str) -> Review:
    return review._replace(missing=(*review.missing, *map(_line, sentences)))


def _line(text: str) -> str:
    return visible_line(clipped(text, _LONGEST_FIELD))


def _name_of_original(item: OutboxItem) -> str:
    return f"The mail that this {'forwards' if item.follow_up.forwards else 'answers'}"


def _with_original(room: Postroom, item: OutboxItem, review: Review, seconds: float) -> Review:
    if not (item.follow_up.answers or item.follow_up.forwards):
        return review
    name = _name_of_original(item)
    if not (found := original_of(room, item)):
        return _lacking(review, f"{name} cannot be found any more, so neither can its warnings.")
    account, message = named = NamedMessage(*found)
    kept, key = _judged.setdefault(account, {}), (message.key, room.visibility)
    if not (judged := kept.get(key)):
        try:
            copy = content_within(account, message, Extent.TEXT, seconds)
        except PostroomError as fault:
            with account.view() as view:
                cause = view.scope.redact(describe(fault))
            review = _lacking(review, f"{name} could not be read and checked in full: {cause}.")
            judged = _judge(room, named, ShownBody(message.text, message.attachments))
        else:
            body = read_body(copy.raw, "markdown", extent=copy.extent)
            facts = body.text, body.attachments, body.hidden_chars, body.warnings
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            shown = ShownBody(*facts, parse_headers(copy.raw), copy.raw)
            judged = kept[key] = _judge(room, named, shown)
    original, texts = judged
    if original.has_hidden_text and item.follow_up.forwards and _carries_no_hidden_text(review):
        original = original._replace(remark=f"{original.remark} The forward leaves those out.")
    warnings = [SendWarning(ORIGINAL, f"{name}: {each}") for each in texts]
    return review._replace(
        original=original._replace(title=name), warnings=(*warnings, *review.warnings)
    )


def _carries_no_hidden_text(review: Review) -> bool:
    """An attached mail goes whole, with all that it hides."""
    return not any(
        each.formatting.hidden or any(file.name.endswith(".eml") for file in each.attachments)
        for each in review.payloads
    )


def _judge(
    room: Postroom, named: NamedMessage, shown: ShownBody
) -> tuple[OriginalReview, tuple[str, ...]]:
    """Return the original as a review shows it, and the warnings that read_mail gives for it."""
    message = named.message
    warnings = Trust(ReadSession(Call(room), syncs=False)).warned(named, shown).warnings
    fields = [
        ("From", shown_person(message.sender._replace(name=clipped(message.sender.name, 100)))),
        ("Date", instant_words(message.date) if message.date else ""),
        ("Subject", message.subject),
        ("Attached", ", ".join(each.name for each in shown.attachments if each.name)),
    ]
    whole = shown.text.strip()
    text = "\n".join(whole[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
    remarks = ["it is encrypted"] * bool(message.traits & Trait.ENCRYPTED)
    if left_out := len(whole) - len(text):
        more = counted_are(left_out, "more character")
        remarks.append(f"{more} shown by `postroom read {message.id}`")
    if shown.hidden_chars:
        hidden = counted(shown.hidden_chars, "character")
        remarks.append(f"it also has {hidden} that a reader cannot see")
    shown_fields = tuple((label, _line(value)) for label, value in fields if value)
    original = OriginalReview(
        "", shown_fields, visible(text), sentence(remarks), bool(shown.hidden_chars)
    )
    return original, tuple(map(_line, warnings[:_MOST_LISTED]))


def _with_invitation(room: Postroom, item: OutboxItem, review: Review, seconds: float) -> Review:
    first = item.payloads[0]
    if item.state not in CHANGEABLE or not (item.follow_up.answer or item.is_change):
        return review  # finding the owner's addresses reads every account's Sent
    own = owner_of(room, room.stores.last_found(first.account))
    if not (invitation := invitation_answered(item, own)):
        return review
    consulted = consult_cached(room, invitation, TOOL, seconds)
    with limited(invitation.series.usual_steps(days=400)):
        facts = facts_of(invitation.series, invitation.entry)
    facts = {
        label: [clipped(text, _LONGEST_FIELD) for text in facts[label][:_MOST_LISTED]]
        for label in _OF_AN_INVITATION
        if label in facts
    }
    if invitation.occurrence:
        facts["When"] = [f"{facts['When'][0]} (this occurrence only)"]
    facts |= _exceptions(invitation)
    clashes = tuple(map(_line, _clashes(consulted)))
    if consulted.stores and not (clashes or consulted.gaps):
        facts["Clashes"] = [_no_clashes(invitation)]
    event = event_review("The invitation", facts)._replace(clashes=clashes)
    gaps = [f"Clashes may be missing: {gap}." for gap in consulted.gaps[:3]]
    return _lacking(review, *gaps)._replace(invitation=event)


def _exceptions(invitation: Invitation) -> dict[str, list[str]]:
    changed, cancelled, added = invitation.exceptions()
    moves = [
        f"{moment_words(each.recurrence_id)} is {span_words(each.start, each.end)}"
        for each in changed[:_MOST_LISTED]
        if each.recurrence_id
    ]
    lists = {
        "Changed": (moves, len(changed)),
        "Except": ([*map(moment_words, cancelled[:_MOST_LISTED])], len(cancelled)),
        "Also on": ([*map(moment_words, added[:_MOST_LISTED])], len(added)),
    }
    return {
        label: texts + [f"and {count - len(texts)} more"] * (count > len(texts))
        for label, (texts, count) in lists.items()
        if count
    }


def _no_clashes(invitation: Invitation) -> str:
    return "none in its next few occurrences" if invitation.series.repeats else "none"


def _clashes(consulted: Consulted) -> Iterator[str]:
    found = sorted((each for _, each in consulted.conflicts[0].clashes), key=lambda o: o.span or ())
    lines = [
        *dict.fromkeys(
            f"{clipped(each.entry.title, 100) or '(no title)'}, {span_words(each.start, each.end)}"
            for each in found
        )
    ]
    yield from lines[:_MOST_LISTED]
    if more := len(lines[_MOST_LISTED:]):
        yield f"and {more} more"
