"""A strict authorisation server on loopback, and servers that take its tokens."""

import base64
import hashlib
import http.client
import json
import secrets
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support import radicale
from tests.support.environment import program
from tests.support.pigeonhole import Pigeonhole

HOST = "127.0.0.1"
CLIENT_ID = "the-owners-app"


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.server.answer(self, body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = do_PROPFIND = do_REPORT = _serve

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class AuthServer(_Server):
    """A refresh token works once. Using it again revokes all of its user's tokens."""

    def __init__(self):
        super().__init__()
        self.access, self.refresh, self._spent, self._codes = {}, {}, {}, {}
        self._lock = threading.Lock()
        self.reset()

    def reset(self):
        self.requests = []  # the forms sent to /token
        self.replies = []  # (status, JSON or bytes), given in place of the next answers there
        self.lifetime, self.rotates = 3600, True
        self.on_token = lambda: None
        self.device_user = None

    def toml(self, extra=""):
        urls = f'token_url = "{self.url}/token", device_url = "{self.url}/device"'
        urls += f', authorization_url = "{self.url}/authorize?realm=home"'
        return f'oauth = {{ client_id = "{CLIENT_ID}", {urls}{extra and ", "}{extra} }}\n'

    def issue(self, table, user):
        # As long as Microsoft's, which no SMTP command line holds.
        token = f"SECRET.{secrets.token_urlsafe(900)}"
        table[token] = user
        return token

    def revoke(self, user, *tables):
        for table in tables or (self.access, self.refresh):
            for token in [token for token, owner in table.items() if owner == user]:
                del table[token]

    def answer(self, request, body):
        url = urlsplit(request.path)
        form = dict(parse_qsl(body.decode() or url.query))
        if url.path == "/authorize":
            self._codes[code := secrets.token_hex()] = form
            back = urlencode({"code": code, "state": form["state"]})
            return 302, {"Location": f"{form['redirect_uri']}/?{back}"}, b""
        if url.path == "/token":
            self.requests.append(form)
            self.on_token()
        with self._lock:
            status, content = getattr(self, f"_{url.path[1:]}")(form)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        return status, {"Content-Type": "application/json"}, content

    def _introspect(self, form):
        user = self.access.get(form["token"])
        return 200, {"active": bool(user), "email": user or ""}

    def _device(self, form):
        offer = {"device_code": "SECRET-device", "user_code": "WDJB-MJHT", "interval": 0}
        return 200, {**offer, "verification_uri": f"{self.url}/enter", "expires_in": 600}

    def _token(self, form):
        if self.replies:
            return self.replies.pop(0)
        if form["client_id"] != CLIENT_ID:
            return 401, {"error": "invalid_client"}
        if not (user := self._user_of(form)):
            return 400, {"error": "invalid_grant", "error_description": f"Not valid: {form}"}
        tokens = {"access_token": self.issue(self.access, user), "expires_in": self.lifetime}
        if self.rotates:
            tokens["refresh_token"] = self.issue(self.refresh, user)
        return 200, {"token_type": "Bearer", **tokens}

    def _user_of(self, form):
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:device_code":
            return form["device_code"] == "SECRET-device" and self.device_user
        if form["grant_type"] == "authorization_code":
            asked = self._codes.pop(form["code"])
            proof = base64.urlsafe_b64encode(
                hashlib.sha256(form["code_verifier"].encode()).digest()
            )
            expected = (proof.decode().rstrip("="), "S256", form["redirect_uri"])
            names = ("code_challenge", "code_challenge_method", "redirect_uri")
            return tuple(map(asked.get, names)) == expected and asked["login_hint"]
        token = form["refresh_token"]
        if token in self._spent:
            self.revoke(self._spent[token])
        elif token in self.refresh and self.rotates:
            self._spent[token] = self.refresh.pop(token)
            return self._spent[token]
        return self.refresh.get(token)


class BearerGate(_Server):
    """Lets a request through to Radicale, as `name`, if it has a valid token."""

    def __init__(self, auth, behind, name):
        super().__init__()
        self._auth, self._behind, self._name = auth, behind, name

    def answer(self, request, body):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or token not in self._auth.access:
            return 401, {"WWW-Authenticate": "Bearer"}, b""
        login = base64.b64encode(f"{self._name}:{radicale.PASSWORD}".encode()).decode()
        tls = ssl.create_default_context(cafile=self._behind.ca_file)
        connection = http.client.HTTPSConnection(HOST, self._behind.port, context=tls, timeout=60)
        headers = {**request.headers, "Authorization": f"Basic {login}"}
        connection.request(request.command, request.path, body, headers)
        with connection.getresponse() as response:
            return response.status, dict(response.headers), response.read()


_SETTINGS = """
introspection_mode = post
introspection_url = {url}/introspect
username_attribute = email
active_attribute = active
active_value = true
"""


def oauth_dovecot(auth, mechanisms):
    """IMAP and ManageSieve, which ask `auth` about each token."""
    server = Pigeonhole(mechanisms=f"plain {mechanisms}")
    settings = _SETTINGS.format(url=auth.url)
    if subprocess.check_output([program("dovecot"), "--version"]).startswith(b"2.3"):
        (file := server.root / "oauth2.conf").write_text(settings)
        section = f"passdb {{\ndriver = oauth2\nmechanisms = {mechanisms}\nargs = {file}\n}}\n"
    else:
        section = f"oauth2 {{{settings}}}\n"
    with (server.root / "dovecot.conf").open("a") as config:
        config.write(section)
    return server
