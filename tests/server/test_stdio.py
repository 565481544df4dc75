import base64
import json
import os
import subprocess
from email.message import EmailMessage
from pathlib import Path

import jsonschema
import pytest

from tests.support.mail import mail
from tests.support.room import COMMAND, eventually, served, write_config

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_tools_are_described_and_mail_is_marked_untrusted(maildir, mode):
    with served(maildir.config, mode=mode) as tools:
        listed = tools.portal.call(tools.client.list_tools).tools
        assert "untrusted" in tools.client.instructions
        assert {"search_mail", "read_thread", "manual"} <= {tool.name for tool in listed}
        for tool in listed:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert None not in [v for k, v in tool.annotations if k.endswith("_hint")]
            assert tool.name in tools.manual(topic=tool.name)["text"]


def test_inline_images_come_as_blocks_on_request(maildir):
    message = EmailMessage()
    message["Message-ID"] = "<m@example.com>"
    message.set_content('<p>Look</p><img src="cid:a">', subtype="html")
    message.add_related(PNG, "image", "png", cid="<a>")
    maildir.deliver("INBOX", message.as_bytes())
    with served(maildir.config) as tools:
        tools.sync_mail()
        plain, pictured = (
            tools.portal.call(tools.client.call_tool, "read_mail", {"ids": "m@example.com", **more})
            for more in ({}, {"images": True})
        )
    assert len(plain.content) == 1
    assert base64.b64decode(pictured.content[1].data) == PNG


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("ending", ["eof", "sigterm"])
def test_the_server_leaves_with_its_client_and_takes_its_children(maildir, tmp_path, ending):
    maildir.deliver("INBOX", mail())
    pid_file = tmp_path / "pid"
    write_config(
        f'{maildir.config}[accounts.slow]\nemail = "a@example.org"\n'
        f'password_command = "echo noise; echo $$ > {pid_file}; exec sleep 600"\n'
        'imap = { host = "127.0.0.1", port = 1, security = "none" }\n'
    )
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    requests = [
        {
            "id": 1,
            "method": "initialize",
            "params": hello | {"clientInfo": {"name": "t", "version": "1"}},
        },
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "sync_mail", "arguments": {}}},
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "serve"], stdin=pipe, stdout=pipe, env=os.environ) as server:
        for request in requests:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **request}).encode() + b"\n")
        server.stdin.flush()
        lines = [server.stdout.readline()]
        child = eventually(lambda: pid_file.exists() and pid_file.read_text().strip())
        server.terminate() if ending == "sigterm" else server.stdin.close()
        assert server.wait(30) == 0
        lines += server.stdout.readlines()
    assert {json.loads(line)["jsonrpc"] for line in lines} == {"2.0"}
    assert not is_running(child)
