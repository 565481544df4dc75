"""Telling a "From " line that starts a message from one that a writer failed to escape."""

import re

# How much to show `is_separator` on each side.
BYTES_BEFORE = 512
BYTES_AFTER = 4096

_FIELD = rb"[!-9;-~]+[ \t]*:"
_START = re.compile(rb"From( [^\n]{0,1000}|\r?)\n(?:>From [^\n]*\n)*(\r?\n)?(?=" + _FIELD + rb")")
# A sender, then the date as ctime(3) writes it, give or take a zone.
_DATED = re.compile(rb" (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) +[A-Z][a-z]{2} +\d\d? +\d\d?:\d\d")
# Nothing, Thunderbird's dash, a sender alone, or a sender and a date in some other form.
_UNDATED = re.compile(
    rb"\s*(?:-|\S*[^\s:,.]|(?:-|\S+@\S+|MAILER-DAEMON) .*\d.*|\S+ .*\d:\d\d:\d\d.*)?\s*"
)
_PATCH = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")
_MAIL_FIELD = re.compile(
    rb"^(?:from|to|subject|date|received|message-id|return-path|mime-version|content-type"
    rb"|x-mozilla-status|delivered-to):",
    re.IGNORECASE | re.MULTILINE,
)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_OPENS_ATTACHED_MESSAGE = re.compile(
    rb"\ncontent-type: *message/rfc822[^\n]*\n(?:[^\r\n][^\n]*\n)*\r?\n\Z", re.IGNORECASE
)


def is_patch(text: bytes) -> bool:
    """Whether `text` starts as git format-patch starts a commit."""
    return bool(_PATCH.match(text))


def starts_message(text: bytes) -> bool:
    """Whether `text` starts with a "From " line and a header."""
    return bool(_START.match(text))


def is_separator(before: bytes, text: bytes, among_patches: bool) -> bool:
    """Whether the line that starts `text` ends the message that ends in `before`."""
    start = _START.match(text)
    if not start or (is_patch(text) and not among_patches):
        return False
    if _OPENS_ATTACHED_MESSAGE.search(before):
        return False
    envelope, blank_line = start.groups()
    is_dated = _DATED.search(envelope)
    if is_dated and not blank_line:
        return True
    if not is_dated and (blank_line or not _UNDATED.fullmatch(envelope)):
        return False
    headers = _BLANK_LINE.split(text[start.end() :], maxsplit=1)[0]
    is_bare = envelope.strip() in (b"", b"-")
    if not (is_bare or before.endswith((b"\n\n", b"\n\r\n"))):
        return False
    return len(_MAIL_FIELD.findall(headers)) >= (1 if is_bare else 2)
