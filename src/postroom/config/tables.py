"""TOML tables whose keys are declared."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from postroom.config.kinds import Kind, ListOf, Schema, Spot
from postroom.model.errors import ConfigError

Values = dict[str, Any]


@dataclass(frozen=True)
class Key:
    name: str
    kind: Kind
    description: str
    default: object = None  # as it would be written in the file
    required: bool = False

    def schema(self) -> Schema:
        default = {} if self.default is None else {"default": self.default}
        return {"description": self.description, **default, **self.kind.schema()}


@dataclass(frozen=True)
class Table:
    title: str
    keys: tuple[Key, ...]
    # Makes the setting from the values written or defaulted, and checks how they combine.
    build: Callable[[Values, Spot], object]
    shorthand: Key | None = None  # the key that a string in place of the table sets
    notes_written: bool = False  # whether `build` also gets `written`, the keys in the file
    complete: Callable[[Values, Spot], Values] | None = None  # adds keys, as if written

    @property
    def label(self) -> str:
        return f"{self.shorthand.kind.label} or table" if self.shorthand else "table"

    def schema(self) -> Schema:
        table: Schema = {"type": "object", "additionalProperties": False}
        if required := [key.name for key in self.keys if key.required]:
            table["required"] = required
        table["properties"] = {key.name: key.schema() for key in self.keys}
        return {"anyOf": [self.shorthand.kind.schema(), table]} if self.shorthand else table

    def read(self, value: object, spot: Spot) -> Any:
        if self.shorthand and isinstance(value, str):
            value = {self.shorthand.name: value}
        if not isinstance(value, dict):
            raise spot.error("must be a table", f"Write it as {{ {self.keys[0].name} = ... }}.")
        for name in value:
            if name not in self.names():
                raise self._unknown_key(name, spot)
        values: Values = {"written": frozenset(value)} if self.notes_written else {}
        value = self.complete(value, spot) if self.complete else value
        for key in self.keys:
            written = value.get(key.name, key.default)
            if written is not None:
                values[key.name] = key.kind.read(written, spot.under(key.name))
            elif key.required:
                raise spot.under(key.name).error("is missing", key.description)
        return self.build(values, spot)

    def names(self) -> list[str]:
        return [key.name for key in self.keys]

    def walk(self) -> Iterator["Table"]:
        """This table and every one that can stand inside it."""
        yield self
        for key in self.keys:
            kind = key.kind.item if isinstance(key.kind, ListOf | Named) else key.kind
            if isinstance(kind, Table):
                yield from kind.walk()

    def _unknown_key(self, name: str, spot: Spot) -> ConfigError:
        problem = "is not a known key"
        if inner := next((table for table in self.walk() if name in table.names()), None):
            problem += f" here; it belongs in {inner.title}"
        elif nearest := get_close_matches(name.lower(), self.names(), n=1):
            problem += f"; the nearest is {nearest[0]}"
        hint = f"The keys here are {', '.join(self.names())}."
        if spot.key:
            hint += " Top-level keys go above the first [section]."
        return spot.under(name).error(problem, hint)


@dataclass(frozen=True)
class Named:
    """Tables under names that the owner picks, as in `[accounts.work]`. Reads as a dict."""

    item: Table
    label: str = "tables by name"

    def schema(self) -> Schema:
        return {
            "type": "object",
            "propertyNames": {"pattern": r"\S"},
            "additionalProperties": self.item.schema(),
        }

    def read(self, value: object, spot: Spot) -> Values:
        if not isinstance(value, dict) or not all(isinstance(v, dict) for v in value.values()):
            raise spot.error("must hold named tables", f"Start each with [{spot.key}.NAME].")
        if not all(name.strip() for name in value):
            raise spot.error("has a table with an empty name")
        return {name: self.item.read(table, spot.under(name)) for name, table in value.items()}
