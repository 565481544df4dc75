"""Out-of-office replies in the owner's own Sieve script, and under their policy."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from postroom.changes.record_engine import RecordEngine
from postroom.features.outbox import open_outbox
from postroom.outbox.review import review_of
from tests.support.room import Refused, opened
from tests.support.sieve_site import SieveSite

END = (datetime.now(UTC) + timedelta(days=9)).date().isoformat()
AWAY = {"action": "away", "reply_text": "Back soon.", "away_until": END}
HEAD = 'require ["fileinto", "vacation", "date", "relational", "variables", "reject"];\r\n'
SPAM = '# rule:[Spam]\r\nif header :contains "subject" "pills" { fileinto "INBOX.Junk"; stop; }\r\n'
WORK = '# rule:[Work]\r\nif header :contains "subject" "work" { fileinto "INBOX.Work"; stop; }\r\n'
HOLIDAY = """# rule:[Holiday]
if allof (currentdate :zone "+0100" :value "ge" "date" "2020-07-01",
          currentdate :zone "+0100" :value "le" "date" "2020-07-14")
{ vacation :days 3 :from "desk@example.org" :subject "Gone" "See you."; }
""".replace("\n", "\r\n")
ROUNDCUBE = """# rule:[Out of Office]
if %s
{
\tvacation :days 1 :subject "Gone" :from "=?UTF-8?B?SsO2cmc=?= <jorg@example.org>" text:
See you.
.
;
%s}
""".replace("\n", "\r\n")
SOGO = """if allof ( not exists ["list-id"], not header :matches "To" "Multiple recipients of*",
currentdate :value "ge" "date" "2020-07-01" ) { vacation :days 7 :addresses ["a@example.org"] text:
See you.
.
;
}
redirect "desk@example.org";
keep;
""".replace("\n", "\r\n")
FORWARD = 'redirect "desk@example.org";'


@pytest.fixture
def site(pigeonhole):
    site = SieveSite(pigeonhole)
    site.make_folders("Work")
    return site


def approve(tools, staged):
    outbox = open_outbox(tools.room)
    [item] = outbox.waiting()
    assert (item.id, staged["status"]) == (staged["operation"], "awaiting_review")
    outbox.approve(item.id, item.digest)


def names(tools):
    return [each["name"] for each in tools.list_rules()["items"] if not each.get("disabled")]


def test_it_goes_after_the_spam_rule_and_disables_an_earlier_reply(site):
    script = HEAD + SPAM + WORK + HOLIDAY
    site.upload("own", script)
    with site.opened('send = "direct"\nallow_delete = false') as tools:
        holiday = tools.list_rules()["items"][2]
        assert (holiday["reply_subject"], holiday["reply_text"]) == ("Gone", "See you.")
        last = datetime.fromisoformat(holiday["away_until"])
        assert last == datetime(2020, 7, 14, 22, 59, 59, tzinfo=UTC)

        staged = tools.manage_rule(**AWAY)
        assert "disables the earlier automatic reply, rule 'Holiday'" in staged["note"]
        assert tools.manage_rule(**AWAY)["operation"] == staged["operation"]
        approve(tools, staged)
        assert names(tools) == ["Spam", "Out of office", "Work"]

        approve(tools, tools.undo(operation=staged["operation"]))
    assert site.scripts()[0] == {"own": script}


def test_a_new_text_alone_is_reviewed_and_ending_it_is_not(site):
    with site.opened() as tools:
        approve(tools, tools.manage_rule(**AWAY))
        approve(tools, tools.manage_rule(action="away", reply_text="Back later."))
        [rule] = tools.list_rules()["items"]
        assert (rule["reply_text"], rule["away_until"][:19]) == ("Back later.", f"{END}T23:59:59")

        assert "status" not in tools.manage_rule(action="disable", name="Out of office")
        approve(tools, tools.manage_rule(action="enable", name="Out of office"))
        with pytest.raises(Refused, match="allow_forwarding_rules"):
            tools.manage_rule(action="update", name="#1", forward_to="eve@example.net")
        assert "status" not in tools.manage_rule(action="delete", name="Out of office")


def test_its_dates_outlast_setting_it_again_and_the_same_query(site):
    with site.opened() as tools:
        asked = AWAY | {"away_until": f"{END}T14:30", "query": "*"}
        approve(tools, tools.manage_rule(**asked))
        [rule] = tools.list_rules()["items"]
        assert rule["away_until"].startswith(f"{END}T14:30:00")
        tools.manage_rule(action="disable", name="#1")
        approve(tools, tools.manage_rule(**asked))
        tools.manage_rule(action="update", name="#1", query=rule["query"])
        assert tools.list_rules()["items"] == [rule]


@pytest.mark.parametrize(
    ("script", "active", "sender"),
    [
        (ROUNDCUBE % ("true", ""), ["Out of Office"], "From: Jörg <jorg@example.org>\n"),
        (ROUNDCUBE % ("false # true", FORWARD), ["Automatic reply"], ""),
        (SOGO, ["Out of office", "#3", "#4"], ""),
    ],
)
def test_it_takes_the_place_of_a_webmails_reply_and_undo_restores_that(
    site, script, active, sender
):
    site.upload("own", HEAD + script)
    with site.opened() as tools:
        staged, outbox = tools.manage_rule(**AWAY, reply_subject="Away"), open_outbox(tools.room)
        [shown] = review_of(outbox.get(staged["operation"]), outbox.account_name).payloads
        assert shown.body == f"{sender}Subject: Away\n\nBack soon."
        assert shown.changes[1:] == ("It answers mail that is not marked as spam.",)
        assert shown.account == "the Sieve script of work"
        approve(tools, staged)
        assert names(tools) == active
        if "status" in (undone := tools.undo(operation=staged["operation"])):
            approve(tools, undone)
    assert site.scripts()[0] == {"own": HEAD + script}


@pytest.mark.parametrize(
    ("script", "arguments"),
    [
        (f'if size :over 9M {{ vacation "Gone"; }} else {{ {FORWARD} }}', AWAY),
        (ROUNDCUBE % ("false # true", FORWARD), {"action": "enable"}),
        (f'if size :over 9M {{ stop; }}\r\nvacation "Gone";\r\n{FORWARD}', {"action": "delete"}),
        ('if false { vacation "On ${1}"; }', {"action": "update", "query": "*", "enabled": True}),
        ('if allof (false, true) { vacation :mime "X: y\r\n\r\nGone"; }', {"action": "enable"}),
    ],
)
def test_forwarding_and_a_reply_that_is_not_plain_still_need_the_opt_in(site, script, arguments):
    site.upload("own", HEAD + script)
    with site.opened() as tools, pytest.raises(Refused, match="allow_forwarding_rules"):
        tools.manage_rule(**arguments, name=None if arguments is AWAY else "#1")


def test_it_stays_behind_a_hidden_rule_and_does_not_name_it(site):
    site.upload("own", HEAD + WORK)
    with site.opened('hidden_folders = ["Work"]') as tools:
        staged = tools.manage_rule(**AWAY)
        assert "gets no reply: #1" in staged["note"]
        approve(tools, staged)
        assert names(tools) == ["#1", "Out of office"]


@pytest.mark.parametrize(
    ("script", "settings", "arguments", "cause"),
    [
        ("", 'send = "off"', {}, 'send = "off"'),
        ("", 'allowed_recipients = ["example.org"]', {}, "answer anybody"),
        ("", "", {"reply_text": " "}, "needs reply_text"),
        ("", "", {"reply_text": "x" * 5001}, "5000 characters"),
        ("", "", {"reply_text": "Hello ${1}"}, "begins a variable"),
        ("", "", {"reply_subject": "Away\nBcc: eve@example.net"}, "control character"),
        ("", "", {"reply_subject": "=?utf-8?b?c2VjcmV0?="}, "may not hold"),
        ("", "", {"away_until": "2020-01-01"}, "in the past"),
        ("", "", {"away_from": "soon"}, "away_from is no date"),
        ("", "", {"away_from": f"{END}T15:00", "away_until": f"{END}T09:00"}, "not after"),
        ("", "", {"move_to": "Work"}, "takes no move_to"),
        (WORK, "", {"name": "Work"}, "not just an out-of-office"),
        ('vacation "On ${1}";', "", {}, "only once"),
        ('if size :over 9M { reject "Large"; }', "", {}, "only once"),
        ("if true { discard; stop; }", "", {}, "never be sent"),
    ],
)
def test_what_cannot_work_is_refused_by_its_cause(site, script, settings, arguments, cause):
    site.upload("own", HEAD + script)
    with site.opened(settings) as tools, pytest.raises(Refused, match=cause):
        tools.manage_rule(**AWAY | arguments)
    assert site.scripts()[0] == {"own": HEAD + script}


@pytest.mark.parametrize(
    ("address", "place"), [("ada@gmail.com", "Vacation responder"), ("ada@example.org", "webmail")]
)
def test_without_sieve_it_says_where_the_provider_has_the_setting(maildir, address, place):
    config = maildir.config.replace("ada@example.org", address)
    with opened(config) as tools, pytest.raises(Refused, match=f"has no Sieve.*{place}"):
        tools.manage_rule(action="away")


@pytest.mark.parametrize("is_discarded", [False, True])
def test_a_reply_that_was_set_just_before_a_crash_is_undone(site, monkeypatch, is_discarded):
    site.upload("own", HEAD + SPAM)
    with site.opened() as tools:
        staged = tools.manage_rule(**AWAY)
        with monkeypatch.context() as crashing, pytest.raises(SystemExit):
            crashing.setattr(RecordEngine, "_verify", lambda *_, **__: sys.exit())
            approve(tools, staged)
        assert "Back soon." in site.scripts()[0]["own"]
        if is_discarded:
            open_outbox(tools.room).discard(staged["operation"])

        assert tools.undo()["undone"] == staged["operation"]
        assert site.scripts()[0] == {"own": HEAD + SPAM}
        assert open_outbox(tools.room).waiting() == []
