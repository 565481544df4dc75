"""The tools that write mail. They load their feature when called, so listing them is quick."""

from typing import TYPE_CHECKING, Annotated

from postroom.changes.policy import why_not_writable
from postroom.features.call import Call
from postroom.features.compose.request import OMISSIBLE, ComposeRequest, naming_mail
from postroom.features.outbox import Staged, idempotence_key, open_outbox, report_staged
from postroom.model.errors import InvalidArgument
from postroom.outbox.policy import why_no_way_out, why_not_composable
from postroom.tools.arguments import (
    Between,
    InManual,
    Items,
    Keys,
    Objects,
    Pairs,
    check_arguments,
    parameters_of,
)
from postroom.tools.declaration import Effect, tool

if TYPE_CHECKING:
    from postroom.features.compose.drafts import SavedDraft
    from postroom.features.compose.each import EachPreview
    from postroom.features.compose.submission import MailPreview
    from postroom.features.compose.subscriptions import Unsubscribed

_FILE_KEYS = Keys(("path", "id", "part", "base64", "name", "type", "cid"))
_FILES = "A path, a mail's {id,part} or {base64,name}"
_REPLY = "An id, like reply_all, forward. Fills to, subject."
Mails = Annotated[Objects | None, Between(1, 50), "Separate mails; fields replace the call's."]
HeaderLines = Pairs | None
Omissions = Annotated[list[str] | None, f"What to leave out: {', '.join(OMISSIBLE)}."]
_OF_THE_CALL = ("each", "send_at", "dry_run")


@tool(
    Effect.CHANGE,
    why_not_writable,
    usual_arguments="to,subject,body,reply|reply_all|forward",
    rare_arguments=("without",),
    fixed_schema=True,
)
def save_draft(
    call: Call,
    to: list[str] | None = None,
    cc: list[str] | None = None,
    bcc: list[str] | None = None,
    subject: str | None = None,
    body: str | None = None,
    markdown: Annotated[bool, InManual("body is Markdown.")] = False,
    html: str | None = None,
    attachments: Annotated[Items | None, _FILE_KEYS, InManual(_FILES)] = None,
    reply: Annotated[str | None, InManual(_REPLY)] = None,
    reply_all: str | None = None,
    forward: str | None = None,
    as_attachment: Annotated[bool, InManual("For forward.")] = False,
    replace: Annotated[
        str | None, "A draft's id. Omitted fields stay; body replaces the quote too."
    ] = None,
    headers: HeaderLines = None,
    without: Omissions = None,
    from_: str | None = None,
    account: str | None = None,
) -> "SavedDraft":
    """As send_mail, but only saves in Drafts.

    Gives its `id` and `operation`, and a reply's `to` and `cc` (50 of each at most). The signature
    is added, and a reply or forward quotes the original. `to`, `cc` and `subject` override what a
    reply would have.

    With `markdown`, the mail also gets HTML made from `body` (100,000 characters at most): lists,
    links, emphasis, headings, tables and code. Raw HTML stays text, and a remote picture becomes a
    link. `![](cid:…)` shows an attachment. A forward keeps the original's formatting and pictures.

    `replace` saves a new draft, with a new id, and then moves the old one to Trash. A `body`
    replaces the whole text, so give `reply` again to keep the quote. In the owner's own HTML draft,
    the words that `body` repeats keep their formatting, and the pictures stay. With `markdown`,
    only an unchanged ending does, such as the signature.

    An attachment is a path inside `attachment_dirs`, or an object with one of `path`, `id` and
    `base64`, and optionally `name` and `type`. `id` with `part` takes an attachment from another
    mail, and without it the whole mail. `html` needs the setting `allow_html`, and shows an
    attachment that has a `cid` as `<img src="cid:…">`. `headers` adds header fields, such as
    Importance. Reply-To and Disposition-Notification-To (a read receipt) must name the owner.

    `without` leaves out what would come by itself: the signature, a reply's quote, or the
    attachments, Cc or Bcc of the original or the old draft.
    """
    from postroom.features.compose.drafts import store_draft

    request = ComposeRequest(
        account=account,
        from_=from_,
        to=to,
        cc=cc,
        bcc=bcc,
        subject=subject,
        body=body,
        markdown=markdown,
        html=html,
        attachments=attachments,
        reply=reply,
        reply_all=reply_all,
        forward=forward,
        as_attachment=as_attachment,
        headers=headers,
        replace=replace,
        without=without or (),
    )
    return store_draft(call, request)


@tool(
    Effect.SEND,
    why_not_composable,
    usual_arguments="to,subject,body,reply|reply_all|forward",
    rare_arguments=("without",),
    fixed_schema=True,
)
def send_mail(
    call: Call,
    to: list[str] | None = None,
    cc: list[str] | None = None,
    bcc: list[str] | None = None,
    subject: str | None = None,
    body: str | None = None,
    markdown: Annotated[bool, InManual("body is Markdown.")] = False,
    html: str | None = None,
    attachments: Annotated[Items | None, _FILE_KEYS, _FILES] = None,
    reply: Annotated[str | None, _REPLY] = None,
    reply_all: str | None = None,
    forward: str | None = None,
    as_attachment: Annotated[bool, InManual("For forward.")] = False,
    draft: Annotated[str | None, InManual("A draft's id.")] = None,
    replace: Annotated[str | None, "A draft to send changed."] = None,
    headers: HeaderLines = None,
    without: Omissions = None,
    from_: str | None = None,
    account: str | None = None,
    send_at: Annotated[str | None, InManual("ISO time.")] = None,
    each: Mails = None,
    dry_run: bool = False,
) -> "Staged | MailPreview | EachPreview":
    """Send, reply or forward. May await the owner's review: check `status` and `next`.

    Gives `operation` and `status`: `awaiting_review`, `approved` (it goes at `send_at`), `sending`,
    `sent`, `failed`, `unknown` (it may have gone), `cancelled` or `expired`. `refused` lists
    recipients that the server did not take, `warnings` what the owner should know, and `note`
    anything amiss. Over MCP, the review opens in the owner's browser, and the call waits up to 45
    seconds for their decision. `undo` cancels what has not left. The same call gives the same item,
    marked `repeated`, while that waits and for ten minutes after it was sent.

    The other arguments are those of save_draft. Once sent, the mail is filed in Sent, the
    original is marked answered or forwarded, and the draft goes to Trash. `dry_run` stages nothing,
    and gives the mail as it would be, with its `warnings` and `needs_review`.

    `each` stages up to 50 personal mails under one review, `operation` and `status`, as in
    `subject="Party", each=[{"to": "bo@example.org", "body": "Dear Bo, …"}, …]`. An object takes
    any argument but `send_at` and `dry_run`, and an empty value leaves the call's out. One bad
    object stages nothing. The owner may drop or edit single mails. `sent` counts those that left,
    `dropped` names those that the owner left out, and `not_done` those that failed, by their
    number from 1. If any failed, `status` is `failed`, and the same call tries only those again.
    `undo` stops the rest even while they are being sent.

    For a Thunderbird account the review is Thunderbird's compose window, and `undo` closes it.
    Several mails are reviewed on postroom's page instead.
    """
    from postroom.features.compose.submission import preview_mail, stage_mail

    request = ComposeRequest(
        account=account,
        from_=from_,
        to=to,
        cc=cc,
        bcc=bcc,
        subject=subject,
        body=body,
        markdown=markdown,
        html=html,
        attachments=attachments,
        reply=reply,
        reply_all=reply_all,
        forward=forward,
        as_attachment=as_attachment,
        headers=headers,
        draft=draft,
        replace=replace,
        without=without or (),
    )
    if each and len(each) > 1:
        from postroom.features.compose.each import preview_each, stage_each

        requests = _requests(request, each)
        return (preview_each if dry_run else stage_each)(call, requests, send_at)
    [request] = _requests(request, each or [{}])
    if dry_run:
        return preview_mail(call, request, send_at)
    key = idempotence_key(call, [request.as_key(), send_at])
    if earlier := open_outbox(call.room).repeat_of(key):
        return report_staged(call, earlier)
    return stage_mail(call, key, request, send_at)


def _requests(shared: ComposeRequest, each: Objects) -> list[ComposeRequest]:
    """Check each object as the call's own arguments were, and lay it over those."""
    parameters = parameters_of(send_mail)
    for name in _OF_THE_CALL:
        del parameters[name]
    requests = []
    for number, given in enumerate(each):
        with naming_mail(number, given.get("to")):
            for name in given.keys() & _OF_THE_CALL:
                raise InvalidArgument(f"{name} holds for the whole call.", hint="Give it there.")
            checked = check_arguments(parameters, given)
        named = [parameters[name].name for name, value in given.items() if value is not None]
        requests.append(shared.overlaid({name: checked.get(name) for name in named}))
    return requests


@tool(Effect.SEND, why_no_way_out)
def unsubscribe(
    call: Call, ids: Annotated[list[str], Between(1, 100), "One message per sender."]
) -> "Unsubscribed":
    """Unsubscribe, under one review.

    The result is that of send_mail. It uses RFC 8058's one-click request where that is offered,
    unless the owner's server found no valid DKIM signature over it, and otherwise mail. Senders
    that offer neither are listed under `failed`, and requests that went wrong under `not_done`.
    Unsubscribing tells a spammer that the address is read.
    """
    from postroom.features.compose.subscriptions import stage_unsubscribing

    return stage_unsubscribing(call, ids)
