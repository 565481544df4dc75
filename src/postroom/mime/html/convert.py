"""Turns an HTML body into what its reader sees."""

from typing import Literal, NamedTuple, cast

UNREADABLE = "The HTML could not be read ({cause}); the raw message still has it."


class Converted(NamedTuple):
    text: str
    hidden_chars: int
    warnings: tuple[str, ...]


def convert_html(
    html: str, style: Literal["markdown", "text", "index", "html"], *, full_links: bool = False
) -> Converted:
    """Return what a desktop mail client shows of `html`, without its pictures.

    Hidden text and invisible characters are left out and counted. Long tracking links are cut
    to their host unless `full_links` is set. Never raises, and reads no file or address.
    The "index" style is "text" made faster by not counting.
    """
    try:
        return _convert(html, style, full_links)
    except Exception as error:
        # Stripping the tags instead would pass hidden text on.
        return Converted("", 0, (UNREADABLE.format(cause=type(error).__name__),))


def _convert(html: str, style: str, full_links: bool) -> Converted:
    # Imported here so that commands which meet no HTML do not load the parser.
    from postroom.mime.html.limits import within_limits
    from postroom.mime.html.text import MARKS, render_text
    from postroom.mime.html.walk import walk

    html, warnings = within_limits(html.removeprefix("\ufeff"))
    if style == "index":
        from postroom.mime.html.skim import skim

        marked, style_warnings = skim(html)
        return Converted(render_text(marked)[0], 0, (*warnings, *style_warnings))
    if style == "text":
        visible = walk(html, MARKS)
        text, invisible = render_text("".join(cast("list[str]", visible.events)))
    else:
        from postroom.mime.html.events import clean_events
        from postroom.mime.html.markdown import render_markdown
        from postroom.mime.html.minimal import render_html

        visible = walk(html)
        events, invisible = clean_events(visible.events, full_links=full_links)
        text = render_markdown(events) if style == "markdown" else render_html(events)
    return Converted(text, visible.hidden_chars + invisible, (*warnings, *visible.warnings))
