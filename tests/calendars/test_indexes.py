"""Events and cards are parsed once, whoever asks, and a later page costs only itself."""

import os
import random
import threading
from datetime import date, timedelta
from pathlib import Path

import pytest

from postroom.app import indexing
from postroom.catalog import cards, events, records
from postroom.features.accounts import sync
from postroom.features.calendar import pages
from postroom.features.call import Call
from postroom.formats.ical import components
from postroom.formats.vcard import cards as card_files
from postroom.sources import refused_logins
from postroom.sources.dav.sync import Subscription
from postroom.sources.http import HttpClient
from postroom.sources.vdir import collection, packed, parsed_files
from postroom.system.locks import FileLock
from postroom.tools.dispatch import answer
from tests.support.agenda_stores import BuiltInBook, OneFile, Vdir
from tests.support.calendars import MemoryCalendar, calendar, event, opened_on
from tests.support.radicale import PASSWORD, DavStore
from tests.support.room import eventually, opened, postroom

STORES = {
    "file": lambda request, folder, suffix: OneFile(folder, suffix),
    "vdir": lambda request, folder, suffix: Vdir(folder, suffix),
    "dav": lambda request, folder, suffix: DavStore(request.getfixturevalue("radicale"), suffix),
}


def meeting(number, title="Meeting", *more):
    day = date(2020, 1, 1) + timedelta(days=7 * number)
    times = "DTSTAMP:20200101T000000Z", f"DTSTART:{day:%Y%m%d}T100000Z"
    return event(f"SUMMARY:{title} {number}", *times, *more, uid=f"e{number}")


def card(number, name="Ana"):
    lines = f"UID:c{number}", f"FN:{name} Silva{number}", f"N:Silva{number};{name};;;"
    return "\r\n".join(["BEGIN:VCARD", "VERSION:3.0", *lines, "END:VCARD", ""])


def cache_files(pattern):
    return sorted(Path(os.environ["POSTROOM_HOME"]).rglob(pattern))


@pytest.fixture
def parsed(monkeypatch):
    """The texts that the indexes parse. Clearing it also forgets what a new process would."""

    class Parsed(list):
        def clear(self):
            events._series.cache_clear()
            super().clear()

    texts = Parsed()
    for module, name in ((events, "Series"), (cards, "read_contact")):
        parse = getattr(module, name)
        monkeypatch.setattr(module, name, lambda t, parse=parse: texts.append(t) or parse(t))
    monkeypatch.setattr(pages, "_WORTH_KEEPING", 2)
    monkeypatch.setattr(parsed_files, "_FEWEST_FILES", 2)
    monkeypatch.setattr(records, "_BATCH", 4)
    texts.clear()
    return texts


@pytest.mark.parametrize("kind", STORES)
def test_after_a_sync_a_call_parses_only_what_it_shows_and_what_changed(
    kind, request, tmp_path, parsed
):
    store = STORES[kind](request, tmp_path, ".ics")
    for number in range(9):
        store.plant(f"e{number}", calendar(meeting(number)))
    with opened(store.config) as tools:
        tools.sync_mail()
    assert len(parsed) == 9
    store.plant("e9", calendar(meeting(9)))
    parsed.clear()
    with opened(store.config) as tools:
        [item] = tools.list_events(start="2020-01-06")["items"]
    assert (item["title"], len(parsed)) == ("Meeting 1", 2)  # the new one, and the one shown


@pytest.mark.parametrize("kind", [*STORES, "built-in"])
def test_after_a_sync_only_a_changed_card_is_parsed(kind, request, tmp_path, parsed):
    store = STORES[kind](request, tmp_path, ".vcf") if kind in STORES else BuiltInBook()
    for number in range(5):
        store.plant(f"c{number}", card(number))
    with opened(store.config + "\n[calendars.any]\npath = 'none.ics'") as tools:
        tools.sync_mail()
    assert len(parsed) == 5
    store.plant("c5", card(5, "Rui"))
    parsed.clear()
    with opened(store.config) as tools:
        assert [each["name"] for each in tools.search_contacts(query="rui")["items"]] == [
            "Rui Silva5"
        ]
        assert tools.search_contacts()["total"] == 6
    assert len(parsed) == 1


@pytest.mark.parametrize("times", [{}, {"start": "2020-01-01", "end": "2022-01-01"}])
def test_a_later_page_parses_only_its_events_and_follows_changes(times, parsed):
    moved = event("SUMMARY:Meeting moved", "RECURRENCE-ID:20200318T100000Z", uid="e10")
    series = meeting(10, "Meeting", "RRULE:FREQ=WEEKLY;COUNT=3"), moved
    home = MemoryCalendar(calendar(*map(meeting, range(10)), *series))
    other = MemoryCalendar(calendar(*map(meeting, range(20, 24))), "Other")
    with opened_on(home, other) as tools:
        asked = {"query": "meeting", "limit": 3, **times}
        cursor = tools.list_events(**asked)["next_cursor"]
        parsed.clear()
        page = tools.list_events(cursor=cursor, **asked)
        assert [each["title"][8:] for each in page["items"]] == ["3", "4", "5"]
        assert len(parsed) == 3

        del home.texts["e3"]
        home.texts["e4"] = calendar(meeting(4, "Lunch"))
        home.texts["new"] = calendar(event("SUMMARY:Meeting new", "DTSTART:20200206", uid="new"))
        parsed.clear()
        changed = tools.list_events(cursor=cursor, **asked)
        assert [each["title"][8:] for each in changed["items"]] == ["5", "new", "6"]
        assert (changed["total"], len(parsed)) == (page["total"] - 1, 2 + 3)

        remembered = tools.walk("list_events", **asked)
        for file in cache_files("events-*"):
            file.unlink()
        assert tools.list_events(**asked | {"limit": 50})["items"] == remembered


def test_each_page_names_a_series_that_was_cut_short(parsed):
    flood = meeting(9, "Meeting", "RRULE:FREQ=MINUTELY")
    with opened_on(MemoryCalendar(calendar(*map(meeting, range(4)), flood))) as tools:
        asked = {"query": "meeting", "start": "2020-01-01", "end": "2020-03-05", "limit": 2}
        first = tools.list_events(**asked)
        second = tools.list_events(cursor=first["next_cursor"], **asked)
    assert "is shown once" in first["incomplete"]
    assert (second["total"], second["incomplete"]) == (5, first["incomplete"])


def test_a_yearly_event_is_found_on_each_anniversary_and_parsed_only_near_it(parsed):
    days = ["16040229", "19001231", "19700101", "20000228", "20240701"]
    yearly = [event(f"DTSTART;VALUE=DATE:{d}", "RRULE:FREQ=YEARLY", uid=d) for d in days]
    with opened_on(MemoryCalendar(calendar(*yearly))) as tools:
        for year in (2028, 2096, 2104, 2400):
            for day in days:
                start = date(year, int(day[4:6]), int(day[6:]))
                found = tools.list_events(start=str(start), end=str(start + timedelta(days=1)))
                assert [each["start"] for each in found["items"]] == [str(start)]
        parsed.clear()
        assert tools.list_events(start="2030-10-01")["total"] == len(parsed) == 0


def test_a_call_that_cannot_wait_for_the_index_says_so_and_the_next_goes_on(parsed):
    with opened_on(MemoryCalendar(calendar(*map(meeting, range(9))))) as tools:

        def hurried():
            return answer(Call(tools.room, deadline=0), "list_events", {"query": "meeting"})[0]

        part = hurried()
        assert part["total"] == 4
        assert "still being indexed" in part["incomplete"]
        [lock] = map(FileLock, cache_files("*.updating"))
        assert lock.acquire()
        assert hurried() == part
        lock.release()
        parsed.clear()
        whole = tools.list_events(query="meeting")
    assert (whole["total"], whole.get("incomplete")) == (9, None)
    assert len(parsed) == 5 + 9


@pytest.mark.parametrize(("setting", "count"), [("", 1), ("hidden = true", 0)])
def test_a_server_indexes_unasked_but_nothing_hidden(setting, count, tmp_path, maildir):
    (tmp_path / "a.ics").write_text(calendar(meeting(1)))
    (tmp_path / "a.vcf").write_text(card(1))
    config = f"""
        [accounts.work]
        path = '{maildir.path}'
        email = 'ada@example.org'
        {setting}
        [calendars.a]
        path = '{tmp_path / "a.ics"}'
        account = 'work'
        [address_books.a]
        path = '{tmp_path / "a.vcf"}'
        account = 'work'
    """
    started, start = [], indexing.start_indexing
    with opened(config) as tools, pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexing, "start_indexing", lambda *a: started.append(start(*a)) or {})
        threading.Thread(target=indexing.keep_indexed, args=(tools.room, 0), daemon=True).start()
        eventually(lambda: started)
        assert [gap for job in started[0].values() for gap in job.result()] == []
    files = [cache_files(f"{name}-*.sqlite") for name in ("events", "cards")]
    assert [len(each) for each in files] == [count, count]
    if count:
        assert os.name == "nt" or {each.stat().st_mode & 0o777 for [each] in files} == {0o600}
        assert postroom("remove", "work", "--yes").returncode == 0
        assert not cache_files("events-*") + cache_files("cards-*")


def test_a_change_waits_for_the_whole_index(tmp_path, parsed):
    book, config = tmp_path / "a.vcf", "allow_contact_changes = true\n"
    shared = [card(n).replace("END:", "EMAIL:ana@example.org\r\nEND:") for n in (0, 8)]
    book.write_text("".join([shared[0], *map(card, range(1, 8)), shared[1]]))
    config += f"[address_books.a]\npath = '{book}'\n"
    for name, numbers in (("a", range(9)), ("b", [8])):
        (tmp_path / f"{name}.ics").write_text(calendar(*map(meeting, numbers)))
        config += f"[calendars.{name}]\npath = '{tmp_path / name}.ics'\n"
    with opened(config) as tools:
        for tool, id_ in (("manage_contact", "ana@example.org"), ("manage_event", "e8")):
            result, _ = answer(Call(tools.room, deadline=0), tool, {"action": "delete", "id": id_})
            assert result["error"]["code"] == "ambiguous"


def test_a_file_that_is_read_while_it_is_written_anew_is_read_again(tmp_path):
    file, whole = tmp_path / "a.ics", calendar(*map(meeting, range(3)))
    file.write_text(whole)
    listing = collection.FileCollection.stamped_listing

    def overtaken(self):
        file.write_text(calendar(meeting(0)))
        found = listing(self)
        file.write_text(whole)
        return found

    with opened(f"[calendars.a]\npath = '{file}'") as tools:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(collection.FileCollection, "stamped_listing", overtaken)
            tools.sync_mail()
        assert tools.list_events(query="meeting")["total"] == 3


@pytest.fixture
def requests(monkeypatch):
    sent, exchange = [], HttpClient.exchange
    monkeypatch.setattr(HttpClient, "exchange", lambda *a: sent.append(a[2]) or exchange(*a))
    return sent


def index_unasked(room):
    for job in indexing.start_indexing(room, lambda _: True, "").values():
        job.result()


def test_the_server_of_a_tool_that_is_off_is_left_alone(radicale, requests):
    with opened('disabled_tools = ["list_events"]\n' + DavStore(radicale, ".ics").config) as tools:
        index_unasked(tools.room)
    assert requests == []


def test_a_refused_password_is_sent_again_only_for_a_call(radicale, requests, monkeypatch):
    monkeypatch.setattr(refused_logins, "FIRST_PAUSE", 0.0)
    with opened(DavStore(radicale, ".ics").config.replace(PASSWORD, "wrong")) as tools:
        for _ in range(3):
            index_unasked(tools.room)
        assert len(requests) == 1
        assert "refused the login" in tools.sync_mail()["incomplete"]
    assert len(requests) == 2


def test_mail_is_synced_despite_a_faulty_index_or_a_silent_subscription(
    radicale, maildir, monkeypatch
):
    config = f"[accounts.work]\npath = '{maildir.path}'\n{radicale.new_user().section()}"
    monkeypatch.setattr("postroom.sources.dav.source._Server.stores", lambda s: [s._subscribed()])
    monkeypatch.setattr(sync, "_STORE_SERVER_SECONDS", 0.2)
    synced, waits, faults = threading.Event(), [], []
    monkeypatch.setattr(threading, "excepthook", faults.append)
    monkeypatch.setattr(Subscription, "sync", lambda *_: waits.append(synced.wait(30)) or 1 / 0)
    with opened(config) as tools:
        tools.sync_mail()
        synced.set()
        eventually(lambda: faults)
        assert waits == [True]
        monkeypatch.setattr(sync, "_STORE_SERVER_SECONDS", 60)
        assert tools.sync_mail()["total"] == 0
        eventually(lambda: len(faults) == 2)


def test_damaged_caches_of_a_vdir_are_rebuilt(tmp_path, parsed):
    store = Vdir(tmp_path, ".vcf")
    for number in range(3):
        store.plant(f"c{number}", card(number))
    with opened(store.config) as tools:
        before = tools.search_contacts()
        damaged = [*cache_files("cards-*.sqlite"), *cache_files("files-*.sqlite")]
        assert (before["total"], len(damaged)) == (3, 3)  # the built-in book has an index too
        for file in damaged:
            data = file.read_bytes()
            file.write_bytes(data.replace(b"Silva", b"Costa"))
        assert tools.search_contacts() == before


def test_the_quick_ways_to_split_a_file_agree_with_parsing_it(monkeypatch):
    zone = "BEGIN:VTIMEZONE\r\nTZID:a: b\r\nEND:VTIMEZONE\r\n"
    files = calendar(zone, *map(meeting, (1, 1, 2))), "".join(map(card, range(3)))
    odd = ["\n", "\r", " more\r\n", "\r\n more\r\n", "Uid:z\r\n", "X-POSTROOM-KEY:k\r\n"]
    odd += ["BEGIN:VALARM\r\nUID:x\r\nEND:VALARM\r\n", 'DTEND;TZID="a: b":20200101T100000\r\n']
    odd += ["NOTE;QUOTED-PRINTABLE:=\r\n", "AGENT:\r\n", "BEGIN:VCARD\r\n", "end:vcard\r\n"]
    chance, samples = random.Random(1), []
    for text in files * 200:
        lines = text.splitlines(keepends=True)
        for line in chance.sample(odd, 3):
            lines.insert(chance.randrange(len(lines)), line)
        samples.append("".join(lines).encode())

    def split():
        both = ((components.CalendarFile(each), card_files.CardFile(each)) for each in samples)
        return [([*one.records()], one.gaps, other.cards, other.stray) for one, other in both]

    quick = split()
    monkeypatch.setattr(components, "_plain_entry", lambda _: None)
    monkeypatch.setattr(components, "_boundaries", components._BOUNDARY.finditer)
    monkeypatch.setattr(card_files, "_lines_around_cards", card_files.card_lines)
    assert quick == split()


@pytest.mark.parametrize("kind", ["file", "vdir"])
def test_a_store_that_is_read_in_pieces_is_read_whole(kind, tmp_path, parsed, monkeypatch):
    monkeypatch.setattr(collection, "_FILES_AT_ONCE", 3)
    monkeypatch.setattr(packed, "_CHUNK", 2)
    texts = [*map(meeting, range(6)), meeting(6).replace("UID:e6", "UID:e0")]
    path = tmp_path / "home.ics"
    if kind == "file":
        path.write_bytes(calendar(*texts).encode())
    else:
        path.mkdir()
        for number, pair in enumerate([texts[:2], *([each] for each in texts[2:])]):
            (path / f"{number}.ics").write_bytes(calendar(*pair).encode())

    def titles():
        return [each["title"][8:] for each in tools.list_events(query="meeting")["items"]]

    with opened(f"[calendars.home]\npath = '{path}'\n") as tools:
        assert titles() == [*"0123456"]
        tools.manage_event(action="update", id="e4", title="Meeting four")
        removal = tools.manage_event(action="delete", id="e5")["operation"]
        assert titles() == [*"0123", "four", "6"]
        tools.undo(operation=removal)
        assert titles() == [*"0123", "four", *"56"]
