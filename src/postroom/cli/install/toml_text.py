"""Changing one value in TOML, keeping its comments and layout."""

import contextlib
import tomllib
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit


def parse(text: str) -> Any:
    """Raises: ValueError, with a line and column."""
    return tomllib.loads(text)


def put(text: str, path: Sequence[str], value: Any, newline: str) -> str:
    """Set the value at `path`, whose parent exists. None removes it."""
    if text.count("\r\n") == text.count("\n") and newline == "\r\n":
        return put(text.replace("\r\n", "\n"), path, value, "\n").replace("\n", "\r\n")
    if isinstance(value, dict):
        # A table at the very end disturbs nothing, but cannot extend an inline one.
        section = tomlkit.dumps(reduce(lambda inner, key: {key: inner}, reversed(path), value))
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        with contextlib.suppress(ValueError):
            parse(longer := text + gap + section)
            return longer
    document = tomlkit.parse(text)
    parent: Any = reduce(getitem, path[:-1], document)
    if value is None:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return tomlkit.dumps(document)
