"""One `MailReader` for every kind of folder on disk."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from postroom.model.errors import ConnectionFailed, NotFound, Stale
from postroom.model.folders import Entry, Folder
from postroom.model.message import Extent
from postroom.model.reader import Checkpoint, Fetched, Scan
from postroom.sources.local.archive_cache import ArchiveCache
from postroom.sources.local.files import fetch_files, storable
from postroom.sources.roles import with_roles

Known = Callable[[], Mapping[str, Entry]]
OPEN_ALL_PARTS = "If it is one part of a download, give the folder that holds all the parts."
_Named = TypeVar("_Named")


class LocalFolder(Protocol):
    """One folder on disk, with the calls of `MailReader`. Making one does no I/O.

    A reader keeps a folder from one listing to the next. If it is made from more than its path,
    give it an attribute `version`, which differs when it must be replaced. It may also have
    a `role`, if its format declares one, and `last_paths`, as a `Maildir` has.
    """

    kind: str  # for people to read

    @property
    def path(self) -> Path: ...

    def epoch(self) -> str: ...

    def scan(self, since: Checkpoint, known: Known) -> Scan: ...

    def fetch(self, locators: Sequence[str], extent: Extent) -> Iterator[Fetched]: ...


class LocalReader:
    """Reads the folders that `find` lists. `root` is the path that errors name."""

    def __init__(
        self,
        root: Path,
        find: Callable[[], Iterable[tuple[str, LocalFolder]]],
        assign_roles: Callable[[Iterable[Folder]], list[Folder]] = with_roles,
        cache: ArchiveCache | None = None,
    ) -> None:
        self.cache = cache or ArchiveCache()
        self.root = root
        self._root = storable(str(root))
        self._find = find
        self._assign_roles = assign_roles
        self._folders: dict[str, LocalFolder] = {}

    def folders(self) -> list[Folder]:
        listed = self._list()
        # A declared role takes none away, so plain mail keeps its Inbox when a .pst joins it.
        return [
            folder._replace(role=getattr(listed[folder.name], "role", None) or folder.role)
            for folder in self._assign_roles(map(Folder, listed))
        ]

    def scan(self, folder: str, since: Checkpoint, known: Known) -> Scan:
        scan = self.folder(folder).scan(since, known)
        labels = [label for label in scan.labels if label.name not in self._folders]
        return scan._replace(labels=labels) if scan.labels else scan

    def fetch(
        self, folder: str, epoch: str, locators: Sequence[str], extent: Extent
    ) -> Iterator[Fetched]:
        return self._in_epoch(folder, epoch).fetch(locators, extent)

    def picklable_fetch(
        self, folder: str, epoch: str, locators: Sequence[str]
    ) -> Callable[[], Iterator[Fetched]] | None:
        """As `FileReader` has it, for a folder that has `last_paths`."""
        last_paths = getattr(self._in_epoch(folder, epoch), "last_paths", None)
        return partial(fetch_files, last_paths(locators)) if last_paths else None

    def _in_epoch(self, folder: str, epoch: str) -> LocalFolder:
        found = self.folder(folder)
        if found.epoch() != epoch:
            raise Stale(f"{folder} was renumbered since it was listed.", hint="Call sync_mail.")
        return found

    def close(self) -> None:
        self._folders = {}

    def folder(self, name: str) -> LocalFolder:
        found = self._folders.get(name)
        if found is None or not found.path.exists():
            found = self._list().get(name)
        if found is None:
            raise NotFound(f"There is no folder {name} in {self._root}.", hint="Call sync_mail.")
        return found

    def places(self) -> dict[str, Path]:
        return {name: folder.path for name, folder in self._list().items()}

    def _list(self) -> dict[str, LocalFolder]:
        hint = "Check that its disk is mounted and that it has not been moved."
        try:
            folders = uniquely_named(self._find())
        except OSError as error:
            where = storable(str(error.filename or self._root))
            raise ConnectionFailed(f"Cannot read {where}: {error.strerror}.", hint=hint) from error
        if not folders and self.root.is_file():
            raise ConnectionFailed(f"{self._root} holds no mail.", hint=OPEN_ALL_PARTS)
        if not folders:  # an unmounted disk leaves an empty directory
            raise ConnectionFailed(f"There is no mail in {self._root} any more.", hint=hint)
        # Folders remember what they have listed, so keep those that are still the same.
        for name, old in self._folders.items():
            new = folders.get(name)
            if new and _identity(new) == _identity(old):
                folders[name] = old
        self._folders = folders
        return folders


def _identity(folder: LocalFolder) -> object:
    return type(folder), folder.path, getattr(folder, "version", None)


def uniquely_named(found: Iterable[tuple[str, _Named]]) -> dict[str, _Named]:
    """Number the names that repeat: a second "Sent" becomes "Sent (2)"."""
    named: dict[str, _Named] = {}
    for wanted, value in found:
        name, count = wanted, 1
        while name in named:
            count += 1
            name = f"{wanted} ({count})"
        named[name] = value
    return named
