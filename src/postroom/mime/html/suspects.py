"""Finds the few elements of a page inside which text could be hidden.

Errs towards suspicion: a property that is not known here to be harmless makes a suspect.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from postroom.mime.html.colours import (
    BLACK,
    LINK_BLUE,
    SMALLEST_VISIBLE_DIFFERENCE,
    WHITE,
    Colour,
    attribute_colour,
    blends_in,
    css_colour,
)
from postroom.mime.html.declarations import (
    LONGEST_CACHED_STYLE,
    Declarations,
    parse_declarations,
    pixels,
)
from postroom.mime.html.look import SMALLEST_LEGIBLE_FONT, font_size_of
from postroom.mime.html.walk import Page

# These hide nothing, or only together with a property that makes a suspect.
_HARMLESS = frozenset(
    """
    background-image background-clip text-shadow text-stroke text-stroke-width min-width min-height
    top right bottom left margin-right margin-bottom padding-top padding-right padding-bottom
    """.split()  # noqa: SIM905
)
_SIZES = frozenset(("width", "height", "max-width", "max-height"))
_OFFSETS = frozenset(("margin-top", "margin-left", "padding-left", "text-indent"))
_MOST_COLOUR_PAIRS = 2500
_LARGEST_FRAME = 50
_DEFAULT_INKS = frozenset((BLACK, LINK_BLUE))

Colours = frozenset[Colour]


class _Paint(NamedTuple):
    """The opaque colours set by declarations that can hide text in no other way."""

    inks: Colours
    backgrounds: Colours


def find_suspects(page: Page) -> set[int]:
    """The `mem_id` of elements outside which all text shows, laid out as its tags say."""
    tree, sheet, _ = page
    painters: defaultdict[_Paint | None, list[LexborNode]] = defaultdict(list)
    for node in tree.css("[style],[color],[bgcolor],[hidden]"):
        attributes = node.attributes
        style = attributes.get("style")
        if "hidden" in attributes or (style and len(style) > LONGEST_CACHED_STYLE):
            paint = None
        else:
            paint = _own_paint(style, attributes.get("color"), attributes.get("bgcolor"))
        painters[paint].append(node)
    page_inks = _DEFAULT_INKS
    if (body := tree.body) is not None:
        attributes = body.attributes
        for value in filter(None, (attributes.get("text"), attributes.get("link"))):
            paint = _own_paint(None, value[:40], None)
            painters[paint].append(body)
            page_inks = page_inks.union(paint.inks if paint else ())
    if not painters and not sheet.rules:
        return set()

    rule_paints = [_paint(rule.normal + rule.important) for rule in sheet.rules]
    ruled = set(rule_paints)
    risky = _risky_paints(frozenset(ruled.union(painters)), page_inks)
    may_cover = all(paint and not paint.backgrounds for paint in ruled)
    suspects: set[int] = set()
    for paint in risky.intersection(painters):
        nodes = painters[paint]
        if paint:
            nodes = [node for node in nodes if _paints_text(node, may_cover and not paint.inks)]
        suspects.update(node.mem_id for node in nodes)
    if not risky.isdisjoint(ruled):
        ranks = {rank for rank, paint in enumerate(rule_paints) if paint in risky}
        suspects.update(sheet.matching(tree, ranks))
    return suspects


def _paints_text(node: LexborNode, may_cover: bool) -> bool:
    """False for a spacer and, with `may_cover`, for a frame whose cells have their own colour."""
    pending = [node]
    for _ in range(_LARGEST_FRAME):
        if not pending:
            return False
        for child in pending.pop().iter(include_text=True, skip_empty=True):
            if child.is_text_node:
                return True
            if not (may_cover and child.tag in ("table", "tr", "td") and _covers(child)):
                pending.append(child)
    return True


def _covers(node: LexborNode) -> bool:
    attributes = node.attributes
    if "style" in attributes:
        return False
    paint = _own_paint(None, None, attributes.get("bgcolor"))
    return bool(paint and paint.backgrounds)


@lru_cache(maxsize=1024)
def _risky_paints(paints: frozenset[_Paint | None], page_inks: Colours) -> frozenset[_Paint | None]:
    """For each ink that is close to a background, the paints that set one of the two."""
    inks, backgrounds = set(page_inks), {WHITE}
    for paint in filter(None, paints):
        inks |= paint.inks
        backgrounds |= paint.backgrounds
    if len(inks) * len(backgrounds) > _MOST_COLOUR_PAIRS:
        return paints
    risky_inks, risky_backgrounds = set(), set()
    for background in backgrounds:
        for ink in inks:
            is_near = abs(ink[1] - background[1]) < SMALLEST_VISIBLE_DIFFERENCE
            if is_near and blends_in(ink, background, 1):
                # No element need set white or the page's inks for them to apply.
                if ink in page_inks and background != WHITE:
                    risky_backgrounds.add(background)
                else:
                    risky_inks.add(ink)
    return frozenset(
        paint
        for paint in paints
        if paint is None or paint.inks & risky_inks or paint.backgrounds & risky_backgrounds
    )


@lru_cache(maxsize=4096)
def _own_paint(style: str | None, ink: str | None, background: str | None) -> _Paint | None:
    normal, important = parse_declarations(style) if style else ((), ())
    if ink:
        normal += (("color", attribute_colour(ink[:40])),)
    if background:
        normal += (("background-color", attribute_colour(background[:40])),)
    return _paint(normal + important)


@lru_cache(maxsize=1024)
def _paint(declarations: Declarations) -> _Paint | None:
    """None if the declarations could hide text whatever the colours around them."""
    inks: set[Colour] = set()
    backgrounds: set[Colour] = set()
    for name, value in declarations:
        if "var(" in value:
            return None
        if name == "background-color" and value == "transparent":
            continue
        if name in ("color", "background-color"):
            colour = css_colour(value)
            if value == "currentcolor" or (colour and colour[3] != 1):
                return None
            if colour:
                (inks if name == "color" else backgrounds).add(colour)
        elif not _is_harmless(name, value):
            return None
    return _Paint(frozenset(inks), frozenset(backgrounds))


def _is_harmless(name: str, value: str) -> bool:
    if name == "font-size":
        return font_size_of(value, SMALLEST_LEGIBLE_FONT) >= SMALLEST_LEGIBLE_FONT
    if name in _SIZES:
        return (size := pixels(value)) is None or size > 3
    if name in _OFFSETS:
        return -200 < (pixels(value) or 0) < 1000
    if name == "white-space":
        return value in ("normal", "nowrap")
    return name in _HARMLESS
