"""The names that `disabled_tools` is checked against. A test keeps the list complete."""

import re
from difflib import get_close_matches

from postroom.config.kinds import Spot, String

TOOL_NAMES = (
    "list_accounts",
    "get_briefing",
    "search_mail",
    "count_mail",
    "read_mail",
    "read_thread",
    "read_attachment",
    "export_mail",
    "sync_mail",
    "update_mail",
    "manage_folder",
    "append_mail",
    "purge_mail",
    "save_draft",
    "send_mail",
    "unsubscribe",
    "respond_to_invite",
    "search_contacts",
    "manage_contact",
    "open_in_thunderbird",
    "list_rules",
    "manage_rule",
    "list_events",
    "manage_event",
    "undo",
    "list_operations",
    "manual",
)
TOOL_NAME = String("text", r"^\s*[\w-]+\s*$", 'one tool\'s name, like "purge_mail"')
# As mail-mcp, mbsync-mcp, lingtai and the servers for Thunderbird spell theirs.
_OF_ANOTHER_SERVER = re.compile(
    r"(mail|thunderbird)_\w+|\w+_emails?(_details)?|[a-z]+[A-Z]\w*|cleanup_batch|sync_account"
    r"|list_folders|get_inbox_summary|daily_briefing|undo_operation"
    r"|imap|check|reply|move|flag|delete|folders|(add|edit|remove)_contact"
)


class DisabledTool:
    """A slip must not leave a tool on. A name unlike any may be of another release."""

    label = TOOL_NAME.label
    schema = TOOL_NAME.schema

    def read(self, value: object, spot: Spot) -> str:
        name = TOOL_NAME.read(value, spot)
        if name not in TOOL_NAMES and (meant := _nearly(name.lower().replace("-", "_"))):
            raise spot.error("is not the name of a tool", f'Did you mean "{meant}"?')
        if _OF_ANOTHER_SERVER.fullmatch(name):
            raise spot.error(
                "is another server's tool, so nothing would be turned off",
                "Name postroom's own; docs/migrating.md maps them.",
            )
        return name


def _nearly(name: str) -> str:
    close = get_close_matches(name, TOOL_NAMES, n=1, cutoff=0.82 if len(name) > 6 else 0.7)
    # Cut short, or with the prefix that a client shows.
    close += [tool for tool in TOOL_NAMES if tool.startswith(name) or name.endswith("_" + tool)]
    return close[0] if close else ""
