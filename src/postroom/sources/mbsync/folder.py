"""A Maildir that mbsync keeps: its files, with the server's UIDs from mbsync's state file."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from postroom.model.entry_lists import packed
from postroom.model.message import Extent
from postroom.model.reader import Checkpoint, Fetched, Scan
from postroom.sources.local.files import stamp_of
from postroom.sources.local.reader import Known
from postroom.sources.maildir.folder import Maildir
from postroom.sources.mbsync.folder_pairs import FolderPair

_FAR_VALIDITY = ("FarUidValidity", "MasterUidValidity")
_NEAR_VALIDITY = ("NearUidValidity", "SlaveUidValidity")
# The epoch of a folder whose UIDVALIDITY on the server we cannot tell.
UNSYNCED = "local"
_LOCAL_UID = re.compile(r",U=(\d{1,10})")


@dataclass
class SyncState:
    far_validity: int = 0
    near_validity: int = 0
    has_expired: bool = False  # MaxMessages has left mail out
    # (far UID, near UID) -> marks. A UID of 0 means that the side lacks the message.
    pairs: dict[tuple[int, int], str] = field(default_factory=dict)


def journal_of(path: Path) -> Path:
    return path.with_name(path.name + ".journal")


def read_state(path: Path, with_pairs: bool = True) -> SyncState:
    """The state with the journal of an unfinished run applied. Damaged lines are left out."""
    state = SyncState()
    # The journal first: a run that ends meanwhile moves it into the state, never out.
    journal = []
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        # Its first line is a version, and its last is empty or half written.
        journal = journal_of(path).read_text("latin-1").split("\n")[1:-1]
    with (
        contextlib.suppress(FileNotFoundError, NotADirectoryError),
        path.open(encoding="latin-1") as file,
    ):
        for line in file:
            if not line.strip():
                break
            with contextlib.suppress(ValueError):
                _apply_header(state, line)
        for line in file if with_pairs else ():
            far, near, marks = [*line.split(), "", "", ""][:3]
            if line.endswith("\n") and far.isdecimal() and near.isdecimal():
                try:  # noqa: SIM105 (this runs for every message)
                    state.pairs[int(far), int(near)] = marks
                except ValueError:  # thousands of digits
                    pass
    for line in journal:
        with contextlib.suppress(ValueError, IndexError):
            _apply_journal(state, line)
    return state


def _apply_header(state: SyncState, line: str) -> None:
    name, value = line.split()
    if name in _FAR_VALIDITY:
        state.far_validity = int(value)
    elif name in _NEAR_VALIDITY:
        state.near_validity = int(value)
    elif name in ("MaxExpiredFarUid", "MaxExpiredMasterUid"):
        state.has_expired = int(value) > 0


def _apply_journal(state: SyncState, line: str) -> None:
    action, *words = line.split()
    if action in ("!", "="):
        state.has_expired = True
    if action not in ("|", "<", ">", "-", "=", "^", "_"):
        return
    far, near, *rest = map(int, words)
    if action == "|":
        state.far_validity, state.near_validity = far, near
        return
    marks = state.pairs.pop((far, near), "")
    if action == "<":
        state.pairs[rest[0], near] = marks
    elif action == ">":
        state.pairs[far, rest[0]] = marks
    elif action == "_":  # the side that lacks the message is getting a placeholder
        state.pairs[far, near] = ">" if far else "<"


class ServerFolder(NamedTuple):
    channel: str
    name: str  # as in `FolderPair.server_name`
    uid_validity: int | None


def last_synced(pairs: Sequence[FolderPair]) -> tuple[FolderPair, Path]:
    """Return the pair and state file of the channel and mbsync version that ran last."""
    places = [(pair, path) for pair in pairs for path in pair.state_files]
    return max(places, key=lambda place: max(map(_modified, (place[1], journal_of(place[1])))))


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


class MirroredFolder:
    """A mirrored folder. Its `pairs` all join one Maildir to one folder on the server."""

    kind = "mbsync"

    def __init__(self, pairs: Sequence[FolderPair], delimiters: str) -> None:
        self.path = pairs[0].path
        self.pairs = pairs
        self._maildir = Maildir(self.path, delimiters)

    def on_server(self) -> ServerFolder:
        pair, path = last_synced(self.pairs)
        validity = _server_validity(pair, _read_state(path, with_pairs=False))
        return ServerFolder(pair.channel.name, pair.server_name, validity)

    def epoch(self) -> str:
        return str(self.on_server().uid_validity or UNSYNCED)

    def unchanged(self, since: Checkpoint) -> Scan | None:
        with contextlib.suppress(ValueError, TypeError):
            last_stamp, gap = json.loads(since.cursor)
            if last_stamp == stamp_of(self._watched(last_synced(self.pairs)[1])).text:
                return Scan(since, gap=gap)
        return None

    def scan(self, since: Checkpoint, known: Known) -> Scan:
        if quiet := self.unchanged(since):
            return quiet
        pair, path = last_synced(self.pairs)
        stamp = stamp_of(self._watched(path))
        state = _read_state(path, with_pairs=True)
        gap = _gap(pair, state)
        checkpoint = Checkpoint(
            str(_server_validity(pair, state) or UNSYNCED),
            json.dumps([stamp.text if stamp.is_reliable else "", gap]),
        )
        scan = self._maildir.compare(
            since, checkpoint, known, lambda locators: self._server_uids(pair, state, locators)
        )
        # mbsync names files by when it ran; the server's order says more about their age.
        entries = sorted(scan.entries, key=lambda entry: -(entry.uid or 2**32))
        return scan._replace(entries=packed(entries), gap=gap)

    def fetch(self, locators: Sequence[str], extent: Extent) -> Iterator[Fetched]:
        return self._maildir.fetch(locators, extent)

    def last_paths(self, locators: Sequence[str]) -> dict[str, str]:
        return self._maildir.last_paths(locators)

    def _watched(self, state_file: Path) -> list[Path]:
        return [*self._maildir.watched(), state_file, journal_of(state_file), self._validity_file]

    @property
    def _validity_file(self) -> Path:
        return self.path / ".uidvalidity"

    def _server_uids(
        self, pair: FolderPair, state: SyncState, locators: Collection[str]
    ) -> dict[str, int]:
        """Map locators to UIDs, where sure. A wrong UID would aim a change at other mail."""
        is_near = pair.channel.is_near_local
        if not _server_validity(pair, state) or pair.channel.local.store.is_on("altmap"):
            return {}
        if self._local_validity() != (state.near_validity if is_near else state.far_validity):
            return {}
        server = dict((near, far) if is_near else (far, near) for far, near in state.pairs)
        local = {name: int(found[1]) for name in locators if (found := _LOCAL_UID.search(name))}
        # A file moved in from another folder brings its old number along.
        claims = Counter(local.values())
        return {
            locator: server[uid]
            for locator, uid in local.items()
            if uid and claims[uid] == 1 and server.get(uid)
        }

    def _local_validity(self) -> int | None:
        try:
            return int(self._validity_file.read_bytes().split()[0])
        except (OSError, ValueError, IndexError):
            return None


def _read_state(path: Path, with_pairs: bool) -> SyncState:
    try:
        return read_state(path, with_pairs)
    except OSError:  # the mail can be read without it
        return SyncState()


def _server_validity(pair: FolderPair, state: SyncState) -> int | None:
    if pair.channel.remote.store.kind != "imapstore":
        return None
    return (state.far_validity if pair.channel.is_near_local else state.near_validity) or None


def _gap(pair: FolderPair, state: SyncState) -> str:
    is_near = pair.channel.is_near_local
    placeholder = ">" if is_near else "<"
    too_large = 0
    has_expired = is_near and state.has_expired
    for (far, near), marks in state.pairs.items():
        server, local = (far, near) if is_near else (near, far)
        if server:
            too_large += placeholder in marks or ("^" in marks and not local)
            has_expired |= is_near and "~" in marks
    causes = []
    if has_expired:
        causes.append("older mail stays on the server (MaxMessages)")
    if too_large:
        count = "1 large message has" if too_large == 1 else f"{too_large} large messages have"
        causes.append(f"{count} no body here (MaxSize)")
    return f"mbsync does not copy everything: {', and '.join(causes)}." if causes else ""
