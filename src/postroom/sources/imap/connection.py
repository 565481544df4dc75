"""One logged-in connection, and what it knows of its server and its open folder."""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from postroom.model.errors import NotFound, PermissionDenied, ProtocolError, Stale
from postroom.sources.imap import responses
from postroom.sources.imap.errors import (
    Dismissed,
    ImapRefused,
    Throttled,
    advice_on,
    explained,
    is_session_over,
    is_throttled,
    quirks_of,
)
from postroom.sources.imap.responses import Untagged, printable, quote
from postroom.version import __version__

if TYPE_CHECKING:
    from postroom.sources.imap.wire import Answer, Wire

_START = re.compile(rb"\A(\d+) \((?!UID )")


# UIDONLY (RFC 9586) and MESSAGELIMIT (RFC 9738), by which Yahoo shows all of a folder.


def message_limit(capabilities: Set[str]) -> int | None:
    limits = (re.fullmatch(r"MESSAGELIMIT=([0-9]{1,10})", word) for word in capabilities)
    return next((int(limit[1]) for limit in limits if limit), None)


def as_plain_fetches(untagged: Untagged) -> Untagged:
    """Rewrite UIDFETCH responses as FETCH. They begin with the UID, and need not repeat it."""
    is_start = True
    for piece in untagged.pop("UIDFETCH", ()):
        line = piece[0] if isinstance(piece, tuple) else piece
        line = _START.sub(rb"\1 (UID \1 ", line) if is_start else line
        fetches = untagged.setdefault("FETCH", [])
        fetches.append((line, piece[1]) if isinstance(piece, tuple) else line)
        is_start = not isinstance(piece, tuple)
    return untagged


def count_vanished(untagged: Untagged) -> int:
    runs = re.findall(r"(\d+)(?::(\d+))?", " ".join(responses.words(untagged, "VANISHED")))
    return sum(abs(int(last or first) - int(first)) + 1 for first, last in runs)


def stopped_at(untagged: Untagged, before: int | None) -> int | None:
    """Return the lowest UID that a command reached, if the server, going downwards, cut it short.

    Raises: ProtocolError, unless that is known and lies below where it stopped `before`.
    """
    if "MESSAGELIMIT" not in untagged:
        return None
    told = responses.words(untagged, "MESSAGELIMIT")[1:2]
    if told and told[0].isdigit():
        lowest = int(told[0])
    else:
        fetched = responses.header_rows(untagged.get("FETCH", ()))
        lowest = min([*fetched, *responses.found_uids(untagged)], default=0)
    if not lowest or (before and lowest >= before):
        raise ProtocolError("The server answered only in part, and did not say where to go on.")
    return lowest


def remainder(arguments: Sequence[bytes], lowest: int) -> list[bytes] | None:
    """Narrow the arguments of a UID FETCH or UID SEARCH to the UIDs below `lowest`."""
    verb, *rest = arguments
    if verb == b"SEARCH":
        rest.insert(rest[0].startswith(b"CHARSET"), b"UID 1:%d" % (lowest - 1))
        return [verb, *rest] if lowest > 1 else None
    runs = []
    for run in rest[0].split(b","):
        ends = [lowest if end == b"*" else int(end) for end in run.split(b":")]
        if min(ends) < lowest:
            first, last = min(ends), min(max(ends), lowest - 1)
            runs.append(b"%d" % first if first == last else b"%d:%d" % (first, last))
    return [verb, b",".join(runs), *rest[1:]] if runs else None


class FolderState(NamedTuple):
    """A folder at the moment it was opened."""

    epoch: str
    messages: int
    next_uid: int  # 0 if the server does not say
    modseq: int  # 0 without CONDSTORE (RFC 7162)


class FolderFlags(NamedTuple):
    """The flags and keywords of a folder, as SELECT lists them."""

    known: tuple[bytes, ...] = ()
    permanent: frozenset[bytes] | None = None  # in lower case; None if the server does not say

    def keeps(self, keyword: bytes) -> bool:
        return self.permanent is None or not self.permanent.isdisjoint((b"\\*", keyword.lower()))


class Connection:
    """A logged-in connection. The pool lends it to one thread at a time."""

    def __init__(self, wire: "Wire", host: str, at_login: Untagged) -> None:
        self.wire = wire
        # Most servers list them in their answer to the login (RFC 9051 6.2.3).
        self.capabilities = frozenset(responses.capabilities(at_login)) or capabilities_of(wire)
        self.quirks = quirks_of(host, self.capabilities)
        self.folder: bytes | None = None
        self.state: FolderState | None = None
        self.writable = False
        self.expunged = 0  # since the folder was opened
        self.flags: tuple[bytes, ...] | None = None  # those that the open folder may hold
        self.uids_only = False
        self._keeps_order = True  # of commands that are sent ahead
        self._host = host
        self.server_id = self._identify()
        self.adapt()

    def adapt(self, preset: str = "") -> None:
        """Apply the quirks of the provider, or of `preset`. Call it before opening a folder."""
        name = self.server_id.get("name", "")
        self.quirks = quirks_of(self._host, self.capabilities, name, preset)
        if self.quirks.needs_id and not (self.server_id or "ID" in self.capabilities):
            self.server_id = self._identify()
        is_limited = self.quirks.window or message_limit(self.capabilities)
        if is_limited and "UIDONLY" in self.capabilities and not self.uids_only:
            with suppress(ImapRefused):
                enabled = responses.words(self.wire.run("ENABLE", b"UIDONLY"), "ENABLED")
                self.uids_only = "UIDONLY" in map(str.upper, enabled)

    def window(self, state: FolderState) -> int | None:
        """How many messages the folder shows, if it may hold older ones that it does not."""
        if self.uids_only or not self.quirks.window:
            return None
        sizes = (self.quirks.window, message_limit(self.capabilities))
        return state.messages if state.messages in sizes else None

    def run(self, name: str, *arguments: bytes, literal: bytes | None = None) -> Untagged:
        """Run a command. A FETCH or SEARCH that the server cuts short is carried on to its end."""
        whole = part = self._run_once(name, arguments, literal)
        lowest = None
        while name == "UID" and arguments[0] in (b"FETCH", b"SEARCH"):
            lowest = stopped_at(part, lowest)
            if not (rest := lowest and remainder(arguments, lowest)):
                break
            part = self._run_once(name, rest, literal)
            for kind, pieces in part.items():
                whole.setdefault(kind, []).extend(pieces)
        return whole

    def _run_once(self, name: str, arguments: Sequence[bytes], literal: bytes | None) -> Untagged:
        try:
            untagged = self.wire.run(name, *arguments, literal=literal)
        except ImapRefused as refusal:
            self._check_refusal(refusal.reason)
            as_plain_fetches(refusal.untagged)
            raise
        self.expunged += len(untagged.get("EXPUNGE", ())) + count_vanished(untagged)
        return as_plain_fetches(untagged)

    def run_together(self, commands: Sequence[tuple[Any, ...]]) -> list["Answer"]:
        answers = self.wire.run_together(commands)
        for answer in answers:
            self._check_refusal(answer.refusal)
        return answers

    def fetch_in_each(
        self, fetches: Sequence[tuple[bytes, bytes]]
    ) -> list[tuple[FolderState | None, Untagged]]:
        """Open each folder and run UID FETCH with the arguments beside it, without waiting.

        A FETCH response does not name its folder. So a folder gets no state and no responses if
        either command was refused, and none does unless the server kept to the order.
        """
        nothing: tuple[FolderState | None, Untagged] = None, {}
        if not (fetches and self._keeps_order):
            return [nothing] * len(fetches)
        self.folder, self.state, self.writable = fetches[-1][0], None, False
        commands: list[tuple[Any, ...]] = []
        for folder, arguments in fetches:
            commands += [("EXAMINE", *self._opening(folder)), ("UID", b"FETCH", arguments)]
        answers = self.run_together(commands)
        pairs = list(zip(answers[::2], answers[1::2], strict=True))
        if pairs[-1][0].refusal:
            self.folder = None
        if any(a.is_early or b.is_early or "UIDVALIDITY" in b.untagged for a, b in pairs):
            self._keeps_order = False
            return [nothing] * len(fetches)
        return [
            nothing
            if opened.refusal or fetched.refusal
            else (self._state_in(opened.untagged), fetched.untagged)
            for opened, fetched in pairs
        ]

    def _check_refusal(self, reason: str) -> None:
        if is_throttled(reason):
            raise Throttled(reason, is_connected=True) from None
        if is_session_over(reason):
            message = f"{self._host} ended the session: {explained(reason)}"
            raise Dismissed(message, hint=advice_on(reason)) from None

    def ask(self, capability: str, name: str, *arguments: bytes) -> Untagged:
        """Run a command that we can do without. Empty if it is not offered, or refused."""
        try:
            return self.run(name, *arguments) if capability in self.capabilities else {}
        except ImapRefused:
            return {}

    def examine(self, folder: bytes, epoch: str | None = None) -> FolderState:
        """Open a folder afresh, read-only. Raises `Stale` if it is not in the `epoch` given."""
        return self._open("EXAMINE", folder, epoch)[0]

    def select(self, folder: bytes, epoch: str | None = None) -> FolderFlags:
        """Like `examine`, but opens the folder for writing."""
        _, untagged = self._open("SELECT", folder, epoch)
        if "READ-ONLY" in untagged:
            raise PermissionDenied(f"The server allows no changes in {printable(folder)}.")
        permanent = responses.flag_list(untagged, "PERMANENTFLAGS")
        return FolderFlags(
            responses.flag_list(untagged, "FLAGS") or (),
            None if permanent is None else frozenset(map(bytes.lower, permanent)),
        )

    def unselect(self) -> None:
        """Leave the open folder. CLOSE would erase what mail programs have flagged as deleted."""
        if self.offers("UNSELECT"):
            self.run("UNSELECT")
            self.folder = self.state = None
        else:
            self.examine(b"INBOX")

    def offers(self, extension: str) -> bool:
        in_rev2 = extension in ("LIST-STATUS", "MOVE", "UIDPLUS", "UNSELECT")  # RFC 9051 appendix E
        return extension in self.capabilities or (in_rev2 and "IMAP4REV2" in self.capabilities)

    def _open(self, command: str, folder: bytes, epoch: str | None) -> tuple[FolderState, Untagged]:
        self.folder = self.state = None
        self.writable = command == "SELECT"
        try:
            untagged = self.run(command, *self._opening(folder))
        except ImapRefused as refusal:
            if "[NONEXISTENT]" in refusal.reason.upper() or "doesn't exist" in refusal.reason:
                raise NotFound(f"The server has no folder {printable(folder)}.") from None
            raise
        self.state = self._state_in(untagged)
        if self.state is None:
            raise ProtocolError(f"The server gave no UIDVALIDITY or size for {printable(folder)}.")
        self.folder, self.expunged = folder, 0
        self.flags = responses.flag_list(untagged, "FLAGS")
        if epoch is not None and epoch != self.state.epoch:
            raise Stale(
                f"The server has renumbered the folder {printable(folder)}.",
                hint="Call sync_mail, then try again.",
            )
        return self.state, untagged

    def _opening(self, folder: bytes) -> list[bytes]:
        return [quote(folder), *[b"(CONDSTORE)"] * ("CONDSTORE" in self.capabilities)]

    def _state_in(self, untagged: Untagged) -> FolderState | None:
        validity, count, next_uid, modseq = (
            responses.number(untagged, name)
            for name in ("UIDVALIDITY", "EXISTS", "UIDNEXT", "HIGHESTMODSEQ")
        )
        if validity is None or count is None:
            return None
        modseq = modseq if "CONDSTORE" in self.capabilities else 0
        return FolderState(str(validity), count, next_uid or 0, modseq or 0)

    def has_open(self, folder: bytes, epoch: str, uid: int) -> bool:
        """Whether the folder is open read-only, and since late enough to show this UID."""
        state = None if self.writable else self.state
        return bool(
            self.folder == folder and state and state.epoch == epoch and uid < state.next_uid
        )

    def _identify(self) -> dict[str, str]:
        # RFC 2971. NetEase opens no folder for a program that has not named itself.
        ours = b'("name" "postroom" "version" %s)' % quote(__version__.encode())
        if "ID" in self.capabilities or self.quirks.needs_id:
            with suppress(ImapRefused):
                return responses.id_fields(self.run("ID", ours))
        return {}


def capabilities_of(wire: "Wire") -> frozenset[str]:
    """Ask for the capabilities anew, since STARTTLS and logging in both change them."""
    return frozenset(word.upper() for word in responses.words(wire.run("CAPABILITY"), "CAPABILITY"))
