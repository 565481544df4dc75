"""Finds what introduces a quote: an attribution, a separator, or a block of header fields."""

import re
from collections.abc import Iterator

from postroom.mime.quotes.attributions import (
    ADDRESS,
    DATE,
    TIME,
    is_attribution,
    may_end_attribution,
)
from postroom.mime.quotes.lines import Line, Words, words_in, words_of

_FIELD = re.compile(
    r"[*_]{0,2}[^\W\d_][^\s:：]{0,19}(?: [^\s:：]{1,12}){0,2}\s{0,3}[:：](?!//)[*_]*"
)
_SEPARATOR = re.compile(r"\\?-{4,} ?(?!BEGIN |END )[^\W\d_][^\s\d-]*(?:[ -][^\s\d-]+){0,3} ?-{4,}")
_RULE = re.compile(r"[-_=*\\ ]{3,}")
_MOST_LINES = 40


def mark_headings(lines: list[Line], subject: Words) -> None:
    for count, span in enumerate(list(_headings(lines, subject)), 1):
        for number in span:
            lines[number] = lines[number]._replace(heading=count)


def _headings(lines: list[Line], subject: Words) -> Iterator[range]:
    free = number = 0
    while number < len(lines):
        text = lines[number].text
        span = _header_block(lines, number, subject) if _FIELD.match(text) else None
        if not span and may_end_attribution(text):
            span = _attribution(lines, free, number)
        if span:
            span = range(_rule_above(lines, free, span.start), span.stop)
        elif _is_separator(text) and not _has_fields_below(lines, number, subject):
            span = range(number, number + 1)
        if span:
            yield span
            free = span.stop
        number = max(free, number + 1)


def _is_separator(text: str) -> bool:
    return len(text) < 100 and bool(_SEPARATOR.fullmatch(text))


def _has_fields_below(lines: list[Line], number: int, subject: Words) -> bool:
    below = next((n for n in range(number + 1, len(lines))[:3] if lines[n].text), None)
    return below is not None and bool(_header_block(lines, below, subject))


def _attribution(lines: list[Line], free: int, last: int) -> range | None:
    for start in range(max(free, last - 2), last + 1):
        candidate = lines[start : last + 1]
        is_level = all(line.depth == lines[last].depth for line in candidate)
        if is_level and is_attribution([line.text for line in candidate]):
            return range(start, last + 1)
    return None


def _rule_above(lines: list[Line], free: int, start: int) -> int:
    for number in reversed(range(max(free, start - 3), start)):
        if text := lines[number].text:
            return number if _RULE.fullmatch(text) or _is_separator(text) else start
    return start


def _header_block(lines: list[Line], start: int, subject: Words) -> range | None:
    return _dated_block(lines, start, subject) or _subject_block(lines, start, subject)


def _subject_block(lines: list[Line], start: int, subject: Words) -> range | None:
    """Fields without a full date, from a sender down to the thread's subject."""
    is_announced = start > 0 and _is_separator(lines[start - 1].text)
    if not subject or not (is_announced or ADDRESS.search(lines[start].text)):
        return None
    for count, line in enumerate(lines[start : start + 6], 1):
        field = _FIELD.match(line.text)
        if not field or line.depth != lines[start].depth:
            break
        value = words_in(line.text[field.end() :])
        is_subject = subject in (value, value[1:])  # with or without "Re:"
        if is_subject and count >= (2 if is_announced else 3):
            return range(start, start + count)
    return None


def _dated_block(lines: list[Line], start: int, subject: Words) -> range | None:
    """Lines of "Label: value" that give a sender and a date, whatever the labels are."""
    if not _opens_block(lines[start : start + 2]):
        return None
    values: list[str] = []
    end = last_field = start
    for line in lines[start : start + _MOST_LINES]:
        if line.depth != lines[start].depth or not line.text:
            break
        if field := _FIELD.match(line.text):
            values.append(line.text[field.end() :])
            last_field = end
        elif not _goes_on(lines, last_field, end, subject):
            break
        end += 1
    dated = [n for n, value in enumerate(values) if DATE.search(value) and len(value) < 80]
    addresses = sum(bool(ADDRESS.search(value)) for value in values)
    if not dated or len(values) < 3:
        return None
    # An invitation's "When, Where, Who" is new text, as is a form.
    if dated[0] == 0:
        is_header = addresses > 1
    elif TIME.search(values[dated[0]]):
        is_header = addresses > 0 or len(values) > 3
    else:
        is_header = addresses > 1
    return range(start, end) if is_header else None


def _opens_block(lines: list[Line]) -> bool:
    """With a sender or a date; "PS: call me" just above them is no part of the block."""
    field = _FIELD.match(lines[0].text)
    if not field or len(lines) < 2 or len(lines[0].text) > 400:
        return False
    value = lines[0].text[field.end() :]
    if ADDRESS.search(value) or DATE.search(value) or DATE.search(lines[1].text):
        return True
    name = value.split()
    return 1 < len(name) < 6 and not any(map(str.islower, name)) and value[-1] not in ".!?"


def _goes_on(lines: list[Line], field: int, number: int, subject: Words) -> bool:
    """Whether a line is the rest of a wrapped list of people, or of the thread's subject."""
    if len(lines[number - 1].text) < 45:
        return False
    if subject and words_of(lines[field : number + 1])[-len(subject) :] == subject:
        return True
    is_inside = any(_FIELD.match(line.text) for line in lines[number + 1 : number + 4])
    has_gap = not all(line.text for line in lines[number + 1 : number + 2])
    return is_inside and not has_gap
