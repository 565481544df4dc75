"""How this postroom was installed, and so what its owner types to run it."""

import json
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from postroom.model.patterns import lazy_compile
from postroom.system.processes import command_line

PACKAGES = Path(__file__).parents[2]
COPY_FOLDER = "program"  # in the state folder
# It lies in an environment that `postroom install` has copied out of a cache.
COPY_MARK = "postroom-copy"
LAUNCHER = "Scripts/postroom.cmd" if sys.platform == "win32" else "bin/postroom"
_MODULE_OF_EXTRA = {"ocr": "rapidocr", "meaning": "sentencepiece"}
_AS_MODULE = [sys.executable, "-Pm", "postroom"]
# After a colon, "postroom" may also begin a clause.
_NAMED_COMMAND = lazy_compile(
    r"(?:(?<=`)|(?<=[Rr]un )|(?<=[Rr]un: )|(?<=See )|(?<=Give it to ))postroom(?= [a-z-])"
    r"|(?<=: )postroom(?= (?:--|login |doctor |demo ))"
)


def is_temporary() -> bool:
    """Whether we run from a cache, as under `uvx` and `pipx run`."""
    # Both tag their caches. uv also tags each environment, even a lasting one.
    return PACKAGES.name == "site-packages" and any(
        (folder / "CACHEDIR.TAG").exists() and not (folder / "pyvenv.cfg").exists()
        for folder in PACKAGES.parents
    )


def own_command(arguments: Sequence[str] = ()) -> str:
    """Return the line that runs this postroom with `arguments` in the owner's shell."""
    return command_line([*_program(), *arguments])


def with_own_command(text: str) -> str:
    """Make the commands in a text of ours, such as "Run: postroom setup", fit to be typed."""
    return _NAMED_COMMAND.sub(lambda _: own_command(), text)


def command_for_clients() -> list[str]:
    """Return the words that run this postroom with no PATH, and after a cache is emptied."""
    program, *arguments = _program() if is_temporary() else _AS_MODULE
    return [_which(program) or program, *arguments]


def extras_in(packages: Path) -> list[str]:
    return [name for name, module in _MODULE_OF_EXTRA.items() if (packages / module).exists()]


def _which(program: str) -> str | None:
    import shutil  # which loads the compression libraries

    return shutil.which(program)


@cache
def _program() -> list[str]:
    prefix = Path(sys.prefix)
    if (prefix / COPY_MARK).exists():
        found = _which("postroom")
        is_on_path = found and Path(found).resolve() == (prefix / LAUNCHER).resolve()
        return ["postroom" if is_on_path else str(prefix / LAUNCHER)]
    if (prefix.parent / "manifest.json").exists() and any(prefix.parent.glob("postroom-*.whl")):
        return _AS_MODULE  # uv has made this environment inside the unpacked MCP bundle
    if not is_temporary():
        return ["postroom"]
    if not (requirement := _requirement()):
        return _AS_MODULE
    # pipx may have had its own copy of uv do the work.
    is_from_uv = b"\nuv = " in (prefix / "pyvenv.cfg").read_bytes()
    if is_from_uv and (_which("uvx") or not _which("pipx")):
        return ["uvx", requirement]
    return ["pipx", "run", "--spec", requirement, "postroom"]


def _requirement() -> str:
    """Return the repository, archive or folder that the installer was asked for (PEP 610)."""
    record = next(PACKAGES.glob("postroom-*.dist-info/direct_url.json"), None)
    origin = json.loads(record.read_bytes()) if record else {}
    if not (url := origin.get("url", "")) or "subdirectory" in origin:
        return ""
    if repository := origin.get("vcs_info"):
        url = f"{repository['vcs']}+{url}"
        if revision := repository.get("requested_revision"):
            url += f"@{revision}"
    if extras := extras_in(PACKAGES):
        return f"postroom[{','.join(extras)}] @ {url}"
    return url if repository else f"postroom @ {url}"
