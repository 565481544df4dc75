"""`about`, `closest`, and snippets that come from quoted text."""

from datetime import UTC, datetime, timedelta

import pytest

from postroom.catalog import candidates, ordering
from postroom.features.search import search
from tests.support.mail import mail
from tests.support.room import Refused, opened, write_config
from tests.support.stores import MaildirStore

FILLER = "The weather stayed grey, and nothing else happened here. " * 30
BO = "Bo Lind <bo@example.org>"
THIS_YEAR = datetime.now(UTC).year


def asked(tools, about, **arguments):
    return tools.subjects(about=about, **arguments)


def closest(tools, query, **arguments):
    hits = tools.search_mail(query=query, **arguments).get("closest", [])
    return {hit["subject"]: hit["lacks"] for hit in hits}


def test_a_question_finds_its_mail_and_the_passage_that_answers(maildir, tools):
    answer = "The code for the garage door is 4711."
    maildir.deliver("INBOX", mail("Keys", f"{FILLER}{answer} {FILLER}"))
    maildir.deliver("INBOX", mail("Door", "Shut the door."), mail("Lunch", "What is it for?"))

    result = tools.search_mail(about="what was the code to open the garage door?")

    assert [hit["subject"] for hit in result["items"]] == ["Keys", "Door"]
    assert result["total"] == 2
    assert answer in result["items"][0]["snippet"]
    assert len(result["items"][0]["snippet"]) < 520


@pytest.mark.parametrize(
    ("about", "text"),
    [
        ("the receipts for the tiles", "One receipt."),
        ("who bought it?", "I will buy one."),
        ("the apointment", "Your appointment."),
        ("what was the colour?", "The color is red."),
        ("the payment of 3418", "It came to $3,418.00."),
        ("the bill", "Your invoice."),
        ("the wifi password", "Our Wi-Fi is slow."),
        ("the power point", "A PowerPoint."),
        ("wo ist die Rechnung?", "Ihre Mobilfunkrechnung ist da."),
        ("wann war der Zahnarzttermin?", "Ihr Termin beim Zahnarzt."),
        ("où sont les factures ?", "Voici la facture."),
        ("где письмо про квартиру", "Квартира свободна."),
        ("房东说的押金是多少", "请在周五之前支付押金。"),
        ("会議の資料はどこですか", "明日の会議資料を送ります。"),
        ("ค่าเช่าบ้านเท่าไร", "กรุณาชำระค่าเช่าภายในวันศุกร์"),
        ("أين الفاتورة", "هذه فاتورة جديدة"),
        ("what did IT say?", "Ask IT."),
    ],
)
def test_other_spellings_and_languages_are_understood(maildir, tools, about, text):
    maildir.deliver("INBOX", mail("Wanted", f"{FILLER}\n\n{text}"), mail("Other"))
    [hit] = tools.search_mail(about=about)["items"]
    assert hit["subject"] == "Wanted"
    assert text in hit["snippet"]


@pytest.mark.parametrize("name", ["Robert", "bob", "Robret"])
def test_a_senders_name_raises_a_match(maildir, tools, name):
    maildir.deliver("INBOX", mail("His", "The boat.", sender="Robert Lind <rl@example.org>"))
    maildir.deliver("INBOX", mail("Hers", "The boat."), mail("Third", "The boat of Robert."))
    assert asked(tools, f"what did {name} say about the boat")[0] == "His"


@pytest.mark.parametrize(
    ("when", "first"),
    [
        ("in March 2019", "2019-3"),
        ("im März 2019", "2019-3"),
        ("2019年3月", "2019-3"),
        ("in 2019", "2019-5"),
        ("in May", "2019-5"),
        ("that may come", "new"),
        ("last year", "last"),
        ("l'année dernière", "last"),
    ],
)
def test_a_time_raises_a_match(maildir, tools, when, first):
    dates = {f"2019-{month}": datetime(2019, month, 15, tzinfo=UTC) for month in (3, 5)}
    dates |= {"last": datetime(THIS_YEAR - 1, 7, 15, tzinfo=UTC)}
    dates |= {"new": datetime(THIS_YEAR, 1, 1, 20, tzinfo=UTC)}
    maildir.deliver("INBOX", *(mail("Boat", date=date) for date in dates.values()))
    hit = tools.search_mail(about=f"boat {when}")["items"][0]
    assert datetime.fromisoformat(hit["date"]) == dates[first]


@pytest.mark.parametrize(
    ("words", "subject", "is_raised"),
    [
        ("boat purchase order", "Boat PO", True),
        ("boat POs", "Boat Purchase Orders", True),
        ("boat purchase order", "Boat Po", False),
        ("boat purchase order", "BOAT PO", False),
        ("boat rental enquiry", "RE: Boat hire", False),
    ],
)
def test_initials_in_a_subject_count_for_their_words(maildir, tools, words, subject, is_raised):
    maildir.deliver("INBOX", mail(subject), mail("Boat trip"))
    maildir.deliver("INBOX", mail("List", f"{FILLER} POs. Purchase. Order. Rental. Enquiry."))
    for found in asked(tools, words), [*closest(tools, words)]:
        assert subject in found
        assert ("Boat trip" not in found[: found.index(subject)]) == is_raised


def test_a_typo_is_forgiven_although_some_mail_has_it(maildir):
    maildir.deliver("Junk", mail("Cheap", "Your apointment."))
    maildir.deliver("INBOX", mail("Dentist", "Your appointment."))
    maildir.deliver("HR", *(mail("Review", "Your appointment.") for _ in range(4)))
    with opened(maildir.config) as tools:
        assert "Dentist" in asked(tools, "apointment")
        write_config(maildir.config + "hidden_folders = ['HR']")
        assert asked(tools, "apointment") == []


def test_the_number_of_matches_is_not_passed_off_as_a_count(maildir, tools):
    maildir.deliver("INBOX", mail("Red boat"), mail("Red car"))
    assert "no count of mail" in tools.search_mail(about="red boat")["note"]
    assert "note" not in tools.search_mail(query="red")


def test_an_attachment_answers(maildir, tools):
    text = f"{FILLER * 300}The excess is 250 euros for each claim."
    files = [("logo.txt", "text/plain", b"Hello"), ("terms.txt", "text/plain", text.encode())]
    maildir.deliver("INBOX", mail("Policy", attachments=files), mail())
    tools.sync_mail()
    [hit] = tools.search_mail(about="how high is the excess on a claim?")["items"]
    assert hit["attachment"]["name"] == "terms.txt"
    assert "250 euros" in hit["snippet"]


@pytest.mark.parametrize("postings", [0, 1000])
def test_the_oldest_mail_is_found_among_many(maildir, tools, monkeypatch, postings):
    monkeypatch.setattr(candidates, "_LEAST_POSTINGS", postings)
    monkeypatch.setattr(candidates, "_POOL", 12)
    monkeypatch.setattr(ordering, "RANKED", 5)
    old = datetime(2003, 1, 1, tzinfo=UTC)
    maildir.deliver("INBOX", mail("Boat hire", "Boat hire.", date=old))
    maildir.deliver("INBOX", *(mail("News", f"A boat. {FILLER} For hire.") for _ in range(70)))
    assert asked(tools, "hire of the boat")[0] == "Boat hire"
    assert tools.subjects("boat hire", sort="relevance")[0] == "Boat hire"
    assert len(tools.walk("search_mail", query="boat hire", sort="relevance")) == 71


def test_common_words_choose_among_the_rarest_words_mail_however_old(maildir, tools, monkeypatch):
    monkeypatch.setattr(candidates, "_LEAST_POSTINGS", 65)
    monkeypatch.setattr(candidates, "_POOL", 12)
    maildir.deliver("INBOX", mail("Old", "The quay ferry.", date=datetime(2003, 1, 1, tzinfo=UTC)))
    maildir.deliver("INBOX", *(mail("News", "The quay.") for _ in range(60)))
    maildir.deliver("INBOX", *(mail("News", "The ferry.") for _ in range(120)))
    assert asked(tools, "quay ferry")[0] == "Old"


def test_a_query_only_filters(maildir, tools):
    maildir.deliver("INBOX", mail("Boat"), mail("Sail", "A boat.", sender=BO), mail(sender=BO))
    maildir.deliver("Trash", mail("Old boat"))
    assert asked(tools, "boat") == ["Boat", "Sail"]
    assert asked(tools, "boat", query="from:bo") == ["Sail"]
    assert asked(tools, "boat", query="-from:bo") == ["Boat"]
    assert asked(tools, "boat", query="in:trash") == ["Old boat"]
    assert asked(tools, "boat", query="before:2000") == []


def test_matches_are_paged_and_grouped(maildir, tools):
    maildir.deliver("INBOX", mail("Boat", message_id="a@x"), mail("Re: Boat", in_reply_to="<a@x>"))
    maildir.deliver("INBOX", *(mail(f"Trip {n}", "By boat.") for n in range(5)))
    ids = [hit["id"] for hit in tools.search_mail(about="boat")["items"]]
    assert [hit["id"] for hit in tools.walk("search_mail", about="boat", limit=2)] == ids
    threads = tools.search_mail(about="boat", group="thread")["items"]
    assert sorted(hit["matches"] for hit in threads) == [1, 1, 1, 1, 1, 2]
    cursor = tools.search_mail(about="boat", limit=2)["next_cursor"]
    with pytest.raises(Refused, match="cursor"):
        tools.search_mail(about="trip", cursor=cursor)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"about": "boat " * 300}, "1,000"),
        ({"about": "?!"}, "no words"),
        ({"about": "the boat in:trash"}, "'in:trash' is a filter"),
        ({"about": "after:2019 boat"}, "Put filters in `query`"),
        ({"about": "boat", "sort": "largest"}, "best matches first"),
        ({"about": "boat", "group": "attachment"}, "has:attachment"),
    ],
)
def test_what_cannot_be_ranked_is_refused(tools, arguments, complaint):
    with pytest.raises(Refused, match=complaint):
        tools.search_mail(**arguments)


@pytest.mark.parametrize("noise", ['" OR keys:* NEAR(', "'); --", "\0 \ue000f ^{}", "🚤 0月 9999"])
def test_a_question_is_only_text(maildir, tools, noise):
    maildir.deliver("INBOX", mail("Boat"), mail())
    assert asked(tools, f"boat {noise}") == ["Boat"]


def test_accounts_are_merged_with_each_mail_once(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    a, b = (MaildirStore(tmp_path / name) for name in "ab")
    shared = mail("Shared", "The red boat.")
    a.deliver("INBOX", shared, mail("Weak", f"A boat. {FILLER}"), *(mail() for _ in range(9)))
    b.deliver("INBOX", shared, mail("Best", "Hire of the red boat."))
    with opened(a.config + b.config.replace("accounts.work", "accounts.b")) as tools:
        hits = tools.search_mail(about="hire the red boat")["items"]
        assert [hit["subject"] for hit in hits] == ["Best", "Shared", "Weak"]
        assert [each["account"] for each in hits[1]["also_in"]] == ["b"]
        assert len(tools.search_mail(query="red boat zebra")["closest"]) == 3


def test_hidden_mail_neither_shows_nor_sways(maildir):
    maildir.deliver("INBOX", mail("Pear"), mail("Plum"), mail("Salery"))
    maildir.deliver("HR", *(mail("Plum", "Redundancy and salory.") for _ in range(5)))
    with opened(maildir.config) as tools:
        assert asked(tools, "pear plum")[0] == "Pear"
        assert "Salery" not in asked(tools, "salory")
        write_config(maildir.config + "hidden_folders = ['HR']")
        assert asked(tools, "pear plum") == ["Plum", "Pear"]
        assert asked(tools, "salory") == ["Salery"]
        for word in "redundancy", "redundancey":
            assert tools.search_mail(about=word, query="in:anywhere") == {"total": 0, "items": []}
            assert closest(tools, f"{word} zebra in:anywhere") == {}


def test_a_hidden_account_neither_shows_nor_sways(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    a, b = (MaildirStore(tmp_path / name) for name in "ab")
    a.deliver("INBOX", mail("Salery"))
    b.deliver("INBOX", mail("Redundancy", "Your salory."))
    config = a.config + b.config.replace("accounts.work", "accounts.b")
    with opened(config) as tools:
        assert asked(tools, "salory") == ["Redundancy"]
        write_config(config + "hidden = true")
        assert asked(tools, "salory") == ["Salery"]
        assert tools.search_mail(query="redundancey zebra") == {"total": 0, "items": []}


def test_attachments_that_are_not_indexed_yet_are_named(maildir, tools, monkeypatch):
    monkeypatch.setattr(search, "_FEW_UNOPENED", 0)
    maildir.deliver("INBOX", mail("Boat", attachments=[("a.txt", "text/plain", b"Red.")]))
    assert "attachments of 1 message " in tools.search_mail(about="red boat")["incomplete"]


def test_partial_matches_say_what_they_lack_and_are_never_counted(maildir, tools):
    maildir.deliver("INBOX", mail("Both", "Red boats.", sender=BO), mail("One", "A red car."))
    result = tools.search_mail(query="red boat")
    assert (result["total"], result["items"], "notice" in result) == (0, [], True)
    assert result["closest"][0]["snippet"] == "Red boats."
    assert closest(tools, "boats car") == {"Both": ["car"], "One": ["boats"]}
    assert closest(tools, "from:bob boats") == {"Both": ["from:bob"]}
    assert closest(tools, '"boats red"')["Both"] == ["boats red"]
    assert closest(tools, "from:bo zebra") == {}
    assert tools.count_mail(query="red boat")["total"] == 0
    assert tools.update_mail(query="red boat", flagged=True)["total"] == 0


def test_repeated_mail_leaves_room_among_partial_matches(maildir, tools):
    maildir.deliver("INBOX", mail("Other", f"A boat. {FILLER}", sender=BO))
    maildir.deliver("INBOX", *(mail(f"Week {n}", "The boat report.") for n in range(12)))
    found = [*closest(tools, "boat zebra")]
    assert (len(found), found[-1]) == (10, "Other")


def test_beside_partial_matches_only_a_filter_is_offered_for_dropping(maildir, tools):
    maildir.deliver("INBOX", mail("Red boat"), mail("Kayak"), mail("Canoe", "Red.", sender=BO))
    assert "suggestions" not in tools.search_mail(query="boat kayak")
    assert tools.search_mail(query="from:bo boat")["suggestions"] == [{"query": "boat", "total": 1}]
    assert tools.search_mail(query="red baot")["suggestions"] == [{"query": "red boat", "total": 1}]


def test_a_name_in_a_signature_stands_in_for_the_sender(maildir, tools):
    maildir.deliver("INBOX", mail("Signed", "The boat.\n\nJim"), mail("Unsigned", "The boat."))
    maildir.deliver("INBOX", *(mail() for _ in range(9)))
    assert [*closest(tools, "from:jim boat")] == ["Signed", "Unsigned"]


@pytest.mark.parametrize(
    "term",
    ["in:trash", "before:2000", "is:flagged", "-red", "from:x@example.org", "wrote:car", "car*"],
)
def test_filters_are_never_relaxed(maildir, tools, term):
    maildir.deliver("INBOX", mail("Boat", "A red boat."))
    maildir.deliver("Trash", mail())
    assert closest(tools, "boat zebra")
    assert closest(tools, f"boat zebra {term}") == {}


def test_closest_comes_beside_hits_only_if_it_rivals_them(maildir, tools):
    maildir.deliver("INBOX", mail("Red boat hire"), mail("Car", "A red car."))
    maildir.deliver("INBOX", mail("News", f"Blue. {FILLER * 3} Kayak. {FILLER * 3} Rental."))
    maildir.deliver("INBOX", mail("Blue kayak"), *(mail() for _ in range(5)))
    assert closest(tools, "red boat hire") == {}
    assert tools.subjects("blue kayak rental") == ["News"]
    assert closest(tools, "blue kayak rental")["Blue kayak"] == ["rental"]
    assert closest(tools, "blue kayak rental", limit=1) == {}


@pytest.mark.parametrize("argument", ["query", "about"])
def test_a_quoted_snippet_is_marked_and_own_words_are_preferred(maildir, tools, argument):
    now = datetime.now(UTC) - timedelta(days=1)
    texts = {
        "Theirs": "Thanks.\n\nBo wrote:\n> I will check the boiler.",
        "Below": f"> Who has seen the boiler?\n> {FILLER}\n\nI saw the boiler.",
        "Boiler": "Done.\n\n-----Original Message-----\nFrom: Bo\n\nI promise.",
    }
    maildir.deliver("INBOX", *(mail(subject, text, date=now) for subject, text in texts.items()))
    hits = {hit["subject"]: hit for hit in tools.search_mail(**{argument: "boiler"})["items"]}
    assert {name for name, hit in hits.items() if hit.get("quoted")} == {"Theirs"}
    assert "check the boiler" in hits["Theirs"]["snippet"]
    assert "Thanks" not in hits["Theirs"]["snippet"]
    assert hits["Below"]["snippet"] == "I saw the boiler."
    assert hits["Boiler"]["snippet"] == "Done."
