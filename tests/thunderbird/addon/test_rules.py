"""Filters and saved searches in a running Thunderbird."""

import json
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.conformance import test_rules as conformance
from tests.support.mail import mail
from tests.support.room import Refused, eventually, opened, served
from tests.support.rule_sites import Site
from tests.support.thunderbird_store import ThunderbirdStore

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
_SERVER = "const server = MailServices.accounts.getAccount(args[0]).incomingServer;"
_TAGS = """
return [...folderAt(server, args[1]).messages].map(
  (each) => [each.subject, each.getStringProperty("keywords").split(" ")]);
"""
_RUN_FILTERS = """
await new Promise((onStopOperation) => MailServices.filters.applyFiltersToFolders(
  server.getFilterList(null), [folderAt(server, args[1])], null, { onStopOperation }));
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
    folder = thunderbird.run("return imap.localPath.path;")
    return Path(folder, "msgFilterRules.dat").read_bytes()


class ThunderbirdSite(Site):
    can_forward = True
    inexpressible = ("filename:report", "filename:report")

    def __init__(self, thunderbird):
        self.thunderbird = thunderbird
        self.config = f"[accounts.tb]\npath = {json.dumps(str(thunderbird.profile))}"

    def make_folders(self, *names):
        folders(self.thunderbird, *names)

    def put(self, folder, *messages):
        self.thunderbird.mailbox.deliver_all(folder, messages)
        self.thunderbird.sync(folder, download=False)

    def arrive(self, *messages):
        self.thunderbird.mailbox.deliver_all("INBOX", messages)

    def held(self, folder):
        letters = {"F": b"\\Flagged", "S": b"\\Seen"}
        return {
            subject: "".join(letter for letter, flag in letters.items() if flag in flags)
            for subject, flags in on_server(self.thunderbird, folder).items()
        }


@pytest.fixture
def site(thunderbird):
    return ThunderbirdSite(thunderbird)


class TestRules(conformance.TestRules):
    pass


def test_the_owners_filters_come_through_each_change_byte_for_byte(thunderbird):
    own_filter(thunderbird, 'Own "ü"', 'AND (subject,contains,"a\\"b) c")', "KillThread")
    states = [filter_file(thunderbird)]
    with served("", ("--mail", thunderbird.profile, "serve")) as tools:
        tags = ["Work", "Zu prüfen"]
        tools.manage_rule(action="create", name="Bills", query="subject:bill", add_tags=tags)
        assert filter_file(thunderbird).startswith(states[0])
        assert b'"$label2"' in filter_file(thunderbird)
        assert tools.list_rules()["items"][1]["add_tags"] == tags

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


def test_filters_on_attachments_and_headers_do_what_their_preview_says(dovecot, thunderbird):
    def samples():
        file = [("a.pdf", "application/pdf", b"%PDF")]
        return (
            mail("file", attachments=file, x_crew="=?utf-8?q?Bleu_=C3=A9t=C3=A9?="),
            mail("signed", attachments=file).replace(b"multipart/mixed", b"multipart/signed"),
            mail("red", x_crew="red", x_crew_size="3"),
            b"X-Crew:\r\n" + mail("empty"),
        )

    def tagged(folder):
        mails = thunderbird.run(_SERVER + _TAGS, store.key, folder)
        return {tag: {subject for subject, tags in mails if tag in tags} for tag in rules}

    rules = {
        "sized": ("header:x-crew-size=3", {"red"}),
        "files": ("has:attachment", {"file"}),
        "summer": ("header:x-crew=ÉTÉ", {"file"}),
        "crewed": ("header:x-crew -has:attachment", {"red"}),
        "alone": ("-header:x-crew", {"signed", "empty"}),
    }
    expected = {tag: subjects for tag, (_, subjects) in rules.items()}
    with closing(ThunderbirdStore(dovecot, thunderbird)) as store, opened(store.config) as tools:
        store.deliver("Old", *samples())
        for tag, (query, subjects) in rules.items():
            rule = {"action": "create", "name": tag, "query": query, "add_tags": [tag]}
            if tag == "summer":
                with pytest.raises(Refused, match="does not fetch the header x-crew "):
                    tools.manage_rule(**rule)
            made = tools.manage_rule(**rule, position=1)
            assert (made["query"], "caveat" in made) == (query, "has:" in query)
            assert {hit["subject"] for hit in made["matches"]["sample"]} == subjects
        ran = tools.manage_rule(action="run", folder="Old", dry_run=True)
        totals = {each["name"]: each["total"] for each in ran["matched"]}
        assert totals == {tag: len(subjects) for tag, subjects in expected.items()}
        assert "multipart/mixed" in ran["caveat"]

        store.deliver("INBOX", *samples())
        eventually(lambda: tagged("INBOX") == expected)
        thunderbird.run(_SERVER + _RUN_FILTERS, store.key, "Old")
        eventually(lambda: tagged("Old") == expected)

        # What the rules above would do to mail with no offline copy is unknown.
        store.deliver("Remote", mail("remote"), download=False)
        tools.manage_rule(action="create", name="Last", query="subject:remote", move_to="Trash")
        ran = tools.manage_rule(action="run", folder="Remote", dry_run=True)
        assert ran["total"] == 0 and ran["incomplete"].count("1 message is left out") == 1
    offered = thunderbird.run('return Services.prefs.getCharPref("mailnews.customHeaders");')
    assert {"X-Crew", "X-Crew-Size", "Content-Type"} <= set(offered.split(": "))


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


def test_running_skips_the_owners_filters_by_name(thunderbird, tools):
    own_filter(thunderbird, "Onward", "AND (subject,contains,onward)", "Forward", "b@example.org")
    own_filter(thunderbird, "Urgent", "AND (priority,is,Highest)", "MarkRead")
    skipped = tools.manage_rule(action="run")["skipped"]
    assert [each["name"] for each in skipped] == ["Onward", "Urgent"]


def test_no_rule_files_into_the_outbox(thunderbird):
    path = json.dumps(str(thunderbird.profile))
    with opened(f'[accounts.tb]\npath = {path}\nmove_to_accounts = ["Local Folders"]') as tools:
        filing = {"move_to": "Unsent Messages", "to_account": "Local Folders"}
        with pytest.raises(Refused, match="Outbox"):
            tools.manage_rule(action="create", name="Out", query="*", **filing)
