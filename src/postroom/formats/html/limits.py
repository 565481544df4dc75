"""Bounds the size and depth of HTML before it is parsed, since parsing is quadratic in depth."""

import re
from typing import NamedTuple

from postroom.model.patterns import lazy_compile

MAX_CHARS = 10_000_000
MAX_TAGS = 300_000
MAX_DEPTH = 600
MAX_ATTRIBUTES = 200
# The parser copies each unclosed <font> or <b> into every block that follows it.
MAX_CARRIED = 40

TOO_LONG = f"The HTML was cut at its limit of {MAX_CHARS:,} characters or {MAX_TAGS:,} tags."
TOO_DEEP = "The HTML is nested too deeply and was flattened; its text is kept."

# Fewer start tags and characters than this are quick to parse whatever its shape.
_FEW_TAGS = 1400
_FEW_CHARS = 100_000
_REOPENED = 8
_EMBEDDED_FILE = r";base64,[A-Za-z0-9+/=\r\n]{1000,}"
_TAG = lazy_compile(
    r"<!--(?:-?>|.*?(?:--!?>|\Z))|<(script|style|textarea|title)[\s>].*?(?:</\1|\Z)"
    r"""|<(/?)([a-z][^\s/>]*+)(?>[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+>?""",
    re.DOTALL | re.IGNORECASE,
)
_ATTRIBUTE = lazy_compile(r"""[^\s/>=]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s>]*+))?""")
_MAY_HIDE = lazy_compile(r"hidden|none|opacity|font-size|class|\bid\b", re.IGNORECASE)
_UNNESTED = frozenset(
    """
    area base body br col embed frame head hr html img input link meta param source tbody track wbr
    """.split()  # noqa: SIM905
)
_FORMATTING = frozenset(
    "a b big code em font i nobr s small strike strong tt u".split()  # noqa: SIM905
)
_TABLE_PARTS = frozenset(("table", "tr", "td", "th"))
_SELF_ENDING = frozenset(("p", "li", "dd", "dt", "option", "tr", "td", "th", "a"))
_ENDS_ONLY_INLINE = _FORMATTING | {"span", "o:p", "label", "sub", "sup"}


class _Open(NamedTuple):
    name: str
    tag: str


def within_limits(html: str) -> tuple[str, list[str]]:
    """Return HTML that is quick to parse, and a warning for each limit that it met."""
    if len(html) < _FEW_CHARS:
        tags = html.count("<")
        if tags < _FEW_TAGS or (tags < 3 * _FEW_TAGS and tags - html.count("</") < _FEW_TAGS):
            return html, []
    if len(html) > MAX_CHARS:
        html = re.sub(_EMBEDDED_FILE, "", html)
    warnings = [TOO_LONG] if len(html) > MAX_CHARS else []
    html = html[:MAX_CHARS]
    nesting = _Nesting()
    parts: list[str] = []
    copied, end = 0, len(html)
    for count, match in enumerate(_TAG.finditer(html)):
        if count == MAX_TAGS:
            warnings, end = [TOO_LONG], match.start()
            break
        if not match[3]:
            continue
        written, name = match[0], match[3].lower()
        tag = _with_few_attributes(written) if len(written) > 2 * MAX_ATTRIBUTES else written
        if name not in _UNNESTED:
            tag = nesting.end(name, tag) if match[2] else nesting.start(name, tag)
        if tag != written:
            parts += (html[copied : match.start()], tag)
            copied = match.end()
    if parts:
        warnings.append(TOO_DEEP)
    return "".join(parts) + html[copied:end], warnings


def _with_few_attributes(tag: str) -> str:
    attributes = _ATTRIBUTE.findall(tag)
    if len(attributes) <= MAX_ATTRIBUTES:
        return tag
    styling = [a for a in attributes[1:] if _MAY_HIDE.search(a) or a.lower().startswith("style")]
    return " ".join([attributes[0], *styling[:MAX_ATTRIBUTES]]) + ">"


class _Nesting:
    """Follows the open elements roughly as a parser would. Methods return the markup to write."""

    def __init__(self) -> None:
        self._open: list[_Open] = []
        # Their end tags must go too, or they would end an outer element that hides its content.
        self._closed_early: dict[str, int] = {}

    def start(self, name: str, tag: str) -> str:
        before = ""
        if name in _SELF_ENDING and (index := self._find(name, implied=True)) is not None:
            before = self._pop_to(index)
        if len(self._open) >= MAX_DEPTH:
            before += self._flatten(MAX_DEPTH // 2)
        self._open.append(_Open(name, tag))
        return before + tag

    def end(self, name: str, tag: str) -> str:
        if self._closed_early.get(name) and all(
            element.name != name for element in self._open[MAX_DEPTH // 2 :]
        ):
            self._closed_early[name] -= 1
            return "" if name in _ENDS_ONLY_INLINE else "<br>"
        if self._open and self._open[-1].name == name:
            self._open.pop()
            return tag
        index = self._find(name, implied=False)
        return tag if index is None else self._pop_to(index) + tag

    def _find(self, name: str, *, implied: bool) -> int | None:
        """The index of the open element that this tag ends."""
        for index in range(len(self._open) - 1, max(-1, len(self._open) - 2 * MAX_CARRIED), -1):
            other = self._open[index].name
            if other == name:
                return index
            if other == "table" or (other in _TABLE_PARTS and name not in _TABLE_PARTS):
                break
            passes_blocks = name in _TABLE_PARTS or not (implied or name in _ENDS_ONLY_INLINE)
            if not passes_blocks and other not in _ENDS_ONLY_INLINE and other != "p":
                break
        return None

    def _pop_to(self, index: int) -> str:
        ended, *inner = self._open[index:]
        del self._open[index:]
        if ended.name in _TABLE_PARTS:
            return ""
        self._open += (element for element in inner if element.name in _FORMATTING)
        start = len(self._open)
        while start and self._open[start - 1].name in _FORMATTING:
            start -= 1
        return self._flatten(start) if len(self._open) - start > MAX_CARRIED else ""

    def _flatten(self, depth: int) -> str:
        """Close the elements below `depth`, then reopen the few that most affect what shows."""
        closed = self._open[depth:]
        distinct = list({element.tag: element for element in reversed(closed)}.values())[::-1]
        hiding = [element for element in distinct[:-_REOPENED] if _MAY_HIDE.search(element.tag)]
        reopened = [e for e in hiding[:_REOPENED] + distinct[-_REOPENED:] if len(e.tag) < 2000]
        self._open[depth:] = reopened
        if depth >= MAX_DEPTH // 2:
            for change, elements in ((1, closed), (-1, reopened)):
                for element in elements:
                    count = self._closed_early.get(element.name, 0)
                    self._closed_early[element.name] = count + change
        end_tags = "".join(f"</{element.name}>" for element in reversed(closed))
        return end_tags + "".join(element.tag for element in reopened)
