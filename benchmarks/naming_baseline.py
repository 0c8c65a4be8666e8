"""Method naming by nearest neighbour: the name of the most similar training method.

    python benchmarks/naming_baseline.py TRAIN_DIRECTORY DEV_DIRECTORY TEST_DIRECTORY

Similarity is the cosine of TF-IDF vectors over the sub-tokens of a model's input. It requires
scikit-learn, from the `plot` extra.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from grape_cli.core.tokenization import split_name
from grape_cli.data.examples import Example
from grape_cli.languages import load_language
from grape_cli.languages.methods.arrays import MASK_TEXT_ID, MethodArrays
from grape_cli.languages.methods.extraction import read_methods
from grape_cli.metrics import score

_QUERY_BATCH_SIZE = 128


def tokenize_methods(methods: MethodArrays) -> list[list[str]]:
    @cache
    def get_subtokens(string_id: int) -> list[str]:
        return [] if string_id == MASK_TEXT_ID else split_name(methods.strings[string_id])

    return [
        [subtoken for string_id in method.texts.tolist() for subtoken in get_subtokens(string_id)]
        for method in methods
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_directory", type=Path)
    parser.add_argument("evaluation_directories", type=Path, nargs="+")
    parser.add_argument("--grammar", choices=["java", "python"], default="java")
    parser.add_argument("--max-nodes", type=int, default=128)
    options = parser.parse_args()
    language = load_language(options.grammar)
    train = read_methods(options.train_directory, language, options.max_nodes)
    train_names = train.names
    vectorizer = TfidfVectorizer(analyzer=list, sublinear_tf=True, dtype=np.float32)
    train_matrix = vectorizer.fit_transform(tokenize_methods(train)).T.tocsr()
    for directory in options.evaluation_directories:
        methods = read_methods(directory, language, options.max_nodes)
        queries = vectorizer.transform(tokenize_methods(methods))
        predictions: list[str] = []
        for start in range(0, len(methods), _QUERY_BATCH_SIZE):
            similarities = (queries[start : start + _QUERY_BATCH_SIZE] @ train_matrix).toarray()
            predictions += [train_names[index] for index in similarities.argmax(1)]
        examples = [Example("", name) for name in methods.names]
        scores = score(["f1", "precision", "recall"], predictions, examples, language)
        summary = ", ".join(f"{name} {value:.1f}" for name, value in scores.metrics.items())
        print(f"{directory}: {len(methods):,} methods, {summary}")


if __name__ == "__main__":
    main()
