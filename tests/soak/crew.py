"""The four postroom processes, and what they have told."""

import json
import os
import resource
import threading
from collections import Counter
from contextlib import suppress

from tests.support.forked import Forked

SIZE = 4
_SCRIPT = "from tests.soak.worker import work; work()"


class Crew:
    def __init__(self, folder, seed):
        self.finished = Counter()  # by action
        self.changed = []  # each operation that a tool reported, and how much it changed
        self.approved = set()
        self.crashes = []
        self._doing = {}  # by pid
        self._processes = {}  # by seat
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
                self._processes[seat] = Forked(self._path, name, seat < 2, script=_SCRIPT)

    def kill(self, seats=range(SIZE), doing=None):
        """Gives how many were killed."""
        with self._guard:
            chosen = [
                self._processes.pop(seat)
                for seat, process in list(self._processes.items())
                if seat in seats and (doing is None or self._doing.get(process.pid) in doing)
            ]
            for process in chosen:
                process.kill()
            for process in chosen:
                if (status := process.wait()) != -9:
                    self.crashes.append(f"a process ended by itself, with status {status}")
        return len(chosen)

    def limit_files(self, size=resource.RLIM_INFINITY):
        """No process can write past this offset in any file."""
        with self._guard:
            for process in self._processes.values():
                with suppress(ProcessLookupError):
                    limits = (size, resource.RLIM_INFINITY)
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)

    def stop(self):
        """Kill them all, and hear their last words."""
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
                if kind == "begin":
                    self._doing[pid] = details[0]
                elif kind == "end":
                    self.finished[details[0]] += 1
                elif kind == "changed":
                    self.changed.append(tuple(details))
                elif kind == "approving":
                    self.approved.add(details[0])
                elif kind == "crash":
                    self.crashes.append(details[0])
                elif kind == "heard":
                    self._heard.set()
                elif kind == "close":
                    return
