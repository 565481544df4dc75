"""Four postroom processes and another client on one account, while things go wrong."""

import os
import pickle
import random
import shutil
import socket
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.soak.crew import Crew
from tests.soak.errands import CAP
from tests.soak.evidence import OWN_EVENT, OWN_RULE, gather
from tests.soak.faults import TIMEOUT, Faults
from tests.soak.link import Link
from tests.soak.other_client import OtherClient
from tests.soak.timeline import Timeline
from tests.soak.worker import scaled_down
from tests.support.calendars import calendar, event
from tests.support.pigeonhole import Pigeonhole
from tests.support.room import opened, write_config
from tests.support.sieve_site import SieveSite
from tests.support.smtp import SmtpServer

_MOST_CALLS_IN_A_PAUSE = 6
_LONGEST_PAUSE = 1.0
_SETTINGS = f"""file_sent = "always"
max_sends_per_hour = 100000
max_changes_per_day = 100000
max_changes_per_call = {CAP}
"""


class Soak:
    """The seed fixes each party's choices. How they interleave is up to the machine."""

    def __init__(self, stack, seed):
        home = self._home = Path(os.environ["POSTROOM_HOME"])
        home.mkdir(exist_ok=True)
        self._chance = random.Random(seed)
        self._is_paused = True
        timeline = stack.enter_context(closing(Timeline(home / "timeline")))
        server = Pigeonhole(tls=False)
        for port in (server.port, server.sieve_port, server.lmtp_port):
            stack.enter_context(_reserving(port))
        self.site = SieveSite(stack.enter_context(server))
        self.site.upload("own", OWN_RULE)
        self.calendar = home / "home.ics"
        own_event = event(f"SUMMARY:{OWN_EVENT}", "DTSTART:20400101T100000Z")
        self.calendar.write_bytes(calendar(own_event).encode())
        self._mailbox = self.site.mailbox
        self.link = stack.enter_context(Link(self._mailbox.server.port, timeline))
        self._smtp = stack.enter_context(SmtpServer("none"))
        self.other = OtherClient(self._mailbox, seed, timeline)
        self.crew = stack.enter_context(closing(Crew(home, seed, timeline)))
        self.faults = Faults(
            seed, self.crew, self.other, self.link, self._smtp, home / "cache", timeline
        )

    def work(self):
        """Let everyone get on for a few calls, so that a slow machine does not try less."""
        if self._is_paused:
            self._configure(TIMEOUT)
        self._is_paused = False
        self.crew.fill()
        self.other.act()
        goal = self.crew.calls + self._chance.randint(0, _MOST_CALLS_IN_A_PAUSE)
        deadline = time.monotonic() + _LONGEST_PAUSE
        while self.crew.calls < goal and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(self._chance.uniform(0, 0.05))

    def evidence(self):
        with self.calm() as worker:
            return gather(self, worker)

    @contextmanager
    def calm(self):
        """Kills every process, and gives a worker in this one. `work` starts them again."""
        self.crew.stop()
        self.faults.disarm()
        self.link.wait_until_unused()
        self._is_paused = True
        self._configure(timeout=60)
        with scaled_down(), opened() as tools:
            yield self.crew.stand_in(tools)

    def keep(self, seen):
        """Put the server's side beside postroom's own files and the timeline."""
        with self.other.away():
            self._mailbox.server.stop()
        shutil.copytree(self._mailbox.maildir, self._home / "Maildir")
        (self._home / "dovecot.log").write_text(self._mailbox.server.log())
        (self._home / "evidence.pickle").write_bytes(pickle.dumps(seen))

    def _configure(self, timeout):
        account = self._mailbox.account_toml(port=self.link.port)
        account = account.replace("imap = { ", f"imap = {{ timeout = {timeout}, ")
        account += self._smtp.toml() + self.site.server.sieve_toml() + _SETTINGS
        write_config(f"{account}[calendars.home]\npath = '{self.calendar}'\n")


@contextmanager
def _reserving(port):
    """While Dovecot restarts, the system could give its port to another program."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        yield


@contextmanager
def soaking(seed):
    with ExitStack() as stack:
        yield Soak(stack, seed)
