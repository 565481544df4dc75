"""Saving a search's whole messages, as one mboxrd file or a folder of .eml files, or their files.

The work goes in batches, so that a later call can resume it.
"""

import contextlib
import mimetypes
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict

from postroom.app.account import Account
from postroom.catalog.indexed_message import is_real_attachment
from postroom.catalog.ordering import Order
from postroom.catalog.view import Summary
from postroom.features.call import Call
from postroom.features.cursors import Cursors
from postroom.features.results import clipped, local_day, sentence
from postroom.features.search.file_hits import files_of_hits
from postroom.features.search.search import AccountSearch, Distinct, Search
from postroom.formats.documents.document import DocumentFile
from postroom.formats.documents.members import mail_members
from postroom.formats.mime.limits import MAX_MESSAGE_BYTES
from postroom.model.errors import (
    LimitExceeded,
    NotDownloaded,
    NotFound,
    PostroomError,
    StorageError,
    Unreachable,
    describe,
)
from postroom.model.folders import Flag
from postroom.model.message import Extent
from postroom.model.query import Field, Text
from postroom.model.reader import Fetched
from postroom.model.wording import counted
from postroom.query.tree import terms
from postroom.system.files import NewFile, new_folder, safe_name, save_file

_HEADER_END = re.compile(rb"^\r?\n", re.MULTILINE)
# Status headers that an earlier mbox file added, which would now mislead a reader.
_BOOKKEEPING = re.compile(
    rb"^(?:(?:x-)?status:[ROUNAFTD ]*\r?\n|(?:content-length|x-keywords|x-uid|x-imap(?:base)?"
    rb"|x-mozilla-(?:status2?|keys)):.*\n(?:[ \t].*\n)*)",
    re.IGNORECASE | re.MULTILINE,
)
_FROM_LINE = re.compile(rb"\n(>*From )")
_X_STATUS = {"A": Flag.ANSWERED, "F": Flag.FLAGGED, "T": Flag.DRAFT}
_YEAR_10000 = 253_402_300_800
TIMEOUT = 18.0  # seconds, after which no further batch is begun
BATCH = 200
_BATCH_BYTES = 8 * 2**20
_MOST_FAILURES_SHOWN = 20
_GONE = "it is no longer where the last sync saw it"

ExportFormat = Literal["mbox", "eml", "attachments"]
_Hit = tuple[int, str]  # its `seq` and its catalog's tag
# The hits that are yet to be exported. Each has the parts to save, if only attachments are.
_Wanted = Mapping[_Hit, Sequence[str]]


class _MboxExport:
    def __init__(self, download_dir: Path, name: str) -> None:
        self._file = NewFile(download_dir, f"{name}.mbox")
        self.path = self._file.path

    def add(self, message: Summary, copy: Fetched) -> None:
        raw = copy.raw if copy.raw.endswith(b"\n") else copy.raw + b"\n"
        end = found.start() if (found := _HEADER_END.search(raw)) else len(raw)
        newline = "\r\n" if raw[: raw.index(b"\n")].endswith(b"\r") else "\n"
        status = "".join(line + newline for line in _status_lines(message)).encode()
        stored = status + _BOOKKEEPING.sub(b"", raw[:end]) + raw[end:]
        moment = min(max(copy.arrived or message.date or 0, 0), _YEAR_10000 - 1)
        envelope = f"From MAILER-DAEMON {time.asctime(time.gmtime(moment))}\n".encode()
        self._file.add(envelope + _FROM_LINE.sub(rb"\n>\1", stored) + b"\n")

    def close(self) -> None:
        self._file.close()


class _FolderExport:
    def __init__(self, download_dir: Path, name: str, begun: str = "") -> None:
        """Continues in the folder called `begun` if that still exists, or makes a new one."""
        self.path = download_dir / Path(begun).name
        if not begun or self.path.is_symlink() or not self.path.is_dir():
            self.path = new_folder(download_dir, name)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.path.rmdir()  # if it stayed empty


class _EmlExport(_FolderExport):
    def add(self, message: Summary, copy: Fetched) -> None:
        day = local_day(message.date) or "undated"
        # With the id, mails of one subject need not each search for a free file name.
        stem = safe_name(f"{day} {message.id} {message.subject[:200]}")
        save_file(self.path, f"{stem}.eml", copy.raw)


class _AttachmentExport(_FolderExport):
    def add(self, message: Summary, files: Mapping[str, DocumentFile]) -> None:
        """Save all of a message's files, by part, or none: a later call then repeats no file."""
        saved: list[Path] = []
        try:
            for part, file in files.items():
                saved.append(save_file(self.path, self._name(message, part, file), file.data))
        except OSError:
            for path in saved:
                path.unlink(missing_ok=True)
            raise

    def _name(self, message: Summary, part: str, file: DocumentFile) -> str:
        """The file's own name or, if that is taken, one that also tells its mail."""
        unnamed = f"part-{part.replace('.', '-')}{mimetypes.guess_extension(file.type) or ''}"
        name = safe_name(re.split(r"[/\\]", file.name)[-1] or unnamed)
        if not (self.path / name).exists():
            return name
        return f"{local_day(message.date) or 'undated'} {message.id} {name}"


_Output = _MboxExport | _EmlExport | _AttachmentExport
_OUTPUTS: dict[str, type[_EmlExport | _AttachmentExport]] = {
    "eml": _EmlExport,
    "attachments": _AttachmentExport,
}


def _status_lines(message: Summary) -> list[str]:
    lines = ["Status: O" if message.unread else "Status: RO"]
    if letters := "".join(letter for letter, flag in _X_STATUS.items() if message.has_flag(flag)):
        lines.append(f"X-Status: {letters}")
    tags = {" ".join(tag.split()) for placement in message.kept for tag in placement.tags}
    if message.has_flag(Flag.FORWARDED):
        tags.add("$Forwarded")
    if any(" " in tag for tag in tags):
        lines.append(f"X-Keywords: {', '.join(sorted(tags))},")
    elif tags:
        lines.append(f"X-Keywords: {' '.join(sorted(tags))}")
    return lines


class ExportFailure(TypedDict):
    id: str | None
    reason: str


class ExportResult(TypedDict, total=False):
    path: str | None
    total: int
    exported: int
    failed: list[ExportFailure]
    remaining: int | None
    next_cursor: str | None
    incomplete: str


def export_hits(
    call: Call,
    query: str,
    account: str | None,
    format: ExportFormat,
    name: str | None,
    cursor: str | None,
) -> ExportResult:
    deadline = time.monotonic() + TIMEOUT
    search = Search(call, query, account)
    cursors = Cursors(call.room.places.cache_dir, "export", query.strip(), account, format)
    if cursor:
        (total, stem, begun, rows), _ = cursors.thaw(cursors.read(cursor)[0])
        hits: _Wanted = {(seq, tag): files for seq, tag, *files in rows}
    else:
        with search.parts() as parts:
            hits = _wanted(Distinct(parts).parts, format)
            for each, view, selection in parts if format == "attachments" else ():
                if count := view.count_textless(selection.folders):
                    amount = counted(count, "message")
                    gap = f"the attachments of {amount} are unknown, as they are not cached"
                    search.session.note(each, [gap])
        fallback = "attachments" if format == "attachments" else "mail"
        stem = safe_name(re.sub(r"(?i)\.(?:mbox|eml)\s*$", "", name or ""), fallback)
        total, begun = _count(hits), ""
    gaps = search.session.gaps
    if not hits:
        return {"total": 0, "exported": 0, "incomplete": sentence(gaps)}

    folder = call.room.settings.download_dir
    try:
        output = (
            _MboxExport(folder, stem) if format == "mbox" else _OUTPUTS[format](folder, stem, begun)
        )
    except OSError as fault:
        raise _cannot_save(folder, fault) from fault
    export = _Export(search.session.accounts, output, hits)
    with contextlib.closing(output):
        earlier = total - _count(hits)
        for _ in export.steps():
            call.report_progress(earlier + export.exported + export.lost, total, "Exporting")
            if call.cancelled.is_set() or time.monotonic() > deadline:
                break
    if export.obstacles and not export.finished:
        raise next(iter(export.obstacles.values()))

    gaps += [describe(obstacle) for obstacle in export.obstacles.values()]
    if export.failed:
        gaps.append(f"{export.lost} could not be exported")
    next_cursor = None
    left = {hit: files for hit, files in hits.items() if hit not in export.finished}
    if left:
        begun = output.path.name if export.exported else begun
        try:
            rows = [[*hit, *files] for hit, files in left.items()]
            next_cursor = cursors.make(cursors.freeze([total, stem, begun, rows]), 0)
            gaps.append(f"{_count(left)} remain: call again with next_cursor")
        except OSError as fault:
            gaps.append(f"{_count(left)} remain, and no cursor could be kept: {describe(fault)}")
    return {
        "path": str(output.path) if export.exported else None,
        "total": total,
        "exported": export.exported,
        "failed": export.failed[:_MOST_FAILURES_SHOWN],
        "remaining": _count(left) or None,
        "next_cursor": next_cursor,
        "incomplete": sentence(gaps),
    }


def _wanted(parts: Sequence[AccountSearch], format: ExportFormat) -> _Wanted:
    hits: dict[_Hit, list[str]] = defaultdict(list)
    for account, view, selection in parts:
        tag = account.catalog.tag
        if format != "attachments":
            hits.update(((seq, tag), []) for seq in view.newest(selection))
            continue
        # `type:image` finds logos too. Only a file's name asks for one.
        asked = (term for term, is_wanted in terms(selection.query) if is_wanted)
        takes_logos = any(isinstance(t, Text) and t.field == Field.FILENAME for t in asked)
        for place, file in files_of_hits(view, selection, Order("oldest")):
            if takes_logos or is_real_attachment(file):
                hits[place[2], tag].append(file.part)
    return dict(sorted(hits.items()))


def _count(hits: _Wanted) -> int:
    """The number of messages, or of files."""
    return sum(len(parts) or 1 for parts in hits.values())


class _Export:
    def __init__(self, accounts: Sequence[Account], output: _Output, hits: _Wanted) -> None:
        self._accounts = {account.catalog.tag: account for account in accounts}
        self._output, self._hits = output, hits
        self.exported = self.lost = 0  # messages, or files
        self.failed: list[ExportFailure] = []
        self.finished: set[_Hit] = set()  # exported or failed; the rest can be tried again
        self.obstacles: dict[str, PostroomError] = {}  # by account's tag, or "" for the disk

    def steps(self) -> Iterator[None]:
        """Export the oldest first, account by account, and yield after each batch."""
        by_tag = defaultdict(list)
        for seq, tag in self._hits:
            by_tag[tag].append(seq)
        for tag, seqs in by_tag.items():
            try:
                for batch in self._batches(tag, seqs):
                    copies = _whole_copies(self._accounts[tag], batch)
                    for message in batch:
                        if not self._save(tag, message, copies[message.seq]):
                            return
                    yield
            except PostroomError as fault:
                self.obstacles[tag] = fault

    def _batches(self, tag: str, seqs: Sequence[int]) -> Iterator[list[Summary]]:
        if tag not in self._accounts:
            raise NotFound("An account was removed or its cache rebuilt.", hint="Start again.")
        for start in range(0, len(seqs), BATCH):
            with self._accounts[tag].view() as view:
                messages = view.summaries(seqs[start : start + BATCH])
            batch: list[Summary] = []
            size = 0
            for seq in seqs[start : start + BATCH]:
                if seq not in messages:
                    self._fail((seq, tag), None, "it has left since the export began")
                    continue
                if batch and size + messages[seq].size > _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
                batch.append(messages[seq])
                size += messages[seq].size
            yield batch

    def _save(self, tag: str, message: Summary, copy: Fetched | str) -> bool:
        """Returns False if the disk refuses it, which ends the export."""
        if isinstance(copy, str):
            self._fail((message.seq, tag), message.id, copy)
            return True
        try:
            if isinstance(self._output, _AttachmentExport):
                self._save_files(self._output, message, copy, self._hits[message.seq, tag])
            else:
                self._output.add(message, copy)
                self.exported += 1
        except OSError as fault:
            self.obstacles[""] = _cannot_save(self._output.path.parent, fault)
            return False
        self.finished.add((message.seq, tag))
        return True

    def _save_files(
        self, output: _AttachmentExport, message: Summary, copy: Fetched, parts: Sequence[str]
    ) -> None:
        members = {member.facts.part: member for member in mail_members(copy.raw, copy.extent)}
        files, problems = {}, []
        for part in parts:
            try:
                if part not in members:
                    raise NotFound("The stored message lacks it.")
                files[part] = members[part].open()
            except PostroomError as fault:
                problems.append(f"part {part}: {describe(fault)}")
        output.add(message, files)
        self.exported += len(files)
        self.lost += len(problems)
        self.failed += [{"id": message.id, "reason": clipped(each, 300)} for each in problems]

    def _fail(self, hit: _Hit, message_id: str | None, reason: str) -> None:
        self.lost += len(self._hits[hit]) or 1
        self.finished.add(hit)
        self.failed.append({"id": message_id, "reason": clipped(reason, 300)})


def _whole_copies(account: Account, messages: Sequence[Summary]) -> dict[int, Fetched | str]:
    """Fetch each message from any folder that still has it. Gives it, or why not, by `seq`."""
    found: dict[int, Fetched | str] = {}
    wanted: dict[tuple[str, str], dict[str, Summary]] = defaultdict(dict)
    for message in messages:
        cached = account.downloaded(message, Extent.WHOLE) if account.source.server else None
        found[message.seq] = cached or _GONE
        for place in message.placements:
            wanted[place.home.name, place.home.progress.checkpoint.epoch][place.locator] = message
    for (folder, epoch), there in wanted.items():
        lacking = {at: m for at, m in there.items() if isinstance(found[m.seq], str)}
        try:
            for copy in _fetch(account, folder, epoch, list(lacking)) if lacking else ():
                message = lacking[copy.locator]
                if copy.error or len(copy.raw) > MAX_MESSAGE_BYTES:
                    found[message.seq] = copy.error or "it is over 256 MiB"
                elif copy.extent < Extent.WHOLE:
                    found[message.seq] = describe(NotDownloaded(message.id))
                elif account.identity_of(copy.raw) == message.key[0]:
                    found[message.seq] = copy
        except (Unreachable, _AllowanceSpent):
            raise
        except (PostroomError, OSError) as fault:
            for message in lacking.values():
                if isinstance(found[message.seq], str):
                    found[message.seq] = describe(fault)
    return found


class _AllowanceSpent(LimitExceeded):
    """Downloading more today would get the account locked by its provider."""


def _fetch(account: Account, folder: str, epoch: str, locators: list[str]) -> list[Fetched]:
    if account.sync_context.has_spent_allowance():
        raise _AllowanceSpent(
            f"Account {account.name} has used up its downloads for the day"
            " (max_download_mb_per_day).",
            hint="Try again tomorrow.",
        )
    copies = list(account.source.reader.fetch(folder, epoch, locators, Extent.WHOLE))
    if account.source.server:
        account.sync_context.traffic.add(sum(len(copy.raw) for copy in copies))
    return copies


def _cannot_save(folder: Path, fault: OSError) -> StorageError:
    return StorageError(
        f"Cannot save in {folder}: {fault.strerror or fault}.",
        hint="The owner can make room there, or change download_dir.",
    )
