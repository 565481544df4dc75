import json
from collections import Counter
from pathlib import Path

import pytest

from postroom.mime.charsets import decode
from tests.support.calendars import MemoryCalendar, local_zone, opened_on

SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "samples" / "ical"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="../shared is absent")


def counted(occurrences):
    return Counter((each["start"], each["summary"].strip()) for each in occurrences)


def test_every_sample_gives_the_expected_occurrences():
    expected = json.loads((SAMPLES / "expected.json").read_bytes())
    calendars = [MemoryCalendar(decode((SAMPLES / name).read_bytes()), name) for name in expected]
    with local_zone("UTC"), opened_on(*calendars) as tools:
        for name, truth in expected.items():
            window = truth["window"] or {"start": "2000-01-01", "end": "2026-01-01"}
            assert "incomplete" not in tools.list_events(calendar=name, limit=1, **window), name
            found = Counter(
                (item["start"].replace("+00:00", "Z"), item.get("title", ""))
                for item in tools.walk("list_events", calendar=name, limit=500, **window)
                if item["start"][:10] >= window["start"][:10]
            )
            if truth["window"]:
                assert not counted(truth["occurrences"]) - found, name
                assert not found - counted(truth["occurrences"] + truth["disputed"]), name
            else:
                assert found, name
