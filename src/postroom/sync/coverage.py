"""What an answer from the catalog may lack, and why."""

import math
import time
from collections.abc import Sequence, Set
from datetime import datetime

from postroom.catalog import attachments, vectors
from postroom.catalog.catalog import get_status
from postroom.catalog.folders import StoredFolder
from postroom.catalog.scope import ANYWHERE
from postroom.catalog.selection import Selection
from postroom.catalog.view import View
from postroom.meaning import model_files
from postroom.model.errors import PostroomError
from postroom.model.folders import NOT_MAIL, Role
from postroom.model.query import And, In, Is, Mark, Or, Query
from postroom.model.reader import NEVER_OPENED, NOT_OFFLINE
from postroom.model.wording import counted
from postroom.query.tree import file_terms, name_terms, relaxed
from postroom.sync.context import SyncContext
from postroom.sync.folder_sync import MAIL_MOVING

_MOST_NAMED = 3
_MOST_COUNTED = 10_000
_RATIONED = "the daily download budget is spent"
BLOCKED = "a suspended postroom process blocks its sync until the owner resumes or ends it"
MOVING = "mail was being moved or deleted during the last check, so some may be missing"
_STOOD_IN = "the server's own search stood in, which may also match headers and parts of words"


def homes_of(view: View, folder_ids: Set[int] | None) -> list[StoredFolder]:
    """The folders that hold the copies which these folders show."""
    stored = list(view.scope.stored.values())
    chosen = [each for each in stored if folder_ids is None or each.id in folder_ids]
    if any(each.folder.is_label for each in chosen):
        chosen += [e for e in stored if e.id not in view.scope.discarded and e not in chosen]
        hidden = [view.scope.by_id[folder_id] for folder_id in view.scope.hidden]
        chosen += [each for each in hidden if each.folder.role == Role.ALL]
    return [each for each in chosen if not each.folder.is_label]


def unsynced(view: View, folder_ids: Set[int] | None) -> list[StoredFolder]:
    return [each for each in homes_of(view, folder_ids) if each.progress.pending != 0]


def account_problem(view: View, error: PostroomError | None) -> str:
    """Why the last sync failed, in any process."""
    return view.scope.redact(get_status(view.db, "problem") or (error.message if error else ""))


def missing_mail(
    view: View,
    folder_ids: Set[int] | None,
    error: PostroomError | None,
    checking: bool,
    synced_from: float = 0.0,
) -> list[str]:
    """Return clauses on the mail that an answer may lack.

    `error` and `synced_from` are this process's. `checking` says that a check is due.
    """
    gaps = []
    homes = homes_of(view, folder_ids)
    problem = account_problem(view, error)
    behind = [each for each in unsynced(view, folder_ids) if not each.progress.problem]
    if problem:
        synced = get_status(view.db, "synced")
        lacks = f"changes since {_minute(synced)} are missing" if synced else "not synced yet"
        gaps.append(f"{lacks}: {problem.rstrip('.')}")
    elif behind:
        pending = sum(each.progress.pending or 0 for each in behind)
        unlisted = any(each.progress.pending is None for each in behind)
        amount = "at least " * unlisted + counted(pending, "message") if pending else "mail"
        where = _names(view, behind)
        gaps.append(f"still syncing, newest first; {amount} in {where} not indexed yet")
    elif get_status(view.db, "exclusions") is None:
        gaps.append("its first sync has only begun")
    elif checking:
        last = max(synced_from, get_status(view.db, "synced") or 0)
        age = f", so those of the last {_duration(time.time() - last)} may be missing"
        gaps.append(f"still looking for changes{age if 0 < last < time.time() else ''}")
    elif homes and get_status(view.db, MAIL_MOVING):
        gaps.append(MOVING)
    if withheld := [each for each in homes if each.id in view.scope.withheld]:
        gaps.append(f"{_names(view, withheld)}: left out until the account is fully synced")
    asks_for_mail = folder_ids is None or any(each.progress.gap != NOT_MAIL for each in homes)
    for field in ("problem", "gap"):
        affected: dict[str, list[StoredFolder]] = {}
        for each in homes:
            cause = getattr(each.progress, field)
            is_unasked = folder_ids is None and each.id in view.scope.discarded
            if is_unasked and cause in (NOT_OFFLINE, NEVER_OPENED):
                continue
            if cause == NOT_MAIL and asks_for_mail:
                continue
            if cause := view.scope.redact(cause):
                affected.setdefault(cause.rstrip("."), []).append(each)
        gaps += [f"{_names(view, each)}: {why}" for why, each in affected.items()][:_MOST_NAMED]
        if len(affected) > _MOST_NAMED:
            gaps.append("more folders are affected, which list_accounts shows")
    return gaps


def missing_records(view: View) -> list[str]:
    """Report the folders whose appointments and contacts are not read."""
    folders = [each for each in homes_of(view, None) if each.progress.gap == NOT_MAIL]
    return [f"{_names(view, folders)}: {NOT_MAIL}"] if folders else []


def missing_text(
    context: SyncContext, view: View, folder_ids: Set[int], asked_server: bool
) -> list[str]:
    count = view.count_textless(folder_ids)
    if not count:
        return []
    if context.catalog.headers_only:
        cause = 'cache = "headers"'
    else:
        is_remote = context.source.server
        cause = _RATIONED if is_remote else "not on disk, or unreadable"
    outcome = _STOOD_IN if asked_server else "it was not searched"
    return [f"the text of {counted(count, 'message')} is not cached ({cause}), so {outcome}"]


def missing_attachments(context: SyncContext, view: View, query: Query | None = None) -> list[str]:
    """Report unindexed attachments, of only the mail that the query's other terms allow."""
    widest = _open_to_attachments(query) if query else In(ANYWHERE)
    if not (widest and context.catalog.with_attachments):
        return []
    if not attachments.count_waiting(view.db, "unopened", 1):
        return []
    count, downloads = view.count_waiting("unopened", Selection(widest, view.scope))
    cause = _RATIONED if downloads == count else "sync_mail finishes that"
    gap = f"the attachments of {counted(count, 'message')} are not indexed yet ({cause})"
    return [gap] if count else []


def _open_to_attachments(query: Query) -> Query | None:
    """The mail whose attachments could decide the query, once they are read."""
    words, names = {term for term, _ in file_terms(query)}, name_terms(query)
    by_words = relaxed(query, words) if words else None
    by_names = And((Is(Mark.CONTAINER), relaxed(query, {*words, *names}))) if names else None
    return Or((by_words, by_names)) if by_words and by_names else by_words or by_names


def missing_ocr(view: View) -> list[str]:
    """Report the mail that OCR has yet to read. Call it only where OCR is enabled."""
    count, downloads = view.count_waiting("unrecognised", Selection(In(ANYWHERE), view.scope))
    cause = _RATIONED if downloads == count else "a running server or the next sync goes on"
    gap = f"OCR has yet to read the scans or photos of {counted(count, 'message')} ({cause})"
    return [gap] if count else []


def missing_vectors(view: View, selection: Selection | None = None) -> list[str]:
    """Report the mail, or the hits, that lack a vector. Call it only where models are in use."""
    selection = selection or Selection(In(ANYWHERE), view.scope)
    count = vectors.count_waiting_hits(view, selection, model_files.VERSION, _MOST_COUNTED)
    amount = f"{count:,}" if count < _MOST_COUNTED else f"at least {_MOST_COUNTED:,}"
    subject = "1 message is" if count == 1 else f"{amount} messages are"
    cause = "a running server or `postroom meaning index` goes on, newest first"
    return [f"{subject} found only by words, and not yet by meaning ({cause})"] if count else []


def unsearched_documents(view: View, query: Query) -> list[str]:
    """Report the documents that the index lacks, among the mail that matches the query."""
    count = view.count_unsearched(Selection(query, view.scope), _MOST_COUNTED)
    amount = f"{count:,}" if count < _MOST_COUNTED else f"at least {_MOST_COUNTED:,}"
    subject = "1 document was" if count == 1 else f"{amount} documents were"
    return [f"{subject} not searched, or only in part"] if count else []


def _names(view: View, folders: Sequence[StoredFolder]) -> str:
    if any(each.id in view.scope.hidden for each in folders):
        return "its folders"
    names = ", ".join(each.name for each in folders[:_MOST_NAMED])
    more = len(folders) - _MOST_NAMED
    return f"{names} and {counted(more, 'more folder')}" if more > 0 else names


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds > 2 * size:
            return f"{math.ceil(seconds / size)} {unit}"
    return f"{max(2, math.ceil(seconds))} seconds"


def _minute(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="minutes")
