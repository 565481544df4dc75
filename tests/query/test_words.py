import pytest

from postroom.query.words import indexable, words


@pytest.mark.parametrize(
    ("text", "indexed"),
    [
        ("the\xa0Café in Straße, isn’t it", "the Cafe in Strasse, isn t it"),
        ("a soft\xadhyphen and cafe\u0301", "a softhyphen and cafe"),
        ("the café is in 東京都 now", "the cafe is in  東京 京都 都  now"),
        ("Привет", "привет"),
    ],
)
def test_text_is_folded_alike_whatever_else_it_holds(text, indexed):
    assert indexable(text) == indexed
    assert indexable(text + " Я") == indexed + " я"


def test_words_end_at_all_ascii_punctuation():
    assert words("a/0:9@b[c`z{d\x7fя_e") == ["a", "0", "9", "b", "c", "z", "d", "я", "e"]
