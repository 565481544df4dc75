"""The times at which a series repeats. A slot is one of them, on the series' own wall clock."""

import contextlib
import heapq
from collections.abc import Iterator
from datetime import datetime

from postroom.agenda.clocks import LATEST, parse_duration, parse_wall, seconds_of, wall_of
from postroom.agenda.components import Component
from postroom.agenda.moments import Moment, MomentReader
from postroom.agenda.recurrence import Rule, TooMuchWork, expand, parse_rule

_MOST_COUNTED = 5000
_MOST_RULES = 10


class Slots:
    """Never raises on being made: what cannot be read is a clause in `problems`."""

    def __init__(self, master: Component, anchor: Moment, reader: MomentReader) -> None:
        self._master, self._anchor, self._reader = master, anchor, reader
        self.problems: list[str] = []
        self.rules, self._exclusion_rules = self._rules("RRULE"), self._rules("EXRULE")
        # With the end of each, if it has its own.
        self.added = {anchor.slot_of(start): end for start, end in self.dates("RDATE")}
        excluded = [moment for moment, _ in self.dates("EXDATE")]
        self._excluded = set(map(anchor.slot_of, excluded))
        self._excluded_days = {moment.wall.date() for moment in excluded if moment.is_date}

    def between(self, low: datetime, high: datetime) -> Iterator[datetime]:
        """In order, both ends included. Raises: TooMuchWork."""
        first = self._anchor.wall

        def by(rules: list[Rule]) -> Iterator[datetime]:
            walks = (expand(r, first, low, min(high, self.until(r)), len(rules)) for r in rules)
            return heapq.merge(*walks)

        dated = sorted(slot for slot in {first, *self.added} if low <= slot <= high)
        unwanted = by(self._exclusion_rules)
        previous, next_unwanted = None, next(unwanted, None)
        for slot in heapq.merge(dated, by(self.rules)):
            if self._anchor.is_date:
                slot = datetime.combine(slot.date(), first.time())
            while next_unwanted and next_unwanted < slot:
                next_unwanted = next(unwanted, None)
            if slot not in (previous, next_unwanted) and not self.excludes(slot):
                yield slot
            previous = slot

    def has(self, slot: datetime) -> bool:
        try:
            return slot in self.between(slot, slot)
        except TooMuchWork:
            return False

    def excludes(self, slot: datetime) -> bool:
        return slot in self._excluded or slot.date() in self._excluded_days

    def limits(self) -> tuple[datetime, datetime]:
        slots = [self._anchor.wall, *self.added]
        return min(slots), max([*slots, *map(self._last_of, self.rules)])

    def until(self, rule: Rule) -> datetime:
        """A bare date, which a timed series should not have, is its midnight, as in ical.js."""
        if not rule.until:
            return wall_of(LATEST)
        wall, _, is_utc = parse_wall(rule.until)
        is_zoned = is_utc and not self._anchor.is_date
        return wall_of(seconds_of(wall), self._anchor.zone) if is_zoned else wall

    def dates(self, name: str) -> Iterator[tuple[Moment, Moment | None]]:
        for line in self._master.all(name):
            for value in filter(str.strip, line.value.split(",")):
                first, _, last = value.partition("/")
                try:
                    start = self._reader.read(line, first)
                    if "P" in last.upper():
                        yield start, start.after(*parse_duration(last))
                    else:
                        yield start, self._reader.read(line, last) if last else None
                except ValueError as fault:
                    self.problems.append(f"has a bad {name}: {fault}")

    def _last_of(self, rule: Rule) -> datetime:
        if rule.count and rule.count <= _MOST_COUNTED:
            first = self._anchor.wall
            with contextlib.suppress(TooMuchWork):
                times = expand(rule, first, first, self.until(rule), len(self.rules))
                return max(times, default=first)
        return self.until(rule)

    def _rules(self, name: str) -> list[Rule]:
        rules, lines = [], self._master.all(name)
        if len(lines) > _MOST_RULES:
            self.problems.append(f"has more than {_MOST_RULES} {name}s, and the rest are not read")
        for line in lines[:_MOST_RULES]:
            try:
                if line.value.strip():
                    self.until(rule := parse_rule(line.value))
                    rules.append(rule)
            except ValueError as fault:
                self.problems.append(f"is not repeated as it should be: {fault}")
        return rules
