"""A method as the Sandwich reader's input, and as subtokens to copy from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from grape_cli.core.tokenization import Word, split_name
from grape_cli.features.copying import CopyMatch, CopyTransform, Text
from grape_cli.features.vocabulary import UNKNOWN_ID
from grape_cli.languages.methods.arrays import Method, build_edges
from grape_cli.languages.methods.names import MAX_NAME_SUBTOKENS
from grape_cli.languages.methods.tree import MASK

# A subtoken's position id encodes its distance from both ends of its token.
SUBTOKEN_POSITION_COUNT = MAX_NAME_SUBTOKENS**2
MAX_OCCURRENCE_COUNT = 4


@dataclass(frozen=True)
class MethodInput:
    # [S, 4]: each subtoken's node, word id, position id and occurrence count. Row 0 is a sentinel
    # for the whole method.
    subtokens: np.ndarray
    # [N, 2]: each node's type, and its word id if its text has no subtokens, as with an operator.
    nodes: np.ndarray
    edges: np.ndarray

    def __len__(self) -> int:
        return len(self.subtokens)


class SubtokenText(Text):
    def __init__(self, subtokens: Sequence[str]) -> None:
        self.words = [Word(subtoken, 0, 0, False) for subtoken in subtokens]

    def find_copies(self, value: str, transforms: Sequence[CopyTransform]) -> list[CopyMatch]:
        return [CopyMatch(index, 0, 0) for index, x in enumerate(self.words) if x.text == value]


@lru_cache(2**17)
def split_subtokens(text: str) -> tuple[str, ...]:
    return () if text == MASK else tuple(split_name(text)[:MAX_NAME_SUBTOKENS])


def truncate_method(method: Method, max_nodes: int) -> Method:
    return Method(method.name, method.origin, *(column[:max_nodes] for column in method[2:]))


def encode_method(
    method: Method, strings: Sequence[str], word_ids: dict[str, int]
) -> tuple[SubtokenText, MethodInput]:
    texts = [strings[text_id] for text_id in method.texts.tolist()]
    subtokens_by_node = [split_subtokens(text) for text in texts]
    all_subtokens = [subtoken for subtokens in subtokens_by_node for subtoken in subtokens]
    occurrence_counts = Counter(all_subtokens)
    subtoken_rows = [
        (
            node,
            word_ids.get(subtoken, UNKNOWN_ID),
            index * MAX_NAME_SUBTOKENS + len(subtokens) - 1 - index,
            min(occurrence_counts[subtoken], MAX_OCCURRENCE_COUNT),
        )
        for node, subtokens in enumerate(subtokens_by_node)
        for index, subtoken in enumerate(subtokens)
    ]
    node_word_ids = [
        word_ids.get(text, UNKNOWN_ID) if text and not subtokens else 0
        for text, subtokens in zip(texts, subtokens_by_node, strict=True)
    ]
    nodes = np.stack([method.types, node_word_ids], 1)
    return SubtokenText(all_subtokens), MethodInput(
        np.array([(0, 0, 0, 0), *subtoken_rows]), nodes, build_edges(method)
    )
