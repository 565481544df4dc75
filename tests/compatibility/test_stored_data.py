"""The files that each release wrote still work."""

import json
import sqlite3
from contextlib import closing

import pytest

from postroom.catalog.downloads import Downloads
from postroom.config.loader import parse_settings
from postroom.features.outbox import open_outbox
from postroom.model.message import Extent
from postroom.server.endpoint import HttpEndpoint
from postroom.sources.oauth.tokens import Tokens
from postroom.sources.thunderbird.addon.link import read_pairing
from postroom.state.overlays import Overlays
from postroom.sync.folder_sync import Fetcher
from postroom.version import __version__
from tests.compatibility import living
from tests.compatibility.home import PROFILE, RELEASES, SINCE_1_1, approve, clock_moved, restored
from tests.compatibility.saving import restore_files
from tests.support.mail import mail
from tests.support.room import eventually
from tests.support.stores import subject_of

STATES = ("awaiting_review", "approved", "sent", "failed", "unknown", "cancelled", "expired")


@pytest.fixture(params=sorted(RELEASES.glob("*")), ids=lambda path: path.name)
def release(request):
    return request.param


def copies(tools, account):
    """Each subject's folders and marks."""
    hits = tools.search_mail(query="in:anywhere", account=account, limit=200)["items"]
    return {
        hit["subject"]: {*hit["folders"], *hit.get("tags", ()), *hit.keys() & {"unread", "flagged"}}
        for hit in hits
    }


def left(home):
    return [subject_of(each.raw) for each in home.smtp.received]


def test_this_minor_version_has_saved_files():
    major, minor = __version__.split(".")[:2]

    assert (RELEASES / f"{major}.{minor}.0" / "mail.json").exists(), "Run scripts/pin.py release."


def test_released_migrations_are_never_edited(release):
    released = json.loads((release / "mail.json").read_bytes())["notes"]["migrations"]
    now = living.migration_digests()

    assert {name: now[name][: len(digests)] for name, digests in released.items()} == released


def test_every_table_was_saved_with_rows(release, tmp_path):
    restore_files(release / "home", tmp_path)
    with closing(sqlite3.connect(tmp_path / "state/state.sqlite")) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        empty = [name for (name,) in tables if not db.execute(f"SELECT 1 FROM {name}").fetchall()]

    assert tables and empty == []


def test_mail_keeps_its_ids_and_every_change_can_be_undone(release, tmp_path):
    with restored(release, tmp_path) as (home, tools):
        notes = home.notes
        assert len(tools.walk("list_operations")) == notes["operations"]
        tools.sync_mail()
        hits = tools.search_mail(query="in:anywhere", limit=200)["items"]
        assert sorted(hit["id"] for hit in hits) == notes["ids"]

        for account in ("work", "old"):
            assert tools.update_mail(plan=notes[f"{account} plan"])["changed"] == 1
            for change in (
                *("Moved", "Marked", "Copied", "Trashed", "undo", "append"),
                *("create", "rename", "delete"),
            ):
                undone = tools.undo(operation=notes[f"{account} {change}"])
                assert (undone["changed"], undone.get("skipped")) == (1, None), change
        assert tools.undo(operation=notes["work unsubscribe"])["changed"] == 1

        tools.sync_mail()
        for account in ("work", "old"):
            now = copies(tools, account)
            for subject in ("Moved", "Marked", "Copied", "Trashed"):
                assert now[subject] == {"INBOX", "unread"}
            assert now["Redone"] == {"Archive", "unread"}
            assert now["Planned"] == {"INBOX", "unread", "flagged"}
            assert "Trash" in now["Appended"] and "Purged" not in now
            [listed] = tools.list_accounts(account=account)["items"]
            names = {folder["name"] for folder in listed["folders"]}
            assert names & {"Made", "Before", "After", "Dropped"} == {"Before", "Dropped"}


def test_searches_contacts_events_and_rules_work_and_can_be_undone(release, tmp_path):
    with restored(release, tmp_path) as (home, tools):
        tools.sync_mail()
        assert tools.subjects("saved:Settled") == ["Marked", "Marked"]
        assert tools.search_contacts(query="Acme")["items"][0]["emails"] == ["bo@example.net"]
        assert tools.list_events(query="Dentist")["total"] == 1
        home.imap.deliver("INBOX", mail("Gas bill"))
        tools.sync_mail()
        assert tools.only("subject:bill")["flagged"]

        for change in ("search", "contact", "event", "work rule", "old rule"):
            assert tools.undo(operation=home.notes[change])["changed"] == 1, change

        assert "saved_searches" not in tools.list_accounts()
        assert tools.search_contacts(query="Acme")["total"] == 0
        assert tools.search_contacts(query="Lindqvist")["total"] == 1
        assert tools.list_events(query="Dentist")["total"] == 0
        assert tools.list_rules()["total"] == 0


def test_the_outbox_delivers_what_was_approved_and_nothing_else(release, tmp_path):
    with restored(release, tmp_path) as (home, tools):
        tools.sync_mail()
        status = {item["operation"]: item.get("status") for item in tools.walk("list_operations")}
        assert tuple(status[home.notes[state]] for state in STATES) == STATES
        list(open_outbox(tools.room).deliver_due())
        assert left(home) == []

        with clock_moved(1800):
            list(open_outbox(tools.room).deliver_due())
            assert left(home) == ["approved"]
            for item in ("awaiting_review", "failed", "answer", "leaving", "event in review"):
                assert approve(tools, home.notes[item]) == "sent", item

        assert left(home)[:3] == ["approved", "awaiting_review", "failed"]
        assert [each.recipients for each in home.smtp.received[3:]] == [
            ("grace@example.com",),
            ("leave@example.com",),
        ]
        assert ("INBOX", "Question", "R") in home.imap.contents()
        assert ("Sent", "approved", "S") in home.imap.contents()
        events = tools.list_events(start="2040-03-02", end="2040-03-09")["items"]
        assert [event["title"] for event in events] == ["Checked", "Budget für 2040"]


@pytest.mark.parametrize("release", SINCE_1_1, ids=lambda path: path.name)
def test_marks_hold_and_waiting_errands_are_carried_out(release, tmp_path):
    def listed(**arguments):
        briefing = tools.get_briefing(account="work", **arguments)
        return {item["subject"] for item in briefing[arguments.get("more", "needs_reply")]}

    with restored(release, tmp_path) as (home, tools):
        notes = home.notes
        tools.sync_mail()
        assert listed() == {"To remind"}
        assert (listed(more="snoozed"), listed(more="reminders")) == ({"To snooze"}, {"To remind"})
        for action in living.MARKS:
            assert tools.undo(operation=notes[action])["changed"] == 1, action
        assert listed() == {"To done", "To snooze", "To remind"}

        [skipped] = tools.list_operations(operation=notes["skipping"])["skipped"]
        assert (skipped["subject"], skipped["reason"]) == ("Refiled", "moved_since")

        approve(tools, notes["bulk"])
        eventually(lambda: tools.list_operations(operation=notes["bulk"])["status"] == "sent")
        assert [at for at, name, _ in home.imap.contents() if "Bulk" in name] == ["Archive"] * 2
        assert tools.undo(operation=notes["bulk"])["changed"] == 2
        assert [at for at, name, _ in home.imap.contents() if "Bulk" in name] == ["INBOX"] * 2

        # Without allow_html, it may go only if it is still known to be made from Markdown.
        draft = tools.send_mail(draft=notes["formatted draft"])["operation"]
        for operation in (notes["each"], notes["invitation"], draft):
            assert approve(tools, operation) == "sent"
        bo, cy, invitation, formatted = home.smtp.received
        assert (bo.recipients, cy.recipients) == (("bo@example.com",), ("cy@example.com",))
        assert b"Dear bo" in bo.raw and b"Dear cy" in cy.raw
        assert invitation.recipients == ("grace@example.com",) and b"REQUEST" in invitation.raw
        assert tools.list_events(query="Tea")["total"] == 1
        assert b"<strong>Hi</strong>" in formatted.raw


def test_secrets_overlays_and_downloads_are_found(release, tmp_path, monkeypatch):
    with restored(release, tmp_path) as (home, tools):
        state_dir, config = home.root / "state", home.root / "config.toml"
        signed_in = parse_settings(config.read_bytes(), config).accounts[2]
        assert Tokens(signed_in, state_dir).current() == living.GRANT.access_token
        assert read_pairing(PROFILE, state_dir) == living.PAIRING
        endpoint = HttpEndpoint(None, 0, state_dir)
        endpoint.listener.close()
        assert endpoint.admits_token(f"Bearer {home.notes['http_token']}")

        overlays = Overlays(tools.room.state, living.MIRROR)
        assert overlays.folders()["Bills"]._replace(revision="") == living.FOLDER_NOTE
        assert overlays.copies("Bills") == {3: living.COPY_NOTE}

        [file] = home.root.glob("cache/**/downloads.sqlite")
        with closing(Downloads(file)) as downloads:
            before = downloads.keys()
            assert "Lease" in [subject_of(downloads.get(key).raw) for key in before]
            account, fetched = tools.room.accounts[0], []
            assert account.sync_context.traffic.last_day() > 0
            readable = Fetcher._readable

            def noting(*arguments):
                for copy in readable(*arguments):
                    fetched.append((subject_of(copy.raw), copy.extent))
                    yield copy

            monkeypatch.setattr(Fetcher, "_readable", noting)
            tools.sync_mail()
            assert tools.subjects("rent Fridays") == ["Lease"]
            assert list(home.root.glob("cache/**/downloads.sqlite")) == [file]
            after = downloads.keys()  # a digest is the catalog's to change
            assert len(after) <= len(before)
            assert {identity for identity, _ in after} <= {identity for identity, _ in before}
            assert {extent for subject, extent in fetched if subject == "Lease"} == {Extent.HEADERS}
