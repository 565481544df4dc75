"""Compound files whose chains loop, and that claim to be far larger than they are."""

import struct

import pytest

from postroom.formats.documents.compound_files import CompoundFile
from tests.support.outlook import compound

SOUND = compound({"small": b"a" * 100, "large": b"b" * 5000})
CLAIMED = 50_000_000


def with_numbers(data, numbers):
    changed = bytearray(data)
    for offset, number in numbers.items():
        struct.pack_into("<I", changed, offset, number)
    return bytes(changed)


def looping(data, sector):
    [table] = struct.unpack_from("<I", data, 76)
    return with_numbers(data, {512 * (table + 1) + 4 * sector: sector})


@pytest.mark.parametrize("name", ["Root Entry", "large"])
def test_a_stream_is_never_longer_than_its_file(name):
    entry = SOUND.index(name.encode("utf-16le"))
    [start] = struct.unpack_from("<I", SOUND, entry + 116)
    file = CompoundFile(looping(with_numbers(SOUND, {entry + 120: CLAIMED}), start))

    assert file.openstream("small").read() == b"a" * 100
    assert 5000 <= len(file.openstream("large").read()) <= len(SOUND)
    assert file.ministream.size <= len(SOUND)


def test_a_table_of_sectors_that_cannot_fit_is_refused():
    claims = {44: 109 + 127 * 3, 68: 0, 72: 3}
    links = {512 + 4 * n: 0 for n in range(128)}  # each, the link to the next too, is sector 0
    with pytest.raises(OSError, match="does not fit"):
        CompoundFile(with_numbers(SOUND, claims | links))
