"""`Frozen` stands in for a frozen dataclass, and `lazy_compile` for `re.compile`."""

import copy
import pickle
import re
from dataclasses import FrozenInstanceError, asdict, field, replace

import pytest

from postroom.model.frozen import Frozen
from postroom.model.patterns import lazy_compile


class Login(Frozen):
    user: str
    password: str = field(default="", repr=False)
    notes: list = field(default_factory=list, compare=False)


class Tunnelled(Login):
    port: int = 22


class Renamed(Login):
    pass


def test_fields_are_given_in_order_by_name_or_by_default():
    login = Tunnelled("ada", "secret", port=2222)

    assert asdict(login) == {"user": "ada", "password": "secret", "notes": [], "port": 2222}
    assert replace(login, user="bo") == Tunnelled("bo", "secret", [], 2222)
    assert login.notes is not Login("ada").notes


def test_equality_goes_by_the_class_and_the_compared_fields():
    assert {Login("ada"), Login("ada", notes=["old"])} == {Login("ada")}
    assert Login("ada") != Login("ada", "secret")
    assert Login("ada") != Renamed("ada")


def test_a_secret_is_not_printed():
    assert repr(Login("ada", "secret")) == "Login(user='ada', notes=[])"


@pytest.mark.parametrize(
    ("ordered", "named"),
    [((), {}), (("ada",), {"user": "bo"}), (("ada",), {"port": 1}), (("ada", "", [], 1), {})],
)
def test_a_missing_repeated_or_unknown_argument_is_refused(ordered, named):
    with pytest.raises(TypeError):
        Login(*ordered, **named)


def test_a_field_cannot_be_changed():
    login = Login("ada")

    with pytest.raises(FrozenInstanceError):
        login.user = "bo"
    with pytest.raises(FrozenInstanceError):
        del login.user


@pytest.mark.parametrize(
    "body",
    [
        {"__post_init__": lambda self: None},
        {"__annotations__": {"port": int}, "port": field(default=22, init=False)},
        {"__annotations__": {"port": int}, "port": field(default=22, kw_only=True)},
    ],
)
def test_what_only_a_dataclass_would_heed_is_refused(body):
    with pytest.raises(TypeError, match="needs to be a dataclass"):
        type("Checked", (Login,), body)


def test_a_pattern_can_be_copied_and_sent_to_another_process():
    for pattern in copy.copy(lazy_compile("a+")), pickle.loads(pickle.dumps(lazy_compile("a+"))):
        assert pattern.findall("baab") == ["aa"]


def test_a_pattern_is_compiled_only_when_it_is_used():
    faulty = lazy_compile("(")

    assert lazy_compile("re: ", re.IGNORECASE).sub("", "RE: Lease") == "Lease"
    with pytest.raises(re.error):
        faulty.match("")
