"""Each language's cues, which are data in `languages/`, and which languages a text is in.

A list of cues is a regular expression whose lines are alternatives. It is matched against one
folded sentence, so case and accents do not count, and in a language with spaces it matches whole
words. So that no text can make it slow, it has no open repeats. In their place:

    *       the rest of a word            …       up to 60 characters
    _       any one word                  <name>  a list from the file's `words`

A language may leave any list out. `Cue` says what each is for.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from enum import StrEnum, auto
from functools import cache, cached_property
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).with_name("languages")
_OTHER = "other"
_ACCENT = re.compile("[\u0300-\u036f]")
_PLAIN = str.maketrans({"’": "'", "‘": "'", "`": "'", "–": "-", "—": "-", "‑": "-"})
_NOTATION = re.compile(r"\\.|\(\?P<\w+>|\[(?:\\.|[^\]])+\]|\((?!\?)|[*_…äöü]")
_MEANINGS = {
    "(": "(?:",
    "*": r"\w{0,24}+",
    "_": r"[\w'-]{1,24}",
    "…": ".{0,60}?",
    **{umlaut: f"(?:{plain}e?)" for umlaut, plain in zip("äöü", "aou", strict=True)},
}
_LIST_NAME = re.compile(r"(?<!\?P)<(\w+)>")
_WORD = re.compile(r"[^\W\d_]+")
_KANA = re.compile("[\u3041-\u30fa]")
_HAN = re.compile("[\u4e00-\u9fff]")
_JAPANESE_ONLY = re.compile("[様込済訳枠駅円払図売続]|了解|承知")
# Latin letters that no language with a file has. Polish has "do" and "na", as Portuguese does.
_FOREIGN_LETTER = re.compile("[åæðøýþ\u0100-\u0151\u0154-\u024f]")
# Another language than a text's own knows less than this share of its words.
_LEAST_KNOWN = 0.3
_FEW_WORDS = 4


class Cue(StrEnum):
    GREETINGS = auto()
    TITLES = auto()  # before a name
    HONORIFICS = auto()  # after a name
    EVERYONE = auto()  # greeted in place of a name
    SIGN_OFFS = auto()  # a whole line
    DISCLAIMERS = auto()  # a footer, which runs to its paragraph's end
    CONJUNCTIONS = auto()
    CONTRASTS = auto()  # "but", after which a request may follow an offer
    YOU = auto()
    RETURNS = auto()  # in a request, "me" and the like: something is to come back to the sender
    EACH = auto()  # one person's answer does not do for the others
    REQUESTS = auto()
    HINTS = auto()  # requests only if the mail is to one person
    ANSWERS = auto()  # "your approval", which is a hint beside one of the next
    WISHES = auto()  # "still", "without"
    ADVANCE_THANKS = auto()  # shows that something was asked, in whatever words
    QUESTIONS = auto()  # without a question mark
    REMINDERS = auto()  # ask again, and do not say for what
    TIME_LIMITS = auto()  # a whole sentence that only says when: "By Friday, please."
    ASIDES = auto()  # words that only look like a request: "please note"
    OFFERS = auto()  # "if you have questions"
    CONTACTS = auto()  # the other half of an offer: "call me"
    PLEASANTRIES = auto()  # questions that want no answer
    PROMISES = auto()
    DOUBTS = auto()  # a sentence that has one is no promise
    DEFERRALS = auto()  # a reply that is not yet the answer
    DELIVERIES = auto()
    TAKEOVERS = auto()  # a colleague answers in another's place
    THANKS = auto()  # and acknowledgements
    RECEIPTS = auto()  # what was promised has come
    WITHDRAWALS = auto()
    DENIALS = auto()  # "not received", which is no delivery, thanks, receipt or withdrawal
    INFORMS = auto()  # the mail is only news or good wishes
    ABSENCES = auto()
    SALES = auto()  # each counts a little towards mail that nobody wrote for its reader
    APPROACHES = auto()  # "a quick call", which anybody may want, so that they count once
    ENQUIRIES = auto()  # a buyer uses a seller's words too
    NOTICES = auto()  # one is enough to show such mail


def fold(text: str) -> str:
    """Return the text in the form that cues are matched against."""
    if text.isascii():
        return text.lower().replace("`", "'")
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text.translate(_PLAIN)))
    return unicodedata.normalize("NFC", bare).casefold()


class Language:
    """One file of cues. A list is compiled when it is first used."""

    def __init__(self, code: str) -> None:
        self.code = "" if code == _OTHER else code
        self.data: dict[str, Any] = tomllib.loads((_FOLDER / f"{code}.toml").read_text("utf-8"))
        self.is_spaced: bool = self.data.get("spaced", True)
        self.common = frozenset(fold(self.data.get("common", "")).split())
        self.sure = frozenset(self.data.get("sure", "").split())
        self.abbreviations = frozenset(fold(self.data.get("abbreviations", "")).split())
        self.variants = {ord(pair[0]): pair[1] for pair in self.data.get("variants", "").split()}
        self._patterns: dict[Cue, re.Pattern[str]] = {}

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The common words, and the longer ones in its cues."""
        cues = fold(" ".join(self.data.get(cue, "") for cue in Cue))
        return self.common | {word for word in _WORD.findall(cues) if len(word) > 3}

    def pattern(self, cue: Cue) -> re.Pattern[str]:
        if cue not in self._patterns:
            self._patterns[cue] = self.compile(self.data.get(cue, ""))
        return self._patterns[cue]

    def compile(self, cues: str, lists: Mapping[str, str] | None = None) -> re.Pattern[str]:
        """`lists` has more lists that the cues may name."""
        named = {**self.data.get("words", {}), **(lists or {})}
        cues = _LIST_NAME.sub(lambda name: f"({_joined(named[name[1]])})", _joined(cues))
        source = _NOTATION.sub(lambda sign: _MEANINGS.get(sign[0], sign[0]), cues)
        # Folding would make "(?P" small.
        source = fold(source).replace("(?p", "(?P") or "(?!)"
        return re.compile(rf"(?<!\w)(?:{source})(?!\w)" if self.is_spaced else source)


def _joined(cues: str) -> str:
    return "|".join(cues.strip().splitlines())


@cache
def language(code: str) -> Language:
    return Language(code)


@cache
def codes() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


class Cues:
    """The cues of the languages that one text is in, the likeliest first."""

    def __init__(self, text: str, subject: str = "") -> None:
        """The subject helps to tell the language of a short text."""
        self.languages = _languages_of(text, subject)
        self._variants = {k: v for each in self.languages for k, v in each.variants.items()}

    @property
    def code(self) -> str:
        """The ISO 639 code of its language, or nothing if that has no file."""
        return self.languages[0].code

    def fold(self, text: str) -> str:
        return fold(text).translate(self._variants) if self._variants else fold(text)

    def find(self, cue: Cue, folded: str) -> re.Match[str] | None:
        return next(filter(None, (each.search(folded) for each in self._patterns(cue))), None)

    def find_all(self, cue: Cue, folded: str) -> list[re.Match[str]]:
        return [found for each in self._patterns(cue) for found in each.finditer(folded)]

    def is_all(self, cue: Cue, folded: str) -> bool:
        return any(each.fullmatch(folded) for each in self._patterns(cue))

    def without(self, cue: Cue, folded: str, mark: str = "¤") -> str:
        for each in self._patterns(cue):
            folded = each.sub(mark, folded)
        return folded

    def _patterns(self, cue: Cue) -> Iterable[re.Pattern[str]]:
        return (each.pattern(cue) for each in self.languages if cue in each.data)


def _languages_of(text: str, subject: str) -> list[Language]:
    found = _WORD.findall(text) or _WORD.findall(text := subject)
    kana, han = len(_KANA.findall(text)), len(_HAN.findall(text))
    words = [word for word in found if not (_KANA.search(word) or _HAN.search(word))]
    if not kana + han:
        return _by_words(words, _WORD.findall(subject) if len(words) < _FEW_WORDS else [])
    # A Chinese mail may hold a Japanese name.
    is_japanese = 10 * kana > han or (not kana and _JAPANESE_ONLY.search(text + subject))
    unspaced = [language("ja" if is_japanese else "zh")]
    if len(words) < _FEW_WORDS:
        return unspaced
    spaced = _by_words(words, [])
    return unspaced + spaced if kana + han > len(words) else spaced + unspaced


def _by_words(written: list[str], more: list[str]) -> list[Language]:
    """The languages that know most of the words. A second one must know words of its own."""
    spaced = [each for each in map(language, codes()) if each.common]
    words = set(fold(" ".join(written + more)).split())

    def score(each: Language, among: set[str]) -> int:
        return len(among & each.common) + len(among & each.vocabulary)

    scores = {each: score(each, words) for each in spaced}
    # Of equals, English is the likeliest.
    best = max(spaced, key=lambda each: (scores[each], each.code == "en"))
    # No language knows names, so only words in lower case tell whether it is this one at all.
    lower = [word for word in written if word == word.lower()]
    plain = fold(" ".join(lower)).split()
    known = sum(word in best.vocabulary for word in plain) / len(plain) if plain else 1
    if not scores[best]:
        return [language(_OTHER)]
    is_foreign = 8 * sum(bool(_FOREIGN_LETTER.search(word)) for word in lower) > len(lower)
    is_unknown = known < _LEAST_KNOWN and best.sure.isdisjoint([*plain, fold(written[0])])
    if (is_unknown or is_foreign) and len(plain) >= _FEW_WORDS:
        return [language(_OTHER), best]
    found = [best, *(each for each in spaced if scores[each] == scores[best])][:3]
    rest = words - best.vocabulary
    second = max(spaced, key=lambda each: score(each, rest))
    if score(second, rest) >= max(6, len(words) // 4):
        found.append(second)
    return [*dict.fromkeys(found), *([language(_OTHER)] if known < 2 * _LEAST_KNOWN else [])]
