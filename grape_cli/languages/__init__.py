"""Load a language by built-in name or from a grammar file."""

__lazy_modules__ = [
    "grape_cli.grammar.formats",
    "grape_cli.languages.antlr.language",
    "grape_cli.languages.generic.language",
    "grape_cli.languages.java",
    "grape_cli.languages.python",
    "grape_cli.languages.python_grammar",
    "grape_cli.languages.tree_sitter.language",
]

from collections.abc import Callable
from pathlib import Path

from grape_cli.core.errors import GrapeError, build_unknown_name_error
from grape_cli.core.files import BUNDLED_GRAMMARS
from grape_cli.grammar.formats import read_grammar
from grape_cli.grammar.rules import Grammar
from grape_cli.languages.antlr.language import AntlrLanguage
from grape_cli.languages.base import Language
from grape_cli.languages.generic.language import GenericLanguage
from grape_cli.languages.java import JavaLanguage, build_java_grammar, is_java_grammar
from grape_cli.languages.python import PythonLanguage
from grape_cli.languages.python_grammar import build_python_grammar
from grape_cli.languages.tree_sitter.language import TreeSitterLanguage

# The registries hold lambdas because evaluating a lazily imported name imports its module.
LANGUAGE_FACTORIES: dict[str, Callable[[Grammar], Language]] = {
    "generic": lambda grammar: GenericLanguage(grammar),
    "python": lambda grammar: PythonLanguage(grammar),
    "java": lambda grammar: JavaLanguage(grammar),
    "antlr": lambda grammar: AntlrLanguage(grammar),
    "tree-sitter": lambda grammar: TreeSitterLanguage(grammar),
}
# The languages that have a dedicated parser.
NATIVE_GRAMMAR_BUILDERS: dict[str, Callable[[str | None], Grammar]] = {
    "python": lambda start: build_python_grammar(start),
    "java": lambda start: build_java_grammar(start),
}
# The Lark files in `grammars/` that use the generic parser.
BUNDLED_GRAMMAR_NAMES = ("demo", "lambda", "prolog", "regex")


def load_language(
    name: str | Path, start: str | None = None, format: str | None = None
) -> Language:
    """Load the language `name`, which is a built-in name or the path of a grammar file."""
    if isinstance(name, str) and name in NATIVE_GRAMMAR_BUILDERS:
        if format:
            raise GrapeError(
                f"--format {format} applies only to grammar files, and {name!r} is built in"
            )
        return restore_language(name, NATIVE_GRAMMAR_BUILDERS[name](start))
    path = BUNDLED_GRAMMARS / f"{name}.lark" if name in BUNDLED_GRAMMAR_NAMES else Path(name)
    if not path.exists() and str(name).isalpha():
        builtin_names = [*NATIVE_GRAMMAR_BUILDERS, *BUNDLED_GRAMMAR_NAMES]
        raise build_unknown_name_error(
            "grammar (neither a file nor built in)", str(name), builtin_names
        )
    grammar = read_grammar(path, start, format)
    return restore_language(_get_declared_kind(grammar), grammar)


def create_language(grammar: Grammar) -> Language:
    """Return the language of a stored `grammar`, such as an export's."""
    # The built-in Java grammar is an ordinary Lark file, so only its rules identify it.
    is_java = "TYPE_IDENTIFIER" in grammar.terminals and is_java_grammar(grammar)
    return restore_language("java" if is_java else _get_declared_kind(grammar), grammar)


def _get_declared_kind(grammar: Grammar) -> str:
    if "fields" in grammar.hints:
        return "python"
    return next((kind for kind in LANGUAGE_FACTORIES if kind in grammar.hints), "generic")


def restore_language(kind: str, grammar: Grammar) -> Language:
    if kind not in LANGUAGE_FACTORIES:
        raise build_unknown_name_error("language", kind, LANGUAGE_FACTORIES)
    return LANGUAGE_FACTORIES[kind](grammar)
