"""Whether an element's box has no area or lies off the screen."""

import re
from collections.abc import Mapping

from postroom.mime.html.declarations import pixels

FAR_BEFORE = -500
FAR_AFTER = 3000
GEOMETRY = frozenset(
    """
    overflow-x overflow-y clip-path position margin-top margin-left transform scale translate zoom
    """.split()  # noqa: SIM905
)
"""A box with none of these properties is always in sight."""

_CLIPPING = ("hidden", "clip", "auto", "scroll")
# These grow to fit their content, whatever size they are given.
_NEVER_CLIPPED = frozenset(("html", "body", "table", "tbody", "thead", "tfoot", "tr", "td", "th"))
_FUNCTION = re.compile(r"([a-z3]+)\(([^()]*)\)")


def is_out_of_sight(tag: str, style: Mapping[str, str]) -> bool:
    return _is_collapsed(tag, style) or _is_clipped_away(style) or _is_moved_away(style)


def _is_collapsed(tag: str, style: Mapping[str, str]) -> bool:
    if tag in _NEVER_CLIPPED and style.get("display") not in ("block", "inline-block"):
        return False
    if style.get("overflow-x") not in _CLIPPING and style.get("overflow-y") not in _CLIPPING:
        return False
    for side, room in (
        ("height", ("min-height", "padding-top", "padding-bottom")),
        ("width", ("min-width",)),
    ):
        sizes = (pixels(style.get(side)), pixels(style.get("max-" + side)))
        is_tiny = any(size is not None and 0 <= size <= 2 for size in sizes)
        if is_tiny and all((pixels(style.get(name)) or 0) <= 2 for name in room):
            return True
    return False


def _is_clipped_away(style: Mapping[str, str]) -> bool:
    for name, arguments in _functions(style.get("clip", "") + style.get("clip-path", "")):
        sizes = [pixels(argument) for argument in arguments]
        if name == "rect" and len(sizes) == 4:
            top, right, bottom, left = sizes
            if right is not None and right - (left or 0) <= 1:
                return True
            if bottom is not None and bottom - (top or 0) <= 1:
                return True
        elif name == "inset":
            shares = [pixels(a, whole=100) or 0 if a.endswith("%") else 0 for a in arguments] * 4
            if shares[0] + shares[2] >= 100 or shares[1] + shares[3] >= 100:
                return True
        elif (name in ("circle", "ellipse") and sizes[0] == 0) or (
            name == "polygon" and set(sizes) == {0}
        ):
            return True
    return False


def _is_moved_away(style: Mapping[str, str]) -> bool:
    def length(name: str) -> float:
        return pixels(style.get(name)) or 0

    x = length("margin-left") + length("padding-left")
    # Layouts pull a block up over a tall picture, so a top margin counts for half.
    y = length("margin-top") / 1.9
    if style.get("position") in ("absolute", "fixed", "relative"):
        x += length("left") or _from_far_side(length("right"))
        y += length("top") or _from_far_side(length("bottom"))
    transforms = style.get("transform", "") + "".join(
        f" {name}({style[name]})" for name in ("scale", "translate", "zoom") if name in style
    )
    for name, arguments in _functions(transforms):
        if name.startswith("scale") or name == "zoom":
            factors = (pixels(argument, whole=1) for argument in arguments[:2])
            # Browsers read a zoom of 0 as 1.
            if any(f is not None and abs(f) < 0.1 and (f or name != "zoom") for f in factors):
                return True
        elif name == "matrix" and all(pixels(argument) == 0 for argument in arguments[:2]):
            return True
        elif name.startswith("translate"):
            # A percentage is of the element's own size, which is unknown.
            offsets = [pixels(argument, whole=100) or 0 for argument in arguments] + [0]
            x += 0 if name == "translatey" else offsets[0]
            y += offsets[0] if name == "translatey" else offsets[1]
    return not (FAR_BEFORE < x < FAR_AFTER and FAR_BEFORE < y < FAR_AFTER * 3)


def _from_far_side(offset: float) -> float:
    return -offset * FAR_AFTER if abs(offset) >= FAR_AFTER else 0


def _functions(value: str) -> list[tuple[str, list[str]]]:
    found = ((name, text.replace(",", " ").split()) for name, text in _FUNCTION.findall(value))
    return [(name, arguments) for name, arguments in found if arguments]
