"""Giving tags their letters, in a folder's `dovecot-keywords`."""

import re
import string
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from postroom.model.errors import Unsupported
from postroom.sources.maildir import names
from postroom.sources.maildir.disk import dotlock, replace_file

_ATOM = re.compile(r'(?:(?![(){%*"\\\]])[!-~]){1,50}')  # RFC 3501; the length is Dovecot's


def is_keyword(tag: str) -> bool:
    return bool(_ATOM.fullmatch(tag))


class Keywords:
    """As on IMAP, case does not tell two keywords apart."""

    def __init__(self, maildir: Path) -> None:
        self._maildir = maildir
        self.by_letter = names.read_keywords(maildir)

    def letters_of(self, tags: Iterable[str]) -> set[str]:
        wanted = {tag.lower() for tag in tags}
        return {letter for letter, word in self.by_letter.items() if word.lower() in wanted}

    def define(
        self, tags: Collection[str], in_use: Callable[[], set[str]], *, as_fit: bool = False
    ) -> None:
        """Letters `in_use` are passed over, or the files that bear them would gain a tag."""
        if not self._missing(tags):
            return
        path = self._maildir / names.KEYWORDS_FILE
        # Dovecot guards this file with the lock of its UID list.
        with dotlock(self._maildir / "dovecot-uidlist"), dotlock(path):
            self.by_letter = names.read_keywords(self._maildir)
            missing = self._missing(tags)
            free = sorted(set(string.ascii_lowercase) - self.by_letter.keys() - in_use())
            if len(missing) > len(free) and not as_fit:
                raise Unsupported(
                    f"A Maildir folder keeps 26 tags, and has no room for {missing[len(free)]!r}."
                )
            if added := dict(zip(free, missing, strict=False)):
                old = path.read_bytes() if path.exists() else b""
                lines = "".join(f"{ord(at) - ord('a')} {tag}\n" for at, tag in added.items())
                replace_file(path, (old.rstrip(b"\n") + b"\n" + lines.encode()).lstrip(b"\n"))
                self.by_letter |= added

    def _missing(self, tags: Collection[str]) -> list[str]:
        known = {word.lower() for word in self.by_letter.values()}
        return list({t.lower(): t for t in sorted(tags) if t.lower() not in known}.values())
