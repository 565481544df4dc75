"""Dovecot's `subscriptions` file. Without one, every folder counts as subscribed."""

from collections.abc import Callable, Iterable
from pathlib import Path

from postroom.sources.maildir.disk import dotlock, replace_file
from postroom.sources.maildir.layout import decode_utf7, encode_utf7

_VERSION_2 = "V\t2\n\n"  # then tabs part the levels


class Subscriptions:
    def __init__(self, root: Path, separator: str) -> None:
        self._path = root / "subscriptions"
        self._separator = separator

    def has(self, name: str) -> bool:
        return not self.lacking([name])

    def lacking(self, names: Iterable[str]) -> set[str]:
        return set(names).difference(self._read()[1].values()) if self._path.is_file() else set()

    def set(self, name: str, subscribed: bool, everything: Iterable[str] = ()) -> None:
        """`everything` starts the file, if there is none and one is needed."""
        if self.has(name) != subscribed:
            added = [name] if subscribed else []
            self._edit(lambda old: None if old == name else old, added, everything)

    def forget(self, name: str) -> None:
        if self._path.is_file():
            self.set(name, False)

    def rename(self, name: str, new_name: str) -> None:
        def renamed(old: str) -> str:
            return new_name + old[len(name) :] if f"{old}/".startswith(f"{name}/") else old

        if self._path.is_file():
            self._edit(renamed)

    def _read(self) -> tuple[str, dict[str, str]]:
        """The header, and the folder that each line names."""
        text = self._path.read_text("utf-8-sig", "surrogateescape")
        header = _VERSION_2 if text.startswith(_VERSION_2) else ""
        separator = "\t" if header else self._separator
        lines = filter(None, text.removeprefix(header).split("\n"))
        return header, {line: decode_utf7(line.rstrip().replace(separator, "/")) for line in lines}

    def _edit(
        self,
        change: Callable[[str], str | None],
        added: Iterable[str] = (),
        everything: Iterable[str] = (),
    ) -> None:
        with dotlock(self._path):
            if self._path.is_file():
                header, old = self._read()
            else:
                header, old = _VERSION_2, {self._line(n, _VERSION_2): n for n in everything}
            lines = [
                line if new == name else self._line(new, header)
                for line, name in old.items()
                if (new := change(name))
            ]
            lines += [self._line(name, header) for name in added]
            text = header + "".join(f"{line}\n" for line in dict.fromkeys(lines))
            replace_file(self._path, text.encode("utf-8", "surrogateescape"))

    def _line(self, name: str, header: str) -> str:
        return ("\t" if header else self._separator).join(map(encode_utf7, name.split("/")))
