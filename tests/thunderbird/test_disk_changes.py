"""Following a profile as Thunderbird changes it."""

import pytest

from postroom.admin.doctor import examine
from postroom.sources.mbox.separators import Window
from postroom.sync.parsers import Parsers
from tests.support.mail import mail
from tests.support.room import Refused, opened
from tests.support.thunderbird_files import (
    FLAGGED,
    IMAP_DELETED,
    OFFLINE,
    READ,
    FolderFiles,
    ProfileFiles,
)


@pytest.fixture
def files(tmp_path):
    return ProfileFiles(tmp_path / "profile")


@pytest.fixture
def tools(files):
    with opened(mail=[files.path]) as tools:
        yield tools


def synced(tools, query="in:anywhere"):
    tools.sync_mail()
    return {hit["subject"]: hit for hit in tools.search_mail(query=query)["items"]}


@pytest.mark.parametrize("maildir", [False, True])
@pytest.mark.parametrize("kind", ["imap", "local"])
def test_arrivals_flags_tags_and_deletions(files, tools, kind, maildir):
    folder = getattr(files, kind)(maildir=maildir)
    raw = mail("One", "From here\n>From there")
    one, two, three = folder.add(raw), folder.add(mail("Two")), folder.add(mail("Three"))
    first = synced(tools)["One"]["id"]
    folder.change(one, flags=f"{OFFLINE | READ | FLAGGED:x}", keywords="$label2 nonjunk own")
    folder.change(two, flags=f"{OFFLINE | IMAP_DELETED:x}")
    folder.remove(three)
    if kind == "local" and maildir:
        next(p for p in folder.path.glob("cur/*") if b"Three" in p.read_bytes()).unlink()
    folder.add(mail("Four"))
    hits = synced(tools)
    assert list(hits) == ["Four", "One"]
    assert (hits["One"]["id"], hits["One"]["tags"]) == (first, ["Work", "own"])
    assert hits["One"]["flagged"] and not hits["One"].get("unread")
    [read] = tools.read_mail(ids=[first], format="raw")["items"]
    assert read["body"].strip() == raw.decode().replace("\r\n", "\n").strip()


@pytest.mark.parametrize("saves_summary", [True, False])
def test_a_compaction_indexes_nothing_again(files, tools, monkeypatch, saves_summary):
    inbox = files.imap()
    keys = [inbox.add(mail(f"Mail {n}", f"Text {n}")) for n in range(4)]
    synced(tools)
    parsed = []
    monkeypatch.setattr(Parsers, "parse", lambda _, copies: parsed.extend(copies))
    inbox.remove(keys[0])
    inbox.compact(saves_summary)
    hits = synced(tools)
    read = tools.read_mail(ids=[hit["id"] for hit in hits.values()])
    assert [each["body"].strip() for each in read["items"]] == ["Text 3", "Text 2", "Text 1"]
    assert parsed == [] and "incomplete" not in read


@pytest.mark.parametrize("kind", ["imap", "local"])
def test_one_new_message_costs_no_pass_over_the_mbox(files, tools, monkeypatch, kind):
    folder = getattr(files, kind)()
    for _ in range(40):
        folder.add(mail(attachments=[("a.bin", "application/zip", bytes(60_000))]))
    synced(tools)
    counts, read = [], Window.read
    monkeypatch.setattr(Window, "read", lambda *a: counts.append(len(d := read(*a))) or d)
    folder.add(mail("New"))
    assert list(synced(tools, "subject:new")) == ["New"]
    assert 0 < sum(counts) < folder.path.stat().st_size / 5


@pytest.mark.parametrize("subject", ["Re: Grüße", "Re: Plain", "RE: Re: Twice"])
def test_mail_keeps_its_id_when_its_body_arrives_and_in_the_trash(files, tools, subject):
    inbox, trash = files.imap(), files.imap("Trash")
    inbox.add(mail("Other", "Not this text"))
    raw = mail(subject, "Quince", received="by mx.example.org; Mon, 2 Mar 2026 08:00:00 +0100")
    key = inbox.add(raw, flags=0, store=False)
    message = synced(tools)[subject]["id"]
    assert "offline use" in tools.search_mail(query="quince")["incomplete"]
    [read] = tools.read_mail(ids=[message])["items"]
    assert (read["to"], read.get("body", "")) == (["ada@example.org"], "")
    with pytest.raises(Refused, match="no offline copy"):
        tools.read_mail(ids=[message], format="raw")

    inbox.change(key, flags=f"{OFFLINE:x}", storeToken=inbox.store(raw))
    assert synced(tools, "quince")[subject]["id"] == message
    assert "incomplete" not in tools.search_mail(query="quince")

    inbox.remove(key)
    trash.add(raw, flags=0, store=False)
    assert synced(tools, "in:trash quince")[subject]["id"] == message


def test_a_header_that_the_summary_does_not_keep_is_not_called_missing(files, tools):
    inbox = files.imap()
    inbox.add(mail("Stored"))
    inbox.add(mail("Online", x_job="7"), flags=0, store=False)
    assert [*synced(tools, "-header:X-Job")] == ["Stored"]
    assert "1 message is left out" in tools.search_mail(query="header:X-Job")["incomplete"]


def test_local_mail_is_right_while_its_summary_lags(files, tools):
    keep = files.local()
    doomed = keep.add(mail("Doomed"))
    keep.add(mail("Kept"))
    synced(tools)
    keep.mark_expunged(doomed)
    keep.store(mail("Unlisted"), status=READ)
    hits = synced(tools)
    assert list(hits) == ["Unlisted", "Kept"]
    assert not hits["Unlisted"].get("unread")


@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "compacted"])
def test_local_mail_needs_no_summary(files, tools, damage):
    keep = files.local()
    doomed = keep.add(mail("Doomed"))
    keep.add(mail("Kept", "Quince"))
    before = synced(tools)["Kept"]["id"]
    keep.mark_expunged(doomed)
    if damage == "missing":
        keep.msf.unlink()
    elif damage == "compacted":
        del keep.tokens[doomed]
        keep.compact(saves_summary=False)
    else:
        keep.msf.write_bytes(keep.msf.read_bytes()[: 300 * (damage == "cut")])
    assert [hit["id"] for hit in synced(tools).values()] == [before]
    assert tools.read_mail(ids=[before])["items"][0]["body"].strip() == "Quince"


def test_a_servers_store_without_its_summary_brings_nothing_back(files, tools):
    inbox = files.imap()
    inbox.remove(inbox.add(mail("Deleted")))
    inbox.msf.unlink()
    files.imap("Other").add(mail("Fine"))
    assert list(synced(tools)) == ["Fine"]
    assert "INBOX: its .msf is missing" in tools.search_mail(query="")["incomplete"]


def test_a_folder_that_thunderbird_never_opened_is_not_called_empty(files, tools):
    FolderFiles(files.path / "ImapMail/work/Old", maildir=False, onlineName="Old")
    assert "Old: Thunderbird has not fetched it" in tools.search_mail(query="")["incomplete"]


def test_a_group_counts_once_it_is_complete(files, tools):
    inbox = files.imap()
    inbox.add(mail("One"))
    start = inbox.msf.stat().st_size
    inbox.add(mail("Two (a $ sign) \\"))
    whole = inbox.msf.read_bytes()
    for end in (start + 3, start + 6, start + 200, len(whole) - 3):
        inbox.msf.write_bytes(whole[:end])
        assert list(synced(tools)) == ["One"]
    inbox.msf.write_bytes(whole + b"@$${F{@{-1:^80 }@$$}~abort~F}@")
    assert len(synced(tools)) == 2
    assert "incomplete" not in tools.search_mail(query="")


def test_junk_without_an_offline_copy_is_a_gap_only_where_it_is_searched(files, tools):
    def warnings():
        tools.sync_mail()
        found = examine(None, [files.path])
        return [each for each in found if each.check == "sync" and each.status != "ok"]

    inbox = files.imap()
    inbox.add(mail("Lease"))
    files.imap("Junk").add(mail("Prize"), flags=0, store=False)
    assert "incomplete" not in tools.sync_mail() | tools.get_briefing()
    assert "offline use" in tools.search_mail(query="in:junk has:attachment")["incomplete"]
    assert warnings() == []
    inbox.add(mail("Lunch"), flags=0, store=False)
    [warning] = warnings()
    assert "INBOX" in warning.message and "in Thunderbird" in warning.fix
    assert "offline use" in tools.get_briefing()["incomplete"]


def test_folders_whose_files_have_other_names(files, tools):
    files.local("a1b2c3d4", folderName="Tax: 2025?").add(mail("Tax"))
    files.local("a1b2c3d4.sbd/Old").add(mail("Old"))
    files.local("Why9cf9fddc").add(mail("Why"))
    cache = '{"/moved/Mail/Local Folders/Why9cf9fddc.msf": {"folderName": "Why?", "flags": 4}}'
    (files.path / "folderCache.json").write_text(cache)
    files.imap("Sent", onlineName="Sent").path.unlink()
    files.imap("Sent-1", onlineName="Sent").add(mail("Sent"))
    files.imap("Poubelle", flags="104").add(mail("Binned"))
    (files.path / "Mail/Local Folders/popstate.dat").touch()
    hits = synced(tools, "")
    assert {subject: hit["folders"] for subject, hit in hits.items()} == {
        "Tax": ["Tax: 2025?"],
        "Old": ["Tax: 2025?/Old"],
        "Why": ["Why?"],
        "Sent": ["Sent"],
    }


def test_a_detached_attachment_is_listed_and_never_opened(files, tools, tmp_path):
    from postroom.formats.compose.replies import files_left_out, files_of

    (tmp_path / "plan.pdf").write_text("hunter2")
    link = f"X-Mozilla-External-Attachment-URL: {(tmp_path / 'plan.pdf').as_uri()}\r\n".encode()
    raw = mail("Plan", attachments=[("plan.pdf", "application/pdf", b"stub")])
    raw = raw.replace(b"Content-Type: application/pdf", link + b"Content-Type: application/pdf")
    files.local().add(raw)
    [read] = tools.read_mail(ids=[synced(tools)["Plan"]["id"]])["items"]
    assert [each["name"] for each in read["attachments"]] == ["plan.pdf"]
    assert read["warnings"] == files_left_out(raw) != []
    assert files_of(raw) == ()
