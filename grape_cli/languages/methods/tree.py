"""The types and constants common to all method extractors."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Replaces each occurrence of the method's name that would leak the label. No token has this text.
MASK = "<mask>"
# A literal can be a large data table, of which only a prefix is informative about the name.
MAX_LITERAL_LENGTH = 100


class Node(NamedTuple):
    type: str
    parent_index: int
    text: str


class SourceMethod(NamedTuple):
    """A method in a file. `nodes` is lazy and in pre-order, so a node limit also bounds time."""

    name: str
    line: int
    nodes: Iterator[Node]


def mask_string_literal(literal: str, method_name: str) -> str:
    """Return `MASK` if `method_name` is a word in `literal`, or else the truncated `literal`.

    A word may directly follow an escape sequence.
    """
    if method_name in literal and re.search(
        rf"(?:(?<!\w)|(?<=\\[a-z])){re.escape(method_name)}(?!\w)", literal
    ):
        return MASK
    return literal[:MAX_LITERAL_LENGTH]
