import ast
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import postroom
from tests.support.mail import mail
from tests.support.room import write_config
from tests.support.stores import ImapStore


def code_of(action, *arguments, **named):
    with pytest.raises(postroom.PostroomError) as raised:
        action(*arguments, **named)
    return raised.value.code


def test_the_documented_example(maildir, private_home, capsys):
    maildir.deliver("INBOX", mail(subject="Lease"), mail(sender="tom@example.com"))
    maildir.path.rename(private_home / "Maildir")
    page = (Path(__file__).parents[1] / "docs/clients.md").read_text("utf-8")
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)

    exec(example, {})

    assert capsys.readouterr().out.splitlines() == ["Lease", "1 put back", "invalid_argument"]


def test_a_result_holds_only_plain_values(maildir):
    with postroom.Session(write_config(maildir.config)) as session:
        result = session.call("list_accounts")
    assert result["items"][0]["folders"][0]["role"] == "inbox"
    assert ast.literal_eval(repr(result)) == result


def test_importing_the_package_loads_nothing():
    script = "import sys, postroom; print([m for m in sys.modules if m.startswith('postroom.')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_public_names():
    assert all(getattr(postroom, name) for name in postroom.__all__)
    assert [n for n in dir(postroom.Session) if n[0] != "_"] == ["call", "close", "tools"]


@pytest.mark.parametrize("by_config", [False, True])
def test_read_only_holds(maildir, by_config):
    config = write_config("read_only = true\n" * by_config + maildir.config)
    with postroom.Session(config, read_only=not by_config) as session:
        tools = {tool.name: tool for tool in session.tools()}
        assert "query" in tools["search_mail"].input_schema["properties"]
        assert all(tool.read_only for tool in tools.values())
        assert code_of(session.call, "update_mail", query="x", read=True) == "permission_denied"


def test_mail_waits_for_the_owner(dovecot, smtp):
    with postroom.Session(write_config(ImapStore(dovecot).config + smtp.toml())) as session:
        sent = session.call("send_mail", {"to": "grace@example.com"}, subject="Hi", body="Hello")
        assert code_of(session.call, "approve", operation=sent["operation"]) == "invalid_argument"
    assert (sent["status"], smtp.received) == ("awaiting_review", [])


def test_a_picture_comes_as_bytes(maildir):
    Image.new("RGB", (8, 8)).save(picture := io.BytesIO(), "PNG")
    maildir.deliver("INBOX", mail(attachments=[("a.png", "image/png", picture.getvalue())]))
    with postroom.Session(mail=[maildir.path]) as session:
        session.call("sync_mail")
        [hit] = session.call("search_mail")["items"]
        [file] = session.call("read_mail", ids=hit["id"])["items"][0]["attachments"]
        [image] = session.call("read_attachment", id=hit["id"], part=file["part"])["images"]
    assert Image.open(io.BytesIO(image["data"])).size == (8, 8)


def test_every_failure_has_a_code(maildir, tmp_path):
    assert code_of(postroom.Session, tmp_path / "missing.toml") == "config_error"
    assert code_of(postroom.Session, mail=tmp_path / "missing") == "config_error"
    assert code_of(postroom.Session, mail="") == "invalid_argument"
    with postroom.Session(mail=maildir.path) as session:
        assert code_of(session.call, "search_mail", query=object()) == "invalid_argument"
        assert code_of(session.call, "search_mail", "lease") == "invalid_argument"
    session.close()
    assert code_of(session.tools) == "invalid_argument"
