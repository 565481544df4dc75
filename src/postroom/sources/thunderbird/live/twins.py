"""Which of the add-on's messages is which row of a summary file. No I/O.

The add-on is told no row's key, and its own numbers last only until a move or a restart.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")
K = TypeVar("K")


class Label(NamedTuple):
    """What both know a message by. Twins share it."""

    message_id: str
    date: int


class Shown(NamedTuple):
    """A message as the add-on shows it."""

    number: int
    label: Label
    size: int
    flags: int
    tag_keys: tuple[str, ...]

    def to_json(self) -> dict[str, int | str]:
        return {"id": self.number, "messageId": self.label.message_id, "date": self.label.date}


class Twin(NamedTuple):
    name: Hashable
    content: Hashable  # equal for copies that may be the same bytes
    marks: Hashable


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def pair_twins(listed: Sequence[Twin], shown: Sequence[Twin]) -> dict[Hashable, Hashable]:
    """By name. Both are in the file's order. A twin that could be either of two is left out."""
    pairs: dict[Hashable, Hashable] = {}
    shown_alike = grouped(shown, lambda twin: twin.content)
    for content, rows in grouped(listed, lambda twin: twin.content).items():
        messages = shown_alike.get(content, [])
        marks_differ = Counter(t.marks for t in rows) != Counter(t.marks for t in messages)
        if marks_differ and len(rows) == len(messages):  # the file lags by a change of flags
            pairs |= _in_order(rows, messages)
            continue
        marked_alike = grouped(messages, lambda twin: twin.marks)
        for marks, some in grouped(rows, lambda twin: twin.marks).items():
            if len(some) == len(marked_alike.get(marks, [])):
                pairs |= _in_order(some, marked_alike[marks])
    return pairs


def _in_order(rows: Sequence[Twin], messages: Sequence[Twin]) -> dict[Hashable, Hashable]:
    return {row.name: message.name for row, message in zip(rows, messages, strict=True)}
