"""A typed query as the clauses that must all hold, each of which can be typed again."""

import re
from collections.abc import Sequence

from postroom.query.fields import Value
from postroom.query.lexer import Symbol, Token, tokenize

Clause = tuple[Token, ...]

_PLAIN = re.compile(r"\w[\w.@+/-]*|@[\w.-]+")


def clauses(text: str) -> list[Clause]:
    found: list[Clause] = []
    depth, goes_on = 0, False
    for token in tokenize(text):
        if token is Symbol.AND and not depth:
            continue
        if found and (depth or goes_on or token is Symbol.OR):
            found[-1] += (token,)
        else:
            found.append((token,))
        depth += (token is Symbol.OPEN) - (token is Symbol.CLOSE)
        goes_on = token in (Symbol.OR, Symbol.NOT)
    return found


def written(parts: Sequence[Clause]) -> str:
    text = ""
    for token in (token for clause in parts for token in clause):
        if isinstance(token, Value):
            text += _value(token) + " "
        elif token is Symbol.CLOSE:
            text = text.rstrip() + ") "
        elif token is Symbol.NOT:
            text = text[:-1] if text.endswith("-") else text + "-"
        else:
            text += "(" if token is Symbol.OPEN else f"{token} "
    return text.rstrip()


def _value(value: Value) -> str:
    text = value.text
    if value.quoted or not _PLAIN.fullmatch(text) or text in tuple(Symbol):
        text = '"' + text.replace('"', '\\"') + '"'
    return (f"{value.field}:" if value.field else "") + text + value.stars
