"""JSON with comments and trailing commas, made strict with everything at the same offset."""

import re

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'  # also one left open, or each quote in it would start a search
# A comment that never closes is passed over whole, for the parser to refuse.
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)|/\*[\s\S]*")
_LAST_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")
_ODD_SPACE = re.compile(rf"{_STRING}|([^\S\n ]|\u200b)")


def strict_json(text: str, *, with_any_spaces: bool = False) -> str:
    """`with_any_spaces` also takes those that come along when text is pasted from a web page."""
    text = without_comments(text)
    if with_any_spaces:
        text = _ODD_SPACE.sub(_blanked, text)
    return _LAST_COMMA.sub(_blanked, text)


def without_comments(text: str) -> str:
    return _COMMENT.sub(_blanked, text)


def _blanked(match: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", match[0]) if match[1] else match[0]
