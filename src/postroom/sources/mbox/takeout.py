"""Google Takeout's X-Gmail-Labels, which it writes in the account's language."""

import re
from functools import lru_cache

from postroom.model.mailbox import Flag, Role
from postroom.sources.roles import role_named

_LABEL = re.compile(r'\s*(?:"((?:[^"\\]|\\.|"")*)"\s*(?=,|$)|([^,]+))')
_QUOTED_PAIR = re.compile(r'\\(["\\])|"(")')
_ENCODED_RUN = re.compile(r"=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s*=\?[^?\s]+\?[bq]\?[^?]*\?=)*", re.I)
_UNREAD = re.compile(
    "unread|ungelesen|non lus?|no leídos?|da leggere|non lett[io]|não lid[ao]s?|ongelezen|olästa?"
    "|ulæste?|uleste?|lukemattomat|nieprzeczytane|nepřečtené|olvasatlan|okunmamış|okunmadı"
    "|непрочитанные|непрочитані|未読|未读|未讀|읽지 ?않음",
    re.IGNORECASE,
)
_OPENED = re.compile(
    "opened|geöffnet|ouverts?|abiertos?|apert[io]|abert[ao]s?|geopend|öppna(?:de|t)|åbnet|åpnet"
    "|avatut|otwarte|otevřené|megnyitott|açıldı|открытые|відкриті|開封済み|已打开|已開啟|열림",
    re.IGNORECASE,
)
# To Gmail these are labels like any other, which mail programs made.
_NOT_GMAILS_OWN = re.compile("junk.*|deleted.*|bulk mail|gelöscht.*|.*[/.].*", re.IGNORECASE)
_KEYWORD_PREFIX = "IMAP_"


@lru_cache(maxsize=4096)
def read_labels(value: bytes) -> tuple[int, tuple[str, ...], tuple[str, ...]]:
    """Flags, the folders that the message appears in, and tags."""
    flags = Flag.SEEN
    folders, discarded, tags = set(), set(), set()
    for label in _split(value):
        role = role_named(label)
        if _UNREAD.fullmatch(label):
            flags &= ~Flag.SEEN
        elif role is Role.FLAGGED:
            flags |= Flag.FLAGGED
        elif label.startswith(_KEYWORD_PREFIX):
            tags.add(label.removeprefix(_KEYWORD_PREFIX))
        elif not _OPENED.fullmatch(label):
            folders.add(label)
            if role is Role.DRAFTS:
                flags |= Flag.DRAFT
            elif role in (Role.TRASH, Role.JUNK) and not _NOT_GMAILS_OWN.fullmatch(label):
                discarded.add(label)
    # Mail in Trash or Spam keeps its labels, but Gmail no longer shows it under them.
    return flags.value, tuple(sorted(discarded or folders)), tuple(sorted(tags))


def _split(value: bytes) -> list[str]:
    text = re.sub(r"\r?\n", "", value.decode("utf-8", "replace"))
    # Takeout encodes the whole list, commas and all.
    text = _ENCODED_RUN.sub(_decode, text)
    labels = (_QUOTED_PAIR.sub(r"\1\2", quoted) or plain for quoted, plain in _LABEL.findall(text))
    return [tidy for label in labels if (tidy := " ".join(label.split()))]


def _decode(run: re.Match[str]) -> str:
    from email.errors import HeaderParseError
    from email.header import decode_header

    try:
        text = "".join(
            part if isinstance(part, str) else part.decode(charset or "utf-8", "replace")
            for part, charset in decode_header(run[0])
        )
    except (HeaderParseError, LookupError, ValueError):
        return run[0]
    return text.encode("utf-8", "replace").decode()
