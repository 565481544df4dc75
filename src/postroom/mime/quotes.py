"""Drops the quoted history that a thread already holds.

Quotes are compared word by word, so wrapping and markup do not matter. A quoted line goes only
when earlier messages hold all of it; in doubt, it stays.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

_PHRASE = 5
_QUOTE_MARKS = re.compile(r" {0,3}>(?:[ \t]{0,2}>)*")
_LINK_TARGET = re.compile(r"\]\((?:https?|mailto):[^\s()]*\)|<(?:https?|mailto):[^\s<>]*>")
# Scripts without spaces may be wrapped anywhere, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}?\u2600-\u27bf\U0001f000-\U0001faff]")
_SIGNATURE = re.compile(r"\s*(?:--\s*$|__+\s*$|-{10,}\s*$|Sent from my |Get Outlook for )")

_WROTE = re.compile(
    r"\b(?:wrote|writes|said|schrieb|schreibt|écrit|escribió|escreveu|scritto|schreef|skrev"
    r"|skriver|kirjoitti|napisał|pisze|napsal|napísal|írta|scris|yazdı|έγραψε|написал|пишет"
    r"|написав|menulis|viết|escriure|כתב|كتب)|写道|寫道|書きました|작성",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"\w@[\w-]+\.\w")
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|\b\d\d?[./-]\d\d?[./-]\d\d\b")
_TIME = re.compile(r"\d[:.h]\d\d(?!\d)")
_OPENER = re.compile(r"(?:On|At|Am|Le|El|Il|Op|Em|Den|Dne|W dniu|På|Vào)\s|\W*\d|在")
_SEPARATOR = re.compile(r"-{3,} ?[^\W\d]+(?: [^\W\d]+){1,2} ?-{3,}")

Words = tuple[str, ...]


class _Line(NamedTuple):
    raw: str
    depth: int
    text: str
    words: Words


def drop_repeated_quotes(bodies: Sequence[str]) -> list[str]:
    """Return a thread's bodies, oldest first, without the quotes that repeat earlier ones.

    Lines quoted above an answer stay with it, as do quotes of mail that the thread lacks and
    anything typed into a quote. A body that loses nothing is returned unchanged.
    """
    history = _History()
    results = []
    for body in bodies:
        lines = _read(body)
        dropped = set(_repeated(lines, history))
        kept = (line.raw for number, line in enumerate(lines) if number not in dropped)
        results.append("\n".join(kept).strip("\r\n") if dropped else body)
        history.add(lines)
    return results


class _History:
    """What the earlier messages say, as hashes."""

    def __init__(self) -> None:
        self._phrases: set[int] = set()
        self._passages: set[int] = set()
        self._messages: set[int] = set()

    def add(self, lines: list[_Line]) -> None:
        self._phrases.update(_phrases(_words_of(lines)))
        self._passages.update(hash(line.words or line.text) for line in lines)
        levels = groupby(lines, lambda line: line.depth)
        paragraphs = groupby(lines, lambda line: (line.depth, not line.text))
        for _, passage in chain(levels, paragraphs):
            self._passages.add(hash(_words_of(list(passage))))
        # The sender's own words, up to the end and up to a signature.
        own = [line for line in lines if not line.depth]
        self._messages.add(hash(_words_of(own)))
        ends = [n for n, line in enumerate(own) if _SIGNATURE.match(line.text)]
        unsigned = [hash(_words_of(own[:end])) for end in ends[:3]]
        self._messages.update(unsigned)
        self._passages.update(unsigned)

    def is_whole_message(self, lines: list[_Line]) -> bool:
        return hash(_words_of(lines)) in self._messages

    def holds(self, passage: list[_Line]) -> list[bool]:
        """For each of some adjacent lines of one depth, whether it has been said before."""
        words = _words_of(passage)
        is_whole = hash(words) in self._passages
        known = [] if is_whole else [phrase in self._phrases for phrase in _phrases(words)]
        held, start = [], 0
        for line in passage:
            end = start + len(line.words)
            if not line.words:
                held.append(
                    not line.text.strip("[].…*_`-=~|# ") or hash(line.text) in self._passages
                )
            elif is_whole:
                held.append(True)
            elif end - start >= _PHRASE:
                held.append(all(known[start : end - _PHRASE + 1]))
            else:
                # "Yes" has been said before in many a thread; it counts only among its neighbours.
                held.append(any(known[max(0, end - _PHRASE) : start + 1]))
            start = end
        return held


def _read(body: str) -> list[_Line]:
    lines = []
    in_code = False
    for raw in body.split("\n"):
        in_code ^= raw.startswith("```")
        marks = None if in_code else _QUOTE_MARKS.match(raw)
        text = (raw[marks.end() :] if marks else raw).strip()
        prose = _LINK_TARGET.sub(" ", text) if ":" in text else text
        depth = marks[0].count(">") if marks else 0
        lines.append(_Line(raw, depth, text, tuple(_WORD.findall(prose.lower()))))
    return lines


def _repeated(lines: list[_Line], history: _History) -> Iterator[int]:
    """The numbers of the lines to drop."""
    blocks = _quote_blocks(lines)
    for block in blocks:
        start = _attribution_start(lines, block.start)
        # Apple Mail puts the attribution inside the quote.
        top_lines = lines[block.start : min(block.stop, block.start + 2)]
        inner = next((n for n in (1, 2) if _is_attribution(top_lines[:n])), 0)
        first = block.start + (inner if start == block.start else 0)
        quote = lines[first : block.stop]
        held = _droppable(quote, history)
        if _is_answered(lines, block):
            top = min((line.depth for line in quote if line.words), default=0)
            answered = [line for line in quote if line.depth <= top]
            # A whole message above a reply is history; a part was picked out to be answered.
            if len(blocks) > 1 or not history.is_whole_message(answered):
                last = next((line.depth for line in reversed(quote) if line.words), 0)
                held = [h and line.depth > last for h, line in zip(held, quote, strict=True)]
        if all(held) and any(line.words for line in quote):
            end = block.stop
            while end < len(lines) and not lines[end].raw.strip():
                end += 1
            yield from range(start, end)
        elif any(h and line.words for h, line in zip(held, quote, strict=True)):
            yield from (first + offset for offset, is_held in enumerate(held) if is_held)


def _droppable(quote: list[_Line], history: _History) -> list[bool]:
    droppable: list[bool] = []
    for _, group in groupby(quote, lambda line: line.depth):
        passage = list(group)
        held = history.holds(passage)
        if not all(held):
            repeated = sum(len(line.words) for line, h in zip(passage, held, strict=True) if h)
            is_other_mail = repeated * 2 < sum(len(line.words) for line in passage)
            # New words keep the line above them, which they probably answer.
            follows = False
            for index in reversed(range(len(passage))):
                is_new = not held[index]
                held[index] = not (is_other_mail or is_new or follows)
                follows = is_new or (follows and not passage[index].words)
        droppable += held
    return droppable


def _quote_blocks(lines: list[_Line]) -> list[range]:
    """Each run of quoted lines, with the blank lines inside it."""
    blocks: list[range] = []
    is_open = False
    for number, line in enumerate(lines):
        if line.depth:
            blocks.append(range(blocks.pop().start if is_open else number, number + 1))
        is_open = bool(line.depth) or (is_open and not line.text)
    return blocks


def _is_answered(lines: list[_Line], block: range) -> bool:
    following = (lines[number].text for number in range(block.stop, len(lines)))
    text = next(filter(None, following), "")
    return bool(text) and not _SIGNATURE.match(text)


def _attribution_start(lines: list[_Line], quote: int) -> int:
    """The first line of the "On ..., ... wrote:" above a quote, or the quote's own."""
    end = quote
    while end and not lines[end - 1].raw.strip():
        end -= 1
    for start in (end - 2, end - 1):
        candidate = lines[start:end] if start >= 0 else []
        if not any(line.depth for line in candidate) and _is_attribution(candidate):
            return start
    return quote


def _is_attribution(lines: list[_Line]) -> bool:
    if not lines or sum(len(line.text) for line in lines) > 400:
        return False
    first, last = lines[0].text, lines[-1].text
    text = " ".join(line.text for line in lines)
    if len(lines) == 2:
        begins = _DATE.search(first) and (
            _ADDRESS.search(first) or _TIME.search(first) or _OPENER.match(first)
        )
        is_sentence = re.search(r"(?:[!?:]|[^\W\d]{4}\.|\d\.)$", first)
        continues = _TIME.search(first) or _ADDRESS.search(text)
        if not (begins and continues and last) or is_sentence or _DATE.search(last):
            return False
    elif _SEPARATOR.fullmatch(text):
        return True
    wrote = _WROTE.search(text)
    has_address, has_date, has_time = (bool(p.search(text)) for p in (_ADDRESS, _DATE, _TIME))
    if not text.rstrip("*_").endswith((":", "：")) or _has_sentence(text):
        return False
    if has_date and (has_address or has_time):
        return len(_LINK_TARGET.sub(" ", text).split()) <= 24
    if not wrote:
        return False
    # With no time of day, it must hold little but a name: "Here is what Ann wrote:" is new text.
    others = _LINK_TARGET.sub(" ", text[: wrote.start()] + text[wrote.end() :]).split()
    plain = [word for word in others if word.isalpha() and word.islower() and len(word) > 1]
    return len(others) <= 14 and len(plain) <= (3 if has_date else 0) and others[:1] != ["I"]


def _has_sentence(text: str) -> bool:
    """Whether a reply was typed on the attribution's own line."""
    date = _DATE.search(text)
    before = text[: date.start()] if date else ""
    return bool(re.search(r"[!?]|\S\s+(?:On|Am|Le|El|Il|Op|Em|Den)\s", before))


def _words_of(lines: list[_Line]) -> Words:
    return tuple(chain.from_iterable(line.words for line in lines))


def _phrases(words: Words) -> Iterator[int]:
    return map(hash, zip(*(words[offset:] for offset in range(_PHRASE)), strict=False))
