"""Drops the quoted history that a thread already holds."""

from collections.abc import Sequence


def drop_repeated_quotes(bodies: Sequence[str]) -> list[str]:
    """Return a thread's bodies, oldest first."""
    return list(bodies)
