"""Finding the Maildirs, mboxes and message files below a directory."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from postroom.sources.eml.folder import MessageFiles
from postroom.sources.local.files import readable
from postroom.sources.local.reader import LocalFolder
from postroom.sources.local.sniffing import Kind, kind_of, read_start
from postroom.sources.maildir.folder import Maildir
from postroom.sources.maildir.layout import Directory, folder_name, walk

_MBOX_SUFFIX = re.compile(r"(?<=.)\.(?:mbox|mbx|mboxrd|mboxo|mboxcl2?|sbd)$", re.IGNORECASE)
# As MH and corpora name single messages, which often keep their "From " line.
_MESSAGE_NAME = re.compile(r"\d+(?:\..*)?|.*\.(?:txt|msg)", re.IGNORECASE)


def plain_name(name: str) -> str:
    """A file's or directory's name as a folder's."""
    return _MBOX_SUFFIX.sub("", readable(name))


class Tree:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._kinds: dict[Path, tuple[tuple[int, int], Kind]] = {}

    def folders(self) -> Iterator[tuple[str, LocalFolder]]:
        for directory in walk(self._root):
            if directory.is_maildir or not directory.is_readable:
                # An unreadable one stays listed, so that scanning it names the cause.
                yield folder_name(directory.parts), Maildir(directory.path)
            else:
                yield from self._folders_of_files(directory)

    def _folders_of_files(self, directory: Directory) -> Iterator[tuple[str, LocalFolder]]:
        levels = [plain_name(part) for part in directory.parts]
        own_name = "/".join(levels) or plain_name(self._root.name) or "Mail"
        has_messages = has_mboxes = False
        empty = []
        for name in directory.files:
            kind = self._kind(directory.path, name)
            if kind is Kind.MESSAGE and not has_messages:
                has_messages = True
                yield (
                    own_name,
                    MessageFiles(directory.path, partial(self._messages, directory.path)),
                )
            elif kind is Kind.MBOX:
                has_mboxes = True
                # Apple Mail exports a folder as Name.mbox/mbox.
                is_bundle = name == "mbox" and directory.path.suffix == ".mbox"
                folder = own_name if is_bundle else "/".join([*levels, plain_name(name)])
                yield folder, _mbox(directory.path / name)
            elif kind is Kind.EMPTY:
                empty.append(name)
        for name in empty:
            if _MBOX_SUFFIX.search(name) or (has_mboxes and "." not in name):
                yield "/".join([*levels, plain_name(name)]), _mbox(directory.path / name)

    def _messages(self, directory: Path) -> Sequence[str]:
        visible = (name for name in os.listdir(directory) if not name.startswith("."))
        return [name for name in visible if self._kind(directory, name) is Kind.MESSAGE]

    def _kind(self, directory: Path, name: str) -> Kind:
        # Even a damaged .eml file is to be listed, and there can be too many to open.
        if name.lower().endswith(".eml"):
            return Kind.OTHER if os.path.isdir(os.path.join(directory, name)) else Kind.MESSAGE
        path = directory / name
        try:
            status = path.stat()
            version = (status.st_size, status.st_mtime_ns)
            if path not in self._kinds or self._kinds[path][0] != version:
                self._kinds[path] = (version, _sniff(path))
        except PermissionError:
            # It may be a mailbox, and must not pass for a deleted one.
            could_be_mbox = _MBOX_SUFFIX.search(name) or "." not in name
            return Kind.MBOX if could_be_mbox else Kind.OTHER
        except OSError:
            return Kind.OTHER
        return self._kinds[path][1]


def _mbox(path: Path) -> LocalFolder:
    from postroom.sources.mbox.folder import Mbox

    return Mbox(path)


def _sniff(path: Path) -> Kind:
    from postroom.sources.mbox.folder import holds_one_message

    kind = kind_of(read_start(path))
    is_named_as_message = _MESSAGE_NAME.fullmatch(path.name) and not _MBOX_SUFFIX.search(path.name)
    if kind is Kind.MBOX and is_named_as_message and holds_one_message(path):
        return Kind.MESSAGE
    return kind
