"""Reads the CSS declarations and lengths that decide whether text shows."""

import re
from functools import lru_cache

from postroom.mime.html.colours import css_colour

Declarations = tuple[tuple[str, str], ...]

SCREEN_WIDTH = 1024
LONGEST_CACHED_STYLE = 2000
_SIDES = ("top", "right", "bottom", "left")
_WANTED = frozenset(
    """
    display visibility opacity color font-size background-color background-image background-clip
    width height max-width max-height min-width min-height overflow-x overflow-y clip clip-path
    position top right bottom left margin-top margin-left padding-top padding-bottom padding-left
    text-indent transform scale translate zoom filter white-space content-visibility text-shadow
    text-fill-color text-stroke text-stroke-width
    """.split()  # noqa: SIM905
)
_SHORTHANDS = frozenset(("background", "font", "overflow", "margin", "padding", "inset"))
_COMMENT = re.compile(
    r"""("[^"\n]*"|'[^'\n]*'|url\([^()]*\))|/\*.*?(?:\*/|\Z)""", re.DOTALL | re.IGNORECASE
)
_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})\s?|(.))", re.DOTALL)
_STRING_OR_URL = re.compile(r"""url\([^()]*\)|"[^"\n]*"|'[^'\n]*'""")
_WORD = re.compile(r"[^\s(]+(?:\([^()]*\))?")
_LENGTH = re.compile(r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?)(%|[a-z]*)")
_PIXELS_PER_UNIT = {
    "": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.945,
    "rem": 16, "vw": 10.24, "vh": 7.68, "vmin": 7.68, "vmax": 10.24,
}  # fmt: skip
_EMS_PER_UNIT = {"em": 1, "ex": 0.5, "ch": 0.5}
_DISPLAY = re.compile(
    r"none|contents|list-item|inherit|initial|unset|revert|var\(.*"
    r"|(?:-\w+-)?(?:block|inline|flex|grid|table|flow|box|ruby).*"
)


def parse_declarations(css: str) -> tuple[Declarations, Declarations]:
    """The normal and the !important declarations, in lower case, with shorthands expanded."""
    return _parse(css) if len(css) > LONGEST_CACHED_STYLE else _cached_parse(css)


def _parse(css: str) -> tuple[Declarations, Declarations]:
    css = unescape(without_comments(css)).lower()
    if "url(" in css or '"' in css or "'" in css:
        css = _STRING_OR_URL.sub(lambda match: "url()" if match[0][0] == "u" else "''", css)
    normal: list[tuple[str, str]] = []
    important: list[tuple[str, str]] = []
    for declaration in css.split(";"):
        name, _, value = declaration.partition(":")
        name = name.strip().removeprefix("-webkit-")
        if name not in _WANTED and name not in _SHORTHANDS and not name.startswith("--"):
            continue
        value, bang, priority = value.partition("!")
        value = value.strip()[:500]
        if not value or (bang and priority.strip() != "important"):
            continue
        # A browser skips a value that it does not know, and the one before it stands.
        if name == "display" and not _DISPLAY.fullmatch(value):
            continue
        found = important if bang else normal
        found.extend(_longhands(name, value) if name in _SHORTHANDS else [(name, value)])
    return tuple(normal), tuple(important)


_cached_parse = lru_cache(maxsize=4096)(_parse)


def without_comments(css: str) -> str:
    return _COMMENT.sub(lambda match: match[1] or "", css) if "/*" in css else css


def unescape(css: str) -> str:
    if "\\" not in css:
        return css
    return _ESCAPE.sub(lambda match: match[2] or chr(min(int(match[1], 16), 0x10FFFF)), css)


def pixels(value: str | None, *, em: float = 16, whole: float = SCREEN_WIDTH) -> float | None:
    """A length in pixels, where 100% is `whole`. None for a keyword or a calculation."""
    if not value:
        return None
    match = _LENGTH.fullmatch(value.removeprefix("calc(").removesuffix(")").strip())
    if not match:
        return None
    number, unit = float(match[1]), match[2]
    if unit == "%":
        return number * whole / 100
    if unit in _EMS_PER_UNIT:
        return number * em * _EMS_PER_UNIT[unit]
    return number * _PIXELS_PER_UNIT[unit] if unit in _PIXELS_PER_UNIT else None


def _longhands(name: str, value: str) -> list[tuple[str, str]]:
    words = _WORD.findall(value) or [value]
    if name == "background":
        is_picture = "url(" in value or "gradient(" in value or "image-set(" in value
        colours = [word for word in words if "(" in word or css_colour(word)]
        colour = colours[-1] if colours else value if value == "currentcolor" else "transparent"
        return [("background-color", colour), ("background-image", "url()" * is_picture or "none")]
    if name == "font":
        sizes = (word.partition("/")[0] for word in words)
        # A bare number other than zero is the weight.
        size = next(
            (s for s in sizes if s == "0" or (pixels(s) is not None and not s.isdigit())), ""
        )
        return [("font-size", size or ("inherit" if value == "inherit" else "medium"))]
    if name == "overflow":
        return [("overflow-x", words[0]), ("overflow-y", words[-1])]
    sides = [*words, words[1]] if len(words) == 3 else words * 4
    prefix = "" if name == "inset" else name + "-"
    return [(prefix + side, length) for side, length in zip(_SIDES, sides, strict=False)]
