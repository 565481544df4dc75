"""How large a query may be."""

from postroom.model.errors import LimitExceeded

MAX_CHARACTERS = 4000
MAX_DEPTH = 20
MAX_TERMS = 200


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise LimitExceeded(
            f"The query has more than {limit:,} {what}.", hint="Split it into smaller searches."
        )
