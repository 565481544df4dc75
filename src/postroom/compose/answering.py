"""What a reply or a forward takes from its original."""

import re
from collections.abc import Collection, Iterable
from html import escape

from postroom.compose.addresses import address_key, distinct, with_honest_name
from postroom.compose.folding import is_message_id
from postroom.compose.letter import File
from postroom.compose.reading import file_of
from postroom.mime.attachments import is_attachment, is_external, why_not_held
from postroom.mime.fields import normalise, split_header
from postroom.mime.parts import Tree
from postroom.mime.subjects import is_reply
from postroom.model.message import Address, Headers

People = tuple[Address, ...]

_FORWARD_PREFIX = re.compile(r"\s*(?:fwd?|wg|tr|rv|enc|vb|doorst)\s*:", re.IGNORECASE)
_BCC = re.compile(rb"^(?:resent-)?bcc[ \t]*:.*\n(?:[ \t].*\n)*", re.IGNORECASE | re.MULTILINE)


def reply_recipients(
    original: Headers, own: Collection[str], *, to_all: bool
) -> tuple[People, People]:
    """To and Cc. A reply to the owner's own mail goes to those it went to."""
    author = _reachable([original.sender] if original.sender else [])
    to, cc = _reachable(original.to), _reachable(original.cc)
    asked = _reachable(original.reply_to)
    is_own = bool(author) and address_key(author[0].address) in map(address_key, own)
    if is_own and distinct([*to, *cc], own):
        first = distinct(to, own) or distinct(cc, own)
    else:
        # A web form's mail is from the owner, with Reply-To; a note to self has nobody else.
        first = distinct(asked, own) or distinct(author, own)
    if not to_all:
        return first or asked or author, ()
    everyone = distinct([*first, *to], own) or asked or author
    return everyone, distinct(cc, [*own, *(each.address for each in everyone)])


def _reachable(people: Iterable[Address]) -> People:
    return tuple(with_honest_name(each) for each in people if "@" in each.address)


def reply_subject(subject: str) -> str:
    return subject if is_reply(subject) else f"Re: {subject}".rstrip()


def forward_subject(subject: str) -> str:
    return subject if _FORWARD_PREFIX.match(subject) else f"Fwd: {subject}".rstrip()


def threading_of(original: Headers) -> tuple[str, tuple[str, ...]]:
    """In-Reply-To and References (RFC 5322 3.6.4)."""
    parent = original.message_id if is_message_id(original.message_id) else ""
    return parent, tuple(filter(is_message_id, (*original.references, parent)))


def quotation(original: Headers, text: str) -> str:
    if not text.strip():
        return ""
    lines = [f"> {line}" if line[:1] not in ("", ">") else f">{line}" for line in text.split("\n")]
    author = with_honest_name(original.sender) if original.sender else "somebody"
    when = f"On {_when(original)}, " if original.date else ""
    return "\n".join([f"{when}{author} wrote:", *lines])


def forwarded_text(original: Headers, text: str) -> str:
    fields = {
        "From": str(original.sender or ""),
        "Date": _when(original),
        "Subject": original.subject,
        "To": ", ".join(map(str, original.to)),
        "Cc": ", ".join(map(str, original.cc)),
    }
    lines = [f"{name}: {value}" for name, value in fields.items() if value]
    return "\n".join(["---------- Forwarded message ----------", *lines, "", text]).rstrip()


def _when(original: Headers) -> str:
    return f"{original.date:%a, %d %b %Y at %H:%M %z}" if original.date else ""


def files_of(raw: bytes) -> tuple[File, ...]:
    """Its attachments and the pictures in its text."""
    return tuple(
        file_of(part)._replace(content_id="")
        for part in Tree(raw).root.leaves()
        if (is_attachment(part) or part.type.startswith("image/") or part.type == "text/calendar")
        and not (part.type.endswith("-signature") or part.children or is_external(part))
    )


def files_left_out(raw: bytes) -> list[str]:
    """Why `files_of` lacks some, as sentences."""
    return [why_not_held(part) for part in Tree(raw).root.leaves() if is_external(part)][:10]


def as_file(raw: bytes, subject: str) -> File:
    """The whole message, less Bcc, which the owner's copy of their own mail may have."""
    data = normalise(raw)
    _, body = split_header(data, 0, len(data))
    name = " ".join(re.sub(r'[\\/:*?"<>|]', " ", subject).split())[:60].strip(" .") or "message"
    return File(f"{name}.eml", "message/rfc822", _BCC.sub(b"", data[:body]) + data[body:])


def signature_block(signature: str, text: str) -> str:
    """Empty if `text`, as when it is an edited draft's, has it already."""
    signature = signature.strip("\n").removeprefix("-- \n").removeprefix("--\n").rstrip()
    is_there = re.search(rf"^-- ?\r?\n{re.escape(signature)}\s*$", text, re.MULTILINE)
    return f"-- \n{signature}" if signature and not is_there else ""


def html_followed_by(html: str, text: str) -> str:
    if not text.strip():
        return html
    addition = f'<div style="white-space: pre-wrap"><br>{escape(text.strip())}</div>'
    ends = [end.start() for end in re.finditer(r"</body\s*>", html, re.IGNORECASE)]
    position = ends[-1] if ends else len(html)
    return html[:position] + addition + html[position:]
