"""The dialect."""

from collections.abc import Collection

from postroom.model.errors import Unsupported
from postroom.model.query import And, Not, Query
from postroom.model.rules import Actions, Rule, Vocabulary
from postroom.rules.sieve.actions import UNKEPT, read_actions
from postroom.rules.sieve.editing import Editor
from postroom.rules.sieve.layout import Layout, Piece, layout_of
from postroom.rules.sieve.meaning import condition_of, joined


class SieveScript:
    def __init__(self, vocabulary: Vocabulary, extensions: Collection[str]) -> None:
        """`extensions` are the server's."""
        self._vocabulary, self._extensions = vocabulary, extensions

    def read(self, text: str) -> list[Rule]:
        try:
            layout = layout_of(text)
        except Unsupported as fault:
            return [Rule("", None, Actions(), problem=fault.message, is_opaque=True)]
        rules, is_over = [], False
        for piece in layout.pieces:
            rule = self._rule(text, layout, piece)
            if is_over and not rule.problem:
                rule = rule._replace(problem="an earlier rule stops all mail, so none gets here")
            is_over |= rule.enabled and rule.is_final and rule.condition == And()
            rules.append(rule)
        return rules

    def put(self, text: str, index: int, rule: Rule | None) -> str:
        layout = layout_of(text)
        editor = Editor(text, self._vocabulary, self._extensions)
        if rule is None:
            editor.remove(layout.pieces, index)
        elif index < len(layout.pieces):
            piece = layout.pieces[index]
            editor.change(piece, self._rule(text, layout, piece), rule)
        else:
            editor.add(rule)
        edited = editor.result(layout)
        if rule is not None:
            written = self.read(edited)[min(index, len(layout.pieces))].actions.other
            for action in sorted(set(written) ^ set(rule.actions.other)):
                if action != UNKEPT or action in written:
                    raise Unsupported(
                        f"postroom cannot make this change to a rule with “{action[:100]}”.",
                        hint="The owner can change it in another program.",
                    )
        return edited

    def move(self, text: str, index: int, to: int) -> str:
        pieces = layout_of(text).pieces
        others = pieces[:index] + pieces[index + 1 :]
        if any(each.earlier for each in (*pieces[index : index + 2], *others[to : to + 1])):
            raise Unsupported(
                "That would break up a chain of if, elsif and else in the Sieve script.",
                hint="Move another rule to before or after the whole chain.",
            )
        editor = Editor(text, self._vocabulary, self._extensions)
        start, end = pieces[index].span
        editor.insert(
            others[to].span[0] if to < len(others) else len(text),
            text[start:end] + editor.newline * (not text.endswith("\n", start, end)),
        )
        editor.replace(start, end, "")
        return editor.result()

    def _rule(self, text: str, layout: Layout, piece: Piece) -> Rule:
        has_variables = not layout.required.isdisjoint(("variables", "encoded-character"))
        deeds = read_actions(text, piece.body, self._vocabulary, has_variables)
        earlier = [each for each in piece.earlier if each.enabled]
        wording = " and ".join([*(f"not {each.test_text}" for each in earlier), piece.test_text])
        condition: Query | None = None
        problem = deeds.problem
        try:
            tests: list[Query] = [
                Not(condition_of(each.test, has_variables)) for each in earlier if each.test
            ]
            tests += [condition_of(piece.test, has_variables)] if piece.test else []
            condition = None if problem else joined(And, tests)
        except Unsupported as refusal:
            problem = refusal.message
        return Rule(
            piece.name,
            condition,
            deeds.actions,
            piece.enabled,
            wording,
            problem,
            is_final=deeds.stops,
            is_opaque=deeds.is_opaque,
        )
