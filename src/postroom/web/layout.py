"""The frame of every page, and the parts that several use."""

from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

from starlette.responses import HTMLResponse

from postroom.web.markup import Element, Node, document, h

STYLESHEET = "/style.css"

Tone = Literal["good", "warn", "bad", "plain"]


class Notice(NamedTuple):
    """What came of the owner's last action."""

    tone: Tone
    title: str
    details: tuple[str, ...] = ()


class Site(NamedTuple):
    """Makes the links and forms of one run."""

    prefix: str
    token: str

    def url(self, *segments: str) -> str:
        return f"{self.prefix}/{'/'.join(segments)}"

    def form(self, action: tuple[str, ...], *children: Node, **hidden: str) -> Element:
        fields = {"token": self.token, **hidden}.items()
        inputs = [h("input", type="hidden", name=name, value=value) for name, value in fields]
        return h("form", inputs, children, method="post", action=self.url(*action))


@cache
def stylesheet() -> bytes:
    return files("postroom.web").joinpath("style.css").read_bytes()


def page(title: str, *content: Node, home: str = "", status: int = 200) -> HTMLResponse:
    head = h(
        "head",
        h("meta", charset="utf-8"),
        h("meta", name="viewport", content="width=device-width, initial-scale=1"),
        h("meta", name="color-scheme", content="light dark"),
        h("title", f"{title} · postroom"),
        h("link", rel="stylesheet", href=STYLESHEET),
    )
    masthead = h(
        "header.masthead",
        h("span.wordmark", "postroom"),
        h("a", "Refresh", href=home) if home else None,
    )
    root = h("html", head, h("body", masthead, h("main", content)), lang="en")
    return HTMLResponse(document(root), status)


def problem_page(status: int, title: str, advice: str, back: str = "") -> HTMLResponse:
    link = h("p", h("a", "Back to the outbox", href=back)) if back else None
    return page(title, h("div.empty", h("h1", title), h("p", advice), link), status=status)


def show_notice(notice: Notice) -> Element:
    """Focus brings it into view and has it read aloud, and leaves no button under Enter."""
    return h(
        f"div.notice.{notice.tone}",
        h("strong", notice.title),
        [h("p", detail) for detail in notice.details if detail],
        role="alert" if notice.tone == "bad" else "status",
        tabindex="-1",
        autofocus=True,
    )


def badge(tone: Tone, text: str) -> Element:
    return h(f"span.badge.{tone}", text)
