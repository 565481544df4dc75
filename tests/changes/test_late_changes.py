"""A server carries a command out after its connection has gone, or never does.

The proxy drops the command, and another client does what the server would have done late.
"""

import threading
from functools import partial

import pytest

from postroom.app.account import Account
from postroom.changes import journal, recorder
from postroom.features.undo import undo
from tests.changes.proxied import proxied_account
from tests.support.mail import mail

NOTE = mail("Note")


@pytest.fixture
def imap(request, monkeypatch):
    monkeypatch.setattr(recorder, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(undo, "_PENDING_SECONDS", 0)
    with proxied_account(request.getfixturevalue(getattr(request, "param", "dovecot"))) as account:
        account.let_time_pass = lambda: monkeypatch.setattr(journal, "AFTERMATH_SECONDS", 0)
        yield account


def counts(tools):
    """Of each operation, newest first."""
    kinds = ("changed", "unknown", "failed")
    return [{k: o[k] for k in kinds if o.get(k)} for o in tools.list_operations()["items"]]


def rename(store):
    with store.mailbox.client() as client:
        client.rename_folder("Work", "Job")


LATE = {
    "UID MOVE": ("update_mail", {"move_to": "Work"}, lambda s: s.move("Lease", "INBOX", "Work")),
    "UID COPY": ("update_mail", {"copy_to": "Work"}, lambda s: s.copy("Lease", "INBOX", "Work")),
    "UID STORE": ("update_mail", {"flagged": True}, lambda s: s.set_flags("Lease", "INBOX", "F")),
    "APPEND": (
        "append_mail",
        {"folder": "Work", "raw": NOTE.decode()},
        lambda store: store.deliver("Work", NOTE),
    ),
    "RENAME": ("manage_folder", {"action": "rename", "name": "Work", "new_name": "Job"}, rename),
}


def asked(imap, command):
    tool, arguments, _ = LATE[command]
    return imap.tools.call(tool, **arguments, **({"ids": imap.ids} if "UID" in command else {}))


def cut_off(imap, command):
    imap.proxy.before(1, f"^{command}")
    result = asked(imap, command)
    assert len(result["unknown"]) == 1 and result["changed"] == 0
    return result


@pytest.mark.parametrize("command", LATE)
def test_a_late_change_is_unknown_until_it_is_seen_and_is_then_undone(imap, command):
    cut_off(imap, command)
    assert counts(imap.tools) == [{"unknown": 1}]
    LATE[command][2](imap.store)
    assert counts(imap.tools) == [{"changed": 1}]
    assert imap.tools.undo()["changed"] == 1
    assert [copy for copy in imap.store.contents() if copy[0] != "Trash"] == imap.start


def cut_off_in_work(imap, command):
    """The Inbox cannot be renumbered, so the mail starts in Work. A move takes it to Flat."""
    imap.store.move("Lease", "INBOX", "Work")
    imap.store.deliver("Flat", mail("Other"))
    imap.tools.sync_mail()
    imap.start = imap.store.contents()
    imap.proxy.before(1, f"^{command}")
    change = {"move_to": "Flat"} if command == "UID MOVE" else {"flagged": True}
    lost = imap.tools.update_mail(ids=imap.ids, **change)
    assert lost["unknown"] == imap.ids
    return lost["operation"]


@pytest.mark.parametrize("renumbered", [["Work"], ["Flat"], ["Work", "Flat"]])
def test_a_late_move_is_seen_and_undone_after_a_renumbering(imap, renumbered):
    cut_off_in_work(imap, "UID MOVE")
    imap.store.move("Lease", "Work", "Flat")
    for folder in renumbered:
        imap.store.renumber(folder)
    assert counts(imap.tools) == [{"changed": 1}]
    assert imap.tools.undo()["changed"] == 1
    assert imap.store.contents() == imap.start


def test_a_late_flag_is_undone_after_a_renumbering(imap):
    cut_off_in_work(imap, "UID STORE")
    imap.store.set_flags("Lease", "Work", "F")
    imap.store.renumber("Work")
    assert imap.tools.undo()["changed"] == 1
    assert imap.store.contents() == imap.start


def test_a_move_that_never_came_fails_in_the_end_after_a_renumbering(imap):
    cut_off_in_work(imap, "UID MOVE")
    imap.store.renumber("Flat")
    assert counts(imap.tools) == [{"unknown": 1}]
    imap.let_time_pass()
    assert counts(imap.tools) == [{"failed": 1}]


def test_a_renumbered_move_of_mail_in_both_folders_gets_no_credit_for_a_later_one(imap):
    lost = cut_off_in_work(imap, "UID MOVE")
    imap.store.copy("Lease", "Work", "Flat")
    imap.store.renumber("Flat")
    imap.let_time_pass()
    assert counts(imap.tools) == [{"unknown": 1}]
    imap.tools.update_mail(ids=imap.ids, from_folder="Work", move_to="trash")
    result = imap.tools.undo(operation=lost)
    assert (result["changed"], result["skipped"][0]["reason"]) == (0, "unknown")


def lose_the_catalog(account, timeout):
    database = account.catalog.database
    database.replace_damaged(database.file_id(), "a test")


@pytest.mark.parametrize("catch_up", [lambda account, timeout: None, lose_the_catalog])
def test_an_undo_that_outruns_the_sync_of_a_renumbered_folder_can_be_repeated(
    imap, monkeypatch, catch_up
):
    imap.tools.update_mail(ids=imap.ids, move_to="Work")
    imap.store.renumber("Work")
    with monkeypatch.context() as patch:
        patch.setattr(Account, "catch_up", catch_up)
        [skipped] = imap.tools.undo()["skipped"]
    assert skipped["reason"] == "stale"
    assert imap.tools.undo()["changed"] == 1
    assert imap.store.contents() == imap.start


def test_a_late_expunge_is_seen(imap):
    imap.proxy.before(1, "^UID EXPUNGE")
    assert imap.tools.purge_mail(ids=imap.ids)["unknown"] == imap.ids
    with imap.store.mailbox.client() as client:
        client.select_folder("INBOX")
        client.expunge()
    assert counts(imap.tools) == [{"changed": 1}]


def test_a_change_that_never_comes_fails_in_the_end_and_undo_takes_no_earlier_one(imap):
    imap.tools.update_mail(ids=imap.ids, flagged=True)
    lost = cut_off(imap, "UID MOVE")["operation"]
    imap.let_time_pass()
    assert counts(imap.tools) == [{"failed": 1}, {"changed": 1}]
    result = imap.tools.undo()
    assert (result["undone"], result["changed"]) == (lost, 0)
    assert ("INBOX", "Lease", "F") in imap.store.contents()


def test_an_undo_that_comes_too_soon_says_so_and_can_be_repeated(imap):
    cut_off(imap, "UID MOVE")
    assert "may still change" in imap.tools.undo()["incomplete"]
    imap.store.move("Lease", "INBOX", "Work")
    assert imap.tools.undo()["changed"] == 1
    assert imap.store.contents() == imap.start


def test_an_undo_waits_for_a_server_that_is_still_at_work(imap, monkeypatch):
    monkeypatch.setattr(undo, "_PENDING_SECONDS", 15)
    cut_off(imap, "UID MOVE")
    late = threading.Timer(0.5, imap.store.move, ("Lease", "INBOX", "Work"))
    late.start()
    assert imap.tools.undo()["changed"] == 1
    late.join()
    assert imap.store.contents() == imap.start


@pytest.mark.parametrize("command", ["UID STORE", "RENAME"])
def test_a_second_try_that_cannot_double_takes_the_change_over(imap, command):
    cut_off(imap, command)
    assert asked(imap, command)["changed"] == 1
    assert counts(imap.tools) == [{"changed": 1}, {"failed": 1}]
    imap.tools.undo()
    assert imap.store.contents() == imap.start


@pytest.mark.parametrize("command", ["UID STORE", "RENAME"])
def test_a_first_try_that_lands_after_the_second_was_undone_is_seen(imap, command):
    cut_off(imap, command)
    asked(imap, command)
    imap.tools.undo()
    LATE[command][2](imap.store)
    assert counts(imap.tools) == [{"changed": 1}] * 3


@pytest.mark.parametrize("command", ["UID MOVE", "UID COPY", "APPEND"])
def test_a_second_try_that_could_double_waits_until_the_first_is_settled(imap, command):
    cut_off(imap, command)
    assert "earlier try" in asked(imap, command)["incomplete"]
    assert imap.store.contents() == imap.start
    imap.let_time_pass()
    assert asked(imap, command)["changed"] == 1
    assert len(imap.store.contents()) == len(imap.start) + (command != "UID MOVE")


@pytest.mark.parametrize(("moment", "outcome"), [("after", "changed"), ("before", "failed")])
def test_an_unanswered_flag_is_judged_by_the_mail_that_a_late_move_took(imap, moment, outcome):
    cut_off(imap, "UID MOVE")
    late_move = partial(imap.store.move, "Lease", "INBOX", "Work")
    getattr(imap.proxy, moment)(1, "^UID STORE", call=late_move)
    assert asked(imap, "UID STORE")["unknown"] == imap.ids
    assert counts(imap.tools) == [{outcome: 1}, {"changed": 1}]


def test_a_plan_that_was_cut_off_is_not_used_up(imap):
    plan = imap.tools.update_mail(query="subject:Lease", move_to="Work")["plan"]
    imap.proxy.before(1, "^UID MOVE")
    assert imap.tools.update_mail(plan=plan)["unknown"] == imap.ids
    assert "earlier try" in imap.tools.update_mail(plan=plan)["incomplete"]
    imap.let_time_pass()
    assert imap.tools.update_mail(plan=plan)["changed"] == 1
    assert counts(imap.tools) == [{"changed": 1}]


@pytest.mark.parametrize("imap", ["bare_dovecot"], indirect=True)
def test_without_uidplus_a_move_and_its_undo_say_what_stays(imap):
    moved = imap.tools.update_mail(ids=imap.ids, move_to="Work")
    assert "original stays in INBOX" in moved["note"]
    [step] = imap.tools.list_operations(operation=moved["operation"])["items"]
    assert "original stays" in step["reason"]
    imap.tools.sync_mail()
    assert imap.tools.subjects("in:inbox") == []
    assert "stays in Work" in imap.tools.undo()["note"]
    assert imap.tools.subjects("in:inbox") == ["Lease"]
    assert imap.tools.subjects("in:Work") == ["Old"]


def test_with_uidplus_nothing_stays(imap):
    assert set(imap.tools.update_mail(ids=imap.ids, move_to="Work")) == {"operation", "changed"}
