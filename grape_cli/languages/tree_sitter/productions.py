"""Expanding annotated rules to the productions from which tree-sitter builds its LR automaton.

Conflicts are resolved between these productions, so they follow tree-sitter's form: choices are
multiplied out, inline rules are substituted, and a repeat is `R -> R R | item`.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from grape_cli.core.errors import GrapeError

# Several times the count of the largest published grammars.
MAX_PRODUCTION_COUNT = 1_000_000

# Branch indices, in derivation order, with None at the position of each step.
type Template = tuple[int | None, ...]
type Precedence = int | str | None


class Step(NamedTuple):
    symbol: int
    # These two apply to the position after the step.
    precedence: Precedence = None
    associativity: str | None = None
    # The node's name in tree-sitter's tree, and whether it is named, if not the symbol's.
    alias: tuple[str, bool] | None = None
    field: str | None = None
    # An index into `hints["reserved"]`.
    reserved_index: int = 0


class Expansion(NamedTuple):
    steps: tuple[Step, ...] = ()
    template: Template = ()
    dynamic_precedence: int = 0

    def concatenate(self, other: "Expansion") -> "Expansion":
        dynamic_precedence = max(self.dynamic_precedence, other.dynamic_precedence, key=abs)
        return Expansion(
            self.steps + other.steps, self.template + other.template, dynamic_precedence
        )

    def replace_last_step(self, **fields: Any) -> "Expansion":
        if not self.steps:
            return self
        return self._replace(steps=(*self.steps[:-1], self.steps[-1]._replace(**fields)))


@dataclass(frozen=True, eq=False, slots=True)
class Production:
    lhs: int
    steps: tuple[Step, ...]
    template: Template
    dynamic_precedence: int
    # It ends in `eof()`, so it is reduced only at the end of the text.
    requires_end: bool


class ProductionTable:
    """Symbols are numbered as in tree-sitter: tokens, the end of the text, rules, then repeats."""

    def __init__(self, hints: Mapping[str, Any], file_name: str) -> None:
        self.file_name = file_name
        self.end_symbol = len(hints["tokens"])
        self.symbols = {name: self.end_symbol + 1 + i for i, (name, _) in enumerate(hints["rules"])}
        self.names = {symbol: name for name, symbol in self.symbols.items()}
        self.first_repeat_symbol = self.end_symbol + 1 + len(self.symbols)
        self._reserved_indices = {name: index for index, (name, _) in enumerate(hints["reserved"])}
        self._token_rules = {self.symbols[name] for name in hints["token_rules"]}
        self._inline = {self.symbols[name] for name in hints["inline"] if name in self.symbols}
        self._repeat_symbols: dict[str, int] = {}
        self._expansions: dict[int, list[Expansion]] = {}
        self._inlined_expansions: dict[int, list[Expansion] | None] = {}
        self._productions: dict[int, list[Production]] = {}
        self._expansion_count = 0
        for name, rule in hints["rules"]:
            self._add_rule(name, rule)

    def get_productions(self, symbol: int) -> list[Production]:
        """Return the nonempty productions of `symbol`. Its users contain its empty one."""
        if symbol not in self._productions:
            productions = self._build_productions(symbol, self._expansions[symbol])
            self._productions[symbol] = [x for x in productions if x.steps]
        return self._productions[symbol]

    def build_root_productions(self, name: str) -> list[Production]:
        """Return the productions that accept the rule `name`. Their left side is -1."""
        return self._build_productions(-1, [Expansion((Step(self.symbols[name]),), (None,))])

    def _add_rule(self, name: str, rule: list) -> None:
        symbol = self.symbols[name]
        if name[0] == "_" and rule[0] == "branch" and rule[2][0] == "repeat" and rule[2][2]:
            # A hidden rule that is one nonempty repeat does not share it with other rules.
            rule = ["branch", rule[1], [*rule[2], name]]
            self._inline.add(symbol)
        self._expansions[symbol] = self._expand_rule(rule, Step(0), True)

    def _expand_rule(self, rule: list, context: Step, is_last: bool) -> list[Expansion]:
        match rule:
            case "token", token_id:
                return [Expansion((context._replace(symbol=token_id),), (None,))]
            case "rule", name:
                steps = (
                    [context._replace(symbol=self.symbols[name])] if name in self.symbols else []
                )
                return [Expansion((step,), (None,)) for step in steps]
            case ("eof",):
                return [Expansion((context._replace(symbol=self.end_symbol),), ())]
            case "branch", index, item:
                expansions = self._expand_rule(item, context, is_last)
                return [x._replace(template=(index, *x.template)) for x in expansions]
            case "choice", *items:
                return [x for item in items for x in self._expand_rule(item, context, is_last)]
            case "repeat", item, min_count, *owner:
                step = context._replace(symbol=self._get_repeat_symbol(item, owner))
                return [Expansion((step,), (None, 0)), Expansion((), (0,))][: 2 - min_count]
            case "meta", parameters, item:
                return self._expand_wrapper(parameters, item, context, is_last)
        return self._multiply_expansions(
            self._expand_rule(item, context, is_last and index == len(rule) - 1)
            for index, item in enumerate(rule[1:], 1)
        )

    def _expand_wrapper(
        self, parameters: dict[str, Any], item: list, context: Step, is_last: bool
    ) -> list[Expansion]:
        keys = [key for key in ("precedence", "associativity") if key in parameters]
        inner_context = context._replace(
            **{key: parameters[key] for key in keys},
            alias=tuple(parameters.get("alias", ())) or context.alias,
            field=parameters.get("field", context.field),
            reserved_index=self._reserved_indices.get(
                parameters.get("reserved"), context.reserved_index
            ),
        )
        expansions = self._expand_rule(item, inner_context, is_last)
        if keys and not is_last:
            outer_fields = {key: getattr(context, key) for key in keys}
            expansions = [x.replace_last_step(**outer_fields) for x in expansions]
        if "dynamic" in parameters:
            prefix = Expansion(dynamic_precedence=parameters["dynamic"])
            expansions = [prefix.concatenate(x) for x in expansions]
        return expansions

    def _get_repeat_symbol(self, item: list, owner: list[str]) -> int:
        if (key := json.dumps([item, owner], sort_keys=True)) not in self._repeat_symbols:
            expansions = self._expand_rule(item, Step(0), True)
            symbol = self.first_repeat_symbol + len(self._repeat_symbols)
            self._repeat_symbols[key] = symbol
            self._expansions[symbol] = [Expansion((Step(symbol),) * 2, (None, None)), *expansions]
        return self._repeat_symbols[key]

    def _multiply_expansions(self, factors: Iterable[list[Expansion]]) -> list[Expansion]:
        products = [Expansion()]
        for factor in factors:
            if len(factor) > 1:
                self._expansion_count += len(products) * len(factor)
            if self._expansion_count > MAX_PRODUCTION_COUNT:
                raise GrapeError(
                    f"{self.file_name}: expanding the choices in sequences exceeds the limit of "
                    f"{MAX_PRODUCTION_COUNT:,} productions. Move some choices to hidden rules."
                )
            products = [product.concatenate(x) for product in products for x in factor]
        return products

    def _build_productions(self, lhs: int, expansions: list[Expansion]) -> list[Production]:
        productions: dict[tuple, Production] = {}
        for steps, template, dynamic_precedence in self._substitute_rules(expansions):
            consumed = tuple(step for step in steps if step.symbol != self.end_symbol)
            if steps[: len(consumed)] == consumed:  # Otherwise a token follows the end of the text.
                production = Production(
                    lhs, consumed, template, dynamic_precedence, consumed != steps
                )
                productions.setdefault((steps, dynamic_precedence), production)
        return list(productions.values())

    def _substitute_rules(self, expansions: list[Expansion]) -> list[Expansion]:
        results = []
        for expansion in expansions:
            steps = iter(expansion.steps)
            factors = [[Expansion(dynamic_precedence=expansion.dynamic_precedence)]]
            for index in expansion.template:
                if index is not None:
                    factors.append([Expansion((), (index,))])
                    continue
                while (step := next(steps)).symbol == self.end_symbol:
                    factors.append([Expansion((step,))])
                factors.append(self._substitute_step(step))
            results += self._multiply_expansions([*factors, [Expansion(tuple(steps))]])
        return results

    def _substitute_step(self, step: Step) -> list[Expansion]:
        """Replace a reference to an inline rule, and add the empty form of a nullable rule."""
        symbol = step.symbol
        if symbol in self._token_rules:
            [expansion] = self._expansions[symbol]
            name = self.names[symbol]
            alias = step.alias or (None if name[0] == "_" else (name, True))
            token_step = step._replace(symbol=expansion.steps[0].symbol, alias=alias)
            return [expansion._replace(steps=(token_step,))]
        if symbol in self._inline and symbol not in self._inlined_expansions:
            self._inlined_expansions[symbol] = None  # A recursive reference stays a reference.
            self._inlined_expansions[symbol] = self._substitute_rules(self._expansions[symbol])
        if (expansions := self._inlined_expansions.get(symbol)) is not None:
            return [_apply_context(expansion, step) for expansion in expansions]
        return [Expansion((step,), (None,)), *self._empty_expansions.get(symbol, ())]

    @cached_property
    def _empty_expansions(self) -> dict[int, list[Expansion]]:
        """The first derivation without tokens of each nullable rule."""
        empty: dict[int, list[Expansion]] = {self.end_symbol: [Expansion()]}
        waiting: dict[int, list[tuple[int, Expansion]]] = {}
        pending = [(symbol, x) for symbol in self.names for x in self._expansions[symbol]]
        for symbol, expansion in pending:
            blockers = (step.symbol for step in expansion.steps if step.symbol not in empty)
            if (blocker := next(blockers, None)) is not None:
                waiting.setdefault(blocker, []).append((symbol, expansion))
            elif symbol not in empty:
                end_steps = tuple(x for x in expansion.steps if x.symbol == self.end_symbol)
                children = (empty[x.symbol][0] for x in expansion.steps if x not in end_steps)
                result = Expansion(end_steps)
                for index in expansion.template:
                    part = next(children) if index is None else Expansion((), (index,))
                    result = result.concatenate(part)
                if len(result.template) <= MAX_PRODUCTION_COUNT:
                    empty[symbol] = [result]
                    pending += waiting.pop(symbol, ())
        return empty


def _apply_context(expansion: Expansion, reference: Step) -> Expansion:
    """Give the steps of an inline rule the annotations of `reference`."""
    if not expansion.steps:
        return expansion
    steps = tuple(
        step._replace(
            alias=reference.alias or step.alias,
            field=reference.field or step.field,
            reserved_index=step.reserved_index or reference.reserved_index,
        )
        for step in expansion.steps
    )
    last = steps[-1]
    return expansion._replace(steps=steps).replace_last_step(
        precedence=reference.precedence if last.precedence is None else last.precedence,
        associativity=last.associativity or reference.associativity,
    )
