from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client

from postroom.server.mcp_server import build_server
from tests.support.room import opened


class Connected:
    """The SDK's client, with its calls made blocking."""

    def __init__(self, tools, portal, client):
        self.tools, self.portal, self.client = tools, portal, client

    def __getattr__(self, name):
        return lambda *arguments: self.portal.call(getattr(self.client, name), *arguments)


@pytest.fixture
def connect():
    """Gives a client of a server in this process."""
    with ExitStack() as stack:

        def connect(config, *, single=False, read_only=False, **options):
            tools = stack.enter_context(opened(config))
            tools.room.read_only = read_only
            portal = stack.enter_context(start_blocking_portal())
            client = Client(build_server(tools.room, single), **options)
            stack.enter_context(portal.wrap_async_context_manager(client))
            return Connected(tools, portal, client)

        yield connect
