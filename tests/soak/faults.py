"""What goes wrong. A fault that waits for its moment is counted only once it has struck."""

import os
import random
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from tests.soak.crew import SIZE
from tests.soak.worker import FOLDERS
from tests.support.proxy import Proxy

TIMEOUT = 1.5
_WRITES = "^(UID MOVE|UID STORE|APPEND)"
_WRITERS = ("move", "mark", "undo", "review")
WEIGHTS = {
    "kill": 12,
    "kill_at_write": 12,
    "kill_in_delivery": 6,
    "cut": 10,
    "cut_at_write": 12,
    "cut_in_answer": 10,
    "cut_in_delivery": 4,
    "stall": 8,
    "full_disk": 8,
    "restart": 2,
    "renumber": 2,
    "damaged_cache": 1,
}


class _HalfClosing(socket.socket):
    def shutdown(self, how):
        super().shutdown(socket.SHUT_WR)


class OrderlyProxy(Proxy):
    """Holds new commands until Dovecot is done with those of connections that have gone.

    postroom allows half a second for that (docs/changes.md), which a loaded machine can exceed.
    """

    def __init__(self, target_port):
        super().__init__(target_port)
        self._leaving = set()
        self.answering = self._hold

    def _hold(self, command):
        while self._leaving:
            time.sleep(0.005)

    def _serve(self, client):
        with suppress(OSError), client, _HalfClosing() as server:
            server.connect(("127.0.0.1", self.target_port))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._pairs.add((client, server))
            down = threading.Thread(target=self._pass_down, args=(server, client), daemon=True)
            down.start()
            with suppress(OSError):
                self._pass_up(client, server)
            self._leaving.add(server)
            try:
                self._pairs.discard((client, server))
                for end in (client, server):
                    with suppress(OSError):
                        end.shutdown(socket.SHUT_RDWR)
                down.join(TIMEOUT * 2)
                while server.recv(65536):
                    pass
            finally:
                self._leaving.discard(server)


class Faults:
    def __init__(self, seed, crew, mailbox, proxy, smtp, cache_dir):
        self.struck = Counter()
        self._chance = random.Random(f"faults {seed}")
        self._crew, self._mailbox, self._proxy, self._smtp = crew, mailbox, proxy, smtp
        self._cache_dir = cache_dir
        self._armed = set()
        self._smtp_kill_at = None
        smtp.on_command = self._in_delivery
        smtp.on_data = lambda _: self._in_delivery("the answer")

    def inject(self, name=None):
        name = name or self._chance.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        if name not in self._armed:
            self._armed.add(name)
            if not getattr(self, name)():
                self._count(name)

    def disarm(self):
        self._proxy.restore()
        self._proxy.cut_after(None)
        self._proxy.forget()
        self._smtp_kill_at, self._smtp.drop_reply = None, False
        self._armed.clear()

    def _count(self, name):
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

    def full_disk(self):
        self._crew.limit_files(self._chance.choice([0, 0, 20_000, 200_000]))
        time.sleep(self._chance.uniform(0.1, 0.4))
        self._crew.limit_files()

    def restart(self):
        self._mailbox.server.stop()
        self._mailbox.server.start()

    def renumber(self):
        folder = self._chance.choice([*FOLDERS, "Sent"])
        path = self._mailbox.maildir / ("" if folder == "INBOX" else f".{folder}")
        self._mailbox.server.stop()
        lists = self._mailbox.maildir.glob("dovecot.list.index*")
        for file in (*path.glob("dovecot-uidlist*"), *path.glob("dovecot.index*"), *lists):
            file.unlink()
        self._mailbox.server.start()

    def damaged_cache(self):
        for path in self._cache_dir.glob("accounts/*/*.sqlite"):
            with suppress(FileNotFoundError), open(path, "r+b") as file:
                file.write(b"\xff" * os.fstat(file.fileno()).st_size)
