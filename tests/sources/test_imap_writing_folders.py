import pytest

from postroom.model.errors import InvalidArgument, NotEmpty, NotFound
from tests.support.dovecot import Dovecot
from tests.support.imap import writing
from tests.support.mail import mail


@pytest.fixture(scope="module")
def prefixed():
    with Dovecot(separator=".", prefix="INBOX.", special_use=()) as server:
        yield server


@pytest.fixture
def mailbox(prefixed):
    return prefixed.new_user()


@pytest.fixture
def source(mailbox):
    with writing(mailbox) as (source, _):
        yield source


def names(source):
    return {folder.name for folder in source.writer.folders()} - {"INBOX"}


def test_even_the_first_folder_gets_the_prefix_and_delimiter(mailbox, source):
    source.writer.create_folder('Büro/R&D "1"')
    assert names(source) == {'Büro/R&D "1"'}
    with mailbox.client() as client:
        assert [name for *_, name in client.list_sub_folders()] == ['INBOX.Büro.R&D "1"']


def test_a_name_that_the_server_cannot_hold_is_refused(source):
    source.writer.create_folder("Work")
    bad = ["", "a//b", "/a", "Work/", "v1.2", "Work/v1.2", "a*", "50%", "a\r\nb", "..", "\ud800"]
    for name in (*bad, "inbox", "INBOX/a", "Work"):
        with pytest.raises(InvalidArgument):
            source.writer.create_folder(name)
        with pytest.raises(InvalidArgument):
            source.writer.rename_folder("Work", name)
    assert names(source) == {"Work"}


def test_renaming_keeps_subscriptions_and_never_merges(mailbox, source):
    writer = source.writer
    for name in ("A", "A/on", "A/off", "Ab", "Taken/below"):
        writer.create_folder(name)
    writer.subscribe("A/off", False)
    writer.bookmark("A/on")
    for old, new in (("A", "Taken"), ("A", "A/in"), ("INBOX", "Old")):
        with pytest.raises(InvalidArgument):
            writer.rename_folder(old, new)
    writer.rename_folder("A", "B/ü")
    with pytest.raises(NotFound):
        source.reader.folder_map("A")
    assert writer.unsubscribed(["B/ü", "B/ü/on", "B/ü/off"]) == {"B/ü/off"}
    with mailbox.client() as client:
        assert [name for *_, name in client.list_sub_folders("INBOX.", "A*")] == ["INBOX.Ab"]


def test_only_an_empty_folder_is_deleted(mailbox, source):
    writer = source.writer
    for name in ("Full", "Parent", "Parent/Child"):
        writer.create_folder(name)
    writer.bookmark("Full")
    mailbox.deliver("INBOX.Full", mail(), ["\\Deleted"])
    for name in ("Full", "Parent"):
        with pytest.raises(NotEmpty):
            writer.delete_folder(name)
    writer.bookmark("Parent/Child")
    with source.reader.pool.borrowed():  # has it open meanwhile
        writer.delete_folder("Parent/Child")
    writer.delete_folder("Parent")
    assert names(source) == {"Full"}
