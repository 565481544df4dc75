"""Telling which files we have put in a folder since some moment, even after a crash.

A file that we make has the time in its name. One that we move keeps its name, and only its
ctime tells it from a namesake that was there before.
"""

import os
import re
import sys
import time
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path

_OURS = re.compile(r"(\d+)\.M(\d{6})P\d+R[0-9a-f]+(?:O([0-9a-f]{8}))?\.postroom(?:,|$)")
_SIZES = re.compile(r",[SW]=\d+")
_MOST_TICKS = 25
_last_moment = 0


def _moment() -> int:
    """Microseconds, never the same twice and never going back."""
    global _last_moment
    _last_moment = max(_last_moment + 1, time.time_ns() // 1000)
    return _last_moment


def new_unique(original: str = "") -> str:
    seconds, micro = divmod(_moment(), 10**6)
    origin = f"O{_digest(original)}" if original else ""
    name = f"{seconds}.M{micro:06}P{os.getpid()}R{os.urandom(4).hex()}{origin}.postroom"
    return name + "".join(_SIZES.findall(original))


def is_ours(name: str) -> bool:
    return bool(_OURS.match(name))


def position(maildir: Path) -> str:
    """Now, by our clock and by the disk's, which is coarser and may be another machine's."""
    probe = maildir / "tmp" / new_unique()
    probe.touch(0o600, exist_ok=False)
    try:
        first = now = probe.stat().st_ctime_ns
        for _ in range(_MOST_TICKS):
            os.utime(probe)
            if (now := probe.stat().st_ctime_ns) > first:
                break
            time.sleep(0.001)
    finally:
        probe.unlink()
    return f"{_moment()} {now}"


def arrived(
    maildir: Path, files: Mapping[str, str], since: str, moved: Collection[str]
) -> list[str]:
    """Locators, oldest first."""
    moment, disk_time = map(int, since.split())
    found: dict[str, int] = {}
    renamed = set()
    for locator in files:
        ours = _OURS.match(locator) if ".postroom" in locator else None
        if ours and (made := int(ours[1] + ours[2])) > moment:
            found[locator] = made * 1000
            renamed.add(ours[3])
    for locator in moved:
        if locator in files and _digest(locator) not in renamed:
            try:
                changed = os.lstat(maildir / files[locator]).st_ctime_ns
            except FileNotFoundError:  # another client has just renamed it
                changed = disk_time
            if changed >= disk_time or sys.platform == "win32":
                found[locator] = changed
    return sorted(found, key=found.__getitem__)


def _digest(locator: str) -> str:
    return f"{zlib.crc32(locator.encode()):08x}"
