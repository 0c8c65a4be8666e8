"""One vector for each program or method, for search by cosine similarity."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import torch

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.core.parallel import map_chunks
from grape_cli.core.tokenization import split_name
from grape_cli.data.examples import Example
from grape_cli.data.parsing import format_parse_error, parse_examples
from grape_cli.data.readers.methods import MethodExamples
from grape_cli.data.readers.programs import READ_ERROR_KEY
from grape_cli.embeddings import hashing
from grape_cli.embeddings.hashing import SyntaxTree, TreeBuilder, WordHasher
from grape_cli.embeddings.neighbours import normalize_rows
from grape_cli.embeddings.programs import ProgramEmbeddings
from grape_cli.embeddings.table import load_run_embeddings
from grape_cli.grammar.derivation import Derivation, get_rule_ids
from grape_cli.grammar.rules import decode_literal, is_literal
from grape_cli.inference.prediction import predict_programs
from grape_cli.languages.methods.arrays import MASK_TEXT_ID, MethodArrays
from grape_cli.languages.methods.extraction import extract_all_methods
from grape_cli.nn.ensemble import Ensemble
from grape_cli.storage.runs import Run
from grape_cli.tasks.base import Task

# The share of each block in the cosine of two vectors, in the order of the columns.
BLOCK_SHARES = {"words": 0.57, "structure": 0.29, "learned": 0.14}
_NAME_DIMENSIONS = 256
# A method's learned block has the words of this many suggested names.
_NAME_COUNT = 8
# The hashed blocks read this many of a method's nodes.
_MAX_METHOD_NODES = 10_000


class TrainedModel(Protocol):
    """The part of `Model` that is needed here."""

    run: Run
    task: Task
    network: Ensemble


def embed_programs(model: TrainedModel, programs: Iterable[str]) -> np.ndarray:
    """Return float32 unit vectors: one for each program or, for a naming run, each method."""
    if isinstance(programs, str):
        raise GrapeError("programs must be a list of programs, not one string")
    examples = [Example("", x, f"programs[{index}]") for index, x in enumerate(programs)]
    embeddings, failures = embed_examples(model, examples)
    if failures:
        raise GrapeError(failures[0])
    return embeddings.vectors


def embed_examples(
    model: TrainedModel, examples: Sequence[Example]
) -> tuple[ProgramEmbeddings, list[str]]:
    """Also return a message for each example that cannot be read or parsed, and so has no row."""
    language = model.task.spec.language
    if model.task.input_kind == "method":
        extras = (example.extra or {} for example in examples)
        failures = [str(extra[READ_ERROR_KEY]) for extra in extras if READ_ERROR_KEY in extra]
        sources = [(example.origin, example.program) for example in examples]
        methods = extract_all_methods(sources, language, _MAX_METHOD_NODES)
        origins = [method.origin for method in methods]
        embeddings = ProgramEmbeddings(_embed_methods(model, methods), origins, methods.names)
        return embeddings, failures + methods.skipped
    derivations, origins, failures = [], [], []
    for example, result in zip(examples, parse_examples(language, examples), strict=True):
        if isinstance(result, ParseError):
            failures.append(format_parse_error(example, result))
        else:
            derivations.append(result)
            origins.append(example.origin)
    vectors = _embed_derivations(model, derivations)
    return ProgramEmbeddings(vectors, origins, [""] * len(origins)), failures


def _embed_methods(model: TrainedModel, methods: MethodArrays) -> np.ndarray:
    """The learned block is a bag of the suggested names' words. No block reads the real name."""
    labels, strings = model.task.graph.labels, list(methods.strings)
    strings[MASK_TEXT_ID] = ""

    def build_tree(index: int) -> SyntaxTree:
        *_, types, parents, texts = methods[index]
        return SyntaxTree(
            [labels[x] for x in types.tolist()],
            parents.tolist(),
            [strings[x] for x in texts.tolist()],
        )

    examples = MethodExamples(methods)
    rankings = predict_programs(model.task, model.network, examples, _NAME_COUNT, _NAME_COUNT)

    def embed_names(index: int) -> np.ndarray:
        bag: Counter[Any] = Counter()
        for prediction in rankings[index]:
            bag.update(dict.fromkeys(split_name(prediction.program), math.exp(prediction.log_prob)))
        return hashing.hash_bag(bag, _NAME_DIMENSIONS)

    words = model.task.featurizer.vocabulary.words
    return _join_blocks(model, len(methods), words, build_tree, embed_names)


def _embed_derivations(model: TrainedModel, derivations: Sequence[Derivation]) -> np.ndarray:
    """The learned block is a sum of the rules' vectors, in which rare rules weigh more."""
    grammar, embeddings = model.task.grammar, load_run_embeddings(model.run)
    counts_by_label = dict(zip(embeddings.labels, embeddings.counts, strict=True))
    counts = np.array([counts_by_label.get(label, 0) + 1 for label in grammar.labels])
    with torch.no_grad():
        vectors = model.network.eval().primary.embedding().cpu().numpy()
    vectors = normalize_rows(vectors - np.average(vectors, 0, counts))
    vectors *= np.log1p(counts.sum() / counts)[:, None]
    word_counts: Counter[str] = Counter()
    for rule, count in zip(grammar.rules, counts.tolist(), strict=True):
        for text in map(decode_literal, filter(is_literal, rule.rhs)):
            word_counts.update(dict.fromkeys(split_name(text) or [text], count))

    def sum_rule_vectors(index: int) -> np.ndarray:
        rule_ids, use_counts = np.unique(
            get_rule_ids(grammar, derivations[index]), return_counts=True
        )
        return np.sqrt(use_counts) @ vectors[rule_ids]

    builder, words = TreeBuilder(grammar), [word for word, _ in word_counts.most_common()]
    return _join_blocks(
        model,
        len(derivations),
        words,
        lambda x: builder.build_tree(derivations[x]),
        sum_rule_vectors,
    )


def get_block_slices(model: TrainedModel) -> dict[str, slice]:
    """Return the columns of each block."""
    is_naming = model.task.input_kind == "method"
    learned_width = _NAME_DIMENSIONS if is_naming else model.run.settings.width
    widths = hashing.WORD_DIMENSIONS, hashing.STRUCTURE_DIMENSIONS, learned_width
    blocks = zip(BLOCK_SHARES, widths, accumulate(widths), strict=True)
    return {name: slice(end - width, end) for name, width, end in blocks}


def _join_blocks(
    model: TrainedModel,
    row_count: int,
    words: Sequence[str],
    build_tree: Callable[[int], SyntaxTree],
    compute_learned_block: Callable[[int], np.ndarray],
) -> np.ndarray:
    """The two functions take a row's index. No row depends on another."""
    hasher = WordHasher(words)

    def embed_rows(indices: Sequence[int]) -> np.ndarray:
        trees = list(map(build_tree, indices))
        blocks = {
            "words": list(map(hasher.hash_words, trees)),
            "structure": list(map(hashing.hash_structure, trees)),
            "learned": list(map(compute_learned_block, indices)),
        }
        columns = [normalize_rows(np.array(blocks[x])) * y**0.5 for x, y in BLOCK_SHARES.items()]
        return normalize_rows(np.hstack(columns)).astype(np.float32)

    no_rows = np.empty((0, get_block_slices(model)["learned"].stop), np.float32)
    return np.concatenate([no_rows, *map_chunks(embed_rows, range(row_count))])
