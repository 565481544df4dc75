"""Threads: sets of messages that name a Message-ID in common.

They are sets, not trees, so a missing parent or a loop of References needs no care, and
mail can be added in any order.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache

from postroom.catalog.schema import SEQ_SHIFT
from postroom.mime.subjects import base_subject
from postroom.query.words import words
from postroom.system.transaction import Transaction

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
        thread = new_thread
        if not linked.keys().isdisjoint(keys):
            thread, *others = sorted({root(linked[k]) for k in keys if k in linked})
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
    strays = db.rows(
        "SELECT seq, subject, sender, recipients FROM strays"
        " CROSS JOIN messages ON seq = message JOIN summaries USING(seq) ORDER BY message"
    )
    # One pass over the subjects costs far less than asking the word index for each reply.
    topic = lru_cache(maxsize=10_000)(lambda subject: base_subject(subject).casefold())
    on_topic: dict[str, list[int]] = {topic(stray[1]): [] for stray in strays}
    for seq, subject in _subjects_before(db, [stray[0] for stray in strays]):
        if (seqs := on_topic.get(topic(subject))) is not None:
            seqs.append(seq)
    for seq, subject, sender, recipients in strays:
        seqs = on_topic[topic(subject)] if words(topic(subject)) else []
        end = bisect_left(seqs, seq)
        start = max(bisect_left(seqs, seq - _STRAY_REACH), end - _STRAY_CANDIDATES)
        parent = _likely_parent(db, seqs[start:end], {sender, *recipients.split("\n")})
        if parent is not None:
            old, new = (
                db.value("SELECT thread FROM messages WHERE seq = ?", (s,)) for s in (seq, parent)
            )
            _merge(db, old, new)
    db.run("DELETE FROM strays")


def _subjects_before(db: Transaction, seqs: Sequence[int]) -> Iterator[tuple[int, str]]:
    """Each message within reach of any of the rising `seqs`, once and in order."""
    for number, seq in enumerate(seqs):
        start = max(seq - _STRAY_REACH, seqs[number - 1]) if number else seq - _STRAY_REACH
        yield from db.rows(
            "SELECT seq, subject FROM summaries WHERE seq >= ? AND seq < ? ORDER BY seq",
            (start, seq),
        )


def _likely_parent(db: Transaction, candidates: Sequence[int], people: set[str]) -> int | None:
    for candidate in reversed(candidates):
        [(sender, recipients, list_id)] = db.rows(
            "SELECT sender, recipients, list FROM messages JOIN summaries USING(seq) WHERE seq = ?",
            (candidate,),
        )
        # The owner is in every mail, so one person in common proves nothing, except a list.
        shared = (people & {sender, *recipients.split("\n")}) - {""}
        if len(shared) >= (1 if list_id else 2):
            return candidate
    return None


def _merge(db: Transaction, old: int, new: int) -> None:
    for table in ("messages", "links") if old != new else ():
        db.run(f"UPDATE {table} SET thread = ? WHERE thread = ?", (new, old))
