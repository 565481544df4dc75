import time
from datetime import datetime

import pytest

from postroom.model.errors import InvalidArgument
from postroom.model.query import Dated
from postroom.query.parser import parse_query

# 00:30 on 31 March in Berlin, two days after the clocks went forward.
NOW = datetime.fromisoformat("2026-03-30T22:30Z")


@pytest.fixture(autouse=True)
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def unix(text):
    return text and int(datetime.fromisoformat(text).timestamp())


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("after:2026-03-01", "2026-03-01T00:00+01", None),
        ("since:2026/3/1", "2026-03-01T00:00+01", None),
        ("before:2026-03-01", None, "2026-03-01T00:00+01"),
        ("until:2026-03-01", None, "2026-03-02T00:00+01"),
        ("until:2026-03", None, "2026-04-01T00:00+02"),
        ("on:2026-03-29", "2026-03-29T00:00+01", "2026-03-30T00:00+02"),
        ("on:2026", "2026-01-01T00:00+01", "2027-01-01T00:00+01"),
        ("on:25.12.2026", "2026-12-25T00:00+01", "2026-12-26T00:00+01"),
        ("on:Today", "2026-03-31T00:00+02", "2026-04-01T00:00+02"),
        ("on:yesterday", "2026-03-30T00:00+02", "2026-03-31T00:00+02"),
        ("since:7d", "2026-03-24T00:00+01", None),
        ("since:12h", "2026-03-30T10:30Z", None),
        ("newer_than:7d", "2026-03-23T22:30Z", None),
        ("older_than:2w", None, "2026-03-16T22:30Z"),
        ("newer_than:1m", "2026-02-28T00:30+01", None),
        ("older_than:1y", None, "2025-03-31T00:30+02"),
        ("after:2026-07-01T14:30", "2026-07-01T14:30+02", None),
        ("before:2026-07-01T14:30:05Z", None, "2026-07-01T14:30:05Z"),
        ('until:"2026-07-01 14:30-05:00"', None, "2026-07-01T19:31Z"),
        ("after:1767225600", "2026-01-01T00:00Z", None),
    ],
)
def test_dates_are_local(text, start, end):
    assert parse_query(text, NOW) == Dated(unix(start), unix(end))


@pytest.mark.parametrize("value", ["0001", "0001-01-01T00:00", *(f"{10**30}{u}" for u in "hdwmy")])
def test_the_distant_past_does_not_overflow(value):
    for field in ("since", "on"):
        assert -(2**40) < parse_query(f"{field}:{value}", NOW).start < unix("0002-01-01T00:00Z")


def test_the_last_year_does_not_overflow():
    assert parse_query("until:9999-12-31", NOW).end > unix("9999-12-31T00:00Z")


def test_an_ambiguous_date_is_refused_with_both_readings():
    with pytest.raises(InvalidArgument, match="ambiguous") as raised:
        parse_query("after:01/02/2026")
    assert "after:2026-02-01 or after:2026-01-02" in raised.value.hint


@pytest.mark.parametrize("value", ["2026-02-30", "2026-00", "2026-03-00", "0000", "soon", "7"])
def test_what_is_no_date_is_refused(value):
    with pytest.raises(InvalidArgument, match=f"after:{value} is not a date"):
        parse_query(f"after:{value}")
