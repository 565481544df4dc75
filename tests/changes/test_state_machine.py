"""Our changes, another client's, syncs, restarts and undos, in any order.

For a longer run: STATE_MACHINE_SEED=7 STATE_MACHINE_RUNS=200 pytest -k state_machine
"""

import itertools
import os
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
from hypothesis import Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.support import stores
from tests.support.mail import mail
from tests.support.room import Refused, opened

# What a caller meets when it asks for something that no longer makes sense.
FAIR_REFUSALS = ("ambiguous", "not_found", "stale")

picks = st.integers(0, 59)
changes = st.sampled_from(
    [
        {"read": True},
        {"read": False, "flagged": True},
        {"flagged": False},
        {"add_tags": ["tax"]},
        {"add_tags": ["flat"], "remove_tags": ["tax"]},
        {"move_to": "trash"},
        {"move_to": "archive"},
        {"move_to": None},  # None stands for a folder that is picked
        {"move_to": None, "read": True},
        {"copy_to": None},
        {"copy_to": None, "flagged": True},
    ]
)


def pick(choices, number):
    return sorted(choices)[number % len(choices)]


def stem(folder):
    """What stays of a folder's name when it is renamed here, or goes into the Trash whole."""
    return folder.rpartition("/")[2].partition("-")[0]


def is_discarded(copy):
    return copy.folder.partition("/")[0] in ("Trash", "Junk")


class Mailbox(RuleBasedStateMachine):
    """A mail is known by its body. Twins share their subject and all other headers."""

    def __init__(self, store):
        super().__init__()
        self.store, self.serial, self.stack = store, itertools.count(), ExitStack()
        twice, twin = mail("Twice", "twice"), mail("Twin", "elder")
        store.deliver("INBOX", mail("Lease", "lease"), twice, twice, twin)
        store.deliver("INBOX", twin.replace(b"elder", b"younger"), flags="F")
        store.deliver("Work", mail("Report", "report"), twice, flags="S")
        for folder in ("Archive", "Trash", "Junk"):
            store.deliver(folder, mail(folder, folder.lower()), flags="S")
        self.look()
        self.original, self.original_folders = self.copies, set(self.folders)
        self.touched = set()  # subjects that the other client has changed
        self.unsynced = set()  # those of them that we need not know about yet
        self.operations = {}  # the bodies that each may change, and how many undos deep it is
        self.plans = []
        self.restart()
        self.sync()

    def look(self):
        self.folders = self.store.snapshot()
        self.copies = sorted(itertools.chain(*self.folders.values()))

    def hits(self):
        return self.tools.search_mail(query="in:anywhere", limit=200)["items"]

    def bodies(self, subjects):
        return {copy.body for copy in self.copies if copy.subject in subjects}

    def ours(self, tool, named, depth=0, **arguments):
        """Call a tool, which may change only the mail with the bodies `named`."""
        before = self.copies
        try:
            result = self.tools.call(tool, **arguments)
        except Refused as refusal:
            assert refusal.code in FAIR_REFUSALS, refusal
            result, named = {"refused": str(refusal)}, set()
        self.look()
        note(f"  {tool} {arguments} -> {result}")
        for sign, these, those in (("-", before, self.copies), ("+", self.copies, before)):
            for copy in (Counter(these) - Counter(those)).elements():
                note(f"    {sign} {tuple(copy)}")

        def others(copies):
            return sorted(c._replace(folder=stem(c.folder)) for c in copies if c.body not in named)

        assert {c.body for c in self.copies} == {c.body for c in before}, "mail was lost"
        assert others(self.copies) == others(before), "mail that was not named has changed"
        if tool != "undo" and not arguments.keys() & {"copy_to", "plan"}:
            assert Counter(c.body for c in self.copies) == Counter(c.body for c in before)
        assert not result.keys() & {"unknown", "remaining"}
        if result.get("changed"):
            self.operations[result["operation"]] = (named, depth)
        else:
            assert self.copies == before
        return result

    def filled_in(self, change, folder):
        return {k: pick(self.folders, folder) if v is None else v for k, v in change.items()}

    @rule(message=picks, change=changes, folder=picks, source=st.none() | picks)
    def update(self, message, change, folder, source):
        hits = sorted(self.hits(), key=lambda hit: (hit["subject"], hit["snippet"]))
        hit, change = hits[message % len(hits)], self.filled_in(change, folder)
        if source is not None:
            change["from_folder"] = pick(hit["folders"], source)
        named = self.bodies({hit["subject"]})
        if named == {each["snippet"] for each in hits if each["subject"] == hit["subject"]}:
            named = {hit["snippet"]}
        result = self.ours("update_mail", named, ids=hit["id"], **change)
        if hit["subject"] in self.unsynced:
            return
        assert "failed" not in result and "stale" not in result.get("refused", "")
        if "refused" not in result:
            copies = [copy for copy in self.copies if copy.body in named]
            for name, letter in (("read", "S"), ("flagged", "F")):
                assert name not in change or {letter in c.flags for c in copies} == {change[name]}
            if to := change.get("move_to") or change.get("copy_to"):
                assert to.lower() in {copy.folder.lower() for copy in copies}

    @rule(source=picks, change=changes, folder=picks, at_once=st.booleans())
    def plan(self, source, change, folder, at_once):
        query = f'in:"{pick({hit["folders"][0] for hit in self.hits()}, source)}"'
        named = self.bodies(self.tools.subjects(query, limit=200))
        result = self.ours("update_mail", set(), query=query, **self.filled_in(change, folder))
        if result.get("total"):
            self.plans.append((result["plan"], named))
        if at_once:
            self.apply_plan(-1)

    @rule(number=picks)
    def apply_plan(self, number):
        if self.plans:
            plan, named = self.plans.pop(number % len(self.plans))
            self.ours("update_mail", named, plan=plan)

    @rule(action=st.sampled_from(["create", "rename", "delete"]), folder=picks)
    def manage_folder(self, action, folder):
        own = {name for name in self.folders if name.startswith(("Work", "New"))}
        if action == "create" or not own:
            self.ours("manage_folder", set(), action="create", name=f"New{next(self.serial)}")
        elif action == "rename":
            name = pick(own, folder)
            new_name = f"{stem(name)}-{next(self.serial)}"
            self.ours("manage_folder", set(), action=action, name=name, new_name=new_name)
        else:
            name = pick(own, folder)
            named = {copy.body for copy in self.folders[name]}
            self.ours("manage_folder", named, action=action, name=name)
            assert name not in self.folders

    @rule(age=st.just(0) | picks)
    def undo_or_redo(self, age):
        if self.operations:
            self.undo(list(self.operations)[-1 - age % len(self.operations)])

    def undo(self, operation):
        named, depth = self.operations[operation]
        return self.ours("undo", named, depth + 1, operation=operation).get("changed")

    @rule(
        action=st.sampled_from(["flag", "move", "copy", "deliver", "renumber"]),
        message=picks,
        folder=picks,
    )
    def other_client(self, action, message, folder):
        copy, to = pick(self.copies, message), pick(self.folders, folder)
        subjects = {copy.subject}
        note(f"  the other client: {action}, {copy}, {to}")
        if action == "flag":
            self.store.set_flags(copy.subject, copy.folder, "" if copy.flags else "FS")
        elif action == "deliver":
            subjects = {subject := f"Late{next(self.serial)}"}
            self.store.deliver(to, mail(subject, subject.lower()))
        elif action != "renumber" and to != copy.folder:
            getattr(self.store, action)(copy.subject, copy.folder, to)
        elif action == "renumber" and self.can_renumber(to):
            self.store.renumber(to)
            subjects = {each.subject for each in self.folders[to]}
        else:
            return
        self.touched |= subjects
        self.unsynced |= subjects
        self.look()

    def can_renumber(self, folder):
        has_children = any(name.startswith(folder + "/") for name in self.folders)
        # mbsync stops at a renumbered folder, until its owner steps in.
        return not (folder == "INBOX" or has_children or hasattr(self.store, "mbsync"))

    @rule()
    def sync(self):
        self.tools.sync_mail()
        self.unsynced.clear()

    @rule()
    def restart(self):
        self.stack.close()
        self.tools = self.stack.enter_context(opened(self.store.config))

    @invariant()
    def reads_equal_the_store(self):
        read, stored = {}, {}
        for hit in self.hits():
            facts = {*hit["folders"], *hit.get("tags", ()), *hit.keys() & {"unread", "flagged"}}
            read[hit["subject"], hit["snippet"]] = facts
        for subject, body in {(copy.subject, copy.body) for copy in self.copies}:
            copies = [copy for copy in self.copies if copy.body == body]
            facts = stored[subject, body] = {copy.folder for copy in copies}
            for copy in [copy for copy in copies if not is_discarded(copy)] or copies:
                facts |= {*copy.tags, *["unread"] * ("S" not in copy.flags)}
                facts |= {*["flagged"] * ("F" in copy.flags)}
        for each in read.keys() | stored.keys():
            assert each[0] in self.unsynced or read.get(each) == stored.get(each), each

    def teardown(self):
        with self.stack:
            if sys.exception() is None:
                self.undo_everything()
                self.sync()
                self.reads_equal_the_store()

    def undo_everything(self):
        """After undos out of order, one change can stand in another's way for a round."""
        changes = [name for name, (_, depth) in self.operations.items() if depth % 2 == 0]
        while sum(self.undo(operation) or 0 for operation in reversed(changes)):
            pass
        now, then = (
            [copy for copy in copies if copy.subject not in self.touched]
            for copies in (self.copies, self.original)
        )
        assert now == then, "undoing everything did not restore the mail"
        assert self.original_folders <= self.folders.keys()


@pytest.mark.parametrize(
    ("kind", "runs"), [("maildir", 6), ("dovecot", 3), ("bare_dovecot", 3), ("mbsync", 2)]
)
def test_no_order_of_events_loses_mail(kind, runs, request, tmp_path_factory, monkeypatch):
    @seed(int(os.environ.get("STATE_MACHINE_SEED", "1")))
    def start():
        root = tmp_path_factory.mktemp("run")
        monkeypatch.setenv("POSTROOM_HOME", str(root / "postroom"))
        if kind == "maildir":
            return Mailbox(stores.MaildirStore(root))
        if kind == "mbsync":
            return Mailbox(stores.MbsyncStore(request.getfixturevalue("dovecot"), root))
        return Mailbox(stores.ImapStore(request.getfixturevalue(kind)))

    limits = settings(
        max_examples=int(os.environ.get("STATE_MACHINE_RUNS", runs)),
        stateful_step_count=10 if kind == "mbsync" else 25,
        phases=[Phase.generate],  # shrinking would take many minutes; the notes tell enough
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(start, settings=limits)


def test_mail_moved_into_a_renumbered_folder_stays_in_view(dovecot):
    store = stores.ImapStore(dovecot)
    store.deliver("Work", mail("Report"))
    store.deliver("INBOX", mail("Lease"))
    with opened(store.config) as tools:
        tools.sync_mail()
        store.renumber("Work")
        tools.update_mail(ids=tools.only("lease")["id"], move_to="Work")
        assert tools.subjects("in:Work") == ["Lease", "Report"]


@pytest.mark.parametrize(
    "change", [{"action": "delete"}, {"action": "rename", "new_name": "Flat"}], ids=str
)
def test_undo_puts_a_folder_back_under_its_renamed_parent(maildir, tools, change):
    maildir.deliver("Work", mail("Report"))
    maildir.deliver("Work/Old", mail("Lease"))
    operation = tools.manage_folder(name="Work/Old", **change)["operation"]
    tools.manage_folder(action="rename", name="Work", new_name="Job")
    assert "skipped" not in tools.undo(operation=operation)
    assert maildir.contents() == [("Job", "Report", ""), ("Job/Old", "Lease", "")]
