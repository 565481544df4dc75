import pytest

from postroom.cli.main import main


@pytest.mark.parametrize(
    "command",
    ["briefing", "search x", "count", "sync", "accounts", "doctor", "login x", "remove x"],
)
def test_without_an_account_a_command_points_to_setup(command, capsys):
    main(command.split())
    assert "postroom setup" in "".join(capsys.readouterr())
