"""When postroom's own rules run on new mail, and when they must not."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from postroom.config.settings import find_places
from postroom.sync.context import SyncContext
from tests.support.mail import mail
from tests.support.room import Refused, eventually, opened, postroom, served
from tests.support.rule_sites import Site
from tests.support.stores import ImapStore, MbsyncStore

BILLS = {"action": "create", "name": "Bills", "query": "subject:bill", "move_to": "Archive"}


@pytest.fixture
def site(maildir):
    return Site(maildir)


@pytest.fixture
def imap(dovecot):
    site = Site(ImapStore(dovecot))
    site.make_folders("Filed")
    return site


@pytest.fixture
def ruled(site):
    site.put("INBOX", mail("old bill"))
    with site.opened() as tools:
        tools.manage_rule(**BILLS)
    return site


@pytest.mark.parametrize(
    "query",
    [
        *("cafe", "to:me (filename:pdf OR is:bulk)", "saved:mine -subject:caf"),
        *("account:work from:bo", "wrote:teapot", "*eter*", "202 555 0177"),
    ],
)
def test_a_condition_means_what_it_does_in_a_search(site, tools, query):
    tools.manage_folder(action="save_search", name="mine", query="has:attachment OR body:tea*")
    tools.manage_rule(action="create", name="Any", query=query, flagged=True)
    site.arrive(
        mail("Café", sender="bo@example.net"),
        mail("Cafeteria", "teapot"),
        mail("File", attachments=[("a.pdf", "application/pdf", b"x")]),
        mail("Else", "> teapot 2025550177", to="cy@example.org"),
    )
    tools.sync_mail()
    flagged = {subject for subject, flags in site.held("INBOX").items() if flags}
    assert flagged == set(tools.subjects(query)) != set()
    assert tools.list_rules()["items"][0]["query"] == query


def test_a_rule_whose_text_is_inside_too_many_words_stops_no_other(ruled, tools):
    tools.manage_rule(action="create", name="Wide", query="*ing*", flagged=True)
    ruled.arrive(mail("new bill", " ".join(f"w{number}ing" for number in range(1100))))
    assert "different words" in str(tools.sync_mail())
    assert list(ruled.held("Archive")) == ["new bill"]


def test_me_covers_tagged_addresses(site, tools):
    tools.manage_rule(action="create", name="Mine", query="to:me", flagged=True)
    site.arrive(mail("Tagged", to="ada+shop@example.org"), mail("Else", to="cy@example.org"))
    tools.sync_mail()
    assert [subject for subject, flags in site.held("INBOX").items() if flags] == ["Tagged"]


def test_a_run_is_listed_and_undone_and_not_repeated(ruled, tools):
    ruled.arrive(mail("new bill"), mail("next bill"))
    assert tools.search_mail(query="in:inbox")["total"] == 3  # a read changes nothing
    [run] = tools.sync_mail()["rules"]
    assert run["changed"] == 2
    assert tools.list_operations()["items"][0]["summary"] == "rules on new mail: Bills"
    ruled.store.move("next bill", "Archive", "INBOX")
    tools.undo(operation=run["operation"])
    assert "rules" not in tools.sync_mail()
    assert ruled.held("Archive") == {}


def test_mail_that_left_for_a_folder_out_of_sight_is_not_new_on_its_return(ruled, monkeypatch):
    monkeypatch.setattr("postroom.sync.account_sync._KEEP_VANISHED_SECONDS", -5)
    with ruled.opened('exclude_folders = ["Attic"]') as tools:
        for way in (("INBOX", "Attic"), ("Attic", "INBOX")):
            ruled.store.move("old bill", *way)
            assert "rules" not in tools.sync_mail()


def test_mail_from_before_a_rule_or_its_revival_is_left(imap):
    with imap.opened() as tools:
        tools.sync_mail()
        imap.arrive(mail("unsynced bill"))
        tools.manage_rule(**BILLS | {"move_to": "Filed"})
        tools.manage_rule(action="disable", name="Bills")
        imap.arrive(mail("meantime bill"))
        tools.undo()
        imap.arrive(mail("new bill"))
        tools.sync_mail()
    assert list(imap.held("Filed")) == ["new bill"]


def test_a_mirrors_lag_makes_no_old_mail_new(dovecot, tmp_path):
    site = Site(MbsyncStore(dovecot, tmp_path))
    with site.opened() as tools:
        tools.sync_mail()
        site.arrive(mail("old bill"))
        tools.manage_rule(action="create", name="Bills", query="bill", flagged=True)
        site.arrive(mail("new bill"))
        tools.sync_mail()
    assert site.held("INBOX") == {"old bill": "", "new bill": "F"}


def test_a_rebuilt_catalog_has_no_new_mail(ruled):
    shutil.rmtree(find_places().cache_dir)
    ruled.put("INBOX", mail("restored bill"))
    with ruled.opened() as tools:
        assert "rules" not in tools.sync_mail()
        ruled.arrive(mail("new bill"))
        tools.sync_mail()
    assert list(ruled.held("Archive")) == ["new bill"]


def test_a_renumbered_inbox_has_no_new_mail(imap):
    imap.put("INBOX", mail("old bill"))
    with imap.opened() as tools:
        tools.manage_rule(**BILLS | {"move_to": "Filed"})
    for name in ("dovecot-uidlist", "dovecot.index*", "dovecot.list.index*"):
        for path in imap.store.mailbox.maildir.glob(name):
            path.unlink()
    with imap.opened() as tools:
        imap.put("INBOX", mail("restored bill"))
        assert "rules" not in tools.sync_mail()
        imap.arrive(mail("new bill"))
        tools.sync_mail()
    assert list(imap.held("Filed")) == ["new bill"]


def test_mail_waits_for_its_text_only_if_that_decides(imap, monkeypatch):
    with imap.opened() as tools:
        tools.manage_rule(action="create", name="A", query="from:bo -body:keep", move_to="Filed")
        tools.manage_rule(action="create", name="B", query="*", flagged=True)
        imap.arrive(mail("one", "keep", sender="bo@a.org"), mail("two", sender="bo@a.org"), mail())
        with monkeypatch.context() as patch:
            patch.setattr(SyncContext, "has_spent_allowance", lambda _: True)
            assert "2 new messages are waiting" in tools.sync_mail()["incomplete"]
            assert tools.manage_rule(action="run", name="A")["total"] == 0
        assert imap.held("INBOX") == {"one": "", "two": "", "Hello": "F"}
        assert "incomplete" not in tools.sync_mail()
    assert (imap.held("INBOX"), imap.held("Filed")) == ({"one": "F", "Hello": "F"}, {"two": ""})


@pytest.mark.parametrize(
    "setting", ["read_only = true", 'disabled_tools = ["manage_rule"]', "allow_move = false", ""]
)
def test_nothing_runs_against_the_policy(ruled, setting):
    ruled.arrive(mail("new bill"))
    with ruled.opened(setting) as tools:
        tools.room.read_only = not setting
        assert "rules" not in tools.sync_mail()
    assert ruled.held("Archive") == {}


def test_mail_beyond_a_cap_waits(ruled):
    ruled.arrive(*(mail(f"bill {n}") for n in range(5)))
    with ruled.opened("max_changes_per_call = 2\nmax_changes_per_day = 3") as tools:
        assert "max_changes_per_call" in tools.sync_mail()["incomplete"]
        assert "max_changes_per_day" in tools.sync_mail()["incomplete"]
        assert len(ruled.held("Archive")) == 3
    with ruled.opened() as tools:
        assert tools.sync_mail()["rules"][0]["changed"] == 2


def test_a_failing_rule_stops_no_other_and_is_told(ruled, tools):
    tools.manage_rule(action="create", name="Lunch", query="lunch", read=True)
    shutil.rmtree(ruled.store.path / ".Archive")
    ruled.arrive(mail("new bill"), mail("lunch"))
    for result in (tools.sync_mail(), tools.list_rules()):
        assert "rule 'Bills' was skipped" in result["incomplete"]
    assert ruled.held("INBOX") == {"old bill": "", "new bill": "", "lunch": "S"}


def test_a_tag_that_cannot_be_kept_spoils_no_other_rules_marks(site, tools):
    tools.manage_rule(action="create", name="Odd", query="odd", add_tags=["two words"])
    tools.manage_rule(action="create", name="Even", query="even", read=True)
    site.arrive(mail("odd"), mail("even"))
    assert "two words" in tools.sync_mail()["incomplete"]
    assert site.held("INBOX") == {"odd": "", "even": "S"}


@pytest.mark.parametrize("setting", ["allow_move = false", 'hidden_folders = ["Archive"]'])
def test_undo_brings_back_no_rule_that_the_policy_now_forbids(ruled, setting):
    with ruled.opened() as tools:
        tools.manage_rule(action="delete", name="Bills")
    with ruled.opened(setting) as tools, pytest.raises(Refused, match=r"allow_move|hidden"):
        tools.undo()
    with ruled.opened() as tools:
        assert tools.undo()["changed"] == 1


_DYING = """
import os, sys
from postroom.changes.recorder import Recorder
from postroom.cli.main import main
take = Recorder.take
def dying(self, rows, content):
    if rows[0].step.kind == "copy":
        take(self, rows, content)
        os._exit(9)
    return take(self, rows, content)
Recorder.take = dying
sys.argv[1:] = ["sync"]
main()
"""


def test_a_rule_never_moves_mail_by_its_being_a_duplicate(site, tools):
    rule = {"action": "create", "name": "Twice", "move_to": "trash"}
    with pytest.raises(Refused, match="every copy"):
        tools.manage_rule(**rule, query="is:duplicate")
    tools.manage_folder(action="save_search", name="twice", query="is:duplicate")
    tools.manage_rule(**rule, query="saved:twice")
    site.arrive(*[mail("Lease")] * 2)
    tools.sync_mail()
    assert [folder for folder, _, _ in site.store.contents()] == ["INBOX", "INBOX"]


def test_a_killed_run_is_finished_once_by_those_that_follow(site, tools):
    site.make_folders("Copies")
    tools.manage_rule(**BILLS | {"query": "is:unread", "read": True, "copy_to": ["Copies"]})
    site.arrive(mail("bill"))
    assert subprocess.run([sys.executable, "-c", _DYING], check=False).returncode == 9
    with opened() as other, ThreadPoolExecutor() as pool:
        list(pool.map(lambda each: each.sync_mail(), (tools, other)))
    assert site.store.contents() == [("Archive", "bill", "S"), ("Copies", "bill", "S")]
    assert tools.list_operations()["total"] == 2


def test_the_command_and_a_server_run_rules(ruled):
    ruled.arrive(mail("first bill"))
    assert "Rules changed 1 message" in postroom("sync").stdout
    ruled.arrive(mail("second bill"))
    with served():
        eventually(lambda: len(list((ruled.store.path / ".Archive").glob("[cn]??/*"))) == 2)
