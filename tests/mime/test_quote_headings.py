"""The line between what introduces a quote and a reply that looks like it."""

import pytest

from postroom.mime.quotes.thread import Telling

QUESTION = "Can we meet next week to go over the plan?"


def told(reply):
    telling = Telling("Plan")
    telling.remember(QUESTION)
    return telling.tell(reply, "Re: Plan")


def test_a_dated_reply_just_above_an_undated_attribution_stays():
    reply = "On 3 Dec 2026 at 10:00 works"
    assert told(f"{reply}\nOn Monday, Bob wrote:\n> {QUESTION}") == reply


def test_a_dated_reply_that_ends_in_a_colon_stays():
    reply = "Meeting 3 Dec 2026 10:00 confirmed:"
    assert told(f"{reply}\n> {QUESTION}") == reply


@pytest.mark.parametrize(
    "block",
    [
        "-----Original Message-----\nFrom: Bob\nSent: Monday\nTo: Ada\nSubject: Plan",
        "-----Original Message-----\nFrom: bob@example.org\nSubject: RE: Plan",
        "____________\nDe : Bob <bob@example.org>\nEnvoyé : lundi\nÀ : Ada\nObjet : Plan",
    ],
)
def test_a_header_block_without_a_full_date_goes(block):
    assert told(f"OK\n\n{block}\n\n{QUESTION}") == "OK"


def test_a_form_that_names_the_subject_stays():
    form = "Room: 4\nDay: Monday\nTopic: Plan"
    assert told(f"{form}\n\n> {QUESTION}") == form
