"""Content lines, which iCalendar (RFC 5545 3.1) and vCard (RFC 6350 3.2) share."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from postroom.formats.mime.charsets import codec_for, decode, detect
from postroom.system.files import unicode_codec

HEAD_CHARS = 500  # of a line, looked at again for each piece that continues it
_MOST_OCTETS = 75
_FOLD = re.compile(r"\n(?<!\n\n)\n*+[ \t]")
# All that some reader takes for the end of a line.
_ANY_BREAK = re.compile("\r\n|[\n\r\x0b\x0c\x85\u2028\u2029]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_LINE = re.compile(r'([\w.-]+)[ \t]*((?>;(?>"[^"]*"|[^";:])*+)*+):(.*)', re.DOTALL)
_LINE_WITH_STRAY_QUOTE = re.compile(r"([\w.-]+)(;[^:]*):(.*)", re.DOTALL)
_PARAMETER = re.compile(r';([^=;]*)(?:=((?:"[^"]*"|[^;])*))?')
_QUOTED_PRINTABLE = re.compile(r"[^:]*[;=]QUOTED-PRINTABLE[;:]", re.IGNORECASE)
_CARETS = {"^n": "\n", "^'": '"', "^^": "^"}  # RFC 6868
_CHARSET = re.compile(r'[^:]*;CHARSET="?([\w-]+)', re.IGNORECASE)
_LINE_END = re.compile(r"\r*\n|\r")


class ContentLine(NamedTuple):
    name: str  # in upper case, with a vCard's group if it has one
    parameters: Mapping[str, str]  # by upper-case name, unquoted; repeats joined by commas
    value: str  # still escaped


def unfold(text: str) -> list[str]:
    """Split text into logical lines, whatever its line ends. Blank lines are dropped."""
    joined = _FOLD.sub("", text.removeprefix("\ufeff").replace("\r", "\n"))
    return [line for line in joined.split("\n") if line.strip()]


def fold(line: str) -> str:
    """Fold a line at 75 octets, never inside a character, and end it with CRLF."""
    data = line.encode(errors="replace")
    pieces, start, room = [], 0, _MOST_OCTETS
    while len(data) - start > room:
        end = start + room
        while data[end] & 0xC0 == 0x80:
            end -= 1
        pieces.append(data[start:end])
        start, room = end, _MOST_OCTETS - 1
    return b"\r\n ".join([*pieces, data[start:]]).decode() + "\r\n"


def folded_text(lines: Iterable[str]) -> str:
    return "".join(map(fold, lines))


def is_quoted_printable(line: str) -> bool:
    """Whether a line is quoted-printable, which vCalendar 1.0 and vCard 2.1 allow."""
    return bool(_QUOTED_PRINTABLE.match(line, 0, HEAD_CHARS))


def parse_line(line: str) -> ContentLine | None:
    """Return None for what is no content line. A parameter with no `=` has an empty value."""
    match = _LINE.match(line) or _LINE_WITH_STRAY_QUOTE.match(line)
    if not match:
        return None
    values: dict[str, list[str]] = {}
    for name, written in _PARAMETER.findall(match[2]) if match[2] else ():
        value = re.sub(r"\^[n'^]", lambda caret: _CARETS[caret[0]], written.replace('"', ""))
        values.setdefault(name.strip().upper(), []).append(value)
    parameters = {key: ",".join(each) for key, each in values.items()}
    return ContentLine(match[1].upper(), parameters, match[3])


def write_line(name: str, value: str, parameters: Mapping[str, str] | None = None) -> str:
    """Write exactly one logical line, whatever the input. Text values need `escape` first."""
    written = "".join(f";{key}={_parameter(text)}" for key, text in (parameters or {}).items())
    return f"{name}{written}:" + _plain(value).replace("\n", " ")


def escape(text: str) -> str:
    return re.sub(r"[\\;,]", r"\\\g<0>", _plain(text)).replace("\n", "\\n")


def unescape(value: str) -> str:
    """Undo `escape`. A backslash that escapes nothing is kept, as in a Windows path."""
    if "\\" not in value:
        return value
    return re.sub(r'\\([\\;,:"nN])', lambda m: "\n" if m[1] in "nN" else m[1], value)


def split_value(value: str, separator: str) -> list[str]:
    """Split a value at each unescaped separator. The pieces are still escaped."""
    pieces = [""]
    for token in re.findall(r"\\.?|[,;]|[^\\,;]+", value, re.DOTALL):
        if token == separator:
            pieces.append("")
        else:
            pieces[-1] += token
    return pieces


def _plain(text: str) -> str:
    return _CONTROL.sub("", _ANY_BREAK.sub("\n", text))


def _parameter(text: str) -> str:
    value = _plain(text).replace("^", "^^").replace("\n", "^n").replace('"', "^'")
    return f'"{value}"' if re.search("[;:,]", value) else value


class SavedText:
    """A file's bytes as text that can be edited and written back without loss.

    Unless the file is UTF-16 or UTF-32, `text` has one Latin-1 character for each byte, because
    each line may have its own charset.
    """

    def __init__(self, data: bytes) -> None:
        codec = unicode_codec(data)
        content = data.removeprefix("\ufeff".encode(codec))
        self._bom, data = data[: len(data) - len(content)], content
        self._wide = "" if codec == "utf-8" else codec
        self._legacy = "" if self._wide or _is_mostly_utf8(data) else detect(data)
        self.text = data.decode(self._wide or "latin-1", "replace")
        self.line_end = first[0] if (first := _LINE_END.search(self.text)) else "\r\n"

    def as_bytes(self, text: str) -> bytes:
        return self._bom + text.encode(self._wide or "latin-1")

    def decoded_at_once(self, raw: str) -> str | None:
        """Decode many lines of `text`, unless one of them needs a charset of its own."""
        if self._wide or raw.isascii():
            return raw
        try:
            return raw.encode("latin-1").decode()
        except UnicodeDecodeError:
            return None

    def decoded(self, raw: str, unfolded: str) -> str:
        """Decode one logical line of `text` by its own charset."""
        if (text := self.decoded_at_once(raw)) is not None:
            return text
        # Unfolded, since a fold may lie within a character.
        charset = _CHARSET.match(unfolded)
        text = decode(unfolded.encode("latin-1"), charset[1] if charset else self._legacy)
        return text + raw[len(raw.rstrip("\r\n")) :]

    def encoded(self, line: str) -> str:
        """Encode a logical line for `text`, in UTF-8 if the file's charset cannot hold it."""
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


def _is_mostly_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    text = data.decode(errors="replace")
    return 4 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))
