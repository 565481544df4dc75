"""A .vcf file's bytes as cards, and back with one card changed and every other byte kept."""

import codecs
import re

from postroom.agenda.card_lines import BEGIN, END, CardLine, card_lines
from postroom.mime.charsets import codec_for, decode
from postroom.mime.guess import guess_codec

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "",
}
_CHARSET = re.compile(r'[^:]*;CHARSET="?([\w-]+)', re.IGNORECASE)
_AGENT = re.compile(r"AGENT[^:]*:\s*\Z", re.IGNORECASE)
# What joining files that lack a last line end gives.
_JOINED = re.compile(r"(?<=[\r\n]END:VCARD)(?=(?:\xef\xbb\xbf|\ufeff)?BEGIN:VCARD)", re.IGNORECASE)


class CardFile:
    """`cards` holds the text of each card, damaged ones too. `stray` counts other lines."""

    def __init__(self, data: bytes) -> None:
        self._bom = next((bom for bom in _BOMS if data.startswith(bom)), b"")
        data = data[len(self._bom) :]
        self._wide = _BOMS.get(self._bom) or _wide_codec(data)
        # Narrow text is split as Latin-1, a character for a byte: each line has its own charset.
        self._text = data.decode(self._wide or "latin-1", "replace")
        self._legacy = "" if self._wide or _is_mostly_utf8(data) else guess_codec(data)
        self._spans: list[tuple[int, int]] = []
        self.stray = 0
        self._split()
        self.cards = [self._decoded(self._text[start:end]) for start, end in self._spans]

    def with_card(self, index: int | None, text: str | None) -> bytes:
        """The file with one card replaced, removed (no `text`) or appended (no `index`)."""
        start, end = (len(self._text),) * 2 if index is None else self._spans[index]
        before, old, after = self._text[:start], self._text[start:end], self._text[end:]
        known = {self._line(line): line.raw for line in card_lines(old)}
        new = "".join(known.get(each.raw) or self._encoded(each) for each in card_lines(text or ""))
        if index is None and before and before[-1] not in "\r\n":
            before += "\r\n"
        if new and after and new[-1] not in "\r\n":
            new += "\r\n"
        return self._bom + (before + new + after).encode(self._wide or "latin-1")

    def _split(self) -> None:
        position = start = depth = 0
        previous = ""
        for line in (each for part in _JOINED.split(self._text) for each in card_lines(part)):
            if BEGIN.match(line.text):
                if depth and not _AGENT.match(previous):  # the card before was cut off
                    self._spans.append((start, position))
                    depth = 0
                start = start if depth else position
                depth += 1
            elif not depth:
                self.stray += bool(line.text.strip(" \t\x00\x1a"))
            elif END.match(line.text):
                depth -= 1
                if not depth:
                    self._spans.append((start, position + len(line.raw)))
            position += len(line.raw)
            previous = line.text
        if depth:
            self._spans.append((start, position))

    def _decoded(self, card: str) -> str:
        return card if card.isascii() else "".join(map(self._line, card_lines(card)))

    def _line(self, line: CardLine) -> str:
        if self._wide or line.raw.isascii():
            return line.raw
        if _is_utf8(raw := line.raw.encode("latin-1")):
            return raw.decode()
        # Unfolded, since a fold may lie within a character.
        charset = _CHARSET.match(line.text)
        text = decode(line.text.encode("latin-1"), charset[1] if charset else self._legacy)
        return text + line.raw[len(line.raw.rstrip("\r\n")) :]

    def _encoded(self, line: CardLine) -> str:
        if self._wide:
            return line.raw
        charset = _CHARSET.match(line.text)
        try:
            data = line.raw.encode((codec_for(charset[1]) if charset else self._legacy) or "utf-8")
        except UnicodeEncodeError:
            data = line.raw.encode(errors="replace")
        return data.decode("latin-1")


def _wide_codec(data: bytes) -> str:
    if len(data) < 4 or data[:4].count(0) != 2:
        return ""
    return "utf-16-le" if data[0] else "utf-16-be"


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _is_mostly_utf8(data: bytes) -> bool:
    text = data.decode(errors="replace")
    return 4 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))
