"""The Authorization header for a login."""

import base64
from collections.abc import Callable
from typing import NamedTuple

from postroom.sources.oauth.bearer import AccessToken


class Authorization(NamedTuple):
    user: str
    secret: Callable[[], str]

    def header(self, secret: str) -> str:
        """RFC 6750 for a token; else RFC 7617, in UTF-8."""
        if isinstance(secret, AccessToken):
            return f"Bearer {secret}"
        pair = f"{self.user}:{secret}".encode(errors="surrogateescape")
        return f"Basic {base64.b64encode(pair).decode()}"
