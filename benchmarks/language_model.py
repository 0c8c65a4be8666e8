"""Held-out bits per program of one GPT-2 over Grape, a table of rule ids, and byte-pair tokens.

    python -m benchmarks.language_model TRAIN_DIRECTORY TEST_DIRECTORY

The model and its training are those of examples/generate_python.py. The learning rate is constant
after the warm-up, so one run gives both the curve against steps and the score at equal CPU time.
"""

import argparse
import math
import random
import time
from collections import defaultdict
from itertools import batched
from pathlib import Path

import numpy as np
import tokenizers
import torch

from examples import generate_python as example
from grape_cli import RuleTokenizer


def train_byte_pairs(programs: list[str], vocab_size: int) -> tokenizers.Tokenizer:
    """Return a byte-level tokenizer, as GPT-2's, that adds a start and an end id."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        programs, vocab_size, show_progress=False, special_tokens=["<bos>", "<eos>"]
    )
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<bos> $0 <eos>", special_tokens=[("<bos>", 0), ("<eos>", 1)]
    )
    return tokenizer


@torch.no_grad()
def measure_bits(model: torch.nn.Module, sequences: list[list[int]]) -> float:
    nats = sum(
        example.compute_loss(model, batch).item() * sum(len(ids) - 1 for ids in batch)
        for batch in batched(sorted(sequences, key=len), 32)
    )
    return nats / math.log(2) / len(sequences)


def run_training(
    model: torch.nn.Module,
    train: list[list[int]],
    test: list[list[int]],
    options: argparse.Namespace,
) -> dict[str, float]:
    """Train until every step count and the time limit are reached. Scoring is not timed."""
    results: dict[str, float] = {}
    timed_results: dict[str, float] = {}
    steps, step, seconds = example.train_steps(model, train, options.learning_rate), 0, 0.0
    while step < max(options.steps) or not timed_results:
        start_time = time.process_time()
        next(steps)
        step, seconds = step + 1, seconds + time.process_time() - start_time
        if step in options.steps:
            results[f"Step {step}"] = measure_bits(model, test)
        if seconds >= options.seconds and not timed_results:
            timed_results = {f"{options.seconds:g} s": measure_bits(model, test), "Steps": step}
    return results | timed_results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_directory", type=Path)
    parser.add_argument("test_directory", type=Path)
    parser.add_argument("--steps", type=int, nargs="+", default=[50, 100, 200, 400])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--test-size", type=int, default=250)
    parser.add_argument("--learning-rate", type=float, default=4e-3)
    options = parser.parse_args()
    rules = RuleTokenizer.from_grammar("python")
    train, test = (
        example.read_functions(x, rules) for x in (options.train_directory, options.test_directory)
    )
    test = sorted(set(test) - set(train))
    test = random.Random(0).sample(test, min(options.test_size, len(test)))
    rules = rules.with_frequent_values(train, 500)
    byte_pairs = train_byte_pairs(train, rules.vocab_size)
    rule_ids = [[rules.encode(x, add_special_tokens=True) for x in xs] for xs in (train, test)]
    token_ids = [[x.ids for x in byte_pairs.encode_batch(xs)] for xs in (train, test)]
    print(f"{len(train):,} and {len(test):,} programs; {rules.vocab_size:,} ids\n")
    systems = {"Grape": (rule_ids, rules.graph), "Table": (rule_ids, None)}
    for name, (splits, graph) in (systems | {"Byte pairs": (token_ids, None)}).items():
        columns = defaultdict(list)
        for seed in range(options.seeds):
            random.seed(seed)
            torch.manual_seed(seed)
            model = example.build_model(rules.vocab_size, graph)
            for column, value in run_training(model, *splits, options).items():
                columns[column].append(value)
        if graph is not None:
            print("| Input | Ids | Parameters |", " | ".join(columns), "|")
            print("| --- |" + " ---: |" * (2 + len(columns)))
        parameter_count = sum(x.numel() for x in model.transformer.parameters())
        cells = [
            name,
            f"{np.mean([len(ids) - 1 for ids in splits[1]]):.0f}",
            f"{parameter_count:,}",
        ]
        cells += [f"{np.mean(x):.0f} ± {np.std(x, ddof=len(x) > 1):.0f}" for x in columns.values()]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
