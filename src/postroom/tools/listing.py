"""The schema that a client is shown, which every conversation pays for."""

from collections.abc import Callable

from postroom.app.room import Postroom
from postroom.tools.declaration import Json, Tool

# Arguments that only some set-ups can use. Unlisted, they are still checked and explained.
_IS_USABLE: dict[str, Callable[[Postroom], bool]] = {
    "to_account": lambda room: any(a.settings.move_to_accounts for a in room.accounts),
    "in_thunderbird": lambda room: any(a.source.client for a in room.accounts),
    "forward_to": lambda room: any(a.settings.allow_forwarding_rules for a in room.accounts),
    "account": lambda room: len(room.accounts) + len(room.failures) > 1,
}
# Too seldom needed to be paid for in every conversation.
_RARE = {("update_mail", "forwarded"), ("save_draft", "without"), ("send_mail", "without")}
# The everyday tools keep one shape, however many accounts there are.
_EVERYDAY = ("list_accounts", "search_mail", "get_briefing", "sync_mail", "save_draft", "send_mail")


def listed_schema(tool: Tool, room: Postroom) -> Json:
    listed = {
        name: parameter
        for name, parameter in tool.parameters.items()
        if (tool.name, name) not in _RARE
        if tool.name in _EVERYDAY or name not in _IS_USABLE or _IS_USABLE[name](room)
    }
    schema: Json = {"type": "object", "properties": {n: p.schema for n, p in listed.items()}}
    required = [name for name, parameter in listed.items() if parameter.required]
    return schema | {"required": required} if required else schema
