"""A syntax tree as hashed bags of features: its words, and its structure."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from grape_cli.core.tokenization import split_name
from grape_cli.embeddings.neighbours import normalize_rows
from grape_cli.grammar.derivation import Derivation, walk_derivation
from grape_cli.grammar.rules import Grammar, decode_literal, is_literal

WORD_DIMENSIONS, STRUCTURE_DIMENSIONS = 1024, 512
# A node's weight halves over this many nodes, down to the minimum: a signature says the most.
_POSITION_SCALE, _MIN_POSITION_WEIGHT = 20, 0.1
# A whole token counts this much beside its words.
_TOKEN_WEIGHT = 0.5
# Words that share a prefix of this length are treated as related.
_PREFIX_LENGTH = 4
# A long string contributes the words of this many characters.
_MAX_SPLIT_CHARACTERS = 200
# A subtree's shape is its first node types in pre-order.
_SHAPE_LENGTH = 8


class SyntaxTree(NamedTuple):
    """Nodes in pre-order. A root's parent is -1, and most inner nodes have no text."""

    types: Sequence[str]
    parents: Sequence[int]
    texts: Sequence[str]


class TreeBuilder:
    """Converts derivations, without the nodes that only the grammar's layout causes."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.labels, helpers = grammar, grammar.labels, set(grammar.helpers)
        # For each rule: whether it is a node, whether its children attach to its parent, its text.
        self.roles: list[tuple[bool, bool, str]] = []
        for lhs, rhs in grammar.rules:
            literals = [decode_literal(symbol) for symbol in rhs if is_literal(symbol)]
            is_spliced = lhs in helpers or len(rhs) <= 1
            text = " ".join(literals) if len(literals) == len(rhs) else ""
            self.roles.append((bool(literals) or not is_spliced, is_spliced, text))

    def build_tree(self, derivation: Derivation) -> SyntaxTree:
        types: list[str] = []
        parents, texts = [], []
        # For each step, the node that its children attach to. The last entry is for the root.
        anchors = [-1] * (len(derivation) + 1)
        steps = walk_derivation(self.grammar, derivation)
        for index, (step, symbol, parent_step) in enumerate(steps):
            role = self.roles[step] if isinstance(step, int) else (True, True, step)
            is_node, is_spliced, text = role
            anchors[index] = anchors[parent_step] if is_spliced else len(types)
            if is_node:
                types.append(self.labels[step] if isinstance(step, int) else symbol)
                parents.append(anchors[parent_step])
                texts.append(text)
        return SyntaxTree(types, parents, texts)


class WordHasher:
    """`words` are the training data's, most frequent first. Rank stands in for IDF."""

    def __init__(self, words: Sequence[str]) -> None:
        self._weights = {word: math.log(5 + rank) for rank, word in enumerate(words)}
        self._unknown_weight = math.log(5 + len(words))
        self._get_features = lru_cache(2**16)(self._build_features)

    def hash_words(self, tree: SyntaxTree) -> np.ndarray:
        bag: defaultdict[Hashable, float] = defaultdict(float)
        for index, text in enumerate(tree.texts):
            if text:
                position_weight = max(1 / (1 + index / _POSITION_SCALE), _MIN_POSITION_WEIGHT)
                for feature, weight in self._get_features(text):
                    bag[feature] += position_weight * weight
        return hash_bag(bag, WORD_DIMENSIONS)

    def _build_features(self, text: str) -> list[tuple[Hashable, float]]:
        words = split_name(text[:_MAX_SPLIT_CHARACTERS]) or [text]
        weights = [self._weights.get(word, self._unknown_weight) for word in words]
        return [
            *zip(words, weights, strict=True),
            *zip((("prefix", word[:_PREFIX_LENGTH]) for word in words), weights, strict=True),
            (("token", text), _TOKEN_WEIGHT * max(weights)),
        ]


def hash_structure(tree: SyntaxTree) -> np.ndarray:
    """Hash paths of three nodes, adjacent siblings and subtree shapes. No text is read."""
    types, parents = [*tree.types, ""], [*tree.parents, -1]
    paths, siblings = [], []
    shapes: list[tuple[str, ...]] = []
    # By node: its next child's type, and the first types below it, in a reverse traversal.
    next_types = [""] * len(types)
    descendants: list[tuple[str, ...]] = [()] * len(types)
    for index in reversed(range(len(tree.types))):
        node_type, parent = types[index], parents[index]
        paths.append(("path", types[parents[parent]], types[parent], node_type))
        siblings.append(("siblings", types[parent], node_type, next_types[parent]))
        shape = (node_type, *descendants[index])
        if len(shape) > 2:
            shapes.append(shape)
        next_types[parent] = node_type
        descendants[parent] = (*shape, *descendants[parent])[: _SHAPE_LENGTH - 1]
    vectors = [hash_bag(Counter(x), STRUCTURE_DIMENSIONS) for x in (paths, siblings, shapes)]
    return normalize_rows(np.array(vectors)).sum(0)


def hash_bag(bag: Mapping[Hashable, float], dimensions: int) -> np.ndarray:
    """Signed feature hashing of the weights' square roots, which damp repeated features."""
    codes = np.fromiter(map(_hash_feature, bag), np.int64, len(bag))
    values = np.sqrt(np.fromiter(bag.values(), np.float64, len(bag)))
    return np.bincount(codes % dimensions, np.where(codes >> 31, values, -values), dimensions)


@lru_cache(2**17)
def _hash_feature(feature: Hashable) -> int:
    """Unlike `hash`, this is the same in every process."""
    return zlib.crc32(ascii(feature).encode())
