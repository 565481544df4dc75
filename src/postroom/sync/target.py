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
        if self.catalog.headers_only:
            return False
        if self.source.server is None:
            return True
        megabytes = self.settings.daily_download_mb
        allowance = self.source.server.daily_allowance() if megabytes is None else megabytes << 20
        return allowance is None or self.traffic.last_day() < allowance
