"""Notice a plain alternative that says something other than its HTML."""

import re
from itertools import filterfalse

from postroom.mime.body import Renderer
from postroom.mime.parts import Part, Tree

_URL = re.compile(r"(?:https?://|mailto:|cid:|www\.)\S++")
_WORD = re.compile(r"\w{3,}")
_STUB = re.compile(r"html|browser|\bview|\bonline|mime|e-?mail (?:client|program|reader)")
_STUB_WORDS = 60
_WARNING_WORDS = 4


def differing_text(tree: Tree, alternatives: list[Part], shown: str) -> tuple[str, bool]:
    """The plain text if it has words that `shown` lacks, and whether that merits a warning."""
    plain = "\n\n".join(Renderer(tree, "text", prefer_html=False).render(p) for p in alternatives)
    lowered, shown = plain.lower(), shown.lower()
    # Splitting is several times faster than a regex, and leaves few tokens to look into.
    tokens = set(lowered.split())
    shown_tokens = set(shown.split())
    unmatched = " ".join(tokens - shown_tokens)
    missing = set(_WORD.findall(_URL.sub(" ", unmatched)))
    missing -= shown_tokens
    if missing:
        punctuated = " ".join(filterfalse(str.isalnum, shown_tokens))
        missing.difference_update(_WORD.findall(punctuated))
    if not missing:
        return "", False
    is_stub = len(tokens) <= _STUB_WORDS and _STUB.search(_URL.sub(" ", lowered)) is not None
    substantial = len(missing) >= _WARNING_WORDS and len(missing) * 5 >= len(tokens)
    return plain, not is_stub and (substantial or len(missing) * 2 > len(tokens) > 1)
