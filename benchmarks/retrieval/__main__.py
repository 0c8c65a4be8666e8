"""Clone retrieval and naming by nearest neighbour, for `embed_programs`, TF-IDF and MiniLM.

    python -m benchmarks.retrieval DIRECTORY... --run RUN [--run RUN] [--encoder NAME]

The runs share a language, Python or Java, and were not trained on the directories. Every system
gets the same source text. It requires the `dev` extra.
"""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from benchmarks.retrieval.corpus import MethodEditor, SourceMethod
from grape_cli import Language, Model
from grape_cli.core.tokenization import split_name
from grape_cli.inference.program_vectors import embed_programs, get_block_slices


class Corpus(NamedTuple):
    methods: list[SourceMethod]
    # The methods, then their clones with renamed variables, then with all identifiers renamed.
    sources: list[str]


def build_corpus(
    language: Language, directories: Sequence[Path], method_count: int, clone_count: int
) -> Corpus:
    editor = MethodEditor(language)
    methods = editor.sample_methods(directories, method_count)
    clones = [x for flag in (False, True) for x in editor.build_clones(methods, clone_count, flag)]
    return Corpus(methods, [method.source for method in methods] + clones)


def score_vectors(corpus: Corpus, vectors: Any) -> list[np.ndarray]:
    """Return, for each query: whether each kind of clone finds its method, and the naming F1."""
    methods = corpus.methods
    similarities = cosine_similarity(vectors, vectors[: len(methods)])
    is_found = [x.argmax(1) == np.arange(len(x)) for x in np.split(similarities[len(methods) :], 2)]
    files = np.array([str(method.file) for method in methods])
    neighbours = np.where(files[:, None] == files, -2, similarities[: len(methods)]).argmax(1)
    names = [set(split_name(method.name)) or {method.name} for method in methods]
    pairs = zip(names, (names[index] for index in neighbours), strict=True)
    return [*is_found, np.array([2 * len(a & b) / (len(a) + len(b)) for a, b in pairs])]


def embed_with_tfidf(sources: Sequence[str], index_size: int, keeps_punctuation: bool) -> Any:
    """Document frequencies come from the indexed methods, which no other system sees."""

    def tokenize_source(source: str) -> list[str]:
        tokens = re.findall(r"\w+|[^\w\s]" if keeps_punctuation else r"\w+", source)
        return [subtoken for token in tokens for subtoken in split_name(token) or [token]]

    vectorizer = TfidfVectorizer(analyzer=tokenize_source, sublinear_tf=True)
    return vectorizer.fit(sources[:index_size]).transform(sources)


@torch.no_grad()
def embed_with_encoder(sources: Sequence[str], name: str) -> np.ndarray:
    """Mean-pool the first 256 subwords, as sentence-transformers does for MiniLM."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    encoder = transformers.AutoModel.from_pretrained(name)
    order = np.argsort([len(ids) for ids in tokenizer(list(sources)).input_ids])
    vectors = []
    for indices in batched(order, 16):
        texts = [sources[index] for index in indices]
        batch = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
        vectors.append(
            (encoder(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
        )
    return torch.cat(vectors).numpy()[np.argsort(order)]


def format_scores(scores: Sequence[np.ndarray]) -> str:
    """Each percentage has the half-width of its 95% interval."""
    return " | ".join(f"{100 * x.mean():.1f} ± {196 * x.std() / len(x) ** 0.5:.1f}" for x in scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--run", type=Path, action="append", required=True)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--methods", type=int, default=2000)
    parser.add_argument("--clones", type=int, default=300)
    options = parser.parse_args()
    models = {path.name: Model(path, "cpu") for path in options.run}
    language = next(iter(models.values())).language
    corpus = build_corpus(language, options.directories, options.methods, options.clones)
    embed_tokens = partial(embed_with_tfidf, index_size=len(corpus.methods))
    systems: dict[str, Callable[[Sequence[str]], Any]] = {
        "TF-IDF, all tokens": partial(embed_tokens, keeps_punctuation=True),
        "TF-IDF, words": partial(embed_tokens, keeps_punctuation=False),
        "MiniLM": partial(embed_with_encoder, name=options.encoder),
    } | {name: partial(embed_programs, model) for name, model in models.items()}
    print(f"{len(corpus.methods):,} methods\n")
    print("| Vectors | Variables renamed | All renamed | Naming F1 | Methods per CPU second |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name, embed_sources in systems.items():
        # User and system time, of this process and of its workers.
        start_time = sum(os.times()[:4])
        vectors = embed_sources(corpus.sources)
        rate = len(corpus.sources) / (max(sum(os.times()[:4]) - start_time, 0.01))
        print(f"| {name} | {format_scores(score_vectors(corpus, vectors))} | {rate:,.0f} |")
        for block, columns in get_block_slices(models[name]).items() if name in models else ():
            for label, block_vectors in (
                ("only", vectors[:, columns]),
                ("without", np.delete(vectors, columns, 1)),
            ):
                scores = format_scores(score_vectors(corpus, block_vectors))
                print(f"| {name}, {label} {block} | {scores} | |", flush=True)


if __name__ == "__main__":
    main()
