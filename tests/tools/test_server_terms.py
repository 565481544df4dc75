"""Terms that come from a mail server: arrival dates, UIDs, special-use names and Gmail's search."""

from datetime import UTC, datetime

import pytest

from postroom.formats.rules.conditions import read_condition
from postroom.model.errors import Unsupported
from postroom.sources.imap.reader import ImapReader
from tests.support.gmail import TRASH, Gmail
from tests.support.mail import mail
from tests.support.room import Refused, opened
from tests.support.stores import ImapStore


def day(number, month=3):
    return datetime(2026, month, number, 12, tzinfo=UTC)


def found(tools, query, **arguments):
    subjects = sorted(tools.subjects(query, **arguments))
    assert tools.count_mail(query=query, **arguments)["total"] == len(subjects)
    return "".join(subjects)


def test_arrival_is_the_servers_internal_date(dovecot):
    box = dovecot.new_user()
    received = "from a by b; Sun, 1 Feb 2026 12:00:00 +0000"
    for subject, written, arrived in (("A", 1, 20), ("B", 2, 10), ("C", 3, 15)):
        raw = mail(subject, date=day(written, 2), received=received)
        box.deliver("INBOX", raw, arrived=day(arrived))
    with opened(box.account_toml()) as tools:
        assert found(tools, "arrived_after:2026-03-15") == "AC"
        assert found(tools, "arrived_before:2026-03-15") == "B"
        assert found(tools, "in:inbox arrived_until:2026-03-15") == "BC"
        assert found(tools, "-arrived_on:2026-03-15") == "AB"
        assert found(tools, "subject:A OR arrived_on:2026-03-10") == "AB"
        assert found(tools, "arrived_on:2026-02") == ""
        hits = tools.walk("search_mail", sort="arrived", limit=1)
        assert [hit["subject"] for hit in hits] == ["A", "C", "B"]
        assert hits[0]["arrived"].startswith("2026-03-2")
        tools.manage_folder(action="save_search", name="late", query="arrived_after:2026-03-16")
        assert found(tools, "saved:late") == "A"
        with pytest.raises(Refused, match="arrived_on:soon is not a date"):
            tools.search_mail(query="arrived_on:soon")


def test_the_earliest_copy_gives_the_arrival_also_after_a_rebuild(dovecot):
    box, first, second = dovecot.new_user(), mail("A"), mail("B")
    for raw, in_inbox, in_work in ((first, 2, 20), (second, 20, 2)):
        box.deliver("INBOX", raw, arrived=day(in_inbox))
        box.deliver("Work", raw, arrived=day(in_work))
    with opened(box.account_toml()) as tools:
        tools.append_mail(folder="Work", raw=mail("N", date=day(1, 1)).decode())
        assert found(tools, "arrived_on:2026-03-02") == "AB"
        assert found(tools, "arrived_before:2026-02") == "N"
        cache = tools.room.accounts[0].catalog.folder
    for file in cache.glob("catalog-*"):
        file.unlink()
    with opened() as tools:
        assert found(tools, "arrived_on:2026-03-02") == "AB"
        assert found(tools, "arrived_before:2026-02") == "N"


def test_a_files_arrival_is_its_received_header_or_else_its_date(maildir, tools):
    for subject, received in {
        "A": "from a by b; Thu, 5 Mar 2026 12:00:00 +0000",
        "B": "from a by b; Sun, 1 Feb 2099 12:00:00 +0000",
        "C": "from a by b; Thu, 1 Jan 1970 00:00:09 +0000",
        "D": "from a (10.1.2.3) by b",
    }.items():
        maildir.deliver("INBOX", mail(subject, date=day(2), received=received))
    maildir.deliver("Sent", mail("S", date=day(2)))
    assert found(tools, "arrived_on:2026-03-05") == "A"
    assert found(tools, "arrived_on:2026-03-02") == "BCDS"


def test_a_missing_folder_of_all_mail_is_not_taken_for_an_empty_one(maildir, tools):
    maildir.deliver("INBOX", mail("A"))
    assert "try in:anywhere" in tools.search_mail(query=r"in:\All")["incomplete"]


def test_uids_belong_to_one_folder(dovecot):
    store = ImapStore(dovecot)
    store.deliver("INBOX", *map(mail, "ABCDE"))
    store.deliver("Sent", *map(mail, "ST"))
    store.copy("E", "INBOX", "Sent")
    store.remove("B", "INBOX")
    with opened(store.config) as tools:
        for query, expected in {
            "in:inbox uid:1": "A",
            "in:inbox uid:2": "",
            "in:inbox uid:4:1": "ACD",
            "in:inbox uid:1,4:*": "ADE",
            "in:inbox uid:*": "E",
            "in:inbox uid:9:*": "",
            "in:inbox uid:(1 OR 3)": "AC",
            "in:inbox -uid:3": "ADE",
            r"in:\Sent uid:3": "E",
            "in:sent uid:5": "",
            "(in:inbox uid:1) OR (in:sent uid:2)": "AT",
            "-uid:1": "CDE",
        }.items():
            assert found(tools, query) == expected, query
        result = tools.search_mail(query="uid:5")
        assert result["items"][0]["uid"] == 5 and "the Inbox was searched" in result["incomplete"]
        for query, cause in {
            "in:anywhere uid:1": "each has UIDs of its own",
            "in:inbox in:sent uid:1": "exactly one in:",
            "in:inbox OR uid:1": "exactly one in:",
            "uid:0": "not a set of UIDs",
            "uid:1,,2": "not a set of UIDs",
            "in:Nowhere uid:1": "No folder is called",
        }.items():
            with pytest.raises(Refused, match=cause):
                tools.search_mail(query=query)
        plan = tools.update_mail(moves={r"\Trash": "in:inbox uid:3:4"})
        tools.update_mail(plan=plan["plan"])
        assert found(tools, r"in:\Trash") == "CD"


def test_a_special_use_name_is_never_a_new_folders_name(maildir, tools):
    maildir.deliver("Sent", mail("S"))
    assert tools.manage_folder(action="create", name="Old", parent=r"\Sent")["id"] == "Sent/Old"
    with pytest.raises(Refused, match="already a folder 'Sent'"):
        tools.manage_folder(action="create", name=r"\Sent")


def test_uids_belong_to_one_account(dovecot, maildir):
    first, second = dovecot.new_user(), dovecot.new_user()
    first.deliver_all("INBOX", [mail("A"), mail("B")])
    maildir.deliver("INBOX", mail("M"))
    with opened(maildir.config + first.account_toml("one")) as tools:
        assert found(tools, "in:inbox -uid:1") == "B"
        with pytest.raises(Refused, match="has no UIDs"):
            tools.search_mail(query="-uid:1", account="work")
    with opened(first.account_toml("one") + second.account_toml("two")) as tools:
        with pytest.raises(Refused, match="Set account to one of: one, two"):
            tools.update_mail(query="uid:1", read=True)
        assert found(tools, "account:one uid:1") == "A"


@pytest.mark.parametrize("term", ["uid:5", "uid:*", "gmraw:lease", "arrived_after:2026"])
def test_no_rule_takes_a_term_that_only_a_search_can_answer(maildir, tools, term):
    maildir.deliver("INBOX", mail("A"))
    with pytest.raises(Refused, match=r"unsupported.* rule"):
        tools.manage_rule(action="create", name="R", query=f"-{term}", flagged=True)
    if term.startswith("uid"):
        with pytest.raises(Refused, match="saved search"):
            tools.manage_folder(action="save_search", name="s", query=term)
    else:
        tools.manage_folder(action="save_search", name="s", query=term)
        with pytest.raises(Refused, match=r"unsupported.* rule"):
            tools.manage_rule(action="create", name="R", query="-saved:s", flagged=True)
    assert tools.list_rules()["total"] == 0
    if term != "uid:5":  # which is refused before it gets here, as above
        with pytest.raises(Unsupported):
            read_condition(term)  # for Sieve and Thunderbird


@pytest.fixture
def gmail():
    with Gmail() as server:
        for subject, labels in (("A", ["\\Inbox"]), ("B", []), ("H", ["Secret"])):
            server.change(server.deliver(mail(subject, "Sale"), labels), category="promotions")
        server.deliver(mail("C", "big sale") + "Café \\o/".encode())
        server.change(server.deliver(mail("T"), [], home=TRASH), category="promotions")
        yield server


def test_gmail_answers_its_own_syntax(gmail):
    with opened(gmail.account_toml() + 'hidden_folders = ["Secret"]\n') as tools:
        for query, expected in {
            "gmraw:category:promotions": "AB",
            "gmraw:category:promotions in:inbox": "A",
            "gmraw:category:promotions in:anywhere": "ABT",
            "-gmraw:category:promotions": "C",
            "gmraw:label:secret": "",
            r'gmraw:"\"big sale\" category:primary"': "C",
            r'gmraw:"café \o/" OR subject:B': "BC",
            'gmraw:"x\r\nA1 LOGOUT"': "",
        }.items():
            assert found(tools, query) == expected, query
        hits = tools.walk("search_mail", query="gmraw:sale", limit=1)
        assert len(hits) == 3
        tools.manage_folder(action="save_search", name="ads", query="gmraw:category:promotions")
        tools.update_mail(plan=tools.update_mail(query="saved:ads", flagged=True)["plan"])
        assert found(tools, "is:flagged") == "AB"
        with pytest.raises(Refused, match="double quotes"):
            tools.search_mail(query="gmraw:(from:a b)")


def test_a_gmail_labels_uid_is_not_taken_for_that_of_all_mail(gmail):
    with opened(gmail.account_toml()) as tools:
        assert found(tools, r"in:\All uid:2") == "B"
        with pytest.raises(Refused, match="Gmail label"):
            tools.search_mail(query="in:inbox uid:2")
        with pytest.raises(Refused, match="Gmail label"):
            tools.read_mail(ids=["gmail:INBOX:4"])


def test_mail_that_gmail_did_not_search_is_no_hit(gmail, maildir, monkeypatch):
    maildir.deliver("INBOX", mail("M"))
    with opened(maildir.config + gmail.account_toml()) as tools:
        query = "-gmraw:category:promotions"
        assert found(tools, query) == "C"
        assert "work: left out" in tools.search_mail(query=query)["incomplete"]
        for tool, arguments in (
            ("search_mail", {"query": query, "account": "work"}),
            ("update_mail", {"moves": {"archive": query}, "query": "in:inbox", "move_to": "trash"}),
        ):
            with pytest.raises(Refused, match="cannot search account work"):
                tools.call(tool, **arguments)

        search = ImapReader.search_gmail

        def after_trashing(*arguments, **named):
            gmail.file(gmail.messages[0], TRASH)
            return search(*arguments, **named)

        monkeypatch.setattr(ImapReader, "search_gmail", after_trashing)
        result = tools.search_mail(query=query, account="gmail")
        assert result["total"] == 1 and "1 message is left out" in result["incomplete"]
    gmail.password = "changed"
    with opened() as tools, pytest.raises(Refused, match="cannot search account gmail"):
        tools.count_mail(query=query)
