"""Adding messages to the catalog, and dropping them."""

import json
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from postroom.catalog import attachments, cross_posts, former_ids, tallies, threads, vocabulary
from postroom.catalog.catalog import get_status, set_status
from postroom.catalog.cross_posts import CrossPost
from postroom.catalog.downloads import Key
from postroom.catalog.former_ids import Copy
from postroom.catalog.indexed_message import TEXT_BITS, ContentHashes, IndexedMessage
from postroom.catalog.revisions import note_change
from postroom.catalog.schema import SEQ_SHIFT, Trait
from postroom.catalog.scope import Scope
from postroom.model.ids import format_id, parse_id, twin_number
from postroom.system.database import Transaction

_TEXTLESS = Trait.TEXTLESS.value
_DOCUMENT, _PHOTO = Trait.DOCUMENT.value, Trait.PHOTO.value


class _Known(NamedTuple):
    seq: int
    contents: ContentHashes
    textless: bool
    list_id: str


def add(
    db: Transaction, messages: Sequence[IndexedMessage], copies: Sequence[Copy] = ()
) -> list[int]:
    """Store what is new among `messages`, and return the `seq` of each.

    `copies` says where each was found, which helps a twin to get its former id.
    """
    batch = _Batch(db, messages)
    seqs = [batch.place(message, copy) for message, copy in zip_longest(messages, copies)]
    batch.write()
    return [batch.redated.get(seq, seq) for seq in seqs]


class _Batch:
    def __init__(self, db: Transaction, messages: Sequence[IndexedMessage]) -> None:
        self._db = db
        self._known: dict[int, _Known] = {}
        self._new: dict[int, tuple[int, IndexedMessage]] = {}  # by seq, with its id
        self._completed: dict[int, IndexedMessage] = {}
        self._cross_posts: list[CrossPost] = []
        self._further_arrivals: list[tuple[int, int]] = []  # a time, and a known message's id
        self.redated: dict[int, int] = {}  # the new seq, by the old
        self._next_seq: dict[int, int] = {}
        identities = [message.identity for message in messages]
        self._former = former_ids.load(db, identities)
        self._load(identities + [each.id for twins in self._former.values() for each in twins])
        self._last_stored = self._last_in_seconds({message.date or 0 for message in messages})

    def _last_in_seconds(self, dates: set[int]) -> dict[int, int]:
        return dict(
            self._db.rows(
                f"SELECT value, max(seq) FROM json_each(?) CROSS JOIN messages ON seq >= value"
                f" << {SEQ_SHIFT} AND seq < (value + 1) << {SEQ_SHIFT} GROUP BY value",
                (json.dumps(sorted(dates)),),
            )
        )

    def _load(self, ids: list[int]) -> None:
        for number, seq, digest, attached, traits, list_id in self._db.rows(
            "SELECT m.id, seq, digest, attached, traits, list FROM json_each(?)"
            " CROSS JOIN messages m ON m.id = value",
            (json.dumps(ids),),
        ):
            known = _Known(seq, ContentHashes(digest, attached), bool(traits & _TEXTLESS), list_id)
            self._known.setdefault(number, known)

    def place(self, message: IndexedMessage, copy: Copy | None) -> int:
        number, textless = message.identity, bool(message.traits & _TEXTLESS)
        known = self._known.get(number)
        completes = bool(known and not textless and self._completes(known, message))
        if not (textless or completes or (known and known.textless)):
            if number in self._former and (former := self._former_number(message, copy)):
                number = former
            elif known:
                number = self._number_beside(known, message)
            known = self._known.get(number)
        if known and message.received:
            self._further_arrivals.append((message.received, number))
        if known and message.list_id != known.list_id:
            self._note_lists(known, message, copy)
        if known and not completes and (textless or not known.textless):
            return known.seq
        seq = known.seq if known else self._free_seq(message.date or 0)
        if known and seq not in self._new:
            if message.stated is not None and message.date != seq >> SEQ_SHIFT:
                # A mail program's summary has no Received, so only now does its Date prove wrong.
                self.redated[known.seq] = seq = self._free_seq(message.date or 0)
            self._completed[seq] = message
        else:
            self._new[seq] = (number, message)
        self._known[number] = _Known(seq, message.contents, textless, message.list_id)
        return seq

    def _completes(self, known: _Known, message: IndexedMessage) -> bool:
        """Whether it is `known`, with parts that its mail program had not downloaded then."""
        if not known.contents.awaits_download or known.contents == message.contents:
            return False
        if known.contents.has_text_of(message.contents):
            return True
        # Its text may have been among them. Then it takes the place of the former copy.
        return known.seq not in self._new and not has_placement(self._db, message.identity)

    def _note_lists(self, known: _Known, message: IndexedMessage, copy: Copy | None) -> None:
        posts = [CrossPost(known.seq, message.list_id, copy[0] if copy else "", message.words.list)]
        if known.textless and not message.traits & _TEXTLESS:  # This copy's words replace its own.
            posts.append(CrossPost(known.seq, known.list_id, ""))
        self._cross_posts += [post for post in posts if post.list_id]

    def _former_number(self, message: IndexedMessage, copy: Copy | None) -> int | None:
        """The id that an earlier release gave this twin, if it is sure which that was."""
        free = []
        for former in self._former[message.identity]:
            if (known := self._known.get(former.id)) is None:
                free.append(former)
            elif known.contents.is_same(message.contents):
                return former.id
        fitting = (
            [each for each in free if each.digest == message.digest]
            or [each for each in free if each.digest == message.digest & TEXT_BITS]
            or [each for each in free if each.size == message.size]
        )
        if len(fitting) > 1 and copy:
            fitting = [each for each in fitting if each.had(copy)]
        return fitting[0].id if len(fitting) == 1 else None

    def _number_beside(self, first: _Known, message: IndexedMessage) -> int:
        """Return the id for a message with the headers of `first`: that one's, or a twin's."""
        number, known = message.identity, first
        if not first.contents.has_text_of(message.contents):
            number = twin_number(message.identity, message.digest & TEXT_BITS)
            self._load([number])
            if number not in self._known:
                return number
            known = self._known[number]
        if not known.contents.is_same(message.contents):
            number = twin_number(message.identity, ~message.digest)
            self._load([number])
        return number

    def _free_seq(self, date: int) -> int:
        first = date << SEQ_SHIFT
        seq = self._next_seq.get(date)
        if seq is None:
            last = self._last_stored.get(date)
            seq = first if last is None else last + 1
        # A full second spills into the next, where some numbers may be taken.
        while seq in self._new or seq in self._completed or (seq != first and self._is_stored(seq)):
            seq += 1
        self._next_seq[date] = seq + 1
        return seq

    def _is_stored(self, seq: int) -> bool:
        return bool(self._db.value("SELECT 1 FROM messages WHERE seq = ?", (seq,)))

    def _renumber(self) -> None:
        for old, new in self.redated.items():
            message = self._completed[new]
            self._db.run(
                "UPDATE messages SET seq = ?, date = ?, stated = ? WHERE seq = ?",
                (new, message.date, message.stated, old),
            )
            for table in ("placements", "vanished", "strays", "cross_posts"):
                self._db.run(f"UPDATE {table} SET message = ? WHERE message = ?", (new, old))
            for table in ("summaries", "words"):
                self._db.run(f"DELETE FROM {table} WHERE rowid = ?", (old,))

    def write(self) -> None:
        db = self._db
        if self._completed or self._cross_posts:
            note_change(db)
        elif self._new:
            note_change(db, ())  # no read sees them before they are placed
        cross_posts.add(db, self._cross_posts)
        attachments.drop(db, [*self._completed, *self.redated])
        if self.redated:
            with tallies.updating(db, [*self.redated, *self.redated.values()]):
                self._renumber()
        new = sorted(self._new.items())
        thread_of = threads.join(db, [(seq, message) for seq, (_, message) in new])
        arrival = (get_status(db, "arrivals") or 0) + 1
        set_status(db, "arrivals", arrival + len(new) - 1)
        db.run_many(
            "INSERT INTO messages VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (seq, number, arrival + count, thread_of[seq], *message.columns)
                for count, (seq, (number, message)) in enumerate(new)
            ],
        )
        threads.rejoin(db, sorted(self._completed.items()))
        db.run_many(
            "UPDATE messages SET digest = ?, traits = ?, heading = ?, attached = ?,"
            " attachment_count = ? WHERE seq = ?",
            [
                (r.digest, r.traits, r.fingerprint, r.attached, r.attachment_count, s)
                for s, r in self._completed.items()
            ],
        )
        # The earliest counts, so that the order in which folders are synced does not.
        db.run_many(
            "UPDATE messages SET received = ?1 WHERE id = ?2 AND coalesce(received > ?1, 1)",
            self._further_arrivals,
        )
        db.run_many("DELETE FROM words WHERE rowid = ?", [(seq,) for seq in self._completed])
        # In rising order: FTS5 writes out a segment whenever a row id goes down.
        contents = sorted([(seq, r) for seq, (_, r) in new] + list(self._completed.items()))
        db.run_many(
            "INSERT OR REPLACE INTO summaries VALUES(?, ?, ?, ?, ?, ?, ?, ?)",
            [(seq, *message.summary) for seq, message in contents],
        )
        # First, so that the word index reuses the memory of its copies of all the text.
        texts = [text for _, message in contents for text in message.words._replace(keys="")]
        vocabulary.add(db, texts + [post.words for post in self._cross_posts])
        db.run_many(
            'INSERT INTO words(rowid, body, subject, sender, "to", cc, bcc, list, filename, keys,'
            " quoted, author) VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [(seq, *message.words) for seq, message in contents],
        )
        for queue, trait in (("unopened", _DOCUMENT), ("unrecognised", _PHOTO)):
            db.run_many(
                f"INSERT OR IGNORE INTO {queue}(message) VALUES(?)",
                [(seq,) for seq, message in contents if message.traits & trait],
            )
        db.run_many(
            "INSERT OR REPLACE INTO unsearched VALUES(?, ?)",
            [
                (seq, count)
                for seq, message in contents
                if message.traits & _DOCUMENT
                and (count := len(attachments.unsearched_among(message.attachments, ())))
            ],
        )


def add_unplaced(db: Transaction, message: IndexedMessage) -> int:
    """Add a message that is in no folder yet, and return its id.

    If it never gets a placement, it is dropped as vanished mail is.
    """
    [seq] = add(db, [message])
    db.run("INSERT OR REPLACE INTO vanished VALUES(?, unixepoch())", (seq,))
    return int(db.value("SELECT id FROM messages WHERE seq = ?", (seq,)))


def envelopes(db: Transaction, ids: Iterable[str], scope: Scope | None = None) -> list[Any]:
    """Rows of id, sender's name, sender, subject and date. With `scope`, of visible mail only."""
    visible = scope.any_placement("seq") if scope else "1"
    rows = db.rows(
        "SELECT id, sender_name, sender, subject, date FROM messages JOIN summaries USING(seq)"
        f" WHERE id IN (SELECT value FROM json_each(?)) AND {visible}",
        (json.dumps([*map(parse_id, ids)]),),
    )
    return [(format_id(number), *rest) for number, *rest in rows]


def seqs_of(db: Transaction, ids: Iterable[str]) -> list[int]:
    sql = "SELECT seq FROM messages WHERE id IN (SELECT value FROM json_each(?))"
    return db.column(sql, (json.dumps([*map(parse_id, ids)]),))


def arrived_after(db: Transaction, arrival: int) -> list[int]:
    return db.column("SELECT seq FROM messages WHERE arrival > ?", (arrival,))


def textless(db: Transaction) -> list[int]:
    return db.column(f"SELECT seq FROM messages WHERE traits & {_TEXTLESS}")


def has_placement(db: Transaction, number: int) -> bool:
    return bool(
        db.value(
            "SELECT 1 FROM messages JOIN placements ON message = seq WHERE id = ? LIMIT 1",
            (number,),
        )
    )


def textless_copies(db: Transaction, before: float, most: int) -> list[tuple[int, int, str]]:
    """The seq, a folder and a locator of messages whose text is missing, newest first."""
    return db.rows(
        "SELECT seq, home, locator FROM messages CROSS JOIN placements ON message = seq"
        f" WHERE traits & {_TEXTLESS} AND seq < ? GROUP BY seq ORDER BY seq DESC LIMIT ?",
        (before, most),
    )


def has_vanished(db: Transaction, before: float) -> bool:
    return bool(db.value("SELECT 1 FROM vanished WHERE since <= ? LIMIT 1", (before,)))


def drop_vanished(db: Transaction, before: float) -> list[Key]:
    """Drop the messages that have been nowhere since `before`."""
    gone = db.rows(
        "SELECT seq, identity, digest FROM vanished JOIN messages ON seq = vanished.message"
        " WHERE since <= ? AND NOT EXISTS(SELECT 1 FROM placements p WHERE p.message = seq)"
        " ORDER BY seq",
        (before,),
    )
    waiting = ("unopened", "unrecognised", "unsearched")
    for table in ("messages", "summaries", "strays", "words", *waiting):
        db.run_many(f"DELETE FROM {table} WHERE rowid = ?", [row[:1] for row in gone])
    if gone:
        note_change(db)
    attachments.drop(db, [row[0] for row in gone])
    cross_posts.drop(db, [row[0] for row in gone])
    db.run("DELETE FROM vanished WHERE since <= ?", (before,))
    return [row[1:] for row in gone]


def count(db: Transaction) -> int:
    return int(db.value("SELECT count(*) FROM messages"))


def count_unplaced(db: Transaction, downloads: int) -> int:
    """Estimate how many of the downloads are of mail that lies in no folder."""
    textless = db.value(f"SELECT count(*) FROM messages WHERE traits & {_TEXTLESS}")
    unknown = downloads - count(db) + textless
    return int(max(0, unknown) + db.value("SELECT count(*) FROM vanished"))


def download_keys(db: Transaction, shares: int = 1, share: int = 0) -> set[Key]:
    """The keys whose identity leaves the remainder `share` when it is divided by `shares`."""
    sql = "SELECT identity, digest FROM messages WHERE identity % ? = ?"
    return set(db.rows(sql, (shares, share)))
