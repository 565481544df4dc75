"""Parsing in other processes."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from postroom.catalog.records import make_records
from postroom.model.message import Extent
from postroom.model.reading import Fetched
from postroom.sync import parsers


def copy(number):
    raw = f"Subject: Nr {number}\nContent-Type: text/html\n\n<p>café {number}<p hidden>no".encode()
    return Fetched(str(number), raw, Extent.WHOLE, len(raw), 0.0)


@pytest.fixture
def started(monkeypatch):
    """The processes that get started, on a machine with room for one."""
    processes, start = [], subprocess.Popen

    def record(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", record)
    monkeypatch.setattr(parsers, "worker_count", lambda: 1)
    return processes


def test_threads_share_a_process_and_each_gets_its_own_records(started):
    chunks = [[copy(10 * chunk + number) for number in range(10)] for chunk in range(12)]
    with closing(parsers.Parsers("key")) as lender, ThreadPoolExecutor(3) as threads:
        lender.in_processes = True
        parsed = list(threads.map(lender.parse, chunks))

    assert parsed == [make_records("key", chunk) for chunk in chunks]
    [process] = started
    assert process.poll() is not None


def test_a_process_that_died_is_replaced(started):
    copies = [copy(1), copy(2)]
    with closing(parsers.Parsers("key")) as lender:
        lender.in_processes = True
        lender.parse(copies)
        started[0].kill()
        started[0].wait()

        assert lender.parse(copies) == make_records("key", copies)
    assert len(started) == 2
