"""Long lists of records, kept compressed so that a large calendar takes little memory."""

import marshal
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, starmap
from typing import Any, TypeVar

_CHUNK = 200
_Row = TypeVar("_Row", bound=tuple[str, ...])


def packed(kind: Callable[..., _Row], rows: Iterable[_Row]) -> Sequence[_Row]:
    """Return the rows, which are named tuples of this kind. A few stay a plain list."""
    rest = iter(rows)
    first = [*islice(rest, _CHUNK)]
    return first if len(first) < _CHUNK else _Packed(kind, chain(first, rest))


class _Packed(Sequence[_Row]):
    """It is for reading from start to end: an index unpacks all of it."""

    def __init__(self, kind: Callable[..., _Row], rows: Iterator[_Row]) -> None:
        self._kind, self._length = kind, 0
        self._chunks: list[bytes] = []
        while chunk := [*map(tuple, islice(rows, _CHUNK))]:
            self._chunks.append(zlib.compress(marshal.dumps(chunk), 1))
            self._length += len(chunk)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[_Row]:
        for chunk in self._chunks:
            yield from starmap(self._kind, marshal.loads(zlib.decompress(chunk)))

    def __getitem__(self, index: Any) -> Any:
        return [*self][index]
