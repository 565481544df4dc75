"""A week from a calendar of 10,000 events, against parsing and expanding the file.

Needs `pip install recurring-ical-events`.
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import pytest

from tests.support.calendars import calendar, event
from tests.support.room import opened

EVENTS = 10_000
FIRST_DAY = datetime(2018, 1, 1, tzinfo=UTC)
START, END = datetime(2027, 3, 22, tzinfo=UTC), datetime(2027, 3, 29, tzinfo=UTC)
RULES = ("WEEKLY", "WEEKLY;COUNT=20", "DAILY;COUNT=5", "MONTHLY;COUNT=12", "YEARLY")


def made_up_calendar() -> str:
    """Ten years of events, of which one in ten repeats."""
    chance = random.Random(1)
    events = []
    for number in range(EVENTS):
        start = FIRST_DAY + timedelta(days=chance.randrange(3650), hours=chance.randrange(8, 18))
        lines = [f"SUMMARY:Meeting {number}", "DURATION:PT45M", "DESCRIPTION:" + "word " * 12]
        lines.append(f"DTSTART;TZID=Europe/Berlin:{start:%Y%m%dT%H%M%S}")
        if number % 10 == 0:
            lines.append(f"RRULE:FREQ={chance.choice(RULES)}")
        events.append(event(*lines, uid=f"{number}@example.org"))
    return calendar(*events)


def timed(count: Callable[[], int], rounds: int) -> tuple[float, int]:
    seconds = []
    for _ in range(rounds):
        began = time.process_time()
        found = count()
        seconds.append(time.process_time() - began)
    return median(seconds), found


def main() -> None:
    try:
        import icalendar
        import recurring_ical_events
    except ImportError:
        sys.exit("This benchmark needs: pip install recurring-ical-events")
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSTROOM_HOME", home)
        file = Path(home, "large.ics")
        file.write_bytes(made_up_calendar().encode())
        with opened(f"discover = false\n[calendars.large]\npath = '{file}'") as tools:

            def ours() -> int:
                return tools.list_events(start=START.isoformat(), end=END.isoformat())["total"]

            costs = {"list_events, first call": timed(ours, 1), "list_events, warm": timed(ours, 9)}

        def theirs() -> int:
            parsed = icalendar.Calendar.from_ical(file.read_bytes())
            return len(recurring_ical_events.of(parsed).between(START, END))

        peer, expected = costs["icalendar with recurring-ical-events"] = timed(theirs, 1)
    for name, (seconds, found) in costs.items():
        if found != expected:
            sys.exit(f"{name} found {found} occurrences, not {expected}.")
        print(f"{name}: {seconds:.3f} s of CPU, {peer / seconds:.1f} times as fast")
    print(f"Each found {expected} occurrences.")


if __name__ == "__main__":
    main()
