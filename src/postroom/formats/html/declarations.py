"""Reads CSS declarations into the longhand properties that decide how text shows.

A browser skips an invalid declaration, and the one before it stands, so values are checked.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial

from postroom.formats.html import properties
from postroom.formats.html.colours import css_colour
from postroom.formats.html.properties import GLOBAL_KEYWORDS, SIDES, UNKNOWN
from postroom.formats.html.values import (
    NUMBER,
    SPACE,
    STRING,
    URL,
    function_of,
    pixels,
    quantity,
    split,
    unescape_letters,
    without_comments,
)
from postroom.model.patterns import lazy_compile

Declarations = tuple[tuple[str, str], ...]

LONGEST_CACHED_STYLE = 2000
_LONGEST_VALUE = 2000
_LARGE_RADIUS = 60  # A smaller corner cuts off no word.
_IMPORTANT = re.compile(r"![ \t\n]*important[ \t\n]*\Z", re.IGNORECASE)
_URL = lazy_compile(rf"{URL}|url\(\s*(?:{STRING})\s*\)", re.IGNORECASE | re.DOTALL)
_CUSTOM_NAME = lazy_compile(r"(?<![\w-])--[\w-]+")
_SPACES = re.compile(f"[{SPACE}]+")
_NEWER_LENGTH = lazy_compile(
    rf"{NUMBER}(?:r?(?:lh|cap|ic|ex|ch)|(?:[sld]?v|cq)(?:[whib]|min|max))|.*(?:hanging|each-line).*"
)
_FONT = lazy_compile(
    r"(?:(?:normal|italic|oblique|small-caps|bold|bolder|lighter|[1-9]\d{0,2}|[a-z-]*condensed"
    r"|[a-z-]*expanded) ){0,4}([^ /(]+(?:\(.*?\))?)(?: ?/ ?([^ ]+))? ([a-z_\"'-].*)"
)
_SYSTEM_FONT = lazy_compile("caption|icon|menu|message-box|small-caption|status-bar")
_BACKGROUND_WORD = lazy_compile(
    r"none|repeat(?:-[xy])?|no-repeat|space|round|scroll|fixed|local|left|right|top|bottom|center"
    r"|(?:border|padding|content)-box|text|cover|contain|auto"
)
_TEXTS = frozenset(("content", "list-style", "list-style-type"))


def parse_declarations(css: str, quirks: bool) -> tuple[Declarations, Declarations]:
    """The normal and the !important declarations, in lower case, with shorthands expanded.

    One that holds var() stays as it is, for `expand` once its variables are known.
    """
    return (_parse if len(css) > LONGEST_CACHED_STYLE else _cached_parse)(css, quirks)


def _parse(css: str, quirks: bool) -> tuple[Declarations, Declarations]:
    found: tuple[list[tuple[str, str]], ...] = ([], [])
    for written in split(without_comments(css), ";"):
        read = _declaration if len(written) > _LONGEST_VALUE else _cached_declaration
        is_important, declarations = read(written, quirks)
        found[is_important].extend(declarations)
    return last_of_each(found[0]), last_of_each(found[1])


def last_of_each(declarations: Iterable[tuple[str, str]]) -> Declarations:
    """Keep each property's last value, in order, since a shorthand with var() is expanded later."""
    merged: dict[str, str] = {}
    for name, value in declarations:
        merged.pop(name, None)
        merged[name] = value
    return tuple(merged.items())


def _declaration(written: str, quirks: bool) -> tuple[bool, Declarations]:
    name, _, value = written.partition(":")
    name = _normalised(name)[:100]
    if name.startswith("mso-"):
        return False, ()
    if name not in _TEXTS or "var(" in value:
        value = _normalised(_URL.sub(_url_kind, value) if "(" in value else value)
    value, is_important = _IMPORTANT.subn("", value) if "!" in value else (value, 0)
    value = value.strip(SPACE)
    if name.startswith("--") or "var(" in value:
        return bool(is_important), ((name, value if len(value) < _LONGEST_VALUE else "unknown()"),)
    return bool(is_important), expand(name, value, quirks)


_cached_parse = lru_cache(maxsize=4096)(_parse)
_cached_declaration = lru_cache(maxsize=4096)(_declaration)


def _url_kind(match: re.Match[str]) -> str:
    """Keeps only whether a picture comes from an address or lies in the style itself."""
    address = match[0][4:].strip(SPACE + "\"')").lower()
    return (
        "url(data)" if "data:" in address[:40] or "\\" in address else f"url({'x' * bool(address)})"
    )


def _normalised(css: str) -> str:
    if "\\" in css:
        css = unescape_letters(css)
    if not css.isascii():
        css = re.sub(r"[^\0-\x7f]", lambda letter: f"_{ord(letter[0])}", css)
    if "--" in css:  # The names of custom properties keep their case.
        css = _CUSTOM_NAME.sub(lambda name: re.sub("[A-Z]", r"_\g<0>_", name[0]), css)
    return _SPACES.sub(" ", css).strip(" ").lower()


def expand(name: str, value: str, quirks: bool) -> Declarations:
    """The longhands that a declaration sets. There are none if it is invalid or harmless."""
    plain = name.removeprefix("-webkit-")
    is_prefixed = plain != name
    if not value or (plain in properties.PREFIXED_ONLY and not is_prefixed):
        return ()
    name = properties.ALIASES.get(plain, plain)
    if name.endswith("-radius") and name.startswith("border-"):
        radii = value.replace("/", " ").split()
        large = [each for each in radii if (pixels(each) or 0) >= _LARGE_RADIUS]
        return (("border-radius", max(large, key=lambda each: pixels(each) or 0)),) if large else ()
    if name not in EVALUATED:
        if properties.is_harmless(name):
            return ()
        return ((name, "none" if properties.is_neutral(name, value) else UNKNOWN),)
    if is_prefixed and not (
        plain in properties.PREFIXED_ONLY or properties.PREFIXED_TOO.fullmatch(plain)
    ):
        return ()
    if len(value) > _LONGEST_VALUE or value == "revert-layer":
        return (("all", UNKNOWN),)
    longhands = _SHORTHANDS[name](value) if name in _SHORTHANDS else [(name, value)]
    is_lax = quirks and name not in ("background", "inset")
    checked = tuple((each, _checked(each, part, is_lax)) for each, part in longhands)
    return checked if all(part for _, part in checked) else ()


def _checked(name: str, value: str, quirks: bool) -> str:
    """The value, UNKNOWN if a browser may understand more of it, or "" if it is invalid."""
    if value in GLOBAL_KEYWORDS:
        return value
    if name in properties.FREE:
        return value if _may_be_valid(name, value) else ""
    if name in properties.COLOURS:
        if not value.strip("0123456789abcdef"):
            is_colour = len(value) == 6 or (len(value) == 3 and value[0].isalpha())
            is_quirky = quirks and name in ("color", "background-color")
            return "#" + value if is_quirky and is_colour else ""
        if value == "currentcolor" or css_colour(value):
            return value
        if re.fullmatch(r"(?:rgb|hsl)a?\([\d,. %]*\)", value):
            return ""
    elif name in properties.KEYWORDS:
        if re.fullmatch(properties.KEYWORDS[name], value):
            return value
    elif name in properties.NUMBERS:
        found = quantity(value, 0, 1)
        is_share = name in ("opacity", "zoom") and value.endswith("%")
        if value in ("auto", "normal", "none") and name != "opacity":
            return "initial"
        if found and (is_share or not found[1]):
            return repr(found[0])
    elif re.fullmatch(properties.LENGTHS[name], value):
        return value
    elif found := quantity(value):
        number, is_length = found
        if "(" in value:
            return value if is_length or name == "line-height" else ""
        is_bare = not is_length and number and name != "line-height"
        is_valid = (number >= 0 or properties.SIGNED.fullmatch(name)) and (quirks or not is_bare)
        return (value + "px" if is_bare else value) if is_valid else ""
    elif _NEWER_LENGTH.fullmatch(value):
        return UNKNOWN
    is_function = re.match(r"(?!expression)[a-z-]+\(", value) and len(split(value)) == 1
    return UNKNOWN if is_function else ""


def _may_be_valid(name: str, value: str) -> bool:
    if name in properties.FUNCTIONS:
        is_explorers = value.startswith(("progid:", "alpha(", "glow(", "shadow(", "dropshadow("))
        return not is_explorers and all(
            function_of(word)[0] or word in ("none", "auto") or word.endswith("-box")
            for word in split(value)
        )
    if name.endswith("-shadow"):
        return all(
            word in ("none", "inset", "currentcolor")
            or "(" in word
            or quantity(word)
            or css_colour(word)
            for shadow in split(value, ",")
            for word in split(shadow)
        )
    return True


_Longhands = list[tuple[str, str]]


def _sides(pattern: str, sides: tuple[str, ...], value: str) -> _Longhands:
    words = split(value)
    if len(words) > len(sides):
        return []
    words = [*words, words[1]] if len(words) == 3 else words * 4
    return [(pattern.format(side), word) for side, word in zip(sides, words, strict=False)]


def _line(names: tuple[str, ...], value: str) -> _Longhands:
    """Expand a border or an outline, of which only the width matters."""
    words = split(value)
    width = next((word for word in words if pixels(word) is not None), "0")
    return [(name, "0" if "none" in words else width) for name in names]


def _stroke(value: str) -> _Longhands:
    colour = next((word for word in split(value) if pixels(word) is None), "currentcolor")
    return [*_line(("text-stroke-width",), value), ("text-stroke-color", colour)]


def _background(value: str) -> _Longhands:
    if value in GLOBAL_KEYWORDS:
        return [("background-color", value), ("background-image", "none")]
    layers = [[w for part in split(layer, "/") for w in split(part)] for layer in split(value, ",")]
    words = [word for layer in layers for word in layer]
    images = [
        word for word in words if re.search("url|gradient|image|fade|paint", function_of(word)[0])
    ]
    colours = [
        word
        for word in words
        if word not in images and not _BACKGROUND_WORD.fullmatch(word) and pixels(word) is None
    ]
    if len(colours) > 1 or (colours and colours[0] not in layers[-1]):
        return []
    is_sized = len(split(value, "/")) > 1
    return [
        ("background-color", colours[0] if colours else "transparent"),
        ("background-image", ",".join(images) or "none"),
        ("background-repeat", "no-repeat" if re.search("no-repeat|repeat-", value) else "repeat"),
        ("background-size", "cover" if "cover" in words else "0" if is_sized else "auto"),
        ("background-clip", "text" if "text" in words else "border-box"),
    ]


def _font(value: str) -> _Longhands:
    if value in GLOBAL_KEYWORDS:
        size, height, family = value, value, value
    elif _SYSTEM_FONT.fullmatch(value):
        size, height, family = "small", "normal", "initial"
    elif match := _FONT.fullmatch(value):
        size, height, family = match[1], match[2] or "normal", match[3]
    else:
        # It may still be valid, so it must not hide a size that is too small.
        sizes = (pixels(word) for word in split(value.partition("/")[0]))
        return [("font-size", "unknown()")] if any(s is not None and s < 4 for s in sizes) else []
    return [("font-size", size), ("line-height", height), ("font-family", family)]


def _flex(value: str) -> _Longhands:
    words = split(value)
    grow = words[0] if words[0].replace(".", "").isdigit() else "1"
    return [("flex-grow", grow), ("flex-basis", words[-1] if words[2:] else "auto")]


def _list_style(value: str) -> _Longhands:
    words = [w for w in split(value) if w.lower() not in ("inside", "outside") and "(" not in w[:4]]
    return [("list-style-type", max(words, key=lambda word: word != "none", default="disc"))]


_BORDERS = tuple(f"border-{side}-width" for side in SIDES)
_SHORTHANDS: dict[str, Callable[[str], _Longhands]] = {
    "background": _background,
    "font": _font,
    "flex": _flex,
    "list-style": _list_style,
    "text-stroke": _stroke,
    "overflow": partial(_sides, "overflow-{}", ("x", "y")),
    "outline": partial(_line, ("outline-width",)),
    "border": partial(_line, _BORDERS),
    "border-width": partial(_sides, "border-{}-width", SIDES),
    **{f"border-{side}": partial(_line, (f"border-{side}-width",)) for side in SIDES},
    **{
        box + axis: partial(_sides, "{}" if box == "inset" else box + "-{}", sides)
        for box in ("margin", "padding", "inset")
        for axis, sides in (
            ("", SIDES),
            ("-inline", ("left", "right")),
            ("-block", ("top", "bottom")),
        )
    },
}
EVALUATED = properties.FREE.union(
    _SHORTHANDS, properties.LENGTHS, properties.COLOURS, properties.NUMBERS, properties.KEYWORDS
)
