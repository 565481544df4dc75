"""Which of an account's folders a read may see. Every query is built on this."""

from collections.abc import Iterable, Mapping, Set

from postroom.catalog.folders import StoredFolder
from postroom.model.folder_names import discarded, folders_named, role_named
from postroom.model.mailbox import Flag, Role

ANYWHERE = "anywhere"


def sql_list(numbers: Iterable[int]) -> str:
    return f"({', '.join(map(str, sorted(numbers)))})"


class Scope:
    def __init__(self, stored: Mapping[str, StoredFolder]) -> None:
        self.stored = stored
        self.folders = [each.folder for each in stored.values()]
        self.names = {each.id: name for name, each in stored.items()}
        self.discarded = frozenset(stored[folder.name].id for folder in discarded(self.folders))

    def folder_ids(self, pattern: str) -> Set[int]:
        if pattern.casefold() == ANYWHERE:
            return self.names.keys()
        if self.archives_by_unlabelling(pattern):
            pattern = Role.ALL
        return {self.stored[folder.name].id for folder in folders_named(pattern, self.folders)}

    def archives_by_unlabelling(self, pattern: str) -> bool:
        """Gmail has no archive folder: archived mail is All Mail without the Inbox."""
        return role_named(pattern) == Role.ARCHIVE and not folders_named(pattern, self.folders)

    def allows(self, placement: str, left_out: Set[int] = frozenset()) -> str:
        """SQL: the placement with this alias counts."""
        return f"{placement}.folder NOT IN {sql_list(left_out)}"

    def any_placement(self, message: str, test: str = "1", left_out: Set[int] = frozenset()) -> str:
        """SQL: some placement of `message` passes `test`, in which it is called `@`."""
        return (
            f"EXISTS(SELECT 1 FROM placements q WHERE q.message = {message}"
            f" AND {self.allows('q', left_out)} AND ({test.replace('@', '+q')}) LIMIT 1)"
        )

    def is_unread(self, message: str, left_out: Set[int]) -> str:
        return self.any_placement(message, f"NOT @.flags & {Flag.SEEN.value}", left_out)
