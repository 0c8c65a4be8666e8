"""Refusing the notations that have no reader, by name and with what to do instead."""

import re
from typing import NamedTuple

from grape_cli.core.errors import GrapeError

# A signature is searched for in this many characters, since some take quadratic time.
_SIGNATURE_LENGTH = 20_000
_PEG_ADVICE = (
    "Ordered choice and lookahead have no equivalent in a context-free grammar. Rewrite it in "
    "Lark's notation (.lark), with | for each choice and regular expressions for the tokens."
)


class Notation(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    # A pattern that identifies the notation in a file that no reader accepts.
    signature: str
    advice: str


NOTATIONS = (
    Notation(
        "a JSON Schema",
        (),
        r'\A\s*+\{(?![\s\S]*"rules"\s*+:\s*+\{[\s\S]*"type"\s*+:\s*+"[A-Z])[\s\S]*'
        r'"(\$schema"\s*+:\s*+"[^"]*json-schema|(properties|\$defs|\$ref|(any|one|all)Of)"'
        r'|type"\s*+:\s*+"(object|array|string|integer|number|boolean)")',
        "Convert it to GBNF with llama.cpp's json_schema_to_grammar.py, and use the .gbnf file.",
    ),
    Notation(
        "the JavaScript source of a tree-sitter grammar",
        (".js", ".mjs", ".cjs"),
        r"(module\.exports\s*+=|export default)\s*+grammar\s*+\(",
        "Use its src/grammar.json, which `tree-sitter generate` writes.",
    ),
    Notation(
        "a Bison or Yacc grammar",
        (".y", ".yy", ".ypp", ".yacc", ".bison"),
        r"(?m)^%%[ \t]*+$",
        "Its tokens are defined in a separate lexer. Rewrite the rules without their actions in "
        "Lark's notation (.lark), or in ANTLR's (.g4) to keep precedence, and define each token.",
    ),
    Notation(
        "a pest grammar",
        (".pest",),
        r"(?m)^[ \t]*+\w++\s*+=\s*+([_@$!]\{|\{[^{}]*?\s~\s)",
        _PEG_ADVICE,
    ),
    Notation(
        "a grammar for pegen, CPython's PEG parser generator",
        (),
        r"(?m)^\w++(\[[\w *]++\]( \(memo\))?| \(memo\)):",
        f"For Python, use the built-in grammar 'python'. {_PEG_ADVICE}",
    ),
    Notation(
        "a PEG.js or Peggy grammar",
        (".pegjs", ".peggy"),
        r"(?m)\A(?=[\s\S]*?^\w++\s*+=)[\s\S]*?\{\s*+return\b",
        _PEG_ADVICE,
    ),
    Notation(
        "a parsing expression grammar (PEG)", (".peg",), r"(?m)^[ \t]*+\w++\s*+(<-|←)", _PEG_ADVICE
    ),
)


def check_suffix(file_name: str, suffix: str) -> None:
    for notation in NOTATIONS:
        if suffix in notation.suffixes:
            raise _build_refusal(file_name, notation)


def check_content(file_name: str, text: str) -> None:
    for notation in NOTATIONS:
        if re.search(notation.signature, text[:_SIGNATURE_LENGTH]):
            raise _build_refusal(file_name, notation)


def _build_refusal(file_name: str, notation: Notation) -> GrapeError:
    return GrapeError(
        f"{file_name} is {notation.name}, which grape does not read. {notation.advice}"
    )
