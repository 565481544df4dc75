"""A file of content lines in whatever encoding it was saved, so that parts can be replaced."""

import codecs
import re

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
_LINE_END = re.compile(r"\r*\n|\r")


class SavedText:
    """Narrow `text` is Latin-1, a character for a byte, since each line has its own charset."""

    def __init__(self, data: bytes) -> None:
        self._bom = next((bom for bom in _BOMS if data.startswith(bom)), b"")
        data = data[len(self._bom) :]
        self._wide = _BOMS.get(self._bom) or _wide_codec(data)
        self.text = data.decode(self._wide or "latin-1", "replace")
        self._legacy = "" if self._wide or _is_mostly_utf8(data) else guess_codec(data)
        self.line_end = first[0] if (first := _LINE_END.search(self.text)) else "\r\n"

    def as_bytes(self, text: str) -> bytes:
        return self._bom + text.encode(self._wide or "latin-1")

    def decoded(self, raw: str, unfolded: str) -> str:
        """One logical line of `text`."""
        if self._wide or raw.isascii():
            return raw
        if _is_utf8(data := raw.encode("latin-1")):
            return data.decode()
        # Unfolded, since a fold may lie within a character.
        charset = _CHARSET.match(unfolded)
        text = decode(unfolded.encode("latin-1"), charset[1] if charset else self._legacy)
        return text + raw[len(raw.rstrip("\r\n")) :]

    def encoded(self, line: str) -> str:
        """One logical line for `text`. In UTF-8, if the file's charset cannot hold it."""
        if line.endswith("\r\n") and not line.endswith("\r\r\n"):
            line = line.replace("\r\n", self.line_end)
        if self._wide:
            return line
        charset = _CHARSET.match(line)
        try:
            data = line.encode((codec_for(charset[1]) if charset else self._legacy) or "utf-8")
        except UnicodeEncodeError:
            data = line.encode(errors="replace")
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
