"""Subjects without what replies, forwards and mailing lists put in front of them."""

import re

_REPLY = "re|aw|sv|antw|antwort|vs|odp|res|rif|r|ynt|vá|atb|απ|σχετ|отв|ответ|השב|رد"
_REPLY += "|回复|回覆|答复|答覆|返信|회신|답장"
_FORWARD = (
    "fwd?|wg|tr|rv|enc|vb|vl|fs|pd|i|doorst|ilt|továbbítás|πρθ|пересл|转发|轉寄|轉發|転送|전달"
)
_PREFIX = re.compile(
    rf"\s*+(?:(?:(?P<reply>{_REPLY})|{_FORWARD})\.?\s*+(?:[\[(]\d++[\])]|[\^*]\d++)?\s*+[:：]"
    r"|(?P<tag>\[[^\[\]]{0,80}+\])(?!\s*+$))",
    re.IGNORECASE,
)
_WRAPPED_FORWARD = re.compile(r"\[fwd?:(.*)\]", re.IGNORECASE)


def base_subject(subject: str) -> str:
    """The subject that a whole conversation shares, in its own case (after RFC 5256 2.1)."""
    base = _without_prefixes(subject)
    if wrapped := _WRAPPED_FORWARD.fullmatch(base):
        base = _without_prefixes(wrapped[1])
    return base.removesuffix("(fwd)").rstrip()


def is_reply(subject: str) -> bool:
    """Whether the first prefix, list tags aside, marks a reply. A forward is not one."""
    position = 0
    while prefix := _PREFIX.match(subject, position):
        if not prefix["tag"]:
            return bool(prefix["reply"])
        position = prefix.end()
    return False


def _without_prefixes(subject: str) -> str:
    position = 0
    while prefix := _PREFIX.match(subject, position):
        position = prefix.end()
    return " ".join(subject[position:].split())
