"""The grammar of mbsync's configuration: sections of `Keyword argument...` lines."""

import re
from dataclasses import dataclass, field

_SECTION_KINDS = ("imapaccount", "imapstore", "maildirstore", "channel", "group")
_OTHER_SPELLINGS = {
    "master": "far",
    "slave": "near",
    "ssltype": "tlstype",
    "pattern": "patterns",
    "channels": "channel",
}
_LISTS = ("patterns", "channel")
# Other keywords are passed over, so that a newer mbsync's configuration still opens.
_KEYWORDS = frozenset(
    """account altmap certificatefile clientcertificate clientkey far fielddelimiter flatten host
    inbox infodelimiter mapinbox near pass passcmd path pathdelimiter port requiressl subfolders
    syncstate tlstype tunnel useimaps usenamespace systemcertificates user usercmd
    authmechs""".split()  # noqa: SIM905
).union(_SECTION_KINDS, _LISTS)
_ARGUMENT = re.compile(r'\s*((?:[^\s"\\]|\\.|"(?:[^"\\]|\\.)*")+)', re.ASCII)
_NO_MORE = re.compile(r"\s*+(?:#|\Z)")
_QUOTING = re.compile(r'\\(.)|"')


@dataclass
class Section:
    kind: str  # in lower case; empty for the global options
    name: str
    line: int
    # By keyword, in lower case and in its newest spelling. They can hold a password.
    arguments: dict[str, list[str]] = field(default_factory=dict, repr=False)
    lines: dict[str, int] = field(default_factory=dict)
    # Line numbers and causes. They never quote an argument that could be a secret.
    problems: list[tuple[int, str]] = field(default_factory=list)

    def get(self, keyword: str, default: str = "") -> str:
        return self.arguments.get(keyword, [default])[0]

    def is_on(self, keyword: str) -> bool:
        return self.get(keyword).lower() in ("yes", "true", "on", "1")

    def complain(self, keyword: str, cause: str) -> None:
        self.problems.append((self.lines.get(keyword, self.line), cause))


def parse_sections(text: str) -> list[Section]:
    """The global options, then each section in order."""
    sections = [Section("", "", 1)]
    current = sections[0]
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            current = sections[0]
            continue
        words, problem = _split(line)
        written = words[0] if words else ""
        keyword = _OTHER_SPELLINGS.get(written.lower(), written.lower())
        if keyword not in _KEYWORDS:
            continue
        arguments = words[1:]
        is_group_member = keyword == "channel" and current.kind == "group"
        if keyword in _SECTION_KINDS and not is_group_member:
            current = Section(keyword, arguments[0] if arguments else "", number)
            sections.append(current)
            if arguments[1:]:
                current.arguments["channel"] = arguments[1:]
        elif keyword in _LISTS:
            current.arguments.setdefault(keyword, []).extend(arguments)
        elif arguments:
            current.arguments[keyword] = arguments
        current.lines[keyword] = number
        if problem or not arguments:
            current.complain(keyword, f"{written} {problem or 'needs a value'}")
    return sections


def _split(line: str) -> tuple[list[str], str]:
    """The words of a line, and what is wrong with the rest of it."""
    words: list[str] = []
    position = 0
    while not _NO_MORE.match(line, position):
        found = _ARGUMENT.match(line, position)
        if not found:
            return words, "lacks a closing quote" if '"' in line[
                position:
            ] else "ends in a backslash"
        words.append(_QUOTING.sub(r"\1", found[1]))
        position = found.end()
    return words, ""
