"""Marks on threads, and what they do to the briefing."""

import shutil
import time
from datetime import datetime, timedelta

import pytest

from postroom.catalog import folders, placements
from postroom.features.briefing import mail_lists
from postroom.features.follow_ups.until import parse_until
from postroom.features.results import json_bytes
from postroom.model.errors import InvalidArgument
from tests.support.invitations import invitation, meeting
from tests.support.mail import mail
from tests.support.room import Refused, opened, postroom, write_config
from tests.support.stores import MaildirStore
from tests.support.thunderbird_files import ProfileFiles

ADA, GRACE = "ada@example.org", "grace@example.com"
ASKING = "Could you send me the signed lease?"
LISTS = ("needs_reply", "waiting_on", "promised", "new", "bulk")
DAY = 24


def got(name, hours=5, re=None, body=ASKING, **headers):
    """Its Message-ID comes from `name`. So does its subject, unless it answers `re`."""
    date = datetime.now().astimezone() - timedelta(hours=hours)
    headers |= {"in_reply_to": f"<{re}@x>"} if re else {}
    return mail(f"Re: {re}" if re else name, body, date=date, message_id=f"{name}@x", **headers)


def wrote(name, hours=4, re=None, body=ASKING, **headers):
    return got(name, hours, re, body, sender=ADA, to=GRACE, **headers)


def mark(tools, name, action, until=None):
    return tools.follow_up(ids=[f"<{name}@x>"], action=action, until=until)


def listed(tools, **arguments):
    """Where the briefing has each thread."""
    result = tools.get_briefing(since=str(int(time.time()) - 86_400), **arguments)
    pairs = [(i["subject"].removeprefix("Re: "), n) for n in LISTS for i in result.get(n, ())]
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.fixture
def days_pass(monkeypatch):
    real = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: real() + days * 86_400)


def test_done_is_journalled_undone_and_redone(maildir, tools):
    maildir.deliver("INBOX", got("lease"), got("more", 4, "lease"), got("keys"))
    before, files = listed(tools), maildir.contents()

    done = tools.follow_up(ids=["<lease@x>", "<more@x>", "<none@x>"], action="done")

    assert (done["changed"], [each["id"] for each in done["failed"]]) == (1, ["<none@x>"])
    assert listed(tools) == {"keys": "needs_reply"} and maildir.contents() == files
    [logged] = tools.list_operations()["items"]
    assert (logged["operation"], logged["summary"]) == (done["operation"], "mark as done")
    [step] = tools.list_operations(operation=done["operation"])["items"]
    assert (step["subject"], step["title"]) == ("lease", "marked as done")
    assert mark(tools, "more", "done")["unchanged"] == 1

    undo = tools.undo()
    assert undo["summary"] == "Reversed “mark as done” for “lease”." and listed(tools) == before
    assert tools.undo(operation=done["operation"])["changed"] == 0
    tools.undo(operation=undo["operation"])
    assert listed(tools) == {"keys": "needs_reply"}
    tools.undo(operation=done["operation"])
    assert listed(tools) == before


def test_a_later_mark_covers_an_earlier_one(maildir, tools):
    maildir.deliver("INBOX", got("lease"))
    snoozed = mark(tools, "lease", "snooze", "3d")
    result = tools.get_briefing()
    assert result["snoozed_total"] == 1 and "lease" not in str(result)
    [item] = tools.get_briefing(more="snoozed")["snoozed"]
    assert (item["subject"], item["until"]) == ("lease", snoozed["until"])

    mark(tools, "lease", "unmark")
    assert listed(tools) == {"lease": "needs_reply"}
    tools.undo()
    assert tools.get_briefing()["snoozed_total"] == 1
    mark(tools, "lease", "done")
    tools.undo(operation=snoozed["operation"])
    assert not listed(tools) and "snoozed_total" not in tools.get_briefing()


def test_a_snoozed_thread_comes_back_however_old_and_wherever_filed(maildir, tools, days_pass):
    maildir.deliver("INBOX", got("lease"), got("news", body="The roof is done."), got("bin"))
    maildir.deliver("INBOX", got("offer", list_unsubscribe="<mailto:u@example.com>"))
    maildir.deliver("Archive", got("filed"), flags="S")
    names = ("lease", "news", "bin", "offer", "filed")
    tools.follow_up(ids=[f"<{name}@x>" for name in names], action="snooze", until="30d")
    maildir.move("bin", "INBOX", "Trash")
    days_pass(29)
    assert listed(tools) == {}

    days_pass(90)
    back = dict.fromkeys(("lease", "news", "filed"), "needs_reply")
    assert listed(tools) == back | {"offer": "new"}
    assert tools.get_briefing()["needs_reply"][0]["why"].startswith("back from snooze")

    maildir.move("news", "INBOX", "Archive")
    maildir.deliver("Sent", wrote("answer", -90 * DAY, "lease", "Here it is."))
    assert listed(tools) == {"filed": "needs_reply", "offer": "new"}


def test_a_reminder_is_due_even_for_old_mail_that_asked_nothing(maildir, tools, days_pass):
    maildir.deliver("Sent", wrote("offer", 40 * DAY, body="Our offer is attached."))
    maildir.deliver("INBOX", got("lease"))
    mark(tools, "offer", "remind", "2d")
    assert listed(tools) == {"lease": "needs_reply"}
    assert tools.get_briefing(more="reminders")["reminders"][0]["subject"] == "offer"

    days_pass(3)
    [item] = tools.get_briefing()["waiting_on"]
    assert (item["subject"], item["to"]) == ("offer", [GRACE])
    assert item["why"].startswith("reminder")
    days_pass(300)
    assert listed(tools) == {"offer": "waiting_on"}
    mark(tools, "offer", "done")
    assert listed(tools) == {}


@pytest.mark.parametrize("action", ["done", "snooze", "remind"])
def test_only_a_person_ends_a_mark(maildir, tools, days_pass, action):
    maildir.deliver("Sent", wrote("offer", 30, references="<history@x>"))
    mark(tools, "offer", action, {"snooze": "9d", "remind": "1h"}.get(action))
    maildir.deliver(
        "INBOX",
        got("away", 0, "offer", auto_submitted="auto-replied"),
        got("absent", 0, "offer", "I am out of the office until Monday, with no access to mail."),
        got("bounce", 0, "offer", sender="MAILER-DAEMON@example.com"),
        mail("offer", date=datetime(2020, 1, 1).astimezone(), message_id="history@x"),
    )
    maildir.deliver("Sent", wrote("nudge", 0, "offer"))
    maildir.deliver("Junk", got("spam", 0, "offer"))
    days_pass(1)
    assert listed(tools) == ({"offer": "waiting_on"} if action == "remind" else {})

    maildir.deliver("INBOX", got("answer", -20, "offer"))
    assert listed(tools) == {"offer": "needs_reply"}
    assert "reminder" not in str(tools.get_briefing())


@pytest.mark.parametrize("action", ["done", "snooze", "remind"])
@pytest.mark.parametrize("hours", [10, 2000 * DAY, -400 * DAY], ids=["late", "slow", "fast"])
def test_an_answer_counts_whatever_its_date(maildir, tools, action, hours):
    maildir.deliver("Sent", wrote("offer", 30 * DAY), wrote("nudge", 20 * DAY, "offer"))
    mark(tools, "offer", action, None if action == "done" else "9d")

    maildir.deliver("INBOX", got("answer", hours, "offer"))

    assert listed(tools) == {"offer": "needs_reply"}
    assert not {"snoozed_total", "reminders_total"} & tools.get_briefing().keys()


def test_a_reminder_stays_cancelled_when_the_answer_is_deleted(maildir, tools, days_pass):
    maildir.deliver("Sent", wrote("offer", 40 * DAY))
    mark(tools, "offer", "remind", "2d")
    maildir.deliver("INBOX", got("answer", 0, "offer"))
    tools.get_briefing()
    maildir.remove("Re: offer", "INBOX")
    days_pass(3)
    assert listed(tools) == {}


@pytest.mark.parametrize(
    ("answer", "cancels"),
    [
        ({}, True),
        ({"body": "Which offer do you mean?"}, True),
        ({"sender": "linus@example.net"}, False),
        ({"auto_submitted": "auto-replied"}, False),
        ({"in_reply_to": "<another@x>"}, False),
    ],
)
def test_an_answer_outside_the_thread_cancels_a_reminder(
    maildir, tools, days_pass, answer, cancels
):
    def outside(hours, body="It is 400 euros.", **headers):
        date = datetime.now().astimezone() - timedelta(hours=hours)
        return mail("offer", body, date=date, **headers)

    maildir.deliver("Sent", wrote("offer", 30))
    maildir.deliver("INBOX", outside(20))
    mark(tools, "offer", "remind", "30d")
    assert tools.get_briefing()["reminders_total"] == 1

    maildir.deliver("INBOX", outside(1, **answer))
    days_pass(40)

    assert ("reminder: no answer" not in str(tools.get_briefing())) == cancels


@pytest.mark.parametrize("others", [45, 70])
def test_what_is_back_shows_in_a_full_briefing(maildir, tools, days_pass, others):
    urgent = "Could you send me the signed lease, and the plan of the rooms, by tomorrow?"
    maildir.deliver("INBOX", got("asks", 50), got("thanks", 50), got("later", 50))
    maildir.deliver("Sent", wrote("offer", 50), wrote("plan", 50, body="I will send the plan."))
    tools.follow_up(ids=["<asks@x>", "<thanks@x>"], action="done")
    tools.follow_up(ids=["<later@x>", "<plan@x>"], action="snooze", until="1h")
    mark(tools, "offer", "remind", "1h")
    maildir.deliver("INBOX", got("more", 0, "asks"), got("bye", 0, "thanks", "Thanks!"))
    for n in range(others):
        person = f"person{n}@example.net"
        maildir.deliver("INBOX", got(f"request {n}", 1, body=urgent, sender=person))
        if n < 12:
            maildir.deliver("Sent", got(f"own {n}", body=urgent, sender=ADA, to=f"to-{person}"))
    days_pass(0.1)

    result = tools.get_briefing()

    assert "more='needs_reply" in result["incomplete"] and json_bytes(result) < 6000
    assert {
        name: [item["why"].split(",")[0].split(":")[0] for item in result[name] if "why" in item]
        for name in LISTS[:4]
    } == {
        "needs_reply": ["woken by new mail", "back from snooze"],
        "waiting_on": ["reminder"],
        "promised": ["back from snooze"],
        "new": ["woken by new mail"],
    }


def test_later_mail_in_a_woken_thread_is_still_new(maildir, tools, days_pass):
    maildir.deliver("INBOX", got("roof", body="The roof is done."))
    mark(tools, "roof", "done")
    maildir.deliver("INBOX", got("bill", 0, "roof", "The bill is paid."))
    assert tools.get_briefing()["new"][0]["why"] == "woken by new mail"
    days_pass(5)
    assert listed(tools) == {}
    maildir.deliver("INBOX", got("leak", -5 * DAY, "roof", "It leaks again."))
    assert listed(tools) == {"roof": "new"}


def test_a_mark_does_not_cover_mail_that_the_caller_has_not_seen(maildir, tools):
    maildir.deliver("INBOX", got("lease"))
    [item] = tools.get_briefing()["needs_reply"]
    maildir.deliver("INBOX", got("more", 1, "lease"))
    tools.follow_up(ids=[item["id"]], action="done")
    assert listed(tools) == {"lease": "needs_reply"}


def test_marks_outlive_the_catalog_merged_threads_and_the_marked_message(maildir):
    maildir.deliver("INBOX", got("first", 9), got("second", 8, "first"), got("apart", 7, "gap"))
    maildir.deliver("INBOX", mail("bare", ASKING, date=datetime.now().astimezone(), message_id=""))
    with opened(maildir.config) as tools:
        ids = ["<second@x>", "<apart@x>", tools.only("subject:bare")["id"]]
        assert tools.follow_up(ids=ids, action="done")["changed"] == 3
        cache = tools.room.places.cache_dir
    shutil.rmtree(cache)
    maildir.remove("Re: first", "INBOX")
    maildir.deliver("Sent", wrote("gap", 8, "first"))
    maildir.deliver("INBOX", *(got(f"other{n}", 400 * DAY, body="Hi.") for n in range(3)))

    with opened(maildir.config) as tools:
        assert listed(tools) == {}
        assert tools.undo()["changed"] == 3 and "bare" in listed(tools)


def test_a_snoozed_invitation_is_set_aside(maildir, tools):
    maildir.deliver("INBOX", invitation("Tea", meeting(ADA), date=datetime.now().astimezone()))
    [invite] = tools.get_briefing()["invites"]
    tools.follow_up(ids=[invite["id"]], action="snooze", until="tomorrow")
    assert "Tea" not in str(tools.get_briefing()) and "invites" not in tools.get_briefing()


def two_accounts(tmp_path):
    stores = []
    for name in "ab":
        (tmp_path / name).mkdir()
        stores.append(MaildirStore(tmp_path / name))
    sections = [s.config.replace("work", n, 1) for s, n in zip(stores, "ab", strict=True)]
    return *stores, "\n".join(sections)


def test_a_mark_holds_across_accounts_until_its_own_are_removed(tmp_path):
    a, b, config = two_accounts(tmp_path)
    shared = got("shared")
    a.deliver("INBOX", shared, got("lease"), got("private"))
    b.deliver("INBOX", shared)
    with opened(config) as tools:
        tools.follow_up(ids=["<shared@x>", "<lease@x>", "<private@x>"], action="done")
        assert listed(tools) == listed(tools, account="b") == {}
        b.deliver("INBOX", got("more", 1, "lease"))
        assert listed(tools) == {"lease": "needs_reply"}

    assert postroom("remove", "a", "--yes").returncode == 0
    with opened() as tools:
        assert listed(tools) == {"lease": "needs_reply"}
    with opened(config) as tools:
        assert listed(tools).keys() == {"lease", "private"}


def test_hidden_mail_neither_wakes_a_thread_nor_shows(maildir, days_pass):
    maildir.deliver("INBOX", got("lease"), got("salary"))
    maildir.deliver("HR", got("secret"))
    with opened(maildir.config + "hidden_folders = ['HR']") as tools:
        mark(tools, "lease", "done")
        mark(tools, "salary", "snooze", "1d")
        with pytest.raises(Refused, match="There is no message"):
            mark(tools, "secret", "done")
        maildir.deliver("HR", got("aside", 0, "lease"))
        maildir.move("salary", "INBOX", "HR")
        assert "snoozed_total" not in tools.get_briefing()
        days_pass(2)
        assert listed(tools) == {} and "salary" not in str(tools.list_operations())


def test_it_works_and_is_undone_in_a_read_only_account(maildir):
    maildir.deliver("INBOX", got("lease"))
    with opened(maildir.config + "read_only = true") as tools:
        mark(tools, "lease", "done")
        assert listed(tools) == {}
        tools.undo()
        assert listed(tools) == {"lease": "needs_reply"}


def test_it_works_on_a_thunderbird_profile_without_the_addon(tmp_path):
    files = ProfileFiles(tmp_path / "profile")
    files.imap().add(got("lease"))
    with opened(mail=[files.path]) as tools:
        assert "lease" in listed(tools)
        mark(tools, "lease", "snooze", "tomorrow")
        assert listed(tools) == {}
        tools.undo()
        assert "lease" in listed(tools)


def test_a_read_only_server_heeds_marks_and_makes_none(maildir, tools):
    maildir.deliver("INBOX", got("lease"), got("keys"))
    mark(tools, "lease", "done")
    tools.room.read_only = True
    with pytest.raises(Refused, match="--read-only"):
        mark(tools, "keys", "done")
    assert listed(tools) == {"keys": "needs_reply"}
    with opened("read_only = true\n" + maildir.config) as reading:
        with pytest.raises(Refused, match="read_only = true"):
            mark(reading, "keys", "done")
        with pytest.raises(Refused):
            reading.undo()


def test_it_is_off_where_the_briefing_is(maildir):
    """Its undo would name the subject of any mail."""
    maildir.deliver("INBOX", got("lease"))
    with (
        opened(maildir.config + "disabled_tools = ['get_briefing']") as tools,
        pytest.raises(Refused, match="lists get_briefing"),
    ):
        mark(tools, "lease", "done")


def test_marks_do_not_count_against_the_daily_limit(maildir):
    maildir.deliver("INBOX", got("lease"), got("keys"))
    with opened(maildir.config + "max_changes_per_day = 1") as tools:
        tools.follow_up(ids=["<lease@x>", "<keys@x>"], action="done")
        assert tools.update_mail(ids=["<lease@x>"], read=True)["changed"] == 1


@pytest.mark.parametrize(
    ("action", "until", "said"),
    [
        ("snooze", None, "snooze needs until"),
        ("done", "3d", "done takes no until"),
        ("remind", "2020-01-01", "in the past"),
        ("snooze", "whenever", "no date or time"),
    ],
)
def test_a_bad_time_changes_nothing(maildir, tools, action, until, said):
    maildir.deliver("INBOX", got("lease"))
    with pytest.raises(Refused, match=said):
        mark(tools, "lease", action, until)
    assert tools.list_operations()["total"] == 0


@pytest.fixture
def wednesday(monkeypatch):
    """In Berlin, four days before summer time begins."""
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield datetime.fromisoformat("2031-03-26T10:15+01:00")
    time.tzset()


def test_times_as_people_write_them(wednesday):
    meanings = {
        "03-27T00:00+01": ["tomorrow", "Thursday", "thu", "2031-03-27", "27.03.2031", "27 March"],
        "03-27T09:00+01": ["tomorrow 9am", "Tomorrow at 09:00", "9:00", "2031-03-27T08:00Z"],
        "03-26T18:00+01": ["tonight", "this evening", "6 pm", "today 18:00", "2031-03-26 18:00"],
        "03-26T12:15+01": ["2h", "in 2 hours", "+120min"],
        "03-29T10:15+01": ["3d", "in 3 days", "3 days from now"],
        "03-29T00:00+01": ["the weekend", "this weekend", "Sat, March 29th", "until saturday"],
        "03-31T00:00+02": ["next week", "next Monday", "Mar 31, 2031"],
        "04-02T00:00+02": ["wednesday", "wednesday next week"],
        "04-02T10:15+02": ["1w", "a week"],
        "04-01T00:00+02": ["next month", "2031-04"],
        "04-26T10:15+02": ["1mo", "in a month"],
    }
    for meant, texts in meanings.items():
        expected = datetime.fromisoformat(f"2031-{meant}:00").timestamp()
        assert {text: parse_until(text, wednesday) for text in texts} == dict.fromkeys(
            texts, expected
        )


def test_a_time_that_passed_while_the_call_was_on_its_way_is_due_at_once(wednesday):
    assert parse_until("2031-03-26T10:14:57+01:00", wednesday) == wednesday.timestamp() - 3


def test_times_that_are_refused(wednesday):
    causes = {
        "in the past": ["today", "yesterday", "0d", "2031-03-26T10:14:00", "this morning"],
        "ambiguous": ["3m"],
        "not one clear date": ["04/05/2031", "2031-02-30"],
        "10 years": ["2131-01-01", "11y"],
        "no date": ["-3d", "3", "25:00", "13pm", "30 February", "9" * 30 + "d", "x" * 9999, "\0"],
    }
    for cause, texts in causes.items():
        for text in texts:
            with pytest.raises(InvalidArgument, match=cause):
                parse_until(text, wednesday)


def test_the_commands(maildir):
    maildir.deliver("INBOX", got("lease"))
    write_config(maildir.config)
    assert "Snoozed 1 thread until" in postroom("snooze", "<lease@x>", "--until", "2w").stdout
    assert "1 snoozed thread: postroom briefing --more snoozed" in postroom("briefing").stdout
    assert "lease  until" in postroom("briefing", "--more", "snoozed").stdout
    assert "Marked 1 thread as done" in postroom("done", "<lease@x>").stdout
    late = postroom("remind", "<lease@x>", "--until", "yesterday")
    assert late.returncode == 1 and "in the past" in late.stderr


def sync_empties_the_inbox_before(monkeypatch, tools, step):
    """As another process does between two of a briefing's steps, if the Inbox was renumbered."""
    real = getattr(mail_lists, step)

    def interrupted(*arguments, **options):
        with tools.room.accounts[0].catalog.writing() as db:
            inbox = folders.load(db)["INBOX"]
            placements.remove_all(db, inbox.id)
            folders.set_progress(db, inbox.id, inbox.progress._replace(pending=2))
        return real(*arguments, **options)

    monkeypatch.setattr(mail_lists, step, interrupted)


def test_a_thread_stays_done_if_a_sync_drops_it_during_the_briefing(maildir, tools, monkeypatch):
    maildir.deliver("INBOX", got("lease"), got("keys"))
    mark(tools, "lease", "done")
    sync_empties_the_inbox_before(monkeypatch, tools, "FollowUps")
    assert listed(tools) == {"keys": "needs_reply"}


def test_a_briefing_says_so_if_a_sync_drops_mail_before_it_is_read(maildir, tools, monkeypatch):
    maildir.deliver("INBOX", got("lease"), got("keys"))
    sync_empties_the_inbox_before(monkeypatch, tools, "judgement")
    assert "INBOX" in tools.get_briefing()["incomplete"]
