"""Telling what a file is from how it starts."""

import re
from enum import Enum, auto
from pathlib import Path

from postroom.sources.local.files import GZIP_MAGIC, as_clean_text, open_regular, read_up_to

_START_BYTES = 64 * 2**10
_FIELD = re.compile(rb"[!-9;-~]+[ \t]*:")
_MAIL_FIELD = re.compile(
    rb"^(?:from|to|cc|subject|date|received|message-id|return-path|mime-version|content-type"
    rb"|delivered-to|sender|reply-to)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_MBOX_START = re.compile(rb"From(?: (?![ \t]*:)[^\n]*)?\r?\n(?:>From [^\n]*\n)*\s*[!-9;-~]+:")
_MBSYNC_SECTION = re.compile(
    rb"^[ \t]*(?:IMAPAccount|IMAPStore|MaildirStore)[ \t]+\S", re.IGNORECASE | re.MULTILINE
)
_UNPACK = "Unpack it, and open what it holds."
_CONVERT = "Convert it to mbox, with readpst for instance."
# What people mistake for a mailbox, and what to do about it.
_FOREIGN = {
    GZIP_MAGIC: ("a gzip file", _UNPACK),
    b"PK\x03\x04": ("a zip archive", _UNPACK),
    b"PK\x05\x06": ("a zip archive", _UNPACK),
    b"BZh": ("a bzip2 file", _UNPACK),
    b"\xfd7zXZ": ("an xz file", _UNPACK),
    b"\x28\xb5\x2f\xfd": ("a zstd file", _UNPACK),
    b"7z\xbc\xaf": ("a 7-Zip archive", _UNPACK),
    b"!BDN": ("an Outlook PST or OST file", _CONVERT),
    b"\xd0\xcf\x11\xe0": ("an Outlook .msg or other Office file", "Save the message as .eml."),
    b"// <!-- <mdb:mork": ("a Thunderbird index", "Open the file of the same name without .msf."),
}


class Kind(Enum):
    EMPTY = auto()
    MESSAGE = auto()
    MBOX = auto()
    MBSYNC = auto()
    OTHER = auto()


def read_start(path: str | Path) -> bytes:
    with open_regular(path) as file:
        return read_up_to(file, _START_BYTES)


def kind_of(start: bytes) -> Kind:
    if foreign_format(start):
        return Kind.OTHER
    text = as_clean_text(start).lstrip()
    if not text:
        return Kind.EMPTY
    if _MBOX_START.match(text):
        return Kind.MBOX
    headers = re.split(rb"\n\r?\n", text, maxsplit=1)[0]
    # Damaged mail can start with a stray line, but then more of it must look right.
    if len(_MAIL_FIELD.findall(headers)) >= (1 if _FIELD.match(text) else 3):
        return Kind.MESSAGE
    return Kind.MBSYNC if _MBSYNC_SECTION.search(text) else Kind.OTHER


def foreign_format(start: bytes) -> tuple[str, str] | None:
    """What a file that we cannot read is, and a hint."""
    if start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in start[:257]:
        return "a tar archive", _UNPACK
    return next((found for magic, found in _FOREIGN.items() if start.startswith(magic)), None)
