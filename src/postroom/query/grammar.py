"""The grammar of a query.

all   = any { [AND] any }
any   = unary { OR unary }          OR binds tighter than AND, as in Gmail
unary = ("-" | NOT) unary | "(" all ")" | value
"""

from collections import deque
from datetime import datetime

from postroom.model.errors import InvalidArgument
from postroom.model.query import And, Not, Or, Query
from postroom.query.fields import Value, make_term
from postroom.query.lexer import Symbol, Token, tokenize
from postroom.query.limits import MAX_DEPTH, MAX_TERMS, check_limit


def read_query(text: str, now: datetime) -> Query:
    tokens = tokenize(text)
    if not tokens:
        return And(())
    check_limit(sum(isinstance(token, Value) for token in tokens), MAX_TERMS, "terms")
    return _Parser(_resolve_unseen(tokens), now).read_all(depth=0)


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
        check_limit(depth, MAX_DEPTH, "levels of parentheses")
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
