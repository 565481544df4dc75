"""postroom web."""

import contextlib
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

from postroom.app.room import Postroom
from postroom.system.files import open_private_file
from postroom.web.markup import document, h
from postroom.web.server import WebServer


def run_web(room: Postroom, port: int | None, open_browser: bool) -> int:
    server = WebServer(room, port)
    # Printed plainly, so that a narrow terminal does not break the link.
    print(f"Review your outbox at\n\n  {server.access.link}\n")
    print("Whoever has this link can send your mail: keep it from your assistant. Ctrl-C stops.")
    sys.stdout.flush()
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        if open_browser:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="postroom-"))
            redirect = _write_redirect(Path(folder), server.access.single_use_link())
            # Some browsers do not return until they are closed.
            threading.Thread(target=_open, args=[redirect], daemon=True).start()
        server.run()
    return 0


def _write_redirect(folder: Path, link: str) -> Path:
    """Every user can read a browser's command line, so that names only this private file."""
    path = folder / "open.html"
    head = h("head", h("meta", http_equiv="refresh", content=f"0;url={link}"))
    with open(open_private_file(path), "wb") as file:
        file.write(document(h("html", head, h("body", h("a", "Open postroom", href=link)))))
    return path


def _open(redirect: Path) -> None:
    with contextlib.suppress(webbrowser.Error, OSError):
        if webbrowser.open(redirect.as_uri()):
            return
    print("No browser could be opened. Copy the link into one.", file=sys.stderr)
