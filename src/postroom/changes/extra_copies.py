"""Keeping one copy of a mail: which one, and making sure of it before another is taken away."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import cache, partial, reduce
from typing import NamedTuple

from postroom.catalog.view import Summary
from postroom.changes.copy_finder import CopyFinder, FoundCopy, MoveHistory
from postroom.changes.journal import JournalRow
from postroom.changes.mailboxes import Mailboxes
from postroom.changes.policy import is_discarded
from postroom.changes.shared_copies import PROBE_KEYWORD, FlagProbe
from postroom.changes.steps import Location, Step, StepKind, still_to_do
from postroom.model.errors import LimitExceeded, NotFound, ProtocolError
from postroom.model.folders import OVERVIEW_ROLES, Flag, Folder, Role
from postroom.model.writer import Marks

# The briefing and replies need the copy in Sent. A folder of the owner's own was a choice.
_BEST_PLACES = (Role.SENT, None, Role.INBOX, Role.ARCHIVE)
_INHERITED_FLAGS = int(Flag.SEEN | Flag.FLAGGED | Flag.ANSWERED | Flag.FORWARDED)
# Gmail sets these labels itself. Starred goes by the flag.
_FIXED_LABELS = (Role.SENT, Role.DRAFTS, Role.FLAGGED)


class RealCopy(NamedTuple):
    """One of the copies of a mail that has several."""

    message: Summary  # with only this copy's placements
    is_named: bool  # by the call, so it may be taken away

    @property
    def folders(self) -> list[Folder]:
        return [placement.folder.folder for placement in self.message.placements]

    @property
    def is_discarded(self) -> bool:
        return all(placement.discarded for placement in self.message.placements)


def best_placed(copies: Sequence[RealCopy], destination: str) -> RealCopy:
    """The copy to keep. Of equal ones it is the first that was stored."""

    def rank(copy: RealCopy) -> tuple[object, ...]:
        roles = {folder.role for folder in copy.folders}.difference(OVERVIEW_ROLES)
        places = (place for place, role in enumerate(_BEST_PLACES) if role in roles)
        is_set_aside = any(folder.name == destination for folder in copy.folders)
        locator = copy.message.placements[0].source_locator
        place = min(places, default=len(_BEST_PLACES))
        return copy.is_discarded, is_set_aside, copy.is_named, place, len(locator), locator

    return min(copies, key=rank)


def marks_of(copies: Iterable[RealCopy]) -> Marks:
    """What the kept copy takes over from these. As in a search, a discarded one has no say."""
    marks = (
        Marks(p.flags & _INHERITED_FLAGS, frozenset(p.tags), _labels([p.folder.folder]))
        for copy in copies
        for p in copy.message.placements
        if not p.discarded
    )
    return reduce(Marks.plus, marks, Marks()).minus(PROBE_KEYWORD)


def _labels(folders: Iterable[Folder]) -> frozenset[str]:
    return frozenset(f.name for f in folders if f.is_label and f.role not in _FIXED_LABELS)


class _Kept(NamedTuple):
    """The `value` of a step that is to be taken only while this copy is there."""

    folder: str
    epoch: str
    locator: str
    message: str
    identity: int
    since: int | None = None  # as in `Step`, if it is not the step's own


def depending_on(step: Step, kept: Step) -> Step:
    """A move that is to be taken only while the copy of the step `kept` is there."""
    return replace(step, value=[*kept.location[1:], kept.message, kept.identity])


def depends_on_kept_copy(step: Step) -> bool:
    return step.kind == StepKind.MOVE and isinstance(step.value, list)


def reversed_dependence(move: Step) -> object:
    """The `value` of a move's opposite. An undo needs no kept copy, but its redo does again."""
    if depends_on_kept_copy(move):
        return {"redo": [*_kept_by(move)]}
    return move.value["redo"] if move.value else None


def _kept_by(step: Step) -> _Kept:
    kept = _Kept(*step.value)
    return kept._replace(since=step.since) if kept.since is None else kept


class _Pair(NamedTuple):
    row: JournalRow  # which takes the extra copy
    kept: Location
    message: str  # the kept copy's id


class KeptCopies:
    """Checks the rows of one batch against the copies that they leave, at the source."""

    def __init__(self, mailboxes: Mailboxes, history: MoveHistory, rows: Sequence[JournalRow]):
        self._mailboxes, self._account = mailboxes, rows[0].step.location.account
        planned = [(row, _kept_by(row.step)) for row in rows if depends_on_kept_copy(row.step)]
        self._rows = [
            (row, kept, history.copy(Location(self._account, *kept[:3]), kept.since or 0))
            for row, kept in planned
        ]
        self._downloaded = 0  # bytes

    def obstacles(
        self, finder: CopyFinder, probe: FlagProbe, leaving: Set[Location]
    ) -> Iterator[tuple[JournalRow, str]]:
        """The rows that must not be taken, each with its reason.

        None of the copies that are `leaving` counts as kept.
        """
        found = finder.find([(at, planned.message) for _, planned, at in self._rows], exactly=False)
        pairs = []
        for row, planned, at in self._rows:
            kept = found.get(at)
            if not kept or kept.location in leaving or not self._is_kept(planned, kept):
                yield row, "original_gone"
            elif kept.live_copy.is_link:
                yield row, "only_copy"
            elif self._would_lose_marks(row, kept):
                yield row, "changed_since"
            else:
                pairs.append(_Pair(row, kept.location, planned.message))
        unreal = self._unreal(pairs, probe)
        context = self._mailboxes[self._account].sync_context
        allowance = context.attachment_allowance(share=1)
        try:
            for row, at, _ in pairs:
                if row.index in unreal:
                    yield row, unreal[row.index]
                elif self._downloaded >= allowance:
                    yield row, "download_limit"
                elif reason := self._difference(row.step.location, at):
                    yield row, reason
        finally:
            if context.source.server:
                context.traffic.add(self._downloaded)

    def _is_kept(self, planned: _Kept, kept: FoundCopy) -> bool:
        stayed = kept.location.folder == planned.folder
        is_same = kept.is_mail(self._account, planned.identity)
        return is_same and (stayed or not is_discarded(self._mailboxes, kept.location))

    def _unreal(self, pairs: Sequence[_Pair], probe: FlagProbe) -> dict[int, str]:
        """By index, the reasons of rows whose kept copy may only show one that is thrown away."""
        source = self._mailboxes[self._account].source
        is_on_server = source.server or source.mirror or source.refresh_folder
        if not is_on_server or any(f.is_label for f in self._mailboxes.folders(self._account)):
            return {}
        is_set_aside = cache(partial(self._is_set_aside, self._rows[0][0].step.to))
        messages, others, doubts = {}, dict[Location, set[Location]](), {}
        for row, kept, message in pairs:
            extra, places = row.step.location, probe.other_copies(kept, message)
            doubted = {place for place in places if is_set_aside(place.folder)}
            if row.step.message == message and extra.folder != kept.folder:
                doubted.add(extra)
            if doubted:
                messages[kept], doubts[row.index] = message, doubted
                others.setdefault(kept, places).update(doubted)
        twins = probe.twins(messages, others)
        reasons = {}
        for row, kept, _ in (pair for pair in pairs if pair.row.index in doubts):
            if kept not in twins:
                reasons[row.index] = "not_compared"
            elif shown := twins[kept] & doubts[row.index]:
                reasons[row.index] = "only_copy" if row.step.location in shown else "original_gone"
        return reasons

    def _is_set_aside(self, destination: Location, folder: str) -> bool:
        place = Location(self._account, folder)
        return place[:2] == destination[:2] or is_discarded(self._mailboxes, place)

    def _would_lose_marks(self, row: JournalRow, kept: FoundCopy) -> bool:
        flags, tags, labels = row.before
        if labels:
            labels &= _labels(self._mailboxes.folders(self._account))
        marks = Marks(flags & _INHERITED_FLAGS, tags, labels)
        lacking, _ = still_to_do(marks, Marks(), kept.live_copy.marks)
        return bool(lacking) and not is_discarded(self._mailboxes, row.step.location)

    def _difference(self, extra: Location, kept: Location) -> str:
        """Compare them whole. The catalog has only a checksum, of the parts that it has seen."""
        from postroom.formats.mime.equivalence import difference

        try:
            going, staying = self._download(extra), self._download(kept)
        except (NotFound, ProtocolError, LimitExceeded):
            return "not_compared"
        return "copies_differ" if going != staying and difference(going, staying) else ""

    def _download(self, location: Location) -> bytes:
        raw = self._mailboxes.writer(self._account).content(*location[1:]).raw
        self._downloaded += len(raw)
        return raw
