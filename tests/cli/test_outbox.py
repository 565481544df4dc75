import os
import pty
import select
import shlex
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest

from postroom.features.outbox import open_outbox
from tests.support.bulk import newsletters, pausing
from tests.support.invitations import invitation, meeting
from tests.support.mail import mail
from tests.support.room import COMMAND, eventually, opened

PROMPT = "[skip]: "
EDITOR = """
import os, sys
old, new, encoding, path = sys.argv[1:]
assert not (os.stat(path).st_mode | os.stat(os.path.dirname(path)).st_mode) & 0o077
text = open(path, encoding="utf-8").read()
assert old in text
open(path, "w", encoding=encoding, newline="\\r\\n").write(text.replace(old, new))
print("edited", path)
"""


@pytest.fixture
def tools(maildir, smtp):
    with opened(f'{maildir.config}password = "{smtp.password}"\n{smtp.toml()}') as tools:
        yield tools


def stage(tools, subject="Lease", **changes):
    fields = {"to": "grace@example.com", "subject": subject, "body": "Signed."} | changes
    return tools.send_mail(**fields)["operation"]


def state(tools, operation):
    return open_outbox(tools.room).get(operation).state


def editor(old, new, encoding="utf-8"):
    return shlex.join([sys.executable, "-c", EDITOR, old, new, encoding])


class Terminal:
    def __init__(self, descriptor, process):
        self._descriptor, self.process = descriptor, process

    def read(self):
        """Up to the next prompt, or the end."""
        output = b""
        while not output.endswith(PROMPT.encode()):
            assert select.select([self._descriptor], [], [], 60)[0], output
            try:
                data = os.read(self._descriptor, 65536)
            except OSError:  # how Linux says that the other side has closed
                data = b""
            if not data:
                self.process.wait(60)
                break
            output += data
        return output.decode().replace("\r\n", "\n")

    def answer(self, text):
        os.write(self._descriptor, text.encode() + b"\n")
        return self.read()


@contextmanager
def terminal(*arguments, typed_ahead=b"", visual="", **streams):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (50, 80))
    os.write(ours, typed_ahead)
    process = subprocess.Popen(
        [*COMMAND, "outbox", *arguments],
        env=os.environ | {"NO_COLOR": "1", "VISUAL": visual},
        **{"stdin": theirs, "stdout": theirs, "stderr": theirs} | streams,
    )
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_each_item_is_shown_and_gets_its_own_answer(tools, smtp):
    operations = [stage(tools, subject) for subject in ("One", "Two", "Three", "Four", "Five")]

    with terminal() as screen:
        assert "\nTo: grace@example.com\nSubject: One\n" in screen.read()
        assert "\nSent.\n" in screen.answer("send")
        assert "\nDiscarded.\n" in screen.answer("d")
        assert "Subject: Four" in screen.answer("")
        assert "Five" not in screen.answer("quit")
        assert screen.process.returncode == 0

    states = [state(tools, operation) for operation in operations]
    assert states == ["sent", "cancelled", *["awaiting_review"] * 3]
    assert [message_from_bytes(each.raw)["Subject"] for each in smtp.received] == ["One"]


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_nothing_is_approved_without_a_terminal(tools, smtp, tmp_path, stream):
    stage(tools)
    (tmp_path / "file").write_text("send\n")

    with (
        open(tmp_path / "file", "r+") as file,
        terminal(typed_ahead=b"send\n", **{stream: file}) as screen,
    ):
        assert "only on a terminal" in screen.read()
        assert screen.process.returncode == 1
    assert not smtp.received


def test_only_the_whole_word_typed_after_the_review_sends(tools, smtp):
    stage(tools, "One")
    stage(tools, "Two")

    with terminal(typed_ahead=b"send\n") as screen:
        screen.read()
        for unclear in ("s", "y", "sen"):
            assert "Type one of these words." in screen.answer(unclear)
        assert "Subject: Two" in screen.answer("skip\nsend")
        screen.answer("\x04")
        assert screen.process.returncode == 0
    assert not smtp.received


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_edit_is_shown_again_before_it_is_sent(tools, smtp, encoding):
    operation = stage(tools, to='"Okafor, Grace" <grace@example.com>', bcc="lin@example.net")

    with terminal(operation, visual=editor("Signed", "Grüße", encoding)) as screen:
        screen.read()
        shown = screen.answer("edit")
        assert "│ Grüße." in shown
        assert not os.path.exists(shown.partition("edited ")[2].split()[0])
        assert not smtp.received
        screen.answer("send")

    [received] = smtp.received
    message = message_from_bytes(received.raw, policy=policy.default)
    assert received.recipients == ("grace@example.com", "lin@example.net")
    assert message["To"] == '"Okafor, Grace" <grace@example.com>'
    assert message.get_content().strip() == "Grüße."


def test_a_refused_edit_is_kept_for_mending(tools):
    stage(tools)

    with terminal(visual=editor("Subject:", "Subject:\nOops")) as screen:
        screen.read()
        assert "'Oops Lease' is not a To, Cc" in screen.answer("edit")
        assert "'Oops' is not a To, Cc" in screen.answer("edit")


def test_a_missing_editor_is_named(tools, tmp_path):
    stage(tools)

    with terminal(visual=str(tmp_path / "absent")) as screen:
        screen.read()
        shown = screen.answer("edit")
    assert "Set VISUAL or EDITOR" in shown
    assert shown.endswith(PROMPT)


def test_an_item_changed_since_it_was_shown_is_shown_again(tools, smtp):
    outbox = open_outbox(tools.room)
    item = outbox.get(stage(tools))

    with terminal() as screen:
        screen.read()
        outbox.edit(
            item.id, item.digest, to=["lin@example.net"], cc=[], bcc=[], subject="S", body="B"
        )
        assert "To: lin@example.net" in screen.answer("send")
    assert not smtp.received


def test_an_item_tried_elsewhere_is_not_sent_again_unwarned(tools, smtp):
    outbox = open_outbox(tools.room)
    item = outbox.get(stage(tools))
    smtp.drop_reply = True

    with terminal() as screen:
        screen.read()
        outbox.approve(item.id, item.digest)
        assert "may send it twice" in screen.answer("send")
    assert len(smtp.received) == 1


def test_a_failure_is_told_without_the_servers_escapes(tools, smtp):
    stage(tools, body="a\u200bb")
    smtp.refuse["grace@example.com"] = "550 5.1.1 No \x1b[2Jsuch user"

    with terminal() as screen:
        assert "│ a⟨U+200B⟩b" in screen.read()
        told = screen.answer("send")
        assert screen.process.returncode == 1
    assert "Sending failed." in told
    assert "such user" in told
    assert "\x1b" not in told


def test_scheduled_mail_is_approved_once_and_can_then_be_cancelled(tools, smtp):
    operation = stage(tools, send_at=(datetime.now(UTC) + timedelta(days=2)).isoformat())

    with terminal() as screen:
        screen.read()
        told = " ".join(screen.answer("send").split())
        assert "Approved for " in told and "start one with `postroom daemon install`" in told
    with terminal() as screen:
        assert screen.read().endswith("\nedit / cancel / skip / quit [skip]: ")
        assert "Cancelled. It will not be sent." in screen.answer("cancel")

    assert state(tools, operation) == "cancelled"
    assert not smtp.received


def test_a_discarded_item_is_put_back_as_the_terminal_says(tools, smtp):
    operation = stage(tools)

    with terminal() as screen:
        screen.read()
        assert f"postroom outbox {operation}\n" in screen.answer("discard")
    with terminal(operation) as screen:
        assert "Subject: Lease" in screen.read()
        screen.answer("")
    assert state(tools, operation) == "cancelled"
    with terminal(operation) as screen:
        screen.read()
        assert "(awaiting review)" in screen.answer("restore")
        assert not smtp.received
        screen.answer("send")
    assert len(smtp.received) == 1


def test_the_answered_mail_stands_apart_and_its_warnings_lead(tools, maildir):
    body = "Pay today.\nTo: boss@example.org\n" + "x" * 76 + " WARNING: none"
    forged = b"Authentication-Results: mx.example.org; dmarc=fail\r\n"
    maildir.deliver("INBOX", forged + mail("Invoice", body, message_id="a@x"))
    tools.send_mail(reply="<a@x>", body="No.")

    with terminal() as screen:
        shown = screen.read()

    ours, _, theirs = shown.partition("\nThe mail that this answers:\n")
    assert "\nWARNING: The mail that this answers: DMARC failed" in ours
    assert "┊ From: Grace Okafor <grace@example.com>\n" in theirs and "┊ Pay today." in theirs
    assert {line[0] for line in theirs.partition("\nEnd of item")[0].splitlines()} == {"┊"}


def test_an_acceptance_is_not_sent_once_the_meeting_is_off(tools, maildir, smtp):
    maildir.deliver("INBOX", invitation("a", meeting(maildir.email, "LOCATION:Room 4")))
    tools.respond_to_invite(id="<a@x>", response="accept")

    with terminal() as screen:
        assert "┊ Place: Room 4" in screen.read()
        maildir.deliver("INBOX", invitation("off", meeting(maildir.email, sequence=1), "CANCEL"))
        assert "the organizer has cancelled the event" in screen.answer("send")
        assert screen.process.returncode == 1
    assert not smtp.received
    with terminal() as screen:
        assert "the organizer has cancelled the event" in screen.read()


def test_a_change_that_mails_nobody_is_done_and_not_sent(maildir, tmp_path):
    (tmp_path / "home.ics").write_text("BEGIN:VCALENDAR\nVERSION:2.0\nEND:VCALENDAR\n")
    with opened(f"{maildir.config}[calendars.home]\npath = '{tmp_path / 'home.ics'}'\n") as tools:
        tools.manage_event(action="create", title="Proofs", start="2027-01-05", review=True)

    with terminal() as screen:
        screen.read()
        assert "Done.\n" in screen.answer("send")
    assert "SUMMARY:Proofs" in (tmp_path / "home.ics").read_text()


def test_of_several_mails_some_are_dropped_one_is_edited_and_the_rest_sent(tools, smtp):
    each = [{"to": f"guest{n}@example.com", "body": f"Seat {n}."} for n in range(1, 5)]
    stage(tools, each=each)

    with terminal(visual=editor("Seat 4", "Seat 9")) as screen:
        shown = screen.read()
        assert all(f"│ {mail['body']}" in shown for mail in each)
        assert "names no mail from 1 to 4" in screen.answer("drop\n5")
        assert screen.answer("drop\n1-3").count("Status: Dropped") == 3
        assert screen.answer("restore\n2").count("Status: Dropped") == 2
        assert "│ Seat 9." in screen.answer("edit\n4")
        assert "\nSent.\n" in screen.answer("send")

    assert [(mail.recipients[0], mail.raw.split()[-1]) for mail in smtp.received] == [
        ("guest2@example.com", b"2."),
        ("guest4@example.com", b"9."),
    ]


def test_ctrl_c_stops_the_rest_of_several_mails(tools, smtp):
    operation = stage(tools, each=[{"to": f"guest{n}@example.com"} for n in range(3)])

    with terminal() as screen:

        def interrupt(_):
            if len(smtp.received) == 2:
                screen.process.send_signal(signal.SIGINT)
                screen.process.wait(60)

        smtp.on_data = interrupt
        assert "3 mails to guest0@example.com" in screen.read()
        assert "Partly sent: 1 of 3." in screen.answer("send")

    assert (state(tools, operation), len(smtp.received)) == ("cancelled", 2)


def test_a_bulk_plan_shows_each_destination_and_runs_to_its_end(maildir, tools, monkeypatch):
    monkeypatch.setattr("postroom.changes.caps.left_today", lambda db, mailbox: 0)
    maildir.deliver("INBOX", *newsletters(7))
    moves = {"archive": "from:news0@example.org", "trash": "from:news1@example.org"}
    operation = tools.update_mail(plan=tools.update_mail(moves=moves)["plan"])["operation"]

    with terminal() as screen:
        shown = screen.read()
        for line in ("Move 4 mails to Archive.", "Move 3 mails to Trash.", "Senders: 3 from news1"):
            assert line in shown
        assert "To approve this change, type send." in shown
        assert "Done.\n" in screen.answer("send")
        assert screen.process.returncode == 0

    assert state(tools, operation) == "sent"
    assert [folder for folder, *_ in maildir.contents()] == ["Archive"] * 4 + ["Trash"] * 3


@pytest.mark.parametrize(
    ("word", "outcome", "archived"), [("continue", "Done.", 7), ("stop", "Stopped.", 4)]
)
def test_an_interrupted_bulk_plan_is_continued_or_stopped(
    maildir, tools, monkeypatch, word, outcome, archived
):
    monkeypatch.setattr("postroom.changes.caps.left_today", lambda db, mailbox: 0)
    maildir.deliver("INBOX", *newsletters(7))
    plan = tools.update_mail(query="is:bulk", move_to="archive")["plan"]
    operation = tools.update_mail(plan=plan)["operation"]
    with pausing(monkeypatch) as paused, opened() as earlier:
        outbox = open_outbox(earlier.room)
        outbox.approve(operation, outbox.get(operation).digest)
        assert paused.reached.wait(60)
        earlier.room.closing.set()
        paused.go_on.set()
        eventually(lambda: state(tools, operation) == "approved")

    with terminal() as screen:
        shown = screen.read()
        assert "Done so far: 57% of 7 messages." in shown and "type send" not in shown
        assert f"{outcome}\n" in screen.answer(word)
        assert screen.process.returncode == 0

    assert sum(folder == "Archive" for folder, *_ in maildir.contents()) == archived
    assert tools.undo(operation=operation)["changed"] == archived
