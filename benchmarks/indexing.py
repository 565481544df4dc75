"""Index the SpamAssassin corpus from nothing with postroom, notmuch and mu, and compare."""

import argparse
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks import corpus
from benchmarks.indexers import Indexer, Mu, Notmuch, Postroom
from benchmarks.measuring import WORK, Cost, compile_postroom, median_cost, size_on_disk
from benchmarks.tables import markdown_table

WORD = "kernel"
_MESSAGES_TOLERANCE = 0.01
# The programs differ in what they make of HTML, links and apostrophes.
_HITS_TOLERANCE = 0.1


class Result(NamedTuple):
    name: str
    cost: Cost
    size: int
    messages: int
    hits: int


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.indexing", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default: 5")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    maildir = corpus.maildir()
    compile_postroom()
    kinds = (Postroom, Notmuch, Mu)
    results = _compare([kind(maildir, WORK / kind.__name__.lower()) for kind in kinds], rounds)
    print(_table(results))
    print(f"\nMedians. Rounds: {rounds}. CPU is user and system time, child processes included.")
    _require_alike("messages", [result.messages for result in results], _MESSAGES_TOLERANCE)
    _require_alike("hits", [result.hits for result in results], _HITS_TOLERANCE)


def _compare(indexers: Sequence[Indexer], rounds: int) -> list[Result]:
    costs: dict[Indexer, list[Cost]] = {indexer: [] for indexer in indexers}
    # In turn, so that a slow spell of the machine falls on all alike.
    for number in range(1, rounds + 1):
        for indexer in indexers:
            shutil.rmtree(indexer.home, ignore_errors=True)
            indexer.home.mkdir()
            cost = indexer.index()
            costs[indexer].append(cost)
            print(f"Round {number}, {indexer.name}: {cost.cpu:.2f} s of CPU", file=sys.stderr)
    return [
        Result(
            indexer.name,
            median_cost(costs[indexer]),
            size_on_disk(indexer.home),
            indexer.count(),
            indexer.count(WORD),
        )
        for indexer in indexers
    ]


def _table(results: Sequence[Result]) -> str:
    ours = results[0].cost
    heads = ["Program", "CPU", "CPU ratio", "Wall", "Wall ratio", "Index", "Messages", f'"{WORD}"']
    rows = [
        [
            f"`{result.name}`",
            f"{result.cost.cpu:.2f} s",
            f"{result.cost.cpu / ours.cpu:.1f}",
            f"{result.cost.wall:.2f} s",
            f"{result.cost.wall / ours.wall:.1f}",
            f"{result.size / 1e6:.0f} MB",
            f"{result.messages:,}",
            f"{result.hits:,}",
        ]
        for result in results
    ]
    return markdown_table(heads, rows)


def _require_alike(what: str, counts: Sequence[int], tolerance: float) -> None:
    if min(counts) <= max(counts) * (1 - tolerance):
        sys.exit(f"The programs did not do the same work: they count {counts} {what}.")


if __name__ == "__main__":
    main()
