"""One of the postroom processes: it does one thing after another until it is killed."""

import json
import logging
import os
import random
import re
import signal
import sys
import threading
import time
import traceback
from contextlib import contextmanager

import pytest

from postroom.features.outbox import open_outbox
from postroom.model.errors import PostroomError
from tests.soak.answers import Question
from tests.soak.errands import CAP, Errands
from tests.support.room import Refused, opened

FOLDERS = ("INBOX", "Archive", "Projects", "Trash")
PAGE = 40
_SCALED_DOWN = {
    # Well beyond the longest suspension and lateness together. A minute holds a hundred faults
    # here, and each change would first look at all that they left in doubt.
    "changes.journal.AFTERMATH_SECONDS": 20,
    "changes.caps._owners_cap": lambda *_: None,  # so that the settings' caps count as defaults
    "features.undo.undo.MOST_IN_A_CALL": CAP,
    "features.undo.undo._PENDING_SECONDS": 1,
    "outbox.plan_delivery._PART_STEPS": 3,
    "outbox.plan_delivery._RETRY_SECONDS": 1,
    "outbox.delivery._RETRY_SECONDS": 1,
}
_WEIGHTS = {
    "sync": 2,
    "search": 2,
    "question": 6,
    "move": 5,
    "mark": 3,
    "undo": 4,
    "review": 8,
    "send": 0.5,
    "send_markdown": 0.5,
    "forward": 0.5,
    "schedule": 0.5,
    "send_each": 1,
    "invite": 1,
    "uninvite": 1,
    "go_away": 3,
    "clean_up": 3,
    "sort": 2,
    "remove_duplicates": 4,
    "follow_up": 1,
    "brief": 1.5,
}


class Worker(logging.Handler):
    """Tells the soak what it is about to do, and what it was told, through a pipe."""

    def __init__(self, tools, pipe, name, seat):
        super().__init__(logging.ERROR)
        self.tools, self.pipe = tools, pipe
        self.chance = random.Random(name)
        self.errands = Errands(tools, open_outbox(tools.room), self.tell, self.chance, name, seat)

    def tell(self, *event):
        os.write(self.pipe, json.dumps([os.getpid(), *event]).encode() + b"\n")

    def emit(self, record):
        self.tell("crash", self.format(record)[-3000:])

    def run(self):
        parent = os.getppid()
        while os.getppid() == parent:
            [action] = self.chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            self.tell("begin", action)
            self.attempt(action)
            time.sleep(0.03)

    def ask_on_waking(self):
        """At once, beside the call that the sleep interrupted."""
        while signal.sigwait([signal.SIGCONT]):
            self.attempt("question_after_sleep")

    def attempt(self, action):
        try:
            getattr(self if hasattr(self, action) else self.errands, action)()
            self.tell("end", action)
        except (Refused, PostroomError) as refusal:
            self.tell("refused", refusal.code, str(refusal)[:300])
        except Exception:
            self.tell("crash", traceback.format_exc()[-3000:])

    def sync(self):
        self.tools.sync_mail()

    def search(self):
        if ids := self.some(Question()):
            self.tools.read_mail(ids=ids)

    def question(self):
        whose = self.chance.choice(["", "ours", "theirs", "theirs"])
        folder = self.chance.choice([*FOLDERS, "", "", "", ""])
        answered = whose == "theirs" and self.chance.random() < 0.3
        self.ask(Question(whose, folder, answered), self.chance.choice([PAGE, 0]))

    def question_after_sleep(self):
        self.ask(Question("theirs"), PAGE, is_after_sleep=True)

    def ask(self, question, limit, is_after_sleep=False):
        """A search, or with a limit of 0 a count. Gives the hits."""
        [account] = self.tools.room.chosen(None, "search_mail")
        began, check_seconds = time.time(), account.scheduler._check_seconds
        if limit:
            result = self.tools.search_mail(query=question.query, limit=limit)
        else:
            result = self.tools.count_mail(query=question.query)
        ended, hits = time.time(), result["items"] if limit else []
        self.tell(
            "answer",
            question,
            began,
            ended,
            # One sync can double it, and the next lower it again, within a slow call.
            max(2 * check_seconds, account.scheduler._check_seconds),
            result["total"],
            [(hit["subject"], hit["folders"]) for hit in hits],
            bool(limit) and "next_cursor" not in result,
            result.get("incomplete", "")[:200],
            is_after_sleep,
        )
        return hits

    def some(self, question):
        hits = self.ask(question, 20)
        return [hit["id"] for hit in self.chance.sample(hits, min(len(hits), 3))]

    def move(self):
        origin, to = self.chance.sample(FOLDERS, 2)
        if ids := self.some(Question("ours", origin)):
            self.changed(self.tools.update_mail(ids=ids, from_folder=origin, move_to=to))

    def mark(self):
        change = {self.chance.choice(["read", "flagged"]): self.chance.random() < 0.5}
        if ids := self.some(Question()):
            self.changed(self.tools.update_mail(ids=ids, **change))

    def undo(self):
        listed = self.tools.list_operations(limit=8)["items"]
        if changes := [each for each in listed if _is_by_ids(each)]:
            self.changed(self.tools.undo(operation=self.chance.choice(changes)["operation"]))

    def changed(self, result):
        if result["changed"] and "status" not in result:
            self.tell("changed", result["operation"], result["changed"], time.time())


def _is_by_ids(operation):
    """Whether it is a `move` or `mark`, or undoes one. The errands undo their own."""
    summary = operation["summary"]
    return (
        re.match(r"(undo: |redo: )?(move to|mark (?!as done))", summary)
        and "subject:" not in summary
    )


@contextmanager
def scaled_down():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _SCALED_DOWN.items():
            patch.setattr(f"postroom.{name}", value)
        yield


def work():
    pipe_path, name, seat = sys.argv[1:]
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])  # it is left for `sigwait`
    with scaled_down(), opened() as tools:
        worker = Worker(tools, os.open(pipe_path, os.O_WRONLY), name, int(seat))
        logging.getLogger("postroom").addHandler(worker)
        if int(seat) < 2:
            tools.room.watch()
        threading.Thread(target=worker.ask_on_waking, daemon=True).start()
        worker.run()
