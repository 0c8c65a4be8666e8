"""Compiling a token's definition, with its references inlined, to one regular expression."""

import math
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import regex
from lark.utils import get_regexp_width

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.grammar.expr import (
    Choice,
    Except,
    Expr,
    Literal,
    Pattern,
    Ranges,
    Ref,
    Repeat,
    Sequence,
    get_children,
)
from grape_cli.grammar.formats.characters import (
    EMPTY_CLASS,
    build_character_class,
    complement_ranges,
    count_code_points,
    escape_regex,
)
from grape_cli.grammar.formats.syntax import NESTING_LIMIT_MESSAGE
from grape_cli.grammar.rules import SourceLocation

MAX_PATTERN_LENGTH = 1_000_000
MAX_TOTAL_PATTERN_LENGTH = 4 * limits.MAX_GRAMMAR_BYTES
_LENGTH_LIMIT_MESSAGE = (
    f"the expanded pattern exceeds the limit of {MAX_PATTERN_LENGTH:,} characters"
)
_DEPTH_LIMIT_MESSAGE = f"its groups and token references are {NESTING_LIMIT_MESSAGE}"
_ATOM = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*+\]|\\[pP]\{[^}]*\}|\\.|[^\\]", re.DOTALL)


class PatternError(ValueError):
    """A definition cannot be compiled to a regular expression."""


class Fragment(NamedTuple):
    """A regular expression that is safe to concatenate, and the bounds of its match length."""

    regex: str
    min_length: int
    max_length: float
    # The code points that it matches, if it always matches one character from a known set.
    ranges: Ranges = ()
    depth: int = 0
    # The definitions in progress that it can recurse into before consuming a character.
    left_references: frozenset[str] = frozenset()


@lru_cache(maxsize=4096)
def compute_length_bounds(pattern: str) -> tuple[int, float]:
    """Return the minimum and maximum match length of a user's pattern, or raise `PatternError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # Compiling unrolls counted repeats, so check their size first.
            counts = [int(count) for count in re.findall(r"(?<![\\upPx])\{(\d+)[,}]", pattern)]
            if max(counts, default=0) > MAX_PATTERN_LENGTH:
                raise PatternError(_LENGTH_LIMIT_MESSAGE)
            min_length, max_length = get_regexp_width(pattern)
            if max(min_length, len(pattern)) > MAX_PATTERN_LENGTH:
                raise PatternError(_LENGTH_LIMIT_MESSAGE)
            regex.compile(pattern)
    except PatternError:
        raise
    except RecursionError as error:
        raise PatternError(f"the regular expression is {NESTING_LIMIT_MESSAGE}") from error
    except (regex.error, ValueError, OverflowError, KeyError) as error:
        raise PatternError(f"invalid regular expression: {error}") from error
    return min_length, max_length if max_length <= MAX_PATTERN_LENGTH else math.inf


def scope_flags(pattern: str, flags: str = "") -> str:
    """Wrap `pattern` in a group to which `flags` and its leading inline flags are local."""
    if inline_flags := re.match(r"\(\?([imsux]+)\)", pattern):
        pattern, flags = pattern[inline_flags.end() :], flags + inline_flags[1]
    flags = "".join(flag for flag in "imsx" if flag in flags)
    # The newline terminates a comment on a verbose pattern's last line.
    return f"(?{flags}:{pattern}{chr(10) * ('x' in flags)})" if flags else pattern


class PatternCompiler:
    """Compiles expressions whose references are defined in `definitions`.

    With `lark_compatible`, each pattern has the text that lark generates, since pattern length
    breaks ties between its terminals. Otherwise a definition may be recursive, as in nested
    comments.
    """

    def __init__(self, definitions: Mapping[str, Expr], lark_compatible: bool = False) -> None:
        self.definitions, self.lark_compatible = definitions, lark_compatible
        self.fragment_cache: dict[str, Fragment] = {}
        self.alias_targets: dict[str, Expr] = {}
        # The definitions being compiled, each with whether it has referenced itself.
        self.in_progress: dict[str, bool] = {}
        self.total_length = 0

    def compile_token(
        self, expr: Expr, name: str, location: SourceLocation | str
    ) -> tuple[str, bool]:
        """Return a pattern for the nonempty matches of `expr`, and whether `expr` is nullable."""
        try:
            fragment = self.compile_expr(expr)
            pattern = (fragment if fragment.min_length else self._compile_nonempty(expr)).regex
        except PatternError as error:
            raise GrapeError(f"{location}: token {name!r}: {error}") from error
        return pattern if self.lark_compatible else _number_groups(pattern), not fragment.min_length

    def resolve_alias(self, expr: Expr) -> Expr:
        """Follow references from an `expr` that has compiled, with path compression."""
        aliases = []
        while isinstance(expr, Ref):
            aliases.append(expr.name)
            expr = self.alias_targets.get(expr.name, self.definitions[expr.name])
        self.alias_targets |= dict.fromkeys(aliases, expr)
        return expr

    def compile_expr(self, expr: Expr, recursion_depth: int = 0) -> Fragment:
        if recursion_depth > 3 * limits.MAX_GRAMMAR_NESTING:
            raise PatternError(_DEPTH_LIMIT_MESSAGE)
        if isinstance(expr, Ref):
            return self._compile_reference(expr.name, recursion_depth)
        children = []
        for child_expr in get_children(expr):
            children.append(self.compile_expr(child_expr, recursion_depth + 1))
            self.total_length += len(children[-1].regex)
            if self.total_length > MAX_TOTAL_PATTERN_LENGTH:
                raise PatternError(
                    "the expanded patterns exceed the limit of "
                    f"{MAX_TOTAL_PATTERN_LENGTH:,} characters in total"
                )
        fragment = self._combine_fragments(expr, children)
        for child in children:
            if child.left_references:
                left_references = fragment.left_references | child.left_references
                fragment = fragment._replace(left_references=left_references)
            if child.min_length and isinstance(expr, Sequence):
                break
        if max(len(fragment.regex), fragment.min_length) > MAX_PATTERN_LENGTH:
            raise PatternError(_LENGTH_LIMIT_MESSAGE)
        if fragment.depth > limits.MAX_GRAMMAR_NESTING:
            raise PatternError(_DEPTH_LIMIT_MESSAGE)
        return fragment

    def _compile_reference(self, name: str, recursion_depth: int) -> Fragment:
        if name in self.fragment_cache:
            return self.fragment_cache[name]
        if name not in self.definitions:
            raise PatternError(f"it references {name.strip()!r}, which is not defined as a token")
        if name in self.in_progress:
            if self.lark_compatible:
                raise PatternError(f"{name!r} is recursive; define it as a rule")
            self.in_progress[name] = True
            call = f"(?&{_encode_group_name(name)})"
            return Fragment(call, 1, math.inf, left_references=frozenset([name]))
        self.in_progress[name] = False
        try:
            fragment = self.compile_expr(self.definitions[name], recursion_depth + 1)
        finally:
            is_recursive = self.in_progress.pop(name)
        if name in fragment.left_references:
            raise PatternError(f"{name.strip()!r} is left-recursive, so matching cannot terminate")
        if is_recursive:
            group = f"(?P<{_encode_group_name(name)}>{fragment.regex})"
            fragment = fragment._replace(
                regex=group, max_length=math.inf, ranges=(), depth=fragment.depth + 1
            )
        if not any(self.in_progress.values()):
            self.fragment_cache[name] = fragment
        return fragment

    def _combine_fragments(self, expr: Expr, children: list[Fragment]) -> Fragment:
        depth = max((child.depth for child in children), default=0)
        match expr:
            case Literal(text, ignore_case):
                escaped = re.escape(text) if self.lark_compatible else escape_regex(text)
                ranges = ((ord(text), ord(text)),) if len(text) == 1 and not ignore_case else ()
                return Fragment(
                    scope_flags(escaped, "i" * ignore_case), len(text), len(text), ranges
                )
            case Pattern(pattern, ranges):
                min_length, max_length = (1, 1) if ranges else compute_length_bounds(pattern)
                if "|" in pattern and not ranges:
                    pattern = f"(?:{pattern})"
                return Fragment(pattern, min_length, max_length, ranges)
            case Sequence() | Choice() if len(children) == 1:
                return children[0]
            case Sequence():
                pattern = "".join(child.regex for child in children)
                min_length = sum(child.min_length for child in children)
                max_length = sum(child.max_length for child in children)
                return Fragment(pattern, min_length, max_length, (), depth)
            case Choice():
                return self._build_alternation(children, depth)
            case Repeat(_, min_count, max_count, lazy):
                [item] = children
                is_atom = not self.lark_compatible and _ATOM.fullmatch(item.regex)
                pattern = item.regex if is_atom else f"(?:{item.regex})"
                pattern += _format_quantifier(min_count, max_count) + "?" * lazy
                max_length = (
                    item.max_length and max_count != 0 and item.max_length * (max_count or math.inf)
                )
                return Fragment(pattern, item.min_length * min_count, max_length, (), depth + 1)
        assert isinstance(expr, Except)
        return _build_difference(children[0], children[1], depth + 1)

    def _build_alternation(self, children: list[Fragment], depth: int) -> Fragment:
        ranges = [bounds for child in children for bounds in child.ranges]
        if ranges and not self.lark_compatible:
            children = [child for child in children if not child.ranges]
            children.append(_build_class_fragment(ranges))
        if len(children) < 2:
            return children[0] if children else Fragment(EMPTY_CLASS.regex, 1, 1)
        # A regular expression takes the first alternative that matches, so sort longest first.
        children = sorted(
            children, key=lambda child: (-child.max_length, -child.min_length, -len(child.regex))
        )
        pattern = f"(?:{'|'.join(child.regex for child in children)})"
        min_length = min(child.min_length for child in children)
        return Fragment(pattern, min_length, children[0].max_length, (), depth + 1)

    def _compile_nonempty(self, expr: Expr) -> Fragment:
        """Compile `expr` with the empty string excluded from its matches."""
        expr = self.resolve_alias(expr)
        if (
            isinstance(expr, Repeat)
            and expr.max_count != 0
            and self.compile_expr(expr.item).min_length
        ):
            return self.compile_expr(Repeat(expr.item, 1, expr.max_count, expr.lazy))
        fragment = self.compile_expr(expr)
        if fragment.regex.endswith("*") and _ATOM.fullmatch(fragment.regex[:-1]):
            return fragment._replace(regex=f"{fragment.regex[:-1]}+", min_length=1)
        return fragment._replace(regex=rf"{fragment.regex}(?!\G)", min_length=1)


def _format_quantifier(min_count: int, max_count: int | None) -> str:
    if max_count is None:
        return {0: "*", 1: "+"}.get(min_count, f"{{{min_count},}}")
    if min_count == max_count:
        return f"{{{min_count}}}"
    return "?" if (min_count, max_count) == (0, 1) else f"{{{min_count},{max_count}}}"


def _encode_group_name(name: str) -> str:
    return "r" + name.encode().hex()


def _number_groups(pattern: str) -> str:
    """Give a unique group name to each inlined copy of a recursive definition."""
    latest_offsets: dict[str, int] = {}

    def rename_group(match: re.Match[str]) -> str:
        if match[1] == "(?P<":
            latest_offsets[match[2]] = match.start()
        return f"{match[1]}r{latest_offsets[match[2]]}"

    return re.sub(r"(\(\?P<|\(\?&)(r[0-9a-f]+)(?=[>)])", rename_group, pattern)


def _build_class_fragment(ranges: list[tuple[int, int]] | Ranges) -> Fragment:
    pattern = build_character_class(ranges)
    is_singleton = count_code_points(pattern.ranges) == 1
    text = escape_regex(chr(pattern.ranges[0][0])) if is_singleton else pattern.regex
    return Fragment(text, 1, 1, pattern.ranges)


def _build_difference(item: Fragment, excluded: Fragment, depth: int) -> Fragment:
    if item.ranges and excluded.ranges:
        return _build_class_fragment(
            complement_ranges([*complement_ranges(item.ranges), *excluded.ranges])
        )
    if item.max_length <= 1:
        pattern = f"(?!{excluded.regex}){item.regex}"
        return Fragment(pattern, item.min_length, item.max_length, (), depth)
    # A match is excluded only if both end at the same offset, that is, before the same suffix.
    suffix = f"rest{len(item.regex)}_{len(excluded.regex)}"
    guard = rf"(?={item.regex}(?P<{suffix}>[\s\S]*+))(?!{excluded.regex}(?P={suffix})\Z)"
    min_length = item.min_length or int(not excluded.min_length)
    return Fragment(f"{guard}(?>{item.regex})", min_length, item.max_length, (), depth)
