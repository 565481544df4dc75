"""Seeded mailboxes of any size: twenty years of mail, up to the day on which they are made."""

import os
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from benchmarks.caching import cached
from benchmarks.letters import OWNER, Writer

Kind = Literal["mixed", "html"]

FOLDERS = ("INBOX", "Sent", "Archive")
# Planted in bodies, and found nowhere else.
RARE_WORD = "zeppelin"  # in 10 messages, whatever the size
MIDDLING_WORD = "quince"  # in one message of 200
COMMON_WORD = "harbour"  # in one message of 10
NEWEST_WORD = "yacht"  # in the last message, which is unread in the Inbox

_DAY = 86_400
_SPAN = 20 * 365 * _DAY


def messages(count: int, kind: Kind = "mixed", seed: int = 1) -> Iterator[tuple[str, bytes, str]]:
    """Folder, message and flags in Maildir's letters (F, R, S), oldest first. Lines end in LF."""
    return (message[1:] for message in _dated(count, kind, seed))


def _dated(count: int, kind: Kind, seed: int) -> Iterator[tuple[int, str, bytes, str]]:
    writer, chance = Writer(seed, html_heavy=kind == "html"), random.Random(-seed - 1).random
    today = int(time.time()) // _DAY * _DAY
    rare = {count * (2 * tenth + 1) // 20 for tenth in range(10)}
    for number in range(count):
        age = _SPAN * (count - 1 - number) // count
        planted = [RARE_WORD] * (number in rare) + [NEWEST_WORD] * (age == 0)
        planted += [MIDDLING_WORD] * (number % 200 == 7) + [COMMON_WORD] * (number % 10 == 3)
        letter = writer.letter(number, today - age, " ".join(planted))
        while age == 0 and letter.sent:
            letter = writer.letter(number, today, " ".join(planted))
        recent = age < 30 * _DAY
        if letter.sent:
            folder, flags = "Sent", "S"
        else:
            folder = "INBOX" if recent or chance() < 0.2 else "Archive"
            unread = age == 0 or chance() < (0.4 if recent else 0.03)
            flags = "" if unread else "F" * (chance() < 0.01) + "R" * (chance() < 0.1) + "S"
        yield today - age, folder, letter.raw, flags


def maildir(count: int, kind: Kind = "mixed") -> Path:
    """A Maildir++, as Dovecot keeps one: the Inbox at the top, then .Sent and .Archive."""

    def build(root: Path) -> None:
        places = {name: root if name == "INBOX" else root / f".{name}" for name in FOLDERS}
        for place in places.values():
            for part in ("cur", "new", "tmp"):
                (place / part).mkdir(parents=True)
        for number, (when, folder, raw, flags) in enumerate(_dated(count, kind, 1)):
            path = places[folder] / "cur" / f"{when}.M{number}.generated:2,{flags}"
            path.write_bytes(raw)
            os.utime(path, (when, when))

    return cached(f"generated-{kind}-{count}", build)


def mboxes(count: int) -> Path:
    """A folder of INBOX.mbox, Sent.mbox and Archive.mbox."""

    def build(root: Path) -> None:
        with ExitStack() as stack:
            files = {n: stack.enter_context((root / f"{n}.mbox").open("wb")) for n in FOLDERS}
            for when, folder, raw, flags in _dated(count, "mixed", 1):
                start = f"From {OWNER} {time.asctime(time.gmtime(when))}\n"
                start += "Status: RO\n" if "S" in flags else "Status: O\n"
                if marks := flags.replace("S", "").replace("R", "A"):
                    start += f"X-Status: {marks}\n"
                files[folder].write(start.encode() + raw.replace(b"\nFrom ", b"\n>From ") + b"\n")

    return cached(f"generated-mboxes-{count}", build)
