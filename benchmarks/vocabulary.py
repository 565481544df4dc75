"""Made-up words and people, as unevenly spread as real ones."""

import random
from functools import lru_cache
from operator import itemgetter
from struct import unpack

_COMMONEST = (
    "the to of and a in is for that you it on this with be we are have as not at or from will "
    "can if by was an but all our your so do has would there what about please thanks time "
    "meeting next week new work just now when which know need report today call project"
)
_ENGLISH = _COMMONEST.split()
_SYLLABLES = [c + v for c in "tnsrldmkpbgvf" for v in "aeiou"]
_ENDINGS = ("", "n", "", "r", "", "st", "l", "", "nd", "m", "é", "ck", "t")
_SLOTS = 2**16
_RARE_SLOTS = _SLOTS // 8
_CORE_WORDS = 8000
_NEW_PER_MESSAGE = 6
# Beyond the core, the number of different words grows as the text's length to the power of 0.6.
_TAIL = 0.6


@lru_cache(maxsize=200_000)
def word(rank: int) -> str:
    """Rarer words are longer."""
    if rank < len(_ENGLISH):
        return _ENGLISH[rank]
    text = _ENDINGS[rank % len(_ENDINGS)]
    rank = rank // len(_ENDINGS) + len(_SYLLABLES)
    while rank:
        rank, syllable = divmod(rank, len(_SYLLABLES))
        text = _SYLLABLES[syllable] + text
    return text


class Vocabulary:
    """Words by Zipf's law. The rare ones come and go, so their number grows by Heaps's law."""

    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        weights = [1 / (rank + 2) for rank in range(_CORE_WORDS)]
        core = chance.choices(range(_CORE_WORDS), weights, k=_SLOTS - _RARE_SLOTS)
        self._slots = [self._rare() for _ in range(_RARE_SLOTS)] + [word(rank) for rank in core]

    def _rare(self) -> str:
        return word(int(_CORE_WORDS * self._chance.paretovariate(_TAIL)))

    def move_on(self) -> None:
        for _ in range(_NEW_PER_MESSAGE):
            self._slots[int(self._chance.random() * _RARE_SLOTS)] = self._rare()

    def words(self, count: int) -> tuple[str, ...]:
        """At least two."""
        picks = unpack(f"<{count}H", self._chance.randbytes(2 * count))
        return itemgetter(*picks)(self._slots)

    def lines(self, count: int) -> list[str]:
        words = self.words(11 * count)
        return [" ".join(words[at : at + 11]) for at in range(0, len(words), 11)]


@lru_cache(maxsize=100_000)
def person(rank: int) -> str:
    first, last = (word(n).replace("é", "e") for n in (100 + rank * 7 % 900, 9000 + rank))
    domain = word(2000 + rank % (20 + rank // 8)).replace("é", "e")
    return f"{first.title()} {last.title()} <{first}.{last}@{domain}.example.org>"
