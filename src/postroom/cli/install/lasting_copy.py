"""A copy of postroom's environment that outlives the cache of `uvx` or `pipx run`.

Copying needs no network, and keeps the very versions and extras that the owner has just run.
"""

import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from postroom.cli.terminal import warn
from postroom.config.settings import find_places
from postroom.model.errors import ConfigError, describe
from postroom.system.files import make_private_folder
from postroom.system.installation import (
    COPY_FOLDER,
    COPY_MARK,
    LAUNCHER,
    PACKAGES,
    extras_in,
    is_temporary,
)
from postroom.system.locks import FileLock
from postroom.system.processes import command_line

_PYTHON = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
_TURN_SECONDS = 300.0
_IN_USE = "If it is in use, quit your clients, run `postroom daemon uninstall`, and try again."


def lasting_python() -> Path:
    """Return the Python to name in a client's entry or a service, copying it if need be.

    Raises: ConfigError, with any earlier copy left as it was.
    """
    if not is_temporary():
        # Not resolved: it is the link that selects a virtual environment.
        return Path(os.path.abspath(sys.executable))
    folder = find_places().state_dir / COPY_FOLDER
    lock = FileLock(folder.parent / "locks" / "program")
    try:
        make_private_folder(folder.parent)
        if not lock.acquire_within(_TURN_SECONDS):
            raise ConfigError(f"Another postroom is still writing {folder}.")
        if not _is_current(folder):
            _update(folder)
    except OSError as fault:
        raise ConfigError(
            f"postroom cannot copy itself to {folder}: {describe(fault)}.",
            hint=_IN_USE if sys.platform == "win32" else "",
        ) from None
    finally:
        lock.release()
    return folder / _PYTHON


def _update(folder: Path) -> None:
    was_there, extras = folder.exists(), extras_in(_packages_of(folder))
    _replace(folder)
    warn(f"postroom ran from a cache, so it has copied itself to {folder}", "dim")
    _offer_command(folder / LAUNCHER)
    if was_there:
        # A running postroom would go on to import modules of the new version.
        warn("That replaces the earlier copy. Restart every client and daemon that runs it.")
    if lost := ",".join(each for each in extras if each not in extras_in(PACKAGES)):
        warn(
            f"The earlier copy had postroom[{lost}], and this one lacks it. To get it back, run"
            f" this command again with 'postroom[{','.join(extras)}] @ URL' in place of the URL."
        )


def _packages_of(environment: Path) -> Path:
    """Return its site-packages, whichever Python it was made with."""
    pattern = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"
    return next(environment.glob(pattern), environment)


def _fingerprint() -> str:
    """Return a digest of Python's place, and of the installers' lists of files and hashes."""
    digest = hashlib.sha256(os.fsencode(sys.base_prefix) + sys.version.encode())
    for record in sorted(PACKAGES.glob("*.dist-info/RECORD")):
        digest.update(record.read_bytes())
    return digest.hexdigest()


def _is_current(folder: Path) -> bool:
    mark = folder / COPY_MARK
    return mark.exists() and mark.read_text("ascii", errors="replace") == _fingerprint()


def _replace(folder: Path) -> None:
    """The folder keeps its name, so every client's entry and the service get the new version."""
    new, old = folder.with_suffix(".new"), folder.with_suffix(".old")
    shutil.rmtree(old, ignore_errors=True)
    try:
        _build(new, folder)
        with contextlib.suppress(FileNotFoundError):
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def _build(draft: Path, folder: Path) -> None:
    """Make an environment in `draft` that will work once it is renamed to `folder`."""
    if os.pathsep in str(draft):
        raise OSError(f"Python allows no {os.pathsep} in an environment's path")
    venv.create(draft, clear=True, symlinks=sys.platform != "win32")
    of_pipx = shutil.ignore_patterns("pipx_shared.pth")
    shutil.copytree(PACKAGES, _packages_of(draft), ignore=of_pipx, dirs_exist_ok=True)
    if sys.platform == "win32":
        (draft / LAUNCHER).write_text('@"%~dp0python.exe" -P -m postroom %*\n', "ascii")
    else:
        run = command_line([str(folder / _PYTHON), "-P", "-m", "postroom"])
        (draft / LAUNCHER).write_bytes(os.fsencode(f'#!/bin/sh\nexec {run} "$@"\n'))
        (draft / LAUNCHER).chmod(0o755)
    # This also compiles the modules, for which a client might not wait.
    trial = subprocess.run(
        [draft / _PYTHON, "-I", "-c", "import postroom.cli.serve, postroom.server.mcp_server"],
        capture_output=True,
        text=True,
        errors="replace",
    )
    if trial.returncode:
        raise OSError(f"the copy does not start ({''.join(trial.stderr.splitlines()[-1:])})")
    (draft / COPY_MARK).write_text(_fingerprint(), "ascii")


def _offer_command(launcher: Path) -> None:
    """Link the command where uv and pipx put theirs, unless that name is taken."""
    link = Path.home() / ".local" / "bin" / launcher.name
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(launcher)
    if link.resolve() != launcher.resolve():
        warn(f"Its command is {command_line([str(launcher)])}", "dim")
    elif str(link.parent) in os.get_exec_path():
        warn(f"The command `postroom` now works in a terminal. It is {link}", "dim")
    else:
        warn(f"Its command is {link}. Add that folder to PATH to type only `postroom`.", "dim")
