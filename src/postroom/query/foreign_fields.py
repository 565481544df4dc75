"""Finds words such as `year:2024`, which the parser reads as text but which may be meant as fields.

This is apart from the parser, because stored rules and saved searches must keep their meaning.
"""

from collections.abc import Iterator

from postroom.model.patterns import lazy_compile
from postroom.query.fields import Value, is_field_elsewhere, only_in_searches, unknown_field
from postroom.query.parser import MAX_CHARACTERS, TEXT_PREFIXES, tokenize
from postroom.query.words import is_unspaced

_NAME_AND_VALUE = lazy_compile(r"([^\W\d_](?:[^\W\d]|-)*)[:：](?![:)]|//)(.+)")


def refuse_foreign_fields(text: str) -> None:
    """Raise if a query that is to be stored has a field which would then be read as text."""
    refuse_fields_of_others(text)
    tokens = tokenize(text) if len(text) <= MAX_CHARACTERS else ()
    if any(isinstance(token, Value) and token.field == "uid" for token in tokens):
        raise only_in_searches("uid")


def refuse_fields_of_others(text: str) -> None:
    """Raise InvalidArgument if the query uses a field that only other mail programs have."""
    for name, _ in field_like_words(text):
        if is_field_elsewhere(name):
            raise unknown_field(name)


def field_like_words(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the whole of each bare word like `ticket:4711`."""
    if len(text) > MAX_CHARACTERS or {":", "："}.isdisjoint(text):
        return  # the parser refuses what is too long
    for token in tokenize(text):
        if not isinstance(token, Value) or token.field or token.quoted:
            continue
        match = _NAME_AND_VALUE.fullmatch(token.text + token.stars)
        if not match or match[1].lower() in TEXT_PREFIXES or is_unspaced(match[1][-1]):
            continue
        is_path = len(match[1]) == 1 and match[2][0] in "\\/"
        if not is_path and match[2] != "(":
            yield match[1], match[0]
