"""Words and numbers however punctuated: wifi for Wi-Fi, 3418 for 3,418.00, c++ beside c.

The index holds a text's forms apart from its words, so they never come between the words of a
phrase. `punctuated_forms` lists them, and `spellings` says what a query's text is to match.
"""

import re
from functools import lru_cache
from itertools import filterfalse
from typing import NamedTuple

from postroom.model.patterns import lazy_compile
from postroom.model.query import And, Field, Not, Or, Query, Text
from postroom.query.words import indexable, is_unspaced, phrase, words

REFERENCE_DIGITS = 5  # so many digits are found beside letters, as in PO88120457
NATIONAL_DIGITS = 8  # the fewest that a phone number has after its country code

_MOST_PARTS = 3  # a longer chain of hyphens is an id or part of a link
_LONGEST_FORM = 40
_PHONE_DIGITS = range(7, 25)
_MOST_GROUPS = 10
_SHORTEST_IBAN = 15
_LONGEST_REFERENCE = 24
# In a phrase of so few words, a word this long may stand for one with a hyphen.
_SHORT_PHRASE, _SPLIT_LETTERS = 4, range(4, 15)

# Every text is searched, so it is first reduced to bytes in which a pattern can start with a
# literal: to small letters, hyphens and spaces, and to a shape with "a" and "0".
_CHARACTERS = [chr(code) if code < 0x80 else "a" for code in range(0x100)]
_WORDS = bytes(
    ord(c.lower() if c.isalnum() or c == "-" else " ") if code < 0x80 else code
    for code, c in enumerate(_CHARACTERS)
)
_SHAPE = bytes(ord("0" if c.isdigit() else "a" if c.isalpha() else c) for c in _CHARACTERS)
_HYPHENATED = lazy_compile(rb"-(?<=[^ -]-)[^ -][^ ]*+")
_PLUS = lazy_compile(rb"\+(?<=a\+)(?:\+(?![+a])|(?![+a0@=/%]))")
_SHARP = lazy_compile(rb"#(?<=a#)(?<![a0]a#)(?![#a0])")
_NUMBER = lazy_compile(
    rb"0(?:0*+(?>(?:[-.,'/ \n]|\) ?|[- ]?\(| [-/] )0++(?!:0))++|0{%d,}+)" % (REFERENCE_DIGITS - 1)
)
_LONG_RUN = lazy_compile(rb"0{%d,}" % REFERENCE_DIGITS)
_LETTER = b"a"
_DIGIT = ord("0")  # `in` takes a number faster than it does bytes
_IBAN = lazy_compile(rb"(?<![a0])aa00(?:[-. \n][a0]{4}(?![a0])){2,7}(?:[-. \n][a0]{1,3}(?![a0]))?")
_IBAN_START = lazy_compile(rb"0(?<=aa0)0[-. ][a0]{4}[-. ][a0]{4}")
_DIGITS = lazy_compile(r"\d+")
# India groups by two above the thousands.
_THOUSANDS = (
    r"(?<![\d.,'])([1-9]\d{0,2}(?:([,.' ])\d{3}(?:\2\d{3})*|(?:,\d\d)+,\d{3}))"
    r"(?!\d|(?!\s)\2\d)"
)
_AMOUNT = lazy_compile(_THOUSANDS)
_PRICE = lazy_compile(_THOUSANDS + r"[.,]\d\d?")
# Joining these would make 1.11.2026 the same as 11.1.2026, or 12345.67 as 1234567.
_NO_PHONE = lazy_compile(
    r"(?<![\d./-])(?:"
    r"(?:0|[1-9]\d?)\.\d+|\d+\.\d\d?"  # a decimal fraction
    r"|[0-3]?\d([-./])[0-3]?\d\1(?:19|20)\d\d|(?:19|20)\d\d([-./])[01]?\d\2[0-3]?\d"  # a date
    r"|(?:19|20)\d\d[-/](?:19|20)\d\d"  # a span of years
    r"|\d+\.\d(?:\.\d+){1,2}|\d+\.\d+\.\d(?:\.\d+)?|(?:\d+\.){3}\d"  # a version
    r"|(?=[\d.]{0,12}\d{3})[1-9]\d{0,2}(?:\.[1-9]\d{0,2}){3}"  # an IP address
    r")(?![-./]?\d)"
)
# No country code starts another (ITU-T E.164), so its first digits tell its length.
_INTERNATIONAL = lazy_compile(
    r"(?:00)?((?>[17](?=\d{10}$)|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]"
    rf"|[2-689]\d\d))0?+(\d{{{NATIONAL_DIGITS},12}})"
)
_TYPED_PHONE = lazy_compile(r"\(?(?:\+[ (]?|(?=00))([0-9][-0-9./ ()]*)")
_TRUNK_PREFIXES = {"1": "1", "7": "8", "36": "06"}  # elsewhere it is 0, if there is one
# The countries that have none, or where people often leave it out.
_WITHOUT_TRUNK_PREFIX = frozenset(
    """
    1 7 30 34 39 45 47 48 51 52 54 55 56 57 65 86 91 216 221 226 227 228 237 351 352 356 357 371
    372 420 502 503 504 505 506 507 591 852 853 965 968 973 974 998
    """.split()  # noqa: SIM905
)
_GROUP = r"[+(]*[A-Za-z]{0,4}\d[\dA-Za-z().,/-]*|[A-Z]{2,4}"
_ONLY_NUMBER = r"\W*\d+(?:[-./ ()]{1,3}\d+)+\W*"
_COMPOUND = r"(?<![\w-])[^\W_]+(?:-[^\W_]+){1,2}(?![\w-])"


def punctuated_forms(folded: str) -> list[str]:
    """The forms of a text that has been through `indexable`."""
    data = folded.encode(errors="replace")
    shape = data.translate(_SHAPE)
    found = _compounds(data) if "-" in folded else []
    if _DIGIT in shape:
        found += _numbers(data, shape)
    if "+" in folded or "#" in folded:
        found += _signed(data, shape)
    return [*dict.fromkeys(found)]


def _compounds(data: bytes) -> list[str]:
    plain = data.translate(_WORDS)
    found: list[str] = []
    for match in _HYPHENATED.finditer(plain):
        start, end = match.span()
        if len(chain := plain[plain.rfind(b" ", 0, start) + 1 : end]) <= _LONGEST_FORM:
            found += _without_hyphens(chain)
    return found


def _numbers(data: bytes, shape: bytes) -> list[str]:
    found: list[str] = []
    for match in _NUMBER.finditer(shape):
        start, end = match.span()
        number = data[start:end]
        if len(number) < REFERENCE_DIGITS:
            continue
        if not number.isdigit():
            found += (_joined if len(number) < 64 else _joined.__wrapped__)(number)
        if shape.endswith((b"+", b"+ ", b"+("), 0, start) or number.startswith(b"00"):
            for phone in _phones(number):
                found += [phone.abroad, phone.in_any_country, *phone.at_home]
        if _LETTER in (shape[start - 1 : start], shape[end : end + 1]):
            runs = (run.span() for run in _LONG_RUN.finditer(shape, start, end))
            found += [data[a:b].decode() for a, b in runs if _is_in_reference(shape, a, b)]
    for match in _IBAN_START.finditer(shape):
        if iban := _IBAN.match(shape, match.start() - 2):
            plain = data[iban.start() : iban.end()].translate(_WORDS)
            groups = plain.decode().replace("-", " ").split()
            # The last groups may be short words that follow it.
            starts = ("".join(groups[:count]) for count in range(4, len(groups) + 1))
            found += [each for each in starts if len(each) >= _SHORTEST_IBAN]
    return found


@lru_cache(maxsize=8192)
def _without_hyphens(chain: bytes) -> list[str]:
    found = []
    for compound in chain.decode().split("--"):
        parts = compound.strip("-").split("-")
        if 1 < len(parts) <= _MOST_PARTS:
            found += ["".join(parts), parts[0] + parts[1], parts[-2] + parts[-1]]
    return [*filterfalse(str.isdigit, dict.fromkeys(found))]


def _signed(data: bytes, shape: bytes) -> list[str]:
    """Words such as c++, c# and disney+."""
    found = []
    for sign, pattern in ((b"+", _PLUS), (b"#", _SHARP)):
        for match in pattern.finditer(shape) if sign in shape else ():
            before = data[max(0, match.start() - _LONGEST_FORM) : match.start()].translate(_WORDS)
            word = before.replace(b"-", b" ").rpartition(b" ")[2]
            found.append((word + match[0]).decode(errors="ignore"))
    return found


def _is_in_reference(shape: bytes, start: int, end: int) -> bool:
    """Whether these digits are part of a short word, as in PO88120457."""
    before = shape[max(0, start - _LONGEST_REFERENCE) : start]
    after = shape[end : end + _LONGEST_REFERENCE]
    rest = len(before) - len(before.rstrip(b"a0")) + len(after) - len(after.lstrip(b"a0"))
    return 0 < rest <= _LONGEST_REFERENCE - (end - start)


@lru_cache(maxsize=8192)
def _joined(number: bytes) -> list[str]:
    """The amounts and the phone numbers that these groups of digits may be."""
    text = number.decode()
    found = ["".join(_DIGITS.findall(amount)) for amount, _ in _AMOUNT.findall(text)]
    if len(text) <= _PHONE_DIGITS.start or (found and _PRICE.fullmatch(text)):
        return found
    for run in _NO_PHONE.sub(",", text).split(","):
        for each in {run, run.replace("(0)", " "), *run.split("\n"), *run.split()}:
            groups = _DIGITS.findall(each) if len(each) > _PHONE_DIGITS.start else []
            is_column = each.strip().replace("\n", "").isdigit() and each[0] != "0"
            if 1 < len(groups) <= _MOST_GROUPS and not is_column:
                # It may be typed without its country or area, and another number may follow.
                ranges = [groups, groups[1:], groups[2:], groups[:-1] if " " in each else []]
                joined = ("".join(some) for some in ranges if len(some) > 1)
                found += [digits for digits in joined if len(digits) in _PHONE_DIGITS]
    return sorted(set(found))


class _Phone(NamedTuple):
    """A phone number that is written with its country code."""

    digits: str  # all that were written
    country: str
    national: str  # without a trunk prefix

    @property
    def abroad(self) -> str:
        return f"+{self.country}{self.national}"

    @property
    def in_any_country(self) -> str:
        """A form that tells that the text gives these national digits some country code."""
        return f"#{self.national}"

    @property
    def at_home(self) -> list[str]:
        forms = [_TRUNK_PREFIXES.get(self.country, "0") + self.national]
        # After 00 it may be a padded order number, whose last digits are some other number.
        if self.country in _WITHOUT_TRUNK_PREFIX and not self.digits.startswith("00"):
            forms.append(self.national)
        return forms


def _phones(number: bytes) -> list[_Phone]:
    """The phone numbers that these groups, which follow a + or start with 00, may begin with."""
    number = number.partition(b",")[0]
    first = _DIGITS.findall(number.decode())[0]
    wholes = (each for each in (first, *_joined.__wrapped__(number)) if each.startswith(first))
    return [
        _Phone(match[0], match[1], match[2])
        for match in filter(None, map(_INTERNATIONAL.fullmatch, wholes))
        # No group ends inside the country code, as the first one of +4.512.345.678 does.
        if not match.start(1) < len(first) < match.end(1)
    ]


class Spelling(NamedTuple):
    """One way to match a text: these words in a row, in a text that has all these forms."""

    tokens: list[str]
    prefix: bool  # the last word may go on; without words, the form may
    forms: tuple[str, ...] = ()
    unless: str = ""  # a form that the text must not have


def spellings(term: Text) -> list[Spelling]:
    """The ways to match a term, the one as typed first. There are none if it has no words."""
    tokens, prefix = phrase(term.text, term.prefix)
    if not tokens:
        return []
    text = indexable(term.text).lower()
    is_person = term.field in (Field.FROM, Field.TO, Field.CC, Field.BCC)
    data = text.encode(errors="replace")
    if (
        not is_person
        and ("+" in text or "#" in text)
        and (signed := _signed(data, data.translate(_SHAPE)))
    ):
        is_alone = len(tokens) == 1
        return [Spelling([] if is_alone else tokens, prefix and not is_alone, tuple(signed))]
    found = [Spelling(tokens, prefix)]
    if len(tokens) > 1 and "@" not in text:
        closed = _closed_up(text)
        if closed != text and not is_unspaced(tokens[-1][0]):
            found.append(Spelling(words(closed), prefix))
        if len(tokens) <= _SHORT_PHRASE and not is_person:
            found += _opened_up(tokens, prefix)
    for word, *rest in [each.tokens for each in found[:2]]:
        if not rest and len(word) > 2 and not is_unspaced(word[0]):
            found.append(Spelling([], prefix, (word,)))
            if reference := re.fullmatch(r"([a-z]+)(\d{5,})", word):
                found.append(Spelling([*reference.groups()], prefix))
    return found if prefix else found + _as_dialled(text, "".join(tokens))


def _as_dialled(text: str, digits: str) -> list[Spelling]:
    """The other ways to write an international phone number. Another country's is none of them."""
    typed = _TYPED_PHONE.match(text)
    found = []
    for phone in _phones(typed[1].encode()) if typed else ():
        if phone.digits == digits:
            found.append(Spelling([], False, (phone.abroad,)))
            for form in phone.at_home:
                found.append(Spelling([form], False, (), phone.in_any_country))
                found.append(Spelling([], False, (form,), phone.in_any_country))
    return found


def _closed_up(text: str) -> str:
    """The text with its compounds and its grouped numbers written as one word each."""
    whole = "".join(words(text))
    if not (_PRICE.fullmatch(text.strip("$ ")) or _NO_PHONE.search(text)):
        is_phone = re.fullmatch(_ONLY_NUMBER, text) and len(whole) in _PHONE_DIGITS
        if is_phone or _IBAN.fullmatch(text.strip().encode(errors="replace").translate(_SHAPE)):
            return whole
    text = _AMOUNT.sub(lambda amount: re.sub(r"\D", "", amount[1]), text)
    return re.sub(
        _COMPOUND, lambda m: m[0].replace("-", "") if m[0].strip("0123456789-") else m[0], text
    )


def _opened_up(tokens: list[str], prefix: bool) -> list[Spelling]:
    """The phrase with one of its words in parts, where the text has that word as a form."""
    found = []
    for at, word in enumerate(tokens):
        if len(word) not in _SPLIT_LETTERS:
            continue
        if word.isdigit():
            splits = [f"{int(word):,}".split(",")] if word.isascii() and word[0] != "0" else []
        else:
            splits = [[word[:cut], word[cut:]] for cut in range(1, len(word))]
        found += [Spelling([*tokens[:at], *s, *tokens[at + 1 :]], prefix, (word,)) for s in splits]
    return found


def occurs_in(term: Text, text: str) -> bool:
    """Whether the index would find the term in this text."""
    folded = indexable(text)
    row, forms = f" {' '.join(words(folded))} ", punctuated_forms(folded)

    def fits(spelling: Spelling, start: str) -> bool:
        tokens, prefix, needed, unless = spelling
        if unless in forms:
            return False
        if not tokens and prefix:
            return any(form.startswith(needed) for form in forms)
        wanted = start + " ".join(tokens) + ("" if prefix else " ")
        return (not tokens or wanted in row) and all(form in forms for form in needed)

    return any(
        fits(each, "" if term.suffix and not number else " ")
        for number, each in enumerate(spellings(term))
    )


def with_whole_numbers(query: Query) -> Query:
    """Let `202 555 0177`, which is three terms, also match that number written as one."""
    if isinstance(query, Not):
        return Not(with_whole_numbers(query.term))
    if not isinstance(query, And | Or):
        return query
    parts: list[Query] = []
    groups: list[Text] = []
    for part in (*query.terms, None):
        if isinstance(query, And) and isinstance(part, Text) and _is_group(part):
            if groups and groups[0].field != part.field:
                parts += _as_number(groups)
                groups = []
            groups.append(part)
        else:
            parts += _as_number(groups) + ([] if part is None else [with_whole_numbers(part)])
            groups = []
    return type(query)(tuple(parts))


def _is_group(term: Text) -> bool:
    is_text = term.field in (Field.ANY, Field.SUBJECT, Field.BODY, Field.WROTE)
    is_whole = not (term.prefix or term.suffix)
    return is_text and is_whole and bool(re.fullmatch(_GROUP, term.text))


def _as_number(groups: list[Text]) -> list[Query]:
    text = " ".join(group.text for group in groups)
    is_reference = re.fullmatch(r"[A-Z]+ \d{5,}", text)
    whole = words(text.replace(" ", "") if is_reference else _closed_up(text.lower()))
    is_one = len(whole) == 1 or _PRICE.fullmatch(text)
    if len(groups) > 1 and is_one:
        sign = "+" if text.lstrip("(").startswith("+") else ""
        return [Or((And(tuple(groups)), Text(groups[0].field, sign + ".".join(whole))))]
    if len(groups) > 2 and groups[0].text.isalpha():  # a label, as in IBAN DE89 3704 …
        return [groups[0], *_as_number(groups[1:])]
    return [*groups]
