"""A profile's address books: its own, and its caches of CardDAV ones."""

import re
from collections import defaultdict
from pathlib import Path

from postroom.model.records import Listing, Record, Store, StoreKind
from postroom.sources.thunderbird.live.contacts import ContactWriter
from postroom.sources.thunderbird.live.link import link_for
from postroom.sources.thunderbird.profile import Profile

_LOCAL, _CARDDAV = 101, 102
_WITHOUT_FILE = {0: "an LDAP directory", 3: "the system's address book", 103: "an online directory"}
_OLD_FORMAT = 2
_BOOK_PREF = re.compile(r"ldap_2\.servers\.([^.]+)\.(dirType|filename|description|uri|readOnly)")
# These are Thunderbird's defaults, so prefs.js does not hold them.
_DEFAULT_BOOKS = {
    "pab": {"dirType": _LOCAL, "filename": "abook.sqlite", "description": "Personal Address Book"},
    "history": {
        "dirType": _LOCAL,
        "filename": "history.sqlite",
        "description": "Collected Addresses",
    },
}
_NEEDS_ADDON = "Thunderbird's books are written through the add-on (`postroom thunderbird install`)"


def books_of(profile: Profile, state_dir: Path) -> list[Store]:
    books = defaultdict(dict, {branch: dict(each) for branch, each in _DEFAULT_BOOKS.items()})
    for pref, value in profile.prefs.items():
        if (match := _BOOK_PREF.fullmatch(pref)) and not str(value).startswith("chrome://"):
            books[match[1]][match[2]] = value
    link = link_for(profile.path, state_dir)
    without_addon = "" if link.is_installed else _NEEDS_ADDON
    stores = []
    for branch, book in books.items():
        kind = 0 if str(book.get("uri")).startswith("ldap") else book.get("dirType")
        name, file = str(book.get("description") or branch), str(book.get("filename", ""))
        if kind in (_LOCAL, _CARDDAV) and file:
            why = "it is so set in Thunderbird" if book.get("readOnly") else without_addon
            stores.append(
                Store(
                    StoreKind.BOOK,
                    file,
                    name,
                    _BookFile(profile, file),
                    None if why else ContactWriter(link, profile, branch),
                    why,
                    format="thunderbird",
                    is_shared=kind == _CARDDAV,
                )
            )
        elif kind in (*_WITHOUT_FILE, _OLD_FORMAT):
            what = _WITHOUT_FILE.get(int(str(kind)), "in the format of Thunderbird 68 and older")
            why = f"it is {what}, which only Thunderbird can search"
            stores.append(
                Store(StoreKind.BOOK, branch, name, _Unreadable(why), None, why, "thunderbird")
            )
    return stores


class _BookFile:
    def __init__(self, profile: Profile, file: str) -> None:
        self._profile, self._file = profile, file

    def stamp(self) -> str:
        stamp = self._profile.stamp(self._file)
        return stamp.text if stamp.is_settled else ""

    def listing(self) -> Listing:
        from postroom.sources.thunderbird.book_cards import card_text, list_text

        if not (self._profile.path / self._file).exists():  # it is made on first use
            return Listing()
        cards: dict[str, dict[str, str]] = defaultdict(dict)
        members: dict[str, list[str]] = defaultdict(list)
        with self._profile.sqlite(self._file) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                return Listing()
            for uid, name, value in db.execute(
                "SELECT card, name, CAST(value AS TEXT) FROM properties"
                " WHERE card IS NOT NULL AND value IS NOT NULL"
            ):
                cards[uid][name] = value
            for uid, card in db.execute("SELECT list, card FROM list_cards ORDER BY rowid"):
                members[uid].append(card)
            lists = db.execute("SELECT uid, name, nickName, description FROM lists").fetchall()
        return Listing(
            [Record(uid, card_text(uid, fields)) for uid, fields in cards.items()]
            + [Record(row[0], list_text(row, members[row[0]])) for row in lists]
        )


class _Unreadable:
    def __init__(self, why: str) -> None:
        self._why = why

    def stamp(self) -> str:
        return ""

    def listing(self) -> Listing:
        return Listing(gaps=[self._why])
