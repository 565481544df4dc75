"""Text with its invisible characters spelled out."""

import re

from postroom.mime.invisible import strip_invisible

_ODD_BREAK = re.compile("[\r\x0b\x0c\x85\u2028\u2029]")


def visible(text: str) -> str:
    """With ⟨U+200B⟩ for each character that cannot be seen. Tabs and line ends stay, as do
    the joiners that show in how a script or an emoji is drawn."""
    text = _ODD_BREAK.sub(lambda found: _code_point(found[0]), text.replace("\r\n", "\n"))
    kept, removed = strip_invisible(text)
    if not removed:
        return text
    shown, position = [], 0
    for character in text:
        is_kept = kept.startswith(character, position)
        shown.append(character if is_kept else _code_point(character))
        position += is_kept
    return "".join(shown)


def visible_line(text: str) -> str:
    return visible(text).replace("\n", _code_point("\n")).replace("\t", _code_point("\t"))


def _code_point(character: str) -> str:
    return f"⟨U+{ord(character):04X}⟩"
