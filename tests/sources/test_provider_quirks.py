"""Providers' habits, played by Dovecot behind a proxy, or by a scripted server."""

import re
import time
from contextlib import contextmanager

import pytest

from postroom.config.settings import Endpoint
from postroom.model.errors import AuthFailed, ConnectionFailed, LimitExceeded, Unsupported
from postroom.model.message import Extent
from postroom.model.sender import Envelope
from postroom.sources import provider_quirks
from postroom.sources.imap import pool
from postroom.sources.imap.responses import id_fields
from postroom.sources.smtp.sender import SmtpSender
from tests.support.imap import Follower, everything_in, watched, writing
from tests.support.mail import mail
from tests.support.proxy import Proxy
from tests.support.room import Refused, opened
from tests.support.stores import ImapStore
from tests.support.yahoo import Yahoo

THROTTLED = "BAD Request is throttled. Suggested Backoff Time: {} milliseconds"


@pytest.fixture
def ada(dovecot):
    return dovecot.new_user()


@contextmanager
def posing(mailbox, provider):
    with Proxy(mailbox.server.port) as proxy:
        config = mailbox.account_toml(port=proxy.port) + f'provider = "{provider}"\ndav = false\n'
        # Even by mistake, nothing may go to the preset's SMTP server.
        with opened(config + 'smtp.connect_host = "127.0.0.1"\nsend = "off"\n') as tools:
            yield tools, proxy


def refusing(pattern, *answers):
    left = list(answers)
    return lambda command: left.pop(0) if left and re.match(pattern, command) else None


def count(proxy, start):
    return sum(command.startswith(start) for command in proxy.commands)


def announcing(word):
    return lambda line: re.sub(rb"(\* |^\w+ OK \[)CAPABILITY ", rb"\g<0>%s " % word, line)


def test_netease_gets_id_before_a_folder_is_opened_even_unannounced(ada):
    ada.deliver("INBOX", mail("Hi"))
    with posing(ada, "163") as (tools, proxy):
        proxy.rewrite = lambda line: line.replace(b" ID ", b" ") if b"CAPABILITY" in line else line
        proxy.answering = lambda command: (
            "NO Unsafe Login" if "EXAMINE" in command and not count(proxy, "ID (") else None
        )
        tools.sync_mail()
        assert tools.subjects() == ["Hi"]
        assert count(proxy, "ID (") == proxy.connections


@pytest.mark.parametrize("is_told", [True, False])
def test_capabilities_are_asked_for_only_if_the_login_does_not_tell_them(ada, is_told):
    with watched(ada) as (reader, proxy):
        if not is_told:
            proxy.rewrite = lambda line: re.sub(rb"^(\w+ OK) \[CAPABILITY .*?\]", rb"\1", line)
        assert "MOVE" in reader.describe()["capabilities"]
        assert count(proxy, "CAPABILITY") == (not is_told)


def test_a_servers_id_may_have_literals_escapes_and_nil():
    said = [(b'("os" NIL "name" {5}', b'A "b"'), b' "x" "" "vendor" "c\\\\d" "version" 2)']
    assert id_fields({"ID": said}) == {"name": 'A "b"', "x": "", "vendor": "c\\d", "version": "2"}
    assert id_fields({"ID": [b"NIL"]}) == {}


def test_a_search_refused_for_its_charset_goes_without(ada):
    ada.deliver_all("INBOX", [mail(body="Grüße"), mail()])
    with watched(ada) as (reader, proxy):
        proxy.answering = refusing("UID SEARCH CHARSET", "NO [BADCHARSET (US-ASCII)] No.")
        assert [entry.uid for entry in reader.search("INBOX", "", "Grüße")] == [1]
        assert count(proxy, "UID SEARCH") == 2


def test_move_is_used_though_announced_only_after_login(ada):
    def hide_until_login(line):
        return line if count(proxy, "LOGIN") else line.replace(b" MOVE", b"")

    with writing(ada) as (source, proxy):
        proxy.rewrite = hide_until_login
        assert source.writer.abilities().moves


def test_a_throttled_read_goes_on_after_the_suggested_pause(ada):
    ada.deliver("INBOX", raw := mail())
    with watched(ada) as (reader, proxy):
        (inbox := Follower(reader)).scan()
        proxy.answering = refusing("UID FETCH", THROTTLED.format(100), THROTTLED.format(100))
        began = time.monotonic()
        assert inbox.fetch()[1].raw == raw
        assert time.monotonic() - began >= 0.2
        assert proxy.connections == 1


def test_without_a_suggestion_the_tries_are_few(ada, monkeypatch):
    monkeypatch.setattr(pool, "FIRST_PAUSE", 0.01)
    with watched(ada) as (reader, proxy):
        proxy.answering = refusing("LIST", *["NO [LIMIT] Rate limit hit."] * 9)
        with pytest.raises(ConnectionFailed, match="rationing"):
            reader.folders()
        assert count(proxy, "LIST") == 3


@pytest.mark.parametrize("command", ["LIST", "LOGIN"])
def test_a_long_pause_is_reported_and_kept(ada, command):
    with watched(ada) as (reader, proxy):
        proxy.answering = refusing(command, THROTTLED.format(900_000))
        for _ in range(2):
            with pytest.raises(ConnectionFailed, match="throttled") as caught:
                reader.folders()
        assert re.fullmatch(r"Try again in \d{3} seconds.", caught.value.hint)
        assert count(proxy, command) == 1


@pytest.mark.parametrize(
    "answer", [THROTTLED.format(1), "BAD User is authenticated but not connected."]
)
def test_reads_are_repeated_but_a_change_never_is(ada, answer):
    ada.deliver("INBOX", mail())
    with writing(ada) as (source, proxy):
        proxy.answering = refusing("EXAMINE", answer)
        epoch, _ = everything_in(source.writer, "INBOX")
        proxy.answering = refusing("UID COPY", answer)
        with pytest.raises(ConnectionFailed):
            source.writer.copy("INBOX", epoch, ["1"], "INBOX")
        assert list(everything_in(source.writer, "INBOX")[1]) == ["1"]
        assert count(proxy, "UID COPY") == 1


def test_a_session_that_the_server_ends_is_replaced(ada):
    def expire(line):
        is_due = proxy.connections == 1 and b"OK List" in line
        return b"* BYE Session expired, please login again.\r\n" if is_due else line

    with watched(ada) as (reader, proxy):
        proxy.rewrite = expire
        proxy.after(matching="LIST")
        assert reader.folders()
        assert proxy.connections == 2


def test_a_refused_login_says_where_the_password_comes_from(ada):
    with watched(ada, host="imap.mail.me.com", connect_host="127.0.0.1") as (reader, proxy):
        proxy.answering = refusing("LOGIN", "NO [AUTHENTICATIONFAILED] No.")
        with pytest.raises(AuthFailed) as caught:
            reader.folders()
    assert "account.apple.com" in caught.value.hint


@pytest.mark.parametrize("estimate", [b"0", b"7", b"900000"])
def test_estimated_sizes_cut_nothing_off(ada, estimate):
    ada.deliver("INBOX", raw := mail(body="word " * 500))
    with watched(ada) as (reader, proxy):
        proxy.rewrite = lambda line: re.sub(rb"(?<=RFC822.SIZE )\d+", estimate, line)
        (inbox := Follower(reader)).scan()
        assert inbox.fetch(Extent.WHOLE)[1].raw == raw
        assert inbox.fetch(Extent.TEXT)[1].raw.count(b"word") == raw.count(b"word")


def test_reading_needs_neither_rfc822_nor_qresync_and_always_peeks(ada):
    raw = mail("Hi")
    for folder in ("INBOX", "Kept"):  # as on iCloud, one message in two folders
        ada.deliver(folder, raw)
    with posing(ada, "icloud") as (tools, proxy):
        tools.sync_mail()
        tools.sync_mail()
        assert tools.subjects("in:Kept") == tools.subjects() == ["Hi"]
        assert b"BODY.PEEK[]" in proxy.sent
        assert not re.search(rb"QRESYNC|RFC822(?!\.SIZE)|BODY\[| SELECT ", proxy.sent)


def test_microsofts_read_receipts_are_warned_of(ada):
    with watched(ada) as (reader, proxy):
        proxy.rewrite = announcing(b"CLIENTACCESSRULES")
        assert "ImapSuppressReadReceipt" in reader.describe()["caution"]


def test_an_archive_without_its_attribute_is_used(ada):
    ada.deliver("INBOX", mail("Hi"))
    ada.deliver("Archive", mail("Old"))
    with posing(ada, "microsoft") as (tools, proxy):
        proxy.rewrite = lambda line: re.sub(rb" ?\\Archive", b"", line)
        tools.sync_mail()
        tools.update_mail(ids=[tools.only("Hi")["id"]], move_to="archive")
        assert sorted(tools.subjects("in:Archive")) == ["Hi", "Old"]
        assert not count(proxy, "CREATE")


def test_a_sent_copy_with_another_message_id_is_the_only_one(dovecot, smtp):
    store = ImapStore(dovecot)
    smtp.on_data = lambda sent: store.deliver(
        "Sent", re.sub(rb"(?i)Message-ID:\s+<.*>", b"Message-ID: <x@example.com>", sent.raw)
    )
    with opened(store.config + 'send = "direct"\n' + smtp.toml()) as tools:
        tools.send_mail(to="bo@example.net", subject="Hello", body="Hi.")
        assert tools.subjects("in:sent") == ["Hello"]
    assert [folder for folder, *_ in store.contents()] == ["Sent"]


@pytest.mark.parametrize("tells_where", [True, False])
def test_yahoo_is_read_beyond_its_window(tells_where):
    messages = [mail(f"N{n}") for n in range(8)]
    with Yahoo(messages, tells_where=tells_where) as yahoo, opened(yahoo.config) as tools:
        tools.sync_mail()
        found = tools.search_mail(query="")
        assert len(found["items"]) == 8 and "incomplete" not in found
        assert len(tools.room.accounts[0].source.server.search("INBOX", "", "much")) == 8
        del yahoo.messages[1]
        tools.sync_mail()
        assert sorted(tools.subjects()) == [f"N{n}" for n in range(1, 8)]


def test_without_uidonly_the_result_says_what_it_lacks():
    with Yahoo([mail() for _ in range(5)], has_uidonly=False) as y, opened(y.config) as tools:
        tools.sync_mail()
        found = tools.search_mail(query="")
    assert len(found["items"]) == 3 and "newest 3" in str(found["incomplete"])


def test_proton_is_not_asked_for_what_it_would_do_otherwise(ada):
    for folder in ("INBOX", "Labels/Work", "All Mail", "Folders/Flat"):
        ada.deliver(folder, mail())
    with writing(ada) as (source, proxy):
        proxy.rewrite = lambda line: line.replace(b'"Dovecot"', b'"Proton Mail Bridge"')
        writer = source.writer

        def at(folder):
            return folder, writer.bookmark(folder).epoch, ["1"]

        with pytest.raises(Unsupported, match="only take that label off"):
            writer.remove(*at("Labels/Work"), for_good=True)
        with pytest.raises(Unsupported, match="out of All Mail"):
            writer.remove(*at("All Mail"), for_good=False)
        with pytest.raises(Unsupported, match="out of All Mail"):
            writer.move(*at("All Mail"), "INBOX")
        with pytest.raises(Unsupported, match="would be a move"):
            writer.copy(*at("INBOX"), "Folders/Flat")
        assert not re.search(rb"UID (STORE|MOVE|COPY)", proxy.sent)
        assert writer.copy(*at("INBOX"), "Labels/Work") == {"1": "2"}
        writer.remove(*at("Labels/Work"), for_good=False)
        assert list(everything_in(writer, "Labels/Work")[1]) == ["2"]


def test_uploads_stop_at_the_days_allowance_also_after_a_restart(dovecot, monkeypatch):
    quirks = provider_quirks.Quirks(capability="IMAP4REV1", daily_upload=15_000)
    monkeypatch.setattr(provider_quirks, "QUIRKS", [quirks])
    old, new = ImapStore(dovecot), ImapStore(dovecot)
    old.deliver("INBOX", *(mail(name, body="word\n" * 1700) for name in ("One", "Two")))
    config = old.config + 'move_to_accounts = ["new"]\n' + new.mailbox.account_toml("new")

    def move(subject):
        with opened(config) as tools:
            tools.sync_mail()
            ids = [tools.only(f"subject:{subject}")["id"]]
            try:
                return str(tools.update_mail(ids=ids, move_to="INBOX", to_account="new"))
            except Refused as refusal:
                return str(refusal)

    move("One")
    assert "uploads for the day" in move("Two")
    assert [[row[1] for row in each.contents()] for each in (old, new)] == [["Two"], ["One"]]


def test_gmail_gets_no_mail_that_only_some_would_receive(smtp):
    endpoint = Endpoint("smtp.gmail.com", smtp.port, connect_host="127.0.0.1")
    envelope = Envelope("ada@example.org", tuple(f"r{n}@example.net" for n in range(101)))
    with pytest.raises(LimitExceeded, match="takes 100"):
        SmtpSender(endpoint, None).send(envelope, mail(), lambda: None)
