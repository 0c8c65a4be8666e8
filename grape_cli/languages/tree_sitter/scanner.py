"""The next token in a parse state: external tokens, keywords, reserved words and extras."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from grape_cli.grammar.formats.tree_sitter_patterns import contains_repeat
from grape_cli.grammar.formats.tree_sitter_tokens import LAYOUT_TOKEN_NAME
from grape_cli.languages.tree_sitter.automaton import Automaton, State
from grape_cli.languages.tree_sitter.lexer import DfaState, Lexeme, Lexer
from grape_cli.languages.tree_sitter.package import CompiledPackage, Leaf, PackageTree
from grape_cli.languages.tree_sitter.parser import BudgetExceededError, GlrParser, Subtree

# A cursor is an offset, shifted by this many bits, plus the number of empty tokens at the offset.
CURSOR_SHIFT = 13
_EMPTY_COUNT_MASK = (1 << CURSOR_SHIFT) - 1


class MissingScannerError(Exception):
    """The external token `token_id` could occur at `offset`, and nothing can determine it."""

    def __init__(self, token_id: int, offset: int) -> None:
        self.token_id, self.offset = token_id, offset


class LexMode(NamedTuple):
    initial_state: DfaState
    # The parse state's terminals, and the tokens that start an extra.
    terminals: int
    external_ids: list[int]


class ContextualLexer:
    """The lexer of the tokens that the grammar defines, restricted to a parse state."""

    def __init__(self, hints: Mapping[str, Any], automaton: Automaton, lexer: Lexer) -> None:
        self.hints, self.automaton, self.lexer, self.word = hints, automaton, lexer, hints["word"]
        self.extra_terminals = _build_set(x for x in hints["extras"] if isinstance(x, int))
        for state in automaton.extra_states:
            self.extra_terminals |= state.terminals & (1 << automaton.end_symbol) - 1
        self.keyword_candidates = {
            token_id
            for token_id, token in enumerate(hints["tokens"])
            if token["expr"] and not token["immediate"] and not contains_repeat(token["expr"])
        }
        self.layout_tokens = {
            token_id: match
            for token_id in hints["externals"]
            if (match := LAYOUT_TOKEN_NAME.search(hints["tokens"][token_id]["terminal"] or ""))
        }
        self.modes: dict[int, LexMode] = {}

    def get_mode(self, state: State) -> LexMode:
        if (mode := self.modes.get(state.terminals)) is None:
            terminals, reserved = state.terminals | self.extra_terminals, self.hints["reserved"]
            index = self.automaton.get_reserved_index(state)
            reserved_words = _build_set(reserved[index][1]) if reserved and index is not None else 0
            mode = self.modes[state.terminals] = LexMode(
                self.lexer.get_initial_state(terminals | reserved_words),
                terminals,
                [token_id for token_id in self.hints["externals"] if terminals >> token_id & 1],
            )
        return mode

    def scan(self, mode: LexMode, text: str, offset: int) -> Lexeme | None:
        accepts_end = bool(mode.terminals >> self.automaton.end_symbol & 1)
        lexeme = self.lexer.scan(mode.initial_state, text, offset, accepts_end)
        if lexeme is None or self.word is None or mode.terminals >> self.word & 1:
            return lexeme
        token_id, start, end = lexeme
        if self._is_keyword(token_id, text[start:end]):  # A keyword cannot be a word's prefix.
            word_end = self.lexer.find_match_end(self.word, text, start) or end
            return (self.word, start, word_end) if word_end > end else lexeme
        return lexeme

    def _is_keyword(self, token_id: int, text: str) -> bool:
        if token_id not in self.keyword_candidates or not text[:1].isidentifier():
            return False
        completion, word_completion = map(self.lexer.get_completion, (token_id, self.word))
        return (
            completion.precedence == word_completion.precedence
            and completion > word_completion
            and self.lexer.find_match_end(self.word, text) == len(text)
        )


class ProgramScanner:
    """Supplies one program's tokens to a `GlrParser`, without the extras."""

    def __init__(
        self,
        lexer: ContextualLexer,
        package: CompiledPackage | None,
        terminator_ids: set[int],
        program: str,
    ) -> None:
        """`terminator_ids` are the external tokens that may stand for a line break."""
        self.lexer, self.automaton, self.package = lexer, lexer.automaton, package
        self.terminator_ids, self.program = terminator_ids, program
        # Each stack version scans the same extras, so nested ones would take exponential time.
        self.extra_ends: dict[tuple[State, int], int] = {}
        self.tree: PackageTree | None = None
        # For each cursor at which no token is valid, the cursor after the extras there.
        self.error_cursors: dict[int, int] = {}

    def scan(self, state: State, cursor: int) -> tuple[Subtree, int] | None:
        terminals, first_cursor = state.terminals, cursor
        if terminals >> self.automaton.end_of_extra & 1:
            return (self.automaton.end_of_extra, None, 0, 0, 0, state), cursor
        mode = self.lexer.get_mode(state)
        while lexeme := self._scan_lexeme(mode, cursor):
            token_id, start, end = lexeme
            next_cursor = max(end << CURSOR_SHIFT, cursor + 1)
            if next_cursor & _EMPTY_COUNT_MASK == _EMPTY_COUNT_MASK:
                raise BudgetExceededError(cursor)
            if terminals >> token_id & 1:
                return (token_id, None, 0, start, end, state), next_cursor
            if not mode.terminals >> token_id & 1 or not (
                next_cursor := self._skip_extra(token_id, cursor, next_cursor)
            ):
                break
            cursor = next_cursor
        self.error_cursors[first_cursor] = cursor
        return None

    def _skip_extra(self, token_id: int, cursor: int, next_cursor: int) -> int:
        """Return the cursor after the extra that starts with `token_id`, or 0 if there is none."""
        for extra_state in self.automaton.extra_states:
            if extra_state.terminals >> token_id & 1:
                if (key := (extra_state, cursor)) not in self.extra_ends:
                    parser = GlrParser(self.automaton, self.scan)
                    parser.parse(extra_state, cursor)
                    self.extra_ends[key] = parser.end_cursor if parser.end_cursor > cursor else 0
                return self.extra_ends[key]
        return next_cursor

    def _scan_lexeme(self, mode: LexMode, cursor: int) -> Lexeme | None:
        offset = cursor >> CURSOR_SHIFT
        if mode.external_ids and self.package:
            self.tree = self.tree or self.package.parse(self.program)
            leaves, index = self.tree.leaves.get(offset, ()), cursor & _EMPTY_COUNT_MASK
            if index < len(leaves) and (leaf := leaves[index]).token_ids:
                token_ids = [x for x in leaf.token_ids if x in mode.external_ids]
                if len(token_ids) == 1 and (lexeme := self._convert_leaf(token_ids[0], leaf)):
                    return lexeme
        lexeme = self.lexer.scan(mode, self.program, offset)
        if lexeme and mode.external_ids and not self.package:
            start = lexeme[1]
            if start < len(self.program) and (index := self.program.find("\n", offset, start)) >= 0:
                for token_id in self.terminator_ids.intersection(mode.external_ids):
                    raise MissingScannerError(token_id, index)
        return lexeme

    def _convert_leaf(self, token_id: int, leaf: Leaf) -> Lexeme | None:
        text, token = self.program[leaf.start : leaf.end], self.lexer.hints["tokens"][token_id]
        if len(token["literals"]) > 1 and text not in token["literals"]:
            return None  # A derivation cannot represent it.
        is_padding = token_id in self.lexer.layout_tokens and not token["expr"] and text.isspace()
        return token_id, leaf.end if is_padding else leaf.start, leaf.end


def _build_set(token_ids: Iterable[int]) -> int:
    return sum(1 << token_id for token_id in set(token_ids))
