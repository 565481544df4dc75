"""Recognises an archive that may hold mail, alone or in a directory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from postroom.model.patterns import lazy_compile
from postroom.sources.interface import ArchiveFiles, SourceKind, Surroundings
from postroom.sources.local import compression
from postroom.sources.local.files import GZIP_MAGIC
from postroom.sources.local.reader import LocalFolder
from postroom.sources.local.tree import MailFileKind, kind_of, read_start
from postroom.sources.local.unreadable import UNFINISHED, is_named_as_mail

# Zip files that are something other than an archive of files.
_OTHER_ZIPS = lazy_compile(
    r"\.(?:(?:doc|dot|xls|xlt|ppt|pps)[xm]|od[tspg]|pages|numbers|key|epub|jar|apk|ipa|xpi|whl|olm)"
)


def _matches(path: Path) -> bool:
    suffix = path.suffix.lower()
    if _OTHER_ZIPS.fullmatch(suffix) or suffix in UNFINISHED:
        return False
    try:
        start = read_start(path)
        if not compression.is_compressed(start):
            return compression.is_zip(start) or compression.is_tar(start)
        inner = compression.unpacked_start(path)
    except OSError:
        return False
    if compression.is_tar(inner) or compression.is_compressed(inner):
        return True
    kind = kind_of(inner)
    if kind is MailFileKind.MESSAGE:
        return not start.startswith(GZIP_MAGIC)  # which is read as a message file
    return kind is MailFileKind.MBOX or is_named_as_mail(path.name)


def _folders(paths: Sequence[Path], around: Surroundings) -> Iterator[tuple[str, LocalFolder]]:
    from postroom.sources.archive.folders import folders_in

    for path in paths:
        yield from folders_in(path, around)


class ArchiveKind(SourceKind):
    files = ArchiveFiles(_matches, _folders)


KIND = ArchiveKind()
