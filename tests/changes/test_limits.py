"""What the owner's settings keep from being changed, and what a caller gets wrong."""

import json

import pytest

from postroom.tools.dispatch import offered_tools
from tests.support.mail import mail
from tests.support.room import Refused, opened, postroom, write_config
from tests.support.stores import ImapStore, MboxStore


@pytest.fixture
def lease(maildir, tools):
    maildir.deliver("Work/Old", mail("Other"))
    maildir.deliver("INBOX", mail("Lease"))
    return tools.only("lease")["id"]


@pytest.mark.parametrize(
    ("setting", "tool", "arguments"),
    [
        ("read_only = true", "update_mail", {"read": True}),
        ("read_only = true", "manage_folder", {"action": "create", "name": "New"}),
        ("allow_move = false", "update_mail", {"move_to": "archive"}),
        ("allow_move = false", "manage_folder", {"action": "delete", "name": "Work/Old"}),
        ("allow_delete = false", "update_mail", {"move_to": "Trash"}),
        ("allow_delete = false", "update_mail", {"move_to": "spam"}),
        ("allow_delete = false", "manage_folder", {"action": "delete", "name": "Work/Old"}),
        (
            "allow_delete = false",
            "manage_folder",
            {"action": "move", "name": "Work", "parent": "trash"},
        ),
        (
            'hidden_folders = "Work/Old"',
            "manage_folder",
            {"action": "create", "name": "Work/Old/X"},
        ),
        ('hidden_folders = "trash"', "update_mail", {"move_to": "trash"}),
        ('disabled_tools = "update_mail"', "update_mail", {"read": True}),
    ],
)
def test_a_refusal_names_its_setting_and_needs_no_restart(
    maildir, tools, lease, setting, tool, arguments
):
    before = maildir.contents()
    write_config(f"{maildir.config}{setting}\n")
    with pytest.raises(Refused, match=f"permission_denied.*accounts.work.{setting.split()[0]}"):
        tools.call(tool, **arguments, **({"ids": lease} if tool == "update_mail" else {}))
    assert maildir.contents() == before


def test_policy_is_checked_again_when_a_plan_is_applied(maildir, tools, lease):
    plan = tools.update_mail(query="lease", move_to="trash")["plan"]
    write_config(maildir.config + "allow_delete = false\n")
    with pytest.raises(Refused, match="allow_delete"):
        tools.update_mail(plan=plan)
    assert tools.update_mail(ids=lease, move_to="archive")["changed"] == 1


def test_a_hidden_folder_is_no_destination_and_cannot_be_uncovered(maildir, tools, lease):
    maildir.deliver("Work", mail("Visible"))
    moved = tools.update_mail(ids=lease, move_to="Work/Old")
    write_config(maildir.config + 'hidden_folders = "Work/Old"\n')
    with pytest.raises(Refused, match="not_found"):
        tools.update_mail(query="visible", move_to="Work/Old")
    with pytest.raises(Refused, match="hidden_folders"):
        tools.manage_folder(action="rename", name="Work", new_name="Open")
    with pytest.raises(Refused, match="not_found"):
        tools.undo(operation=moved["operation"])
    assert tools.list_operations()["total"] == 0


def test_caps_are_shared_by_processes_and_never_stop_an_undo(maildir):
    maildir.deliver("INBOX", *(mail(f"M{n}") for n in range(6)))
    with opened(maildir.config + "max_changes_per_call = 3\nmax_changes_per_day = 4\n") as tools:
        ids = [hit["id"] for hit in tools.search_mail()["items"]]
        preview = tools.update_mail(query="in:inbox", read=True)
        assert preview["total"] == 6 and "will be refused" in preview["note"]
        for selection in ({"ids": ids[:4]}, {"plan": preview["plan"]}):
            with pytest.raises(Refused, match=r"limit_exceeded.*max_changes_per_call"):
                tools.update_mail(**selection, read=True)
        arguments = json.dumps({"ids": ids[:3], "read": True, "move_to": "archive"})
        assert postroom("call", "update_mail", arguments).returncode == 0
        with pytest.raises(Refused, match=r"1 is left.*max_changes_per_day"):
            tools.update_mail(ids=ids[3:5], read=True)
        assert tools.undo()["changed"] == 3
        assert tools.update_mail(ids=ids[3], read=True)["changed"] == 1


def test_an_mbox_is_read_only_and_says_so(tmp_path, maildir):
    (tmp_path / "b").mkdir()
    archive = MboxStore(tmp_path / "b")
    archive.deliver("INBOX", mail("Lease then"))
    maildir.deliver("INBOX", mail("Lease now"))
    with opened(archive.config) as tools:
        assert "update_mail" not in [tool.name for tool in offered_tools(tools.room)]
    with opened(archive.config.replace("work", "old", 1) + maildir.config) as tools:
        with pytest.raises(Refused, match=r"unsupported.*read-only"):
            tools.update_mail(ids=tools.only("then")["id"], read=True)
        plan = tools.update_mail(query="lease", read=True)
        assert plan["total"] == 1 and "old is read-only" in plan["incomplete"]


def test_a_plan_cannot_go_by_text_that_was_not_seen(dovecot):
    store = ImapStore(dovecot)
    store.deliver("INBOX", mail("Bill", "The invoice."))
    for setting, code in (
        ('cache = "headers"', "unsupported"),
        ("max_download_mb_per_day = 0", "stale"),
    ):
        with opened(f"{store.config}{setting}\n") as tools:
            with pytest.raises(Refused, match=code):
                tools.update_mail(query="-invoice", move_to="trash")
            assert tools.update_mail(query="subject:bill", move_to="trash")["total"] == 1


def test_a_plan_serves_only_the_change_that_it_was_made_for(maildir):
    maildir.deliver("INBOX", mail("Lease"))
    with opened(maildir.config + "allow_purge = true\n") as tools:
        plan = tools.update_mail(query="lease", read=True)["plan"]
        for tool, more in (("purge_mail", {}), ("update_mail", {"move_to": "trash"})):
            with pytest.raises(Refused, match="invalid_argument"):
                tools.call(tool, plan=plan, **more)
        assert tools.update_mail(plan=plan, read=True)["changed"] == 1


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({}, "what to change"),
        ({"query": "x", "read": True}, "exactly one"),
        ({"move_to": "Work/Old", "copy_to": "Archive"}, "not both"),
        ({"move_to": "Archiev"}, "Did you mean 'Archive'"),
        ({"move_to": "Archive", "from_folder": "Sent"}, "It is in: INBOX"),
        ({"add_tags": "a\r\nb"}, "short line"),
        ({"add_tags": "a", "remove_tags": "A"}, "both"),
    ],
)
def test_a_wrong_call_changes_nothing(maildir, tools, lease, arguments, error):
    before = maildir.contents()
    with pytest.raises(Refused, match=error):
        tools.update_mail(ids=lease, **arguments)
    assert maildir.contents() == before


def test_one_bad_id_stops_no_other(tools, lease):
    result = tools.update_mail(ids=[f"{n:012}" for n in range(300)] + [lease], flagged=True)
    assert (result["changed"], result["failed_total"]) == (1, 300) and len(str(result)) < 3000


def test_a_missing_archive_is_made_and_undone(tmp_path):
    for part in ("cur", "new", "tmp"):
        (tmp_path / part).mkdir()
    (tmp_path / "new" / "1.x").write_bytes(mail("Lease"))
    before = sorted(tmp_path.rglob("*"))
    with opened(mail=[tmp_path]) as tools:
        assert tools.update_mail(ids=tools.only("lease")["id"], move_to="archive")["changed"] == 1
        assert tools.subjects("in:archive") == ["Lease"]
        tools.undo()
    assert sorted(tmp_path.rglob("*")) == before


def test_saved_searches_are_changed_and_undone(tools, lease):
    tools.manage_folder(action="save_search", name="Flat", query="lease")
    tools.manage_folder(action="save_search", name="flat", query="other")
    with pytest.raises(Refused, match="itself"):
        tools.manage_folder(action="save_search", name="flat", query="saved:flat")
    tools.manage_folder(action="delete_search", name="FLAT")
    for subjects in (["Other"], ["Lease"]):
        tools.undo()
        assert tools.subjects("saved:flat") == subjects


def test_a_change_that_was_redone_is_undone_by_its_first_name(tools, lease):
    first = tools.update_mail(ids=lease, move_to="archive")["operation"]
    tools.undo(operation=tools.undo()["operation"])
    assert tools.undo(operation=first)["changed"] == 1
    assert tools.only("lease")["folders"] == ["INBOX"]


def test_the_owner_reads_the_log_and_undoes(maildir, tools, lease):
    operation = tools.update_mail(ids=lease, move_to="archive", read=True)["operation"]
    assert "move to archive, mark read" in postroom("log").stdout
    assert "moved from Inbox to Archive" in postroom("log", operation).stdout
    assert "1 changed back" in postroom("undo").stdout
    assert [i.get("undone") for i in tools.walk("list_operations", limit=1)] == [None, 1]
    assert postroom("undo").returncode == 1
