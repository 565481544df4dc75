import json
from datetime import UTC, datetime

import pytest

from tests.support.environment import SAMPLES, needs_samples
from tests.support.mail import mail
from tests.support.room import Refused, opened


def test_a_long_body_is_read_whole_in_pages(maildir, tools):
    body = "".join(f'line "{number}" é\n' for number in range(9000))
    maildir.deliver("INBOX", mail("Long", body))
    text, offset = "", 0
    while offset is not None:
        result = tools.read_mail(ids=tools.only("long")["id"], offset=offset)
        text += result["items"][0]["body"]
        offset = result["items"][0].get("next_offset")
        assert ("incomplete" in result) == (offset is not None)
    assert text.strip() == body.strip()


def test_twenty_heavy_messages_fit_or_are_named(maildir, tools):
    crowd = ", ".join(f"person{number}@example.com" for number in range(400))
    maildir.deliver("INBOX", *(mail("x " * 900, "text\n" * 9000, to=crowd) for _ in range(20)))
    ids = [hit["id"] for hit in tools.search_mail()["items"]]
    result = tools.read_mail(ids=ids)
    assert [item["id"] for item in result["items"]] + result["remaining"] == ids


def test_one_bad_id_does_not_stop_the_rest(maildir, tools):
    maildir.deliver("INBOX", mail("Lease"))
    result = tools.read_mail(ids=["000000000000", tools.only("lease")["id"]])
    assert [item["subject"] for item in result["items"]] == ["Lease"]
    assert result["failed"][0]["code"] == "not_found"


def test_formats(maildir, tools):
    maildir.deliver("INBOX", mail(html="<b>Bold</b><script>x()</script>", message_id="m@x.org"))

    def read(format):
        return tools.read_mail(ids="<m@x.org>", format=format)["items"][0]

    assert (read("markdown")["body"].strip(), read("text")["body"].strip()) == ("**Bold**", "Bold")
    assert "Bold" in read("html")["body"] and "script" not in read("html")["body"]
    assert "<script>" in read("raw")["body"]
    assert "Message-ID: <m@x.org>" in read("headers")["body"]
    assert [part["type"] for part in read("parts")["parts"]] == ["text/html"]


def test_encrypted_mail_is_listed_without_its_body(maildir, tools):
    armour = "-----BEGIN PGP MESSAGE-----\n\nhQEMAwciphertext\n-----END PGP MESSAGE-----\n"
    maildir.deliver("INBOX", mail("Secret", armour))
    [item] = tools.read_mail(ids=tools.only("secret")["id"])["items"]
    assert item["encrypted"] and item["warnings"] and "ciphertext" not in json.dumps(item)


def test_threads_survive_missing_and_looping_references(maildir, tools):
    maildir.deliver(
        "INBOX",
        mail("A", "a", message_id="a@x.org", references="<c@x.org> <a@x.org>"),
        mail("B", "b", message_id="b@x.org", references="<lost@x.org>"),
        mail("Unrelated"),
    )
    assert tools.read_thread(id="<a@x.org>")["total"] == 1
    maildir.deliver(
        "Trash", mail("C", "c", message_id="c@x.org", references="<lost@x.org> <a@x.org>")
    )
    items = tools.read_thread(id="<b@x.org>")["items"]
    assert [item["body"].strip() for item in items] == ["a", "b", "c"]
    assert items[2]["folders"] == ["Trash"]


def test_a_reply_without_references_joins_by_subject_and_people(maildir, tools):
    maildir.deliver(
        "INBOX",
        mail("Lunch", "first", message_id="a@x.org"),
        mail("Re: Lunch", "stranger", sender="bo@example.net"),
        mail("AW: Lunch", "second", sender="ada@example.org", to="grace@example.com"),
    )
    items = tools.read_thread(id="<a@x.org>")["items"]
    assert [item["body"].strip() for item in items] == ["first", "second"]


def test_a_long_thread_is_paged_and_says_each_thing_once(maildir, tools):
    def body(number):
        return f"Point number {number} is this one. " + "More words. " * 40

    for number in range(130):
        quote = f"\n\n> {body(number - 1)}" if number else ""
        maildir.deliver("INBOX", mail("T", body(number) + quote, references="<t@x.org>"))
    items = tools.walk("read_thread", id=tools.search_mail()["items"][0]["id"])
    assert [item["body"].strip() for item in items] == [body(n).strip() for n in range(130)]


@pytest.mark.parametrize("year", [1901, 1969, 9999])
def test_odd_dates_break_nothing(maildir, tools, year):
    maildir.deliver("INBOX", mail("Odd", date=datetime(year, 12, 31, 23, tzinfo=UTC)))
    assert tools.read_thread(id=tools.only("odd")["id"])["total"] == 1
    assert tools.count_mail(by="month")["total"] == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [
        ("search_mail", {"qeury": "x"}, "invalid_argument.*'query'"),
        ("search_mail", {"limit": 201}, "invalid_argument.*200"),
        ("search_mail", {"limit": True}, "invalid_argument"),
        ("search_mail", {"sort": "best"}, "invalid_argument.*relevance"),
        ("search_mail", {"query": "form:ada"}, "invalid_argument.*from"),
        ("search_mail", {"query": "x" * 50_000}, "limit_exceeded"),
        ("search_mail", {"account": "wor"}, "not_found.*work"),
        ("read_mail", {}, "invalid_argument.*ids"),
        ("read_mail", {"ids": list("abcdefghijklmnopqrstu")}, "limit_exceeded"),
        ("read_mail", {"ids": "\ud800"}, "not_found"),
        ("reed_mail", {}, "invalid_argument.*read_mail"),
        ("manual", {"topic": "qury"}, "not_found.*query"),
    ],
)
def test_bad_arguments_are_named(tools, tool, arguments, error):
    with pytest.raises(Refused, match=error) as refusal:
        tools.call(tool, **arguments)
    assert refusal.value.hint


def test_blank_arguments_are_omitted_ones(tools):
    result = tools.search_mail(query=None, account="", cursor=" ", sort="", limit="5")
    assert result == {"total": 0, "items": []}
    assert tools.search_mail(account="ADA@example.org")["total"] == 0


@needs_samples
def test_every_message_of_the_sample_mboxes_is_listed():
    for name, expected in json.loads((SAMPLES / "mbox" / "expected.json").read_text()).items():
        with opened(mail=[SAMPLES / "mbox" / name]) as tools:
            assert tools.count_mail(query="in:anywhere")["total"] == expected["count"], name


@pytest.mark.parametrize("ids", ["[]", [], [""], " "])
def test_no_ids_in_any_spelling_is_an_invalid_argument(tools, ids):
    with pytest.raises(Refused, match="invalid_argument: ids is required"):
        tools.read_mail(ids=ids)
