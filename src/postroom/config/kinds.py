"""The kinds of value that a key can take. Each checks a value and describes itself.

No error quotes a value: a password may have been put under any key.
"""

import json
import os
import re
import sys
import unicodedata
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Protocol

from postroom.config.variables import VARIABLE_PATTERN, UnsetVariable, expand_variables
from postroom.model.errors import ConfigError

Schema = dict[str, Any]

BACKSLASH_HINT = (
    "Between double quotes a backslash starts an escape. Put a Windows path or a password "
    r"in single quotes, as in 'C:\Users\ada\Mail'."
)
_VARIABLE_SCHEMA = {"type": "string", "pattern": VARIABLE_PATTERN}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


@dataclass(frozen=True)
class Spot:
    """Where a value stands, for errors and relative paths."""

    file: Path
    key: str = ""

    def under(self, name: str) -> "Spot":
        if not re.fullmatch(r"[\w-]+", name):
            name = json.dumps(name, ensure_ascii=not name.isprintable())
        return replace(self, key=f"{self.key}.{name}" if self.key else name)

    def item(self, index: int) -> "Spot":
        return replace(self, key=f"{self.key}[{index}]")

    def error(self, problem: str, hint: str = "") -> ConfigError:
        return ConfigError(f"{self.file}: {self.key} {problem}.", hint=hint)


class Kind(Protocol):
    @property
    def label(self) -> str:
        """Its name in the manual."""

    def schema(self) -> Schema: ...

    def read(self, value: object, spot: Spot) -> Any:
        """The setting for a TOML value. Raises ConfigError."""


@dataclass(frozen=True)
class String:
    label: str = "text"
    pattern: str = ""  # read by both Python and JSON Schema
    expected: str = "text in quotes"
    verbatim: bool = False  # its blanks and variables are left as they are

    def schema(self) -> Schema:
        if not self.pattern:
            return {"type": "string"}
        return {"anyOf": [{"type": "string", "pattern": self.pattern}, _VARIABLE_SCHEMA]}

    def read(self, value: object, spot: Spot) -> str:
        if not isinstance(value, str):
            raise spot.error(f"must be {self.expected}")
        text = value if self.verbatim else _expand(value, spot)
        if not re.search(self.pattern, text):
            raise spot.error(f"must be {self.expected}")
        return text


class FilePath:
    label = "path"

    def schema(self) -> Schema:
        return {"type": "string", "pattern": r"\S"}

    def read(self, value: object, spot: Spot) -> Path:
        # "C:\temp\new" is valid TOML, with a tab and a line break in it.
        if isinstance(value, str) and _CONTROL_CHARACTER.search(value):
            raise spot.error("holds a control character", BACKSLASH_HINT)
        text = String(pattern=r"\S", expected="a path in quotes").read(value, spot)
        if sys.platform != "win32":
            if re.match(r"[A-Za-z]:[\\/]|\\\\", text):
                raise spot.error("is a Windows path", "Give the path that it has on this system.")
            if re.match(r"(~|\.\.?)\\", text):
                text = text.replace("\\", "/")
        if re.match(r"%\w+%[\\/]", text):
            raise spot.error("starts with a %VARIABLE%", "Write it as ${VARIABLE}, or use ~.")
        try:
            os.fsencode(text)
        except UnicodeEncodeError:
            raise spot.error(
                f"cannot be spelled in this locale's encoding, {sys.getfilesystemencoding()}",
                "Set PYTHONUTF8=1 for the program that starts postroom.",
            ) from None
        return _as_on_disk(spot.file.absolute().parent, os.path.expanduser(text))


def _as_on_disk(folder: Path, text: str) -> Path:
    """An accent can be stored in two ways that look alike, and macOS and Linux differ."""
    spellings = [text, *(unicodedata.normalize(form, text) for form in ("NFC", "NFD"))]
    found = (each for each in spellings if text.isascii() or os.path.lexists(folder / each))
    return folder / next(found, text)


class Boolean:
    label = "boolean"

    def schema(self) -> Schema:
        return {"type": "boolean"}

    def read(self, value: object, spot: Spot) -> bool:
        if not isinstance(value, bool):
            raise spot.error("must be true or false, without quotes")
        return value


@dataclass(frozen=True)
class Number:
    least: float
    most: float
    whole: bool = False

    @property
    def label(self) -> str:
        return "integer" if self.whole else "number"

    def schema(self) -> Schema:
        number = {"type": self.label, "minimum": self.least, "maximum": self.most}
        return {"anyOf": [number, _VARIABLE_SCHEMA]}

    def read(self, value: object, spot: Spot) -> float:
        if isinstance(value, str) and re.search(VARIABLE_PATTERN, value):
            text = _expand(value, spot)
            value = float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else None
        noun = "a whole number" if self.whole else "a number"
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise spot.error(f"must be {noun}, without quotes")
        if not self.least <= value <= self.most or (self.whole and value % 1):
            raise spot.error(f"must be {noun} from {self.least} to {self.most}")
        return int(value) if self.whole else float(value)


class Choice:
    def __init__(self, *choices: str) -> None:
        self.choices = choices
        self.label = ", ".join(f'`"{choice}"`' for choice in choices)

    def schema(self) -> Schema:
        return {"anyOf": [{"enum": list(self.choices)}, _VARIABLE_SCHEMA]}

    def read(self, value: object, spot: Spot) -> str:
        text = _expand(value, spot) if isinstance(value, str) else ""
        if text in self.choices:
            return text
        nearest = get_close_matches(text.lower(), self.choices, n=1)
        raise spot.error(
            f"must be one of {self.label.replace('`', '')}",
            f'Did you mean "{nearest[0]}"?' if nearest else "",
        )


@dataclass(frozen=True)
class ListOf:
    """One item alone is a list of one."""

    item: Kind

    @property
    def label(self) -> str:
        return f"list of {self.item.label}"

    def schema(self) -> Schema:
        return {"anyOf": [{"type": "array", "items": self.item.schema()}, self.item.schema()]}

    def read(self, value: object, spot: Spot) -> tuple[Any, ...]:
        if not isinstance(value, list):
            return (self.item.read(value, spot),)
        return tuple(self.item.read(item, spot.item(index)) for index, item in enumerate(value))


class Command:
    """A line for the shell or a list of arguments. Variables wait until it is run."""

    label = "text or list"

    def schema(self) -> Schema:
        arguments = {"type": "array", "items": {"type": "string"}, "minItems": 1}
        return {"anyOf": [{"type": "string"}, arguments]}

    def read(self, value: object, spot: Spot) -> str | tuple[str, ...]:
        if isinstance(value, str):
            return value
        if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            return tuple(value)
        raise spot.error("must be a command in quotes, or a list of its arguments")


def _expand(text: str, spot: Spot) -> str:
    try:
        return expand_variables(text).strip()
    except UnsetVariable as unset:
        raise spot.error(
            f"cannot be read: {unset}", "Set it for the program that starts postroom."
        ) from None
