"""What a release changed through another program is listed, and can be delivered and undone.

Thunderbird's test is with the others that share it, in tests/thunderbird/addon.
"""

import pytest

from tests.compatibility.home import SINCE_1_1, approve
from tests.compatibility.other_programs import OWN_SCRIPT, DavChanges, MbsyncChanges, SieveChanges
from tests.support.mail import mail

pytestmark = pytest.mark.parametrize("release", SINCE_1_1, ids=lambda path: path.name)


def check_mail_changes(changes, tools):
    assert changes.ids(tools) == changes.notes["ids"]
    assert sorted(tools.subjects("in:archive")) == ["Copied", "Moved"]
    assert tools.subjects("is:flagged is:read tag:audited") == ["Marked"]

    changes.undo_all(tools)

    assert changes.store.contents() == [
        ("INBOX", subject, "") for subject in ("Copied", "Marked", "Moved", "Trashed")
    ]
    folders = changes.store.snapshot()
    assert not folders.keys() & {"Made", "Renamed"}
    assert not any(copy.tags for copy in folders["INBOX"])


def test_mbsync(release, tmp_path, dovecot):
    changes = MbsyncChanges(release, tmp_path, dovecot)
    with changes.restored() as tools:
        check_mail_changes(changes, tools)


def test_dav(release, tmp_path, radicale):
    changes = DavChanges(release, tmp_path, radicale)
    with changes.restored() as tools:
        assert approve(tools, changes.notes["changes"]["review"]) == "sent"
        assert "SUMMARY:Tea" in changes.user.stored("events")

        changes.undo_all(tools)

    assert changes.user.stored("events") == changes.user.stored("cards") == ""


def test_sieve(release, tmp_path, pigeonhole):
    changes = SieveChanges(release, tmp_path, pigeonhole)
    with changes.restored() as tools:
        changes.site.arrive(mail("Gas bill"))
        assert changes.site.held("Archive") == {"Gas bill": "F"}
        assert approve(tools, changes.notes["changes"]["away"]) == "sent"
        assert "I am away." in changes.site.scripts()[0]["mine"]

        changes.undo_all(tools)

    assert changes.site.scripts() == ({"mine": OWN_SCRIPT}, "mine")
