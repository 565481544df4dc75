"""Starting and searching, once the mail is indexed."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from statistics import mean

from benchmarks import generated
from benchmarks.indexers import PAGE, Mu, Notmuch, Postroom
from benchmarks.measuring import Command
from benchmarks.pairs.bench import PLANTED, Bench, Figures, require_alike, require_same_as_mu
from benchmarks.pairs.plain_client import plainly_connected
from benchmarks.pairs.served import served
from benchmarks.peers import PEER_ACCOUNT, Session, connected, is_still_syncing, peer

_EMPTY_SERVER = """
import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

async def list_tools(context, params):
    return types.ListToolsResult(tools=[])

async def serve():
    server = Server("empty", on_list_tools=list_tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(serve)
"""

Search = Callable[[str], object]


@contextmanager
def _serving(bench: Bench, ours: Postroom) -> Iterator[Session]:
    log = bench.scratch / "serve.log"
    with connected(ours.command("serve"), ours.environment(), log) as session:
        session.sync()
        yield session


def _wall(search: Search, word: str) -> float:
    start = time.perf_counter()
    search(word)
    return time.perf_counter() - start


def _searches(bench: Bench, rounds: int, size: int, ours: Search, theirs: Search) -> list[Figures]:
    """The mean, over the planted words, of each word's median."""
    medians = [
        bench.medians(rounds, partial(_wall, ours, word), partial(_wall, theirs, word))
        for word in PLANTED
    ]
    our_walls, their_walls = zip(*medians, strict=True)
    return [Figures(mean(our_walls), mean(their_walls), size)]


def warm_against_notmuch(bench: Bench) -> list[Figures]:
    """Without the SDK's client, whose own work would count against only one side."""
    size = bench.size(30_000)
    maildir = generated.maildir(size)
    notmuch = Notmuch.kept(maildir)
    require_alike("messages", size, notmuch.count())
    indexed, log = bench.indexed(maildir), bench.scratch / "serve.log"
    with plainly_connected(indexed.command("serve"), indexed.environment(), log) as client:
        while is_still_syncing(client.call("sync_mail")):
            pass

        def ours(word: str) -> int:
            return client.call("search_mail", query=word, limit=PAGE)["total"]

        for word in PLANTED:
            require_alike(f"with {word}", ours(word), notmuch.count(word))
        return _searches(bench, 31, size, ours, notmuch.search)


def warm_against_imap(bench: Bench) -> list[Figures]:
    """In the largest folder only, since the peer needs a call for each."""
    size = bench.size(30_000)
    maildir = generated.maildir(size)
    with (
        served(maildir) as mailbox,
        peer(mailbox) as other,
        _serving(bench, bench.indexed(maildir)) as session,
    ):

        def ours(word: str) -> int:
            return session.call("search_mail", query=f"in:Archive {word}", limit=PAGE)["total"]

        def theirs(word: str) -> int:
            place = {"account_name": PEER_ACCOUNT, "mailbox": "Archive"}
            return other.call("list_emails_metadata", body=word, page_size=PAGE, **place)["total"]

        for word in PLANTED:
            require_alike(f"with {word}", ours(word), theirs(word))
        return _searches(bench, 3, size, ours, theirs)


def cold_search(bench: Bench) -> list[Figures]:
    size = bench.size(100_000)
    maildir = generated.maildir(size)
    ours, mu = bench.indexed(maildir), Mu.kept(maildir)
    require_same_as_mu(size, ours, mu)
    return _searches(bench, 7, size, ours.search, mu.search)


def spawn(bench: Bench) -> list[Figures]:
    size = bench.size(30_000)
    ours = bench.indexed(generated.maildir(size))

    def wall(command: Command, environment: Mapping[str, str], has_tools: bool) -> float:
        start = time.perf_counter()
        with connected(command, environment, bench.scratch / "serve.log") as session:
            listed = session.tool_list_size() > len("[]")
            taken = time.perf_counter() - start
        if listed != has_tools:
            raise RuntimeError("A server's tool list was not as expected.")
        return taken

    our_wall, their_wall = bench.medians(
        9,
        partial(wall, ours.command("serve"), ours.environment(), True),
        partial(wall, [sys.executable, "-c", _EMPTY_SERVER], {}, False),
    )
    return [Figures(our_wall, their_wall, size)]
