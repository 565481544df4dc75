"""Recognises Apple Mail's store, at a path or where Mail keeps it, and loose .emlx files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from postroom.model.errors import ConfigError
from postroom.model.patterns import lazy_compile
from postroom.sources.apple_mail import layout
from postroom.sources.interface import FoundMailbox, MailFiles, SourceKind
from postroom.sources.local.files import as_clean_text, open_regular
from postroom.sources.local.reader import LocalFolder
from postroom.system.privacy import refusal_by_macos

_EMLX_START = lazy_compile(rb"\d{1,10} *\r?\n[A-Za-z][\w-]*:")


def _is_emlx(path: Path) -> bool:
    if path.suffix.lower() in (".emlx", ".eml"):
        return path.suffix.lower() == ".emlx"
    try:
        with open_regular(path) as file:
            start = as_clean_text(file.read(4096))
    except OSError:
        return False
    return bool(_EMLX_START.match(start) and re.search(rb"(?im)^(?:from|received):", start))


def _loose_folders(paths: Sequence[Path]) -> Iterator[tuple[str, LocalFolder]]:
    from postroom.sources.apple_mail.folder import LooseFiles

    yield "", LooseFiles(paths)


class AppleMailKind(SourceKind):
    """Imports the rest of its code only once there is a store."""

    files = MailFiles(_is_emlx, _loose_folders)
    discovery_fix = "To do without Apple Mail, put hidden = true under [accounts.apple_mail]."

    def at_path(self, path: Path) -> Sequence[FoundMailbox]:
        try:
            found = layout.accounts_at(path.resolve())
        except PermissionError as error:
            if refusal := refusal_by_macos(error):
                raise ConfigError(f"{refusal}.") from error
            return ()
        if not found:
            return ()
        from postroom.sources.apple_mail.accounts import mailboxes_of

        return mailboxes_of(found)

    def discover(self) -> Sequence[FoundMailbox]:
        return self.at_path(_usual_place())

    def private_paths(self) -> Sequence[Path]:
        library = _usual_place().parent
        return _usual_place(), library / "Accounts"


KIND = AppleMailKind()


def _usual_place() -> Path:
    return Path.home() / "Library" / "Mail"
