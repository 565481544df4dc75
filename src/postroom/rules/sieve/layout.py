"""Where a script's rules stand: each branch of an `if`, and each command outside one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from postroom.model.errors import Unsupported
from postroom.rules.sieve.syntax import Node, parse, parse_test

BRANCHES = ("if", "elsif", "else")
_MOST_BRANCHES = 500  # the condition of each holds all before it
_COMMENT = re.compile(r"/\*.*?\*/|#[^\n]*", re.DOTALL)
_NAME = re.compile(r"#[ \t]*rule:\[(.*)\]\s*")  # Roundcube's
_REST_OF_LINE = re.compile(r"[ \t]*(?:#(?![ \t]*rule:\[)[^\n]*)?(?:\r?\n|\Z)")
_SWITCHED_OFF = re.compile(r"[ \t]*#[ \t]*([^\r\n]*)")  # Roundcube's `if false # the test`

Span = tuple[int, int]


class Piece(NamedTuple):
    command: Node
    name: str
    name_span: Span | None
    span: Span  # with its name, and the rest of its last line
    test: Node | None  # what it tests when it is enabled
    test_text: str
    test_span: Span  # with whatever disables it
    enabled: bool
    earlier: Sequence["Piece"]  # the branches before it in its chain

    @property
    def body(self) -> Sequence[Node]:
        return self.command.block if self.command.name in BRANCHES else [self.command]


class Layout(NamedTuple):
    required: set[str]
    head_end: int  # where another `require` can go
    pieces: list[Piece]


def layout_of(text: str) -> Layout:
    """Raises: Unsupported."""
    required: set[str] = set()
    pieces: list[Piece] = []
    head_end = done = int(text.startswith("\ufeff"))
    for command in parse(text):
        end = line_end(text, command.end)
        if command.name == "require":
            required.update(*command.strings)
            head_end = end
        else:
            goes_on = command.name in BRANCHES[1:] and pieces
            earlier = [*pieces[-1].earlier, pieces[-1]] if goes_on else []
            if len(earlier) >= _MOST_BRANCHES:
                raise Unsupported(
                    f"The Sieve script has a chain of more than {_MOST_BRANCHES} branches.",
                    hint="The owner can split it in another program.",
                )
            name, name_span, start = _name(text, done, command.start)
            span = line_start(text, start), end
            pieces.append(Piece(command, name, name_span, span, *_test(text, command), earlier))
        done = end
    return Layout(required, head_end, pieces)


def line_end(text: str, position: int) -> int:
    """Past the line's end, unless a command comes first."""
    rest = _REST_OF_LINE.match(text, position)
    return rest.end() if rest else position


def line_start(text: str, position: int) -> int:
    """Before the indentation, if nothing else precedes it in its line."""
    start = text.rfind("\n", 0, position) + 1
    return position if text[start:position].strip(" \t") else start


def _name(text: str, start: int, end: int) -> tuple[str, Span | None, int]:
    for comment in reversed(list(_COMMENT.finditer(text, start, end))):
        if named := _NAME.fullmatch(text, *comment.span()):
            return named[1], named.span(1), comment.start()
    return "", None, end


def _test(text: str, command: Node) -> tuple[Node | None, str, Span, bool]:
    if command.name not in BRANCHES or not command.tests:
        return None, "true", (0, 0), True
    test = command.tests[0]
    span = test.start, test.end
    if test.name == "false":
        if comment := _SWITCHED_OFF.match(text, test.end):
            with suppress(Unsupported):
                hidden = parse_test(comment[1])
                words = comment[1][hidden.start : hidden.end]
                return hidden, words, (test.start, comment.start(1) + hidden.end), False
        return test, "false", span, False
    is_off = test.name == "allof" and len(test.tests) == 2 and test.tests[0].name == "false"
    test = test.tests[1] if is_off else test
    return test, text[test.start : test.end], span, not is_off
