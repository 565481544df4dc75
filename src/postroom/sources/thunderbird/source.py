"""Recognises a Thunderbird profile, at a path or where Thunderbird keeps it."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from postroom.model.errors import ConfigError
from postroom.model.patterns import lazy_compile
from postroom.model.writer import MailWriter
from postroom.sources.checks import Finding
from postroom.sources.interface import (
    FoundAccount,
    FoundMailbox,
    OwnedProvider,
    SourceContext,
    SourceKind,
)
from postroom.sources.local.files import as_clean_text, open_regular, storable
from postroom.sources.paths import find_at
from postroom.sources.thunderbird import NAME

PROFILES_INI = "profiles.ini"
_FLATPAKS = (
    "org.mozilla.Thunderbird",
    "org.mozilla.thunderbird",
    "org.mozilla.thunderbird_esr",
    "net.thunderbird.Thunderbird",
    "eu.betterbird.Betterbird",
)
_SECTION = lazy_compile(r"^[ \t]*\[([^\]\r\n]*)\]", re.MULTILINE)
_SETTING = lazy_compile(r"^[ \t]*(\w+)[ \t]*=([^\r\n]*)", re.MULTILINE)


class ThunderbirdKind(SourceKind):
    """Imports the rest of its code only once there is a profile."""

    discovery_fix = "Put --mail PROFILE before the command."
    path_replaces_discovery = True  # the owner has chosen a profile

    def at_path(self, path: Path) -> Sequence[FoundMailbox]:
        is_settings_file = path.name in (PROFILES_INI, "prefs.js") and path.is_file()
        if not (profile := profile_at(path.parent if is_settings_file else path)):
            return ()
        from postroom.sources.thunderbird.accounts import mailboxes_in

        return mailboxes_in(profile)

    def discover(self) -> Sequence[FoundMailbox]:
        """Several profiles are an error, since a guess could show stale mail."""
        profile = _only(path for root in roots() for path in _in_use(root))
        return find_at(profile) if profile else ()

    def private_paths(self) -> Iterable[Path]:
        return roots()

    def stores(self, context: SourceContext) -> Iterable[OwnedProvider]:
        if not any(each.mailbox.kind == NAME for each in context.accounts):
            return ()
        from postroom.sources.thunderbird.accounts import providers_of

        return providers_of(context).values()

    def guard(
        self, writer: MailWriter, around: Sequence[FoundMailbox], context: SourceContext
    ) -> MailWriter:
        """Thunderbird also filters what is put into its mailbox through another login."""
        if not any(each.kind == NAME for each in around):
            return writer
        from postroom.sources.thunderbird.accounts import guarded

        return guarded(writer, around, context.places.state_dir)

    def check(self, accounts: Sequence[FoundAccount], context: SourceContext) -> Iterator[Finding]:
        from postroom.sources.thunderbird.checks import check_profiles

        return check_profiles(accounts, context)


KIND = ThunderbirdKind()


def profile_at(path: Path) -> Path | None:
    """The profile that a folder is, or that its profiles.ini names. None if it is neither."""
    if (path / "prefs.js").is_file():
        return path
    if not (path / PROFILES_INI).is_file():
        return None
    if found := _only(_in_use(path)):
        return found
    raise ConfigError(
        f"{storable(str(path / PROFILES_INI))} names no profile that has mail accounts.",
        hint="Give the profile's own folder, which holds prefs.js.",
    )


def roots(platform: str = sys.platform) -> list[Path]:
    """Where a profiles.ini may lie. Outside Flatpak, Betterbird shares Thunderbird's."""
    home = Path.home()
    if platform == "darwin":
        return [home / "Library/Thunderbird", home / "Library/Application Support/Thunderbird"]
    if platform == "win32":
        roaming = Path(os.environ.get("APPDATA") or home / "AppData/Roaming")
        local = Path(os.environ.get("LOCALAPPDATA") or home / "AppData/Local")
        from_store = local.glob("Packages/*Thunderbird*/LocalCache/Roaming/Thunderbird")
        return [roaming / "Thunderbird", *sorted(from_store)]
    return [
        home / ".thunderbird",
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "thunderbird",
        home / ".mozilla-thunderbird",
        home / "snap/thunderbird/common/.thunderbird",
        *(home / ".var/app" / name / ".thunderbird" for name in _FLATPAKS),
    ]


def default_profiles(root: Path) -> list[Path]:
    """List the profiles that installations use, else the one marked as default, else all.

    A first start marks an unused profile `Default=1`, so the `[Install…]` sections come first.
    """
    with open_regular(root / PROFILES_INI) as file:
        text = os.fsdecode(as_clean_text(file.read())).replace("\0", "")
    _, *pieces = _SECTION.split(text)
    sections = [
        (name.lower(), {key.lower(): value.strip() for key, value in _SETTING.findall(body)})
        for name, body in zip(pieces[::2], pieces[1::2], strict=True)
    ]
    profiles = [each for name, each in sections if name.startswith("profile")]
    for paths in (
        [each.get("default") for name, each in sections if name.startswith("install")],
        [each.get("path") for each in profiles if each.get("default") == "1"],
        [each.get("path") for each in profiles],
    ):
        if found := [root / path for path in paths if path and _has_accounts(root / path)]:
            return found
    return []


def _in_use(root: Path) -> list[Path]:
    try:
        return default_profiles(root)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _has_accounts(path: Path) -> bool:
    from postroom.sources.thunderbird.profile import Profile

    with contextlib.suppress(NotADirectoryError):
        return bool(Profile(path).accounts)
    return False


def _only(candidates: Iterable[Path]) -> Path | None:
    paths = list(dict.fromkeys(path.resolve() for path in candidates))
    if len(paths) > 1:
        shown = ", ".join(storable(str(path)) for path in paths)
        raise ConfigError(
            f"There are {len(paths)} Thunderbird profiles; choose one with --mail PATH, or with"
            f' path = "PATH" under [accounts.thunderbird] in the configuration: {shown}.'
        )
    return paths[0] if paths else None
