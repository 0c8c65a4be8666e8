"""Inferring the tokens of a grammar that is written at the character level.

A model copies a complete value into an open terminal, so `letter {letter | digit}` must become one
terminal instead of one step per character.
"""

import string
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import groupby
from operator import or_
from typing import NamedTuple

import regex

from grape_cli.grammar.expr import (
    EMPTY,
    Choice,
    Except,
    Expr,
    GrammarSource,
    Literal,
    Pattern,
    Ref,
    Repeat,
    Sequence,
    build_choice,
    build_sequence,
    get_alternatives,
    get_children,
    get_items,
    list_references,
    replace_children,
    walk_expr,
)
from grape_cli.grammar.formats.characters import ANY_CHARACTER, count_code_points
from grape_cli.grammar.formats.patterns import PatternCompiler, PatternError
from grape_cli.grammar.formats.start_symbol import build_reference_graph, find_reachable_names

# A choice among at least this many letters or digits is treated as a character class.
MIN_CLASS_SIZE = 8
QUOTES = {'"', "'", "`", '"""', "'''"}
# Bit n of a character mask is the ASCII code point n. This bit represents all the others, so that
# a mask has constant size.
_NON_ASCII_BIT = 128


def _build_range_mask(ranges: Iterable[tuple[int, int]]) -> int:
    mask = 0
    for first, last in ranges:
        mask |= (2 << min(last, _NON_ASCII_BIT)) - (1 << min(first, _NON_ASCII_BIT))
    return mask


def _build_text_mask(text: str) -> int:
    return _build_range_mask((ord(char), ord(char)) for char in text)


_ALPHANUMERIC_MASK = _build_text_mask(string.ascii_letters + string.digits)
_SEPARATOR_MASK = _build_text_mask(string.punctuation + " \t\r\n\f\v")
_NUMERIC_MASK = _build_text_mask(string.digits + ".+-eE_")
# A class that contains both a space and a letter matches free text.
_FREE_TEXT_MASK = _build_text_mask(" a")


class LexicalTraits(NamedTuple):
    """The properties of a regular (non-recursive) expression that token inference uses."""

    # Every character that can occur in a match.
    character_mask: int
    is_single_character: bool = False
    has_class: bool = False
    # It matches one character of a class, or an escape sequence that represents one.
    is_class_element: bool = False
    # It contains a repeat of class elements.
    has_class_repeat: bool = False
    is_unbounded: bool = False
    # It can be part of a word: it contains no punctuation and references no other token.
    is_word_part: bool = False


def _eliminate_recursion(name: str, body: Expr) -> Expr:
    """Rewrite `n = d | d n` as `d* d` and `n = d | n d` as `d d*`, since BNF has no repeats."""
    base_cases, prefixes, suffixes = [], [], []
    for alternative in get_alternatives(body):
        items = get_items(alternative)
        if items[:1] == (Ref(name),):
            suffixes.append(build_sequence(items[1:]))
        elif items[-1:] == (Ref(name),):
            prefixes.append(build_sequence(items[:-1]))
        else:
            base_cases.append(alternative)
    if not base_cases or not (prefixes or suffixes):
        return body
    if (prefixes or suffixes) == base_cases and not (prefixes and suffixes):
        return Repeat(build_choice(base_cases), 1)
    leading, trailing = (
        [Repeat(build_choice(affixes))] if affixes else [] for affixes in (prefixes, suffixes)
    )
    return build_sequence([*leading, build_choice(base_cases), *trailing])


def _sort_topologically(definitions: dict[str, Expr]) -> Iterator[str]:
    """Yield each name after all the names that it references. Recursive names are omitted."""
    unresolved = {name: set(list_references(body)) for name, body in definitions.items()}
    referrers: dict[str, list[str]] = {}
    for name, targets in unresolved.items():
        for target in targets:
            referrers.setdefault(target, []).append(name)
    queue = [name for name, targets in unresolved.items() if not targets]
    for name in queue:
        yield name
        for referrer in referrers.get(name, ()):
            unresolved[referrer].remove(name)
            if not unresolved[referrer]:
                queue.append(referrer)


class TokenMerger:
    """Rewrites a source's definitions, replacing character-level subexpressions with tokens.

    With `skips_whitespace`, whitespace is allowed between tokens, so merging changes the language
    and is limited to unambiguous tokens. Without it, merging changes only the step count.
    """

    def __init__(self, source: GrammarSource, skips_whitespace: bool) -> None:
        self.source, self.skips_whitespace = source, skips_whitespace
        self.iterative_bodies = {
            name: _eliminate_recursion(name, body) for name, body in source.definitions.items()
        }
        self.compiler = PatternCompiler(self.iterative_bodies)
        self.traits_by_name: dict[str, LexicalTraits] = {}
        # Keyed by `id`, since hashing a tree is linear in its size. The value keeps the id valid.
        self.traits_cache: dict[int, tuple[Expr, LexicalTraits | None]] = {}
        for name in _sort_topologically(self.iterative_bodies):
            if traits := self.get_traits(self.iterative_bodies[name]):
                self.traits_by_name[name] = traits

    def merge_definitions(
        self, token_names: Collection[str] = (), infer_tokens: bool = True
    ) -> dict[str, Expr]:
        """`token_names` are known tokens. With `infer_tokens`, words and numbers are merged too."""
        self.infer_tokens = infer_tokens
        token_names = set(token_names)
        definitions = {}
        for name, body in self.source.definitions.items():
            self.current_name = name
            iterative_body, traits = self.iterative_bodies[name], self.traits_by_name.get(name)
            if name in token_names and traits:
                is_closed = all(isinstance(item, Literal) for item in get_alternatives(body))
                definitions[name] = body if is_closed else self.build_token(iterative_body)
            elif (
                iterative_body is not body
                and traits
                and _is_token(merged := self.merge_expr(iterative_body))
            ):
                definitions[name] = merged
            else:
                definitions[name] = self.merge_expr(body)
            if isinstance(token := definitions[name], Repeat) and _is_token(token):
                definitions[name] = build_choice([EMPTY, token.item])
        return definitions

    def get_traits(self, expr: Expr) -> LexicalTraits | None:
        if id(expr) not in self.traits_cache:
            child_traits = []
            for child in get_children(expr):
                child_traits.append(self.get_traits(child))
            children = [traits for traits in child_traits if traits]
            traits = self._compute_traits(expr, children) if all(child_traits) else None
            self.traits_cache[id(expr)] = expr, traits
        return self.traits_cache[id(expr)][1]

    def _compute_traits(self, expr: Expr, children: list[LexicalTraits]) -> LexicalTraits | None:
        match expr:
            case Ref(name):
                traits = self.traits_by_name.get(name)
                return traits and traits._replace(
                    is_word_part=traits.is_word_part and not traits.has_class_repeat
                )
            case Literal(text):
                # An exponent's `e` or the prefix `0x` is part of a word, but a keyword is not.
                is_word_part = bool(regex.fullmatch(r"\w|0\w", text))
                return LexicalTraits(
                    _build_text_mask(text), len(text) == 1, is_word_part=is_word_part
                )
            case Pattern(_, ranges):
                mask = _build_range_mask(ranges or ANY_CHARACTER.ranges)
                return LexicalTraits(
                    mask,
                    is_single_character=bool(ranges),
                    has_class=True,
                    is_class_element=bool(ranges),
                    is_word_part=bool(mask & ~_SEPARATOR_MASK),
                )
            case Except():
                return children[0]
        traits = LexicalTraits(
            reduce(or_, (child.character_mask for child in children), 0),
            has_class=any(child.has_class for child in children),
            has_class_repeat=any(child.has_class_repeat for child in children),
            is_unbounded=any(child.is_unbounded for child in children),
            is_word_part=all(child.is_word_part for child in children),
        )
        if isinstance(expr, Repeat):
            repeats_class = children[0].is_class_element and expr.max_count != 1
            return traits._replace(
                has_class_repeat=traits.has_class_repeat or repeats_class,
                is_unbounded=traits.is_unbounded or expr.max_count is None,
                is_word_part=traits.is_word_part and (repeats_class or expr.max_count is not None),
            )
        if isinstance(expr, Choice) and all(child.is_single_character for child in children):
            alphanumeric_count = (traits.character_mask & _ALPHANUMERIC_MASK).bit_count()
            is_class = traits.has_class or alphanumeric_count >= MIN_CLASS_SIZE
            has_word_part = any(child.is_word_part for child in children)
            return traits._replace(
                is_single_character=True,
                has_class=is_class,
                is_class_element=is_class,
                is_word_part=traits.is_word_part or (is_class and has_word_part),
            )
        if isinstance(expr, Choice) and not self.skips_whitespace and not traits.is_unbounded:
            elements = [child for child in children if child.is_class_element]
            is_word_part = traits.is_word_part or any(child.is_word_part for child in elements)
            return traits._replace(is_class_element=bool(elements), is_word_part=is_word_part)
        return traits

    def build_token(self, expr: Expr) -> Expr:
        location = self.source.source_locations[self.current_name]
        pattern, is_nullable = self.compiler.compile_token(expr, self.current_name, location)
        token = replace(expr, regex=pattern) if isinstance(expr, Pattern) else Pattern(pattern)
        return Repeat(token, 0, 1) if is_nullable else token

    def merge_expr(self, expr: Expr) -> Expr:
        if isinstance(expr, Literal | Ref):
            return expr
        if isinstance(expr, Pattern):
            if 0 < count_code_points(expr.ranges) < MIN_CLASS_SIZE:
                codes = (code for first, last in expr.ranges for code in range(first, last + 1))
                return build_choice(Literal(chr(code)) for code in codes)
            return self.build_token(expr)
        traits = self.get_traits(expr)
        if isinstance(expr, Except):
            if traits and (traits.has_class or traits.is_single_character):
                return self.build_token(expr)
            return Except(self.merge_expr(expr.item), expr.excluded)
        if isinstance(expr, Sequence):
            return build_sequence(self.merge_spans(list(expr.items)))
        if traits and self.infer_tokens and isinstance(expr, Repeat) and expr.max_count != 1:
            item_traits = self.get_traits(expr.item)
            if item_traits and item_traits.is_class_element:
                return self.build_token(expr)
        children = []
        for child in get_children(expr):
            children.append(self.merge_expr(child))
        return replace_children(expr, children)

    def merge_spans(self, items: list[Expr]) -> list[Expr]:
        if self.skips_whitespace and self.is_delimited(items):
            return [self.build_token(build_sequence(items))]
        with_numbers: list[Expr] = []
        for is_numeric, group in groupby(items, self.is_numeric):
            span = list(group)
            is_number = is_numeric and self.is_number(span)
            with_numbers += [self.build_token(build_sequence(span))] if is_number else span
        number_ids = {id(item) for item in with_numbers} - {id(item) for item in items}
        merged_items: list[Expr] = []
        for is_word_part, group in groupby(
            with_numbers, lambda item: id(item) not in number_ids and self.is_word_part(item)
        ):
            span = list(group)
            if is_word_part and self.is_word(span):
                merged_items.append(self.build_token(build_sequence(span)))
                continue
            for item in span:
                merged_items.append(item if id(item) in number_ids else self.merge_expr(item))
        return merged_items

    def is_delimited(self, items: list[Expr]) -> bool:
        """Return whether `items` is a quoted string or a comment, whose whitespace is content."""
        traits = self.get_traits(Sequence(tuple(items)))
        if not (traits and traits.has_class and len(items) > 1 and isinstance(items[0], Literal)):
            return False
        if items[0].text in QUOTES and items[0] == items[-1]:
            return items[1:-1].count(items[0]) == 0
        operands = [self.get_traits(item.item) for item in items if isinstance(item, Repeat)]
        return self.infer_tokens and any(
            operand and operand.is_class_element and not _FREE_TEXT_MASK & ~operand.character_mask
            for operand in operands
        )

    def is_word_part(self, item: Expr) -> bool:
        traits = self.get_traits(item)
        return bool(self.infer_tokens and traits and traits.is_word_part)

    def is_word(self, span: list[Expr]) -> bool:
        span_traits = [traits for item in span if (traits := self.get_traits(item))]
        class_count = sum(traits.has_class for traits in span_traits)
        has_class_repeat = any(traits.has_class_repeat for traits in span_traits)
        return len(span) > 1 and (
            has_class_repeat or (class_count > 1 and not self.skips_whitespace)
        )

    def is_numeric(self, item: Expr) -> bool:
        traits = self.get_traits(item)
        return bool(self.infer_tokens and traits and not traits.character_mask & ~_NUMERIC_MASK)

    def is_number(self, span: list[Expr]) -> bool:
        """Return whether `span` matches a single number, and not a sum or a list of numbers."""
        sequence = build_sequence(span)
        traits = self.get_traits(sequence)
        if len(span) < 2 or not (traits and traits.has_class_repeat):
            return False
        if self.skips_whitespace and len(span) == 2 and isinstance(span[1], Ref):
            return False  # a sign before a token may be an operator
        try:
            fragment = self.compiler.compile_expr(sequence)
        except PatternError:
            return False
        if fragment.depth > 6 or len(fragment.regex) > 500:
            return False
        match_text = regex.compile(fragment.regex).fullmatch
        matches_number = any(map(match_text, ("1.5", ".5", "1e5"))) or all(
            map(match_text, ("-1", "1"))
        )
        return matches_number and not any(map(match_text, ("1+1", "1-1", "1.51.5")))


def _is_token(expr: Expr) -> bool:
    operand = expr.item if isinstance(expr, Repeat) and expr.max_count == 1 else expr
    return isinstance(operand, Pattern)


def replace_definitions(
    source: GrammarSource,
    definitions: dict[str, Expr],
    start: str,
    ignored_names: Collection[str] = (),
) -> None:
    """Store `definitions` in `source`, except those used only by tokens or by `ignored_names`."""
    source.defined = list(source.definitions)
    original_references = build_reference_graph(source.definitions)
    originally_reachable = find_reachable_names(original_references, [start, *ignored_names])
    references = build_reference_graph(definitions)
    inlined = originally_reachable - find_reachable_names(references, [start])
    source.inlined = [name for name in definitions if name in inlined]
    retained = find_reachable_names(references, references.keys() - inlined)
    source.definitions = {name: body for name, body in definitions.items() if name in retained}


def find_rules_with_exceptions(source: GrammarSource) -> list[str]:
    """Return the rules that still contain an `Except`, which BNF rules cannot express."""
    return [
        name
        for name, body in source.definitions.items()
        if any(isinstance(node, Except) for node in walk_expr(body))
    ]
