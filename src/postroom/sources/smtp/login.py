"""AUTH PLAIN and LOGIN in UTF-8, which smtplib's own login cannot do."""

import re
from base64 import b64encode
from collections.abc import Callable

from postroom.model.errors import AuthFailed
from postroom.sources.smtp.credentials import Credentials
from postroom.sources.smtp.providers import login_hint
from postroom.sources.smtp.session import Reply, Session

_CONTINUE = 334
_ACCEPTED = 235
_MAX_COMMAND_BYTES = 510  # RFC 5321 4.5.3.1.4


def log_in(session: Session, find_credentials: Callable[[], Credentials]) -> None:
    """Tries once: providers lock an account after a few refusals."""
    offered = session.esmtp_features["auth"].upper().replace("=", " ").split()
    if "PLAIN" not in offered and "LOGIN" not in offered:
        raise AuthFailed(
            f"{session.where} offers neither PLAIN nor LOGIN, which are all that postroom has.",
            hint="If it takes mail without a login, set login = false in the account's smtp.",
        )
    credentials = find_credentials()
    user, password = (text.encode(errors="surrogateescape") for text in credentials)
    plain = b64encode(b"\0" + user + b"\0" + password)
    if "PLAIN" not in offered:
        lines = [b"AUTH LOGIN", b64encode(user), b64encode(password)]
    elif len(at_once := b"AUTH PLAIN " + plain) <= _MAX_COMMAND_BYTES:
        lines = [at_once]
    else:
        lines = [b"AUTH PLAIN", plain]
    for line in lines:
        reply = session.ask(line.decode())
        if reply.code != _CONTINUE:
            break
    if reply.code == _ACCEPTED:
        return
    reply = _without((plain, b64encode(password), password), reply)
    what = f"the login of {credentials.user}"
    if reply.code // 100 == 4:
        raise session.refusal(what, reply)
    raise AuthFailed(f"{session.where} refused {what}: {reply}", hint=login_hint(session.endpoint))


def _without(secrets: tuple[bytes, ...], reply: Reply) -> Reply:
    """Some servers repeat the line that they refuse, or the start of it."""
    text = reply.text
    for secret in filter(None, (secret.strip() for secret in secrets)):
        text = text.replace(secret, b"***")
    return reply._replace(text=re.sub(rb"[A-Za-z0-9+/]{24,}=*", b"***", text))
