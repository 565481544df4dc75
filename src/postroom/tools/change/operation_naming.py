"""Which operations a caller may see and name."""

from collections.abc import Sequence

from postroom.changes import journal
from postroom.changes.journal import Operation
from postroom.model.errors import NotFound
from postroom.model.mailbox import Folder, Role
from postroom.model.records import STORE_PREFIX
from postroom.tools.change.applying import Changing

LIST_HINT = "list_operations shows the operations."


def named_operation(changing: Changing, name: str | None) -> Operation:
    with changing.state.reading() as db:
        if name:
            named = journal.operation(db, name.strip().lower())
            candidates = [named] if named else []
        else:
            candidates = [o for o in journal.operations(db) if not (o.closed or o.depth % 2)]
    for each in visible_operations(changing, candidates):
        return each
    missing = f"There is no operation {name[:40]!r}." if name else "There is nothing to undo."
    raise NotFound(missing, hint=LIST_HINT)


def visible_operations(changing: Changing, operations: Sequence[Operation]) -> list[Operation]:
    """Those that concern only open accounts, and no hidden folder."""
    accounts = {each.source.key: each for each in changing.call.room.accounts}
    hidden = set()
    for key, folder in {(key, folder) for each in operations for key, folder in each.places}:
        account = accounts.get(key)
        if key.startswith(STORE_PREFIX):
            hidden |= set() if changing.call.room.stores.is_visible(key) else {(key, folder)}
        elif account is None:
            hidden.add((key, folder))
        elif account.settings.hidden_folders:
            with account.view() as view:
                folders = view.scope.all_folders
            holds_labels = any(f.is_label for f in folders) and Folder(folder, Role.ALL) in folders
            if account.hides_folder(folder, folders) and not holds_labels:
                hidden.add((key, folder))
    return [each for each in operations if hidden.isdisjoint(map(tuple, each.places))]
