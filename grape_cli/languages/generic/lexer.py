"""The lexer for a user's grammar."""

__lazy_modules__ = ["lark.utils"]

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from itertools import islice, product

import regex
from lark.utils import get_regexp_width

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.rules import Grammar, Terminal, decode_literal, is_literal

# A type id (an index into `Lexer.token_types`), a value (None for a literal) and an end offset.
Token = tuple[int, str | None, int]
EOF_TYPE_ID = 0
MATCH_TIMEOUT_SECONDS = 5.0
_LOOKAROUND_PATTERN = regex.compile(r"\(\?<?[=!]|\\[bBmM]")
_LAZY_QUANTIFIER_PATTERN = regex.compile(r"(?<!\\)[*+?}]\?")
WORD_PATTERN = regex.compile(r"\w+")
# The pattern of a keyword whose spelling is a value.
_KEYWORD_PATTERN = regex.compile(r"\(\?i:[\w ]+\)|\w+")
_CONTROL_ESCAPE_PATTERN = regex.compile(r"\\[nftr]")
_WHITESPACE_PATTERN = regex.compile(r"\s+")


class TokenType:
    """A literal, or a pattern that one or more open terminals have in common."""

    def __init__(self, symbol: str, terminal: Terminal, longest_match: bool = False) -> None:
        self.symbols = [symbol]
        self.priority = terminal.priority
        self.literal = decode_literal(symbol) if is_literal(symbol) else None
        self.pattern = terminal.pattern if self.literal is None else regex.escape(self.literal)
        self.case_sensitive_literal = None if terminal.ignore_case else self.literal
        self.is_keyword = bool(_KEYWORD_PATTERN.fullmatch(self.pattern or ""))
        self.flags = regex.IGNORECASE if terminal.ignore_case else 0
        if longest_match and self.pattern and not _LAZY_QUANTIFIER_PATTERN.search(self.pattern):
            self.flags |= regex.POSIX  # Select the longest alternative instead of the first.

    @cached_property
    def compiled_pattern(self) -> regex.Pattern:
        try:
            return regex.compile("(?!)" if self.pattern is None else self.pattern, self.flags)
        except (regex.error, RecursionError) as error:
            raise GrapeError(f"the pattern of {self.symbols[0]} is not valid: {error}") from error

    @cached_property
    def lark_rank(self) -> tuple[int, int, int]:
        """Lark tries tokens by priority, then longest possible match, then length of pattern."""
        pattern = self.pattern or ""
        max_length = get_regexp_width(pattern)[1]
        return -self.priority, -max_length, -len(_CONTROL_ESCAPE_PATTERN.sub("_", pattern))

    def find_match_end(self, text: str, start: int = 0) -> int:
        """Return the end offset of the match at `start`, or -1."""
        if (literal := self.case_sensitive_literal) is not None:
            return start + len(literal) if text.startswith(literal, start) else -1
        try:
            match = self.compiled_pattern.match(text, start, timeout=MATCH_TIMEOUT_SECONDS)
        except (TimeoutError, MemoryError):
            raise self._build_timeout_error(text, start) from None
        return match.end() if match else -1

    def match_exactly(self, text: str, start: int, end: int) -> regex.Match | None:
        """Return a complete match of `text[start:end]`, or else a partial one."""
        try:
            return self.compiled_pattern.fullmatch(
                text, start, end, partial=True, timeout=MATCH_TIMEOUT_SECONDS
            )
        except (TimeoutError, MemoryError):
            raise self._build_timeout_error(text, start) from None

    def _build_timeout_error(self, text: str, start: int) -> ParseError:
        reason = (
            f"matching the pattern of {self.symbols[0]} exceeded the timeout of "
            f"{MATCH_TIMEOUT_SECONDS:g} seconds or the available memory"
        )
        return build_parse_error(text, start, reason)

    def find_all_match_ends(self, text: str, start: int, followers: "TokenTypeIndex") -> list[int]:
        """Return the ends of the greedy match and of each that `followers` can follow, descending.

        Testing every length would take time quadratic in the length of the token.
        """
        limit = start + 1
        while limit < len(text) and self.match_exactly(text, start, limit):
            limit = min(len(text), 2 * limit - start)
        greedy_end, ends = self.find_match_end(text, start), []
        for end in range(limit, start, -1):
            is_followed = end == len(text) or any(
                x.literal is None or x.find_match_end(text, end) > 0
                for _, x in followers[text[end]]
            )
            match = is_followed and self.match_exactly(text, start, end)
            if end == greedy_end or (match and not match.partial):
                ends.append(end)
        return ends

    def consumes_text(self, text: str) -> bool:
        return self.find_match_end(text) == len(text)

    def can_start_with(self, character: str) -> bool:
        if self.case_sensitive_literal is not None:
            return self.case_sensitive_literal[0] == character
        if _LOOKAROUND_PATTERN.search(self.pattern or ""):
            return True
        return bool(self.match_exactly(character, 0, 1))


class TokenTypeIndex(dict[str, list[tuple[int, TokenType]]]):
    """A set of token types with their ids, lazily indexed by first character."""

    def __init__(self, token_types: Iterable[tuple[int, TokenType]]) -> None:
        self.by_id = dict(token_types)

    def __missing__(self, character: str) -> list[tuple[int, TokenType]]:
        self[character] = [item for item in self.by_id.items() if item[1].can_start_with(character)]
        return self[character]


# Returns the token types that can come directly after a token of the given type id.
FollowerLookup = Callable[[int], TokenTypeIndex]


class Lexer:
    """A contextual lexer: it returns all tokens that the parser accepts next, by priority."""

    def __init__(self, grammar: Grammar) -> None:
        self.longest_match = grammar.hints.get("lexer") == "longest"
        self.scannerless = grammar.hints.get("lexer") == "scannerless"
        # Grammars that were stored without this hint keep their choice among parses.
        self.follows_lark = "lark" in grammar.hints
        self.token_types = [TokenType("the end of the program", Terminal())]
        self.type_ids: dict[str, int] = {}
        type_ids_by_key: dict[tuple, int] = {}
        for symbol in dict.fromkeys(symbol for rule in grammar.rules for symbol in rule.rhs):
            if symbol in grammar.terminals or symbol not in grammar.rule_ids_by_lhs:
                terminal = grammar.terminals.get(symbol, Terminal())
                pattern = terminal.pattern
                key = symbol if pattern is None else (pattern, terminal.ignore_case)
                priority = terminal.priority if self.follows_lark else 0
                type_id = type_ids_by_key.setdefault((key, priority), len(self.token_types))
                self.type_ids[symbol] = type_id
                if type_id == len(self.token_types):
                    self.token_types.append(TokenType(symbol, terminal, self.longest_match))
                else:
                    self.token_types[type_id].symbols.append(symbol)
        # The indent symbol, then the dedent symbol. Their tokens have no text.
        *block_symbols, self.newline_symbol = grammar.hints.get("indentation", [""])
        self.indentation_type_ids: dict[str, int] = {}
        for symbol in block_symbols:
            self.indentation_type_ids[symbol] = len(self.token_types)
            self.token_types.append(TokenType(symbol, Terminal()))
        priorities = grammar.hints.get("lark", {}).get("ignore_priorities", {})
        ignored_types = [
            TokenType(f"/{x}/", Terminal(x, priorities.get(x, 0)), self.longest_match)
            for x in grammar.ignore
        ]
        if self.follows_lark:
            ignored_types.sort(key=lambda token_type: token_type.lark_rank)
        self.ignored_types = TokenTypeIndex(enumerate(ignored_types))
        all_ids = set(range(len(self.token_types)))
        literal_ids = {type_id for type_id in all_ids if self.token_types[type_id].literal}
        self.literal_types = self.build_index(literal_ids)
        self.pattern_types = self.build_index(all_ids - literal_ids)
        # For this index, `scan_tokens` tests a pattern only on its first character.
        self.lookahead_types = self.build_index(all_ids)
        # In ANTLR a keyword is never an identifier. In other formats, keywords are contextual.
        self.reserves_keywords = self.longest_match and grammar.format.startswith("antlr")
        self.get_index = lru_cache(2**12)(self.build_index)

    def get_token_type(self, symbol: str) -> TokenType:
        return self.token_types[self.type_ids[symbol]]

    def build_index(self, type_ids: Iterable[int]) -> TokenTypeIndex:
        return TokenTypeIndex((type_id, self.token_types[type_id]) for type_id in sorted(type_ids))

    def skip_ignored(self, text: str, offset: int) -> list[int]:
        """Return `offset`, and the end offset of each consecutive ignored token after it."""
        offsets = [offset]
        while offset < len(text):
            for _, token_type in self.ignored_types[text[offset]]:
                if (end := token_type.find_match_end(text, offset)) > offset:
                    offsets.append(offset := end)
                    break
            else:
                break
        return offsets

    def scan_tokens(
        self,
        text: str,
        get_followers: FollowerLookup | None,
        is_dynamic: bool,
        offset: int,
        accepted_types: TokenTypeIndex,
    ) -> list[Token]:
        """Return the tokens after the ignored text at `offset`, then those that start within it.

        In a Lark grammar, a token that outranks the ignored one comes first. With `is_dynamic`,
        as for Lark's Earley parser, every token does. Patterns match greedily, and with
        `get_followers` also at other lengths.
        """
        starts = self.skip_ignored(text, offset)
        tokens = self._match_tokens(text, get_followers, starts[-1], accepted_types)
        for index in range(len(starts) - 2, -1, -1):
            start, ignored_end = starts[index : index + 2]
            if matches := self._match_tokens(text, get_followers, start, accepted_types):
                preferred = [
                    token
                    for token in (matches if self.follows_lark else ())
                    if is_dynamic or self._outranks_ignored(token, text, start, ignored_end)
                ]
                distinct: dict[tuple[int, int], Token] = {}
                for token in (*preferred, *tokens, *matches):
                    distinct.setdefault(token[::2], token)
                tokens = list(distinct.values())
        return tokens

    def _match_tokens(
        self,
        text: str,
        get_followers: FollowerLookup | None,
        start: int,
        accepted_types: TokenTypeIndex,
    ) -> list[Token]:
        if start == len(text):
            return [(EOF_TYPE_ID, None, start)] if EOF_TYPE_ID in accepted_types.by_id else []
        matches: list[Token] = []
        for type_id, token_type in accepted_types[text[start]]:
            if token_type.literal is not None:
                end = token_type.find_match_end(text, start)
                if end > start and not (
                    self.longest_match and self._is_identifier_prefix(text, start, end)
                ):
                    matches.append((type_id, None, end))
            elif accepted_types is self.lookahead_types:
                matches.append((type_id, "", start + 1))
            elif get_followers and self.scannerless:
                ends = token_type.find_all_match_ends(text, start, get_followers(type_id))
                matches += [(type_id, text[start:end], end) for end in ends]
            elif (end := token_type.find_match_end(text, start)) > start:
                value = self._strip_ignored_suffix(token_type, text[start:end])
                if not (self.reserves_keywords and self.find_keyword(value)):
                    matches.append((type_id, value, end))
                if get_followers and not self.longest_match:
                    prefixes = self._find_word_prefixes(token_type, value)
                    matches += [(type_id, prefix, start + len(prefix)) for prefix in prefixes]
        if len(matches) > 1:
            matches.sort(key=self._compute_sort_key)
        return matches

    def _outranks_ignored(self, token: Token, text: str, start: int, ignored_end: int) -> bool:
        token_type = self.token_types[token[0]]
        ignored_type = next(
            x for _, x in self.ignored_types[text[start]] if x.find_match_end(text, start) > start
        )
        if token_type.literal and token[2] == ignored_end:
            return token_type.priority >= ignored_type.priority
        return token_type.lark_rank < ignored_type.lark_rank

    def _is_identifier_prefix(self, text: str, start: int, end: int) -> bool:
        """Return whether `text[start:end]` is a proper prefix of a name, as `class` in `classy`."""
        word = WORD_PATTERN.match(text, start, end + 1)
        if word is None or word.end() <= end:
            return False
        candidates = self.pattern_types[text[start]]
        return any(token_type.consumes_text(word[0]) for _, token_type in candidates)

    def _find_word_prefixes(self, token_type: TokenType, value: str) -> list[str]:
        """Return the prefixes of `value` that end before whitespace and match `token_type`."""
        spaces = islice(_WHITESPACE_PATTERN.finditer(value, 1), 100)
        prefixes = (value[: space.start()] for space in spaces)
        return [prefix for prefix in prefixes if token_type.consumes_text(prefix)]

    def _compute_sort_key(self, token: Token) -> tuple[int, ...]:
        type_id, value, end = token
        priority = self.token_types[type_id].priority
        if self.longest_match:
            return -end, -priority, value is not None
        if not self.follows_lark or value is None:
            return -priority, -end, value is not None
        token_type = self.token_types[type_id]
        return -priority, -end, True, not token_type.is_keyword, *token_type.lark_rank

    def _strip_ignored_suffix(self, token_type: TokenType, value: str) -> str:
        """Remove trailing whitespace that the grammar ignores, if the remainder still matches."""
        if value[-1:].isspace() and not self.follows_lark and (stripped := value.rstrip()):
            is_ignored = self.skip_ignored(value, len(stripped))[-1] == len(value)
            if is_ignored and token_type.consumes_text(stripped):
                return stripped
        return value

    def find_keyword(self, value: str) -> str | None:
        """Return the symbol of the literal that matches `value`, or None."""
        for _, token_type in self.literal_types[value[0]] if value else ():
            if token_type.consumes_text(value):
                return token_type.symbols[0]
        return None

    def is_single_token(self, token_type: TokenType, value: str) -> bool:
        """Return whether `value` is lexed as exactly one token of `token_type`."""
        if self.scannerless:
            match = token_type.match_exactly(value, 0, len(value))
            return bool(match and not match.partial)
        # A pattern with a lookbehind or a lookahead is tested next to each literal.
        literal_types = self.literal_types.by_id.values()
        left_contexts, right_contexts = (
            ["", *self.ignored_whitespace, *(other.literal or "" for other in literal_types)]
            if lookaround in (token_type.pattern or "")
            else [""]
            for lookaround in ("(?<=", "(?=")
        )
        has_ignored_prefix = not self.follows_lark and self.skip_ignored(value, 0)[-1]
        stripped = value.lstrip() if has_ignored_prefix else value
        if self._strip_ignored_suffix(token_type, value) != value or 0 < token_type.find_match_end(
            stripped
        ) == len(stripped) < len(value):
            return False  # Its leading or trailing whitespace would be ignored.
        return any(
            token_type.find_match_end(left + value + right, len(left)) == len(left + value)
            for left, right in product(left_contexts, right_contexts)
        )

    @cached_property
    def ignored_whitespace(self) -> list[str]:
        return [character for character in " \n\t" if self.skip_ignored(character, 0)[-1]]


def build_parse_error(text: str, offset: int, reason: str) -> ParseError:
    line = text.count("\n", 0, offset) + 1
    return ParseError(reason, line, offset - text.rfind("\n", 0, offset))
