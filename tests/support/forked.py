"""A postroom process that is there to be killed, without the wait for Python to start."""

import gc
import multiprocessing
import os
import pkgutil
import sys
import threading
from functools import cache
from pathlib import Path

import postroom

_PLAIN = "import sys; from postroom.cli.main import main; sys.exit(main())"
_PRELOADED = (
    "app catalog changes cli config features features/accounts features/briefing features/calendar"
    " features/compose features/follow_ups features/organise features/reading features/rules"
    " features/search features/undo formats/compose formats/mime formats/mime/quotes outbox query"
    " sources/imap sources/local sources/maildir sources/sieve sources/smtp sources/vdir state sync"
    " tools"
)


class Forked:
    """Like `python -c script arguments`, with standard output discarded."""

    def __init__(self, *arguments, script=_PLAIN):
        self._process = _context().Process(target=_run, args=(script, arguments, dict(os.environ)))
        self._process.start()
        self.pid = self._process.pid
        self._status_lock = threading.Lock()

    def kill(self):
        self._process.kill()

    def wait(self, seconds=120):
        """The exit status, or minus the signal."""
        with self._status_lock:  # the status can be read only once
            self._process.join(seconds)
        if self._process.exitcode is None:
            self.kill()
            raise TimeoutError("postroom did not end")
        return self._process.exitcode


@cache
def _context():
    # Not a fork of the test itself, which has threads and open databases.
    context = multiprocessing.get_context("forkserver")
    modules = [
        f"postroom.{package.replace('/', '.')}.{module.name}"
        for package in _PRELOADED.split()
        for module in pkgutil.iter_modules([str(Path(postroom.__path__[0], package))])
    ]
    context.set_forkserver_preload(["pytest", "imapclient", *modules])
    return context


def _run(script, arguments, environment):
    gc.freeze()  # or each collection would copy all the preloaded modules
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.argv = ["-c", *map(str, arguments)]
    exec(script, {"__name__": "__main__"})
