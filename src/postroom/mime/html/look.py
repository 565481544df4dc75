"""How an element is drawn, from its parent's look and its own styles."""

import re
from functools import lru_cache

from postroom.mime.html import colours
from postroom.mime.html.colours import Colour, attribute_colour, css_colour
from postroom.mime.html.declarations import (
    LONGEST_CACHED_STYLE,
    Declarations,
    parse_declarations,
    pixels,
)
from postroom.mime.html.geometry import FAR_AFTER, FAR_BEFORE, GEOMETRY, is_out_of_sight

STYLING_ATTRIBUTES = frozenset(("style", "color", "bgcolor", "background", "hidden"))
PREFORMATTED = frozenset(("pre", "xmp", "listing", "plaintext", "textarea"))

SMALLEST_LEGIBLE_FONT = 3.5
_FAINTEST_OPACITY = 0.06
_INHERIT = ("inherit", "unset", "currentcolor", "revert")
_TAKES_BACKGROUND = frozenset(
    ("body", "table", "thead", "tbody", "tfoot", "tr", "td", "th", "marquee")
)
_OUTLINES = frozenset(("background-clip", "text-shadow", "text-stroke", "text-stroke-width"))
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*(?:\([^()]*\))?))?\)")
_OPACITY_FILTER = re.compile(r"opacity\(([^()]*)\)")


class Look:
    """What an element hands down to its content. A colour of None is unknown, or a picture.

    Never changed. Equal looks share one object, so the caches can hash them by identity.
    Not a dataclass, because importing those takes as long as reading twenty pages.
    """

    def __init__(
        self,
        hides_text: bool = False,
        keeps_lines: bool = False,
        invisible: bool = False,
        indented_away: bool = False,
        outlined: bool = False,
        opacity: float = 1,
        font_size: float = 16,
        colour: Colour | None = colours.BLACK,
        background: Colour | None = colours.WHITE,
        body_colour: Colour | None = colours.BLACK,
        link_colour: Colour | None = colours.LINK_BLUE,
        variables: frozenset[tuple[str, str]] = frozenset(),
        quirks: bool = False,
        page_has_pictures: bool = False,
    ) -> None:
        self.hides_text = hides_text
        self.keeps_lines = keeps_lines
        self.invisible = invisible
        self.indented_away = indented_away
        self.outlined = outlined
        self.opacity = opacity
        self.font_size = font_size
        self.colour = colour
        self.background = background
        self.body_colour = body_colour
        self.link_colour = link_colour
        self.variables = variables
        self.quirks = quirks
        self.page_has_pictures = page_has_pictures


shared_look = lru_cache(maxsize=4096)(Look)

Drawn = tuple[Look | None, str]
"""An element's look, None if nothing inside it can show, and its CSS `display` if it has one."""

Cascade = tuple[Declarations, Declarations]
"""The normal and the !important declarations of the rules that match, weakest first."""


def look_of(
    parent: Look, tag: str, attributes: dict[str, str | None], cascade: Cascade | None
) -> Drawn:
    get = attributes.get
    style = get("style")
    hints: tuple[str | None, ...] = ()
    if tag == "font":
        hints = (get("color"), "medium" if get("size") else None)
    elif tag in _TAKES_BACKGROUND:
        hints = (get("bgcolor"), get("background"), get("text"), get("link"))
    elif tag == "a" and "href" in attributes:
        hints = ("link",)
    compute = _draw if style and len(style) > LONGEST_CACHED_STYLE else _cached_draw
    return compute(parent, tag, style, hints, "hidden" in attributes, cascade)


def _draw(
    parent: Look,
    tag: str,
    inline: str | None,
    hints: tuple[str | None, ...],
    hidden: bool,
    cascade: Cascade | None,
) -> Drawn:
    style = _hinted_style(tag, hints)
    if hidden:
        style["display"] = "none"
    own = parse_declarations(inline) if inline else ((), ())
    matched = cascade or ((), ())
    style.update(matched[0] + own[0] + matched[1] + own[1])
    variables = parent.variables
    if (cascade or inline) and "--" in "".join((*style, *style.values())):
        variables = _substitute_variables(style, variables)

    display = style.get("display", "")
    opacity = parent.opacity * _opacity(style)
    if (
        display == "none"
        or opacity < _FAINTEST_OPACITY
        or style.get("content-visibility") == "hidden"
        or (not GEOMETRY.isdisjoint(style) and is_out_of_sight(tag, style))
        or (tag == "img" and _is_speck(style))
    ):
        return None, display

    colour, font_size = parent.colour, parent.font_size
    if tag == "a" and hints:
        colour = parent.link_colour
    elif tag == "table" and parent.quirks:
        # Without a modern doctype, a table starts again from the body's font and colour.
        colour, font_size = parent.body_colour, 16
    if value := style.get("text-fill-color") or style.get("color"):
        colour = parent.colour if value in _INHERIT else css_colour(value)
    if value := style.get("font-size"):
        font_size = font_size_of(value, parent.font_size)
    background = _background(style, parent, colour)

    invisible, indented_away = parent.invisible, parent.indented_away
    if (value := style.get("visibility")) in ("hidden", "collapse", "visible", "initial"):
        invisible = value in ("hidden", "collapse")
    if (indent := pixels(style.get("text-indent"))) is not None:
        clipped = style.get("overflow-x") == "hidden" and indent >= 1000
        indented_away = clipped or not FAR_BEFORE < indent < FAR_AFTER
    outlined = parent.outlined or _is_outlined(style, background)
    keeps_lines = parent.keeps_lines or tag in PREFORMATTED
    if (value := style.get("white-space")) and value not in _INHERIT:
        keeps_lines = value.startswith(("pre", "break-spaces"))

    hides_text = (
        invisible
        or indented_away
        or font_size < SMALLEST_LEGIBLE_FONT
        or (not outlined and colours.blends_in(colour, background, opacity))
    )
    look = shared_look(
        hides_text,
        keeps_lines,
        invisible,
        indented_away,
        outlined,
        opacity,
        font_size,
        colour,
        background,
        colour if tag == "body" else parent.body_colour,
        css_colour(style["link"]) if "link" in style else parent.link_colour,
        variables,
        parent.quirks,
        parent.page_has_pictures,
    )
    return look, display


_cached_draw = lru_cache(maxsize=4096)(_draw)


def _hinted_style(tag: str, hints: tuple[str | None, ...]) -> dict[str, str]:
    """The CSS that an element's presentational attributes stand for."""
    style = {}
    if tag == "font":
        colour, size = hints
        if colour:
            style["color"] = attribute_colour(colour[:40])
        if size:
            style["font-size"] = size
    elif tag in _TAKES_BACKGROUND:
        background, picture, text, link = hints
        if background:
            style["background-color"] = attribute_colour(background[:40])
        if picture:
            style["background-image"] = "url()"
        if text and tag == "body":
            style["color"] = attribute_colour(text[:40])
        if link and tag == "body":
            style["link"] = attribute_colour(link[:40])
    return style


def _substitute_variables(
    style: dict[str, str], inherited: frozenset[tuple[str, str]]
) -> frozenset[tuple[str, str]]:
    """Replace var() in `style`, and return the custom properties that its content inherits."""
    known = dict(inherited)
    known.update(item for item in style.items() if item[0].startswith("--") and len(known) < 500)
    for name, value in style.items():
        for _ in range(3):
            value = _VARIABLE.sub(lambda use: known.get(use[1], use[2] or "unknown"), value)[:500]
        style[name] = value.strip()
    return frozenset(known.items())


def _opacity(style: dict[str, str]) -> float:
    if "opacity" not in style and "filter" not in style:
        return 1
    opacity = 1.0
    for value in (style.get("opacity"), *_OPACITY_FILTER.findall(style.get("filter", ""))):
        if (factor := pixels(value, whole=1)) is not None:
            opacity *= min(1, max(0, factor))
    return opacity


def font_size_of(value: str, inherited: float) -> float:
    if value in _INHERIT or value in ("smaller", "larger"):
        return inherited
    size = pixels(value, em=inherited, whole=inherited)
    # Clients disagree about a number with no unit; some read it as <font size>.
    return 16 if size is None or (size and value.isdigit()) else inherited if size < 0 else size


def _background(style: dict[str, str], parent: Look, colour: Colour | None) -> Colour | None:
    if "(" in style.get("background-image", ""):
        return None
    under = parent.background
    if parent.page_has_pictures and (
        style.get("position") in ("absolute", "fixed") or style.get("margin-top", "")[:1] == "-"
    ):
        under = None  # It may have been laid over one of them.
    value = style.get("background-color", "none")
    if value in ("none", "inherit", "initial", "unset"):
        return under
    return colours.painted_over(colour if value == "currentcolor" else css_colour(value), under)


def _is_outlined(style: dict[str, str], background: Colour | None) -> bool:
    """Whether something other than their own colour draws the letters."""
    if _OUTLINES.isdisjoint(style):
        return False
    if style.get("background-clip") == "text":
        return True
    for name in ("text-shadow", "text-stroke", "text-stroke-width"):
        if (value := style.get(name, "none")) not in ("none", "0", "0px", "initial", *_INHERIT):
            return not colours.blends_in(css_colour(value.rpartition(" ")[2]), background, 1)
    return False


def _is_speck(style: dict[str, str]) -> bool:
    sizes = (pixels(style.get(name)) for name in ("width", "height", "max-width", "max-height"))
    return any(size is not None and size <= 3 for size in sizes)
