"""Tells a thread's messages in order, each without what has been told."""

import re

from postroom.mime.quotes.footers import Footers, says_something
from postroom.mime.quotes.headings import mark_headings
from postroom.mime.quotes.history import History
from postroom.mime.quotes.lines import Line, read_lines, words_in, words_of
from postroom.mime.quotes.repeats import repeated

# What lies beyond these is kept without a look.
_MOST_CHARS = 500_000
_MOST_LINES = 15_000

# Nothing but words tells a forward from a reply. These only ever keep text.
_FORWARD_SUBJECT = re.compile(
    r"\s*(?:\[[^\]]{1,40}\]\s*)?(?:fwd?|wg|tr|rv|enc|doorst|vb|vl|pd|转发|轉寄|転送)\s?[:：]",
    re.IGNORECASE,
)
_FORWARD_MARK = re.compile(
    r"(?=\\?--|.*[:：]$).*(?:forwarded message|weitergeleitete|message (?:transféré|réexpédié)"
    r"|mensaje reenviado|messaggio inoltrato|mensagem encaminhada|doorgestuurd bericht"
    r"|vidarebefordrat|videresendt|пересылаемое|转发|転送)",
    re.IGNORECASE,
)


class Telling:
    """Give it the bodies of one thread, oldest first."""

    def __init__(self, subject: str = "") -> None:
        self._subject = words_in(subject)
        self._history = History()
        self._footers = Footers()

    def remember(self, body: str) -> None:
        """Count a body as told."""
        self._add(self._read(body)[0])

    def tell(self, body: str, subject: str = "") -> str:
        """The body without repeated quotes and footers; unchanged if it has none."""
        lines, unread = self._read(body)
        end = 0 if _FORWARD_SUBJECT.match(subject) else _forward_start(lines)
        is_whole = end == len(lines) and not unread
        own = self._footers.without_ending(lines) if is_whole else lines[:end]
        drop = repeated(own, self._history) if own else []
        kept = [line for line, goes in zip(own, drop, strict=True) if not goes]
        if is_whole and len(own) < len(lines) and not says_something(kept):
            # Not a footer after all: it is the whole message.
            gap = own[-1:] if kept and kept[-1].text else []
            kept += gap + lines[len(own) :]
        elif is_whole:
            kept = self._footers.without_sections(kept)
        kept += lines[end:]
        self._add(lines)
        if len(words_of(kept)) == len(words_of(lines)):
            return body
        return ("\n".join(line.raw for line in kept) + unread).rstrip().lstrip("\r\n")

    def _read(self, body: str) -> tuple[list[Line], str]:
        raws = body[:_MOST_CHARS].split("\n", _MOST_LINES)
        if len(raws) > _MOST_LINES or len(body) > _MOST_CHARS:
            raws.pop()
        lines = read_lines(raws)
        mark_headings(lines, self._subject)
        return lines, body[len("\n".join(raws)) :]

    def _add(self, lines: list[Line]) -> None:
        self._history.add(lines)
        self._footers.add(lines)


def _forward_start(lines: list[Line]) -> int:
    """Where the sender's own forward begins; one within the history is history."""
    is_under_heading = False
    for number, line in enumerate(lines):
        if not line.depth and len(line.text) < 100 and _FORWARD_MARK.match(line.text):
            return number
        if line.words and not line.heading and is_under_heading and not line.depth:
            break
        if line.words:
            is_under_heading = bool(line.heading) and not line.depth
    return len(lines)
