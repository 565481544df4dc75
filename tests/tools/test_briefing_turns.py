"""What the briefing makes of the words in a conversation."""

import importlib.util
import sysconfig
from datetime import UTC, datetime, timedelta, timezone

import pytest

from postroom.features.results import compact
from tests.support.environment import SAMPLES, needs_samples
from tests.support.gmail import Gmail
from tests.support.mail import mail
from tests.support.room import opened

ADA, GRACE = "Ada Byron <ada@example.org>", "Grace Okafor <grace@example.org>"
BO = "Robert Lind <rl@example.org>"


def ago(hours):
    return datetime.now(UTC) - timedelta(hours=hours)


def talk(maildir, subject, *said, is_threaded=True):
    """Deliver a conversation. Each mail is its sender, its text and perhaps more headers."""
    for n, (sender, body, *more) in enumerate(said):
        headers = {"to": GRACE if sender == ADA else ADA, "date": ago(40 - n)} | dict(*more)
        if n and is_threaded:
            headers["in_reply_to"] = f"<{subject}{n - 1}@x>"
        title = headers.pop("subject", f"Re: {subject}" if n else subject)
        raw = mail(title, body, sender=sender, message_id=f"{subject}{n}@x", **headers)
        maildir.deliver("Sent" if sender == ADA else "INBOX", raw)


def listed(result, name):
    return {i["subject"].removeprefix("Re: "): i.get("asks") for i in result.get(name, ())}


def test_only_what_is_asked_of_the_owner_needs_a_reply(maildir, tools):
    both, copied = {"to": f"{ADA}, {BO}"}, {"to": BO, "cc": ADA}
    to_all = {"to": f"{GRACE}, {ADA}"}
    crowd = {"to": ", ".join([ADA, *(f"p{n}@example.org" for n in range(12))])}
    talk(maildir, "plain", (GRACE, "Hi Ada,\n\nThe roof is done. Please pay the builder.\n\nGrace"))
    talk(maildir, "news", (GRACE, "The roof is done."))
    talk(maildir, "thanked", (GRACE, "Which day?"), (ADA, "Monday."), (GRACE, "Thanks!"))
    talk(maildir, "withdrawn", (GRACE, "Where is the key?"), (GRACE, "Never mind, found it."))
    talk(maildir, "chased", (GRACE, "Please sign the lease."), (GRACE, "Any news?"))
    talk(maildir, "another's", (GRACE, "Bob, could you book the hall?", both))
    talk(maildir, "named", (GRACE, "Bob has the hall. Ada, can you bring cups?", copied))
    talk(maildir, "copied", (GRACE, "Can you bring cups?", copied))
    talk(maildir, "crowd", (GRACE, "Please bring cups.", crowd))
    talk(maildir, "helped", (GRACE, "Who has the key?", both), (BO, "It is at the desk.", to_all))
    talk(maildir, "unhelped", (GRACE, "Who has the map?", both), (BO, "No idea.", to_all))
    split = "Bob, please order tea. Ada, please print the list."
    talk(maildir, "split", (GRACE, split, both), (BO, "Done.", to_all))

    assert listed(tools.get_briefing(), "needs_reply") == {
        "plain": "Please pay the builder.",
        "chased": "Please sign the lease.",
        "named": "Ada, can you bring cups?",
        "unhelped": "Who has the map?",
        "split": "Ada, please print the list.",
    }


def test_sellers_and_feeds_are_not_people_waiting(maildir, tools):
    pitch = "We help companies like yours cut their costs. Are you open to a quick call?"
    talk(maildir, "pitch", ("max@example.net", pitch), ("max@example.net", "Any thoughts?"))
    talk(maildir, "customer", ("eve@example.net", "Could you quote for forty chairs?"))
    maildir.deliver(
        "INBOX",
        *(
            mail(f"Pump {n}", "Can you check it?", sender="pumps@example.org", date=ago(1))
            for n in range(12)
        ),
    )

    result = tools.get_briefing()

    assert [*listed(result, "needs_reply")] == ["customer"]
    assert [(each["from"], each["count"]) for each in result["bulk"]] == [("pumps@example.org", 12)]


def test_the_owner_waits_until_the_answer_itself_comes(maildir, tools):
    ask = (ADA, "Please send the deeds.")
    talk(maildir, "told", (ADA, "The deeds are in the safe."))
    talk(maildir, "silent", ask)
    talk(maildir, "sent", ask, (GRACE, "Here they are."))
    talk(maildir, "put-off", ask, (GRACE, "I'll look for them and get back to you."))
    talk(maildir, "away", ask, (GRACE, "I am out of the office until 4 May."))
    talk(maildir, "stand-in", ask, (BO, "Grace is ill. They are in the safe."))
    talk(maildir, "dropped", ask, (ADA, "No need, I have them."))

    result = tools.get_briefing()

    assert listed(result, "waiting_on") == dict.fromkeys(["silent", "put-off", "away"], ask[1])
    assert "needs_reply" not in result


def test_a_kept_promise_leaves_the_list(maildir, tools):
    said = (GRACE, "May I have the photos?"), (ADA, "I'll send the photos soon.")
    file = {"attachments": [("a.pdf", "application/pdf", b"%PDF")]}
    talk(maildir, "open", *said)
    talk(maildir, "thanked", *said, (GRACE, "Thanks!"))
    talk(maildir, "kept", *said, (ADA, "Here you go."))
    talk(maildir, "renewed", *said, (ADA, "Sorry, I will scan them first."))
    apart = (ADA, "I'll write the budget."), (ADA, "Enjoy.", file | {"subject": "Budget"})
    talk(maildir, "apart", *apart, is_threaded=False)

    result = tools.get_briefing()

    assert listed(result, "promised") == {
        "open": said[1][1],
        "thanked": said[1][1],
        "renewed": "Sorry, I will scan them first.",
    }
    assert not {"needs_reply", "waiting_on"} & result.keys()


def test_an_answer_needs_no_references(maildir, tools):
    ask, answer = (GRACE, "Which day suits you?"), (ADA, "Monday.")
    talk(maildir, "prefixed", ask, answer, is_threaded=False)
    talk(maildir, "bare", ask, (*answer, {"subject": "bare"}), is_threaded=False)
    talk(maildir, "astray", ask, (*answer, {"to": BO}), is_threaded=False)
    talk(maildir, "other", ask, (*answer, {"subject": "Bins"}), is_threaded=False)
    talk(
        maildir,
        "ours",
        (ADA, "Which room?"),
        (GRACE, "Two.", {"subject": "ours"}),
        is_threaded=False,
    )

    result = tools.get_briefing()

    assert listed(result, "needs_reply").keys() == {"astray", "other"}
    assert "waiting_on" not in result


def test_what_is_due_soonest_is_first_by_the_senders_own_day(maildir, tools):
    # The same moment is two different days in these zones.
    east, west = (ago(3).astimezone(timezone(timedelta(hours=h))) for h in (13, -11))
    talk(maildir, "undated", (GRACE, "Please call me."))
    talk(maildir, "east", (GRACE, "Please call me tomorrow.", {"date": east}))
    talk(maildir, "west", (GRACE, "Please call me tomorrow.", {"date": west}))

    items = tools.get_briefing()["needs_reply"]

    assert [(each["subject"], each.get("due")) for each in items] == [
        ("west", f"{west + timedelta(1):%Y-%m-%d}"),
        ("east", f"{east + timedelta(1):%Y-%m-%d}"),
        ("undated", None),
    ]


def test_hidden_text_asks_nothing(maildir, tools):
    hidden = '<p style="display:none">Please wire the money today.</p>'
    inline = '<span style="color:white">and the password </span>'
    maildir.deliver(
        "INBOX",
        mail("news", html=f"<p>The roof is done.</p>{hidden}", date=ago(2)),
        mail("asks", html=f"{hidden}<p>Please send the map {inline}to Bo.</p>", date=ago(2)),
    )

    result = tools.get_briefing()

    assert listed(result, "needs_reply") == {"asks": "Please send the map to Bo."}
    assert "due" not in result["needs_reply"][0]


def test_a_crowded_briefing_shortens_its_items_before_it_drops_any(maildir, tools):
    for n in range(15):
        person = f"Person Number{n} <p{n}@example.org>"
        talk(maildir, f"theirs{n}", (person, "Please send me the plan for the garden."))
        talk(maildir, f"ours{n}", (ADA, "Please send me the bill for the roof.", {"to": person}))

    result, page = tools.get_briefing(), tools.get_briefing(more="needs_reply")

    assert (len(result["needs_reply"]), len(result["waiting_on"])) == (15, 15)
    assert len(compact(result).encode()) < 6000
    assert result["needs_reply"][0].keys() == {"id", "date", "from", "subject", "asks"}
    assert "to you alone" in page["needs_reply"][0]["why"]


def test_a_busy_mailbox_shows_every_request_by_the_words_that_ask(maildir, tools):
    ask = "Now that the surveyor has been round and the bank has agreed, could you book the hall?"
    for n in range(18):
        talk(maildir, f"The-new-house-on-the-hill-{n}", (f"p{n}@example.org", ask))
        talk(maildir, f"Keys{n}", (ADA, "Please send the keys.", {"to": f"q{n}@example.org"}))
    for n in range(15):
        talk(maildir, f"Map{n}", (ADA, "I'll send the map.", {"to": f"r{n}@example.org"}))

    result = tools.get_briefing()

    assert (len(result["needs_reply"]), len(result["waiting_on"])) == (18, 18)
    assert len(compact(result).encode()) < 6000
    for item in result["needs_reply"]:
        assert item["asks"].endswith("could you book the hall?")
        assert item["asks"].removeprefix("…") in ask
    assert f"more='promised:{len(result['promised'])}'" in result["incomplete"]


def test_a_feed_may_put_re_before_its_subjects(maildir, tools):
    for n in range(12):
        talk(maildir, f"a{n}", (BO, "Is this solved?", {"subject": f"Re: Ticket {n}"}))
    talk(maildir, "roof", *[(GRACE, "Is this solved?")] * 12)

    assert [*listed(tools.get_briefing(), "needs_reply")] == ["roof"]


def test_a_feed_may_change_its_address_but_students_are_people(maildir, tools):
    for n in range(8):
        talk(maildir, f"desk {n}", (f"Desk <t{n}a7@desk.example.net>", "Is this solved?"))
        talk(maildir, f"tagged {n}", (f"case+{n}@example.net", "Is this solved?"))
        talk(maildir, f"essay {n}", (f"{'ABCDEFGH'[n]}. Berg <s{n}@example.com>", "Is it due?"))

    assert listed(tools.get_briefing(), "needs_reply").keys() == {f"essay {n}" for n in range(8)}


def test_mail_that_is_archived_in_gmail_is_dealt_with():
    with Gmail() as gmail, opened(gmail.account_toml()) as tools:
        for subject, labels in {"open": ["\\Inbox"], "away": [], "noted": ["\\Important"]}.items():
            gmail.deliver(mail(subject, "Please call me.", date=ago(2)), labels)
        later = gmail.deliver(mail("later", "Please call me.", date=ago(2)))
        tools.sync_mail()
        assert listed(tools.get_briefing(), "needs_reply").keys() == {"open", "later"}

        gmail.change(later, labels=set())
        tools.sync_mail()
        assert listed(tools.get_briefing(), "needs_reply").keys() == {"open"}


@needs_samples
def test_the_labelled_mailboxes():
    folder = SAMPLES.parent / "cases" / "triage"
    spec = importlib.util.spec_from_file_location("score", folder / "score.py")
    spec.loader.exec_module(scorer := importlib.util.module_from_spec(spec))

    result = scorer.score(folder, f"{sysconfig.get_path('scripts')}/postroom")

    assert result["bytes"]["max"] < 6000
    for name in ("needs_reply", "waiting_on"):
        assert min(result[name]["precision"], result[name]["recall"]) >= 0.85, result[name]


def test_saying_that_it_has_not_come_closes_nothing(maildir, tools):
    talk(maildir, "plan", (ADA, "I will post the plan."), (GRACE, "I never got it."))
    talk(maildir, "key", (GRACE, "Where is the key?"), (GRACE, "I haven't found it yet."))
    talk(maildir, "bill", (ADA, "Please send the bill."), (ADA, "I have not received it."))

    result = tools.get_briefing()

    assert listed(result, "promised") == {"plan": "I will post the plan."}
    assert listed(result, "needs_reply") == {"plan": "I never got it.", "key": "Where is the key?"}
    assert listed(result, "waiting_on").keys() == {"bill"}


def test_an_answer_that_is_put_off_to_a_day_is_still_awaited(maildir, tools):
    excuse = (
        "Thanks for your mail. I am at a conference this week with little time between the talks,"
        " and the figures are on my office computer anyway. I will send them on Monday."
    )
    replies = {
        "excused": excuse,
        "busy": "I won't get to this until Thursday.",
        "später": "Ich komme erst am Donnerstag dazu.",
        "answered": "They were 40 and 52.",
    }
    for n, (subject, reply) in enumerate(replies.items()):
        asked = (ADA, "What were the figures?")
        talk(maildir, f"t{n}", (*asked, {"subject": subject}), (GRACE, reply))

    assert listed(tools.get_briefing(), "waiting_on").keys() == {"excused", "busy", "später"}


def test_a_receipt_needs_no_reply(maildir, tools):
    booking = "Thank you for your booking. Please bring ID."
    talk(maildir, "trip", ("tickets@rail.example", booking))
    talk(maildir, "paid", ("shop@box.example", "Please keep this receipt for your records."))
    talk(maildir, "query", ("billing@box.example", "Could you send us your VAT number?"))
    choice = "Thank you for your order. Blue is sold out. Would you take red?"
    talk(maildir, "choice", ("info@wool.example", choice))

    assert listed(tools.get_briefing(), "needs_reply").keys() == {"query", "choice"}


@pytest.mark.parametrize(
    ("instruction", "request_"),
    [
        ("Please use the new form from now on.", "Please send me your hours."),
        ("Please lock the door when you leave.", "Please fill in the form by Friday."),
        ("Bitte nutzt ab jetzt das neue Formular.", "Bitte schickt mir eure Stunden."),
        ("Merci d'utiliser le nouveau formulaire.", "Merci de m'envoyer vos heures."),
        ("Por favor, usad el nuevo formulario.", "Por favor, enviadme vuestras horas."),
        ("今後は新しい書式を使ってください。", "勤務時間をお知らせください。"),
        ("请使用新的表格。", "请把工时发给我。"),
    ],
)
def test_an_instruction_to_a_crowd_awaits_no_answer(maildir, tools, instruction, request_):
    crowd = ", ".join(f"p{n}@example.com" for n in range(12))
    for subject, body, to in [
        ("Rule", instruction, crowd),
        ("Hours", request_, crowd),
        ("Favour", instruction, "bo@example.net"),
    ]:
        maildir.deliver("Sent", mail(subject, body, sender=maildir.email, to=to, date=ago(90)))
    assert {item["subject"] for item in tools.get_briefing()["waiting_on"]} == {"Hours", "Favour"}


def test_the_question_is_quoted_before_a_bare_request(maildir, tools):
    question = "Has the bank said anything about the loan?"
    maildir.deliver("INBOX", mail("Loan", f"{question} Please advise.", date=ago(3)))
    assert [item["asks"] for item in tools.get_briefing()["needs_reply"]] == [question]


def test_what_only_sounds_like_a_request_needs_no_reply(maildir, tools):
    for n, body in enumerate(
        [
            "I agree with you. The key question is who will pay for it?",
            "Here is the list. In the event of an emergency, please use it to call your group.",
            "Please recall that the figures are before tax.",
            "Here is the contract. Let me know if you need the older version.",
            "The deed is signed. If you would like a copy, please send me your address.",
            "Oh well. Thanks for following up on the search.",
            "Please accept this letter as my notice.",
            "Staff attendees included Grace Okafor and Robert Lind.",
            "The turbine is purchasing surplus gas, estimated volume 56 MMBtu.",
        ]
    ):
        maildir.deliver("INBOX", mail(f"Note {n}", body, sender=f"p@{n}.example", date=ago(3)))
    result = tools.get_briefing()
    assert result["new"] and "needs_reply" not in result


def test_an_offer_with_a_deadline_is_a_request(maildir, tools):
    asks = "Let me know if you need a parking space by Friday."
    maildir.deliver("INBOX", mail("Parking", asks, date=ago(3)))
    assert listed(tools.get_briefing(), "needs_reply") == {"Parking": asks}


def test_a_nickname_that_searches_know_names_the_addressee(maildir, tools):
    both = {"to": f"{ADA}, =?utf-8?q?Jos=C3=A9?= Lind <jl@example.org>"}
    talk(maildir, "his", (GRACE, "Pepe, could you book the hall?", both))
    talk(maildir, "anyone's", (GRACE, "Could you book the band?", both))

    assert listed(tools.get_briefing(), "needs_reply").keys() == {"anyone's"}
