"""A letter's request for a read receipt, which may go to the owner alone."""

from collections.abc import Sequence
from dataclasses import replace

from postroom.app.account import Account
from postroom.compose.addresses import address_key, ascii_address, parse_recipients
from postroom.compose.headers import RECEIPT_TO
from postroom.compose.letter import Letter
from postroom.model.errors import PermissionDenied, PostroomError
from postroom.model.message import Address
from postroom.tools.send.identities import identity_for


def with_receipt(letter: Letter, account: Account, asked: Sequence[Address]) -> Letter:
    """A stored draft's request is kept if a caller could have made it, and else dropped."""
    people = asked or _stored(letter, account)
    strangers = [
        each.address
        for each in people
        if address_key(each.address) != address_key(letter.sender.address)
        and not identity_for(account, each.address)
    ]
    if strangers and asked:
        raise PermissionDenied(
            f"A read receipt cannot go to {strangers[0][:200]}, which is not the owner's address.",
            hint=f"Set {RECEIPT_TO} to {letter.sender.address}.",
        )
    headers = [each for each in letter.headers if each[0] != RECEIPT_TO]
    if people and not strangers:
        headers.append((RECEIPT_TO, ", ".join(ascii_address(each.address) for each in people)))
    return replace(letter, headers=tuple(headers))


def _stored(letter: Letter, account: Account) -> Sequence[Address]:
    if account.source.is_sent_by_client:  # which asks for one as the identity says
        return ()
    try:
        return parse_recipients([value for name, value in letter.headers if name == RECEIPT_TO])
    except PostroomError:
        return ()
