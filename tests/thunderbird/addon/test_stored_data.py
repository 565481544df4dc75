"""What a release changed through Thunderbird is listed, and can be undone."""

import pytest

from tests.compatibility.home import SINCE_1_1
from tests.compatibility.other_programs import ThunderbirdChanges
from tests.compatibility.test_other_programs import check_mail_changes


@pytest.mark.parametrize("release", SINCE_1_1, ids=lambda path: path.name)
def test_mail_folders_and_filters(release, tmp_path, dovecot, thunderbird):
    changes = ThunderbirdChanges(release, tmp_path, dovecot, thunderbird)
    with changes.restored() as tools:
        assert "Bills" in changes.filters.read_text()

        check_mail_changes(changes, tools)

        assert "Bills" not in changes.filters.read_text()
