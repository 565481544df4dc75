"""Everything that one process has open."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from postroom.app.account import Account
from postroom.app.discovery import find_accounts
from postroom.config.loading import load_settings
from postroom.config.places import find_places
from postroom.config.settings import Places
from postroom.model.errors import Ambiguous, ConfigError, NotFound
from postroom.model.folder_names import comparable
from postroom.state.state import open_state
from postroom.system.processes import end_running_commands

_CLOSING_SECONDS = 1.0


class Postroom:
    def __init__(
        self,
        config_file: Path | None = None,
        mail_paths: Sequence[Path] = (),
        *,
        places: Places | None = None,
    ) -> None:
        self.places = places or find_places(config_file)
        self.settings = load_settings(self.places.config_file, required=config_file is not None)
        self.state = open_state(self.places.state_dir)
        found = find_accounts(self.settings, self.places.config_file, mail_paths)
        self.accounts = [
            Account(settings, source, self.places, self.state)
            for settings, source in found.accounts
        ]
        self.failures = found.failures
        self.is_watching = False
        self.read_only = False

    def account(self, name: str) -> Account:
        """By its whole name, address or alias, in any case."""
        wanted = comparable(name.strip())
        for failed, cause in self.failures.items():
            if comparable(failed) == wanted:
                raise ConfigError(cause + ".")
        named = [account for account in self.accounts if comparable(account.name) == wanted] or [
            account
            for account in self.accounts
            if wanted in map(comparable, (*account.aliases, *account.addresses))
        ]
        if len(named) == 1:
            return named[0]
        names = ", ".join(account.name for account in named or self.accounts)
        if named:
            raise Ambiguous(f"{name!r} fits several accounts.", hint=f"Use one of: {names}.")
        raise NotFound(f"No account is called {name!r}.", hint=f"list_accounts shows: {names}.")

    def chosen(self, name: str | None) -> list[Account]:
        """The account of this name, or all."""
        if not self.accounts:
            raise ConfigError(
                "; ".join(self.failures.values()) or "No mail account is set up.",
                hint=f"The owner can add one to {self.places.config_file}, or use --mail PATH.",
            )
        return [self.account(name)] if name else self.accounts

    def unopened(self, name: str | None) -> dict[str, str]:
        """Why `chosen` lacks some accounts, by their names."""
        return {} if name else self.failures

    def watch(self) -> None:
        """Sync in the background from now on."""
        self.is_watching = True
        for account in self.accounts:
            account.scheduler.watch()

    def close(self) -> None:
        for account in self.accounts:
            account.scheduler.stop()
        end_running_commands()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for account in self.accounts:
            account.scheduler.join(deadline)
            account.catalog.close()
        self.state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
