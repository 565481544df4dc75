"""Spells flags and tags for STORE and APPEND. No I/O."""

import re
from collections.abc import Iterable
from contextlib import suppress

from postroom.model.errors import InvalidArgument, Unsupported
from postroom.model.mailbox import Flag
from postroom.model.writing import Marks
from postroom.sources.imap.connection import Vocabulary
from postroom.sources.imap.entries import is_tag
from postroom.sources.imap.folders import decode_name, encode_name

_SYSTEM_FLAGS = {
    Flag.SEEN: b"\\Seen",
    Flag.FLAGGED: b"\\Flagged",
    Flag.ANSWERED: b"\\Answered",
    Flag.DRAFT: b"\\Draft",
    Flag.DELETED: b"\\Deleted",
}
_FORWARDED = b"$Forwarded"
_NOT_IN_ATOMS = re.compile(r'[ (){%*"\\\]]')  # RFC 9051 9, atom-specials


def words_to_add(marks: Marks, vocabulary: Vocabulary) -> list[bytes]:
    keywords = [_spellings(tag, vocabulary)[0] for tag in sorted(marks.tags)]
    keywords += [_FORWARDED] if marks.flags & Flag.FORWARDED else []
    for keyword in keywords:
        if not vocabulary.keeps(keyword):
            raise Unsupported(
                f"The server would not keep the keyword {decode_name(keyword)} in this folder.",
                hint="Flag the mail or move it to a folder instead.",
            )
    return _system_flags(marks) + keywords


def words_to_remove(marks: Marks, vocabulary: Vocabulary) -> list[bytes]:
    keywords = [word for tag in sorted(marks.tags) for word in _spellings(tag, vocabulary)]
    keywords += [_FORWARDED] if marks.flags & Flag.FORWARDED else []
    return _system_flags(marks) + keywords


def words_kept(marks: Marks, vocabulary: Vocabulary) -> list[bytes]:
    """As `words_to_add`, leaving off what the folder cannot hold."""
    words = _system_flags(marks)
    singly = [Marks(tags=frozenset([tag])) for tag in sorted(marks.tags)]
    for keyword in (*singly, Marks(marks.flags & Flag.FORWARDED)):
        with suppress(InvalidArgument, Unsupported):
            words += words_to_add(keyword, vocabulary)
    return words


def in_parentheses(words: Iterable[bytes]) -> bytes:
    return b"(%s)" % b" ".join(words)


def _system_flags(marks: Marks) -> list[bytes]:
    return [word for flag, word in _SYSTEM_FLAGS.items() if marks.flags & flag]


def _spellings(tag: str, vocabulary: Vocabulary) -> list[bytes]:
    """The keywords that are shown as this tag. Other clients may have spelled it their way."""
    if known := [word for word in vocabulary.known if is_tag(word) and decode_name(word) == tag]:
        return known
    return [keyword_for(tag)]


def keyword_for(tag: str) -> bytes:
    """Raises: InvalidArgument."""
    if not tag or _NOT_IN_ATOMS.search(tag) or not tag.isprintable():
        raise InvalidArgument(
            f"{tag!r} cannot be a tag on an IMAP server.",
            hint='Use one word, without spaces or any of ( ) { ] % * " \\.',
        )
    plain = tag.isascii() and decode_name(tag.encode()) == tag
    keyword = tag.encode() if plain else encode_name(tag)
    if not is_tag(keyword):
        raise InvalidArgument(f"{tag} cannot be a tag: mail programs use it for themselves.")
    return keyword
