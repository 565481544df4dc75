"""Damaged cache files are rebuilt. A damaged or newer state file is left alone."""

import os
import re
import shutil
from contextlib import closing
from datetime import UTC, datetime

import apsw
import pytest

from postroom.catalog.catalog import Catalog, generation
from postroom.catalog.downloads import Downloads
from postroom.features.briefing import mail_lists
from postroom.model.errors import CacheReplaced
from postroom.model.message import Extent
from postroom.model.reader import Fetched
from postroom.sources.dav.sync import DavCache
from postroom.system.cache_database import _checksum_vfs
from tests.support.forked import Forked
from tests.support.mail import mail
from tests.support.room import Refused, opened
from tests.support.stores import ImapStore, MaildirStore


def sql(path, statement):
    with closing(apsw.Connection(str(path), vfs=_checksum_vfs())) as connection:
        return connection.execute(statement).fetchall()


def spoil_table(path, table):
    [(page, size)] = sql(
        path,
        f"SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = '{table}'",
    )
    with open(path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def cut_to(size):
    return lambda path: path.write_bytes(path.read_bytes()[:size])


def garbage(path):
    path.write_bytes(b"junk" * 5000)


def change_a_letter(path):
    """SQLite's own structure stays whole, so only a checksum can tell."""
    assert b"Lease" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lease", b"Tease"))


DAMAGE = {
    "a letter": change_a_letter,
    "garbage": garbage,
    "emptied": cut_to(0),
    "cut short": cut_to(40_000),
    "cut within its last page": cut_to(-100),
    "page of folders": lambda path: spoil_table(path, "folders"),
    "page of summaries": lambda path: spoil_table(path, "summaries"),
    "page of words": lambda path: spoil_table(path, "words_data"),
    "packed text": lambda path: sql(path, "UPDATE summaries SET text = x'ffff'"),
    "plain text": lambda path: sql(path, "UPDATE summaries SET subject = CAST(x'ff' AS TEXT)"),
    "version": lambda path: sql(path, "PRAGMA user_version = 999"),
}


def synced(store):
    store.deliver("INBOX", mail("Lease", "The rent is due."))
    with opened(store.config) as tools:
        tools.sync_mail()
        return tools.room.accounts[0].catalog.database.path


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_read_rebuilds_a_damaged_catalog(maildir, damage):
    DAMAGE[damage](synced(maildir))
    with opened() as tools:
        result = tools.search_mail(query="rent")
    assert [hit["subject"] for hit in result["items"]] == ["Lease"] and "incomplete" not in result


@pytest.mark.parametrize("damage", [garbage, cut_to(-100)])
def test_a_long_idle_catalog_is_set_aside_and_kept(maildir, damage):
    catalog = synced(maildir)
    damage(catalog)
    os.utime(catalog, (0, 0))
    for _ in range(2):
        with opened() as tools:
            assert tools.subjects("rent") == ["Lease"]
    assert len([*catalog.parent.glob("*.damaged")]) == 1


def test_only_the_damaged_account_is_rebuilt(maildir, tmp_path):
    (tmp_path / "other").mkdir()
    other = MaildirStore(tmp_path / "other")
    other.deliver("INBOX", mail("Deposit", "The rent is paid."))
    maildir.config += re.sub(r"accounts\.\w+", "accounts.other", other.config)
    catalog = synced(maildir)
    spoil_table(catalog, "summaries")
    with opened() as tools:
        assert tools.subjects("rent") == ["Lease", "Deposit"]
    assert [path.parent for path in catalog.parents[1].rglob("*.damaged")] == [catalog.parent]


def test_processes_meet_the_damage_together_and_one_copy_is_kept(maildir):
    catalog = synced(maildir)
    with opened() as tools:
        for _ in range(2):
            assert tools.subjects("rent") == ["Lease"]
            tools.room.accounts[0].catalog.close()
            garbage(catalog)
            processes = [Forked("search", "rent") for _ in range(3)]
            assert [each.wait() for each in processes] == [0, 0, 0]
        assert tools.subjects("rent") == ["Lease"]
    assert [path.read_bytes()[:4] for path in catalog.parent.glob("*damaged*")] == [b"junk"]


def test_one_who_still_has_the_old_file_open_follows_and_spares_the_new(tmp_path):
    with closing(Catalog(tmp_path, "a")) as first, closing(Catalog(tmp_path, "a")) as second:
        with first.reading() as db:
            old_file, old_generation = first.database.file_id(), generation(db)
            second.database.replace_damaged(old_file, "a test")
            with second.writing() as new:
                new.run("INSERT INTO status VALUES('kept', 1)")
        assert isinstance(first.database.replace_damaged(old_file, "a test"), CacheReplaced)
        with first.reading() as db:
            assert db.value("SELECT value FROM status WHERE key = 'kept'") == 1
            assert generation(db) != old_generation  # a sync under way starts over


def test_a_read_starts_over_if_the_catalog_is_replaced_under_it(maildir, monkeypatch):
    request = mail("Figures", "Could you send them?", to=maildir.email, date=datetime.now(UTC))
    maildir.deliver("INBOX", request)
    with opened(maildir.config) as tools:
        [asked] = tools.get_briefing()["needs_reply"]
        tools.follow_up(ids=[asked["id"]], action="done")
        database, read_marks = tools.room.accounts[0].catalog.database, mail_lists.FollowUps

        def replace_first(*arguments):
            monkeypatch.setattr(mail_lists, "FollowUps", read_marks)
            database.replace_damaged(database.file_id(), "a test")
            marks = read_marks(*arguments)
            tools.sync_mail()
            return marks

        monkeypatch.setattr(mail_lists, "FollowUps", replace_first)
        assert {"needs_reply", "incomplete"}.isdisjoint(tools.get_briefing())


def test_new_mail_is_reported_after_a_rebuild(maildir):
    maildir.deliver("INBOX", mail("Old"))
    catalog = synced(maildir)
    with opened() as tools:
        tools.sync_mail()
        shutil.rmtree(catalog.parent)
        maildir.deliver("INBOX", mail("New"))
        assert tools.sync_mail()["total"] == 3


@pytest.mark.parametrize("damage", [garbage, lambda path: spoil_table(path, "downloads")])
def test_damaged_downloads_are_fetched_again(dovecot, damage):
    damage(synced(ImapStore(dovecot)).with_name("downloads.sqlite"))
    with opened() as tools:
        assert "rent" in tools.read_mail(ids=tools.only("rent")["id"])["items"][0]["body"]


def test_what_a_killed_process_committed_survives_with_its_checksums(tmp_path):
    live = Catalog(tmp_path / "live", "key")
    with live.writing() as db:
        db.run("INSERT INTO status VALUES('mark', 'kept')")
    shutil.copytree(tmp_path / "live", tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    with closing(live), closing(Catalog(tmp_path / "copy", "key")) as copy, copy.reading() as db:
        assert db.value("SELECT value FROM status WHERE key = 'mark'") == "kept"
        assert db.value("PRAGMA checksum_verification") == "1"


def test_one_changed_byte_in_a_download_is_noticed(tmp_path):
    path, raw = tmp_path / "downloads.sqlite", b"Pay 100 to Grace."
    with closing(Downloads(path)) as downloads:
        downloads.keep([((1, 1), Fetched("", raw, Extent.WHOLE, len(raw)))])
        assert downloads.get((1, 1)).raw == raw
        downloads.close()
        path.write_bytes(path.read_bytes().replace(b"Pay 100", b"Pay 900"))
        assert downloads.get((1, 1)) is None


def test_a_damaged_copy_of_a_dav_server_starts_empty(tmp_path):
    garbage(tmp_path / "copy.db")
    cache = DavCache(tmp_path / "copy.db")
    with closing(cache.database):
        assert cache.note("home") is None


def foreign(path):
    path.unlink()
    sql(path, "CREATE TABLE recipes(name)")


STATE_DAMAGE = {
    "garbage": garbage,
    "one byte": cut_to(1),
    "cut short": cut_to(40_000),
    "a page that no change reads": lambda path: spoil_table(path, "contacts"),
    "newer": lambda path: sql(path, "PRAGMA user_version = 999"),
    "foreign": foreign,
    "emptied": cut_to(0),
    "cut within its last page": cut_to(-100),
}
# It looks like a checkpoint that was interrupted.
NOT_TELLING = [("cut within its last page", True)]


@pytest.mark.parametrize(
    "damage, has_log",
    [(d, log) for d in STATE_DAMAGE for log in (True, False) if (d, log) not in NOT_TELLING],
)
def test_a_bad_state_file_is_refused_and_left_as_it_is(maildir, damage, has_log):
    synced(maildir)
    with opened() as tools:
        lease, state = tools.only("rent")["id"], tools.room.state.path
        tools.update_mail(ids=lease, flagged=True)
    log = state.with_name("state.sqlite-wal")
    with closing(apsw.Connection(str(state))) as crashed:
        crashed.execute("UPDATE operations SET summary = 'in the log'")
        logged = log.read_bytes()
    STATE_DAMAGE[damage](state)
    if has_log:
        log.write_bytes(logged)
    before = state.read_bytes()
    with opened() as tools:
        with pytest.raises(
            Refused, match=r"state.sqlite (is damaged|was written by a newer).*left"
        ):
            tools.update_mail(ids=lease, move_to="trash")
        assert tools.only("rent")["folders"] == ["INBOX"]
    assert state.read_bytes() == before
    assert (log.read_bytes() if log.exists() else b"") == (logged if has_log else b"")


def test_a_state_file_that_a_newer_postroom_takes_over_is_no_longer_written(maildir):
    synced(maildir)
    with opened() as tools:
        lease = tools.only("rent")["id"]
        tools.update_mail(ids=lease, flagged=True)
        sql(tools.room.state.path, "PRAGMA user_version = 999")
        with pytest.raises(Refused, match="newer postroom"):
            tools.update_mail(ids=lease, flagged=False)
