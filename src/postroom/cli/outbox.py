"""`postroom outbox`: the owner reviews waiting mail on a terminal."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from postroom.app.room import Postroom
from postroom.cli.hints import reworded
from postroom.cli.prefixes import whole_operation_id
from postroom.cli.terminal import ProgressBar, say, say_verbatim, warn
from postroom.features.outbox import daemon_offer, open_outbox, show_progress
from postroom.features.results import local_time
from postroom.features.review import with_context
from postroom.formats.invisible import strip_invisible
from postroom.formats.mime.charsets import decode
from postroom.formats.mime.domains import comparable_address
from postroom.formats.mime.headers import parse_headers
from postroom.model.errors import ConfigError, InvalidArgument, PostroomError, Stale, describe
from postroom.model.sender import MailPayload
from postroom.model.wording import capitalised
from postroom.outbox.items import APPROVABLE, CHANGEABLE, EDITABLE, OutboxItem, State
from postroom.outbox.outbox import Outbox
from postroom.outbox.review import CONTEXT_GUTTER, contents_of, review_of, review_text, visible_line
from postroom.outbox.single_mails import mail_numbered
from postroom.system.installation import own_command

_OUTCOMES = {
    State.AWAITING_REVIEW: "Not sent: it still awaits review.",
    State.APPROVED: "Approved, but not sent yet.",
    State.SENDING: "It is being sent.",
    State.SENT: "Sent.",
    State.FAILED: "Sending failed.",
    State.UNKNOWN: "It may or may not have been sent.",
    State.CANCELLED: "Discarded.",
    State.EXPIRED: "It expired without being sent.",
}
_CHANGE_OUTCOMES = {
    State.AWAITING_REVIEW: "Not done: it still awaits review.",
    State.APPROVED: "Approved, but not done yet.",
    State.SENDING: "It is under way.",
    State.SENT: "Done.",
    State.FAILED: "It failed.",
    State.EXPIRED: "It expired without being done.",
}
_CONTEXT_SECONDS = 5.0
_LISTS = ("to", "cc", "bcc")
_MAILBOX = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,])+')


def run_outbox(room: Postroom, operation: str | None) -> int:
    """Return the exit status: 1 without a terminal, or if something that the owner chose failed."""
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        warn("postroom: outbox works only on a terminal, where you see what you approve.", "red")
        web = own_command(["web"])
        warn(f"Nothing was sent. Run it yourself, without a pipe, or use `{web}`.", "dim")
        return 1
    outbox = open_outbox(room)
    operation = operation and whole_operation_id(room, operation, in_outbox=True)
    reviewer = _Reviewer(room, outbox)
    item_ids = [operation] if operation else [item.id for item in outbox.waiting()]
    for item in [] if operation else outbox.recently_outdated():
        say(visible_line(f"{item.id}, {item.summary}"), "bold", hang=2)
        say(visible_line(item.note), "yellow")
    if not item_ids:
        say("Nothing is waiting in the outbox.")
    if operation and not reviewer.offer_to_restore(operation):
        return int(reviewer.went_wrong)
    for item_id in item_ids:
        if not reviewer.review(item_id):
            break
    return int(reviewer.went_wrong)


class _Reviewer:
    def __init__(self, room: Postroom, outbox: Outbox) -> None:
        self._room, self._outbox = room, outbox
        self.went_wrong = False
        # By digest and mail: an edit that was refused, which the next one starts from.
        self._refused_edits: dict[tuple[str, int | None], str] = {}

    def offer_to_restore(self, item_id: str) -> bool:
        """Offer to restore an item if it was discarded. Return whether to go on to its review."""
        item = self._outbox.get(item_id)
        if not self._outbox.can_restore(item):
            return True
        self._show(item)
        say("This was discarded. Restoring it sends nothing: it awaits your review again.")
        if _ask(["restore", "skip"]) != "restore":
            return False
        self._outbox.restore(item.id)
        return True

    def review(self, item_id: str) -> bool:
        """Show an item and do what the owner chooses. Return whether to go on to the next."""
        choice = ""
        while (item := self._current(item_id)).state in CHANGEABLE or item.is_running:
            self._show(item)
            choice = _ask(_choices(item))
            if choice in ("skip", "quit"):
                return choice == "skip"
            try:
                # Had it been tried elsewhere meanwhile, it could be sent twice with no warning.
                now = self._outbox.get(item.id)
                if (now.state, now.digest) != (item.state, item.digest):
                    raise Stale(f"{item.id} has changed since it was shown.")
                if choice == "edit":
                    self._edit(item)
                    continue
                if choice in ("drop", "restore"):
                    self._outbox.drop(item.id, _ask_numbers(item), back=choice == "restore")
                    continue
                if choice in ("discard", "cancel", "stop"):
                    item = self._outbox.discard(item.id)
                else:
                    if choice != "continue":
                        item = self._approve(item)
                    item = self._follow(item) if item.progress else item
                    self.went_wrong |= item.state not in (State.SENT, State.APPROVED)
                break
            except Stale as error:
                if self._outbox.get(item.id).state in CHANGEABLE:
                    say(f"{error.message} Here it is as it is now.", "yellow")
            except PostroomError as error:
                for text in filter(None, (error.message, error.hint)):
                    say(reworded(text, "outbox"), "red")
                if choice not in ("edit", "drop", "restore"):
                    self.went_wrong = True
                    return True
        self.went_wrong |= choice == "send" and item.state in (State.EXPIRED, State.CANCELLED)
        _show_outcome(item, was_approved=choice == "cancel")
        is_scheduled = item.state == State.APPROVED and item.send_at
        if is_scheduled and (offer := daemon_offer(self._room, item)):
            warn(offer)
        if self._outbox.can_restore(item):
            command = own_command([*self._room.options, "outbox", item.id])
            say(f"To put it back for review: {command}")
        elif item.is_plan and item.state == State.SENT:
            command = own_command([*self._room.options, "undo", item.id])
            say(f"To take it back: {command}", "dim")
        return True

    def _approve(self, item: OutboxItem) -> OutboxItem:
        if item.each and not item.send_at:
            say("Ctrl-C stops the mails that have not left.", "dim")
        try:
            return self._outbox.approve(item.id, item.digest)
        except KeyboardInterrupt:
            if not item.each:
                raise
        return self._outbox.discard(item.id)  # or the next postroom would send the rest

    def _follow(self, item: OutboxItem) -> OutboxItem:
        """Show a bulk plan's progress. This process may be the only one that runs it."""
        say("Under way. After Ctrl-C, it goes on whenever postroom runs as a server.", "dim")
        with contextlib.closing(ProgressBar()) as bar:
            for now in self._outbox.follow(item.serial):
                assert now.progress
                bar.update(now.progress.position, now.progress.steps, "Steps")
        return now

    def _current(self, item_id: str) -> OutboxItem:
        item = self._outbox.get(item_id)
        return next(iter(self._outbox.end_outdated(only=item)), item)

    def _show(self, item: OutboxItem) -> None:
        size = os.get_terminal_size(sys.stdout.fileno())
        review = review_of(item, self._outbox.account_name)
        review = with_context(self._room, item, review, _CONTEXT_SECONDS)
        lines = review_text(review, size.columns or 80).split("\n")
        say()
        style = ""
        for line in lines:
            if not line.startswith(" "):  # otherwise the last line goes on
                is_quiet = line.startswith(CONTEXT_GUTTER)
                style = "yellow" if line.startswith("WARNING:") else "dim" if is_quiet else ""
            say_verbatim(line, style)
        if item.each:
            say(visible_line(capitalised(item.summary)), "bold", hang=2)
        if progress := show_progress(item):
            say(f"Done so far: {progress}.", "bold")
        if item.is_plan and item.state in APPROVABLE:
            say("To approve this change, type send.", "bold")
        if len(lines) >= (size.lines or 24):
            loud = sum(each.is_loud for each in review.warnings)
            warnings = f" and {loud} warning(s)" if loud else ""
            say(
                f"Scroll up for the {'counts' if item.progress else 'recipients'}{warnings}.",
                "yellow",
            )

    def _edit(self, item: OutboxItem) -> None:
        if item.each:
            if len(numbers := _ask_numbers(item, "Which mail? ")) != 1:
                raise InvalidArgument("Give the number of one mail.")
            item = mail_numbered(item, numbers[0])
        if not (item.editable_mail and item.state in EDITABLE):
            raise InvalidArgument("That mail has left or was dropped, and cannot be edited.")
        before, key = _as_text(item.editable_mail), (item.digest, item.number)
        text = _run_editor(self._refused_edits.get(key, before))
        if text.rstrip() == before.rstrip():
            say("Nothing was changed.")
            return
        try:
            self._outbox.edit(item.id, item.digest, item.number, **_fields(text))
        except Stale:
            raise
        except PostroomError:
            self._refused_edits[key] = text
            say("The edit was not applied. Choose edit again to mend it.", "red")
            raise


def _choices(item: OutboxItem) -> list[str]:
    if item.is_approved_bulk:
        return ["continue", "stop", "skip", "quit"]
    if item.is_running:
        return ["stop", "skip", "quit"]
    parts = [item.part(number) for number in item.kept]
    offered = {
        "send": item.state in APPROVABLE and not item.window,
        "edit": not item.window and any(p.editable_mail and p.state in EDITABLE for p in parts),
        "drop": bool(item.each),
        "restore": len(item.kept) < len(item.payloads),
    }
    ending = "cancel" if item.state == State.APPROVED else "discard"
    return [*(name for name in offered if offered[name]), ending, "skip", "quit"]


def _ask(choices: list[str]) -> str:
    """Enter skips. Any other choice may be shortened, but "send" must be typed out."""
    while True:
        _drop_type_ahead()
        print(f"{' / '.join(choices)} [skip]: ", end="", flush=True)
        line = sys.stdin.readline()
        if not line.endswith("\n"):
            say()
            return "quit"
        typed = line.strip().lower() or "skip"
        meant = [choice for choice in choices if choice.startswith(typed)]
        if len(meant) == 1 and (meant[0] != "send" or typed == "send"):
            return meant[0]
        say("Type one of these words.")


def _ask_numbers(item: OutboxItem, prompt: str = "Which mails, as in 2 5-7? ") -> list[int]:
    """Return the numbers that the owner types, counted from 0."""
    print(prompt, end="", flush=True)
    numbers: list[int] = []
    for word in sys.stdin.readline().replace(",", " ").split():
        span = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", word)
        first, last = (int(span[1]), int(span[2] or span[1])) if span else (0, 0)
        if not 1 <= first <= last <= len(item.each):
            raise InvalidArgument(f"{word[:20]!r} names no mail from 1 to {len(item.each)}.")
        numbers += range(first - 1, last)
    return numbers


def _drop_type_ahead() -> None:
    """Discard what was typed before an item was shown, since it is no answer about that item."""
    sys.stdout.flush()
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcdrain(sys.stdout)
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _show_outcome(item: OutboxItem, *, was_approved: bool) -> None:
    if item.state == State.APPROVED and item.send_at and not item.note:
        say(f"Approved for {local_time(item.send_at)}. It leaves then if postroom is running.")
    elif item.is_partly_sent:
        sent = len(item.kept) - len(item.unsent)
        say(f"Partly sent: {sent} of {len(item.kept)}.", "bold")
    elif item.state == State.CANCELLED and was_approved:
        say("Cancelled. It will not be sent.", "bold")
    elif item.state == State.CANCELLED and show_progress(item):
        say("Stopped.", "bold")
    elif item.is_plan or (item.is_change and len(item.payloads) == 1):
        say((_OUTCOMES | _CHANGE_OUTCOMES)[item.state], "bold")
    else:
        say(_OUTCOMES[item.state], "bold")
    for detail in item.problems("{recipient} was refused: {reply}"):
        say(visible_line(detail), "yellow", hang=2)


def _as_text(payload: MailPayload) -> str:
    """Return the mail for editing, without invisible characters, which an editor may not show."""
    headers = parse_headers(payload.raw)
    named = {comparable_address(address) for _, address in headers.to + headers.cc}
    bcc = [each for each in payload.recipients if comparable_address(each) not in named]
    return (
        f"To: {', '.join(map(str, headers.to))}\n"
        f"Cc: {', '.join(map(str, headers.cc))}\n"
        f"Bcc: {', '.join(bcc)}\n"
        f"Subject: {headers.subject}\n\n{strip_invisible(contents_of(payload.raw).body)[0]}"
    )


def _fields(text: str) -> dict[str, Any]:
    """Parse the edited text, in the form that `_as_text` gave it."""
    head, *body = re.split(r"\n[ \t]*(?:\n|\Z)", text.lstrip(), maxsplit=1)
    fields: dict[str, Any] = {name: [] for name in _LISTS} | {"subject": "", "body": "".join(body)}
    for line in re.sub(r"\n[ \t]+", " ", head).split("\n"):
        name, colon, value = line.partition(":")
        name = name.strip().lower()
        if colon and name in _LISTS:
            fields[name] += filter(None, map(str.strip, _MAILBOX.findall(value)))
        elif colon and name == "subject":
            fields[name] = value.strip()
        else:
            raise InvalidArgument(
                f"{line[:60]!r} is not a To, Cc, Bcc or Subject line.",
                hint="An empty line goes between those and the text.",
            )
    return fields


def _run_editor(text: str) -> str:
    on_windows = sys.platform == "win32"
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    editor = editor or ("notepad" if on_windows else "vi")
    # The folder is private too, for the swap and backup files that editors make.
    with tempfile.TemporaryDirectory(prefix="postroom-") as folder:
        path = Path(folder, "mail.txt")
        path.touch(0o600)
        path.write_text(text, encoding="utf-8")
        try:
            words = [word.strip('"') for word in shlex.split(editor, posix=not on_windows)]
            status = subprocess.run([*words, str(path)], check=False).returncode
            saved = path.read_bytes()
        except (OSError, ValueError) as fault:
            raise ConfigError(
                f"The editor {editor!r} did not work: {describe(fault)}.",
                hint="Set VISUAL or EDITOR to your editor's command.",
            ) from None
    if status:
        raise ConfigError(f"The editor ended with status {status}, so nothing was changed.")
    return decode(saved, "utf-8").replace("\r\n", "\n")
