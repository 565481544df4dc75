"""The suite for changes, on an IMAP account of a real Thunderbird."""

import os

import pytest

from tests.conformance import test_changing as suite
from tests.support.thunderbird_store import ThunderbirdStore

_IN_EVERY_RUN = [
    "test_flags_reach_every_copy_and_undo_restores_each",
    "test_changes_are_undone_one_after_another_and_can_be_redone",
]
# An add-on cannot unsubscribe. test_writing.py has the rest of that test.
_NEVER = ["test_folders"]
_ALL = [name for name in vars(suite) if name.startswith("test_") and name not in _NEVER]

globals().update(
    (name, getattr(suite, name))
    for name in (_ALL if os.environ.get("POSTROOM_TEST_ALL") else _IN_EVERY_RUN)
)
tools = suite.tools


@pytest.fixture
def store(dovecot, thunderbird):
    store = ThunderbirdStore(dovecot, thunderbird)
    yield store
    store.close()
