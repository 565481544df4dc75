"""Writing the add-ons of a profile to files, which its owner then installs in Thunderbird."""

from pathlib import Path

from postroom.model.errors import InvalidArgument, StorageError, describe
from postroom.sources.thunderbird.live.packing import pack
from postroom.sources.thunderbird.live.pairing import (
    new_pairing,
    read_pairing,
    save_pairing,
)
from postroom.system.files import write_secret_file

_FILE_NAMES = {"postroom": "postroom.xpi", "experiment": "postroom-experiment.xpi"}


def default_folder() -> Path:
    """A Snap can read no hidden folder, and Downloads is often synced to a cloud."""
    return Path.home() / "postroom-addons"


def write_addons(profile_path: Path, state_dir: Path, folder: Path) -> dict[str, Path]:
    """The files by add-on. An earlier secret is kept, so what is installed goes on working."""
    if folder.resolve().is_relative_to(profile_path.resolve()):
        raise InvalidArgument(
            f"{folder} is in Thunderbird's profile, where postroom never writes.",
            hint="Name another folder with --to.",
        )
    pairing = read_pairing(profile_path, state_dir) or new_pairing(profile_path)
    files = {addon: folder.absolute() / name for addon, name in _FILE_NAMES.items()}
    try:
        save_pairing(profile_path, state_dir, pairing)
        for addon, path in files.items():
            write_secret_file(path, pack(addon, pairing))
    except OSError as fault:
        raise StorageError(f"The add-ons cannot be written: {describe(fault)}.") from fault
    return files
