"""Handing one mail to the server, and knowing whether it took it."""

import contextlib
import re
from collections.abc import Callable

from postroom.model.errors import LimitExceeded, Unsupported
from postroom.model.sending import Refusal, Uncertain
from postroom.sources.smtp.session import Lost, Session
from postroom.sources.smtp.wire import Outgoing

# RFC 5321 4.5.3.2.6: servers scan the mail before they answer.
VERDICT_SECONDS = 600.0
_LAST_WORDS_SECONDS = 1.0
_START_INPUT = 354
_CLOSING = 421


def transfer(session: Session, outgoing: Outgoing, committing: Callable[[], None]) -> list[Refusal]:
    """As `Sender.send`."""
    sender, recipients = outgoing.envelope
    reply = session.ask(" ".join([f"MAIL FROM:<{sender}>", *_parameters(session, outgoing)]))
    if not reply.is_positive:
        raise session.refusal(f"mail from {sender}", reply)
    refusals = []
    for recipient in recipients:
        reply = session.ask(f"RCPT TO:<{recipient}>")
        if reply.code == _CLOSING:
            raise session.refusal("to go on", reply)
        if not reply.is_positive:
            refusals.append(Refusal(recipient, str(reply)))
    if len(refusals) < len(recipients):
        _upload(session, outgoing.data)
        committing()
        _finish(session)
    return refusals


def _parameters(session: Session, outgoing: Outgoing) -> list[str]:
    parameters = []
    if session.has_extn("size"):
        limit = session.esmtp_features["size"]
        if re.fullmatch("[0-9]{1,20}", limit) and 0 < int(limit) < outgoing.size:
            raise LimitExceeded(
                f"The mail is {outgoing.size:,} bytes; {session.where} takes {int(limit):,}.",
                hint="Attach less. Encoding makes a file a third larger.",
            )
        parameters.append(f"SIZE={outgoing.size}")
    if outgoing.needs_utf8:
        if not session.has_extn("smtputf8"):
            raise Unsupported(f"{session.where} lacks SMTPUTF8, which {outgoing.needs_utf8} needs.")
        parameters.append("SMTPUTF8")
    if outgoing.is_8bit:
        if not session.has_extn("8bitmime"):
            raise Unsupported(f"{session.where} lacks 8BITMIME, and the mail is not all ASCII.")
        parameters.append("BODY=8BITMIME")
    return parameters


def _upload(session: Session, data: bytes) -> None:
    """All but the final dot, without which the server delivers nothing."""
    reply = session.ask("DATA")
    if reply.code != _START_INPUT:
        raise session.refusal("the mail", reply)
    try:
        session.send(data)
    except Lost:
        # A server that hangs up on a mail has often said why.
        with contextlib.suppress(Lost, OSError):
            session.wait_up_to(_LAST_WORDS_SECONDS)
            if (reply := session.getreply()).code >= 400:
                raise session.refusal("the mail", reply) from None
        raise


def _finish(session: Session) -> None:
    session.wait_up_to(max(session.endpoint.timeout, VERDICT_SECONDS))
    try:
        reply = session.ask(".")
    except Lost as lost:
        cause = lost.message
    else:
        if reply.is_positive:
            return
        if reply.code >= 400:
            raise session.refusal("the mail", reply)
        cause = f"{session.where} answered: {reply}"
    raise Uncertain(
        f"The mail was handed over and may have been sent. {cause}",
        hint="Look in Sent, or ask a recipient, before sending it again.",
    )
