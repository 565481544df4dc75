"""Asking the owner, through their MCP client, whether an outbox item may leave."""

import hashlib
import json
import logging
import secrets
import time
from typing import Any, NamedTuple

import anyio.to_thread
from mcp import types
from mcp.server.context import ServerRequestContext

from postroom.app.desk import Desk
from postroom.app.room import Postroom
from postroom.model.errors import Stale, as_postroom_error
from postroom.outbox.items import Item, State
from postroom.outbox.review import review_of
from postroom.outbox.review_text import review_text
from postroom.tools.declaration import Json
from postroom.tools.results import error_result, pruned
from postroom.tools.send.sending import show_item

# A result, and whether it is an error.
Answer = tuple[Json, bool]

_FIRST_ELICITING_VERSION = "2025-06-18"
# From this version on, a server cannot ask during a call: the client calls again.
_FIRST_RETRYING_VERSION = "2026-07-28"
_LONGEST_REVIEW = 30_000
_ANSWER_SECONDS = 1800
_MOST_OPEN_QUESTIONS = 200
_INPUT_KEY = "review"
_LOOK_IT_UP = "list_operations shows its state. The owner can review it with `postroom outbox`."
# No default, since some clients fill a form with its defaults and accept it by themselves.
_FORM = {
    "type": "object",
    "properties": {
        "decision": {
            "type": "string",
            "title": "Decision",
            "description": "Send exactly this, or cancel and discard it.",
            "enum": ["send", "cancel"],
        }
    },
    "required": ["decision"],
}

_log = logging.getLogger("postroom")


class _Question(NamedTuple):
    item_id: str
    digest: str  # of what is shown
    result: Json  # the tool's
    shown_item: Json  # the part of `result` that a decision puts out of date
    asked: float


class ClientReviews:
    def __init__(self, room: Postroom) -> None:
        self._room = room
        # By request state, with the call that each belongs to; the oldest first.
        self._open: dict[str, tuple[str, _Question]] = {}

    async def ask(
        self,
        context: ServerRequestContext[Any],
        params: types.CallToolRequestParams,
        item_id: str,
        result: Json,
    ) -> Answer | types.InputRequiredResult:
        """After a call that left an item awaiting review. Unanswered, `result` stands."""
        if not (self._room.settings.review_in_client and _shows_forms(context)):
            return result, False
        try:
            prepared = await anyio.to_thread.run_sync(self._prepare, item_id, result)
            if prepared is None:
                return result, False
            question, text = prepared
            if context.protocol_version >= _FIRST_RETRYING_VERSION:
                return self._ask_for_retry(params, question, text)
            response = await context.session.elicit_form(text, _FORM, context.request_id)
        except Exception as fault:
            _log.warning("The client showed no review of %s: %s", item_id, type(fault).__name__)
            return result, False
        return await self._conclude(question, response)

    async def resume(self, params: types.CallToolRequestParams) -> Answer:
        """Answer a retry, which carries a request state. The tool does not run again."""
        call, question = self._open.pop(params.request_state or "", ("", None))
        if question is None or call != _fingerprint(params):
            error = Stale("That review is not open, so this call did nothing.")
            return error_result(error, _LOOK_IT_UP), True
        is_in_time = time.time() - question.asked < _ANSWER_SECONDS
        response = (params.input_responses or {}).get(_INPUT_KEY) if is_in_time else None
        return await self._conclude(question, response)

    def _prepare(self, item_id: str, result: Json) -> tuple[_Question, str] | None:
        desk = Desk(self._room)
        item = desk.get(item_id)
        text = review_text(review_of(item, desk.account_name))
        if item.state != State.AWAITING_REVIEW or len(text) > _LONGEST_REVIEW:
            return None
        shown_item = show_item(self._room, item)
        question = _Question(item.id, item.digest, result, shown_item, time.time())
        return question, f"The assistant wants to send this.\n\n{text}"

    def _ask_for_retry(
        self, params: types.CallToolRequestParams, question: _Question, text: str
    ) -> types.InputRequiredResult:
        if len(self._open) >= _MOST_OPEN_QUESTIONS:
            del self._open[next(iter(self._open))]
        state = secrets.token_urlsafe(32)
        self._open[state] = _fingerprint(params), question
        form = types.ElicitRequestFormParams(message=text, requested_schema=_FORM)
        return types.InputRequiredResult(
            input_requests={_INPUT_KEY: types.ElicitRequest(params=form)}, request_state=state
        )

    async def _conclude(self, question: _Question, response: object) -> Answer:
        try:
            shown = await anyio.to_thread.run_sync(
                self._carry_out, question, _decision(response), abandon_on_cancel=True
            )
        except Exception as fault:
            return error_result(as_postroom_error(fault), _LOOK_IT_UP), True
        return shown, False

    def _carry_out(self, question: _Question, decision: str | None) -> Json:
        desk = Desk(self._room)
        item = desk.get(question.item_id)
        # The owner may have edited or sent it elsewhere, and then the answer is about nothing.
        if item.state != State.AWAITING_REVIEW or item.digest != question.digest:
            return self._result(question, item)
        if decision is None or not self._room.settings.review_in_client:
            return question.result
        if decision == "cancel":
            return self._result(question, desk.discard(item.id))
        try:
            return self._result(question, desk.approve(item.id, question.digest))
        except Stale:
            return self._result(question, desk.get(item.id))

    def _result(self, question: _Question, item: Item) -> Json:
        rest = {k: v for k, v in question.result.items() if k not in question.shown_item}
        if "changed" in rest and item.state == State.SENT:
            from postroom.outbox.record_parcels import change_of

            changes = [change_of(parcel)[1] for parcel in item.parcels if parcel.is_change]
            rest["changed"] = sum(len(change.rewrites) for change in changes)
        now = show_item(self._room, item)
        tools_note = question.result.get("note", "").removeprefix(question.shown_item["note"])
        note = f"{now['note']} {tools_note.strip()}".strip()
        result: Json = pruned(now | rest | {"note": note})
        return result


def _shows_forms(context: ServerRequestContext[Any]) -> bool:
    capabilities = context.session.client_capabilities
    declared = capabilities.elicitation if capabilities else None
    if declared is None or context.protocol_version < _FIRST_ELICITING_VERSION:
        return False
    # A client that names no mode is from when forms were the only one.
    return declared.form is not None or declared.url is None


def _decision(response: object) -> str | None:
    if not isinstance(response, types.ElicitResult):
        return None
    if response.action == "decline":
        return "cancel"
    chosen = (response.content or {}).get("decision") if response.action == "accept" else None
    return str(chosen) if chosen in ("send", "cancel") else None


def _fingerprint(params: types.CallToolRequestParams) -> str:
    call = json.dumps([params.name, params.arguments or {}], sort_keys=True)
    return hashlib.sha256(call.encode()).hexdigest()
