import traceback

import keyring
import pytest
from keyring.backends import fail, null

from postroom.config import secrets
from postroom.config.secrets import find_password
from postroom.config.settings import Login
from postroom.model.errors import AuthFailed


@pytest.mark.parametrize(
    ("password", "command", "found"),
    [
        ("${SECRET}", None, "a${b} c"),
        ("pa$$word$HOME", "exit 1", "pa$$word$HOME"),
        (None, r"printf ' två \r\nurl: x\n'", " två "),
        (None, 'echo "${SECRET}"', "a${b} c"),
        (None, ("echo", "${SECRET}; *"), "a${b} c; *"),
        ("${NEVER_SET}", "echo second", "second"),
    ],
)
def test_found(monkeypatch, password, command, found):
    monkeypatch.setenv("SECRET", "a${b} c")
    assert find_password(Login("ada", password, command), "work") == found


@pytest.mark.parametrize(
    ("password", "command", "cause"),
    [
        ("hunter2${NEVER_SET}", None, "NEVER_SET is not set"),
        ("${EMPTY}", None, "EMPTY} is empty"),
        (None, "echo hunter2; echo hunter2 >&2; exit 3", "status 3"),
        (None, "echo; echo hunter2", "printed nothing"),
        (None, r"printf 'hunter2\377'", "UTF-8"),
        (None, ("/no/such/hunter2",), "could not start"),
        (None, "echo hunter2\0", "holds a character"),
        (None, None, "keyring has none for ada or work"),
    ],
)
def test_a_failure_says_what_was_tried_and_no_more(monkeypatch, password, command, cause):
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(AuthFailed, match=cause) as raised:
        find_password(Login("ada", password, command), "work")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value)) + raised.value.hint


def test_a_command_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(secrets, "COMMAND_SECONDS", 0.05)
    with pytest.raises(AuthFailed, match="took over"):
        find_password(Login("ada", password_command="sleep 60"), "work")


@pytest.fixture
def use_keyring():
    yield keyring.set_keyring
    keyring.set_keyring(null.Keyring())


def test_the_keyring_is_asked_for_the_user_then_the_account(use_keyring):
    class Stocked(null.Keyring):
        def get_password(self, service, name):
            return {("postroom", "ada"): "hers", ("postroom", "work"): "its"}.get((service, name))

    use_keyring(Stocked())
    assert find_password(Login("ada"), "work") == "hers"
    assert find_password(Login("bo"), "work") == "its"


def test_a_system_without_a_keyring_says_so(use_keyring):
    use_keyring(fail.Keyring())
    with pytest.raises(AuthFailed, match="has no keyring"):
        find_password(Login("ada"), "work")
