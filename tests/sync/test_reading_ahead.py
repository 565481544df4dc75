"""The thread that writes reads the start of each batch on disk."""

from types import SimpleNamespace

import pytest

from postroom.model.message import Extent
from postroom.model.reading import Fetched
from postroom.sync.fetching import Fetcher
from postroom.sync.parsers import Parsers


class Disk:
    """A locator is its message's size in bytes, and a letter."""

    def __init__(self):
        self.read = []

    def fetch(self, folder, epoch, locators, extent):
        for locator in locators:
            if locator == "unreadable":
                raise PermissionError(locator)
            self.read.append(locator)
            raw = f"Subject: {locator}\n\n".encode().ljust(int(locator[:-1]))
            yield Fetched(locator, raw, Extent.WHOLE, len(raw), 0.0)


def begin(disk, locators):
    target = SimpleNamespace(
        source=SimpleNamespace(server=None, reader=disk),
        catalog=SimpleNamespace(headers_only=False),
        may_download_text=lambda: True,
    )
    return Fetcher(target, Parsers("key")).begin("INBOX", "", locators)


def test_only_a_chunk_waits_in_memory_and_the_rest_follows():
    disk, locators = Disk(), [f"900000{letter}" for letter in "abcdefg"]
    finish = begin(disk, locators)
    assert disk.read == locators[:3]

    assert list(finish().records) == disk.read == locators


def test_a_very_large_message_is_read_again_instead_of_waiting():
    disk, locators = Disk(), ["100a", "3000000b", "100c"]

    assert list(begin(disk, locators)().records) == locators
    assert disk.read == locators[:2] + locators


def test_a_fault_is_raised_only_where_the_folder_can_take_it():
    finish = begin(Disk(), ["100a", "unreadable"])

    with pytest.raises(PermissionError):
        finish()
