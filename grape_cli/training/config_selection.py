"""Choosing the bundled config files that apply to a dataset."""

from collections.abc import Mapping
from typing import Any

from grape_cli.core.errors import ParseError
from grape_cli.core.sampling import sample_by_stride
from grape_cli.data.examples import Dataset, Split
from grape_cli.data.parsing import parse_examples
from grape_cli.features.rule_text import verbalize_rules
from grape_cli.languages import Language

# Fewer of a user's pairs than this get the config file user-pairs-small.yaml.
_SMALL_PAIR_COUNT = 1000
# The rules that the pairs show are counted on about this many.
_SAMPLE_SIZE = 5000


def select_config_names(
    dataset: Dataset, train: Split, overrides: Mapping[str, Any], is_update: bool
) -> list[str]:
    """Return names in rising precedence. Not all of them have a file."""
    spec = dataset.spec
    if spec.benchmark:
        return [spec.kind, spec.benchmark]
    names = [spec.kind, f"user-{spec.kind}"]
    is_linking_requested = dataset.lexicon or overrides.get("encoder")
    if len(train) < _SMALL_PAIR_COUNT:
        names.append(f"user-{spec.kind}-small")
    elif (
        spec.kind == "pairs" and not is_linking_requested and _shows_all_rules(spec.language, train)
    ):
        names.append("user-pairs-complete")
    return [*names, f"user-{spec.kind}-update"] if is_update else names


def _shows_all_rules(language: Language, train: Split) -> bool:
    """Only the rules that have a name count, since linking finds no other."""
    results = parse_examples(language, sample_by_stride(train, _SAMPLE_SIZE))
    used_steps = {step for x in results if not isinstance(x, ParseError) for step in x}
    phrases = verbalize_rules(language.grammar)
    return all(rule_id in used_steps for rule_id, x in enumerate(phrases) if x)
