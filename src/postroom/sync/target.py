"""What one account's sync works with."""

from dataclasses import dataclass

from postroom.catalog.catalog import Catalog
from postroom.config.settings import AccountSettings
from postroom.model.account import Source
from postroom.state.traffic import Traffic


@dataclass(frozen=True)
class Target:
    settings: AccountSettings
    source: Source
    catalog: Catalog
    traffic: Traffic

    def may_download_text(self) -> bool:
        return not (self.catalog.headers_only or self.has_spent_allowance())

    def has_spent_allowance(self) -> bool:
        if self.source.server is None:
            return False
        megabytes = self.settings.daily_download_mb
        allowance = self.source.server.daily_allowance() if megabytes is None else megabytes << 20
        return allowance is not None and self.traffic.last_day() >= allowance
