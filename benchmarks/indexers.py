"""The programs compared. Each has its default settings and keeps its index in `home`."""

import json
from abc import ABC, abstractmethod
from pathlib import Path

from benchmarks.measuring import POSTROOM, Cost, measure, run


class Indexer(ABC):
    name: str

    def __init__(self, maildir: Path, home: Path) -> None:
        self.maildir = maildir
        self.home = home

    @abstractmethod
    def index(self) -> Cost:
        """Build the index in an empty `home`."""

    @abstractmethod
    def count(self, word: str = "") -> int:
        """How many messages hold the word, or how many there are."""


class Postroom(Indexer):
    name = "postroom sync"

    def index(self) -> Cost:
        return measure([*POSTROOM, "--mail", self.maildir, "sync"], self._environment())

    def count(self, word: str = "") -> int:
        command = [*POSTROOM, "--mail", str(self.maildir), "count", "--json", word]
        return int(json.loads(run(command, self._environment()))["total"])

    def _environment(self) -> dict[str, str]:
        return {"POSTROOM_HOME": str(self.home)}


class Notmuch(Indexer):
    name = "notmuch new"

    def index(self) -> Cost:
        settings = f"[database]\npath={self.home}\nmail_root={self.maildir}\n"
        (self.home / "config").write_text(settings)
        return measure(["notmuch", f"--config={self.home / 'config'}", "new", "--quiet"])

    def count(self, word: str = "") -> int:
        # Quotes turn stemming off. Files, since notmuch merges mails that share a Message-ID.
        query = f'"{word}"' if word else "*"
        config = f"--config={self.home / 'config'}"
        return int(run(["notmuch", config, "count", "--output=files", query]))


class Mu(Indexer):
    name = "mu index"

    def index(self) -> Cost:
        run(["mu", "init", f"--muhome={self.home}", f"--maildir={self.maildir}"])
        return measure(["mu", "index", f"--muhome={self.home}", "--quiet"])

    def count(self, word: str = "") -> int:
        return len(run(["mu", "find", f"--muhome={self.home}", "--fields=l", word]).splitlines())
