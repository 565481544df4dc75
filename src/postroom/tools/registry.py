"""Where each tool is declared, so that a command imports only the one that it calls."""

from importlib import import_module

from postroom.tools.declaration import DECLARED, Tool

# Each tool's module, in the order in which they are listed. Importing it declares the tool.
_HOMES = {
    "list_accounts": "accounts",
    "get_briefing": "briefing",
    "search_mail": "searching",
    "count_mail": "counting",
    "read_mail": "reading",
    "read_thread": "threads",
    "read_attachment": "attachments",
    "export_mail": "exporting",
    "sync_mail": "syncing",
    "update_mail": "updating",
    "purge_mail": "updating",
    "manage_folder": "folders",
    "append_mail": "appending",
    "save_draft": "drafting",
    "send_mail": "sending",
    "unsubscribe": "unsubscribing",
    "respond_to_invite": "invites",
    "list_events": "events",
    "manage_event": "events",
    "search_contacts": "contacts",
    "manage_contact": "contacts",
    "open_in_thunderbird": "showing",
    "list_rules": "rules",
    "manage_rule": "rules",
    "undo": "operations",
    "list_operations": "operations",
    "manual": "manual",
}


def is_tool(name: str) -> bool:
    return name in _HOMES


def tool_named(name: str) -> Tool:
    if name not in DECLARED:
        import_module(f"postroom.tools.{_HOMES[name]}")
    return DECLARED[name]


def all_tools() -> list[Tool]:
    return [tool_named(name) for name in _HOMES]
