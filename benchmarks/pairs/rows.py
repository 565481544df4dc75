"""The table's rows and their targets, by the pair that measures them."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.pairs import answering, indexing, syncing
from benchmarks.pairs.bench import Bench, Figures


class Row(NamedTuple):
    work: str
    against: str
    times_less: float = 0  # the target: theirs over ours is at least this,
    at_most: float = 0  # or ours over theirs is at most this
    in_bytes: bool = False

    @property
    def least_gain(self) -> float:
        return self.times_less or 1 / self.at_most


class Pair:
    """`measure` gives figures for each row, in order."""

    def __init__(self, measure: Callable[[Bench], list[Figures]], *rows: Row) -> None:
        self.measure, self.rows = measure, rows


PAIRS = {
    "corpus": Pair(
        indexing.real_corpus,
        Row("Index the real corpus, CPU", "notmuch", times_less=9),
        Row("Index the real corpus, CPU", "mu", times_less=3),
        Row("Catalog size", "notmuch", at_most=0.6, in_bytes=True),
    ),
    "html": Pair(indexing.html, Row("Index HTML-heavy mail, CPU", "notmuch", times_less=4)),
    "cores": Pair(indexing.two_cores, Row("Index on two cores", "postroom on one", times_less=1.5)),
    "first-sync": Pair(
        syncing.first_sync, Row("First IMAP sync", "mbsync and notmuch", times_less=4)
    ),
    "first-answer": Pair(
        syncing.first_answer, Row("First right answer in a sync", "the whole sync", at_most=0.05)
    ),
    "warm-notmuch": Pair(
        answering.warm_against_notmuch, Row("Warm search over MCP", "notmuch search", times_less=2)
    ),
    "warm-imap": Pair(
        answering.warm_against_imap, Row("Warm search over MCP", "mcp-email-server", times_less=30)
    ),
    "nothing-new": Pair(
        indexing.nothing_new, Row("Sync with nothing new", "mu index", times_less=1)
    ),
    "cold": Pair(answering.cold_search, Row("Search from a new process", "mu find", at_most=5)),
    "spawn": Pair(answering.spawn, Row("Spawn to tool list", "an empty server", at_most=1.2)),
}
