"""What the owner sees of an item, read from its envelopes and bytes alone."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from email.parser import HeaderParser
from typing import NamedTuple
from urllib.parse import urlsplit

from postroom.catalog.correspondents import (
    ascii_domain,
    comparable_address,
    domain_of,
    unicode_domain,
)
from postroom.mime.addresses import parse_addresses
from postroom.mime.charsets import codec_for, decode
from postroom.mime.encoded_words import ENCODED_WORD, decode_words, raw_value
from postroom.mime.fields import all_fields
from postroom.mime.invisible import strip_invisible
from postroom.mime.params import parse_params
from postroom.mime.parts import Part, Tree
from postroom.model.message import Address, Attachment
from postroom.model.sending import Caution, Parcel
from postroom.outbox.items import Item, Outcome, State
from postroom.outbox.record_parcels import altered_lines, change_of

_ADDRESS_HEADERS = ("from", "reply-to", "to", "cc")
_STRUCTURAL = ("mime-version", "content-transfer-encoding")
_PARAMETERISED = ("content-type", "content-disposition")
_STRUCTURAL_PARAMETERS = ("boundary", "charset", "name", "filename")
_ODD_BREAK = re.compile("[\r\x0b\x0c\x85\u2028\u2029]")
_ENCODED_RUN = re.compile(rf"{ENCODED_WORD}(?:\s++{ENCODED_WORD})*")
_MAY_SEND_TWICE = "It may already have been sent. Approving it may send it twice."


class ParcelReview(NamedTuple):
    """A mail, or if it has a `url`, a one-click request. Every text is `visible`."""

    account: str  # its name
    sender: str = ""
    reply_to: tuple[str, ...] = ()
    to: tuple[str, ...] = ()
    cc: tuple[str, ...] = ()
    bcc: tuple[str, ...] = ()  # in the envelope, and in no header
    subject: str = ""
    headers: tuple[tuple[str, str], ...] = ()  # all else that is in it, as (label, text)
    body: str = ""
    html: str = ""  # the source
    attachments: tuple[Attachment, ...] = ()
    url: str = ""
    about: str = ""
    sent: bool = False  # it has left, and approving does not send it again
    status: str = ""  # what an earlier attempt came to, as a sentence


class Review(NamedTuple):
    id: str
    state: State
    parcels: tuple[ParcelReview, ...]
    send_at: datetime | None  # in the local zone
    cautions: tuple[Caution, ...]  # the item's, after the warning of an unknown state
    note: str


class Contents(NamedTuple):
    """A mail's bytes, decoded, with invisible characters still in place."""

    headers: list[tuple[str, str]]  # unfolded; encoded words are left as they are
    extras: list[tuple[str, str]]  # headers of parts, and text that lies in no part
    body: str
    html: str
    attachments: list[Attachment]


def review_of(item: Item, account_name: Callable[[str], str]) -> Review:
    outcomes = [*item.outcomes, *[Outcome()] * len(item.parcels)]
    parcels = [
        _parcel_review(parcel, visible_line(account_name(parcel.account)))._replace(
            sent=outcome.state == State.SENT, status=_status(outcome)
        )
        for parcel, outcome in zip(item.parcels, outcomes, strict=False)
    ]
    if (answer := item.follow_up.answer) and answer.calendar:
        kept = ("Then recorded in", visible_line(account_name(answer.calendar)))
        parcels[0] = parcels[0]._replace(headers=(kept, *parcels[0].headers))
    cautions = [each._replace(text=visible_line(each.text)) for each in item.cautions]
    if item.state == State.UNKNOWN:
        cautions.insert(0, Caution("may_send_twice", _MAY_SEND_TWICE))
    when = None if item.send_at is None else datetime.fromtimestamp(item.send_at, UTC).astimezone()
    note = visible_line(item.note)
    return Review(item.id, item.state, tuple(parcels), when, tuple(cautions), note)


def visible(text: str) -> str:
    """With ⟨U+200B⟩ for each character that cannot be seen. Tabs and line ends stay, as do
    the joiners that show in how a script or an emoji is drawn."""
    text = _ODD_BREAK.sub(lambda found: _code_point(found[0]), text.replace("\r\n", "\n"))
    kept, removed = strip_invisible(text)
    if not removed:
        return text
    shown, position = [], 0
    for character in text:
        is_kept = kept.startswith(character, position)
        shown.append(character if is_kept else _code_point(character))
        position += is_kept
    return "".join(shown)


def visible_line(text: str) -> str:
    return visible(text).replace("\n", _code_point("\n")).replace("\t", _code_point("\t"))


def _code_point(character: str) -> str:
    return f"⟨U+{ord(character):04X}⟩"


def contents_of(raw: bytes) -> Contents:
    tree = Tree(raw)
    extras = [("Not read", warning) for warning in tree.warnings] + list(_extras(tree.root))
    texts: dict[str, list[str]] = {"text/plain": [], "text/html": []}
    attachments = []
    for part in tree.root.leaves():
        if part.type in texts and not part.name and part.disposition != "attachment":
            texts[part.type].append(_text(part))
        else:
            attachments.append(part.attachment()._replace(name=_file_name(part)))
        if part.type == "text/calendar":
            from postroom.outbox.answers import described

            extras[:0] = described(_text(part))
    plain, html = map("\n".join, texts.values())
    return Contents(_headers(tree.root), extras, plain, html, attachments)


def _headers(part: Part) -> list[tuple[str, str]]:
    return [
        (name.decode(), raw_value(re.sub(rb"\r?\n|\r\Z", b"", value)))
        for name, value in all_fields(part.block)
        if not _is_structural(name.decode().lower(), value)
    ]


def _is_structural(name: str, value: bytes) -> bool:
    if name in _PARAMETERISED:
        return all(
            key.partition("*")[0] in _STRUCTURAL_PARAMETERS for key in parse_params(value)[1]
        )
    return name in _STRUCTURAL and len(value.split()) <= 1


def _extras(part: Part) -> Iterator[tuple[str, str]]:
    if part.children and (boundary := part.params.get("boundary")):
        delimiter = b"--" + boundary.encode("latin-1")
        whole = part.data[part.start : part.end]
        for outside in (whole.partition(delimiter)[0], whole.partition(b"\n%b--" % delimiter)[2]):
            if outside.strip():
                yield "Outside the parts", decode(outside.strip())
    for child in part.children:
        for name, value in _headers(child):
            yield f"Part {child.number} {name}", decode_words(value)
        yield from _extras(child)


def _text(part: Part) -> str:
    content = part.content()
    try:
        # `decode` mends what it reads, as by dropping a byte order mark.
        return content.decode(codec_for(part.charset) or "utf-8")
    except UnicodeError:
        return decode(content, part.charset)


def _file_name(part: Part) -> str:
    """`Part.name` has lost its invisible characters."""
    try:
        name = HeaderParser().parsestr(raw_value(part.block[1:])).get_filename("")
    except (TypeError, ValueError):  # malformed RFC 2231 parameters
        return part.name
    return decode_words(re.sub(r"\r?\n(?=[ \t])", "", name)) or part.name


def _parcel_review(parcel: Parcel, account: str) -> ParcelReview:
    about = visible_line(parcel.about)
    if parcel.url:
        return ParcelReview(account, url=_shown_url(parcel.url), about=about)
    if parcel.is_change:
        return _change_review(parcel, account)
    contents = contents_of(parcel.raw)
    people: dict[str, list[Address]] = {name: [] for name in _ADDRESS_HEADERS}
    subject = None
    others = []
    for name, value in contents.headers:
        text = decode_words(value)
        if name.lower() in people:
            named = _people(value)
            people[name.lower()] += named
            if _letters(visible_line(text)) - _letters("".join(map(str, named))):
                others.append((f"{name}, as written", text))  # it has a comment or a group
        elif name.lower() == "subject" and subject is None:
            subject = text
        else:
            others.append((f"Header {name}" if name.lower() in _OUR_LABELS else name, text))
    addressed = {comparable_address(p.address): p.address for p in people["to"] + people["cc"]}
    recipients = {comparable_address(address): address for address in parcel.envelope.recipients}
    others += [("Not sent to", a) for key, a in addressed.items() if a and key not in recipients]
    senders = [comparable_address(person.address) for person in people["from"]]
    if comparable_address(parcel.envelope.sender) not in senders:
        others.append(("Envelope sender", parcel.envelope.sender))
    shown = {name: tuple(map(_shown_person, named)) for name, named in people.items()}
    return ParcelReview(
        account,
        ", ".join(shown["from"]),
        shown["reply-to"],
        shown["to"],
        shown["cc"],
        tuple(_shown_person(Address("", a)) for k, a in recipients.items() if k not in addressed),
        visible_line(subject or ""),
        tuple((label, visible_line(text)) for label, text in others + contents.extras),
        visible(contents.body),
        visible(contents.html),
        tuple(
            each._replace(name=visible_line(each.name), type=visible_line(each.type))
            for each in contents.attachments
        ),
        about=about,
    )


def _change_review(parcel: Parcel, store: str) -> ParcelReview:
    summary, change = change_of(parcel)
    assert change.review
    lines = altered_lines(change)
    return ParcelReview(
        store,
        to=tuple(_shown_person(Address("", each)) for each in parcel.envelope.recipients),
        subject=visible_line(summary),
        headers=(("Why you are asked", visible_line(change.review.why)),),
        body=visible("\n".join([change.review.text, "", *lines]).strip("\n")),
    )


def _people(value: str) -> tuple[Address, ...]:
    """The parser drops invisible characters, so they are marked first. Names stay encoded
    meanwhile, or a comma or bracket in one would be read as syntax."""

    def marked(run: re.Match[str]) -> str:
        name = visible_line(decode_words(run[0]))
        return f"=?utf-8?b?{base64.b64encode(name.encode()).decode()}?="

    return parse_addresses(visible(_ENCODED_RUN.sub(marked, value)).encode(), "utf-8")


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))


def _shown_person(person: Address) -> str:
    local, at, _ = person.address.rpartition("@")
    domain = domain_of(person.address)
    if not at or unicode_domain(domain) == domain:
        return visible_line(str(person))
    in_ascii = Address(person.name, f"{local}@{domain}")
    return visible_line(f"{in_ascii} ({local}@{unicode_domain(domain)})")


def host_of(url: str) -> str:
    """In ASCII; empty if there is none."""
    try:
        return ascii_domain(urlsplit(url).hostname or "")
    except ValueError:
        return ""


def _shown_url(url: str) -> str:
    host = host_of(url)
    drawn = unicode_domain(host)
    return visible_line(url if drawn == host else f"{url} ({host} is {drawn})")


def _status(outcome: Outcome) -> str:
    said = {
        State.SENT: "Already sent; it will not be sent again.",
        State.SENDING: "It may have been sent.",
        State.UNKNOWN: "It may have been sent.",
        State.FAILED: "It was not sent.",
    }
    sentences = [said.get(outcome.state, "") if outcome.state else "", outcome.problem]
    sentences += [f"{each.recipient} was refused: {each.reply}" for each in outcome.refused]
    return visible_line(" ".join(filter(None, sentences)))


# A header of one of these names must not pass for the line that we write.
_OUR_LABELS = frozenset(
    {"account", "attachment", "bcc", "note", "send", "status", "subject", "unsubscribe", "warning"}
    | {"answer", "comment", "event"}
)
