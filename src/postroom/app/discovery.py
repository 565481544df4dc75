"""Which accounts there are: those of the settings, and those that other programs have."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from postroom.config.settings import AccountSettings, Settings
from postroom.model.account import Source
from postroom.model.errors import ConfigError, describe
from postroom.sources.paths import open_path

_PASSWORD_SECONDS = 120


@dataclass
class Found:
    accounts: list[tuple[AccountSettings, Source]] = field(default_factory=list)
    # Why an account could not even be opened, by its name.
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, settings: AccountSettings, source: Source) -> None:
        keys = {other.key for _, other in self.accounts}
        if source.key in keys:
            # The same mailbox under other settings needs a catalog of its own.
            source = replace(source, key=f"{source.key}#{settings.name}")
        names = {other.name.casefold() for other, _ in self.accounts}
        name, number = settings.name, 1
        while name.casefold() in names:
            number += 1
            name = f"{settings.name}-{number}"
        self.accounts.append((replace(settings, name=name), source))


def find_accounts(settings: Settings, config_file: Path, mail_paths: Sequence[Path]) -> Found:
    """With `mail_paths`, those alone.

    Raises:
        ConfigError: one of `mail_paths` cannot be opened.
    """
    found = Found()
    additions = [each for each in settings.accounts if not (each.imap or each.path)]
    if mail_paths:
        for source in {s.key: s for path in mail_paths for s in open_path(path)}.values():
            found.add(_settings_for(source, additions), source)
        return found
    for account in settings.accounts:
        if account.imap:
            found.add(account, _open_imap(account))
        elif account.path:
            try:
                _add_path(found, account, open_path(account.path), additions)
            except (ConfigError, OSError) as fault:
                key = f"{config_file}: accounts.{account.name}.path"
                found.failures[account.name] = f"{key}: {describe(fault)}"
    if settings.discover:
        _discover(found, additions)
    opened = {name.casefold() for own, s in found.accounts for name in (own.name, *_names(s))}
    for account in additions:
        if account.name.casefold() not in opened:
            found.failures[account.name] = (
                f"{config_file}: accounts.{account.name} has neither imap nor path,"
                " and no account of that name was found"
            )
    return found


def _open_imap(account: AccountSettings) -> Source:
    from postroom.config.secrets import find_password
    from postroom.sources.imap.source import open_imap

    assert account.imap and account.login
    password = _remembered(partial(find_password, account.login, account.name))
    return open_imap(account.imap, account.login.user, password)


def _remembered(find: Callable[[], str]) -> Callable[[], str]:
    """A password command may ask the owner, so a burst of connections runs it once."""
    found: list[tuple[float, str]] = []

    def password() -> str:
        if not found or time.monotonic() - found[0][0] > _PASSWORD_SECONDS:
            secret = find()
            found[:] = [(time.monotonic(), secret)]
        return found[0][1]

    return password


def _add_path(
    found: Found,
    account: AccountSettings,
    sources: Sequence[Source],
    additions: Sequence[AccountSettings],
) -> None:
    if len(sources) == 1:
        source = sources[0]
        # A channel's name still means its account; a file's name never did.
        aliases = (source.name, *source.aliases) if source.mirror else source.aliases
        found.add(account, replace(source, aliases=tuple(dict.fromkeys(aliases))))
        return
    # What is set for a path with several accounts holds for each, bar what tells them apart.
    shared = replace(account, email="", aliases=(), identities=())
    for source in sources:
        found.add(_settings_for(source, additions, shared), source)


def _discover(found: Found, additions: Sequence[AccountSettings]) -> None:
    from postroom.sources.mbsync.accounts import find_config, open_config

    config = find_config()
    try:
        sources = open_config(config) if config else []
    except (ConfigError, OSError) as fault:
        found.failures["mbsync"] = describe(fault)
        return
    configured = {source.key for _, source in found.accounts}
    for source in sources:
        if source.key not in configured:
            found.add(_settings_for(source, additions), source)


def _names(source: Source) -> set[str]:
    return {name.casefold() for name in (source.name, source.email, *source.aliases)}


def _settings_for(
    source: Source, additions: Sequence[AccountSettings], default: AccountSettings | None = None
) -> AccountSettings:
    for account in additions:
        if account.name.casefold() in _names(source):
            return account
    return replace(default, name=source.name) if default else AccountSettings(source.name)
