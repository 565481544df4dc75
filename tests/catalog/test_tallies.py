"""Running totals equal a recount of the messages, whatever was placed, moved or removed."""

import ast
import random
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from postroom.catalog import counts, folders, messages, ordering, placements
from postroom.catalog.catalog import Catalog
from postroom.catalog.indexed_message import index_messages
from postroom.catalog.selection import Selection
from postroom.catalog.view import View
from postroom.model.folders import Entry, Flag, Folder, Role
from postroom.model.message import Extent
from postroom.model.reader import Fetched
from postroom.query.parser import parse_query
from tests.support.calendars import local_zone
from tests.support.mail import mail

ROLES = {"INBOX": Role.INBOX, "Trash": Role.TRASH, "All Mail": Role.ALL, "Work": None, "HR": None}
QUERIES = [
    *("", "in:inbox", "in:anywhere", "in:archive", "-in:Work", "in:Work OR in:trash"),
    *("is:unread", "is:read is:flagged", "in:inbox is:unread", "in:inbox in:Work", "tag:red"),
    *("label:Work", "is:flagged OR in:Work", "-is:draft -tag:red"),
]
WORD_QUERIES = ["topic", "topic -from:p1", "topic before:2025-03-02", "topic is:unread"]
GROUPINGS = [None, "sender", "domain", "folder", "tag", "month"]
TABLES = ("patterns", "pattern_placements", "sender_totals", "period_totals")


def some_mail(chance):
    """Most is dated around the turn of a month, and some has no date."""
    turn = datetime(2025, 3, 1, tzinfo=UTC)
    for number in range(40):
        raw = mail(
            f"Re: Topic {number % 23}",
            "x" * number,
            references=f"<{number % 23}@example.com>",
            sender=f"p{chance.randrange(4)}@{chance.choice('ab')}.example",
            date=turn + timedelta(hours=chance.choice([1, 4, 200]) * chance.randint(-12, 12)),
        )
        raw = raw if number % 10 else raw.replace(b"Date:", b"X-Date:")
        yield Fetched("", raw, Extent.WHOLE, len(raw))


def change(db, chance, seqs, ids, labels):
    home = ids[chance.choice([name for name in ROLES if name not in labels])]
    locators = [str(each) for each in chance.sample(range(25), 12)]
    action = chance.random()
    if action < 0.1:
        placements.remove_all(db, chance.choice([*ids.values()]))
    elif action < 0.3:
        placements.remove(db, home, locators)
    else:
        shown = [*labels, "All Mail"] if labels and home == ids["All Mail"] else []
        entries = [
            Entry(
                locator,
                chance.choice([0, Flag.SEEN, Flag.SEEN | Flag.FLAGGED, Flag.DRAFT]),
                chance.choice([(), (), ("red",), ("blue", "red")]),
                tuple(sorted(chance.sample(shown, chance.randint(0, len(shown))))),
                chance.choice([None, 1, int(locator)]),
            )
            for locator in locators
        ]
        placements.put(db, home, [(chance.choice(seqs), entry) for entry in entries], ids)


def recounted_folders(view):
    sql = f"SELECT folder, message, flags FROM placements p WHERE {view.scope.allows('p')}"
    rows = view.db.rows(sql)
    return {
        folder: (
            len({seq for at, seq, _ in rows if at == folder}),
            len({seq for at, seq, flags in rows if at == folder and not flags & Flag.SEEN}),
        )
        for folder, _, _ in rows
    }


@pytest.mark.parametrize(
    ("seed", "labels", "zone"),
    [(1, [], "UTC"), (2, ["INBOX", "Work", "HR"], "Asia/Kolkata"), (3, ["Work"], "America/Adak")],
)
def test_totals_equal_a_recount(tmp_path, monkeypatch, seed, labels, zone):
    monkeypatch.setattr(placements, "_MOST_AT_ONCE", 3)
    monkeypatch.setattr(ordering, "_FEW_OTHERS", 100)
    monkeypatch.setattr("postroom.catalog.view._FEW_HITS", 7)
    monkeypatch.setattr("postroom.catalog.view._MATCHES_FOR_EACH_OTHER", 1)
    chance, catalog, totals = random.Random(seed), Catalog(tmp_path, "x"), set()
    with local_zone(zone), catalog.writing() as db:
        folders.save(db, [Folder(name, role, name in labels) for name, role in ROLES.items()])
        db.run("UPDATE folders SET pending = 0")
        ids = {name: each.id for name, each in folders.load(db).items()}
        seqs = messages.add(db, index_messages("x", some_mail(chance)))
        db.run("INSERT INTO vanished SELECT seq, 0 FROM messages")
        for _ in range(20):
            change(db, chance, seqs, ids, labels)
            view = View(db, chance.choice([(), (), ("HR",), ("All Mail",), ("HR", "Trash")]))
            assert counts.folder_sizes(view) == recounted_folders(view)
            for query in WORD_QUERIES:
                selection = Selection(parse_query(query), view.scope)
                assert view.count(selection) == len(view.newest(selection)), query
            for query in ["", *chance.sample(QUERIES, 2)]:
                selection = Selection(parse_query(query), view.scope)
                assert selection.is_tallied
                if chance.random() < 0.3:  # as for mail that another account has too
                    selection = selection.without(chance.sample(seqs, 8))
                total = view.count(selection)
                assert total == len(view.newest(selection)), query
                threads = {*ordering.threads_of(view, view.newest(selection))}
                assert ordering.count_threads(view, selection) == len(threads), query
                totals.add(total)
                tallied = [counts.count(view, selection, by) for by in GROUPINGS]
                with monkeypatch.context() as patch:
                    patch.setattr(Selection, "is_tallied", False)
                    recounted = [counts.count(view, selection, by) for by in GROUPINGS]
                assert tallied == recounted, query
                assert [[*sorted(each.total_by_key)] for each in tallied] == [
                    [*sorted(each.total_by_key)] for each in recounted
                ]
        assert len(totals) > 15
        for folder in ids.values():
            placements.remove_all(db, folder)
        assert not any(db.rows(f"SELECT * FROM {table}") for table in TABLES)
    catalog.close()


def statements(tree):
    """Yield each function's name with its strings and calls. `{}` is what a string fills in."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield from statements(node)
            continue
        for each in ast.walk(node):
            parts = each.values if isinstance(each, ast.JoinedStr) else [each]
            text = "".join(str(p.value) if isinstance(p, ast.Constant) else "{}" for p in parts)
            called = isinstance(each, ast.Call) and f"{ast.unparse(each.func)}()"
            yield getattr(node, "name", ""), called or text


WRITE = re.compile(
    r"\b(?:INTO|UPDATE|DELETE FROM)(?: OR \w+)? (?:placements\b|messages\b(?! SET)|\{\}(?!\w))"
    r"|UPDATE(?: OR \w+)? messages SET(?=(?:(?!WHERE).)*(?:\b(?:seq|date|sender|size)\b|\{\}))"
    r"|^DELETE \{\}|^(?:placements\.)?_delete\(\)"
)
WITHIN_UPDATING = [
    "messages._renumber: DELETE FROM {}",
    "messages._renumber: UPDATE messages SET",
    "messages._renumber: UPDATE {}",
    "placements._delete: DELETE {}",
    "placements.put: INTO placements",
    "placements.put: _delete()",
    "placements.remove: _delete()",
    "placements.remove_all: _delete()",
]
OF_UNPLACED_MAIL = ["messages.drop_vanished: DELETE FROM {}", "messages.write: INTO messages"]
OF_OTHER_TABLES_OR_COLUMNS = [
    "attachments.await_download: UPDATE {}",
    "attachments.count_failure: UPDATE {}",
    "attachments.drop: DELETE FROM {}",
    "attachments.store: DELETE FROM {}",
    "downloads._rekey: UPDATE OR IGNORE {}",
    "downloads.forget: DELETE FROM {}",
    "downloads.keep_texts: INTO {}",
    "messages.write: INTO {}",
    "tallies._write: DELETE FROM {}",
    "threads._merge: UPDATE {}",
]


def test_no_writer_forgets_the_totals():
    found = [
        f"{path.stem}.{function}: {match[0]}"
        for path in Path(placements.__file__).parents[1].rglob("*.py")
        if re.search("INTO|UPDATE|DELETE", text := path.read_text(encoding="utf-8"))
        if "postroom.catalog" in text or path.parent.name == "catalog"
        for function, statement in statements(ast.parse(text))
        if (match := WRITE.search(statement))
    ]
    assert sorted(found) == sorted(
        WITHIN_UPDATING + OF_UNPLACED_MAIL + OF_OTHER_TABLES_OR_COLUMNS
    ), (
        "A change to placements, or to a placed message's seq, date, sender or size, must run"
        " within `tallies.updating`. See to that, and then list the statement above."
    )
