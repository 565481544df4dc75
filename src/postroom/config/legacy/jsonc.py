"""JSON with comments and trailing commas."""

import json
import re
from pathlib import Path

from postroom.model.errors import ConfigError

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|[^\S\n]|\u200b")
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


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
        bare = _TRAILING_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text))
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


def _blanked(match: re.Match[str]) -> str:
    """Strings stay, and so do the positions that an error names."""
    if match[0].startswith("/*") and not match[0].endswith("*/"):
        return match[0]
    return match[1] or re.sub(r"[^\n]", " ", match[0])
