"""What goes wrong. A fault that waits for its moment is counted only once it has struck."""

import os
import random
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

from tests.soak.answers import FRESHNESS
from tests.soak.crew import SIZE
from tests.soak.worker import FOLDERS

TIMEOUT = 1.5
_SLEEP = FRESHNESS + 1
_LONGEST_SUSPENSION = 7  # in which another process takes over its sync
_WRITES = "^(UID MOVE|UID STORE|APPEND)"
_WRITERS = ("move", "mark", "undo", "review", "clean_up", "sort", "remove_duplicates")
WEIGHTS = {
    "kill": 12,
    "kill_at_write": 12,
    "kill_in_delivery": 6,
    "cut": 10,
    "cut_at_write": 12,
    "cut_in_answer": 10,
    "cut_in_delivery": 4,
    "stall": 8,
    "late_write": 8,
    "move_in_sync": 8,
    "sleep": 2.5,
    "suspend": 1.5,
    "full_disk": 8,
    "restart": 2,
    "renumber": 2,
    "damaged_cache": 1,
}


class Faults:
    def __init__(self, seed, crew, other, proxy, smtp, cache_dir, timeline):
        self.struck = Counter()
        self._chance = random.Random(f"faults {seed}")
        self._crew, self._other, self._proxy, self._smtp = crew, other, proxy, smtp
        self._mailbox, self._cache_dir, self._timeline = other.mailbox, cache_dir, timeline
        self.arrivals = []  # each mail that the SMTP server got, and when
        self._waking = None
        self._armed = set()
        self._smtp_kill_at = None
        smtp.on_command = self._in_delivery
        smtp.on_data = self._on_arrival

    def inject(self, name=None):
        name = name or self._chance.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        if name in ("sleep", "suspend") and self._waking and self._waking.is_alive():
            return
        if name not in self._armed:
            self._armed.add(name)
            if not getattr(self, name)():
                self._count(name)

    def disarm(self):
        self._wait_for_waking()
        self._proxy.restore()
        self._proxy.cut_after(None)
        self._proxy.forget()
        self._smtp_kill_at, self._smtp.drop_reply = None, False
        self._armed.clear()

    def _count(self, name):
        self._timeline.note("fault", name)
        self.struck[name] += 1
        self._armed.discard(name)

    def _trap(self, name, matching, call=lambda: None, cut=True):
        def spring():
            call()
            self._count(name)

        arm = self._chance.choice([self._proxy.before, self._proxy.after])
        return arm(self._chance.randint(1, 5), matching, call=spring, cut=cut)

    def kill(self):
        self._crew.kill([self._chance.randrange(SIZE)])

    def kill_at_write(self):
        return self._trap("kill_at_write", _WRITES, lambda: self._crew.kill(doing=_WRITERS))

    def kill_in_delivery(self):
        self._smtp_kill_at = self._chance.choice(["MAIL", "DATA", "the answer", "QUIT"])
        return True

    def cut_in_delivery(self):
        self._smtp.drop_reply = True
        return True

    def _on_arrival(self, received):
        self.arrivals.append((received, time.time()))
        self._in_delivery("the answer")

    def _in_delivery(self, moment):
        if moment == self._smtp_kill_at:
            self._smtp_kill_at = None
            self._crew.kill(doing=["review"])
            self._count("kill_in_delivery")
        elif moment == "the answer" and self._smtp.drop_reply:
            self._smtp.drop_reply = False  # the server has already read it, for this mail
            self._count("cut_in_delivery")

    def cut(self):
        self._proxy.cut()

    def cut_at_write(self):
        return self._trap("cut_at_write", _WRITES)

    def cut_in_answer(self):
        count = self._chance.randrange(1, 300)
        cutting = lambda: self._proxy.cut_after(count)  # noqa: E731
        return self._trap("cut_in_answer", "FETCH", cutting, cut=False)

    def stall(self):
        matching = self._chance.choice(["", "FETCH", _WRITES])
        return self._trap("stall", matching, lambda: time.sleep(TIMEOUT + 0.2))

    def late_write(self):
        seconds, kills = self._chance.uniform(0.3, 3), self._chance.random() < 0.25

        def meanwhile():
            self._count("late_write")
            if kills:
                self._crew.kill(doing=_WRITERS)

        late = partial(self._proxy.be_late, seconds, meanwhile)
        return self._proxy.before(self._chance.randint(1, 3), _WRITES, call=late, cut=False)

    def move_in_sync(self):
        """Out of a folder that a sync is about to look at, perhaps to one that it has passed."""

        def move():
            if self._other.move_out_of(re.search(folders, trap.command)[0]):
                self._count("move_in_sync")
            self._armed.discard("move_in_sync")

        folders = "|".join(FOLDERS)
        looking = f"^(EXAMINE|STATUS) .*({folders})"
        trap = self._proxy.before(self._chance.randint(1, 4), looking, call=move, cut=False)
        return trap

    def sleep(self):
        """The whole machine."""
        self._fall_asleep(range(SIZE), _SLEEP)
        self._wait_for_waking()

    def suspend(self):
        """One process, with whatever locks it holds, while the others and the faults go on."""
        seconds = self._chance.uniform(_SLEEP, _LONGEST_SUSPENSION)
        self._fall_asleep([self._chance.randrange(SIZE)], seconds)

    def _fall_asleep(self, seats, seconds):
        self._proxy.go_dead(self._crew.suspend(seats))
        for action in ("deliver", "move", "answer"):
            self._other.act(action)
        self._waking = threading.Timer(seconds, self._crew.resume, [seats])
        self._waking.start()

    def _wait_for_waking(self):
        if self._waking:
            self._waking.join()

    def full_disk(self):
        self._crew.limit_files(self._chance.choice([0, 0, 20_000, 200_000]))
        time.sleep(self._chance.uniform(0.1, 0.4))
        self._crew.limit_files()

    def restart(self):
        with self._server_down():
            pass

    def renumber(self):
        folder = self._chance.choice([*FOLDERS, "Sent"])
        path = self._mailbox.maildir / ("" if folder == "INBOX" else f".{folder}")
        with self._server_down():
            lists = self._mailbox.maildir.glob("dovecot.list.index*")
            for file in (*path.glob("dovecot-uidlist*"), *path.glob("dovecot.index*"), *lists):
                file.unlink()

    @contextmanager
    def _server_down(self):
        with self._other.away():
            self._mailbox.server.stop()
            # Dovecot waits minutes for a lock whose killed holder has not been reaped yet.
            for lock in self._mailbox.maildir.parent.rglob("*.lock"):
                lock.unlink()
            yield
            self._mailbox.server.start()

    def damaged_cache(self):
        for path in self._cache_dir.glob("accounts/*/*.sqlite"):
            with suppress(FileNotFoundError), open(path, "r+b") as file:
                file.write(b"\xff" * os.fstat(file.fileno()).st_size)
