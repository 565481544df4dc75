"""Signing in by typing a code on any other device (RFC 8628)."""

import time
from collections.abc import Callable

from postroom.model.errors import AuthFailed, ConnectionFailed
from postroom.sources.oauth.authority import Authority, Denied, Grant, seconds_in

SLOWER_BY = 5.0
_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:device_code"


def grant_by_device(authority: Authority, scope: str, tell: Callable[[str], None]) -> Grant:
    offer = authority.post(authority.require("device_url", authority.device_url), {"scope": scope})
    page = offer.get("verification_uri") or offer.get("verification_url")
    if not (page and offer.get("user_code") and offer.get("device_code")):
        raise AuthFailed("The provider gave no device code.", hint="Check device_url.")
    tell(f"On any device, open {page} and enter the code {offer['user_code']}")
    form = {"grant_type": _GRANT_TYPE, "device_code": str(offer["device_code"])}
    pause = max(seconds_in(offer, "interval", 5), 0.1)
    deadline = time.monotonic() + seconds_in(offer, "expires_in", 900)
    while time.monotonic() + pause < deadline:
        time.sleep(pause)
        try:
            return authority.grant(form)
        except ConnectionFailed:
            pause += SLOWER_BY
        except Denied as denial:
            if denial.error == "expired_token":
                break
            if denial.error == "slow_down":
                pause += SLOWER_BY
            elif denial.error != "authorization_pending":
                raise
    raise AuthFailed("The code expired before the sign-in was finished.", hint="Try again.")
