"""RTF, as far as its text goes, and the HTML that Outlook wraps in it (MS-OXRTFEX)."""

import re
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from postroom.mime.charsets import codec_for

_TOKEN = re.compile(
    rb"\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|\\'([0-9a-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.DOTALL
)
_SIGNS = {
    **dict.fromkeys((b"par", b"line", b"row", b"page", b"sect", b"\n", b"\r"), "\n"),
    **{b"tab": "\t", b"cell": " | ", b"~": " ", b"_": "-", b"emdash": "—", b"endash": "–"},
    **{b"lquote": "‘", b"rquote": "’", b"ldblquote": "“", b"rdblquote": "”", b"bullet": "•"},
    **{b"\\": "\\", b"{": "{", b"}": "}"},
}
_NOT_TEXT = (b"*", b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict", b"object", b"fldinst")
_FONT_CODE_PAGES = {128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258}
_FONT_CODE_PAGES |= {177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250, 0: 1252}


class Rtf(NamedTuple):
    text: str
    is_html: bool
    hidden_chars: int


@dataclass
class _Group:
    is_text: bool = True
    is_hidden: bool = False
    is_only_rtf: bool = False
    font: int = -1
    fallback: int = 1  # characters after \u that stand in for it


def read_rtf(data: bytes) -> Rtf:
    is_html = b"\\fromhtml" in data[:300]
    groups = [_Group()]
    code_pages = {-1: 1252}
    # Bytes wait for their neighbours, since a character may take several.
    pieces: list[tuple[str, bytes]] = []
    skip = hidden_chars = position = 0
    while token := _TOKEN.search(data, position):
        position = token.end()
        word, digits, code, symbol, brace, plain = token.groups()
        group, number, word = groups[-1], int(digits or 1), word or symbol
        codec, piece = "utf-16le", b""
        if brace == b"{":
            groups.append(replace(group))
        elif brace:
            groups, skip = groups[:-1] or groups, 0
        elif code or plain:
            piece = plain or bytes([int(code, 16)])
            piece, skip = piece[skip:], max(0, skip - len(piece))
            codec = codec_for(f"cp{code_pages.get(group.font, code_pages[-1])}") or "cp1252"
        elif word == b"u":
            piece, skip = (number % 65536).to_bytes(2, "little"), group.fallback
        elif word in _SIGNS:
            piece = _SIGNS[word].encode(codec)
        elif word == b"bin":
            position += max(number, 0)
        else:
            _apply(word, number, group, code_pages)
        if piece and group.is_text and not group.is_only_rtf:
            if group.is_hidden:
                hidden_chars += len(piece.decode(codec, "replace"))
            else:
                pieces.append((codec, piece))
    runs = groupby(pieces, key=lambda each: each[0])
    text = "".join(b"".join(p for _, p in run).decode(name, "replace") for name, run in runs)
    return Rtf(text.replace("\0", "").strip(), is_html, hidden_chars)


def _apply(word: bytes, number: int, group: _Group, code_pages: dict[int, int]) -> None:
    if word in _NOT_TEXT:
        group.is_text = False
    elif word == b"htmltag":
        group.is_text, group.font = True, -1
    elif word == b"htmlrtf":
        group.is_only_rtf = bool(number)
    elif word in (b"v", b"deleted", b"plain"):
        group.is_hidden = word != b"plain" and bool(number)
    elif word == b"f":
        group.font = number
    elif word == b"uc":
        group.fallback = max(number, 0)
    elif word == b"ansicpg":
        code_pages[-1] = number
    elif word == b"fcharset" and number in _FONT_CODE_PAGES:
        code_pages[group.font] = _FONT_CODE_PAGES[number]
