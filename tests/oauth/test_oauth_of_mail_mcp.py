"""mail-mcp's variables sign in with a token."""

import pytest

from tests.support.oauth import CLIENT_ID


@pytest.mark.parametrize("kind", ["oauth2", "xoauth2"])
def test_variables_sign_in_with_a_token(ada, auth, monkeypatch, kind):
    variables = {
        "MAIL_IMAP_HOST": "127.0.0.1",
        "MAIL_IMAP_PORT": str(ada.mailbox.server.port),
        "MAIL_IMAP_SECURE": "false",
        "MAIL_IMAP_STARTTLS": "disabled",
        "MAIL_USER": ada.user,
    }
    if kind == "xoauth2":
        variables["MAIL_ACCESS_TOKEN"] = auth.issue(auth.access, ada.user)
    else:
        variables["MAIL_OAUTH_REFRESH_TOKEN"] = auth.issue(auth.refresh, ada.user)
        variables["MAIL_OAUTH_CLIENT_ID"] = CLIENT_ID
        variables["MAIL_OAUTH_CLIENT_SECRET"] = "secret"
        variables["MAIL_OAUTH_TOKEN_URL"] = f"{auth.url}/token"
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert ada.reads()
    assert len(auth.requests) == (kind == "oauth2")
