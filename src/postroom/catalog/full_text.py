"""The tokens of the full-text index, and text terms as FTS5 expressions over them."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from postroom.formats.mime.domains import ascii_domain, unicode_domain
from postroom.model.patterns import lazy_compile
from postroom.model.query import And, Field, Not, Or, Query, Text
from postroom.query.punctuation import Spelling, punctuated_forms, spellings
from postroom.query.words import indexable, phrase

# A private-use character: no word of a mail or a query can start with it.
_MARK = "\ue000"
# By the values of `Field`, whose module is too slow to import in every parsing process.
_PREFIXES = {
    "from": _MARK + "f",
    "to": _MARK + "t",
    "cc": _MARK + "c",
    "bcc": _MARK + "b",
    "list": _MARK + "l",
    "author": _MARK + "a",
    "type": _MARK + "y",
}
_FORM = _MARK + "j"
_GMAIL = ("gmail.com", "googlemail.com")
# The tokenizer splits at ASCII punctuation, and at nothing above it.
_UNSPLIT = bytes(code if chr(code).isalnum() else code | 0x80 for code in range(0x100))
_COLUMNS = {
    Field.SUBJECT: "subject",
    Field.BODY: "{body quoted}",
    Field.WROTE: "body",
    Field.FROM: "{sender author}",
    Field.TO: '"to"',
    Field.CC: "cc",
    Field.BCC: "bcc",
    Field.LIST: "list",
    Field.FILENAME: "filename",
}
_ADDRESS_FIELDS = (Field.FROM, Field.TO, Field.CC, Field.BCC, Field.LIST)
_BRACKETED = lazy_compile(r"<([^<>\s]+)>\s*$")
# With another ending, "ada.lovelace" and "lists.example" are words in a row.
_DOMAIN = lazy_compile(r"[\w.-]+\.([a-z]{2}|com|org|net|edu|gov|info|biz|dev|app|test|invalid)")
_TWO_NAMES = lazy_compile(r"\w[\w'’-]*,? \w[\w'’-]*")
_NOTHING = '"\ue000"'
_WIDEST_OR = 16
# Given `*text` and a function that makes an FTS5 phrase of a word, the phrases that it stands for.
Expander = Callable[[Text, Callable[[str], str]], list[str]]
# A token that no query can name, so that no phrase runs from one passage into the next.
BREAK = f" {_MARK}s "


def passages(texts: Iterable[str]) -> str:
    """The value of a column that holds these texts: their words, and then their other forms."""
    folded = BREAK.join([indexable(text) for text in texts if text and not text.isspace()])
    forms = folded and punctuated_forms(folded)
    return f"{folded} {_form_tokens(forms)}" if forms else folded


def _form_tokens(forms: Sequence[str]) -> str:
    return (_FORM + f" {_FORM}".join(forms)).replace("+", "\xab").replace("#", "\xa3")


def form_token(word: str) -> str:
    """The token under which "Wi-Fi" is also found as this word, "wifi"."""
    return _form_tokens([word])


def key(field: str, value: str) -> str:
    return _PREFIXES[field] + _token(value)


def _token(value: str) -> str:
    if value.isascii():  # bytes translate several times faster
        return value.lower().encode().translate(_UNSPLIT).decode("latin-1")
    return unicodedata.normalize("NFC", value).lower().translate(_UNSPLIT)


def address_keys(field: str, address: str) -> str:
    """For `a@x.example.org`: itself, `a@`, `@x.example.org` and `@example.org`."""
    local, at, domain = address.rpartition("@")
    domain_token, domain_keys = _domain(field, domain)
    if not at:
        return domain_keys
    local_key = _PREFIXES[field] + _token(local + at)
    keys = f"{local_key}{domain_token} {local_key} {domain_keys}"
    if "+" in local or domain.lower() in _GMAIL:
        plain = plain_mailbox(address.lower())
        keys += "" if plain == address.lower() else " " + key(field, any_spelling(plain))
    return keys


def any_key(fields: Sequence[str], addresses: Iterable[str]) -> str:
    """An FTS5 query for mail that has one of these addresses in one of these fields."""
    tokens = (key(field, each.replace("\0", "")) for each in addresses for field in fields)
    return " OR ".join(f'"{token}"' for token in tokens)


def plain_mailbox(address: str) -> str:
    """Drop a lower-case address's +tag (RFC 5233), and the dots that Gmail ignores."""
    local, _, domain = address.rpartition("@")
    local = local.partition("+")[0] or local
    return f"{local.replace('.', '')}@{_GMAIL[0]}" if domain in _GMAIL else f"{local}@{domain}"


def any_spelling(plain: str) -> str:
    """`a+@example.org`, the key of all other addresses that reach `a@example.org`."""
    return "+@".join(plain.rsplit("@", 1))


@lru_cache(maxsize=8192)
def _domain(field: str, domain: str) -> tuple[str, str]:
    """The domain as part of a token, and the keys of it and its parents."""
    labels = domain.split(".")[-8:]
    parents = [".".join(labels[start:]) for start in range(max(1, len(labels) - 1))]
    return _token(domain), " ".join([key(field, "@" + parent) for parent in parents])


def name_keys(field: str, name: str) -> str:
    """For a name such as "Booking.com Support": `booking.com`, which no address has as a key."""
    dotted = (word.strip(".,:;!()[]'\"") for word in name.split() if "@" not in word)
    return " ".join([key(field, word) for word in dotted if "." in word])


def type_names(content_type: str, file_name: str) -> set[str]:
    """What `type:` may call an attachment: `image/png`, `image`, `png`, its extension."""
    _, dot, extension = file_name.rpartition(".")
    names = {content_type, *content_type.split("/"), extension if dot else ""}
    return {name.lower() for name in names if name}


def expression(query: Query, expand: Expander | None = None) -> str | None:
    """Return the FTS5 expression. None if the query is more than text, or only negates.

    Without `expand` (see vocabulary.py), `*text` finds no more than `text` does.
    """
    if isinstance(query, Text):
        return _term(query, expand)
    if isinstance(query, Or) and query.terms:
        return _joined("OR", [expression(term, expand) for term in query.terms])
    if isinstance(query, And):
        plain = [expression(t, expand) for t in query.terms if not isinstance(t, Not)]
        negated = [expression(t.term, expand) for t in query.terms if isinstance(t, Not)]
        wanted = _joined("AND", plain)
        return _joined("NOT", [wanted, _joined("OR", negated)]) if negated else wanted
    return None


def form_expression(form: str) -> str:
    """The expression for a word where mail writes it in parts, as "wifi" in "Wi-Fi"."""
    return _spelled(Spelling([], False, (form,)))


def token_expression(field: Field, token: str) -> str:
    """The expression for one token of the index, without the other ways to write it."""
    quoted = '"' + token.replace('"', '""') + '"'
    return f"{_COLUMNS[field]}:{quoted}" if field in _COLUMNS else quoted


def _joined(operator: str, parts: list[str | None]) -> str | None:
    if not parts or None in parts:
        return None
    return parts[0] if len(parts) == 1 else "(" + f" {operator} ".join(map(str, parts)) + ")"


def type_name(text: str) -> str:
    return text.strip().lower().removesuffix("/*").strip("./")


def _term(term: Text, expand: Expander | None) -> str:
    if term.field == Field.TYPE:
        return f'"{key(term.field, type_name(term.text))}"' + "*" * term.prefix
    is_address = term.field in _ADDRESS_FIELDS and not term.prefix
    # `*example.com` is a domain, but `*lace@example.com` is the end of an address.
    if is_address and not (term.suffix and "@" in term.text):
        fields = (
            ["from", "author"] if term.field == Field.FROM and not term.as_sent else [term.field]
        )
        if keys := _address_values(term.text):
            return f"({any_key(fields, keys)})"
    found = spellings(term)
    if not found:
        return _NOTHING
    column = "sender" if term.as_sent and term.field == Field.FROM else _COLUMNS.get(term.field)
    within = f"{column}:" if column else ""
    if is_address and not found[0].prefix and _TWO_NAMES.fullmatch(term.text):
        # Company directories write "Lovelace, Ada".
        found.append(Spelling(*phrase(" ".join(reversed(term.text.split())), False)))
    options = [within + _spelled(each) for each in found]
    if term.suffix and expand and not found[0].forms:
        tokens, prefix, *_ = found[0]
        options += expand(term, lambda w: within + _spelled(Spelling([w, *tokens[1:]], prefix)))
    return _any_of([*dict.fromkeys(options)])


def _spelled(spelling: Spelling) -> str:
    tokens, prefix, forms, unless = spelling
    parts = [f'"{_form_tokens([form])}"' for form in forms]
    parts += [f'"{" ".join(tokens)}"'] if tokens else []
    parts[-1] += "*" * prefix
    wanted = parts[0] if len(parts) == 1 else f"({' AND '.join(parts)})"
    return f'({wanted} NOT "{form_token(unless)}")' if unless else wanted


def _any_of(options: list[str]) -> str:
    """FTS5 visits every branch of an OR for each hit. A NOT keeps it from flattening a tree."""
    while len(options) > _WIDEST_OR:
        groups = (options[at : at + _WIDEST_OR] for at in range(0, len(options), _WIDEST_OR))
        options = [f"(({' OR '.join(group)}) NOT {_NOTHING})" for group in groups]
    return options[0] if len(options) == 1 else f"({' OR '.join(options)})"


def _address_values(text: str) -> list[str]:
    """The keys that `text` means, if it is an address or a domain and not just words."""
    bracketed = _BRACKETED.search(text)
    text = (bracketed[1] if bracketed else text).strip().lower().removeprefix("*")
    if " " in text:
        return []
    if "@" in text:
        local, _, domain = text.rpartition("@")
        if domain and "." not in domain:
            return []
        # Mail may write an international domain either way, and ours leaves in punycode.
        other = unicode_domain(domain) if domain.isascii() else ascii_domain(domain)
        return [*dict.fromkeys((text, f"{local}@{other}"))]
    return ["@" + text, text + "@", text] if _DOMAIN.fullmatch(text) else []
