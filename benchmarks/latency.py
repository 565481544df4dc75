"""Sync from Dovecot through a link that adds 50 ms each way, and count the round trips."""

import argparse
import base64
import random
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import generated
from benchmarks.measuring import POSTROOM, compile_postroom, measure
from benchmarks.pairs.bench import require_alike
from benchmarks.pairs.served import OverImap, served
from benchmarks.tables import PERFORMANCE, markdown_table, write_section
from benchmarks.watching import peak_memory
from tests.support.slow_link import SlowLink

_PER_FOLDER = 3
_LARGE_BYTES = 50 << 20


class Pass(NamedTuple):
    round_trips: int  # of all connections together, logging in included
    wall: float
    memory: int  # at its peak, in bytes, with the parsers


def passes(maildir: Path, messages: int, delay: float = 0.05) -> tuple[Pass, Pass]:
    """A first `postroom sync` of this mail, and one with nothing new."""
    with (
        tempfile.TemporaryDirectory() as home,
        served(maildir) as mailbox,
        SlowLink(mailbox.server.port, delay) as link,
    ):
        ours = OverImap(mailbox, Path(home))
        (ours.home / "config.toml").write_text(mailbox.account_toml(port=link.port))

        def sync() -> Pass:
            before = link.round_trips
            with peak_memory(besides=mailbox.server.pid) as peak:
                cost = measure([*POSTROOM, "sync"], ours.environment())
            return Pass(link.round_trips - before, cost.wall, peak.size)

        both = sync(), sync()
        require_alike("messages", messages, ours.count())
        return both


def table(scale: float = 1, delay: float = 0.05) -> str:
    heads = ["Mailbox", "First sync: round trips", "s", "MB", "Nothing new: round trips", "s"]
    rows = []
    for name, maildir, messages in _mailboxes(scale):
        first, again = passes(maildir, messages, delay)
        rows.append([name, *_cells(first), f"{first.memory >> 20}", *_cells(again)])
    return markdown_table(heads, rows)


def _cells(one: Pass) -> list[str]:
    return [f"{one.round_trips:,}", f"{one.wall:.1f}"]


def _mailboxes(scale: float) -> Iterator[tuple[str, Path, int]]:
    for full in (1000, 10_000):
        count = max(10, round(full * scale))
        yield f"{count:,} messages", generated.maildir(count), count
    with tempfile.TemporaryDirectory() as scratch:
        many, large = Path(scratch, "many"), Path(scratch, "large")
        folders = max(10, round(2000 * scale))
        mail = [raw for _, raw, _ in generated.messages(folders * _PER_FOLDER)]
        _write_folder(many, [])
        for number in range(folders):
            _write_folder(many / f".Project {number}", mail[number::folders])
        yield f"{folders:,} folders of {_PER_FOLDER}", many, len(mail)
        _write_folder(large, [_large_message()])
        yield f"One message of {_LARGE_BYTES >> 20} MB", large, 1


def _write_folder(folder: Path, mail: Iterable[bytes]) -> None:
    for part in ("cur", "new", "tmp"):
        (folder / part).mkdir(parents=True)
    for number, raw in enumerate(mail):
        (folder / "cur" / f"{number}.generated:2,S").write_bytes(raw)


def _large_message() -> bytes:
    return (
        b"From: ada@example.org\nSubject: The film\nContent-Type: multipart/mixed; boundary=b\n\n"
        b"--b\n\nHere it is.\n--b\nContent-Type: video/mp4; name=film.mp4\n"
        b"Content-Transfer-Encoding: base64\n\n%s--b--\n"
    ) % base64.encodebytes(random.Random(1).randbytes(_LARGE_BYTES * 3 // 4))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.latency", description=__doc__)
    parser.add_argument(
        "--scale", type=float, default=1, help="a share of each size; leaves the docs alone"
    )
    scale = parser.parse_args().scale
    compile_postroom()
    print(printed := table(scale))
    if scale == 1:
        write_section("latency", printed, PERFORMANCE)


if __name__ == "__main__":
    main()
