"""Lark grammars, with imports and templates. The lark library parses only the file's syntax."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import lark
import regex
from lark import Token

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import read_text
from grape_cli.grammar.expr import (
    Expr,
    GrammarSource,
    Literal,
    Pattern,
    Ref,
    get_alternatives,
    get_items,
)
from grape_cli.grammar.formats.characters import build_character_class, build_range, decode_escapes
from grape_cli.grammar.formats.indentation import enable_indentation
from grape_cli.grammar.formats.keywords import preserve_case_of_names, separate_literal_variants
from grape_cli.grammar.formats.lark_definitions import (
    Annotation,
    Definition,
    DefinitionTable,
    TemplateCall,
    TemplateExpander,
    annotate_alternatives,
    import_definitions,
    list_nodes,
)
from grape_cli.grammar.formats.patterns import PatternCompiler, scope_flags
from grape_cli.grammar.formats.start_symbol import choose_start_symbol
from grape_cli.grammar.formats.syntax import NESTING_LIMIT_MESSAGE, Reader
from grape_cli.grammar.formats.tokens import add_tokens
from grape_cli.grammar.lower import Lowering, lower_grammar
from grape_cli.grammar.rules import Grammar, Rule, SourceLocation, Terminal

LIBRARY_DIRECTORY = Path(lark.__file__).with_name("grammars")
MAX_IMPORT_COUNT = 200
# The `regex` module reads `x{e}` as fuzzy matching. For `re`, which Lark uses, it is literal text.
_FUZZY_CONSTRAINT = regex.compile(
    r"(?:\\[pPN]\{|\\.)(*SKIP)(*FAIL)|\{(?=[\d<=+, ]*+[deis][\ddeis<=+, ]*+[:}])"
)


def _iterate_annotations(lowering: Lowering) -> Iterator[tuple[Rule, Annotation]]:
    """After lowering: yield each annotation with the rule that it belongs to."""
    for name, body in lowering.source.definitions.items():
        lowering.current_name = name
        for alternative in get_alternatives(body):
            for item in get_items(alternative):
                if isinstance(item, Annotation):
                    yield Rule(name, lowering.lower_expr(alternative)), item


class LarkReader(Reader):
    format = syntax_name = "lark"
    # The parser of Lark whose choice among parses is followed. If empty, the rules determine it.
    parser_name = ""

    def __init__(self, path: Path, text: str, file_name: str | None = None) -> None:
        super().__init__(path, text, file_name)
        # Each definition in this file, with its directive: "%override", "%extend" or "".
        self.statements: list[tuple[str, Definition]] = []
        # By (is_relative, module): the local alias of each imported name.
        self.imports: dict[tuple[bool, tuple[str, ...]], dict[Token, str]] = {}
        self.ignored_exprs: list[tuple[SourceLocation, Expr]] = []

    def build_grammar(self, start: str | None) -> Grammar:
        source, start = self.build_source(start)
        lowered = lower_grammar(source, start, lowering := Lowering(source))
        grammar = enable_indentation(preserve_case_of_names(lowered))
        annotations = [
            (grammar.rules[lowered.rule_ids[rule]].label, item)
            for rule, item in _iterate_annotations(lowering)
        ]
        ranks = {label: item.rank for label, item in annotations if item.rank}
        hints = {**grammar.hints, "lark": grammar.hints["lark"] | {"ranks": ranks}}
        if aliases := {label: item.alias for label, item in annotations if item.alias}:
            hints["aliases"] = aliases
        return replace(grammar, hints=hints)

    def build_source(self, start: str | None) -> tuple[GrammarSource, str]:
        definitions = self.load_definitions((), [])
        source = self.source
        source.source_locations = {name: entry.location for name, entry in definitions.items()}
        source.defined = [
            name for name, entry in definitions.items() if entry.body and not entry.is_token
        ]
        TemplateExpander(definitions, source).expand_rules()
        tokens = {
            name: entry.body for name, entry in definitions.items() if entry.body and entry.is_token
        }
        compiler = PatternCompiler(tokens, lark_compatible=True)
        add_tokens(source, compiler, {name: definitions[name].priority for name in tokens})
        separate_literal_variants(source)
        source.ignore = [
            compiler.compile_token(expr, "%ignore", location)[0]
            for location, expr in self.ignored_exprs
        ]
        ignore_priorities = {
            pattern: definitions[expr.name].priority
            for pattern, (_, expr) in zip(source.ignore, self.ignored_exprs, strict=True)
            if isinstance(expr, Ref)
        }
        source.hints["lark"] = {"parser": self.parser_name, "ignore_priorities": ignore_priorities}
        declared = [name for name, entry in definitions.items() if entry.body is None]
        source.terminals |= dict.fromkeys(declared, Terminal())
        self.add_note(
            "These tokens are declared without a pattern",
            (name for name in declared if not name.endswith("DENT")),
        )
        if priorities := {
            name: priority
            for name in source.definitions
            if (priority := definitions[source.written_as.get(name, name)].priority)
        }:
            source.hints["priorities"] = priorities
        return source, choose_start_symbol(source, self.file_name, start)

    def load_definitions(
        self, import_stack: tuple[Path, ...], loaded_paths: list[Path]
    ) -> dict[str, Definition]:
        """Return everything that this file defines or imports, keyed by local name."""
        table = DefinitionTable()
        for (is_relative, module), names in self.imports.items():
            import_token = next(iter(names))
            reader = self._open_module(
                is_relative, module, import_token, import_stack, loaded_paths
            )
            reader.parse_text()
            exported = reader.load_definitions((*import_stack, self.path.resolve()), loaded_paths)
            aliases = {str(name): alias for name, alias in names.items()}
            # As in lark, a name that the module lacks is undefined only where it is referenced.
            for definition in import_definitions(exported, aliases, module):
                table.add_definition("", definition)
        overridden_names = {x.name for directive, x in self.statements if directive == "%override"}
        table.snapshot_tokens(overridden_names)
        for directive, definition in self.statements:
            table.add_definition(directive, definition)
        return table.merge_extensions()

    def _open_module(
        self,
        is_relative: bool,
        module: tuple[str, ...],
        token: Token,
        import_stack: tuple[Path, ...],
        loaded_paths: list[Path],
    ) -> "LarkReader":
        name, location = "/".join(module) + ".lark", self.get_location(token)
        local = self.path.parent / name, str(Path(self.file_name).parent / name)
        library = LIBRARY_DIRECTORY / name, f"lark/grammars/{name}"
        search_order = [local, library] if is_relative else [library, local]
        matches = [candidate for candidate in search_order if os.path.isfile(candidate[0])]
        if not matches:
            raise GrapeError(f"{location}: cannot import {name}: no such file in this directory")
        path, file_name = matches[0]
        if path.resolve() in (*import_stack, self.path.resolve()):
            raise GrapeError(f"{location}: importing {file_name} creates an import cycle")
        loaded_paths.append(path)
        if len(loaded_paths) > MAX_IMPORT_COUNT:
            raise GrapeError(
                f"{location}: the import count exceeds the limit of {MAX_IMPORT_COUNT}"
            )
        return LarkReader(path, read_text(path, limits.MAX_GRAMMAR_BYTES), file_name)

    def _get_import_aliases(self, path: list[Token]) -> dict[Token, str]:
        return self.imports.setdefault((bool(path[0]), tuple(map(str, path[1:]))), {})

    def visit_definition(
        self, name: Token, parameters: list[Token], priority: Token | None, body: Expr
    ) -> Definition:
        if len(set(parameters)) < len(parameters):
            raise self.build_error(name, "this template has a duplicate parameter")
        return Definition(
            name=str(name),
            location=self.get_location(name),
            body=self.validate_nesting(name, body),
            is_token=name.type == "TOKEN_NAME",
            parameters=tuple(map(str, parameters)),
            priority=int(priority or 0),
        )

    def visit_alternative(self, body: Expr, alias: Token) -> Expr:
        return annotate_alternatives(body, Annotation("", alias=str(alias)))

    def visit_new_definition(self, definition: Definition) -> None:
        self.statements.append(("", definition))

    def visit_redefinition(self, directive: Token, definition: Definition) -> None:
        self.statements.append((str(directive), definition))

    def visit_declare_directive(self, *names: Token) -> None:
        self.statements += [
            ("", Definition(str(name), self.get_location(name), None)) for name in names
        ]

    def visit_ignore_directive(self, directive: Token, body: Expr) -> None:
        body = self.validate_nesting(directive, body)
        self.ignored_exprs.append((self.get_location(directive), body))

    def visit_single_import(self, path: list[Token], alias: Token | None = None) -> None:
        if len(path) < 3:
            raise self.build_error(
                path[1], "expected a name to import, as in: %import common.NUMBER"
            )
        self._get_import_aliases(path[:-1])[path[-1]] = str(alias or path[-1])

    def visit_list_import(self, path: list[Token], *names: Token) -> None:
        self._get_import_aliases(path).update({name: str(name) for name in names})

    def visit_template_call(self, name: Token, *arguments: Expr) -> Expr:
        call = TemplateCall(str(name), self.get_location(name), arguments)
        call_count = sum(isinstance(node, TemplateCall) for node in list_nodes(call))
        if call_count > limits.MAX_GRAMMAR_NESTING:
            raise self.build_error(name, f"templates are {NESTING_LIMIT_MESSAGE}")
        return call

    def visit_string(self, token: Token) -> Literal:
        def decode_escape(match: re.Match[str]) -> str:
            # Lark keeps the backslash of an unrecognised escape.
            return decode_escapes(match[0]) if match[0][1] in '\\"nftrxuU' else match[0]

        content = token[1 : token.rindex('"')]
        with self.locate_errors(token):
            text = re.sub(r"\\(x\w\w|u\w{4}|U\w{8}|.)", decode_escape, content)
        return Literal(text, token.endswith("i"))

    def visit_regex(self, token: Token) -> Expr:
        body, _, flags = token[1:].rpartition("/")
        if "\n" in body and "x" not in flags:
            raise self.build_error(token, "this regular expression is not closed on its line")
        pattern = scope_flags(_FUZZY_CONSTRAINT.sub(r"\\{", body), flags)
        with self.locate_errors(token):
            PatternCompiler({}).compile_expr(Pattern(pattern))
        return Pattern(pattern)

    def visit_range(self, first: Token, last: Token) -> Expr:
        with self.locate_errors(first):
            bounds = build_range(self.visit_string(first).text, self.visit_string(last).text)
            return build_character_class([bounds])


class LarkEarleyReader(LarkReader):
    parser_name = "earley"


class LarkLalrReader(LarkReader):
    parser_name = "lalr"
