"""Printing programs with the whitespace and keyword case of the training programs.

A gap is the whitespace between two tokens. Training records the most frequent gap in each context,
and printing takes it from the most specific context that training contains.
"""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from grape_cli.core.errors import ParseError
from grape_cli.grammar.derivation import Derivation, Tree
from grape_cli.languages import Language

# Unlike `str.lower`, this keeps every offset.
_TO_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_OPERATOR = re.compile(r"""[^\w\s"']{1,3}""")
# The priority of each level in `_analyze_layout`. A context of one token has none: it is ranked
# between 0 and 1 by how consistently the token's neighbours get the same gap.
_PRIORITIES = (0.0, None, None, 1.0, 2.0, 3.0, 4.0)
_FIRST_LITERAL_LEVEL = 4
_SAMPLE_CHARACTERS = 50_000

Span = tuple[int, int]
# By context: a priority and a gap. Contexts contain literals and operators, but no values.
Gaps = dict[str, tuple[float, str]]


class Spacing(NamedTuple):
    gaps: Gaps
    # The spelling of each case-insensitive literal that the programs write in another case.
    spellings: dict[str, str]


class _Layout(NamedTuple):
    """A program as `Language.render` prints it."""

    tokens: list[str]
    spans: list[Span | None]
    # For each pair of adjacent tokens. A gap that must not change has none.
    contexts: list[list[str]]


def fit_spacing(language: Language, programs: Mapping[str, Derivation]) -> Spacing:
    """`programs` has the derivation of each source text."""
    stride = 1 + sum(map(len, programs)) // _SAMPLE_CHARACTERS
    gap_counts = defaultdict[tuple[str, ...], Counter[str]](Counter)
    spelling_counts = defaultdict[str, Counter[str]](Counter)
    for source, derivation in list(programs.items())[::stride]:
        with suppress(ParseError):
            tokens, _, contexts = _analyze_layout(language, language.render(derivation))
            spans = _locate_tokens(source, tokens)
            for token, span in zip(tokens, spans, strict=True):
                if span and token.lower() in language.grammar.lowercase_literals:
                    spelling_counts[token][source[slice(*span)]] += 1
            for gap_contexts, gap in zip(contexts, _list_gaps(source, spans), strict=True):
                if gap_contexts and gap is not None:
                    gap_counts[tuple(gap_contexts)][gap] += 1
    spellings = {token: counts.most_common(1)[0][0] for token, counts in spelling_counts.items()}
    return Spacing(_select_gaps(gap_counts), {k: x for k, x in spellings.items() if x != k})


def _select_gaps(gap_counts: Mapping[tuple[str, ...], Counter[str]]) -> Gaps:
    """A context with literals is kept only if the less specific ones give another gap."""
    gaps: Gaps = {}
    for level, priority in enumerate(_PRIORITIES):
        votes = defaultdict[str, Counter[str]](Counter)
        for contexts, counts in gap_counts.items():
            # One vote for each distinct context of a single token, and otherwise each occurrence.
            votes[contexts[level]].update(counts.keys() if priority is None else counts)
        for contexts in gap_counts:
            context = contexts[level]
            gap, count = votes[context].most_common(1)[0]
            if level < _FIRST_LITERAL_LEVEL or gap != _choose_gap(gaps, contexts):
                consistency = round(count / (votes[context].total() + 1), 3)
                gaps[context] = (consistency if priority is None else priority, gap)
    return gaps


def apply_spacing(language: Language, spacing: Spacing, program: str) -> str:
    """Return `program`, a result of `render`, respaced as far as that keeps its derivation."""
    if not (spacing.gaps or spacing.spellings):
        return program
    tokens, spans, contexts = _analyze_layout(language, program)
    edits = [
        ((left[1], right[0]), gap)
        for (left, right), gap_contexts in zip(pairwise(spans), contexts, strict=True)
        if left and right and (gap := _choose_gap(spacing.gaps, gap_contexts)) is not None
    ]
    edits += [
        (span, spacing.spellings[token])
        for token, span in zip(tokens, spans, strict=True)
        if span and token in spacing.spellings
    ]
    edits = sorted((span, text) for span, text in edits if program[slice(*span)] != text)
    if not edits:
        return program
    derivation = language.parse(program)

    def apply_edits(text: str, edits: list[tuple[Span, str]]) -> str:
        """If the edits together change the derivation, bisect them to keep the harmless ones."""
        edited = text
        for (start, end), replacement in reversed(edits):
            edited = edited[:start] + replacement + edited[end:]
        with suppress(ParseError):
            if language.parse(edited) == derivation:
                return edited
        middle = len(edits) // 2
        return apply_edits(apply_edits(text, edits[middle:]), edits[:middle]) if middle else text

    return apply_edits(program, edits)


def _choose_gap(gaps: Gaps, contexts: Iterable[str]) -> str | None:
    return max((gaps[x] for x in contexts if x in gaps), default=(0, None))[1]


def _analyze_layout(language: Language, program: str) -> _Layout:
    tokens = [token for token in language.tokenize(program) if token.strip()]
    spans = _locate_tokens(program, tokens)
    rule_names = list(_iterate_common_ancestors(language.parse_tree(program)))
    if len(rule_names) != len(tokens):  # an abstract syntax tree has no keywords or punctuation
        rule_names = [""] * len(tokens)
    kinds = [_classify_token(token) for token in tokens]
    literals = language.grammar.lowercase_literals
    labels = [x if x.lower() in literals else kind for x, kind in zip(tokens, kinds, strict=True)]
    contexts = []
    for index, gap in enumerate(_list_gaps(program, spans)):
        left, right = kinds[index : index + 2]
        pair, rule_name = labels[index : index + 2], rule_names[index + 1]
        previous = labels[index - 1] if index else ""
        levels = [(), (left,), (right,), (left, right), pair, (rule_name, *pair)]
        levels.append((rule_name, previous, *pair))
        keys = ["\t".join([f"{level}{gap}", *parts]) for level, parts in enumerate(levels)]
        contexts.append(keys if gap is not None and "\n" not in gap else [])
    return _Layout(tokens, spans, contexts)


def _classify_token(token: str) -> str:
    if _OPERATOR.fullmatch(token):
        return token
    return "number" if token[0].isdigit() else "string" if token[-1] in "\"'" else "word"


def _iterate_common_ancestors(tree: Tree) -> Iterator[str]:
    """For each token, yield the name of the lowest node that also contains the previous token."""
    stack, min_depth = [(str(tree[0]), iter(tree[1:]))], 1
    while stack:
        child = next(stack[-1][1], None)
        if child is None:
            stack.pop()
            min_depth = min(min_depth, len(stack))
        elif isinstance(child, list):
            stack.append((str(child[0]), iter(child[1:])))
        elif child.strip():
            yield stack[min_depth - 1][0]
            min_depth = len(stack)


def _locate_tokens(program: str, tokens: list[str]) -> list[Span | None]:
    """A token that `program` spells differently, such as a normalized string, has no span."""
    program, offset = program.translate(_TO_LOWER_CASE), 0
    spans: list[Span | None] = []
    for token in tokens:
        start = program.find(token.translate(_TO_LOWER_CASE), offset)
        offset = offset if start < 0 else start + len(token)
        spans.append(None if start < 0 else (start, offset))
    return spans


def _list_gaps(program: str, spans: list[Span | None]) -> list[str | None]:
    """Return None for two tokens that are separated by more than whitespace, such as a comment."""
    gaps = (program[a[1] : b[0]] if a and b else None for a, b in pairwise(spans))
    return [None if gap is None or gap.strip() else gap for gap in gaps]
