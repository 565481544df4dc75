"""Telling the client when the owner's policy changes which tools there are."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import anyio
import anyio.to_thread
from mcp.server.context import ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from postroom.app.room import Postroom
from postroom.tools.declaration import Tool
from postroom.tools.dispatch import offered_tools

_LOOK_SECONDS = 1.0
# From this version on, notices go only to a client that asked with subscriptions/listen.
_FIRST_LISTENING_VERSION = "2026-07-28"


class ToolChanges:
    def __init__(self, room: Postroom) -> None:
        self._room = room
        self._bus = InMemorySubscriptionBus()
        self.listen = ListenHandler(self._bus)
        self._older_session: ServerSession | None = None

    async def offered(self) -> list[Tool]:
        return await anyio.to_thread.run_sync(offered_tools, self._room, abandon_on_cancel=True)

    def note_client(self, context: ServerRequestContext[Any]) -> None:
        if context.protocol_version < _FIRST_LISTENING_VERSION:
            self._older_session = context.session

    @contextlib.asynccontextmanager
    async def watching(self, server: object) -> AsyncIterator[None]:
        """The server's lifespan. Looking also stops the sync of a newly hidden account."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch, await self.offered())
            try:
                yield
            finally:
                tasks.cancel_scope.cancel()

    async def _watch(self, known: list[Tool]) -> None:
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            # A notice is a courtesy: every call is checked by itself.
            with contextlib.suppress(Exception):
                before, known = known, await self.offered()
                if known != before:
                    await self._bus.publish(ToolsListChanged())
                    if self._older_session:
                        await self._older_session.send_tool_list_changed()
