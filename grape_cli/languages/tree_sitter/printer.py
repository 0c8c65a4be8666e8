"""Choosing the whitespace between tokens, so that the text has the same tokens when parsed.

The tokens are parsed first, which gives the lex mode of each. Each gap then gets the first
separator with which the lexer returns both of its neighbours. An external scanner is opaque, so
its gaps start from the conventions for token names, and are corrected by parsing the text.
"""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from grape_cli.grammar.formats.tree_sitter_patterns import format_pattern
from grape_cli.grammar.patterns import sample_pattern
from grape_cli.languages.tree_sitter.automaton import State
from grape_cli.languages.tree_sitter.parser import (
    BudgetExceededError,
    GlrParser,
    Subtree,
    list_tokens,
)
from grape_cli.languages.tree_sitter.scanner import ContextualLexer, LexMode

SEPARATORS = (" ", "", "\n")
INDENT = "    "
# The number of following characters that can affect how a token is scanned.
LOOKAHEAD_LENGTH = 32
# Most corrections apply to all gaps between the same tokens, so few are needed.
MAX_PARSE_COUNT = 300
# The conventional names of external tokens in which whitespace is content.
_CONTENT_TOKEN_NAME = re.compile(r"(?i)(content|chars|text|fragment|body)$")


class Token(NamedTuple):
    token_id: int
    text: str


class Gap(NamedTuple):
    """The position before `token`. The last gap is before the end of the text."""

    # The empty external tokens in the gap.
    empty_ids: tuple[int, ...]
    token: Token
    mode: LexMode | None
    indent_level: int


# Takes a text. Returns its tokens up to any syntax error, or else including the end of the text.
type Tokenize = Callable[[str], list[Token]]
# A gap's index, or the tokens around and in a gap.
type GapKey = int | tuple[int, tuple[int, ...], int]


class Printer:
    def __init__(self, lexer: ContextualLexer, tokenize: Tokenize | None) -> None:
        """`tokenize` is None if there is no external scanner to consult."""
        self.lexer, self.automaton, self.tokenize = lexer, lexer.automaton, tokenize
        self.definitions, self.external_ids = lexer.hints["tokens"], set(lexer.hints["externals"])
        names = {x: self.definitions[x]["terminal"] or "" for x in self.external_ids}
        self.content_ids = {x for x, name in names.items() if _CONTENT_TOKEN_NAME.search(name)}
        self.other_separators = [
            sample_pattern(format_pattern(expr), random.Random(0))
            for expr in lexer.hints["separators"]
        ]
        self.ids_by_literal: dict[str, list[int]] = {}
        for token_id, definition in enumerate(self.definitions):
            for literal in definition["literals"]:
                self.ids_by_literal.setdefault(literal, []).append(token_id)

    def join_tokens(self, tokens: list[Token]) -> str:
        gaps = list(self._list_gaps(tokens))
        overrides: dict[GapKey, str] = {}
        text = self._format_gaps(gaps, overrides)
        if self.tokenize is None or not all(gap.mode for gap in gaps):
            return text
        tried, index = {text}, _find_mismatch(gaps, self.tokenize(text))
        corrections = _generate_corrections(gaps, index)
        while len(tried) < MAX_PARSE_COUNT and (correction := next(corrections, None)):
            if (candidate := self._format_gaps(gaps, overrides | correction)) not in tried:
                tried.add(candidate)
                if (new_index := _find_mismatch(gaps, self.tokenize(candidate))) > index:
                    text, overrides, index = candidate, overrides | correction, new_index
                    corrections = _generate_corrections(gaps, index)
        return text

    def _list_gaps(self, tokens: list[Token]) -> Iterator[Gap]:
        empty_ids: list[int] = []
        indent_level = 0
        for token, state in self._assign_states([*tokens, Token(self.automaton.end_symbol, "")]):
            if match := self.lexer.layout_tokens.get(token.token_id):
                indent_level += bool(match["indent"]) - bool(match["dedent"])
            if not token.text and token.token_id in self.external_ids:
                empty_ids.append(token.token_id)
            else:
                mode = self.lexer.get_mode(state) if state else None
                yield Gap(tuple(empty_ids), token, mode, indent_level)
                empty_ids = []

    def _assign_states(self, tokens: list[Token]) -> list[tuple[Token, State | None]]:
        """A token after a syntax error, which precedence can cause, has no state."""
        results: list[tuple[Token, State | None]] = [(token, None) for token in tokens]

        def scan(state: State, index: int) -> tuple[Subtree, int] | None:
            token_id, text = tokens[index]
            # Two alternatives that differ only in `token.immediate` are one BNF rule.
            is_literal = text and self.definitions[token_id]["literals"]
            for candidate in (token_id, *(self.ids_by_literal[text] if is_literal else ())):
                if state.terminals >> candidate & 1:
                    results[index] = Token(candidate, text), state
                    return (candidate, None, 0, index, index + 1, state), index + 1
            return None

        with suppress(BudgetExceededError):
            if root := GlrParser(self.automaton, scan).parse(self.automaton.initial_state, 0):
                for token_id, _, _, index, _, state in list_tokens(root):
                    results[index] = Token(token_id, tokens[index].text), state
        return results

    def _format_gaps(self, gaps: list[Gap], overrides: dict[GapKey, str]) -> str:
        """Work backwards, since the scan of a token depends on the text after it."""
        pieces, suffix = [], ""
        for index in reversed(range(len(gaps))):
            gap = gaps[index]
            preferred = overrides.get(index, overrides.get(_get_gap_key(gaps, index)))
            preferred = self._get_default_separator(gaps, index) if preferred is None else preferred
            previous = gaps[index - 1] if index else None
            separators = (
                separator
                for separator in (preferred, *SEPARATORS, *self.other_separators)
                if self._is_valid_separator(previous, separator, gap, suffix)
            )
            separator = next(separators, preferred)
            is_line_start = (separator or (previous.token.text if previous else "")).endswith("\n")
            if is_line_start and gap.token.text[:1].strip() and not self._is_in_content(gap):
                separator += INDENT * gap.indent_level
            pieces.append(separator + gap.token.text)
            suffix = (pieces[-1][:LOOKAHEAD_LENGTH] + suffix)[:LOOKAHEAD_LENGTH]
        return "".join(reversed(pieces))

    def _get_default_separator(self, gaps: list[Gap], index: int) -> str:
        if not index:
            return ""
        previous, gap = gaps[index - 1 : index + 1]
        left, right = previous.token.text, gap.token.text
        if not self.lexer.layout_tokens.keys().isdisjoint(gap.empty_ids):
            return "" if left.endswith("\n") else "\n"
        is_joined = (
            not (left[-1:].strip() and right[:1].strip())
            or left[-1] in "([$"
            or (left[1:].endswith('"') and bool(self.definitions[previous.token[0]]["literals"]))
            or left in (".", "${", "</")
            or right in (")", "]", ",", ";", ".")
            or (
                right in ("(", "[") and (left in (")", "]") or previous.token[0] == self.lexer.word)
            )
            or previous.token.token_id in self.content_ids
            or self._is_in_content(gap)
            # The braces of an interpolation.
            or (left.endswith("{") and self._is_in_content(previous))
            or (right == "}" and self._is_in_content(gaps[index + 1]))
        )
        return "" if is_joined else " "

    def _is_in_content(self, gap: Gap) -> bool:
        """Return whether a space in `gap` could start a token."""
        if gap.mode is None:
            return False
        if (state := gap.mode.initial_state[" "]) is not None and not state.is_skipped:
            return True
        return not self.content_ids.isdisjoint(gap.mode.external_ids)

    def _is_valid_separator(
        self, previous: Gap | None, separator: str, gap: Gap, suffix: str
    ) -> bool:
        token_id, text = gap.token
        following = separator + text + suffix
        if gap.mode and self._is_internal(token_id):
            expected = token_id, len(separator), len(separator + text)
            if self.lexer.scan(gap.mode, following, 0) != expected:
                return False
        if not (previous and previous.mode and self._is_internal(previous.token.token_id)):
            return True
        token_id, text = previous.token
        following = text + following[:LOOKAHEAD_LENGTH]
        return any(
            self.lexer.scan(previous.mode, prefix + following, 0)
            == (token_id, len(prefix), len(prefix + text))
            for prefix in SEPARATORS
        )

    def _is_internal(self, token_id: int) -> bool:
        return token_id == self.automaton.end_symbol or bool(self.definitions[token_id]["expr"])


def _find_mismatch(gaps: list[Gap], tokens: list[Token]) -> int:
    """Return the number of leading gaps whose tokens are those in `tokens`."""
    actual = iter(tokens)
    for index, gap in enumerate(gaps):
        expected = [*(Token(token_id, "") for token_id in gap.empty_ids), gap.token]
        if list(islice(actual, len(expected))) != expected:
            return index
    return len(gaps)


def _generate_corrections(gaps: list[Gap], index: int) -> Iterator[dict[GapKey, str]]:
    """Yield overrides near the mismatch at `index`: for all similar gaps, then for single gaps."""
    if index == len(gaps):
        return
    changes = [{index + x: separator} for separator in SEPARATORS[:2] for x in (0, 1, -1, 2, -2)]
    changes += [{index: "\n"}, {index: " ", index + 1: ""}]
    changes += [dict.fromkeys(range(index, index + length), "") for length in (2, 3, 4)]
    changes = [change for change in changes if all(0 <= x < len(gaps) for x in change)]
    for change in changes:
        yield {_get_gap_key(gaps, x): separator for x, separator in change.items()}
    for change in changes:
        yield dict(change.items())


def _get_gap_key(gaps: list[Gap], index: int) -> GapKey:
    previous_id = gaps[index - 1].token.token_id if index else -1
    return previous_id, gaps[index].empty_ids, gaps[index].token.token_id
