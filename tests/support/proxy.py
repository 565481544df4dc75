"""A loopback TCP proxy that records a plaintext IMAP client's commands and can fail."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

_COMMAND = re.compile(rb"^[A-Za-z]+\d+ ([A-Z].*?)\r$", re.MULTILINE)
_LITERAL = re.compile(rb"\{(\d+)\+?\}\r\n\Z")


@dataclass
class Trap:
    """Springs once. `command` is the one it sprang at, and None until then."""

    answered: bool
    left: int
    matching: str = ""
    call: Callable[[], object] | None = None
    cut: bool = True
    stay_down: bool = False
    command: str | None = None


def without_keywords(line):
    """As `Proxy.rewrite`, makes a server say that it keeps only the standard flags."""
    standard = rb"[PERMANENTFLAGS (\\Answered \\Flagged \\Deleted \\Seen \\Draft)]"
    return re.sub(rb"\[PERMANENTFLAGS \([^)]+\)\]", standard, line)


class Proxy:
    """Listens on `port` and forwards to a port of this machine. Use it in a `with`."""

    def __init__(self, target_port):
        self.target_port = target_port
        self.connections = 0
        self.most_at_once = 0
        self.bytes_down = 0
        self.rewrite = None  # changes each line from the server, as a faulty one would
        self.ignoring = None  # commands with this pattern reach the server as NOOP
        self.answering = None  # given a command, may return an answer to give in the server's place
        self.refusing = False  # while true, new connections are hung up on
        self._traps = []
        self._awaited = {}  # by client: the tag whose answer springs a trap, and the trap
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

    def before(self, n=1, matching="", **how):
        """Cut the connection instead of forwarding the n-th command from now on.

        Only commands in which the pattern `matching` is found count, and LOGOUT never does.
        `call` runs first; with `cut=False` that is all. `stay_down` sets `refusing` and cuts
        the other connections too.
        """
        self._traps.append(trap := Trap(False, n, matching, **how))
        return trap

    def after(self, n=1, matching="", **how):
        """As `before`, once the server has answered. The client has seen none of the answer."""
        self._traps.append(trap := Trap(True, n, matching, **how))
        return trap

    def restore(self):
        """Remove the traps, and accept connections again."""
        self._traps = []
        self.refusing = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        if self.refusing:
            client.close()
            return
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
                self._pass_up(client, server)
            self._pairs.discard((client, server))
            _hang_up(client, server)
            down.join()

    def _pass_up(self, client, server):
        literal_left = 0
        while data := client.recv(65536):
            self._sent.append(data)
            if literal_left > 0:
                literal_left -= len(data)
            elif command := _COMMAND.match(data):
                literal_left = int(size[1]) if (size := _LITERAL.search(data)) else 0
                for trap in self._due(command[1].decode(errors="replace")):
                    if trap.answered:
                        self._awaited[client] = (data.split()[0], trap)
                    elif self._spring(trap):
                        return
                if self.answering and (answer := self.answering(command[1].decode("latin-1"))):
                    literal_left = 0
                    client.sendall(b"%s %s\r\n" % (data.split()[0], answer.encode()))
                    continue
                if self.ignoring and re.search(self.ignoring.encode(), command[1]):
                    data = data.split()[0] + b" NOOP\r\n"
            server.sendall(data)

    def _due(self, command):
        due = []
        with self._lock:
            for trap in self._traps:
                if command != "LOGOUT" and re.search(trap.matching, command):
                    trap.left -= 1
                    if trap.left == 0:
                        trap.command = command
                        due.append(trap)
        return due

    def _spring(self, trap):
        """Whether the connection is to be cut."""
        self.refusing |= trap.stay_down
        if trap.call:
            trap.call()
        if trap.stay_down:
            self.cut()
        return trap.cut

    def _pass_down(self, server, client):
        held = b""
        with suppress(OSError):
            while data := server.recv(65536):
                if client in self._awaited:
                    tag, trap = self._awaited[client]
                    held += data
                    if re.search(rb"(?m)^%s .*\n" % tag, held):
                        del self._awaited[client]
                        if self._spring(trap):
                            break
                    elif not re.search(rb"(?m)^\+.*\n\Z", held):  # the client must go on
                        continue
                    data, held = held, b""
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
