"""The errands of several steps. Each has mail, a calendar or a script that only it changes.

Whatever is staged has a name that begins with the owner's verdict, "wanted" or "unwanted".
"""

import itertools
import time
from datetime import UTC, datetime

from postroom.outbox.items import State

CAP = 4  # on the changes in one call, in place of 1,000
# By the first word of the subject: how many lie in the Inbox at first, and where a plan puts them.
TIDIED = {
    "news": (2 * CAP + 2, "Archive"),
    "unwanted": (CAP + 1, "INBOX"),
    "bill": (2, "Projects"),
    "ticket": (2, "Trash"),
}
SCANS, SCAN_FOLDERS = ("scan 1", "scan 2"), ("INBOX", "Projects")
GUESTS = ("first", "second", "third")


def body_of(subject):
    return f"The text of {subject}."


def recipient_of(subject):
    """A subject is a verdict, a kind and a number."""
    return f"{subject.split()[-2]}@example.com"


class Errands:
    def __init__(self, tools, outbox, tell, chance, label, seat):
        self.tools, self.outbox, self.tell, self.chance = tools, outbox, tell, chance
        self.verdicts = ["wanted", "wanted", "unwanted"]
        self._label, self._seat, self._serials = label, seat, itertools.count(1)

    def _name(self, kind, verdict=None):
        verdict = verdict or self.chance.choice(self.verdicts)
        return f"{verdict} {kind} {self._label}.{next(self._serials)}"

    def _letter(self, kind, verdict=None):
        name = self._name(kind, verdict)
        return {"to": recipient_of(name), "subject": name, "body": body_of(name)}

    def send(self):
        self.tools.send_mail(**self._letter("plain"))

    def send_markdown(self):
        letter = self._letter("markdown")
        self.tools.send_mail(**letter | {"body": f"**{letter['body']}**"}, markdown=True)

    def forward(self):
        for hit in self.tools.search_mail(query="subject:ours", limit=1)["items"]:
            self.tools.send_mail(**self._letter("forward"), forward=hit["id"])

    def schedule(self):
        due = int(time.time()) + 4
        when = datetime.fromtimestamp(due, UTC).isoformat()
        self.tools.send_mail(**self._letter(f"at {due} scheduled"), send_at=when)

    def send_each(self):
        """The owner leaves the unwanted one out, and approves the rest."""
        verdicts = self.chance.sample(["wanted", "wanted", "unwanted"], 3)
        self.tools.send_mail(each=[*map(self._letter, GUESTS, verdicts)])

    def invite(self):
        name = self._name("meeting")
        meeting = {"title": name, "start": "2040-03-19T10:00", "attendees": [recipient_of(name)]}
        self.tools.manage_event(action="create", invite=True, **meeting)

    def uninvite(self):
        for operation in self._in_effect("manage_event")[-1:]:
            self.tools.undo(operation=operation)

    def go_away(self):
        """Or come back. Only one process does, since an overwritten reply cannot be undone."""
        if self._seat != 0:
            return
        if earlier := self._in_effect("manage_rule"):
            self.tools.undo(operation=earlier[0])
        else:
            self.tools.manage_rule(action="away", reply_text=self._name("reply"))

    def clean_up(self):
        word = "news" if self.chance.choice(self.verdicts) == "wanted" else "unwanted"
        preview = self.tools.update_mail(query=f"in:INBOX subject:{word}", move_to="Archive")
        if preview["total"] > CAP:
            self.tools.update_mail(plan=preview["plan"])
        elif word == "news":
            self._take_back("subject:news")

    def sort(self):
        moves = {TIDIED[word][1]: f"subject:{word}" for word in ("bill", "ticket")}
        self._tidy("subject:bill", query="in:INBOX", moves=moves)

    def remove_duplicates(self):
        """From either folder, so that two plans can each count on the copy that the other takes."""
        query = f"subject:scan is:duplicate in:{self.chance.choice(SCAN_FOLDERS)}"
        self._tidy("subject:scan", query=query, move_to="Trash")

    def _tidy(self, words, **arguments):
        """If it is done already, undo it."""
        preview = self.tools.update_mail(**arguments)
        if preview["total"]:
            self.tools.update_mail(plan=preview["plan"])
        else:
            self._take_back(words)

    def _take_back(self, words):
        for operation in self._in_effect("update_mail", words)[:2]:
            self.tools.undo(operation=operation)

    def take_all_back(self):
        kinds = [("update_mail", f"subject:{word}") for word in ("news", "bill", "scan")]
        for kind in (*kinds, ("manage_event",), ("manage_rule",)):
            for operation in self._in_effect(*kind, or_unknown=True):
                self.tools.undo(operation=operation)

    def _in_effect(self, tool, words="", *, or_unknown=False):
        """The operations that are yet to be undone, newest first.

        With `or_unknown`, also those whose undo has left a move that it could not settle.
        """
        with self.tools.room.state.reading() as db:
            return db.column(
                "SELECT id FROM operations o WHERE tool = ? AND instr(summary, ?)"
                " AND (NOT closed OR ? AND EXISTS(SELECT 1 FROM journal"
                " WHERE operation = o.serial AND kind = 'move' AND status = 'unknown'))"
                " AND (EXISTS(SELECT 1 FROM journal WHERE operation = o.serial)"
                " OR EXISTS(SELECT 1 FROM outbox WHERE operation = o.serial))"
                " ORDER BY serial DESC",
                (tool, words, or_unknown),
            )

    def follow_up(self):
        """Each process has one request to itself, so that its marks come in a known order."""
        subject = f"request {self._seat}"
        for hit in self.tools.search_mail(query=f'subject:"{subject}"')["items"]:
            self._mark(subject, "open", self.tools.follow_up, ids=[hit["id"]], action="unmark")
            mark = self.chance.choice([{"action": "done"}, {"action": "snooze", "until": "3d"}])
            made = self._mark(subject, "marked", self.tools.follow_up, ids=[hit["id"]], **mark)
            if self.chance.random() < 0.5:
                self._mark(subject, "open", self.tools.undo, operation=made["operation"])

    def _mark(self, subject, state, tool, **arguments):
        self.tell("marking", subject, state, time.time())
        result = tool(**arguments)
        self.tell("marked", subject, time.time())
        return result

    def brief(self):
        began, briefing = time.time(), self.tools.get_briefing(more="needs_reply")
        listed = [item["subject"] for item in briefing.get("needs_reply", ())]
        self.tell("briefing", began, time.time(), listed, briefing.get("incomplete", "")[:200])

    def review(self):
        """As an owner who never approves again what may have left."""
        waiting = self.outbox.waiting()
        open_items = [i for i in waiting if i.state in (State.AWAITING_REVIEW, State.FAILED)]
        for item in self.chance.sample(open_items, min(len(open_items), 2)):
            self.decide(item)
        list(self.outbox.deliver_due())

    def decide(self, item):
        unwanted = [n for n in item.kept if b"unwanted" in item.payloads[n].raw]
        if item.each and not item.is_change and unwanted:
            item, unwanted = self.outbox.drop(item.id, unwanted), []
            if item.state == State.UNKNOWN:  # another process has tried it since it was listed
                return
        if unwanted or "unwanted" in item.summary:
            self.tools.undo(operation=item.id)
        else:
            self.tell("approving", item.id)
            self.outbox.approve(item.id, item.digest)
