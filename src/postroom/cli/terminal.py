"""Printing for people. Whatever text it is given reaches the terminal as text."""

import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from postroom.tools.results import compact

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"bold": "1", "dim": "2", "red": "31", "yellow": "33", "cyan": "36"}
_GAP = "  "
_NARROWEST = 12


class Cell(NamedTuple):
    text: str
    style: str = ""


def safe(text: str) -> str:
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def styled(text: str, style: str = "", *, to_errors: bool = False) -> str:
    stream = sys.stderr if to_errors else sys.stdout
    plain = not style or not stream.isatty() or not _wants_colour()
    return safe(text) if plain else f"\x1b[{_STYLES[style]}m{safe(text)}\x1b[0m"


def _wants_colour() -> bool:
    # Windows's old console prints escape sequences as they are. Its successors name themselves.
    is_named = any(map(os.environ.get, ("WT_SESSION", "TERM", "TERM_PROGRAM")))
    return not os.environ.get("NO_COLOR") and (is_named or sys.platform != "win32")


def say(text: str = "", style: str = "") -> None:
    print(styled(text, style))


def warn(text: str, style: str = "yellow") -> None:
    sys.stdout.flush()
    print(styled(text, style, to_errors=True), file=sys.stderr)


def print_json(value: Any) -> None:
    text = _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", compact(value))
    sys.stdout.buffer.write(text.encode() + b"\n")


def print_table(rows: Sequence[Sequence[Cell]], shrinkable: Sequence[int] = ()) -> None:
    """Columns in `shrinkable` are cut so that each row fits the terminal."""
    texts = [[" ".join(safe(cell.text).split("\n")) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    if rows and shrinkable and sys.stdout.isatty():
        room = (os.get_terminal_size().columns or 80) - len(_GAP) * (len(widths) - 1)
        while sum(widths) > room:
            widest = max(shrinkable, key=widths.__getitem__)
            if widths[widest] <= _NARROWEST:
                break
            widths[widest] -= 1
    for row, row_texts in zip(rows, texts, strict=True):
        cells = zip(row, row_texts, widths, strict=True)
        print(_GAP.join(styled(_fit(text, w), cell.style) for cell, text, w in cells).rstrip())


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _fit(text: str, width: int) -> str:
    if _width(text) > width:
        text = text[:width]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - _width(text))
