"""Where each tool is declared, so that a command imports only the one that it calls."""

from importlib import import_module

from postroom.tools.declaration import DECLARED, Tool

# Each tool's module, in the order in which they are listed. Importing it declares the tool.
_HOMES = {
    "list_accounts": "accounts",
    "get_briefing": "briefing.tool",
    "search_mail": "search.searching",
    "count_mail": "search.counting",
    "read_mail": "read.reading",
    "read_thread": "read.threads",
    "read_attachment": "read.attachments",
    "export_mail": "read.exporting",
    "sync_mail": "syncing",
    "update_mail": "change.updating",
    "purge_mail": "change.updating",
    "manage_folder": "change.folders",
    "append_mail": "change.appending",
    "save_draft": "send.drafting",
    "send_mail": "send.sending",
    "unsubscribe": "send.unsubscribing",
    "respond_to_invite": "invites.tool",
    "list_events": "events.tools",
    "manage_event": "events.tools",
    "search_contacts": "contacts.tools",
    "manage_contact": "contacts.tools",
    "open_in_thunderbird": "read.showing",
    "list_rules": "rules.tools",
    "manage_rule": "rules.tools",
    "undo": "change.operations",
    "list_operations": "change.operations",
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
