"""What only files and folders do. tests/conformance has the rest."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postroom.formats.ical.components import CalendarFile
from tests.support.calendars import calendar, event
from tests.support.room import Refused, opened

DAY = {"start": "2027-03-02", "end": "2027-03-03"}
NEW = {"action": "create", "title": "Né", "start": "2027-03-02T15:00"}


def meeting(title, *lines, uid="a", hour=10):
    text = event(f"SUMMARY:{title}", f"DTSTART:20270302T{hour}0000", *lines, uid=uid)
    return text.replace("UID:\r\n", "")


def card(name, *lines):
    return "\r\n".join(["BEGIN:VCARD", "VERSION:3.0", f"FN:{name}", *lines, "END:VCARD", ""])


def on(path, table="calendars"):
    return opened(f"allow_contact_changes = true\n[{table}.home]\npath = '{path}'")


def ids(tools):
    return {each["title"]: each["id"] for each in tools.list_events(**DAY)["items"]}


@pytest.mark.parametrize(
    ("codec", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_a_file_keeps_its_form_and_undo_restores_every_byte(tmp_path, codec, end):
    first, last = meeting("Café", "X-ODD:fol\r\n\tded"), meeting("Thé", uid="c", hour=12)
    text = calendar(first, meeting("Gone", uid="b"), last).replace("\r\n", end).rstrip()
    path = tmp_path / "home.ics"
    path.write_bytes(text.encode(codec))
    with on(path) as tools:
        tools.manage_event(action="update", id="a", location="Zürich")
        tools.manage_event(action="delete", id="b")
        tools.manage_event(**NEW)
        assert [*ids(tools)] == ["Café", "Thé", "Né"]
        now = path.read_bytes().decode(codec)
        for kept in (last, "X-ODD:fol\r\n\tded\r\n", "LOCATION:Zürich\r\n", "SUMMARY:Né\r\n"):
            assert kept.replace("\r\n", end) in now
        assert not {"\r", "\n"} & {*now.replace(end, "")}
        for _ in range(3):
            tools.undo()
    assert path.read_bytes() == text.encode(codec)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_links_and_mode_are_kept(tmp_path, link):
    real, path = tmp_path / "real.ics", tmp_path / "home.ics"
    real.write_bytes(calendar(meeting("Old")).encode())
    real.chmod(0o640)
    link(real, path)
    with on(path) as tools:
        tools.manage_event(action="update", id="a", title="New")
        assert path.samefile(real) and b"New" in real.read_bytes()
        assert (real.stat().st_mode & 0o777, len([*tmp_path.iterdir()])) == (0o640, 2)
        real.chmod(0o444)
        with pytest.raises(Refused, match="write-protected"):
            tools.undo()


@pytest.mark.parametrize("uid", ["", "same"])
def test_events_with_no_uid_of_their_own_keep_their_ids(tmp_path, uid):
    path = tmp_path / "home.ics"
    text = calendar(*(meeting(f"At {hour}", uid=uid, hour=hour) for hour in (10, 11, 12))).encode()
    path.write_bytes(text)
    with on(path) as tools:
        before = ids(tools)
        tools.manage_event(action="update", id=before["At 11"], title="Moved")
        tools.manage_event(action="delete", id=before["At 10"])
        assert ids(tools)["Moved"] == before["At 11"] and len(ids(tools)) == 2
        tools.undo()
        tools.undo()
        assert (ids(tools), path.read_bytes()) == (before, text)


@pytest.mark.parametrize("lines", [(), ("UID:same",)])
def test_one_of_two_equal_cards_is_changed_or_deleted(tmp_path, lines):
    path, text = tmp_path / "people.vcf", (card("Ana", *lines) * 2 + card("Bo")).encode()
    path.write_bytes(text)
    with on(path, "address_books") as tools:
        ana, _, bo = (each["id"] for each in tools.search_contacts()["items"])
        tools.manage_contact(action="delete", id=ana)
        assert tools.search_contacts()["total"] == 2
        tools.undo()
        for each in (ana, bo):
            tools.manage_contact(action="update", id=each, title="Chef")
            assert tools.search_contacts(id=each)["items"][0]["title"] == "Chef"
        assert path.read_bytes().count(b"Chef") == 2
        tools.undo()
        tools.undo()
    assert path.read_bytes() == text


def test_undo_out_of_order_and_without_the_cache_keeps_later_changes(tmp_path):
    path = tmp_path / "home.ics"
    path.write_bytes(calendar(meeting("One", uid=""), meeting("Two", "X-A:b\r\n c")).encode())
    with on(path) as tools:
        renamed = tools.manage_event(action="update", id=ids(tools)["One"], title="Uno")
        deleted = tools.manage_event(action="delete", id="a")
        tools.manage_event(**NEW)
        tools.undo(operation=renamed["operation"])
        tools.undo(operation=deleted["operation"])
        assert {*ids(tools)} == {"One", "Two", "Né"}
    assert meeting("One", uid="").encode() in path.read_bytes()
    assert meeting("Two", "X-A:b\r\n c").encode() in path.read_bytes()


def test_a_missing_or_foreign_file_is_a_gap(tmp_path):
    path = tmp_path / "home.ics"
    with on(path) as tools:
        assert "does not exist" in tools.list_events()["incomplete"]
        tools.manage_event(**NEW)
        assert [*ids(tools)] == ["Né"]
        path.write_text("Subject,Start Date\n")
        assert "not iCalendar" in tools.list_events()["incomplete"]
        with pytest.raises(Refused, match="not iCalendar"):
            tools.manage_event(**NEW)
    assert path.read_text() == "Subject,Start Date\n"


def test_a_folder_of_collections(tmp_path):
    for name in ("1f", "private"):
        (tmp_path / name).mkdir()
    (tmp_path / "1f/displayname").write_text("Work\n")
    (tmp_path / "1f/broken.ics").mkdir()
    file = tmp_path / "1f/any name.ICS"
    file.write_bytes(calendar(meeting("Sync", uid="../up")).encode())
    with on(tmp_path) as tools:
        tools.manage_event(calendar="private", **NEW)
        page = tools.list_events(**DAY)
        assert [each["calendar"] for each in page["items"]] == ["Work", "private"]
        assert "broken.ics" in page["incomplete"]
        tools.manage_event(action="delete", id="../up")
        assert not file.exists()
        tools.undo()
    assert file.read_bytes() == calendar(meeting("Sync", uid="../up")).encode()


@pytest.mark.parametrize(
    ("tzid", "hour"),
    [
        ('"(UTC+01:00) Amsterdam, Berlin, Bern"', 10),
        ('"(GMT-05:00) Eastern Time (US & Canada)"', 16),
        ('"(UTC+01:00) Nowhere"', 11),
        ("america/new_york", 16),
    ],
)
def test_a_zone_that_the_file_only_names_has_its_summer_time(tmp_path, tzid, hour):
    path = tmp_path / "home.ics"
    path.write_bytes(calendar(event(f"DTSTART;TZID={tzid}:20270702T100000")).encode())
    with on(path) as tools:
        assert tools.list_events(id="a")["items"][0]["start"] == f"2027-07-02T{hour}:00:00+02:00"


def test_what_phones_export(tmp_path):
    place = "LOCATION;ENCODING=QUOTED-PRINTABLE;CHARSET=UTF-8:Caf=C3=\r\n=A9"
    alarm = "BEGIN:VALARM", "ACTION:AUDIO", "TRIGGER:-PT15M", "END:VALARM"
    (tmp_path / "a.ics").write_bytes(calendar(meeting("Tea", place, *alarm)).encode())
    nickname = "X-ANDROID-CUSTOM:vnd.android.cursor.item/nickname;Jogi;1;;"
    (tmp_path / "a.vcf").write_bytes(card("Jürgen", nickname).encode())
    with on(tmp_path) as tools:
        [tea] = tools.list_events(id="a")["items"]
        assert (tea["location"], tea["reminders"]) == ("Café", [15])
    with on(tmp_path, "address_books") as tools:
        assert tools.search_contacts(query="jogi")["total"] == 1


PIECES = [b"BEGIN:", b"END:", b"VEVENT", b"VCALENDAR", b"\r\n", b"\n", b" ", b"UID:a", b"\xe9"]


@given(st.lists(st.sampled_from([*PIECES, meeting("One").encode()]), max_size=20).map(b"".join))
def test_any_bytes_are_read_and_an_added_event_hides_none(data):
    file = CalendarFile(data)
    if not file.is_foreign:
        after = CalendarFile(file.with_record(None, calendar(meeting("New", uid="new"))))
        assert [each.uid for each in after.records()].count("new") == 1
        assert len([*after.records()]) >= len([*file.records()])
