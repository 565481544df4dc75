"""Where calendars, address books and rules are found, and which accounts they belong to."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from postroom.config.settings import AccountSettings, Places, Settings
from postroom.model.account import Source
from postroom.model.folder_names import comparable
from postroom.model.records import Shelf, Store, StoreKind
from postroom.system.database import Database


class Holder(NamedTuple):
    """An account, which may be hidden."""

    settings: AccountSettings
    source: Source

    @property
    def addresses(self) -> set[str]:
        own = (identity.email for identity in self.settings.identities)
        return {comparable(a) for a in (self.settings.email, self.source.email, *own) if a}


class OwnedShelf(NamedTuple):
    shelf: Shelf
    holders: Sequence[Holder] = ()


def find_shelves(
    settings: Settings, holders: Sequence[Holder], places: Places, state: Database
) -> list[OwnedShelf]:
    built_in = Shelf("built-in", "built-in", (StoreKind.BOOK,), partial(_built_in_book, state))
    profiles = _thunderbird_shelves(holders, places.state_dir, settings.download_dir)
    return [*profiles, OwnedShelf(built_in)]


def profiles_of(holders: Sequence[Holder]) -> set[Path]:
    return {_reader(each).profile.path for each in holders if each.source.kind == "thunderbird"}


def _built_in_book(state: Database, _: StoreKind) -> list[Store]:
    from postroom.state.contacts import built_in_book

    return [built_in_book(state)]


def _thunderbird_shelves(
    holders: Sequence[Holder], state_dir: Path, download_dir: Path
) -> list[OwnedShelf]:
    by_profile: dict[Path, list[Holder]] = {}
    for holder in holders:
        if holder.source.kind == "thunderbird":
            by_profile.setdefault(_reader(holder).profile.path, []).append(holder)
    return [
        OwnedShelf(
            Shelf(
                str(path),
                "Thunderbird",
                (*StoreKind,),
                partial(_in_profile, own, state_dir, download_dir),
            ),
            own,
        )
        for path, own in by_profile.items()
    ]


def _reader(holder: Holder) -> Any:
    return holder.source.reader


def _in_profile(
    holders: Sequence[Holder], state_dir: Path, download_dir: Path, kind: StoreKind
) -> list[Store]:
    profile = _reader(holders[0]).profile
    if kind == StoreKind.CALENDAR:
        from postroom.sources.thunderbird.calendars import calendars_of

        hands_off = any(each.settings.handoff for each in holders)
        return calendars_of(profile, state_dir, download_dir if hands_off else None)
    if kind == StoreKind.BOOK:
        from postroom.sources.thunderbird.books import books_of

        return books_of(profile, state_dir)
    from postroom.sources.thunderbird.filters import filters_of

    keys = {_reader(each).account.key: each.source.key for each in holders}
    return filters_of(profile, keys, state_dir)
