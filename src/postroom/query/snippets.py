"""A short excerpt of a message, around what a query looked for."""

import re
from collections.abc import Callable, Iterable, Sequence

from postroom.model.query import Text
from postroom.query.punctuation import NATIONAL_DIGITS, REFERENCE_DIGITS, spellings
from postroom.query.words import folded, is_unspaced, words

_WIDTH = 120
_LEAD = 40
_LETTER = "0-9a-z"
_DIGIT_GAP = r"(?: ?\(0\))?[\W_]{0,3}"
_LOOKAHEAD = 1500

# Gives the start and end of each quoted stretch of a text, in order.
QuoteFinder = Callable[[str], Sequence[tuple[int, int]]]


class Snippets:
    def __init__(self, terms: Iterable[Text]) -> None:
        # The longest term is likely the rarest, and so says most about a hit.
        patterns = sorted(filter(None, map(_pattern, terms)), key=len, reverse=True)
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def of(self, text: str) -> str:
        """An excerpt of a text that has no quotes, such as an attachment's."""
        return _around(text, self._find(text) or 0)

    def of_mail(self, text: str, quoted_spans: QuoteFinder) -> tuple[str, bool]:
        """An excerpt, and whether it is quoted. It has the sender's own words if they match.

        It never runs from the one into the other.
        """
        position = self._find(text)
        # Quotes far below the match do not matter, unless it lies in one itself.
        near = (position or 0) + _LOOKAHEAD
        spans = quoted_spans(text[:near])
        if position is not None and len(text) > near and any(a <= position < b for a, b in spans):
            spans = quoted_spans(text)
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        own = list(zip(edges[::2], edges[1::2], strict=True))
        if position is None:
            opening = " ".join(text[start : min(end, near)] for start, end in own).strip()
            return (_around(opening, 0), False) if opening else (_around(text, 0), bool(spans))
        for start, end in own:
            if start <= position < end:
                return _around(text[start:end], position - start), False
        written = "\n\n".join(text[start:end] for start, end in own)
        if (found := self._find(written)) is not None:
            return _around(written, found), False
        start, end = next(span for span in spans if span[0] <= position < span[1])
        return _around(text[start:end], position - start), True

    def occurs_in(self, text: str) -> bool:
        searchable = folded(text)
        return any(pattern.search(searchable) for pattern in self._patterns)

    def _find(self, text: str) -> int | None:
        if not self._patterns:
            return None
        searchable = folded(text)
        for pattern in self._patterns:
            if match := pattern.search(searchable):
                is_in_place = text[match.start() : match.end()].lower() == match[0]
                return match.start() if is_in_place else _unfolded(text, match.start())
        return None


def _around(text: str, position: int) -> str:
    before = " ".join((text[max(0, position - 4 * _LEAD) : position] + "|").split())[:-1]
    if len(before) > _LEAD or position > 4 * _LEAD:
        tail = before[-_LEAD:]
        before = "…" + (tail.partition(" ")[2] or tail)
    return _shorten(before + text[position : position + 20 * _WIDTH])


def _pattern(term: Text) -> str:
    digits = "".join(words(term.text))
    if digits.isdigit() and len(digits) >= NATIONAL_DIGITS:
        # The text may have a phone number with a country code that the term lacks, or the reverse.
        return f"{_as_typed(term)}|{_DIGIT_GAP.join(digits[-NATIONAL_DIGITS:])}(?![0-9])"
    return _as_typed(term)


def _as_typed(term: Text) -> str:
    found = spellings(term)
    if not found:
        return ""
    if signed := found[0].forms:
        return _from_word_start(signed[0])
    parts = words(term.text)
    first, last = parts[0], parts[-1]
    ending = "" if term.prefix or is_unspaced(last[-1]) else f"(?![{_LETTER}])"
    if is_unspaced(first[0]):
        return r"[\W_]*".join(map(re.escape, parts)) + ending
    # Punctuation may come anywhere in a number, and a hyphen anywhere in a word.
    gaps = [_DIGIT_GAP if any(map(str.isdigit, part)) else "-?" for part in parts]
    rest = r"[\W_]*".join(
        gap.join(map(re.escape, part)) for gap, part in zip(gaps, parts, strict=True)
    ).removeprefix(re.escape(first[0]))
    if term.suffix:
        return re.escape(first[0]) + rest + ending
    if len(parts) == 1 and first.isdigit() and len(first) >= REFERENCE_DIGITS:
        return _from_word_start(first[0], "0-9") + rest + ("" if term.prefix else "(?![0-9])")
    return _from_word_start(first[0]) + rest + ending


def _from_word_start(text: str, letters: str = _LETTER) -> str:
    # Looking behind only after the text lets the engine skip ahead to it.
    return f"{re.escape(text)}(?<![{letters}]{re.escape(text)})"


def _unfolded(text: str, position: int) -> int:
    """Where `position` of the folded text lies in `text`."""
    low, high, low_position = 0, len(text), 0
    while high - low > 1:
        middle = (low + high) // 2
        middle_position = low_position + len(folded(text[low:middle]))
        if middle_position <= position:
            low, low_position = middle, middle_position
        else:
            high = middle
    return low


def _shorten(text: str) -> str:
    # So many words, with their spaces, are wider than a snippet.
    text = " ".join(text.split(None, _WIDTH // 2 + 1))
    if len(text) <= _WIDTH:
        return text
    space = text.rfind(" ", _WIDTH - 20, _WIDTH)
    return text[: space if space > 0 else _WIDTH] + "…"
