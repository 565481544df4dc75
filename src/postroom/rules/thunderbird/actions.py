"""A filter's actions: an `action` line, and then the lines that hold its value."""

from collections.abc import Sequence
from typing import NamedTuple

from postroom.model.errors import Unsupported
from postroom.model.mailbox import Role
from postroom.model.rules import Actions, Target, Vocabulary
from postroom.rules.thunderbird.terms import storable

# Those that we keep and do not run. Any other is an add-on's, and may do anything.
_HARMLESS = (
    "Change priority",
    "Ignore thread",
    "Ignore subthread",
    "Watch thread",
    "JunkScore",
    "Label",
    "Delete from Pop3 server",
    "Leave on Pop3 server",
    "Fetch body from Pop3Server",
)
_FIELDS = {
    "Move to folder": "move_to",
    "Delete": "move_to",
    "Copy to folder": "copy_to",
    "Mark read": "read",
    "Mark unread": "read",
    "Mark flagged": "flagged",
    "AddTag": "add_tags",
    "Forward": "forward_to",
    "Reply": "reply",
    "Stop execution": "stop",
}


class Line(NamedTuple):
    key: str  # in lower case; empty if the line cannot be read
    value: str
    text: str  # as it stands in the file

    @staticmethod
    def of(key: str, value: str) -> "Line":
        escaped = value.replace('"', '\\"')
        return Line(key.lower(), value, f'{key}="{escaped}"\n')


def read_actions(lines: Sequence[Line], vocabulary: Vocabulary) -> tuple[Actions, bool]:
    """The actions, and whether one of them is unknown."""
    values: dict[str, list[str]] = {}
    for action, *rest in _grouped(lines):
        value = next((line.value for line in rest if line.key == "actionvalue"), "")
        values.setdefault(action.value, []).append(value)
    moves = [vocabulary.target_of(word) for word in values.get("Move to folder", ())]
    if "Delete" in values:
        moves.append(Target(Role.TRASH, vocabulary.account))
    other = tuple(name for name in values if name not in _FIELDS)
    actions = Actions(
        move_to=next(iter(moves), None),
        copy_to=tuple(map(vocabulary.target_of, values.get("Copy to folder", ()))),
        read=False if "Mark unread" in values else "Mark read" in values or None,
        flagged="Mark flagged" in values,
        add_tags=tuple(map(vocabulary.tag_of, values.get("AddTag", ()))),
        forward_to=tuple(values.get("Forward", ())),
        reply="Reply" in values,
        stop="Stop execution" in values,
        other=other,
    )
    return actions, len(moves) > 1 or any(name not in _HARMLESS for name in other)


def write_actions(old_lines: Sequence[Line], new: Actions, vocabulary: Vocabulary) -> list[Line]:
    """The lines of an action that does not change stay as they are."""
    old, _ = read_actions(old_lines, vocabulary)
    changed = [field for field in Actions._fields if getattr(old, field) != getattr(new, field)]
    groups = [g for g in _grouped(old_lines) if _FIELDS.get(g[0].value, "other") not in changed]
    for field in changed:
        for name, value in _written(field, new, vocabulary):
            groups.append([Line.of("action", name)])
            groups[-1] += [Line.of("actionValue", storable(value))] if value else []
    if changed:  # Thunderbird skips whatever follows a stop
        groups.sort(key=lambda group: group[0].value == "Stop execution")
    return [line for group in groups for line in group]


def _written(field: str, actions: Actions, vocabulary: Vocabulary) -> list[tuple[str, str]]:
    match field:
        case "move_to" if actions.move_to:
            return [("Move to folder", vocabulary.word_for_target(actions.move_to))]
        case "copy_to":
            return [("Copy to folder", vocabulary.word_for_target(t)) for t in actions.copy_to]
        case "read" if actions.read is not None:
            return [("Mark read" if actions.read else "Mark unread", "")]
        case "flagged" if actions.flagged:
            return [("Mark flagged", "")]
        case "add_tags":
            words = (vocabulary.word_for_tag(tag, may_be_new=True) for tag in actions.add_tags)
            return [("AddTag", word) for word in words]
        case "forward_to":
            return [("Forward", address) for address in actions.forward_to]
        case "reply" if actions.reply:
            raise Unsupported("A Thunderbird filter that replies must be made in Thunderbird.")
        case "stop" if actions.stop:
            return [("Stop execution", "")]
    return []


def _grouped(lines: Sequence[Line]) -> list[list[Line]]:
    groups: list[list[Line]] = []
    for line in lines:
        if line.key == "action":
            groups.append([])
        if groups:
            groups[-1].append(line)
    return groups
