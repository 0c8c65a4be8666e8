"""Rewriting productions into the shape of Lark's, on which its choice among parses depends.

Lark multiplies out groups and optionals, tries an optional's content before its absence, and
makes repeats left-recursive. The layouts still yield the steps of the grammar's own helper rules.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, product

from grape_cli.grammar.rules import Grammar
from grape_cli.languages.generic.productions import Layout, Production, SymbolTable

# The expansion is exponential. A helper that would exceed either limit remains a non-terminal.
MAX_EXPANSIONS_PER_RULE = 256
MAX_ADDED_SYMBOLS = 200_000

_Expansion = tuple[tuple[int, ...], Layout]


def expand_helpers(
    grammar: Grammar, productions: list[Production], symbols: SymbolTable
) -> list[Production]:
    by_lhs = defaultdict[int, list[Production]](list)
    for production in productions:
        by_lhs[production.lhs].append(production)
    expander = _Expander()
    # `grammar.helpers` lists a helper after those that it references.
    for name in grammar.helpers:
        if rules := by_lhs.pop(symbols[name], None):
            expander.add_helper(name, rules, symbols[f"\0repeat {name}"])
    ranks = grammar.hints["lark"]["ranks"]

    def get_rank(production: Production) -> int:
        rule_id = production.layout[0]
        return ranks.get(grammar.rules[rule_id].label, 0) if type(rule_id) is int else 0

    expanded = [
        Production(lhs, rhs, layout, rule.priority)
        for lhs, rules in by_lhs.items()
        for rule in (sorted(rules, key=get_rank) if ranks else rules)
        for rhs, layout in expander.expand_sequence(rule.rhs, rule.layout)
    ]
    return expanded + expander.helper_productions


class _Expander:
    def __init__(self) -> None:
        self.expansions: dict[int, list[_Expansion]] = {}
        self.helper_productions: list[Production] = []
        self.remaining_symbol_count = MAX_ADDED_SYMBOLS
        # For each `x*`, the layout of its empty rule and of each other rule, keyed by its body.
        self.star_layouts: dict[int, dict[tuple[int, ...], Layout]] = {}

    def add_helper(self, name: str, rules: list[Production], repeat_symbol: int) -> None:
        symbol = rules[0].lhs
        if name.endswith("*"):
            self.star_layouts[symbol] = {rule.rhs[:-1]: rule.layout for rule in rules}
        if name.endswith(("*", "+")) and rules[-1].rhs:
            star_layouts = self.star_layouts[rules[-1].rhs[-1]]
            bodies = [(rule.rhs[:-1], rule.layout[:-1]) for rule in rules if rule.rhs]
            bodies += [
                ((repeat_symbol, *body), (None, *star_layouts[body][:-1])) for body, _ in bodies
            ]
            self._add_productions(repeat_symbol, self._expand_alternatives(bodies))
            expansions: list[_Expansion] = [((repeat_symbol,), (None, *star_layouts[()]))]
            expansions += [((), rule.layout) for rule in rules if not rule.rhs]
        else:
            expansions = self._expand_alternatives(rule[1:3] for rule in rules)
            if name.endswith("?"):
                expansions.append(expansions.pop(0))
            elif name.endswith("}"):
                expansions.sort(key=lambda expansion: len(expansion[0]))
        self.expansions[symbol] = expansions
        self._add_productions(symbol, expansions)

    def expand_sequence(self, rhs: tuple[int, ...], layout: Layout) -> list[_Expansion]:
        """Replace the helpers in `rhs` with each combination of their expansions."""
        parts: list[list[_Expansion]] = []
        combination_count, symbols = 1, iter(rhs)
        for step in layout:
            if step is not None:
                parts.append([((), (step,))])
                continue
            options = self.expansions.get(symbol := next(symbols), [])
            total_count = combination_count * len(options)
            cost = total_count * len(rhs) + combination_count * sum(len(x[1]) for x in options)
            if 0 < total_count <= MAX_EXPANSIONS_PER_RULE and cost <= self.remaining_symbol_count:
                combination_count = total_count
                self.remaining_symbol_count -= cost
                parts.append(options)
            else:
                parts.append([((symbol,), (None,))])
        return [
            (tuple(chain(*(x[0] for x in choice))), tuple(chain(*(x[1] for x in choice))))
            for choice in product(*parts)
        ]

    def _expand_alternatives(self, alternatives: Iterable[_Expansion]) -> list[_Expansion]:
        return [x for alternative in alternatives for x in self.expand_sequence(*alternative)]

    def _add_productions(self, lhs: int, expansions: list[_Expansion]) -> None:
        self.helper_productions += [Production(lhs, *expansion) for expansion in expansions]
