"""Writes the sample mailbox from the files in data/.

Each table there is one message, under a name that becomes its Message-ID:

    folder, state                 Inbox and ["read"] by default
    days_ago or last_march, at    a day and a time; or hours_ago alone
    from, to, cc, subject         `from` and `to` are Ada by default
    reply_to                      the message it answers, which gives it a subject and a quote
    newsletter, story             a layout under [newsletters], and what fills it
    text, html, charset, headers
    pdf, file, image, invitation  further parts
"""

import base64
import hashlib
import os
import sys
import tomllib
from datetime import UTC, datetime, time, timedelta
from email.message import EmailMessage, MIMEPart
from email.utils import format_datetime, parseaddr
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

OWNER = "ada@example.org"

_Entry = dict[str, Any]

_ADA = f"Ada Lindqvist <{OWNER}>"
_FLAG_LETTERS = {"flagged": "F", "answered": "R", "read": "S"}
# Windows allows no colon in a file name; mbsync uses a semicolon there.
_FLAGS_MARK = ";2," if sys.platform == "win32" else ":2,"


def create_mailbox(root: Path, now: datetime) -> None:
    """Write a Maildir++ whose mail is dated before `now`. The same `now` gives the same bytes."""
    now = now if now.tzinfo else now.astimezone()
    entries = _load("people.toml") | _load("machines.toml")
    newsletters = entries.pop("newsletters")
    written: dict[str, EmailMessage] = {}
    for name, entry in entries.items():
        if "newsletter" in entry:
            entry = _as_issue(name, entry, newsletters[entry["newsletter"]])
        if "reply_to" in entry:
            entry = _as_reply(entry, written[entry["reply_to"]])
        date = _date_of(entry, now)
        written[name] = _compose(name, entry, date)
        # With the time, since a cache takes a file of the same name for the same mail.
        file_name = f"{int(date.timestamp())}.{name}.demo{_FLAGS_MARK}{_flags(entry)}"
        path = _make_folder(root, entry.get("folder")) / file_name
        path.write_bytes(written[name].as_bytes())
        os.utime(path, (date.timestamp(), date.timestamp()))


def _load(name: str) -> dict[str, _Entry]:
    return tomllib.loads((files("postroom.demo") / "data" / name).read_text("utf-8"))


def _as_issue(name: str, entry: _Entry, newsletter: _Entry) -> _Entry:
    tracker = hashlib.sha512(name.encode()).hexdigest()
    html = Template(newsletter["html"]).substitute(entry, tracker=tracker)
    return newsletter | entry | {"html": html}


def _as_reply(entry: _Entry, parent: EmailMessage) -> _Entry:
    text = next(part for part in parent.walk() if not part.is_multipart()).get_content()
    history = "".join(f"> {line}".rstrip() + "\n" for line in text.splitlines())
    attribution = f"On {parent['Date'].datetime:%Y-%m-%d %H:%M}, {parent['From']} wrote:"
    return entry | {
        "to": _ADA if "from" in entry else str(parent["From"]),
        "subject": f"Re: {parent['Subject'].removeprefix('Re: ')}",
        "text": f"{entry['text']}\n{attribution}\n{history}",
        "headers": {
            "In-Reply-To": parent["Message-ID"],
            "References": f"{parent.get('References', '')} {parent['Message-ID']}".strip(),
        },
    }


def _date_of(entry: _Entry, now: datetime) -> datetime:
    if "hours_ago" in entry:
        return now.replace(microsecond=0) - timedelta(hours=entry["hours_ago"])
    if "last_march" in entry:
        # Not a March that is still going on: other mail looks back on it.
        day = now.date().replace(now.year - (now.month <= 3), 3, entry["last_march"])
    else:
        day = now.date() - timedelta(days=entry["days_ago"])
    return datetime.combine(day, time.fromisoformat(entry["at"]), now.tzinfo)


def _compose(name: str, entry: _Entry, date: datetime) -> EmailMessage:
    sender = entry.get("from", _ADA)
    headers = {
        "Date": format_datetime(date),
        "From": sender,
        "To": entry.get("to", _ADA),
        "Cc": entry.get("cc"),
        "Subject": entry["subject"],
        "Message-ID": f"<{name}@{parseaddr(sender)[1].partition('@')[2]}>",
        **entry.get("headers", {}),
    }
    message = EmailMessage()
    for header, value in headers.items():
        if value:
            message[header] = value
    _add_body(message, entry, date)
    _add_attachments(message, entry)
    for number, part in enumerate(message.walk()):
        if part.is_multipart():
            part.set_boundary(f"=_{name}_{number}")
    return message


def _add_body(message: EmailMessage, entry: _Entry, date: datetime) -> None:
    if "text" not in entry:
        message.set_content(entry["html"], subtype="html")
        return
    message.set_content(entry["text"], charset=entry.get("charset", "utf-8"))
    if "html" in entry:
        message.add_alternative(entry["html"], subtype="html")
    if image := entry.get("image"):
        html: MIMEPart = list(message.iter_parts())[-1]
        html.add_related(
            base64.b64decode(image["base64"]),
            "image",
            "png",
            cid=f"<{image['id']}>",
            filename=image["name"],
            disposition="inline",
        )
    if invitation := entry.get("invitation"):
        calendar = Template(invitation["text"]).substitute(
            stamp=f"{date.astimezone(UTC):%Y%m%dT%H%M%SZ}",
            day=f"{date + timedelta(days=invitation['days_ahead']):%Y%m%d}",
        )
        message.add_alternative(calendar, subtype="calendar", params={"method": "REQUEST"})


def _add_attachments(message: EmailMessage, entry: _Entry) -> None:
    if pdf := entry.get("pdf"):
        message.add_attachment(_make_pdf(pdf["lines"]), "application", "pdf", filename=pdf["name"])
    if file := entry.get("file"):
        message.add_attachment(file["text"], subtype=file["subtype"], filename=file["name"])


def _make_pdf(lines: list[str]) -> bytes:
    """One A4 page. The lines are ASCII, without parentheses or backslashes."""
    page = "BT /F1 12 Tf 72 770 Td 20 TL " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R"
        " /Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(page)} >>\nstream\n{page}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    size = len(objects) + 1
    body, offsets = "%PDF-1.4\n", f"xref\n0 {size}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + offsets + trailer).encode("ascii")


def _flags(entry: _Entry) -> str:
    letters = [_FLAG_LETTERS[state] for state in entry.get("state", ["read"])]
    return ("D" if entry.get("folder") == "Drafts" else "") + "".join(sorted(letters))


def _make_folder(root: Path, name: str | None) -> Path:
    """Returns the directory that its messages go in."""
    folder = root / f".{name}" if name else root
    for part in ("cur", "new", "tmp"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    return folder / "cur"
