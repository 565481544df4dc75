"""Recognises "On ..., ... wrote:".

Its shape decides: a date, a name or an address, and little else. The verbs only help where
that is too little to go by.
"""

import re

from postroom.mime.quotes.lines import LINK_TARGET

_WROTE = re.compile(
    r"\b(?:wrote|writes|said|schrieb|schreibt|écrit|escribió|escreveu|scritto|schreef|skrev"
    r"|skriver|kirjoitti|napisał|pisze|napsal|napísal|írta|scris|yazdı|έγραψε|написал|пишет"
    r"|написав|menulis|viết|escriure|כתב|كتب)|写道|寫道|書きました|작성",
    re.IGNORECASE,
)
ADDRESS = re.compile(r"\w@[\w-]+\.\w")
DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|\b\d\d?[./-]\d\d?[./-]\d\d\b")
TIME = re.compile(r"\d[:.h]\d\d(?!\d)")
_OPENER = re.compile(r"(?:On|At|Am|Le|El|Il|Op|Em|Den|Dne|W dniu|På|Vào)\s|\W*\d|在")


def may_end_attribution(text: str) -> bool:
    """A quick test, since it is made of every line."""
    if text.rstrip("*_").endswith((":", "：")):
        return True
    return len(text) < 200 and "@" in text and bool(_WROTE.search(text.rstrip("- ")[-12:]))


def is_attribution(texts: list[str]) -> bool:
    """Whether these lines are one attribution, of which `may_end_attribution` passed the last."""
    if not all(texts) or sum(map(len, texts)) > 400:
        return False
    if len(texts) > 1 and not _is_one_wrapped_line(texts):
        return False
    text = LINK_TARGET.sub(" ", " ".join(texts)).strip("- ")
    if _has_sentence(text):
        return False
    # "Here is what Ann wrote:" is new text.
    others = _WROTE.sub(" ", text).split()
    plain = [word for word in others if word.isalpha() and word.islower()]
    count = sum(len(word) > 1 for word in plain)
    is_dated, has_verb = DATE.search(text), _WROTE.search(text)
    has_address, has_time = ADDRESS.search(text), TIME.search(text)
    if is_dated and (has_address or has_time) and len(others) <= 24:
        if not has_verb:
            if not has_address and re.fullmatch(r"[a-z]{3,}:", others[-1]):
                return False  # "Meeting 3 Dec 2026 10:00 confirmed:"
            return count <= (3 if has_address and has_time else 2)
        most = 5 if has_address or _OPENER.match(text) else 2
        return sum(len(word) > 3 for word in plain) <= most
    if not has_verb or len(others) > 14 or others[:1] == ["I"]:
        return False
    return count <= (2 if is_dated else 0)


def _is_one_wrapped_line(texts: list[str]) -> bool:
    first, rest = texts[0], " ".join(texts[1:])
    opens = _OPENER.match(first) and any(map(str.isdigit, first))
    if not (opens or DATE.search(first)) or DATE.search(rest):
        return False
    if rest[0].isupper() and _OPENER.match(rest):
        return False  # an attribution of its own, under a reply that gives a date
    if re.search(r"(?:[!?:]|[^\W\d]{4}\.|\d\.)$", first):
        return False
    is_cut = first.endswith((",", "<", "(")) or rest[0] in "<[(>" or rest[0].islower()
    if not is_cut:
        return bool(opens and TIME.search(first) and not first[-1].isdigit())
    # "ann@example.org wrote:" is a whole attribution, if the line above does not lead up to it.
    return not ADDRESS.search(rest.split()[0]) or rest[0] in "<[(>" or not first[-1].isalnum()


def _has_sentence(text: str) -> bool:
    """Whether a reply was typed on the attribution's own line."""
    date = DATE.search(text)
    before = text[: date.start()] if date else ""
    return bool(re.search(r"[!?]|\S\s+(?:On|Am|Le|El|Il|Op|Em|Den)\s", before))
