"""Composes an outgoing message in layers: a stored draft, an original, then the arguments."""

import re
from collections.abc import Container
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from urllib.parse import unquote

from postroom.app.account import Account
from postroom.config.settings import Identity
from postroom.features.call import Call
from postroom.features.compose import identities
from postroom.features.compose.attachments import check_count, check_size, gather
from postroom.features.compose.authorship import Author, author_of_draft, was_added
from postroom.features.compose.body import Appendix, lost_in_rewording, taken_content_ids, with_body
from postroom.features.compose.identities import with_receipt
from postroom.features.compose.originals import Original, Originals
from postroom.features.compose.request import ComposeRequest, check_request
from postroom.features.owner import owner_of
from postroom.features.search.lookup import NamedMessage
from postroom.features.send_warnings import check_domains
from postroom.formats.compose import replies
from postroom.formats.compose.addresses import address_key, distinct, parse_recipients
from postroom.formats.compose.drafts import content_ids_in, inline_if_shown, read_draft
from postroom.formats.compose.formatting import forward_box
from postroom.formats.compose.headers import (
    FORWARDED_ID,
    RECEIPT_TO,
    THREAD_INDEX,
    custom_header,
    reply_index,
    single_line,
)
from postroom.formats.compose.message import OutgoingFile, OutgoingMessage, build, new_message_id
from postroom.formats.compose.replies import People
from postroom.model.errors import (
    InvalidArgument,
    PermissionDenied,
    Unsupported,
)
from postroom.model.message import Address, Extent, Headers
from postroom.model.wording import counted
from postroom.outbox.items import FollowUp

UNENCRYPTED_REPLY = "the original is encrypted, and this reply is not"
_NOBODY = Address("", "")
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# HTML editors leave these invisible characters where the caret stood, at the edge of a line or tag.
_CARET_MARK = re.compile(r"(?m)(?:^|(?<=[> ]))[\u200b\ufeff]|[\u200b\ufeff](?=<|$)")
# Past this many doubtful characters for each that is certain, a forward would lack its point.
_MOST_DOUBTFUL = 5
_REPLY_TO, _RECEIPT_TO = _TO_OWNER = ("reply-to", RECEIPT_TO.lower())


class Composed(NamedTuple):
    """An outgoing message, with what saving or sending it needs to know."""

    account: Account
    mail: OutgoingMessage
    original: Headers | None  # of the message replied to
    follow_up: FollowUp  # its draft is the one that `draft` or `replace` names
    notes: list[str]  # clauses for the result
    sets_reply_to: bool = False  # the caller did, and not the identity
    html_author: Author = Author.OTHER


def compose(call: Call, request: ComposeRequest, date: datetime) -> Composed:
    """Return a message that builds, within the account's limits. It may have no recipient yet.

    Nothing is changed. The account is one that `call.tool` may use.
    """
    return _Composer(call, request).compose(date)


class _Composer:
    def __init__(self, call: Call, request: ComposeRequest) -> None:
        check_request(request)
        self._call, self._request = call, request
        self._named = call.room.account(request.account) if request.account else None
        self._originals = Originals(call, self._named)
        self._notes: list[str] = []

    def compose(self, date: datetime) -> Composed:
        request = self._request
        stored = request.draft or request.replace
        draft = self._originals.draft(stored) if stored else None
        mail, stored_by = self._stored(draft) if draft else (OutgoingMessage(_NOBODY), None)
        if draft and not mail.in_reply_to and (lost := self._originals.lost_references(draft)):
            mail = replace(mail, in_reply_to=lost[-1], references=lost)
        original = self._original()
        asked = _one_sender(request.from_) if request.from_ else None
        account = self._account(asked, draft, original)
        mail, identity = self._with_sender(mail, account, asked, original)
        appendix = Appendix()
        if original and request.forward:
            mail, appendix = self._forwarding(mail, account, original)
        elif original:
            mail, appendix = self._replying(mail, account, original)
        mail, appendix = _without(request, mail, appendix)
        if original and appendix.text:
            mail = self._making_up_for_loss(mail, original)
        mail = self._with_arguments(mail, account, appendix)
        # Those of an original are as its sender wrote them, and may be local to that host.
        inherited = original.addresses if original else ()
        recipients = distinct(mail.recipients, inherited)
        check_domains(self._call.room, [each.address for each in recipients])
        mail = with_receipt(mail, account, self._named_in(_RECEIPT_TO))
        # A stored draft has had them, but a hand-off adds them again.
        if not draft or account.settings.handoff:
            mail = identities.with_automatic_copies(mail, account)
        stored_mail = mail
        mail, author = with_body(mail, request, account, stored_by, identity.signature, appendix)
        if stored_by == Author.OTHER and request.body and not request.html:
            self._notes += lost_in_rewording(stored_mail, mail)
        mail = replace(mail, date=date, message_id=new_message_id(mail.sender.address))
        check_count(account, len(mail.attachments))
        check_size(account, len(build(mail, keep_bcc=True)))
        follow_up = self._follow_up(account, mail, original, draft)
        answered = self._answered(original, follow_up)
        sets_reply_to = bool(self._named_in(_REPLY_TO))
        return Composed(account, mail, answered, follow_up, self._notes, sets_reply_to, author)

    def _stored(self, draft: NamedMessage) -> tuple[OutgoingMessage, Author]:
        raw = self._originals.raw(draft)[0]
        mail = read_draft(raw)
        if not mail.html:
            return mail, Author.OTHER
        body, html = (_CARET_MARK.sub("", each) for each in (mail.body, mail.html))
        return replace(mail, body=body, html=html), author_of_draft(self._call, draft, raw)

    def _original(self) -> Original | None:
        request = self._request
        if not (name := request.reply or request.reply_all or request.forward):
            return None
        named = self._originals.find(name)
        extent = Extent.WHOLE if request.forward else Extent.TEXT
        return Original(named, *self._originals.raw(named, extent))

    def _account(
        self, asked: Address | None, draft: NamedMessage | None, original: Original | None
    ) -> Account:
        if draft and self._named not in (None, draft.account):
            raise InvalidArgument(f"That draft is in account {draft.account.name}.")
        return identities.choose_account(
            self._call,
            draft.account if draft else self._named,
            asked.address if asked else "",
            original.account if original else None,
            original.addresses if original else (),
        )

    def _with_sender(
        self,
        mail: OutgoingMessage,
        account: Account,
        asked: Address | None,
        original: Original | None,
    ) -> tuple[OutgoingMessage, Identity]:
        sender = asked or mail.sender
        if not account.addresses and (usual := self._originals.usual_sender(account)):
            default: Identity | None = identities.completed(account, Identity(usual))
        else:
            default = next(iter(identities.identities_of(account)), None)
        if not sender.address:
            addressed = original.addresses if original else ()
            identity = identities.addressed_identity(account, addressed) or default
        elif default and address_key(sender.address) == address_key(default.email):
            identity = default
        elif not (identity := identities.identity_for(account, sender.address)):
            raise identities.unknown_sender(sender.address, [account])
        if not identity:
            raise identities.no_address(account)
        usual_reply_to = parse_recipients([identity.reply_to])
        reply_to = self._named_in(_REPLY_TO) or (() if asked else mail.reply_to) or usual_reply_to
        for other in distinct(reply_to, [identity.email, *(a.address for a in usual_reply_to)]):
            if not identities.identity_for(account, other.address):
                raise PermissionDenied(
                    f"The Reply-To, {other.address[:200]}, is not the owner's address.",
                    hint="The owner can send it from their mail program.",
                )
        sender = Address(sender.name or identity.name, identity.email)
        return replace(mail, sender=sender, reply_to=reply_to), identity

    def _named_in(self, header: str) -> tuple[Address, ...]:
        headers = (self._request.headers or {}).items()
        return parse_recipients([value for name, value in headers if name.lower() == header])

    def _replying(
        self, mail: OutgoingMessage, account: Account, original: Original
    ) -> tuple[OutgoingMessage, Appendix]:
        headers = original.headers
        to, cc, bcc = self._reply_recipients(mail, original)
        if not (to or self._request.to):
            raise InvalidArgument(f"Message {original.id} names nobody to answer.", hint="Set to.")
        if original.body.encrypted:
            self._notes.append(UNENCRYPTED_REPLY)
        parent, references = replies.threading_of(headers)
        mail = _dropping_headers(mail, THREAD_INDEX)
        mail = replace(mail, bcc=distinct([*mail.bcc, *bcc]))
        subject = replies.reply_subject(headers.subject)
        mail = replace(
            mail, to=to, cc=cc, subject=subject, in_reply_to=parent, references=references
        )
        if index := reply_index(headers.thread_index, mail.date):
            mail = replace(mail, headers=(*mail.headers, (THREAD_INDEX, index)))
        return mail, Appendix(replies.quotation(headers, original.body.text))

    def _reply_recipients(self, mail: OutgoingMessage, original: Original) -> tuple[People, ...]:
        """Return the To, Cc and Bcc of a reply."""
        request, headers = self._request, original.headers
        owner = owner_of(self._call.room).also([mail.sender.address])
        shown = [each.address for each in (*headers.to, *headers.cc)]
        author = (headers.sender or _NOBODY).address
        # A learnt address may be shared, or mistaken, and the answer would go to all its readers.
        is_own = owner.wrote(author, shown) and (owner.is_configured(author) or original.was_sent)
        # Whoever forges the owner's From can write a Bcc too.
        is_doubted = bool(is_own and headers.bcc) and not original.was_sent
        found = replies.reply_recipients(
            headers._replace(bcc=()) if is_doubted else headers,
            original.raw,
            owner,
            to_all=bool(request.reply_all),
            is_own=is_own,
        )
        bcc = () if request.to or request.bcc or "bcc" in request.without else found.bcc
        if bcc:
            self._notes.append(f"the original's Bcc recipients ({len(bcc)}) are in Bcc again")
        elif is_own and (request.reply_all or owner.is_alone_in(shown)):
            is_blind = not owner.is_alone_in(each.address for each in headers.bcc)
            self._notes += ["the original's Bcc recipients are left out"] * is_blind
        if found.is_followup and not request.to:
            self._notes.append("the recipients are those that its Mail-Followup-To asks for")
        elif request.reply_all and any(a in owner and not owner.is_configured(a) for a in shown):
            self._notes.append("an address that the owner has sent mail from is left out")
        everyone = (headers.sender or _NOBODY, *headers.to, *headers.cc)
        lost = [each for each in everyone if any(each) and not replies.is_reachable(each)]
        if request.reply_all and lost:
            self._notes.append(f"{len(lost)} of the original's people have no address to answer")
        return found.to, found.cc, bcc

    def _forwarding(
        self, mail: OutgoingMessage, account: Account, original: Original
    ) -> tuple[OutgoingMessage, Appendix]:
        headers = original.headers
        files: tuple[OutgoingFile, ...]
        if self._request.as_attachment:
            files, appendix = (replies.as_file(original.raw, headers.subject),), Appendix()
        elif original.body.encrypted:
            raise Unsupported(
                f"Message {original.id} is encrypted, so its text cannot be forwarded.",
                hint="as_attachment=true forwards it as it is.",
            )
        else:
            files = replies.files_of(original.raw)
            self._notes += replies.files_left_out(original.raw)
            appendix = self._forwarded(account, original)
        files = tuple(inline_if_shown(each, appendix.html) for each in files)
        # A draft keeps its own pictures, such as a logo, unless it is a forward already.
        theirs = content_ids_in(appendix.html) | {""}
        own = [each for each in mail.attachments if unquote(each.content_id) not in theirs]
        own = [] if self._request.body and replies.FORWARD_LINE in mail.body else own
        parent, _ = replies.threading_of(headers)
        others = _dropping_headers(mail, FORWARDED_ID, THREAD_INDEX).headers
        mail = replace(
            mail,
            subject=replies.forward_subject(headers.subject),
            attachments=(*own, *files),
            in_reply_to="",
            references=(),
            headers=(*others, *([(FORWARDED_ID, f"<{parent}>")] if parent else [])),
        )
        return mail, appendix

    def _forwarded(self, account: Account, original: Original) -> Appendix:
        from postroom.formats.compose.forwards import forwarded_html

        body = original.body
        text = replies.forwarded_text(original.headers, body.text)
        if "quote" in self._request.without:
            return Appendix(text)
        if body.hidden_chars > body.showable_chars:
            self._notes.append("the original's hidden text is left out")
        if (html := forwarded_html(original.raw, body.text)) == "":
            return Appendix(text)
        if html is None:
            self._notes.append("the original's formatting cannot be kept, so it goes as plain text")
            return Appendix(text)
        is_added = was_added(self._call, original.named, original.raw)
        if is_added and not account.settings.allow_html:
            self._notes.append("the assistant added the original, so it goes as plain text")
            return Appendix(text)
        box = forward_box(replies.forwarded_text(original.headers, ""), html)
        return Appendix(text, box, Author.ASSISTANT if is_added else Author.OTHER)

    def _making_up_for_loss(self, mail: OutgoingMessage, original: Original) -> OutgoingMessage:
        """Say what a quotation lacks. A forward that lacks most of its original gets it whole."""
        body, request = original.body, self._request
        is_unread = bool(body.warnings) and not body.text.strip()
        is_gutted = is_unread or body.showable_chars > _MOST_DOUBTFUL * len(body.text)
        if request.forward and is_gutted and "attachments" not in request.without:
            self._notes.append("most of the original's text cannot be quoted, so it is attached")
            whole = replies.as_file(original.raw, original.headers.subject)
            return replace(mail, attachments=(*mail.attachments, whole))
        if body.showable_chars:
            self._notes.append(
                f"the quoted text lacks {counted(body.showable_chars, 'character')} that a reader"
                " may not see; a forward with as_attachment=true keeps the mail whole"
            )
        if request.forward:
            self._notes += (f"of the original: {each.rstrip('.')}" for each in body.warnings[:3])
        return mail

    def _with_arguments(
        self, mail: OutgoingMessage, account: Account, appendix: Appendix
    ) -> OutgoingMessage:
        request = self._request
        given = [parse_recipients(texts or ()) for texts in (request.to, request.cc, request.bcc)]
        # Somebody who is named in one field leaves the field that they were inherited in.
        named = [person.address for people in given for person in people]
        inherited = (mail.to, mail.cc, mail.bcc)
        to, cc, bcc = (
            new or distinct(old, named) for new, old in zip(given, inherited, strict=True)
        )
        files = mail.attachments
        if request.attachments:
            added = gather(self._call.room, account, self._originals, request.attachments)
            if appendix.html or not request.html:
                taken = taken_content_ids(mail, appendix)
                added = tuple(_as_picture(each, taken) for each in added)
            renewed = {each.content_id for each in added} - {""}
            kept = (each for each in files if each.content_id or request.forward)
            files = (*(each for each in kept if each.content_id not in renewed), *added)
        pairs = (request.headers or {}).items()
        headers = [
            custom_header(name, value) for name, value in pairs if name.lower() not in _TO_OWNER
        ]
        names = {name.lower() for name, _ in headers}
        return replace(
            mail,
            to=to,
            cc=distinct(cc, [each.address for each in to]),
            bcc=distinct(bcc, [each.address for each in (*to, *cc)]),
            subject=single_line(request.subject or mail.subject, "The subject").strip(),
            attachments=files,
            headers=(
                *(each for each in mail.headers if each[0].lower() not in names),
                *headers,
            ),
        )

    def _follow_up(
        self,
        account: Account,
        mail: OutgoingMessage,
        original: Original | None,
        draft: NamedMessage | None,
    ) -> FollowUp:
        draft_id = draft.message.id if draft else ""
        if original and self._request.forward:
            return FollowUp(forwards=original.id, draft=draft_id)
        if original:
            return FollowUp(answers=original.id, draft=draft_id)
        if not draft:
            return FollowUp()
        headers = {name.lower(): value for name, value in mail.headers}
        # Thunderbird gives a forward an In-Reply-To as well.
        if forwarded := headers.get(FORWARDED_ID.lower(), "").strip("<>"):
            return FollowUp(forwards=self._originals.id_of(account, forwarded), draft=draft_id)
        return FollowUp(answers=self._originals.id_of(account, mail.in_reply_to), draft=draft_id)

    def _answered(self, original: Original | None, follow_up: FollowUp) -> Headers | None:
        if not follow_up.answers:
            return None
        if original:
            return original.headers
        return self._originals.headers(follow_up.answers)


def _without(
    request: ComposeRequest, mail: OutgoingMessage, appendix: Appendix
) -> tuple[OutgoingMessage, Appendix]:
    omitted = request.without
    if "attachments" in omitted:
        # The pictures in a draft's text are part of that text.
        stays = not (request.forward or request.html)
        mail = replace(
            mail, attachments=tuple(f for f in mail.attachments if f.content_id and stays)
        )
    cc, bcc = () if "cc" in omitted else mail.cc, () if "bcc" in omitted else mail.bcc
    return replace(mail, cc=cc, bcc=bcc), Appendix() if "quote" in omitted else appendix


def _as_picture(file: OutgoingFile, taken: Container[str]) -> OutgoingFile:
    """Only a picture may be inline, and never where another's HTML has a place for one."""
    is_free = unquote(file.content_id).casefold() not in taken
    return file if is_free and file.type in _PICTURE_TYPES else file._replace(content_id="")


def _one_sender(text: str) -> Address:
    people = parse_recipients([text])
    if len(people) != 1:
        raise InvalidArgument("from takes one address.")
    return people[0]


def _dropping_headers(mail: OutgoingMessage, *names: str) -> OutgoingMessage:
    unwanted = {name.lower() for name in names}
    return replace(mail, headers=tuple(h for h in mail.headers if h[0].lower() not in unwanted))
