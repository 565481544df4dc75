"""Finds the indexed words that are one typo away from a given word, or other forms of it."""

import json
from collections.abc import Set

from postroom.catalog import vocabulary
from postroom.catalog.full_text import expression, form_token
from postroom.catalog.view import View
from postroom.model.query import Field, Text
from postroom.query.inflections import possible_forms
from postroom.query.words import is_unspaced

_LENGTHS = range(3, 25)
_SHARED_START = 3
# A form belongs to a language if a quarter of its newest mails are in that language.
_SAMPLE, _SHARE = 20, 0.25
_ALPHABETS = [  # Latin, Greek, Cyrillic, Hebrew and Arabic
    "".join(map(chr, range(a, b + 1)))
    for a, b in ((0x61, 0x7A), (0x3B1, 0x3C9), (0x430, 0x44F), (0x5D0, 0x5EA), (0x627, 0x64A))
]


def near_words(view: View, field: Field, word: str) -> list[str]:
    """Look up each possible typo, so that the time does not grow with the vocabulary.

    This sees hidden folders too: count a word within the scope before showing it.
    """
    typos = _typos(word)
    # The vocabulary is much quicker to ask. A word with digits may be found as two words.
    if word.isalpha():
        known = {*vocabulary.known(view.db, [*typos, *map(form_token, typos)])}
        typos = [typo for typo in typos if typo in known or form_token(typo) in known]
    probes = {typo: expression(Text(field, typo)) for typo in typos}
    return view.db.column(
        "SELECT key FROM json_each(?) WHERE EXISTS(SELECT 1 FROM words WHERE words MATCH value)",
        (json.dumps(probes),),
    )


def likely_meant(view: View, word: str) -> list[str]:
    """As `near_words`, for any field, but several times quicker: the first letter must be right.

    This sees hidden folders and deleted mail too.
    """
    typos, start = _typos(word), word[:_SHARED_START]
    early = [each for each in typos if not each.startswith(start) and each[0] in word[:2]]
    alike = vocabulary.starting_with(view.db, start) if typos else []
    return [*vocabulary.known(view.db, early), *sorted(set(typos).intersection(alike))]


def other_forms(view: View, field: Field, word: str) -> list[str]:
    """The plurals, tenses and so on of a folded word that the mail in visible folders has."""
    possible = possible_forms(word)
    return [
        form
        for form in vocabulary.known(view.db, sorted(possible))
        if is_used(view, Text(field, form), possible[form])
        and not (possible[form] and _is_foreign_to(view, Text(field, word), possible[form]))
    ]


def is_used(view: View, word: Text, markers: Set[str]) -> bool:
    """Whether visible mail has the word, and enough of that mail has one of the markers."""
    if markers and not vocabulary.known_markers(view.db, markers):
        return False
    newest = _newest(view, word, _SAMPLE if markers else 1)
    return bool(newest) and (not markers or _are_marked(view, word, newest, markers))


def _is_foreign_to(view: View, word: Text, markers: Set[str]) -> bool:
    """Whether the word is common, and its mail is in other languages than the markers'."""
    newest = _newest(view, word, _SAMPLE)
    return len(newest) == _SAMPLE and not _are_marked(view, word, newest, markers)


def _newest(view: View, word: Text, limit: int) -> list[int]:
    sql = f"SELECT rowid {_visible_hits(view)} ORDER BY 1 DESC LIMIT {limit}"
    return view.db.column(sql, (expression(word),))


def _are_marked(view: View, word: Text, newest: list[int], markers: Set[str]) -> bool:
    # Each word of a MATCH is looked up in every segment of the index, even one that no mail has.
    if not (known := vocabulary.known_markers(view.db, markers)):
        return False
    marked = f"({expression(word)}) AND ({' OR '.join(known)})"
    sql = f"SELECT count(*) {_visible_hits(view)} AND rowid >= ?"
    return bool(view.db.value(sql, (marked, newest[-1])) >= _SHARE * len(newest))


def _visible_hits(view: View) -> str:
    return f"FROM words WHERE words MATCH ? AND {view.scope.any_placement('words.rowid')}"


def _typos(word: str) -> list[str]:
    """Add, drop, replace or swap a letter, or make two letters wrongly single or double."""
    if len(word) not in _LENGTHS or word.isdigit() or is_unspaced(word[0]):
        return []
    letters = {*word, *(c for each in _ALPHABETS if not set(word).isdisjoint(each) for c in each)}
    typos = {twice for once in _redoubled(word) for twice in _redoubled(once)}
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        typos |= {head + tail[1:], head + tail[1::-1] + tail[2:]}
        typos |= {head + letter + rest for letter in letters for rest in (tail, tail[1:])}
    return sorted(typos - {word})


def _redoubled(word: str) -> set[str]:
    return {
        word[:at] + ("" if word[at + 1 : at + 2] == letter else letter * 2) + word[at + 1 :]
        for at, letter in enumerate(word)
    }
