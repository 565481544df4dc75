"""Walks a parsed document once and keeps what a reader sees."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from postroom.mime.html.look import PREFORMATTED, STYLING_ATTRIBUTES, Look, look_of, shared_look
from postroom.mime.html.stylesheet import Stylesheet

# The parser lets no NUL through, so mail cannot forge this.
LINE_BREAK = "\0"

BLOCKS = frozenset(
    """
    address article aside blockquote caption center dd details dialog dir div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main marquee
    menu nav ol p plaintext pre section select summary table textarea tr ul xmp
    """.split()  # noqa: SIM905
)
SPACED = frozenset(("td", "th", "option", "button", "rt", "text"))

_CODE = frozenset(("script", "style"))
_NOT_DRAWN = frozenset(
    """
    title template iframe noembed noframes datalist audio video rp desc defs metadata symbol
    """.split()  # noqa: SIM905
)
UNDRAWN = _CODE | _NOT_DRAWN
_SPECIAL = UNDRAWN | {"-comment", "dialog"}
STYLED_BY_DEFAULT = PREFORMATTED | {"a", "body", "table", "font"}
_BLOCK_DISPLAYS = frozenset(("block", "flex", "grid", "list-item", "table", "table-row"))
_MODERN_DOCTYPE = re.compile(r"<!doctype\s+html\s*(?:>|[^>]*(?:xhtml|\.dtd|4\.01//))", re.I)
_PICTURE = re.compile("<img", re.I)
_NOT_A_DESCRIPTION = re.compile(
    r"://|\b(?:cid|data):|www\.\S+/|\.(?:gif|jpe?g|png|webp|svg|bmp)\b"
    r"|^\W*+(?:image|img|spacer|pixel|blank|picture|photo|icon)?\W*+$",
    re.I,
)
_LONGEST_ALT = 1000
_WITHOUT_EVENTS = LexborDocumentOptions.WO_EVENTS.value


class Start(NamedTuple):
    tag: str
    attributes: dict[str, str | None]


class End(NamedTuple):
    tag: str


Event = str | Start | End
Marks = Mapping[str, tuple[str, str]]


class Visible(NamedTuple):
    events: list[Event]
    hidden_chars: int
    warnings: list[str]


class Page(NamedTuple):
    tree: LexborHTMLParser
    sheet: Stylesheet
    look: Look  # What the root inherits.


def parse_page(html: str) -> Page:
    tree = LexborHTMLParser(html.encode("utf-8", "ignore"), options=_WITHOUT_EVENTS)
    quirks = not _MODERN_DOCTYPE.search(html, 0, 1000)
    look = shared_look(quirks=quirks, page_has_pictures=bool(_PICTURE.search(html)))
    return Page(tree, Stylesheet(tree, quirks=quirks), look)


def walk(html: str, marks: Marks | None = None) -> Visible:
    """The visible text of `html` in order, between the starts and ends of its elements.

    With `marks`, an element gives the two strings listed for its tag, or nothing, so that
    every event is a string.
    """
    tree, sheet, look = parse_page(html)
    events, hidden = walk_element(tree.root, look, sheet, marks)
    return Visible(events, sum(len(" ".join(text.split())) for text in hidden), sheet.warnings)


def walk_element(
    node: LexborNode | None, look: Look, sheet: Stylesheet, marks: Marks | None
) -> tuple[list[Event], list[str]]:
    """The events and the hidden text of one element, whose parent has this `look`."""
    cascade_of = sheet.cascade if sheet else None
    events: list[Event] = []
    emit = events.append
    hidden: list[str] = []
    parents: list[tuple[LexborNode | None, Look, Event | None]] = []
    is_unstyled = STYLING_ATTRIBUTES.isdisjoint
    cascade = None
    closing: Event | None
    while True:
        if node is None:
            if not parents:
                break
            node, look, closing = parents.pop()
            if closing:
                emit(closing)
            continue
        tag = node.tag or ""
        if tag == "-text":
            text = node.text_content or ""
            if look.hides_text:
                hidden.append(text)
                if text.isspace():
                    emit(" ")
            else:
                emit(text.replace("\n", LINE_BREAK) if look.keeps_lines else text)
            node = node.next
            continue
        if tag in _SPECIAL and not (tag == "dialog" and "open" in node.attributes):
            hidden.append(_undrawn_text(node, tag))
            node = node.next if parents else None
            continue

        attributes = node.attributes
        own_look, role = look, tag
        if cascade_of:
            cascade = cascade_of(node, tag, attributes)
        if cascade or tag in STYLED_BY_DEFAULT or not is_unstyled(attributes):
            drawn, display = look_of(look, tag, attributes, cascade)
            if drawn is None:
                node.strip_tags(list(_CODE))
                hidden.append(node.text())
                if marks is None and tag in SPACED and display != "none":
                    events += (Start(tag, {}), End(tag))
                node = node.next if parents else None
                continue
            own_look = drawn
            if display:
                role = _role(tag, display)

        closing = None
        if marks is None:
            emit(Start(role, attributes))
            closing = End(role)
        elif role in marks:
            opening, closing = marks[role]
            emit(opening)
        if (child := node.first_child) is not None:
            parents.append((node.next if parents else None, look, closing))
            node, look = child, own_look
            continue
        if tag in ("img", "input") and not own_look.invisible:
            emit(label(tag, attributes))
        if closing:
            emit(closing)
        node = node.next if parents else None
    return events, hidden


def _role(tag: str, display: str) -> str:
    """The tag that an element with this `display` is laid out like."""
    if tag == "div" and display == "inline":
        return "span"
    if (
        tag in BLOCKS
        or tag in SPACED
        or tag in ("a", "img", "br", "body", "html", "tbody", "thead")
    ):
        return tag
    if display in _BLOCK_DISPLAYS:
        return "div"
    return "button" if display == "table-cell" else tag


def _undrawn_text(node: LexborNode, tag: str) -> str:
    """The words in a node that is never drawn. Code, comments and a title are in harmless mail."""
    if tag in _CODE or tag in ("-comment", "title"):
        return ""
    return re.sub("<[^<>]*>", "", node.html or "") if tag == "template" else node.text()


@lru_cache(maxsize=1024)
def _is_description(alt: str) -> bool:
    return not _NOT_A_DESCRIPTION.search(alt)


def label(tag: str, attributes: dict[str, str | None]) -> str:
    """The words that stand for a picture or a form field."""
    if tag == "input":
        kind = (attributes.get("type") or "").lower()
        is_shown = kind in ("", "text", "email", "submit", "button", "reset")
        return f" {attributes.get('value') or ''} " if is_shown else ""
    alt = attributes.get("alt")
    if not alt or not _is_description(alt[:_LONGEST_ALT]):
        return ""
    for side in ("width", "height"):
        if (attributes.get(side) or "").strip().removesuffix("px") in ("0", "1", "2", "3"):
            return ""
    return f" {alt[:_LONGEST_ALT]} "
