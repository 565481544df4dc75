"""The sync engine on IMAP: what it downloads, and what it says when it cannot."""

import os
import threading
from pathlib import Path
from unittest.mock import ANY

import pytest

from postroom.catalog.schema import VERSION
from postroom.sync import account_sync
from postroom.sync.account_sync import AccountSync
from tests.support.dovecot import Dovecot
from tests.support.gmail import TRASH, Gmail
from tests.support.mail import mail
from tests.support.proxy import Proxy
from tests.support.room import Refused, eventually, opened, postroom, served
from tests.support.stores import ImapStore

BULKY = "filler text " * 5000


@pytest.fixture
def store(dovecot):
    return ImapStore(dovecot)


def cache_files():
    return [path for path in Path(os.environ["POSTROOM_HOME"]).rglob("*") if path.is_file()]


def test_with_the_server_down_the_cache_answers_and_says_so():
    with Dovecot() as server:
        store = ImapStore(server)
        store.deliver("INBOX", mail("Lease", "The deposit."))
        with served(store.config) as tools:
            tools.sync_mail()
            server.stop()
            eventually(lambda: "incomplete" in tools.search_mail(query="deposit"))
            [item] = tools.read_mail(ids=tools.only("deposit")["id"])["items"]
            assert item["body"].strip() == "The deposit."
            assert "incomplete" in postroom("call", "count_mail").stdout
            with pytest.raises(Refused, match="connection_failed"):
                tools.sync_mail()
            server.start()
            store.deliver("INBOX", mail("Back"))
            eventually(lambda: tools.subjects() == ["Back", "Lease"])
            eventually(lambda: "incomplete" not in tools.search_mail())


def test_idle_brings_new_mail_without_any_call(store):
    with opened(store.config) as tools:
        tools.sync_mail()
        tools.room.watch()
        [account] = tools.room.accounts

        def arrivals():
            with account.view() as view:
                return view.last_arrival()

        for count in (1, 2):
            store.deliver("INBOX", mail())
            eventually(lambda count=count: arrivals() == count)


def test_a_move_a_renumbering_and_a_new_schema_cost_no_download(store):
    raw = mail("Lease", BULKY)
    store.deliver("Work", raw)
    with Proxy(store.mailbox.server.port) as proxy:
        with opened(store.mailbox.account_toml(port=proxy.port)) as tools:
            lease = tools.only("lease")["id"]
            proxy.forget()
            with store.mailbox.client() as client:
                client.delete_folder("Work")
            store.deliver("Work", mail("Unrelated"), raw)
            tools.sync_mail()
            assert (tools.only("lease")["id"], tools.subjects("in:Work")[0]) == (lease, "Unrelated")
            store.move("Lease", "Work", to="Archive")
            tools.sync_mail()
            assert tools.only("filler")["folders"] == ["Archive"]
        for path in cache_files():
            if path.name.startswith("catalog-"):
                path.unlink()
        with opened() as tools:
            assert tools.only("filler")["id"] == lease
        assert 0 < proxy.bytes_down < len(raw) / 2


def test_an_upgrade_downloads_no_second_copy_again_but_reads_a_new_twin(store):
    raw = mail("Lease", BULKY)
    for folder in ("INBOX", "INBOX", "Work"):
        store.deliver(folder, raw)
    with Proxy(store.mailbox.server.port) as proxy:
        with opened(store.mailbox.account_toml(port=proxy.port)) as tools:
            tools.sync_mail()
            catalog = tools.room.accounts[0].catalog
        catalog.database.path.rename(catalog.folder / "catalog-2.sqlite")
        store.deliver("Work", raw.replace(b"filler", b"fuller", 1))
        proxy.forget()
        with opened() as tools:
            tools.sync_mail()
            assert tools.only("filler -fuller")["folders"] == ["INBOX", "Work"]
            assert tools.only("fuller")["folders"] == ["Work"]
            assert tools.room.accounts[0].catalog.downloads.count_former_copies() == 0
        assert len(raw) < proxy.bytes_down < len(raw) * 1.5


def test_a_new_catalog_drops_just_the_downloads_of_mail_that_has_gone(store, monkeypatch):
    monkeypatch.setattr(account_sync, "_HELD_ROWS", 4)
    store.deliver("INBOX", *(mail(f"Kept {number}") for number in range(9)))
    with opened(store.config) as tools:
        tools.sync_mail()
        catalog = tools.room.accounts[0].catalog
        kept = catalog.downloads.keys()
        store.deliver("Work", *(mail(f"Gone {number}") for number in range(9)))
        tools.sync_mail()
        assert (len(kept), catalog.downloads.count()) == (9, 18)
    catalog.database.path.unlink()
    with store.mailbox.client() as client:
        client.delete_folder("Work")
    with opened() as tools:
        tools.sync_mail()
        assert tools.room.accounts[0].catalog.downloads.keys() == kept


def test_a_large_message_gives_its_text_and_the_rest_on_demand(store):
    png = b"\x89PNG\r\n\x1a\n" + os.urandom(600_000)
    store.deliver("INBOX", mail("Scan", "The deed.", attachments=[("a.png", "image/png", png)]))
    with (
        Proxy(store.mailbox.server.port) as proxy,
        opened(store.mailbox.account_toml(port=proxy.port)) as tools,
    ):
        hit = tools.only("deed filename:a.png larger:500K")
        [file] = tools.read_mail(ids=hit["id"])["items"][0]["attachments"]
        assert abs(file["size"] - len(png)) < 100 and proxy.bytes_down < 50_000
        assert "iVBORw0KGg" in tools.read_mail(ids=hit["id"], format="raw")["items"][0]["body"]


def test_headers_only_stores_no_text_and_the_server_searches_it(store):
    store.deliver("INBOX", mail("Lease", "The deposit."), mail("Lunch", "Soup."))
    with opened(store.config) as tools:
        tools.sync_mail()
    with opened(store.config + 'cache = "headers"\n') as tools:
        found = tools.search_mail(query="deposit")
        assert [hit["subject"] for hit in found["items"]] == ["Lease"]
        assert "headers" in found["incomplete"] and "snippet" not in found["items"][0]
        assert tools.subjects("-deposit") == ["Lunch"]
        assert tools.subjects("body:grace") == []
        unsure = tools.search_mail(query="wrote:deposit")
        assert unsure["total"] == 0 and "not searched" in unsure["incomplete"]
        assert tools.subjects("*posit*") == ["Lease"]
        assert "incomplete" not in tools.search_mail(query="subject:lease")
        assert "deposit" in tools.read_mail(ids=found["items"][0]["id"])["items"][0]["body"]
    stores = {path.name for path in cache_files() if path.parent.parent.name == "accounts"}
    assert {name for name in stores if not name.endswith(".lock")} == {
        f"catalog-{VERSION}-headers.sqlite"
    }


def test_a_spent_budget_leaves_headers_until_there_is_more(store, monkeypatch):
    monkeypatch.setattr(account_sync, "BATCH_SIZE", 10)
    monkeypatch.setattr(account_sync, "_HELD_ROWS", 2)
    store.deliver("INBOX", *(mail(f"M{n}", BULKY * 2) for n in range(15)))
    with opened(store.config + "max_download_mb_per_day = 1\n") as tools:
        found = tools.search_mail(query="filler")
        assert found["total"] == 15 and "5 messages" in found["incomplete"]
    with opened(store.config + "max_download_mb_per_day = 50\n") as tools:
        found = tools.search_mail(query="filler")
        assert found["total"] == 15 and "incomplete" not in found


def test_during_a_first_sync_the_server_fills_in(store, monkeypatch):
    monkeypatch.setattr(account_sync, "BATCH_SIZE", 5)
    store.deliver("INBOX", mail("Oldest", "needle"), *(mail() for _ in range(19)))
    with opened(store.config) as tools:
        [account] = tools.room.accounts
        assert not AccountSync(account.sync_context, should_pause=lambda: True).run()
        monkeypatch.setattr(account.scheduler, "check_before_read", lambda: None)
        monkeypatch.setattr(account.scheduler, "is_current", lambda asked: True)
        assert 0 < tools.count_mail()["total"] < 20
        found = tools.search_mail(query="needle")
        assert found["items"][0]["subject"] == "Oldest" and "syncing" in found["incomplete"]
        assert "incomplete" not in tools.search_mail(query="in:sent")
        tools.sync_mail()
        assert tools.count_mail() == {"total": 20, "unread": 20, "bytes": ANY, "items": []}


def test_folders_can_be_left_out_and_given_roles(store):
    for folder in ("Lists/Press", "Skräp"):
        store.deliver(folder, mail(folder))
    with opened(store.config) as tools:
        assert len(tools.subjects("in:anywhere")) == 2
    with opened(store.config + 'exclude_folders = "lists"\nfolders = {trash = "Skräp"}\n') as tools:
        assert tools.subjects("in:anywhere") == tools.subjects("in:trash") == ["Skräp"]
    with opened(store.config) as tools:
        assert len(tools.subjects("in:anywhere")) == 2


def test_one_bad_account_stops_no_other_and_tells_no_secret(store, maildir):
    maildir.deliver("INBOX", mail("Local"))
    config = store.config.replace(store.mailbox.password, "hunter2-wrong").replace("work", "bad")
    with opened(config + maildir.config + '[accounts.lost]\npath = "/no/such/mail"\n') as tools:
        found = tools.search_mail()
        assert found["total"] == 1
        assert "account bad" in found["incomplete"] and "accounts.lost.path" in found["incomplete"]
        assert "incomplete" not in tools.search_mail(query="account:work")
        failed = {each["account"]: each["code"] for each in tools.sync_mail()["failed"]}
        assert failed == {"bad": "auth_failed", "lost": "config_error"}
        assert "refused the login" in tools.list_accounts(account="bad")["items"][0]["problem"]
        with pytest.raises(Refused, match="auth_failed"):
            tools.search_mail(account="bad")
        assert "hunter2" not in str([found, tools.list_accounts(check=True)])


def test_tags(store):
    store.mailbox.deliver("INBOX", mail("Tagged"), ["Taxes", "$label1"])
    store.deliver("INBOX", mail())
    with opened(store.config) as tools:
        assert (
            tools.only("tag:taxes")["tags"]
            == tools.only("label:taxes")["tags"]
            == ["$label1", "Taxes"]
        )
        assert [item["key"] for item in tools.count_mail(by="tag")["items"]] == ["$label1", "Taxes"]


def test_gmails_labels_are_placements_of_one_message():
    with Gmail() as gmail:
        both = gmail.deliver(mail("Both"), labels=["\\Inbox", "Work"])
        gmail.deliver(mail("Archived"), labels=[])
        gmail.deliver(mail("Binned"), labels=[], home=TRASH)
        with opened(gmail.account_toml()) as tools:
            assert tools.subjects() == ["Archived", "Both"]
            assert tools.only("label:work in:inbox")["folders"] == ["INBOX", "Work"]
            assert tools.subjects("in:archive") == ["Archived"]
            gmail.change(both, labels={"Work"})
            tools.sync_mail()
            assert tools.subjects("in:inbox") == []
        with opened(gmail.account_toml() + 'exclude_folders = "Work"\n') as tools:
            assert tools.subjects() == ["Archived"]


def test_a_server_that_falls_silent_is_not_taken_for_current(store):
    store.deliver("INBOX", mail("Lease"))
    speaks = threading.Event()
    with (
        Proxy(store.mailbox.endpoint().port) as proxy,
        opened(store.mailbox.account_toml(port=proxy.port)) as tools,
    ):
        tools.sync_mail()
        tools.room.is_watching = True
        proxy.rewrite = lambda line: line if speaks.wait() else b""
        tools.room.accounts[0].scheduler.request()
        try:
            eventually(lambda: "still looking" in tools.count_mail().get("incomplete", ""), 10)
        finally:
            speaks.set()
