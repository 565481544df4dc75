"""Gmail's rules, through the tools, on a scripted server."""

import pytest

from tests.support.gmail import ALL_MAIL, SPAM, TRASH, Gmail
from tests.support.mail import mail
from tests.support.room import Refused, opened
from tests.support.stores import subject_of

INBOX, SENT, IMPORTANT = "\\Inbox", "\\Sent", "\\Important"
LEASE = {INBOX, IMPORTANT, "Flat", "Büro"}


@pytest.fixture
def gmail():
    with Gmail() as gmail:
        gmail.deliver(mail("Lease"), LEASE)
        gmail.deliver(mail("Report"), {"Work"})
        gmail.deliver(mail("Filed"), {"Work", "Flat"})
        gmail.deliver(mail("Bare"), ())
        gmail.deliver(mail("Star"), {INBOX}, {"\\Flagged"})
        gmail.deliver(mail("Reply"), {SENT}, {"\\Seen"})
        gmail.deliver(mail("Binned"), (), home=TRASH)
        gmail.deliver(mail("Offer"), (), home=SPAM)
        yield gmail
        assert gmail.deleted_in <= {TRASH, SPAM}


@pytest.fixture
def tools(gmail):
    with opened(gmail.account_toml() + "allow_purge = true\n") as tools:
        tools.sync_mail()
        yield tools


def state(gmail):
    held = {subject_of(m.raw): (m.home, set(m.labels), set(m.flags)) for m in gmail.messages}
    assert len(held) == len(gmail.messages)
    return held


def id_of(tools, subject):
    return tools.only(f"subject:{subject} in:anywhere")["id"]


def assert_reads_need_no_sync(tools):
    def read():
        return tools.search_mail(query="in:anywhere")["items"], tools.subjects("in:starred")

    at_once = read()
    tools.sync_mail()
    assert at_once == read()


def assert_changes_and_undoes(gmail, tools, change, expected):
    """`expected` are the messages that differ afterwards. A redo is tried as well."""
    before, labels = state(gmail), set(gmail.labels)
    result = change()
    for _ in range(2):
        assert result["changed"] and not result.keys() & {"failed", "skipped", "unknown"}
        assert state(gmail) == before | expected
        assert_reads_need_no_sync(tools)
        undone = tools.undo()
        assert not undone.keys() & {"skipped", "unknown"}
        assert (state(gmail), gmail.labels) == (before, labels)
        assert_reads_need_no_sync(tools)
        result = tools.undo(operation=undone["operation"])


@pytest.mark.parametrize(
    ("subject", "change", "home", "labels"),
    [
        ("Lease", {"move_to": "archive"}, ALL_MAIL, LEASE - {INBOX}),
        ("Lease", {"move_to": "archive", "from_folder": "Flat"}, ALL_MAIL, LEASE - {"Flat"}),
        ("Lease", {"move_to": "Work"}, ALL_MAIL, LEASE - {INBOX} | {"Work"}),
        ("Lease", {"move_to": "Flat"}, ALL_MAIL, LEASE - {INBOX}),
        ("Lease", {"copy_to": "Work"}, ALL_MAIL, LEASE | {"Work"}),
        ("Lease", {"add_tags": ["work", "Taxes"]}, ALL_MAIL, LEASE | {"Work", "Taxes"}),
        ("Lease", {"remove_tags": ["büro"]}, ALL_MAIL, LEASE - {"Büro"}),
        ("Lease", {"move_to": "trash"}, TRASH, set()),
        ("Lease", {"move_to": "junk"}, SPAM, set()),
        ("Lease", {"move_to": "trash", "remove_tags": "Flat"}, TRASH, set()),
        ("Report", {"move_to": "Büro"}, ALL_MAIL, {"Büro"}),
        ("Report", {"move_to": "inbox"}, ALL_MAIL, {INBOX}),
        ("Report", {"move_to": "Flat", "add_tags": "Work"}, ALL_MAIL, {"Flat", "Work"}),
        ("Filed", {"move_to": "Büro", "from_folder": "Work"}, ALL_MAIL, {"Büro", "Flat"}),
        ("Filed", {"move_to": "junk"}, SPAM, set()),
        ("Bare", {"move_to": "Work"}, ALL_MAIL, {"Work"}),
        ("Bare", {"move_to": "trash"}, TRASH, set()),
        ("Star", {"move_to": "archive"}, ALL_MAIL, set()),
        ("Star", {"move_to": "trash"}, TRASH, set()),
        ("Reply", {"move_to": "Work"}, ALL_MAIL, {SENT, "Work"}),
        ("Reply", {"move_to": "trash"}, TRASH, set()),
        ("Binned", {"move_to": "Work"}, ALL_MAIL, {"Work"}),
        ("Binned", {"move_to": "archive"}, ALL_MAIL, set()),
        ("Offer", {"move_to": "inbox"}, ALL_MAIL, {INBOX}),
        ("Offer", {"move_to": "inbox", "add_tags": "Work"}, ALL_MAIL, {INBOX, "Work"}),
        ("Offer", {"move_to": "trash"}, TRASH, set()),
    ],
    ids=lambda value: "" if isinstance(value, set) else str(value),
)
def test_filing(gmail, tools, subject, change, home, labels):
    expected = {subject: (home, labels, state(gmail)[subject][2])}
    message = id_of(tools, subject)
    assert_changes_and_undoes(
        gmail, tools, lambda: tools.update_mail(ids=message, **change), expected
    )


@pytest.mark.parametrize(
    ("subject", "change", "labels", "flags"),
    [
        ("Lease", {"flagged": True}, LEASE, {"\\Flagged"}),
        ("Lease", {"copy_to": "[Gmail]/Starred"}, LEASE, {"\\Flagged"}),
        ("Star", {"flagged": False}, {INBOX}, set()),
        ("Star", {"move_to": "Work", "from_folder": "[Gmail]/Starred"}, {INBOX, "Work"}, set()),
    ],
)
def test_a_star_is_the_flag(gmail, tools, subject, change, labels, flags):
    message, expected = id_of(tools, subject), {subject: (ALL_MAIL, labels, flags)}
    assert_changes_and_undoes(
        gmail, tools, lambda: tools.update_mail(ids=message, **change), expected
    )


@pytest.mark.parametrize("subject", ["Report", "Filed", "Bare", "Reply"])
def test_archiving_what_is_not_in_the_inbox_changes_nothing(gmail, tools, subject):
    before = state(gmail)
    assert tools.update_mail(ids=id_of(tools, subject), move_to="archive")["unchanged"] == 1
    assert state(gmail) == before


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("in:Work", {"Report": set(), "Filed": {"Flat"}}),
        ("subject:lease in:anywhere", {"Lease": LEASE - {INBOX}}),
        ("is:flagged", {"Star": set()}),
        ("is:unread", {"Star": set(), "Lease": LEASE - {INBOX}}),
    ],
)
def test_archiving_by_query_takes_the_named_label_or_else_the_inbox(gmail, tools, query, expected):
    plan, before = tools.update_mail(query=query, move_to="archive")["plan"], state(gmail)
    expected = {name: (ALL_MAIL, labels, before[name][2]) for name, labels in expected.items()}
    assert_changes_and_undoes(gmail, tools, lambda: tools.update_mail(plan=plan), expected)


@pytest.mark.parametrize(
    ("subject", "change"),
    [
        ("Filed", {"move_to": "Büro"}),
        ("Lease", {"copy_to": "trash"}),
        ("Lease", {"add_tags": TRASH}),
        ("Lease", {"add_tags": "\\Trash"}),
        ("Binned", {"copy_to": "Work"}),
        ("Binned", {"add_tags": "Work"}),
    ],
)
def test_what_gmail_would_misunderstand_is_refused(gmail, tools, subject, change):
    before = state(gmail)
    with pytest.raises(Refused, match=r"ambiguous|invalid_argument|unsupported"):
        tools.update_mail(ids=id_of(tools, subject), **change)
    assert state(gmail) == before


def test_a_message_that_is_refused_keeps_its_labels_and_stops_no_other(gmail, tools):
    ids = [id_of(tools, "Filed"), id_of(tools, "Report")]
    result = tools.update_mail(ids=ids, move_to="Büro", add_tags="Taxes")
    assert (result["changed"], state(gmail)["Filed"][1]) == (1, {"Work", "Flat"})


def test_undo_keeps_a_new_label_that_the_owner_has_since_used(gmail, tools):
    tools.update_mail(ids=id_of(tools, "Lease"), add_tags="Taxes")
    gmail.deliver(mail("Return"), {"Taxes"})
    assert tools.undo()["skipped"] == [{"id": "Taxes", "reason": "not_empty"}]
    assert (state(gmail)["Lease"][1], state(gmail)["Return"][1]) == (LEASE, {"Taxes"})


@pytest.mark.parametrize("change", [{"move_to": "trash"}, {"remove_tags": "Flat"}])
def test_undo_follows_a_label_that_was_renamed_since(gmail, tools, change):
    operation = tools.update_mail(ids=id_of(tools, "Lease"), **change)["operation"]
    tools.manage_folder(action="rename", name="Flat", new_name="Home")
    tools.undo(operation=operation)
    assert state(gmail)["Lease"][1] == LEASE - {"Flat"} | {"Home"} and "Flat" not in gmail.labels


@pytest.mark.parametrize("subject", ["Lease", "Binned", "Offer"])
def test_purging_takes_only_what_was_named(gmail, tools, subject):
    before = state(gmail)
    assert tools.purge_mail(ids=id_of(tools, subject))["changed"] == 1
    assert state(gmail) == {name: each for name, each in before.items() if name != subject}
    assert_reads_need_no_sync(tools)


def test_deleting_a_label_only_unlabels(gmail, tools):
    def delete():
        result = tools.manage_folder(action="delete", name="Flat")
        assert "Flat" not in gmail.labels
        return result

    expected = {"Lease": (ALL_MAIL, LEASE - {"Flat"}, set()), "Filed": (ALL_MAIL, {"Work"}, set())}
    assert_changes_and_undoes(gmail, tools, delete, expected)


def test_renaming_a_label(gmail, tools):
    assert_changes_and_undoes(
        gmail,
        tools,
        lambda: tools.manage_folder(action="rename", name="Work", new_name="Job"),
        {"Report": (ALL_MAIL, {"Job"}, set()), "Filed": (ALL_MAIL, {"Job", "Flat"}, set())},
    )


def test_appending_to_a_label(gmail, tools):
    tools.append_mail(folder="Work", raw=mail("Note").decode(), flagged=True)
    assert state(gmail)["Note"] == (ALL_MAIL, {"Work"}, {"\\Flagged"})
    assert_reads_need_no_sync(tools)
    undone = tools.undo()
    assert state(gmail)["Note"][0] == TRASH
    tools.undo(operation=undone["operation"])
    assert state(gmail)["Note"] == (ALL_MAIL, {"Work"}, {"\\Flagged"})


class TestWithAllMailHidden:
    @pytest.fixture
    def tools(self, gmail):
        gmail.hidden.add(ALL_MAIL)
        with opened(gmail.account_toml() + "allow_purge = true\n") as tools:
            tools.sync_mail()
            yield tools

    @pytest.mark.parametrize(
        ("to", "home", "labels"), [("Flat", ALL_MAIL, {"Flat"}), ("trash", TRASH, set())]
    )
    def test_mail_with_one_label_moves(self, gmail, tools, to, home, labels):
        before = state(gmail)
        tools.update_mail(ids=id_of(tools, "Report"), move_to=to)
        assert state(gmail) == before | {"Report": (home, labels, set())}
        tools.undo()
        assert state(gmail) == before

    @pytest.mark.parametrize(
        ("tool", "subject", "arguments"),
        [
            ("update_mail", "Lease", {"move_to": "trash"}),
            ("update_mail", "Lease", {"move_to": "Flat"}),
            ("update_mail", "Lease", {"move_to": "archive"}),
            ("update_mail", "Lease", {"copy_to": "Work"}),
            ("purge_mail", "Lease", {}),
            ("manage_folder", None, {"action": "delete", "name": "Flat"}),
        ],
    )
    def test_a_change_is_refused_or_can_be_undone(self, gmail, tools, tool, subject, arguments):
        before = state(gmail)
        try:
            tools.call(tool, **arguments, **{"ids": id_of(tools, subject)} if subject else {})
        except Refused as refusal:
            assert refusal.code == "unsupported"
        else:
            assert state(gmail)["Filed"][0] == ALL_MAIL
            tools.undo()
        assert state(gmail) == before
