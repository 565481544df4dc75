"""Parsing in other processes."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from postroom.catalog.indexed_message import index_messages
from postroom.model.message import Extent
from postroom.model.reader import Fetched
from postroom.sources.maildir.folder import Maildir
from postroom.sync import parsers
from tests.support.mail import mail


def copy(number):
    raw = f"Subject: Nr {number}\nContent-Type: text/html\n\n<p>café {number}<p hidden>no".encode()
    return Fetched(str(number), raw, Extent.WHOLE, len(raw), 0.0)


@pytest.fixture
def started(monkeypatch):
    """The processes that get started."""
    processes = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return processes


def test_threads_share_a_process_and_each_gets_its_own_records(started):
    chunks = [[copy(10 * chunk + number) for number in range(10)] for chunk in range(12)]
    with closing(parsers.Parsers("key")) as lender, ThreadPoolExecutor(3) as threads:
        lender.use_processes(1)
        parsed = list(threads.map(lender.parse, chunks))

    assert parsed == [index_messages("key", chunk) for chunk in chunks]
    [process] = started
    assert process.poll() is not None


@pytest.mark.parametrize("count", [1, 2])
def test_a_process_that_died_is_replaced(started, count):
    copies = [copy(number) for number in range(count)]
    with closing(parsers.Parsers("key")) as lender:
        lender.use_processes(1)
        lender.parse(copies)
        started[0].kill()
        started[0].wait()

        assert lender.parse(copies) == index_messages("key", copies)
    assert len(started) == 2


@pytest.mark.parametrize("program", ["/nonexistent/python", "true"])
def test_mail_is_parsed_whole_where_no_process_starts(monkeypatch, program):
    monkeypatch.setattr("sys.executable", program)
    with closing(parsers.Parsers("key")) as lender:
        lender.use_processes(2)
        assert lender.parse([copy(1)]) == index_messages("key", [copy(1)])


def test_workers_read_a_long_syncs_files_and_a_renamed_one_is_found(
    started, monkeypatch, maildir, tools
):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3), raising=False)
    monkeypatch.setattr(parsers, "_WORTH_PROCESSES", 20)
    maildir.deliver("INBOX", *(mail(f"Lease {number}") for number in range(30)))
    last_paths, fetch, read_here = Maildir.last_paths, Maildir.fetch, []

    def rename_one(*arguments):
        paths = last_paths(*arguments)
        path = min(paths.values())
        os.rename(path, path + ("F" if ":2," in path else ":2,F"))
        return paths

    def recorded(folder, locators, extent):
        read_here.extend(locators)
        return fetch(folder, locators, extent)

    monkeypatch.setattr(Maildir, "last_paths", rename_one)
    monkeypatch.setattr(Maildir, "fetch", recorded)

    tools.sync_mail()

    assert tools.search_mail(query="lease")["total"] == 30 and len(read_here) == 1
    workers = [process for process in started if "postroom.sync.parsers" in process.args]
    assert workers and all(process.poll() is not None for process in workers)


@pytest.mark.parametrize(("cores", "short", "long"), [(1, 0, 0), (2, 0, 2), (3, 2, 3), (16, 3, 3)])
def test_only_a_long_sync_shares_the_writers_core(monkeypatch, cores, short, long):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores), raising=False)
    assert (parsers.worker_count(2000), parsers.worker_count(100_000)) == (short, long)


def test_no_more_workers_start_than_a_servers_connections_can_feed(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    assert {parsers.worker_count(count, is_remote=True) for count in (2000, 100_000)} == {2}
