"""All hits of a query in any order, one at a time. SQLite sorts them, on disk if need be."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from postroom.catalog.indexed_message import stored_attachments
from postroom.catalog.schema import ARRIVED
from postroom.catalog.scope import sql_list
from postroom.catalog.selection import Selection
from postroom.catalog.view import View
from postroom.model.message import Attachment
from postroom.model.query import Text
from postroom.query.tree import asks_for_unsearched, terms

Sort = Literal["newest", "oldest", "relevance", "largest", "sender", "subject", "arrived"]
# A rank, the date as a tie-breaker, and the `seq`. Lower comes first, across accounts too.
Place = tuple[Any, int, int]
# The place of a thread's first hit, how many hits it has, and the thread.
_Thread = tuple[Any, int, int, int, int]

# Scoring every match of a common word would take longer than all else together.
RANKED = 3000
# In the order of the columns of `words`.
_SCORE = ", bm25(words, 1, 8, 4, 1, 1, 1, 1, 4, 0, 0.5, 0.5, 4) AS score"
_LEAD = -1_000_000  # below any rank by BM25
_FEW_OTHERS = 0.15  # as a share of the hits
_FILED = "(SELECT seq AS message, attachment_count FROM messages WHERE attachment_count)"
_RANKS = {
    "largest": "(SELECT -size FROM messages m WHERE m.seq = hit.seq)",
    "arrived": f"(SELECT -{ARRIVED} FROM messages m WHERE m.seq = hit.seq)",
    "sender": "(SELECT sender FROM messages m WHERE m.seq = hit.seq)",
    "subject": "(SELECT subject_order(subject) FROM summaries s WHERE s.seq = hit.seq)",
}


class Order(NamedTuple):
    sort: Sort
    is_reversed: bool = False  # the highest place comes first


def order_of(sort: Sort, is_reversed: bool) -> Order:
    if is_reversed and sort in ("newest", "oldest"):
        return Order("oldest" if sort == "newest" else "newest")
    return Order(sort, is_reversed)


def messages(
    view: View, selection: Selection, order: Order, most: int | None = None
) -> Iterator[Place]:
    ranked = _ranked(selection, order.sort, _candidates(selection, order, most))
    sql = f"SELECT rank, tie, seq FROM ({ranked}) ORDER BY {_keys(order)} LIMIT {most or -1}"
    return view.db.sorted_stream(sql, selection.bindings)


def _candidates(selection: Selection, order: Order, most: int | None) -> str:
    """SQL for hits among which are the first `most`."""
    if most and order.sort in ("newest", "oldest"):
        return f"{selection.sql()} ORDER BY {_keys(order)} LIMIT {most}"
    if most and most <= RANKED and order == Order("relevance"):
        newest = f"{selection.sql()} ORDER BY 1 DESC LIMIT {RANKED}"
        leaders = json.dumps([*selection.leaders])
        return f"SELECT seq FROM ({newest}) UNION SELECT value FROM json_each('{leaders}')"
    return selection.sql()


def threads(
    view: View, selection: Selection, order: Order, most: int | None = None
) -> Iterator[_Thread]:
    """Each thread in turn. With `most`, the threads of so many hits."""
    if most:
        return _threads_at(view, selection, [*messages(view, selection, order, most)])
    hits = f"({_ranked(selection, order.sort, selection.sql())}) CROSS JOIN messages USING(seq)"
    if order.sort in ("newest", "oldest"):
        # Beside min(), SQLite takes the other columns from the row that has it.
        sql = f"SELECT rank, min(tie), seq, count(*), thread FROM {hits} GROUP BY thread ORDER BY 2"
    else:
        sql = (
            "SELECT rank, tie, seq, hits, thread FROM"
            " (SELECT rank, tie, seq, thread, count(*) OVER whole AS hits,"
            f" row_number() OVER whole AS place FROM {hits} WINDOW whole AS (PARTITION BY thread"
            f" ORDER BY {_keys(order)} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING))"
            f" WHERE place = 1 ORDER BY {_keys(order)}"
        )
    return view.db.sorted_stream(sql, selection.bindings)


def _threads_at(view: View, selection: Selection, places: list[Place]) -> Iterator[_Thread]:
    found = threads_of(view, [place[2] for place in places])
    counts = dict(
        view.db.rows(
            f"SELECT thread, count(*) FROM messages m WHERE thread IN {sql_list(set(found))}"
            f" AND {selection.is_hit('m.seq')} GROUP BY thread",
            selection.bindings,
        )
    )
    for place, thread in zip(places, found, strict=True):
        if thread in counts:
            yield *place, counts.pop(thread), thread


def threads_of(view: View, seqs: list[int]) -> list[int]:
    """The thread of each of these messages that is still stored, in their order."""
    sql = "SELECT thread FROM json_each(?) CROSS JOIN messages ON seq = value ORDER BY key"
    return view.db.column(sql, (json.dumps(seqs),))


def count_threads(view: View, selection: Selection) -> int:
    if (others := _few_others(view, selection)) is None:
        hits = f"({selection.sql()}) CROSS JOIN messages USING(seq)"
        return int(view.db.value(f"SELECT count(DISTINCT thread) FROM {hits}", selection.bindings))
    # All threads are counted in their index, and then those without a hit are taken away.
    return int(
        view.db.value(
            "WITH others AS (SELECT value FROM json_each(?))"
            " SELECT (SELECT count(DISTINCT thread) FROM messages) - count(*)"
            " FROM (SELECT DISTINCT thread FROM messages WHERE seq IN others) t WHERE NOT EXISTS("
            "SELECT 1 FROM messages m WHERE m.thread = t.thread AND +seq NOT IN others)",
            (json.dumps(others),),
        )
    )


def _few_others(view: View, selection: Selection) -> list[int] | None:
    """The stored messages that are no hits, if they are few and their folders give them away."""
    if not selection.is_tallied:
        return None
    count = view.count_others(selection)
    return view.others(selection, count) if count <= view.count(selection) * _FEW_OTHERS else None


def may_name_files(selection: Selection) -> bool:
    """Whether the query may single out some of a hit's attachments, even logos and signatures."""
    has_words = any(isinstance(term, Text) for term, _ in terms(selection.query))
    return has_words or asks_for_unsearched(selection.query)


def attachments(
    view: View, selection: Selection, order: Order, most: int | None = None
) -> Iterator[tuple[Place, tuple[Attachment, ...]]]:
    """Yield the hits' attachments. `most` limits the hits, of a query that cannot name files."""
    if most:
        ranked = _ranked(selection, order.sort, f"SELECT message AS seq {selection.among(_FILED)}")
        hits = f"({ranked} ORDER BY {_keys(order)} LIMIT {most})"
    else:
        hits = f"({_ranked(selection, order.sort, selection.sql())})"
    # This spares reading the summary, which is wide, of every hit.
    wanted = "1" if may_name_files(selection) else "attachment_count"
    rows = view.db.sorted_stream(
        f"SELECT rank, tie, seq, attachments FROM {hits}"
        " CROSS JOIN messages USING(seq) CROSS JOIN summaries USING(seq)"
        f" WHERE {wanted} AND attachments != '' ORDER BY {_keys(order)}",
        selection.bindings,
    )
    return ((row[:3], stored_attachments(row[3])) for row in rows)


def count_attachments(view: View, selection: Selection) -> int:
    """For a query that cannot name files."""
    sql = f"SELECT total(attachment_count) {selection.among(_FILED)}"
    return int(view.db.value(sql, selection.bindings))


def _ranked(selection: Selection, sort: Sort, hits: str) -> str:
    rank, scores = _RANKS.get(sort, "0"), ""
    if sort == "relevance" and selection.match:
        newest = f"{selection.sql(columns=_SCORE)} ORDER BY 1 DESC LIMIT {RANKED}"
        rank, scores = "coalesce(score, 0)", f"LEFT JOIN ({newest}) USING(seq)"
    if sort == "relevance" and selection.leaders:
        cases = [f"WHEN {seq} THEN {_LEAD - score}" for seq, score in selection.leaders.items()]
        leads = f"hit.seq IN {sql_list(selection.leaders)}"
        rank = f"iif({leads}, CASE hit.seq {' '.join(cases)} END, {rank})"
    tie = "hit.seq" if sort == "oldest" else "-hit.seq"
    return f"SELECT hit.seq AS seq, {rank} AS rank, {tie} AS tie FROM ({hits}) hit {scores}"


def _keys(order: Order) -> str:
    by_rank = "rank DESC, tie DESC" if order.is_reversed else "rank, tie"
    return {"newest": "seq DESC", "oldest": "seq"}.get(order.sort, by_rank)
