import pytest

from tests.support.gmail import Gmail
from tests.support.mail import mail
from tests.support.proxy import Proxy
from tests.support.room import Refused, opened
from tests.support.stores import ImapStore, MaildirStore, MbsyncStore

LOCKED = "allow_move = false\nallow_delete = false\n"


def configured(config, lines):
    return config.replace("[accounts.work]\n", f"[accounts.work]\n{lines}", 1)


@pytest.fixture(params=["dovecot", "bare_dovecot", "maildir", "mbsync"])
def store(request, tmp_path):
    if request.param == "maildir":
        return MaildirStore(tmp_path)
    if request.param == "mbsync":
        return MbsyncStore(request.getfixturevalue("dovecot"), tmp_path)
    return ImapStore(request.getfixturevalue(request.param))


def test_a_draft_lands_in_drafts_with_its_bcc_and_can_be_undone(store):
    with opened(store.config) as tools:
        saved = tools.save_draft(to="b@example.com", bcc="e@example.net", subject="Plan", body="Hi")
        assert saved.keys() == {"id", "operation"}
        assert store.contents() == [("Drafts", "Plan", "S")]
        tools.sync_mail()
        assert tools.subjects("is:draft") == ["Plan"]
        [draft] = tools.read_mail(ids=saved["id"])["items"]
        assert (draft["from"], draft["bcc"], draft["body"]) == (
            store.email,
            ["e@example.net"],
            "Hi",
        )
        tools.undo(operation=saved["operation"])
        assert store.contents() == [("Trash", "Plan", "S")]


def test_replacing_and_undoing_it_need_no_leave_to_move_or_delete(store):
    with opened(configured(store.config, LOCKED)) as tools:
        first = tools.save_draft(to="b@example.com", subject="One", body="Hi")
        second = tools.save_draft(replace=first["id"], subject="Two")
        assert second.keys() == {"id", "operation"}
        assert store.contents() == [("Drafts", "Two", "S"), ("Trash", "One", "S")]
        with pytest.raises(Refused, match="not a draft"):
            tools.save_draft(replace=first["id"], subject="Three")
        tools.undo(operation=second["operation"])
        assert store.contents() == [("Drafts", "One", "S"), ("Trash", "Two", "S")]


def test_replace_is_no_way_to_delete_other_mail(maildir):
    maildir.deliver("INBOX", mail("Lease", sender=maildir.email))
    maildir.deliver("Drafts", mail("Filed", sender=maildir.email))
    before = maildir.contents()
    with opened(configured(maildir.config, LOCKED)) as tools:
        for subject, why in (("Lease", "not a draft"), ("Filed", "allow_delete")):
            with pytest.raises(Refused, match=why):
                tools.save_draft(replace=tools.only(subject)["id"], body="x")
    assert maildir.contents() == before


@pytest.mark.parametrize("command", ["^APPEND", "^UID MOVE"])
def test_a_failed_replace_never_loses_the_old_draft(dovecot, command):
    store = ImapStore(dovecot)
    with Proxy(dovecot.port) as proxy:
        config = store.config.replace(f"port = {dovecot.port}", f"port = {proxy.port}")
        with opened(config) as tools:
            first = tools.save_draft(subject="One")
            proxy.before(matching=command, stay_down=True)
            result = tools.save_draft(replace=first["id"], subject="Two")
    assert first["id"] in result["incomplete"]
    subjects = ["One"] if command == "^APPEND" else ["One", "Two"]
    assert store.contents() == [("Drafts", subject, "S") for subject in subjects]


def test_the_old_draft_stays_when_the_new_one_cannot_be_stored(maildir, tools):
    first = tools.save_draft(subject="One")
    (maildir.path / ".Drafts/tmp").rmdir()
    (maildir.path / ".Drafts/tmp").write_text("")
    with pytest.raises(Refused):
        tools.save_draft(replace=first["id"], subject="Two")
    assert len(list((maildir.path / ".Drafts/cur").iterdir())) == 1


def test_a_read_only_account_takes_no_draft(maildir):
    config = configured(maildir.config, "read_only = true\n")
    with opened(config) as tools, pytest.raises(Refused, match="read_only"):
        tools.save_draft(subject="One")


def test_on_gmail_a_replaced_draft_comes_back_with_its_label():
    with Gmail() as gmail, opened(gmail.account_toml() + LOCKED) as tools:
        first = tools.save_draft(subject="One")
        second = tools.save_draft(replace=first["id"], subject="Two")
        tools.sync_mail()
        assert (tools.subjects("in:drafts"), tools.subjects("in:trash")) == (["Two"], ["One"])
        tools.undo(operation=second["operation"])
        tools.sync_mail()
        assert (tools.subjects("in:drafts"), tools.subjects("in:trash")) == (["One"], ["Two"])
