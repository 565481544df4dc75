"""The page served from this process, and a Chromium that can reach nothing else."""

import threading
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from postroom.web.server import WebServer
from tests.support.environment import program

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def serving(room):
    server = WebServer(room)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.access
    finally:
        server.stop()
        thread.join()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=_OFFLINE)
        yield browser
        browser.close()
