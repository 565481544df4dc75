"""A loopback TCP proxy that records a plaintext IMAP client's commands and can fail."""

import re
import socket
import threading
from contextlib import suppress

_COMMAND = re.compile(rb"^[A-Za-z]+\d+ ([A-Z].*?)\r$", re.MULTILINE)


class Proxy:
    """Listens on `port` and forwards to a port of this machine. Use it in a `with`."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.connections = 0
        self.most_at_once = 0
        self.bytes_down = 0
        self.rewrite = None  # changes each line from the server, as a faulty one would
        self._sent = []
        self._pairs = set()
        self._cut_after = None
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    @property
    def sent(self):
        return b"".join(self._sent)

    @property
    def commands(self):
        """What clients sent since `forget`, without tags: "UID FETCH 1:* (FLAGS)"."""
        return [command.decode(errors="replace") for command in _COMMAND.findall(self.sent)]

    def forget(self):
        self._sent.clear()
        self.bytes_down = 0

    def cut(self):
        """Drop every open connection. New ones still work."""
        for pair in list(self._pairs):
            _hang_up(*pair)

    def cut_after(self, count):
        """Drop a connection, once, when the server has sent `count` more bytes."""
        self._cut_after = count

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        target = ("127.0.0.1", self.target_port)
        with suppress(OSError), client, socket.create_connection(target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._pairs.add((client, server))
                self.connections += 1
                self.most_at_once = max(self.most_at_once, len(self._pairs))
            down = threading.Thread(target=self._pass_down, args=(server, client), daemon=True)
            down.start()
            with suppress(OSError):
                while data := client.recv(65536):
                    self._sent.append(data)
                    server.sendall(data)
            self._pairs.discard((client, server))
            _hang_up(client, server)
            down.join()

    def _pass_down(self, server, client):
        with suppress(OSError):
            while data := server.recv(65536):
                if self.rewrite:
                    while not data.endswith(b"\n") and (more := server.recv(65536)):
                        data += more
                    data = b"".join(map(self.rewrite, data.splitlines(keepends=True)))
                self.bytes_down += len(data)
                if self._cut_after is not None:
                    if len(data) >= self._cut_after:
                        last, self._cut_after = data[: self._cut_after], None
                        client.sendall(last)
                        break
                    self._cut_after -= len(data)
                client.sendall(data)
        _hang_up(client, server)


def _hang_up(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
