import email
import re
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP

import pytest

from postroom.model.errors import ConnectionFailed
from postroom.model.message import OMITTED_SIZE_HEADER, Extent
from postroom.sources.imap import fetch
from tests.support.dovecot import Dovecot
from tests.support.imap import Follower, reader_for, watched
from tests.support.mail import mail

PDF = ("Übersicht.pdf", "application/pdf", bytes(300_000))


def fetched(mailbox, raw):
    mailbox.deliver("INBOX", raw)
    with watched(mailbox) as (reader, proxy):
        (inbox := Follower(reader)).scan()
        return inbox.fetch()[1], proxy.bytes_down


@pytest.mark.parametrize("extent", Extent)
def test_reading_sets_no_flag_and_commands_do_not_grow_with_messages(dovecot, extent):
    ada = dovecot.new_user()
    arrived = datetime(2009, 2, 3, 4, 5, 6, tzinfo=UTC)
    messages = [mail() for _ in range(30)] + [mail(attachments=[PDF]) for _ in range(4)]
    ada.deliver_all("INBOX", messages, arrived=arrived)
    with watched(ada) as (reader, proxy):
        (inbox := Follower(reader)).scan()
        proxy.forget()
        found = inbox.fetch(extent)
        assert len(proxy.commands) <= 5
    for uid, raw in enumerate(messages, 1):
        assert found[uid].extent >= extent
        assert (found[uid].size, found[uid].arrived) == (len(raw), arrived.timestamp())
        assert found[uid].raw.split(b"\r\n\r\n")[0] == raw.split(b"\r\n\r\n")[0]
        assert (found[uid].raw == raw) == (found[uid].extent is Extent.WHOLE)
    with ada.client() as client:
        client.select_folder("INBOX", readonly=True)
        assert client.search("SEEN") == []


def test_a_large_message_keeps_its_structure_and_text(dovecot):
    message = EmailMessage(policy=SMTP)
    message["Subject"] = "Plans"
    message.set_content("Grüße\n-- \nno final line break", cte="quoted-printable")
    message.add_alternative("<p>Grüße</p>", subtype="html", cte="base64")
    message.get_payload()[1].add_related(bytes(90_000), "image", "png", cid="<logo>")
    message.add_attachment("BEGIN:VCALENDAR", subtype="calendar", filename="invite.ics")
    message.add_attachment(email.message_from_bytes(mail("Inner"), policy=SMTP))
    message.add_attachment("line\n" * 70_000, filename="big.log")
    message.add_attachment(PDF[2], "application", "pdf", filename=PDF[0])
    raw = message.as_bytes()

    item, bytes_down = fetched(dovecot.new_user(), raw)

    assert item.extent is Extent.TEXT
    assert bytes_down < 10_000
    omitted = []
    originals, copies = (email.message_from_bytes(data).walk() for data in (raw, item.raw))
    for original, copy in zip(originals, copies, strict=True):
        size = copy[OMITTED_SIZE_HEADER]
        del copy[OMITTED_SIZE_HEADER]
        assert copy.items() == original.items()
        if size:
            omitted.append(copy.get_content_type())
            assert int(size) == pytest.approx(len(original.get_payload(decode=True)), abs=2)
            assert not copy.get_payload()
        else:
            assert copy.get_payload(decode=True) == original.get_payload(decode=True)
    assert omitted == ["image/png", "text/plain", "application/pdf"]


def test_a_sender_cannot_mark_text_as_omitted(dovecot):
    forged = b"X-Postroom-Omitted-Size: 5\r\nContent-Type: text/plain"
    raw = mail(attachments=[PDF]).replace(b"Content-Type: text/plain", forged)
    item, _ = fetched(dovecot.new_user(), raw)
    assert item.raw.count(OMITTED_SIZE_HEADER.encode()) == 1


def test_a_message_that_is_only_an_attachment(dovecot):
    header = b"Subject: Scan\r\nMIME-Version: 1.0\r\nContent-Type: application/pdf\r\n"
    item, _ = fetched(dovecot.new_user(), header + b"\r\n" + b"12345678\r\n" * 30_000)
    assert item.raw == header + b"X-Postroom-Omitted-Size: 300000\r\n\r\n"


@pytest.mark.parametrize(
    "content_type", [b"text/plain", b"multipart/mixed", b"multipart/mixed; boundary=unused"]
)
def test_large_text_and_broken_structures_come_whole(dovecot, content_type):
    raw = b"MIME-Version: 1.0\r\nContent-Type: %s\r\n\r\n" % content_type + b"words\r\n" * 50_000
    item, _ = fetched(dovecot.new_user(), raw)
    assert (item.extent, item.raw) == (Extent.WHOLE, raw)


def test_downloads_are_grouped_by_size_and_skip_what_has_gone(dovecot, monkeypatch):
    monkeypatch.setattr(fetch, "GROUP_BYTES", 1_000_000)
    ada = dovecot.new_user()
    ada.deliver_all("INBOX", [mail(attachments=[PDF]) for _ in range(6)])
    with watched(ada) as (reader, proxy):
        epoch = Follower(reader).scan().checkpoint.epoch
        items = reader.fetch("INBOX", epoch, [*"1234569", "1:*", "0"], Extent.WHOLE)
        next(items)
        assert proxy.bytes_down < 1_000_000
        assert [item.locator for item in items] == [*"23456"]


@pytest.mark.parametrize("habit", ["disconnect-immediately", "no-after"])
def test_an_unreadable_message_does_not_stop_the_rest(habit):
    with Dovecot(extra=f"imap_fetch_failure = {habit}") as server:
        ada = server.new_user()
        ada.deliver_all("INBOX", [mail(f"Number {n}") for n in range(1, 7)])
        [broken] = [f for f in ada.maildir.glob("*/*,S=*") if b"Number 3" in f.read_bytes()]
        broken.chmod(0)
        with reader_for(ada) as reader:
            (inbox := Follower(reader)).scan()
            found = inbox.fetch()
    assert found.pop(3).error
    assert sorted(uid for uid, item in found.items() if b"Number" in item.raw) == [1, 2, 4, 5, 6]


def test_a_download_survives_a_dropped_connection(dovecot):
    ada = dovecot.new_user()
    ada.deliver_all("INBOX", messages := [mail(attachments=[PDF]) for _ in range(2)])
    with watched(ada) as (reader, proxy):
        (inbox := Follower(reader)).scan()
        proxy.cut_after(500_000)
        found = inbox.fetch(Extent.WHOLE)
        assert proxy.connections == 2
    assert [found[1].raw, found[2].raw] == messages


@pytest.mark.parametrize(
    "answer",
    [
        rb"\1 BAD Request is throttled. Suggested Backoff Time: 92415 milliseconds",
        b"* BYE bandwidth limits",
    ],
)
def test_throttling_stops_a_download_at_once(dovecot, answer):
    ada = dovecot.new_user()
    ada.deliver_all("INBOX", [mail(), mail()])
    with watched(ada) as (reader, proxy):
        (inbox := Follower(reader)).scan()
        proxy.forget()
        proxy.rewrite = lambda line: re.sub(rb"(\w+) OK Fetch", answer, line)
        with pytest.raises(ConnectionFailed, match="rationing"):
            inbox.fetch()
        assert sum("FETCH" in command for command in proxy.commands) == 1


def test_search_takes_any_text_as_text(dovecot):
    ada = dovecot.new_user()
    bodies = ["Grüße aus 東京", 'say "hi" \\ there', "set {3}", "Grüße again"]
    ada.deliver_all("INBOX", [mail(body=body) for body in bodies])
    with watched(ada) as (reader, proxy):

        def hits(text):
            return [entry.uid for entry in reader.search("INBOX", "", text)]

        assert [hits(text) for text in ("grüße", "東京", '"hi" \\', "{3}")] == [
            [4, 1],
            [1],
            [2],
            [3],
        ]
        assert hits('x"\r\nA1 CREATE Injected\r\n') == hits("é\0\r\nA1 CREATE Injected") == []
        assert "Injected" not in [folder.name for folder in reader.folders()]

        refusals = [b"NO [BADCHARSET] Search"]
        proxy.rewrite = lambda line: (
            line.replace(b"OK Search", refusals.pop())
            if refusals and b"OK Search" in line
            else line
        )
        assert hits("東京") == [1]
        assert "UID SEARCH TEXT {6}" in proxy.commands
