"""Add to what later versions must keep. See docs/compatibility.md.

pin.py surface    adds new public names to tests/compatibility/surface.txt
pin.py release    saves files that this version writes, in tests/compatibility/releases
"""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from postroom.version import __version__
from tests.compatibility import surface
from tests.compatibility.home import RELEASES, empty_home, restored
from tests.compatibility.living import live_in


def pin_surface(scratch: Path) -> None:
    with restored(RELEASES / "1.0.0", scratch) as (home, tools):
        now = surface.current(home, tools)
    before = surface.pinned()
    if breaches := surface.breaches(before, now):
        sys.exit("\n".join(["That would break callers:", *breaches]))
    surface.PINNED.write_text("".join(f"{line}\n" for line in sorted(now)), encoding="utf-8")
    print(f"{len(now - before)} lines added.")


def pin_release(scratch: Path) -> None:
    release = RELEASES / __version__
    if release.exists():
        sys.exit(f"{release} exists. Remove it only if {__version__} was never released.")
    (scratch / "home").mkdir()
    with empty_home(scratch / "home") as home:
        live_in(home)
        home.save(scratch / "saved")
    for file in (scratch / "saved").rglob("*"):
        if file.is_file() and scratch.name.encode() in file.read_bytes():
            sys.exit(f"{file.name} names a path of this machine.")
    shutil.copytree(scratch / "saved", release)


if __name__ == "__main__":
    job = {"surface": pin_surface, "release": pin_release}.get(" ".join(sys.argv[1:]))
    if job is None:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        job(Path(folder))
