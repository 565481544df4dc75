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

    CREATE TABLE saved_searches(
        key TEXT PRIMARY KEY,  -- the name, without case
        name TEXT NOT NULL,
        query TEXT NOT NULL
    ) WITHOUT ROWID;

    CREATE TABLE operations(
        serial INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        time INTEGER NOT NULL,
        tool TEXT NOT NULL,
        summary TEXT NOT NULL,
        places TEXT NOT NULL,  -- JSON: each account and folder that it concerns
        undoes INTEGER REFERENCES operations,
        depth INTEGER NOT NULL,  -- 1 for an undo, 2 for the undo of an undo, and so on
        closed INTEGER NOT NULL DEFAULT 0  -- an undo of it has run to its end
    );

    -- One row for each step that was, or was about to be, taken at a source.
    CREATE TABLE journal(
        serial INTEGER PRIMARY KEY,
        operation INTEGER NOT NULL REFERENCES operations,
        time INTEGER NOT NULL,
        account TEXT NOT NULL,  -- its key
        kind TEXT NOT NULL,
        message TEXT NOT NULL,
        spot TEXT NOT NULL,  -- where the copy lay
        status TEXT NOT NULL,  -- intended, done, failed or unknown
        reverses INTEGER REFERENCES journal,
        reversed INTEGER NOT NULL DEFAULT 0,
        details TEXT NOT NULL  -- JSON
    );
    CREATE INDEX journal_by_operation ON journal(operation);
    CREATE INDEX journal_by_time ON journal(account, time);
    CREATE INDEX journal_of_moves ON journal(spot) WHERE kind = 'move';
    CREATE INDEX journal_of_rarities ON journal(kind) WHERE kind IN ('rename_folder', 'half_move');
    CREATE INDEX journal_unsettled ON journal(account) WHERE status IN ('intended', 'unknown');

    CREATE TABLE plans(
        id TEXT PRIMARY KEY,
        expires INTEGER NOT NULL,
        operation INTEGER REFERENCES operations,  -- once it has begun
        position INTEGER NOT NULL DEFAULT 0,  -- the steps before it are settled
        details TEXT NOT NULL  -- JSON
    );

    -- What we changed at a server, for as long as its mirror on disk does not show it.
    CREATE TABLE overlay_folders(
        account TEXT NOT NULL,
        folder TEXT NOT NULL,
        revision INTEGER NOT NULL,
        details TEXT NOT NULL,  -- JSON
        PRIMARY KEY(account, folder)
    ) WITHOUT ROWID;
    CREATE TABLE overlay_copies(
        account TEXT NOT NULL,
        folder TEXT NOT NULL,
        uid INTEGER NOT NULL,
        details TEXT NOT NULL,  -- JSON
        PRIMARY KEY(account, folder, uid)
    ) WITHOUT ROWID;
    """
]


def open_state(state_dir: Path) -> Database:
    return Database(state_dir / "state.sqlite", _MIGRATIONS, synchronous="FULL")
