"""Questions at a terminal. The end of input counts as Ctrl-C."""

import getpass
import sys
from collections.abc import Callable
from typing import TypeVar

from postroom.cli.terminal import safe, warn
from postroom.model.errors import InvalidArgument

T = TypeVar("T")


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask(question: str, default: str = "") -> str:
    shown = f"{question} [{default}]: " if default else f"{question}: "
    return _read(input, shown).strip() or default


def ask_until(question: str, read: Callable[[str], T], default: str = "") -> T:
    while True:
        try:
            return read(ask(question, default))
        except InvalidArgument as fault:
            warn(f"{fault.message} {fault.hint}".strip())


def ask_secret(question: str) -> str:
    return _read(getpass.getpass, f"{question} (not shown): ")


def confirm(question: str, default: bool) -> bool:
    while True:
        answer = _read(input, f"{question} [{'Y/n' if default else 'y/N'}] ").strip().lower()
        if answer in ("", "y", "yes", "n", "no"):
            return answer.startswith("y") if answer else default
        warn("Answer y or n.")


def _read(read: Callable[[str], str], prompt: str) -> str:
    while True:
        try:
            return read(safe(prompt))
        except EOFError:
            raise KeyboardInterrupt from None
        except UnicodeDecodeError:
            warn("That was not valid text. Type it again.")
