"""Checks of the set-up. A check is a function that yields findings, listed in `_CHECKS`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from postroom.app.room import Postroom
from postroom.model.errors import PostroomError, as_postroom_error
from postroom.sources.thunderbird.live.link import INSTALL, Link, link_for
from postroom.sources.thunderbird.live.packing import build_of

_WITHOUT_EXPERIMENT = (
    "The optional Experiment add-on is not installed, so calendars, filters and saved searches"
    " cannot be changed."
)


class Finding(NamedTuple):
    status: Literal["ok", "warning", "failed"]
    message: str
    fix: str = ""
    subject: str = ""


def examine(room: Postroom) -> Iterator[tuple[str, Finding]]:
    """Each finding with its check's name. A check that breaks does not stop the others."""
    for name, check in _CHECKS.items():
        try:
            for finding in check(room):
                yield name, finding
        except (PostroomError, OSError) as fault:
            error = as_postroom_error(fault)
            yield name, Finding("failed", error.message, error.hint)


def thunderbird_profiles(room: Postroom) -> list[Path]:
    profiles = (getattr(account.source.reader, "profile", None) for account in room.accounts)
    return list(dict.fromkeys(profile.path for profile in profiles if profile))


def _thunderbird(room: Postroom) -> Iterator[Finding]:
    profiles = thunderbird_profiles(room)
    if failure := room.failures.get("thunderbird"):
        yield Finding("failed", f"{failure}.", "Put --mail PROFILE before the command.")
    elif not profiles:
        yield Finding("ok", "No Thunderbird profile is in use.")
    for profile in profiles:
        for finding in _addons(profile, room.places.state_dir):
            yield finding._replace(subject=str(profile))


def _addons(profile: Path, state_dir: Path) -> Iterator[Finding]:
    main = _connection(link_for(profile, state_dir), "postroom", "The add-on")
    yield main
    if main.status == "failed":
        return
    experiment = link_for(profile, state_dir, "experiment")
    if experiment.is_installed:
        yield _connection(experiment, "experiment", "The Experiment add-on")
    else:
        yield Finding("warning", _WITHOUT_EXPERIMENT, INSTALL)


def _connection(link: Link, addon: str, title: str) -> Finding:
    try:
        version = link.call("link.about", timeout=15)["thunderbird"]
        is_current = link.installed_build() == build_of(addon)
    except PostroomError as error:
        return Finding("failed", error.message, error.hint)
    if not is_current:
        return Finding("failed", f"{title} is from another version of postroom.", INSTALL)
    return Finding("ok", f"{title} is connected, in Thunderbird {version}.")


_CHECKS: dict[str, Callable[[Postroom], Iterator[Finding]]] = {"thunderbird": _thunderbird}
