"""Reading one account's catalog, within its scope and at one moment."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from postroom.catalog import folders, revisions
from postroom.catalog.attachments import Queue
from postroom.catalog.catalog import get_status
from postroom.catalog.compression import unpack_text
from postroom.catalog.downloads import Key
from postroom.catalog.folders import StoredFolder
from postroom.catalog.indexed_message import stored_attachments
from postroom.catalog.links import link_key
from postroom.catalog.placements import split_tags
from postroom.catalog.schema import SEQ_SHIFT, Trait
from postroom.catalog.scope import Scope, sql_list
from postroom.catalog.selection import Selection
from postroom.catalog.tallies import WITH_PATTERNS
from postroom.model.folders import Flag, Role, source_locator
from postroom.model.frozen import Frozen
from postroom.model.ids import format_id
from postroom.model.message import Address, Attachment
from postroom.model.query import And
from postroom.system.database import Transaction

# Asking where a match lies takes twice as long as finding it. A count spares that if its hits
# pass a hundred plus a hundredth of the mail, and are several for each message out of scope.
_FEW_HITS = 100
_MATCHES_FOR_EACH_OTHER = 10


class Placement(NamedTuple):
    folder: StoredFolder
    home: StoredFolder
    locator: str
    uid: int | None
    flags: int
    tags: tuple[str, ...]
    discarded: bool  # in Trash or Junk

    @property
    def source_locator(self) -> str:
        return source_locator(self.locator, self.uid)


class Summary(NamedTuple):
    seq: int
    id: str
    key: Key
    thread: int
    date: int | None
    size: int
    traits: int
    sender: Address
    message_id: str
    subject: str
    attachments: tuple[Attachment, ...]
    packed_text: bytes
    placements: list[Placement]
    stated: int | None = None  # its Date, where that is implausible and `date` is its arrival
    fingerprint: int = 0

    @property
    def text(self) -> str:
        return unpack_text(self.packed_text)

    @property
    def kept(self) -> list[Placement]:
        """The placements that decide its flags: outside Trash and Junk, if it has any."""
        return [p for p in self.placements if not p.discarded] or self.placements

    @property
    def unread(self) -> bool:
        return any(not placement.flags & int(Flag.SEEN) for placement in self.kept)

    def has_flag(self, flag: Flag) -> bool:
        return any(placement.flags & int(flag) for placement in self.kept)


class Arrival(NamedTuple):
    seq: int
    number: int  # its id
    arrival: int


class Placed(Frozen):
    """The mail that postroom itself put into one account.

    Messages are named by `messages.identity`, which twins share and a rebuilt catalog gives again.
    """

    unsent: Set[int] = frozenset()  # added anywhere, or moved into Sent from elsewhere
    sent: Set[int] = frozenset()  # filed by the outbox
    renamed: Mapping[str, int] = field(default_factory=dict)  # folders made Sent, and when


class Stamp(NamedTuple):
    revision: int
    sight: object  # the catalog's file, and how the view sees its folders


@lru_cache(maxsize=8)
def _scope(rows: tuple[Any, ...], hidden_folders: tuple[str, ...], are_real: bool) -> Scope:
    """Cached, since one call may open hundreds of views on an account with thousands of folders."""
    return Scope(folders.from_rows(rows), hidden_folders, are_real)


class View:
    def __init__(
        self,
        db: Transaction,
        hidden_folders: Sequence[str] = (),
        find_placed: Callable[[Set[str]], Placed] = lambda _: Placed(),
    ) -> None:
        """`find_placed` is given the names of the Sent folders, and only called if needed."""
        self.db = db
        self._find_placed = find_placed
        rows = tuple(folders.read_rows(db))
        self.scope = _scope(rows, tuple(hidden_folders), folders.are_real(db)).within(db)
        self._visible = self.scope.any_placement("seq")

    @cached_property
    def placed(self) -> Placed:
        return self._find_placed({f.name for f in self.scope.all_folders if f.role == Role.SENT})

    @property
    def stamp(self) -> Stamp:
        """A value that is equal in two views only if they show the same mail in the same places."""
        scope, token = self.scope, get_status(self.db, "token")
        sight = token, [*scope.by_id], scope.all_folders, self._visible, self.placed
        return Stamp(revisions.current(self.db), sight)

    def placed_since(self, stamp: Stamp) -> set[int] | None:
        """Return the messages that came, went, moved or were flagged. None if that is unknown."""
        is_alike = stamp.sight == self.stamp.sight
        return revisions.placed_since(self.db, stamp.revision) if is_alike else None

    def is_sent(self, placement: str) -> str:
        """SQL: the placement with this alias is visible, and of mail that the owner sent."""
        test = self._sent_test(placement)
        return test if test == "0" else f"{test} AND {self.scope.allows(placement)}"

    def was_sent(self, message: str) -> str:
        """SQL: the owner sent the message with this `seq`."""
        test = self._sent_test("@")
        return test if test == "0" else self.scope.any_placement(message, test)

    def _sent_test(self, placement: str) -> str:
        """Lying in Sent is no proof, since the assistant can file mail. "0" if there is no Sent."""
        placed, names, sent = self.placed, self.scope.names, self.scope.with_role(Role.SENT)
        if not sent:
            return "0"
        message = f"{placement}.message"
        tests = [f"{placement}.folder IN {sql_list(sent)}", self.is_not_placed(message)]
        renamed = {each: at for each in sent if (at := placed.renamed.get(names[each]))}
        for folder, at in renamed.items():
            since = _is_among(message, placed.sent)
            # Only without another Sent folder would the owner's mail program file into this one.
            if len(renamed) == len(sent):
                since += f" OR {message} >> {SEQ_SHIFT} BETWEEN {at} AND {int(time.time())}"
            tests.append(f"({placement}.folder != {folder} OR {since})")
        return " AND ".join(tests)

    def has_sent(self, seq: int) -> bool:
        return bool(self.db.value(f"SELECT {self.was_sent(str(seq))}"))

    def is_not_placed(self, message: str) -> str:
        """SQL: the message with this `seq` is not where it is by the assistant's doing alone."""
        return f"NOT {_is_among(message, self.placed.unsent)}" if self.placed.unsent else "1"

    def was_placed(self, seq: int) -> bool:
        """Whether the message is where it is by the assistant's doing alone."""
        return not self.db.value(f"SELECT {self.is_not_placed(str(seq))}")

    def count(self, selection: Selection, most: int = -1) -> int:
        if most < 0 and selection.is_tallied and not selection.omitted:
            patterns = f"({selection.sql()}) CROSS JOIN patterns ON pattern = seq"
            sql = f"{WITH_PATTERNS} SELECT coalesce(sum(messages), 0) FROM {patterns}"
            return int(self.db.value(sql, selection.bindings))
        if most < 0 and selection.matches_sql:
            many = _FEW_HITS + self.last_arrival() // _FEW_HITS
            if (few := self.count(selection, many)) < many:
                return few
            if count := self._count_matches(selection.matches_sql, selection.bindings):
                return count
        return self._count_rows(selection.sql(), selection.bindings, most)

    def _count_matches(self, matches: str, bindings: dict[str, Any]) -> int | None:
        """Count by leaving out the mail that is out of scope, if there is little of it."""
        all_mail = Selection(And(), self.scope)
        count = self.count_others(all_mail)
        enough = count * _MATCHES_FOR_EACH_OTHER
        if self._count_rows(matches, bindings, enough) < enough:
            return None
        if (others := self.others(all_mail, count)) is None:
            return None
        if others:
            matches += " AND +rowid NOT IN (SELECT value FROM json_each(:others))"
        return self._count_rows(matches, bindings | {"others": json.dumps(others)})

    def _count_rows(self, sql: str, bindings: dict[str, Any], most: int = -1) -> int:
        limit = f" LIMIT {most}" if most >= 0 else ""
        return int(self.db.value(f"SELECT count(*) FROM ({sql}{limit})", bindings))

    def count_others(self, selection: Selection) -> int:
        """How many stored messages are no hits."""
        return int(self.db.value("SELECT count(*) FROM messages")) - self.count(selection)

    def others(self, selection: Selection, count: int) -> list[int] | None:
        """The `count` stored messages that are no hits, if their folders give them all away."""
        unsearched = sql_list(self.scope.by_id.keys() - selection.folders)
        found = self.db.column(
            "SELECT seq FROM messages s WHERE seq IN (SELECT message FROM vanished UNION ALL"
            f" SELECT message FROM placements WHERE folder IN {unsearched})"
            f" AND NOT {selection.is_hit('s.seq')}",
            selection.bindings,
        )
        return found if len(found) == count else None

    def newest(self, selection: Selection, limit: int = -1, below: int | None = None) -> list[int]:
        sql = f"{selection.sql(high=below)} ORDER BY 1 DESC LIMIT {limit}"
        return self.db.column(sql, selection.bindings)

    def oldest(self, selection: Selection, limit: int, least: int | None = None) -> list[int]:
        sql = f"{selection.sql(low=least)} ORDER BY 1 LIMIT {limit}"
        return self.db.column(sql, selection.bindings)

    def with_claimed_author(self, selection: Selection, seqs: Collection[int]) -> set[int]:
        """Those of these hits that meet a `from:` by an author that anybody can claim."""
        if not seqs or (claimed := selection.by_claimed_authors()) is None:
            return set()
        found = self.db.column(claimed.sql(min(seqs), max(seqs) + 1), claimed.bindings)
        return set(found).intersection(seqs)

    def arrived_after(self, selection: Selection, arrival: int) -> list[int]:
        """Return later arrivals, newest first. The selection must have no text terms."""
        return self.db.column(
            f"SELECT seq FROM messages WHERE arrival > {arrival} AND EXISTS(SELECT 1 FROM"
            f" placements p WHERE p.message = seq AND {selection.placement_test})"
            " ORDER BY +seq DESC",
            selection.bindings,
        )

    def arrivals_since(self, folder_id: int, after: int) -> list[Arrival]:
        """A folder's messages with a later arrival number, oldest first."""
        return self._arrivals(folder_id, f"arrival > {after}")

    def arrivals_until(self, folder_id: int, last: int) -> list[Arrival]:
        return self._arrivals(folder_id, f"arrival <= {last}")

    def arrivals_among(self, folder_id: int, arrivals: Iterable[int]) -> list[Arrival]:
        return self._arrivals(folder_id, f"arrival IN {sql_list(arrivals)}")

    def _arrivals(self, folder_id: int, condition: str) -> list[Arrival]:
        rows = self.db.rows(
            f"SELECT seq, id, arrival FROM messages WHERE {condition} AND EXISTS(SELECT 1 FROM"
            f" placements p WHERE message = seq AND folder = ? AND {self.scope.allows('p')})"
            " ORDER BY arrival",
            (folder_id,),
        )
        return [Arrival(*row) for row in rows]

    def named_placements(self, selection: Selection, seqs: Sequence[int]) -> dict[int, set[int]]:
        """For each hit, the folders that the query named and found it in."""
        named: dict[int, set[int]] = {}
        for seq, folder in self.db.rows(
            "SELECT message, folder FROM placements p"
            " WHERE message IN (SELECT value FROM json_each(:seqs))"
            f" AND +folder IN {sql_list(selection.named_folders)} AND {selection.placement_test}",
            selection.bindings | {"seqs": json.dumps(seqs)},
        ):
            named.setdefault(seq, set()).add(folder)
        return named

    def last_arrival(self) -> int:
        return int(get_status(self.db, "arrivals") or 0)

    def count_textless(self, folder_ids: Iterable[int]) -> int:
        placed = self.scope.any_placement("seq", f"@.folder IN {sql_list(folder_ids)}")
        sql = f"SELECT count(*) FROM messages WHERE traits & {Trait.TEXTLESS.value} AND {placed}"
        return int(self.db.value(sql))

    def count_waiting(self, queue: Queue, selection: Selection) -> tuple[int, int]:
        """The hits in a queue, and how many of them await a download."""
        sql = f"SELECT count(*), total(needs_download) {selection.among(queue)}"
        [(count, downloads)] = self.db.rows(sql, selection.bindings)
        return count, int(downloads)

    def count_unsearched(self, selection: Selection, most: int) -> int:
        """The documents of the hits that the index lacks. Counting may stop at `most`."""
        rows = f"SELECT documents {selection.among('unsearched')} LIMIT {most}"
        return int(self.db.value(f"SELECT total(documents) FROM ({rows})", selection.bindings))

    def by_number(self, number: int) -> list[int]:
        return self._messages("id = ?", number)

    def by_message_id(self, message_id: str) -> list[int]:
        return self._messages(
            "thread IN (SELECT thread FROM links WHERE key = ?)"
            " AND (SELECT message_id FROM summaries s WHERE s.seq = messages.seq) = ?",
            link_key(message_id),
            message_id,
        )

    def by_uid(self, folder_id: int, uid: int) -> list[int]:
        there = f"folder = ? AND uid = ? AND {self.scope.allows('p')}"
        return self._messages(
            f"seq IN (SELECT message FROM placements p WHERE {there})", folder_id, uid
        )

    def in_folder(self, folder_id: int) -> list[int]:
        return self._messages("seq IN (SELECT message FROM placements WHERE folder = ?)", folder_id)

    def having(self, trait: Trait, since: float, senders: Iterable[str] | None) -> list[int]:
        """Return the messages with this trait from these lower-case senders, or from anybody."""
        # Two ranges of `seq`, so that old mail is not scanned. Undated mail lies at zero.
        test = f"traits & {trait.value} AND coalesce(date, ?1) >= ?1"
        condition = (
            f"seq IN (SELECT seq FROM messages WHERE seq >= ?1 << {SEQ_SHIFT} AND {test} UNION ALL"
            f" SELECT seq FROM messages WHERE seq BETWEEN 0 AND 86400 << {SEQ_SHIFT} AND {test})"
        )
        if senders is None:
            return self._messages(condition, int(since))
        condition += " AND lower(sender) IN (SELECT value FROM json_each(?2))"
        return self._messages(condition, int(since), json.dumps([*senders]))

    def thread(self, thread: int) -> list[int]:
        return self._messages("thread = ?", thread)

    def fingerprints(self, thread: int) -> list[int]:
        return self.db.column("SELECT heading FROM messages WHERE thread = ?", (thread,))

    def usual_senders(self, folder_ids: Iterable[int]) -> list[str]:
        """The addresses that wrote at least a tenth of the newest mail in these folders."""
        senders = self.db.column(
            "SELECT sender FROM placements p CROSS JOIN messages ON seq = message"
            f" WHERE folder IN {sql_list(folder_ids)} AND {self.scope.allows('p')}"
            f" AND {self.is_not_placed('p.message')} ORDER BY message DESC LIMIT 500"
        )
        return sorted(s for s in set(senders) if s and 10 * senders.count(s) >= len(senders))

    def all_senders(self, folder_ids: Iterable[int]) -> list[str]:
        """The senders of the mail in these folders, even if it is hidden or only filed there."""
        return self.db.column(
            "SELECT DISTINCT sender FROM sender_totals WHERE sender != '' AND pattern IN"
            f" (SELECT message FROM pattern_placements WHERE folder IN {sql_list(folder_ids)})"
        )

    def summaries(self, seqs: Sequence[int]) -> dict[int, Summary]:
        """Return the summaries of those among `seqs` that are still somewhere in scope."""
        wanted = (json.dumps(seqs),)
        placed = self._placements(wanted)
        rows = self.db.rows(
            "SELECT seq, m.id, identity, digest, thread, date, size, traits, sender_name, sender,"
            " message_id, subject, attachments, text, stated, heading"
            " FROM json_each(?) CROSS JOIN messages m ON m.seq = value JOIN summaries USING(seq)",
            wanted,
        )
        return {
            row[0]: Summary(
                row[0],
                format_id(row[1]),
                row[2:4],
                row[4],
                row[5],
                row[6],
                row[7],
                Address(row[8], row[9]),
                row[10],
                row[11],
                stored_attachments(row[12]),
                row[13],
                placed[row[0]],
                row[14],
                row[15],
            )
            for row in rows
            if row[0] in placed
        }

    def _placements(self, wanted: tuple[str]) -> dict[int, list[Placement]]:
        scope = self.scope
        by_id = scope.by_id
        placed: dict[int, list[Placement]] = {}
        for seq, folder, home, locator, uid, flags, tags in self.db.rows(
            "SELECT message, folder, home, locator, uid, flags, tags FROM placements p"
            f" WHERE message IN (SELECT value FROM json_each(?)) AND {scope.allows('p')}",
            wanted,
        ):
            discarded = folder in scope.discarded
            placed.setdefault(seq, []).append(
                Placement(
                    by_id[folder], by_id[home], locator, uid, flags, split_tags(tags), discarded
                )
            )
        return placed

    def _messages(self, condition: str, *bindings: int | str) -> list[int]:
        sql = f"SELECT seq FROM messages WHERE {condition} AND {self._visible} ORDER BY +seq"
        return self.db.column(sql, bindings)


def _is_among(message: str, identities: Set[int]) -> str:
    return f"(SELECT identity IN {sql_list(identities)} FROM messages WHERE seq = {message})"
