"""tree-sitter's lexer: for each set of valid tokens, a DFA that is built on demand.

Separators are a prefix of every token that is not immediate, so a token such as a newline competes
with them. A completed token ends the match unless a transition has at least its precedence.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import regex

from grape_cli.grammar.formats.tree_sitter_patterns import TokenExpr

# This literal also matches the end of the text, where the end itself is not valid.
NULL = "\0"

# A token id, and the start and end offsets of its text.
type Lexeme = tuple[int, int, int]


class _Transition(NamedTuple):
    """An NFA state that consumes a character. Other NFA states are lists of ε-successors."""

    matches: Callable[[str], Any]
    target: int
    token_id: int
    precedence: int
    is_separator: bool


class _Completion(NamedTuple):
    """An accepting NFA state. The greatest wins."""

    precedence: int
    specificity: int
    negated_token_id: int


@cache
def _compile_class(pattern: str) -> Callable[[str], Any]:
    return regex.compile(pattern).fullmatch


class DfaState(dict[str, "DfaState | None"]):
    """Maps a character to the next state."""

    __slots__ = (
        "completion", "is_skipped", "lexer", "may_have_separators", "token_id", "transitions",
    )  # fmt: skip

    def __init__(self, lexer: "Lexer", nodes: list, is_skipped: bool, is_mixed: bool) -> None:
        self.lexer, self.is_skipped, self.may_have_separators = lexer, is_skipped, is_mixed
        self.transitions = [node for node in nodes if isinstance(node, _Transition)]
        self.completion = max((x for x in nodes if isinstance(x, _Completion)), default=None)
        self.token_id = None if self.completion is None else -self.completion.negated_token_id

    def __missing__(self, char: str) -> "DfaState | None":
        taken = [transition for transition in self.transitions if transition.matches(char)]
        self[char] = None
        if taken and self._can_continue(taken):
            is_skipped = all(transition.is_separator for transition in taken)
            is_mixed = self.may_have_separators or any(x.is_separator for x in taken)
            targets = frozenset(transition.target for transition in taken)
            self[char] = self.lexer.get_dfa_state(targets, is_skipped, is_mixed and not is_skipped)
        return self[char]

    def _can_continue(self, taken: list[_Transition]) -> bool:
        if self.completion is None:
            return True
        if (precedence := max(x.precedence for x in taken)) != self.completion.precedence:
            return precedence > self.completion.precedence
        if all(transition.is_separator for transition in taken):
            return False
        extends_token = any(transition.token_id == self.token_id for transition in taken)
        return extends_token or not any(x.is_separator for x in self.transitions)


class Lexer:
    def __init__(self, hints: Mapping[str, Any]) -> None:
        self.tokens = hints["tokens"]
        self.separators = ["repeat", ["choice", *hints["separators"]], 0, None]
        self.nodes: list[_Transition | _Completion | list[int]] = []
        self.dfa_states: dict[tuple[frozenset[int], bool, bool], DfaState] = {}
        # For each token, its first NFA state without and with separators.
        self.entries: dict[int, tuple[int, int]] = {}
        self.initial_states: dict[int, DfaState] = {}
        # The end of the text follows any separators.
        self.end_symbol = len(self.tokens)
        end_node = self._add_node([])
        self.end_entry = self._add_expr(self.separators, end_node, self.end_symbol, 0, True)

    def get_initial_state(self, terminals: int) -> DfaState:
        """Bit n of `terminals` is set if the token n is valid."""
        token_ids = [x for x in range(self.end_symbol) if terminals >> x & 1]
        entries = [self._get_entries(x)[1] for x in token_ids if self.tokens[x]["expr"]]
        if terminals >> self.end_symbol & 1:
            entries.append(self.end_entry)
        return self.get_dfa_state(frozenset(entries), True, False)

    def get_dfa_state(self, targets: frozenset[int], is_skipped: bool, is_mixed: bool) -> DfaState:
        if (key := (targets, is_skipped, is_mixed)) not in self.dfa_states:
            visited, pending = set(targets), list(targets)
            for index in pending:
                if type(node := self.nodes[index]) is list:
                    pending += [target for target in node if target not in visited]
                    visited.update(node)
            nodes = [self.nodes[index] for index in pending]
            self.dfa_states[key] = DfaState(self, nodes, is_skipped, is_mixed)
        return self.dfa_states[key]

    def scan(self, initial: DfaState, text: str, offset: int, accepts_end: bool) -> Lexeme | None:
        state, accepting_state = initial, None if initial.token_id is None else initial
        start = end = next_start = offset
        for index in range(offset, len(text)):
            if (next_state := state[text[index]]) is None:
                break
            state = next_state
            if state.is_skipped:
                next_start = index + 1
            if state.token_id is not None:
                accepting_state, start, end = state, next_start, index + 1
        else:
            if accepts_end and state.is_skipped:
                return self.end_symbol, len(text), len(text)
            if (
                accepting_state is None
                and state.is_skipped
                and (null_state := state[NULL]) is not None
            ):
                null_id = null_state.token_id
                if null_id is not None and NULL in self.tokens[null_id]["literals"]:
                    return null_id, len(text), len(text)
        if accepting_state is None or (token_id := accepting_state.token_id) is None:
            return None
        if accepting_state.may_have_separators:
            while start < end and self.find_match_end(token_id, text[start:end]) != end - start:
                start += 1
        return token_id, start, end

    def find_match_end(self, token_id: int, text: str, offset: int = 0) -> int | None:
        """Match only the token `token_id`, without separators."""
        if token_id not in self.initial_states:
            entries = frozenset(self._get_entries(token_id)[:1])
            self.initial_states[token_id] = self.get_dfa_state(entries, False, False)
        lexeme = self.scan(self.initial_states[token_id], text, offset, False)
        return lexeme and lexeme[2]

    def get_completion(self, token_id: int) -> _Completion:
        token = self.tokens[token_id]
        expr = token["expr"]
        precedence = expr[1] if expr[0] == "prec" else 0
        while expr[0] == "prec":
            expr = expr[2]
        return _Completion(precedence, 2 * (expr[0] == "text") + token["immediate"], -token_id)

    def _get_entries(self, token_id: int) -> tuple[int, int]:
        if token_id not in self.entries:
            token, completion = self.tokens[token_id], self._add_node(self.get_completion(token_id))
            entry = outer_entry = self._add_expr(token["expr"], completion, token_id, 0, False)
            if not token["immediate"]:
                outer_entry = self._add_expr(self.separators, entry, token_id, 0, True)
            self.entries[token_id] = entry, outer_entry
        return self.entries[token_id]

    def _add_node(self, node: _Transition | _Completion | list[int]) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _add_expr(
        self, expr: TokenExpr, target: int, token_id: int, precedence: int, is_separator: bool
    ) -> int:
        """Add the states that match `expr` and continue at `target`, and return the first."""
        context = token_id, precedence, is_separator
        items: Iterable[TokenExpr] = ()
        match expr:
            case "text", text:
                for char in reversed(text):
                    target = self._add_node(_Transition(char.__eq__, target, *context))
            case "class", pattern:
                return self._add_node(_Transition(_compile_class(pattern), target, *context))
            case "prec", inner_precedence, item:
                return self._add_expr(item, target, token_id, inner_precedence, is_separator)
            case "choice", *alternatives:
                return self._add_node([self._add_expr(x, target, *context) for x in alternatives])
            case "repeat", item, min_count, None:
                successors = [target]
                loop = self._add_node(successors)
                successors.append(self._add_expr(item, loop, *context))
                target, items = successors[1] if min_count else loop, [item] * (min_count - 1)
            case "repeat", item, min_count, max_count:
                exit_target, items = target, [item] * min_count
                for _ in range(max_count - min_count):
                    target = self._add_node([self._add_expr(item, target, *context), exit_target])
            case _:
                items = reversed(expr[1:])
        for item in items:
            target = self._add_expr(item, target, *context)
        return target
