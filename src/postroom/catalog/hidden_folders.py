"""Which folders `hidden_folders` covers, and which of its entries seem mistyped."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import unquote

from postroom.model.folders import (
    Folder,
    Role,
    comparable,
    folders_named,
    is_glob,
    lineage,
    role_named,
)
from postroom.model.patterns import lazy_compile
from postroom.query.words import is_within_edits

_WITHHELD = "the cause is not shown, since it names a folder"
_MODIFIED_UTF7 = re.compile(r"&[A-Za-z0-9+,]{3,}-")
# A file that cannot be read is listed with its suffixes, and a second one of a name with a number.
_FILE_ENDING = lazy_compile(
    r"(?:\.(?:mbox|mbx|eml|pst|ost|olm|dbx|nsf|tbb|pmm|zip|tar|t?gz|7z|rar)(?:\.\w+)*)?"
    r"(?: \([2-9]\))?$",
    re.IGNORECASE,
)
_OTHER_ROLE_NAMES = {
    **dict.fromkeys(("sentitems", "sentmail", "sentmessages"), Role.SENT),
    **dict.fromkeys(("deleted", "deleteditems", "deletedmessages"), Role.TRASH),
    **dict.fromkeys(("junkemail", "junkmail", "bulk", "bulkmail"), Role.JUNK),
    "allmail": Role.ALL,
}


def is_hidden(name: str, patterns: Sequence[str], folders: Iterable[Folder]) -> bool:
    """Whether the patterns hide a folder of this name. It need not be among `folders`."""
    return _is_covered(name, patterns, _roles(folders))


@lru_cache(maxsize=64)
def hidden_names(patterns: tuple[str, ...], folders: tuple[Folder, ...]) -> frozenset[str]:
    roles = _roles(folders)
    return frozenset(f.name for f in folders if _is_covered(f.name, patterns, roles))


def _roles(folders: Iterable[Folder]) -> dict[str, Role]:
    return {comparable(folder.name): folder.role for folder in folders if folder.role}


def _is_covered(name: str, patterns: Sequence[str], roles: dict[str, Role]) -> bool:
    # Each is judged alone, so that making a better match for a pattern uncovers nothing.
    names = lineage(name.strip("/"))
    for each in {*names, *(_FILE_ENDING.sub("", each) or each for each in names)}:
        role = roles.get(comparable(each))
        for pattern in patterns:
            if folders_named(pattern, [Folder(each, role)]) or _is_spelled(each, role, pattern):
                return True
    return False


def _is_spelled(name: str, role: Role | None, pattern: str) -> bool:
    """Whether the pattern names the folder as a server, file system or mail program would."""
    wanted = plain(pattern)
    # Some servers keep all folders below the Inbox, and show that to other programs.
    rooted = re.sub(r"^inbox/(?![*?])", "", wanted)
    if is_glob(wanted):
        return any(folders_named(each, [Folder(plain(name))]) for each in {wanted, rooted})
    if role and role == role_named(rooted):
        return True
    return wanted in _endings(name) or rooted == plain(name)


@lru_cache(maxsize=16_384)
def plain(name: str) -> str:
    """One form for all spellings of a name: decoded, in one case, with "/" between levels."""
    name = _MODIFIED_UTF7.sub(_decoded, unquote(name)).replace("&-", "&")
    name = unicodedata.normalize("NFKC", name).casefold()
    name = re.sub(r"\.sbd(?=[/\\]|$)", "", name)  # Thunderbird's directory of subfolders
    if not name.isascii():
        name = "".join(each for each in name if unicodedata.category(each) != "Cf")
    levels = (" ".join(level.split()) for level in re.split(r"[/.\\]", name))
    return "/".join(filter(None, levels)) or name


def _decoded(run: re.Match[str]) -> str:
    """Decode a run of modified UTF-7 (RFC 3501 5.1.3)."""
    try:
        return f"+{run[0][1:].replace(',', '/')}".encode().decode("utf-7")
    except UnicodeError:
        return run[0]


@lru_cache(maxsize=16_384)
def _endings(name: str) -> list[str]:
    """Return the name from each level down. "example.org" is one level, with no "org" in it."""
    levels = name.split("/")
    return [plain("/".join(levels[first:])) for first in range(len(levels))]


def spans_of(name: str) -> list[str]:
    """Each run of a folder's levels. An entry that spells one of them hides the folder."""
    return [ending for each in lineage(name) for ending in _endings(each)]


def redact(cause: str, hidden: Sequence[str]) -> str:
    """Return an error's cause, or a stand-in if it mentions one of these names or patterns."""
    if not (cause and hidden):
        return cause
    # Paths and servers spell the levels above in ways of their own.
    words = {comparable(name).strip("/*?").rpartition("/")[2].strip("*?") for name in hidden}
    text = comparable(cause)
    for word in words - {""}:
        if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text):
            return _WITHHELD
        if not word.isascii() and _MODIFIED_UTF7.search(cause):
            return _WITHHELD
    return cause


@lru_cache(maxsize=64)
def near_misses(
    patterns: tuple[str, ...], folders: tuple[Folder, ...], elsewhere: frozenset[str] = frozenset()
) -> dict[str, str]:
    """Map each entry that hides nothing, but resembles a folder, to that folder's name.

    The entries in `elsewhere` hide a folder of another account, so they are not mistyped.
    """
    found: dict[str, str] = {}
    if not patterns:
        return found
    hidden = hidden_names(patterns, folders)
    visible = [folder for folder in folders if folder.name not in hidden]
    for pattern in patterns:
        if hidden_names((pattern,), folders):
            continue
        # Several names may have been written as one.
        pieces = dict.fromkeys((pattern, *re.split("[,;|]", pattern)))
        is_meant = _is_respelled if pattern in elsewhere else _resembles
        for folder in visible:
            if any(is_meant(piece, folder) for piece in pieces if plain(piece)):
                found[pattern] = folder.name
                break
    return found


def _is_respelled(written: str, folder: Folder) -> bool:
    """Whether the entry is the name but for accents, punctuation or a plural, or names its role."""
    entry, spans = plain(written), spans_of(folder.name)
    if is_glob(entry):
        if folders_named(entry, [Folder(span) for span in spans]):
            return True
        spans = [span for span in spans if span != entry.strip("/*?")]
    elif folder.role:
        leaf = _letters(entry.rpartition("/")[2])
        if folder.role == (role_named(leaf) or _OTHER_ROLE_NAMES.get(leaf)):
            return True
    return bool(_stem(entry)) and _stem(entry) in map(_stem, spans)


def _stem(name: str) -> str:
    """Drop what varies in spelling: Büro is also written Buero, and Tax as Taxes."""
    return re.sub(r"(?<=[aou])e|e?s?$", "", _letters(name))


def _resembles(written: str, folder: Folder) -> bool:
    entry, spans = plain(written), spans_of(folder.name)
    if is_glob(entry):
        if folders_named(entry, [Folder(span) for span in spans]):
            return True
        # Spelled rightly, it is meant for folders that are yet to be made.
        stem = _letters(entry)
        return any(stem != _letters(span) and _is_typo(stem, _letters(span)) for span in spans)
    letters, name = _letters(entry), plain(folder.name)
    if _is_respelled(written, folder) or any(_is_typo(letters, _letters(span)) for span in spans):
        return True
    leaf = _letters(entry.rpartition("/")[2])
    if folder.role and len(leaf) > 3 and _is_typo(leaf, folder.role.value):
        return True
    if re.sub(r"\d", "", entry) == re.sub(r"\d", "", name):
        return False  # next year's folder
    # It was moved, or its name has gained or lost a word.
    last = folder.name.rpartition("/")[2]
    levels = filter(None, folder.name.split("/"))  # those above may not be listed themselves
    above = set(plain(written).split("/")[:-1])
    return _is_typo(leaf, _letters(plain(last))) or any(
        _shares_words(written, level) for level in levels if plain(level) not in above
    )


def _shares_words(written: str, last: str) -> bool:
    """Whether the entry's last level has all the words of the folder's, or the reverse."""
    leaves = [plain(re.split(r"[/\\]", written.strip("/\\ "))[-1])]
    if "." not in last:  # or else one.org would resemble other.org
        leaves.append(plain(written).rpartition("/")[2])
    words = _words(plain(last))
    return any(each <= words or words <= each for each in map(_words, leaves))


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name)) or {name}


@lru_cache(maxsize=16_384)
def _letters(name: str) -> str:
    """Return the name without accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.replace("ı", "i"))))


def _is_typo(written: str, name: str) -> bool:
    """Whether they differ by one letter at most, or two in a long name. Numbers must agree."""
    if not (written and name) or abs(len(written) - len(name)) > 2:
        return False
    if written == name:
        return True
    if re.sub(r"\D", "", written) != re.sub(r"\D", "", name):
        return False
    if max(len(written), len(name)) <= 3:  # HR is no typo for PR
        return set(written) == set(name)
    return is_within_edits(2 if len(name) >= 8 else 1, written, name)
