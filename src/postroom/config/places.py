"""Where postroom keeps its files."""

import os
from pathlib import Path

from postroom.config.settings import Places


def find_places(config_file: Path | None = None) -> Places:
    """Under POSTROOM_HOME if it is set, else in the platform's folders. Creates nothing."""
    if home := os.environ.get("POSTROOM_HOME", "").strip():
        config_dir = _absolute(home)
        state_dir, cache_dir = config_dir / "state", config_dir / "cache"
    else:
        from platformdirs import PlatformDirs

        folders = PlatformDirs("postroom", appauthor=False)
        config_dir = folders.user_config_path
        state_dir, cache_dir = folders.user_state_path, folders.user_cache_path
    return Places(_absolute(config_file or config_dir / "config.toml"), state_dir, cache_dir)


def _absolute(path: Path | str) -> Path:
    # MCP clients start us without a shell, so nobody else expands `~`.
    return Path(os.path.expanduser(path)).absolute()
