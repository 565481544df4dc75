"""A review as plain text, for an MCP client and the terminal."""

import unicodedata
from collections.abc import Iterator

from postroom.outbox.review import ParcelReview, Review

_GUTTER = "│ "
_CONTINUATION = "    "


def review_text(review: Review, width: int | None = None) -> str:
    """Warnings come first, and each line of a body stands behind a bar.

    Give a terminal's `width`, or its own wrapping would let text start a line without the bar.
    """
    when = f"{review.send_at:%a %Y-%m-%d %H:%M %z}" if review.send_at else "as soon as approved"
    lines = [f"Outbox item {review.id} ({review.state.replace('_', ' ')})", f"Send: {when}"]
    lines += [f"WARNING: {caution.text}" for caution in review.cautions]
    lines += [f"Note: {review.note}"] if review.note else []
    for number, parcel in enumerate(review.parcels, start=1):
        lines.append("")
        if len(review.parcels) > 1:
            lines.append(f"== {number} of {len(review.parcels)} ==")
        lines += _parcel_lines(parcel)
    lines.append(f"End of item {review.id}")
    return "\n".join(piece for line in lines for piece in _wrapped(line, width))


def _parcel_lines(parcel: ParcelReview) -> Iterator[str]:
    fields = [
        ("Status", parcel.status),
        ("Account", parcel.account),
        ("Unsubscribe from", parcel.about),
        ("One-click request to", parcel.url),
        ("From", parcel.sender),
        ("Reply-To", ", ".join(parcel.reply_to)),
        ("To", ", ".join(parcel.to)),
        ("Cc", ", ".join(parcel.cc)),
        ("Bcc", ", ".join(parcel.bcc)),
        ("Subject", parcel.subject),
    ]
    yield from (f"{label}: {text}" for label, text in fields if text)
    yield from (f"{label}: {text}" for label, text in parcel.headers)
    for part, name, kind, size, _ in parcel.attachments:
        yield f"Attachment: {name or '(no name)'} ({kind}, {size:,} bytes, part {part})"
    for title, text in (("Text", parcel.body), ("HTML source", parcel.html)):
        if text:
            yield f"{title}:"
            yield from (_GUTTER + line for line in text.removesuffix("\n").split("\n"))


def _wrapped(line: str, width: int | None) -> Iterator[str]:
    if width is None:
        yield line
        return
    lead = _GUTTER if line.startswith(_GUTTER) else _CONTINUATION
    line = line.expandtabs()
    start, prefix = 0, ""
    while True:
        end, used = start, len(prefix)
        while end < len(line) and (used := used + _columns(line[end])) <= width:
            end += 1
        if end < len(line):
            space = line.rfind(" ", (start + end) // 2, end)
            end = max(space + 1 or end, start + 1)
        yield prefix + line[start:end]
        if end >= len(line):
            return
        start, prefix = end, lead


def _columns(character: str) -> int:
    """At most; an emoji's selector can widen the character before it."""
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
