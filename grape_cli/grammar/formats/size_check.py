"""Checking a large grammar file against the size limits without parsing it.

Parsing a million rules takes tens of seconds, and scanning them with regular expressions about
one. The scan counts the rules as written, and undercounts where the text is ambiguous. Lowering
enforces the same limits exactly.
"""

import re
from itertools import accumulate
from typing import NamedTuple

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError


class ScanPatterns(NamedTuple):
    """The regular expressions that scan one notation. They are applied to UTF-8 bytes."""

    # Literals and other tokens whose content is not grammar syntax. They are masked first.
    atom: str
    comment: str
    # The start of a definition, up to its body.
    definition_head: str
    # What follows the last symbol of an optional or a repeat. Any groups capture its bounds.
    repeat_suffix: str = r"\)*+[?*+]"
    # Statements that add no rule by themselves: tokens, templates and directives.
    other_statement: str | None = None


# Each closing delimiter is optional, so that an unterminated token is scanned only once.
_DOUBLE_QUOTED = r'"(?:[^"\\\n]++|\\.)*+"?'
_SINGLE_QUOTED = r"'(?:[^'\\\n]++|\\.)*+'?"
_STRING = rf"{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}|`[^`\n]*+`?"
_CHARACTER_CLASS = r"\[(?:[^\]\\\n]++|\\.)*+\]?"
_C_COMMENT = r"//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"
_EBNF_COMMENT = rf"{_C_COMMENT}|#(?!x[0-9a-fA-F])[^\n]*+|\(\*(?s:.*?)(?:\*\)|\Z)"
_ANTLR_ACTION = r"\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\}?)*+\}?)*+\}?"
_WORD = r"[\w\x80-\xff-]++"
_BRACKET_SUFFIX = r"\)*+[?*+]|[ )]*+[\]}]"
_BOUNDS_SUFFIX = r"\)*+\{(\d{0,4}),(\d{1,4})\}"

# Keyed by `Reader.syntax_name`.
SCAN_PATTERNS = {
    "abnf": ScanPatterns(
        r'"[^"\n]*+"?|<[^>\n]*+>?', r";[^\n]*+", rf"\s{_WORD}\s*+=(?!/)", r"[ )]*+\]"
    ),
    "lark": ScanPatterns(
        rf"{_DOUBLE_QUOTED}|/(?!/)(?:[^/\\]++|\\(?s:.))*+/?",
        r"//[^\n]*+|#[^\n]*+",
        r"\n[ \t]*+[!?]*+[\w.+-]++[ \t]*+:",
        r"\)*+[?*+]|[ )]*+\]|[ )]*+~ ?(\d{1,4}) ?\.\. ?(\d{1,4})",
        r"\n[ \t]*+(?:%|_?[A-Z]|[!?]*+\w++[ \t]*+\{)[^\n]*+(?:\s*+\|[^\n]*+)*+",
    ),
    "antlr": ScanPatterns(
        f"{_SINGLE_QUOTED}|{_CHARACTER_CLASS}",
        f"{_C_COMMENT}|{_ANTLR_ACTION}",
        r";[^;:]*+:",
        other_statement=r";\s*+(?:fragment\s++)?[A-Z][^;]*+",
    ),
    "asdl": ScanPatterns(_DOUBLE_QUOTED, r"--[^\n]*+|#[^\n]*+", r"[\s;]\w++\s*+="),
    "bnf": ScanPatterns(
        rf'{_STRING}|<\w[^<>\n|"]*+>',
        rf"{_C_COMMENT}|\(\*\s(?s:.*?)(?:\*\)|\Z)|\n[ \t]*+(?:#|;|--)[^\n]*+",
        rf"\n[ \t]*+{_WORD}\s*+(?:::?=|[=:>]|→)",
        f"{_BRACKET_SUFFIX}|{_BOUNDS_SUFFIX}",
    ),
    "gbnf": ScanPatterns(
        f"{_DOUBLE_QUOTED}|{_CHARACTER_CLASS}",
        r"#[^\n]*+",
        rf"\s{_WORD}\s*+::=",
        rf"\)*+[?*+]|{_BOUNDS_SUFFIX}",
    ),
    "iso": ScanPatterns(_STRING, _EBNF_COMMENT, r"[;.][^;.=:]*+[=:]", _BRACKET_SUFFIX),
    "pgen": ScanPatterns(_STRING, _EBNF_COMMENT, rf"[\s;]{_WORD}\s*+:", _BRACKET_SUFFIX),
    "w3c": ScanPatterns(
        f"{_STRING}|{_CHARACTER_CLASS}", _EBNF_COMMENT, rf"[\s;]<?{_WORD}>?\s*+::="
    ),
    "wirth": ScanPatterns(
        _STRING, _EBNF_COMMENT, rf"[\s;.]{_WORD}\s*+(?::{{0,2}}=|>|→)", _BRACKET_SUFFIX
    ),
}

# Masking sets the high bit of each byte that could be read as syntax, so an atom becomes one word
# and distinct atoms stay distinct. NUL is kept: it separates the atoms during masking.
_MASK_TABLE = bytes(code if not code or chr(code).isalnum() else code | 0x80 for code in range(256))
# No atom of any notation starts like a comment of any notation.
_SEPARATED_COMMENT = re.compile(rb"\0(?:[#;{\n]|/[/*]|\(\*|--)[^\0]*+")
_LITERAL_PREFIXES = (b'"'.translate(_MASK_TABLE), b"'".translate(_MASK_TABLE))
_CLASS_PREFIX = b"[".translate(_MASK_TABLE)
_DEPTH_CHANGES = dict.fromkeys(b"([{", 1) | dict.fromkeys(b")]}", -1)
_BRACKETS_TO_BARS = bytes.maketrans(b"()[]{}", b"||||||")
_NON_BRACKETS = bytes(code for code in range(256) if code not in _DEPTH_CHANGES)
# An opening bracket whose group can contain several alternatives.
_CHOICE_GROUP = re.compile(rb"[(\[{](?=[^|()\[\]{}]*+[|(\[{])")
_REPEAT_OPERATOR = re.compile(rb"[?*+~\]}]")


def check_source_size(file_name: str, text: str, syntax_name: str) -> None:
    """Raise `GrapeError` if `text`, as written, exceeds the rule, symbol or nesting limit."""
    patterns = SCAN_PATTERNS[syntax_name]
    bodies = _split_definitions(text, patterns)
    repeat_regex = re.compile(rf"(?<![\w\x80-\xff-])({_WORD})(?:{patterns.repeat_suffix})".encode())
    # The helpers of a repeated name are shared between definitions, unlike those of a literal.
    shared_rule_counts: dict[bytes, int] = {}
    rule_count = len(bodies)
    for body in bodies:
        if rule_count > limits.MAX_RULE_COUNT:
            break
        if len(body) > limits.MAX_GRAMMAR_NESTING:
            _check_body_size(file_name, body)
        if b"|" in body:
            rule_count += _count_alternatives(body) - 1
        if _REPEAT_OPERATOR.search(body):
            rule_count += _count_repeat_rules(repeat_regex.findall(body), shared_rule_counts)
    if rule_count > limits.MAX_RULE_COUNT:
        raise GrapeError(
            f"{file_name}: the definitions, alternatives and repeats exceed the limit of "
            f"{limits.MAX_RULE_COUNT:,} rules"
        )


def _split_definitions(text: str, patterns: ScanPatterns) -> list[bytes]:
    """Return the body of each definition, with atoms masked and comments removed."""
    # The prefix lets every `definition_head` match the first definition.
    parts = re.split(f"({patterns.comment}|{patterns.atom})".encode(), f";\n{text}".encode())
    atoms = _SEPARATED_COMMENT.sub(b"\0", b"\0".join([b"", *parts[1::2]]))
    parts[1::2] = atoms.translate(_MASK_TABLE).split(b"\0")[1:]
    masked_text = b"".join(parts)
    if patterns.other_statement:
        masked_text = re.sub(patterns.other_statement.encode(), b"", masked_text)
    return re.split(patterns.definition_head.encode(), masked_text)[1:]


def _check_body_size(file_name: str, body: bytes) -> None:
    depths = accumulate(map(_DEPTH_CHANGES.__getitem__, body.translate(None, _NON_BRACKETS)))
    if max(depths, default=0) > limits.MAX_GRAMMAR_NESTING + 1:
        raise GrapeError(
            f"{file_name}: brackets are nested deeper than the limit of "
            f"{limits.MAX_GRAMMAR_NESTING}"
        )
    # Each symbol takes at least two bytes with its separator.
    min_length = 2 * limits.MAX_RULE_COUNT
    if len(body) <= min_length:
        return
    sequences = body.translate(_BRACKETS_TO_BARS, b".;:=~?*+").split(b"|")
    for sequence in [sequence for sequence in sequences if len(sequence) > min_length]:
        # Where commas separate symbols, a name can contain spaces.
        if len(sequence.split(b"," if b"," in sequence else None)) > limits.MAX_RULE_COUNT:
            raise GrapeError(
                f"{file_name}: an alternative exceeds the limit of "
                f"{limits.MAX_RULE_COUNT:,} symbols"
            )


def _count_alternatives(body: bytes) -> int:
    """Count distinct alternatives, less one per nested choice, since equal groups share rules."""
    alternatives = set(body.translate(None, b" \t\n()").split(b"|"))
    return max(1, len(alternatives) - len(_CHOICE_GROUP.findall(body)))


def _count_repeat_rules(matches: list, shared_rule_counts: dict[bytes, int]) -> int:
    """Count the helper rules that one definition's optionals and repeats add."""
    literal_rule_counts: dict[bytes, int] = {}
    added_count = 0
    for match in set(matches):
        operand, min_count, max_count = match if type(match) is tuple else (match, b"", b"")
        rule_count = 2 * (int(max_count) - int(min_count or 0)) if max_count else 2
        if operand.startswith(_LITERAL_PREFIXES):
            rule_counts = literal_rule_counts
        elif operand.startswith(_CLASS_PREFIX):
            continue  # a repeated character class becomes one terminal
        else:
            rule_counts = shared_rule_counts
        if (increase := rule_count - rule_counts.get(operand, 0)) > 0:
            rule_counts[operand] = rule_count
            added_count += increase
    return added_count
