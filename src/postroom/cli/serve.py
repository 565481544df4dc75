"""`postroom serve` and `postroom web`, with the work that goes on behind them."""

import argparse

from postroom.app.courier import deliver_in_background
from postroom.app.room import Postroom
from postroom.cli.starting import loading
from postroom.tools.registry import all_tools
from postroom.tools.rules.watching import sort_in_background

# A client asks for the tool list at once, and a sync would compete with the answer.
_GREETING_SECONDS = 0.25


def run_server(room: Postroom, options: argparse.Namespace, owns_process: bool) -> int:
    if options.command == "web":
        from postroom.cli.web import run_web

        _work_in_background(room)
        return run_web(room, options.port, not options.no_browser)
    room.read_only, is_single = options.read_only, options.tools == "single"
    if options.http:
        from postroom.server.endpoint import Endpoint

        endpoint = Endpoint(options.host, options.port, room.places.state_dir)
        with loading(owns_process):
            from postroom.server import http
        _work_in_background(room)
        return http.serve(room, is_single, endpoint)
    with loading(owns_process):
        from postroom.server import stdio

        all_tools()
    _work_in_background(room, _GREETING_SECONDS)
    return stdio.serve(room, is_single)


def _work_in_background(room: Postroom, sync_delay: float = 0.0) -> None:
    room.watch(sync_delay)
    if not room.read_only:
        deliver_in_background(room)
        sort_in_background(room)
