"""The mail that a rule would have matched."""

from postroom.app.account import Account
from postroom.app.comparisons import compared
from postroom.catalog.selection import Selection
from postroom.model.query import And, In, Not, Or
from postroom.model.rules import Rule
from postroom.tools.declaration import Call, Json
from postroom.tools.hits import show_sampled
from postroom.tools.results import UNTRUSTED
from postroom.tools.survey import Survey

_SAMPLE = 5
_RECEIVED = Not(Or((In("sent"), In("drafts"))))


def show_matches(call: Call, account: Account, rule: Rule) -> Json:
    if rule.condition is None:
        return {"problem": rule.problem}
    survey = Survey(call, account.name)
    with account.view() as view:
        [query], gaps = compared(account, view, [And((_RECEIVED, rule.condition))])
        selection = Selection(query, view.scope)
        total, seqs = view.count(selection), view.newest(selection, _SAMPLE)
        messages = view.summaries(seqs)
        survey.note_missing_mail(account, view, selection.folders)
        survey.note(account, gaps)
    return {
        "matches": {"total": total, "sample": [show_sampled(messages[seq]) for seq in seqs]},
        "incomplete": survey.incomplete,
        "notice": UNTRUSTED if seqs else None,
    }
