"""Small helpers for the sentences that people read."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def counted_are(number: int, noun: str) -> str:
    """As in "1 message is" and "2 messages are"."""
    return f"{counted(number, noun)} {'is' if number == 1 else 'are'}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def to_minute(iso_time: str | None) -> str:
    """Shorten an ISO 8601 time to "2026-03-01 09:30"."""
    return (iso_time or "")[:16].replace("T", " ")


def in_units(byte_count: int) -> str:
    if byte_count < 999_500:
        return f"{byte_count / 1e3:.0f} kB"
    return f"{byte_count / 1e6:.1f} MB" if byte_count < 1e9 else f"{byte_count / 1e9:.1f} GB"
