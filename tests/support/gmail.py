"""A small scripted server that behaves as Google documents Gmail's IMAP. It is not Gmail."""

import re
import select
import socket
import socketserver
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from imapclient import imap_utf7

from postroom.config.settings import Endpoint

ALL_MAIL, SPAM, TRASH = "[Gmail]/All Mail", "[Gmail]/Spam", "[Gmail]/Bin"
# Each folder's LIST attribute, and the label that it shows.
_SYSTEM = {
    "INBOX": ("", "\\Inbox"),
    "[Gmail]": ("\\Noselect", None),
    ALL_MAIL: ("\\All", None),
    SPAM: ("\\Junk", None),
    TRASH: ("\\Trash", None),
    "[Gmail]/Sent Mail": ("\\Sent", "\\Sent"),
    "[Gmail]/Drafts": ("\\Drafts", "\\Draft"),
    "[Gmail]/Starred": ("\\Flagged", "\\Starred"),
    "[Gmail]/Important": ("\\Important", "\\Important"),
}


@dataclass(eq=False)
class Stored:
    raw: bytes
    labels: set
    flags: set
    home: str
    modseq: int = 0
    uids: dict = field(default_factory=dict)  # by each folder that shows it


class Gmail:
    """Use it in a `with`. `hidden` holds the folders that the owner hides from IMAP."""

    user = "ada@example.org"
    password = "app-password-7"

    def __init__(self):
        self.messages = []
        self.labels = set()
        self.hidden = set()
        self.commands = []
        self.modseq = 1
        self.next_uids = {}
        self.lock = threading.RLock()
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Session)
        self._server.daemon_threads = True
        self._server.gmail = self
        self.port = self._server.server_address[1]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def endpoint(self):
        return Endpoint("127.0.0.1", self.port, "none")

    def account_toml(self, name="gmail"):
        return (
            f'[accounts.{name}]\nemail = "{self.user}"\npassword = "{self.password}"\n'
            f'imap = {{ host = "127.0.0.1", port = {self.port}, security = "none" }}\n'
        )

    def deliver(self, raw, labels=("\\Inbox",), flags=(), home=ALL_MAIL):
        with self.lock:
            self.messages.append(message := Stored(raw, set(labels), set(flags), home))
            self.change(message)
        return message

    def change(self, message, **fields):
        """Set `labels`, `flags` or `home`, as the web interface would."""
        with self.lock:
            vars(message).update(fields)
            self.labels |= {label for label in message.labels if not label.startswith("\\")}
            self.modseq += 1
            message.modseq = self.modseq
            for folder in self.folders():
                label = _SYSTEM[folder][1] if folder in _SYSTEM else folder
                labelled = message.home == ALL_MAIL and label in message.labels
                if folder != message.home and not labelled:
                    message.uids.pop(folder, None)
                elif folder not in message.uids:
                    message.uids[folder] = self.next_uids.get(folder, 1)
                    self.next_uids[folder] = message.uids[folder] + 1

    def rename_label(self, old, new):
        """Touches no message's MODSEQ."""
        self.labels = self.labels - {old} | {new}
        for message in self.messages:
            message.labels = {new if label == old else label for label in message.labels}

    def folders(self):
        return [*_SYSTEM, *sorted(self.labels)]

    def listing(self, folder):
        return dict(sorted((m.uids[folder], m) for m in self.messages if folder in m.uids))


class _Session(socketserver.StreamRequestHandler):
    """A method `do_NAME` answers each command. It may return a refusal."""

    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.gmail, self.folder = self.server.gmail, None
        with suppress(OSError):
            self.say(b"* OK ready")
            while line := self.read_command():
                tag, command = line.split(b" ", 1)
                self.gmail.commands.append(command.decode(errors="replace"))
                name, arguments = re.match(rb"(?s)((?:UID )?\w+) ?(.*)", command).groups()
                answer = getattr(self, "do_" + name.decode().replace(" ", "_").upper(), None)
                refusal = answer(arguments) if answer else b"BAD Unknown command"
                self.say(tag + b" " + (refusal or b"OK Success"))

    def read_command(self):
        line = self.rfile.readline().rstrip(b"\r\n")
        if literal := re.search(rb"\{(\d+)\}$", line):
            self.say(b"+ go ahead")
            content = self.rfile.read(int(literal[1]))
            return line[: literal.start()] + _quoted(content) + self.read_command()
        return line

    def say(self, line):
        self.wfile.write(line + b"\r\n")

    def do_CAPABILITY(self, _):
        self.say(b"* CAPABILITY IMAP4rev1 IDLE XLIST X-GM-EXT-1 UIDPLUS CONDSTORE SPECIAL-USE")

    def do_NOOP(self, _):
        pass

    do_LOGOUT = do_NOOP

    def do_LOGIN(self, arguments):
        right = _strings(arguments) == [self.gmail.user.encode(), self.gmail.password.encode()]
        return None if right else b"NO [AUTHENTICATIONFAILED] Invalid credentials (Failure)"

    def do_LIST(self, _):
        for folder in self.gmail.folders():
            if folder not in self.gmail.hidden:
                attribute = _SYSTEM.get(folder, [""])[0].encode()
                self.say(b'* LIST (%s) "/" %s' % (attribute, _quoted(imap_utf7.encode(folder))))

    def do_EXAMINE(self, arguments):
        folders = self.gmail.folders()
        self.folder = imap_utf7.decode(_strings(arguments)[0])
        if self.folder not in folders or self.folder in self.gmail.hidden:
            return b"NO [NONEXISTENT] Unknown Mailbox (Failure)"
        with self.gmail.lock:
            self.exists = len(self.gmail.listing(self.folder))
            self.say(b"* OK [UIDVALIDITY %d] valid" % sum(self.folder.encode()))
            self.say(b"* %d EXISTS" % self.exists)
            self.say(b"* OK [UIDNEXT %d] next" % self.gmail.next_uids.get(self.folder, 1))
            self.say(b"* OK [HIGHESTMODSEQ %d]" % self.gmail.modseq)
        return b"OK [READ-ONLY] selected (Success)"

    def do_IDLE(self, _):
        self.say(b"+ idling")
        while not select.select([self.request], [], [], 0.02)[0]:
            if (exists := len(self.gmail.listing(self.folder))) != self.exists:
                self.exists = exists
                self.say(b"* %d EXISTS" % exists)
        self.rfile.readline()

    def do_UID_SEARCH(self, arguments):
        text = b"".join(_strings(arguments)).lower()
        listing = self.gmail.listing(self.folder)
        found = (b" %d" % uid for uid, message in listing.items() if text in message.raw.lower())
        self.say(b"* SEARCH" + b"".join(found))

    def do_UID_FETCH(self, arguments):
        uid_set, items = arguments.split(b" ", 1)
        since = re.search(rb"CHANGEDSINCE (\d+)", items)
        with self.gmail.lock:
            for place, (uid, message) in enumerate(self.gmail.listing(self.folder).items(), 1):
                if _holds(uid_set, uid) and message.modseq > (int(since[1]) if since else 0):
                    self.say(b"* %d FETCH (%s)" % (place, _items(uid, message, items)))


def _items(uid, message, asked):
    # Gmail's own items come first, and a label is quoted only where it must be.
    labels = (imap_utf7.encode(label) for label in sorted(message.labels))
    labels = b" ".join(label if label.isalnum() else _quoted(label) for label in labels)
    header = message.raw.partition(b"\r\n\r\n")[0] + b"\r\n\r\n"
    answers = {
        b"X-GM-LABELS": b"X-GM-LABELS (%s)" % labels,
        b"UID": b"UID %d MODSEQ (%d)" % (uid, message.modseq),
        b"FLAGS": b"FLAGS (%s)" % " ".join(sorted(message.flags)).encode(),
        b"RFC822.SIZE": b"RFC822.SIZE %d" % len(message.raw),
        b"INTERNALDATE": b'INTERNALDATE "01-Mar-2026 09:00:00 +0000"',
        b"BODY.PEEK[HEADER]": b"BODY[HEADER] {%d}\r\n%s" % (len(header), header),
        b"BODY.PEEK[]": b"BODY[] {%d}\r\n%s" % (len(message.raw), message.raw),
    }
    return b" ".join(answer for item, answer in answers.items() if item in asked)


def _holds(uid_set, uid):
    runs = (run.replace(b"*", b"4294967295").split(b":") for run in uid_set.split(b","))
    return any(int(run[0]) <= uid <= int(run[-1]) for run in runs)


def _quoted(text):
    return b'"' + re.sub(rb'["\\]', rb"\\\g<0>", text) + b'"'


def _strings(arguments):
    quoted = re.findall(rb'"((?:[^"\\]|\\.)*)"', arguments)
    return [re.sub(rb"\\(.)", rb"\1", text) for text in quoted]
