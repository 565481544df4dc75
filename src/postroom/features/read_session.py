"""The start of every read: bring the catalogs up to date, open them, and note what they lack."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence, Set

from postroom.app.account import Account
from postroom.catalog.catalog import get_status
from postroom.catalog.counts import folder_sizes
from postroom.catalog.view import View
from postroom.features.call import Call
from postroom.features.results import sentence
from postroom.model.errors import CacheReplaced, StorageError, describe, with_message
from postroom.sync import coverage
from postroom.sync.context import SyncRequest

# How long after a sync began a read still waits for it. A server goes on in the background.
# A command does not, so it waits longer, and for files on disk to the end.
_SERVER_TIMEOUT = 3.0
_COMMAND_TIMEOUT = 15.0
_PROGRESS_SECONDS = 0.2
# A sync of this many messages outlasts the timeout, so a server answers once the newest are in.
_LONG_SYNC = 10_000
_EAGER_SECONDS = 0.05


class ReadSession:
    """The accounts that one call reads. Creating it syncs them, unless `syncs` is false.

    `gaps` collects a clause for each thing that the result lacks, for its `incomplete`.
    """

    def __init__(self, call: Call, account: str | None = None, *, syncs: bool = True) -> None:
        self.call, self.room = call, call.room
        self.accounts = call.room.chosen(account, call.tool)
        self.gaps = call.room.left_out(account, call.tool)
        self._tokens: dict[Account, object] = {}  # of the catalog files that it first saw
        self._checking = self._check(call) if syncs else set()

    def _check(self, call: Call) -> set[Account]:
        """Sync where that is due. Returns the accounts that may still be out of date."""
        began = time.monotonic()
        due, late = list(self.accounts), set()
        # A sync that was under way may have passed the folder that changed, so another follows.
        for _ in range(2):
            requests = {each: each.scheduler.check_before_read() for each in due}
            due = []
            for each, sync in requests.items():
                if sync is None:
                    continue
                timeout = self._timeout(each) - max(0, sync.requested - began)
                wait_for(call, each, sync, timeout, self.room.is_watching)
                if not sync.done.is_set():
                    late.add(each)
                elif not (sync.error or each.scheduler.is_current(began)):
                    due.append(each)
        return late | {a for a in self.accounts if not a.scheduler.is_current(call.started)}

    def _timeout(self, account: Account) -> float:
        if self.room.is_watching:
            return _SERVER_TIMEOUT
        return _COMMAND_TIMEOUT if account.source.server else float("inf")

    @contextlib.contextmanager
    def views(self) -> Iterator[dict[Account, View]]:
        """Open each catalog. A view is an open transaction, so make no network call inside."""
        with contextlib.ExitStack() as stack:
            views = {}
            for account in self.accounts:
                try:
                    views[account] = stack.enter_context(account.view())
                except StorageError as fault:
                    if len(self.accounts) == 1:
                        raise
                    self.note(account, [describe(fault)])
            for account, view in views.items():
                # What earlier views gave, row numbers above all, means nothing in another file.
                token = get_status(view.db, "token")
                if self._tokens.setdefault(account, token) != token:
                    raise CacheReplaced("The cache is being rebuilt.", hint="Call again.")
            yield views

    def require_mail(self, views: Mapping[Account, View]) -> None:
        """Raise if every account failed and none has cached mail, which "no hits" would hide."""
        errors = {each: error for each in views if (error := each.scheduler.error)}
        if (
            errors
            and len(errors) == len(views)
            and not any(v.scope.folders for v in views.values())
        ):
            causes = [
                f"account {each.name}: {views[each].scope.redact(describe(error))}"
                for each, error in errors.items()
            ]
            first = next(iter(errors.values()))
            raise with_message(first, sentence(self.gaps + causes))

    def note_missing_mail(
        self, account: Account, view: View, folder_ids: Set[int] | None = None
    ) -> None:
        scheduler, checking = account.scheduler, account in self._checking
        since = scheduler.synced_from_in(coverage.homes_of(view, folder_ids)) if checking else 0.0
        gaps = coverage.missing_mail(view, folder_ids, scheduler.error, checking, since)
        self.note(account, gaps + [coverage.BLOCKED] * scheduler.is_blocked)

    def note(self, account: Account, gaps: Sequence[str]) -> None:
        self.gaps += [f"account {account.name}: {gap}" for gap in gaps]

    @property
    def incomplete(self) -> str:
        return sentence(self.gaps)


def wait_for(
    call: Call, account: Account, sync: SyncRequest, timeout: float, is_eager: bool = False
) -> None:
    """Wait for a sync, and report its progress. With `is_eager`, stop early in a long one.

    Progress is read from the catalog, since another process may be doing the work.
    """
    first: int | None = None
    step = _EAGER_SECONDS if is_eager else _PROGRESS_SECONDS
    while not call.cancelled.is_set():
        left = sync.requested + timeout - time.monotonic()
        if sync.done.wait(max(0, min(left, step))) or left <= 0:
            return
        if account.scheduler.is_blocked:
            return
        with contextlib.suppress(StorageError), account.view() as view:
            arrivals = get_status(view.db, "arrivals") or 0
            pending = sum(each.progress.pending or 0 for each in view.scope.stored.values())
            if is_eager and arrivals and pending >= _LONG_SYNC:
                return
            if view.scope.hidden:
                arrivals = sum(total for total, _ in folder_sizes(view).values())
            first = arrivals if first is None else first
            call.report_progress(arrivals - first, arrivals - first + pending, account.name)
