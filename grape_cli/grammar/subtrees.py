"""The extent of each subtree of a derivation."""

from grape_cli.grammar.derivation import Derivation, walk_derivation
from grape_cli.grammar.rules import Grammar


def find_subtree_ends(grammar: Grammar, derivation: Derivation) -> list[int]:
    """Return, for each step, the index after the last step of its subtree."""
    parents = [parent for _, _, parent in walk_derivation(grammar, derivation)]
    ends = list(range(1, len(parents) + 1))
    for index in reversed(range(1, len(parents))):
        ends[parents[index]] = max(ends[parents[index]], ends[index])
    return ends
