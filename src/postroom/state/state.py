"""The state file. Append to the migrations; never edit one that was released."""

from pathlib import Path

from postroom.system.database import Database

_MIGRATIONS = [
    """
    CREATE TABLE downloaded(
        account TEXT NOT NULL,
        hour INTEGER NOT NULL,
        bytes INTEGER NOT NULL,
        PRIMARY KEY(account, hour)
    ) WITHOUT ROWID;
    """
]


def open_state(state_dir: Path) -> Database:
    return Database(state_dir / "state.sqlite", _MIGRATIONS, synchronous="FULL")
