"""The names of a Maildir's files, held in little memory: most differ only in their locator."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from postroom.sources.local.files import storable
from postroom.sources.maildir.names import split_name

# What stands before and after the locator, such as ("cur/", ":2,S"). For a name that is not
# UTF-8 the locator is only a spelling, so the first is the whole path and the second None.
Form = tuple[str, str | None]


def _path(locator: str, form: Form) -> str:
    before, after = form
    return before if after is None else f"{before}{locator}{after}"


class Files(Mapping[str, str]):
    """From locator to "cur/name"."""

    def __init__(self) -> None:
        self.forms: dict[str, Form] = {}

    def add_listing(self, maildir: Path, delimiters: str) -> None:
        missing = []
        # Mail moves from new to cur, so this order cannot lose it on the way.
        for part in ("new", "cur"):
            try:
                self._add_part(maildir, part, delimiters)
            except FileNotFoundError as error:
                missing.append(error)
        if len(missing) == 2:
            raise missing[-1]

    def _add_part(self, maildir: Path, part: str, delimiters: str) -> None:
        shared: dict[str, Form] = {}
        with os.scandir(maildir / part) as listing:
            for file in listing:
                name = file.name
                if name.startswith("."):
                    continue
                unique = split_name(name, delimiters)[0]
                if (locator := storable(unique)) != unique:
                    self.forms[locator] = (f"{part}/{name}", None)
                    continue
                info = name[len(unique) :]
                self.forms[locator] = shared.get(info) or shared.setdefault(
                    info, (f"{part}/", info)
                )

    def __getitem__(self, locator: str) -> str:
        return _path(locator, self.forms[locator])

    def __contains__(self, locator: object) -> bool:
        return locator in self.forms

    def __iter__(self) -> Iterator[str]:
        return iter(self.forms)

    def __len__(self) -> int:
        return len(self.forms)


class LastSeen:
    """Where files were at a listing. Keeps only those that are not named like the most."""

    def __init__(self, files: Files) -> None:
        counts = Counter(form for form in files.forms.values() if form[1] is not None)
        self._usual = usual = max(counts, key=counts.__getitem__, default=None)
        # Copies, since a few scattered survivors would keep the memory of the whole listing.
        self._others = {
            at.encode().decode(): form for at, form in files.forms.items() if form != usual
        }

    def path(self, locator: str) -> str | None:
        """For a locator that was not listed, one where no file was."""
        form = self._others.get(locator) or (self._usual if is_plain(locator) else None)
        return _path(locator, form) if form else None


def is_plain(locator: str) -> bool:
    """Whether it can be put in a path without leading elsewhere."""
    return os.path.basename(locator) == locator and bool(locator.strip("."))
