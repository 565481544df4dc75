"""mbsync's state file, which alone says which server UID each local file has."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

_FAR_VALIDITY = ("FarUidValidity", "MasterUidValidity")
_NEAR_VALIDITY = ("NearUidValidity", "SlaveUidValidity")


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
