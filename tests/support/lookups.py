"""Loopback stand-ins for DNS and for the web servers that publish autoconfig."""

import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress

import dns.message
import dns.rdatatype
import dns.rrset
import trustme


class Domains:
    """`records` are lists of texts by (name, type). `pages` are by host and path: bytes, or
    the URL to redirect to. The web is a proxy that answers every request itself."""

    def __init__(self):
        self.records, self.pages, self.requests = {}, {}, []


@contextmanager
def stand_ins(folder, monkeypatch):
    domains, authority = Domains(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "web-ca.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("example.org", "autoconfig.example.org").configure_cert(tls)

    class Dns(socketserver.BaseRequestHandler):
        def handle(self):
            query = dns.message.from_wire(self.request[0])
            [question], reply = query.question, dns.message.make_response(query)
            kind = dns.rdatatype.to_text(question.rdtype)
            if texts := domains.records.get((question.name.to_text(True), kind)):
                reply.answer.append(dns.rrset.from_text(question.name, 60, "IN", kind, *texts))
            self.request[1].sendto(reply.to_wire(), self.client_address)

    class Web(socketserver.BaseRequestHandler):
        def handle(self):
            method, target = _request_line(self.request)
            domains.requests.append(f"{method} {target}")
            self.request.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            with suppress(OSError), tls.wrap_socket(self.request, server_side=True) as secure:
                path = _request_line(secure)[1].partition("?")[0]
                page = domains.pages.get(target.removesuffix(":443") + path)
                if isinstance(page, bytes):
                    secure.sendall(
                        b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(page) + page
                    )
                else:
                    status = f"302 Found\r\nLocation: {page}" if page else "404 Not Found"
                    secure.sendall(f"HTTP/1.0 {status}\r\nContent-Length: 0\r\n\r\n".encode())

    here = ("127.0.0.1", 0)
    with socketserver.UDPServer(here, Dns) as names, socketserver.TCPServer(here, Web) as web:
        monkeypatch.setenv("POSTROOM_DNS", f"127.0.0.1:{names.server_address[1]}")
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "web-ca.pem"))
        for name in ("https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{web.server_address[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for server in (names, web):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield domains
        finally:
            names.shutdown()
            web.shutdown()


def _request_line(connection):
    with connection.makefile("rb") as file:
        first = file.readline().decode()
        while file.readline().strip():
            pass
    return first.split()[:2]


def autoconfig(
    imap_port, smtp_port, host="127.0.0.1", socket_type="STARTTLS", user="%EMAILADDRESS%"
):
    def server(tag, kind, port):
        return (
            f'<{tag} type="{kind}"><hostname>{host}</hostname><port>{port}</port>'
            f"<socketType>{socket_type}</socketType><username>{user}</username></{tag}>"
        )

    servers = (
        server("incomingServer", "pop3", 110)
        + server("incomingServer", "imap", imap_port)
        + server("outgoingServer", "smtp", smtp_port)
    )
    return f"<clientConfig><emailProvider>{servers}</emailProvider></clientConfig>".encode()
