"""A message's header block, decoded, with when it was written and when it arrived.

Unlike a file's time or INTERNALDATE, they stay as they are when mail is copied or imported.
"""

import re
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

from postroom.formats.mime.addresses import parse_addresses
from postroom.formats.mime.fields import (
    COMMENT,
    Fields,
    all_received,
    header_block,
    header_value,
    one_line,
    parse_params,
    raw_value,
    read_fields,
    top_received,
)
from postroom.formats.mime.identity import identity, summary_identity
from postroom.formats.mime.limits import MAX_NAME_CHARS, MAX_REFERENCES, MAX_SUBJECT_CHARS
from postroom.formats.mime.transfer import decode_base64
from postroom.model.message import Address, Headers
from postroom.model.patterns import lazy_compile

_MONTHS = {
    name: number
    for number, names in enumerate(
        [
            *(b"jan ene gen", b"feb fev", b"mar mrz mrt", b"apr abr avr", b"may mai mei mag"),
            *(b"jun giu", b"jul lug", b"aug ago", b"sep set", b"oct okt out ott", b"nov"),
            b"dec dez dic",
        ],
        start=1,
    )
    for name in names.split()
}
_ZONE_HOURS = {
    name: hours
    for hours, names in {
        -10: b"hst",
        -9: b"akst",
        -8: b"pst akdt",
        -7: b"mst pdt",
        -6: b"cst mdt",
        -5: b"est cdt",
        -4: b"edt ast",
        -3: b"adt",
        1: b"cet met mez bst west",
        2: b"cest mest mesz eet",
        3: b"eest msk",
        8: b"hkt sgt",
        9: b"jst kst",
        10: b"aest",
        11: b"aedt",
        12: b"nzst",
        13: b"nzdt",
    }.items()
    for name in names.split()
}
_STANDARD = re.compile(
    rb"(?:\w{3},)? *(\d\d?) (\w{3}) ([12]\d{3}) (\d\d):(\d\d):(\d\d) ([+-]\d{4}\b|[A-Z]{3}\s*$)"
)
_COMMENT = re.compile(rb"\([^()]*+\)")
_TIME = lazy_compile(
    rb"(?<![\d+-])(\d\d?) ?: ?(\d\d?)(?: ?: ?(\d\d?)(?:[.,]\d+)?)?(?: ?([ap])\.?m\b\.?)?"
)
_DOTTED_TIME = lazy_compile(rb" (\d\d?)\.(\d\d)\.(\d\d)(?= [+-]| [a-z]|$)")
_OFFSET = re.compile(rb"(?<!\d)([+-]) ?(\d\d?):?(\d\d)?(?!\d)")
_WORD = re.compile(rb"[a-z]+")
_NUMBER = re.compile(rb"\d+")
# A wrong time zone is out by up to a day, and a server tries to deliver for about five.
_MOST_AHEAD = timedelta(days=1)
_MOST_BEHIND = timedelta(days=7)
_FIRST_YEAR = 1981  # clocks that were never set start in 1970 or 1980
_MOST_HOPS = 50
# Written by a program that collects or imports mail which had been delivered before.
_COLLECTED = lazy_compile(rb"(?i)\bwith\s+(?:pop|imap)|\b(?:fetchmail|getmail|gmailapi)\b")
_FROM_ANOTHER_HOST = lazy_compile(rb"(?is)\s*from\s+(?!localhost\b|\[?127\.)\S.*?\sby\s")
# A host's address, or the first label of its name: a machine goes by its short name too.
_BY_HOST = lazy_compile(rb"(?i)\s*by\s+\[?(?!localhost\b|127\.|::1\b)([\d.]+(?![\w-])|[\w:-]+)")
_BRACKETED = re.compile(r"<([^<>]{1,2000}+)>")
_PLAIN_ID = re.compile(rb"<([!-'*-;=?-~]{1,998}+)>\s*+")
_PLAIN_IDS = re.compile(rb"(?><[!-'*-;=?-~]{1,998}+>(?:[ \t\r\n]++|\Z))++")
_ORIGINAL_FROM = re.compile(rb"\n(?:X-)?Original-[Ff]rom:(.*+(?>\n[ \t].*+)*+)")
_ORIGINAL_SENDER = rb"(?i)\nx-(?:original-sender|mailfrom):(.*+(?>\n[ \t].*+)*+)"
_CONVERSATION_BYTES = 22  # MS-OXOMSG 2.2.1.3: each reply adds five more
_MAX_LIST_FIELD_BYTES = 8192


def parse_date(raw: bytes) -> datetime | None:
    """Read a date as an aware time, or None. One without a known zone is taken as UTC."""
    try:
        if standard := _STANDARD.match(raw):
            day, name, year, hour, minute, second, zone = standard.groups()
            month = _MONTHS.get(name.lower())
            if month and second < b"60" and year > b"1900":
                return datetime(
                    int(year), month, int(day), int(hour), int(minute), int(second), 0, _zone(zone)
                )
        return _parse_loosely(raw[:200])
    except (ValueError, OverflowError):
        return None


def _parse_loosely(raw: bytes) -> datetime | None:
    text = b" ".join(_COMMENT.sub(b" ", raw).lower().split())
    hour = minute = second = 0
    before, after = text, b""
    if b":" not in text:
        before = text = _DOTTED_TIME.sub(rb" \1:\2:\3", text)
    if time := _TIME.search(text):
        before, after = text[: time.start()], text[time.end() :]
        hour, minute, second = int(time[1]), int(time[2]), min(int(time[3] or 0), 59)
        if time[4] and hour <= 12:
            hour = hour % 12 + (12 if time[4] == b"p" else 0)
    rest = before + b" " + _OFFSET.sub(b" ", after)
    numbers = _NUMBER.findall(rest)
    # The last month name, since "mar" is also a weekday in Romance languages.
    months = [_MONTHS[word[:3]] for word in _WORD.findall(rest) if word[:3] in _MONTHS]
    if len(numbers) < (2 if months else 3):
        return None
    if months:
        month = months[-1]
        year, day = map(int, numbers[:2] if len(numbers[0]) == 4 else numbers[1::-1])
    elif len(numbers[0]) == 4:
        year, month, day = map(int, numbers[:3])
    else:
        month, day, year = map(int, numbers[:3])
        if month > 12 or b"." in before:
            day, month = month, day
    if year < 1000:
        year += 2000 if year < 50 else 1900  # RFC 5322 4.3
    if not 1900 < year < 9000:
        return None
    return datetime(year, month, day, hour, minute, second, 0, _zone(after))


@lru_cache(maxsize=256)
def _zone(text: bytes) -> timezone:
    if offset := _OFFSET.search(text):
        minutes = int(offset[2]) * 60 + int(offset[3] or 0)
        if minutes < 24 * 60:
            return timezone(timedelta(minutes=-minutes if offset[1] == b"-" else minutes))
    for word in _WORD.findall(text.lower()):
        if word in _ZONE_HOURS:
            return timezone(timedelta(hours=_ZONE_HOURS[word]))
    return UTC


def _contradicting_arrival(date: datetime, block: bytes) -> datetime | None:
    """The time of delivery, if it shows that `date` is wrong, which the top Received belies."""
    hops = [
        (time, hop)
        for hop in all_received(block)[:_MOST_HOPS]
        if (time := _time(hop)) and time.year >= _FIRST_YEAR and not _COLLECTED.search(hop)
    ]
    if not hops or _fits(date, hops[0][0]):
        return None
    # Old mail that was delivered anew still shows its first journey, and the last server's clock
    # may be the wrong one. Nothing confirms a Date in the future, though.
    is_possible = date < hops[0][0] or date - datetime.now(UTC) <= _MOST_AHEAD
    if is_possible and _cross_hosts([hop for time, hop in hops if _fits(date, time)]):
        return None
    return hops[0][0]


def _cross_hosts(hops: list[bytes]) -> bool:
    """Whether the hops leave one machine. Those within it went by the same clock as the Date."""
    hosts = {found[1].lower() for hop in hops if (found := _BY_HOST.match(hop))}
    return len(hosts) > 1 or any(map(_FROM_ANOTHER_HOST.match, hops))


def _time(hop: bytes) -> datetime | None:
    _, semicolon, time = hop.rpartition(b";")
    return parse_date(time.strip()) if semicolon else None


def _fits(date: datetime, arrival: datetime | None) -> bool:
    return arrival is not None and -_MOST_BEHIND <= date - arrival <= _MOST_AHEAD


def parse_headers(raw: bytes) -> Headers:
    """Decode the headers of a whole message, or of its header block alone. Never raises."""
    block = header_block(raw)
    return decode_headers(block, read_fields(block))


def decode_headers(
    block: bytes, fields: Fields, body_charset: str = "", *, summarised: bool = True
) -> Headers:
    """Decode the fields. `body_charset` is tried for 8-bit values if the block names no charset.

    Unless `summarised`, the identity lacks the half that only Thunderbird's accounts use.
    """
    get = fields.get
    charset = "" if block.isascii() else header_charset(fields) or body_charset
    received = top_received(block)
    message_id = _message_id(get(b"message-id", b""))
    senders = parse_addresses(get(b"from"), charset) or parse_addresses(get(b"sender"), charset)
    list_id, targets, index = get(b"list-id"), get(b"list-unsubscribe"), get(b"thread-index")
    unsubscribe = _unsubscribe_targets(targets[:_MAX_LIST_FIELD_BYTES]) if targets else ()
    cc, bcc, reply_to = get(b"cc"), get(b"bcc"), get(b"reply-to")
    date = parse_date(get(b"date", b"")) or parse_date(received.rpartition(b";")[2].strip())
    delivered = _time(received) if received else None
    subject = _subject(get(b"subject", b""), charset)
    to, copied = parse_addresses(get(b"to"), charset), parse_addresses(cc, charset) if cc else ()
    hashes = identity(fields, received)
    if summarised:
        hashes += summary_identity(fields, message_id, date, subject, (*senders[:1], *to, *copied))
    mailing_list = _mailing_list(list_id[:_MAX_LIST_FIELD_BYTES], charset) if list_id else None
    replies = parse_addresses(reply_to, charset) if reply_to else ()
    return Headers(
        hashes,
        message_id,
        date,
        subject,
        _sender(senders) if senders else None,
        to,
        copied,
        parse_addresses(bcc, charset) if bcc else (),
        replies,
        _references(get(b"references", b""), get(b"in-reply-to", b""), message_id),
        _conversation(index) if index else "",
        mailing_list,
        unsubscribe,
        b"one-click" in get(b"list-unsubscribe-post", b"").lower()
        and any(target.lower().startswith("https:") for target in unsubscribe),
        bool(list_id or targets) or _sent_by_machine(fields),
        _contradicting_arrival(date, block)
        if date and received and not _fits(date, delivered)
        else None,
        b"".join((index or b"").split()),
        _is_on_behalf(fields, senders),
        _author(block, charset, senders[0], mailing_list, replies + copied)
        if mailing_list and senders
        else None,
        delivered,
    )


def header_charset(fields: Fields) -> str:
    """The body's charset, which raw 8-bit headers are usually in too."""
    return parse_params(fields.get(b"content-type", b""))[1].get("charset", "")


def _subject(raw: bytes, charset: str) -> str:
    subject = header_value(raw[: MAX_SUBJECT_CHARS * 40], charset)
    return subject if len(subject) <= MAX_SUBJECT_CHARS else subject[:MAX_SUBJECT_CHARS] + "…"


def _sender(senders: tuple[Address, ...]) -> Address:
    if senders[0].address:
        return senders[0]
    # A lone word, as in "From: MAILER-DAEMON", is only a name.
    return next((sender for sender in senders if sender.address), senders[0])


def _is_on_behalf(fields: Fields, authors: tuple[Address, ...]) -> bool:
    for name in (b"sender", b"resent-from"):
        if authors and (raw := fields.get(name)):
            author = _sender(authors).address.lower()
            if any(each.address.lower() != author for each in parse_addresses(raw, "")):
                return True
    return False


def _author(
    block: bytes, charset: str, sender: Address, mailing_list: Address, named: tuple[Address, ...]
) -> Address | None:
    """The author of a post whose From the list replaced, to pass DMARC (RFC 7960 4.1.3).

    Some lists keep it in a header of its own. Mailman moves it to Reply-To or Cc.
    """
    address = sender.address.lower()
    is_rewritten = " via " in sender.name or address.replace("@", ".") == mailing_list.address
    found = _ORIGINAL_FROM.search(block)
    if not found and is_rewritten:
        found = re.search(_ORIGINAL_SENDER, block)
    if found:
        named = parse_addresses(found[1], charset)
    elif is_rewritten:
        shown = sender.name.lstrip("'")
        named = tuple(
            each
            for each in named
            if (name := each.name or each.address.partition("@")[0])
            and re.match(r"\W", shown.removeprefix(name) if shown.startswith(name) else "")
        )
    else:
        return None
    return next((each for each in named if each.address.lower() not in ("", address)), None)


def _compact(raw: bytes) -> str:
    """Decode a value without its white space, since long ids and URLs get folded anywhere."""
    text = raw_value(raw.translate(None, b" \t\r\n"))
    if text.startswith("=?"):
        text = header_value(raw)
    elif text.isascii() and text.isprintable():
        return text
    return one_line(text).replace(" ", "")


def _message_id(raw: bytes) -> str:
    if plain := _PLAIN_ID.fullmatch(raw):
        return plain[1].decode("ascii")
    text = _compact(raw)
    found = _BRACKETED.search(text)
    message_id = found[1] if found else text
    if "(" in message_id:
        message_id = COMMENT.sub("", message_id)
    return message_id.strip("<>")[:MAX_NAME_CHARS]


def _references(references: bytes, in_reply_to: bytes, own_id: str) -> tuple[str, ...]:
    if not references and not in_reply_to:
        return ()
    # Old mail programs follow the parent's id with its author's <address>.
    ids = dict.fromkeys(_ids(references) + _ids(in_reply_to)[:1])
    ids.pop(own_id, None)
    found = tuple(ids)
    return found if len(found) <= MAX_REFERENCES else found[:1] + found[1 - MAX_REFERENCES :]


def _ids(raw: bytes) -> list[str]:
    if not raw:
        return []
    if _PLAIN_IDS.fullmatch(raw):
        return raw.translate(None, b"<>").decode("ascii").split()
    if b"<" not in raw and b"=?" not in raw:
        words = header_value(raw).replace(",", " ").split()
        return words if all("@" in word for word in words) else []
    if raw[:12].lower() == b"message from":  # MH: Message from A <address> of "date" <id>
        return _BRACKETED.findall(_compact(raw))[-1:] if raw.rstrip().endswith(b">") else []
    text = _compact(raw)
    return _BRACKETED.findall(COMMENT.sub("", text) if "(" in text else text)


def _conversation(raw: bytes) -> str:
    index = decode_base64(raw[:64])
    return index[:_CONVERSATION_BYTES].hex() if len(index) >= _CONVERSATION_BYTES else ""


@lru_cache(maxsize=512)
def _mailing_list(raw: bytes, charset: str) -> Address | None:
    text = header_value(raw, charset)[:MAX_NAME_CHARS]
    name, _, list_id = text.rpartition("<")
    list_id = list_id.partition(">")[0].strip()
    return Address(name.strip().strip('"'), list_id) if list_id else None


@lru_cache(maxsize=512)
def _unsubscribe_targets(raw: bytes) -> tuple[str, ...]:
    text = _compact(raw)
    targets = _BRACKETED.findall(text) or text.split(",")
    return tuple(t for t in targets if t.lower().startswith(("mailto:", "http://", "https://")))


def _sent_by_machine(fields: Fields) -> bool:
    precedence = fields.get(b"precedence", b"").strip().lower()
    submitted = fields.get(b"auto-submitted", b"").lower()
    return precedence in (b"bulk", b"list", b"junk", b"auto_reply") or submitted[:4] == b"auto"
