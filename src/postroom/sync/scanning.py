"""Scanning a server's folders in groups, since a round trip for each adds up."""

from collections.abc import Iterator, Mapping, Sequence

from postroom.catalog import placements
from postroom.model.mailbox import Entry, Role
from postroom.model.reading import Scan
from postroom.sync.folder_sync import FolderSync
from postroom.sync.target import Target

_FEWEST = 8
_MOST = 200


def with_scans(
    target: Target, syncs: Sequence[FolderSync]
) -> Iterator[tuple[FolderSync, Scan | None]]:
    """Each in its turn, with its scan unless it must make its own. The Inbox waits for none."""
    server = target.source.server
    others = [sync for sync in syncs if sync.stored.folder.role != Role.INBOX]
    if server is None or len(others) < _FEWEST:
        yield from ((sync, None) for sync in syncs)
        return
    yield from ((sync, None) for sync in syncs if sync.stored.folder.role == Role.INBOX)
    ids = {sync.stored.name: sync.stored.id for sync in others}

    def known(name: str) -> Mapping[str, Entry]:
        with target.catalog.reading() as db:
            return placements.entries(db, ids[name])

    for at in range(0, len(others), _MOST):
        group = others[at : at + _MOST]
        since = {sync.stored.name: sync.stored.progress.checkpoint for sync in group}
        scans = server.scan_together(since, known)
        yield from ((sync, scans.get(sync.stored.name)) for sync in group)
