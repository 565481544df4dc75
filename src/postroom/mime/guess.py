"""Guess the charset of unlabelled text that is not UTF-8."""

import re
from functools import cache

_SAMPLE_BYTES = 1000
_ASCII = bytes(range(0x80))
_HIGH_RUN = re.compile(rb"[\x80-\xff]{3,}|(?:[\x81-\xf9][\x40-\xfe]){3,}")

_KANA = "ぁ-んァ-ヶー、。「」日本人年月"
_HANZI = "的一是不了在人有我他中大上到和你地出也年就要下以生自去之家可好用本公司件您信文，。、："
_CYRILLIC = "оеаинтсрвлкмдпуі"
# A codec, the commonest characters of its languages, and their share of ordinary text.
_CANDIDATES = (
    ("cp932", _KANA, 0.6),
    ("euc_jp", _KANA, 0.6),
    (
        "cp949",
        "이다는의에을를하고가지한로기사서은니도리자대시수일인어나요스습합정보안세광메",
        0.5,
    ),
    ("gb18030", _HANZI + "这个们来为国说时会发邮电请网测试", 0.4),
    ("cp950", _HANZI + "這個們來為國說時會發郵電請網測試", 0.4),
    ("cp1251", _CYRILLIC, 0.8),
    ("koi8_u", _CYRILLIC, 0.8),
    ("cp866", _CYRILLIC, 0.8),
    ("cp1253", "αοιετνηυσςρπκμάέίό", 0.85),
    ("cp1255", "יוהלארתבמש", 0.8),
    ("cp1256", "اليمونرتبة", 0.8),
)


def guess_codec(data: bytes) -> str:
    """The codec under which the text has most of a language's common characters."""
    start = data.find(data.translate(None, _ASCII)[:1])
    sample = data[start : start + 2 * _SAMPLE_BYTES].replace(b"\r", b"")[:_SAMPLE_BYTES]
    # Western languages have an accent here and there; other scripts have runs of high bytes.
    high = _count_high(sample)
    if high < 3 or _count_high(b"".join(_HIGH_RUN.findall(sample))) * 2 <= high:
        return "cp1252"
    best, best_score = "cp1252", 0.35
    for codec, common, usual_share in _CANDIDATES:
        text = sample.decode(codec, "replace")
        foreign = len(text) - len(text.encode("ascii", "ignore"))
        found = _any_of(common).findall(text)
        if len(set(found)) < 2:
            continue
        score = (len(found) - 2 * text.count("\ufffd", 0, -1)) / foreign / usual_share
        if score > best_score:
            best, best_score = codec, score
    return best


def _count_high(data: bytes) -> int:
    return len(data.translate(None, _ASCII))


@cache
def _any_of(characters: str) -> re.Pattern[str]:
    return re.compile(f"[{characters}]")
