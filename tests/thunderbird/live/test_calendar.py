import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from postroom.app.desk import Desk
from tests.support.calendars import calendar, event, local_zone
from tests.support.room import eventually, served

SPRING = {"start": "2027-03-01", "end": "2027-06-01"}
ADD = """
const [name, type, address] = args;
const calendar = cal.manager.createCalendar(type, Services.io.newURI(address));
calendar.name = name;
if (type != "storage") calendar.setProperty("cache.enabled", true);
cal.manager.registerCalendar(calendar);
Services.prefs.savePrefFile(null);
"""
NAMED = "const calendar = cal.manager.getCalendars().find((each) => each.name == args[0]);"
OCCURRENCES = """
const [from, to] = ["20270301T000000Z", "20270601T000000Z"].map((t) => cal.createDateTime(t));
const { ITEM_FILTER_TYPE_EVENT, ITEM_FILTER_CLASS_OCCURRENCES } = Ci.calICalendar;
const kinds = ITEM_FILTER_TYPE_EVENT | ITEM_FILTER_CLASS_OCCURRENCES;
return (await calendar.getItemsAsArray(kinds, 0, from, to))
  .map((item) => `${item.startDate.getInTimezone(cal.dtz.UTC).icalString} ${item.title}`).sort();
"""
SAVE_DIALOG = """
const dialog = await until(() => Services.wm.getMostRecentWindow("Calendar:EventDialog"));
const form = await until(() => {
  const inner = dialog.document.getElementById("calendar-item-panel-iframe")?.contentWindow;
  return inner?.onLoad?.hasLoaded && inner.document;
});
form.getElementById("item-title").value += args[0];
dialog.document.querySelector("dialog").acceptDialog();
await until(() => dialog.closed);
"""


@pytest.fixture(autouse=True)
def in_berlin():
    with local_zone("Europe/Berlin"):
        yield


@pytest.fixture
def add_calendar(thunderbird):
    name = uuid.uuid4().hex

    def add(kind="storage", address="moz-storage-calendar://"):
        thunderbird.run(ADD, name, kind, address)
        eventually(lambda: name in (thunderbird.profile / "prefs.js").read_text())
        return name

    yield add
    thunderbird.run(NAMED + "cal.manager.removeCalendar(calendar);", name)


def test_each_change_reaches_thunderbird_and_is_undone(thunderbird, add_calendar):
    name, states = add_calendar(), [[]]
    with served(arguments=("--mail", thunderbird.profile, "serve")) as tools:

        def change(**arguments):
            result = tools.manage_event(calendar=name, **arguments)
            states.append(thunderbird.run(NAMED + OCCURRENCES, name))
            assert tools.list_events(calendar=name, **SPRING)["total"] == len(states[-1])
            return result

        details = {"description": "One;\ntwo, ü", "reminders": [15], "categories": ["a,b", "c"]}
        series = change(
            action="create",
            title="Sync",
            start="2027-03-22T10:00",
            recurrence="FREQ=WEEKLY;COUNT=3",
            attendees="Ana <ana@example.org>",
            **details,
        )["id"]
        change(action="update", id=series, recurrence_id="2027-03-29", start="2027-03-30T15:00")
        change(action="delete", id=series, recurrence_id="2027-04-05")
        change(action="update", id=series, title="Talk", start="2027-03-22T11:00")
        assert states[-1] == ["20270322T100000Z Talk", "20270330T130000Z Talk"]
        assert tools.list_events(id=series)["items"][0].items() >= details.items()
        change(action="delete", id=series)
        for state in reversed(states[:-1]):
            assert tools.undo()["changed"] == 1
            assert thunderbird.run(NAMED + OCCURRENCES, name) == state


def test_a_task_is_completed_and_undo_leaves_what_the_owner_changed(
    thunderbird, add_calendar, tools
):
    name = add_calendar()
    made = tools.manage_event(
        action="create", calendar=name, kind="task", title="Pay", end="2027-03-01"
    )
    tools.manage_event(action="update", id=made["id"], status="completed")
    [task] = tools.list_events(id=made["id"])["items"]
    assert (task["status"], task["end"]) == ("completed", "2027-03-01")
    rename = """const old = await calendar.getItem(args[1]), item = old.clone();
        item.title = "Paid"; await calendar.modifyItem(item, old); return old.isCompleted;"""
    assert thunderbird.run(NAMED + rename, name, task["uid"])
    assert tools.undo()["skipped"][0]["reason"] == "changed_since"


@pytest.mark.parametrize("kind", ["event", "task"])
def test_the_owner_reviews_in_thunderbirds_dialog(thunderbird, add_calendar, tools, kind):
    name = add_calendar()

    def titles():
        return [i["title"] for i in tools.list_events(calendar=name, kind=kind, **SPRING)["items"]]

    new = {"calendar": name, "kind": kind, "title": "Lunch", "start": "2027-03-01T12:00"}
    opened = tools.manage_event(action="create", review=True, **new)
    assert (opened["status"], titles()) == ("handed_off", [])
    thunderbird.run(SAVE_DIALOG, " with Ana")
    eventually(lambda: titles() == ["Lunch with Ana"])
    tools.manage_event(action="update", id=opened["id"], title="Dinner", review=True)
    thunderbird.run(SAVE_DIALOG, "!")
    eventually(lambda: titles() == ["Dinner!"])


class Published(BaseHTTPRequestHandler):
    """One .ics file that can be fetched and replaced."""

    def do_GET(self):
        self.answer(200, self.server.text)

    def do_PUT(self):
        self.server.text = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200, b"")

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "text/calendar")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_a_network_calendar_is_refreshed_and_changed_after_a_review(add_calendar, tools):
    with ThreadingHTTPServer(("127.0.0.1", 0), Published) as server:
        server.text = calendar(event("SUMMARY:First", "DTSTART:20270301T100000Z")).encode()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            name = add_calendar("ics", f"http://127.0.0.1:{server.server_port}/team.ics")
            eventually(lambda: tools.list_events(calendar=name, refresh=True, **SPRING)["total"])
            server.text = server.text.replace(b"First", b"Second")
            result = tools.list_events(calendar=name, refresh=True, **SPRING)
            assert (result["items"][0]["title"], result.get("incomplete")) == ("Second", None)
            staged = tools.manage_event(action="update", id=result["items"][0]["id"], title="Third")
            assert staged["status"] == "awaiting_review"
            desk = Desk(tools.room)
            assert (
                desk.approve(staged["operation"], desk.get(staged["operation"]).digest).state
                == "sent"
            )
            eventually(lambda: b"Third" in server.text)
        finally:
            server.shutdown()
