"""The jobs that mcp-email-server can do, each in the cheapest sure way that we found."""

import re
from datetime import timedelta
from email.utils import parseaddr
from itertools import count
from typing import Any

from benchmarks import office
from benchmarks.job_checks import (
    REPLY,
    Scene,
    check_newsletters_are_in,
    check_reply,
    check_thread,
    require,
)
from benchmarks.peers import PEER_ACCOUNT, Session

_MOST = 100  # of a page, and of the ids in one change


def _call(session: Session, tool: str, **arguments: Any) -> Any:
    return session.call(tool, account_name=PEER_ACCOUNT, **arguments)


def _list(session: Session, **filters: Any) -> list[Any]:
    found = []
    for number in count(1):
        page = _call(session, "list_emails_metadata", page=number, page_size=_MOST, **filters)
        found += page["emails"]
        if len(found) >= page["total"]:
            break
    return found


def needs_reply(session: Session, scene: Scene) -> None:
    """It trusts the answered flag, and leaves it to the assistant to pick out the people."""
    since = (scene.office.now - timedelta(days=14)).isoformat()
    listed = _list(session, since=since, answered=False, to_address=scene.office.mailbox.user)
    require(set(office.UNANSWERED) <= {each["subject"] for each in listed}, "one is not listed")


def thread(session: Session, scene: Scene) -> None:
    bodies = []
    for folder in ("INBOX", "Sent"):
        ids = [each["email_id"] for each in _list(session, mailbox=folder, subject=office.THREAD)]
        read = _call(session, "get_emails_content", mailbox=folder, email_ids=ids)
        bodies += [each["body"] for each in read["emails"]]
    check_thread(scene, bodies)


def archive(session: Session, scene: Scene) -> None:
    """A move gives no new UIDs, so the way back starts with another listing."""
    for source, target in (("INBOX", "Archive"), ("Archive", "INBOX")):
        listed = _list(session, mailbox=source, from_address=office.NEWSLETTER)
        for start in range(0, len(listed), _MOST):
            session.text(
                "move_emails",
                account_name=PEER_ACCOUNT,
                email_ids=[each["email_id"] for each in listed[start : start + _MOST]],
                source_mailbox=source,
                destination_mailbox=target,
            )
        check_newsletters_are_in(scene, target)


def archive_in_raw_imap(session: Session, scene: Scene) -> None:
    """With `email_command`, which the owner must switch on."""

    def imap(*lines: str) -> str:
        commands = [{"command": line} for line in lines]
        return session.text("email_command", account_name=PEER_ACCOUNT, commands=commands)

    found = imap("SELECT INBOX", f'UID SEARCH FROM "{office.NEWSLETTER}"')
    uids = max(re.findall(r"\d+(?: \d+)+", found), key=len).replace(" ", ",")
    moved = imap("SELECT INBOX", f"UID MOVE {uids} Archive")
    check_newsletters_are_in(scene, "Archive")
    [new_uids] = set(re.findall(r"COPYUID \d+ \S+ ([\d:,]+)", moved))
    imap("SELECT Archive", f"UID MOVE {new_uids} INBOX")
    check_newsletters_are_in(scene, "INBOX")


def reply_all(session: Session, scene: Scene) -> None:
    [original] = _list(session, subject=office.GROUP_MAIL)
    everyone = [parseaddr(each)[1] for each in (original["sender"], *original["recipients"])]
    session.text(
        "send_email",
        account_name=PEER_ACCOUNT,
        recipients=[each for each in everyone if each != scene.office.mailbox.user],
        subject=f"Re: {original['subject']}",
        body=REPLY,
        in_reply_to=original["message_id"],
    )
    check_reply(scene)
