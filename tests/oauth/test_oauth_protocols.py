"""Each protocol presents a token, and renews it once when it is refused."""

import re

import pytest

from tests.support.mbsync import Mbsync, Mirrored
from tests.support.oauth import BearerGate
from tests.support.room import Refused, opened
from tests.support.smtp import SmtpServer


def reads_mail_and_rules(owner):
    auth = owner.auth
    config = owner.with_refresh_token() + owner.mailbox.server.sieve_toml()
    assert owner.reads(config)
    auth.revoke(owner.user, auth.access)
    assert owner.reads()
    assert len(auth.requests) == 2
    with opened() as tools:
        tools.sync_mail()
        auth.revoke(owner.user, auth.access)
        assert tools.list_rules() == {"total": 0, "items": []}
    assert len(auth.requests) == 3


def test_imap_and_sieve_with_xoauth2(ada):
    reads_mail_and_rules(ada)
    assert "method=XOAUTH2" in ada.mailbox.server.log()


def test_imap_and_sieve_with_oauthbearer(bo):
    reads_mail_and_rules(bo)
    assert "method=OAUTHBEARER" in bo.mailbox.server.log()


def test_a_server_that_refuses_every_token_causes_one_refresh(ada, auth):
    config = ada.config(f'refresh_token = "{auth.issue(auth.refresh, "eve@example.org")}"')
    for _ in range(2):
        assert "postroom login work" in ada.refusal(config).hint
    assert len(auth.requests) == 2


def test_a_running_server_recovers_from_a_refresh_that_failed(ada, auth):
    token = auth.issue(auth.refresh, ada.user)
    with opened(ada.config(f'access_token = "stale", refresh_token = "{token}"')) as tools:
        auth.replies = [(503, b"")] * 9
        with pytest.raises(Refused, match="connection_failed"):
            tools.sync_mail(account="work")
        auth.replies = []
        tools.sync_mail(account="work")
        assert tools.subjects() == ["Lease"]


def test_a_token_is_never_sent_as_a_password(ada, dovecot):
    ada.mailbox = dovecot.new_user(password="SECRET")
    refusal = ada.refusal(ada.config(line='oauth = { access_token = "SECRET" }'))
    assert "neither XOAUTH2 nor OAUTHBEARER" in refusal.message


@pytest.mark.parametrize("without", ["XOAUTH2", "OAUTHBEARER"])
def test_smtp(ada, auth, without):
    letter = {"to": ["bo@example.org"], "subject": "Hello", "body": "Hello."}
    with SmtpServer(without=[without]) as smtp:
        smtp.token_owner = auth.access.get
        with opened(ada.with_refresh_token() + smtp.toml() + 'send = "direct"') as tools:
            tools.sync_mail()
            auth.revoke(ada.user, auth.access)
            sent = tools.send_mail(**letter)
            assert sent["status"] == "sent", sent
            assert (len(smtp.received), smtp.logins) == (1, [ada.user])
            smtp.token_owner = lambda _: None
            failed = tools.send_mail(**{**letter, "subject": "Again"})
    assert failed["code"] == "auth_failed"
    assert "postroom login work" in str(failed)
    assert "SECRET" not in str(failed)
    assert len(auth.requests) == 3


def test_an_mbsync_account_whose_passcmd_prints_a_token(ada, auth, tmp_path):
    mbsync = Mbsync(ada.mailbox, tmp_path)
    mbsync.run()
    login = f'PassCmd "echo {auth.issue(auth.access, ada.user)}"'
    text = re.sub("Pass .*", login, mbsync.config.read_text())
    mbsync.config.write_text(text.replace("AuthMechs LOGIN", "AuthMechs XOAUTH2"))
    with Mirrored(ada.mailbox, mbsync) as account:
        assert account.writer.folders()


def test_dav(ada, auth, radicale):
    user = radicale.new_user()
    user.make("home")
    with BearerGate(auth, radicale, user.name) as gate:
        calendar = f'[calendars.home]\nurl = "{gate.url}/"\naccount = "work"\n'
        config = f"review_calendar_changes = false\n{ada.with_refresh_token()}{calendar}"
        with opened(config) as tools:
            assert "incomplete" not in tools.list_events()
            auth.revoke(ada.user, auth.access)
            tools.manage_event(action="create", title="Dentist", start="2031-03-04T09:00")
    assert user.stored("home").count("SUMMARY:Dentist") == 1
    assert len(auth.requests) == 2
