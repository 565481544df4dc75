"""What Proton Bridge would do otherwise than asked. No I/O.

A message there is in one folder. Its labels, Starred and All Mail only show it.
"""

from postroom.model.errors import Unsupported
from postroom.model.mailbox import Role
from postroom.sources.imap.folders import FolderMap


def check_leaving(folders: FolderMap, folder: str, *, for_good: bool) -> None:
    if not folders.label_prefix:
        return
    hint = "Name the folder that it is filed in, with from_folder."
    if folders.by_name[folder].role is Role.ALL:
        raise Unsupported(f"Proton lets no mail be taken out of {folder}.", hint=hint)
    if for_good and _is_label(folders, folder):
        raise Unsupported(f"Deleting from {folder} would only take that label off.", hint=hint)


def check_copying(folders: FolderMap, to: str) -> None:
    if folders.label_prefix and not _is_label(folders, to):
        raise Unsupported(
            f"Proton keeps a message in one folder, so a copy to {to} would be a move.",
            hint=f"Move it, or copy it to a label below {folders.label_prefix}.",
        )


def _is_label(folders: FolderMap, name: str) -> bool:
    return name.startswith(folders.label_prefix) or folders.by_name[name].role is Role.FLAGGED
