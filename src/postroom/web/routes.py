"""The pages and their actions. Every request here has passed the guard."""

import itertools
import logging
import threading
from collections.abc import Callable
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from postroom.app.desk import Desk
from postroom.app.room import Postroom
from postroom.model.errors import NotFound, PostroomError, Stale, as_postroom_error
from postroom.system.saving import safe_name
from postroom.web import editing, operations, outbox, outcomes
from postroom.web.access import Access
from postroom.web.accounts import accounts_section
from postroom.web.layout import Notice, Site, page, problem_page, show_notice
from postroom.web.markup import h

_NOTICES_KEPT = 50
_STATUSES: dict[type, int] = {NotFound: 404, Stale: 409}

Handler = Callable[[Request], Response]


def build_app(room: Postroom, access: Access) -> Starlette:
    pages = _Pages(room, Site(access.prefix, access.form_token))
    table: list[tuple[str, str, Handler]] = [
        ("GET", "/", pages.home),
        ("GET", "/outbox/{item}/edit", pages.editor),
        ("GET", "/outbox/{item}/{digest}/{parcel:int}/{file:int}", pages.download),
        ("POST", "/outbox/{item}/edit", pages.edit),
        ("POST", "/outbox/{item}/approve", pages.approve),
        ("POST", "/outbox/{item}/discard", pages.discard),
        ("POST", "/undo", pages.undo),
    ]
    return Starlette(
        routes=[Route(path, pages.explaining(run), methods=[verb]) for verb, path, run in table],
        exception_handlers={HTTPException: pages.no_such_page},
    )


class _Pages:
    """Handlers block, so Starlette runs them in threads."""

    def __init__(self, room: Postroom, site: Site) -> None:
        self._room, self._site, self._desk = room, site, Desk(room)
        self._notices: dict[str, Notice] = {}
        self._serials = itertools.count(1)
        self._approving = threading.Lock()
        self._approved: set[str] = set()  # the forms that were used

    def explaining(self, handler: Handler) -> Handler:
        def handle(request: Request) -> Response:
            try:
                self._room.refresh()
                if error := self._room.config_error:
                    return self._problem(503, "The configuration needs mending", error.message)
                return handler(request)
            except Exception as fault:
                if not isinstance(fault, PostroomError | OSError):
                    logging.getLogger("postroom").exception("%s failed", handler.__name__)
                status = _STATUSES.get(type(fault), 500)
                return self._problem(status, "That did not work", as_postroom_error(fault).message)

        return handle

    def no_such_page(self, request: Request, fault: Exception) -> Response:
        status = fault.status_code if isinstance(fault, HTTPException) else 404
        return self._problem(status, "There is no such page", "Nothing was changed.")

    def home(self, request: Request) -> Response:
        room, site = self._room, self._site
        notice = self._notices.get(request.query_params.get("notice", ""))
        items = self._desk.waiting()
        columns = h(
            "div.columns",
            outbox.outbox_section(room, self._desk, site, items),
            h("aside", accounts_section(room), operations.operations_section(room, site)),
        )
        title = f"Outbox ({len(items)})" if items else "Outbox"
        return page(title, show_notice(notice) if notice else None, columns, home=site.url())

    def download(self, request: Request) -> Response:
        named = request.path_params
        item = self._desk.get(named["item"])
        if item.digest != named["digest"]:
            raise Stale("This mail has changed since the page was shown.")
        name, content = outbox.attachment(self._desk, item, named["parcel"], named["file"])
        # Never under its own type: a browser must not run it as a page of ours.
        disposition = f"attachment; filename*=UTF-8''{quote(safe_name(name), safe='')}"
        headers = {"content-disposition": disposition}
        return Response(content, media_type="application/octet-stream", headers=headers)

    def editor(self, request: Request) -> Response:
        item = self._desk.get(request.path_params["item"])
        return editing.editor_page(self._site, item.id, editing.fields_of(item))

    def edit(self, request: Request) -> Response:
        item_id, form = request.path_params["item"], request.state.form
        try:
            editing.save(self._desk, item_id, form)
        except PostroomError as error:
            return editing.editor_page(self._site, item_id, form, error)
        return self._tell(Notice("good", "Saved", ("Nothing has been sent. Review it below.",)))

    def approve(self, request: Request) -> Response:
        form = request.state.form
        digest, showing = form.get("digest", ""), form.get("showing", "")
        try:
            with self._approving:
                item = self._desk.get(request.path_params["item"])
                # A double click, or an old tab, is told what came of the first approval. It must
                # not send again what may have left.
                is_repeat = showing in self._approved or form.get("state") != item.state
                if not is_repeat or digest != item.digest:
                    item = self._desk.approve(item.id, digest)
                    self._approved.add(showing)
        except PostroomError as error:
            return self._tell(Notice("bad", "Not approved", (error.message,)))
        return self._tell(outcomes.of_approval(item, outbox.stays_here(self._room, item)))

    def discard(self, request: Request) -> Response:
        try:
            item = self._desk.discard(request.path_params["item"])
        except PostroomError as error:
            return self._tell(Notice("bad", "Not discarded", (error.message,)))
        return self._tell(Notice("plain", "Discarded", (outcomes.summary_of(item), item.note)))

    def undo(self, request: Request) -> Response:
        return self._tell(operations.undo(self._room, request.state.form.get("operation", "")))

    def _tell(self, notice: Notice) -> Response:
        """Redirect, so that reloading repeats nothing. No address can dictate a notice's words."""
        serial = next(self._serials)
        self._notices[str(serial)] = notice
        self._notices.pop(str(serial - _NOTICES_KEPT), None)
        return RedirectResponse(f"{self._site.url()}?notice={serial}", 303)

    def _problem(self, status: int, title: str, advice: str) -> Response:
        return problem_page(status, title, advice, back=self._site.url())
