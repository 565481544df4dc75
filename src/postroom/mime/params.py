"""Content-Type and Content-Disposition: a value and its parameters (RFC 2045, RFC 2231)."""

import re
from collections.abc import Mapping
from functools import lru_cache

from postroom.mime.charsets import decode
from postroom.mime.encoded_words import decode_words, one_line, raw_value
from postroom.mime.limits import MAX_NAME_CHARS

# Values are bytes as sent, held as Latin-1: a boundary must match byte for byte.
Params = Mapping[str, str]

_VALUE = re.compile(r"""[\s"']*+(?:\([^()]*+\)\s*+)?([\w.+-]*+)(?:\s*+/\s*+([\w.+-]*+))?""", re.A)
_PARAM = re.compile(
    r"""(?<![\w*-])([\w*-]++)\s*+=\s*+
    (?:"((?:[^"\\]|\\.|"(?![\s;]|\Z)(?![\w*-]++=)(?=[^";]*+"))*+)(?:"|\\?\Z)
    |((?:[^;\s]++|\s++(?!(?i:charset|boundary|format|delsp|name|filename|size|type)\**\d*\*?=))*+))
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_COMMENT = re.compile(r"\([^()]*+\)")
# After a high byte, a backslash is the second half of a Shift_JIS or Big5 character.
_ESCAPE = re.compile(r"(?<![\x80-\xff])\\(.)")
_PERCENT = re.compile(rb"%([0-9A-Fa-f]{2})")
_NAMES = ("name", "filename")
_CACHED_BYTES = 300
_MAX_BYTES = 32 * 1024
_MAX_PARAMS = 200


def parse_params(raw: bytes) -> tuple[str, Params]:
    """The lower-case value and the parameters, which callers share and must not change."""
    return _parse_cached(raw) if len(raw) <= _CACHED_BYTES else _parse(raw[:_MAX_BYTES])


def _parse(raw: bytes) -> tuple[str, Params]:
    text = raw.translate(None, b"\r\n").strip().decode("latin-1")
    head = _VALUE.match(text)
    value = "/".join(filter(None, head.groups())).lower()[:200] if head else ""
    params: dict[str, str] = {}
    for key, quoted, bare in _PARAM.findall(text)[:_MAX_PARAMS]:
        key = key.lower()
        if "(" in bare and key != "boundary" and not key.startswith(_NAMES):
            bare = _COMMENT.sub("", bare)
        if "\\" in quoted:
            quoted = _ESCAPE.sub(r"\1", quoted)
        params.setdefault(key, quoted or bare.strip(' \t"'))
    for key in {key.partition("*")[0] for key in params if "*" in key}.difference(_NAMES):
        params.setdefault(key, _extended(params, key)[0].decode("latin-1"))
    return value, params


_parse_cached = lru_cache(maxsize=1024)(_parse)


def file_name(params: Params, key: str, charset: str) -> str:
    """The decoded parameter `key`, in whichever of its spellings is present."""
    data, label = _extended(params, key)
    if not data:
        data = params.get(key, "").encode("latin-1")
    text = decode(data, label) if label else raw_value(data, charset)
    return one_line(decode_words(text))[:MAX_NAME_CHARS]


def _extended(params: Params, key: str) -> tuple[bytes, str]:
    """Join RFC 2231 sections; also returns the charset that they name."""
    sections: dict[int, tuple[bytes, bool]] = {}
    for name, value in params.items():
        if name.startswith(key + "*"):
            number = name[len(key) :].strip("*") or "0"
            if number.isdigit() and len(number) < 5:
                sections.setdefault(int(number), (value.encode("latin-1"), name.endswith("*")))
    label = b""
    pieces: list[bytes] = []
    for _, (data, escaped) in sorted(sections.items()):
        if escaped:
            if not pieces and data.count(b"'") >= 2:
                label, _, data = data.split(b"'", 2)
            elif label and data.startswith(label + b"''"):
                data = data[len(label) + 2 :]
            data = _PERCENT.sub(lambda escape: bytes([int(escape[1], 16)]), data)
        pieces.append(data)
    return b"".join(pieces), label.decode("latin-1")
