"""What calendars and address books cost: against a peer, and a new process against a warm one.

The peer needs `pip install recurring-ical-events`. `--no-peer` leaves it out.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any

import pytest

from benchmarks.scale_homes import serving
from tests.support.calendars import calendar, event
from tests.support.room import opened

EVENTS, MANY_EVENTS, CARDS = 10_000, 30_000, 10_000
FIRST_DAY = datetime(2018, 1, 1, tzinfo=UTC)
START, END = datetime(2027, 3, 22, tzinfo=UTC), datetime(2027, 3, 29, tzinfo=UTC)
RULES = ("WEEKLY", "WEEKLY;COUNT=20", "DAILY;COUNT=5", "MONTHLY;COUNT=12", "YEARLY")


# Times calls in a process of their own, once it has imported what they need.
CALLS = """
import json, sys, time
import postroom, postroom.features.calendar.listing, postroom.features.contacts.search
with postroom.Session() as session:
    session.call("manual")
    for tool, arguments in json.loads(sys.argv[1]):
        began = time.process_time()
        result = session.call(tool, **arguments)
        print(json.dumps([time.process_time() - began, result]))
"""


def made_up_events(count: int) -> list[str]:
    """Ten years of events, of which one in ten repeats and one in six is a meeting."""
    chance = random.Random(1)
    events = []
    for number in range(count):
        start = FIRST_DAY + timedelta(days=chance.randrange(3650), hours=chance.randrange(8, 18))
        title = "Lunch" if number % 6 else "Meeting"
        lines = [f"SUMMARY:{title} {number}", "DURATION:PT45M", "DESCRIPTION:" + "word " * 12]
        lines.append(f"DTSTART;TZID=Europe/Berlin:{start:%Y%m%dT%H%M%S}")
        if number % 10 == 0:
            lines.append(f"RRULE:FREQ={chance.choice(RULES)}")
        events.append(event(*lines, uid=f"{number}@example.org"))
    return events


def made_up_card(n: int) -> str:
    lines = [f"UID:{n}", f"FN:Ann{n % 97} Müller{n}", f"EMAIL:ann{n}@example.org", "ORG:Firm"]
    lines += [f"TEL:+49 30 {1_000_000 + n}", f"BDAY:1980-{n % 12 + 1:02}-{n % 28 + 1:02}"]
    return "\r\n".join(["BEGIN:VCARD", "VERSION:3.0", *lines, "END:VCARD", ""])


def timed(count: Callable[[], int], rounds: int) -> tuple[float, int]:
    seconds = []
    for _ in range(rounds):
        began = time.process_time()
        found = count()
        seconds.append(time.process_time() - began)
    return median(seconds), found


def against_the_peer() -> None:
    try:
        import icalendar
        import recurring_ical_events
    except ImportError:
        sys.exit("This benchmark needs: pip install recurring-ical-events")
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSTROOM_HOME", home)
        file = Path(home, "large.ics")
        file.write_bytes(calendar(*made_up_events(EVENTS)).encode())
        with opened(f"discover = false\n[calendars.large]\npath = '{file}'") as tools:

            def ours() -> int:
                return tools.list_events(start=START.isoformat(), end=END.isoformat())["total"]

            costs = {
                "list_events, first call": timed(ours, 1),
                "list_events, again": timed(ours, 9),
            }

        def theirs() -> int:
            parsed = icalendar.Calendar.from_ical(file.read_bytes())
            return len(recurring_ical_events.of(parsed).between(START, END))

        peer, expected = costs["icalendar with recurring-ical-events"] = timed(theirs, 1)
    for name, (seconds, found) in costs.items():
        if found != expected:
            sys.exit(f"{name} found {found} occurrences, not {expected}.")
        print(f"{name}: {seconds:.3f} s of CPU, {peer / seconds:.1f} times as fast")
    print(f"Each found {expected} occurrences.")


def in_a_new_process(*calls: tuple[str, dict[str, Any]]) -> list[tuple[float, dict[str, Any]]]:
    command = [sys.executable, "-c", CALLS, json.dumps(calls)]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    results = [tuple(json.loads(line)) for line in lines]
    if lacking := [result["incomplete"] for _, result in results if "incomplete" in result]:
        sys.exit(lacking[0])
    return results


def write_store(path: Path, texts: list[str], wrap: Callable[..., str], is_vdir: bool) -> Path:
    """Return the file that holds the first record."""
    if not is_vdir:
        path.write_bytes(wrap(*texts).encode())
        return path
    path.mkdir()
    for number, text in enumerate(texts):
        (path / f"{number}{path.suffix}").write_bytes(wrap(text).encode())
    return path / f"0{path.suffix}"


def across_processes(home: Path, is_vdir: bool) -> None:
    events, cards = home / "large.ics", home / "large.vcf"
    with_event = write_store(events, made_up_events(MANY_EVENTS), calendar, is_vdir)
    texts = [*map(made_up_card, range(CARDS))]
    with_card = write_store(cards, texts, lambda *each: "".join(each), is_vdir)
    (home / "config.toml").write_text(
        f"discover = false\n[calendars.a]\npath = '{events}'\n[address_books.a]\npath = '{cards}'"
    )
    time.sleep(2)  # until then, a file's time is not trusted

    def row(name: str, seconds: float, other: str, theirs: float) -> None:
        print(f"  {name}: {seconds:.3f} s, {seconds / theirs:.2f} times {other} ({theirs:.3f} s)")

    def week(number: int) -> tuple[str, dict[str, Any]]:
        return "list_events", {"start": (START + timedelta(weeks=number)).isoformat()}

    def person(number: int) -> tuple[str, dict[str, Any]]:
        return "search_contacts", {"query": f"mueller{5000 + number}"}

    [(indexing, _)] = in_a_new_process(("sync_mail", {}))
    print(f"{'Vdirs' if is_vdir else 'Single files'}, indexed once in {indexing:.1f} s of CPU:")
    # Each asks for something else, so that no answer is remembered.
    first, *later = (seconds for seconds, _ in in_a_new_process(*map(week, range(6))))
    row("a week in a new process", first, "a warm one", warm_week := median(later))
    first, *later = (seconds for seconds, _ in in_a_new_process(*map(person, range(6))))
    row("a contact in a new process", first, "a warm one", median(later))
    search = {"query": "meeting", "limit": 50}
    [(first, page)] = in_a_new_process(("list_events", search))
    row(f"the first page of {page['total']:,} hits", first, "a warm week", warm_week)
    next_page = "list_events", search | {"cursor": page["next_cursor"]}
    row("the next, in a new process", in_a_new_process(next_page)[0][0], "a warm week", warm_week)
    with_event.write_bytes(with_event.read_bytes().replace(b"Meeting 0", b"Dentist 0"))
    with_card.write_bytes(with_card.read_bytes().replace(b"ller0\r", b"ller-Zed\r"))
    [(paging, changed), (finding, found)] = in_a_new_process(
        next_page, ("search_contacts", {"query": "zed"})
    )
    if (changed["total"], found["total"]) != (page["total"] - 1, 1):
        sys.exit("A change was missed.")
    row("the next, after one event changed", paging, "indexing", indexing)
    row("a contact, after one card changed", finding, "indexing", indexing)
    servers_memory(home, with_event)


def servers_memory(home: Path, with_event: Path) -> None:
    shutil.rmtree(home / "cache")
    with serving(str(home)) as server:

        def row(name: str, tool: str, **arguments: str) -> None:
            while "incomplete" in server.call(tool, **arguments):
                time.sleep(1)
            print(f"  a server's peak, after {name}: {server.peak_memory / 1e6:.0f} MB")

        row("indexing", "sync_mail")
        row("a search with 5,000 hits", "list_events", query="meeting")
        with_event.write_bytes(with_event.read_bytes().replace(b"Dentist 0", b"Meeting 0"))
        row("another program's change", "list_events", query="dentist")
        new = {"title": "Tea", "start": START.isoformat()}
        row("a change of its own", "manage_event", action="create", **new)


def main() -> None:
    if "--no-peer" not in sys.argv:
        against_the_peer()
    for is_vdir in (False, True):
        with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
            patch.setenv("POSTROOM_HOME", home)
            across_processes(Path(home), is_vdir)


if __name__ == "__main__":
    main()
