import json
import re

import pytest

from tests.support.oauth import AuthServer, oauth_dovecot
from tests.support.room import Refused, opened


@pytest.fixture(scope="session")
def shared_auth():
    with AuthServer() as server:
        yield server


@pytest.fixture
def auth(shared_auth):
    shared_auth.reset()
    return shared_auth


@pytest.fixture(scope="session")
def xoauth2_dovecot(shared_auth):
    with oauth_dovecot(shared_auth, "xoauth2") as server:
        yield server


class Owner:
    def __init__(self, auth, mailbox):
        self.auth, self.mailbox, self.user = auth, mailbox, mailbox.user
        mailbox.deliver("INBOX", b"From: bo@example.org\r\nSubject: Lease\r\n\r\nSigned.\r\n")

    def config(self, keys="", line=None):
        without_password = re.sub(r"password = .*\n", "", self.mailbox.account_toml())
        return without_password + (self.auth.toml(keys) if line is None else line)

    def with_refresh_token(self):
        return self.config(f'refresh_token = "{self.auth.issue(self.auth.refresh, self.user)}"')

    def reads(self, config=None):
        with opened(config) as tools:
            tools.sync_mail()
            return tools.subjects() == ["Lease"] and "error" not in json.dumps(tools.sync_mail())

    def refusal(self, config=None):
        with opened(config) as tools, pytest.raises(Refused) as refused:
            tools.sync_mail(account="work")
        assert "SECRET" not in str(refused.value)
        return refused.value


@pytest.fixture
def ada(auth, xoauth2_dovecot):
    return Owner(auth, xoauth2_dovecot.new_user())


@pytest.fixture
def bo(auth):
    """At a server that has only OAUTHBEARER."""
    with oauth_dovecot(auth, "oauthbearer") as server:
        yield Owner(auth, server.new_user())


@pytest.fixture
def secrets(monkeypatch):
    """A keyring that works."""
    kept = {}
    monkeypatch.setattr("keyring.get_password", lambda *entry: kept.get(entry))
    monkeypatch.setattr("keyring.set_password", lambda s, u, text: kept.update({(s, u): text}))
    monkeypatch.setattr("keyring.delete_password", lambda *entry: kept.pop(entry))
    return kept
