"""Turns an HTML body into what its reader sees."""

from typing import Literal, NamedTuple

from postroom.mime.invisible import strip_invisible


class Converted(NamedTuple):
    text: str
    hidden_chars: int
    warnings: tuple[str, ...]


def convert_html(
    html: str, style: Literal["markdown", "text", "html"], *, full_links: bool = False
) -> Converted:
    """Return the text of `html`."""
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(html.encode("utf-8", "replace").decode())
    tree.strip_tags(["script", "style", "head"])
    text, hidden = strip_invisible(" ".join(tree.text(separator=" ").split()))
    return Converted(text, hidden, ())
