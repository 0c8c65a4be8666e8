"""Formatting and escaping of text for output."""

import re

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_unprintable(text: str) -> str:
    """Backslash-escape the characters that XML, a font or a line-based file cannot represent."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def truncate_middle(text: str, max_length: int) -> str:
    """Keep the suffix too, because the labels of one symbol's rules differ at the end."""
    if len(text) <= max_length:
        return text
    prefix_length = max_length // 3
    return f"{text[:prefix_length]}…{text[prefix_length + 1 - max_length :]}"


def escape_control_characters(text: str) -> str:
    """Backslash-escape control characters, so that input cannot inject terminal sequences."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
