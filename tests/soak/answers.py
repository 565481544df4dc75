"""Whether a search or a count was right, given that the mail changed while it ran.

A check of the server serves reads for a second after it ends. So an answer without `incomplete`
may show each mail in any state that it had from the start of such a check to the end of the call.
It must have the mail that fitted the query in all of those states, and may have only mail that
fitted in one.
"""

import math
from typing import NamedTuple

FRESHNESS = 1.5  # that second, and a margin


class Question(NamedTuple):
    whose: str = ""  # "ours" or "theirs"
    folder: str = ""
    answered: bool = False

    @property
    def query(self):
        who = f"subject:{self.whose}" if self.whose else "from:grace"
        return f"{who} in:{self.folder or 'anywhere'}" + " is:answered" * self.answered


class Answer(NamedTuple):
    question: Question
    began: float
    ended: float
    check_seconds: float
    total: int
    hits: list  # (subject, folders); none for a count
    is_whole_list: bool
    incomplete: str
    is_after_sleep: bool


class Briefing(NamedTuple):
    began: float
    ended: float
    needs_reply: list  # subjects
    incomplete: str


class Change(NamedTuple):
    """The state that a mail took at some moment between `began` and `ended`."""

    began: float
    ended: float
    folder: str | None  # None if it is not known
    answered: bool = False
    exists: bool = True


_NOT_YET = Change(-math.inf, -math.inf, "", exists=False)


def states_between(changes, start, end):
    """All that a mail with these changes, oldest first, may have been in."""
    states = []
    for change in reversed([_NOT_YET, *changes]):
        if change.began <= end:
            states.append(change)
        if change.ended < start:
            break
    return states


def _fits(question, state):
    """None if that is not known."""
    if not state.exists or (question.answered and not state.answered):
        return False
    if question.folder and state.folder is None:
        return None
    return question.folder in ("", state.folder)


def faults_in(answer, history):
    """`history` has each mail's changes, by subject."""
    question, must, may = answer.question, set(), {}
    since = answer.began - FRESHNESS - answer.check_seconds
    for subject, changes in history.items():
        if subject.startswith(question.whose):
            states = states_between(changes, since, answer.ended)
            fits = {_fits(question, state) for state in states}
            if fits == {True}:
                must.add(subject)
            if fits != {False}:
                may[subject] = {state.folder for state in states}
    if not len(must) <= answer.total <= len(may):
        yield f"a total of {answer.total}, not {len(must)} to {len(may)}"
    listed = [subject for subject, _ in answer.hits]
    if len(set(listed)) < len(listed):
        yield f"a mail twice, among {listed}"
    for subject, folders in answer.hits:
        if subject not in may:
            yield f"{subject}, which did not fit: {_last(history.get(subject, []), answer)}"
        elif None not in may[subject] and not may[subject].issuperset(folders):
            yield f"{subject} in {folders}: {_last(history[subject], answer)}"
    if answer.is_whole_list:
        for subject in must.difference(listed):
            yield f"no {subject}: {_last(history[subject], answer)}"


def _last(changes, answer):
    return [change for change in changes if change.began <= answer.ended][-2:]
