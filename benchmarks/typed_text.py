"""Measure exact match on dev data as people type it: final punctuation, changed case and typos.

python benchmarks/typed_text.py RUN [--dev FILE] [--size N] [--errors]
"""

import argparse
import random
import re
import string
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from grape_cli.data.examples import Example
from grape_cli.data.readers.pairs import read_pairs
from grape_cli.inference.evaluation import load_evaluation_split
from grape_cli.inference.model import Model
from grape_cli.inference.prediction import predict_programs

Perturbation = Callable[[Example, random.Random], str]


def change_final_mark(example: Example, rng: random.Random) -> str:
    text = example.text.rstrip(" .!?")
    return rng.choice([text + x for x in (".", "!", "?", "") if text + x != example.text])


def add_typo(example: Example, rng: random.Random, values: str) -> str:
    """Edit one word of four or more letters that none of the program's `values` starts like."""
    text = example.text
    words = [x for x in re.finditer(r"[A-Za-z]{4,}", text) if x[0][:3].lower() not in values]
    if not words:
        return text
    match = rng.choice(words)
    edited = text
    while edited == text:
        index, letter = (
            rng.randrange(match.start(), match.end() - 1),
            rng.choice(string.ascii_lowercase),
        )
        first, second = text[index : index + 2]
        # Deletion, insertion, substitution or transposition.
        replacement = rng.choice([first, first + letter + second, letter + second, second + first])
        edited = text[:index] + replacement + text[index + 2 :]
    return edited


def change_case(example: Example, convert_case: Callable[[str], str]) -> str:
    """Quoted strings are kept: the model copies them as typed."""
    parts = re.split(r'("[^"]*")', example.text)
    return "".join(part if index % 2 else convert_case(part) for index, part in enumerate(parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--dev", type=Path, help="Pairs to score. Default: the run's dev split.")
    parser.add_argument("--size", type=int, default=200, help="The number of pairs to score.")
    parser.add_argument("--errors", action="store_true", help="Print the errors that are new.")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model = Model(arguments.run, "cpu")
    language = model.task.spec.language
    examples = (
        read_pairs(arguments.dev) if arguments.dev else load_evaluation_split(model.run, "dev")
    )
    examples = list(examples[: arguments.size])

    def join_values(example: Example) -> str:
        return " ".join(x for x in language.parse(example.program) if isinstance(x, str)).lower()

    perturbations: dict[str, Perturbation] = {
        "clean": lambda example, _: example.text,
        "final mark": change_final_mark,
        "typo": lambda example, rng: add_typo(example, rng, join_values(example)),
        "lower case": lambda example, _: change_case(example, str.lower),
        "upper case": lambda example, _: change_case(example, str.upper),
        "title case": lambda example, _: change_case(example, partial(string.capwords, sep=" ")),
    }
    references = [" ".join(language.tokenize(example.program)) for example in examples]
    # By text, since a perturbation may change nothing.
    predictions: dict[str, str] = {}
    for name, perturb in perturbations.items():
        rng = random.Random(0)
        texts = [perturb(example, rng) for example in examples]
        inputs = [Example(text, "") for text in dict.fromkeys(texts) if text not in predictions]
        results = predict_programs(model.task, model.network, inputs, model.network.settings.beam)
        for example, (best, *_) in zip(inputs, results, strict=True):
            predictions[example.text] = " ".join(language.tokenize(best.program))
        outcomes = [(predictions[x], y) for x, y in zip(texts, references, strict=True)]
        exact = 100 * sum(x == y for x, y in outcomes) / len(examples)
        caseless = 100 * sum(x.lower() == y.lower() for x, y in outcomes) / len(examples)
        print(f"{name:<12} exact {exact:5.1f}   ignoring case {caseless:5.1f}")
        for example, text, reference in zip(examples, texts, references, strict=True):
            if arguments.errors and predictions[example.text] == reference != predictions[text]:
                print(f"    {text}\n        {predictions[text]}")


if __name__ == "__main__":
    main()
