"""A tool is one typed function. Its schema, its checks and its manual all come from that."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, TypeVar

from postroom.app.room import Postroom
from postroom.tools.arguments import Parameter, parameters_of

Json = dict[str, Any]


class Effect(Enum):
    """As (read-only, destructive, idempotent, open world). Updating the cache is reading."""

    READ = (True, False, True, False)
    CHANGE = (False, False, False, False)  # it can be undone
    DESTROY = (False, True, False, False)


@dataclass
class Call:
    """A tool's line to the room and to whoever called it."""

    room: Postroom
    # Done, of how many, and at what.
    report_progress: Callable[[int, int, str], None] = lambda done, total, what: None
    cancelled: threading.Event = field(default_factory=threading.Event)
    # Shown after the result, as (type, bytes).
    images: list[tuple[str, bytes]] = field(default_factory=list)


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Json]
    effect: Effect
    is_usable: Callable[[Postroom], bool]

    def is_offered(self, room: Postroom) -> bool:
        return self.is_usable(room) and (self.effect is Effect.READ or not room.read_only)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        """The docstring's first paragraph, which every conversation pays for."""
        return self._paragraphs[0]

    @property
    def details(self) -> str:
        """The rest, for `manual` and the reference."""
        return "\n\n".join(self._paragraphs[1:])

    @cached_property
    def _paragraphs(self) -> list[str]:
        return [" ".join(text.split()) for text in (self.function.__doc__ or "").split("\n\n")]

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(self.function)

    @property
    def schema(self) -> Json:
        properties = {name: parameter.schema for name, parameter in self.parameters.items()}
        required = [name for name, parameter in self.parameters.items() if parameter.required]
        schema: Json = {"type": "object", "properties": properties}
        return schema | {"required": required} if required else schema


DECLARED: dict[str, Tool] = {}
_Function = TypeVar("_Function", bound=Callable[..., Json])


def tool(
    effect: Effect, usable: Callable[[Postroom], bool] = lambda room: True
) -> Callable[[_Function], _Function]:
    def declare(function: _Function) -> _Function:
        DECLARED[function.__name__] = Tool(function, effect, usable)
        return function

    return declare
