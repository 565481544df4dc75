"""Which folders `hidden_folders` covers."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

from postroom.model.folder_names import comparable, folders_named
from postroom.model.mailbox import Folder, Role

_WITHHELD = "the cause is not shown, since it names a folder"
_MODIFIED_UTF7 = re.compile(r"&[A-Za-z0-9+,]{3,}-")


def is_hidden(name: str, patterns: Sequence[str], folders: Iterable[Folder]) -> bool:
    """Whether or not a folder of this name is among `folders`."""
    roles = {comparable(folder.name): folder.role for folder in folders if folder.role}
    return _is_covered(name, patterns, roles)


@lru_cache(maxsize=64)
def hidden_names(patterns: tuple[str, ...], folders: tuple[Folder, ...]) -> frozenset[str]:
    roles = {comparable(folder.name): folder.role for folder in folders if folder.role}
    return frozenset(f.name for f in folders if _is_covered(f.name, patterns, roles))


def _is_covered(name: str, patterns: Sequence[str], roles: dict[str, Role]) -> bool:
    # Each is judged alone, so that making a better match for a pattern uncovers nothing.
    lineage = accumulate(name.strip("/").split("/"), lambda parent, part: f"{parent}/{part}")
    return any(
        folders_named(pattern, [Folder(each, roles.get(comparable(each)))])
        for each in lineage
        for pattern in patterns
    )


def discreet(cause: str, hidden: Sequence[str]) -> str:
    """A server's or program's complaint, unless it mentions one of these names or patterns."""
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
