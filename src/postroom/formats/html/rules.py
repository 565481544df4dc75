"""Reads a style sheet into rules, as a desktop screen in light mode would apply them."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from postroom.formats.html.declarations import Declarations, expand, parse_declarations
from postroom.formats.html.paint import transform_of
from postroom.formats.html.properties import UNKNOWN
from postroom.formats.html.values import (
    CLOSING,
    SCREEN_HEIGHT,
    SCREEN_WIDTH,
    SPACE,
    STRING,
    URL,
    pixels,
    split,
    unescape,
    unescape_letters,
    without_comments,
)
from postroom.model.patterns import lazy_compile

Truth = bool | None
"""None where we cannot tell."""

_LONGEST_CACHED_SHEET = 50_000
_DEEPEST = 12
_LONGEST_SELECTOR = 5000
_WIDER_SCREENS = (1280, 1920)
_TOKEN = re.compile(rf"\\.|{STRING}|{URL}|[()\[\]{{}};]", re.DOTALL)
# Most sheets hold only plain rules, which are quicker to split.
_FLAT = re.compile(r"""(?>[^{}@(\["'\\]*+\{[^{}(\["'\\]*+\})*+[^{}@]*+""")
_HTML_COMMENT_MARKS = re.compile(rf"(?>[{SPACE}]|<!--|-->)*+")
_AT_RULE = re.compile(r"@([\w-]*)\s*(.*)", re.DOTALL)
_INERT = lazy_compile(
    r"page|list|charset|namespace|counter-style|font-(?:feature|palette)-values|view-transition"
    r"|(?:-\w+-)?viewport|-(?:moz|ms|o)-.*|position-try"
)
_NAME = r"(?!-?\d)(?>[\w-]|\\[0-9a-fA-F]{1,6} ?|\\.)++"
_SIMPLE = re.compile(rf"([a-zA-Z][\w-]*|\*)?([.#]{_NAME})?")
_COMPONENT = re.compile(rf":where\([^()]*\)|:(?:not|is|has)\(|\[[^\[\]]*\]|[.#:]?{_NAME}")
_LITERAL = re.compile(r"\\.|\[[^\[\]]*\]")
_PSEUDO = re.compile(r"::?([\w-]*)")
_OUTER_PSEUDO = lazy_compile(r"\\.|\[[^\[\]]*\]|::?[\w-]+(?:\((?>[^()]|\([^()]*\))*+\))?")
_GENERATED = re.compile(r"::?(before|after)\Z", re.IGNORECASE)
_NOT_AT_REST = lazy_compile(
    r"(?<!\\):(?:hover|active|focus(?:-\w+)?|visited|target)(?![\w-])", re.I
)
_MATCHED = lazy_compile(
    r"root|empty|link|any-link|not|is|where|has|checked|(?:first|last|only|nth|nth-last)-(?:child|of-type)"
)
_OTHER_PARTS = lazy_compile(r"::(?:selection|placeholder|marker|backdrop|-webkit-[\w-]+)\Z", re.I)
_RANGE = re.compile(r"(<=|>=|<|>|=)")
_DESKTOP = {
    "prefers-color-scheme": "light", "orientation": "landscape", "hover": "hover",
    "any-hover": "hover", "pointer": "fine", "any-pointer": "fine", "forced-colors": "none",
    "prefers-reduced-motion": "no-preference", "prefers-contrast": "no-preference",
}  # fmt: skip


class CssRule(NamedTuple):
    selector: str
    simple: tuple[str, str] | None  # The tag or "*", and ".class", "#id", ":link" or "".
    specificity: int
    normal: Declarations
    important: Declarations
    is_certain: bool  # If not, it may or may not apply to the elements that it matches.
    layer: str = ""
    generated: str = ""  # "before" or "after"


class ParsedStyle:
    """What one <style> element holds."""

    def __init__(self, css: str, quirks: bool, is_certain: bool) -> None:
        self.rules: list[CssRule] = []
        self.layers: list[str] = []
        # Animations and fonts that could make text unreadable wherever they are named.
        self.doubtful_names: set[str] = set()
        self._quirks = quirks
        self._read(without_comments(css), [], is_certain, "", 0)

    def _read(self, css: str, parents: list[str], is_certain: bool, layer: str, depth: int) -> None:
        if depth > _DEEPEST or sum(map(len, parents)) > _LONGEST_SELECTOR * 10:
            self._doubt_all()
            return
        is_flat = bool(parents) and "{" not in css
        for prelude, block in [(css, None)] if is_flat else _statements(css, bool(parents)):
            if prelude.startswith("@") and not is_flat:
                holds, inner = self._at_rule(prelude, block, layer)
                if block and holds is not False:
                    self._read(block, parents, is_certain and bool(holds), inner, depth + 1)
            elif block is None:
                self._add(parents, *parse_declarations(prelude, self._quirks), is_certain, layer)
            elif prelude and prelude == prelude.strip(","):
                selectors = _nested(split(prelude, ","), parents)
                self._read(block, selectors, is_certain, layer, depth + 1)

    def _at_rule(self, prelude: str, block: str | None, layer: str) -> tuple[Truth, str]:
        """Whether the rules inside it apply, and their layer."""
        match = _AT_RULE.fullmatch(unescape_letters(prelude).lower())
        name, rest = (match[1], " ".join(match[2].split())) if match else ("", "")
        if name == "media":
            return media_applies(rest), layer
        if name == "supports":
            return _condition(rest, None), layer
        if name == "layer":
            names = split(rest, ",") or [f"{id(self)} {len(self.layers)}"]
            self.layers += (f"{layer}.{each}" for each in names)
            return True, self.layers[-1]
        if name in ("keyframes", "-webkit-keyframes"):
            if not _is_slight(block or ""):
                self.doubtful_names.add(rest.strip("\"'"))
        elif name == "font-face":
            # A font from the web is taken on trust, since mail programs seldom load one.
            face = unescape(block or "").lower()
            if re.search("data:|size-adjust|-override", face):
                self.doubtful_names.update(re.findall(r"font-family\s*:[\s\"']*([^;\"']*\w)", face))
        elif name == "property":
            self._add(["*"], (), ((rest, "unknown()"),), True, "")
        elif name == "import" and "data:" in unescape(prelude).lower():
            self._doubt_all()
        elif not _INERT.fullmatch(name):
            return None, layer
        return False, layer

    def _doubt_all(self) -> None:
        self._add(["*"], (), (("all", UNKNOWN),), True, "")

    def _add(
        self,
        selectors: list[str],
        normal: Declarations,
        important: Declarations,
        is_certain: bool,
        layer: str,
    ) -> None:
        if not normal and not important:
            return
        read = [_selector(selector) for selector in selectors]
        if None in read:
            return  # One invalid selector voids the whole list (Selectors 4, section 3.9).
        is_certain = is_certain and all(each.is_certain for each in read if each)
        self.rules += (
            CssRule(*each[:3], normal, important, is_certain, layer, each.generated)
            for each in read
            if each and each.selector
        )


_cached_sheet = lru_cache(maxsize=128)(ParsedStyle)


def parse_sheet(css: str, quirks: bool, is_certain: bool) -> ParsedStyle:
    parse = ParsedStyle if len(css) > _LONGEST_CACHED_SHEET else _cached_sheet
    return parse(css, quirks, is_certain)


def _statements(css: str, is_nested: bool) -> list[tuple[str, str | None]]:
    """Each prelude with its block, or with None where a semicolon ends it (CSS Syntax 3, 5.4)."""
    if not is_nested and _FLAT.fullmatch(css):
        parts = (rule.partition("{") for rule in css.split("}")[:-1])
        return [(each[_after_gap(each, 0) :].rstrip(SPACE), block) for each, _, block in parts]
    found: list[tuple[str, str | None]] = []
    expected: list[str] = []
    start = _after_gap(css, 0)
    opened = -1
    for token in _TOKEN.finditer(css):
        mark, at = token[0], token.start()
        if mark in CLOSING:
            if mark == "{" and not expected:
                opened = at
            expected.append(CLOSING[mark])
        elif expected and mark == expected[-1]:
            expected.pop()
            if mark == "}" and not expected:
                found.append((css[start:opened].strip(SPACE), css[opened + 1 : at]))
                start, opened = _after_gap(css, at + 1), -1
        elif mark == ";" and not expected and (is_nested or css[start] == "@"):
            found.append((css[start:at], None))
            start = _after_gap(css, at + 1)
    if opened >= 0:
        found.append((css[start:opened].strip(SPACE), css[opened + 1 :]))
    elif is_nested or css.startswith("@", start):
        found.append((css[start:], None))
    return found


def _is_slight(keyframes: str) -> bool:
    """Whether an animation only scales or moves its box a little."""
    for _, block in _statements(keyframes, False):
        style = dict(parse_declarations(block or "", False)[0])
        x, y, scale, is_understood = transform_of(style)
        is_slight = is_understood and scale > 0.8 and max(abs(x), abs(y)) <= 10
        if not is_slight or not {"transform"}.issuperset(style):
            return False
    return True


def _after_gap(css: str, start: int) -> int:
    gap = _HTML_COMMENT_MARKS.match(css, start)
    return gap.end() if gap else start


def _nested(selectors: list[str], parents: list[str]) -> list[str]:
    """The selectors of a rule inside another, written out (CSS Nesting 1)."""
    if not parents:
        return [re.sub(r"\A&", ":root", each) for each in selectors]
    if len(selectors) * sum(map(len, parents)) * max(map(len, selectors), default=0) > 10**7:
        return ["*:unknown"]
    whole = f":is({','.join(parents)})"
    selectors = [each if "&" in each else "& " + each for each in selectors]
    return [
        (parent + each[1:] if each[0] == "&" else each).replace("&", whole)
        for each in selectors
        for parent in parents
    ]


@lru_cache(maxsize=2048)
def _selector(written: str) -> CssRule | None:
    """A rule without declarations, or None if invalid. An empty selector matches no text."""
    selector, generated = written, ""
    if ":" in selector:
        if _OTHER_PARTS.search(selector):
            return CssRule("", None, 0, (), (), True)
        if match := _GENERATED.search(selector):
            selector, generated = selector[: match.start()], match[1].lower()
            selector += "*" if selector[-1:] in " >+~" else ""
        if selector.lower() in ("a:hover", "a:visited", "a:active"):
            return CssRule("", None, 0, (), (), True)
        if selector.lower() == "a:link":
            return CssRule(
                selector, ("a", ":link"), _specificity(written), (), (), True, "", generated
            )
        selector = _NOT_AT_REST.sub(":not(*)", selector)
    specificity = _specificity(written)
    if match := _SIMPLE.fullmatch(selector):
        simple = (match[1] or "*").lower(), unescape(match[2] or "")
        return CssRule(selector, simple, specificity, (), (), True, "", generated)
    bare = _LITERAL.sub("x", selector).lower()
    is_known = all(map(_MATCHED.fullmatch, _PSEUDO.findall(bare))) and "|" not in bare
    if is_known and len(selector) < _LONGEST_SELECTOR:
        try:
            _empty_page().css(selector)
            return CssRule(selector, None, specificity, (), (), True, "", generated)
        except SelectolaxError:
            if "(" not in bare and "\\" not in selector:
                return None
    if re.search(r"[{};<]|:(?![\w:\\-])", bare):
        return None
    # Outside brackets, a pseudo-class only narrows what a selector matches.
    wider = _OUTER_PSEUDO.sub(lambda each: each[0] if _is_kept(each) else ":not(:not(*))", selector)
    if wider != selector and len(selector) < _LONGEST_SELECTOR and (rule := _selector(wider)):
        return rule._replace(specificity=specificity, is_certain=False, generated=generated)
    return CssRule(selector, subject_of(selector), specificity, (), (), False, "", generated)


def _is_kept(token: re.Match[str]) -> bool:
    names = _PSEUDO.findall(_LITERAL.sub("x", token[0]).lower())
    return all(map(_MATCHED.fullmatch, names))


def subject_of(selector: str) -> tuple[str, str]:
    """A simple selector that matches all that this one does."""
    compound = split(re.sub(r"[\s>+~]", " ", selector))[-1:] or [""]
    match = None if re.search(r"[\\|]", selector) else _SIMPLE.match(compound[0])
    return ((match[1] or "*").lower(), match[2] or "") if match else ("*", "")


@cache
def _empty_page() -> LexborHTMLParser:
    return LexborHTMLParser("")


def _specificity(selector: str) -> int:
    """A selector's specificity. Of a list in :is(), :not() or :has(), the most specific counts."""
    for _ in range(_DEEPEST if "," in selector else 0):
        selector = re.sub(
            r"(:[\w-]+)\(([^()]*,[^()]*)\)",
            lambda match: f"{match[1]}({max(match[2].split(','), key=_specificity)})",
            selector,
        )
    weights = {"#": 1 << 20, ".": 1 << 10, "[": 1 << 10, ":": 1 << 10}
    parts = _COMPONENT.findall(selector)
    return sum(weights.get(part[0], 1) for part in parts if part[-1] not in "()")


@lru_cache(maxsize=256)
def media_applies(queries: str) -> Truth:
    """Whether a media query holds. None if unknown, or if it holds only for a wider window."""
    listed = split(" ".join(queries.lower().split()), ",")
    if not listed:
        return True
    holds = _any([_condition(query, SCREEN_WIDTH) for query in listed])
    wider = (_condition(query, width) for width in _WIDER_SCREENS for query in listed)
    return None if holds is False and any(wider) else holds


def _any(truths: list[Truth]) -> Truth:
    return True if True in truths else None if None in truths else False


def _negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def _condition(text: str, width: int | None) -> Truth:
    """Evaluate a media query for this screen width or, without one, a condition of @supports."""
    if len(text) > 500 or text.count("(") > 20:
        return None
    words = split(text.replace(")and", ") and").removeprefix("only "))
    if len(words) > 1 and words[0] == "not":
        return _negated(_condition(" ".join(words[1:]), width))
    if len(words) > 1:
        joints = set(words[1::2])
        if len(words) % 2 == 0 or joints not in ({"and"}, {"or"}):
            return False
        truths = [_condition(word, width) for word in words[::2]]
        return _any(truths) if joints == {"or"} else _negated(_any([*map(_negated, truths)]))
    if not text.startswith("("):
        return None if "(" in text else bool(width) and words in (["all"], ["screen"])
    inner = text[1:-1].strip()
    if inner.startswith(("(", "not ")):
        return _condition(inner, width)
    if width:
        return _feature(inner, width)
    name, _, value = (part.strip() for part in inner.partition(":"))
    known = expand(name, value, False)
    if known and name in ("display", "position", "color") and known[0][1] != UNKNOWN:
        return True
    return None


def _feature(text: str, width: int) -> Truth:
    name, colon, value = (part.strip() for part in text.partition(":"))
    if name in _DESKTOP and colon:
        return _DESKTOP[name] == value
    name = name.removeprefix("-webkit-").replace("device-", "")
    if name.startswith(("-", "min--")):
        return False  # another vendor's
    sizes = {"width": width, "height": SCREEN_HEIGHT, "pixel-ratio": 1}
    if colon:
        operator = {"min-": ">=", "max-": "<="}.get(name[:4], "=")
        text = f"{name if operator == '=' else name[4:]}{operator}{value}"
    terms = [term.strip() for term in _RANGE.split(text)]
    numbers = [sizes.get(term, pixels(term)) for term in terms[::2]]
    if len(terms) == 1 or sizes.keys().isdisjoint(terms):
        return True if text in ("color", "width", "height", "hover") else None
    for left, operator, right in zip(numbers, terms[1::2], numbers[1:], strict=False):
        if left is None or right is None:
            return None
        if ("<" if left < right else ">" if left > right else "=") not in operator:
            return False
    return True
