"""Mailboxes that are extreme in one way each."""

import random
import sys
from base64 import encodebytes
from collections.abc import Callable
from email.utils import formatdate
from pathlib import Path
from typing import NamedTuple

from benchmarks.caching import cached
from benchmarks.generated import messages
from benchmarks.letters import OWNER
from benchmarks.scale_homes import Figures, index, serving
from benchmarks.scale_reads import FLAT, Case, repeated, settle

_SEPARATOR = b"From nobody Mon Jan  1 00:00:00 2024\n"
_START = 1_700_000_000


def _letter(number: int, headers: str, body: str) -> bytes:
    return (
        f"From: Writer {number % 7} <writer{number % 7}@example.org>\nTo: {OWNER}\n"
        f"Date: {formatdate(_START + 600 * number)}\nMessage-ID: <{number}@example.org>\n"
        f"{headers}\n{body}\n"
    ).encode()


def _write_large(path: Path, count: int, size: int) -> None:
    """Messages of about `size` bytes, nearly all of it one attachment."""
    attached = encodebytes(random.Random(1).randbytes(size * 57 // 77 + 1))
    with path.open("wb") as mbox:
        for number in range(count):
            headers = f"Subject: Recording {number}\nContent-Type: multipart/mixed; boundary=b\n"
            body = (
                f"--b\n\nHere is take {number}.\n--b\nContent-Type: video/mp4\n"
                "Content-Disposition: attachment; filename=take.mp4\n"
                "Content-Transfer-Encoding: base64\n"
            )
            mbox.writelines([_SEPARATOR, _letter(number, headers, body), attached, b"--b--\n\n"])


def _many_folders(root: Path) -> None:
    for number, (_, raw, flags) in enumerate(messages(10_000)):
        place = number % 2000
        folder = root / f".Client{place // 50}.Matter{place}" if place else root
        for part in ("cur", "new", "tmp"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / "cur" / f"{_START + number}.M{number}.generated:2,{flags}").write_bytes(raw)


def _long_thread(root: Path) -> None:
    with (root / "INBOX.mbox").open("wb") as mbox:
        for number in range(5000):
            earlier = range(max(0, number - 10), number)
            headers = f"Subject: {'Re: ' * bool(number)}The bicycle shed\n"
            if earlier:
                headers += f"References: {' '.join(f'<{n}@example.org>' for n in earlier)}\n"
            quoted = "".join(f"{'>' * (number - n)} Colour {n} would be best.\n" for n in earlier)
            body = f"Colour {number} would be best.\n\n{quoted}"
            mbox.write(_SEPARATOR + _letter(number, headers, body))


class Extreme(NamedTuple):
    title: str
    count: int
    build: Callable[[Path], None]


EXTREMES = {
    "mbox": Extreme(
        "5 GB mbox of 2,500 messages",
        2500,
        lambda root: _write_large(root / "INBOX.mbox", 2500, 2_000_000),
    ),
    "folders": Extreme("2,000 Maildir folders, 10,000 messages", 10_000, _many_folders),
    "thread": Extreme("5,000-message thread", 5000, _long_thread),
    "message": Extreme(
        "50 MB message", 1, lambda root: _write_large(root / "INBOX.mbox", 1, 50_000_000)
    ),
}


def extreme(name: str) -> Figures:
    _, count, build = EXTREMES[name]
    figures = index(name, cached(f"extreme-{name}", build))
    with serving(name) as server:
        settle(server)
        # The newest lies at the far end of its file.
        newest = server.call("search_mail")["items"][0]["id"]
        if name == "message":
            saved = server.call("read_mail", ids=[newest])["items"][0]["attachments"]
            if [file["name"] for file in saved] != ["take.mp4"]:
                sys.exit(f"The large message's attachment was not found: {saved}")
        whole_thread = count if name == "thread" else None
        cases = [
            Case("search", FLAT, "search_mail", [{}], count),
            Case("read", FLAT, "read_mail", [{"ids": [newest]}]),
            Case("thread", FLAT, "read_thread", [{"id": newest}], whole_thread),
            Case("accounts", FLAT, "list_accounts", [{}]),
        ]
        calls = {case.name: repeated(server, case) for case in cases}
        return figures | {"calls": calls, "serving": server.peak_memory}
