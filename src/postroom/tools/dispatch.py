"""Calling a tool by name: the one door for every front end."""

from collections.abc import Mapping
from typing import Any

from postroom.app.room import Postroom
from postroom.model.errors import InvalidArgument, PostroomError, as_postroom_error, with_message
from postroom.tools import (
    accounts,
    appending,
    attachments,
    briefing,
    contacts,
    counting,
    drafting,
    events,
    exporting,
    folders,
    invites,
    manual,
    operations,
    reading,
    rules,
    searching,
    sending,
    showing,
    syncing,
    threads,
    unsubscribing,
    updating,
)
from postroom.tools.arguments import check_arguments, did_you_mean
from postroom.tools.declaration import DECLARED, Call, Json, Tool
from postroom.tools.results import error_result, pruned

# Importing a family declares its tools. They are listed in this order.
_FAMILIES = (
    accounts,
    briefing,
    searching,
    counting,
    reading,
    threads,
    attachments,
    exporting,
    syncing,
    updating,
    folders,
    appending,
    drafting,
    sending,
    unsubscribing,
    invites,
    events,
    contacts,
    showing,
    rules,
    operations,
    manual,
)
_ORDER = [family.__name__ for family in _FAMILIES]


def all_tools() -> list[Tool]:
    return sorted(DECLARED.values(), key=lambda tool: _ORDER.index(tool.function.__module__))


def offered_tools(room: Postroom) -> list[Tool]:
    room.refresh()
    return [tool for tool in all_tools() if tool.is_offered(room)]


def run_tool(call: Call, name: str, arguments: Mapping[str, Any]) -> Json:
    """Raises: PostroomError."""
    call.room.refresh()
    if error := call.room.config_error:
        raise with_message(error, f"{error.message} Nothing is allowed until that is mended.")
    tool = DECLARED.get(name)
    if tool is None:
        names = [tool.name for tool in offered_tools(call.room)]
        raise InvalidArgument(
            f"There is no tool {name[:60]!r}.{did_you_mean(name, names)}",
            hint=f"The tools are: {', '.join(names)}.",
        )
    if refusal := tool.refusal_in(call.room):
        raise refusal
    call.tool = name
    result: Json = pruned(tool.function(call, **check_arguments(tool.parameters, arguments)))
    return result


def answer(call: Call, name: str, arguments: Mapping[str, Any]) -> tuple[Json, bool]:
    """The result or the error, and whether it is an error."""
    try:
        return run_tool(call, name, arguments), False
    except Exception as fault:
        if not isinstance(fault, PostroomError | OSError):
            import logging

            logging.getLogger("postroom").exception("%s failed", name)
        call.images.clear()
        return error_result(as_postroom_error(fault), manual_hint(name)), True


def manual_hint(tool_name: str) -> str:
    return f'See manual(topic="{tool_name}").'
