"""The owner's other mail program, which talks to Dovecot directly."""

import email
import random
from collections import namedtuple

from tests.soak.worker import FOLDERS
from tests.support.mail import mail

Copy = namedtuple("Copy", "folder uid subject unread flagged body")


class OtherClient:
    """It moves and deletes only "theirs", so the journal alone must explain where "ours" lie."""

    def __init__(self, mailbox, seed):
        self.mailbox = mailbox
        self.first_folder = {}  # by subject, of all mail that should exist
        self._chance = random.Random(f"other {seed}")
        self._serial = 0
        with mailbox.client() as client:
            client.create_folder("Projects")
            for _ in range(24):
                self._deliver(client)

    def act(self):
        with self.mailbox.client() as client:
            if self._chance.random() < 0.4:
                self._deliver(client)
                return
            folder, to = self._chance.sample(FOLDERS, 2)
            client.select_folder(folder)
            action = self._chance.choice(["answer", "flag", "move", "move", "delete"])
            uids = client.search(["SUBJECT", "ours" if action == "answer" else "theirs"])
            if not uids:
                return
            uid = self._chance.choice(uids[-10:])
            if action in ("answer", "flag"):
                client.add_flags([uid], ["\\Answered" if action == "answer" else "\\Flagged"])
            elif action == "move":
                client.move([uid], to)
            else:
                subject = client.fetch([uid], ["ENVELOPE"])[uid][b"ENVELOPE"].subject.decode()
                client.delete_messages([uid])
                client.uid_expunge([uid])
                del self.first_folder[subject]

    def _deliver(self, client):
        self._serial += 1
        subject = f"{self._chance.choice(['ours', 'ours', 'theirs'])} {self._serial}"
        folder = self._chance.choice(FOLDERS[:3])
        client.append(folder, mail(subject, body_of(subject)))
        self.first_folder[subject] = folder

    def copies(self):
        found = []
        with self.mailbox.client() as client:
            for _, _, folder in client.list_folders():
                client.select_folder(folder, readonly=True)
                for uid, data in client.fetch(client.search(), ["FLAGS", "BODY.PEEK[]"]).items():
                    message, flags = email.message_from_bytes(data[b"BODY[]"]), data[b"FLAGS"]
                    marks = b"\\Seen" not in flags, b"\\Flagged" in flags
                    body = str(message.get_payload()).strip()
                    found.append(Copy(folder, uid, message["Subject"], *marks, body))
        return found


def body_of(subject):
    return f"The text of {subject}."
