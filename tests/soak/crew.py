"""The four postroom processes, and what they have told."""

import json
import math
import os
import resource
import signal
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from tests.soak.answers import Answer, Briefing, Change, Question
from tests.soak.worker import Worker
from tests.support.forked import Forked

SIZE = 4
_SCRIPT = "from tests.soak.worker import work; work()"


class Crew:
    def __init__(self, folder, seed, timeline):
        self.calls = 0  # begun
        self.finished = Counter()  # by action
        self.changed = []  # each operation that a tool reported, how much it changed, and when
        self.answers = []
        self.briefings = []
        self.marks = defaultdict(list)  # by subject, each a `Change` to "open" or "marked"
        self.approved = set()
        self.crashes = []
        self._doing = {}  # by pid
        self._processes = {}  # by seat
        self._asleep = set()  # seats
        self._timeline = timeline
        self._seed, self._births = seed, 0
        self._guard = threading.Lock()
        self._heard = threading.Event()
        self._path = folder / "events"  # a pipe, which a full disk does not stop
        os.mkfifo(self._path)
        self._pipe = os.open(self._path, os.O_RDWR)
        threading.Thread(target=self._listen, daemon=True).start()

    def fill(self):
        """Start a process in each empty seat. Two of them sync in the background too."""
        with self._guard:
            for seat in set(range(SIZE)) - self._processes.keys():
                self._births += 1
                name = f"{self._seed}.{self._births}"
                self._processes[seat] = Forked(self._path, name, seat, script=_SCRIPT)

    def stand_in(self, tools):
        """A worker in this process, which no fault strikes."""
        self._births += 1
        return Worker(tools, self._pipe, f"{self._seed}.{self._births}", seat=0)

    def kill(self, seats=range(SIZE), doing=None):
        """Gives how many were killed. Those that are asleep are spared."""
        with self._guard:
            chosen = [
                self._processes.pop(seat)
                for seat, process in list(self._processes.items())
                if seat in set(seats) - self._asleep
                and (doing is None or self._doing.get(process.pid) in doing)
            ]
            for process in chosen:
                self._timeline.note(process.pid, "killed")
                process.kill()
            for process in chosen:
                if (status := process.wait()) != -9:
                    self.crashes.append(f"a process ended by itself, with status {status}")
        return len(chosen)

    def suspend(self, seats):
        """Gives the local ports of their connections."""
        with self._guard:
            self._asleep.update(seats)
            return {port for pid in self._signal(seats, signal.SIGSTOP) for port in _ports(pid)}

    def resume(self, seats):
        with self._guard:
            self._asleep.difference_update(seats)
            self._signal(seats, signal.SIGCONT)

    def _signal(self, seats, number):
        pids = [process.pid for seat, process in self._processes.items() if seat in seats]
        for pid in pids:
            self._timeline.note(pid, number.name)
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    def limit_files(self, size=resource.RLIM_INFINITY):
        """No process can write past this offset in any file."""
        with self._guard:
            for process in self._processes.values():
                with suppress(ProcessLookupError):
                    limits = (size, resource.RLIM_INFINITY)
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)

    def stop(self):
        """Kill them all, and hear their last words."""
        self._asleep.clear()
        self.kill()
        self._heard.clear()
        os.write(self._pipe, b'[0, "heard"]\n')
        assert self._heard.wait(60)

    def close(self):
        self.stop()
        os.write(self._pipe, b'[0, "close"]\n')

    def _listen(self):
        with open(self._pipe, "rb") as pipe:
            for line in pipe:
                pid, kind, *details = json.loads(line)
                self._timeline.note(pid, kind, *details)
                if kind == "begin":
                    self._doing[pid] = details[0]
                    self.calls += 1
                elif kind == "end":
                    self.finished[details[0]] += 1
                elif kind == "changed":
                    self.changed.append(tuple(details))
                elif kind == "answer":
                    self.answers.append(Answer(Question(*details[0]), *details[1:]))
                elif kind == "briefing":
                    self.briefings.append(Briefing(*details))
                elif kind == "marking":
                    subject, state, began = details
                    self.marks[subject].append(Change(began, math.inf, state))
                elif kind == "marked":
                    marks = self.marks[details[0]]
                    marks[-1] = marks[-1]._replace(ended=details[1])
                elif kind == "approving":
                    self.approved.add(details[0])
                elif kind == "crash":
                    self.crashes.append(details[0])
                elif kind == "heard":
                    self._heard.set()
                elif kind == "close":
                    return


def _ports(pid):
    files = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                files.add(os.readlink(descriptor))
    sockets = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    return [int(each[1][-4:], 16) for each in sockets if f"socket:[{each[9]}]" in files]
