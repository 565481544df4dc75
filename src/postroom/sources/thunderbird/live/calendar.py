"""One calendar of the running Thunderbird, through the Experiment add-on."""

from postroom.model.errors import ConnectionFailed, Stale
from postroom.model.records import Edit, Record
from postroom.sources.thunderbird.live.link import Link

_REFRESH_SECONDS = 20


class LiveCalendar:
    def __init__(self, link: Link, calendar_id: str) -> None:
        self._link, self._id = link, calendar_id

    def get(self, key: str) -> Record | None:
        text = self._link.call("calendar.get", calendar=self._id, uid=key)
        return Record(key, text) if text else None

    def put(self, key: str, text: str | None, expected: Record | None) -> None:
        self._change("calendar.put", Edit(key, expected, text))

    def open_dialog(self, edit: Edit) -> None:
        """Show the new text in Thunderbird's own editor, for the owner to save or not."""
        self._change("calendar.edit", edit)

    def refresh(self) -> None:
        if problem := self._link.call(
            "calendar.refresh", calendar=self._id, seconds=_REFRESH_SECONDS
        ):
            raise ConnectionFailed(problem)

    def _change(self, name: str, edit: Edit) -> None:
        expected = edit.before.text if edit.before else None
        arguments = {"calendar": self._id, "uid": edit.key, "text": edit.after}
        if not self._link.call(name, timeout=60, expected=expected, **arguments):
            raise Stale(
                "It has changed in Thunderbird since it was read. Nothing was overwritten.",
                hint="Look at it again, then repeat the call.",
            )
