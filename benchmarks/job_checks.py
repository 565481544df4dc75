"""What must be true once a job is done, whichever server did it."""

from collections.abc import Iterable
from email import message_from_bytes
from email.utils import parseaddr
from typing import NamedTuple

from benchmarks.office import BO, GRACE, GROUP_MAIL, INES, NEWSLETTER, NEWSLETTER_ISSUES, Office
from tests.support.one_click import OneClickServer
from tests.support.smtp import SmtpServer

REPLY = "Count me in."


class Scene(NamedTuple):
    office: Office
    smtp: SmtpServer
    site: OneClickServer


def require(holds: object, fault: str) -> None:
    if not holds:
        raise RuntimeError(f"The job was not done: {fault}.")


def check_thread(scene: Scene, bodies: Iterable[str]) -> None:
    read = [" ".join(body.split()) for body in bodies]
    for text in scene.office.thread_texts:
        own = " ".join(text.split())
        require(any(body.startswith(own) for body in read), "a message's own text is missing")


def check_newsletters_are_in(scene: Scene, folder: str) -> None:
    with scene.office.mailbox.client() as client:
        for name in ("INBOX", "Archive"):
            client.select_folder(name, readonly=True)
            found = len(client.search(["FROM", NEWSLETTER]))
            require(found == NEWSLETTER_ISSUES * (name == folder), f"{name} holds {found} issues")


def check_reply(scene: Scene) -> None:
    [received] = scene.smtp.received
    everyone = {parseaddr(person)[1] for person in (GRACE, BO, INES)}
    require(set(received.recipients) == everyone, f"the reply went to {received.recipients}")
    with scene.office.mailbox.client() as client:
        client.select_folder("INBOX", readonly=True)
        [original] = client.fetch(client.search(["SUBJECT", GROUP_MAIL]), "ENVELOPE").values()
        client.select_folder("Sent", readonly=True)
        require(client.search(["SUBJECT", GROUP_MAIL, "BODY", REPLY]), "Sent has no copy")
    parent = message_from_bytes(received.raw)["In-Reply-To"].strip()
    require(parent == original[b"ENVELOPE"].message_id.decode(), "the reply is not in the thread")
