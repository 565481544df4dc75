"""Indexing mail that is on disk."""

import os
from functools import partial

from benchmarks import generated
from benchmarks.indexers import Indexer, Mu, Notmuch, Postroom
from benchmarks.measuring import size_on_disk
from benchmarks.pairs.bench import (
    Bench,
    Figures,
    require_same_as_mu,
    require_same_corpus,
    require_same_generated,
)


def _cpu(side: Indexer) -> float:
    return side.index_afresh().cpu


def real_corpus(bench: Bench) -> list[Figures]:
    maildir = bench.corpus()
    sides = [kind(maildir, bench.scratch / kind.__name__) for kind in (Postroom, Notmuch, Mu)]
    ours, notmuch, mu = bench.medians(3, *(partial(_cpu, side) for side in sides))
    our_bytes, notmuch_bytes = (size_on_disk(side.home) for side in sides[:2])
    require_same_corpus(*sides)
    size = sides[0].count()
    return [
        Figures(ours, notmuch, size),
        Figures(ours, mu, size),
        Figures(our_bytes, notmuch_bytes, size),
    ]


def html(bench: Bench) -> list[Figures]:
    size = bench.size(3_000)
    maildir = generated.maildir(size, "html")
    sides = [kind(maildir, bench.scratch / kind.__name__) for kind in (Postroom, Notmuch)]
    ours, theirs = bench.medians(3, *(partial(_cpu, side) for side in sides))
    require_same_generated(size, *sides)
    return [Figures(ours, theirs, size)]


def two_cores(bench: Bench) -> list[Figures]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise RuntimeError("This pair needs two cores.")
    size = bench.size(30_000)
    on_two, on_one = (Postroom(generated.maildir(size), bench.scratch / n) for n in ("two", "one"))

    def wall(side: Postroom, count: int) -> float:
        os.sched_setaffinity(0, cores[:count])  # children inherit it
        try:
            return side.index_afresh().wall
        finally:
            os.sched_setaffinity(0, cores)

    two, one = bench.medians(3, partial(wall, on_two, 2), partial(wall, on_one, 1))
    require_same_generated(size, on_two, on_one)
    return [Figures(two, one, size)]


def nothing_new(bench: Bench) -> list[Figures]:
    size = bench.size(100_000)
    maildir = generated.maildir(size)
    ours, mu = bench.indexed(maildir), Mu.kept(maildir)
    for side in (ours, mu):
        side.index()  # warms the system's cache
    our_wall, their_wall = bench.medians(5, lambda: ours.index().wall, lambda: mu.index().wall)
    require_same_as_mu(size, ours, mu)
    return [Figures(our_wall, their_wall, size)]
