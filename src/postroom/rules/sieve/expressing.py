"""A condition as a Sieve test, on one line."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from postroom.model.query import Aged, And, Compared, Dated, How, Not, Or, Query, Sized
from postroom.rules.conditions import ADDRESS_PARTS
from postroom.rules.sieve.meaning import MOMENT
from postroom.rules.sieve.syntax import quoted
from postroom.rules.spelling import cannot_express, spelled

# Takes an extension and what it is needed for. Raises Unsupported if the server lacks it.
Require = Callable[[str, str], None]

_PATTERNS = {How.BEGINS: ("{}*",), How.ENDS: ("*{}",), How.DOMAIN: ("{}", "*.{}")}
_HINT = (
    "It has from:, to:, cc:, bcc:, subject:, body:, list:, header:, sizes and fixed dates,"
    " with OR, - and brackets."
)


def expressed(query: Query, require: Require) -> str:
    """Raises: Unsupported."""
    match query:
        case And(terms):
            return _joined("allof", [expressed(each, require) for each in terms]) or "true"
        case Or(terms):
            return _joined("anyof", [expressed(each, require) for each in terms]) or "not true"
        case Not(And() | Or() | Not() | Compared() | Sized() | Dated() as term):
            return f"not {expressed(term, require)}"
        case Compared():
            return _comparison(query, require)
        case Sized(above, below):
            sizes = (("over", above), ("under", below))
            tests = [f"size :{how} {max(size, 0)}" for how, size in sizes if size is not None]
            return _joined("allof", tests)
        case Dated(start, end) if not isinstance(query, Aged):
            require("date", spelled(query))
            require("relational", spelled(query))
            bounds = (("ge", start), ("lt", end))
            return _joined("allof", [_date(how, at) for how, at in bounds if at is not None])
    raise cannot_express("Sieve", query, _HINT)


def _joined(word: str, tests: list[str]) -> str:
    return f"{word} ({', '.join(tests)})" if len(tests) > 1 else "".join(tests)


def _date(how: str, at: int) -> str:
    moment = datetime.fromtimestamp(at, UTC).strftime(MOMENT)
    return f'date :zone "+0000" :value "{how}" "date" "iso8601" "{moment}"'


def _comparison(term: Compared, require: Require) -> str:
    keys, how = _in_each_case(term.text), ":contains" if term.how == How.CONTAINS else ":is"
    if term.how in _PATTERNS:
        plain = [re.sub(r"[*?\\]", r"\\\g<0>", key) for key in keys]
        keys, how = [form.format(key) for key in plain for form in _PATTERNS[term.how]], ":matches"
    if term.part == "body":
        require("body", spelled(term))
        return f"body :text {how} {quoted(*keys)}"
    is_address = term.part in ADDRESS_PARTS and term.how != How.CONTAINS
    test = "address :domain" if term.how == How.DOMAIN else "address" if is_address else "header"
    return f"{test} {how} {quoted(term.part)} {quoted(*keys)}"


def _in_each_case(text: str) -> list[str]:
    """Sieve ignores the case of ASCII letters only (RFC 5228 2.7.3)."""
    forms: dict[bytes, str] = {}
    for form in (text, text.lower(), text.upper(), text.capitalize(), text.title()):
        if form.lower() == text.lower():
            forms.setdefault(form.encode(errors="replace").lower(), form)
    return list(forms.values())
