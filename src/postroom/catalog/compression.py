"""How text is packed on disk."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_THOROUGH = 1
_QUICK = -1  # skips entropy coding: a third less time, a third more bytes


class Packer:
    """Reuses one context, since most texts are short. For one thread."""

    def __init__(self, *, quick: bool = False) -> None:
        self._compressor = zstd.ZstdCompressor(_QUICK if quick else _THOROUGH)

    def pack(self, content: bytes) -> bytes:
        return self._compressor.compress(content, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: bytes) -> bytes:
    return zstd.decompress(packed)
