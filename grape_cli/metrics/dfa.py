"""DFAAcc: whether two regexes accept the same strings, decided by Brzozowski derivatives.

Terms are interned as integer ids. Unions and intersections are stored as sets, so each regex has
finitely many derivatives. These are the states of its automaton, and are built on demand.
"""

import re
import string
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import Any

from grape_cli.core import limits
from grape_cli.core.errors import ParseError

# The number of terms and derivatives that one comparison may build.
MAX_OPERATION_COUNT = 500_000
MAX_NESTING_DEPTH = 100

CHARACTER_CLASSES = {
    "<num>": string.digits,
    "<let>": string.ascii_letters,
    "<low>": string.ascii_lowercase,
    "<cap>": string.ascii_uppercase,
    "<spec>": "-,;._+:!@#$%&^*=",
}
TOKEN_PATTERN = re.compile(r"<\S[^\s>]*>|\w+|\S")
# Represents every character that occurs in neither regex.
OTHER_CHARACTER = ""


class RegexBudgetError(Exception):
    """A comparison exceeded the limit on operations, nesting depth or repeat counts."""


def are_equivalent(left: str, right: str, constants: Mapping[str, str] | None = None) -> bool:
    """Return False if the budget is exceeded. Raise `ParseError` for a malformed regex."""
    table = TermTable()
    try:
        left_term, right_term = (table.parse_regex(text, constants or {}) for text in (left, right))
        return table.are_equivalent(left_term, right_term)
    except (RegexBudgetError, RecursionError):
        return False


def matches_examples(regex: str, extra: Mapping[str, Any]) -> bool:
    """Return whether `regex` matches all of `extra["accepted"]` and none of `extra["rejected"]`."""
    table = TermTable()
    try:
        term = table.parse_regex(regex, extra.get("constants", {}))
        accepts_text = partial(table.accepts_text, term)
        accepts_positives = all(map(accepts_text, extra.get("accepted", ())))
        return accepts_positives and not any(map(accepts_text, extra.get("rejected", ())))
    except (ParseError, RegexBudgetError, RecursionError):
        return False


class TermTable:
    def __init__(self) -> None:
        self.term_ids: dict[tuple, int] = {}
        self.nodes: list[tuple] = []
        # Whether each term accepts the empty string.
        self.nullable: list[bool] = []
        self.derivatives: dict[tuple[int, str], int] = {}
        self.operation_count = 0
        self.empty_set = self.build_character_set("")
        self.epsilon = self._intern_term(True, "epsilon")
        self.any_string = self._intern_term(True, "not", self.empty_set)
        self.any_character = self._intern_term(False, "any")

    def _count_operations(self, count: int = 1) -> None:
        self.operation_count += count
        if self.operation_count > MAX_OPERATION_COUNT:
            raise RegexBudgetError

    def _intern_term(self, nullable: bool, *node: object) -> int:
        if node not in self.term_ids:
            self._count_operations()
            self.term_ids[node] = len(self.nodes)
            self.nodes.append(node)
            self.nullable.append(nullable)
        return self.term_ids[node]

    def build_character_set(self, characters: str) -> int:
        return self._intern_term(False, "set", frozenset(characters))

    def build_literal(self, text: str) -> int:
        return self.build_concatenation(*map(self.build_character_set, text))

    def build_concatenation(self, *terms: int) -> int:
        if self.empty_set in terms:
            return self.empty_set

        def prepend_term(tail: int, head: int) -> int:
            if self.epsilon in (head, tail):
                return tail if head == self.epsilon else head
            nullable = self.nullable[head] and self.nullable[tail]
            return self._intern_term(nullable, "concat", head, tail)

        return reduce(prepend_term, reversed(terms), self.epsilon)

    def build_repetition(self, term: int, min_count: int, max_count: int | None) -> int:
        if max_count is not None and max_count < min_count:
            return self.empty_set
        if max_count == 0:
            return self.epsilon
        if (term, min_count, max_count) == (self.any_character, 0, None):
            return self.any_string
        nullable = min_count == 0 or self.nullable[term]
        return self._intern_term(nullable, "repeat", term, min_count, max_count)

    def build_complement(self, term: int) -> int:
        operator, *operands = self.nodes[term]
        if operator == "not":
            return operands[0]
        return self._intern_term(not self.nullable[term], "not", term)

    def combine_terms(self, operator: str, terms: Iterable[int]) -> int:
        """Return the union of `terms` if `operator` is "or", or their intersection if "and"."""
        identity, absorbing, quantifier = self.empty_set, self.any_string, any
        if operator == "and":
            identity, absorbing, quantifier = absorbing, identity, all
        operands: set[int] = set()
        for term in terms:
            operands.update(self.nodes[term][1] if self.nodes[term][0] == operator else (term,))
        self._count_operations(len(operands) // 8)
        operands.discard(identity)
        if absorbing in operands:
            return absorbing
        if len(operands) < 2:
            return operands.pop() if operands else identity
        nullable = quantifier(self.nullable[operand] for operand in operands)
        return self._intern_term(nullable, operator, frozenset(operands))

    def compute_derivative(self, term: int, character: str) -> int:
        """Return the term that accepts `suffix` exactly if `term` accepts `character + suffix`."""
        if (cached := self.derivatives.get((term, character))) is not None:
            return cached
        self._count_operations()
        match self.nodes[term]:
            case "set", characters:
                derivative = self.epsilon if character in characters else self.empty_set
            case ("any",):
                derivative = self.epsilon
            case "not", operand:
                derivative = self.build_complement(self.compute_derivative(operand, character))
            case "concat", head, tail:
                head_derivative = self.compute_derivative(head, character)
                derivative = self.build_concatenation(head_derivative, tail)
                if self.nullable[head]:
                    tail_derivative = self.compute_derivative(tail, character)
                    derivative = self.combine_terms("or", (derivative, tail_derivative))
            case "repeat", operand, min_count, max_count:
                min_count = 0 if self.nullable[operand] else max(min_count - 1, 0)
                tail = self.build_repetition(operand, min_count, max_count and max_count - 1)
                head_derivative = self.compute_derivative(operand, character)
                derivative = self.build_concatenation(head_derivative, tail)
            case operator, operands:
                derivatives = [self.compute_derivative(operand, character) for operand in operands]
                derivative = self.combine_terms(operator, derivatives)
            case _:
                derivative = self.empty_set
        self.derivatives[term, character] = derivative
        return derivative

    def accepts_text(self, term: int, text: str) -> bool:
        return self.nullable[reduce(self.compute_derivative, text, term)]

    def are_equivalent(self, left: int, right: int) -> bool:
        """Search the product automaton breadth first for a string that only one term accepts."""
        character_sets = [node[1] for node in self.nodes if node[0] == "set"]
        # One character represents all those that belong to the same sets.
        alphabet = {
            tuple(character in members for members in character_sets): character
            for character in sorted({OTHER_CHARACTER}.union(*character_sets))
        }.values()
        queue, visited = [(left, right)], {(left, right)}
        for left, right in queue:
            if self.nullable[left] != self.nullable[right]:
                return False
            for character in alphabet if left != right else ():
                state = (
                    self.compute_derivative(left, character),
                    self.compute_derivative(right, character),
                )
                if state not in visited:
                    self._count_operations()
                    visited.add(state)
                    queue.append(state)
        return True

    def parse_regex(self, regex: str, constants: Mapping[str, str]) -> int:
        """Return the term for `regex`. Whitespace between its tokens is optional."""
        tokens = TOKEN_PATTERN.findall(regex)[::-1]

        def consume_token(*expected: str) -> str:
            if not tokens or (expected and tokens[-1] not in expected):
                raise ParseError(f"malformed regex: expected {' or '.join(expected) or 'a token'}")
            return tokens.pop()

        def parse_argument(depth: int) -> int | str:
            """Return a term, or a token whose interpretation depends on the operator."""
            token = consume_token()
            if not tokens or tokens[-1] != "(":
                return token
            if depth == MAX_NESTING_DEPTH:
                raise RegexBudgetError
            arguments: list[int | str] = []
            while consume_token(*((",", ")") if arguments else ("(",))) != ")":
                arguments.append(parse_argument(depth + 1))
            return apply_operator(token, arguments)

        def resolve_term(argument: int | str) -> int:
            if isinstance(argument, int):
                return argument
            if argument in constants:
                return self.build_literal(constants[argument])
            if argument in CHARACTER_CLASSES:
                return self.build_character_set(CHARACTER_CLASSES[argument])
            if argument == "<any>":
                return self.any_character
            if len(argument) == 3 and argument[0] == "<":
                return self.build_character_set(argument[1])
            raise ParseError(f"{argument!r} is not a character, a class or a defined constant")

        def parse_count(argument: int | str) -> int:
            if isinstance(argument, int) or not re.fullmatch("[0-9]{1,9}", argument):
                raise ParseError("malformed regex: expected a repeat count")
            if int(argument) > limits.MAX_REPEAT_COUNT:
                raise RegexBudgetError
            return int(argument)

        def apply_operator(operator: str, arguments: list[int | str]) -> int:
            match operator, *arguments:
                case "const", str(text) if len(text) > 2 and text[0] == "<":
                    return self.build_literal(text[1:-1])
                case "notcc", operand:
                    complement = self.build_complement(resolve_term(operand))
                    return self.combine_terms("and", (self.any_character, complement))
                case "not", operand:
                    return self.build_complement(resolve_term(operand))
                case "and" | "or", left, right:
                    return self.combine_terms(operator, (resolve_term(left), resolve_term(right)))
                case "concat", left, right:
                    return self.build_concatenation(resolve_term(left), resolve_term(right))
                case "optional", operand:
                    return self.build_repetition(resolve_term(operand), 0, 1)
                case "star", operand:
                    return self.build_repetition(resolve_term(operand), 0, None)
                case "startwith", operand:
                    return self.build_concatenation(resolve_term(operand), self.any_string)
                case "endwith", operand:
                    return self.build_concatenation(self.any_string, resolve_term(operand))
                case "contain", operand:
                    term = resolve_term(operand)
                    return self.build_concatenation(self.any_string, term, self.any_string)
                case "repeat", operand, count:
                    term = resolve_term(operand)
                    return self.build_repetition(term, parse_count(count), parse_count(count))
                case "repeatatleast", operand, min_count:
                    term = resolve_term(operand)
                    return self.build_repetition(term, parse_count(min_count), None)
                case "repeatrange", operand, min_count, max_count:
                    return self.build_repetition(
                        resolve_term(operand), parse_count(min_count), parse_count(max_count)
                    )
            raise ParseError(f"no operator {operator!r} takes these {len(arguments)} arguments")

        root = resolve_term(parse_argument(0))
        if tokens:
            raise ParseError(f"malformed regex: unexpected trailing token {tokens[-1]!r}")
        return root
