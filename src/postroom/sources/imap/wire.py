"""The IMAP conversation over our own socket, and its trace for the log."""

import base64
import itertools
import os
import re
import socket
import struct
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from postroom.config.settings import Endpoint
from postroom.model import log
from postroom.model.errors import ConnectionFailed, TlsFailed
from postroom.sources import network
from postroom.sources.imap.errors import (
    Dismissed,
    Dropped,
    ImapRefused,
    Throttled,
    TimedOut,
    is_throttled,
)
from postroom.sources.imap.responses import Untagged, capabilities, printable

_LOGINS = ("LOGIN", "AUTHENTICATE")
_MOST_LINES = 100
_MOST_BYTES = 900
_QUOTED = re.compile(rb'"(?>[^"\\]|\\.)*+"?')
_ATOM = re.compile(rb"[^\s()]+")
_SEARCH_KEY = re.compile(
    rb"[\d:,*]+|SEARCH|CHARSET|UTF-8|RETURN|ALL|OR|NOT|UID|HEADER|TEXT|BODY|SUBJECT|FROM|TO|B?CC"
    rb"|(?:SENT)?(?:SINCE|BEFORE|ON)|(?:UN)?(?:SEEN|FLAGGED|DELETED|ANSWERED|DRAFT|KEYWORD)"
    rb"|LARGER|SMALLER|MODSEQ|X-GM-[A-Z]+"
)
_MAX_LINE = 128 << 20  # a SEARCH result of ten million UIDs is one line
_MAX_LITERAL = 1 << 30
_SEND_BYTES = 1 << 16
# Commands sent ahead must fit the sockets, or both ends would wait for the other to read.
_AHEAD_BYTES = 24_000
_RECEIVE_BYTES = 1 << 18
_VERSIONS = {"IMAP4", "IMAP4REV1", "IMAP4REV2"}
_FETCH = re.compile(rb"\* (\d+) FETCH( \([^\r\n{]*(?:\{(\d{1,99})\})?)\r\n")
_UNTAGGED = re.compile(rb"\* (?:(\d+) )?([A-Z-]+)(?: (.*))?")
_TAGGED = re.compile(rb"(\w+) ([A-Z]+) (.*)")
_RESPONSE_CODE = re.compile(rb"\[([A-Z-]+)(?: (.*))?\]")
_LITERAL = re.compile(rb"\{(\d{1,99})\}\Z")
_ENDS_COMMAND = re.compile(rb"[\0\r\n]")
_LINGER = struct.Struct("HH" if sys.platform == "win32" else "ii")
_numbers = itertools.count(1)


class Answer(NamedTuple):
    refusal: str  # why the command was refused, if it was
    untagged: Untagged
    is_early: bool  # it ended before an earlier command, which then got its responses


class Trace:
    """Logs one connection's conversation, without passwords, search terms or mail."""

    def __init__(self) -> None:
        self._name = f"IMAP #{next(_numbers)}"

    def greeted(self, greeting: bytes, capabilities: Sequence[str]) -> None:
        if log.is_tracing():
            self._line("<", greeting)
            self._line("<", " ".join(("* CAPABILITY", *capabilities)).encode())

    def sent(self, command: str, arguments: Sequence[bytes] = ()) -> None:
        if not log.is_tracing():
            return
        text = b"" if command in _LOGINS else b" ".join(arguments)
        if _is_search(command, arguments):
            text = _ATOM.sub(
                lambda word: word[0] if _SEARCH_KEY.fullmatch(word[0]) else b"...",
                _QUOTED.sub(b"...", text),
            )
        self._line(">", command.encode() + b" " + text)

    def answered(self, command: str, untagged: Untagged, status: str, text: bytes) -> None:
        if not log.is_tracing():
            return
        if command in _LOGINS:  # some servers repeat the line that they refuse
            untagged, text = {"CAPABILITY": untagged.get("CAPABILITY", [])}, b""
        self.heard(untagged)
        self._line("<", status.encode() + b" " + text)

    def heard(self, untagged: Untagged) -> None:
        if not log.is_tracing():
            return
        notes = b" ".join(each for each in untagged.get("OK", ()) if isinstance(each, bytes))
        for kind, pieces in untagged.items():
            if b"[" + kind.encode() in notes:  # a response code, shown with its OK
                continue
            shown = pieces[: 3 if kind == "FETCH" else _MOST_LINES]
            for piece in shown:
                # A literal, which is where mail comes, is the second of a pair.
                line = (piece[0] if isinstance(piece, tuple) else piece) or b""
                if kind == "FETCH":
                    line = _QUOTED.sub(b'"..."', line)
                self._line("<", b"* " + kind.encode() + b" " + line)
            if more := len(pieces) - len(shown):
                self._line("<", f"* {kind} and {more} more lines".encode())

    def _line(self, direction: str, text: bytes) -> None:
        log.trace(self._name, f"{direction} {text[:_MOST_BYTES].decode(errors='replace').strip()}")


def _is_search(command: str, arguments: Sequence[bytes]) -> bool:
    return command == "SEARCH" or (command == "UID" and arguments[0].upper() == b"SEARCH")


class Wire:
    """Sends commands and collects their responses (RFC 9051 2.2).

    Making one connects, reads the greeting and secures the connection as configured.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._trace = Trace()
        self._received = bytearray()
        self._untagged: Untagged = {}
        # By tag: the status and text that completed a command, or None while it runs.
        self._results: dict[bytes, tuple[str, bytes] | None] = {}
        # Random, so that no line of a message can pass for the end of a command.
        prefix = bytes(ord("A") + byte % 16 for byte in os.urandom(4))
        self._tags = (b"%s%d" % (prefix, number) for number in itertools.count())
        self._idle_tag = b""
        self.sock = network.connect(endpoint)
        try:
            self._read_greeting()
            if endpoint.security == "starttls":
                self._start_tls()
        except BaseException:
            self.shutdown()
            raise

    def run(self, name: str, *arguments: bytes, literal: bytes | None = None) -> Untagged:
        """Send one command, ending in `literal` if given, and return what the server said."""
        self._trace.sent(name, arguments)
        size = () if literal is None else (b"{%d}" % len(literal),)
        with self._failures():
            tag, line = self._command(name, *arguments, *size)
            self._send_line(line)
            if literal is not None and self._await_continuation(tag):
                self._send(literal)
                self._send_line(b"")
            return self._finish(tag, name, arguments)

    def authenticate(self, mechanism: str, *answers: bytes) -> Untagged:
        """Give fixed answers to the server's challenges, and cancel if it asks for more."""
        self._trace.sent("AUTHENTICATE")
        encoded = map(base64.b64encode, answers)
        with self._failures():
            tag, line = self._command("AUTHENTICATE", mechanism.encode())
            self._send_line(line)
            while self._await_continuation(tag):
                self._send_line(next(encoded, b"*"))
            return self._finish(tag, "AUTHENTICATE")

    def run_together(self, commands: Sequence[tuple[Any, ...]]) -> list[Answer]:
        """Run commands without waiting for each (RFC 9051 5.5). Hundreds share a round trip."""
        answers = []
        with self._failures():
            waiting = deque((*self._command(*command), command) for command in commands)
            while waiting:
                sent, lines = [], bytearray()
                while waiting and len(lines) < _AHEAD_BYTES:
                    tag, line, command = waiting.popleft()
                    sent.append((tag, command))
                    lines += line + b"\r\n"
                self._send(bytes(lines))
                for tag, (name, *arguments) in sent:
                    self._trace.sent(name, arguments)
                    is_early = self._results[tag] is not None
                    status, text = self._await_result(tag)
                    refusal = "" if status == "OK" else printable(text) or status
                    answers.append(Answer(refusal, untagged := self._take_untagged(), is_early))
                    self._trace.answered(name, untagged, status, text)
        return answers

    def start_idle(self) -> Untagged:
        """Begin IDLE (RFC 2177). Until `end_idle`, only `poll` may be called."""
        with self._failures():
            self._idle_tag, line = self._command("IDLE")
            self._trace.sent("IDLE")
            self._send_line(line)
            if not self._await_continuation(self._idle_tag):
                raise ImapRefused("IDLE", "it is not available", self._take_untagged())
        return self._take_untagged()

    def poll(self, seconds: float) -> Untagged:
        """Return what the server says by itself within `seconds`."""
        with self._failures():
            self.sock.settimeout(max(seconds, 0.001))
            with suppress(TimeoutError):
                if not self._received:
                    self._receive()
            self.sock.settimeout(self._endpoint.timeout)
            while self._received:
                self._read_response()
            if self._results[self._idle_tag] or "BYE" in self._untagged:
                raise ConnectionError("the server ended IDLE")
        self._trace.heard(self._untagged)
        return self._take_untagged()

    def end_idle(self) -> Untagged:
        with self._failures():
            self._trace.sent("DONE")
            self._send_line(b"DONE")
            self._await_result(self._idle_tag)
        self._idle_tag = b""
        return self._take_untagged()

    def leave(self) -> None:
        """Log out without waiting for an answer, which may never come."""
        with suppress(OSError):
            self.sock.settimeout(0)
            self._send((b"DONE\r\n" if self._idle_tag else b"") + b"Z1 LOGOUT\r\n")
        self.shutdown()

    def shutdown(self) -> None:
        self.sock.close()

    def reset_on_close(self, reset: bool) -> None:
        """While set, closing the socket, or the death of the process, discards unsent bytes."""
        with suppress(OSError):
            self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER.pack(reset, 0))

    def interrupt(self) -> None:
        """Make the call in progress fail. This is the one method that another thread may use."""
        with suppress(OSError):
            # SSLSocket's own method would strip TLS from under that call.
            socket.socket.shutdown(self.sock, socket.SHUT_RDWR)

    def _read_greeting(self) -> None:
        with self._failures():
            greeting = self._read_line()
            self._note_response(greeting)
            self.is_preauthenticated = "PREAUTH" in self._untagged
            if not (self.is_preauthenticated or "OK" in self._untagged):
                raise ConnectionError(repr(greeting))
            if "CAPABILITY" not in self._untagged:  # most greetings have it (RFC 9051 7.1)
                tag, line = self._command("CAPABILITY")
                self._send_line(line)
                self._await_result(tag)
            self.capabilities = capabilities(self._take_untagged())
            if not self.capabilities:
                raise ConnectionError("no CAPABILITY response from server")
            if _VERSIONS.isdisjoint(self.capabilities):
                raise ConnectionError("server not IMAP4 compliant")
        self._trace.greeted(greeting, self.capabilities)

    def _start_tls(self) -> None:
        where = network.address_of(self._endpoint)
        not_offered = TlsFailed(
            f"{where} does not offer STARTTLS, so the password was not sent.",
            hint='Try security = "tls" on port 993.',
        )
        # After a PREAUTH greeting there is no way to start TLS.
        if self.is_preauthenticated or "STARTTLS" not in self.capabilities:
            raise not_offered
        try:
            self.run("STARTTLS")
        except ImapRefused:
            raise not_offered from None
        self._received.clear()  # whatever came before the handshake is unverified
        self.sock = network.start_tls(self.sock, self._endpoint)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        where = network.address_of(self._endpoint)
        try:
            yield
        except TimeoutError:
            raise TimedOut(
                f"{where} did not answer within {self._endpoint.timeout:g} seconds.",
                hint="Check the network, and that the account's security suits its port.",
            ) from None
        except OSError as error:
            if farewell := self._take_untagged().get("BYE"):
                reason = printable(farewell[-1])
                if is_throttled(reason):
                    raise Throttled(reason) from None
                raise Dismissed(f"{where} ended the connection: {reason}") from None
            raise Dropped(
                f"The connection to {where} failed: {printable(network.cause_of(error))}.",
                hint="Try again. If it lasts, check the account's port and security.",
            ) from None

    def _command(self, name: str, *arguments: bytes) -> tuple[bytes, bytes]:
        """Return a new tag and the line to send, without its end."""
        tag = next(self._tags)
        line = b" ".join((tag, name.encode(), *arguments))
        if _ENDS_COMMAND.search(line):
            raise ImapRefused(_full_name(name, arguments), "it holds a control character", {})
        self._results[tag] = None
        return tag, line

    def _finish(self, tag: bytes, name: str, arguments: Sequence[bytes] = ()) -> Untagged:
        status, text = self._await_result(tag)
        untagged = self._take_untagged()
        self._trace.answered(name, untagged, status, text)
        if status != "OK":
            raise ImapRefused(_full_name(name, arguments), printable(text), untagged)
        return untagged

    def _await_continuation(self, tag: bytes) -> bool:
        """Return whether the server asks for more, instead of completing the command."""
        while not self._results[tag]:
            if self._read_response():
                return True
        return False

    def _await_result(self, tag: bytes) -> tuple[str, bytes]:
        while not (result := self._results[tag]):
            if "BYE" in self._untagged:
                raise ConnectionError
            self._read_response()
        del self._results[tag]
        return result

    def _take_untagged(self) -> Untagged:
        untagged, self._untagged = self._untagged, {}
        return untagged

    def _read_response(self) -> bool:
        """Read one response, and return whether it is a request to continue."""
        if match := _FETCH.match(self._received):  # a short cut, since one comes for every message
            line, size = b"".join(match.group(1, 2)), match[3]
            del self._received[: match.end()]
            self._note_untagged("FETCH", line, size)
        elif (line := self._read_line()).startswith(b"+"):
            return True
        else:
            self._note_response(line)
        return False

    def _note_response(self, line: bytes) -> None:
        if match := _UNTAGGED.match(line):
            kind, text = match[2].decode(), b" ".join(filter(None, match.group(1, 3)))
            text = self._note_untagged(kind, text, _literal_size(text))
        elif (match := _TAGGED.match(line)) and match[1] in self._results:
            kind, text = self._results[match[1]] = match[2].decode(), match[3]
        else:
            raise ConnectionError(f"unexpected response: {line!r}")
        if kind in ("OK", "NO", "BAD") and (code := _RESPONSE_CODE.match(text)):
            self._untagged.setdefault(code[1].decode(), []).append(code[2] or b"")

    def _note_untagged(self, kind: str, line: bytes, size: bytes | None) -> bytes:
        """Keep a response, reading its literals and the rest of it. Returns its last line."""
        pieces = self._untagged.setdefault(kind, [])
        while size:
            pieces.append((line, self._read_literal(int(size))))
            line = self._read_line()
            size = _literal_size(line)
        pieces.append(line)
        return line

    def _send_line(self, line: bytes) -> None:
        self._send(line + b"\r\n")

    def _send(self, data: bytes) -> None:
        # In pieces, or the timeout would limit a whole upload rather than a silence.
        for start in range(0, len(data), _SEND_BYTES):
            self.sock.sendall(data[start : start + _SEND_BYTES])

    def _read_literal(self, size: int) -> bytes:
        if size > _MAX_LITERAL:
            raise ConnectionFailed(f"The server announced {size:,} bytes at once: too many.")
        while len(self._received) < size:
            self._receive()
        return self._consume(size)

    def _read_line(self) -> bytes:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if searched > _MAX_LINE:
                raise ConnectionFailed("The server sent a line without an end.")
            self._receive()
        line = self._consume(end + 1)
        if not line.endswith(b"\r\n"):
            raise ConnectionError(f"socket error: unterminated line: {line!r}")
        return line[:-2]

    def _receive(self) -> None:
        data = self.sock.recv(_RECEIVE_BYTES)
        if not data:
            raise ConnectionError("closed by the server")
        self._received += data

    def _consume(self, size: int) -> bytes:
        with memoryview(self._received) as view:
            data = view[:size].tobytes()
        del self._received[:size]
        return data


def _literal_size(line: bytes) -> bytes | None:
    match = _LITERAL.search(line) if line.endswith(b"}") else None
    return match[1] if match else None


def _full_name(name: str, arguments: Sequence[bytes]) -> str:
    return f"UID {arguments[0].decode()}" if name == "UID" else name
