"""Token expressions, and their parsing from tree-sitter's regular expressions (Rust's syntax).

A token expression is a JSON list:

    ["text", string]          ["class", Python pattern of one character]
    ["seq", item, ...]        ["choice", item, ...]
    ["prec", integer, item]   ["repeat", item, min_count, max_count or None]
"""

import re
import sys
from collections import deque

import regex

from grape_cli.core import limits
from grape_cli.grammar.formats.characters import escape_regex
from grape_cli.grammar.formats.patterns import PatternError
from grape_cli.grammar.formats.syntax import NESTING_LIMIT_MESSAGE, POSTFIX_BOUNDS

type TokenExpr = list

_LEXEME = re.compile(
    r"""(?xs) \\[pPxuU]\{[^}]*\} | \\[pP]. | \\x\w\w | \\u\w{4} | \\U\w{8} | \\.
    | \[:\^?[a-z]+:\] | \[\^\](?!.{0,100}?(?<!\\)\]) | \[\^? | \(\?(?:P?<\w+>|[a-zA-Z-]*[:)])
    | \{\ *\d{1,9}\ *(?:,\ *\d{0,9}\ *)?\} | && | -- | ~~ | ."""
)
# tree-sitter restricts these classes to ASCII.
_SHORTHAND_RANGES = {r"\d": "0-9", r"\s": r"\t-\r ", r"\w": "0-9A-Za-z_"}
_CONTROL_ESCAPES = dict(zip("afnrtv0", "\a\f\n\r\t\v\0", strict=True))
_SET_OPERATIONS = {"&&": "(?={1}){0}", "--": "(?!{1}){0}", "~~": "(?:(?!{1}){0}|(?!{0}){1})"}
_ANY_CHARACTER = r"[\s\S]"


def parse_pattern(pattern: str, flags: str) -> TokenExpr:
    """Raise `PatternError` for invalid syntax and for assertions, which tree-sitter refuses."""
    lexemes = deque(_LEXEME.findall(pattern))
    try:
        expr = _parse_alternation(lexemes, set(flags) & {"i"}, 0)
    except IndexError:
        raise PatternError("a bracket is not closed") from None
    if lexemes:
        raise PatternError("a parenthesis is not opened")
    return expr


def format_pattern(expr: TokenExpr) -> str:
    """Return a Python regular expression for the strings that `expr` matches."""
    match expr:
        case "text", text:
            return escape_regex(text)
        case "class", pattern:
            return pattern
        case "prec", _, item:
            return format_pattern(item)
        case "repeat", item, min_count, max_count:
            bounds = f"{{{min_count},{'' if max_count is None else max_count}}}"
            return f"(?:{format_pattern(item)}){bounds}"
    parts = [format_pattern(item) for item in expr[1:]]
    return "".join(parts) if expr[0] == "seq" else f"(?:{'|'.join(parts)})"


def count_states(expr: TokenExpr) -> int:
    """Return the approximate size of the automaton of `expr`, in which repeats are unrolled."""
    match expr:
        case "text", text:
            return len(text)
        case "class", _:
            return 1
        case "prec", _, item:
            return count_states(item)
        case "repeat", item, min_count, max_count:
            return (1 + count_states(item)) * max(min_count, max_count or 1)
    return 1 + sum(count_states(item) for item in expr[1:])


def contains_repeat(expr: TokenExpr) -> bool:
    return expr[0] == "repeat" or any(contains_repeat(x) for x in expr[1:] if isinstance(x, list))


def list_literals(expr: TokenExpr) -> list[str]:
    """Return the strings of `expr` if it is a choice among nonempty strings, else no strings."""
    match expr:
        case "text", text:
            return [text] if text else []
        case "prec", _, item:
            return list_literals(item)
        case "seq", *items if set(map(len, groups := list(map(list_literals, items)))) == {1}:
            return ["".join(text for [text] in groups)]
        case "choice", *items if all(groups := [list_literals(item) for item in items]):
            return list(dict.fromkeys(text for group in groups for text in group))
    return []


def _parse_alternation(lexemes: deque[str], flags: set[str], depth: int) -> TokenExpr:
    if depth > limits.MAX_GRAMMAR_NESTING:
        raise PatternError(NESTING_LIMIT_MESSAGE)
    alternatives: list[TokenExpr] = [["seq"]]
    while lexemes and lexemes[0] != ")":
        lexeme, items = lexemes.popleft(), alternatives[-1]
        if lexeme == "|":
            alternatives.append(["seq"])
        elif lexeme[0] == "(":
            enabled, _, disabled = ("" if "<" in lexeme else lexeme[2:-1]).partition("-")
            if "x" in enabled:
                raise PatternError("the flag x is not supported")
            group_flags = (flags | set(enabled)) - set(disabled)
            if lexeme[-1] == ")":
                flags = group_flags
            else:
                items.append(_parse_alternation(lexemes, group_flags, depth + 1))
                lexemes.popleft()
        elif lexeme in POSTFIX_BOUNDS or (lexeme[0] == "{" and len(lexeme) > 1):
            if len(items) == 1:
                raise PatternError(f"{lexeme} has no operand")
            items[-1] = ["repeat", items[-1], *_parse_bounds(lexeme)]
            if lexemes and lexemes[0] == "?":
                lexemes.popleft()  # An automaton has no lazy repeats.
        elif lexeme in _SET_OPERATIONS:
            items += [["text", char] for char in lexeme]
        else:
            items.append(_parse_character(lexeme, lexemes, flags))
    return alternatives[0] if len(alternatives) == 1 else ["choice", *alternatives]


def _parse_bounds(quantifier: str) -> tuple[int, int | None]:
    if quantifier in POSTFIX_BOUNDS:
        return POSTFIX_BOUNDS[quantifier]
    bounds = [int(bound) if bound.strip() else None for bound in quantifier[1:-1].split(",")]
    min_count, max_count = bounds[0] or 0, bounds[-1]
    if max_count is not None and max_count < min_count:
        raise PatternError(f"the minimum count of {quantifier} exceeds its maximum")
    return min_count, max_count


def _parse_character(lexeme: str, lexemes: deque[str], flags: set[str]) -> TokenExpr:
    if lexeme in ("^", "$"):
        raise PatternError(f"the assertion {lexeme} is not supported")
    if lexeme in (".", "[^]"):
        return ["class", "." if lexeme == "." and "s" not in flags else _ANY_CHARACTER]
    if lexeme.startswith("[:"):  # Outside a class, this is not a POSIX class.
        lexemes.extendleft(reversed(lexeme[1:]))
        lexeme = "["
    if lexeme[0] == "[":
        pattern = _parse_class(lexeme, lexemes, 0)
    elif ranges := _get_class_ranges(lexeme):
        pattern = ranges if ranges[0] == "[" else f"[{ranges}]"
    elif "i" in flags and (char := _decode_character(lexeme)).lower() != char.upper():
        pattern = char
    else:
        return ["text", _decode_character(lexeme)]
    try:
        regex.compile(pattern)
    except regex.error as error:
        raise PatternError(f"invalid character class: {error}") from None
    return ["class", f"(?i:{pattern})" if "i" in flags else pattern]


def _get_class_ranges(lexeme: str) -> str | None:
    """Return the class body of a named class, or a complete class if it is a negated shorthand."""
    if ranges := _SHORTHAND_RANGES.get(lexeme.lower()):
        return ranges if lexeme.islower() else f"[^{ranges}]"
    return lexeme if lexeme.startswith((r"\p", r"\P", "[:")) else None


def _parse_class(opening: str, lexemes: deque[str], depth: int) -> str:
    """Translate nested classes and set operations to alternations and lookaheads."""
    if depth > limits.MAX_GRAMMAR_NESTING:
        raise PatternError(NESTING_LIMIT_MESSAGE)
    pattern = _parse_union(lexemes, depth)
    while (operator := lexemes.popleft()) != "]":
        pattern = _SET_OPERATIONS[operator].format(pattern, _parse_union(lexemes, depth))
        if len(pattern) > limits.MAX_RULE_COUNT:
            raise PatternError("a character class has too many set operations")
    if opening == "[":
        return pattern
    return f"[^{pattern[1:]}" if pattern[0] == "[" else f"(?!{pattern}){_ANY_CHARACTER}"


def _parse_union(lexemes: deque[str], depth: int) -> str:
    body, nested_classes = "", list[str]()
    while not (body or nested_classes) or (lexemes[0] != "]" and lexemes[0] not in _SET_OPERATIONS):
        lexeme = lexemes.popleft()
        if lexeme in ("[", "[^"):
            nested_classes.append(_parse_class(lexeme, lexemes, depth + 1))
        elif ranges := _get_class_ranges(lexeme):
            if ranges.startswith("[^"):
                nested_classes.append(ranges)
            else:
                body += ranges
        elif len(lexeme) > 1 and lexeme[0] != "\\":  # It is an operator only outside a class.
            lexemes.extendleft(reversed(lexeme))
        else:
            body += regex.escape(_decode_character(lexeme))
            if lexemes[0] == "-" and lexemes[1] != "]":
                lexemes.popleft()
                body += f"-{regex.escape(_decode_character(lexemes.popleft()))}"
    if not nested_classes:
        return f"[{body}]"
    return f"(?:{'|'.join([f'[{body}]'] * bool(body) + nested_classes)})"


def _decode_character(lexeme: str) -> str:
    if len(lexeme) == 1:
        return lexeme
    if re.fullmatch(r"\\[xuU]\{?[0-9a-fA-F]{1,8}\}?", lexeme):
        if (code := int(lexeme[2:].strip("{}"), 16)) <= sys.maxunicode:
            return chr(code)
    elif lexeme[0] == "\\" and (lexeme[1] in _CONTROL_ESCAPES or not lexeme[1].isalnum()):
        return _CONTROL_ESCAPES.get(lexeme[1], lexeme[1])
    raise PatternError(f"the escape {lexeme[:20]} is not supported")
