"""A word or number is found however it is punctuated, and `*text*` looks inside words."""

import pytest

from postroom.catalog import vocabulary
from tests.support.mail import mail
from tests.support.room import Refused, opened

IBAN = "GB29 NWBK 6016 1331 9268 19"
# A text, queries that find it, and queries that do not.
CASES = [
    ("paid $3,418.00 today", ["3418", "3418.00", "3.418,00", '"paid 3418"'], ["341800", "34"]),
    ("zahlte 3.418,00 €", ["3418", "3,418", "3418,00"], ["341800"]),
    ("payé 3\u202f418 euros", ["3418", "3'418"], ["34180"]),
    ("owes 3418.50", ["3,418", "3,418.50", "3 418", '"3 418"'], ["3,418.60"]),
    ("won 3,418,000 or 12,34,567", ["3418000", "1234567"], ["3418", "418000"]),
    ("version 1.2.3 at 3, 418", ["1.2.3"], ["123", "3418"]),
    ("weighs 12345.67 at 48.137154", ["12345.67", "48.137154"], ["1234567", "48137154"]),
    ("ticket 1234567", ["123-4567"], ["12345.67", "1.234567"]),
    ("due 1.11.2026 14 times", ["1.11.2026"], ['"11.1.2026"', "1112026", "111202614"]),
    ("from 2026-03-10 in 2019-2020", ["2026-03-10"], ["20260310", "20192020"]),
    ("host 192.168.1.11 or 172.16.254.12", ["192.168.1.11"], ["192.168.11.1", "172.162.54.12"]),
    ("build 10.0.19045 is out", ["10.0.19045"], ["10019045", "100.1.9045"]),
    ("on 3.5.2026 01.23.45.67.89 rang", ["0123456789"], ["352026"]),
    ("ring 22.33.44.55 or 555.0177", ["22334455", "5550177"], []),
    ("ring +1 (202) 555-0177 now", ["2025550177", "+12025550177", "5550177"], ["2025550178"]),
    ("ring 2025550177", ["202.555.0177", "(202) 555-0177", "202 555 0177"], ["202 555"]),
    ("tel 030/12 34 56 78", ["03012345678", '"030 1234 5678"', "030-12345678"], ["0301234"]),
    ("call +44 (0)20 7946 0958", ["02079460958", "+442079460958"], []),
    ("Tel. +49 (30) 1234-5678", ["03012345678", "030 1234 5678", "00493012345678"], ["0301234567"]),
    ("missed +493012345678", ["030/12345678", "+49 (0)30 12345678"], ["04012345678"]),
    ("Fax 0049 30 12345678 10115", ["03012345678", "+493012345678"], []),
    ("Tel. 030 12345678", ["+493012345678", "+49 (30) 1234-5678", '"0049 30 12345678"'], []),
    ("or 030 12345678", ["+49.30.1234.5678", "+493012345678,"], ["+49301234567"]),
    ("text +12025550177 or +353861234567", ["(202) 555-0177", "086 123 4567"], ["02025550177"]),
    ("cell (202) 555-0177", ["+1 202 555 0177", "+12025550177"], ["+12025550178"]),
    (
        "Wien +43 30 12345678",
        ["03012345678", "00433012345678"],
        ["+493012345678", "+49 30 12345678"],
    ),
    ("Wien +43 (0)30 12345678", ["+433012345678"], ["+493012345678", "00493012345678"]),
    ("Oslo +47 2233 4455", ["22334455", "+4722334455"], ["+4522334455", '"+45 22 33 44 55"']),
    ("ring 22 33 44 55", ["+4722334455", "+45 22 33 44 55"], ["+4922334455", "004722334455"]),
    ("Roma +39 06 1234 5678", ["0612345678", "+390612345678"], ["+33612345678"]),
    ("Paris + 33 6 12 34 56 78", ["06 12 34 56 78", "0033612345678"], ["+31612345678"]),
    ("call +(44) 20 7946 0958", ["020 7946 0958"], []),
    ("order 3012345678 costs 3,012,345,678", ["3012345678"], ["+493012345678", "00493012345678"]),
    ("invoice 004512345678", ["004512345678"], ["12345678", "4512345678"]),
    ("up +4,512,345,678 or +4.512.345.678", ["4512345678"], ["12345678", "012345678"]),
    ("ticket 13715412", ["13715412"], ["+48.13715412", "+4,813,715,412", "004813715412"]),
    ("parcel 493012345678 of 0012345678", ["0012345678"], ["03012345678", "2345678"]),
    (f"to {IBAN} by May", [IBAN.replace(" ", ""), IBAN], ["GB29NWBK6016"]),
    (f"to {IBAN.replace(' ', '')}", [IBAN, f'"{IBAN}"', IBAN.replace(" ", "-")], []),
    ("order PO88120457", ["88120457", "PO-88120457", "PO 88120457", "*1204*"], ["8812045"]),
    ("orders PO88120457 2 and 3/77120457X", ["88120457", "77120457"], []),
    ("order PO 88120457", ["PO88120457"], []),
    ("the Wi-Fi code", ["wifi", '"wifi code"', '"wi fi code"', "wif*"], ['"code wifi"', "*ifi*"]),
    ("the Wi\u2011Fi-Router", ["wifi", "wifirouter"], []),
    ("the wifi code", ["Wi-Fi", '"the wi-fi code"'], ['"wi fi"']),
    ("the rapist is not able", ['"not able"'], ["therapist", "notable", '"is notable"']),
    ("a C++ or F# job", ["C++", '"c++"', "f#", '"a C++ or"', "c"], ["C#", "f++", "c+"]),
    ("gate C, vitamin A", ["c"], ['"C++"', "c#", "a+"]),
    ("Ihre Mobilfunkrechnung kam", ["*rechnung", "*FUNK*", "*rechnung-kam"], ["rechnung", "*funk"]),
    ("die Gebührenübersicht", ["*übersicht", "*uhren*"], ["*uhren"]),
    ("هذه التذكرة", ["*تذكرة"], ["تذكرة"]),
]


@pytest.mark.parametrize(("text", "finding", "missing"), CASES)
def test_forms_are_found_in_every_kind_of_text(maildir, tools, text, finding, missing):
    file = ("note.txt", "text/plain", text.encode("utf-8-sig"))
    for raw in (
        mail("Own", text),
        mail("Quoted", f"> {text}"),
        mail(text, "Subject"),
        mail("File", "Attached", attachments=[file, ("other.txt", "text/plain", b"nothing")]),
    ):
        maildir.deliver("INBOX", raw)
    tools.sync_mail()
    for query in finding + missing:
        hits = 4 * (query in finding)
        assert tools.search_mail(query=query)["total"] == hits, query
        assert tools.search_mail(query=f"-({query})")["total"] == 4 - hits, query
    for query in finding:
        [hit] = tools.search_mail(query=query, group="attachment")["items"]
        assert hit["name"] == "note.txt", query


@pytest.mark.parametrize(("text", "finding"), [case[:2] for case in CASES])
def test_a_snippet_shows_the_form(maildir, tools, text, finding):
    maildir.deliver("INBOX", mail("Long", "Go to gate C. " * 30 + text))
    for query in set(finding) - {"c"}:
        [hit] = tools.search_mail(query=query)["items"]
        assert text.split()[-1] in hit["snippet"], query


def test_text_is_found_inside_names_and_in_later_mail(maildir, tools):
    file = ("Jahresabrechnung.bin", "application/x-y", b"1")
    maildir.deliver("INBOX", mail("One", sender="Ada <lovelace@example.org>", attachments=[file]))
    for query in ("from:*velac*", "from:*lace@example.org", "filename:*abrech*", "filename:*.bin"):
        assert tools.search_mail(query=query)["total"] == 1, query
    assert tools.search_mail(query="subject:*abrech*")["total"] == 0
    maildir.deliver("INBOX", mail("Nebenkostenabrechnung", "Jahresabrechnung"))
    tools.sync_mail()
    assert tools.search_mail(query="subject:*abrech*")["total"] == 1
    assert tools.search_mail(query="*resabrech*")["total"] == 2


def test_text_inside_many_words_is_found_in_all_or_refused(maildir, tools):
    most = vocabulary.MOST_WORDS
    for number in range(40):
        maildir.deliver("INBOX", mail(f"s{number}ing", f"w{number}ung"))
    maildir.deliver("INBOX", mail("Many", " ".join(f"w{n}ing" for n in range(most))))
    assert tools.search_mail(query="*ung")["total"] == 40
    assert tools.search_mail(query="subject:*ing*")["total"] == 40
    with pytest.raises(Refused, match="different words"):
        tools.search_mail(query="*ing*")
    with pytest.raises(Refused, match="too short"):
        tools.search_mail(query="*in*")


def posted(list_name, headers="", sender="Ida <ida@example.org>"):
    return (
        f"From: {sender}\nTo: all@example.org\nSubject: Hall\nDate: 10 Mar 2026 09:00:00 +0000\n"
        f"Message-ID: <hall@example.org>\nList-Id: <{list_name}.lists.example.org>\n{headers}\n"
        "It is shut.\n"
    ).encode()


def test_every_list_of_a_cross_post_is_found(maildir, tools):
    maildir.deliver("INBOX", mail("Other"))
    for name in ("choir", "band", "drama"):
        maildir.deliver("INBOX", posted(name))
        tools.sync_mail()
    for query in ("list:choir list:band.lists.example.org list:drama", "list:*ram* shut"):
        assert [hit["subject"] for hit in tools.search_mail(query=query)["items"]] == ["Hall"]
    assert [hit["subject"] for hit in tools.search_mail(query="-list:band")["items"]] == ["Other"]


@pytest.mark.parametrize(
    "header",
    [
        "X-Original-From: Noor Haddad <noor@example.net>",
        "X-Original-Sender: noor@example.net",
        "Reply-To: hikers@lists.example.org, Noor Haddad <noor@example.net>",
        "Cc: Bo <bo@example.com>, Noor Haddad <noor@example.net>",
    ],
)
def test_the_author_behind_a_rewritten_from_is_found(maildir, tools, header):
    sender = "Noor Haddad via Hikers <hikers@lists.example.org>"
    maildir.deliver("INBOX", posted("hikers", header + "\n", sender))
    for query in ("from:noor@example.net", "from:example.net", "from:hikers@lists.example.org"):
        assert tools.search_mail(query=query)["total"] == 1, query
    assert tools.search_mail(query="from:bo@example.com")["total"] == 0


def test_a_claimed_author_is_never_the_owner(maildir, tools):
    maildir.deliver("Sent", mail("Mine", sender="ada@example.org"))
    maildir.deliver("INBOX", posted("hikers", "X-Original-From: ada@example.org\n"))
    assert [hit["subject"] for hit in tools.search_mail(query="from:me")["items"]] == ["Mine"]


def test_a_claimed_author_is_marked_and_sets_off_no_rule(maildir, tools):
    boss = "Kim Roth <boss@example.com>"
    tools.manage_rule(action="create", name="Boss", query="from:kim", flagged=True)
    maildir.deliver("INBOX", mail("Real", sender=boss), posted("x", f"X-Original-From: {boss}\n"))
    tools.sync_mail()
    assert tools.subjects("is:flagged") == ["Real"]
    for query in ("from:boss@example.com", 'from:"Roth Kim"', "from:*oth OR nothing"):
        hits = tools.search_mail(query=query)["items"]
        marks = {hit["subject"]: hit.get("author_claimed") for hit in hits}
        assert marks == {"Real": None, "Hall": True}, query
        assert "In 1 of the hits" in tools.update_mail(query=query, read=True)["note"]
    assert "author_claimed" not in tools.search_mail(query="from:ida")["items"][0]


def test_numbers_on_separate_lines_join_only_as_a_phone_number(maildir, tools):
    maildir.deliver("INBOX", mail("Rows", "12345\n67890"), mail("Phone", "ring 030\n1234567"))
    assert tools.subjects("1234567890") == [] and tools.subjects("0301234567") == ["Phone"]


def test_hidden_mail_neither_adds_a_list_nor_counts_towards_the_limit(maildir):
    maildir.deliver("INBOX", posted("choir"), mail("Singing"))
    with opened(maildir.config + 'hidden_folders = ["Secret"]\n') as tools:
        tools.sync_mail()
        many = " ".join(f"w{number}ing" for number in range(vocabulary.MOST_WORDS + 1))
        maildir.deliver("Secret", posted("band"), mail("Many", many))
        tools.sync_mail()
        assert tools.subjects("list:choir") == ["Hall"] and tools.subjects("list:band") == []
        assert tools.subjects("subject:*ing") == tools.subjects("*ing -body:shut") == ["Singing"]
