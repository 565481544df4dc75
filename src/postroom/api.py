"""The tools, for a Python program. Import these names from `postroom` itself."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self

from postroom.app.room import Postroom
from postroom.features.call import Call
from postroom.model.errors import InvalidArgument, PostroomError, as_postroom_error
from postroom.tools.declaration import Effect, listed_schema
from postroom.tools.dispatch import offered_tools, run_tool

_AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class ToolInfo:
    """A tool as it is described to an MCP client."""

    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool


class Session:
    """The accounts that `postroom --config CONFIG --mail MAIL` opens, under the same policy.

    It can leave mail in the outbox, and cannot approve it. Every failure is a `PostroomError`.
    """

    def __init__(
        self,
        config: _AnyPath | None = None,
        *,
        mail: _AnyPath | Iterable[_AnyPath] = (),
        read_only: bool = False,
    ) -> None:
        paths = [mail] if isinstance(mail, str | os.PathLike) else mail
        with _one_error_type():
            self._room = Postroom(None if config is None else _path(config), [*map(_path, paths)])
        self._room.read_only = read_only

    def tools(self) -> list[ToolInfo]:
        """Return the tools that the accounts and the policy allow now."""
        with _one_error_type():
            room = self._open_room()
            return [
                ToolInfo(t.name, t.description, listed_schema(t, room), t.effect is Effect.READ)
                for t in offered_tools(room)
            ]

    def call(
        self, tool: str, arguments: Mapping[str, Any] | None = None, /, **named: Any
    ) -> dict[str, Any]:
        """Return the tool's result. Pictures are under `images`, each a `type` and its `data`."""
        try:
            given = json.loads(json.dumps({**(arguments or {}), **named}, default=_as_text))
        except (TypeError, ValueError, RecursionError) as fault:
            raise InvalidArgument(f"The arguments are not a JSON object: {fault}.") from None
        with _one_error_type():
            call = Call(self._open_room())
            try:
                answer = run_tool(call, tool, given)
            finally:
                call.cancelled.set()
        result: dict[str, Any] = json.loads(json.dumps(answer))  # without our enumerations
        if call.images:
            result["images"] = [{"type": kind, "data": data} for kind, data in call.images]
        return result

    def close(self) -> None:
        if not self._room.closing.is_set():
            self._room.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_room(self) -> Postroom:
        if self._room.closing.is_set():
            raise InvalidArgument("This session is closed.")
        return self._room


def _path(given: _AnyPath) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise InvalidArgument(f"{given!r} is not a path.")
    return Path(os.path.expanduser(given)).absolute()


def _as_text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"one is of type {type(value).__name__}")


@contextlib.contextmanager
def _one_error_type() -> Iterator[None]:
    try:
        yield
    except PostroomError:
        raise
    except Exception as fault:
        raise as_postroom_error(fault) from fault
