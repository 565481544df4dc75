"""Thunderbird's address books, from disk."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.room import Refused, opened

FIXTURES = Path(__file__).parents[3] / "shared" / "thunderbird"
pytestmark = pytest.mark.skipif(not FIXTURES.parent.exists(), reason="../shared is absent")


@pytest.mark.parametrize("profile", ["profile", "profile-running"])
def test_contacts_are_what_thunderbird_says(profile):
    truth = json.loads((FIXTURES / "truth.json").read_text(encoding="utf-8"))["contacts"]
    with opened(mail=[FIXTURES / profile]) as tools:
        result = tools.search_contacts()
        [team] = tools.search_contacts(query="team")["items"]
        with pytest.raises(Refused, match="allow_contact_changes"):
            tools.manage_contact(action="delete", id=result["items"][0]["id"])
        assert tools.manage_contact(action="create", name="New")["book"] == "built-in"
    assert [(item["name"], item.get("emails", [])) for item in result["items"]] == sorted(
        (each["name"], each["emails"]) for each in truth
    )
    assert "incomplete" not in result
    assert result["lists"] == [{"id": team["id"], "name": "Team"}]
    assert team["members"] == [
        "Alice Adams <alice@example.org>",
        "Jürgen Müller <juergen@example.org>",
    ]


def test_every_book_in_prefs_is_read_and_a_bad_one_hides_no_other(tmp_path):
    profile = tmp_path / "profile"
    shutil.copytree(FIXTURES / "profile", profile, copy_function=shutil.copyfile)
    profile.chmod(0o700)
    prefs = {
        "Cloud": {"dirType": 102, "filename": "abook-1.sqlite", "description": "Cloud"},
        "Bad": {"dirType": 101, "filename": "abook-2.sqlite"},
        "Firm": {"uri": "ldap://127.0.0.1/", "filename": "ldap.sqlite"},
    }
    with (profile / "prefs.js").open("a") as file:
        for book, values in prefs.items():
            for name, value in values.items():
                file.write(f'user_pref("ldap_2.servers.{book}.{name}", {json.dumps(value)});\n')
    (profile / "abook-2.sqlite").write_bytes(b"no database" * 100)
    shutil.copyfile(profile / "history.sqlite", profile / "abook-1.sqlite")
    rows = [
        ("old", "DisplayName", "Old; Card"),
        ("old", "CellularNumber", "555"),
        ("torn", "_vCard", "BEGIN:VC"),
        ("torn", "DisplayName", "Torn"),
    ]
    with closing(sqlite3.connect(profile / "abook-1.sqlite")) as db, db:
        db.execute("DELETE FROM properties")
        db.executemany("INSERT INTO properties VALUES(?, ?, ?)", rows)
    with opened(mail=[profile]) as tools:
        result = tools.search_contacts()
    cloud = [item for item in result["items"] if item["book"] == "Cloud"]
    assert [(item["name"], item.get("phones"), item.get("damaged")) for item in cloud] == [
        ("Old; Card", ["555"], None),
        ("Torn", None, True),
    ]
    assert result["total"] == 6
    for gap in ("book Bad", "LDAP", "only in part"):
        assert gap in result["incomplete"]
