"""The caps on how many messages may be changed.

A cap that the owner set, here or in another server's settings, is a refusal. A default cap only
bounds what is changed unseen: a plan beyond it needs the owner's approval, and once approved it
does not count against that cap. An undo is never capped.
"""

import time
from collections import Counter
from collections.abc import Iterable, Mapping

from postroom.changes import journal
from postroom.changes.mailboxes import Mailbox, Mailboxes
from postroom.changes.steps import Step
from postroom.config.policy import section_of, setting_name
from postroom.model.errors import LimitExceeded
from postroom.system.database import Transaction

_DAY_SECONDS = 86_400
_PER_CALL, _PER_DAY = "max_changes_per_call", "max_changes_per_day"
_DAILY_HINT = "Change fewer, or wait. Only the owner can raise the setting."


def counted(steps: Iterable[Step]) -> dict[str, int]:
    """The number of messages that count against the caps, by account."""
    messages = {step.mail for step in steps if step.message and not step.reverses}
    return dict(Counter(account for account, _ in messages))


def check(db: Transaction, mailboxes: Mailboxes, counts: Mapping[str, int]) -> None:
    """Raise LimitExceeded if a change that the owner has not approved passes any cap."""
    check_owners(db, mailboxes, counts)
    if why := why_review(db, mailboxes, counts):
        raise LimitExceeded(why, hint=_DAILY_HINT)


def check_owners(
    db: Transaction, mailboxes: Mailboxes, counts: Mapping[str, int], operation: int = 0
) -> None:
    """Raise LimitExceeded if a change passes a cap that the owner set.

    `counts` includes whatever its `operation` has changed already.
    """
    _check_shared(db, mailboxes, counts, operation)
    for account, count in counts.items():
        mailbox = mailboxes[account]
        check_per_call(mailbox, count)
        if (most := _owners_cap(mailbox, _PER_DAY)) is None:
            continue
        if (used := _used(db, account, operation)) + count > most:
            raise LimitExceeded(
                f"{_would_change(count)}, and {_left(most - used)} for these 24 hours:"
                f" {section_of(mailbox.name)}.{_PER_DAY} = {most}.",
                hint=_DAILY_HINT,
            )


def check_per_call(mailbox: Mailbox, count: int) -> None:
    """Raise LimitExceeded if the owner allows one call fewer messages."""
    if (most := _owners_cap(mailbox, _PER_CALL)) is not None and count > most:
        raise LimitExceeded(
            f"{_would_change(count)}: {section_of(mailbox.name)}.{_PER_CALL} = {most}.",
            hint="Narrow the query, by date for instance. Only the owner can raise the setting.",
        )


def why_review(db: Transaction, mailboxes: Mailboxes, counts: Mapping[str, int]) -> str:
    """A sentence on the default cap that a change passes, if any. Call `check_owners` first."""
    for account, count in counts.items():
        settings = mailboxes[account].settings
        if count > settings.max_changes_per_call:
            return f"It changes more than {settings.max_changes_per_call:,} messages at once."
        if count > left_today(db, mailboxes[account]):
            return (
                f"With it, more than {settings.max_changes_per_day:,} messages would be changed"
                " in 24 hours."
            )
    return ""


def left_today(db: Transaction, mailbox: Mailbox) -> int:
    """How many more messages may be changed now without an approval."""
    account = mailbox.source.key
    unseen = journal.changed_since(db, account, time.time() - _DAY_SECONDS)
    left = mailbox.settings.max_changes_per_day - unseen
    if (most := _owners_cap(mailbox, _PER_DAY)) is not None:
        left = min(left, most - _used(db, account))
    return max(0, left)


def _owners_cap(mailbox: Mailbox, key: str) -> int | None:
    sections = mailbox.settings.sections or (mailbox.settings,)
    return min((getattr(each, key) for each in sections if key in each.written), default=None)


def _used(db: Transaction, account: str, but: int = 0) -> int:
    return journal.changed_since(
        db, account, time.time() - _DAY_SECONDS, approved_too=True, but=but
    )


def _check_shared(
    db: Transaction, mailboxes: Mailboxes, counts: Mapping[str, int], operation: int
) -> None:
    caps = {
        each.source.key: cap
        for each in mailboxes
        if (cap := each.settings.max_shared_changes_per_day) is not None
    }
    if not (bound := caps.keys() & counts.keys()):
        return
    count, most = sum(counts[key] for key in bound), min(caps[key] for key in bound)
    if (used := sum(_used(db, key, operation) for key in caps)) + count > most:
        strictest = next(mailboxes[key].settings for key in caps if caps[key] == most)
        raise LimitExceeded(
            f"{_would_change(count)}, and {_left(most - used)} for"
            f" these 24 hours: {setting_name(strictest, 'max_shared_changes_per_day')}"
            f" allows {most}.",
            hint=_DAILY_HINT,
        )


def _would_change(count: int) -> str:
    return f"That would change {count} message{'s' * (count != 1)}"


def _left(count: int) -> str:
    return "1 is left" if count == 1 else f"{max(0, count)} are left"
