"""`${NAME}` in a setting stands for an environment variable."""

import os
import re

VARIABLE_PATTERN = r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}"
_VARIABLE_OR_ESCAPE = re.compile(rf"\$\$\{{|{VARIABLE_PATTERN}")


class UnsetVariable(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(f"the environment variable {name} is not set")


def expand_variables(text: str) -> str:
    """`$${` is a literal `${`, and any other `$` stands for itself. Raises UnsetVariable."""
    return _VARIABLE_OR_ESCAPE.sub(_replacement, text)


def as_literal(text: str) -> str:
    """What `expand_variables` turns into this very text."""
    return text.replace("${", "$${")


def _replacement(match: re.Match[str]) -> str:
    name = match[1]
    if name is None:
        return "${"
    if name not in os.environ:
        raise UnsetVariable(name)
    return os.environ[name]
