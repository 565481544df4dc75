"""unsubscribe."""

from datetime import datetime
from typing import Annotated

from postroom.app.desk import Desk
from postroom.model.errors import InvalidArgument, PostroomError, Unsupported
from postroom.model.message import Address, Extent, Headers
from postroom.model.sending import Parcel
from postroom.outbox import policy
from postroom.outbox.items import Item, unstaged
from postroom.tools.arguments import Between
from postroom.tools.declaration import Call, Effect, Json, tool
from postroom.tools.naming import Named, find_message
from postroom.tools.read.bodies import Bodies
from postroom.tools.results import clipped, within_budget
from postroom.tools.send.outgoing import stage_once
from postroom.tools.survey import Survey


@tool(Effect.SEND, policy.why_no_way_out)
def unsubscribe(
    call: Call, ids: Annotated[list[str], Between(1, 100), "One message per sender."]
) -> Json:
    """Unsubscribe from senders, under one review.

    The result is that of send_mail. It uses RFC 8058's one-click request where that is offered,
    and otherwise mail. Senders that offer neither are listed under `failed`, and requests that
    went wrong under `not_done`. Unsubscribing tells a spammer that the address is read.
    """
    failures: dict[str, PostroomError] = {}

    def stage(desk: Desk, request: str) -> Item:
        parcels = _parcels(call, desk, ids, failures)
        if not parcels:
            raise next(iter(failures.values()))
        senders = [parcel.about for parcel in parcels]
        summary = "unsubscribe from " + clipped(", ".join(senders), 300)
        return desk.stage(call.tool, request, unstaged(summary, parcels, desk.cautions(parcels)))

    result = stage_once(call, sorted(ids), stage)
    failed = (
        {"id": clipped(name, 100), "reason": error.code, "message": clipped(error.message, 400)}
        for name, error in failures.items()
    )
    return result | {"failed": within_budget(failed, 12_000)}


def _parcels(
    call: Call, desk: Desk, ids: list[str], failures: dict[str, PostroomError]
) -> list[Parcel]:
    from postroom.mime.headers import parse_headers

    survey, found = Survey(call), {}
    with survey.views() as views:
        survey.require_mail(views)
        for name in ids:
            try:
                found[name] = find_message(call.room, views, name, call.tool)
            except PostroomError as error:
                failures[name] = error
    bodies = Bodies(survey)
    parcels: dict[tuple[str, str], Parcel] = {}
    # The newest mail of a sender has the address that is likeliest to work.
    for name, named in sorted(found.items(), key=lambda pair: -pair[1].message.seq):
        try:
            headers = parse_headers(bodies.content(named, Extent.HEADERS).raw)
            about = (headers.mailing_list or named.message.sender).address.lower()
            if (named.account.name, about) not in parcels:
                parcel = _first_allowed(call, desk, _ways(named, headers, about), headers)
                parcels[named.account.name, about] = parcel
        except PostroomError as error:
            failures[name] = error
    return list({parcel.url or parcel.raw: parcel for parcel in parcels.values()}.values())


def _ways(named: Named, headers: Headers, about: str) -> list[Parcel | PostroomError]:
    from postroom.compose.addresses import parse_recipients
    from postroom.compose.building import new_message_id
    from postroom.compose.letter import Letter
    from postroom.compose.unsubscribing import mailtos, one_click_urls
    from postroom.outbox.parcels import parcel_of
    from postroom.sources import one_click

    account, key = named.account, named.account.source.key
    ways: list[Parcel | PostroomError] = []
    for url in one_click_urls(headers):
        try:
            one_click.check_url(url)
            ways.append(Parcel(key, url=url, about=about))
        except PostroomError as error:
            ways.append(error)
    # A list knows its member by the address that it wrote to.
    addressed = {each.address.lower() for each in (*headers.to, *headers.cc)}
    senders = sorted(account.addresses, key=lambda own: own.lower() not in addressed)
    for mailto in mailtos(headers):
        try:
            to = parse_recipients([mailto.address])
            if len(to) != 1 or not senders:
                raise InvalidArgument("Unsubscribing by mail needs one address, and one's own.")
            letter = Letter(
                sender=Address("", senders[0]),
                to=to,
                subject=mailto.subject,
                body=mailto.body,
                date=datetime.now().astimezone(),
                message_id=new_message_id(senders[0]),
            )
            ways.append(parcel_of(key, letter, about))
        except PostroomError as error:
            ways.append(error)
    return ways


def _first_allowed(
    call: Call, desk: Desk, ways: list[Parcel | PostroomError], headers: Headers
) -> Parcel:
    errors = [way for way in ways if isinstance(way, PostroomError)]
    for way in ways:
        if isinstance(way, Parcel):
            try:
                desk.check(call.tool, [way], desk.cautions([way]))
            except PostroomError as error:
                errors.append(error)
            else:
                return way
    if errors:
        raise errors[0]
    pages = [target for target in headers.unsubscribe if target.lower().startswith("http")]
    offer = f"only a page for the owner to open: {pages[0]}" if pages else "no way to unsubscribe"
    raise Unsupported(f"This mail offers {offer}", hint="update_mail can archive or trash it.")
