"""The programs compared. Each has its default settings and keeps its index in `home`."""

import json
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from benchmarks.caching import cached
from benchmarks.measuring import POSTROOM, Command, Cost, measure, run

PAGE = 25


class Indexer(ABC):
    def __init__(self, maildir: Path, home: Path) -> None:
        self.maildir = maildir
        self.home = home

    @classmethod
    def kept(cls, maildir: Path) -> Self:
        """With an index that is built once and kept between runs."""
        name = f"{cls.__name__.lower()}-of-{maildir.name}"
        return cls(maildir, cached(name, lambda home: cls(maildir, home).index_afresh()))

    def clear(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(parents=True)
        self._prepare()

    def index_afresh(self) -> Cost:
        self.clear()
        return self.index()

    def _prepare(self) -> None:  # noqa: B027
        """What the program needs in an empty `home`. Not timed."""

    @abstractmethod
    def index(self) -> Cost:
        """Bring the index up to date."""

    @abstractmethod
    def count(self, word: str = "") -> int:
        """How many messages hold the word, or how many there are."""

    @abstractmethod
    def search(self, word: str) -> Cost:
        """Print the newest page of matches, from a new process."""


class Postroom(Indexer):
    def command(self, *arguments: str) -> Command:
        return [*POSTROOM, "--mail", self.maildir, *arguments]

    def environment(self) -> dict[str, str]:
        return {"POSTROOM_HOME": str(self.home)}

    def index(self) -> Cost:
        return measure(self.command("sync"), self.environment())

    def count(self, word: str = "") -> int:
        printed = run(self.command("count", "--json", word), self.environment())
        return int(json.loads(printed)["total"])

    def search(self, word: str) -> Cost:
        return measure(self.command("search", f"--limit={PAGE}", word), self.environment())


class Notmuch(Indexer):
    """Words are quoted, which turns stemming off."""

    def _command(self, *arguments: str) -> Command:
        return ["notmuch", f"--config={self.home / 'config'}", *arguments]

    def _prepare(self) -> None:
        settings = f"[database]\npath={self.home}\nmail_root={self.maildir}\n"
        (self.home / "config").write_text(settings)

    def index(self) -> Cost:
        return measure(self._command("new", "--quiet"))

    def count(self, word: str = "") -> int:
        # Files, since notmuch merges mails that share a Message-ID.
        return int(run(self._command("count", "--output=files", f'"{word}"' if word else "*")))

    def search(self, word: str) -> Cost:
        return measure(self._command("search", "--format=json", f"--limit={PAGE}", f'"{word}"'))


class Mu(Indexer):
    def _command(self, name: str, *arguments: str) -> Command:
        return ["mu", name, f"--muhome={self.home}", *arguments]

    def _prepare(self) -> None:
        run(self._command("init", f"--maildir={self.maildir}"))

    def index(self) -> Cost:
        return measure(self._command("index", "--quiet"))

    def count(self, word: str = "") -> int:
        return len(run(self._command("find", "--fields=l", word)).splitlines())

    def search(self, word: str) -> Cost:
        newest = ("--sortfield=date", "--reverse", f"--maxnum={PAGE}")
        return measure(self._command("find", *newest, word))
