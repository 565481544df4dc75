import random
import re
import textwrap

import pytest

from postroom.mime.quotes import drop_repeated_quotes
from tests.support.environment import SAMPLES, needs_samples

FIRST = (
    "Hi Bo,\n\nCan you bring the projector to the hall on Friday?\n"
    "And do we still need forty chairs for the evening?\n\nThanks,\nAnn"
)
WROTE = "On Mon, 3 Mar 2025 at 10:02, Ann Lee <ann@example.org> wrote:"


def quote(text, width=None):
    lines = textwrap.wrap(text, width) if width else text.split("\n")
    return "\n".join("> " + line for line in lines)


def last(*bodies):
    return drop_repeated_quotes(bodies)[-1]


@pytest.mark.parametrize(
    "attribution",
    [
        WROTE,
        "On Mon, 3 Mar 2025 at 10:02, Ann Lee <\nann@example.org> wrote:",
        "On Mon, 3 Mar 2025 at 10:02, Ann Lee <ann@example.org>\nwrote:",
        "On Wed, Dec 9, Ann Lee\n<ann@example.org>\nwrote:",
        "Am 03.03.25 um 10:02 schrieb Ann Lee:",
        "Le lun. 3 mars 2025 à 10:02, Ann Lee <ann@example.org> a\nécrit :",
        "2025年3月3日(月) 10:02 Ann Lee <ann@example.org>:",
        "пн, 3 мар. 2025 г. в 10:02, Ann Lee <ann@example.org>:",
        "Ann Lee <ann@example.org> writes:",
        "-----Original Message-----",
        "> " + WROTE + "\n>",
    ],
)
@pytest.mark.parametrize("width", [None, 12, 40])
def test_history_goes_with_its_attribution(attribution, width):
    assert last(FIRST, f"Will do.\n\n{attribution}\n{quote(FIRST, width)}\n") == "Will do."


@pytest.mark.parametrize(
    "new",
    [
        "Here is what Ann wrote:",
        "See you on 7 March 2025 at 18:00.",
        "Budget for 2025 is fine",
        "Fine by me! " + WROTE,
        "My answers for 2025:",
        "See you 7 March 2025 at 18:00",
        "On 5 May 2025 works for me",
        "Here are my comments on your mail of 3 March 2025 10:02:",
    ],
)
def test_new_text_above_a_quote_is_no_attribution(new):
    assert last(FIRST, f"{new}\n{quote(FIRST)}") == new
    assert last(FIRST, f"{new}\nAnn Lee wrote:\n{quote(FIRST)}") == new


def test_nested_history_goes_and_the_signature_stays():
    second = f"Yes\n\n{WROTE}\n{quote(FIRST)}"
    third = f"Good.\n\n{WROTE}\n{quote(second)}\n\n-- \nAnn"
    assert drop_repeated_quotes([FIRST, second, third]) == [FIRST, "Yes", "Good.\n\n-- \nAnn"]


def test_a_whole_message_above_the_reply_goes():
    assert last(FIRST, f"{WROTE}\n{quote(FIRST)}\n\nWill do.") == "Will do."


def test_inline_answers_keep_their_questions():
    reply = (
        f"{WROTE}\n> Can you bring the projector to the hall on Friday?\n\nYes.\n\n"
        "> And do we still need forty chairs for the evening?\n\nThirty."
    )
    assert last(FIRST, reply + "\n\n> Thanks,\n> Ann") == reply


def test_a_quoted_line_wrapped_without_its_mark_goes_too():
    wrapped = quote(FIRST).replace("the evening?", "the evening\nor not?")
    assert last(FIRST.replace("evening?", "evening or not?"), "Yes.\n\n" + wrapped) == "Yes."
    assert "evening\nor not?" in last(FIRST, "Yes.\n\n" + wrapped)


def test_a_quote_of_missing_mail_stays():
    reply = f"Agreed.\n\n{WROTE}\n> The caterer has cancelled.\n>\n> Thanks,\n> Ann\n"
    assert last(FIRST, reply) == reply


@pytest.mark.parametrize("typed", ["Friday? NO", "Friday?\nThanks", "Friday? 👍", "Friday?\n:-("])
def test_words_typed_into_a_quote_stay(typed):
    edited = quote(FIRST.replace("Friday?", typed))
    assert quote(typed)[2:] in last(FIRST, f"See below.\n\n{WROTE}\n{edited}")


def test_markup_and_unspaced_scripts_still_match():
    markdown = "Read **the plan** at [our site](https://example.org/plan) before noon."
    plain = "Read *the plan* at our site\n<https://example.org/plan> before noon."
    assert last(markdown, "Done.\n" + quote(plain)) == "Done."
    chinese = "请在星期五之前把投影仪带到大厅来"
    assert last(chinese, "好\n" + quote(chinese, 7)) == "好"


def test_no_new_word_is_ever_lost():
    rng = random.Random(2)
    for _ in range(100):
        bodies = [FIRST]
        for number in range(5):
            pieces = re.split("(?<=[a-z]) ", quote(rng.choice(bodies), rng.choice([None, 30])))
            pieces.insert(rng.randrange(1, len(pieces)), f"typed{number}")
            bodies.append(f"reply{number}\n\n{WROTE}\n{' '.join(pieces)}")
        for number, body in enumerate(drop_repeated_quotes(bodies)[1:]):
            assert f"reply{number}" in body
            assert f"typed{number}" in body


@needs_samples
def test_real_replies_are_untouched_without_their_thread():
    for path in (SAMPLES / "replies").glob("*.txt"):
        body = path.read_text(encoding="utf-8")
        assert last(FIRST, body) == body, path.name
