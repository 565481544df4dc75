"""Writing contacts through the add-on."""

import re
import time
from typing import Any

from postroom.agenda.lines import folded_text, unfold
from postroom.model.errors import InvalidArgument, NotFound
from postroom.model.records import Record
from postroom.sources.thunderbird.live.link import Link
from postroom.sources.thunderbird.profile import Profile

# Deleting a contact takes it off its mailing lists. So that undo can put it back, a record
# names them in lines of this kind, which Thunderbird never gets.
_MEMBERSHIP = "X-POSTROOM-LIST:"
_MEMBERSHIP_LINE = re.compile(f"^{_MEMBERSHIP}(.*?)\r?\n", re.MULTILINE)
_PLAIN_TEXT = re.compile(r"(?:[\w-]+\.)?(?:FN|NICKNAME|TITLE|NOTE|EMAIL|TEL)[;:]", re.IGNORECASE)
_PREFS_SECONDS = 10


class ContactWriter:
    def __init__(self, link: Link, profile: Profile, branch: str) -> None:
        self._link, self._profile = link, profile
        self._uid_pref = f"ldap_2.servers.{branch}.uid"

    def get(self, key: str) -> Record | None:
        found = self._link.call("contacts.get", book=self._book(), id=key)
        if found is None:
            return None
        head, end, rest = found["vCard"].rpartition("END:VCARD")
        lists = "".join(f"{_MEMBERSHIP}{uid}\r\n" for uid in sorted(found["lists"]))
        return Record(key, head + lists + end + rest)

    def put(self, key: str, text: str | None, expected: Record | None) -> None:
        self._link.call(
            "contacts.put",
            book=self._book(),
            id=key,
            vCard=text and _for_thunderbird(text),
            lists=_MEMBERSHIP_LINE.findall(text or ""),
            expected=expected and _MEMBERSHIP_LINE.sub("", expected.text),
        )

    def _book(self) -> Any:
        if self._uid_pref not in self._profile.prefs:
            # A book gets its id when first asked for it, and prefs.js is saved a little later.
            self._link.call("contacts.books")
        deadline = time.monotonic() + _PREFS_SECONDS
        while not (uid := self._profile.prefs.get(self._uid_pref)):
            if time.monotonic() > deadline:
                raise NotFound("Thunderbird does not know this address book.", hint="Restart it.")
            time.sleep(0.1)
        return uid


def _for_thunderbird(text: str) -> str:
    lines = unfold(_MEMBERSHIP_LINE.sub("", text))
    # Its parser ends a card at these letters, even within a value, and drops the rest.
    if any("END:VCARD" in line.upper() for line in lines[:-1]):
        raise InvalidArgument("Thunderbird cannot store a text that holds END:VCARD.")
    return folded_text(
        _bare_semicolons(each) if _PLAIN_TEXT.match(each) else each for each in lines
    )


def _bare_semicolons(line: str) -> str:
    """Outside structured values, Thunderbird would keep the backslash as text."""
    return re.sub(r"\\.", lambda pair: ";" if pair[0] == "\\;" else pair[0], line)
