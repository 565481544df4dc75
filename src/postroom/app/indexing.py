"""Indexing calendars and address books ahead of the calls that read them."""

import threading
import time
from collections.abc import Callable
from functools import partial

from postroom.app.room import Postroom
from postroom.model.errors import PostroomError, describe
from postroom.model.stores import BUILT_IN, Store, StoreKind, StoreProvider
from postroom.system.threads import Job

# A store that is kept from the tool that lists it is not indexed unasked.
_TOOLS = {StoreKind.CALENDAR: "list_events", StoreKind.BOOK: "search_contacts"}
# Every call also looks for changes, so these only keep a large change from waiting for one.
_DISK_SECONDS, _SERVER_SECONDS = 300, 1800
_LOOK_SECONDS = 2.0


class IndexJob(Job[list[str]]):
    """Indexes a provider's stores of one kind. Its result is clauses on what the indexes lack."""

    def __init__(
        self, room: Postroom, kind: StoreKind, provider: StoreProvider, tool: str, is_shown: bool
    ) -> None:
        self._answered = threading.Event()
        work = partial(_index, room, kind, provider, tool, self._answered)
        is_unattended = provider.is_remote and not is_shown
        super().__init__(partial(self._work, work, is_unattended), log_fault=True)

    def answers_within(self, seconds: float) -> bool:
        return self._answered.wait(max(0, self.began + seconds - time.monotonic()))

    def _work(self, work: Callable[[], list[str]], is_unattended: bool) -> list[str]:
        try:
            if not is_unattended:
                return work()
            from postroom.sources.refused_logins import unattended

            with unattended():
                return work()
        finally:
            self._answered.set()


Indexing = dict[tuple[StoreKind, StoreProvider], IndexJob]


def start_indexing(
    room: Postroom, wanted: Callable[[StoreProvider], bool], tool: str, *, is_shown: bool = False
) -> Indexing:
    """Start a job for each wanted provider. `is_shown` says that somebody will see its gaps."""
    return {
        (kind, provider): IndexJob(room, kind, provider, tool, is_shown)
        for kind in _TOOLS
        for provider in room.stores.providers_of(kind)
        if wanted(provider)
    }


def keep_indexed(room: Postroom, delay: float) -> None:
    """Index after `delay`, again whenever the settings change, and now and then, until closed."""
    stores, jobs = room.stores, Indexing()
    due: dict[str, float] = {}

    def is_due(provider: StoreProvider) -> bool:
        is_running = any(p.id == provider.id and not job.done() for (_, p), job in jobs.items())
        return not is_running and time.monotonic() >= due.get(provider.id, 0)

    while not room.closing.wait(delay):
        delay = _LOOK_SECONDS
        if stores is not room.stores:
            stores, due = room.stores, {}
        started = {} if room.config_error else start_indexing(room, is_due, "")
        jobs = {key: job for key, job in jobs.items() if not job.done()} | started
        for _, provider in started:
            rest = _SERVER_SECONDS if provider.is_remote else _DISK_SECONDS
            due[provider.id] = time.monotonic() + rest


def _index(
    room: Postroom, kind: StoreKind, provider: StoreProvider, tool: str, answered: threading.Event
) -> list[str]:
    settled = room.stores

    def give_up() -> bool:  # new settings may hide the store
        return room.closing.is_set() or room.stores is not settled

    if provider not in settled.providers_of(kind) or settled.refuses_server(provider, _TOOLS[kind]):
        return []
    stores, gaps = settled.of(kind, tool, provider.id)
    if not any(store.refresh for store in stores):  # a subscription is found without its server
        answered.set()
    for store in stores:
        try:
            is_unused = provider.id == BUILT_IN and not store.reader.stamp()
            if settled.allows(store, _TOOLS[kind]) and not (is_unused or give_up()):
                gaps += [f"{store.name}: {gap}" for gap in _update(room, store, give_up)]
        except (PostroomError, OSError) as fault:
            gaps.append(f"{store.name}: {describe(fault)}")
    return gaps


def _update(room: Postroom, store: Store, give_up: Callable[[], bool]) -> list[str]:
    from postroom.catalog.cards import CardIndex
    from postroom.catalog.events import EventIndex

    kind = EventIndex if store.kind == StoreKind.CALENDAR else CardIndex
    with kind(room.places.cache_dir, store) as index:
        return index.update(give_up)
