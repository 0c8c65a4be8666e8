"""Train a small GPT-2 on the rule ids of a directory's Python functions, and sample new ones.

python examples/generate_python.py DIRECTORY [--steps 600]
"""

import argparse
import ast
import random
from collections.abc import Iterator
from itertools import batched, islice
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import GPT2Config, GPT2LMHeadModel

import grape_cli as grape

WIDTH, BATCH_SIZE, MAX_IDS = 64, 16, 256


def read_functions(directory: Path, tokenizer: grape.RuleTokenizer) -> list[str]:
    """Return the distinct functions that fit the model, without docstrings or comments."""
    functions = []
    for path in sorted(directory.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes(), path)):
            if isinstance(node, ast.FunctionDef) and node.end_lineno - node.lineno < 30:
                node.body = node.body[ast.get_docstring(node) is not None :] or [ast.Pass()]
                functions.append(ast.unparse(node))
    return [x for x in dict.fromkeys(functions) if len(tokenizer.encode(x)) + 2 <= MAX_IDS]


def build_model(vocab_size: int, graph: grape.RelationGraph | None) -> GPT2LMHeadModel:
    """Without `graph`, the model keeps its plain embedding table."""
    sizes = {"n_positions": MAX_IDS, "n_embd": WIDTH, "n_layer": 2, "n_head": 2}
    options = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    options |= dict.fromkeys(["bos_token_id", "eos_token_id"])
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=vocab_size, activation_function="gelu", **sizes, **options)
    )
    if graph is not None:
        model.set_input_embeddings(grape.Grape(graph, WIDTH))
        model.tie_weights()
    return model


def compute_loss(model: GPT2LMHeadModel, sequences: list[list[int]]) -> torch.Tensor:
    """Return the mean loss of an id. Padding follows a sequence, so it needs no attention mask."""
    labels = pad_sequence([torch.tensor(x) for x in sequences], True, padding_value=-100)
    logits = model(labels[:, :-1].clamp(min=0), use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels[:, 1:].flatten())


def train_steps(
    model: GPT2LMHeadModel, sequences: list[list[int]], learning_rate: float = 4e-3
) -> Iterator[float]:
    """Yield the loss of each step, without end. A batch has sequences of similar length."""
    layer = model.get_input_embeddings()
    # Every row depends on the graph network's parameters, so they need a lower rate.
    shared = layer.get_shared_parameters() if isinstance(layer, grape.Grape) else []
    others = [x for x in model.parameters() if not any(x is y for y in shared)]
    groups = [{"params": others}, {"params": shared, "lr": learning_rate / 10}]
    optimizer = torch.optim.AdamW(groups, learning_rate, (0.9, 0.98), fused=True)
    warmup = torch.optim.lr_scheduler.LinearLR(optimizer, 0.05, total_iters=30)
    while True:
        ordered = sorted(sequences, key=lambda ids: len(ids) * random.uniform(0.9, 1.1))
        batches = list(batched(ordered, BATCH_SIZE))
        for batch in random.sample(batches, len(batches)):
            (loss := compute_loss(model, batch)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            warmup.step()
            optimizer.zero_grad()
            yield loss.item()


def train_and_sample(directory: Path, step_count: int, sample_count: int = 4) -> list[str]:
    tokenizer = grape.RuleTokenizer.from_grammar("python")
    if not (functions := read_functions(directory, tokenizer)):
        raise SystemExit(f"{directory} has no Python function of at most {MAX_IDS} ids")
    tokenizer = tokenizer.with_frequent_values(functions, 500)
    model = build_model(tokenizer.vocab_size, tokenizer.graph)
    sequences = [tokenizer.encode(x, add_special_tokens=True) for x in functions]
    for step, loss in enumerate(islice(train_steps(model, sequences), step_count), 1):
        if step in (1, step_count) or step % 100 == 0:
            print(f"step {step}: loss {loss:.2f}")
    samples = model.eval().generate(
        torch.full((sample_count, 1), tokenizer.bos_token_id),
        logits_processor=[grape.GrammarLogitsProcessor(tokenizer, max_length=MAX_IDS // 2)],
        do_sample=True,
        max_length=MAX_IDS // 2,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return [tokenizer.decode(ids) for ids in samples]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--steps", type=int, default=600)
    arguments = parser.parse_args()
    print(*train_and_sample(arguments.directory, arguments.steps), sep="\n\n")
