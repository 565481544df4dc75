"""Writing the files of a Thunderbird profile, as Thunderbird does."""

import json
import re
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime

READ, FLAGGED, HAS_RE, OFFLINE, IMAP_DELETED = 0x1, 0x4, 0x10, 0x80, 0x200000
_NAMES = """ns:msg:db:row:scope:msgs:all ns:msg:db:row:scope:dbfolderinfo:all flags sender
    recipients subject message-id references date dateReceived size offlineMsgSize storeToken
    keywords priority msgCharSet numLines threadParent msgThreadId ProtoThreadFlags gloda-id
    UIDValidity folderSize onlineName folderName enigmail threadRoot threadId children
    ns:msg:db:row:scope:threads:all threadSubject"""
_COLUMNS = {name: f"{number:X}" for number, name in enumerate(_NAMES.split(), 0x80)}
_PREFS = {
    "mail.accountmanager.accounts": "account1,account2",
    "mail.account.account1.server": "server1",
    "mail.account.account1.identities": "id1",
    "mail.account.account2.server": "server2",
    "mail.identity.id1.useremail": "ada@example.org",
    "mail.server.server1.type": "imap",
    "mail.server.server1.name": "work",
    "mail.server.server1.hostname": "imap.example.org",
    "mail.server.server1.userName": "ada",
    "mail.server.server1.directory-rel": "[ProfD]ImapMail/work",
    "mail.server.server2.type": "none",
    "mail.server.server2.name": "Local Folders",
    "mail.server.server2.hostname": "Local Folders",
    "mail.server.server2.userName": "nobody",
}


class ProfileFiles:
    """An IMAP account, "work", and Local Folders."""

    def __init__(self, path, prefs=()):
        self.path = path
        for directory in ("ImapMail/work", "Mail/Local Folders"):
            (path / directory).mkdir(parents=True)
        self.set_prefs(prefs)

    def set_prefs(self, prefs):
        pairs = (_PREFS | dict(prefs)).items()
        lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in pairs]
        (self.path / "prefs.js").write_text("".join(lines))

    def imap(self, name="INBOX", maildir=False, **facts):
        return FolderFiles(self.path / "ImapMail/work" / name, maildir, UIDValidity="7", **facts)

    def local(self, name="Keep", maildir=False, **facts):
        return FolderFiles(self.path / "Mail/Local Folders" / name, maildir, **facts)


class FolderFiles:
    def __init__(self, path, maildir, **facts):
        self.path, self.msf = path, path.with_name(f"{path.name}.msf")
        self.tokens, self.mails = {}, {}
        self._is_maildir = maildir
        self._serial = 0x100
        (path / "cur" if maildir else path.parent).mkdir(parents=True, exist_ok=True)
        if not maildir:
            path.touch()
        columns = "".join(f"({number}={name})" for name, number in _COLUMNS.items())
        atoms, cells = self._cells(facts)
        self.msf.write_text(
            f'// <!-- <mdb:mork:z v="1.4"/> -->\n< <(a=c)> // (f=iso-8859-1)\n{columns}>\n'
            f"{atoms}{{1:^81 {{(k=info)(s=9)}} [1{cells}]}}\n"
        )

    def add(self, raw, flags=OFFLINE, store=True, **columns):
        key = len(self.mails) + 1
        self.mails[key] = raw
        headers = dict(_raw_headers(raw))
        subject = re.sub(r"^Re: ", "", headers.get("subject", ""))
        row = {
            "flags": f"{flags | HAS_RE * (subject != headers.get('subject', '')):x}",
            "sender": headers.get("from", ""),
            "recipients": headers.get("to", ""),
            "subject": subject,
            "message-id": headers.get("message-id", "md5:x").strip().lstrip("<").partition(">")[0],
            "references": headers.get("references", ""),
            **dict.fromkeys(("date", "dateReceived"), _seconds(headers.get("date"))),
            **dict.fromkeys(("size", "offlineMsgSize"), f"{len(raw):x}"),
            **dict.fromkeys(("priority", "numLines", "ProtoThreadFlags"), "1"),
            **dict.fromkeys(("threadParent", "msgThreadId", "gloda-id"), f"{key:x}"),
            "storeToken": self.store(raw, key) if store else "0",
        }
        atoms, cells = self._cells(row | columns)
        _, thread = self._cells({"threadRoot": "1", "threadId": "1", "children": "1"})
        self._group(
            f"{atoms}[{key:X}:m{thread}]{{1:^80 {{(k=msgs)(s=9)}} [{key:X}{cells}]}}\n"
            f"{{{key + 1:X}:^80 {{(k=thread)(s=9){key:X}:m }} {key:X} }}"
        )
        return key

    def store(self, raw, key=None, status=0):
        """Into the store alone."""
        lines = b"X-Mozilla-Status: %04x\nX-Mozilla-Status2: 00000000\n" % status
        if self._is_maildir:
            self._serial += 1
            token = f"{self._serial}.eml"
            (self.path / "cur" / token).write_bytes(lines + raw)
        else:
            with self.path.open("ab") as mbox:
                token = str(mbox.tell())
                escaped = re.sub(rb"\n(>*From )", rb"\n>\1", raw)
                mbox.write(b"From - Mon Mar  2 08:00:00 2026\r\n" + lines + escaped + b"\r\n")
        self.tokens[key] = token
        return token

    def change(self, key, **columns):
        atoms, cells = self._cells(columns)
        self._group(f"{atoms}[{key:X}:^80{cells}]")

    def remove(self, key):
        self.tokens.pop(key, None)
        self._group(f"{{1:^80 {{(k=msgs)(s=9)}} -\n  [-{key:X}]}}")

    def mark_expunged(self, key):
        with self.path.open("r+b") as mbox:
            mbox.seek(self.path.read_bytes().index(b"Status: ", int(self.tokens[key])) + 8)
            mbox.write(b"0008")

    def compact(self, saves_summary=True):
        self.path.write_bytes(b"")
        for key in list(self.tokens):
            token = self.store(self.mails[key], key)
            if saves_summary:
                self.change(key, storeToken=token)

    def _group(self, changes):
        self._serial += 1
        size = f"[1:^81(^{_COLUMNS['folderSize']}={self.path.stat().st_size:x})]"
        with self.msf.open("a", encoding="ascii") as msf:
            msf.write(f"\n@$${{{self._serial:X}{{@\n{changes}{size}\n@$$}}{self._serial:X}}}@\n")

    def _cells(self, row):
        atoms, cells = [], []
        for name, value in row.items():
            raw = value.encode(errors="surrogateescape")
            text = re.sub(rb"[^ -~]|[)$\\]", lambda byte: b"$%02X" % byte[0][0], raw).decode()
            self._serial += 1
            if len(text) > 2:
                atoms.append(f"({self._serial:X}={text})")
            reference = f"^{self._serial:X}" if len(text) > 2 else f"={text}"
            cells.append(f"(^{_COLUMNS[name]}{reference})")
        return f"<{''.join(atoms)}>", "".join(cells)


def _raw_headers(raw):
    pairs = BytesHeaderParser().parsebytes(raw[:20_000]).raw_items()
    return [(name.lower(), " ".join(value.split())) for name, value in reversed(list(pairs))]


def _seconds(date):
    try:
        return f"{int(parsedate_to_datetime(date).timestamp()) & 0xFFFFFFFF:x}"
    except (TypeError, ValueError, OverflowError):
        return "0"
