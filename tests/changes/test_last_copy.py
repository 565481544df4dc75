"""A folder that only shows mail never makes a plan for duplicates take the last real copy."""

import re
from functools import partial

import pytest

from postroom.changes import journal, recorder
from postroom.changes.shared_copies import FlagProbe
from postroom.model.errors import ConnectionFailed
from tests.changes.proxied import proxied_account
from tests.changes.test_tidying import apply, folders, preview
from tests.support.mail import mail
from tests.support.proxy import without_keywords
from tests.support.room import Refused, opened
from tests.support.stores import ImapStore, MbsyncStore
from tests.support.virtual_folders import add_view, dovecot_with_views


@pytest.fixture(scope="module")
def server():
    with dovecot_with_views() as running:
        yield running


@pytest.fixture(params=["imap", "mbsync"])
def store(request, server, tmp_path):
    return ImapStore(server) if request.param == "imap" else MbsyncStore(server, tmp_path)


def real(store):
    return [each for each in store.contents() if not each[0].startswith("Views/")]


def tidy(store, query="is:duplicate", move_to="trash"):
    with opened(store.config) as tools:
        result = apply(tools, query=query, move_to=move_to)
    return {each["reason"] for each in result.get("failed", ())}


@pytest.mark.parametrize("query", ["is:duplicate", "is:duplicate in:Views/Mine"])
@pytest.mark.parametrize("search", ["all", "unflagged"])
def test_the_only_copy_stays_as_it_was(store, query, search):
    store.deliver("INBOX", mail("Lease"))
    store.deliver("INBOX", mail("Starred"), flags="F")
    add_view(store.mailbox, "Mine", ["INBOX"], search)
    before = store.contents()
    assert tidy(store, query) - {"not_compared"} <= {"only_copy"}
    assert store.contents() == before


def test_real_duplicates_go_and_each_mail_is_judged_alone(store):
    twice = mail("Twice")
    store.deliver("Archive", twice)
    store.deliver("INBOX", twice, mail("Lease"))
    add_view(store.mailbox, "Mine", ["Archive", "INBOX"])
    before = real(store)
    with opened(store.config) as tools:
        result = apply(tools, query="is:duplicate", move_to="trash")
        assert result["changed"] == 1
        assert "only_copy" in {each["reason"] for each in result["failed"]}
        assert [each for each in real(store) if each[0] == "Trash"] == [("Trash", "Twice", "")]
        assert ("INBOX", "Lease", "") in real(store)
        assert tools.list_operations(operation=result["operation"])["total"] == 1
        tools.undo()
    assert real(store) == before


@pytest.mark.parametrize("query", ["is:duplicate", "subject:Twice"])
def test_mail_leaves_by_its_real_folder_so_that_undo_can_put_it_back(store, query):
    twice = mail("Twice")
    for folder in ("Sent", "Work"):
        store.deliver(folder, mail(folder), twice)
    add_view(store.mailbox, "Mine", ["Work"], "subject Twice")
    before = real(store)
    with opened(store.config) as tools:
        apply(tools, query=query, move_to="trash")
        assert ("Work", "Twice", "") not in real(store)
        tools.undo()
    assert real(store) == before


@pytest.mark.parametrize("to", ["Work", "trash"])
def test_a_move_by_a_virtual_folder_can_be_undone(server, to):
    store = ImapStore(server)
    store.deliver("Flat", mail("Other"), mail("Lease"))
    store.deliver("Work")
    add_view(store.mailbox, "Mine", ["Flat"], "subject Lease")
    before = store.contents()
    with opened(store.config) as tools:
        with pytest.raises(Refused, match="could not be undone"):
            tools.update_mail(ids=[tools.only("lease")["id"]], move_to=to, from_folder="Views/Mine")
        assert apply(tools, query="in:Views/Mine", move_to=to)["changed"] == 1
        assert folders(store, "Lease") == [to.capitalize()]
        tools.undo()
    assert store.contents() == before


@pytest.mark.parametrize("aside", ["Trash", "Extras"])
def test_a_view_of_what_was_thrown_away_is_no_kept_copy(store, aside):
    lease = mail("Lease")
    for folder in ("INBOX", aside):
        store.deliver(folder, mail("Other"), lease)  # so that the view is no folder's second name
    add_view(store.mailbox, "Mine", [aside], "subject Lease")
    before = store.contents()
    assert tidy(store, move_to=aside) == {"original_gone"}
    assert store.contents() == before


@pytest.mark.parametrize("then", ["undo", "go on", "plan anew", "another change"])
def test_a_flag_that_a_broken_connection_leaves_is_cleared(server, monkeypatch, then):
    store, lease = ImapStore(server), mail("Lease")
    for folder in ("INBOX", "Work"):
        store.deliver(folder, lease)
    mark = FlagProbe._mark

    def break_before_clearing(probe, rows, *, on):
        if not on:
            raise ConnectionFailed("The line is down.")
        mark(probe, rows, on=on)

    with opened(store.config) as tools:
        plan = preview(tools, query="is:duplicate", move_to="trash")["plan"]
        with monkeypatch.context() as patch, pytest.raises(Refused, match="line is down"):
            patch.setattr(FlagProbe, "_mark", break_before_clearing)
            tools.update_mail(plan=plan)
        assert marks_in_work(store) == {"$PostroomProbe"}
        assert tools.list_operations()["items"][0]["unknown"] == 1
        {
            "undo": tools.undo,
            "go on": lambda: tools.update_mail(plan=plan),
            "plan anew": lambda: apply(tools, query="is:duplicate", move_to="trash"),
            "another change": lambda: tools.manage_folder(action="create", name="Flat"),
        }[then]()
    extra = "Trash" if then in ("go on", "plan anew") else "INBOX"
    assert store.contents() == [(extra, "Lease", ""), ("Work", "Lease", "")]
    assert marks_in_work(store) == set()


def test_a_folders_second_name_is_noticed_on_applying(dovecot, monkeypatch):
    # As if mail had arrived between the scans of the two names.
    monkeypatch.setattr("postroom.catalog.copies.showing_folders", lambda scope: set())
    store = ImapStore(dovecot)
    store.deliver("Work", mail("Lease"))
    (store.mailbox.maildir / ".Job").symlink_to(store.mailbox.maildir / ".Work")
    assert tidy(store) == {"only_copy"}
    assert folders(store, "Lease") == ["Job", "Work"]


def test_folders_with_one_uidvalidity_are_no_second_names(dovecot):
    store, twice = ImapStore(dovecot), mail("Twice")
    for folder in ("Work", "Flat"):
        store.deliver(folder, mail(folder), twice)
        path = store.mailbox.maildir / f".{folder}"
        uids = path / "dovecot-uidlist"
        uids.write_text(re.sub(r" V\d+", " V7", uids.read_text(), count=1))
        for index in (*path.glob("dovecot.index*"), *path.parent.glob("dovecot.list.index*")):
            index.unlink()
    with store.mailbox.client() as client:
        assert {client.select_folder(name)[b"UIDVALIDITY"] for name in ("Work", "Flat")} == {7}
    with opened(store.config) as tools:
        assert tools.subjects("is:duplicate") == ["Twice"]


def test_a_link_in_a_search_folder_is_no_kept_copy(maildir):
    maildir.deliver("INBOX", mail("Lease"))
    maildir.deliver("Found")
    [file] = (maildir.path / "new").iterdir()
    (maildir.path / ".Found" / "new" / file.name).symlink_to(file)
    assert tidy(maildir) == {"only_copy"}
    assert folders(maildir, "Lease") == ["Found", "INBOX"]


@pytest.fixture
def twice(dovecot, monkeypatch):
    """An account behind a proxy, with "Lease" in the Inbox and in Work."""
    monkeypatch.setattr(recorder, "_PAUSE_SECONDS", 0)
    with proxied_account(dovecot) as imap:
        imap.store.copy("Lease", "INBOX", "Work")
        imap.tools.sync_mail()
        yield imap


def marks_in_work(store, add=()):
    with store.mailbox.client() as client:
        client.select_folder("Work")
        [uid] = client.search(["SUBJECT", "Lease"])
        if add:
            client.add_flags([uid], add)
        return {flag.decode() for flag in client.get_flags([uid])[uid]} - {"\\Recent"}


def cut_off_probe(imap, arm, matching=r"^UID STORE \d+ \+"):
    plan = preview(imap.tools, query="is:duplicate", move_to="trash")["plan"]
    arm(1, matching, stay_down=True)
    with pytest.raises(Refused):
        imap.tools.update_mail(plan=plan)
    imap.proxy.restore()


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("sign", [r"\+", "-"])
def test_a_star_that_the_owner_sets_after_a_broken_probe_stays(twice, moment, sign):
    cut_off_probe(twice, getattr(twice.proxy, moment), rf"^UID STORE \d+ {sign}")
    marks_in_work(twice.store, add=["\\Flagged"])
    twice.tools.manage_folder(action="create", name="Flat")
    assert marks_in_work(twice.store) == {"\\Flagged"}


def test_a_probe_that_the_server_sets_late_is_cleared(twice, monkeypatch):
    trap = twice.proxy.before(1, r"^UID STORE \d+ \+")
    with pytest.raises(Refused):
        apply(twice.tools, query="is:duplicate", move_to="trash")
    twice.tools.manage_folder(action="create", name="Flat")
    assert marks_in_work(twice.store, add=[trap.command.split()[-1].strip("()")])
    monkeypatch.setattr(journal, "AFTERMATH_SECONDS", 0)
    twice.tools.manage_folder(action="create", name="House")
    assert marks_in_work(twice.store) == set()
    assert not any("unknown" in each for each in twice.tools.list_operations()["items"])


def test_a_late_probe_is_cleared_where_a_move_has_taken_it(twice):
    cut_off_probe(twice, twice.proxy.before)
    late = partial(marks_in_work, twice.store, add=["$PostroomProbe"])
    twice.proxy.before(1, "^UID MOVE", call=late, cut=False)
    twice.tools.update_mail(ids=twice.ids, from_folder="Work", move_to="Archive")
    assert twice.tools.subjects("tag:$PostroomProbe") == ["Lease"]
    twice.tools.manage_folder(action="create", name="Flat")
    twice.tools.sync_mail()
    assert twice.tools.subjects("tag:$PostroomProbe") == []


def test_a_probe_is_cleared_from_a_renumbered_folder(twice):
    cut_off_probe(twice, twice.proxy.after)
    assert marks_in_work(twice.store)
    with twice.store.mailbox.client() as client:
        client.rename_folder("Work", "Job")
        client.create_folder("Work")
        client.select_folder("Job")
        client.move(client.search(), "Work")
    twice.tools.manage_folder(action="create", name="Flat")
    assert marks_in_work(twice.store) == set()


def test_the_kept_copy_does_not_inherit_a_probe(twice):
    cut_off_probe(twice, twice.proxy.after)
    twice.tools.sync_mail()
    apply(twice.tools, query="is:duplicate in:Work", move_to="trash")
    assert folders(twice.store, "Lease") == ["INBOX", "Trash"]
    assert "tags" not in twice.tools.only("in:INBOX subject:Lease")


def test_a_server_without_keywords_is_probed_with_a_flag(twice):
    twice.proxy.rewrite = without_keywords
    twice.proxy.cut()
    assert apply(twice.tools, query="is:duplicate", move_to="trash")["changed"] == 1
    assert any("Flagged" in each for each in twice.proxy.commands if "STORE" in each)
    assert marks_in_work(twice.store) == set()


@pytest.mark.parametrize("is_starred", [True, False])
def test_without_keywords_a_star_after_a_broken_probe_stays_and_is_named(twice, is_starred):
    twice.proxy.rewrite = without_keywords
    twice.proxy.cut()
    cut_off_probe(twice, twice.proxy.before)
    [broken] = twice.tools.list_operations()["items"]
    stars = marks_in_work(twice.store, add=["\\Flagged"] * is_starred)
    twice.tools.manage_folder(action="create", name="Flat")
    steps = twice.tools.list_operations(operation=broken["operation"])["items"]
    assert ["interrupted check" in each["reason"] for each in steps] == [True] * is_starred
    twice.tools.undo(operation=broken["operation"])
    assert marks_in_work(twice.store) == stars


def test_a_copy_that_the_server_may_yet_move_is_no_kept_copy(twice):
    twice.proxy.before(1, "^UID MOVE")
    assert apply(twice.tools, query="is:duplicate in:INBOX", move_to="trash")["unknown"]
    result = apply(twice.tools, query="is:duplicate in:Work", move_to="trash")
    twice.store.move("Lease", "INBOX", "Trash")
    assert folders(twice.store, "Lease") == ["Trash", "Work"]
    assert [each["reason"] for each in result["failed"]] == ["original_gone"]
