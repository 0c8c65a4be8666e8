"""Rules that are added after training, with no training example and no further step."""

from collections import Counter
from dataclasses import replace
from typing import Any

import torch

from grape_cli import Model
from grape_cli.data.examples import Dataset, DatasetSpec, Split
from grape_cli.grammar.derivation import walk_derivation
from grape_cli.inference.scoring import score_split
from grape_cli.inference.teacher_forcing import run_teacher_forcing
from grape_cli.nn.transfer import transfer_weights
from grape_cli.tasks.generation import GenerationTask
from grape_cli.tasks.preparation import parse_pairs

# A value is held out if this many training programs use it and no training text contains it.
HOLDOUT_PROGRAM_COUNTS = range(5, 31)
# A terminal and its value.
LexicalRule = tuple[str, str]


def _find_lexical_rules(spec: DatasetSpec, examples: Split) -> dict[int, set[LexicalRule]]:
    """Return the lexical rules of each program that parses, by the example's index."""
    return {
        index: {
            (symbol, step)
            for step, symbol, _ in walk_derivation(spec.language.grammar, derivation)
            if isinstance(step, str)
        }
        for index, (_, derivation) in parse_pairs(spec, examples).items()
    }


def hold_out_rules(dataset: Dataset) -> tuple[Dataset, list[LexicalRule]]:
    """Return `dataset` without the training pairs that use a held-out rule, and those rules."""
    train = dataset.splits["train"]()
    rules_by_index = _find_lexical_rules(dataset.spec, train)
    text_words = {word for example in train for word in example.text.split()}
    program_counts = Counter(rule for rules in rules_by_index.values() for rule in rules)
    held_out_rules = {
        (symbol, value)
        for (symbol, value), count in program_counts.items()
        if count in HOLDOUT_PROGRAM_COUNTS and value not in text_words
    }
    filtered_train = [
        train[index] for index, rules in rules_by_index.items() if rules.isdisjoint(held_out_rules)
    ]
    splits = {**dataset.splits, "train": lambda: filtered_train}
    return replace(dataset, splits=splits), sorted(held_out_rules)


@torch.no_grad()
def score_added_rules(model: Model, added_rules: list[LexicalRule], split: Split) -> dict[str, Any]:
    """Return the score on the programs that use an added rule, and its top-k rates at its step."""
    spec, grammar, settings = model.task.spec, model.task.grammar, model.run.settings
    first_added_id = len(grammar.rules)
    task = GenerationTask(
        spec, grammar.with_values(added_rules), model.task.featurizer.vocabulary, settings.features
    )
    torch.manual_seed(settings.seed)
    network = task.build_network(settings)
    for trained_member, member in zip(model.network.members, network.members, strict=True):
        transfer_weights(trained_member, member)
        member.embedding.ids.weight[first_added_id:] = 0

    examples = [
        split[index]
        for index, rules in _find_lexical_rules(spec, split).items()
        if rules.intersection(added_rules)
    ]
    ranks: list[int] = []
    for _, batch, output in run_teacher_forcing(network, task.encode_examples(examples)):
        targets = batch.targets
        is_added = (targets >= first_added_id) & (targets < first_added_id + len(added_rules))
        log_probs = output.choice_log_probs[is_added]
        ranks += (log_probs >= log_probs.gather(1, targets[is_added, None])).sum(1).tolist()
    scores = score_split(task, network, examples, spec.metrics[:1], settings.beam)
    return {
        "score": scores.headline_score,
        "examples": len(examples),
        "rules": len(added_rules),
        **{f"top{k}": 100 * sum(rank <= k for rank in ranks) / len(ranks) for k in (1, 5)},
    }
