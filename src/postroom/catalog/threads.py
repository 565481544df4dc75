"""Threads: sets of messages that name a Message-ID in common.

They are sets, not trees, so a missing parent or a loop of References needs no care, and
mail can be added in any order.
"""

import json
from collections.abc import Sequence

from postroom.catalog.schema import SEQ_SHIFT
from postroom.mime.subjects import base_subject
from postroom.query.words import phrase
from postroom.system.database import Transaction

_STRAY_REACH = (30 * 86400) << SEQ_SHIFT
_STRAY_CANDIDATES = 20


def join(db: Transaction, messages: Sequence[tuple[int, Sequence[int]]]) -> dict[int, int]:
    """Give each new message, a `seq` with its links, a thread; merge those that it connects."""
    stored: dict[int, int] = dict(
        db.rows(
            "SELECT links.key, thread FROM json_each(?) CROSS JOIN links ON links.key = value",
            (json.dumps(list({key for _, keys in messages for key in keys})),),
        )
    )
    linked = dict(stored)
    stored_threads = set(stored.values())
    merged_into: dict[int, int] = {}

    def root(thread: int) -> int:
        while thread in merged_into:
            thread = merged_into[thread]
        return thread

    first_new = 1 + max(
        db.value(f"SELECT max(thread) FROM {table}") or 0 for table in ("messages", "links")
    )
    thread_of = {}
    for new_thread, (seq, keys) in enumerate(messages, first_new):
        thread, *others = sorted({root(linked[k]) for k in keys if k in linked}) or [new_thread]
        for other in others:
            merged_into[other] = thread
        for key in keys:
            linked[key] = thread
        thread_of[seq] = thread
    for old in stored_threads & merged_into.keys():
        _merge(db, old, root(old))
    db.run_many(
        "INSERT INTO links VALUES(?, ?)",
        sorted([(key, root(thread)) for key, thread in linked.items() if key not in stored]),
    )
    return {seq: root(thread) for seq, thread in thread_of.items()}


def has_strays(db: Transaction) -> bool:
    return bool(db.value("SELECT 1 FROM strays LIMIT 1"))


def adopt_strays(db: Transaction) -> None:
    """Join each reply without references to recent mail on its subject that it could answer."""
    for seq, subject, sender, recipients in db.rows(
        "SELECT seq, subject, sender, recipients FROM strays"
        " CROSS JOIN messages ON seq = message JOIN summaries USING(seq) ORDER BY seq"
    ):
        parent = _likely_parent(db, seq, base_subject(subject), {sender, *recipients.split("\n")})
        if parent is not None:
            old, new = (
                db.value("SELECT thread FROM messages WHERE seq = ?", (s,)) for s in (seq, parent)
            )
            _merge(db, old, new)
    db.run("DELETE FROM strays")


def _likely_parent(db: Transaction, seq: int, subject: str, people: set[str]) -> int | None:
    tokens = phrase(subject, False).tokens
    if not tokens:
        return None
    for candidate, other_subject, sender, recipients, list_id in db.rows(
        "SELECT seq, summaries.subject, messages.sender, recipients, messages.list FROM words"
        " CROSS JOIN messages ON seq = words.rowid JOIN summaries USING(seq)"
        " WHERE words MATCH ? AND words.rowid >= ? AND words.rowid < ?"
        " ORDER BY words.rowid DESC LIMIT ?",
        (f'subject:"{" ".join(tokens)}"', seq - _STRAY_REACH, seq, _STRAY_CANDIDATES),
    ):
        # The owner is in every mail, so one person in common proves nothing, except a list.
        shared = (people & {sender, *recipients.split("\n")}) - {""}
        same_subject = base_subject(other_subject).casefold() == subject.casefold()
        if same_subject and len(shared) >= (1 if list_id else 2):
            return int(candidate)
    return None


def _merge(db: Transaction, old: int, new: int) -> None:
    for table in ("messages", "links"):
        db.run(f"UPDATE {table} SET thread = ? WHERE thread = ?", (new, old))
