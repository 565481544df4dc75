"""What a list of rules comes to, for each message."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from postroom.model.rules import Rule, Target


@dataclass
class Outcome:
    move_to: Target | None = None
    copy_to: list[Target] = field(default_factory=list)
    read: bool | None = None
    flagged: bool = False
    tags: set[str] = field(default_factory=set)


def outcomes(
    entrants: Sequence[tuple[Rule, bool, Iterable[int]]],
) -> tuple[dict[int, Outcome], list[int]]:
    """From each rule, whether it acts, and the messages that meet its condition.

    Gives what becomes of each message, and how many each rule acted on.
    """
    decided: dict[int, Outcome] = {}
    finished: set[int] = set()
    counts = []
    for rule, acts, hits in entrants:
        reached = [message for message in hits if message not in finished]
        counts.append(len(reached) * acts)
        actions = rule.actions
        for message in reached if acts else ():
            outcome = decided.setdefault(message, Outcome())
            outcome.move_to = outcome.move_to or actions.move_to
            outcome.copy_to += [each for each in actions.copy_to if each not in outcome.copy_to]
            outcome.read = outcome.read if actions.read is None else actions.read
            outcome.flagged |= actions.flagged
            outcome.tags.update(actions.add_tags)
        if rule.is_final:
            finished.update(reached)
    return decided, counts
