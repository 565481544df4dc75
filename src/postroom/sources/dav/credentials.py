"""All that the client knows of logging in: a function that gives an Authorization header."""

import base64
from collections.abc import Callable

Authorization = Callable[[], str]


def basic(user: str, password: Callable[[], str]) -> Authorization:
    """RFC 7617, in UTF-8."""

    def header() -> str:
        pair = f"{user}:{password()}".encode(errors="surrogateescape")
        return f"Basic {base64.b64encode(pair).decode()}"

    return header
