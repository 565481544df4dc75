"""Filters, saved searches and refreshing in a running Thunderbird."""

import json
from datetime import UTC, datetime

import pytest

from postroom.app.desk import Desk
from tests.support.mail import mail
from tests.support.room import Refused, eventually, opened, served

_LIST = "const list = imap.getFilterList(null);"
_OWN_FILTER = """
const [name, condition, kind, value] = args, filter = list.createFilter(name);
list.parseCondition(filter, condition);
Object.assign(filter, { enabled: true, filterType: 17, filterDesc: "Mine" });
const action = filter.createAction();
action.type = Ci.nsMsgFilterAction[kind];
if (value) action[kind == "MoveToFolder" ? "targetFolderUri" : "strValue"] = value;
filter.appendAction(action);
list.insertFilterAt(list.filterCount, filter);
list.saveToDefaultFile();
"""


@pytest.fixture(autouse=True)
def no_filters_left(thunderbird):
    yield
    thunderbird.run(
        _LIST + "while (list.filterCount) list.removeFilterAt(0); list.saveToDefaultFile();"
    )


def folders(thunderbird, *names):
    with thunderbird.mailbox.client() as client:
        for name in names:
            client.create_folder(name)
            client.subscribe_folder(name)
    thunderbird.sync(*names, download=False)


def on_server(thunderbird, folder):
    """Flags by subject."""
    with thunderbird.mailbox.client() as client:
        client.select_folder(folder, readonly=True)
        found = client.fetch(client.search("UNDELETED"), ["ENVELOPE", "FLAGS"]).values()
    return {each[b"ENVELOPE"].subject.decode(): set(each[b"FLAGS"]) for each in found}


def own_filter(thunderbird, name, condition, kind, value=None):
    thunderbird.run(_LIST + _OWN_FILTER, name, condition, kind, value)


def filter_file(thunderbird):
    [path] = thunderbird.profile.glob("ImapMail/*/msgFilterRules.dat")
    return path.read_bytes()


def test_a_created_filter_files_new_mail_and_each_change_is_undone(thunderbird):
    folders(thunderbird, "Rechnungen ü")
    own_filter(thunderbird, 'Own "ü"', 'AND (subject,contains,"a\\"b) c")', "KillThread")
    thunderbird.mailbox.deliver("INBOX", mail("Old prebill", sender="a@shop.example.net"))
    thunderbird.sync("INBOX", download=False)
    states = [filter_file(thunderbird)]
    with served("", ("--mail", thunderbird.profile, "serve")) as tools:
        made = tools.manage_rule(
            action="create",
            name="Bills",
            query="from:a@shop.example.net subject:bill",
            move_to="Rechnungen ü",
            flagged=True,
            add_tags=["Work", "Zu prüfen"],
        )
        assert [hit["subject"] for hit in made["matches"]["sample"]] == ["Old prebill"]
        assert filter_file(thunderbird).startswith(states[0])
        assert tools.list_rules()["items"][1]["add_tags"] == ["Work", "Zu prüfen"]

        thunderbird.mailbox.deliver("INBOX", mail("New bill", sender="a@shop.example.net"))
        thunderbird.mailbox.deliver("INBOX", mail("Other bill", sender="aa@shop.example.net"))
        assert "Thunderbird did not" not in tools.sync_mail().get("incomplete", "")
        filed = eventually(lambda: on_server(thunderbird, "Rechnungen ü"))
        assert list(filed) == ["New bill"]
        assert {b"\\Flagged", b"$label2"} <= filed["New bill"]

        for change in (
            {"action": "update", "query": 'list:news OR subject:"x\\") OR (ALL"', "read": True},
            {"action": "reorder", "position": 1},
            {"action": "disable"},
            {"action": "delete"},
        ):
            states.append(filter_file(thunderbird))
            assert tools.manage_rule(name="bills", **change)["changed"] == 1
            assert filter_file(thunderbird) != states[-1]
        assert filter_file(thunderbird) == states[0]
        for state in reversed(states):
            assert tools.undo()["changed"] == 1
            assert filter_file(thunderbird) == state


def test_thunderbird_and_postroom_agree_on_what_a_condition_matches(thunderbird, tools):
    folders(thunderbird, "Agreeing")
    day = datetime(2025, 5, 10, 12, tzinfo=UTC)
    for raw in (
        mail("Re: Préavis (x)", sender="Ana <ana@mail.agree.org>", cc="Bo Lind <bo@agree.org>"),
        mail('say "hi" now', sender="dana@agree.org", to="bo@agree.org", date=day),
        mail("Large", "word " * 2000, sender="ana@disagree.org", list_id="<dev.agree.org>"),
    ):
        thunderbird.mailbox.deliver("Agreeing", raw)
    thunderbird.sync("Agreeing")
    searching = """
    const wrapper = load("resource:///modules/VirtualFolderWrapper.sys.mjs").VirtualFolderHelper
      .wrapVirtualFolder(folderAt(imap, "Agreed")), folder = wrapper.searchFolders[0];
    const session = Cc["@mozilla.org/messenger/searchSession;1"]
      .createInstance(Ci.nsIMsgSearchSession), hits = [];
    session.addScopeTerm(Ci.nsMsgSearchScope.offlineMail, folder);
    wrapper.searchTerms.forEach((term) => session.appendTerm(term));
    await new Promise((onSearchDone) => {
      session.registerListener({
        onNewSearch() {}, onSearchHit: (hit) => hits.push(hit.messageId), onSearchDone });
      session.search(null);
    });
    return hits.sort();
    """
    for query, count in {
        "from:agree.org": 2,
        "from:ana": 3,
        "from:ana@": 2,
        "-from:dana@agree.org": 2,
        'subject:"ÉAVIS (x)" OR subject:"\\"hi\\""': 2,
        "cc:ind": 1,
        "(to:bo@agree.org OR cc:bo@agree.org) is:unread": 2,
        "on:2025-05-10": 1,
        "-before:2025-05-11 older_than:1d": 2,
        "larger:5k body:ord": 1,
        "list:dev.agree.org": 1,
    }.items():
        saving = {"name": "Agreed", "query": f"in:Agreeing ({query})", "in_thunderbird": True}
        tools.manage_folder(action="save_search", **saving)
        ids = [hit["id"] for hit in tools.search_mail(query="saved:agreed")["items"]]
        ours = sorted(each["message_id"] for each in tools.read_mail(ids=ids)["items"])
        assert (query, len(ours), ours) == (query, count, thunderbird.run(searching))
    tools.manage_folder(action="delete_search", name="Agreed")


def test_saving_a_search_is_undone(thunderbird, tools):
    def exists():
        return thunderbird.run('return !!folderAt(imap, "Große Post");')

    saving = {"action": "save_search", "query": "larger:1M", "in_thunderbird": True}
    assert tools.manage_folder(name="Große Post", **saving)["id"] == "Große Post"
    assert exists()
    listed = tools.list_accounts()
    assert "Große Post" in [each["name"] for each in listed["saved_searches"]]
    assert "Gro" not in str(listed["items"])
    tools.manage_folder(action="delete_search", name="große post")
    assert not exists()
    tools.undo()
    assert tools.search_mail(query='saved:"Große Post" subject:nowhere')["total"] == 0
    tools.undo()
    assert not exists()
    assert not list(thunderbird.profile.glob("ImapMail/*/Gro*"))
    with pytest.raises(Refused, match="already a folder"):
        tools.manage_folder(name="Drafts", **saving)


def test_running_goes_through_the_journal_and_skips_by_name(thunderbird, tools):
    folders(thunderbird, "Unsorted", "Sorted")
    for subject in ("run one", "run two", "run onward", "stay"):
        thunderbird.mailbox.deliver("Unsorted", mail(subject))
    thunderbird.sync("Unsorted", download=False)
    own_filter(thunderbird, "Onward", "AND (subject,contains,onward)", "Forward", "b@example.org")
    own_filter(thunderbird, "Urgent", "AND (priority,is,Highest)", "MarkRead")
    tools.manage_rule(action="create", name="Seen", query="subject:one", read=True)
    tools.manage_rule(action="create", name="Sort", query="subject:run", move_to="Sorted")
    tools.manage_rule(action="create", name="Rest", query="*", flagged=True)

    ran = tools.manage_rule(action="run", folder="Unsorted")

    assert [each["name"] for each in ran["skipped"]] == ["Onward", "Urgent"]
    assert ran["changed"] == 4, ran
    moved = on_server(thunderbird, "Sorted")
    assert {subject: flags - {b"\\Recent", b"NonJunk"} for subject, flags in moved.items()} == {
        "run one": {b"\\Seen"},
        "run two": set(),
        "run onward": set(),
    }
    eventually(lambda: b"\\Flagged" in on_server(thunderbird, "Unsorted")["stay"])
    assert tools.undo()["changed"] == 4
    eventually(lambda: len(on_server(thunderbird, "Unsorted")) == 4)
    assert not on_server(thunderbird, "Sorted")


def test_forwarding_needs_the_setting_and_a_review(thunderbird, tools):
    making = {"name": "On", "query": "subject:zebra", "forward_to": "bo@example.org"}
    with pytest.raises(Refused, match="allow_forwarding_rules"):
        tools.manage_rule(action="create", **making)
    config = f'[accounts.tb]\npath = "{thunderbird.profile}"\nallow_forwarding_rules = true'
    with opened(config) as allowed:
        staged = allowed.manage_rule(action="create", **making)
        assert staged["status"] == "awaiting_review"
        assert allowed.list_rules()["total"] == 0
        desk = Desk(allowed.room)
        desk.approve(staged["operation"], desk.get(staged["operation"]).digest)
        assert allowed.list_rules()["items"][0]["forward_to"] == ["bo@example.org"]
        assert "status" not in allowed.manage_rule(action="disable", name="On")
        assert allowed.manage_rule(action="enable", name="On")["status"] == "awaiting_review"


def test_no_rule_files_into_the_outbox(thunderbird):
    path = json.dumps(str(thunderbird.profile))
    with opened(f'[accounts.tb]\npath = {path}\nmove_to_accounts = ["Local Folders"]') as tools:
        filing = {"move_to": "Unsent Messages", "to_account": "Local Folders"}
        with pytest.raises(Refused, match="Outbox"):
            tools.manage_rule(action="create", name="Out", query="*", **filing)


def test_sync_mail_has_thunderbird_check_its_folders(thunderbird, tools):
    folders(thunderbird, "Quiet")
    tools.sync_mail()
    thunderbird.mailbox.deliver("Quiet", mail("Slipped in"))
    assert "Slipped in" in [each["subject"] for each in tools.sync_mail()["items"]]
