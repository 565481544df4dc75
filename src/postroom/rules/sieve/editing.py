"""Edits to a script. Each replaces the few spans that it concerns, and no other byte."""

from collections.abc import Collection

from postroom.model.errors import Unsupported
from postroom.model.rules import Actions, Rule, Vocabulary
from postroom.rules.sieve.actions import GROUPS, commands_for, group_of
from postroom.rules.sieve.expressing import expressed
from postroom.rules.sieve.layout import BRANCHES, Layout, Piece, layout_of, line_end, line_start
from postroom.rules.sieve.syntax import one_line, quoted


class Editor:
    def __init__(self, text: str, vocabulary: Vocabulary, extensions: Collection[str]) -> None:
        self._text, self._vocabulary, self._extensions = text, vocabulary, extensions
        self._splices: list[tuple[int, int, str]] = []
        self._needed: set[str] = set()
        self.newline = "\n" if "\n" in text and "\r\n" not in text else "\r\n"

    def add(self, rule: Rule) -> None:
        assert rule.condition is not None
        test = expressed(rule.condition, self._require)
        opening = [_name_line(rule.name), f"if {'false # ' * (not rule.enabled)}{test}", "{"]
        body = [line for group in GROUPS for line in self._commands(group, rule.actions)]
        self.insert(len(self._text), self._lines([*opening, *body, "}"]))

    def remove(self, pieces: list[Piece], index: int) -> None:
        self.replace(*pieces[index].span, "")
        for following in pieces[index + 1 : index + 2]:
            if len(following.earlier) == 1:  # it now begins its chain
                word, start = following.command.name, following.command.start
                self.replace(start, start + len(word), "if" if word == "elsif" else "if true")

    def change(self, piece: Piece, old: Rule, new: Rule) -> None:
        command = piece.command
        if new.name != old.name and piece.name_span:
            self.replace(*piece.name_span, one_line(new.name))
        elif new.name != old.name:
            self.insert(piece.span[0], self._lines([_name_line(new.name)]))
        test = piece.test_text
        if new.condition is not None and not new.wording:
            test = expressed(new.condition, self._require)
        is_bare = command.name not in BRANCHES
        if is_bare and (test, new.enabled, new.actions) != ("true", True, old.actions):
            opening = f"if {_switched(test, new.enabled)} {{{self.newline}"
            text = self._text
            wrapped = text[: command.start] + opening + text[command.start : command.end]
            wrapped += self.newline + "}" + text[command.end :]
            # Named spans lie before the command, so they hold in the new text too.
            self._text = wrapped
            piece = next(p for p in layout_of(wrapped).pieces if p.command.start == command.start)
        elif (test, new.enabled) != (piece.test_text, piece.enabled):
            self._change_test(piece, test, new.enabled)
        if new.actions != old.actions:
            self._change_actions(piece, old, new.actions)

    def insert(self, position: int, lines: str) -> None:
        starts_line = self._text[:position][-1:] in ("", "\n", "\ufeff")
        self.replace(position, position, self.newline * (not starts_line) + lines)

    def replace(self, start: int, end: int, text: str) -> None:
        self._splices.append((start, end, text))

    def result(self, layout: Layout | None = None) -> str:
        if layout and (missing := sorted(self._needed - layout.required)):
            self.insert(layout.head_end, self._lines([f"require {quoted(*missing)};"]))
            self._splices.insert(0, self._splices.pop())
        parts, done = [], 0
        for start, end, text in sorted(self._splices, key=lambda splice: splice[:2]):
            parts += [self._text[done:start], text]
            done = max(done, end)
        return "".join(parts) + self._text[done:]

    def _change_test(self, piece: Piece, test: str, enabled: bool) -> None:
        start, end = piece.test_span
        if piece.test is None:
            start = piece.command.start
            self.replace(start, start + len("else"), f"elsif {_switched(test, enabled)}")
        elif not enabled and "\n" not in test and self._text.startswith(("\n", "\r\n"), end):
            self.replace(start, end, f"false # {test}")  # which Roundcube shows as disabled
        else:
            self.replace(start, end, _switched(test, enabled))

    def _change_actions(self, piece: Piece, old: Rule, new: Actions) -> None:
        changed = [
            group
            for group, fields in GROUPS.items()
            if any(getattr(old.actions, name) != getattr(new, name) for name in fields)
        ]
        if bool(old.actions.move_to) != bool(new.move_to) and "stop" not in changed:
            changed.append("stop")
        if "filing" in changed and new.forward_to and "forwards" not in changed:
            changed.insert(changed.index("filing"), "forwards")  # so that it keeps a copy
        changed.sort(key=list(GROUPS).index)
        for command in piece.body:
            # Writing these anew would lose what `Actions` does not hold.
            is_rich = command.name == "notify" or command.tags - {":copy", ":create"}
            is_lost = is_rich and (group_of(command) in changed or ":flags" in command.tags)
            if command.opening or (is_lost and command.name != "vacation"):
                raise Unsupported(
                    f"postroom cannot change the actions of a rule with this “{command.name}”.",
                    hint="The owner can change it in another program.",
                )
        order, text = list(GROUPS), self._text
        for group in changed:
            later = [c for c in piece.body if order.index(group_of(c)) >= order.index(group)]
            position = later[0].start if later else piece.command.end - 1
            if lines := self._commands(group, new):
                self.insert(line_start(text, position), self._lines(lines))
        for command in piece.body:
            if group_of(command) in changed:
                self.replace(line_start(text, command.start), line_end(text, command.end), "")

    def _commands(self, group: str, actions: Actions) -> list[str]:
        return [f"\t{c}" for c in commands_for(group, actions, self._vocabulary, self._require)]

    def _lines(self, lines: list[str]) -> str:
        return "".join(line + self.newline for line in lines)

    def _require(self, extension: str, purpose: str) -> None:
        if extension not in self._extensions:
            raise Unsupported(
                f"This server's Sieve cannot express {purpose[:300]}:"
                f" it lacks the extension “{extension}”."
            )
        self._needed.add(extension)


def _name_line(name: str) -> str:
    return f"# rule:[{one_line(name)}]"


def _switched(test: str, enabled: bool) -> str:
    return test if enabled else f"allof (false, {test})"
