"""The allow-list of CSS properties: those that cannot hide text, and those that we evaluate.

Any other property, and any value that is not understood, is UNKNOWN and makes text doubtful.
"""

import re
from functools import lru_cache

from postroom.formats.html.values import pixels, split
from postroom.model.patterns import lazy_compile

UNKNOWN = "?"
SIDES = ("top", "right", "bottom", "left")
EDGES = frozenset(
    edge.format(side) for edge in ("margin-{}", "padding-{}", "border-{}-width") for side in SIDES
)
INHERIT = ("inherit", "unset", "revert")
GLOBAL_KEYWORDS = frozenset((*INHERIT, "initial"))

# These have no effect on whether text is painted, or only through a property that is judged.
_HARMLESS = lazy_compile(
    r"""
    font-(?!size-adjust).* | border-(?!image|shape).* | corner-.* | outline-(?:color|style)
    | background-(?:attachment|origin|repeat-[xy]) | list-style-(?:position|image)
    | text-(?:align-.*|transform|overflow|rendering|size-adjust|justify.*|autospace|spacing.*
        |underline.*|decoration-(?:style|skip.*)|decorations-in-effect|emphasis.*|wrap-style
        |orientation|combine.*|line-through|effect|kashida.*|anchor|box.*)
    | line-break | overflow-anchor | highlight | hyphen.* | nbsp-mode | quotes
    | (?:scroll|overscroll|transition|page|break|ruby|tab|user|caret|math|speak|voice|print|stroke
        |fill|stop|flood|marker|view|timeline|perspective|layout|ime|accent|image|object|shape|app
        |animation|mask|justify.*|align|place|column|columns|container|interpolate|forced
        |box|baseline|margin|padding|rtl|tap|touch|pointer|position|anchor|reading)(?:-.*)?
    | scrollbar-(?!width).* | grid-(?:auto-flow|template-areas)
    | flex-(?:shrink|wrap) | cursor | orphans | widows | resize | appearance | isolation
    | empty-cells | caption-side | will-change | paint-order | field-sizing | interactivity | locale
    | color-(?:adjust|interpolation.*|rendering) | transform-(?:style|box) | backface-visibility
    | (?:dominant|alignment)-baseline | vector-effect | clip-rule | dynamic-range-limit
    """,
    re.VERBOSE,
)
# Members of those families that are not harmless.
_EXCEPTED = lazy_compile(
    r"animation(?:-name)?|mask(?:-image|-box-image.*|-border.*)?|box-reflect|shape-outside"
    r"|position-(?:area|anchor|try.*)|container(?:-type)?|perspective|margin-trim|tab-size"
    r"|baseline-shift|border-.*spacing"
    r"|border-(?:(?:block|inline)(?:.*-width)?|(?:before|after|start|end)-width)"
)
# No browser of today has these: Office's, other vendors', and HTML attributes written as CSS.
_FOREIGN = lazy_compile(
    r"""
    mso-.* | -.* | panose-1 | supported-color-schemes | behaviou?r | size | face | v?align | src
    | bg-?color | cell-?(?:padding|spacing)
    | (?:text|link|layer-background|fore(?:ground)?)-?colou?r
    | punctuation-.* | language | horizontal-align | style | weight | alt | text | link | nowrap
    | text-(?:weight|style|size|font) | (?:top|left|right|bottom)-?margin | hover | decoration
    | so-language | (?:vert|horiz)-align | rotation | flip | text-flow | overflow-scrolling | class
    | href | [hv]space | (?:col|row)span | bordercolor | background-composite | [a-z]{12,}
    | v-text-.* | .*[^a-z0-9-].* | [^a-z].* |
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMON = """
    background background-color border border-collapse color display font-family font-size
    font-weight height line-height margin margin-bottom margin-left margin-right margin-top padding
    padding-bottom padding-left padding-right padding-top text-align text-decoration vertical-align
    width
    """.split()  # noqa: SIM905
_NEUTRAL = frozenset(("none", "normal", "auto", *GLOBAL_KEYWORDS))
_ALSO_NEUTRAL = {
    "writing-mode": "horizontal-tb|lr-tb",
    "border-image": r"none 100% / 1 / 0 stretch",
    "border-image-slice": r".*",
    "border-image-width": r".*",
    "border-image-repeat": r".*",
    "border-image-outset": r"0(?:px)?",
    "font-size-adjust": r"0?\.[3-9]\d*|from-font",
    "tab-size": r"\d",
    "baseline-shift": "baseline|0|0px",
    "container-type": "inline-size",
    "scrollbar-width": "thin",
    "overflow-clip-margin": ".*",
    "contain": r"(?:(?:layout|style) ?)+",
    "rotate": r"-?\d(?:\.\d+)?deg|0",
    "background-blend-mode": r"(?:normal,? ?)+",
}

ALIASES = {
    "inline-size": "width", "block-size": "height", "logical-width": "width",
    "logical-height": "height", "overflow-inline": "overflow-x", "overflow-block": "overflow-y",
    "text-decoration-line": "text-decoration", "text-wrap-mode": "text-wrap",
    "white-space-collapse": "white-space", "grid-row-start": "grid-row",
    "grid-column-start": "grid-column", "grid-template-rows": "grid", "grid-template": "grid",
    "grid-auto-rows": "grid", "grid-auto-columns": "grid-template-columns",
    **dict.fromkeys(("background-position-x", "background-position-y"), "background-position"),
    "flex-flow": "flex-direction", "animation-name": "animation",
    **{
        f"animation-{part}": "animation-timing"
        for part in ("duration", "delay", "iteration-count", "play-state", "fill-mode", "timeline")
    },
    **dict.fromkeys(("word-wrap", "overflow-wrap"), "word-break"),
    **{name + "gap": "gap" for name in ("row-", "column-", "grid-", "grid-row-", "grid-column-")},
    **{f"{limit}-inline-size": f"{limit}-width" for limit in ("min", "max")},
    **{f"{limit}-block-size": f"{limit}-height" for limit in ("min", "max")},
    **{
        f"{box}-{logical}": f"{box}-{side}".removeprefix("inset-")
        for box in ("margin", "padding", "inset", "border")
        for side, names in zip(
            SIDES,
            ("block-start before", "inline-end end", "block-end after", "inline-start start"),
            strict=True,
        )
        for logical in names.split()
    },
}  # fmt: skip

# Browsers know these only with -webkit-, and PREFIXED_TOO either way.
PREFIXED_ONLY = frozenset(("text-fill-color", "text-stroke", "text-stroke-width", "line-clamp"))
PREFIXED_TOO = lazy_compile(
    r"opacity|transform.*|.*filter|clip-path|background-(?:clip|size)|box-shadow|animation.*|order"
    r"|flex.*|box-sizing|(?:margin|padding|border)-(?:start|end|before|after)|logical-.*|text-stroke-color"
)

_SIZE = "auto|(?:-webkit-)?(?:min|max|fit)-content|-webkit-fill-available|stretch"
# Each takes a length, or one of these keywords.
LENGTHS = {
    **dict.fromkeys(("width", "height", "min-width", "min-height", "flex-basis"), _SIZE),
    **dict.fromkeys(("max-width", "max-height"), "none|" + _SIZE.removeprefix("auto|")),
    **dict.fromkeys((*SIDES, *(f"margin-{side}" for side in SIDES)), "auto"),
    **dict.fromkeys((*(f"padding-{side}" for side in SIDES), "text-indent", "outline-offset"), ""),
    **dict.fromkeys((f"border-{side}-width" for side in SIDES), "thin|medium|thick"),
    **dict.fromkeys(("outline-width", "text-stroke-width"), "thin|medium|thick"),
    **dict.fromkeys(("letter-spacing", "word-spacing", "line-height"), "normal"),
    "font-size": "(?:x{1,2}-)?small|medium|(?:(?:-webkit-)?x{1,3}-)?large|smaller|larger|math",
    "vertical-align": "baseline|sub|super|(?:text-)?(?:top|bottom)|middle",
    "text-decoration-thickness": "auto|from-font",
}
SIGNED = lazy_compile(r"margin.*|top|right|bottom|left|.*-(?:indent|spacing|align|offset)")
COLOURS = frozenset(
    ("color", "background-color", "text-fill-color", "text-stroke-color", "text-decoration-color")
)
NUMBERS = frozenset(("opacity", "zoom", "z-index", "order", "line-clamp", "flex-grow"))
KEYWORDS = {
    "display": (
        r"none|contents|(?:inline[- ])?(?:block|flex|grid|table)|inline|flow(?:-root)?"
        r"|ruby(?:-text)?|(?:block |inline )?list-item|-webkit-(?:inline-)?(?:box|flex)|math"
        r"|(?:block|inline) (?:flow|flow-root|flex|grid|table)"
        r"|table-(?:row|cell|caption|column|(?:row|header|footer|column)-group)"
    ),
    "visibility": "visible|hidden|collapse",
    "content-visibility": "visible|hidden|auto",
    "position": "static|relative|absolute|fixed|sticky",
    "float": "none|left|right|inline-start|inline-end",
    "overflow-x": "visible|hidden|clip|auto|scroll|overlay",
    "overflow-y": "visible|hidden|clip|auto|scroll|overlay",
    "direction": "ltr|rtl",
    "unicode-bidi": "normal|embed|isolate|plaintext|(?:bidi|isolate)-override",
    "white-space": "normal|nowrap|pre|pre-wrap|pre-line|break-spaces|collapse|preserve.*",
    "box-sizing": "content-box|border-box",
}
# Each takes only functions, or "none".
FUNCTIONS = frozenset(("transform", "filter", "clip-path", "clip"))
# Their values are read where they are used.
FREE = frozenset(
    """
    animation aspect-ratio background-clip background-image background-repeat background-size
    box-shadow clip clip-path color-scheme content counter-increment counter-reset counter-set
    filter flex-direction font-family font-feature-settings font-variant-position grid grid-area
    grid-column grid-column-end grid-row grid-row-end grid-template-columns list-style-type scale
    table-layout text-align text-decoration text-shadow text-wrap transform translate clear gap
    word-break animation-timing backdrop-filter transform-origin background-position
    """.split()  # noqa: SIM905
)


@lru_cache(maxsize=1024)
def is_harmless(name: str) -> bool:
    """Whether a property that we do not evaluate can be passed over, whatever its value."""
    if _EXCEPTED.fullmatch(name):
        return False
    if _HARMLESS.fullmatch(name) or _FOREIGN.fullmatch(name):
        return True
    return name not in _ALSO_NEUTRAL and any(_is_misspelt(name, known) for known in _COMMON)


def is_neutral(name: str, value: str) -> bool:
    """Whether this value turns off a property that we do not evaluate."""
    if name == "all":
        return False
    if name.startswith("border-") and not name.startswith(("border-image", "border-shape")):
        return all(-1 < (pixels(word) or 0) < 50 for word in split(value))
    if name == "scrollbar-width" and value == "none":
        return False
    return value in _NEUTRAL or bool(re.fullmatch(_ALSO_NEUTRAL.get(name, ""), value))


def _is_misspelt(name: str, known: str) -> bool:
    """Whether one letter is added, dropped or changed, or the letters are in another order."""
    if abs(len(name) - len(known)) > 1:
        return False
    shorter = [
        {word, *(word[:i] + word[i + 1 :] for i in range(len(word)))} for word in (name, known)
    ]
    return not shorter[0].isdisjoint(shorter[1]) or sorted(name) == sorted(known)
