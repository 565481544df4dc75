"""The folders of an archive, named and read as its unpacked files would be."""

import contextlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from postroom.model.entry_lists import packed
from postroom.model.folders import Entry, Flag
from postroom.model.message import Extent
from postroom.model.reader import Checkpoint, Fetched, Scan
from postroom.model.wording import counted
from postroom.sources.archive.copies import Copy, copy_of
from postroom.sources.archive.takeout import unread_parts
from postroom.sources.archive.unpacking import Contents, Stored, unpack
from postroom.sources.interface import Surroundings
from postroom.sources.local import files
from postroom.sources.local.compression import unpacked_name
from postroom.sources.local.reader import Known, LocalFolder
from postroom.sources.local.tree import plain_name
from postroom.sources.local.unreadable import Unreadable
from postroom.sources.maildir import names
from postroom.sources.maildir.layout import INBOX, folder_name
from postroom.sources.mbox.folder import Mbox
from postroom.system.files import file_size

KIND = "archive"
EPOCH = "archive"
_MOST_PEEKED_BYTES = 2**20
_SAMPLED_FILES = 10
_Levels = tuple[str, ...]


def folders_in(path: Path, around: Surroundings) -> Iterator[tuple[str, LocalFolder]]:
    mboxes = [each.path for each in around.plain if isinstance(each, Mbox)]
    copy = copy_of(path, around.cache, mboxes)
    contents = copy.contents if copy else _peek(path)
    found: list[tuple[str, LocalFolder]] = []
    if copy:
        if copy.blocks.path in around.copies and _is_takeout(copy):  # downloaded twice
            return
        around.copies.add(copy.blocks.path)
        found = list(_folders(path, copy, around.is_alone))
    elif contents is None or contents.stored:
        found = [("", _NotUnpacked(path))]
    yield from found
    if contents and not found and (why := _what_is_lacking(contents)):
        yield files.readable(path.name), Unreadable(path, why)


def _peek(path: Path) -> Contents | None:
    """Look for the first mail, where that is quick enough for a command's start."""
    if file_size(path) > _MOST_PEEKED_BYTES:
        return None
    with files.open_buffered(path) as file, contextlib.suppress(_HasMail):
        return unpack(file, unpacked_name(files.readable(path.name)), _FirstMail())
    return None


class _HasMail(Exception):
    pass


class _FirstMail:
    size = 0

    def write(self, data: bytes) -> None:
        raise _HasMail


def _what_is_lacking(contents: Contents) -> str:
    causes = [contents.damage] if contents.damage else []
    if contents.unread:
        first, more = contents.unread[0], len(contents.unread) - 1
        others = f" and {counted(more, 'more file')}" if more else ""
        causes.append(f"it holds {first}{others} ({contents.why_unread}); unpack it first")
    return ", and ".join(causes)


def _folders(path: Path, copy: Copy, is_alone: bool) -> Iterator[tuple[str, LocalFolder]]:
    """Name folders from the innermost directory that holds all the mail, such as Takeout/Mail."""
    groups: dict[tuple[_Levels, str], list[Stored]] = {}
    for each in copy.contents.stored:
        levels = tuple(each.name.split("/"))
        groups.setdefault((levels[: -2 if each.kind == "maildir" else -1], each.kind), []).append(
            each
        )
    directories = [directory for directory, kind in groups if kind != "keywords"]
    root = _common_start(directories)
    stem = unpacked_name(files.readable(path.name))
    own_name = plain_name(root[-1]).lstrip(".") if root else ""
    # In a directory the archive is a level, as if unpacked. A Takeout's parts belong together.
    is_level = not (is_alone or _is_takeout(copy))
    lacking = _what_is_lacking(copy.contents)
    gap = lacking and f"{files.readable(path.name)} was read only in part, since {lacking}."
    parts = unread_parts(path, is_alone)

    def named(*levels: str) -> str:
        name = "/".join(filter(None, levels)) or own_name
        if is_level and name != plain_name(stem):
            return "/".join(filter(None, [plain_name(stem), name]))
        return name

    for (directory, kind), members in groups.items():
        below = directory[len(root) :]
        levels = tuple(map(plain_name, below))
        if kind == "mbox":
            for each in (each for each in members if each.offset >= 0):
                name = each.name.rpartition("/")[2]
                is_bundle = name == "mbox" and directory and directory[-1].endswith(".mbox")
                name = named(*levels, "" if is_bundle else plain_name(name))
                is_the_file = is_alone and each.name == stem
                yield "" if is_the_file else name, ArchivedMbox(path, copy, each, gap, parts)
        elif kind != "keywords" and (is_alone or not _lie_unpacked(path, members)):
            keywords = groups.get((directory, "keywords"), [])
            name = (
                named(folder_name(below) if below else INBOX)
                if kind == "maildir"
                else named(*levels)
            )
            yield name, ArchivedMessages(path, copy, members, keywords, gap)


def _is_takeout(copy: Copy) -> bool:
    stored = copy.contents.stored
    return bool(stored) and all(each.name.startswith("Takeout/") for each in stored)


def _common_start(directories: Sequence[_Levels]) -> _Levels:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*directories, strict=False))
    return tuple(column[0] for column in columns)


def _lie_unpacked(archive: Path, members: Sequence[Stored]) -> bool:
    """Whether these files lie where unpacking puts them, by all sizes and a sample's checksums."""
    if members[0].name.startswith("."):  # a directory's listing passes over those
        return False
    sample = members[:: len(members) // _SAMPLED_FILES + 1]
    for place in (archive.parent, archive.parent / unpacked_name(archive.name)):
        with contextlib.suppress(OSError, ValueError):
            if all((place / each.name).stat().st_size == each.size for each in members) and all(
                _checksum(place / each.name) == each.checksum for each in sample
            ):
                return True
    return False


def _checksum(path: Path) -> int:
    with files.open_regular(path) as file:
        return zlib.crc32(files.read_up_to(file, files.most_bytes(Extent.WHOLE)))


class _NotUnpacked:
    """Stands for an archive's folders while it has no copy, and none may be made."""

    kind = KIND

    def __init__(self, path: Path) -> None:
        self.path = path

    def epoch(self) -> str:
        return ""

    def scan(self, since: Checkpoint, known: Known) -> Scan:
        return Scan(since, gap="it is not unpacked yet.")

    def fetch(self, locators: Sequence[str], extent: Extent) -> Iterator[Fetched]:
        return iter(())


class ArchivedMbox(Mbox):
    kind = KIND

    def __init__(self, path: Path, copy: Copy, member: Stored, gap: str, parts: str) -> None:
        super().__init__(path, gap)
        self.version = (id(copy), member, gap, parts)
        self._copy, self._member, self._parts = copy, member, parts

    def scan(self, since: Checkpoint, known: Known) -> Scan:
        scan = super().scan(since, known)
        # Usually one mbox has all mail, and the other parts hold photos and the like.
        name = plain_name(self._member.name.rpartition("/")[2])
        is_one_label = any(label.name.replace("/", "-") == name for label in scan.labels)
        return scan._replace(gap=scan.gap or self._parts) if is_one_label else scan

    def _stamp(self) -> files.Stamp:
        return files.Stamp(f"{self._member.size} {self._member.checksum}", is_reliable=True)

    def _open(self) -> contextlib.AbstractContextManager[BinaryIO]:
        return self._copy.open(self._member.offset, self._member.size)


class ArchivedMessages:
    """The message files of one directory, or the messages of one Maildir."""

    kind = KIND

    def __init__(
        self,
        path: Path,
        copy: Copy,
        members: Sequence[Stored],
        keywords: Sequence[Stored],
        gap: str,
    ) -> None:
        self.path = path
        self.version = (id(copy), members[0], gap)
        self._copy, self._members, self._keywords, self._gap = copy, members, keywords, gap

    @cached_property
    def _by_locator(self) -> Mapping[str, Stored]:
        # In the archive's own order, reading them takes each block once.
        return {
            f"{quote(each.name.rpartition('/')[2])}/{each.size}/{each.checksum:08x}": each
            for each in reversed(self._members)
        }

    def epoch(self) -> str:
        return EPOCH

    def scan(self, since: Checkpoint, known: Known) -> Scan:
        checkpoint = Checkpoint(EPOCH, f"{self._copy.blocks.path.name} {self._members[0].offset}")
        if checkpoint == since:
            return Scan(since, gap=self._gap)
        keywords: Mapping[str, str] = {}
        for each in self._keywords:
            with self._copy.open(each.offset, each.size) as file:
                keywords = names.parse_keywords(file.read().decode("utf-8-sig", "replace"))

        def entry(locator: str, member: Stored) -> Entry:
            if member.kind != "maildir":
                return Entry(locator, Flag.SEEN.value)
            letters = names.split_name(member.name.rpartition("/")[2])[1]
            return Entry(locator, *names.flags_and_tags(letters, keywords))

        entries = packed(entry(*each) for each in self._by_locator.items())
        gone = [locator for locator in known() if locator not in self._by_locator]
        return Scan(checkpoint, entries, gone, gap=self._gap)

    def fetch(self, locators: Sequence[str], extent: Extent) -> Iterator[Fetched]:
        limit = files.most_bytes(extent)
        with self._copy.open() as file:
            for locator in locators:
                if member := self._by_locator.get(locator):
                    file.seek(member.offset)
                    raw = file.read(min(member.size, limit))
                    try:
                        yield files.as_fetched(locator, raw, extent, member.size, member.modified)
                    except zlib.error as error:
                        problem = f"Cannot read {member.name}: {error}."
                        yield Fetched(locator, b"", Extent.WHOLE, 0, error=problem)
