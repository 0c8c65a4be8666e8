"""A deterministic pushdown automaton over ids, which accepts the valid derivations."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache, partial

import regex

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.analysis import compute_min_step_counts
from grape_cli.grammar.rules import Grammar, Rule
from grape_cli.languages.base import Language
from grape_cli.tokenizer.constraints import Constraints, Expansions, ValueState
from grape_cli.tokenizer.patterns import UNREACHABLE, PatternAutomaton
from grape_cli.tokenizer.values import ByteState, ValueConstraint
from grape_cli.tokenizer.vocabulary import UTF8_ERROR_HANDLER, IdVocabulary


@dataclass(eq=False, slots=True)
class _Symbol:
    """A state of `Constraints`. Lengths are numbers of ids."""

    min_length: int = UNREACHABLE
    # By rule id: the symbols to push, in reverse order, and their minimum length with the rule.
    expansions: dict[int, tuple["_Symbol", ...]] = field(default_factory=dict)
    rule_lengths: dict[int, int] = field(default_factory=dict)
    # From this length on, every id is legal.
    unrestricted_length: int = 0
    legal_ids_by_length: dict[int, frozenset[int]] = field(default_factory=dict)
    value: ValueConstraint | None = None
    special_value: bytes | None = None
    special_followers: tuple["_Symbol", ...] = ()


# A linked list: the top symbol, the rest of the stack, and the minimum length of that rest.
type _Stack = tuple[_Symbol, _Stack, int] | None
# The pending symbols and, within a spelled value, its state and its bytes.
type State = tuple[_Stack, ByteState | None, bytes]
# A value's legal first bytes are assumed not to depend on lengths above this.
_UNRESTRICTED_VALUE_LENGTH = 16


class IdAutomaton:
    """States are immutable, so that the hypotheses of a beam can share them."""

    def __init__(
        self, language: Language, vocabulary: IdVocabulary, constraints: Constraints
    ) -> None:
        self._language, self._vocabulary = language, vocabulary
        self._get_pattern_automaton = cache(PatternAutomaton)
        self.fragment_rule_ids = constraints.fragment_rule_ids
        keywords = (x.encode(errors=UTF8_ERROR_HANDLER) for x in constraints.get_keywords())
        self._keyword_prefixes = {x[:length] for x in keywords for length in range(len(x))}
        states = [constraints.get_state(language.grammar.start)]
        symbols = {states[0]: _Symbol()}
        expansions: dict[Hashable, Expansions] = {}
        for state in states:
            if isinstance(state, ValueState):
                children = list(state.special_case[1]) if state.special_case else []
            else:
                expansions[state] = constraints.expand_state(state)
                children = [child for items in expansions[state].values() for child in items]
            for child in children:
                if child not in symbols:
                    symbols[child] = _Symbol()
                    states.append(child)
        for state, symbol in symbols.items():
            if isinstance(state, ValueState):
                self._initialize_value(symbol, state, symbols)
            else:
                for rule_id, items in expansions[state].items():
                    symbol.expansions[rule_id] = tuple(symbols[x] for x in reversed(items))
        _compute_lengths(list(symbols.values()))
        if symbols[states[0]].min_length == UNREACHABLE:
            raise GrapeError(f"the start symbol {language.grammar.start!r} derives no program")
        self.start: State = (symbols[states[0]], None, 0), None, b""

    def _initialize_value(
        self, symbol: _Symbol, state: ValueState, symbols: dict[Hashable, _Symbol]
    ) -> None:
        terminal = self._language.grammar.terminals[state.terminal]
        accepts_value = partial(self._language.accepts_value, state.terminal)
        pattern = state.pattern or terminal.pattern or ""
        automaton = self._get_pattern_automaton(pattern, terminal.ignore_case)
        symbol.value = ValueConstraint(
            automaton, accepts_value, self._vocabulary, self._keyword_prefixes
        )
        symbol.min_length = symbol.value.compute_min_length()
        symbol.unrestricted_length = symbol.min_length % UNREACHABLE + _UNRESTRICTED_VALUE_LENGTH
        for value, rule_id in self._vocabulary.value_ids[state.terminal].items():
            if accepts_value(value) and (not state.pattern or regex.fullmatch(pattern, value)):
                symbol.expansions[rule_id] = ()
        if state.special_case:
            symbol.special_value = state.special_case[0].encode()
            symbol.special_followers = tuple(symbols[x] for x in reversed(state.special_case[1]))

    def advance_state(self, state: State, token_id: int) -> State | None:
        """Return the state after `token_id`, or None if it is illegal."""
        stack, byte_state, data = state
        if stack is None:
            return None
        symbol, stack, length = stack
        if byte_state is None and token_id in symbol.expansions:
            children = symbol.expansions[token_id]
            if symbol.special_value:
                data = self._vocabulary.values[token_id].encode(errors=UTF8_ERROR_HANDLER)
        elif (value := symbol.value) is None:
            return None
        elif successor := (byte_state := byte_state or value.start).successors.get(token_id):
            return state[0], successor, value.append_byte(data, token_id)
        elif (
            token_id == self._vocabulary.value_end_id
            and byte_state.is_accepting
            and value.accepts_bytes(data)
        ):
            children = ()
        else:
            return None
        if data == symbol.special_value:
            for _ in (children := symbol.special_followers):
                assert stack
                _, stack, length = stack
        for child in children:
            stack = child, stack, length
            length += child.min_length
        return stack, None, b""

    def get_legal_ids(self, state: State, max_length: int = UNREACHABLE // 2) -> frozenset[int]:
        """Return the ids after which the derivation can be completed within `max_length` ids."""
        stack, byte_state, data = state
        if stack is None:
            return frozenset()
        symbol, _, pending_length = stack
        max_length -= pending_length
        if symbol.value and byte_state:
            return symbol.value.get_legal_ids(byte_state, data, max_length)
        if max_length > symbol.unrestricted_length:
            max_length = symbol.unrestricted_length
        if max_length not in symbol.legal_ids_by_length:
            legal_ids = frozenset(x for x, y in symbol.rule_lengths.items() if y <= max_length)
            if symbol.value and max_length > 0:
                legal_ids |= symbol.value.get_legal_ids(symbol.value.start, b"", max_length)
            symbol.legal_ids_by_length[max_length] = legal_ids
        return symbol.legal_ids_by_length[max_length]

    def read_prefix(self, ids: list[int]) -> State | None:
        """Return the state after the program prefix in `ids`, or None if it has `eos_id`."""
        vocabulary, state = self._vocabulary, self.start
        for index in range(vocabulary.find_program_start(ids), len(ids)):
            if state[0] is None and ids[index] == vocabulary.eos_id:
                return None
            if (successor := self.advance_state(state, ids[index])) is None:
                raise vocabulary.build_illegal_id_error(ids, index)
            state = successor
        return state


def _compute_lengths(symbols: list[_Symbol]) -> None:
    """Set the symbols' lengths, and remove the expansions that cannot be completed."""
    names = {symbol: str(index) for index, symbol in enumerate(symbols)}
    rules = []
    for symbol, name in names.items():
        rules += [
            Rule(name, tuple(map(names.__getitem__, x))) for x in {*symbol.expansions.values()}
        ]
        if symbol.min_length < UNREACHABLE:
            rules.append(Rule(name, ("byte",) * (symbol.min_length - 1)))
    grammar = Grammar("0", tuple(rules))
    lengths = compute_min_step_counts(grammar, {*names.values()} - grammar.rule_ids_by_lhs.keys())
    for symbol, name in names.items():
        symbol.min_length = lengths.get(name, UNREACHABLE)
    for symbol in symbols:
        for rule_id, children in list(symbol.expansions.items()):
            if (length := 1 + sum(child.min_length for child in children)) < UNREACHABLE:
                symbol.rule_lengths[rule_id] = length
                symbol.unrestricted_length = max(symbol.unrestricted_length, length)
            else:
                del symbol.expansions[rule_id]
