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
        _mark_overflow(lines, history)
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

    def holds_phrase(self, words: Words) -> bool:
        return len(words) >= _PHRASE and self._phrases.issuperset(_phrases(words))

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


def _mark_overflow(lines: list[_Line], history: _History) -> None:
    """Count as quoted the end of a long quoted line that a mailer wrapped without a ">"."""
    for number in range(1, len(lines)):
        above, line = lines[number - 1], lines[number]
        may_overflow = above.depth and len(above.raw) > 50 and line.words and not line.depth
        if may_overflow and history.holds_phrase(above.words[1 - _PHRASE :] + line.words):
            lines[number] = line._replace(depth=above.depth)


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
    for start in (end - 3, end - 2, end - 1):
        candidate = lines[start:end] if start >= 0 else []
        if not any(line.depth for line in candidate) and _is_attribution(candidate):
            return start
    return quote


def _is_attribution(lines: list[_Line]) -> bool:
    texts = [line.text for line in lines]
    if not texts or not all(texts) or sum(map(len, texts)) > 400:
        return False
    if len(texts) > 1 and not _is_one_wrapped_line(texts):
        return False
    text = " ".join(texts)
    if _SEPARATOR.fullmatch(text):
        return True
    if not text.rstrip("*_").endswith((":", "：")) or _has_sentence(text):
        return False
    # It holds little but a date and a name: "Here is what Ann wrote:" is new text.
    others = _WROTE.sub(" ", _LINK_TARGET.sub(" ", text)).split()
    plain = [word for word in others if word.isalpha() and word.islower()]
    if _DATE.search(text) and (_ADDRESS.search(text) or _TIME.search(text)):
        return len(others) <= 24 and sum(len(word) > 3 for word in plain) <= 2
    if not _WROTE.search(text) or len(others) > 14 or others[:1] == ["I"]:
        return False
    return sum(len(word) > 1 for word in plain) <= (2 if _DATE.search(text) else 0)


def _is_one_wrapped_line(texts: list[str]) -> bool:
    first, rest = texts[0], " ".join(texts[1:])
    opens = _OPENER.match(first) and any(map(str.isdigit, first))
    if not (opens or _DATE.search(first)) or _DATE.search(rest):
        return False
    if re.search(r"(?:[!?:]|[^\W\d]{4}\.|\d\.)$", first):
        return False
    is_cut = first.endswith((",", "<")) or rest[0] in "<[" or rest[0].islower()
    if not is_cut:
        return bool(opens and _TIME.search(first) and not first[-1].isdigit())
    # "ann@example.org wrote:" is a whole attribution, if the line above does not lead up to it.
    return not _ADDRESS.search(rest.split()[0]) or rest[0] in "<[" or not first[-1].isalnum()


def _has_sentence(text: str) -> bool:
    """Whether a reply was typed on the attribution's own line."""
    date = _DATE.search(text)
    before = text[: date.start()] if date else ""
    return bool(re.search(r"[!?]|\S\s+(?:On|Am|Le|El|Il|Op|Em|Den)\s", before))


def _words_of(lines: list[_Line]) -> Words:
    return tuple(chain.from_iterable(line.words for line in lines))


def _phrases(words: Words) -> Iterator[int]:
    return map(hash, zip(*(words[offset:] for offset in range(_PHRASE)), strict=False))
