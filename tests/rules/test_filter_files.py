"""Thunderbird's filters and saved searches, read from a profile."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postroom.config.settings import find_places
from postroom.formats.rules.conditions import read_condition
from postroom.formats.rules.filters.file import Filters
from postroom.model.errors import Unsupported
from postroom.model.query import Compared, How
from postroom.model.rules import Actions, PlainVocabulary, Rule
from postroom.sources.thunderbird.addon.link import ADDON_IDS, new_pairing, save_pairing
from tests.support.environment import SAMPLES, needs_samples
from tests.support.mail import mail
from tests.support.room import Refused, opened
from tests.support.thunderbird_files import ProfileFiles

DIALECT = Filters(PlainVocabulary("a"))
WORK = "imap://ada@imap.example.org"
FILTERS = f"""version="9"
logging="no"
name="Grüße"
enabled="no"
type="80"
action="Copy to folder"
actionValue="mailbox://nobody@Local%20Folders/Keep"
action="AddTag"
actionValue="$label2"
action="Ignore thread"
condition="OR (to or cc,is,bo@example.org) OR (status,isn't,read)"
name="Broken"
enabled="yes"
what is this
condition="AND (subject,contains,x)"
name="Clinic letters"
enabled="yes"
type="17"
action="Move to folder"
actionValue="{WORK}/Clinic"
condition="AND (subject,begins with,Dr)"
"""


@pytest.fixture
def files(tmp_path):
    files = ProfileFiles(tmp_path / "profile")
    (files.path / "ImapMail/work/msgFilterRules.dat").write_text(FILTERS, "utf-8")
    return files


@needs_samples
def test_the_samples_read_right_and_survive_edits():
    expected = json.loads((SAMPLES / "thunderbird/expected.json").read_text("utf-8"))
    samples = {name: each["rules"] for name, each in expected.items() if "rules" in each}
    assert samples
    for name, wanted in samples.items():
        text = (SAMPLES / "thunderbird" / name).read_text("utf-8")
        rules = DIALECT.read(text)
        for index, (rule, truth) in enumerate(zip(rules, wanted, strict=True)):
            joint = " AND " if truth["match"] == "all" else " OR "
            wording = joint.join(" ".join(term).strip() for term in truth["terms"])
            assert (rule.name, rule.enabled) == (truth["name"], truth["enabled"])
            assert rule.wording.lower() == wording.lower()
            moves = [a["value"] for a in truth["actions"] if a["action"] == "Move to folder"]
            assert moves == ([rule.actions.move_to.folder] if rule.actions.move_to else [])
            assert DIALECT.put(text, index, rule) == text


@needs_samples
def test_the_fixture_profile():
    with opened(mail=[SAMPLES.parent / "thunderbird/profile"]) as tools:
        [rule] = tools.list_rules()["items"]
        assert rule["query"] == 'subject:"receipt (paid)" from:example.org*'
        assert (rule["move_to"], rule["add_tags"]) == ("Projects", ["Important"])
        hits = tools.search_mail(query="saved:invoices")["items"]
        assert sorted(hit["subject"] for hit in hits) == ["Invoice 42", "Re: Invoice 42"]
        assert [len(hit["also_in"]) for hit in hits] == [1, 1]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
def test_one_bad_filter_hides_no_other(files, encoding, newline):
    path = files.path / "ImapMail/work/msgFilterRules.dat"
    path.write_text(FILTERS.rstrip(), encoding, newline=newline)
    with opened(mail=[files.path]) as tools:
        first, broken, last = tools.list_rules(account="work")["items"]
        with pytest.raises(Refused, match="add-ons"):
            tools.manage_rule(action="delete", name="Broken")
    assert first == {
        "account": "work",
        "name": "Grüße",
        "position": 1,
        "disabled": True,
        "query": "to:bo@example.org OR cc:bo@example.org OR is:unread",
        "copy_to": ["Local Folders:Keep"],
        "add_tags": ["Work"],
        "other_actions": ["Ignore thread"],
        "runs_on": ["manual runs", "sent mail"],
    }
    assert "cannot be read" in broken["problem"]
    assert (last["condition"], last["move_to"]) == ("subject begins with Dr", "Clinic")


def test_the_error_names_the_missing_experiment(files):
    (files.path / "extensions").mkdir()
    (files.path / "extensions" / f"{ADDON_IDS['postroom']}.xpi").touch()
    save_pairing(files.path, find_places().state_dir, new_pairing(files.path))
    with opened(mail=[files.path]) as tools:
        with pytest.raises(Refused, match=r"unsupported.*Experiment"):
            tools.manage_rule(action="delete", name="Broken")
        with pytest.raises(Refused, match=r"unsupported.*Experiment"):
            tools.manage_folder(action="save_search", name="S", query="*", in_thunderbird=True)
        assert "failed" not in tools.sync_mail()


def save_searches(files, **searches):
    blocks = [
        f"uri={WORK}/{name}\nscope={'|'.join(f'{WORK}/{f}' for f in scope)}\nterms={terms}\n"
        for name, (scope, terms) in searches.items()
    ]
    (files.path / "virtualFolders.dat").write_text("version=1\n" + "".join(blocks))


def test_saved_searches_compare_letters_or_say_why_they_cannot(files):
    inbox = files.imap()
    inbox.add(mail("Prepaid", x_spam="yes"))
    inbox.add(mail("Paid", to="Bo <bo@example.org>"))
    inbox.add(mail("Unpaid"), flags=0, store=False)
    files.imap("Other").add(mail("Paid elsewhere"))
    save_searches(
        files,
        Paid=(["INBOX"], "AND (subject,contains,paid) AND (to,isn't,bo)"),
        Spam=(["INBOX"], 'AND ("x-spam",is,YES)'),
        Text=(["INBOX"], "AND (body,doesn't contain,zebra)"),
        Known=(["INBOX"], "AND (from,is in ab,jsaddrbook://abook.sqlite)"),
    )
    with opened(mail=[files.path]) as tools:
        assert tools.subjects("saved:paid") == ["Unpaid", "Prepaid"]
        assert tools.subjects("-saved:paid") == ["Paid elsewhere", "Paid"]
        assert "Prepaid" in tools.subjects("saved:spam")
        by_text = tools.search_mail(query="saved:text")
        assert by_text["total"] == 2
        assert "1 message is left out" in by_text["incomplete"]
        with pytest.raises(Refused, match="from is in ab"):
            tools.search_mail(query="saved:known")


def test_nothing_names_a_hidden_folder(files):
    files.imap().add(mail("Open"))
    files.imap("Clinic").add(mail("Results"))
    save_searches(files, Both=(["INBOX", "Clinic"], "ALL"), Doctor=(["Clinic"], "ALL"))
    config = f'[accounts.tb]\npath = {json.dumps(str(files.path))}\nhidden_folders = ["Clinic"]'
    with opened(config) as tools:
        shown = json.dumps([tools.list_rules(), tools.list_accounts()])
        assert tools.subjects("saved:both") == ["Open"]
    assert '"name": "#3", "position": 3, "hidden": true' in shown
    assert "Clinic" not in shown
    assert "Doctor" not in shown


@settings(max_examples=150)
@given(st.text('a ,()"\\\n=OR', min_size=1, max_size=12))
def test_text_stays_text(text):
    rule = Rule(text, Compared("subject", How.CONTAINS, text), Actions(add_tags=(text,)))
    if "\\" in text or "\n" in text:
        with pytest.raises(Unsupported):
            DIALECT.put("", 0, rule)
    else:
        [read] = DIALECT.read(DIALECT.put("", 0, rule))
        assert read[:3] == rule[:3]


def filter_with(condition):
    escaped = condition.replace('"', '\\"')
    return f'name="F"\nenabled="yes"\ntype="17"\naction="Mark read"\ncondition="{escaped}"\n'


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ("AND (has attachment status,is,true)", "has:attachment"),
        ("AND (has attachment status,isn't,true)", "-has:attachment"),
        ('AND ("Content-Type",contains,multipart/mixed)', "has:attachment"),
        ('AND ("X-Spam-Flag",doesn\'t contain,YES)', "-header:x-spam-flag=YES"),
        ('OR ("x-a",begins with,) OR ("x-b",is empty,)', "header:x-a OR -header:x-b"),
        ('AND ("x-a",ends with,z)', None),
        ('AND ("x-a",isn\'t empty,)', None),
        ('AND ("keywords",contains,work)', None),
    ],
)
def test_attachment_and_header_terms_are_listed(files, condition, query):
    (files.path / "ImapMail/work/msgFilterRules.dat").write_text(filter_with(condition))
    with opened(mail=[files.path]) as tools:
        [rule] = tools.list_rules()["items"]
    assert (rule.get("query"), "condition" in rule) == (query, not query)


@pytest.mark.parametrize(
    "query", ["header:Keywords=a", "header:X-Mozilla-Status", "header:Cc", "-header:Message-ID"]
)
def test_a_header_that_thunderbird_would_not_test_is_refused(query):
    with pytest.raises(Unsupported, match="header:"):
        DIALECT.put("", 0, Rule("F", read_condition(query), Actions(read=True)))


def test_a_header_within_the_name_of_an_earlier_one_is_a_conflict():
    names = ["x-a", "x-a-b", "x-a", "x-b-c", "x-b", "in-reply-to", "reply-to"]
    rules = DIALECT.read("".join(filter_with(f'AND ("{name}",contains,1)') for name in names))
    assert [name for name, rule in zip(names, rules, strict=True) if rule.conflict] == ["x-b"]
