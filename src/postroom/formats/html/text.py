"""Writes the walker's output as plain text, with a line for each block. This is what is indexed."""

import re

from postroom.formats.html.boxes import BLOCKS
from postroom.formats.html.text_runs import LINE_BREAK
from postroom.formats.html.walker import SPACED
from postroom.formats.invisible import strip_invisible

_MAX_QUOTE_LEVELS = 40

# Lone surrogates, which no parsed text holds. With one in common, they are quick to find.
_MARK = "\ud800"
_QUOTE, _UNQUOTE, _PRE, _UNPRE = (_MARK + each for each in "\ud801\ud802\ud803\ud804")
_SECTION = re.compile(f"({_MARK}.)")
_SPACES = re.compile("  +")
_RARE_ASCII_SPACES = "\r\x0b\x0c\x1c\x1d\x1e\x1f"
_RARE_SPACES = _RARE_ASCII_SPACES + "".join(
    map(chr, (0x85, 0x1680, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F, 0x205F, 0x3000))
)

MARKS = {
    **dict.fromkeys(BLOCKS, (LINE_BREAK, LINE_BREAK)),
    **dict.fromkeys(SPACED, (" ", " ")),
    "br": (LINE_BREAK, ""),
    "blockquote": (_QUOTE, _UNQUOTE),
    "pre": (_PRE, _UNPRE),
}


def render_text(marked: str) -> tuple[str, int]:
    """Lay out the text of a walk made with MARKS. Also returns the invisible characters' count."""
    lines: list[str] = []
    invisible = quote_level = pre_level = 0
    for section in _SECTION.split(marked) if _MARK in marked else [marked]:
        if section in (_QUOTE, _UNQUOTE):
            quote_level += 1 if section == _QUOTE else -1
        elif section in (_PRE, _UNPRE):
            pre_level += 1 if section == _PRE else -1
        else:
            spaced = section if pre_level else _collapsed(section)
            text, removed = strip_invisible(spaced.replace(LINE_BREAK, "\n"))
            invisible += removed
            if removed and not pre_level:
                text = _SPACES.sub(" ", text)
            if not (removed or pre_level or quote_level):
                lines += filter(None, [text])
                continue
            found = filter(None, map(str.rstrip if pre_level else str.strip, text.split("\n")))
            prefix = "> " * min(quote_level, _MAX_QUOTE_LEVELS)
            lines += (prefix + line for line in found) if prefix else found
    return "\n".join(lines), invisible


def _collapsed(text: str) -> str:
    """`text` with one space between words, and no empty line or space around a line."""
    text = LINE_BREAK.join(filter(None, map(str.strip, text.split(LINE_BREAK))))
    text = text.replace("\n", " ").replace("\t", " ").replace("\xa0", " ")
    # Splitting into words is slower, and needed only for the rare kinds of space.
    if any(map(text.__contains__, _RARE_ASCII_SPACES if text.isascii() else _RARE_SPACES)):
        return " ".join(text.split())
    return " ".join(filter(None, map(str.strip, text.split("  "))))
