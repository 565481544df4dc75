"""The text that a walk would give, for less: only suspect elements are walked.

Elsewhere the marks are put into the tree, and the parser collects the text.
"""

from typing import cast

from selectolax.lexbor import LexborNode

from postroom.mime.html.look import PREFORMATTED, STYLING_ATTRIBUTES, Look, look_of
from postroom.mime.html.suspects import find_suspects
from postroom.mime.html.text import MARKS
from postroom.mime.html.walk import (
    LINE_BREAK,
    STYLED_BY_DEFAULT,
    UNDRAWN,
    Page,
    label,
    parse_page,
    walk_element,
)

# Each NUL in the tree is ours and so is the character after it, so mail cannot forge these.
_BREAK = (LINE_BREAK + " ").encode()
_WALKED = LINE_BREAK + "!"
_QUOTE, _UNQUOTE = LINE_BREAK + ">", LINE_BREAK + "<"

_PASS, _LINE, _CELL, _BLOCK, _LABEL, _SPACED, _QUOTED, _DROP, _WALK = range(9)
_ACTIONS = {
    **{tag: _BLOCK if marks[0] == LINE_BREAK else _SPACED for tag, marks in MARKS.items()},
    # Outside <svg> and <math>, only another mark can follow a row or a cell.
    **dict.fromkeys(("br", "hr", "tr"), _LINE),
    **dict.fromkeys(("td", "th"), _CELL),
    **dict.fromkeys(("img", "input"), _LABEL),
    "blockquote": _QUOTED,
    **dict.fromkeys(UNDRAWN, _DROP),
    **dict.fromkeys((*PREFORMATTED, "dialog", "svg", "math"), _WALK),
}
# Reading a tag's number is quicker than its name. Only small numbers mean the same in every page.
_FIXED_TAG_IDS = 150
_action_by_id: dict[int, int] = {}


def skim(html: str) -> tuple[str, list[str]]:
    """The visible text of `html` with MARKS, and any warnings."""
    page = parse_page(html)
    root = page.tree.root
    if root is None:
        return "", []
    suspects = find_suspects(page)
    looks: dict[int, Look] = {}
    walked: list[str] = []
    actions = _action_by_id.copy()
    has_quotes = False
    for node in root.traverse():
        try:
            action = actions[node.tag_id]
        except KeyError:
            action = actions[node.tag_id] = _ACTIONS.get(node.tag or "", _PASS)
            if node.tag_id < _FIXED_TAG_IDS:
                _action_by_id[node.tag_id] = action
        if suspects and node.mem_id in suspects:
            action = _WALK
        if not action:
            continue
        if action == _LINE:
            node.insert_before(_BREAK)
        elif action == _CELL:
            node.insert_before(b" ")
        elif action == _BLOCK:
            node.insert_before(_BREAK)
            node.insert_after(_BREAK)
        elif action == _SPACED:
            node.insert_before(b" ")
            node.insert_after(b" ")
        elif action == _LABEL:
            if words := label(node.tag or "", node.attributes):
                node.insert_before(words)
        elif action == _QUOTED:
            node.insert_before(_QUOTE)
            node.insert_after(_UNQUOTE)
            has_quotes = True
        elif action == _DROP:
            _empty(node)
        else:
            events, _ = walk_element(node, _inherited(node, page, looks), page.sheet, MARKS)
            walked.append("".join(cast("list[str]", events)))
            _empty(node)
            node.insert_child(_WALKED)
    text = root.text_lexbor()
    if has_quotes:
        opening, closing = MARKS["blockquote"]
        text = text.replace(_QUOTE, opening).replace(_UNQUOTE, closing)
    if walked:
        between = text.split(_WALKED)
        text = "".join(map(str.__add__, between, [*walked, ""]))
    return text, page.sheet.warnings


def _empty(node: LexborNode) -> None:
    while (child := node.first_child) is not None:
        child.decompose(recursive=False)


def _inherited(node: LexborNode, page: Page, looks: dict[int, Look]) -> Look:
    """The look of the node's parent. `looks` remembers those of its ancestors."""
    unknown = []
    above = node.parent
    while above is not None and above.mem_id not in looks:
        unknown.append(above)
        above = above.parent
    look = page.look if above is None else looks[above.mem_id]
    cascade_of = page.sheet.cascade if page.sheet else None
    for element in reversed(unknown):
        tag, attributes = element.tag or "", element.attributes
        is_styled = cascade_of is not None and element.is_element_node
        cascade = cascade_of(element, tag, attributes) if cascade_of and is_styled else None
        if cascade or tag in STYLED_BY_DEFAULT or not STYLING_ATTRIBUTES.isdisjoint(attributes):
            # An ancestor that is not drawn would have been walked, with all that it holds.
            look = look_of(look, tag, attributes, cascade)[0] or look
        looks[element.mem_id] = look
    return look
