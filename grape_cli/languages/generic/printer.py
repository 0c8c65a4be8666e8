"""Joining tokens into text that is lexed as the same tokens."""

import random
import string
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import groupby, pairwise

import regex

from grape_cli.grammar.patterns import sample_pattern
from grape_cli.languages.generic.indentation import DEFAULT_INDENT, measure_indentation
from grape_cli.languages.generic.lexer import WORD_PATTERN, FollowerLookup, Lexer, TokenType

# A token's type and its text.
PrintedToken = tuple[TokenType, str]
_SEPARATOR_SAMPLE_COUNT = 20


class Printer:
    def __init__(self, lexer: Lexer, get_followers: FollowerLookup) -> None:
        self.lexer, self.get_followers = lexer, get_followers
        self._get_separator = lru_cache(2**16)(self._select_separator)

    def join_tokens(self, tokens: list[PrintedToken]) -> str:
        """Join `tokens` with spaces, except where a space would change the tokenization."""
        if self.lexer.indentation_type_ids:
            return "".join(self._indent_lines(tokens))
        return self._join_line(tokens)

    def _join_line(self, tokens: list[PrintedToken]) -> str:
        tokens = [token for token in tokens if token[1]]
        parts = [text for _, text in tokens[:1]]
        for left, right in pairwise(tokens):
            parts += (self._get_separator(*left, *right), right[1])
        return "".join(parts)

    def _indent_lines(self, tokens: list[PrintedToken]) -> Iterator[str]:
        """Keep the indentation in each newline token, unless it contradicts the nesting."""
        lexer = self.lexer
        indent, dedent = (lexer.token_types[x] for x in lexer.indentation_type_ids.values())
        layout_types = (indent, dedent, lexer.get_token_type(lexer.newline_symbol))
        indentations, line_break, nesting_changes = [""], "", []
        for is_layout, group in groupby(tokens, lambda token: token[0] in layout_types):
            line = list(group)
            if is_layout:
                line_break = "".join(text for _, text in line)
                nesting_changes = [token_type for token_type, _ in line]
                continue
            prefix = line_break.rstrip(" \t")
            indentation = line_break[len(prefix) :]
            width = measure_indentation(indentation)
            for token_type in nesting_changes:
                if token_type is indent:
                    is_deeper = width > measure_indentation(indentations[-1])
                    indentations.append(
                        indentation if is_deeper else indentations[-1] + DEFAULT_INDENT
                    )
                elif token_type is dedent and len(indentations) > 1:
                    indentations.pop()
            if width != measure_indentation(indentations[-1]):
                indentation = indentations[-1]
            if nesting_changes and not prefix.endswith("\n"):
                prefix += "\n"
            yield prefix + indentation + self._join_line(line)
            line_break = ""
        yield line_break

    def _select_separator(
        self, left_type: TokenType, left: str, right_type: TokenType, right: str
    ) -> str:
        whitespace = self.lexer.ignored_whitespace
        default = whitespace[0] if whitespace else ""
        candidates = [*whitespace, ""]
        left_consumes = left_type.find_match_end(left + default) > len(left)
        is_consumed = left_consumes or right_type.find_match_end(default + right) > len(right)
        is_consumed = is_consumed or self._joins_other_token(
            (left_type, left), default, (right_type, right)
        )
        if is_consumed and not WORD_PATTERN.fullmatch(left[-1] + right[0]):
            candidates = ["", *whitespace]  # `"new york"`, not `" new york "`
        if not whitespace and self._ignored_texts and self._can_merge(left, right):
            candidates = [*(text for text in self._ignored_texts if len(text) == 1), ""]
        for separator in candidates + self._ignored_texts:
            text, right_start = left + separator + right, len(left + separator)
            if (
                len(left) <= left_type.find_match_end(text) <= right_start
                and right_start in self.lexer.skip_ignored(text, len(left))
                and right_type.find_match_end(text, right_start) == len(text)
            ):
                return separator
        return default

    def _joins_other_token(self, left: PrintedToken, separator: str, right: PrintedToken) -> bool:
        """Return whether Lark could lex `separator` as part of a token, such as a string's text."""
        lexer, (left_type, left_text), (right_type, right_text) = self.lexer, left, right
        if not (lexer.follows_lark and separator):
            return False
        followers = self.get_followers(lexer.type_ids[left_type.symbols[0]])
        return any(
            token_type.find_match_end(separator + right_text) > 0
            for _, token_type in followers[separator]
        ) or any(
            token_type.find_match_end(left_text + separator) > len(left_text)
            and lexer.type_ids[right_type.symbols[0]] in self.get_followers(type_id).by_id
            for type_id, token_type in lexer.pattern_types[left_text[0]]
        )

    def _can_merge(self, left: str, right: str) -> bool:
        """Return whether some token type matches past the end of `left` if `right` is adjacent."""
        return any(
            token_type.find_match_end(left + right) > len(left)
            for _, token_type in self.lexer.lookahead_types[left[0]]
        )

    @cached_property
    def _ignored_texts(self) -> list[str]:
        """The separators of a grammar that ignores no whitespace, shortest first."""
        if self.lexer.ignored_whitespace:
            return []
        texts, rng = set(string.punctuation), random.Random(0)
        for token_type in self.lexer.ignored_types.by_id.values():
            with suppress(regex.error, RecursionError):
                pattern = token_type.pattern or ""
                texts |= {sample_pattern(pattern, rng) for _ in range(_SEPARATOR_SAMPLE_COUNT)}
        ignored = [x for x in texts if x and self.lexer.skip_ignored(x, 0)[-1] == len(x)]
        return sorted(ignored, key=lambda text: (len(text), text))[:_SEPARATOR_SAMPLE_COUNT]
