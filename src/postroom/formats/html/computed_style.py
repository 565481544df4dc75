"""Computes an element's style from its parent's, its attributes, the cascade and CSS variables."""

import re
from functools import lru_cache
from typing import NamedTuple

from postroom.formats.html import boxes
from postroom.formats.html.colours import (
    BLACK,
    LINK_BLUE,
    WHITE,
    Colour,
    attribute_colour,
    css_colour,
)
from postroom.formats.html.declarations import (
    LONGEST_CACHED_STYLE,
    Declarations,
    expand,
    parse_declarations,
)
from postroom.formats.html.paint import (
    DARK,
    Backdrop,
    Ink,
    Legibility,
    Style,
    backdrop_of,
    filter_opacity,
    ink_of,
    reach_of,
    transform_of,
)
from postroom.formats.html.properties import COLOURS, INHERIT, UNKNOWN
from postroom.formats.html.stylesheet import Cascade
from postroom.formats.html.text_runs import PLAIN, TypeStyle, is_apart, names_symbol_font, type_of
from postroom.formats.html.values import pixels, split
from postroom.model.patterns import lazy_compile

STYLING_ATTRIBUTES = frozenset(
    ("style", "color", "bgcolor", "background", "hidden", "popover", "type", "dir")
)
PREFORMATTED = frozenset(("pre", "xmp", "listing", "plaintext", "textarea"))
SIZES = frozenset(("height", "max-height", "width", "max-width"))
SMALLEST_LEGIBLE_FONT = 3.5

_FAINTEST_OPACITY = 0.06
_TAKES_BACKGROUND = frozenset(
    ("body", "table", "thead", "tbody", "tfoot", "tr", "td", "th", "marquee", "col", "colgroup")
)
_FIELD = {"color": "black", "background-color": "white", "font-size": "13px"}
# The browser's own style sheet (HTML 15), as far as it matters here.
_DEFAULTS: dict[str, Style] = {
    **{tag: {"white-space": "pre"} for tag in PREFORMATTED},
    **{tag: {"text-decoration": "line-through"} for tag in ("s", "strike", "del")},
    **{tag: {"list-style-type": "disc"} for tag in ("ul", "menu", "dir")},
    **{tag: {"font-size": "smaller"} for tag in ("small", "sup", "sub")},
    "ol": {"list-style-type": "decimal"},
    "bdo": {"unicode-bidi": "bidi-override"},
    "mark": {"color": "black", "background-color": "yellow"},
    "button": _FIELD | {"background-color": "buttonface"},
    "input": _FIELD,
    "select": _FIELD,
    "textarea": _FIELD | {"white-space": "pre-wrap"},
    "dialog": {"color": "black", "background-color": "white", "position": "absolute"},
    **{tag: {"all": UNKNOWN} for tag in ("svg", "canvas")},
}
STYLED_BY_DEFAULT = frozenset((*_DEFAULTS, "a", "body", "table", "font", "caption"))
_LIST_TYPES = {"1": "decimal", "a": "lower-alpha", "A": "upper-alpha", "i": "lower-roman"} | {
    "I": "upper-roman", "disc": "disc", "circle": "disc", "square": "disc", "none": "none",
}  # fmt: skip
_FONT_SIZES = {
    "xx-small": 9, "x-small": 10, "small": 13, "large": 18, "x-large": 24, "xx-large": 32,
    "xxx-large": 48,
}  # fmt: skip

_MISSING = "\0"
_NOT_UNDERSTOOD = "unknown()"
_DEEPEST = 20
_VARIABLE = lazy_compile(r"var\( ?(--[\w-]+) ?(?:,((?:[^()]|\((?:[^()]|\([^()]*\))*\))*))?\)")
_BRIEF = lazy_compile(
    r"[\w-]+(?: (?:[0-2]?(?:\.\d+)?s|\d{1,3}ms)(?: ease[\w-]*| linear)?){1,2}(?: backwards)?"
)
_BY_SCHEME = lazy_compile("canvas|field|button|window|text|light-dark")
_TYPE_ONLY = frozenset(
    """
    color font-size font-family line-height text-decoration text-align white-space direction link
    background-color list-style-type vertical-align background-image background-repeat
    background-size background-clip background-position
    """.split()  # noqa: SIM905
)


class _Variables:
    """The custom properties that one element sets, over those that it inherits."""

    def __init__(self, written: Style, outer: "_Variables | None" = None) -> None:
        self._written, self._outer = written, outer
        self._values: dict[str, str] = {}

    def substituted(self, value: str, depth: int = 0) -> str:
        """Replace each var() in the value. Gives _MISSING if one names a missing variable."""

        def replacement(use: re.Match[str]) -> str:
            found = self._value(use[1], depth + 1)
            if found == _MISSING and use[2] is not None:
                found = self.substituted(use[2], depth + 1)
            return f" {found} "

        if "var(" in value:
            value = _VARIABLE.sub(replacement, value) if depth < _DEEPEST else _NOT_UNDERSTOOD
        if len(value) > 2000 or "var(" in value:
            return _NOT_UNDERSTOOD
        return _MISSING if _MISSING in value else " ".join(value.split())

    def _value(self, name: str, depth: int) -> str:
        owner: _Variables | None = self
        while owner and name not in owner._written:
            owner = owner._outer
        if not owner or owner._written[name] == "initial":
            return _MISSING
        if name not in owner._values:
            owner._values[name] = _NOT_UNDERSTOOD  # What a cycle finds.
            owner._values[name] = owner.substituted(owner._written[name], depth)
        return owner._values[name]


_NO_VARIABLES = _Variables({})


class ComputedStyle(NamedTuple):
    """The computed values that an element's content inherits, and how legible its text is."""

    legibility: Legibility = Legibility.SEEN
    type: TypeStyle = PLAIN
    keeps_lines: bool = False
    invisible: bool = False
    is_doubted: bool = False  # by styling that no descendant can undo
    font_size: float = 16
    scale: float = 1
    ink: Ink = Ink()
    backdrop: Backdrop = Backdrop()
    # What lies behind a block in here: an inline box paints nothing behind its blocks.
    block_backdrop: Backdrop = Backdrop()
    # Whether text may run out of the box that paints its backdrop.
    may_spill: bool = False
    pull: float = 0  # the sum of the negative margins so far
    layout: str = ""  # "row" or "column" for a flex box, or "grid"
    list_style: str = "disc"
    body_colour: Colour = BLACK
    link_colour: Colour = LINK_BLUE
    variables: _Variables = _NO_VARIABLES
    quirks: bool = False
    doubtful_names: frozenset[str] = frozenset()
    is_dark: bool = False  # by `color-scheme`
    # The style that results if the uncertain rules apply.
    other: "ComputedStyle | None" = None
    # Whether a child's style may differ even if it sets none.
    affects_children: bool = False

    # Equal styles mostly share one object, so the caches can tell them apart by identity.
    __hash__ = object.__hash__  # type: ignore[misc]


shared_style = lru_cache(maxsize=4096)(ComputedStyle)


class ElementStyle(NamedTuple):
    """An element's computed style, with the properties of its own box."""

    computed: ComputedStyle | None  # None if nothing inside the element can show
    display: str
    style: Style
    is_apart: bool = False  # from the text beside it
    needs_layout: bool = False  # whether what shows depends on the layout
    paints: bool = False
    is_usual: bool = False  # whether it is laid out as its tag says
    max_lines: float | None = None  # if its height is limited


def element_style(
    parent: ComputedStyle, tag: str, attributes: dict[str, str | None], cascade: Cascade | None
) -> ElementStyle:
    get = attributes.get
    style = get("style")
    hints: tuple[str | None, ...] = ()
    if tag == "font":
        if (face := get("face")) and not parent.doubtful_names:  # Fewer kinds, for the cache.
            face = face if names_symbol_font(face[:200]) else "serif"
        hints = (get("color"), "medium" if get("size") else None, face)
    elif tag in _TAKES_BACKGROUND:
        picture = get("background")
        picture = picture and ("data" if "data:" in picture[:50].lower() else "x")
        hints = (get("bgcolor"), picture, get("text"), get("link"))
    elif tag == "a" and "href" in attributes:
        hints = ("link",)
    elif tag in ("ol", "ul", "li"):
        hints = (get("type"),)
    is_hidden = "hidden" in attributes or "popover" in attributes
    compute = _resolve if style and len(style) > LONGEST_CACHED_STYLE else _resolve_cached
    return compute(parent, tag, style, hints, is_hidden, get("dir"), cascade)


def _resolve(
    parent: ComputedStyle,
    tag: str,
    inline: str | None,
    hints: tuple[str | None, ...],
    is_hidden: bool,
    direction: str | None,
    cascade: Cascade | None,
) -> ElementStyle:
    hinted = _hinted_style(tag, hints)
    if is_hidden:
        hinted["display"] = "none"
    if direction:
        hinted["direction"] = direction.lower()
    own = parse_declarations(inline, parent.quirks) if inline else ((), ())

    def under(above: ComputedStyle, normal: Declarations, important: Declarations) -> ElementStyle:
        return _compute(above, tag, hinted, normal + own[0] + important + own[1])

    normal, important, variants = cascade or ((), (), ())
    styled = under(parent, normal, important)
    if not variants and not parent.other:
        return styled
    others = [under(parent.other or parent, *each) for each in variants or [(normal, important)]]
    possible = [each for each in (styled, *others) if each.computed]
    computed = possible[0].computed if possible else None
    if not computed:
        return styled
    if len(possible) <= len(others) or any(e.needs_layout > styled.needs_layout for e in others):
        widest = max(possible, key=lambda each: each.needs_layout)
        return widest._replace(
            computed=computed._replace(legibility=Legibility.DOUBTFUL, is_doubted=True)
        )
    differing = [
        other
        for other in (each.computed for each in others if each.computed)
        if other.legibility != computed.legibility or other.ink.through != computed.ink.through
    ]
    computed = computed._replace(
        legibility=Legibility.DOUBTFUL if differing else computed.legibility,
        other=differing[0] if differing else others[-1].computed,
        affects_children=True,
    )
    return styled._replace(computed=computed)


_resolve_cached = lru_cache(maxsize=4096)(_resolve)


def _hinted_style(tag: str, hints: tuple[str | None, ...]) -> dict[str, str]:
    """The CSS that an element's tag and presentational attributes stand for."""
    style = dict(_DEFAULTS.get(tag, ()))
    colours = {}
    if tag == "font":
        colours["color"], size, face = hints
        if size:
            style["font-size"] = size
        if face:
            style["font-family"] = face[:200].lower()
    elif tag in _TAKES_BACKGROUND:
        colours["background-color"], picture, text, link = hints
        if picture:
            style |= {"background-image": f"url({picture})", "background-size": "cover"}
        if tag == "body":
            colours |= {"color": text, "link": link}
    elif tag == "a" and hints:
        style["color"] = "linktext"
    elif hints and (kind := _LIST_TYPES.get(hints[0] or "")):
        style["list-style-type"] = kind
    for name, written in colours.items():
        if written and (value := attribute_colour(written[:200])):
            style[name] = value
    return style


def _compute(
    parent: ComputedStyle, tag: str, hinted: Style, declarations: Declarations
) -> ElementStyle:
    style, variables = _with_variables(hinted, declarations, parent.variables)
    display = boxes.display_of(tag, style, bool(parent.layout))
    faded = filter_opacity(style["filter"]) if "filter" in style else 1
    opacity = parent.ink.opacity * (1 if faded is None else faded)
    if "opacity" in style and (own_opacity := pixels(style["opacity"])) is not None:
        opacity *= min(1, max(0, own_opacity))
    has_box_styles = not _TYPE_ONLY.issuperset(style)
    if (
        has_box_styles
        and "all" not in style
        and not _is_animated(style, parent)
        and (
            display in ("none", "table-column", "table-column-group")
            or (style.get("visibility") == "collapse" and display.startswith("table-row"))
            or opacity < _FAINTEST_OPACITY
            or (
                style.get("content-visibility") == "hidden" and display in ("block", "flex", "grid")
            )
            or boxes.is_out_of_view(tag, display, style)
            or (tag in ("img", "input", "select", "textarea") and _is_tiny(style))
        )
    ):
        return ElementStyle(None, display, style)

    # Without a modern doctype, a table starts again from the body's font and colour.
    resets = tag == "table" and parent.quirks
    font_size = 16 if resets or (tag == "img" and not parent.font_size) else parent.font_size
    if size := style.get("font-size", ""):
        font_size = font_size_of(size, parent.font_size)
    invisible = parent.invisible
    if (value := style.get("visibility", "inherit")) not in INHERIT:
        invisible = value in ("hidden", "collapse")
    keeps_lines = parent.keeps_lines
    if (value := style.get("white-space", "inherit")) not in INHERIT:
        keeps_lines = value.startswith(("pre", "break-spaces"))
    list_style = style.get("list-style-type", "inherit")

    colour = parent.body_colour if resets else parent.ink.colour
    under = parent.backdrop if display.startswith("inline") else parent.block_backdrop
    is_dark = parent.is_dark
    if scheme := style.get("color-scheme"):
        is_dark = "dark" in scheme and "light" not in scheme
        if is_dark and tag == "html":
            colour, under = WHITE, DARK
    ink = ink_of(style, parent.ink, colour, parent.link_colour, opacity)
    own = None if invisible or display == "contents" else backdrop_of(style, under, ink.colour)
    if own and style.get("background-clip") == "text":
        ink, own = ink._replace(through=own.colours), None
    backdrop = own or under
    is_doubted = parent.is_doubted or faded is None or _is_doubtful(style, parent, font_size)
    if is_dark:  # We know these colours only for the light scheme.
        is_doubted |= any(_BY_SCHEME.search(style.get(name, "")) for name in COLOURS)
    if tag == "caption" or display == "table-caption":  # It lies outside the table's background.
        is_doubted |= not own and ink.legibility_on(Backdrop()) is not Legibility.SEEN
    scale, pull, max_lines = parent.scale, parent.pull, None
    may_spill = parent.may_spill and not own
    needs_layout = tag in ("col", "colgroup") and bool(own or invisible)
    if own and "line-height" in style and not display.startswith(("table", "inline")):
        may_spill |= (pixels(style["line-height"], font_size, font_size) or 0) < 1
    if has_box_styles:
        transform = transform_of(style)
        scale *= abs(pixels(style.get("zoom")) or 1) * max(transform.scale, 0.3)
        is_doubted |= boxes.is_clipped_by_shape(style) or not transform.is_understood
        pull += boxes.pull_of(display, style, font_size)
        needs_layout |= pull > boxes.SLIGHT_PULL
        max_lines = boxes.max_lines_of(tag, display, style, font_size)
        needs_layout |= boxes.may_displace(display, style, font_size) or bool(reach_of(style, ink))
        is_sized = (
            own
            and not display.startswith("table")
            and display != "inline"
            and tag not in ("html", "body")
        )
        may_spill |= boxes.floats(style) or bool(is_sized and not SIZES.isdisjoint(style))
        if "border-radius" in style and is_sized:
            needs_layout |= (pixels(style.get("height")) or 0) > 80
    if "line-height" in style and display != "inline" and font_size >= SMALLEST_LEGIBLE_FONT:
        max_lines = 1 if boxes.overlaps_lines(style["line-height"], font_size) else max_lines
    if invisible or font_size * scale < SMALLEST_LEGIBLE_FONT:
        # Browsers have a least size for type that is scaled down, and `all` may undo anything.
        is_scaled = size and font_size and not invisible and not size.endswith(("px", "pt"))
        is_doubted |= bool(is_scaled) and parent.font_size >= SMALLEST_LEGIBLE_FONT
        legibility = Legibility.DOUBTFUL if is_doubted else Legibility.HIDDEN
    else:
        legibility = Legibility.DOUBTFUL if is_doubted else ink.legibility_on(backdrop)
        needs_layout |= may_spill and ink.legibility_on(Backdrop()) is not Legibility.SEEN
    own_type = type_of(tag, display, style, parent.type, font_size / (parent.font_size or 1))
    block_backdrop = parent.block_backdrop if display in ("inline", "contents") else backdrop
    layout = parent.layout if display == "contents" else _layout_of(display, style)
    computed = shared_style(
        legibility,
        own_type,
        keeps_lines,
        invisible,
        is_doubted,
        font_size,
        scale,
        ink,
        backdrop,
        block_backdrop,
        may_spill,
        pull,
        layout,
        parent.list_style if list_style in INHERIT else list_style,
        ink.colour if tag in ("html", "body") else parent.body_colour,
        ("link" in style and css_colour(style["link"])) or parent.link_colour,
        variables,
        parent.quirks,
        parent.doubtful_names,
        is_dark,
        None,
        bool(layout or own_type.script or own_type.is_reversed or backdrop != block_backdrop),
    )
    apart = bool(parent.layout) or (has_box_styles and is_apart(display, style, font_size))
    needs_layout |= is_doubted and not parent.is_doubted
    return ElementStyle(
        computed,
        display,
        style,
        apart,
        needs_layout,
        own is not None,
        not apart and "display" not in style,
        max_lines,
    )


def _with_variables(
    hinted: Style, declarations: Declarations, inherited: _Variables
) -> tuple[Style, _Variables]:
    """The style with var() replaced, and the custom properties that the content inherits."""
    if "--" not in "".join(map("".join, declarations)):
        return {**hinted, **dict(declarations)}, inherited
    own = {name: value for name, value in declarations if name[:2] == "--"}
    own = {name: value for name, value in own.items() if value not in INHERIT}
    variables = _Variables(own, inherited) if own else inherited
    style = dict(hinted)
    for name, value in declarations:
        if name[:2] == "--":
            continue
        if "var(" not in value:
            style[name] = value
        elif _NOT_UNDERSTOOD in (written := variables.substituted(value)):
            style.update((each, UNKNOWN) for each, _ in expand(name, "unset", False))
        else:
            # An invalid result does not bring back the value before (section 3.1).
            valid = written != _MISSING and expand(name, written, False)
            style.update(valid or expand(name, "unset", False))
    return style, variables


def font_size_of(value: str, inherited: float) -> float:
    if value in INHERIT:
        return inherited
    if value in ("smaller", "larger"):
        return inherited * 1.2 if value == "larger" else inherited / 1.2
    size = pixels(value, inherited, inherited)
    return _FONT_SIZES.get(value, 16) if size is None else min(max(size, 0), 10_000)


def _is_doubtful(style: Style, parent: ComputedStyle, em: float) -> bool:
    """Whether the style holds something that we cannot evaluate, or that smears the letters."""
    if UNKNOWN in style.values() or em > 500 or style.get("content-visibility") == "hidden":
        return True
    if " " in (line := style.get("text-decoration", "")) and any(
        (pixels(word, em, em) or 0) > em * 0.3 for word in split(line)
    ):
        return True
    if (rise := style.get("vertical-align")) and abs(pixels(rise, em, em) or 0) > max(em, 16) * 2:
        return True
    if _TYPE_ONLY.issuperset(style) and not parent.doubtful_names:
        return False
    if _is_animated(style, parent) or _mentions(
        style.get("font-family", ""), parent.doubtful_names
    ):
        return True
    # A blur leaves the colour behind the text as it is.
    if not re.fullmatch(r"none|blur\([^()]*\)", style.get("backdrop-filter", "none")):
        return True

    def length(name: str) -> float:
        return (pixels(style.get(name), em, em) or 0) / max(em, 8)

    return (
        not -0.25 < length("letter-spacing") < 3
        or not -1 < length("word-spacing") < 10
        or length("text-decoration-thickness") > 0.3
        or length("outline-offset") < -0.3
        or bool(re.search(r"(?i)(?:url|gradient|image[\w-]*)\(", style.get("content", "")))
    )


def _is_animated(style: Style, parent: ComputedStyle) -> bool:
    """Whether an animation that could hide text is still at work after a few seconds."""
    if not _mentions(value := style.get("animation", ""), parent.doubtful_names):
        return False
    return "animation-timing" in style or not _BRIEF.fullmatch(value)


def _mentions(value: str, names: frozenset[str]) -> bool:
    return bool(names) and any(
        part.strip("\"'") in names for each in split(value, ",") for part in (each, *split(each))
    )


def _layout_of(display: str, style: Style) -> str:
    if display.endswith(("flex", "box")):
        return "column" if "column" in style.get("flex-direction", "") else "row"
    return "grid" if display.endswith("grid") else ""


def _is_tiny(style: Style) -> bool:
    return any(size is not None and size <= 3 for size in map(pixels, map(style.get, SIZES)))
