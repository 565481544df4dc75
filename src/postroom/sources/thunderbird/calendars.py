"""Thunderbird's calendars: read from its files, and changed through the Experiment add-on."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from postroom.model.errors import Unsupported
from postroom.model.records import Edit, Listing, Store, StoreKind
from postroom.sources.thunderbird.live.calendar import LiveCalendar
from postroom.sources.thunderbird.live.link import link_for
from postroom.sources.thunderbird.profile import Profile

_REGISTRY = "calendar.registry."
_NO_EXPERIMENT = (
    "changing Thunderbird's calendars needs postroom's Experiment add-on, which is not installed;"
    " `postroom thunderbird install` says how"
)
_DISABLED = "it is disabled in Thunderbird, where the owner can enable it in its Properties"
_NOT_CACHED = (
    "Thunderbird keeps no copy of it; the owner can switch on Offline Support in its Properties"
)

Properties = Mapping[str, object]


class StoredCalendar:
    def __init__(self, profile: Profile, calendar_id: str, properties: Properties) -> None:
        self._profile, self._id, self._properties = profile, calendar_id, properties
        self._is_local = properties["type"] == "storage"
        self._file = f"calendar-data/{'local' if self._is_local else 'cache'}.sqlite"

    def stamp(self) -> str:
        stamp = self._profile.stamp(self._file)
        switches = [self._properties.get(name) for name in ("disabled", "cache.enabled")]
        return f"{stamp.text} {switches}" if stamp.is_settled else ""

    def listing(self) -> Listing:
        from postroom.sources.thunderbird.calendar_rows import read_calendar

        try:
            with self._profile.sqlite(self._file) as db:
                listing = read_calendar(db, self._id)
        except FileNotFoundError:
            listing = Listing()
        if self._properties.get("disabled"):
            return Listing(gaps=[f"it is left out: {_DISABLED}"] if listing.records else [])
        # Some providers always keep a copy, and then the switch is never set.
        is_cached = self._properties.get("cache.enabled", bool(listing.records))
        return listing if self._is_local or is_cached else Listing(gaps=[_NOT_CACHED])


def calendars_of(profile: Profile, state_dir: Path, handoff_dir: Path | None = None) -> list[Store]:
    """The default one first. With `handoff_dir`, a new event can open Thunderbird's import."""
    prefs = profile.prefs
    link = link_for(profile.path, state_dir, "experiment")
    has_experiment = link.is_installed
    stores = []
    for calendar_id, own in _registry(prefs):
        live = LiveCalendar(link, calendar_id)
        obstacle = _DISABLED if own.get("disabled") else ""
        obstacle = obstacle or ("it is set so in Thunderbird" if own.get("readOnly") else "")
        can_write = has_experiment and not obstacle
        can_import = handoff_dir and not has_experiment  # the owner picks the calendar there
        address = prefs.get(f"mail.identity.{own.get('imip.identity.key')}.useremail")
        is_local = own["type"] == "storage"
        stores.append(
            Store(
                StoreKind.CALENDAR,
                calendar_id,
                str(own.get("name") or "Calendar"),
                StoredCalendar(profile, calendar_id, own),
                writer=live if can_write else None,
                why_read_only=obstacle if has_experiment else _NO_EXPERIMENT,
                format="Thunderbird",
                addresses=(str(address),) if address else (),
                is_shared=not (is_local or str(own.get("uri")).startswith("file:")),
                mails_attendees=own["type"] not in ("storage", "ics"),
                refresh=None if is_local or own.get("disabled") else live.refresh,
                hand_over=live.open_dialog
                if can_write
                else (partial(_open_import, profile, handoff_dir) if can_import else None),
            )
        )
    return stores


def _registry(prefs: Properties) -> list[tuple[str, Properties]]:
    found: dict[str, dict[str, object]] = defaultdict(dict)
    for name, value in prefs.items():
        if name.startswith(_REGISTRY):
            calendar_id, _, key = name.removeprefix(_REGISTRY).partition(".")
            found[calendar_id][key] = value
    # Ordered by id otherwise, so that two of one name keep the numbers that tell them apart.
    return sorted(
        ((calendar_id, own) for calendar_id, own in found.items() if own.get("type")),
        key=lambda each: (not each[1].get("calendar-main-default"), each[0]),
    )


def _open_import(profile: Profile, folder: Path | None, edit: Edit) -> None:
    from postroom.sources.thunderbird.handoff import open_ics

    if edit.before or edit.after is None:
        raise Unsupported(f"Only a new event can be handed over: {_NO_EXPERIMENT}.")
    open_ics(profile, edit.after, folder)
