"""The briefing's page, where the owner marks threads as done, snoozes them or sets reminders."""

import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from starlette.responses import Response

from postroom.app.room import Postroom
from postroom.features.briefing.briefing import briefing_and_cuts
from postroom.features.call import Call
from postroom.features.follow_ups.marking import has_new_mail, last_arrivals
from postroom.features.results import local_today
from postroom.features.undo.history import History, subject_line
from postroom.formats.invisible import strip_invisible
from postroom.model.errors import PostroomError
from postroom.model.wording import capitalised, counted
from postroom.tools.dispatch import answer, manual_hint, tool_named
from postroom.web.layout import Notice, Site, badge, page
from postroom.web.markup import Element, Node, breakable, h
from postroom.web.wording import moment

_Item = Mapping[str, Any]

_THREADS = {
    "needs_reply": "Needs a reply",
    "waiting_on": "Waiting on",
    "promised": "You promised",
    "new": "Also new",
    "older": "Older, and still open",
    "snoozed": "Snoozed",
    "reminders": "Reminders",
}
_TIMES = ("this evening", "tomorrow", "3 days", "weekend", "next week", "2 weeks", "next month")
_MARKED = {
    "done": "Marked as done",
    "snooze": "Snoozed until {}",
    "remind": "You will be reminded if nobody answers by {}",
    "unmark": "Unmarked",
}


class _Forms(NamedTuple):
    """Makes the forms of one showing of the page."""

    site: Site
    arrivals: str  # JSON, so that a mark covers no mail that came after the page was drawn
    more: str

    def of(self, item: _Item, *children: Node) -> Element:
        fields = {"message": item["id"], "arrivals": self.arrivals, "more": self.more}
        return self.site.form(("briefing", "mark"), *children, **fields)


def briefing_page(room: Postroom, site: Site, more: str, notice: Node) -> Response:
    call = Call(room)
    briefing, cuts = briefing_and_cuts(call, "yesterday", None, more or None, for_page=True)
    result: _Item = briefing
    forms = None
    if tool_named("follow_up").is_offered(room):
        forms = _Forms(site, json.dumps(last_arrivals(call)), more)
    lacking = result["incomplete"]

    def section(name: str, title: str, row: Callable[[_Item], Node]) -> Node:
        if not result[name]:
            return None
        link = None
        if cut := cuts.get(name):
            url = f"{site.url('briefing')}?more={cut.more}"
            link = h("p.more", h("a", f"{cut.left:,} more", href=url))
        rows = h("ol.rows", [h("li", row(item)) for item in result[name]])
        return h("section", h("h2", title, id=name), rows, link, aria_labelledby=name)

    threads = [
        section(n, title, lambda item: _thread(item, forms)) for n, title in _THREADS.items()
    ]
    others = [section(name, *shown) for name, shown in _OTHERS.items()]
    empty = h("div.empty", h("h2", "No mail needs you"), h("p", "Nothing is open or new."))
    back = h("a", "The whole briefing", href=site.url("briefing")) if more else None
    main = h(
        "div",
        h("div.heading", h("h1", "Briefing"), h("p", back or _day(local_today().isoformat()))),
        h("p.warnings.warn", h("strong", "Incomplete. "), _text(lacking)) if lacking else None,
        threads if any(threads) or more else empty,
    )
    times = h("datalist", [h("option", value=each) for each in _TIMES], id="times")
    columns = h("div.columns.briefing", main, h("aside", others))
    return page("Briefing", notice, columns, times, home=site.url())


def mark(room: Postroom, site: Site, form: Mapping[str, str]) -> tuple[Notice, Node]:
    """Carry out a row's form. Return what to say, and a button that undoes it."""
    message, action = form.get("message", ""), form.get("mark", "")
    if action != "unmark" and _is_outdated(room, message, form.get("arrivals", "")):
        advice = "New mail has come in that thread since the page was shown. Look at it first."
        return Notice("warn", "Not marked", (advice,)), None
    arguments = {"ids": [message], "action": action, "until": form.get("until")}
    result, is_error = answer(Call(room), "follow_up", arguments)
    if is_error:
        error = result["error"]
        hint = "" if error["hint"] == manual_hint("follow_up") else error["hint"]
        return Notice("bad", "Not marked", (error["message"], hint)), None
    history = History(room, for_owner=True)
    subjects = map(subject_line, history.sample(history.named(result["operation"]), 1))
    until = _moment(result["until"]) if "until" in result else ""
    notice = Notice("good", _MARKED[action.strip().lower()].format(until), (*subjects,))
    fields = {"operation": result["operation"], "more": form.get("more", "")}
    undo = site.form(("briefing", "undo"), h("button.small", "Undo"), **fields)
    return notice, undo if result["changed"] else None


def _is_outdated(room: Postroom, message: str, arrivals: str) -> bool:
    try:
        known = {name: int(number) for name, number in json.loads(arrivals).items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        known = {}
    with contextlib.suppress(PostroomError):  # the tool says what is wrong
        return has_new_mail(Call(room), message, known)
    return False


def _thread(item: _Item, forms: _Forms | None) -> Node:
    subject = _plain(item.get("subject")) or "(no subject)"
    person = ["To ", _text(item["to"][0])] if item.get("to") else _text(item.get("from"))
    facts = [_day(item.get("arrived") or item.get("date")), item.get("account")]
    facts += [_THREADS.get(item.get("kind", ""), "").lower(), item.get("why")]
    return [
        h("div.line", h("h3.unread" if item.get("unread") else "h3", _text(subject)), _due(item)),
        h("blockquote", _text(item["asks"])) if item.get("asks") else None,
        h("p.quiet", person, [[" · ", _text(each)] for each in facts if each]),
        _controls(item, subject, forms) if forms else None,
    ]


def _due(item: _Item) -> Node:
    if item.get("until"):
        return badge("plain", f"Until {_moment(item['until'])}")
    if not item.get("due"):
        return None
    ahead = (date.fromisoformat(item["due"][:10]) - local_today()).days
    if ahead < 0:
        return badge("bad", f"Was due {_day(item['due'])}")
    when = {0: "today", 1: "tomorrow"}.get(ahead) or _day(item["due"])
    return badge("warn" if ahead < 2 else "plain", f"Due {when}")


def _controls(item: _Item, subject: str, forms: _Forms) -> Element:
    def button(action: str, label: str) -> Element:
        return h("button.small", label, name="mark", value=action, aria_label=f"{label}: {subject}")

    until = h(
        "input",
        name="until",
        list="times",
        placeholder="friday, 3d…",
        required=True,
        autocomplete="off",
        aria_label=f"Until when: {subject}",
    )
    # Two forms, so that Enter in the field snoozes, and never presses Done.
    return h(
        "div.marks",
        forms.of(
            item, button("done", "Done"), button("unmark", "Unmark") if item.get("until") else None
        ),
        forms.of(item, until, button("snooze", "Snooze"), button("remind", "Remind")),
    )


def _event(item: _Item) -> Node:
    times = [each[11:16] for each in (item.get("start"), item.get("end")) if each and each[11:]]
    return _entry(item["title"], "–".join(times) or "All day", item.get("location"))


def _task(item: _Item) -> Node:
    return _entry(item["title"], f"Due {_day(item.get('end'))}")


def _birthday(item: _Item) -> Node:
    years = counted(item["years"], "year") if item["years"] else ""
    return _entry(item["name"], capitalised(item["occasion"]), years)


def _invite(item: _Item) -> Node:
    when = f"{_day(item['start'])} {(item['start'] or '')[11:16]}"
    clashes = [f"clashes with {title}" for title in item["clashes"]]
    answered = "answer in the outbox" if item["answer_in_outbox"] else ""
    return _entry(item["title"], when, item["organizer"], *clashes, answered)


def _outgoing(item: _Item) -> Node:
    return _entry(capitalised(item["summary"]), capitalised(item["status"].replace("_", " ")))


def _bulk(item: _Item) -> Node:
    return _entry(item.get("subject"), item.get("from"), counted(item["count"], "message"))


_OTHERS: dict[str, tuple[str, Callable[[_Item], Node]]] = {
    "events": ("Today", _event),
    "tasks": ("Tasks due", _task),
    "birthdays": ("Birthdays and anniversaries", _birthday),
    "invites": ("Open invitations", _invite),
    "outbox": ("In the outbox", _outgoing),
    "bulk": ("Bulk", _bulk),
}


def _entry(title: str | None, *facts: str | None) -> Sequence[Element]:
    shown = [_text(each) for each in facts if each]
    line = [[" · " if number else None, each] for number, each in enumerate(shown)]
    return [h("p", h("strong", _text(title))), h("p.quiet", line)]


def _text(text: str | None) -> Element:
    return h("bdi", breakable(_plain(text)))


def _plain(text: str | None) -> str:
    return " ".join(strip_invisible(text or "")[0].split())


def _day(iso_time: str | None) -> str:
    if not iso_time:
        return ""
    day = date.fromisoformat(iso_time[:10])
    return f"{day:%a} {day.day} {day:%b}" + (
        f" {day.year}" if day.year != local_today().year else ""
    )


def _moment(iso_time: str) -> str:
    return moment(datetime.fromisoformat(iso_time).timestamp())
