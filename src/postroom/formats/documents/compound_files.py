"""Compound files (MS-CFB), which hold .doc, .xls, .ppt and .msg."""

import io
from typing import Any, BinaryIO

import olefile

_SECTOR_SIZES = (512, 4096)
_FAT_SECTORS_IN_HEADER = 109
_SECTORS_FOR_EACH_OF_FAT = 64  # at least 128 in a tidy file


class CompoundFile(olefile.OleFileIO):  # type: ignore[misc]
    """olefile follows a chain that loops for as long as the file claims. This stops at its size."""

    def __init__(self, data: bytes | BinaryIO) -> None:
        super().__init__(io.BytesIO(data) if isinstance(data, bytes) else data)

    def read_entry(self, entry: Any) -> bytes:
        """Read a stream without its path, which `openstream` would search from the root."""
        return bytes(self._open(entry.isectStart, entry.size).read())

    def loadfat(self, header: bytes) -> None:
        most = _FAT_SECTORS_IN_HEADER + self.nb_sect // _SECTORS_FOR_EACH_OF_FAT
        is_too_long = self.num_difat_sectors and self.num_fat_sectors > most
        if is_too_long or self.sectorsize not in _SECTOR_SIZES:
            raise OSError("the header does not fit the file")
        super().loadfat(header)

    def _open(self, start: int, size: int = olefile.UNKNOWN_SIZE, force_FAT: bool = False) -> Any:
        if size != olefile.UNKNOWN_SIZE and size > self._filesize:
            size, force_FAT = self._filesize, force_FAT or size >= self.minisectorcutoff
        return super()._open(start, size, force_FAT)
