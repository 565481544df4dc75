"""mail-mcp's safety switches and limits."""

from postroom.config.keys import BOOLEAN
from postroom.config.kinds import ListOf
from postroom.config.legacy.fields import POSITIVE, Fields
from postroom.config.recipients import Entry
from postroom.config.tables import Values

DOMAINS = ListOf(Entry(takes_addresses=False))
_MIB = 1 << 20
_DEFAULT_LIMITS = {"maxBulk": 200, "maxAttachmentBytes": 15 * _MIB, "maxMessageBytes": 35 * _MIB}
# Our own bounds, which no setting lowers.
_LEAST = {"maxPageSize": 200, "maxBodyChars": 40_000, "maxMessageBytes": _MIB}


def restrictions(account: Fields) -> Values:
    """Fields of `AccountSettings`, for what the switches forbid."""
    values: Values = {}
    if account.take("readOnly", BOOLEAN):
        values |= {"read_only": True, "send": "off"}
    if not account.take("allowSend", BOOLEAN, True):
        values["send"] = "off"
    if not account.take("allowDelete", BOOLEAN, True):
        values |= {"allow_delete": False, "allow_move": False, "allow_purge": False}
    if not account.take("allowPermanentDelete", BOOLEAN, True):
        values["allow_purge"] = False
    if domains := account.take("recipientDomainAllowList", DOMAINS):
        values["allowed_recipients"] = domains
    if "sendRateLimit" in account:
        rate = account.under("sendRateLimit")
        most, window = rate.take("max", POSITIVE), rate.take("windowMs", POSITIVE)
        rate.finish()
        if not (most and window):
            raise rate.at("max" if most else "windowMs").error(
                "makes a rate limit only with both a maximum and a window",
                "Set max and windowMs, or MAIL_SEND_RATE_MAX and MAIL_SEND_RATE_WINDOW_MS.",
            )
        values["send_rates"] = ((most, window / 1000),)
    return values


def read_limits(limits: Fields, inherited: dict[str, int] = _DEFAULT_LIMITS) -> dict[str, int]:
    numbers = dict(inherited)
    for key in {**_DEFAULT_LIMITS, **_LEAST}:
        if number := limits.take(key, POSITIVE):
            if number < _LEAST.get(key, 1):
                raise limits.at(key).error(
                    f"is below {_LEAST[key]}, which postroom cannot honour", "Raise or remove it."
                )
            numbers[key] = number
    limits.ignore("pageSize", "maxSortCandidates", "bulkBudgetMs")
    limits.finish()
    return numbers


def limit_fields(numbers: dict[str, int]) -> Values:
    return {
        "max_changes_per_call": numbers["maxBulk"],
        "max_message_mb": numbers["maxMessageBytes"] // _MIB,
        "max_attachment_bytes": min(numbers["maxAttachmentBytes"], numbers["maxMessageBytes"]),
    }
