"""A new calendar or address book in a running Thunderbird, as in agenda_stores.py."""

import uuid

from tests.support.room import eventually

_ADD_CALENDAR = """
const [name, type, address] = args;
const calendar = cal.manager.createCalendar(type, Services.io.newURI(address));
calendar.name = name;
if (type != "storage") calendar.setProperty("cache.enabled", true);
cal.manager.registerCalendar(calendar);
"""
_PLANT_EVENT = """
const parser = Cc["@mozilla.org/calendar/ics-parser;1"].createInstance(Ci.calIIcsParser);
parser.parseString(args[2]);
const [item] = parser.getItems(), old = await calendar.getItem(args[1]);
if (old) await calendar.deleteItem(old);
await calendar.addItem(item);
"""
_EVENTS = """
const writer = Cc["@mozilla.org/calendar/ics-serializer;1"].createInstance(Ci.calIIcsSerializer);
const all = Ci.calICalendar.ITEM_FILTER_ALL_ITEMS;
writer.addItems(await calendar.getItemsAsArray(all, 0, null, null));
return writer.serializeToString();
"""
_ADD_BOOK = "MailServices.ab.newAddressBook(args[0], '', Ci.nsIAbManager.JS_DIRECTORY_TYPE);"
_PLANT_CARD = """
const { VCardUtils } = ChromeUtils.importESModule("resource:///modules/VCardUtils.sys.mjs");
book.deleteCards(book.childCards.filter((card) => card.UID == args[1]));
book.addCard(VCardUtils.vCardToAbCard(args[2], args[1]));
"""


class _InThunderbird:
    def __init__(self, thunderbird, adding, *arguments):
        self._thunderbird, self.name = thunderbird, uuid.uuid4().hex
        self.config = (
            f"allow_contact_changes = true\n[accounts.own]\npath = '{thunderbird.profile}'"
        )
        thunderbird.run(adding + "Services.prefs.savePrefFile(null);", self.name, *arguments)
        eventually(lambda: self.name in (thunderbird.profile / "prefs.js").read_text())

    def run(self, script, *arguments):
        return self._thunderbird.run(self.finding + script, self.name, *arguments)

    def plant_damaged(self, text):
        return False


class ThunderbirdCalendar(_InThunderbird):
    finding = "const calendar = cal.manager.getCalendars().find((each) => each.name == args[0]);"

    def __init__(self, thunderbird, kind="storage", address="moz-storage-calendar://"):
        super().__init__(thunderbird, _ADD_CALENDAR, kind, address)

    def plant(self, uid, text):
        self.run(_PLANT_EVENT, uid, text)

    def stored(self):
        return self.run(_EVENTS)

    def close(self):
        self.run("cal.manager.removeCalendar(calendar);")


class ThunderbirdBook(_InThunderbird):
    finding = "const book = MailServices.ab.directories.find((each) => each.dirName == args[0]);"

    def __init__(self, thunderbird):
        super().__init__(thunderbird, _ADD_BOOK)

    def plant(self, uid, text):
        self.run(_PLANT_CARD, uid, text)

    def stored(self):
        return self.run(
            'return book.childCards.map((c) => c.getProperty("_vCard", "")).join("\\n");'
        )

    def close(self):
        self.run(
            """MailServices.ab.deleteAddressBook(book.URI);
            await until(() => !MailServices.ab.directories.some((each) => each.dirName == args[0]));
            Services.prefs.savePrefFile(null);"""
        )
        eventually(lambda: self.name not in (self._thunderbird.profile / "prefs.js").read_text())
