import pytest

from postroom.cli.main import main


@pytest.mark.parametrize(
    "command",
    ["briefing", "search x", "count", "sync", "accounts", "doctor", "login x", "remove x"],
)
def test_without_an_account_a_command_points_to_setup(command, capsys):
    main(command.split())
    assert "postroom setup" in "".join(capsys.readouterr())


def test_setup_says_that_a_found_account_still_needs_its_variables(monkeypatch, capsys):
    monkeypatch.setenv("MAIL_IMAP_HOST", "127.0.0.1")
    monkeypatch.setenv("MAIL_USER", "ada@example.org")
    monkeypatch.setenv("MAIL_PASSWORD", "secret")
    assert main(["setup", "--yes", "--no-sync"]) == 0
    assert "not copied" in capsys.readouterr().out
