"""Writes an outgoing message's text and HTML: its own words, the signature, then the original."""

from dataclasses import replace
from typing import NamedTuple

from postroom.app.account import Account
from postroom.config.policy import setting_name
from postroom.features.compose.authorship import Author
from postroom.features.compose.request import ComposeRequest
from postroom.formats.compose import replies
from postroom.formats.compose.drafts import content_ids_in
from postroom.formats.compose.formatting import (
    html_after_edit,
    html_of,
    layout_of,
    pictures_of,
    with_html,
)
from postroom.formats.compose.html import check_html
from postroom.formats.compose.marks import with_whole_links
from postroom.formats.compose.message import OutgoingMessage
from postroom.formats.compose.rewording import as_text_part
from postroom.formats.html.convert import convert_html
from postroom.model.errors import OWNER_ONLY, InvalidArgument, PermissionDenied
from postroom.model.wording import counted


class Appendix(NamedTuple):
    """The quotation of a reply, or the mail that is forwarded."""

    text: str = ""
    html: str = ""  # only of a forward
    author: Author = Author.OTHER


def with_body(
    mail: OutgoingMessage,
    request: ComposeRequest,
    account: Account,
    stored_by: Author | None,
    signature: str,
    appendix: Appendix,
) -> tuple[OutgoingMessage, Author]:
    """Return the message, and whose HTML it has. `stored_by` is None unless `mail` is a draft."""
    is_written = stored_by is None or bool(request.body or request.html)
    if is_written:
        body, html, author = _written(mail, request, account, stored_by)
    else:
        body, html, author = _stored(mail, request, account, stored_by or Author.OTHER)
    is_signed = is_written and "signature" not in request.without
    signature = replies.signature_block(signature, body) if is_signed else ""
    if not is_written and appendix.text in body:
        appendix = Appendix()
    if signature or appendix.text:
        pictures = pictures_of(mail)
        layout = layout_of(body, html, pictures) if html else None
        ending = _joined(signature, "" if appendix.html else appendix.text)
        if html and (not layout or layout.box):
            html = replies.html_followed_by(html, ending, appendix.html)
        elif html or appendix.html:
            note, is_markdown = _joined(body.rstrip(), ending), bool(layout and layout.is_markdown)
            html = html_of(note, is_markdown=is_markdown, pictures=pictures) + appendix.html
        body = f"{body.rstrip()}\n\n{_joined(signature, appendix.text)}"
    author = author if appendix.author == Author.OTHER else appendix.author
    return with_html(replace(mail, body=body), html), author


def taken_content_ids(mail: OutgoingMessage, appendix: Appendix) -> set[str]:
    """Return those that the owner's draft or a forwarded mail shows, even if it lacks the file."""
    layout = layout_of(mail.body, mail.html, pictures_of(mail)) if mail.html else None
    theirs = (layout.box if layout else mail.html) + appendix.html
    return {each.casefold() for each in content_ids_in(theirs)}


def lost_in_rewording(old: OutgoingMessage, new: OutgoingMessage) -> list[str]:
    """Return clauses on what the owner's draft lost by getting a new body."""
    if not old.html or layout_of(old.body, old.html, pictures_of(old)):
        return []
    lost = ["the draft's formatting cannot be kept, so it goes as plain text"] * (not new.html)
    if unseen := len(" ".join(convert_html(old.html, "text").withheld.split())):
        amount, verb = counted(unseen, "character"), "is" if unseen == 1 else "are"
        lost.append(f"{amount} of the draft that a reader may not see {verb} left out")
    return lost


def _written(
    mail: OutgoingMessage, request: ComposeRequest, account: Account, stored_by: Author | None
) -> tuple[str, str, Author]:
    body = request.body or ""
    if request.html:
        if request.markdown:
            raise InvalidArgument("Give either markdown or html, since markdown makes the HTML.")
        _require_opt_in(account, "HTML mail is off")
        shown = check_html(request.html)
        return body or shown, request.html, Author.ASSISTANT
    old = mail if stored_by == Author.OTHER else replace(mail, html="")
    if mail.html or request.markdown:
        body = with_whole_links(body, mail.html)
    if not request.markdown:
        body = as_text_part(body, old.html)
    html = html_after_edit(old, body, pictures_of(mail), is_markdown=request.markdown)
    return body, html, Author.OTHER


def _stored(
    mail: OutgoingMessage, request: ComposeRequest, account: Account, author: Author
) -> tuple[str, str, Author]:
    if not mail.html:
        html = html_after_edit(mail, mail.body, pictures_of(mail), is_markdown=request.markdown)
        return mail.body, html, Author.OTHER
    if author == Author.OTHER:
        return mail.body, mail.html, author
    _require_opt_in(account, "The owner did not save this draft, and other HTML mail is off")
    if author == Author.UNKNOWN:
        check_html(mail.html)
    return mail.body, mail.html, Author.ASSISTANT


def _require_opt_in(account: Account, what: str) -> None:
    if not account.settings.allow_html:
        raise PermissionDenied(
            f"{what}: {setting_name(account.settings, 'allow_html')} = false.",
            hint=f"Give a body instead, with markdown=true for formatting. {OWNER_ONLY}",
        )


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
