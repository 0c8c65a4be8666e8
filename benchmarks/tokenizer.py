"""The speed of `RuleTokenizer` and `GrammarLogitsProcessor`, as ratios of CPU time on one thread.

python benchmarks/tokenizer.py [--programs DIRECTORY] [--file-count 100]
"""

import argparse
import ast
import random
import sysconfig
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from grape_cli import GrammarLogitsProcessor, RuleTokenizer
from grape_cli.core import parallel
from grape_cli.core.files import find_source_files
from grape_cli.data.readers.programs import iterate_programs
from grape_cli.tokenizer.corpus import write_corpus_ids

MAX_NEW_TOKENS = 128
DECODING_OPTIONS = {
    "sampling, 1 row": {"do_sample": True},
    "sampling, 16 rows": {"do_sample": True, "num_return_sequences": 16},
    "beam search, 4 beams": {"num_beams": 4},
}


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


def measure_tokenizing(paths: list[Path]) -> None:
    tokenizer = RuleTokenizer.from_grammar("python")

    def walk_files() -> None:
        for path in paths:
            deque(ast.walk(ast.parse(path.read_bytes())), 0)

    def tokenize_files() -> None:
        examples = (x for path in paths for x in iterate_programs(path, tokenizer.language))
        with tempfile.TemporaryDirectory() as directory:
            write_corpus_ids(tokenizer, examples, Path(directory, "ids.jsonl"), print)

    with patch.object(parallel, "MAX_SERIAL_SECONDS", float("inf")):
        trials = [list(map(measure_cpu_seconds, (walk_files, tokenize_files))) for _ in range(3)]
    baseline_seconds, seconds = map(min, zip(*trials, strict=True))
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    print(
        f"{len(paths)} files to JSON Lines: {megabytes / seconds:.1f} MB/s, "
        f"{baseline_seconds / seconds:.2f} times the speed of ast.parse and ast.walk"
    )


class TimedProcessor(GrammarLogitsProcessor):
    seconds = 0.0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        start_time = time.process_time()
        scores = super().__call__(input_ids, scores)
        self.seconds += time.process_time() - start_time
        return scores


def measure_generation(grammar: str, layer_count: int, width: int) -> None:
    """Compare the processor's time with the rest of `generate`, after one call as a warm-up."""
    torch.manual_seed(0)
    tokenizer = RuleTokenizer.from_grammar(grammar)
    names = "vocab_size", "bos_token_id", "eos_token_id", "pad_token_id"
    config = {name: getattr(tokenizer, name) for name in names}
    model = GPT2LMHeadModel(
        GPT2Config(n_layer=layer_count, n_embd=width, n_head=4, **config)
    ).eval()
    # Half of all random Python programs would be empty.
    prompt = tokenizer.encode("a = 1")[:3] if grammar == "python" else []
    input_ids = torch.tensor([[tokenizer.bos_token_id, *prompt]])
    for name, options in DECODING_OPTIONS.items():
        processor = TimedProcessor(tokenizer, max_new_tokens=MAX_NEW_TOKENS)
        arguments = options | {"logits_processor": [processor], "max_new_tokens": MAX_NEW_TOKENS}
        arguments["attention_mask"] = torch.ones_like(input_ids)
        model.generate(input_ids, **arguments)
        processor.seconds, start_time = 0, time.process_time()
        rows = []
        while time.process_time() - start_time < 2:
            rows += model.generate(input_ids, **arguments)
        overhead = processor.seconds / (time.process_time() - start_time - processor.seconds)
        valid_count = sum(map(tokenizer.is_valid_program, rows))
        print(f"{grammar}, {name}: {overhead:.1%} added, {valid_count} of {len(rows)} parse")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=Path(sysconfig.get_path("stdlib")))
    parser.add_argument("--file-count", type=int, default=100)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--width", type=int, default=256)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SyntaxWarning)
    torch.set_num_threads(1)
    paths = find_source_files(arguments.programs, (".py",))
    measure_tokenizing(random.Random(0).sample(paths, min(arguments.file_count, len(paths))))
    for grammar in "python", "demo":
        measure_generation(grammar, arguments.layers, arguments.width)


if __name__ == "__main__":
    main()
