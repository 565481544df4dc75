"""Parses a query's text into a tree, deciding what is syntax and what only looks like it.

all   = any { [AND] any }
any   = unary { OR unary }          OR binds tighter than AND, as in Gmail
unary = ("-" | NOT) unary | "(" all ")" | value
"""

import re
from collections import deque
from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import TypeAlias

from postroom.model.errors import InvalidArgument, LimitExceeded
from postroom.model.patterns import lazy_compile
from postroom.model.query import And, Not, Or, Query
from postroom.query.fields import (
    SEARCH_FIELDS,
    Value,
    find_field,
    make_term,
    only_in_searches,
    resembles_a_field,
    unknown_field,
)

MAX_CHARACTERS = 4000
MAX_DEPTH = 20
MAX_TERMS = 200


class Symbol(StrEnum):
    OPEN = "("
    CLOSE = ")"
    OR = "OR"
    AND = "AND"
    NOT = "NOT"


Token: TypeAlias = Symbol | Value

_OPERATORS = (Symbol.OR, Symbol.AND, Symbol.NOT)
_QUOTES = '"“”„‟＂'
# Neither SQLite nor a terminal should get control characters or lone surrogates.
_UNPRINTABLE = lazy_compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
_SPACE = lazy_compile(r"\s*")
_MINUS = lazy_compile(r"-(?=[^\s)-])")
_NAME = lazy_compile(r"([A-Za-z][A-Za-z_-]*|(?i:rfc822msgid))[:：]")
_STRAIGHT_PHRASE = lazy_compile(r'"((?:\\"|[^"])*)"(\**)')
_ANY_PHRASE = lazy_compile(rf"[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}](\**)")
_URL = lazy_compile(r"<?(?:[a-z][a-z0-9+.-]*://|www\.)", re.IGNORECASE)
_SMILEY = lazy_compile(r"[:;]-?[()](?=[\s)]|$)")
_HEBREW_ABBREVIATION = lazy_compile('[\u05d0-\u05ea]"[\u05d0-\u05ea]')
# fmt: off
_REPLY_PREFIXES = {
    "re", "fw", "fwd", "aw", "wg", "sv", "vs", "vb", "tr", "rv", "res", "enc", "antw", "odp",
    "rif", "ref", "ps", "fyi",
}
_SCHEMES = {
    "mailto", "tel", "sms", "sip", "urn", "doi", "arxiv", "isbn", "cid", "mid", "data", "geo",
    "news", "xmpp", "magnet", "http", "https",
}
# fmt: on
TEXT_PREFIXES = {*_REPLY_PREFIXES, *_SCHEMES, "localhost"}  # never meant as fields


def tokenize(text: str) -> list[Token]:
    """Return tokens with balanced parentheses, in which each value carries its field.

    Raises:
        InvalidArgument: an unknown field, one without a value, or unbalanced punctuation.
    """
    return _Lexer(_UNPRINTABLE.sub(" ", text)).read_all()


class _Lexer:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0
        self.tokens: list[Token] = []
        self.open_groups: list[str | None] = []  # the field of each, as in `from:(a OR b)`

    def read_all(self) -> list[Token]:
        self._take(_SPACE)
        while self.at < len(self.text):
            self._read_token()
            self._take(_SPACE)
        if self.open_groups:
            raise _unbalanced("a ( that is never closed")
        return self.tokens

    def _read_token(self) -> None:
        inherited = self.open_groups[-1] if self.open_groups else None
        if self._take(_MINUS):
            self.tokens.append(Symbol.NOT)
        elif self.text[self.at] == ")":
            if not self.open_groups:
                raise _unbalanced("a ) that was never opened")
            self.open_groups.pop()
            self.at += 1
            self.tokens.append(Symbol.CLOSE)
        else:
            named = self._read_field()
            self._read_operand(named or inherited, after_colon=named is not None)

    def _read_field(self) -> str | None:
        name = _NAME.match(self.text, self.at)
        if not name:
            return None
        following = self.text[name.end() :]
        field = find_field(name[1])
        if following.startswith(("//", ":")):
            return None
        if field == "uid" and not following[:1].strip():
            return None  # as on an invoice: "UID: ATU12345678"
        if field == "gmraw" and following.lstrip().startswith("("):
            raise InvalidArgument(
                f"{name[1]}: takes Gmail's query in double quotes, not in parentheses.",
                hint='Write gmraw:"category:promotions OR has:drive", with \\" for a quote inside.',
            )
        if field is None:
            if name[0].endswith(":") and _was_meant_as_field(name[1], following):
                raise unknown_field(name[1])
            return None
        self.at = name.end()
        self._take(_SPACE)
        if not following.strip() or self.text[self.at] == ")" or _starts_anew(following):
            raise InvalidArgument(
                f"{name[1]}: needs a value.",
                hint=f'Put one after the colon, or search for the word with "{name[1]}".',
            )
        return field

    def _read_operand(self, field: str | None, *, after_colon: bool) -> None:
        if self.text[self.at] == "(":
            self.at += 1
            self.open_groups.append(field)
            self.tokens.append(Symbol.OPEN)
        elif self.text[self.at] in _QUOTES:
            self.tokens.append(self._read_phrase(field))
        else:
            self.tokens.append(self._read_word(field, after_colon))

    def _read_phrase(self, field: str | None) -> Value:
        phrase = self._take(_STRAIGHT_PHRASE) or self._take(_ANY_PHRASE)
        if not phrase:
            raise InvalidArgument(
                f"The query has a quotation mark, at character {self.at + 1}, without a partner.",
                hint='Put one on each side of a phrase: "lease renewal".',
            )
        return Value(field, phrase[1].replace('\\"', '"'), quoted=True, stars=phrase[2])

    def _read_word(self, field: str | None, after_colon: bool) -> Token:
        start = self.at
        is_url = bool(_URL.match(self.text, start))
        if not self._take(_SMILEY):
            self._pass_word(is_url)
        word = self.text[start : self.at]
        if word in _OPERATORS and not after_colon:
            return Symbol(word)
        if field == "header" and word.endswith(("=", ":")) and self._is_at_quote():
            phrase = self._read_phrase(field)
            return replace(phrase, text=word + phrase.text)
        stem = word if is_url else word.rstrip("*") or word
        return Value(field, stem, stars=word[len(stem) :])

    def _pass_word(self, is_url: bool) -> None:
        """Advance past a word. It keeps parentheses that pair up inside it, as in `file(1).pdf`."""
        start = self.at
        unclosed: list[int] = []
        while self.at < len(self.text) and not self.text[self.at].isspace():
            char = self.text[self.at]
            if char in _QUOTES and not self._quote_is_text():
                break
            if char == "(" and self.text[start : self.at] in _OPERATORS:
                break
            if not self.open_groups and not unclosed and self._take(_SMILEY):
                continue
            if char == "(":
                unclosed.append(self.at)
            elif char == ")" and unclosed:
                unclosed.pop()
            elif char == ")" and (self.open_groups or not is_url):
                break
            self.at += 1
        if unclosed and not is_url:
            self.at = unclosed[0]

    def _is_at_quote(self) -> bool:
        return self.text.startswith(tuple(_QUOTES), self.at)

    def _quote_is_text(self) -> bool:
        inches = self.text[self.at - 1].isdigit()
        return inches or bool(_HEBREW_ABBREVIATION.match(self.text, self.at - 1))

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.at)
        if match:
            self.at = match.end()
        return match


def _was_meant_as_field(name: str, following: str) -> bool:
    if len(name) == 1 or name.lower() in _REPLY_PREFIXES | _SCHEMES:
        return False
    if not following or following[0].isspace() or following[0] in ")\\/" or following == "(":
        return False
    # `localhost:8080` and `ticket:4711` are text, but `befor:2026` is a slip.
    return resembles_a_field(name) if following[0].isdigit() else True


def _starts_anew(following: str) -> bool:
    """Whether a space and then an operator or another field come where a value should."""
    if not following[0].isspace():
        return False
    word = following.split(maxsplit=1)[0]
    name = _NAME.match(word.removeprefix("-"))
    return word in _OPERATORS or bool(name and find_field(name[1]))


def _unbalanced(what: str) -> InvalidArgument:
    return InvalidArgument(
        f"The query has unbalanced parentheses: {what}.",
        hint="Add its partner, or put the text in double quotes.",
    )


Clause = tuple[Token, ...]

_EVERYTHING = ("", "*", '""')
_PLAIN = lazy_compile(r"\w[\w.@+/-]*|@[\w.-]+|\*+\w\S*")


def parse_query(text: str, now: datetime | None = None, *, allowed: Container[str] = ()) -> Query:
    """Read a query. Relative dates count from `now`, and days are those of the local zone.

    `allowed` are those of SEARCH_FIELDS that it may have. Without any, it is fit for a rule.

    Raises:
        InvalidArgument: it has no clear meaning; the hint says how to write it.
        LimitExceeded: it is too long or too deeply nested.
        Unsupported: it has a field that is not allowed.
    """
    _check_limit(len(text), MAX_CHARACTERS, "characters")
    if text.strip() in _EVERYTHING:
        return And(())
    tokens = [_checked(token, allowed) for token in tokenize(text)]
    if not tokens:
        return And(())
    _check_limit(sum(isinstance(token, Value) for token in tokens), MAX_TERMS, "terms")
    return _Parser(_resolve_unseen(tokens), now or datetime.now(UTC)).read_all(depth=0)


def _checked(token: Token, allowed: Container[str]) -> Token:
    if not isinstance(token, Value) or token.field not in SEARCH_FIELDS or token.field in allowed:
        return token
    # Stored queries may have `uid:5` as text. New ones are refused by `refuse_foreign_fields`.
    if token.field == "uid" and token.text[:1].isdigit() and not token.quoted:
        return Value(None, f"uid:{token.text}", stars=token.stars)
    raise only_in_searches(token.field)


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitExceeded(
            f"The query has more than {limit:,} {what}.", hint="Split it into smaller searches."
        )


def _resolve_unseen(tokens: list[Token]) -> list[Token]:
    """`unseen` is IMAP's word for unread, unless it is one of several words to search for."""
    bare = [token for token in tokens if isinstance(token, Value) and token.field is None]
    if any(word.text.lower() != "unseen" or word.quoted or word.stars for word in bare):
        return tokens
    return [Value("is", "unread") if token in bare else token for token in tokens]


class _Parser:
    def __init__(self, tokens: list[Token], now: datetime) -> None:
        self._tokens = deque(tokens)
        self._now = now

    def read_all(self, depth: int) -> Query:
        _check_limit(depth, MAX_DEPTH, "levels of parentheses")
        terms = [self._read_any(depth)]
        while self._tokens and not self._take(Symbol.CLOSE):
            self._take(Symbol.AND)
            terms.append(self._read_any(depth))
        return terms[0] if len(terms) == 1 else And(tuple(terms))

    def _read_any(self, depth: int) -> Query:
        terms = [self._read_unary(depth)]
        while self._take(Symbol.OR):
            terms.append(self._read_unary(depth))
        return terms[0] if len(terms) == 1 else Or(tuple(terms))

    def _read_unary(self, depth: int) -> Query:
        negated = False
        while self._take(Symbol.NOT):
            negated = not negated
        term = self.read_all(depth + 1) if self._take(Symbol.OPEN) else self._read_value()
        if not negated:
            return term
        return term.term if isinstance(term, Not) else Not(term)

    def _read_value(self) -> Query:
        token = self._tokens.popleft() if self._tokens else None
        if isinstance(token, Value):
            return make_term(token, self._now)
        raise InvalidArgument(
            f"The query lacks a term {f'before {token}' if token else 'at its end'}.",
            hint="OR and AND need a term on each side; NOT and parentheses need one too. "
            'To search for such a word, quote it: "OR".',
        )

    def _take(self, symbol: Symbol) -> bool:
        found = bool(self._tokens) and self._tokens[0] is symbol
        if found:
            self._tokens.popleft()
        return found


def clauses(text: str) -> list[Clause]:
    """Split a query at its top-level ANDs, written or implied."""
    found: list[Clause] = []
    depth, continues = 0, False
    for token in tokenize(text):
        if token is Symbol.AND and not depth:
            continue
        if found and (depth or continues or token is Symbol.OR):
            found[-1] += (token,)
        else:
            found.append((token,))
        depth += (token is Symbol.OPEN) - (token is Symbol.CLOSE)
        continues = token in (Symbol.OR, Symbol.NOT)
    return found


def written(parts: Sequence[Clause]) -> str:
    """Write clauses back as query text."""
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
