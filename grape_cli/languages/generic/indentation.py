"""Significant indentation, by the rules of Lark's `PythonIndenter`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from grape_cli.languages.generic.lexer import Lexer, Token, TokenTypeIndex, build_parse_error
from grape_cli.languages.generic.productions import Scanner

TAB_WIDTH = 8
# What a printed block is indented by, unless the derivation's newline tokens say otherwise.
DEFAULT_INDENT = "    "
_BRACKET_DEPTH_CHANGES = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_INDENTATION = re.compile(r"[ \t]*")


def measure_indentation(indentation: str) -> int:
    return indentation.count(" ") + TAB_WIDTH * indentation.count("\t")


class ScanState(NamedTuple):
    offset: int = 0
    # The indentation of each open block, and of the current line.
    block_widths: tuple[int, ...] = (0,)
    line_width: int = 0
    bracket_depth: int = 0
    follows_newline: bool = False


class IndentationScanner:
    """Adds indent and dedent tokens to a scanner. Its offsets are indices into `states`."""

    def __init__(self, lexer: Lexer, text: str, scanner: Scanner) -> None:
        self.lexer, self.text, self.scanner = lexer, text, scanner
        self.indent_id, self.dedent_id = lexer.indentation_type_ids.values()
        self.newline_id = lexer.type_ids[lexer.newline_symbol]
        self.newline = lexer.token_types[self.newline_id]
        self.states = [ScanState()]
        self.state_indices: dict[ScanState, int] = {}

    def __call__(self, index: int, accepted_types: TokenTypeIndex) -> list[Token]:
        tokens = []
        for type_id, value, state in self._scan_tokens(self.states[index], accepted_types):
            if type_id in accepted_types.by_id:
                # The parsers need each token to end after it starts.
                if self.state_indices.get(state, 0) <= index:
                    self.state_indices[state] = len(self.states)
                    self.states.append(state)
                tokens.append((type_id, value, self.state_indices[state]))
        return tokens

    def _scan_tokens(
        self, state: ScanState, accepted_types: TokenTypeIndex
    ) -> Iterator[tuple[int, str | None, ScanState]]:
        offset, block_widths, line_width, bracket_depth, follows_newline = state
        if line_width > block_widths[-1]:
            yield self.indent_id, None, state._replace(block_widths=(*block_widths, line_width))
            return
        if line_width < block_widths[-1]:
            if line_width in block_widths:
                yield self.dedent_id, None, state._replace(block_widths=block_widths[:-1])
            elif not bracket_depth:
                reason = "this line's indentation matches no enclosing block"
                raise build_parse_error(self.text, offset, reason)
            return
        start, end = self._find_newline(offset)
        # Lark skips newlines in brackets. They are tokens there only if the grammar needs them.
        if not end or bracket_depth:
            yield from self._scan_past_newlines(state, accepted_types)
        if end or (start == len(self.text) and not follows_newline):
            # The last line need not end with a newline.
            value = None if self.newline.literal else self.text[start:end] or "\n"
            end = end or start
            width = self._measure_line(end, line_width)
            yield self.newline_id, value, ScanState(end, block_widths, width, bracket_depth, True)
        if end and not offset:
            yield from self._scan_past_newlines(state, accepted_types)

    def _scan_past_newlines(
        self, state: ScanState, accepted_types: TokenTypeIndex
    ) -> Iterator[tuple[int, str | None, ScanState]]:
        offset, block_widths, line_width, bracket_depth, _ = state
        while (newline := self._find_newline(offset))[1]:
            offset = newline[1]
        if newline[0] == len(self.text) and line_width:
            closed = state._replace(block_widths=block_widths[:-1], line_width=block_widths[-2])
            yield self.dedent_id, None, closed
            return
        for type_id, value, end in self.scanner(offset, accepted_types):
            if type_id != self.newline_id:
                literal = self.lexer.token_types[type_id].literal or ""
                depth = max(0, bracket_depth + _BRACKET_DEPTH_CHANGES.get(literal, 0))
                yield type_id, value, ScanState(end, block_widths, line_width, depth)

    def _find_newline(self, offset: int) -> tuple[int, int]:
        """Return the span of a newline token after `offset`, or the next token's start and 0."""
        for start in self.lexer.skip_ignored(self.text, offset):
            if (end := self.newline.find_match_end(self.text, start)) > start:
                return start, end
        return start, 0

    def _measure_line(self, offset: int, previous_width: int) -> int:
        """Return the indentation of the line at `offset`, or `previous_width` if it is blank."""
        start, newline_end = self._find_newline(offset)
        if newline_end or start == len(self.text):
            return previous_width if newline_end else 0
        indentation = _INDENTATION.match(self.text, self.text.rfind("\n", 0, offset) + 1)
        return measure_indentation(indentation[0] if indentation else "")
