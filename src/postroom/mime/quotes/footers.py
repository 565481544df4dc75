"""Signatures and list footers, which count as repeated only letter for letter."""

from collections import Counter
from itertools import pairwise

from postroom.mime.quotes.history import PHRASE
from postroom.mime.quotes.lines import DELIMITER, Line, words_of

_MOST_LINES = 30


class Footers:
    def __init__(self) -> None:
        self._sections: set[str] = set()
        self._endings: Counter[str] = Counter()

    def add(self, lines: list[Line]) -> None:
        own = [line for line in lines if not line.depth]
        self._sections.update(_spelling(own[s.start : s.stop]) for s in _sections(own))
        self._endings[_spelling(lines[_last_paragraph(lines) :])] += 1

    def without_ending(self, lines: list[Line]) -> list[Line]:
        """Less a last paragraph with a link or an address that has ended two messages already."""
        start = _last_paragraph(lines)
        ending = _spelling(lines[start:])
        is_footer = self._endings[ending] > 1 and ("://" in ending or "@" in ending)
        is_plain = not any(
            line.depth or line.heading or DELIMITER.match(line.text) for line in lines[start:]
        )
        above = next((line for line in reversed(lines[:start]) if line.words), None)
        # "Here is the link again:" announces it.
        if is_footer and is_plain and above and not above.text.endswith((":", "：")):
            return lines[:start]
        return lines

    def without_sections(self, lines: list[Line]) -> list[Line]:
        """Less the known stretches at the end that start with "-- " or a rule."""
        for section in reversed(_sections(lines)):
            footer = lines[section.start : section.stop]
            words = words_of(footer)
            # Under a mere rule, a few words may be an answer.
            is_footer = not words or len(words) >= PHRASE or footer[0].text.lstrip("\\") == "--"
            is_known = is_footer and _spelling(footer) in self._sections
            has_more = says_something(lines[: section.start])
            if not (is_known and has_more and section.stop == len(lines)):
                break
            lines = lines[: section.start]
        return lines


def says_something(lines: list[Line]) -> bool:
    """Whether the sender's own words are more than a greeting."""
    own = [line for line in lines if line.words and not (line.depth or line.heading)]
    return not all(len(line.words) < PHRASE and line.text.endswith((",", "，")) for line in own)


def _last_paragraph(lines: list[Line]) -> int:
    start = len(lines)
    while start and lines[start - 1].raw.strip():
        start -= 1
    return start


def _sections(lines: list[Line]) -> list[range]:
    """The last few short stretches that start at a delimiter."""
    cuts = [n for n, line in enumerate(lines) if line.heading or DELIMITER.match(line.text)]
    return [
        range(start, stop)
        for start, stop in pairwise([*cuts, len(lines)])
        if stop - start <= _MOST_LINES and not (lines[start].heading or lines[start].depth)
    ][-10:]


def _spelling(lines: list[Line]) -> str:
    return " ".join(word for line in lines for word in line.raw.split())
