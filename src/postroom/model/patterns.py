"""Regular expressions that are compiled on first use, since a command needs few of them."""

import re
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy` and `pickle` ask before `_source` is set
            raise AttributeError(name)
        # Python asks only for what is missing, so later calls go straight to the compiled one.
        found = vars(self)[name] = getattr(re.compile(*self._source), name)
        return found


def lazy_compile(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`. Use the result's methods, since `re`'s functions do not accept it."""
    return cast(re.Pattern[AnyStr], _LazyPattern(pattern, flags))
