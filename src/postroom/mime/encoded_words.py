"""Header values as text: raw 8-bit bytes and RFC 2047 encoded words."""

import re
from binascii import a2b_qp

from postroom.mime.charsets import decode
from postroom.mime.invisible import strip_invisible
from postroom.mime.transfer import decode_base64

# Wider than the RFC: senders put spaces, folds and question marks inside a word.
ENCODED_WORD = r"=\?([^?\s]{0,60}+)\?([bBqQ])\?((?:[^?]++|\?(?!=|[bBqQ]\?))*+)\?="
_WORD = re.compile(ENCODED_WORD.replace(r"\?(?!=|", r"\?(?==[0-9A-F]{2}(?!\w*+\?[bBqQ]))|\?(?!=|"))
_STRICT_WORD = re.compile(ENCODED_WORD)
_FOLD = re.compile(r"\r?\n[ \t]*")


def header_value(raw: bytes, charset: str = "") -> str:
    """One clean line. `charset` is the best guess for bytes outside encoded words."""
    return one_line(decode_words(raw_value(raw, charset)))


def raw_value(raw: bytes, charset: str = "") -> str:
    if raw.isascii() and 0x1B not in raw:
        return raw.decode("ascii")
    # A header is never UTF-16 or UTF-7, whatever the body is.
    return decode(raw, "" if charset[:3].lower() == "utf" else charset)


def one_line(text: str) -> str:
    text = " ".join(text.split())
    if text.isascii() and text.isprintable():
        return text
    return " ".join(strip_invisible(text)[0].split())


def decode_words(text: str) -> str:
    if "=?" not in text:
        return text
    pieces: list[str] = []
    # Neighbours in one charset are decoded together: a character may span two of them.
    run: list[tuple[str, str]] = []
    run_charset = ""
    position = 0
    while word := _STRICT_WORD.search(text, position):
        # In "?=3F?=", the first question mark is text and not the end of the word.
        longer = _WORD.match(text, word.start()) if word[2] in "qQ" else None
        word = longer or word
        gap = text[position : word.start()]
        charset = word[1].partition("*")[0].lower()
        adjacent = bool(run) and not gap.strip()
        if not adjacent or charset != run_charset:
            pieces += _decode_run(run, run_charset), "" if adjacent else gap
            run, run_charset = [], charset
        run.append((word[2].lower(), _FOLD.sub(" ", word[3])))
        position = word.end()
    return "".join([*pieces, _decode_run(run, run_charset), text[position:]])


def _decode_run(run: list[tuple[str, str]], charset: str) -> str:
    words = [
        decode_base64(payload.encode()) if kind == "b" else a2b_qp(payload.encode(), header=True)
        for kind, payload in run
    ]
    if charset.endswith("7") and "utf" in charset:
        return "".join(decode(word, charset) for word in words)
    data = b"".join(words)
    if any(len(payload) % 4 for _, payload in run[:-1]) and all(kind == "b" for kind, _ in run):
        # Either the padding was left off, or the base64 itself was cut between words.
        joined = decode_base64("".join(payload for _, payload in run).encode())
        data = min(data, joined, key=_implausibility)
    return decode(data, charset)


def _implausibility(data: bytes) -> int:
    return sum(c < " " or c == "\ufffd" for c in data.decode("utf-8", "replace"))
