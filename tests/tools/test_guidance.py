"""Results that spare the assistant a further call, or a wrong one."""

import pytest

from tests.support.mail import mail
from tests.support.room import Refused


@pytest.mark.parametrize("term", ["tag:*", "label:*", "list:*", "from:**"])
def test_a_lone_star_is_refused_rather_than_matching_nothing(maildir, tools, term):
    maildir.deliver("INBOX", mail(list_id="<ink.example.org>"))
    with pytest.raises(Refused, match='does not mean "any'):
        tools.update_mail(query=f"-{term}", move_to="trash")
    assert tools.count_mail(query="in:* list:in*")["total"] == 1


def test_the_journal_tells_which_query_a_change_was_for(maildir, tools):
    maildir.deliver("INBOX", mail("Lease"))
    tools.update_mail(plan=tools.update_mail(query="from:grace", move_to="archive")["plan"])
    assert tools.list_operations()["items"][0]["summary"] == "move to archive (from:grace)"


def test_a_drafted_reply_tells_whom_it_would_reach(maildir, tools):
    maildir.deliver("INBOX", mail("Lease", cc="bo@example.net", reply_to="desk@example.com"))
    saved = tools.save_draft(reply_all=tools.only("Lease")["id"], body="Yes.")
    [draft] = tools.read_mail(ids=saved["id"])["items"]
    assert (saved["to"], saved["cc"]) == (draft["to"], draft["cc"])
    assert "desk@example.com" in saved["to"] and "bo@example.net" in saved["cc"]


def test_a_name_in_place_of_an_address_points_to_the_contacts(tools):
    with pytest.raises(Refused, match="search_contacts"):
        tools.save_draft(to="Grace Okafor", body="Lunch?")


def test_a_snippet_skips_indented_quotes(maildir, tools):
    maildir.deliver("INBOX", mail("Lease", " > Shall we sign?\n  > > Or wait?\n\nSign it."))
    assert tools.only("subject:Lease")["snippet"] == "Sign it."
