"""Seeded damage. An input is a start, a piece that repeats, and an end, so it prints briefly."""

import re
from typing import NamedTuple

_TOKEN = re.compile(rb"\w+|.", re.DOTALL)
_VALUE = re.compile(rb'(?<==")[^"<]*(?=")|(?<=>)[^<>]+(?=</)')
_TAG = re.compile(rb"<(/?)([\w:.-]+)[^<>]*?(/?)>")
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


def rearranged(xml, words, random):
    """XML that is damaged but still well formed, so that the damage gets past the XML parser."""
    values, elements = list(_VALUE.finditer(xml)), _elements(xml)
    if not values or not elements:
        return xml
    start, end, name = random.choice(elements)
    element, word = xml[start:end], random.choice(words)
    prefix = name[: name.find(b":") + 1]
    match random.randrange(7):
        case 0:
            new = element * random.choice((0, 0, 2, 9))
        case 1:
            new = xml[slice(*random.choice(elements)[:2])] + element
        case 2:
            new = re.sub(rb"(?<=[</])%b(?=[ />])" % re.escape(name), prefix + word, element)
        case 3:
            value = random.choice((*_NUMBERS, b"1", random.choice(words)))
            attribute = b' %b%b="%b"' % (random.choice((prefix, b"")), word, value)
            new = element[: len(name) + 1] + attribute + element[len(name) + 1 :]
        case _:
            start, end = random.choice(values).span()
            other = random.choice(values)[0]
            new = random.choice((random.choice(_NUMBERS), b"nan", b"", word, other, other * 2))
    return xml[:start] + new + xml[end:]


def _elements(xml):
    """Where each element starts and ends, and its name."""
    found, open_tags = [], []
    for tag in _TAG.finditer(xml):
        if tag[3]:
            found.append((*tag.span(), tag[2]))
        elif not tag[1]:
            open_tags.append(tag.start())
        elif open_tags:
            found.append((open_tags.pop(), tag.end(), tag[2]))
    return found
