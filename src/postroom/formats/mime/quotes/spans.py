"""Tells quoted history from the sender's own words, by the look of one text alone.

It runs on every message that is indexed, so it searches for the few lines that matter and
does not read the rest. HTML needs no rules of its own: a blockquote is stored with ">", and the
containers of Gmail and Outlook open with an attribution or a block of header fields.
"""

import re
from collections.abc import Iterator
from functools import cache

from postroom.formats.mime.quotes import phrases
from postroom.model.patterns import lazy_compile

Span = tuple[int, int]

_MOST_CHARS = 400  # of an attribution, and between two header fields
_WRAPPED_CHARS = 60
_FORWARD_WORDS = 5  # as in "Begin forwarded message:"

# Each pattern starts with a literal, which is searched for much faster than "^".
_MARK = r"[ \t]{0,8}+(?:[A-Z][A-Za-z]{0,11}+(?=>+ ))?>"  # Emacs puts a name before it
_MARKED = lazy_compile(rf"\n{_MARK}.*+(?>\n++{_MARK}.*+)*+")
# Some people quote with "|", "#" or the like, which only an attribution above it tells.
_OTHER_MARK = lazy_compile(r"\n{1,3}( ?[|:#%)\]}][|:#%)\]}]?|--\])(?=.*+\n++\1| )")
# Most lines are dismissed by their first letter. Only "cc:" is written small.
_LABEL_OR_RULE = lazy_compile(
    r"\n(?![\nabd-z])[ \t*]*+(?:([^\n:：*]{1,16}+)\**+[:：]|[-_=]{2,}+ *+([^-_=\n].{3,150}+)(?!.))"
)
_COLON_AT_END = lazy_compile(r":[ *\u200e\u200f\u202c]*+(?=\n)")
_WIDE_COLON_AT_END = lazy_compile(r"[:：][ *\u200e\u200f\u202c]*+(?=\n)")
# Lotus Notes may set the fields in a column beside the sender.
_NOTES_COLUMN = lazy_compile(r"  To: (?=\s*+\S)(?s:(?>.{1,600}?  cc:).{1,600}?)  Subject: ")
_STAMP = lazy_compile(r"\d[:.]\d\d\b|\d{4},|@")
_TIME = lazy_compile(r"\d:\d\d")
_DIGIT = lazy_compile(r"\d")
_BRACKET_OR_DIGIT = lazy_compile(r"[<(\[\d]")
_WORD = lazy_compile(r"[^\W\d_]+")
_FORWARD = lazy_compile(phrases.FORWARD)
_FIELDS = {label: name for name, labels in phrases.LABELS.items() for label in labels}
_SEPARATORS = frozenset(phrases.SEPARATORS)


def quoted_spans(text: str) -> list[Span]:
    """Return the start and end of each stretch that the sender did not write, in order.

    That is a quote or a forwarded mail, with the lines that introduce it. A quote without
    marks runs to the end of the text.
    """
    # With a line end in front, the one before a line has that line's position in `text`.
    return _spans(text, f"\n{text}\n")


def _spans(text: str, padded: str, *, may_remark: bool = True) -> list[Span]:
    spans: list[Span] = []
    free = 0
    for start, end in [*_marked(padded), (len(text) + 1, 0)]:
        own = padded[free : start + 1]
        if spans and end and _is_overflow(padded, free, own):
            start = free
        elif (heading := _heading(own, is_above_marks=bool(end))) is not None:
            below = own[heading[1] :].strip()
            is_attribution = own[: heading[1]].rstrip(" *").endswith((":", "："))
            if is_attribution and may_remark and (mark := _OTHER_MARK.match(own, heading[1])):
                remarked = padded.replace("\n" + mark[1], "\n" + ">" * len(mark[1]))
                return _spans(text, remarked, may_remark=False)
            if end and not below:
                start = free + heading[0]
            elif end and is_attribution and len(below) < _WRAPPED_CHARS and below[-1] != ":":
                # A greeting or "[snip]" stands between it and its quote.
                spans.append((free + heading[0], free + heading[1] - 1))
            else:
                start, end = free + heading[0], len(text) + 1
        if end:
            if spans and not text[spans[-1][1] : start].strip():
                start = spans.pop()[0]
            spans.append((start, end - 1))
        if end > len(text):
            break
        free = end
    return spans


def own_text(text: str) -> str:
    """The sender's own words, with a blank line in place of each quote."""
    edges = [0, *(edge for span in quoted_spans(text) for edge in span), len(text)]
    pieces = (text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))
    return "\n\n".join(filter(None, pieces))


def _marked(padded: str) -> Iterator[Span]:
    for run in _MARKED.finditer(padded) if ">" in padded else ():
        # An mbox escapes "From " in this way.
        is_escape = run[0].startswith("\n>From ") and run[0].count("\n") == 1
        if not is_escape:
            yield run.span()


def _is_overflow(padded: str, start: int, between: str) -> bool:
    """Whether the text between two quotes is the end of a long line that lost its mark."""
    if between.count("\n") != 2 or len(between) > _WRAPPED_CHARS // 2 or not between[1].islower():
        return False
    above = padded[padded.rfind("\n", 0, start) : start].rstrip()
    return len(above) > _WRAPPED_CHARS and not above.endswith((".", "?", "!", ":"))


def _heading(own: str, *, is_above_marks: bool) -> Span | None:
    """The first lines that introduce a quote. `own` starts and ends with a line end."""
    if len(own) < 4:
        return None
    found = _separator_or_fields(own)
    pattern = _WIDE_COLON_AT_END if "：" in own else _COLON_AT_END
    last = len(own.rstrip())
    for colon in pattern.finditer(own, 0, found[0] + 1 if found else len(own)):
        is_last = is_above_marks and colon.end() >= last
        is_marked = is_last or bool(_OTHER_MARK.match(own, colon.end()))
        if (start := _attribution(own, colon.end(), is_marked)) is not None:
            return start, colon.end()
    if found is None and "  cc:" in own and (column := _NOTES_COLUMN.search(own)):
        return own.rfind("\n", 0, column.start()), column.end()
    return found


def _separator_or_fields(own: str) -> Span | None:
    """Find "-----Original Message-----", or a block of header fields, or one above the other."""
    names: set[str] = set()
    start = end = 0
    last = ""
    is_separated = False
    for line in _LABEL_OR_RULE.finditer(own):
        label, title = line.groups()
        name = _FIELDS.get(label.rstrip().lower()) if label else None
        if not (name or (title and _is_separator(title))):
            continue
        if not end or not name or name in names or _is_apart(own[end : line.start()], last):
            if is_separated or _is_mail(names, own[start:end]):
                break
            names, start, is_separated = set(), line.start(), not name
        names.add(last := name or "")
        end = own.find("\n", line.end())
    if is_separated:
        return start, end
    if not _is_mail(names, own[start:end]):
        return None
    return (start if "from" in names else _notes_sender(own, start)), end


def _is_apart(between: str, field: str) -> bool:
    """Whether this text, below a field, ends the block. Recipients may wrap over many lines."""
    if field in ("to", "cc") and "\n\n" not in between:
        return False
    return len(between) > _MOST_CHARS or between.count("\n") > 4


def _is_separator(title: str) -> bool:
    title = title.lower()
    return " ".join(_WORD.findall(title)) in _SEPARATORS or bool(_FORWARD.search(title))


def _is_mail(names: set[str], block: str) -> bool:
    """Whether these fields are a mail's. A journey has a From, a To and a Date too."""
    if len(names) < 3:
        return False
    if "subject" in names:
        return "from" in names or names >= {"to", "cc"}
    return names >= {"from", "date"} and "@" in block


def _notes_sender(own: str, start: int) -> int:
    """Lotus Notes puts the sender and the time above the fields, without labels."""
    above = own[:start].rstrip()
    line = above.rfind("\n")
    if line < 0 or not _TIME.search(above, line):
        return start
    is_only_time = len(_WORD.findall(above, line)) <= 1
    return max(0, above.rfind("\n", 0, line)) if is_only_time else line


def _attribution(own: str, end: int, is_marked: bool) -> int | None:
    """Where "On 5 May, Ann wrote:" starts, if one ends here. It may be wrapped once."""
    start = own.rfind("\n", 0, end)
    if end - start > _MOST_CHARS:
        return None
    line = own[start + 1 : end].lower()
    if line.count(" ") < _FORWARD_WORDS and _FORWARD.search(line):
        return start
    above = own.rfind("\n", max(0, start - _MOST_CHARS), start)
    if not (is_marked or _DIGIT.search(own, start if above < 0 else above, end) or "@" in line):
        return None
    if above >= 0 and not _TIME.search(line) and _opens_attribution(own[above + 1 : start]):
        start, line = above, own[above + 1 : end].lower()
    if is_marked:
        # "Send this to bo@example.org:" is the sender's own sentence.
        is_addressed = "@" in line and (_BRACKET_OR_DIGIT.search(line) or line.count(" ") < 3)
        return start if is_addressed or _verbs().search(line) else None
    if not ("@" in line or (_STAMP.search(line) and _verbs().search(line))):
        return None
    # All that follows would count as quoted, so the line must have a mail program's very form.
    from postroom.formats.mime.quotes.headings import is_attribution

    return start if is_attribution(" ".join(line.split())) else None


def _opens_attribution(line: str) -> bool:
    if line.endswith((".", "!", "?", ":")) or not _DIGIT.search(line):
        return False
    return line.partition(" ")[0].lower() in _openers() and bool(_STAMP.search(line))


@cache
def _openers() -> frozenset[str]:
    return frozenset(form.split()[0] for form in phrases.ATTRIBUTIONS)


@cache
def _verbs() -> re.Pattern[str]:
    """The longest word of each form, which is its verb where it has one."""
    longest = {max(form.split(), key=len) for form in phrases.ATTRIBUTIONS}
    verbs = {word for word in longest if len(word) > 3 or word > "\u0590"} - {"from", "message"}
    return re.compile("|".join(sorted(verbs | {"wrote", "writes"})))
