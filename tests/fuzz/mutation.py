"""Seeded damage. An input is a start, a piece that repeats, and an end, so it prints briefly."""

import re
from typing import NamedTuple

_TOKEN = re.compile(rb"\w+|.", re.DOTALL)
_NUMBERS = (b"0", b"-1", b"00010101", b"99991231", b"9999", b"4294967296", b"9" * 18, b"1e999")
_ODD = (
    *(bytes([byte]) for byte in b"\0\r\n\t \"'\\()[]{}<>=:;,*-%&#\xff\x85"),
    *(character.encode() for character in "²٣İß\u2028\u200b\ufeff\xa0"),
    b"\\ud800",
)


class Input(NamedTuple):
    start: bytes
    piece: bytes = b""
    times: int = 0
    end: bytes = b""

    @property
    def data(self):
        return self.start + self.piece * self.times + self.end


def damaged(seed, random):
    tokens = _TOKEN.findall(seed)
    for _ in range(random.choice((1, 1, 2, 3, 6))):
        at = random.randrange(len(tokens) + 1)
        other = random.randrange(len(tokens) + 1)
        numbers = [index for index, token in enumerate(tokens) if token[:1].isdigit()]
        match random.randrange(6):
            case 0:
                del tokens[at : at + random.choice((1, 1, 3, 10, 1000))]
            case 1:
                tokens[at:at] = tokens[other : other + random.randint(1, 12)]
            case 2:
                tokens[at : at + 1] = tokens[other : other + 1]
            case 3 if numbers:
                tokens[random.choice(numbers)] = random.choice((*_NUMBERS, *_ODD[-9:]))
            case 4:
                tokens[at : at + 1] = [random.randbytes(random.randint(1, 4))]
            case _:
                tokens.insert(at, random.choice(_ODD))
    return Input(b"".join(tokens))


def stretched(seed, random, size):
    """One piece repeated, which finds deep recursion, huge numbers and quadratic time."""
    tokens = _TOKEN.findall(seed) if random.random() < 0.8 else seed.splitlines(keepends=True)
    at = random.randrange(len(tokens))
    piece = b"".join(tokens[at : at + random.choice((1, 1, 1, 2, 2, 3, 5, 9))])
    end = b"".join(tokens[at:]) if random.random() < 0.6 else random.choice(_ODD)
    return Input(b"".join(tokens[:at]), piece, size // len(piece), end)
