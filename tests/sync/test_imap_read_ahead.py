"""Batches and folders share their downloads' round trips, and no mail lands in the wrong folder."""

import threading

import pytest

from postroom.sources.imap import read_ahead
from postroom.sources.imap.reader import ImapReader
from postroom.sync import account_sync, pipeline
from tests.support.dovecot import Dovecot
from tests.support.mail import mail
from tests.support.proxy import Proxy
from tests.support.room import eventually, opened
from tests.support.slow_link import SlowLink

# Their messages have one UID and one size, so that only the folder tells them apart.
NAMES = [f"Project {letter}" for letter in "abcdefghij"]


def fill(mailbox, names=NAMES):
    with mailbox.client() as client:
        for name in names:
            client.create_folder(name)
            client.append(name, mail(name))
    return mailbox


def filed(tools):
    return {hit["subject"]: hit["folders"] for hit in tools.walk("search_mail", query="")}


def before_download(monkeypatch, change):
    plan, changes = ImapReader.read_ahead, iter([change])

    def interrupted(*arguments):
        next(changes, lambda: None)()
        return plan(*arguments)

    monkeypatch.setattr(ImapReader, "read_ahead", interrupted)


@pytest.fixture(params=["dovecot", "cyrus", "bare"])
def server(request):
    if request.param == "bare":
        with Dovecot(capabilities="IMAP4rev1", tls=False) as bare:
            yield bare
    else:
        yield request.getfixturevalue(request.param)


def test_a_first_sync_takes_fewer_round_trips_than_there_are_folders(server):
    names = [*(f"Project {number}" for number in range(24)), "A (b)", "Entwürfe", "7"]
    mailbox = fill(server.new_user(), names)
    with SlowLink(server.port, 0.005) as link, opened(mailbox.account_toml(port=link.port)) as t:
        t.sync_mail()
        assert link.round_trips < len(names)
        assert filed(t) == {name: [name] for name in names}


@pytest.mark.parametrize("cache", ["headers", "text"])
def test_a_folder_is_not_opened_for_each_batch(dovecot, monkeypatch, cache):
    monkeypatch.setattr(account_sync, "BATCH_SIZE", 2)
    monkeypatch.setattr(read_ahead, "STEP_MESSAGES", 20)
    mailbox = dovecot.new_user()
    mailbox.deliver_all("INBOX", [mail(f"Note {number}") for number in range(42)])
    settings = 'cache = "headers"\n' * (cache == "headers")
    with (
        Proxy(dovecot.port) as proxy,
        opened(mailbox.account_toml(port=proxy.port) + settings) as tools,
    ):
        tools.sync_mail()
        commands = proxy.commands
        assert tools.count_mail()["total"] == 42
    assert sum(each.startswith('EXAMINE "INBOX"') for each in commands) <= 4
    assert [each.split()[2] for each in commands if "BODY" in each] == ["41:42", "21:40", "1:20"]


def test_a_step_holds_only_so_much_and_large_mail_comes_without_attachments(dovecot, monkeypatch):
    monkeypatch.setattr(account_sync, "BATCH_SIZE", 1)
    monkeypatch.setattr(read_ahead, "STEP_BYTES", 25_000)
    mailbox = dovecot.new_user()
    film = (
        b"Subject: Film\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nHere.\r\n"
        b"--b\r\nContent-Type: video/mp4\r\n\r\n%s--b--\r\n"
    ) % (b"frame\r\n" * 50_000)
    notes = [mail(f"Note {number}") + b"word\r\n" * 1600 for number in range(4)]
    mailbox.deliver_all("Work", [film, *notes, notes[0] + b"more\r\n" * 9000])
    with Proxy(dovecot.port) as proxy, opened(mailbox.account_toml(port=proxy.port)) as tools:
        tools.sync_mail()
        whole = [each.split()[2] for each in proxy.commands if "BODY.PEEK[]" in each]
        assert sorted(whole) == ["2:3", "4:5", "6"] and proxy.bytes_down < 150_000
        assert tools.only("here")["subject"] == "Film" and tools.count_mail()["total"] == 6


@pytest.mark.parametrize("pauses", [False, True])
def test_the_days_budget_counts_each_download_once_even_if_it_is_dropped(
    dovecot, monkeypatch, pauses
):
    monkeypatch.setattr(account_sync, "BATCH_SIZE", 2)
    mailbox = dovecot.new_user()
    notes = [mail(f"Note {number}") for number in range(9)]
    mailbox.deliver_all("Work", [notes[0] + b"more\r\n" * 50_000, *notes[1:]])
    with mailbox.client() as client:
        client.select_folder("Work")
        told = client.fetch(client.search(), "RFC822.SIZE")
    *small, _ = sizes = sorted(items[b"RFC822.SIZE"] for items in told.values())
    with opened(mailbox.account_toml()) as tools:
        context = tools.room.accounts[0].sync_context
        assert account_sync.AccountSync(context, lambda: pauses).run() != pauses
        assert context.traffic.last_day() == sum(small if pauses else sizes)


def test_fetched_mail_is_stored_while_the_server_keeps_the_rest_waiting(dovecot, monkeypatch):
    monkeypatch.setattr(account_sync, "BATCH_SIZE", 1)
    monkeypatch.setattr(pipeline, "_SLOW_SERVER_SECONDS", 0.05)
    mailbox = dovecot.new_user()
    mailbox.deliver_all("Work", [mail(f"Note {number}") for number in range(9)])
    fetch, goes_on = read_ahead.ReadAhead.fetch, threading.Event()

    def stalling(reader, number):
        assert number < 4 or goes_on.wait(60)
        return fetch(reader, number)

    def stored():
        with account.catalog.reading() as db:
            return db.value("SELECT count(*) FROM placements")

    monkeypatch.setattr(read_ahead.ReadAhead, "fetch", stalling)
    with opened(mailbox.account_toml()) as tools:
        [account] = tools.room.accounts
        request = account.scheduler.request()
        eventually(lambda: stored() == 4)
        goes_on.set()
        assert request.done.wait(60) and stored() == 9


def test_folders_that_go_or_are_renumbered_before_their_download_spoil_no_other(
    server, monkeypatch
):
    mailbox = fill(server.new_user())

    def change():
        with mailbox.client() as client:
            client.delete_folder(NAMES[2])
            client.delete_folder(NAMES[5])
        fill(mailbox, [NAMES[5]])
        mailbox.deliver(NAMES[5], mail("Second life"))

    before_download(monkeypatch, change)
    with opened(mailbox.account_toml()) as tools:
        tools.sync_mail()
        expected = {name: [name] for name in NAMES if name != NAMES[2]}
        assert filed(tools) == expected | {"Second life": [NAMES[5]]}


class Misbehaving(Proxy):
    """Changes the commands that a client sends ahead."""

    def __init__(self, port, change):
        super().__init__(port)
        self.change, self.has_changed = change, False

    def _pass_up(self, client, server):
        while data := client.recv(65536):
            lines = data.splitlines(keepends=True)
            if len(lines) > 4 and b"BODY" in data:
                self.has_changed = True
                if not self.change(lines):
                    return
            server.sendall(b"".join(lines))


def open_too_early(lines):
    lines[1], lines[2] = lines[2], lines[1]
    return True


def fetch_too_early(lines):
    lines[2], lines[3] = lines[3], lines[2]
    return True


def refuse_and_stay_in_the_last_folder(lines):
    lines[2] = lines[2].replace(b"EXAMINE", b"NONSENSE")
    return True


def hang_up(lines):
    return False


@pytest.mark.parametrize(
    "fault", [open_too_early, fetch_too_early, refuse_and_stay_in_the_last_folder, hang_up]
)
def test_a_server_that_mishandles_commands_sent_ahead_misfiles_nothing(dovecot, fault):
    mailbox = fill(dovecot.new_user())
    with (
        Misbehaving(dovecot.port, fault) as proxy,
        opened(mailbox.account_toml(port=proxy.port)) as tools,
    ):
        assert "incomplete" not in tools.sync_mail()
        assert proxy.has_changed and filed(tools) == {name: [name] for name in NAMES}
