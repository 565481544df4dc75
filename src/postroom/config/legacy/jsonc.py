"""Reading another server's JSON configuration."""

import json
from pathlib import Path

from postroom.config.json_comments import strict_json
from postroom.model.errors import ConfigError


def parse_jsonc(text: str, path: Path) -> dict[str, object]:
    """Raises: ConfigError, which quotes no value."""

    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        table: dict[str, object] = {}
        for key, value in pairs:
            if key in table:  # the later one might lift a restriction
                raise ConfigError(f"{path}: the key {key!r} is written twice in one object.")
            table[key] = value
        return table

    try:
        bare = strict_json(text, with_any_spaces=True)
        document = json.loads(bare, object_pairs_hook=without_repeats)
        if isinstance(document, dict):
            return document
        complaint = "it must be one object, in braces"
    except json.JSONDecodeError as error:
        complaint = f"line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}"
    except (RecursionError, ValueError):
        complaint = "a value is too long or too deeply nested"
    # Raised out here, since the parser's exception holds the whole file.
    raise ConfigError(f"{path}: invalid JSON: {complaint}.")
