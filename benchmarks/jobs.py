"""Seven everyday jobs over MCP, on Dovecot: calls and bytes, beside another server's."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import jobs_ours as ours
from benchmarks import jobs_peer as theirs
from benchmarks.job_checks import Scene
from benchmarks.measuring import WORK
from benchmarks.office import Office
from benchmarks.peers import PEER, Session, Tally, connected, peer
from benchmarks.tables import markdown_table
from tests.support.dovecot import Dovecot
from tests.support.one_click import PUBLIC, OneClickServer
from tests.support.smtp import SmtpServer

Way = Callable[[Session, Scene], None]

# The name, the most calls that postroom may take, and each server's way, if it has one.
JOBS: tuple[tuple[str, int, Way, Way | None], ...] = (
    ("What needs a reply", 1, ours.needs_reply, theirs.needs_reply),
    ("The amount in March's invoice", 3, ours.invoice, None),
    ("Read a 12-message thread", 2, ours.thread, theirs.thread),
    ("Archive 400 and undo", 3, ours.archive, theirs.archive),
    ("Reply to all", 2, ours.reply_all, theirs.reply_all),
    ("Unsubscribe", 2, ours.unsubscribe, None),
    ("Accept an invitation", 2, ours.accept, None),
)
TIMES_FEWER_BYTES = 10
_RAW_IMAP = {"ALLOW_PROTOCOL_COMMANDS": "true", "ENABLE_ATTACHMENT_CONTENT": "true"}

# `postroom serve`, with every one-click request led to the stand-in's port.
_SERVE = """
import runpy, socket, sys
from postroom.sources import one_click
port = int(sys.argv.pop())
one_click.resolve = lambda *_: ["{public}"]
one_click.connect = lambda *_: socket.create_connection(("127.0.0.1", port), 10)
runpy.run_module("postroom", run_name="__main__")
"""


def main() -> None:
    WORK.mkdir(exist_ok=True)
    with Dovecot() as server, SmtpServer("none") as smtp, OneClickServer() as site:
        scene = Scene(Office(server.new_user(), site.url()), smtp, site)
        with _postroom(scene) as session:
            session.call("sync_mail")
            our_list = session.tool_list_size()
            our_costs = [_cost(way, session, scene) for _, _, way, _ in JOBS]
        scene = Scene(Office(server.new_user(), site.url()), smtp, site)
        with peer(scene.office.mailbox, smtp) as session:
            their_list = session.tool_list_size()
            their_costs = [way and _cost(way, session, scene) for *_, way in JOBS]
        with peer(scene.office.mailbox, smtp, **_RAW_IMAP) as session:
            by_hand = _cost(theirs.archive_in_raw_imap, session, scene)
    print(f"{scene.office.size:,} messages. postroom's figures come first, then {PEER}'s.\n")
    ratio = _report(our_costs, their_costs)
    print(f"Tool lists: {our_list:,} and {their_list:,} bytes.")
    print(f"The peer's archive in raw IMAP: {by_hand.calls} calls, {by_hand.returned:,} bytes.")
    missed = [job[0] for job, cost in zip(JOBS, our_costs, strict=True) if cost.calls > job[1]]
    if ratio < TIMES_FEWER_BYTES:
        missed.append(f"{TIMES_FEWER_BYTES} times fewer bytes")
    if missed:
        sys.exit(f"Targets missed: {'; '.join(missed)}.")


@contextmanager
def _postroom(scene: Scene) -> Iterator[Session]:
    config = scene.office.mailbox.account_toml() + scene.smtp.toml() + 'send = "direct"\n'
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.toml").write_text(config)
        environment = {"HOME": home, "POSTROOM_HOME": home, "TZ": "UTC"}
        environment["SSL_CERT_FILE"] = os.environ["SSL_CERT_FILE"]
        command = [sys.executable, "-c", _SERVE.format(public=PUBLIC), "serve"]
        command.append(str(scene.site.port))
        with connected(command, environment, WORK / "postroom.log") as session:
            yield session


def _cost(way: Way, session: Session, scene: Scene) -> Tally:
    session.tally = Tally()
    scene.smtp.received.clear()
    way(session, scene)
    return session.tally


def _report(our_costs: list[Tally], their_costs: list[Tally | None]) -> float:
    """Prints the table, and gives how many times fewer bytes we return on the shared jobs."""
    pairs = list(zip(our_costs, their_costs, strict=True))
    shared = [(mine, other) for mine, other in pairs if other]
    our_sum, their_sum = _sum([mine for mine, _ in shared]), _sum([other for _, other in shared])
    rows = [_row(job[0], *pair) for job, pair in zip(JOBS, pairs, strict=True)]
    rows.append(_row("The jobs that both can do", our_sum, their_sum))
    print(markdown_table(["Job", "Calls", "Bytes", "Peer's calls", "Peer's bytes", "Ratio"], rows))
    print(f"\nArguments of those jobs: {our_sum.sent:,} and {their_sum.sent:,} bytes.")
    return their_sum.returned / our_sum.returned


def _sum(costs: list[Tally]) -> Tally:
    return Tally(*map(sum, zip(*((c.calls, c.sent, c.returned) for c in costs), strict=True)))


def _row(name: str, mine: Tally, other: Tally | None) -> list[str]:
    start = [name, str(mine.calls), f"{mine.returned:,}"]
    if other is None:
        return [*start, "cannot", "", ""]
    ratio = other.returned / mine.returned
    return [*start, str(other.calls), f"{other.returned:,}", f"{ratio:.1f}"]


if __name__ == "__main__":
    main()
