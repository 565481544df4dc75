"""A batch with much text waits on disk, and is stored in parts."""

import pytest

from postroom.model.message import Extent
from postroom.model.reader import Fetched
from postroom.sources.maildir.folder import Maildir
from postroom.sync import folder_sync, parsers, pipeline
from postroom.sync.folder_sync import FolderSync
from tests.support.mail import mail
from tests.support.proxy import Proxy
from tests.support.room import opened

LOGS = [mail(f"Log {number}", f"job{number} " + "ran well\n" * 1000) for number in range(12)]


@pytest.fixture
def stored(monkeypatch):
    """How many messages each commit holds, where two of `LOGS` are too much text."""
    monkeypatch.setattr(parsers, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(folder_sync, "HELD_CHARACTERS", 10_000)
    monkeypatch.setattr(pipeline, "_COMMIT_CHARACTERS", 10_000)
    commit, sizes = FolderSync.commit, []

    def recorded(sync, entries, fetched):
        sizes.append(len(fetched.indexed))
        commit(sync, entries, fetched)

    monkeypatch.setattr(FolderSync, "commit", recorded)
    return sizes


def test_each_long_mail_is_downloaded_and_stored_once(stored, dovecot):
    mailbox = dovecot.new_user()
    mailbox.deliver_all("INBOX", LOGS)
    with Proxy(dovecot.port) as proxy, opened(mailbox.account_toml(port=proxy.port)) as tools:
        assert "incomplete" not in tools.sync_mail()
        assert tools.search_mail(query="ran")["total"] == 12
        assert tools.only("job7")["subject"] == "Log 7"
    assert stored == [2] * 6
    assert proxy.bytes_down < 1.5 * sum(map(len, LOGS))


def test_an_unreadable_mail_among_long_ones_is_told_of_and_read_later(
    stored, monkeypatch, maildir, tools
):
    maildir.deliver("INBOX", *LOGS)
    fetch = Maildir.fetch

    def failing(folder, locators, extent):
        for copy in fetch(folder, locators, extent):
            broken = Fetched(copy.locator, b"", Extent.WHOLE, 0, error="bad sector")
            yield broken if b"job7 " in copy.raw else copy

    with monkeypatch.context() as patch:
        patch.setattr(Maildir, "fetch", failing)
        tools.sync_mail()
        found = tools.search_mail(query="ran")
        assert found["total"] == 11 and "bad sector" in found["incomplete"]
    assert max(stored) == 2
    assert "incomplete" not in tools.sync_mail()
    assert tools.only("job7")["subject"] == "Log 7"


def test_a_worker_stops_reading_files_at_the_limit_but_parses_all_that_it_is_sent(monkeypatch):
    monkeypatch.setattr(parsers, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(parsers, "HELD_CHARACTERS", 10_000)
    copies = [Fetched(str(at), raw, Extent.WHOLE, len(raw)) for at, raw in enumerate(LOGS)]
    assert parsers._answer("key", lambda: copies)[0] == ["0", "1"]
    assert len(parsers._answer("key", list(map(tuple, copies)))[1]) == 12
