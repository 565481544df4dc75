"""The syntax of a condition: `AND (subject,contains,x) AND (...)`, or `ALL`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from postroom.model.errors import Unsupported

_TERM = re.compile(r'([^(]*+)\(((?:\\"|"(?:\\"|[^"])*+"|[^")])*+)\)')
_EVERYTHING = "ALL"
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


class SearchTerm(NamedTuple):
    attribute: str  # in quotes for a header that Thunderbird has no name for
    operator: str = ""
    value: str = ""
    is_or: bool = False  # how it joins all that comes before it

    @property
    def matches_all(self) -> bool:
        return self.attribute == _EVERYTHING.lower() and not self.operator

    def __str__(self) -> str:
        words = " ".join(filter(None, (self.attribute.strip('"'), self.operator, self.value)))
        return "all mail" if self.matches_all else words


def read_terms(text: str) -> list[SearchTerm]:
    """Raises: Unsupported."""
    text = text.strip()
    if text == _EVERYTHING:
        return [SearchTerm(_EVERYTHING.lower())]
    found, at = [], 0
    while term := _TERM.match(text, at):
        attribute, _, rest = term[2].replace('\\"', '"').partition(",")
        operator, _, value = rest.partition(",")
        value = value.lstrip()
        if value.startswith('"'):
            value = value[1:].removesuffix('"')
        is_or = "O" in term[1]
        found.append(SearchTerm(attribute.strip().lower(), operator.strip().lower(), value, is_or))
        at = term.end()
    if at < len(text) or not found:
        raise Unsupported("its condition cannot be read" if text else "it has no condition")
    return found


def in_words(terms: Sequence[SearchTerm]) -> str:
    joined = (f" {'OR' if term.is_or else 'AND'} {term}" for term in terms[1:])
    return str(terms[0]) + "".join(joined)


def write_terms(terms: Sequence[SearchTerm]) -> str:
    """As Thunderbird itself would. Raises Unsupported for text that it would misread."""
    return " ".join(map(_written, terms)) or _EVERYTHING


def storable(text: str) -> str:
    """Thunderbird escapes quotation marks with a backslash, and the backslash with nothing."""
    if "\\" in text or re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029]", text):
        raise Unsupported(
            f"Thunderbird cannot store {text[:100]!r}: it has a backslash or a control character.",
            hint="Leave that character out.",
        )
    return text


def _written(term: SearchTerm) -> str:
    value = storable(term.value).replace('"', '\\"')
    if ")" in value or term.value.startswith((" ", '"')):
        value = f'"{value}"'
    return f"{'OR' if term.is_or else 'AND'} ({term.attribute},{term.operator},{value})"
