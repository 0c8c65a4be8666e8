"""ANTLR's lexer: the longest match, then the first rule, with modes and commands."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from grape_cli.core.errors import ParseError
from grape_cli.grammar.formats.antlr_lexer import DEFAULT_MODE
from grape_cli.grammar.rules import quote_literal
from grape_cli.languages.antlr.automaton import (
    END_OF_INPUT,
    Automaton,
    BudgetError,
    StackTable,
    State,
)
from grape_cli.languages.generic.lexer import build_parse_error

# The NFA configurations that one text may visit: a few seconds of work, and some per character.
BASE_BUDGET = 3_000_000
BUDGET_PER_CHARACTER = 20
# Rules that match the empty string can change modes, but they can also repeat without end.
MAX_EMPTY_MATCHES = 1000
# Reading further than this past the end of a token is recorded, so that it is not repeated.
MAX_UNRECORDED_LOOKAHEAD = 16


class LexerRule(NamedTuple):
    name: str
    # A token type, "skip" or "more".
    type: str
    # None if the rule does not set the channel.
    is_hidden: bool | None
    mode_commands: list[list[str]]


# A token's type (None if it is skipped or hidden), its end offset and the next mode stack's id.
type Token = tuple[str | None, int, int]


class Lexer:
    def __init__(self, hints: Mapping[str, Any]) -> None:
        self.automaton = Automaton(hints["lexer_rules"])
        self.rules: list[LexerRule] = []
        self.rule_indices: dict[str, range] = {}
        for mode, rules in hints["modes"].items():
            self.rule_indices[mode] = range(len(self.rules), len(self.rules) + len(rules))
            self.rules += [LexerRule(*rule) for rule in rules]
        self.start_states: dict[str, State] = {}
        self.mode_stacks = StackTable()
        self.initial_stack_id = self.mode_stacks.push_item(DEFAULT_MODE, 0)

    def get_start_state(self, stack_id: int) -> State:
        mode = self.mode_stacks.entries[stack_id][0]
        if mode not in self.start_states:
            names = [(index, self.rules[index].name) for index in self.rule_indices[mode]]
            state = self.automaton.build_start_state(names)
            self.start_states[mode] = State(self.automaton, ()) if state is None else state
        return self.start_states[mode]

    def tokenize(self, text: str) -> tuple[list[str], list[str], list[int]]:
        """Return the type, text and start offset of each token that the parser receives."""
        types, texts, offsets = [], [], []
        start = 0
        for token_type, end, _ in self.scan_tokens(text, self.initial_stack_id):
            if token_type:
                types.append(token_type)
                texts.append(text[start:end])
                offsets.append(start)
            start = end
        return types, texts, offsets

    def scan_tokens(
        self, text: str, stack_id: int, open_states: list[State] | None = None
    ) -> Iterator[Token]:
        """Yield the tokens of `text`, or raise `ParseError`.

        If `open_states` is given, more text follows. The state of each match that reads to the end
        of `text` is appended, since the match is longer if that state accepts any of what follows.
        """
        self.automaton.budget = BASE_BUDGET + BUDGET_PER_CHARACTER * len(text)
        length, rules = len(text), self.rules
        offset = token_start = empty_count = 0
        is_hidden = False
        # The pairs of state and offset from which no rule matches.
        failures: set[tuple[State, int]] = set()
        try:
            start_state = self.get_start_state(stack_id)
            while True:
                state: Any = start_state
                rule_index, end, index = state.rule_index, offset, offset
                while index < length:
                    state = state[text[index]]
                    if state is None:
                        break
                    index += 1
                    if state.rule_index >= 0:
                        rule_index, end = state.rule_index, index
                    elif failures and (state, index) in failures:
                        break
                else:
                    if open_states is not None:
                        open_states.append(state)
                    elif (state := state[END_OF_INPUT]) is not None and state.rule_index >= 0:
                        rule_index, end = state.rule_index, length
                if rule_index < 0:
                    if not text:
                        return
                    excerpt = quote_literal(text[token_start : index + 1][:30])
                    raise build_parse_error(text, token_start, f"no token matches {excerpt}")
                if index - end > MAX_UNRECORDED_LOOKAHEAD:
                    state = start_state
                    for position in range(offset, index):
                        state = state[text[position]]
                        if position >= end:
                            failures.add((state, position + 1))
                name, token_type, sets_hidden, mode_commands = rules[rule_index]
                empty_count = empty_count + 1 if end == offset else 0
                if empty_count > MAX_EMPTY_MATCHES:
                    reason = f"only the empty token {name} matches here, and it repeats without end"
                    raise build_parse_error(text, offset, reason)
                if mode_commands:
                    if not (stack_id := self._run_mode_commands(mode_commands, stack_id)):
                        reason = f"the token {name} runs popMode, but the mode stack is empty"
                        raise build_parse_error(text, offset, reason)
                    start_state = self.get_start_state(stack_id)
                if sets_hidden is not None:
                    is_hidden = sets_hidden
                offset = end
                if token_type != "more":
                    yield None if is_hidden or token_type == "skip" else token_type, end, stack_id
                    if end == length:
                        return
                    token_start, is_hidden = end, False
        except BudgetError:
            reason = "lexer budget exceeded: the lexer rules have too many partial matches here"
            raise build_parse_error(text, offset, reason) from None

    def _run_mode_commands(self, commands: list[list[str]], stack_id: int) -> int:
        """Return the id of the new mode stack, or 0 if `popMode` fails."""
        for command, mode in commands:
            if command != "pushMode":
                stack_id = self.mode_stacks.entries[stack_id][1]
            if command != "popMode":
                stack_id = self.mode_stacks.push_item(mode, stack_id)
            elif not stack_id:
                break
        return stack_id

    def matches_token(self, token_type: str, text: str, mode: str) -> bool:
        """Return whether `text` is one token of `token_type` in `mode`."""
        # The token may run `popMode`, so its mode is not at the bottom of the stack.
        commands = [["pushMode", DEFAULT_MODE], ["pushMode", mode]]
        stack_id = self._run_mode_commands(commands, self.initial_stack_id)
        # A token may be valid only before more text, or only at the end of the input.
        open_states: list[State] | None
        for open_states in ([], None):
            try:
                tokens = [token[:2] for token in self.scan_tokens(text, stack_id, open_states)]
            except ParseError:
                continue
            if tokens == [(token_type, len(text))]:
                return True
        return False
