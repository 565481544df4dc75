"""What Radicale never does, from a scripted server on loopback."""

import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from postroom.model.errors import PermissionDenied
from postroom.model.records import StoreKind
from postroom.sources.dav import connections
from postroom.sources.dav.client import Client
from postroom.sources.dav.credentials import Authorization
from postroom.sources.dav.sites import is_same_site, origin_of
from tests.support.calendars import calendar, event
from tests.support.room import Refused, opened

LUNCH = calendar(event("SUMMARY:Lunch", "DTSTART:20270302T110000Z"))
MARCH = {"start": "2027-03-01", "end": "2027-04-01"}
LOGIN = "user = 'me'\npassword = 'secret'\n"
CALENDAR = '<resourcetype><calendar xmlns="urn:ietf:params:xml:ns:caldav"/></resourcetype>'


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.seen.append((self.command, self.headers))
        status, headers, body = self.server.script(self)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body.encode())} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())
        self.close_connection = True  # unannounced, as after a server's idle time

    do_GET = do_PUT = do_PROPFIND = do_REPORT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(script):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.script, server.seen = script, []
            server.handle_error = lambda *_: None  # a client that gave up has hung up
            server.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


def opened_at(url, more=LOGIN):
    return opened(f"review_calendar_changes = false\n[calendars.home]\nurl = '{url}'\n{more}")


def multistatus(properties):
    responses = "".join(
        f"<response><href>{href}</href><propstat><prop>{own}</prop>"
        "<status>HTTP/1.1 200 OK</status></propstat></response>"
        for href, own in properties.items()
    )
    return 207, {}, f'<multistatus xmlns="DAV:">{responses}</multistatus>'


def poor_server(request):
    """No ctag, no multiget, weak ETags, and an item that it lists but does not give."""
    if request.path == "/.well-known/caldav":
        return 301, {"Location": "/c/"}, ""
    if (request.command, request.path) == ("GET", "/c/a.ics"):
        return 200, {"ETag": 'W/"1"'}, LUNCH
    if request.command != "PROPFIND" or request.path == "/":
        return 404, {}, ""
    members = dict.fromkeys(["/c/a.ics", "/c/b.ics"], '<getetag>W/"1"</getetag>')
    if request.path in members:
        return multistatus({request.path: members[request.path]})
    return multistatus({"/c/": CALENDAR} | (members if request.headers["Depth"] == "1" else {}))


def test_a_poor_server_is_read_and_never_written_blindly(serve):
    server = serve(poor_server)
    with opened_at(server.url) as tools:
        result = tools.list_events(**MARCH)
        assert [each["title"] for each in result["items"]] == ["Lunch"]
        assert "would not give 1" in result["incomplete"]
        with pytest.raises(Refused, match="no strong ETag"):
            tools.manage_event(action="update", id="a", title="x")
    assert "PUT" not in dict(server.seen)


def test_the_login_does_not_follow_a_redirect_to_another_server(serve):
    other = serve(poor_server)
    server = serve(lambda request: (307, {"Location": other.url + "/c/"}, ""))
    with opened_at(server.url) as tools, pytest.raises(Refused, match="nothing was sent there"):
        tools.list_events(calendar="home")
    assert other.seen == []


def test_the_login_follows_to_a_sibling_host_but_not_down_to_http():
    class Redirecting:
        def exchange(self, method, url, headers, body):
            asked.append((url, headers["Authorization"]))
            return connections.Answer(url, 301, {"Location": hops[len(asked)]}, b"")

    hops, asked = (
        ["https://dav.example.org/", "https://p7.example.org/", "http://p7.example.org/"],
        [],
    )
    login = Authorization("ada", lambda: "x")
    with pytest.raises(PermissionDenied, match="not encrypted"):
        Client(hops[0], login, Redirecting()).request("GET", hops[0])
    assert asked == [(url, "Basic YWRhOng=") for url in hops[:2]]


def test_the_principal_gives_several_homes_and_the_owners_addresses(serve):
    caldav = 'xmlns:C="urn:ietf:params:xml:ns:caldav"'
    tree = {
        "/": "<current-user-principal><href>/me/</href></current-user-principal>",
        "/me/": f"<C:calendar-home-set {caldav}><href>/a/</href><href>/b/</href>"
        f"</C:calendar-home-set><C:calendar-user-address-set {caldav}><href>/me/</href>"
        "<href>MAILTO:me@example.org</href></C:calendar-user-address-set>",
    }
    server = serve(
        lambda r: multistatus({r.path: tree[r.path]} if r.path in tree else {r.path * 2: CALENDAR})
    )
    with opened_at(server.url) as tools:
        stores = tools.room.stores.of(StoreKind.CALENDAR).stores
    assert [(s.name, s.addresses) for s in stores] == [(n, ("me@example.org",)) for n in "ab"]


@pytest.mark.parametrize(
    ("configured", "other", "is_same"),
    [
        ("https://caldav.icloud.com", "https://p37-caldav.icloud.com:443", True),
        ("http://example.org", "https://dav.example.org", True),
        ("https://example.org", "http://example.org", False),
        ("https://example.org", "https://example.org.example.net", False),
        ("https://one.co.uk", "https://two.co.uk", False),
        ("https://one.duckdns.org", "https://two.duckdns.org", False),
        ("https://192.0.2.1", "https://198.51.2.1", False),
        ("https://localhost:1", "https://localhost:2", False),
    ],
)
def test_what_counts_as_one_site(configured, other, is_same):
    assert is_same_site(origin_of(configured), origin_of(other)) == is_same


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((207, {}, '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'), "DOCTYPE"),
        ((207, {}, "<multistatus"), "not valid XML"),
        ((207, {}, " " * 2000), "is over"),
        ((207, {"Content-Length": 500}, "<"), "cut short"),
        ((302, {"Location": "/"}, ""), "without end"),
        ((302, {"Location": "mailto:a@example.org"}, ""), "not a valid http"),
        ((401, {"WWW-Authenticate": 'Digest realm="x"'}, ""), "Digest"),
        ((503, {}, ""), "HTTP 503"),
    ],
)
def test_a_bad_answer_is_named(serve, monkeypatch, answer, cause):
    monkeypatch.setattr(connections, "MOST_BYTES", 1000)
    with opened_at(serve(lambda request: answer).url) as tools, pytest.raises(Refused, match=cause):
        tools.list_events(calendar="home")


def test_a_silent_server_times_out(serve):
    is_over = threading.Event()
    server = serve(lambda request: is_over.wait(60) and (404, {}, ""))
    with opened_at(server.url, "timeout = 1") as tools, pytest.raises(Refused, match="timed out"):
        tools.list_events(calendar="home")
    is_over.set()


def test_a_subscription_is_read_only_and_survives_a_bad_download(serve):
    server = serve(lambda r: (200, {"ETag": '"1"'}, LUNCH) if r.command == "GET" else (405, {}, ""))
    with opened_at(server.url + "/token/basic.ics", "") as tools:
        assert len(tools.list_events(**MARCH)["items"]) == 1
        assert [method for method, _ in server.seen] == ["PROPFIND", "GET"]
        with pytest.raises(Refused, match="subscription"):
            tools.manage_event(action="delete", id="a")
        server.script = lambda request: (200, {}, "<html>Sign in</html>")
        result = tools.list_events(refresh=True, **MARCH)
        assert server.seen[-1][1]["If-None-Match"] == '"1"'
        assert len(result["items"]) == 1
        assert "not refreshed" in result["incomplete"]
        assert "token" not in str(result)


def test_a_store_key_does_not_hold_a_secret_url(serve):
    with opened_at(serve(None).url + "/token/basic.ics", "") as tools:
        [shelf] = tools.room.stores.shelves_of(StoreKind.CALENDAR)
        assert "token" not in shelf.id
