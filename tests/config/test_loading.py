import json
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest

from postroom.config.files import read_config
from postroom.config.loader import load_settings, parse_settings
from postroom.config.settings import AccountSettings, Endpoint, Identity, Login, Settings
from postroom.model.errors import ConfigError
from scripts.generate_docs import config_schema, key_tables

DOCS = Path(__file__).parents[2] / "docs"
WORK = '[accounts.work]\nemail = "ada@example.org"\n'
FULL = f"""\
attachment_dirs = "~/Documents"
{WORK}password = "${{NEVER_SET}}"
aliases = "job"
identities = ["a@example.org", {{ email = "b@example.org", name = "Åsa $${{x}}" }}]
folders = {{ sent = "Envoyés" }}
imap = {{ host = "${{HOST}}", ca_file = "ca.pem" }}
smtp = {{ host = "::1", security = "none", connect_port = "${{PORT}}" }}
[accounts.old]
path = "mail/old.mbox"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("HOST", "imap.example.org")
    monkeypatch.setenv("PORT", "2525")

    def load(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return parse_settings(read_config(tmp_path / "config.toml", True), tmp_path / "config.toml")

    return load


def refusal(load, text, **options):
    with pytest.raises(ConfigError) as raised:
        load(text, **options)
    said = f"{raised.value.message} {raised.value.hint}"
    assert "config.toml: " in said
    assert "hunter2" not in said
    return said


def fits_schema(text):
    return jsonschema.Draft7Validator(config_schema()).is_valid(tomllib.loads(text))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \t\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_full_file_reads_the_same_however_it_is_saved(load, tmp_path, encoding, line_end):
    work = AccountSettings(
        "work",
        "ada@example.org",
        aliases=("job",),
        identities=(Identity("a@example.org"), Identity("b@example.org", "Åsa ${x}")),
        folders=(("sent", "Envoyés"),),
        imap=Endpoint("imap.example.org", 993, ca_file=tmp_path / "ca.pem"),
        smtp=Endpoint("::1", 25, "none", connect_port=2525),
        login=Login("ada@example.org", "${NEVER_SET}"),
    )
    old = AccountSettings("old", path=tmp_path / "mail" / "old.mbox")
    assert load(FULL.replace("\n", line_end), encoding) == Settings(
        (work, old), discover=False, attachment_dirs=(Path.home() / "Documents",)
    )


def test_a_missing_file_is_an_error_only_when_required(tmp_path):
    assert parse_settings(read_config(tmp_path / "none.toml", False), tmp_path) == Settings()
    with pytest.raises(ConfigError, match=r"none\.toml"):
        read_config(tmp_path / "none.toml", required=True)
    with pytest.raises(ConfigError, match="cannot be read"):
        read_config(tmp_path, required=False)


def test_discovery_stays_on_until_an_account_has_a_source(load):
    assert load(WORK).discover
    assert not load(WORK + 'path = "x"').discover
    assert load(f'discover = true\n{WORK}path = "x"').discover


def test_plaintext_needs_loopback_or_consent(load):
    remote = WORK + 'imap = { host = "example.org", security = "none"%s }'
    assert "allow_plaintext" in refusal(load, remote % "")
    for addition in (", allow_plaintext = true", ', connect_host = "localhost"'):
        assert load(remote % addition).accounts[0].imap.port == 143
    tunnel = 'imap = { host = "localhost", connect_host = "example.org", security = "none" }'
    assert "allow_plaintext" in refusal(load, WORK + tunnel)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (WORK + 'pasword = "hunter2"', "work.pasword is not a known key; the nearest is password"),
        (WORK + 'host = "x"', "belongs in `imap`"),
        (WORK + 'provider = "x"', "accounts.work.provider must be one of"),
        (WORK + 'password = ["hunter2"]', "accounts.work.password must be text"),
        (WORK + "password_command = []", "password_command must be a command"),
        (WORK + 'send = "hunter2"', "accounts.work.send must be one of"),
        (WORK + 'send = "Direct"', 'Did you mean "direct"'),
        (WORK + 'read_only = "false"', "read_only must be true or false"),
        (WORK + 'identities = ["a@example.org", "hunter2"]', "identities[1].email must be an"),
        (WORK + 'imap = "example.org"', "imap must be a table"),
        (WORK + "imap = { port = 993 }", "imap.host is missing"),
        (WORK + 'imap = { host = "example.org:993" }', "without a scheme or port"),
        (WORK + 'imap = { host = "x", port = 70000 }', "port must be a whole number from 1"),
        (WORK + 'imap = { host = "x", port = true }', "port must be a whole number"),
        (WORK + 'imap = { host = "x", port = "993" }', "without quotes"),
        (WORK + 'path = ""', "path must be a path"),
        ('[[accounts]]\nemail = "a@example.org"', "[accounts.NAME]"),
        ('[accounts.""]', "empty name"),
    ],
)
def test_loader_and_schema_both_refuse(load, text, said):
    assert said in refusal(load, text)
    assert not fits_schema(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (WORK + "[accounts.WORK]", "accounts.WORK shares a name or alias with accounts.work"),
        (WORK + '[accounts.b]\naliases = "Work"', "accounts.b shares a name"),
        (WORK + 'path = "x"\nimap = { host = "x" }', "both imap and path"),
        ('[accounts.a]\nimap = { host = "x" }', "set email or user"),
        (WORK + 'user = "${NEVER_SET}"', "user cannot be read: the environment variable NEVER_SET"),
        (WORK + "poll_seconds = nan", "poll_seconds must be a number"),
        (WORK + "password = hunter2\n", "line 3 (password)"),
        (WORK + 'password = "hunter2\x01"\n', "line 3 (password): Illegal character."),
        (WORK + 'password = "hunter2', "end of the file (password)"),
        (f"```toml\n{WORK}```", "Markdown"),
        (WORK + "password = “hunter2”", "curly"),
        (WORK + r'path = "C:\Users\ada"', "single quotes"),
        (WORK + r'path = "C:\temp\new"', "single quotes"),
        pytest.param("a = " + "[" * 5000, "deeply nested", id="deep"),
    ],
)
def test_other_errors_name_their_cause(load, text, said):
    assert said in refusal(load, text)


def test_a_legacy_encoding_is_not_guessed(load):
    assert "line 3 is not valid UTF-8" in refusal(load, WORK + 'user = "é"', encoding="cp1252")


def test_a_password_keeps_its_blanks_and_stays_out_of_the_repr(load):
    settings = load(WORK + 'password = " hunter2 "\npassword_command = ["echo", "hunter2"]')
    assert settings.accounts[0].login == Login("ada@example.org", " hunter2 ", ("echo", "hunter2"))
    assert "hunter2" not in repr(settings)


def test_loader_and_schema_accept_the_examples(load):
    jsonschema.Draft7Validator.check_schema(config_schema())
    manual = (DOCS / "configuration.md").read_text("utf-8")
    for text in (FULL, *re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)):
        assert load(text).accounts
        assert fits_schema(text)


def test_the_generated_docs_are_current():
    assert json.loads((DOCS / "config.schema.json").read_text("utf-8")) == config_schema()
    manual = (DOCS / "configuration.md").read_text("utf-8")
    assert manual.split("<!-- keys -->")[1].split("<!-- /keys -->")[0].strip() == key_tables()


def test_having_no_file_is_the_same_as_having_one_without_keys(tmp_path):
    path = tmp_path / "config.toml"

    assert load_settings(b"", path) == load_settings(b"# nothing yet", path)


def test_the_schema_lets_only_a_preset_supply_the_host():
    assert fits_schema('[accounts.a]\nprovider = "proton"\nimap.ca_file = "x"')
    assert not fits_schema('[accounts.a]\nemail = "a@example.org"\nimap.ca_file = "x"')
