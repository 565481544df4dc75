"""Changes that a release made through mbsync, Thunderbird, a DAV server and a Sieve script.

Each has a folder of its own in the release, with the state file and what the other program held.
Restoring puts that into a server or a Thunderbird that is already running, under the same login.
"""

import hashlib
import json
import os
import socket
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

from postroom.sources.mbsync import accounts as mbsync_accounts
from postroom.sources.thunderbird import accounts as thunderbird_accounts
from postroom.sources.thunderbird.profile import Profile
from tests.compatibility import saving
from tests.compatibility.home import PROFILE, STAND_IN, approve, clock_moved
from tests.support.dovecot import Dovecot
from tests.support.mail import mail
from tests.support.mbsync import Mbsync
from tests.support.pigeonhole import Pigeonhole
from tests.support.radicale import Radicale
from tests.support.room import opened
from tests.support.sieve_site import SieveSite
from tests.support.stores import ImapStore
from tests.support.thunderbird import Thunderbird
from tests.support.thunderbird_store import ThunderbirdStore

OWN_SCRIPT = 'require "fileinto";\r\n# Mine\r\nif size :over 9M { fileinto "INBOX.Junk"; }\r\n'
_MAIL_CHANGES = {
    "Moved": {"move_to": "archive"},
    "Marked": {"read": True, "flagged": True, "add_tags": ["audited"]},
    "Copied": {"copy_to": "archive"},
    "Trashed": {"move_to": "trash"},
}
_RESTORE = """
MailServices.tags.addTagForKey("audited", "audited", "", "");
Services.prefs.savePrefFile(null);
const server = MailServices.accounts.getAccount(args[0]).incomingServer;
const file = Cc["@mozilla.org/file/local;1"].createInstance(Ci.nsIFile);
file.initWithPath(args[1]);
server.setFilterList(MailServices.filters.OpenFilterList(file, server.rootFolder, null));
"""


class _OneUser:
    """A Dovecot whose every new user is this one. Ids hash the login."""

    def __init__(self, server, name):
        self._server, self.mailbox = server, server.new_user(name=name)

    def new_user(self):
        return self.mailbox

    def __getattr__(self, name):
        return getattr(self._server, name)


class _Program:
    """`notes` has the ids of mail, and under "changes" the operations in their order."""

    def __init__(self, release, root):
        self._folder, self._login = release / self.name, f"{self.name}-{release.name}"
        self._root, self._stack = root.resolve(), ExitStack()
        self._state = self._root / "state/state.sqlite"
        self.stand_ins = {}  # for what the state file holds of this machine and this run
        self.notes = {"changes": {}}

    def save(self):
        with self._at_home():
            self._set_up(None)
            with opened(self.config) as tools:
                self._change(tools)
            saved = {"time": int(time.time()), "notes": self.notes, "held": self._held()}
        saving.replace_in_database(self._state, self.stand_ins.items())
        saving.save_database(self._state, self._folder / "home/state/state.sqlite")
        saving.save_json(saved, self._folder / "saved.json")

    @contextmanager
    def restored(self):
        """This version's tools, with the clock set back to soon after the saving."""
        saved = json.loads((self._folder / "saved.json").read_bytes())
        self.notes = saved["notes"]
        with self._at_home():
            self._set_up(saved["held"])
            saving.restore_files(self._folder / "home", self._root)
            saving.replace_in_database(self._state, [(b, a) for a, b in self.stand_ins.items()])
            with clock_moved(saved["time"] + 60 - time.time()), opened(self.config) as tools:
                yield tools

    def undo_all(self, tools):
        changes = self.notes["changes"]
        assert [each["operation"] for each in tools.walk("list_operations")] == [
            *reversed(changes.values())
        ]
        for name, operation in reversed(changes.items()):
            undone = tools.undo(operation=operation)
            if undone.get("status") == "awaiting_review":  # as the change itself was
                assert approve(tools, undone["operation"]) == "sent", name
                continue
            assert (undone["changed"], undone.get("skipped")) == (1, None), (name, undone)

    def _at_home(self):
        self._root.mkdir(exist_ok=True)
        self._stack.enter_context(mock.patch.dict(os.environ, POSTROOM_HOME=str(self._root)))
        return self._stack

    def _note(self, name, result):
        self.notes["changes"][name] = result["operation"]
        return result


class _MailProgram(_Program):
    def ids(self, tools):
        return {hit["subject"]: hit["id"] for hit in tools.walk("search_mail", query="in:anywhere")}

    def _fill(self, dovecot, held):
        server = _OneUser(dovecot, self._login)
        if held:
            saving.write_imap(server.mailbox, held["imap"])
        else:
            server.mailbox.deliver_all("INBOX", map(mail, _MAIL_CHANGES))
        return server

    def _keep_key(self, module, directory):
        """Ids hash the mail's path, so it has to seem to lie where it always did."""
        make = module._mailbox

        def with_stand_in(*arguments):
            mailbox = make(*arguments)
            return replace(mailbox, key=mailbox.key.replace(str(directory), f"{STAND_IN}/mail"))

        self._stack.enter_context(mock.patch.object(module, "_mailbox", with_stand_in))

    def _change(self, tools):
        tools.sync_mail()
        ids = self.notes["ids"] = self.ids(tools)
        for subject, change in _MAIL_CHANGES.items():
            self._note(subject, tools.update_mail(ids=[ids[subject]], **change))
        self._note("create", tools.manage_folder(action="create", name="Made"))
        self._note("rename", tools.manage_folder(action="rename", name="Made", new_name="Renamed"))


class MbsyncChanges(_MailProgram):
    """It is saved before mbsync has run again, so only the overlay shows the changes."""

    name = "mbsync"

    def __init__(self, release, root, dovecot):
        super().__init__(release, root)
        self._dovecot = dovecot

    def _set_up(self, held):
        self.store = ImapStore(self._fill(self._dovecot, held))
        mbsync = Mbsync(self.store.mailbox, self._root)
        saving.write_tree(self._root, held["mirror"]) if held else mbsync.run()
        self._keep_key(mbsync_accounts, mbsync.mail)
        self.config = f"[accounts.work]\npath = '{mbsync.config}'\n"

    def _held(self):
        mirror, host = saving.read_tree(self._root, "mail"), f".{socket.gethostname()},"
        return {
            "imap": saving.read_imap(self.store.mailbox),
            "mirror": {name.replace(host, ".example,"): text for name, text in mirror.items()},
        }


class ThunderbirdChanges(_MailProgram):
    """Thunderbird's own files are not saved: it makes them again from the server."""

    name = "thunderbird"

    def __init__(self, release, root, dovecot, thunderbird):
        super().__init__(release, root)
        self._dovecot, self._thunderbird = dovecot, thunderbird

    def _set_up(self, held):
        profile = self._thunderbird.profile
        self.store = ThunderbirdStore(self._fill(self._dovecot, held), self._thunderbird)
        self._stack.callback(self.store.close)
        self.store.sync(*(held["imap"] if held else ["Archive"]))
        [account] = (each for each in Profile(profile).accounts if each.key == self.store.key)
        self.filters = Path(account.directory, "msgFilterRules.dat")
        if held:
            self.filters.write_bytes(held["filters"].encode())
            self._thunderbird.run(_RESTORE, account.key, str(self.filters))
            self._stack.callback(self._thunderbird.run, 'MailServices.tags.deleteKey("audited");')
        self._thunderbird.pair(self._root / "state")
        self._keep_key(thunderbird_accounts, account.directory)
        self.stand_ins = {str(profile): str(PROFILE)}
        self.config = self.store.config

    def _change(self, tools):
        super()._change(tools)
        rule = {"name": "Bills", "query": "subject:bill", "move_to": "archive"}
        self._note("filter", tools.manage_rule(action="create", **rule))

    def _held(self):
        self.store.contents()  # by then Thunderbird has told the server everything
        filters = self.filters.read_bytes().decode()
        return {"imap": saving.read_imap(self.store.mailbox), "filters": filters}


class DavChanges(_Program):
    name = "dav"

    def __init__(self, release, root, radicale):
        super().__init__(release, root)
        self.user = radicale.new_user()

    def _set_up(self, held):
        user = self.user
        user.make("events")
        user.make("cards", book=True)
        for path, text in (held or {}).items():
            user.request("PUT", path, text)
        # The journal names a server by a hash of its URL, which holds the port.
        server = hashlib.sha256(f"{user.server.url}/".encode()).hexdigest()[:16]
        self.stand_ins = {server: "hash-of-the-url", user.name: "name-of-the-user"}
        self.config = "allow_contact_changes = true\nreview_calendar_changes = false\n"
        self.config += user.section("calendars") + user.section("address_books")

    def _change(self, tools):
        event = tools.manage_event(action="create", title="Dentist", start="2040-03-01T09:00Z")
        self._note("event", event)
        self._note("place", tools.manage_event(action="update", id=event["id"], location="Town"))
        card = self._note("card", tools.manage_contact(action="create", name="Bo Lindqvist"))
        self._note(
            "firm", tools.manage_contact(action="update", id=card["id"], organization="Acme")
        )
        gone = self._note("other card", tools.manage_contact(action="create", name="Cy Gone"))
        self._note("deletion", tools.manage_contact(action="delete", id=gone["id"]))
        waiting = tools.manage_event(action="create", title="Tea", start="2040-03-02", review=True)
        self._note("review", waiting)

    def _held(self):
        files = sorted(self.user.folder.glob("*/[!.]*"))
        return {f"{file.parent.name}/{file.name}": file.read_bytes().decode() for file in files}


class SieveChanges(_Program):
    name = "sieve"

    def __init__(self, release, root, pigeonhole):
        super().__init__(release, root)
        self.site = SieveSite(_OneUser(pigeonhole, self._login))
        self.config = self.site.config

    def _set_up(self, held):
        self.site.upload("mine", held or OWN_SCRIPT)

    def _change(self, tools):
        tools.sync_mail()
        rule = {"name": "Bills", "query": "subject:bill", "move_to": "archive"}
        self._note("rule", tools.manage_rule(action="create", **rule))
        self._note("edit", tools.manage_rule(action="update", name="Bills", flagged=True))
        self._note("away", tools.manage_rule(action="away", reply_text="I am away."))

    def _held(self):
        scripts, active = self.site.scripts()
        return scripts[active]


def save_all(scratch, release):
    with Dovecot() as dovecot:
        MbsyncChanges(release, scratch / "mbsync", dovecot).save()
        with Thunderbird(dovecot.new_user()) as thunderbird:
            ThunderbirdChanges(release, scratch / "thunderbird", dovecot, thunderbird).save()
    with Radicale() as radicale:
        DavChanges(release, scratch / "dav", radicale).save()
    with Pigeonhole(separator=".", prefix="INBOX.") as pigeonhole:
        SieveChanges(release, scratch / "sieve", pigeonhole).save()
