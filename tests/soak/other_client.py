"""The owner's other mail program, which talks to Dovecot directly."""

import random
import threading
import time
from collections import defaultdict, namedtuple
from contextlib import contextmanager
from datetime import UTC, datetime
from email import message_from_bytes, policy
from functools import lru_cache

from tests.soak.answers import Change
from tests.soak.crew import SIZE
from tests.soak.errands import SCAN_FOLDERS, SCANS, TIDIED, body_of
from tests.soak.worker import FOLDERS, PAGE
from tests.support.mail import mail

Copy = namedtuple("Copy", "folder uid subject flags body")

REQUESTS = [f"request {seat}" for seat in range(SIZE)]
_MOST_THEIRS = PAGE - 10  # so that a search can list them all
_ACTIONS = {"deliver": 8, "answer": 2, "flag": 2, "move": 5, "delete": 2, "touch_ours": 2}


class OtherClient:
    """It moves and deletes only "theirs", so the journal alone must explain where "ours" lie."""

    def __init__(self, mailbox, seed, timeline):
        self.mailbox = mailbox
        self.first_folder = {}  # by subject, of all mail that should exist
        self.history = defaultdict(list)  # by subject, the changes that it made
        self._chance = random.Random(f"other {seed}")
        self._timeline = timeline
        self._serial = 0
        self._turn = threading.Lock()
        self._client = None
        with self._connected() as client:
            client.create_folder("Projects")
            for _ in range(36):
                self._deliver()
            self._deliver_for_errands()

    def act(self, action=None):
        with self._connected():
            action = action or self._chance.choices(list(_ACTIONS), list(_ACTIONS.values()))[0]
            getattr(self, f"_{action}")()

    def move_out_of(self, folder):
        """Whether there was any mail to move."""
        with self._connected():
            return self._move(folder)

    @contextmanager
    def away(self):
        """So that no restart of Dovecot leaves one of its commands in doubt."""
        with self._turn:
            if self._client:
                self._client.logout()
            self._client = None
            yield

    @contextmanager
    def _connected(self):
        with self._turn:
            self._client = self._client or self.mailbox.client()
            yield self._client

    def _theirs(self, folder=None):
        return [
            subject
            for subject in self.first_folder
            if subject.startswith("theirs") and folder in (None, self.history[subject][-1].folder)
        ]

    @contextmanager
    def _changing(self, subject, **state):
        """Gives its UID, with its folder selected."""
        last = self.history[subject][-1]
        self._client.select_folder(last.folder)
        [uid] = self._client.search(["HEADER", "Message-ID", f"<{_message_id(subject)}>"])
        began = time.time()
        yield uid
        self._record(subject, last._replace(began=began, ended=time.time(), **state))

    def _record(self, subject, change):
        self.history[subject].append(change)
        self._timeline.note("other", subject, change)

    def _deliver(self):
        self._serial += 1
        has_room = len(self._theirs()) < _MOST_THEIRS
        subject = (
            f"{self._chance.choice(['ours', 'theirs' if has_room else 'ours'])} {self._serial}"
        )
        folder = self._chance.choice(FOLDERS[:3])
        raw, began = mail(subject, body_of(subject), message_id=_message_id(subject)), time.time()
        self._client.append(folder, raw)
        self._record(subject, Change(began, time.time(), folder))
        self.first_folder[subject] = folder

    def _deliver_for_errands(self):
        tidied = [f"{word} {n}" for word, (count, _) in TIDIED.items() for n in range(count)]
        for subject in (*tidied, *SCANS):
            raw = mail(subject, body_of(subject), sender="shop@example.net")
            for folder in SCAN_FOLDERS if subject in SCANS else ["INBOX"]:
                self._client.append(folder, raw)
            self.first_folder[subject] = "INBOX"
        for subject in REQUESTS:
            body = f"{body_of(subject)} Could you send me the figures, please?"
            people = {"sender": f"bo.{subject[-1]}@example.net", "to": self.mailbox.user}
            self._client.append("INBOX", mail(subject, body, date=datetime.now(UTC), **people))
            self.first_folder[subject] = "INBOX"

    def _some(self, folder=None):
        theirs = self._theirs(folder)
        return self._chance.sample(theirs, min(1, len(theirs)))

    def _answer(self):
        for subject in self._some():
            answered = not self.history[subject][-1].answered
            store = self._client.add_flags if answered else self._client.remove_flags
            with self._changing(subject, answered=answered) as uid:
                store([uid], ["\\Answered"])

    def _flag(self):
        for subject in self._some():
            with self._changing(subject) as uid:
                self._client.add_flags([uid], ["\\Flagged"])

    def _move(self, folder=None):
        for subject in (chosen := self._some(folder)):
            to = self._chance.choice([f for f in FOLDERS if f != self.history[subject][-1].folder])
            with self._changing(subject, folder=to) as uid:
                self._client.move([uid], to)
        return bool(chosen)

    def _delete(self):
        for subject in self._some():
            with self._changing(subject, exists=False) as uid:
                self._client.delete_messages([uid])
                self._client.uid_expunge([uid])
            del self.first_folder[subject]

    def _touch_ours(self):
        """With a flag that postroom never changes, and no question asks about."""
        self._client.select_folder(self._chance.choice(FOLDERS))
        if uids := self._client.search(["SUBJECT", "ours"]):
            self._client.add_flags([self._chance.choice(uids[-10:])], ["\\Answered"])

    def copies(self):
        found = []
        with self.mailbox.client() as client:
            for _, _, folder in client.list_folders():
                client.select_folder(folder, readonly=True)
                uids = client.search("UNDELETED")  # a cut can leave a moved original flagged
                for uid, data in client.fetch(uids, ["FLAGS", "BODY.PEEK[]"]).items():
                    flags = {flag.decode() for flag in data[b"FLAGS"]} - {"\\Recent"}
                    subject, body, _ = read(data[b"BODY[]"])
                    found.append(Copy(folder, uid, subject, flags, body))
        return found


def _message_id(subject):
    return f"{subject.replace(' ', '.')}@example.com"


@lru_cache(5000)
def read(raw):
    """A mail's subject, text and HTML, by the standard library."""
    message = message_from_bytes(raw, policy=policy.default)
    parts = (message.get_body([kind]) for kind in ("plain", "html"))
    return str(message["Subject"]), *(part.get_content().strip() if part else "" for part in parts)
