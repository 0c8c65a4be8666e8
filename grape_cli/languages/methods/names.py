"""Method names as the decoder's target language: a sub-token count, then the sub-tokens."""

import math
from collections.abc import Sequence

from grape_cli.core.tokenization import split_name
from grape_cli.grammar.derivation import Derivation
from grape_cli.grammar.rules import Grammar, Rule, Terminal
from grape_cli.languages.base import Language

MAX_NAME_SUBTOKENS = 6
WORD = "WORD"
NAME_GRAMMAR = Grammar(
    "name",
    tuple(Rule("name", (WORD,) * length) for length in range(1, MAX_NAME_SUBTOKENS + 1)),
    {WORD: Terminal()},
)


class NameLanguage(Language):
    kind = "name"

    def __init__(self, snake_case: bool) -> None:
        super().__init__(NAME_GRAMMAR)
        self.snake_case = snake_case

    def parse(self, program: str) -> Derivation:
        subtokens = self.tokenize(program)[:MAX_NAME_SUBTOKENS]
        return (len(subtokens) - 1, *subtokens)

    def render(self, derivation: Derivation) -> str:
        name, *subtokens = map(str, derivation[1:])
        for subtoken in subtokens:
            # Camel case marks no boundary after an uppercase letter, or in a caseless script.
            camel_case = name + subtoken[:1].upper() + subtoken[1:]
            if not self.snake_case and split_name(camel_case) == [*split_name(name), subtoken]:
                name = camel_case
            else:
                name = f"{name}_{subtoken}"
        return name

    def accepts_value(self, terminal: str, value: str) -> bool:
        return split_name(value) == [value]

    def tokenize(self, program: str) -> list[str]:
        return split_name(program) or [program]


def compute_expected_f1(candidates: Sequence[tuple[str, float]]) -> list[float]:
    """Return each name's expected sub-token F1, up to a constant factor.

    `candidates` are (name, log-probability) pairs, and also define the reference's distribution.
    """
    subtoken_sets = [set(split_name(name)) or {name} for name, _ in candidates]
    weights = [math.exp(log_prob - candidates[0][1]) for _, log_prob in candidates]
    return [
        sum(
            weight * len(predicted & reference) / (len(predicted) + len(reference))
            for weight, reference in zip(weights, subtoken_sets, strict=True)
        )
        for predicted in subtoken_sets
    ]
