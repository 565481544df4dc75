"""How text is packed on disk."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_FASTEST = 1


class Packer:
    """Reuses one context, since most texts are short. For one thread."""

    def __init__(self) -> None:
        self._compressor = zstd.ZstdCompressor(_FASTEST)

    def pack(self, content: bytes) -> bytes:
        return self._compressor.compress(content, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: bytes) -> bytes:
    return zstd.decompress(packed)
