"""A typed query, made ready for each account's catalog."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from postroom.app.account import Account
from postroom.catalog.selection import Selection, ServerHits
from postroom.catalog.view import View
from postroom.model.errors import InvalidArgument, NotFound
from postroom.model.folder_names import is_glob, role_named
from postroom.model.query import And, Field, In, InAccount, Me, Or, Query, Saved, Term, Text
from postroom.query.parser import parse_query
from postroom.query.tree import body_terms, conjuncts, rewrite, terms
from postroom.sync import coverage
from postroom.sync.layout import Layout
from postroom.sync.server_search import ServerSearch
from postroom.tools.arguments import did_you_mean
from postroom.tools.declaration import Call
from postroom.tools.survey import Survey

_SERVER_PATIENCE = 8.0
_MOST_SERVER_TERMS = 6


class Part(NamedTuple):
    """One account's share of a query."""

    account: Account
    view: View
    selection: Selection


class Inquiry:
    def __init__(self, call: Call, text: str, account: str | None) -> None:
        self.query = parse_query(text)
        self._room = call.room
        named = [part.name for part in conjuncts(self.query) if isinstance(part, InAccount)]
        self.survey = Survey(call, account or next(iter(named), None))

    @contextlib.contextmanager
    def parts(self) -> Iterator[list[Part]]:
        server_hits = self._ask_servers()
        with self.survey.views() as views:
            self.survey.require_mail(views)
            parts = []
            for account, query in self._resolve(views).items():
                view = views[account]
                hits, finished = server_hits.get(account, ({}, False))
                selection = Selection(query, view.scope, hits)
                parts.append(Part(account, view, selection))
                self.survey.note_missing_mail(account, view, selection.folders)
                if body_terms(query):
                    gaps = coverage.missing_text(account.target, view, selection.folders, finished)
                    self.survey.note(account, gaps)
            self._check_folders(views)
            yield parts

    def _resolve(self, views: Mapping[Account, View]) -> dict[Account, Query]:
        needs_owner = any(isinstance(term, Me) for term, _ in terms(self.query))
        owner = self._owner_addresses(views) if needs_owner else []

        def resolved(account: Account, term: Term) -> Query:
            if isinstance(term, Me):
                return Or(tuple(Text(term.field, address) for address in owner))
            if isinstance(term, InAccount):
                return And() if self._room.account(term.name) is account else Or()
            if isinstance(term, Saved):
                raise NotFound(f"No saved search is called {term.name!r}.")
            return term

        return {account: rewrite(self.query, partial(resolved, account)) for account in views}

    def _owner_addresses(self, views: Mapping[Account, View]) -> list[str]:
        addresses = [address for account in self._room.accounts for address in account.addresses]
        for account, view in views.items():
            if not account.addresses:
                addresses += view.usual_senders(view.scope.folder_ids("sent"))
        if not addresses:
            raise InvalidArgument(
                '"me" is unknown: no account has an `email` setting or sent mail.',
                hint="Search for the address itself.",
            )
        return addresses

    def _check_folders(self, views: Mapping[Account, View]) -> None:
        """A mistyped folder is an error, not an empty answer."""
        if not all(view.scope.folders for view in views.values()):
            return  # an account's folders are not known yet
        for term, _ in terms(self.query):
            if not isinstance(term, In) or role_named(term.folder) or is_glob(term.folder):
                continue
            if not any(view.scope.folder_ids(term.folder) for view in views.values()):
                names = [name for view in views.values() for name in view.scope.stored]
                raise NotFound(
                    f"No folder is called {term.folder!r}.{did_you_mean(term.folder, names)}",
                    hint="list_accounts shows the folders. Quote a name that has spaces.",
                )

    def _ask_servers(self) -> dict[Account, tuple[ServerHits, bool]]:
        """Where mail or text is not cached yet, the server's own search fills in."""
        texts = [(t, wanted) for t, wanted in terms(self.query) if isinstance(t, Text)]
        texts = [(t, wanted) for t, wanted in texts if t.field != Field.TYPE and t.text.strip()]
        remote = [a for a in self.survey.accounts if a.source.server and not a.scheduler.error]
        if not (texts and remote):
            return {}
        in_bodies = dict(body_terms(self.query))
        searches = {}
        with self.survey.views() as views:
            for account, query in self._resolve(views).items():
                view = views[account]
                folder_ids = Selection(query, view.scope).folders
                if account in remote and in_bodies and view.count_textless(folder_ids):
                    homes = coverage.homes_of(view, folder_ids)
                else:
                    homes = coverage.unsynced(view, folder_ids)
                if account in remote and homes:
                    layout = Layout(view.scope.folders, account.settings)
                    asked = texts[:_MOST_SERVER_TERMS]
                    searches[account] = ServerSearch(account.target, layout, homes, asked)
        answers: dict[Account, tuple[ServerHits, bool]] = {}
        for account, search in searches.items():
            hits = search.run(_SERVER_PATIENCE / len(searches))
            finished = search.finished and len(texts) <= _MOST_SERVER_TERMS
            answers[account] = {t: seqs for t, seqs in hits.items() if t in in_bodies}, finished
        return answers
