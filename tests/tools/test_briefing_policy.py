"""The briefing quotes no mail that the assistant may not read."""

import pytest

from postroom.features.briefing.briefing import briefing_and_cuts
from postroom.features.call import Call
from tests.support.room import opened
from tests.support.stores import MaildirStore
from tests.tools.test_follow_up import ADA, ASKING, got, wrote

SECRET = "Could you pay the clinic by tomorrow?"


@pytest.mark.parametrize(
    "policy", ["disabled_tools = ['read_mail']", "allowed_tools = ['get_briefing']"]
)
def test_asks_is_left_out_where_reading_is_off(maildir, tmp_path_factory, policy):
    private = MaildirStore(tmp_path_factory.mktemp("private"))
    private.deliver("INBOX", got("bill", body=SECRET), got("both", 9, body=SECRET))
    private.deliver("Sent", wrote("own", body=SECRET))
    maildir.deliver("INBOX", got("lease"), got("nudge", 2, "both", "Any news?"))
    section = f"[accounts.private]\npath = '{private.path}'\nemail = '{ADA}'\n{policy}\n"
    with opened(maildir.config + section) as tools:
        result = tools.get_briefing()
        page, _ = briefing_and_cuts(Call(tools.room), "yesterday", None, None, for_page=True)

    asked = {item["subject"]: item.get("asks") for item in result["needs_reply"]}
    assert asked == {"lease": ASKING, "bill": None, "Re: both": None}
    assert "clinic" not in str(result) and "read_mail is off" in result["incomplete"]
    assert page["waiting_on"][0]["asks"] == SECRET
