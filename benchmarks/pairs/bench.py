"""What the pairs share: sizes, rounds, scratch space and the check that both did the same."""

from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import corpus, generated
from benchmarks.indexers import Indexer, Postroom

CORPUS_WORD = "kernel"
PLANTED = (generated.RARE_WORD, generated.MIDDLING_WORD, generated.COMMON_WORD)
_FEWEST = 200


class Figures(NamedTuple):
    ours: float
    theirs: float
    messages: int


class Bench:
    def __init__(self, scratch: Path, scale: float = 1, rounds: int | None = None) -> None:
        self.scratch = scratch
        self._scale, self._rounds = scale, rounds
        self._indexed: dict[Path, Postroom] = {}

    def size(self, full: int) -> int:
        return max(_FEWEST, round(full * self._scale))

    def corpus(self) -> Path:
        size = self.size(corpus.SIZE)
        return corpus.maildir() if size >= corpus.SIZE else corpus.sample(size)

    def indexed(self, maildir: Path) -> Postroom:
        """Our catalog is never kept between runs: it must be that of the code measured."""
        if maildir not in self._indexed:
            ours = Postroom(maildir, self.scratch / f"postroom-of-{maildir.name}")
            ours.index_afresh()
            self._indexed[maildir] = ours
        return self._indexed[maildir]

    def medians(self, rounds: int, *sides: Callable[[], float]) -> list[float]:
        """The sides take turns, so that a slow spell of the machine falls on all alike."""
        taken = [[side() for side in sides] for _ in range(self._rounds or rounds)]
        return [median(figures) for figures in zip(*taken, strict=True)]


def require_alike(what: str, *counts: int, tolerance: float = 0) -> None:
    if not min(counts) or min(counts) < max(counts) * (1 - tolerance):
        raise RuntimeError(f"The sides did not do the same work: they count {counts} {what}.")


def require_same_generated(size: int, *sides: Indexer) -> None:
    require_alike("messages", size, *(side.count() for side in sides))
    for word in PLANTED:
        require_alike(f"with {word}", *(side.count(word) for side in sides))


def require_same_as_mu(size: int, ours: Indexer, mu: Indexer) -> None:
    """mu 1.8 reads no body that is only HTML, which is one generated message in 17."""
    require_alike("messages", size, ours.count(), mu.count())
    word = generated.COMMON_WORD
    require_alike(f"with {word}", ours.count(word), mu.count(word), tolerance=0.1)


def require_same_corpus(*sides: Indexer) -> None:
    """The programs differ over broken mail, and in what they make of HTML and links."""
    require_alike("messages", *(side.count() for side in sides), tolerance=0.01)
    hits = (side.count(CORPUS_WORD) for side in sides)
    require_alike(f"with {CORPUS_WORD}", *hits, tolerance=0.1)
