"""Tokens that stand for a whole address, domain or type, so that these match exactly."""

import unicodedata
from functools import lru_cache

from postroom.model.query import Field

# A private-use character: no word of a mail or a query can start with it.
_MARK = "\ue000"
_FIELD_LETTERS = {
    Field.FROM: "f",
    Field.TO: "t",
    Field.CC: "c",
    Field.BCC: "b",
    Field.LIST: "l",
    Field.TYPE: "y",
}
# The tokenizer splits at ASCII punctuation, and at nothing above it.
_UNSPLIT = {code: 0x80 + code for code in range(0x80) if not chr(code).isalnum()}


def key(field: Field, value: str) -> str:
    value = unicodedata.normalize("NFC", value).lower()
    return _MARK + _FIELD_LETTERS[field] + value.translate(_UNSPLIT)


@lru_cache(maxsize=20_000)
def address_keys(field: Field, address: str) -> str:
    """For `a@x.example.org`: itself, `a@`, `@x.example.org` and `@example.org`."""
    local, at, domain = address.rpartition("@")
    labels = domain.split(".")[-8:]
    values = [address, local + at] if at else []
    values += ["@" + ".".join(labels[start:]) for start in range(max(1, len(labels) - 1))]
    return " ".join(key(field, value) for value in values)


def type_names(content_type: str, file_name: str) -> set[str]:
    """What `type:` may call an attachment: `image/png`, `image`, `png`, its extension."""
    _, dot, extension = file_name.rpartition(".")
    names = {content_type, *content_type.split("/"), extension if dot else ""}
    return {name.lower() for name in names if name}
