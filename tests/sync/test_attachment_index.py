"""Searching the text of attachments."""

import io
import json
import os
import zipfile
from pathlib import Path

import pytest

from postroom.sync import account_sync, attachment_sync
from postroom.sync.attachment_sync import AttachmentSync
from tests.support.documents import pdf
from tests.support.mail import mail
from tests.support.room import Refused, eventually, opened, postroom
from tests.support.stores import ImapStore

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def docx(name, text, padding=0):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        body = f"<w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body>"
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{WORD}">{body}</w:document>')
        archive.writestr("word/media/photo.png", bytes(padding))
    return name, "application/octet-stream", content.getvalue()


def note(name, text):
    return name, "text/plain", text.encode()


def names(tools, query):
    return [
        item["name"] for item in tools.walk("search_mail", query=query, group="attachment", limit=1)
    ]


def test_words_of_a_file_combine_with_those_of_the_mail(maildir, tools):
    files = [note("cover.txt", "see the other blue"), docx("bill.docx", "Zebra crossing at Café")]
    maildir.deliver("INBOX", mail("Bill", "For March.", attachments=files), mail("Lunch", "March"))
    for query in ("zebra", "march zebra", '"zebra crossing"', "cafe OR nowhere", "zeb* blue"):
        assert tools.subjects(query) == ["Bill"], query
    for query in ('"blue zebra"', "body:zebra", "lunch zebra"):
        assert tools.subjects(query) == [], query
    assert tools.subjects("march -zebra") == tools.subjects("-zebra") == ["Lunch"]
    hit = tools.only("march zebra")
    assert hit["attachment"] == {"part": "3", "name": "bill.docx"}
    assert hit["snippet"] == "Zebra crossing at Café"
    assert "attachment" not in tools.only("bill march")
    assert tools.only("from:grace@example.com subject:bill type:docx")["id"] == hit["id"]


def test_a_listing_of_files_is_narrowed_by_name_type_and_words(maildir, tools):
    files = [note("a.txt", "red green"), note("ab.csv", "red"), ("c.png", "image/png", b"1")]
    maildir.deliver("INBOX", mail("Colours", "Enclosed.", attachments=files))
    for query, expected in {
        "enclosed": ["a.txt", "ab.csv", "c.png"],
        "red": ["a.txt", "ab.csv"],
        "red green enclosed": ["a.txt"],
        "green OR type:png": ["a.txt", "c.png"],
        "red type:csv": ["ab.csv"],
        "green type:csv": [],
        "filename:a": ["a.txt"],
        "filename:a*": ["a.txt", "ab.csv"],
        "ab": ["ab.csv"],
    }.items():
        assert names(tools, query) == expected, query
        assert tools.search_mail(query=query, group="attachment")["total"] == len(expected)


def test_a_file_in_attached_mail_is_found_and_plain_text_needs_no_worker(
    maildir, tools, monkeypatch
):
    monkeypatch.delattr(attachment_sync, "extract_text")
    inner = mail("Inner", attachments=[("wide.txt", "text/plain", "zebra".encode("utf-16"))])
    head = b'Subject: Outer\r\nContent-Type: multipart/mixed; boundary="b"\r\n\r\n--b\r\n\r\nHi\r\n'
    maildir.deliver(
        "INBOX", head + b"--b\r\nContent-Type: message/rfc822\r\n\r\n" + inner + b"--b--"
    )
    assert tools.only("zebra")["attachment"] == {"part": "2.2", "name": "wide.txt"}


def test_unfinished_indexing_is_told_only_where_it_matters(maildir, tools, monkeypatch):
    monkeypatch.setattr("postroom.features.search.search._FEW_UNOPENED", 0)
    maildir.deliver("INBOX", mail("Bill", attachments=[note("a.txt", "zebra")]), mail("Lunch"))
    for query in ("zebra", "-zebra", "zebra subject:bill", "zebra OR is:flagged"):
        assert "attachments of 1 message " in tools.search_mail(query=query)["incomplete"], query
    for query in ("", "body:zebra", "zebra subject:lunch", "zebra before:2020-01-01", "type:txt"):
        assert "incomplete" not in tools.search_mail(query=query), query
    with pytest.raises(Refused, match="cannot go by words"):
        tools.update_mail(query="-zebra", flagged=True)
    assert "incomplete" not in tools.sync_mail()
    assert tools.subjects("-zebra") == ["Lunch"]


def test_the_commands_find_a_word_that_is_only_in_a_pdf(maildir, tools):
    maildir.deliver("INBOX", mail(attachments=[("bill.pdf", "application/pdf", pdf("Zebra fee"))]))
    assert postroom("sync").returncode == 0
    assert "(in bill.pdf)" in postroom("search", "zebra").stdout
    listed = postroom("search", 'type:pdf "zebra fee"', "--group", "attachment", "--json")
    [item] = json.loads(listed.stdout)["items"]
    assert item["name"] == "bill.pdf" and "Zebra fee" in item["snippet"]


def test_a_rule_waits_for_the_attachments_that_could_decide_it(maildir, tools):
    tools.manage_rule(action="create", name="A", query="-zebra", flagged=True)
    maildir.deliver("INBOX", mail("Bill", attachments=[note("a.txt", "zebra")]), mail("Lunch"))
    tools.manage_rule(action="run", name="A")
    tools.sync_mail()
    assert tools.subjects("is:flagged") == ["Lunch"]


def test_the_text_goes_with_its_message(maildir, tools, monkeypatch):
    monkeypatch.setattr(account_sync, "_KEEP_VANISHED_SECONDS", -5)
    maildir.deliver("INBOX", mail("Bill", attachments=[note("a.txt", "zebra")]))
    assert tools.subjects("zebra") == ["Bill"]
    maildir.remove("Bill", "INBOX")
    tools.sync_mail()
    with tools.room.accounts[0].view() as view:
        assert not view.db.rows("SELECT rowid FROM files UNION SELECT rowid FROM file_words")


def test_the_background_indexes_attachments_without_a_call(maildir, tools):
    maildir.deliver("INBOX", mail(attachments=[note("a.txt", "zebra")]))
    tools.search_mail()
    attachments = tools.room.accounts[0].scheduler.attachments
    assert attachments.count_waiting() == 1
    tools.room.watch()
    eventually(lambda: not attachments.count_waiting())


def test_a_bad_file_is_noted_once_and_stops_nothing(maildir, tools, monkeypatch):
    files = [("bad.pdf", "application/pdf", b"%PDF-1.4 junk"), note("good.txt", "zebra")]
    secret = note("secret.txt", "-----BEGIN PGP MESSAGE-----\nquagga")
    maildir.deliver("INBOX", mail("Mixed", attachments=[*files, secret]))
    assert "incomplete" not in tools.sync_mail()
    monkeypatch.delattr(AttachmentSync, "run")
    assert "incomplete" not in tools.sync_mail()
    assert (tools.subjects("zebra"), tools.subjects("quagga")) == (["Mixed"], [])
    assert tools.search_mail(query="type:pdf", group="attachment")["items"][0]["problem"]


def test_a_message_that_cannot_be_opened_is_given_up(maildir, tools, monkeypatch):
    monkeypatch.setattr(attachment_sync, "texts_in", lambda *_: 1 / 0)
    maildir.deliver("INBOX", mail(attachments=[note("a.txt", "zebra")]))
    assert ["incomplete" in tools.sync_mail() for _ in range(3)] == [True, True, False]
    assert tools.search_mail(group="attachment")["items"][0]["problem"]


def test_the_text_of_a_large_message_outlives_the_catalog(dovecot):
    store = ImapStore(dovecot)
    store.deliver("INBOX", mail("Bill", "March", attachments=[docx("a.docx", "zebra", 400_000)]))
    for is_first in (True, False):
        with opened(store.config) as tools:
            before = tools.room.accounts[0].sync_context.traffic.last_day()
            tools.sync_mail()
            assert tools.only("march zebra")["attachment"]["name"] == "a.docx"
            fetched = tools.room.accounts[0].sync_context.traffic.last_day() - before
            assert (fetched > 400_000) == is_first
        for path in Path(os.environ["POSTROOM_HOME"]).rglob("catalog-*"):
            path.unlink()


def test_downloads_keep_within_the_budget_the_cap_and_the_settings(dovecot, monkeypatch):
    store = ImapStore(dovecot)
    files = [docx("a.docx", "zebra", 900_000)]
    store.deliver("INBOX", mail("Large", attachments=files))
    store.deliver("INBOX", mail("Small", attachments=[note("a.txt", "zebra")]))

    def search(setting=""):
        with opened(store.config + setting) as tools:
            tools.sync_mail()
            assert tools.room.accounts[0].sync_context.traffic.last_day() < 100_000
            return tools.subjects("zebra"), tools.search_mail(query="zebra").get("incomplete", "")

    subjects, gap = search("max_download_mb_per_day = 1")
    assert subjects == ["Small"] and "download budget" in gap
    subjects, gap = search("index_attachments = false")
    assert subjects == [] and "2 documents were not searched" in gap
    monkeypatch.setattr(attachment_sync, "LARGEST_DOWNLOAD", 500_000)
    subjects, gap = search()
    assert subjects == ["Small"] and "1 document was not searched" in gap
    assert '"headers"' in search('cache = "headers"')[1]
