"""The `postroom` command."""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from postroom.app.courier import deliver_in_background
from postroom.app.room import Postroom
from postroom.cli import tool_commands
from postroom.cli.install.clients import CLIENTS
from postroom.cli.setup import flags as setup_flags
from postroom.cli.terminal import print_json
from postroom.cli.tool_commands import COMMANDS
from postroom.model.errors import PostroomError, as_postroom_error
from postroom.tools.results import error_result
from postroom.version import __version__

_NEGATED_TERM = re.compile(r"-(?!h$)[^-]")
_UNSET = (None, None)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="postroom", description="Your mail, for an AI assistant over MCP, and for you."
    )
    parser.add_argument("--version", action="version", version=f"postroom {__version__}")
    parser.add_argument("--config", metavar="FILE", type=_path, help="use this configuration")
    parser.add_argument(
        "--mail",
        metavar="PATH",
        type=_path,
        action="append",
        default=[],
        help="open only this Maildir, mbox, .eml file, folder of them, mbsync configuration"
        " or Thunderbird profile",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    demo = commands.add_parser("demo", help="try postroom on a sample mailbox")
    demo.add_argument("--reset", action="store_true", help="start with a fresh sample")
    setup = commands.add_parser("setup", help="add a mail account", allow_abbrev=False)
    setup_flags.add_arguments(setup)
    remove = commands.add_parser("remove", help="remove an account and its cache, not its mail")
    remove.add_argument("account")
    remove.add_argument("--yes", action="store_true", help="do not ask")
    serve = commands.add_parser("serve", help="run the MCP server")
    serve.add_argument("--read-only", action="store_true", help="offer only tools that read")
    serve.add_argument(
        "--tools", choices=["full", "single"], default="full", help="single offers them all as one"
    )
    serve.add_argument("--http", action="store_true", help="instead of standard input and output")
    serve.add_argument("--host", help="with --http; 127.0.0.1 by default")
    serve.add_argument("--port", type=int, help="with --http; 8725 by default, 0 for any")
    for name, command in COMMANDS.items():
        tool_commands.add_arguments(commands.add_parser(name, help=command.summary), command)
    outbox = commands.add_parser("outbox", help="review outgoing mail, in a terminal")
    outbox.add_argument("operation", nargs="?")
    web = commands.add_parser("web", help="review outgoing mail and undo changes, in a browser")
    web.add_argument("--port", type=int, help="by default, any that is free")
    web.add_argument("--no-browser", action="store_true", help="only print the address")
    commands.add_parser("daemon", help="sync, and deliver scheduled mail, until stopped")
    login = commands.add_parser("login", help="sign in with OAuth, or store a new password")
    login.add_argument("account", nargs="?")
    login.add_argument("--device", action="store_true", help="by typing a code on any device")
    login.add_argument("--no-browser", action="store_true", help="only print the address")
    doctor = commands.add_parser("doctor", help="check the set-up, and say how to mend it")
    doctor.add_argument("account", nargs="?", help="only this account")
    doctor.add_argument("--json", action="store_true", help="print the findings as JSON")
    thunderbird = commands.add_parser("thunderbird", help="set up the Thunderbird add-on")
    thunderbird.add_argument("action", choices=["install"], help="write the add-ons to install")
    thunderbird.add_argument(
        "--to", metavar="FOLDER", type=_path, help="by default, ~/postroom-addons"
    )
    install = commands.add_parser("install", help="add postroom to an MCP client")
    install.add_argument("client", choices=list(CLIENTS))
    install.add_argument("--print", action="store_true", help="only print the entry")
    install.add_argument("--to", metavar="FILE", type=_path, help="edit this file instead")
    install.add_argument("--read-only", action="store_true", help="as for serve")
    install.add_argument("--tools", choices=["full", "single"], default="full", help="as for serve")
    completion = commands.add_parser("completion", help="print a shell's completion script")
    completion.add_argument("shell", choices=["bash", "zsh", "fish"])
    call = commands.add_parser("call", help="call any tool and print its JSON result")
    call.add_argument("tool")
    call.add_argument("arguments", nargs="?", default="", help="JSON, or - for standard input")
    return parser


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    words = list(sys.argv[1:] if arguments is None else arguments)
    if "search" in words or "count" in words:
        # A leading space keeps argparse from taking `-word` for a flag.
        words = [f" {word}" if _NEGATED_TERM.match(word) else word for word in words]
    parser = build_parser()
    options = parser.parse_args(words)
    if options.command is None:
        parser.print_help()
        return 0
    if options.command == "serve" and not options.http and (options.host, options.port) != _UNSET:
        parser.error("--host and --port need --http")
    try:
        status = _run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (PostroomError, OSError) as fault:
        result = error_result(as_postroom_error(fault), "See postroom --help.")
        for_script = options.command == "call" or getattr(options, "json", False)
        (print_json if for_script else tool_commands.show_error)(result)
        return 1
    return status


def _run(options: argparse.Namespace) -> int:
    if options.command == "demo":
        from postroom.cli.demo import run_demo

        return run_demo(options.reset)
    if options.command == "setup":
        from postroom.cli.setup.command import run_setup

        return run_setup(options)
    if options.command == "doctor":
        from postroom.cli.doctor import run_doctor

        return run_doctor(options.config, options.mail, options.account, options.json)
    if options.command == "install":
        from postroom.cli.install import command

        return command.run_install(options)
    if options.command == "completion":
        from postroom.cli.completion import completion_script

        sys.stdout.buffer.write(completion_script(build_parser(), options.shell).encode())
        return 0
    with Postroom(options.config, options.mail) as room:
        if options.command in ("serve", "web"):
            return _run_server(room, options)
        if options.command == "daemon":
            from postroom.cli.daemon import run_daemon

            return run_daemon(room)
        if options.command == "remove":
            from postroom.cli.remove import run_remove

            return run_remove(room, options.account, options.yes)
        if options.command == "login":
            from postroom.cli.login import run_login

            return run_login(room, options.account, options.device, not options.no_browser)
        if options.command == "outbox":
            from postroom.cli.outbox import run_outbox

            return run_outbox(room, options.operation)
        if options.command == "thunderbird":
            from postroom.cli.thunderbird import run_install

            return run_install(room, options.to)
        if options.command == "call":
            return tool_commands.run_call(room, options)
        return tool_commands.run(room, COMMANDS[options.command], options)


def _run_server(room: Postroom, options: argparse.Namespace) -> int:
    room.read_only = getattr(options, "read_only", False)
    endpoint = None
    if getattr(options, "http", False):
        from postroom.server.endpoint import Endpoint

        endpoint = Endpoint(options.host, options.port, room.places.state_dir)
    # Before the SDK's slow import, so that the first call finds the sync under way.
    room.watch()
    if not room.read_only:
        from postroom.tools.rule_watching import sort_in_background

        deliver_in_background(room)
        sort_in_background(room)
    if options.command == "web":
        from postroom.cli.web import run_web

        return run_web(room, options.port, not options.no_browser)
    is_single = options.tools == "single"
    if endpoint:
        from postroom.server import http

        return http.serve(room, is_single, endpoint)
    from postroom.server import stdio

    return stdio.serve(room, is_single)
