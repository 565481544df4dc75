"""The text of attachments: which mail still waits for it, storing it, and finding it.

A message's row of `words` holds the text of all its files, so that one query can combine it
with the mail's own words. `file_words` holds it file by file, to tell which had a word.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from postroom.catalog.compression import Packer, unpack_text
from postroom.catalog.matching import expression
from postroom.catalog.schema import FILE_SHIFT
from postroom.model.query import Text
from postroom.query.words import indexable
from postroom.system.transaction import Transaction

MOST_FILES = 1 << FILE_SHIFT
# A token that no query can name, so that no phrase runs from one file into the next.
_BETWEEN_FILES = " \ue000s "


class FileText(NamedTuple):
    part: str
    name: str
    text: str
    problem: str = ""  # why some or all of its text is missing


class Opened(NamedTuple):
    seq: int
    identity: int
    words: Sequence[str]  # the message's own columns of `words`; empty if it has no file's text
    files: Sequence[FileText]


def count_waiting(db: Transaction, most: int) -> int:
    return int(db.value("SELECT count(*) FROM (SELECT 1 FROM unopened LIMIT ?)", (most,)))


def waiting(db: Transaction, below: int, limit: int, room: float) -> list[int]:
    """Newest first, without those that are known to need a download of `room` bytes or more."""
    return db.column(
        "SELECT message FROM unopened CROSS JOIN messages ON seq = message"
        " WHERE message < ? AND (NOT needs_download OR size < ?) ORDER BY 1 DESC LIMIT ?",
        (below, room, limit),
    )


def await_download(db: Transaction, seq: int) -> None:
    db.run("UPDATE unopened SET needs_download = 1 WHERE message = ?", (seq,))


def count_failure(db: Transaction, seq: int) -> int:
    sql = "UPDATE unopened SET failures = failures + 1 WHERE message = ? RETURNING failures"
    return int(db.value(sql, (seq,)) or 0)


def store(db: Transaction, opened: Sequence[Opened]) -> None:
    packer = Packer()
    # In rising order: FTS5 writes out a segment whenever a row id goes down.
    for seq, identity, words, files in sorted(opened, key=lambda each: each.seq):
        if not db.value(
            "SELECT 1 FROM unopened JOIN messages ON seq = message WHERE seq = ? AND identity = ?",
            (seq, identity),
        ):
            continue
        db.run("DELETE FROM unopened WHERE message = ?", (seq,))
        texts = []
        for number, file in enumerate(files[:MOST_FILES], seq << FILE_SHIFT):
            text = file.text.encode(errors="replace")
            row = (number, file.part, file.name, file.problem, packer.pack(text))
            db.run("INSERT INTO files VALUES(?, ?, ?, ?, ?)", row)
            if text:
                texts.append(indexable(text.decode()))
                db.run("INSERT INTO file_words(rowid, text) VALUES(?, ?)", (number, texts[-1]))
        if texts:
            db.run("DELETE FROM words WHERE rowid = ?", (seq,))
            db.run(
                'INSERT INTO words(rowid, body, subject, sender, "to", cc, bcc, list, filename,'
                " keys, files) VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (seq, *words, _BETWEEN_FILES.join(texts)),
            )


def drop(db: Transaction, seqs: Sequence[int]) -> None:
    numbers = db.rows(
        f"SELECT number FROM json_each(?) CROSS JOIN files ON number >= value << {FILE_SHIFT}"
        f" AND number < (value + 1) << {FILE_SHIFT}",
        (json.dumps(seqs),),
    )
    for table in ("files", "file_words"):
        db.run_many(f"DELETE FROM {table} WHERE rowid = ?", numbers)


def holding(db: Transaction, term: Text, seqs: Sequence[int]) -> dict[int, list[str]]:
    """For each of these messages, the parts whose text has the term."""
    parts: dict[int, list[str]] = {}
    for number, part in db.rows(
        "SELECT number, part FROM file_words CROSS JOIN files ON number = file_words.rowid"
        " WHERE file_words MATCH ? AND file_words.rowid >= ? AND file_words.rowid < ?"
        f" AND file_words.rowid >> {FILE_SHIFT} IN (SELECT value FROM json_each(?))",
        (expression(term), min(seqs) << FILE_SHIFT, max(seqs) + 1 << FILE_SHIFT, json.dumps(seqs)),
    ):
        parts.setdefault(number >> FILE_SHIFT, []).append(part)
    return parts


def with_own(db: Transaction, term: Text, seqs: Sequence[int]) -> set[int]:
    """Those of these messages that have the term elsewhere than in a file or its name."""
    found = db.column(
        "SELECT rowid FROM words WHERE words MATCH ? AND rowid >= ? AND rowid <= ?"
        " AND +rowid IN (SELECT value FROM json_each(?))",
        (f"- {{files filename}}: {expression(term)}", min(seqs), max(seqs), json.dumps(seqs)),
    )
    return set(found)


def text_of(db: Transaction, seq: int, part: str) -> FileText | None:
    for name, text, problem in db.rows(
        "SELECT name, text, problem FROM files WHERE number >= ? AND number < ? AND part = ?",
        (seq << FILE_SHIFT, seq + 1 << FILE_SHIFT, part),
    ):
        return FileText(part, name, unpack_text(text), problem)
    return None
