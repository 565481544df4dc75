"""`gmraw:`, which Gmail itself answers. Its hits are then filtered and counted as any others."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from postroom.app.account import Account
from postroom.catalog import uids
from postroom.catalog.folders import StoredFolder
from postroom.catalog.messages import arrived_after
from postroom.catalog.selection import Selection
from postroom.catalog.view import View
from postroom.features.read_session import ReadSession
from postroom.model.errors import (
    ConnectionFailed,
    LimitExceeded,
    PostroomError,
    Stale,
    Unsupported,
    as_postroom_error,
    describe,
    with_message,
)
from postroom.model.gmail_search import GmailHits, GmailSearcher
from postroom.model.query import Among, And, GmailQuery, Not, Or, Query, Term
from postroom.model.wording import counted_are
from postroom.query import tree
from postroom.sync import coverage
from postroom.system.threads import in_parallel

_MOST_TERMS = 10


class _Scope(NamedTuple):
    homes: Sequence[StoredFolder]  # the folders that the server is asked about
    last_arrival: int


class GmailSearch:
    """One search's questions to its accounts' servers: `note_scopes`, `ask`, then `resolve`.

    An account without an answer has no hits, since `-gmraw:x` would otherwise match all its mail.
    With `is_strict` that is an error, because a plan could give that mail to its next query.
    """

    def __init__(self, session: ReadSession, query: Query, *, is_strict: bool) -> None:
        self._session, self._is_strict = session, is_strict
        found = [(t.text, yes) for t, yes in tree.terms(query) if isinstance(t, GmailQuery)]
        self._texts = [*dict.fromkeys(text for text, _ in found)]
        self._is_negated = not all(wanted for _, wanted in found)
        if len(self._texts) > _MOST_TERMS:
            raise LimitExceeded(
                f"The query has more than {_MOST_TERMS} gmraw: terms.", hint="Join them in one."
            )
        self._scopes: dict[Account, _Scope] = {}
        self._answers: dict[Account, dict[StoredFolder, GmailHits]] = {}
        self._errors: dict[Account, PostroomError] = {}

    def note_scopes(self, views: Mapping[Account, View], widest: Mapping[Account, Query]) -> None:
        """`widest` has each account's query, widened to whatever it could match."""
        for account, view in views.items():
            homes = coverage.homes_of(view, Selection(widest[account], view.scope).folders)
            listed = [home for home in homes if home.progress.checkpoint.epoch]
            self._scopes[account] = _Scope(listed, view.last_arrival())

    def ask(self) -> None:
        """Call it with no view open."""
        give_up = self._session.call.should_stop_waiting
        for account, run in in_parallel(self._ask, self._scopes, give_up).items():
            try:
                if not run.done():
                    raise ConnectionFailed("Its server did not answer in time.")
                self._answers[account] = run.result()
            except (PostroomError, OSError) as fault:
                self._errors[account] = as_postroom_error(fault)

    def _ask(self, account: Account) -> dict[StoredFolder, GmailHits]:
        server = account.source.server
        # Asking again would wait out a timeout, or repeat a password that was refused.
        if server and account.scheduler.error:
            raise account.scheduler.error
        if not (isinstance(server, GmailSearcher) and server.is_gmail()):
            raise Unsupported(
                "It is not read from Gmail's IMAP server.",
                hint="Set account to one that is, or write the query in postroom's own terms.",
            )
        return {
            home: server.search_gmail(
                home.name,
                home.progress.checkpoint.epoch,
                self._texts,
                with_searched=self._is_negated,
            )
            for home in self._scopes[account].homes
        }

    def resolve(
        self, views: Mapping[Account, View], queries: Mapping[Account, Query]
    ) -> dict[Account, Query]:
        """Replace each `gmraw:` by its messages, and note which mail was not searched."""
        resolved: dict[Account, Query] = dict.fromkeys(queries, Or())
        for account in (each for each in self._answers if each in queries):
            try:
                resolved[account] = self._resolved(account, views[account], queries[account])
            except Stale as fault:
                self._errors[account] = fault
        errors = [(account, error) for account, error in self._errors.items() if account in views]
        # That Gmail is out of reach says more than that another account is not Gmail.
        errors.sort(key=lambda each: isinstance(each[1], Unsupported))
        for account, error in errors:
            cause = views[account].scope.redact(describe(error))
            if self._is_strict or len(errors) == len(views):
                raise with_message(error, f"gmraw: cannot search account {account.name}: {cause}.")
            self._session.note(account, [f"left out, since gmraw: cannot search it: {cause}"])
        return resolved

    def _resolved(self, account: Account, view: View, query: Query) -> Query:
        found: dict[str, set[int]] = {text: set() for text in self._texts}
        unsearched: set[int] = set()
        epochs = {i: each.progress.checkpoint.epoch for i, each in view.scope.by_id.items()}
        for home, hits in self._answers[account].items():
            if epochs.get(home.id) != home.progress.checkpoint.epoch:
                raise _changed()
            for text, numbers in hits.found.items():
                found[text] |= uids.held_at(view, home.id, numbers)
            if hits.searched is not None:
                unsearched |= uids.held_at(view, home.id, hits.searched, is_rest=True)
        late = arrived_after(view.db, self._scopes[account].last_arrival)
        if self._is_strict and (late or unsearched):
            raise _changed()

        def replaced(term: Term) -> Query:
            return Among(frozenset(found[term.text])) if isinstance(term, GmailQuery) else term

        exact = tree.rewrite(query, replaced)
        if not (left_out := frozenset(unsearched.union(late) if self._is_negated else ())):
            return exact
        if count := view.count(Selection(And((exact, Among(left_out))), view.scope)):
            subject = counted_are(count, "message")
            gap = f"{subject} left out, which came or went during Gmail's search"
            self._session.note(account, [gap])
        return And((exact, Not(Among(left_out))))


def _changed() -> Stale:
    return Stale("Its mail changed during the search.", hint="Call sync_mail, then try again.")
