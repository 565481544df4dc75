"""The least that an MCP client does: it writes a line of JSON, and reads one."""

import itertools
import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from benchmarks.measuring import Command

_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


class PlainClient:
    """A call that fails ends the benchmark."""

    def __init__(self, to_server: IO[bytes], from_server: IO[bytes]) -> None:
        self._to_server, self._from_server = to_server, from_server
        self._ids = itertools.count()
        self._request("initialize", _GREETING)
        self._send(method="notifications/initialized")

    def call(self, tool: str, /, **arguments: Any) -> Any:
        result = self._request("tools/call", {"name": tool, "arguments": arguments})
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise RuntimeError(f"{tool} failed: {text}")
        return json.loads(text)

    def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        self._send(id=next(self._ids), method=method, params=params)
        for message in map(json.loads, self._from_server):
            if "error" in message:
                raise RuntimeError(f"{method} failed: {message['error']}")
            if "result" in message:
                return message["result"]
        raise RuntimeError(f"The server ended without answering {method}.")

    def _send(self, **fields: Any) -> None:
        self._to_server.write(json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n")
        self._to_server.flush()


@contextmanager
def plainly_connected(
    command: Command, environment: Mapping[str, str], log: Path
) -> Iterator[PlainClient]:
    """The server gets only `environment`, and its stderr goes to `log`."""
    pipe = subprocess.PIPE
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, env=environment, stdin=pipe, stdout=pipe, stderr=errors
        ) as server,
    ):
        assert server.stdin and server.stdout
        yield PlainClient(server.stdin, server.stdout)
