"""An account's answers to the comparisons in rules, and in searches saved by another program."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from postroom.app.account import Account
from postroom.catalog import comparing
from postroom.catalog.comparing import HeaderValues
from postroom.catalog.view import View
from postroom.model.errors import PostroomError
from postroom.model.message import Extent
from postroom.model.query import Query

_ADDRESS_HEADERS = ("to", "cc", "bcc")


def compared(
    account: Account, view: View, queries: Sequence[Query]
) -> tuple[list[Query], list[str]]:
    """Queries that the catalog can run, and clauses on what they leave out."""
    resolved, undecided = comparing.resolve(view, queries, partial(_headers, account, view))
    gap = f"{undecided} messages are left out, whose text or headers are not on this computer"
    return resolved, [gap] if undecided else []


def _headers(
    account: Account, view: View, seqs: Sequence[int], names: set[str]
) -> dict[int, HeaderValues]:
    return {seq: _values(raw, names) for seq, raw in _header_blocks(account, view, seqs)}


def _header_blocks(
    account: Account, view: View, seqs: Sequence[int]
) -> Iterator[tuple[int, bytes]]:
    in_files: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for seq, message in view.summaries(seqs).items():
        if not account.source.server:
            home, locator = message.placements[0].home, message.placements[0].locator
            in_files[home.name, home.progress.checkpoint.epoch][locator] = seq
        elif download := account.downloaded(message, Extent.HEADERS):
            yield seq, download.raw
    for (folder, epoch), by_locator in in_files.items():
        with contextlib.suppress(PostroomError, OSError):  # the rest count as undecided
            for copy in account.source.reader.fetch(folder, epoch, [*by_locator], Extent.HEADERS):
                if not copy.error:
                    yield by_locator[copy.locator], copy.raw


def _values(raw: bytes, names: set[str]) -> HeaderValues:
    from postroom.mime.addresses import parse_addresses
    from postroom.mime.encoded_words import header_value
    from postroom.mime.fields import all_fields, normalise, split_header

    data = normalise(raw)
    values: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for field, value in all_fields(split_header(data, 0, len(data))[0]):
        name = field.decode("latin-1").strip().lower()
        if name in _ADDRESS_HEADERS:
            values[name] += parse_addresses(value)
        elif name in names:
            values[name].append((header_value(value).strip(),))
    return values
