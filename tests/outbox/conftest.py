import pytest

from tests.support.stores import ImapStore


@pytest.fixture
def store(dovecot, smtp):
    store = ImapStore(dovecot)
    store.config += smtp.toml()
    store.direct = store.config + 'send = "direct"\n'
    return store
