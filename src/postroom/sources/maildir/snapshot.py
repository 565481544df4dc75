"""Telling, without a listing, that a tree of Maildirs is as it was."""

import os
from collections.abc import Callable
from pathlib import Path

from postroom.sources.local.files import stamp_of
from postroom.sources.maildir.layout import walk
from postroom.sources.maildir.names import KEYWORDS_FILE


def snapshot(root: Path) -> Callable[[], bool] | None:
    """A test that holds until anything changes. None if times alone cannot tell."""
    try:
        paths = _telling_paths(root)
        before = stamp_of(paths)
    except OSError:
        return None

    def still_holds() -> bool:
        try:
            return stamp_of(paths).text == before.text
        except OSError:
            return False

    return still_holds if paths and before.is_settled else None


def _telling_paths(root: Path) -> list[str]:
    paths = [str(root)]
    for directory in walk(root):
        if directory.files or not directory.is_readable:
            return []
        # Also those that are no folder yet, since they can become one.
        with os.scandir(directory.path) as children:
            paths += [
                child.path
                for child in children
                if child.is_symlink() or child.is_dir() or child.name == KEYWORDS_FILE
            ]
    return paths
