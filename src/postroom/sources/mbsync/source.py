"""Recognises mbsync's configuration, at a path or where mbsync looks for it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from postroom.model.patterns import lazy_compile
from postroom.sources.interface import FoundMailbox, SourceKind
from postroom.sources.local.files import as_clean_text
from postroom.sources.local.tree import MailFileKind, foreign_format, kind_of, read_start

_MBSYNC_SECTION = lazy_compile(
    rb"^[ \t]*(?:IMAPAccount|IMAPStore|MaildirStore)[ \t]+\S", re.IGNORECASE | re.MULTILINE
)


class MbsyncKind(SourceKind):
    discovery_fix = "Correct mbsync's configuration, or set discover = false."

    def at_path(self, path: Path) -> Sequence[FoundMailbox]:
        return _mailboxes(path) if not path.is_dir() and _is_config(read_start(path)) else ()

    def discover(self) -> Sequence[FoundMailbox]:
        config = find_config()
        return _mailboxes(config) if config else ()

    def private_paths(self) -> Sequence[Path]:
        return _usual_places()


KIND = MbsyncKind()


def find_config() -> Path | None:
    """The file that mbsync 1.5 would read."""
    return next(filter(os.path.isfile, _usual_places()), None)


def _usual_places() -> list[Path]:
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return [config_home / "isyncrc", Path.home() / ".mbsyncrc"]


def _is_config(start: bytes) -> bool:
    """A mail may quote a configuration, and an archive may hold one."""
    is_unknown = kind_of(start) is MailFileKind.OTHER and not foreign_format(start)
    return is_unknown and bool(_MBSYNC_SECTION.search(as_clean_text(start).lstrip()))


def _mailboxes(config: Path) -> Sequence[FoundMailbox]:
    from postroom.sources.mbsync.accounts import mailboxes_in

    return mailboxes_in(config)
