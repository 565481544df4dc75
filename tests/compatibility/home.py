"""An owner's files and mail as one release left them: saved in `releases/`, and brought back.

The owner has an IMAP account, a Maildir and a calendar file. Nothing saved names the machine that
wrote it: the state file holds STAND_IN for POSTROOM_HOME, and ports come from variables.
"""

import json
import os
import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from postroom.features.outbox import open_outbox
from postroom.sources import paths
from tests.compatibility import saving
from tests.support.dovecot import Dovecot
from tests.support.room import opened
from tests.support.smtp import SmtpServer
from tests.support.stores import ImapStore

RELEASES = Path(__file__).with_name("releases")
# The releases that also saved what 1.1.0 was the first to store.
SINCE_1_1 = sorted(path for path in RELEASES.glob("*") if path.name != "1.0.0")
STAND_IN = "/home/ada/postroom"
PROFILE = Path("/home/ada/.thunderbird/default")
_KEPT = (
    *("config.toml", "calendar.ics", "state/http-token", "state/passwords/*"),
    *("state/oauth/" + "?" * 24, "state/thunderbird/pairing-*", "state/mail-paths.json"),
)
_DATABASES = ("state/state.sqlite", "cache/**/downloads.sqlite")


class Home:
    def __init__(self, root, imap, smtp):
        self.root, self.imap, self.smtp = root, imap, smtp
        self.notes = {}  # operations' ids by what they did, and whatever else a test must know

    def save(self, release):
        _relocate(self.root, str(self.root), STAND_IN)
        for pattern in (*_KEPT, *_DATABASES):
            for file in self.root.glob(pattern):
                copy = release / "home" / file.relative_to(self.root)
                if pattern in _DATABASES:
                    saving.save_database(file, copy)
                else:
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy)
        saved = {
            "time": int(time.time()),
            "notes": self.notes,
            "maildir": saving.read_tree(self.root, "Maildir"),
            "imap": saving.read_imap(self.imap.mailbox),
        }
        saving.save_json(saved, release / "mail.json")

    def restore(self, release):
        """Returns when it was saved."""
        saving.restore_files(release / "home", self.root)
        _relocate(self.root, STAND_IN, str(self.root))
        saved = json.loads((release / "mail.json").read_bytes())
        self.notes = saved["notes"]
        saving.write_tree(self.root, saved["maildir"])
        saving.write_imap(self.imap.mailbox, saved["imap"])
        return saved["time"]


@contextmanager
def empty_home(root):
    root = root.resolve()
    key_of = paths._key
    with Dovecot() as dovecot, SmtpServer("none") as smtp:
        variables = {
            "POSTROOM_HOME": str(root),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
            "IMAP_PORT": str(dovecot.port),
            "SMTP_PORT": str(smtp.port),
        }
        with (
            mock.patch.dict(os.environ, variables),
            # Ids hash a Maildir's path, so it has to seem to lie where it always did.
            mock.patch.object(paths, "_key", lambda p: key_of(STAND_IN / p.relative_to(root))),
        ):
            yield Home(root, ImapStore(dovecot), smtp)


@contextmanager
def restored(release, root):
    """The home and this version's tools, with the clock set back to soon after the saving."""
    with empty_home(root) as home:
        saved_at = home.restore(release)
        with clock_moved(saved_at + 60 - time.time()), opened() as tools:
            yield home, tools


def approve(tools, operation):
    outbox = open_outbox(tools.room)
    return outbox.approve(operation, outbox.get(operation).digest).state


def clock_moved(seconds):
    now = time.time
    return mock.patch("time.time", lambda: now() + seconds)


def _relocate(root, old, new):
    """A calendar file's key holds its path. A Maildir's is the stand-in already."""
    calendar = (f"{old}/calendar.ics", f"{new}/calendar.ics")
    saving.replace_in_database(root / "state/state.sqlite", [calendar])
    for file in root.glob("state/mail-paths.json"):
        file.write_text(file.read_text().replace(f'"{old}/', f'"{new}/'))
