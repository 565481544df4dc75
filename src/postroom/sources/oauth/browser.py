"""Signing in with a browser: a code with PKCE, sent back to this machine (RFC 8252)."""

import base64
import hashlib
import queue
import secrets
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode

from postroom.model.errors import AuthFailed
from postroom.sources.oauth.authority import Authority, Denied, Grant

WAIT_SECONDS = 600


def grant_by_browser(authority: Authority, scope: str, visit: Callable[[str], None]) -> Grant:
    page = authority.require("authorization_url", authority.authorization_url)
    authority.require("token_url", authority.token_url)
    verifier = secrets.token_urlsafe(64)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
    with _Listener() as listener:
        # Microsoft's portal takes only the name; others advise the address.
        host = "localhost" if authority.is_microsoft else "127.0.0.1"
        redirect = f"http://{host}:{listener.server_address[1]}"
        query = {
            **dict(authority.preset.authorize_parameters),
            "response_type": "code",
            "client_id": authority.oauth.client_id,
            "redirect_uri": redirect,
            "scope": scope,
            "state": listener.state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
            "login_hint": authority.user,
        }
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            filled = urlencode({name: value for name, value in query.items() if value})
            visit(f"{page}{'&' if '?' in page else '?'}{filled}")
            answer = listener.wait()
        finally:
            listener.shutdown()
    if "code" not in answer:
        raise Denied("The provider", answer.get("error"), answer.get("error_description"))
    form = {"code": answer["code"], "redirect_uri": redirect, "code_verifier": verifier}
    return authority.grant({"grant_type": "authorization_code", **form})


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True  # a browser opens connections that it never uses

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Redirect)
        self.state = secrets.token_urlsafe(32)
        self.answers: queue.Queue[dict[str, str]] = queue.Queue()

    def wait(self) -> dict[str, str]:
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            with suppress(queue.Empty):  # in short waits, which Ctrl-C can end on Windows
                return self.answers.get(timeout=0.2)
        raise AuthFailed("The browser did not finish the sign-in in time.", hint="Try again.")

    def handle_error(self, request: object, client_address: object) -> None:
        """A browser that hangs up is no concern of the owner's."""


class _Redirect(BaseHTTPRequestHandler):
    server: _Listener
    timeout = 30

    def do_GET(self) -> None:
        answer = dict(parse_qsl(self.path.partition("?")[2]))
        is_ours = secrets.compare_digest(
            answer.get("state", "").encode(), self.server.state.encode()
        )
        text = b"You can close this page. The terminal shows how the sign-in went."
        try:
            self.send_response(200 if is_ours else 400)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(text if is_ours else b"This is not the sign-in that postroom began.")
        finally:
            if is_ours:
                self.server.answers.put(answer)

    def log_message(self, format: str, *args: object) -> None:
        """The request holds the code."""
