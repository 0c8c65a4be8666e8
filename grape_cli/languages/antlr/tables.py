"""The parser's view of a grammar: ordered alternatives, operator loops and lookahead sets.

As in ANTLR, a left-recursive rule is parsed as an operand followed by a loop over its operators.
The earlier an operator's alternative, the higher its precedence.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.formats.antlr_parser import EOF
from grape_cli.grammar.formats.syntax import format_names
from grape_cli.grammar.rules import Grammar, is_literal

# An instruction is a tuple of an opcode, an operand, a precedence and the next instruction.
#   LITERAL, VALUE  Match a token of the operand's type. Its text is a step only for VALUE.
#   CALL            Parse the operand, a `Nonterminal`, with operators of at least the precedence.
#   JUMP            Continue with the operand, as the last symbol of an alternative.
#   LOOP            Continue with an operator of less than the precedence, or return.
#   END             Match the end of the input.
#   RETURN          Return to the caller.
LITERAL, VALUE, RETURN, CALL, JUMP, LOOP, END = range(7)
type Instruction = tuple[int, Any, int, Any]
RETURN_INSTRUCTION: Instruction = (RETURN, None, 0, None)
EOF_TYPE_ID = 0
# The type of tokens that no rule references.
UNUSED_TYPE_ID = 1
# This type replaces an unexpected token. It may follow every rule, so that the search reaches every
# instruction that could have matched there.
PROBE_TYPE_ID = 2


class Alternative(NamedTuple):
    # None for the exit from an operator loop.
    rule_id: int | None
    instruction: Instruction
    precedence: int = 0


EXIT = Alternative(None, RETURN_INSTRUCTION)


class Nonterminal(dict[int, list[Alternative]]):
    """Maps the next token's type id to the alternatives that it allows, last one first."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, name: str) -> None:
        self.name = name
        self.alternatives: list[Alternative] = []
        self.is_nullable = False
        # Sets of token types, as bit masks.
        self.first = 0
        self.follow = 1 << PROBE_TYPE_ID
        self.lookaheads: list[int] = []

    def __missing__(self, type_id: int) -> list[Alternative]:
        if not self.lookaheads:
            for alternative in self.alternatives:
                first, is_nullable = compute_first(alternative.instruction)
                self.lookaheads.append(first | self.follow if is_nullable else first)
        mask = 1 << type_id
        pairs = zip(self.alternatives, self.lookaheads, strict=True)
        self[type_id] = selected = [x for x, lookahead in pairs if lookahead & mask][::-1]
        return selected


class OperatorLoop(Nonterminal):
    """The operators of a left-recursive rule. Its `follow` has no operators of its own."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.selections: dict[tuple[int, int, int], list[Alternative]] = {}

    def select_alternatives(self, type_id: int, minimum: int, limit: int) -> list[Alternative]:
        """Return the operators with `minimum <= precedence < limit` and the exit, last first."""
        if (selected := self.selections.get(key := (type_id, minimum, limit))) is None:
            operators = [x for x in self[type_id] if x is not EXIT]
            selected = [x for x in operators if minimum <= x.precedence < limit]
            if self.follow >> type_id & 1 or any(x.precedence < minimum for x in operators):
                selected.insert(0, EXIT)
            self.selections[key] = selected
        return selected


def iterate_instructions(instruction: Instruction) -> Iterator[Instruction]:
    while instruction is not RETURN_INSTRUCTION:
        yield instruction
        instruction = instruction[3]


def iterate_prefix(instruction: Instruction) -> Iterator[Any]:
    """Yield each type id or `Nonterminal` that can be leftmost, and None if all can be empty."""
    for _, operand, _, _ in iterate_instructions(instruction):
        yield operand
        if isinstance(operand, int) or not operand.is_nullable:
            return
    yield None


def compute_first(instruction: Instruction) -> tuple[int, bool]:
    """Return the types that can start the remainder of an alternative, and if it can be empty."""
    first = 0
    for operand in iterate_prefix(instruction):
        if operand is None:
            return first, True
        first |= 1 << operand if isinstance(operand, int) else operand.first
    return first, False


class ParseTables:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.hints = grammar, grammar.hints["antlr"]
        self.type_ids = {EOF: EOF_TYPE_ID, "<unused>": UNUSED_TYPE_ID, "<probe>": PROBE_TYPE_ID}
        names = [name for name in grammar.rule_ids_by_lhs if name not in grammar.terminals]
        self.nonterminals = {name: Nonterminal(name) for name in names}
        self.loops = {
            name: OperatorLoop(name)
            for name in names
            if any(grammar.rules[x].rhs[:1] == (name,) for x in grammar.rule_ids_by_lhs[name])
        }
        greedy_names = {x for x in grammar.helpers if x[-1] in "*?"} - set(self.hints["nongreedy"])
        for name, nonterminal in self.nonterminals.items():
            self._add_alternatives(name)
            if name in greedy_names:
                nonterminal.alternatives.sort(key=lambda x: x.instruction is RETURN_INSTRUCTION)
        end = (END, EOF_TYPE_ID, 0, RETURN_INSTRUCTION)
        self.start: Instruction = (CALL, self.nonterminals[grammar.start], 0, end)
        self.start[1].follow |= 1 << EOF_TYPE_ID
        nonterminals = [*self.nonterminals.values(), *self.loops.values()]
        _mark_nullable(nonterminals)
        self._compute_first_sets(nonterminals)
        _compute_follow_sets(nonterminals)

    def _add_alternatives(self, name: str) -> None:
        grammar, loop = self.grammar, self.loops.get(name)
        rule_ids = grammar.rule_ids_by_lhs[name]
        suffix_operators: list[Alternative] = []
        for precedence, rule_id in zip(range(len(rule_ids), 0, -1), rule_ids, strict=True):
            rule = grammar.rules[rule_id]
            associativity = self.hints["associativity"].get(rule.label)
            for symbols in self._list_variants(rule_id):
                is_operator = loop is not None and symbols[:1] == [(name, False)]
                symbols = symbols[is_operator:]
                instruction = RETURN_INSTRUCTION
                has_operand = symbols[-1:] == [(name, False)] and associativity != "none"
                if loop is not None and has_operand:
                    # The operand takes all operators down to `minimum`, so the loop need not.
                    minimum = precedence + (is_operator and associativity != "right")
                    instruction = (LOOP, loop, minimum, instruction)
                    instruction = (CALL, self.nonterminals[symbols.pop()[0]], minimum, instruction)
                elif loop is not None:
                    instruction = (LOOP, loop, sys.maxsize, instruction)
                alternative = Alternative(rule_id, self._compile(symbols, instruction), precedence)
                if loop is None or not is_operator:
                    self.nonterminals[name].alternatives.append(alternative)
                else:
                    (loop.alternatives if has_operand else suffix_operators).append(alternative)
        if loop is not None:
            loop.alternatives += [*suffix_operators, EXIT]

    def _list_variants(self, rule_id: int) -> Iterator[list[tuple[str, bool]]]:
        """Yield the rule's symbols as token types and rule names, each with if it is a literal."""
        rule, literals = self.grammar.rules[rule_id], self.hints["literals"]
        default = [[literals[symbol][0] if symbol in literals else symbol for symbol in rule.rhs]]
        for names in self.hints["variants"].get(rule.label, default):
            symbols = iter(rule.rhs)
            yield [(name, name != EOF and is_literal(next(symbols))) for name in names]

    def _compile(self, symbols: list[tuple[str, bool]], instruction: Instruction) -> Instruction:
        for name, is_constant in reversed(symbols):
            if name in self.nonterminals:
                is_jump = instruction is RETURN_INSTRUCTION and name not in self.loops
                instruction = (JUMP if is_jump else CALL, self.nonterminals[name], 0, instruction)
            else:
                opcode = END if name == EOF else LITERAL if is_constant else VALUE
                type_id = self.type_ids.setdefault(name, len(self.type_ids))
                instruction = (opcode, type_id, 0, instruction)
        return instruction

    def _compute_first_sets(self, nonterminals: list[Nonterminal]) -> None:
        left_corners: dict[Nonterminal, list[Nonterminal]] = {x: [] for x in nonterminals}
        for nonterminal in nonterminals:
            for alternative in nonterminal.alternatives:
                for operand in iterate_prefix(alternative.instruction):
                    if isinstance(operand, int):
                        nonterminal.first |= 1 << operand
                    elif operand is not None:
                        left_corners[nonterminal].append(operand)
        try:
            for nonterminal in TopologicalSorter(left_corners).static_order():
                for operand in left_corners[nonterminal]:
                    nonterminal.first |= operand.first
        except CycleError as error:
            raise self._build_cycle_error(error.args[1]) from None

    def _build_cycle_error(self, cycle: list[Nonterminal]) -> GrapeError:
        defined = self.grammar.defined
        if names := [x.name for x in cycle if x.name in defined and type(x) is Nonterminal]:
            reason = f"indirect left recursion, as in {format_names(names)}"
        else:
            # A helper's name starts with the name of its rule, or of the rule that it repeats.
            names = re.findall(r"\w+", cycle[0].name)
            reason = f"a loop whose body can be empty, as in {cycle[0].name}"
        return GrapeError(
            f"{self.grammar.source_locations[names[0]]}: cannot parse programs with this grammar: "
            f"ANTLR does not allow {reason}"
        )


def _mark_nullable(nonterminals: list[Nonterminal]) -> None:
    # For each nonterminal, the alternatives that are nullable up to a reference to it.
    waiting: dict[Nonterminal, list[tuple[Nonterminal, Instruction]]] = {}
    pending = [(x, item.instruction) for x in nonterminals for item in x.alternatives]
    while pending:
        owner, instruction = pending.pop()
        operand = instruction[1]
        if instruction is RETURN_INSTRUCTION:
            owner.is_nullable = True
            pending += waiting.pop(owner, ())
        elif isinstance(operand, Nonterminal):
            queue = pending if operand.is_nullable else waiting.setdefault(operand, [])
            queue.append((owner, instruction[3]))


def _compute_follow_sets(nonterminals: list[Nonterminal]) -> None:
    right_corners: dict[Nonterminal, set[Nonterminal]] = {x: set() for x in nonterminals}
    for nonterminal in nonterminals:
        for alternative in nonterminal.alternatives:
            follow, is_last = 0, True
            instructions = list(iterate_instructions(alternative.instruction))
            for opcode, operand, precedence, _ in reversed(instructions):
                if isinstance(operand, int):
                    follow, is_last = 1 << operand, False
                    continue
                # `OperatorLoop` decides by precedence which operators follow an operand.
                if opcode != CALL or not precedence:
                    operand.follow |= follow
                    if is_last:
                        right_corners[nonterminal].add(operand)
                follow = operand.first | follow if operand.is_nullable else operand.first
                is_last = is_last and operand.is_nullable
    pending = nonterminals[::-1]
    while pending:
        nonterminal = pending.pop()
        for operand in right_corners[nonterminal]:
            if nonterminal.follow & ~operand.follow:
                operand.follow |= nonterminal.follow
                pending.append(operand)
