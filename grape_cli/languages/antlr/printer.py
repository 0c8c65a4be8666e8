"""Joining tokens with hidden text, so that the lexer reads the same tokens again."""

import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache

from grape_cli.core.errors import ParseError
from grape_cli.grammar.patterns import sample_pattern
from grape_cli.languages.antlr.automaton import END_OF_INPUT, BudgetError, State
from grape_cli.languages.antlr.lexer import Lexer

# The id of the mode stack, and the DFA states of earlier matches that more text could extend.
type Context = tuple[int, frozenset[State]]
WHITESPACE = (" ", "\n", "\t", "\r\n")
SAMPLES_PER_PATTERN = 20
# The limits of the search: hidden tokens in one separator, separators in one context, and
# contexts per token.
MAX_SEPARATOR_TOKENS = 3
MAX_SEPARATORS = 50
MAX_CONTEXTS_PER_TOKEN = 20


class Printer:
    def __init__(
        self, lexer: Lexer, hidden_patterns: Iterable[str], symbols_by_type: Mapping[str, str]
    ) -> None:
        """`symbols_by_type` maps a token type to its literal, which several types can share."""
        self.lexer, self.hidden_patterns = lexer, hidden_patterns
        self.symbols_by_type = symbols_by_type
        self.append_text = lru_cache(2**16)(self._append_text)
        self.list_separators = lru_cache(2**12)(self._list_separators)

    def join_tokens(self, tokens: list[tuple[str, str]]) -> str:
        """Join pairs of symbol and text, by a depth-first search over separators.

        If no separators give these tokens, they are joined with spaces.
        """
        context: Context = self.lexer.initial_stack_id, frozenset()
        parts: list[str] = []
        choices = [self._iterate_choices(tokens, 0, context)]
        visited: set[tuple[int, Context]] = set()
        while choices and len(visited) <= MAX_CONTEXTS_PER_TOKEN * (len(tokens) + 100):
            if not (choice := next(choices[-1], None)):
                choices.pop()
                continue
            text, context = choice
            if (key := (len(choices), context)) in visited:
                continue
            visited.add(key)
            parts[len(choices) - 1 :] = [text]
            if len(parts) > len(tokens):
                return "".join(parts)
            choices.append(self._iterate_choices(tokens, len(parts), context))
        return " ".join(text for _, text in tokens)

    def _iterate_choices(
        self, tokens: list[tuple[str, str]], index: int, context: Context
    ) -> Iterator[tuple[str, Context]]:
        """Yield each way to write the token at `index`, or the end, and the context after it."""
        symbol, text = tokens[index] if index < len(tokens) else (None, "")
        previous_text = tokens[index - 1][1] if index else ""
        is_spaced = text[:1].strip() and previous_text[-1:].strip()
        for separator, separated in self._iterate_separators(context, bool(is_spaced)):
            if symbol is None:
                if not any(map(_accepts_end, separated[1])):
                    yield separator, separated
                continue
            if result := self.append_text(separated, symbol, text, False):
                yield separator + text, result
            if index == len(tokens) - 1 and (
                result := self.append_text(separated, symbol, text, True)
            ):
                yield separator + text, result

    def _iterate_separators(
        self, context: Context, prefers_space: bool
    ) -> Iterator[tuple[str, Context]]:
        if prefers_space and (result := self.append_text(context, None, " ", False)):
            yield " ", result
        yield "", context
        yield from self.list_separators(context)

    def _list_separators(self, context: Context) -> list[tuple[str, Context]]:
        """Return one separator for each context that hidden tokens lead to, shortest first."""
        visited = {context}
        queue = [("", context, 0)]
        for prefix, previous, token_count in queue:
            if token_count == MAX_SEPARATOR_TOKENS or len(queue) > MAX_SEPARATORS:
                break
            for text in self._hidden_texts:
                if (result := self.append_text(previous, None, text, False)) and (
                    result not in visited
                ):
                    visited.add(result)
                    queue.append((prefix + text, result, token_count + 1))
        return [entry[:2] for entry in queue[1:]]

    @cached_property
    def _hidden_texts(self) -> list[str]:
        rng, texts = random.Random(0), []
        for pattern in self.hidden_patterns:
            samples = {sample_pattern(pattern, rng) for _ in range(SAMPLES_PER_PATTERN)}
            texts += sorted(samples, key=lambda text: (len(text), text))[:2]
        return list(dict.fromkeys([*WHITESPACE, *sorted(filter(None, texts), key=len)]))

    def _append_text(
        self, context: Context, symbol: str | None, text: str, is_last: bool
    ) -> Context | None:
        """Return the next context if `text` is read as one `symbol` (None: hidden text)."""
        stack_id, previous_states = context
        open_states: list[State] = []
        with suppress(ParseError, BudgetError):
            tokens = list(self.lexer.scan_tokens(text, stack_id, None if is_last else open_states))
            # Hidden tokens may precede the token, if they are empty.
            *hidden, (token_type, _, stack_id) = tokens or [("", 0, 0)]
            if any(other_type or (symbol and end) for other_type, end, _ in hidden):
                return None
            if symbol not in (token_type, self.symbols_by_type.get(token_type or "", token_type)):
                return None
            state: State | None
            for state in previous_states:
                for character in text:
                    if (state := state[character]) is None:
                        break
                    if state.rule_index >= 0:
                        return None
                else:
                    open_states.append(state)
            return stack_id, frozenset(open_states)
        return None


def _accepts_end(state: State) -> bool:
    with suppress(BudgetError):
        return (next_state := state[END_OF_INPUT]) is not None and next_state.rule_index >= 0
    return True
