"""Where Apple Mail keeps things.

    Mail/V10/<account>/Parent.mbox/Child.mbox/<store>/Data/<digits>/Messages/<number>.emlx

Older versions have accounts named IMAP-user@host, .imapmbox, and `Messages` directly in a mailbox.
The oldest have no V folder. Nothing here takes a directory that it may not list for an empty one.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from postroom.model.patterns import lazy_compile
from postroom.sources.local.files import readable

MESSAGES, ATTACHMENTS, INDEX = "Messages", "Attachments", "Envelope Index"
_MAIL_DATA = "MailData"
_VERSION = lazy_compile(r"V(\d{1,3})")
_MAILBOX = lazy_compile(r"(.+)\.(?:imap|ews)?mbox", re.DOTALL)
_UUID = lazy_compile(r"[0-9A-F]{8}(?:-[0-9A-F]{4}){3}-[0-9A-F]{12}", re.IGNORECASE)
OLD_ACCOUNT = re.compile(r"(IMAP|POP|EWS|Exchange|Mac|AosIMAP|iCloud)-(.+)|Mailboxes")
_MAX_DEPTH = 40


class AccountFolder(NamedTuple):
    path: Path
    # The one mailbox that is wanted, with those below it, if not all are.
    only: Path | None = None
    is_whole: bool = True  # or else `path` merely holds mailboxes that were copied out of one
    has_mailboxes: bool = True  # on disk; its mail may still be in the index

    @property
    def version(self) -> Path:
        """The V folder."""
        return self.path.parent

    @property
    def mail(self) -> Path:
        """What stands for ~/Library/Mail."""
        return self.version.parent if _VERSION.fullmatch(self.version.name) else self.version

    @property
    def mail_data(self) -> Path:
        inner = self.version / _MAIL_DATA
        return self.version if os.path.exists(self.version / INDEX) else inner

    def is_newest(self) -> bool:
        """Whether no later version of Mail has taken the account over."""
        try:
            places = (version / self.path.name for version in _versions(self.mail))
            return next(filter(_has_mailboxes, places), self.path) == self.path
        except OSError:
            return True


def accounts_at(path: Path) -> list[AccountFolder]:
    """The accounts in Mail's folder or a V folder, or the one that a path is or lies in.

    Those of later versions come first.
    """
    is_mailbox = _MAILBOX.fullmatch(path.name)
    if not (is_mailbox or _children(path)):
        return []
    if is_mailbox or _is_bare_mailbox(path):
        if account := _account_around(path):
            return [AccountFolder(account, path)]
        return [AccountFolder(path.parent, path, is_whole=False)] if _holds_emlx(path) else []
    if _is_account(path):
        return [AccountFolder(path)]
    found: dict[str, AccountFolder] = {}
    for version in [*_versions(path), path]:
        for child in _children(version):
            if child.name not in found and _is_account(child):
                found[child.name] = AccountFolder(child)
    for child in _children(next(iter(_versions(path)), path)):
        if child.name not in found and _may_be_only_indexed(child):
            found[child.name] = AccountFolder(child, has_mailboxes=False)
    if found:
        # Other mail beside them would be passed over, so that is read as any directory is.
        is_mails_own = _VERSION.fullmatch(path.name) or path.parts[-2:] == ("Library", "Mail")
        is_store = is_mails_own or _holds_nothing_else(path, found)
        return list(found.values()) if is_store else []
    is_copy = _holds_only_mailboxes(path) and _holds_emlx(path)
    return [AccountFolder(path, is_whole=False)] if is_copy else []


def mailboxes_in(directory: Path, levels: tuple[str, ...] = ()) -> Iterator[tuple[str, Path]]:
    """The name and the directory of each mailbox below an account or another mailbox."""
    is_mailbox = bool(_MAILBOX.fullmatch(directory.name))
    for child in _children(directory) if len(levels) < _MAX_DEPTH else ():
        named = _MAILBOX.fullmatch(child.name)
        if is_mailbox and not named:
            continue
        own = (*levels, level_name(child))
        if named:
            yield "/".join(own), child
        try:
            if not (child.is_symlink() and directory.resolve().is_relative_to(child.resolve())):
                yield from mailboxes_in(child, own)
        except PermissionError:
            if not named:  # listed all the same, so that scanning it names the cause
                yield "/".join(own), child


def level_name(directory: Path) -> str:
    named = _MAILBOX.fullmatch(directory.name)
    return normalised(readable(named[1] if named else directory.name))


def normalised(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def message_directories(mailbox: Path) -> Iterator[str]:
    """Each `Messages` of the mailbox itself. One holds at most a thousand numbers."""
    pending = [(os.fspath(mailbox), 0)]
    while pending:
        directory, depth = pending.pop()
        for entry in listing(directory):
            name = entry.name
            if name == MESSAGES and entry.is_dir():
                yield entry.path
            elif _leads_to_messages(name, depth) and entry.is_dir():
                pending.append((entry.path, depth + 1))


def listing(directory: str | Path) -> list[os.DirEntry[str]]:
    """What a directory holds, which is nothing if it has gone."""
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _leads_to_messages(name: str, depth: int) -> bool:
    if depth:
        return depth < _MAX_DEPTH and (name == "Data" or name.isdigit())
    return not (name == ATTACHMENTS or name.startswith(".") or _MAILBOX.fullmatch(name))


def _children(directory: Path) -> list[Path]:
    entries = (each for each in listing(directory) if not each.name.startswith("."))
    return sorted(Path(each.path) for each in entries if _is_directory(each))


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        return isinstance(error, PermissionError)


def _versions(mail: Path) -> list[Path]:
    versions = [each for each in _children(mail) if _VERSION.fullmatch(each.name)]
    return sorted(versions, key=lambda each: -int(each.name[1:]))


def _has_mailboxes(directory: Path) -> bool:
    try:
        return any(mailboxes_in(directory))
    except PermissionError:
        return True  # reading it says why not


def _is_account(path: Path) -> bool:
    """Apple's exports are named .mbox too, so it takes more than that to tell."""
    if path.name == _MAIL_DATA or _MAILBOX.fullmatch(path.name):
        return False
    is_named_so = _UUID.fullmatch(path.name) or OLD_ACCOUNT.fullmatch(path.name)
    is_in_version = _VERSION.fullmatch(path.parent.name)
    if is_in_version and is_named_so:
        return _has_mailboxes(path)
    if is_named_so and os.path.exists(AccountFolder(path).mail_data / INDEX):
        return _has_mailboxes(path)
    return bool(is_named_so or is_in_version) and _holds_emlx(path)


def _may_be_only_indexed(path: Path) -> bool:
    """Exchange accounts are reported to keep no files."""
    is_in_version = _UUID.fullmatch(path.name) and _VERSION.fullmatch(path.parent.name)
    return bool(is_in_version) and os.path.exists(AccountFolder(path).mail_data / INDEX)


def _account_around(path: Path) -> Path | None:
    if not (_MAILBOX.fullmatch(path.name) and os.path.isdir(path)):
        return None
    return next(filter(_is_account, path.parents), None)


def _holds_emlx(path: Path) -> bool:
    def holds(mailbox: Path) -> bool:
        files = (each for place in message_directories(mailbox) for each in listing(place))
        return any(each.name.endswith(".emlx") for each in files)

    if (_MAILBOX.fullmatch(path.name) or _is_bare_mailbox(path)) and holds(path):
        return True
    return any(holds(each) for _, each in mailboxes_in(path))


def _is_bare_mailbox(path: Path) -> bool:
    """Whether it is the inside of a mailbox, copied out of it."""
    names = _visible(path)
    return MESSAGES in names and names <= {MESSAGES, ATTACHMENTS}


def _holds_only_mailboxes(path: Path) -> bool:
    """Whether it is a copy of some mailboxes, with no export or other mail among them."""
    return all(
        _MAILBOX.fullmatch(name)
        and os.path.isdir(path / name)
        and not os.path.exists(path / name / "mbox")
        for name in _visible(path)
    )


def _holds_nothing_else(path: Path, accounts: dict[str, AccountFolder]) -> bool:
    others = _visible(path) - accounts.keys() - {_MAIL_DATA, "Bundles"}
    has_own_files = os.path.exists(path / INDEX) or os.path.exists(path / "PersistenceInfo.plist")
    return has_own_files or all(_VERSION.fullmatch(name) for name in others)


def _visible(path: Path) -> set[str]:
    names = (each.name for each in listing(path))
    return {name for name in names if not name.startswith(".") and not name.endswith(".plist")}
