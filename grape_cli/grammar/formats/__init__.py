"""Reading a grammar file in any notation. Each reader module is imported on first use."""

import importlib
import re
from pathlib import Path
from typing import NamedTuple

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError, build_unknown_name_error
from grape_cli.core.files import read_text
from grape_cli.grammar.formats.syntax import GrammarSyntaxError, Reader
from grape_cli.grammar.formats.unsupported import check_content, check_suffix
from grape_cli.grammar.rules import Grammar


class Format(NamedTuple):
    module_name: str
    class_name: str
    # The file suffixes that identify this notation unambiguously.
    suffixes: tuple[str, ...]
    # A pattern that occurs in every file in the notation. It avoids building unneeded parsers.
    signature: str


# In the order in which they are tried when the file suffix does not identify the notation.
FORMATS = {
    "tree-sitter": Format("tree_sitter", "TreeSitterReader", (".json",), r"\A\s*\{"),
    "antlr4": Format("antlr", "AntlrReader", (".g4", ".g"), r"grammar(?<!\wgrammar)\s+\w+\s*;"),
    "bnf": Format("bnf", "BnfReader", (), r">\s*(::?=|=|->|→|:)"),
    "gbnf": Format("gbnf", "GbnfReader", (".gbnf",), "::="),
    "w3c": Format("w3c", "W3cReader", (), "::="),
    "asdl": Format("asdl", "AsdlReader", (".asdl",), r"=\s*(\(|[A-Z])"),
    "iso": Format("ebnf", "IsoReader", (), "="),
    "go": Format("ebnf", "GoReader", (), "="),
    "wirth": Format("ebnf", "WirthReader", (), "=|->|→"),
    "lark": Format("lark", "LarkReader", (".lark",), ":|%"),
    "pgen": Format("pgen", "PgenReader", (), ":"),
    "abnf": Format("abnf", "AbnfReader", (".abnf",), "="),
    "lark-earley": Format("lark", "LarkEarleyReader", (), "(?!)"),
    "lark-lalr": Format("lark", "LarkLalrReader", (), "(?!)"),
}
# If several notations fail at the same offset, the errors of these have the lowest priority.
UNCOMMON_FORMATS = ("abnf", "asdl", "gbnf", "go")
# Other values of `format`. Parsing selects among the notations that one of them maps to.
FORMAT_ALIASES = {
    "ebnf": ("bnf", "w3c", "iso", "go", "wirth", "pgen"),
    "antlr": ("antlr4",),
    "iso14977": ("iso",),
    "tree_sitter": ("tree-sitter",),
}


def read_grammar(path: Path, start: str | None = None, format: str | None = None) -> Grammar:
    """Read the grammar at `path`. If `format` is None, detect it from the suffix or content."""
    if format is not None and format not in FORMATS and format not in FORMAT_ALIASES:
        raise build_unknown_name_error("format", format, [*FORMATS, "ebnf"])
    text = read_text(path, limits.MAX_GRAMMAR_BYTES)
    if not text.strip():
        raise GrapeError(f"{path.name}: the file is empty")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise GrapeError(f"{path.name}:{line}: not UTF-8 text. Save the file as UTF-8.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if format:
        names = list(FORMAT_ALIASES.get(format, [format]))
    else:
        check_suffix(path.name, suffix)
        names = [name for name, entry in FORMATS.items() if suffix in entry.suffixes]
    if len(names) != 1:
        names = [name for name in names or FORMATS if re.search(FORMATS[name].signature, text)]
    try:
        reader = _select_reader(path, text, names)
    except GrapeError:
        if suffix == ".json" or not any(suffix in entry.suffixes for entry in FORMATS.values()):
            check_content(path.name, text)
        raise
    return reader.build_grammar(start)


def _select_reader(path: Path, text: str, format_names: list[str]) -> Reader:
    """Return the first reader whose notation is plausible, or else the first that parses `text`."""
    fallback_readers: list[Reader] = []
    failures: list[tuple[int, bool, GrammarSyntaxError]] = []
    for name in format_names:
        entry = FORMATS[name]
        module = importlib.import_module(f"{__name__}.{entry.module_name}")
        reader: Reader = getattr(module, entry.class_name)(path, text)
        try:
            reader.parse_text()
        except GrammarSyntaxError as error:
            failures.append((error.offset, name not in UNCOMMON_FORMATS, error))
            continue
        if len(format_names) == 1 or reader.is_plausible_notation():
            return reader
        fallback_readers.append(reader)
    if fallback_readers:
        return fallback_readers[0]
    if failures:
        # The notation that fails at the largest offset is most likely the intended one.
        offset, _, best_error = max(failures, key=lambda failure: failure[:2])
        if len(format_names) == 1 or text[:offset].strip():
            raise best_error
    reason = f"not a grammar in a known notation ({', '.join(FORMATS)})"
    raise GrammarSyntaxError(path.name, text, len(text) - len(text.lstrip()), reason)
