"""Keys for the records of files, where a UID may be missing or shared.

Such a record is known by its content, never by its place, so that a key cannot come to mean
another one. Its first change writes the key into it.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence

from postroom.sources.agenda_files.formats import Item


def content_key(item: Item) -> str:
    return hashlib.sha256(item.content.encode(errors="replace")).hexdigest()[:32]


def keys_of(items: Sequence[Item]) -> list[str]:
    names = [item.mark or item.uid for item in items]
    holders = Counter(names)
    keys = [
        name if name and holders[name] == 1 else content_key(item)
        for name, item in zip(names, items, strict=True)
    ]
    copies, seen = Counter(keys), Counter[str]()
    for index, key in enumerate(keys):
        if copies[key] > 1:
            seen[key] += 1
            keys[index] = f"{key}-{seen[key]}-of-{copies[key]}"
    return keys
