"""The orders of a search that are not by date alone."""

from collections.abc import Mapping
from typing import Literal

from postroom.catalog.selection import Selection
from postroom.catalog.view import View
from postroom.mime.subjects import base_subject
from postroom.query.words import folded

Sort = Literal["newest", "oldest", "relevance", "largest", "sender", "subject"]
Rank = tuple[float, str]

# Scoring every match of a common word would take longer than all else together.
RANKED = 3000


def ranks(view: View, selection: Selection, sort: Sort) -> Mapping[int, Rank]:
    """By `seq`; lower comes first."""
    if sort == "relevance":
        return {seq: (score, "") for seq, score in view.scores(selection, RANKED).items()}
    if sort == "largest":
        return {seq: (-size, "") for seq, size in view.column_of_hits(selection, "size")}
    if sort == "sender":
        return {seq: (0, each.lower()) for seq, each in view.column_of_hits(selection, "sender")}
    if sort == "subject":
        subjects = view.column_of_hits(selection, "subject")
        keys = {text: folded(base_subject(text)) for text in {text for _, text in subjects}}
        return {seq: (0, keys[text]) for seq, text in subjects}
    return {}
