"""Questions for the server itself: its search, and what it says about itself."""

import re
from typing import Any

from postroom.sources.imap import responses
from postroom.sources.imap.connection import Connection
from postroom.sources.imap.errors import Refused
from postroom.sources.imap.folders import INBOX, decode_name
from postroom.sources.imap.responses import printable, quote


def search_text(connection: Connection, text: str, body_only: bool) -> list[int]:
    """The UIDs in the open folder that hold `text`, which only ever travels as one string."""
    needle = re.sub(r"[\x00-\x1f\x7f]+", " ", text).encode(errors="replace")
    where = b"BODY" if body_only else b"TEXT"
    if needle.isascii() and len(needle) < 1000:
        return responses.found_uids(connection.run("UID", b"SEARCH", where, quote(needle)))
    try:
        untagged = connection.run("UID", b"SEARCH", b"CHARSET UTF-8", where, literal=needle)
    except Refused:
        untagged = connection.run("UID", b"SEARCH", where, literal=needle)
    return responses.found_uids(untagged)


def describe_server(connection: Connection) -> dict[str, Any]:
    return {
        "capabilities": sorted(map(printable, connection.capabilities)),
        "quota": quotas_of(connection),
        "namespaces": _namespaces(connection),
        "server_id": connection.server_id,
        **({"caution": connection.quirks.caution} if connection.quirks.caution else {}),
    }


def quotas_of(connection: Connection) -> list[dict[str, Any]]:
    """RFC 9208. Storage is given in bytes."""
    quotas = []
    untagged = connection.ask("QUOTA", "GETQUOTAROOT", INBOX)
    for response in responses.parsed(untagged.get("QUOTA", ())):
        if len(response) != 2 or not isinstance(response[1], tuple):
            continue
        root, values = response
        for name, used, limit in zip(values[::3], values[1::3], values[2::3], strict=False):
            if isinstance(used, int) and isinstance(limit, int):
                resource = printable(name).lower()
                unit = 1024 if resource == "storage" else 1
                amounts = {"used": used * unit, "limit": limit * unit}
                quotas.append({"root": printable(root), "resource": resource, **amounts})
    return quotas


def _namespaces(connection: Connection) -> dict[str, list[dict[str, str]]]:
    """RFC 2342."""
    namespaces: dict[str, list[dict[str, str]]] = {}
    for response in responses.parsed(connection.ask("NAMESPACE", "NAMESPACE").get("NAMESPACE", ())):
        for kind, spaces in zip(("personal", "other_users", "shared"), response, strict=False):
            for space in spaces if isinstance(spaces, tuple) else ():
                match space:
                    case (bytes(prefix), delimiter, *_):
                        namespaces.setdefault(kind, []).append(
                            {"prefix": decode_name(prefix), "delimiter": printable(delimiter or "")}
                        )
    return namespaces
