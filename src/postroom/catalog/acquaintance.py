"""What the owner's mail says of a name, a sender or a list. Each lookup reads few messages."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from postroom.catalog.keys import key
from postroom.catalog.lookalikes import in_latin
from postroom.catalog.schema import SEQ_SHIFT
from postroom.catalog.scope import sql_list
from postroom.catalog.view import View
from postroom.query.words import phrase, words

_SAMPLE = 200
_FAMILIAR_AFTER_SECONDS = 7 * 86_400
_NAMES_OF_A_RELAY = 3


def name_words(name: str) -> frozenset[str]:
    """Equal for "Ada Lovelace", "LOVELACE, Ada M." and the same with a Cyrillic "a"."""
    return frozenset(word for word in words(in_latin(name.lower())) if len(word) > 1)


class Acquaintance:
    """It reads when asked, so the views must still be open then."""

    def __init__(self, views: Sequence[View]) -> None:
        self._views = views

    @cached_property
    def own(self) -> set[tuple[str, str]]:
        """The names and addresses in From of the newest sent mail."""
        return {
            (name, address)
            for view in self._views
            for folder in view.scope.folder_ids("sent")
            for name, address in view.db.rows(
                "SELECT sender_name, sender FROM placements p CROSS JOIN messages m"
                " ON m.seq = message CROSS JOIN summaries s ON s.seq = message"
                f" WHERE folder = {folder} AND {view.scope.allows('p')}"
                f" ORDER BY message DESC LIMIT {_SAMPLE}"
            )
            if "@" in address
        }

    def written_to(self, name: str) -> list[str]:
        """The addresses to which the owner sent mail under this name, the latest first."""
        wanted = name_words(name)
        senders = " OR ".join(_token("from", address) for _, address in self.own)
        match = f'{{"to" cc bcc}}: ({_all_words(name)}) AND ({senders})'
        rows = self._newest("recipient_names, recipients", match, sent=True) if senders else ()
        people = (zip(a.split("\n"), b.split("\n"), strict=False) for a, b in rows)
        return list(
            dict.fromkeys(to for each in people for n, to in each if name_words(n) == wanted)
        )

    def signing_as(self, name: str) -> list[str]:
        """The addresses that have sent mail under this name. That is only their own claim."""
        wanted = name_words(name)
        rows = set(self._newest("sender_name, sender", f"sender: ({_all_words(name)})"))
        return sorted({address for each, address in rows if name_words(each) == wanted})

    def is_relay(self, address: str, date: int | None) -> bool:
        """Whether it passes on what many people write, as a forge's notifications do."""
        names = set(self._newest("sender_name", _token("from", address)))
        return len(names) >= _NAMES_OF_A_RELAY and self.is_familiar("from", address, date)

    def is_familiar(self, field: str, address: str, date: int | None) -> bool:
        """Whether the owner has kept mail from this sender or list from a week before `date`."""
        if date is None:
            return False
        before = (date - _FAMILIAR_AFTER_SECONDS) << SEQ_SHIFT
        value = address if "@" in address else "@" + address
        return any(
            view.db.value(
                "SELECT 1 FROM words WHERE words MATCH ? AND rowid < ?"
                f" AND {_is_kept(view)} LIMIT 1",
                (_token(field, value), before),
            )
            for view in self._views
        )

    def _newest(self, columns: str, match: str, sent: bool = False) -> Iterator[tuple[str, ...]]:
        for view in self._views:
            in_sent = f"@.folder IN {sql_list(view.scope.folder_ids('sent'))}"
            test = view.scope.any_placement("words.rowid", in_sent) if sent else _is_kept(view)
            yield from view.db.rows(
                f"SELECT {columns} FROM (SELECT rowid AS seq FROM words WHERE words MATCH ?"
                f" AND {test} ORDER BY 1 DESC LIMIT {_SAMPLE})"
                " CROSS JOIN messages USING(seq) CROSS JOIN summaries USING(seq)",
                (match,),
            )


def _is_kept(view: View) -> str:
    return view.scope.any_placement("words.rowid", left_out=view.scope.discarded)


def _token(field: str, value: str) -> str:
    return '"' + key(field, value.replace("\0", "")) + '"'


def _all_words(name: str) -> str:
    options = []
    for spelling in dict.fromkeys((name, in_latin(name.lower()))):
        phrases = [phrase(word, False).tokens for word in words(spelling) if len(word) > 1]
        options.append(" AND ".join(f'"{" ".join(tokens)}"' for tokens in phrases) or '""')
    return " OR ".join(f"({option})" for option in options)
