"""What a Maildir file's name says: `unique:2,flags` (https://cr.yp.to/proto/maildir.html)."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from postroom.model.mailbox import Flag

# Windows forbids the colon; programs there use one of the others.
DELIMITERS = ":;!"
KEYWORDS_FILE = "dovecot-keywords"
FLAG_LETTERS = {
    "D": Flag.DRAFT,
    "F": Flag.FLAGGED,
    "P": Flag.FORWARDED,
    "R": Flag.ANSWERED,
    "S": Flag.SEEN,
    "T": Flag.DELETED,
}
_KEYWORD_LINE = re.compile(r"^(\d{1,2}) (\S+)", re.MULTILINE)


def split_name(name: str, delimiters: str = DELIMITERS) -> tuple[str, str]:
    """The part that never changes, and the flag letters."""
    for delimiter in delimiters:
        unique, found, letters = name.rpartition(delimiter + "2,")
        if found:
            return unique, letters.partition(",")[0]
    return name, ""


def likely_names(unique: str, delimiters: str = DELIMITERS) -> Iterator[str]:
    """Where a message can be if it has no keywords, relative to its Maildir."""
    yield f"new/{unique}"
    for delimiter in delimiters:
        for count in range(len(FLAG_LETTERS) + 1):
            for letters in itertools.combinations(FLAG_LETTERS, count):
                yield f"cur/{unique}{delimiter}2,{''.join(letters)}"
                if count <= 1:
                    yield f"new/{unique}{delimiter}2,{''.join(letters)}"


def read_keywords(maildir: Path) -> dict[str, str]:
    """The keyword that each lower-case letter stands for in this folder."""
    try:
        text = (maildir / KEYWORDS_FILE).read_text("utf-8-sig", "replace")
    except FileNotFoundError:
        return {}
    return {chr(ord("a") + int(number)): word for number, word in _KEYWORD_LINE.findall(text)}


def flags_and_tags(letters: str, keywords: Mapping[str, str]) -> tuple[int, tuple[str, ...]]:
    flags, tags = 0, set()
    for letter in letters:
        if letter in FLAG_LETTERS:
            flags |= FLAG_LETTERS[letter].value
        elif keywords.get(letter, "").lower() == "$forwarded":
            flags |= Flag.FORWARDED.value
        elif letter in keywords:
            tags.add(keywords[letter])
    return flags, tuple(sorted(tags))


def delivery_order(unique: str) -> tuple[int, str]:
    """Names start with a Unix time, which has had ten digits only since 2001."""
    return unique.find("."), unique
