"""Tells a thread's messages in order, each without what has been told."""

import re
from itertools import pairwise

from postroom.mime.quotes.headings import mark_headings
from postroom.mime.quotes.history import PHRASE, History
from postroom.mime.quotes.lines import DELIMITER, Line, read_lines, words_in, words_of
from postroom.mime.quotes.repeats import repeated

# What lies beyond these is kept without a look.
_MOST_CHARS = 500_000
_MOST_LINES = 15_000
_LONGEST_FOOTER = 30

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
        self._footers: set[str] = set()

    def remember(self, body: str) -> None:
        """Count a body as told."""
        self._add(self._read(body)[0])

    def tell(self, body: str, subject: str = "") -> str:
        """The body without repeated quotes and footers; unchanged if it has none."""
        lines, unread = self._read(body)
        end = 0 if _FORWARD_SUBJECT.match(subject) else _forward_start(lines)
        own = lines[:end]
        drop = repeated(own, self._history) if own else []
        kept = [line for line, goes in zip(own, drop, strict=True) if not goes]
        if end == len(lines) and not unread:
            kept = self._without_footers(kept)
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
        own = [line for line in lines if not line.depth]
        self._footers.update(_spelling(own[s.start : s.stop]) for s in _sections(own))

    def _without_footers(self, lines: list[Line]) -> list[Line]:
        """Signatures and list footers at the end, if they stood letter for letter before."""
        for section in reversed(_sections(lines)):
            footer = lines[section.start : section.stop]
            words = words_of(footer)
            # Under a mere rule, a few words may be an answer.
            is_footer = not words or len(words) >= PHRASE or footer[0].text.lstrip("\\") == "--"
            if section.stop < len(lines) or not is_footer or _spelling(footer) not in self._footers:
                break
            if not any(line.words for line in lines[: section.start]):
                break
            lines = lines[: section.start]
        return lines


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


def _sections(lines: list[Line]) -> list[range]:
    """The last few short stretches that start at a delimiter."""
    cuts = [n for n, line in enumerate(lines) if line.heading or DELIMITER.match(line.text)]
    return [
        range(start, stop)
        for start, stop in pairwise([*cuts, len(lines)])
        if stop - start <= _LONGEST_FOOTER and not (lines[start].heading or lines[start].depth)
    ][-10:]


def _spelling(lines: list[Line]) -> str:
    return " ".join(word for line in lines for word in line.raw.split())
