"""`postroom web` as a process."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.room import COMMAND, eventually, postroom, write_config


def test_the_demo_opens_in_a_browser_with_no_secret_in_a_file_or_argument(
    page, tmp_path, private_home
):
    assert postroom("demo").returncode == 0
    [config] = private_home.rglob("demo/config.toml")
    noted, browser = tmp_path / "arguments", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$@" > "{noted}"\n')
    browser.chmod(0o700)
    with subprocess.Popen(
        [*COMMAND, "--config", config, "web"],
        env=os.environ | {"BROWSER": str(browser), "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            link = next(line.strip() for line in process.stdout if "http://" in line)
            opened = eventually(lambda: noted.exists() and noted.read_text().strip())
            redirect = Path(urlsplit(opened).path)
            assert redirect.stat().st_mode & 0o077 == 0
            page.goto(opened, wait_until="commit")
            expect(page.get_by_role("article")).to_contain_text("only goes to this account’s Sent")
            page.get_by_role("button", name="Approve").click()
            expect(page.get_by_role("status")).to_contain_text("Filed in Sent")

            key = re.fullmatch(r"http://127\.0\.0\.1:\d+/\?key=(.{40,})", link)[1].encode()
            files = [f for root in (private_home, tmp_path) for f in root.rglob("*") if f.is_file()]
            assert [file for file in files if key in file.read_bytes()] == []
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (0, "")
    assert not redirect.exists()


def test_a_port_that_cannot_be_used_is_named(maildir):
    write_config(maildir.config)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port in (taken.getsockname()[1], 70000):
            result = postroom("web", "--no-browser", "--port", port)
            assert result.returncode == 1
            assert str(port) in result.stderr and "Traceback" not in result.stderr
