"""The owner's own invitations, over Dovecot and SMTP, with Cyrus as an attendee's server."""

import json
import signal
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from email.policy import default
from itertools import count

import icalendar
import pytest

from postroom.features.outbox import open_outbox
from postroom.formats.ical.clocks import EARLIEST, LATEST
from postroom.formats.ical.components import split_calendar
from postroom.formats.ical.series import Series
from postroom.outbox import sent_copy
from postroom.outbox.review import review_of, review_text
from tests.outbox.test_crashes import MORTAL
from tests.support.calendars import calendar, event, local_zone
from tests.support.cyrus import Cyrus
from tests.support.forked import Forked
from tests.support.invitations import invitation
from tests.support.room import Refused, opened, write_config
from tests.support.sieve_site import SieveSite
from tests.support.smtp import SmtpServer

BO, CY, DI = "bo@example.org", "cy@example.org", "di@example.org"
NEW = {"action": "create", "title": "Plan", "start": "2040-03-19T10:00", "invite": True}
WEEKLY = {"recurrence": "FREQ=WEEKLY;COUNT=4"}


@pytest.fixture(autouse=True)
def impatient_in_berlin(monkeypatch):
    monkeypatch.setitem(sent_copy.TIMEOUT, None, 0)
    with local_zone("Europe/Berlin"):
        yield


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "home.ics").touch()
    return path


@pytest.fixture
def home(file):
    return f"[calendars.home]\npath = '{file}'\n"


@pytest.fixture
def tools(store, home):
    with opened(store.direct + home) as tools:
        yield tools


def event_in(received):
    message = message_from_bytes(received.raw, policy=default)
    [part] = [each for each in message.walk() if each.get_content_type() == "text/calendar"]
    parsed = icalendar.Calendar.from_ical(part.get_content())
    assert part.get_param("method") == parsed["METHOD"]
    return str(parsed["METHOD"]), parsed.walk("VEVENT")[0]


def taken(smtp):
    """Each recipient's method and SEQUENCE, since the last look."""
    mails, smtp.received[:] = list(smtp.received), []
    return sorted(
        (address, event_in(each)[0], event_in(each)[1]["SEQUENCE"])
        for each in mails
        for address in each.recipients
    )


def create(tools, attendees=(BO, CY), **fields):
    return tools.manage_event(**NEW | fields, attendees=list(attendees))


def update(tools, made, **fields):
    return tools.manage_event(**{"action": "update", "invite": True} | fields, id=made["id"])


def approve(tools, result):
    outbox = open_outbox(tools.room)
    return outbox.approve(result["operation"], outbox.get(result["operation"]).digest)


def test_the_event_and_its_mail_are_one_review_and_nothing_private_leaves(store, smtp, home, file):
    private = "COMMENT:secret a", "X-NOTE:secret b", "CATEGORIES:secret c"
    alarm = "BEGIN:VALARM\r\nACTION:DISPLAY\r\nDESCRIPTION:secret d\r\nTRIGGER:-PT5M\r\nEND:VALARM"
    people = [f"ATTENDEE;X-NOTE=secret:mailto:{each}" for each in (BO, BO.upper(), store.email)]
    lines = "SUMMARY:Größe", "DESCRIPTION:Agenda", "DTSTART;TZID=America/New_York:20400319T090000"
    file.write_text(planted := calendar(event(*lines, *private, *people, alarm)))
    with opened(store.config + home) as tools:
        staged = update(tools, {"id": "a"}, start="2040-03-20T09:00")
        assert update(tools, {"id": "a"}, start="2040-03-20T09:00")["repeated"]
        assert (staged["status"], smtp.received) == ("awaiting_review", [])
        assert file.read_bytes().decode() == planted
        outbox = open_outbox(tools.room)
        review = review_of(outbox.get(staged["operation"]), outbox.account_name)
        assert "Never written to before" in review_text(review)
        assert approve(tools, staged).state == "sent"
    [mail] = smtp.received
    message = message_from_bytes(mail.raw, policy=default)
    text, part = (each.get_content() for each in message.iter_parts())
    assert [each.lower() for each in mail.recipients] == [BO]
    assert "Tue 20 Mar 2040, 14:00 (CET, UTC+01:00)" in text
    assert "Agenda" in text
    assert "TZID:America/New_York" in part
    assert "secret" not in text + part
    assert "SCHEDULE-AGENT" not in part
    assert all(line in review.payloads[1].lines for line in part.replace("\r\n ", "").split("\r\n"))
    assert file.read_text().count("secret") == 7
    assert [copy[:2] for copy in store.contents()] == [("Sent", "Updated invitation: Größe")]


def test_only_those_to_whom_something_is_new_are_mailed(tools, smtp):
    made = create(tools)
    assert create(tools)["id"] == made["id"]
    assert taken(smtp) == [(BO, "REQUEST", 0), (CY, "REQUEST", 0)]
    assert "Nothing is new" in update(tools, made)["note"]
    update(tools, made, reminders=["10"])
    assert taken(smtp) == []
    update(tools, made, attendees=[BO, DI])
    assert taken(smtp) == [(CY, "CANCEL", 1), (DI, "REQUEST", 0)]
    update(tools, made, attendees=[BO, CY])
    assert taken(smtp) == [(CY, "REQUEST", 2), (DI, "CANCEL", 2)]
    for sequence, hour in enumerate(("11", "12", "11"), start=3):
        for _ in range(2):
            update(tools, made, start=f"2040-03-19T{hour}:00")
        assert taken(smtp) == [(BO, "REQUEST", sequence), (CY, "REQUEST", sequence)]
    update(tools, made, location="Annex", invite=False)
    assert taken(smtp) == []
    update(tools, made)
    assert taken(smtp) == [(BO, "REQUEST", 5), (CY, "REQUEST", 5)]
    for _ in range(2):
        update(tools, made, action="delete")
    assert taken(smtp) == [(BO, "CANCEL", 6), (CY, "CANCEL", 6)]


def test_what_was_changed_without_invite_can_be_mailed_afterwards(tools, store, smtp, file):
    people = f"ORGANIZER:mailto:{store.email}", f"ATTENDEE:mailto:{DI}"
    file.write_text(calendar(event("DTSTART:20400319T090000Z", *people)))
    for invite in (False, True, True):
        update(tools, {"id": "a"}, start="2040-03-20T10:00", invite=invite)
    assert taken(smtp) == [(DI, "REQUEST", 1)]
    made = create(tools)
    taken(smtp)
    for change, removed in (({"attendees": [BO]}, CY), ({"clear": ["attendees"]}, BO)):
        update(tools, made, **change, invite=False)
        update(tools, made)
        assert taken(smtp) == [(removed, "CANCEL", 1)]
    assert "undo this" in update(tools, {"id": "a"}, action="delete", invite=False)["note"]
    tools.undo()
    update(tools, {"id": "a"}, action="delete")
    assert [each[:2] for each in taken(smtp)] == [(DI, "CANCEL")]


def test_a_guest_of_one_occurrence_learns_nothing_of_the_series(tools, smtp):
    made = create(tools, [BO], **WEEKLY)
    taken(smtp)
    update(tools, made, recurrence_id="2040-03-26T10:00", attendees=[DI])
    assert {m.recipients: (event_in(m)[0], "RRULE" in event_in(m)[1]) for m in smtp.received} == {
        (BO,): ("CANCEL", False),
        (DI,): ("REQUEST", False),
    }


def times_in(text):
    found = [
        each
        for record in split_calendar(text).records
        for series in [Series(record.text)]
        if not (series.master and series.master.status == "cancelled")
        for each in series.between(EARLIEST, LATEST).occurrences
    ]
    return sorted((o.span, o.entry.title) for o in found if o.entry.status != "cancelled")


def test_cyrus_follows_every_change_and_undo_as_an_attendees_server(
    tools, store, smtp, file, cyrus
):
    site = SieveSite(cyrus)
    if site.mailbox.user == store.email:  # the two servers number their users alike
        site = SieveSite(cyrus)
    site.upload("imip", 'require "vnd.cyrus.imip";\r\nprocessimip;\r\n')
    guest = site.mailbox
    assert not guest.stored(guest.calendar)

    def is_followed(mails=1):
        assert len(smtp.received) == mails
        site.arrive(*(each.raw for each in smtp.received))
        smtp.received.clear()
        assert times_in(guest.stored(guest.calendar)) == times_in(file.read_text())

    made = create(tools, [guest.user], **WEEKLY)
    is_followed()
    assert len(times_in(guest.stored(guest.calendar))) == 4
    second, third = "2040-03-26T10:00", "2040-04-02T10:00"
    for mails, change in (
        (1, {"start": "2040-03-19T14:00"}),
        (1, {"title": "Renamed"}),
        (1, {"recurrence_id": second, "start": "2040-03-27T09:00"}),
        (1, {"recurrence_id": third, "action": "delete"}),
        (1, {"recurrence_id": third, "action": "delete", "and_later": True}),
        (2, {"recurrence_id": third, "start": "2040-04-03T16:00", "and_later": True}),
        (1, {"status": "cancelled"}),
        (1, {"action": "delete"}),
    ):
        assert update(tools, made, **change)["status"] == "sent"
        is_followed(mails)
        assert tools.undo()["status"] == "sent"
        is_followed(mails)
    tools.undo(operation=made["operation"])
    is_followed()
    assert times_in(file.read_text()) == []


def test_a_server_that_schedules_is_left_to_it(store, smtp):
    with SmtpServer("none", auth=False) as relay, Cyrus(smtp_port=relay.port) as server:
        with opened(store.direct + server.new_user().section()) as tools:
            made = create(tools, ["far@example.net"])
            assert "server mails the attendees itself" in made["note"]
            assert (smtp.received, [m.recipients for m in relay.received]) == (
                [],
                [("far@example.net",)],
            )
        # It does nothing for an organizer that it does not know.
        other = next(each for each in iter(server.new_user, None) if each.user != store.email)
        with opened(store.direct + other.section(email=store.email)) as tools:
            create(tools, ["far@example.net"])
        assert (len(smtp.received), len(relay.received)) == (1, 1)


def test_radicale_gets_the_event_and_a_review_guards_the_undo(store, smtp, radicale):
    user = radicale.new_user()
    user.make("home")
    with opened(store.config + user.section()) as tools:
        made = create(tools, [BO])
        assert any("Replies go to the organizer" in each for each in made["warnings"])
        approve(tools, made)
        assert event_in(smtp.received[0])[1]["ORGANIZER"].params["SENT-BY"].endswith(store.email)
        assert taken(smtp) == [(BO, "REQUEST", 0)]
        assert "SCHEDULE-AGENT=CLIENT" in user.stored("home").replace("\r\n ", "")
        undo = tools.undo()
        assert tools.undo(operation=made["operation"])["operation"] == undo["operation"]
        assert (undo["status"], smtp.received) == ("awaiting_review", [])
        approve(tools, undo)
    assert (taken(smtp), user.stored("home")) == ([(BO, "CANCEL", 1)], "")


def test_a_file_that_a_server_schedules_is_left_to_it(tools, store, smtp, file):
    people = [f"ORGANIZER:mailto:{store.email}", f"ATTENDEE;SCHEDULE-STATUS=1.1:mailto:{BO}"]
    people.append(f"ATTENDEE;SCHEDULE-STATUS=5.1:mailto:{CY}")
    file.write_text(calendar(event("DTSTART:20400319T090000Z", *people)))
    update(tools, {"id": "a"}, title="New")
    assert smtp.received == []
    assert "SCHEDULE-AGENT" not in file.read_text()
    [item] = tools.list_events(id="a")["items"]
    assert [each["address"] for each in item["attendees"] if "not_reached" in each] == [CY]


def test_an_address_that_needs_smtputf8_holds_up_no_other(tools, smtp):
    smtp.without = {"SMTPUTF8"}
    assert create(tools, ["zoë@example.org", BO])["status"] == "failed"
    assert taken(smtp) == [(BO, "REQUEST", 0)]


@pytest.mark.parametrize("section", ["", "mails_attendees = false\n"])
def test_direct_sending_is_obeyed_unless_a_review_is_asked_for(store, smtp, home, section):
    with opened(store.direct + home + section) as tools:
        assert create(tools, review=True)["status"] == "awaiting_review"
        assert create(tools)["status"] == "sent"
    with opened(store.config + home + section) as tools:
        assert approve(tools, create(tools, title="Other")).state == "sent"
    assert len(smtp.received) == 2


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (f"allowed_recipients = ['{BO}']", "allowed_recipients"),
        ("send = 'off'", "send"),
        ("max_sends_per_hour = 1", "max_sends_per_hour"),
    ],
)
def test_what_may_not_be_mailed_changes_nothing(store, smtp, home, file, setting, cause):
    with opened(f"{store.config}{setting}\n{home}mails_attendees = false\n") as tools:
        if "hour" in setting:
            approve(tools, tools.send_mail(to=BO, subject="Hello", body="Hi."))
            smtp.received.clear()
        with pytest.raises(Refused, match=cause):
            create(tools)
    assert (smtp.received, file.read_text()) == ([], "")


def test_only_the_organizer_invites(tools, store, smtp, file):
    people = f"ORGANIZER:mailto:{BO}", f"ATTENDEE:mailto:{CY}", f"ATTENDEE:mailto:{store.email}"
    file.write_text(calendar(event("DTSTART:20400319T090000Z", *people)))
    for change in ({}, {"title": "Mine"}, {"action": "delete"}):
        with pytest.raises(Refused, match="Only its organizer"):
            update(tools, {"id": "a"}, **change)
    with pytest.raises(Refused, match="somebody to mail"):
        create(tools, [store.email])
    assert smtp.received == []


def test_no_mail_leaves_for_a_change_that_cannot_be_made(store, smtp, home, file):
    with opened(store.config + home) as tools:
        approve(tools, made := create(tools))
        staged = update(tools, made, title="Ours")
        file.write_text(file.read_text().replace("Plan", "Theirs"))
        assert approve(tools, staged).state == "failed"
    assert len(smtp.received) == 1


def test_mail_that_failed_is_tried_again_and_goes_once(tools, smtp):
    smtp.data_reply = "451 4.3.0 Later"
    made = create(tools)
    assert (made["status"], made["changed"]) == ("failed", 1)
    assert open_outbox(tools.room).get(made["operation"]).label(1) == f"The mail to {BO} and 1 more"
    smtp.data_reply, smtp.refuse = "250 OK", {CY: "550 No"}
    assert create(tools)["id"] == made["id"]
    assert taken(smtp) == [(BO, "REQUEST", 0)]
    smtp.data_reply, smtp.refuse = "451 4.3.0 Later", {}
    failed = update(tools, made)
    smtp.data_reply = "250 OK"
    update(tools, made, reminders=["5"])
    assert taken(smtp) == [(CY, "REQUEST", 0)]
    assert open_outbox(tools.room).get(failed["operation"]).state == "cancelled"


def test_undoing_what_never_left_mails_nobody(tools, smtp, file):
    smtp.data_reply = "451 4.3.0 Later"
    create(tools)
    smtp.data_reply = "250 OK"
    assert tools.undo()["changed"] == 1
    assert (smtp.received, open_outbox(tools.room).waiting()) == ([], [])
    assert "VEVENT" not in file.read_text()


def test_killed_at_any_write_the_same_call_makes_one_event_and_at_most_one_mail(
    store, smtp, home, file
):
    write_config(store.direct + home)
    with opened() as tools:
        for fatal in count(1):
            arguments = NEW | {"title": f"Plan {fatal}.", "attendees": [BO]}
            doomed = Forked(fatal, "call", "manage_event", json.dumps(arguments), script=MORTAL)
            if doomed.wait() != -signal.SIGKILL:
                break
            again = tools.manage_event(**arguments)
            assert again["status"] in ("sent", "unknown")
            assert taken(smtp) == [(BO, "REQUEST", 0)]
            assert file.read_text().count(f"Plan {fatal}.") == 1
            if again["status"] == "unknown":
                break  # what follows is the filing that all mail shares
    assert fatal > 5


def test_an_event_whose_mail_is_discarded_is_still_the_latest_change(tools, smtp, file):
    tools.manage_folder(action="create", name="Flat")
    smtp.drop_reply = True
    made = create(tools, [BO])
    assert made["status"] == "unknown"
    smtp.drop_reply = False
    open_outbox(tools.room).discard(made["operation"])
    assert tools.undo()["undone"] == made["operation"]
    assert "Plan" not in file.read_text()
    assert taken(smtp) == [(BO, "CANCEL", 1), (BO, "REQUEST", 0)]
    assert "Flat" in tools.undo()["summary"]


def answers(tools, made, **more):
    [item] = tools.list_events(id=made["id"], **more)["items"]
    return [each["answer"] for each in item["attendees"]]


def reply(tools, made, attendee, answer, *lines, sequence=0, minute=0, **headers):
    [item] = tools.list_events(id=made["id"])["items"]
    text = event(
        f"SEQUENCE:{sequence}",
        f"DTSTAMP:20400101T10{minute:02}00Z",
        f"ORGANIZER:mailto:{item['organizer']}",
        f"ATTENDEE;PARTSTAT={answer}:mailto:{attendee}",
        *lines,
        uid=item["uid"],
    )
    headers = {"sender": attendee, "date": datetime.now(UTC)} | headers
    return invitation(f"{answer}{minute}{attendee[:2]}", text, "REPLY", **headers)


def test_the_latest_reply_of_the_attendee_themselves_shows_on_the_event(store, smtp, home):
    with opened(store.direct + "hidden_folders = ['Junk']\n" + home) as tools:
        made = create(tools, [BO, CY, DI], **WEEKLY)
        second = "2040-03-26T10:00"
        store.deliver(
            "INBOX",
            reply(tools, made, BO, "ACCEPTED", minute=2),
            reply(tools, made, BO, "DECLINED", minute=1),
            reply(tools, made, BO, "DECLINED", "RECURRENCE-ID:20400326T080000Z", minute=3),
            reply(tools, made, CY, "ACCEPTED", sender=BO),
            reply(tools, made, CY, "TENTATIVE", sequence=7),
        )
        store.deliver("Junk", reply(tools, made, DI, "ACCEPTED"))
        tools.sync_mail()
        assert answers(tools, made) == ["accepted", "needs-action", "needs-action"]
        assert answers(tools, made, recurrence_id=second)[0] == "declined"

        update(tools, made, recurrence_id="2040-04-02T10:00", action="delete")
        update(tools, made, title="Renamed")
        assert answers(tools, made)[0] == "accepted"
        assert event_in(smtp.received[-1])[1]["ATTENDEE"][0].params["PARTSTAT"] == "ACCEPTED"
        update(tools, made, recurrence_id=second, start="2040-03-27T10:00")
        assert answers(tools, made, recurrence_id=second)[0] == "needs-action"

        update(tools, made, start="2040-03-19T15:00")
        store.deliver("INBOX", reply(tools, made, CY, "DECLINED", sequence=2, minute=4))
        tools.sync_mail()
        assert answers(tools, made) == ["needs-action", "declined", "needs-action"]


def test_replies_to_what_cyrus_mails_count_for_that_revision_alone(store):
    with SmtpServer("none", auth=False) as relay, Cyrus(smtp_port=relay.port) as server:
        user, far = server.new_user(), "far@example.net"
        people = f"ORGANIZER:mailto:{user.user}", f"ATTENDEE;PARTSTAT=NEEDS-ACTION:mailto:{far}"
        times = "DTSTAMP:20260101T000000Z", "DTSTART:20400319T090000Z", "DURATION:PT1H"
        with opened(store.direct + user.section()) as tools:
            ours = create(tools, [far])
            user.request("PUT", f"{user.calendar}a.ics", calendar(event(*times, *people)))
            assert taken(relay) == [(far, "REQUEST", 1)] * 2
            for minute, made in enumerate((ours, {"id": "a"})):
                accepted = reply(tools, made, far, "ACCEPTED", sequence=1, minute=minute)
                store.deliver("INBOX", accepted)
                tools.sync_mail()
                assert answers(tools, made) == ["accepted"]
                update(tools, made, start="2040-03-20T10:00")
                assert answers(tools, made) == ["needs-action"]
                assert taken(relay) == [(far, "REQUEST", 2)]
            create(tools, [far], title="Undone")
            tools.undo()
            assert taken(relay) == [(far, "CANCEL", 1), (far, "REQUEST", 1)]


def test_a_meeting_that_they_declined_by_mail_is_none_with_that_person(tools, store):
    days = [datetime.now(UTC).date() + timedelta(each) for each in (10, 17)]
    series = create(tools, start=str(days[0]), **WEEKLY)
    once = create(tools, start=str(days[0]), title="Once")
    first = f"RECURRENCE-ID;VALUE=DATE:{days[0]:%Y%m%d}"
    late_clock = datetime.now(UTC) - timedelta(30)
    store.deliver(
        "INBOX",
        reply(tools, series, BO, "DECLINED", first),
        reply(tools, once, BO, "DECLINED", minute=1, date=late_clock),
    )
    tools.sync_mail()

    def meetings(who):
        return sorted((m["title"], m["start"]) for m in tools.get_person(who=who)["meetings"])

    assert meetings(BO) == [("Plan", str(days[1]))]
    assert meetings(CY) == [("Once", str(days[0])), ("Plan", str(days[0]))]
