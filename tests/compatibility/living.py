"""Using this version until its files hold something of every kind."""

import hashlib
import mailbox
import time
from datetime import UTC, datetime
from unittest import mock

from postroom.catalog import downloads
from postroom.changes import caps
from postroom.config.editor import ConfigEdit
from postroom.config.secrets import keep_in_file
from postroom.features.outbox import open_outbox
from postroom.server.endpoint import HttpEndpoint
from postroom.sources.oauth.authorization_server import AuthorizationServer, Grant
from postroom.sources.oauth.tokens import StoredTokens, TokenStore
from postroom.sources.thunderbird.addon.link import Pairing, save_pairing
from postroom.state import database
from postroom.state.overlays import CopyNote, FolderNote, FolderNoteKind, Overlays
from tests.compatibility.home import PROFILE, approve, clock_moved
from tests.support.calendars import calendar
from tests.support.invitations import invitation, meeting
from tests.support.mail import mail
from tests.support.room import opened

SUBJECTS = ("Moved", "Marked", "Copied", "Trashed", "Purged", "Planned", "Redone", "Question")
PAIRING = Pairing("ab" * 32, 20000)
MARKS = {"done": None, "snooze": "2d", "remind": "3d"}
GRANT = Grant("not-a-real-access-token", "not-a-real-refresh-token", 4e9)
MIRROR = "mbsync:example"
FOLDER_NOTE = FolderNote(FolderNoteKind.CREATED, "7", "archive", "Old")
COPY_NOTE = CopyNote(False, 1, ("paid",), 0)


def migration_digests():
    return {
        name: [hashlib.sha256(text.encode()).hexdigest()[:16] for text in module._MIGRATIONS]
        for name, module in (("state", database), ("downloads", downloads))
    }


def live_in(home):
    _set_up(home)
    _receive(home)
    _move_maildir(home)
    with opened() as tools:
        tools.sync_mail()
        for account in ("work", "old"):
            _change_mail(home, tools, account)
        _change_records(home, tools)
        _mark_threads(home, tools)
        _send(home, tools)
        _stage_errands(home, tools)
        tools.sync_mail()
        Overlays(tools.room.state, MIRROR).put("Bills", FOLDER_NOTE, {3: COPY_NOTE})
        hits = tools.search_mail(query="in:anywhere", limit=200)["items"]
        home.notes["ids"] = sorted(hit["id"] for hit in hits)
        home.notes["operations"] = len(tools.walk("list_operations"))
    home.notes["migrations"] = migration_digests()


def _set_up(home):
    state_dir = home.root / "state"
    password = keep_in_file("work", home.imap.mailbox.password, state_dir)
    server = {"host": "127.0.0.1", "security": "none"}
    edit = ConfigEdit(home.root / "config.toml")
    edit.set_top_level("default_account", "work")
    work = {
        "email": home.imap.email,
        "password_file": password.relative_to(home.root).as_posix(),
        "imap": server | {"port": "${IMAP_PORT}"},
        "smtp": server | {"port": "${SMTP_PORT}"},
        "identities": ["studio@example.org"],
        "allow_purge": True,
    }
    edit.add_section("accounts", "work", work)
    old = {"email": "ada@example.net", "path": "Maildir", "allow_purge": True}
    edit.add_section("accounts", "old", old)
    oauth = {"client_id": "postroom", "token_url": "https://127.0.0.1/token"}
    signed_in = {"email": "ada@example.com", "imap": work["imap"], "oauth": oauth, "hidden": True}
    edit.add_section("accounts", "signed_in", signed_in)
    edit.add_section("calendars", "home", {"path": "calendar.ics"})
    edit.save()
    (home.root / "calendar.ics").write_text(calendar())

    TokenStore(AuthorizationServer(edit.settings().accounts[2]), state_dir).save(
        StoredTokens(GRANT)
    )
    save_pairing(PROFILE, state_dir, PAIRING)
    HttpEndpoint(None, 0, state_dir).listener.close()
    home.notes["http_token"] = (state_dir / "http-token").read_text().strip()


def _receive(home):
    maildir = mailbox.Maildir(home.root / "Maildir")
    for name in ("Sent", "Drafts", "Trash", "Archive"):
        maildir.add_folder(name)
    for number, subject in enumerate(SUBJECTS):
        home.imap.deliver("INBOX", mail(subject, to=home.imap.email))
        raw = mail(subject, to="ada@example.net").replace(b"\r\n", b"\n")
        (home.root / "Maildir/cur" / f"1772323200.{number}.example:2,").write_bytes(raw)
    files = [("terms.txt", "text/plain", b"The rent is due on Fridays.")]
    home.imap.deliver(
        "INBOX",
        invitation("Meeting", meeting(home.imap.email), to=home.imap.email),
        mail("Lease", to=home.imap.email, cc="bo@example.net", attachments=files),
        mail("News", sender="news@example.com", list_unsubscribe="<mailto:leave@example.com>"),
    )


def _move_maildir(home):
    """It is first seen elsewhere, so that its ids depend on mail-paths.json."""
    config, first = home.root / "config.toml", home.root / "First"
    settings = config.read_text()
    (home.root / "Maildir").rename(first)
    config.write_text(settings.replace('"Maildir"', '"First"'))
    with opened() as tools:
        tools.sync_mail(account="old")
    first.rename(home.root / "Maildir")
    config.write_text(settings)


def _change_mail(home, tools, account):
    def change(tool, subject, **arguments):
        hit = tools.only(f"subject:{subject} account:{account}")
        operation = tools.call(tool, ids=[hit["id"]], **arguments)["operation"]
        home.notes[f"{account} {subject}"] = operation
        return operation

    def do(note, tool, **arguments):
        home.notes[f"{account} {note}"] = tools.call(tool, account=account, **arguments)[
            "operation"
        ]

    change("update_mail", "Moved", move_to="archive")
    change("update_mail", "Marked", read=True, flagged=True, add_tags=["paid"])
    change("update_mail", "Copied", copy_to="archive")
    change("update_mail", "Trashed", move_to="trash")
    change("purge_mail", "Purged")
    undone = tools.undo(operation=change("update_mail", "Redone", move_to="archive"))
    home.notes[f"{account} undo"] = undone["operation"]
    planned = tools.update_mail(query="subject:Planned", account=account, flagged=True)
    home.notes[f"{account} plan"] = planned["plan"]
    do("append", "append_mail", folder="Archive", raw=mail("Appended").decode())
    do("create", "manage_folder", action="create", name="Made")
    for name in ("Before", "Dropped", "Quiet"):
        tools.manage_folder(action="create", name=name, account=account)
    do("rename", "manage_folder", action="rename", name="Before", new_name="After")
    do("delete", "manage_folder", action="delete", name="Dropped")
    if account == "work":
        do("unsubscribe", "manage_folder", action="unsubscribe", name="Quiet")
    do("rule", "manage_rule", action="create", name="Bills", query="subject:bill", flagged=True)


def _change_records(home, tools):
    search = tools.manage_folder(action="save_search", name="Settled", query="tag:paid")
    contact = tools.manage_contact(
        action="create", name="Bo Lindqvist", emails="bo@example.net", phones="+1 555 0100"
    )
    edited = tools.manage_contact(action="update", id=contact["id"], organization="Acme")
    event = tools.manage_event(action="create", title="Dentist", start="2040-03-01T09:00Z")
    made = {"search": search, "contact": edited, "event": event}
    home.notes |= {name: result["operation"] for name, result in made.items()}


def _mark_threads(home, tools):
    today = datetime.now(UTC)
    for action, until in MARKS.items():
        request = mail(f"To {action}", "Can you sign it?", to=home.imap.email, date=today)
        home.imap.deliver("INBOX", request)
        tools.sync_mail()
        ids = [tools.only(f'subject:"To {action}"')["id"]]
        home.notes[action] = tools.follow_up(ids=ids, action=action, until=until)["operation"]


def _stage_errands(home, tools):
    home.imap.deliver("INBOX", *map(mail, ["Bulk one", "Bulk two", "Refiled"]))
    tools.sync_mail()
    # A plan that really passes the cap would need a thousand mails to be saved.
    with mock.patch.object(caps, "why_review", return_value="It changes many messages."):
        plan = tools.update_mail(query="subject:Bulk", move_to="archive")["plan"]
        bulk = tools.update_mail(plan=plan)
    letters = [{"to": f"{name}@example.com", "body": f"Dear {name}"} for name in ("bo", "cy")]
    each = tools.send_mail(subject="Party", each=letters)
    invited = tools.manage_event(
        action="create",
        title="Tea",
        start="2040-04-01T15:00Z",
        attendees=["grace@example.com"],
        invite=True,
    )
    for name, staged in {"bulk": bulk, "each": each, "invitation": invited}.items():
        assert staged["status"] == "awaiting_review", name
        home.notes[name] = staged["operation"]
    formatted = tools.save_draft(to="bo@example.net", subject="Bold", body="**Hi**", markdown=True)
    home.notes["formatted draft"] = formatted["id"]
    moved = tools.update_mail(ids=[tools.only("subject:Refiled")["id"]], move_to="archive")
    home.imap.move("Refiled", "Archive", to="Junk")
    home.notes["skipping"] = tools.undo(operation=moved["operation"])["operation"]


def _send(home, tools):
    def stage(subject, **arguments):
        staged = tools.send_mail(to="grace@example.com", subject=subject, body="Hi", **arguments)
        home.notes[subject] = staged["operation"]
        return staged["operation"]

    with clock_moved(-8 * 86_400):
        stage("expired")
    with clock_moved(-600):  # long enough ago to have learnt that the server files no copy
        approve(tools, stage("sent"))
    list(open_outbox(tools.room).deliver_due())
    stage("awaiting_review", reply=tools.only("subject:Question account:work")["id"])
    tools.undo(operation=stage("cancelled"))
    soon = datetime.fromtimestamp(time.time() + 1800, UTC).isoformat(timespec="seconds")
    approve(tools, stage("approved", send_at=soon))
    home.smtp.data_reply = "554 5.7.1 Not now"
    approve(tools, stage("failed"))
    home.smtp.data_reply, home.smtp.drop_reply = "250 2.0.0 Queued", True
    approve(tools, stage("unknown"))
    home.notes["draft"] = tools.save_draft(to="bo@example.net", subject="Draft")["id"]
    answer = tools.respond_to_invite(id="<Meeting@x>", response="accept")
    home.notes["answer"] = answer["operation"]
    home.notes["leaving"] = tools.unsubscribe(ids=[tools.only("subject:News")["id"]])["operation"]
    checked = tools.manage_event(action="create", title="Checked", start="2040-03-02", review=True)
    home.notes["event in review"] = checked["operation"]
