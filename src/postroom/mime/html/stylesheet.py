"""Matches the rules of <style> elements as a desktop screen in light mode would."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from postroom.mime.html.declarations import (
    SCREEN_WIDTH,
    Declarations,
    parse_declarations,
    pixels,
    unescape,
    without_comments,
)
from postroom.mime.html.look import Cascade

TOO_MANY_RULES = "The HTML has style rules too costly to apply; some hidden text may be shown."

_LONGEST_CACHED_SHEET = 50_000
_TOKEN = re.compile(r"""\\.|"[^"\n]*"|'[^'\n]*'|[{};]""")
_SELECTOR = re.compile(r"(?:[^,(\[]+|\([^()]*\)|\[[^\[\]]*\]|[(\[])+")
_NAME = r"(?:[\w-]|\\[0-9a-fA-F]{1,6} ?|\\.)++"
_SIMPLE = re.compile(rf"([a-zA-Z][\w-]*|\*)?([.#]{_NAME})?")
_COMPONENT = re.compile(rf":where\([^()]*\)|:(?:not|is|has)\(|\[[^\[\]]*\]|[.#:]?{_NAME}")
_NEGATION = re.compile(r":not\([^()]*\)")
_NOT_AT_REST = re.compile(r"::|:(?:hover|active|focus|visited|target|before|after|first-l)", re.I)
_FEATURE = re.compile(r"\(\s*([\w-]+)\s*(?:([:<>])=?([^()]*))?\)")
_DESKTOP = {
    "prefers-color-scheme": "light",
    "orientation": "landscape",
    "hover": "hover",
    "pointer": "fine",
}


class Rule(NamedTuple):
    specificity: int
    selector: str
    simple: tuple[str, str] | None  # The tag or "*", and ".class", "#id" or "".
    normal: Declarations
    important: Declarations


class Stylesheet:
    """The rules of one document that bear on what shows."""

    def __init__(self, tree: LexborHTMLParser, *, quirks: bool) -> None:
        self._quirks = quirks
        self.rules = sorted(_rules_of(tree), key=lambda rule: rule.specificity)
        self._by_name: dict[tuple[str, str], list[int]] = {}
        self._by_node: dict[int, list[int]] = {}
        self._cascades: dict[object, Cascade | None] = {}
        compound = []
        for rank, rule in enumerate(self.rules):
            if rule.simple:
                tag, name = rule.simple
                self._by_name.setdefault((tag, name.lower() if quirks else name), []).append(rank)
            else:
                compound.append(rank)
        self.warnings: list[str] = []
        if compound:
            self._select(tree, compound)

    def _select(self, tree: LexborHTMLParser, ranks: list[int]) -> None:
        from postroom.mime.html.selectors import Matcher

        matcher = Matcher(tree)
        for rank in ranks:
            for identity in matcher.select(self.rules[rank].selector):
                self._by_node.setdefault(identity, []).append(rank)
        if matcher.gave_up:
            self.warnings.append(TOO_MANY_RULES)

    def __bool__(self) -> bool:
        return bool(self._by_name or self._by_node)

    def cascade(
        self, node: LexborNode, tag: str, attributes: dict[str, str | None]
    ) -> Cascade | None:
        selected = tuple(self._by_node.get(node.mem_id, ())) if self._by_node else ()
        key = (tag, attributes.get("class"), attributes.get("id"), selected)
        try:
            return self._cascades[key]
        except KeyError:
            cascade = self._cascades[key] = self._combine(*key)
            return cascade

    def matching(self, tree: LexborHTMLParser, ranks: set[int]) -> Iterator[int]:
        """The `mem_id` of every element that one of these rules matches, and perhaps of others."""
        yield from (node for node, found in self._by_node.items() if not ranks.isdisjoint(found))
        keys = [key for key, found in self._by_name.items() if not ranks.isdisjoint(found)]
        if tags := {tag for tag, name in keys if not name}:
            yield from (node.mem_id for node in tree.css("*") if "*" in tags or node.tag in tags)
        if names := {name.lower() for _, name in keys if name}:
            for node in tree.css("[class],[id]"):
                get = node.attributes.get
                own = ["." + name for name in (get("class") or "").split()]
                if not names.isdisjoint(map(str.lower, (*own, f"#{get('id')}"))):
                    yield node.mem_id

    def _combine(
        self, tag: str, classes: str | None, identifier: str | None, selected: tuple[int, ...]
    ) -> Cascade | None:
        names = ["", *("." + name for name in (classes or "").split())]
        if identifier:
            names.append("#" + identifier)
        ranks = list(selected)
        for name in {name.lower() for name in names} if self._quirks else set(names):
            ranks += self._by_name.get((tag, name), ())
            ranks += self._by_name.get(("*", name), ())
        if not ranks:
            return None
        normal: dict[str, str] = {}
        important: dict[str, str] = {}
        for rank in sorted(ranks):
            normal.update(self.rules[rank].normal)
            important.update(self.rules[rank].important)
        return tuple(normal.items()), tuple(important.items())


def _rules_of(tree: LexborHTMLParser) -> Iterator[Rule]:
    for element in tree.tags("style"):
        if _media_applies(element.attributes.get("media") or ""):
            css = element.text()
            yield from (_parse if len(css) > _LONGEST_CACHED_SHEET else _cached_parse)(css)


def _parse(css: str) -> list[Rule]:
    rules = []
    for selectors, block in _blocks(without_comments(css).replace("<!--", "").replace("-->", "")):
        normal, important = parse_declarations(block)
        if not normal and not important:
            continue
        for written in _SELECTOR.findall(selectors):
            selector = written.strip()
            if not selector or (
                ":" in selector and _NOT_AT_REST.search(_NEGATION.sub("", selector))
            ):
                continue
            match = _SIMPLE.fullmatch("a" if selector.lower() == "a:link" else selector)
            simple = ((match[1] or "*").lower(), unescape(match[2] or "")) if match else None
            rules.append(Rule(_specificity(selector), selector, simple, normal, important))
    return rules


_cached_parse = lru_cache(maxsize=128)(_parse)


def _blocks(css: str) -> Iterator[tuple[str, str]]:
    """The selectors and the declarations of each rule that is in force."""
    start = depth = 0
    prelude = ""
    for token in _TOKEN.finditer(css):
        mark = token[0]
        if mark == "{":
            if not depth:
                prelude, start = css[start : token.start()].strip(), token.end()
                if _group_applies(prelude):
                    continue
            depth += 1
        elif mark == "}" and depth:
            depth -= 1
            if not depth:
                if not prelude.startswith("@"):
                    yield prelude, css[start : token.start()]
                start = token.end()
        elif mark in ("}", ";") and not depth:
            start = token.end()
    if depth and not prelude.startswith("@"):
        yield prelude, css[start:]


def _group_applies(prelude: str) -> bool:
    prelude = prelude.lower()
    if prelude.startswith("@media"):
        return _media_applies(prelude.removeprefix("@media"))
    return prelude.startswith(("@supports", "@layer")) and " not" not in prelude


def _media_applies(queries: str) -> bool:
    for query in queries[:1000].lower().split(","):
        words = set(_FEATURE.sub(" ", query).split())
        holds = words <= {"only", "not", "and", "all", "screen"} and all(
            _feature_holds(*feature) for feature in _FEATURE.findall(query)
        )
        if holds != ("not" in words):
            return True
    return False


def _feature_holds(name: str, operator: str, value: str) -> bool:
    if not operator:
        return name in ("color", "width", "height", "hover")
    limit = pixels(value.strip())
    if limit is None:
        return _DESKTOP.get(name) == value.strip()
    actual = SCREEN_WIDTH if "width" in name else 768 if "height" in name else 1
    if "min-" in name or operator == ">":
        return actual >= limit
    return actual <= limit if "max-" in name or operator == "<" else actual == limit


def _specificity(selector: str) -> int:
    weights = {"#": 1 << 20, ".": 1 << 10, "[": 1 << 10, ":": 1 << 10}
    parts = _COMPONENT.findall(selector)
    return sum(weights.get(part[0], 1) for part in parts if part[-1] not in "()")
