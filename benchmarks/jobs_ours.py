"""Each job with postroom's tools."""

from benchmarks import office
from benchmarks.job_checks import (
    REPLY,
    Scene,
    check_newsletters_are_in,
    check_reply,
    check_thread,
    require,
)
from benchmarks.peers import Session
from tests.support.invitations import GRACE, reply_in


def _newest(session: Session, query: str) -> str:
    return str(session.call("search_mail", query=query, limit=1)["items"][0]["id"])


def needs_reply(session: Session, scene: Scene) -> None:
    listed = {item["subject"] for item in session.call("get_briefing")["needs_reply"]}
    require(listed - {office.INVITATION} == set(office.UNANSWERED), f"it listed {listed}")


def invoice(session: Session, scene: Scene) -> None:
    query = f"invoice from:paperworks on:{scene.office.march:%Y-%m}"
    [file] = session.call("search_mail", query=query, group="attachment")["items"]
    text = session.call("read_attachment", id=file["id"], part=file["part"])["text"]
    require(office.MARCH_AMOUNT in text, "the amount is not in the text")


def thread(session: Session, scene: Scene) -> None:
    read = session.call("read_thread", id=_newest(session, f'subject:"{office.THREAD}"'))
    check_thread(scene, (item["body"] for item in read["items"]))


def archive(session: Session, scene: Scene) -> None:
    plan = session.call("update_mail", query=f"from:{office.NEWSLETTER}", move_to="archive")
    session.call("update_mail", plan=plan["plan"])
    check_newsletters_are_in(scene, "Archive")
    session.call("undo")
    check_newsletters_are_in(scene, "INBOX")


def reply_all(session: Session, scene: Scene) -> None:
    original = _newest(session, f'subject:"{office.GROUP_MAIL}"')
    session.call("send_mail", reply_all=original, body=REPLY)
    check_reply(scene)


def unsubscribe(session: Session, scene: Scene) -> None:
    session.call("unsubscribe", ids=[_newest(session, "from:inkwell")])
    [request] = scene.site.requests
    require(office.SHOP in request.path, f"the request went to {request.path}")
    require(b"One-Click" in request.body, "the request was not one-click")


def accept(session: Session, scene: Scene) -> None:
    session.call("respond_to_invite", id=_newest(session, "has:invite budget"), response="accept")
    [received] = scene.smtp.received
    _, event = reply_in(received)
    require(received.recipients == (GRACE,), "the answer did not go to the organizer")
    require(event["ATTENDEE"].params["PARTSTAT"] == "ACCEPTED", "the answer is no acceptance")
