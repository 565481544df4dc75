"""Record what later versions must keep. See docs/compatibility.md.

pin.py surface           adds new documented names to tests/compatibility/surface.txt
pin.py drop NAME STEP    accepts a break of NAME, which is the start of lines in surface.txt
pin.py release           saves files that this version writes, in tests/compatibility/releases
pin.py release --again   replaces them, which is only right until this version is released

A program that follows the user docs must keep working. A break needs a gain for users and an
upgrade step in CHANGELOG.md, so write that step first, and give its first words as STEP.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path
from socket import gethostname

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from postroom.version import __version__
from tests.compatibility import other_programs, surface
from tests.compatibility.home import RELEASES, empty_home, restored
from tests.compatibility.living import live_in
from tests.compatibility.saving import content_of

CHANGELOG = Path(__file__).resolve().parents[1] / "CHANGELOG.md"


def current_surface(scratch: Path) -> set[str]:
    with restored(RELEASES / "1.0.0", scratch) as (home, tools):
        return surface.current(home, tools)


def pin_surface(scratch: Path) -> None:
    before, now = surface.pinned(), current_surface(scratch)
    if breaches := surface.breaches(before, now):
        sys.exit("\n".join([*breaches, "", surface.BREAK_ADVICE]))
    surface.pin(now)
    print(f"{len(now - before)} lines added.")


def has_upgrade_step(changelog: str, first_words: str) -> bool:
    """Whether an item under "Upgrading" in the unreleased version starts with these words."""
    unreleased = changelog.partition("## Unreleased\n")[2].partition("\n## ")[0]
    upgrading = unreleased.partition("### Upgrading\n")[2].partition("\n### ")[0]
    words = first_words.strip("* ")
    steps = re.findall(r"(?m)^- \**(.*)", upgrading)
    return bool(words) and any(step.startswith(words) for step in steps)


def drop(scratch: Path, name: str, step: str) -> None:
    if not has_upgrade_step(CHANGELOG.read_text(encoding="utf-8"), step):
        sys.exit(
            'Write the upgrade step in CHANGELOG.md first, under "Upgrading" in "Unreleased". '
            "Say what users must do and what they gain. Then give its first words as STEP."
        )
    before, now = surface.pinned(), current_surface(scratch)
    after = surface.with_break(before, now, name)
    if not (accepted := surface.breaches(before, after)):
        sys.exit(f"Nothing that starts with {name!r} is broken. Change the code first.")
    surface.pin(after)
    print(*accepted, sep="\n")


def pin_release(scratch: Path, again: bool) -> None:
    release, saved = RELEASES / __version__, scratch / "saved" / __version__
    if release.exists() and not again:
        sys.exit(f"{release} exists. If {__version__} was never released, add --again.")
    (scratch / "home").mkdir()
    with empty_home(scratch / "home") as home:
        live_in(home)
        home.save(saved)
    other_programs.save_all(scratch, saved)
    # A scratch folder, this clone, or the host's name as a Maildir or a Message-ID holds it.
    paths = "|".join(re.escape(f"{each}/") for each in (scratch.parent, CHANGELOG.parent))
    private = re.compile(rf"{paths}|[.@]{re.escape(gethostname())}\b".encode())
    for file in saved.rglob("*"):
        if file.is_file() and (found := private.search(content_of(file))):
            sys.exit(f"{file.relative_to(saved)} names this machine: {found[0].decode()}")
    shutil.rmtree(release, ignore_errors=True)
    shutil.copytree(saved, release)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        match sys.argv[1:]:
            case ["surface"]:
                pin_surface(Path(folder))
            case ["drop", name, step]:
                drop(Path(folder), name, step)
            case ["release"] | ["release", "--again"]:
                pin_release(Path(folder).resolve(), "--again" in sys.argv)
            case _:
                sys.exit(__doc__)
