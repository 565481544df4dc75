"""What changing and undoing do on every source that can be written."""

import json

import pytest

from tests.conformance.kinds import CHANGES, on_kinds
from tests.support.mail import mail
from tests.support.room import Refused, opened, postroom, served

pytestmark = on_kinds(CHANGES)


@pytest.fixture
def tools(store):
    for folder in ("Archive", "Trash", "Junk", "Work"):
        store.deliver(folder, mail(f"Old in {folder}"), flags="S")
    store.deliver("INBOX", mail("Lease"), mail("Lunch"))
    with opened(store.config) as tools:
        tools.sync_mail()
        yield tools


def places(store, subject):
    return [(folder, flags) for folder, each, flags in store.contents() if each == subject]


def id_of(tools, subject):
    return tools.only(f'subject:"{subject}" in:anywhere')["id"]


def folder_names(tools):
    return {folder["name"] for folder in tools.list_accounts()["items"][0]["folders"]}


def test_a_plan_is_applied_over_mcp_and_undone_from_another_process(store):
    store.deliver("Archive", mail("Old"))
    store.deliver("INBOX", *(mail(f"News {n}", sender="news@example.net") for n in range(130)))
    store.deliver("INBOX", mail("Lease"))
    before = store.contents()
    with served(store.config) as tools:
        tools.sync_mail()
        plan = tools.update_mail(query="from:news@example.net", move_to="archive", read=True)
        assert (plan["total"], len(plan["sample"])) == (130, 5) and store.contents() == before
        store.deliver("INBOX", mail("Late", sender="news@example.net"))
        tools.sync_mail()
        result = tools.update_mail(plan=plan["plan"])
        # Without UIDPLUS, a note says that the originals stay.
        assert result.keys() - {"note"} == {"operation", "changed"} and result["changed"] == 130
        assert tools.subjects("in:inbox") == ["Late", "Lease"]
        counted = tools.count_mail(query="in:archive is:read")
        assert counted["total"] == 130, counted
        assert places(store, "News 7") == [("Archive", "S")]
        with pytest.raises(Refused, match="already applied"):
            tools.update_mail(plan=plan["plan"])
        assert json.loads(postroom("undo", "--json").stdout)["changed"] == 130
        assert tools.count_mail(query="in:inbox is:unread")["total"] == 132
    assert store.contents() == sorted([*before, ("INBOX", "Late", "")])


def test_flags_reach_every_copy_and_undo_restores_each(store, tools):
    raw = mail("Twice")
    store.deliver("INBOX", raw)
    store.deliver("Work", raw, flags="S")
    tools.sync_mail()
    assert tools.update_mail(ids=id_of(tools, "Twice"), read=True, flagged=True)["changed"] == 1
    assert places(store, "Twice") == [("INBOX", "FS"), ("Work", "FS")]
    assert tools.update_mail(ids=id_of(tools, "Twice"), read=True)["unchanged"] == 1
    assert tools.undo()["changed"] == 1
    assert places(store, "Twice") == [("INBOX", ""), ("Work", "S")]


def test_tags_follow_a_move_and_are_undone(tools):
    lease = id_of(tools, "Lease")
    tagged = tools.update_mail(ids=lease, add_tags=["Taxes", "Flat"])
    tools.update_mail(ids=lease, remove_tags="flat", move_to="Work")
    tools.sync_mail()
    hit = tools.only("tag:taxes")
    assert (hit["tags"], hit["folders"]) == (["Taxes"], ["Work"])
    tools.undo()
    assert tools.only("in:inbox tag:flat")["id"] == lease
    tools.undo(operation=tagged["operation"])
    tools.sync_mail()
    assert "tags" not in tools.only("lease")


def test_changes_are_undone_one_after_another_and_can_be_redone(store, tools):
    before, lease = store.contents(), id_of(tools, "Lease")
    tools.update_mail(ids=lease, flagged=True)
    tools.update_mail(ids=lease, move_to="Work")
    tools.manage_folder(action="rename", name="Work", new_name="Job")
    tools.update_mail(ids=lease, copy_to="Archive")
    tools.update_mail(ids=lease, move_to="trash")
    assert places(store, "Lease") == [("Trash", "F"), ("Trash", "F")]
    for _ in range(5):
        last = tools.undo()
        assert "skipped" not in last
    assert store.contents() == before
    with pytest.raises(Refused, match="nothing to undo"):
        tools.undo()
    tools.undo(operation=last["operation"])
    assert places(store, "Lease") == [("INBOX", "F")]


def test_undo_leaves_mail_that_the_owner_has_since_refiled(store, tools):
    ids = [id_of(tools, "Lease"), id_of(tools, "Lunch")]
    archived = tools.update_mail(ids=ids, move_to="Archive")
    store.move("Lease", "Archive", to="Work")
    store.set_flags("Lunch", "Archive", "S")
    report = tools.undo(operation=archived["operation"])
    [skipped] = report["skipped"]
    assert (report["changed"], skipped["id"], skipped["reason"]) == (1, ids[0], "moved_since")
    assert (places(store, "Lease"), places(store, "Lunch")) == ([("Work", "")], [("INBOX", "S")])


def test_undoing_a_copy_never_removes_the_last_one(store, tools):
    tools.update_mail(ids=id_of(tools, "Lease"), copy_to="Work")
    store.remove("Lease", "INBOX")
    assert tools.undo()["skipped"][0]["reason"] == "original_gone"
    assert places(store, "Lease") == [("Work", "")]


def test_a_move_needs_to_know_which_copy(store, tools):
    raw = mail("Twice")
    store.deliver("Work", raw)
    store.deliver("Archive", raw)
    tools.sync_mail()
    twice = id_of(tools, "Twice")
    with pytest.raises(Refused, match=r"ambiguous.*Archive, Work"):
        tools.update_mail(ids=twice, move_to="inbox")
    tools.update_mail(ids=twice, move_to="inbox", from_folder="work")
    tools.update_mail(ids=twice, move_to="junk")
    assert places(store, "Twice") == [("Archive", ""), ("Junk", "")]


def test_an_id_from_before_a_folder_was_recreated_touches_no_other_mail(store, tools):
    old = id_of(tools, "Old in Work")
    plan = tools.update_mail(query="in:Work", move_to="trash")["plan"]
    store.recreate("Work")
    store.deliver("Work", mail("Unrelated"))
    before = store.contents()
    try:
        assert tools.update_mail(plan=plan)["changed"] == 0
    except Refused as refusal:  # until mbsync has run, nothing shows whether the mail is gone
        assert "renumbered" in str(refusal)
    with pytest.raises(Refused, match=r"not_found|stale"):
        tools.update_mail(ids=old, move_to="trash")
    assert store.contents() == before


def test_an_id_still_works_after_another_client_has_moved_its_mail(store, tools):
    lease = id_of(tools, "Lease")
    store.move("Lease", "INBOX", to="Work")
    assert tools.update_mail(ids=lease, flagged=True)["changed"] == 1
    assert places(store, "Lease") == [("Work", "F")]


def test_folders(store, tools):
    before, names = store.contents(), folder_names(tools)
    assert tools.manage_folder(action="create", name="Büro")["id"] == "Büro"
    tools.update_mail(ids=id_of(tools, "Lease"), move_to="büro")
    tools.manage_folder(action="move", name="Büro", parent="Work")
    assert tools.only("lease")["folders"] == ["Work/Büro"]
    if store.can_unsubscribe:
        assert tools.manage_folder(action="unsubscribe", name="Work/Büro")["changed"] == 1
    with pytest.raises(Refused, match="subfolders"):
        tools.manage_folder(action="delete", name="Work")
    tools.manage_folder(action="delete", name="Work/Büro")
    assert places(store, "Lease") == [("Trash", "")] and "Work/Büro" not in folder_names(tools)
    for _ in range(3 + store.can_unsubscribe):
        assert "skipped" not in tools.undo()
    tools.undo()
    tools.sync_mail()
    # Without UIDPLUS the new folder still holds a copy flagged deleted, and so it stays.
    assert (store.contents(), folder_names(tools) - names) == (
        before,
        set() if store.erases else {"Büro"},
    )


@pytest.mark.parametrize("name", ["INBOX", "trash"])
def test_a_folder_with_a_role_stays(tools, name):
    for arguments in ({"action": "delete"}, {"action": "rename", "new_name": "Other"}):
        with pytest.raises(Refused, match="permission_denied"):
            tools.manage_folder(name=name, **arguments)


def test_a_raw_message_is_appended(store, tools):
    added = tools.append_mail(folder="Work", raw=mail("Note", "Remember.").decode(), read=True)
    assert tools.sync_mail()["total"] == 0
    assert places(store, "Note") == [("Work", "S")]
    assert tools.read_mail(ids=added["id"])["items"][0]["body"].strip() == "Remember."
    tools.undo()
    assert places(store, "Note") == [("Trash", "S")]


def test_purging_is_off_until_allowed_and_then_takes_only_what_was_named(store, tools):
    with pytest.raises(Refused, match=r"permission_denied.*allow_purge"):
        tools.purge_mail(query="in:trash")
    before = store.contents()
    with opened(store.config + "allow_purge = true\n") as tools:
        plan = tools.purge_mail(query="in:trash")["plan"]
        if not store.erases:
            with pytest.raises(Refused, match="unsupported"):
                tools.purge_mail(plan=plan)
            assert store.contents() == before
            return
        assert tools.purge_mail(plan=plan)["changed"] == 1
        with pytest.raises(Refused, match="cannot be undone"):
            tools.undo()
    assert store.contents() == [copy for copy in before if copy[0] != "Trash"]
