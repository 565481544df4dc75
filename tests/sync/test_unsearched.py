"""A search says which documents it did not look into."""

import random

import pytest

from postroom.features.search import search
from postroom.sync import attachment_sync, coverage
from tests.support.documents import locked_pdf, pdf, picture, zipped
from tests.support.mail import mail
from tests.support.room import opened
from tests.support.stores import ImapStore

BINARY = "application/octet-stream"
NOISE = random.Random(1).randbytes(3000)
RAR = ("deeds.rar", "application/vnd.rar", b"Rar!\x1a\x07\0" + NOISE)
LOCKED = ("locked.pdf", "application/pdf", locked_pdf())
NOTE = ("note.txt", "text/plain", b"quagga")


def gap(tools, query, tool="search_mail"):
    return tools.call(tool, query=query).get("incomplete", "")


def problems(tools, query=""):
    items = tools.walk("search_mail", query=f"has:unsearched {query}", group="attachment")
    return {item["name"]: item["problem"] for item in items}


def multipart(subject, *parts, kind="mixed"):
    head = f'Subject: {subject}\nContent-Type: multipart/{kind}; boundary="{subject}"\n\n'
    line = f"\n--{subject}".encode()
    return head.encode() + b"".join(line + b"\n" + part for part in parts) + line + b"--\n"


def forward(subject, inner):
    return multipart(subject, b"\nSee below.", b"Content-Type: message/rfc822\n\n" + inner)


def test_each_kind_of_unread_document_is_counted_and_listed(maildir, tools, monkeypatch):
    monkeypatch.setattr(attachment_sync, "_FILE_CHARACTERS", 1000)
    files = {
        LOCKED: "locked",
        RAR: "kind of file",
        ("broken.pdf", "application/pdf", b"%PDF-1.4 junk"): "corrupt",
        ("long.csv", "text/csv", b"1,2\n" * 300): "first 1,000 characters",
        ("letter.wpd", "application/wordperfect", b"\xffWPC" + NOISE): "kind of file",
        ("data.7z", BINARY, b"7z\xbc\xaf\x27\x1c" + NOISE): "kind of file",
        ("cv.pages", BINARY, zipped({"Index/Document.iwa": NOISE})): "",
        ("pay.txt.gpg", BINARY, NOISE): "encrypted",
        ("scan.pdf", "application/pdf", picture((600, 800), "PDF")): "postroom[ocr]",
        ("fax.tif", "image/tiff", picture(kind="TIFF", pages=2)): "2 scanned pages",
        ("bundle.zip", "application/zip", zipped({"a.pdf": locked_pdf()})): "'a.pdf'",
    }
    detached = b"Content-Type: application/pdf; name=gone.pdf\nX-Mozilla-External-Attachment-URL: x"
    sealed = (
        b"Content-Type: application/pgp-encrypted\n\nVersion: 1",
        b"Content-Type: application/octet-stream; name=encrypted.asc\n\nhQEMA",
    )
    maildir.deliver(
        "INBOX",
        mail(attachments=[NOTE, *files]),
        multipart("Detached", b"\nHi", detached + b"\n\n"),
        multipart("Sealed", *sealed, kind="encrypted"),
        forward("Forward", mail("Inner", attachments=[NOTE, LOCKED, RAR])),
    )
    assert "incomplete" not in tools.sync_mail()
    expected = {file[0]: cause for file, cause in files.items()}
    expected |= {"gone.pdf": "detached", "encrypted.asc": "encrypted", "Inner": "'deeds.rar' in it"}
    found = problems(tools)
    assert found.keys() == expected.keys()
    assert all(found[name] and cause in found[name] for name, cause in expected.items()), found
    for tool in ("search_mail", "count_mail"):
        assert "14 documents were not searched" in gap(tools, "zebra", tool)
    assert "has:unsearched" in gap(tools, "zebra")


def test_a_question_with_few_matches_is_told_too(maildir, tools):
    maildir.deliver("INBOX", mail("Deeds", attachments=[LOCKED]), mail("Zebra"))
    tools.sync_mail()
    assert "1 document was not searched" in tools.search_mail(about="the zebra")["incomplete"]
    assert "incomplete" not in tools.search_mail(about="the zebra", query="subject:zebra")


def test_what_has_no_words_is_no_reason_for_a_warning(maildir, tools):
    files = [
        ("photo.png", "image/png", picture()),
        ("broken.jpg", BINARY, NOISE),
        ("IMG_1.HEIC", BINARY, NOISE),
        ("ATT0001", BINARY, picture()),
        ("portrait.tif", "image/tiff", picture(kind="TIFF")),
        ("voice.m4a", BINARY, NOISE),
        ("voicemail", BINARY, b"ID3" + NOISE),
        ("film", "video/mp4", NOISE),
        ("smime.p7s", "application/pkcs7-signature", NOISE),
        ("signature.asc", "application/pgp-signature", b"-----BEGIN PGP SIGNATURE-----"),
        ("report.pdf", "application/applefile", NOISE),
        ("empty.pdf", "application/pdf", b""),
        ("photos.zip", "application/zip", zipped({"a.png": picture()})),
        ("bill.pdf", "application/pdf", pdf("Fee")),
    ]
    maildir.deliver("INBOX", mail(attachments=files))
    tools.sync_mail()
    assert (gap(tools, "zebra"), problems(tools)) == ("", {})


def test_only_documents_in_the_scope_count(maildir):
    for folder in ("INBOX", "Archive", "Trash", "Private"):
        maildir.deliver(folder, mail(folder, sender=f"{folder}@example.com", attachments=[RAR]))
    with opened(maildir.config + 'hidden_folders = ["Private"]') as tools:
        tools.sync_mail()
        for query, count in {
            "zebra": "2 documents",
            '"a zebra" OR horse': "2 documents",
            "zebra in:anywhere": "3 documents",
            "zebra in:inbox": "1 document",
            "zebra -from:archive@example.com": "1 document",
            "zebra type:rar subject:inbox": "1 document",
        }.items():
            assert f": {count} w" in gap(tools, query), query
        for query in (
            *("", "subject:zebra", "body:zebra", "zebra type:pdf", "zebra before:2020"),
            *("zebra is:flagged", "zebra from:private@example.com", "zebra -has:unsearched"),
        ):
            assert gap(tools, query) == "", query
        assert tools.subjects("has:unsearched in:anywhere") == ["Trash", "Archive", "INBOX"]


def test_many_hits_bring_no_warning_and_counting_stops(maildir, tools, monkeypatch):
    monkeypatch.setattr(coverage, "_MOST_COUNTED", 5)
    maildir.deliver("INBOX", *(mail(body="zebra", attachments=[RAR]) for _ in range(11)))
    tools.sync_mail()
    assert gap(tools, "zebra") == gap(tools, "zebra", "count_mail") == ""
    assert "at least 5 documents" in gap(tools, "horse")


def test_changes_and_rules_go_ahead_and_a_negated_word_is_warned_of(maildir, tools):
    tools.manage_rule(action="create", name="A", query="-zebra", read=True)
    maildir.deliver("INBOX", mail("Deeds", attachments=[RAR]), mail("Lunch"), mail("Zebra"))
    tools.sync_mail()
    tools.manage_rule(action="run", name="A")
    assert tools.subjects("is:read") == ["Lunch", "Deeds"]

    def preview(query):
        return tools.update_mail(query=query, flagged=True).get("incomplete", "")

    assert "1 document was not searched" in preview("-zebra")
    assert preview("zebra") == preview("-zebra -has:unsearched") == preview("-zebra -deeds") == ""


def test_names_and_types_are_found_inside_other_files(maildir, tools, monkeypatch):
    monkeypatch.setattr(search, "_COMMAND_FILE_TIMEOUT", 170)
    bundle = ("all.zip", "application/zip", zipped({"2026/tenancy.pdf": pdf("x"), "b.png": b""}))
    inner = mail("Inner", attachments=[("floor plan.png", "image/png", picture())])
    maildir.deliver("INBOX", mail("Zip", attachments=[NOTE, bundle]), forward("Forward", inner))
    assert tools.subjects("filename:tenancy") == tools.subjects("type:pdf") == ["Zip"]
    assert tools.subjects('filename:"floor plan"') == tools.subjects("floor") == ["Forward"]
    assert tools.subjects('filename:"pdf b"') == tools.subjects("-type:image") == []
    items = tools.search_mail(query="type:png", group="attachment")["items"]
    assert sorted(item["name"] for item in items) == ["Inner", "all.zip"]


def test_a_zip_that_is_not_opened_yet_leaves_names_in_question(maildir, tools, monkeypatch):
    monkeypatch.setattr(search, "_FEW_UNOPENED", 0)
    bundle = ("all.zip", "application/zip", zipped({"a.pdf": pdf("x")}))
    tools.manage_rule(action="create", name="A", query="-type:pdf", flagged=True)
    maildir.deliver("INBOX", mail("Zip", attachments=[bundle]), mail("Note", attachments=[NOTE]))
    assert "attachments of 1 message " in gap(tools, "type:pdf")
    assert set(problems(tools).values()) == {"it is not indexed yet"}
    tools.manage_rule(action="run", name="A")
    tools.sync_mail()
    assert tools.subjects("is:flagged") == ["Note"]


@pytest.mark.parametrize(
    ("setting", "largest", "cause"),
    [
        ("index_attachments = false", 30 << 20, "index_attachments"),
        ("max_download_mb_per_day = 1", 30 << 20, "not indexed yet"),
        ("", 500_000, "not downloaded"),
    ],
)
def test_a_document_left_on_the_server_says_why(dovecot, monkeypatch, setting, largest, cause):
    monkeypatch.setattr(attachment_sync, "LARGEST_DOWNLOAD", largest)
    store = ImapStore(dovecot)
    store.deliver("INBOX", mail(attachments=[("big.pdf", BINARY, pdf("zebra") + NOISE * 300)]))
    with opened(store.config + setting) as tools:
        tools.sync_mail()
        assert "1 document was not searched" in gap(tools, "zebra")
        assert cause in problems(tools)["big.pdf"]


def test_a_kind_that_is_not_read_is_not_downloaded(dovecot):
    store = ImapStore(dovecot)
    store.deliver("INBOX", mail(attachments=[(*RAR[:2], RAR[2] * 300)]))
    with opened(store.config) as tools:
        tools.sync_mail()
        assert "kind of file" in problems(tools)["deeds.rar"]
        assert tools.room.accounts[0].sync_context.traffic.last_day() < 100_000


def test_text_that_the_first_release_kept_is_made_again(dovecot):
    store = ImapStore(dovecot)
    store.deliver("INBOX", mail("Bill", attachments=[("a.pdf", BINARY, pdf("zebra") + NOISE * 99)]))
    with opened(store.config) as tools:
        tools.sync_mail()
        catalog = tools.room.accounts[0].catalog
        [key] = catalog.downloads.keys()
        catalog.downloads.keep_texts("file_texts", key, [["2", "a.pdf", "hidden", ""]])
        with catalog.downloads._database.writing() as db:
            db.run("DROP TABLE ocr_texts; DROP TABLE former_copies; PRAGMA user_version = 2")
    for path in catalog.folder.glob("catalog-*"):
        path.unlink()
    with opened() as tools:
        assert tools.room.accounts[0].catalog.downloads.get(key)
        tools.sync_mail()
        assert (tools.subjects("zebra"), tools.subjects("hidden")) == (["Bill"], [])
