"""The base class of all readers: parsing a file with its notation's grammar, and diagnostics."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree
from lark.exceptions import UnexpectedCharacters, UnexpectedToken

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.grammar.expr import (
    Expr,
    GrammarSource,
    Ref,
    Repeat,
    build_choice,
    build_sequence,
    compute_nesting_depth,
)
from grape_cli.grammar.formats.size_check import check_source_size
from grape_cli.grammar.lower import lower_grammar
from grape_cli.grammar.rules import Grammar, SourceLocation

NESTING_LIMIT_MESSAGE = f"nested deeper than the limit of {limits.MAX_GRAMMAR_NESTING}"
POSTFIX_BOUNDS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
EXCERPT_WIDTH = 70
# A shorter file parses in about a second, so its size is checked only during lowering.
MIN_SIZE_CHECK_LENGTH = 100_000
# The size check applies only if this many tokens parse, since the notation may be a wrong guess.
PROBE_TOKEN_COUNT = 1000


class GrammarSyntaxError(GrapeError):
    """The file is not valid in this notation. `offset` is where parsing failed."""

    def __init__(self, file_name: str, text: str, offset: int, reason: str) -> None:
        line_start = text.rfind("\n", 0, offset) + 1
        prefix = text[max(line_start, offset - EXCERPT_WIDTH) : offset].lstrip()
        excerpt = prefix + text[offset : offset + EXCERPT_WIDTH // 2].partition("\n")[0]
        excerpt = "".join(char if char.isprintable() else " " for char in excerpt)
        line, column = text.count("\n", 0, offset) + 1, offset - line_start + 1
        caret = " " * len(prefix) + "^"
        super().__init__(f"{file_name}:{line}:{column}: {reason}\n  {excerpt}\n  {caret}")
        self.offset = offset


@cache
def _load_parser(syntax_name: str) -> Lark:
    return Lark.open(str(Path(__file__).with_name(f"{syntax_name}.lark")), parser="lalr")


def _has_valid_prefix(parser: Lark, text: str) -> bool:
    try:
        list(islice(parser.parse_interactive(text).iter_parse(), PROBE_TOKEN_COUNT))
    except (UnexpectedCharacters, UnexpectedToken):
        return False
    return True


def format_names(names: Iterable[str], max_count: int = 5) -> str:
    unique_names = list(dict.fromkeys(names))
    omitted_count = len(unique_names) - max_count
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(unique_names[:max_count]) + suffix


class Reader:
    """Reads one file. Each rule or alias `x` of `{syntax_name}.lark` calls the method `visit_x`."""

    format = ""
    syntax_name = ""

    def __init__(self, path: Path, text: str, file_name: str | None = None) -> None:
        # `file_name` is stored in the grammar, so it must not be an absolute path.
        self.path, self.text, self.file_name = path, text, file_name or path.name
        self.source = GrammarSource(self.format, {})

    def build_source(self, start: str | None) -> tuple[GrammarSource, str]:
        """After `parse_text`: return the definitions and the start symbol (`start`, if given)."""
        raise NotImplementedError

    def build_grammar(self, start: str | None) -> Grammar:
        """After `parse_text`: return the lowered grammar."""
        return lower_grammar(*self.build_source(start))

    def is_plausible_notation(self) -> bool:
        """After `parse_text`: return False if the file is more likely in another notation."""
        return True

    def add_note(self, message: str, names: Iterable[str]) -> None:
        """Add a note that lists the `names` to which `message` applies, unless there are none."""
        if formatted_names := format_names(names):
            self.source.notes.append(f"{message}: {formatted_names}.")

    def parse_text(self) -> None:
        parser = _load_parser(self.syntax_name)
        if len(self.text) >= MIN_SIZE_CHECK_LENGTH and _has_valid_prefix(parser, self.text):
            check_source_size(self.file_name, self.text, self.syntax_name)
        try:
            self.tree = parser.parse(self.text + "\n")
        except (UnexpectedCharacters, UnexpectedToken) as error:
            raise self._convert_parse_error(parser, error) from error
        # Visit bottom-up without recursion, since the nesting depth is not validated yet.
        stack, nodes = [self.tree], []
        while stack:
            nodes.append(node := stack.pop())
            stack += [child for child in node.children if isinstance(child, Tree)]
        results: dict[int, Any] = {}
        for node in reversed(nodes):
            arguments = [
                results.pop(id(child)) if isinstance(child, Tree) else child
                for child in node.children
            ]
            results[id(node)] = getattr(self, f"visit_{node.data}")(*arguments)

    def _convert_parse_error(
        self, parser: Lark, error: UnexpectedCharacters | UnexpectedToken
    ) -> GrammarSyntaxError:
        offset, expected = error.pos_in_stream or 0, set()
        actual = self.text[offset : offset + 1]
        if isinstance(error, UnexpectedToken):
            expected = (error.accepts or set()) - {"$END"}
            actual = "" if error.token.type == "$END" else str(error.token)
        if not actual:
            offset, actual = len(self.text.rstrip()), "end of file"
        else:
            actual = "end of line" if actual[0] == "\n" else repr(actual[:30])
        reason = f"unexpected {actual} in this {self.format} grammar"
        if 0 < len(expected) <= 4:
            patterns = {name: parser.get_terminal(name).pattern for name in expected}
            descriptions = sorted(
                repr(pattern.value)
                if pattern.type == "str"
                else name.strip("_").lower().replace("_", " ")
                for name, pattern in patterns.items()
            )
            reason += f"; expected {' or '.join(descriptions)}"
        return GrammarSyntaxError(self.file_name, self.text, min(offset, len(self.text)), reason)

    def get_location(self, token: Token) -> SourceLocation:
        return SourceLocation(self.file_name, token.line or 1)

    def build_error(self, token: Token, reason: str) -> GrapeError:
        return GrammarSyntaxError(self.file_name, self.text, token.start_pos or 0, reason)

    @contextmanager
    def locate_errors(self, token: Token) -> Iterator[None]:
        """Report a `ValueError` about a literal, class or pattern at the location of `token`."""
        try:
            yield
        except ValueError as error:
            raise self.build_error(token, str(error)) from error

    def validate_nesting(self, token: Token, body: Expr) -> Expr:
        if compute_nesting_depth(body) > limits.MAX_GRAMMAR_NESTING + 1:
            raise GrapeError(
                f"{self.get_location(token)}: {str(token)!r} is {NESTING_LIMIT_MESSAGE}"
            )
        return body

    def add_definition(self, token: Token, body: Expr) -> None:
        name, location = self.parse_name(token), self.get_location(token)
        if previous_location := self.source.source_locations.get(name):
            raise GrapeError(f"{location}: {name!r} is already defined at {previous_location}")
        self.source.source_locations[name] = location
        self.source.definitions[name] = self.validate_nesting(token, body)

    def parse_name(self, token: Token) -> str:
        return str(token)

    def parse_count(self, token: Token) -> int:
        if len(token) > 9 or not 0 <= int(token) <= limits.MAX_REPEAT_COUNT:
            raise self.build_error(
                token,
                f"a repeat count must be between 0 and the limit of {limits.MAX_REPEAT_COUNT:,}",
            )
        return int(token)

    def visit_start(self, *items: Any) -> list[Any]:
        """Return the children as a list. Rules that only need that are aliased to `start`."""
        return list(items)

    def visit_reference(self, token: Token) -> Expr:
        return Ref(self.parse_name(token), self.get_location(token))

    def visit_choice(self, *alternatives: Expr) -> Expr:
        return build_choice(alternatives)

    def visit_sequence(self, *items: Expr) -> Expr:
        return build_sequence(items)

    def visit_optional(self, item: Expr) -> Expr:
        return Repeat(item, 0, 1)

    def visit_zero_or_more(self, item: Expr) -> Expr:
        return Repeat(item)

    def visit_postfix(self, item: Expr, operator: Token) -> Expr:
        return Repeat(item, *POSTFIX_BOUNDS[operator[0]], lazy=operator[1:] == "?")

    def visit_counted_repeat(
        self, item: Expr, min_token: Token, max_token: Token | None = None
    ) -> Expr:
        max_count, min_count = self.parse_count(max_token or min_token), self.parse_count(min_token)
        if max_count < min_count:
            raise self.build_error(
                min_token, f"the minimum repeat count {min_count} exceeds the maximum {max_count}"
            )
        return Repeat(item, min_count, max_count)

    def visit_braced_repeat(self, item: Expr, count: Token) -> Expr:
        """Handle a count written as `{2}`, `{2,}` or `{2,5}`."""
        bounds = (count.update(value=bound.strip()) for bound in count[1:-1].split(","))
        min_token, *max_tokens = bounds
        min_token = min_token or count.update(value="0")
        if max_tokens == [""]:
            return Repeat(item, self.parse_count(min_token))
        return self.visit_counted_repeat(item, min_token, *max_tokens)
