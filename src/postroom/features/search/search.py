"""A search: a query parsed, and turned into a selection in each account's catalog."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from postroom.app.account import Account
from postroom.app.room import Postroom
from postroom.catalog import comparisons
from postroom.catalog.comparisons import HeaderValues
from postroom.catalog.duplicates import RepeatedHits, among_hits
from postroom.catalog.selection import Selection, ServerHits
from postroom.catalog.view import View
from postroom.features.call import Call
from postroom.features.read_session import ReadSession
from postroom.features.search.lookup import by_preference
from postroom.model.errors import (
    InvalidArgument,
    NotFound,
    PostroomError,
    StorageError,
    Unsupported,
    did_you_mean,
)
from postroom.model.folders import Role, is_glob, role_named
from postroom.model.message import Extent
from postroom.model.query import (
    And,
    Compared,
    Field,
    GmailQuery,
    In,
    InAccount,
    Me,
    Or,
    Query,
    Saved,
    Term,
    Text,
    Uids,
)
from postroom.model.wording import counted_are
from postroom.query import tree
from postroom.query.fields import SAVED_SEARCH_FIELDS, SEARCH_FIELDS, unknown_field
from postroom.query.foreign_fields import field_like_words, refuse_fields_of_others
from postroom.query.parser import parse_query
from postroom.query.punctuation import with_whole_numbers
from postroom.query.uids import has_uids, lacks_uid_folder, with_uid_folders
from postroom.sync import coverage
from postroom.sync.folder_layout import FolderLayout

if TYPE_CHECKING:
    from postroom.features.search.gmail import GmailSearch

_ADDRESS_HEADERS = ("to", "cc", "bcc")
# Few servers have these folders, so no hits there does not mean no such mail.
_INSTEAD = {Role.ALL: "in:anywhere", Role.FLAGGED: "is:flagged"}
_SERVER_TIMEOUT = 8.0
_MOST_SERVER_TERMS = 6
_COMPARING_SECONDS = 15.0
_FEW_HITS = 10
# A search waits for attachments only if few are left, and only this long after indexing
# began. A server goes on in the background, and a command does not.
_FEW_UNOPENED = 500
_WATCHING_FILE_TIMEOUT = 1.0
_COMMAND_FILE_TIMEOUT = 8.0


class AccountSearch(NamedTuple):
    """The part of a search that runs in one account."""

    account: Account
    view: View
    selection: Selection


def owner_addresses(room: Postroom) -> list[str]:
    """What `me` stands for in a query."""
    from postroom.features.owner import owner_of

    addresses = owner_of(room).search_terms()
    if not addresses:
        raise InvalidArgument(
            '"me" is unknown: no account has an `email` setting or sent mail.',
            hint="Search for the address itself.",
        )
    return addresses


def _accounts_named(query: Query) -> list[str]:
    return [part.name for part in tree.conjuncts(query) if isinstance(part, InAccount)]


def _with_question(query: Query, about: str) -> Query:
    return And((query, Text(Field.ANY, about))) if about else query


class Search:
    """A query over the accounts that a call may read. Creating it brings them up to date."""

    def __init__(
        self,
        call: Call,
        text: str,
        account: str | None,
        *,
        is_stored: bool = False,
        is_for_change: bool = False,
    ) -> None:
        """In a rule's stored query, what only looks like a field is text, and `from:` is From."""
        self.room, self.text, self.account_name = call.room, text, account
        self._is_stored, self._is_for_change = is_stored, is_for_change
        self.query = tree.as_sent(self._parse(text)) if is_stored else self._parse(text)
        if assumes_inbox := lacks_uid_folder(self.query):
            self.query = And((In("inbox"), self.query))
        if has_uids(self.query):
            self.query = with_uid_folders(self.query)
        self._field_like = [] if is_stored else [*field_like_words(text)]
        if self._field_like:
            refuse_fields_of_others(text)
        named = _accounts_named(self.query)
        self.session = ReadSession(call, account or next(iter(named), None))
        if assumes_inbox:
            self.session.gaps.append("only the Inbox was searched, since uid: has no in: beside it")

    @cached_property
    def _owner_addresses(self) -> list[str]:
        return owner_addresses(self.room)

    @contextlib.contextmanager
    def parts(self, about: str = "") -> Iterator[list[AccountSearch]]:
        """Open each account's selection, and note in the session what it may miss.

        `about` is a question that will be looked for in the hits' text and attachments.
        """
        server_hits = self._ask_servers()
        asked = _with_question(self.query, about)
        if tree.file_terms(asked) or tree.name_terms(asked) or tree.asks_for_unsearched(asked):
            self._await_attachments()
        gmail = self._ask_gmail()
        with self.session.views() as views:
            self.session.require_mail(views)
            self._check_folders(views)
            parts = []
            for account, query in self._resolve(views, gmail=gmail).items():
                view = views[account]
                hits, finished = server_hits.get(account, ({}, False))
                selection = Selection(query, view.scope, hits)
                parts.append(AccountSearch(account, view, selection))
                self.session.note_missing_mail(account, view, selection.folders)
                query = _with_question(query, about)
                if tree.body_terms(query):
                    gaps = coverage.missing_text(
                        account.sync_context, view, selection.folders, finished and not about
                    )
                    self.session.note(account, gaps)
                elif tree.asks_for_duplicates(query) and view.count_textless(selection.folders):
                    gap = "mail that was delivered twice is not found where its text is not cached"
                    self.session.note(account, [gap])
                self.session.note(
                    account, coverage.missing_attachments(account.sync_context, view, query)
                )
            if not server_hits:
                self._check_field_like_words(views)
            yield parts

    def note_unsearched(self, parts: Sequence[AccountSearch], hits: int) -> None:
        """With few hits, mention the documents that are not indexed, since they may match."""
        words = {term for term, _ in tree.file_terms(self.query)}
        if words and hits <= _FEW_HITS and not tree.asks_for_unsearched(self.query):
            advice = "to list such files, put has:unsearched in place of the bare words"
            self._note_unsearched(parts, words, advice)

    def note_unranked(self, parts: Sequence[AccountSearch], matches: int) -> None:
        """As `note_unsearched`, for the few matches of a question."""
        if matches <= _FEW_HITS and not tree.asks_for_unsearched(self.query):
            words = {term for term, _ in tree.file_terms(self.query)}
            self._note_unsearched(parts, words, "to list such files, query has:unsearched alone")

    def note_unsearched_hits(self, parts: Sequence[AccountSearch]) -> None:
        """Warn that a hit of `-word` may have the word in a document that is not indexed."""
        if not all(wanted for _, wanted in tree.file_terms(self.query)):
            advice = (
                "so a hit may have a word that the query excludes: -has:unsearched leaves such"
                " mail out. To list the files, add has:unsearched"
            )
            self._note_unsearched(parts, set(), advice)

    def _note_unsearched(
        self, parts: Sequence[AccountSearch], unknown: Set[Text], advice: str
    ) -> None:
        known = len(self.session.gaps)
        for account, view, selection in parts:
            widest = tree.relaxed(selection.query, unknown)
            self.session.note(account, coverage.unsearched_documents(view, widest))
        if len(self.session.gaps) > known:
            self.session.gaps[-1] += f' ({advice}, in search_mail with group="attachment")'

    def reworded(self, text: str, views: Mapping[Account, View]) -> list[AccountSearch]:
        """Another query on the same accounts, answered from the catalogs alone."""
        query = self._parse(text)
        if not self.account_name and _accounts_named(query) != _accounts_named(self.query):
            raise Unsupported("That query would read other accounts.")
        if any(isinstance(term, GmailQuery | Uids) for term, _ in tree.terms(query)):
            raise Unsupported("That query needs a server, or names mail by its number.")
        queries = self._resolve(views, query)
        return [
            AccountSearch(a, views[a], Selection(each, views[a].scope))
            for a, each in queries.items()
        ]

    def _parse(self, text: str) -> Query:
        query = parse_query(text, allowed=() if self._is_stored else SEARCH_FIELDS)
        if any(isinstance(term, Saved) for term, _ in tree.terms(query)):
            from postroom.features.search.saved import expanded, visible_searches

            allowed = () if self._is_stored else SAVED_SEARCH_FIELDS
            query = expanded(query, visible_searches(self.room), allowed)
        return with_whole_numbers(query)

    def _await_attachments(self) -> None:
        timeout = _WATCHING_FILE_TIMEOUT if self.room.is_watching else _COMMAND_FILE_TIMEOUT
        requests = []
        for scheduler in (account.scheduler for account in self.session.accounts):
            attachments = scheduler.attachments
            with contextlib.suppress(StorageError):
                is_quick = attachments.count_waiting(_FEW_UNOPENED) < _FEW_UNOPENED
                if is_quick and scheduler.is_idle and not scheduler.error:
                    requests.append(attachments.running or attachments.request())
        for sync in filter(None, requests):
            sync.done.wait(max(0, sync.requested + timeout - time.monotonic()))

    def _resolve(
        self,
        views: Mapping[Account, View],
        other: Query | None = None,
        *,
        roughly: bool = False,
        gmail: "GmailSearch | None" = None,
    ) -> dict[Account, Query]:
        """Each account's query, with `me`, `account:`, `uid:`, `gmraw:` and comparisons worked out.

        `roughly` skips the last three, so it may match more.
        """
        asked = other or self.query
        if roughly:
            slow = {t for t, _ in tree.terms(asked) if isinstance(t, Compared | GmailQuery | Uids)}
            asked = tree.relaxed(asked, slow)
        needs_owner = any(isinstance(term, Me) for term, _ in tree.terms(asked))
        owner = self._owner_addresses if needs_owner else []

        def resolved(account: Account, term: Term) -> Query:
            if isinstance(term, Me):
                return Or(tuple(Text(term.field, address, as_sent=True) for address in owner))
            if isinstance(term, InAccount):
                return And() if self.room.account(term.name) is account else Or()
            return term

        queries = {account: tree.rewrite(asked, partial(resolved, account)) for account in views}
        if has_uids(asked):
            from postroom.features.search.uids import resolve_uids

            queries = resolve_uids(views, queries)
        if gmail:
            queries = gmail.resolve(views, queries)
        for account, view in views.items():
            [queries[account]], gaps = compared(
                account, view, [queries[account]], _COMPARING_SECONDS / len(views)
            )
            self.session.note(account, [] if other else gaps)
        return queries

    def _check_folders(self, views: Mapping[Account, View]) -> None:
        """A mistyped folder is an error, not an empty answer."""
        if not all(view.scope.folders for view in views.values()):
            return  # an account's folders are not known yet
        for term, _ in tree.terms(self.query):
            if not isinstance(term, In) or is_glob(term.folder):
                continue
            if any(view.scope.folder_ids(term.folder) for view in views.values()):
                continue
            role = role_named(term.folder)
            if role in _INSTEAD:
                gap = f"no account has a folder for in:{role}: try {_INSTEAD[role]}"
                self.session.gaps.append(gap)
            elif not role:
                names = [name for view in views.values() for name in view.scope.stored]
                raise NotFound(
                    f"No folder is called {term.folder!r}.{did_you_mean(term.folder, names)}",
                    hint="list_accounts shows the folders. Quote a name that has spaces.",
                )

    def _check_field_like_words(self, views: Mapping[Account, View]) -> None:
        """`ticket:4711` is text if some mail has it, and otherwise a field that we lack."""
        for name, word in self._field_like:
            text = Text(Field.ANY, word.rstrip("*"), prefix=word.endswith("*"))
            query = And((text, In("anywhere")))
            if not any(view.count(Selection(query, view.scope), 1) for view in views.values()):
                raise unknown_field(name)

    def _ask_gmail(self) -> "GmailSearch | None":
        if not any(isinstance(term, GmailQuery) for term, _ in tree.terms(self.query)):
            return None
        from postroom.features.search.gmail import GmailSearch

        gmail = GmailSearch(self.session, self.query, is_strict=self._is_for_change)
        with self.session.views() as views:
            gmail.note_scopes(views, self._resolve(views, roughly=True))
        gmail.ask()
        return gmail

    def _ask_servers(self) -> dict[Account, tuple[ServerHits, bool]]:
        """Use the server's own search where mail or text is not cached yet.

        Returns each account's hits, and whether its search finished.
        """
        texts = [(t, wanted) for t, wanted in tree.terms(self.query) if isinstance(t, Text)]
        texts = [(t, wanted) for t, wanted in texts if t.field != Field.TYPE and t.text.strip()]
        remote = [a for a in self.session.accounts if a.source.server and not a.scheduler.error]
        if not (texts and remote):
            return {}
        from postroom.sync.server_search import ServerSearch

        in_bodies = dict(tree.body_terms(self.query))
        searches = {}
        with self.session.views() as views:
            for account, query in self._resolve(views, roughly=True).items():
                view = views[account]
                folder_ids = Selection(query, view.scope).folders
                if account in remote and in_bodies and view.count_textless(folder_ids):
                    homes = coverage.homes_of(view, folder_ids)
                else:
                    homes = coverage.unsynced(view, folder_ids)
                if account in remote and homes:
                    layout = FolderLayout(view.scope.all_folders, account.settings)
                    asked = texts[:_MOST_SERVER_TERMS]
                    searches[account] = ServerSearch(account.sync_context, layout, homes, asked)
        answers: dict[Account, tuple[ServerHits, bool]] = {}
        for account, search in searches.items():
            hits = search.run(_SERVER_TIMEOUT / len(searches))
            finished = search.finished and len(texts) <= _MOST_SERVER_TERMS
            # A server cannot tell the sender's own words from quoted ones.
            finished = finished and not any(term.field == Field.WROTE for term in hits)
            # Nor does every server look inside words.
            finished = finished and not any(term.suffix for term in in_bodies)
            sure = {
                t: seqs for t, seqs in hits.items() if t in in_bodies and t.field != Field.WROTE
            }
            answers[account] = sure, finished
        return answers


class Distinct:
    """A search's hits with each mail once, however many accounts have it.

    `parts` leaves such a mail to the preferred account, and `whole` has it in each.
    """

    def __init__(self, parts: Sequence[AccountSearch]) -> None:
        by_account = {part.account: part for part in parts}
        self.whole = [by_account[account] for account in by_preference(by_account)]
        self.sides = [(part.view, part.selection) for part in self.whole]

    @cached_property
    def repeats(self) -> list[RepeatedHits]:
        return among_hits(self.sides) if len(self.sides) > 1 else []

    @property
    def repeat_count(self) -> int:
        return sum(len(each.seqs) for each in self.repeats)

    @cached_property
    def parts(self) -> list[AccountSearch]:
        left_out: list[list[int]] = [[] for _ in self.whole]
        for each in self.repeats:
            left_out[each.place] += each.seqs
        return [
            part._replace(selection=part.selection.without(seqs)) if seqs else part
            for part, seqs in zip(self.whole, left_out, strict=True)
        ]

    @cached_property
    def total(self) -> int:
        return sum(view.count(selection) for view, selection in self.sides) - self.repeat_count


def compared(
    account: Account, view: View, queries: Sequence[Query], seconds: float = math.inf
) -> tuple[list[Query], list[str]]:
    """Return the queries with their comparisons evaluated, and gaps for what was left out.

    A comparison is a term that the index cannot answer, so it is tried on each message's fields.
    They come from rules, `header:` and a mail program's saved searches.
    """
    found = comparisons.resolve(view, queries, partial(_headers, account, view), seconds)
    gaps = (
        (found.undecided, "whose text or headers are not on this computer"),
        (found.unreached, "the oldest, for lack of time: narrow the query by date or folder"),
    )
    return found.queries, [
        f"{counted_are(count, 'message')} left out, {why}" for count, why in gaps if count
    ]


def _headers(
    account: Account, view: View, seqs: Sequence[int], names: set[str]
) -> dict[int, HeaderValues]:
    found: dict[int, HeaderValues] = {}
    for seq, raw, is_complete in _header_blocks(account, view, seqs):
        known = names if is_complete else _ADDRESS_HEADERS
        found[seq] = dict.fromkeys(known, ()) | dict(_values(raw, names))
    return found


def _header_blocks(
    account: Account, view: View, seqs: Sequence[int]
) -> Iterator[tuple[int, bytes, bool]]:
    in_files: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for seq, message in view.summaries(seqs).items():
        if not account.source.server:
            home, locator = message.placements[0].home, message.placements[0].locator
            in_files[home.name, home.progress.checkpoint.epoch][locator] = seq
        elif download := account.downloaded(message, Extent.HEADERS):
            yield seq, download.raw, True
    for (folder, epoch), by_locator in in_files.items():
        with contextlib.suppress(PostroomError, OSError):  # the rest count as undecided
            for copy in account.source.reader.fetch(folder, epoch, [*by_locator], Extent.HEADERS):
                if not copy.error:
                    yield by_locator[copy.locator], copy.raw, not copy.is_stand_in


def _values(raw: bytes, names: set[str]) -> HeaderValues:
    from postroom.formats.mime.addresses import parse_addresses
    from postroom.formats.mime.fields import fields_in, header_value

    values: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for field, value in fields_in(raw):
        name = field.decode("latin-1").strip().lower()
        if name in _ADDRESS_HEADERS:
            values[name] += parse_addresses(value)
        elif name in names:
            values[name].append((header_value(value).strip(),))
    return values
