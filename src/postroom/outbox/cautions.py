"""What the owner should notice about a parcel before it leaves."""

import html
import re
from collections.abc import Iterator
from urllib.parse import unquote

from postroom.catalog.correspondents import (
    Correspondents,
    comparable_address,
    domain_of,
    unicode_domain,
)
from postroom.catalog.lookalikes import likeness
from postroom.mime.encoded_words import decode_words
from postroom.mime.invisible import strip_invisible
from postroom.model.message import Headers
from postroom.model.sending import Caution, Parcel
from postroom.outbox.contents import contents_of
from postroom.outbox.review import host_of
from postroom.outbox.visible import visible_line

# Longer than a SHA-256 in hex, or the id in a link to a shared document.
_BLOB_LENGTH = 80
_ENCODED = re.compile(r"[A-Za-z0-9+/_=%-]{16,}+(?:\r?\n[> ]*+[A-Za-z0-9+/_=%-]{16,}+)*+")
_HEX = re.compile(r"[0-9a-fA-F]+")
_ESCAPES = re.compile(r"(?:%[2-7][0-9a-fA-F]){40}")  # ASCII, which needs no escaping
# The pieces of a path or a long name are words; those of base64 are two or three characters.
_PIECE = re.compile(r"[A-Z]?[a-z]++|[A-Z]++|[0-9]++")
_SHORTEST_WORDS = 3.2
# Made by programs, and often long and random.
_ID_HEADERS = ("message-id", "in-reply-to", "references", "thread-index")
_NAMED_AT_MOST = 10


def cautions_for(parcel: Parcel, known: Correspondents, original: Headers | None) -> list[Caution]:
    """`original` is the mail that the parcel answers, if it answers one."""
    strangers = [address for address in parcel.envelope.recipients if not known.knows(address)]
    texts = list(_texts(parcel))
    cautions = [
        *_invisible(texts),
        *_domains(strangers, known, original),
        *_punycode(host_of(parcel.url)),
        *_redirected(parcel, original),
        *_new_recipients(strangers),
        *_blobs(texts),
    ]
    return [caution._replace(text=visible_line(caution.text)) for caution in cautions]


def _texts(parcel: Parcel) -> Iterator[tuple[str, str]]:
    """Each with the name of its place."""
    if parcel.url:
        yield "the URL", parcel.url
        return
    contents = contents_of(parcel.raw)
    for name, value in contents.headers:
        yield "the subject" if name.lower() == "subject" else name, decode_words(value)
    yield from contents.extras
    yield "the text", contents.body
    yield "the HTML", html.unescape(contents.html)
    yield "a file name", "\n".join(attachment.name for attachment in contents.attachments)
    yield "an address", "\n".join(parcel.envelope.recipients)


def _invisible(texts: list[tuple[str, str]]) -> Iterator[Caution]:
    if places := [place for place, text in texts if strip_invisible(text)[1]]:
        yield Caution("invisible", f"There are invisible characters in {_listed(places)}.", True)


def _domains(
    strangers: list[str], known: Correspondents, original: Headers | None
) -> Iterator[Caution]:
    answered = domain_of(original.sender.address) if original and original.sender else None
    for domain in dict.fromkeys(map(domain_of, strangers)):
        if domain in known.domains:
            continue
        drawn = unicode_domain(domain)
        if like := likeness(domain, known.domains):
            is_plain_answer = domain == answered and drawn.isascii()
            yield Caution(
                "lookalike",
                f"The domain {_both_forms(domain)} looks like {_both_forms(like.domain)},"
                " but is a different one.",
                like.deceptive and not is_plain_answer,
            )
        yield from _punycode(domain)


def _punycode(domain: str) -> Iterator[Caution]:
    if (drawn := unicode_domain(domain)) != domain:
        yield Caution("punycode", f"The domain {domain} is punycode for {drawn}.")


def _both_forms(domain: str) -> str:
    drawn = unicode_domain(domain)
    return domain if drawn == domain else f"{domain} ({drawn})"


def _redirected(parcel: Parcel, original: Headers | None) -> Iterator[Caution]:
    if original is None or original.sender is None:
        return
    sender = original.sender.address
    others = set(map(comparable_address, parcel.envelope.recipients)) - {comparable_address(sender)}
    if targets := [to for _, to in original.reply_to if comparable_address(to) in others]:
        yield Caution(
            "reply_to",
            f"The original is from {sender or original.sender.name},"
            f" but its Reply-To sends this answer to {_listed(targets)}.",
        )


def _new_recipients(strangers: list[str]) -> Iterator[Caution]:
    if strangers:
        yield Caution("new_recipient", f"Never written to before: {_listed(strangers)}.")


def _blobs(texts: list[tuple[str, str]]) -> Iterator[Caution]:
    places = [
        place for place, text in texts if place.lower() not in _ID_HEADERS and _has_blob(text)
    ]
    if places:
        yield Caution("encoded_blob", f"There is a long encoded blob in {_listed(places)}.")


def _has_blob(text: str) -> bool:
    return bool(_ESCAPES.search(text)) or any(
        _is_blob(re.sub(r"[\s>]", "", unquote(run))) for run in _ENCODED.findall(text)
    )


def _is_blob(run: str) -> bool:
    """Whether some stretch of it is hex, or reads like no words."""
    last = len(run) - _BLOB_LENGTH
    for start in [*range(0, last, _BLOB_LENGTH // 4), last] if last >= 0 else ():
        stretch = run[start : start + _BLOB_LENGTH]
        pieces = _PIECE.findall(stretch)
        letters = sum(map(len, pieces))
        if letters < 0.85 * _BLOB_LENGTH:
            continue
        is_hex = _HEX.fullmatch(stretch) and len(set(stretch)) > 4
        is_base32 = stretch.isalnum() and stretch.isupper() and len(set(stretch)) > 16
        if is_hex or is_base32 or letters < _SHORTEST_WORDS * len(pieces):
            return True
    return False


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    rest = len(names) - _NAMED_AT_MOST
    return ", ".join(names[:_NAMED_AT_MOST]) + (f" and {rest} more" if rest > 0 else "")
