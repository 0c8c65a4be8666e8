"""The language of a tree-sitter grammar."""

import re
from functools import cached_property
from typing import Any

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.analysis import find_reachable_symbols
from grape_cli.grammar.derivation import Derivation, Step, Tree, build_tree
from grape_cli.grammar.formats.syntax import format_names
from grape_cli.grammar.formats.tree_sitter import format_package_name
from grape_cli.grammar.rules import Grammar, decode_literal, is_literal, quote_literal
from grape_cli.languages.base import Language
from grape_cli.languages.generic.lexer import build_parse_error
from grape_cli.languages.tree_sitter.automaton import Automaton
from grape_cli.languages.tree_sitter.lexer import NULL, Lexer
from grape_cli.languages.tree_sitter.package import CompiledPackage
from grape_cli.languages.tree_sitter.parser import (
    BudgetExceededError,
    GlrParser,
    StackNode,
    Subtree,
    list_tokens,
)
from grape_cli.languages.tree_sitter.printer import Printer, Token
from grape_cli.languages.tree_sitter.productions import ProductionTable
from grape_cli.languages.tree_sitter.scanner import (
    CURSOR_SHIFT,
    ContextualLexer,
    MissingScannerError,
    ProgramScanner,
)


class TreeSitterLanguage(Language):
    """The grammar file determines the tree. The compiled package, which may be built from another
    version of that file, determines only where its external scanner's tokens are.
    """

    kind = "tree-sitter"

    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar)
        self.hints = grammar.hints[self.kind]
        self.tokens: list[dict[str, Any]] = self.hints["tokens"]
        self.package_name = format_package_name(self.hints["name"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.grammar,)

    def parse(self, program: str) -> Derivation:
        return self._build_derivation(program, self.parse_productions(program))

    def parse_tree(self, program: str) -> Tree:
        root = self.parse_productions(program)
        texts = (program[start:end] for _, _, _, start, end, _ in list_tokens(root))
        return build_tree(self.grammar, self._build_derivation(program, root), texts)

    def parse_productions(self, program: str) -> Subtree:
        """Return the tree of `program` in the productions of `automaton`."""
        parser, scanner = self._run_parser(program)
        if parser.root is None:
            raise self._build_syntax_error(parser.failed_heads, scanner)
        if scanner.tree and scanner.tree.error_offset is not None:
            reason = (
                f"syntax error in {self.package_name}, which finds the external tokens. If the "
                "grammar was edited, install a package that is built from it."
            )
            raise build_parse_error(program, scanner.tree.error_offset, reason)
        return parser.root

    def render(self, derivation: Derivation) -> str:
        steps, tokens = iter(derivation), []
        pending: list[str | Token] = [self.grammar.start]
        while pending:
            if isinstance(symbol := pending.pop(), Token):
                tokens.append(symbol)
            elif (step := next(steps, None)) is None:
                raise ParseError(f"the derivation is incomplete: it has no step for {symbol}")
            elif isinstance(step, int):
                pending += self._reversed_bodies[step]
            elif symbol in self._terminal_ids:
                tokens.append(Token(self._terminal_ids[symbol], step))
        if tokens and tokens[-1].text == NULL:
            tokens[-1] = tokens[-1]._replace(text="")
        return self._printer.join_tokens(tokens)

    def tokenize(self, program: str) -> list[str]:
        """An empty token, such as a dedent, is represented by its terminal."""
        return [
            program[start:end] or self._describe_token(token_id)
            for token_id, _, _, start, end, _ in list_tokens(self.parse_productions(program))
        ]

    def accepts_value(self, terminal: str, value: str) -> bool:
        if (token_id := self._terminal_ids.get(terminal)) is None:
            return False
        if self.tokens[token_id]["expr"] is None:
            is_layout = self.grammar.terminals[terminal].pattern == ""
            return not value.replace(";", "").strip() if is_layout else True
        if token_id == self.hints["word"] and value in self._reserved_words:
            return False
        return self._lexer.find_match_end(token_id, value) == len(value)

    def _build_derivation(self, program: str, root: Subtree) -> Derivation:
        rule_ids, slots = self.grammar.rule_ids_by_lhs, self._reversed_slots
        templates = self.automaton.templates
        steps: list[Step] = []
        symbols = [self.grammar.start]
        pending: list[Subtree | int] = [root]
        while pending:
            if not isinstance(item := pending.pop(), int):
                if production := item[1]:
                    template = templates[production][tuple([child[0] for child in item[3]])]
                    children = reversed(item[3])
                    for index in reversed(template):
                        pending.append(next(children) if index is None else index)
                    continue
                if len(literals := self.tokens[item[0]]["literals"]) < 2:
                    if not literals:
                        symbols.pop()
                        steps.append(program[item[3] : item[4]])
                    continue
                item = literals.index(program[item[3] : item[4]] or NULL)
            steps.append(rule_id := rule_ids[symbols.pop()][item])
            symbols += slots[rule_id]
        return tuple(steps)

    def _run_parser(self, program: str) -> tuple[GlrParser, ProgramScanner]:
        scanner = ProgramScanner(
            self._contextual_lexer, self._package, self._terminator_ids, program
        )
        parser = GlrParser(self.automaton, scanner.scan)
        try:
            parser.parse(self.automaton.initial_state, 0)
        except MissingScannerError as error:
            reason = self._describe_missing_scanner([error.token_id])
            reason = f"cannot determine whether this line break is significant. {reason}"
            raise build_parse_error(program, error.offset, reason) from None
        except BudgetExceededError as error:
            reason = "parse budget exceeded: the grammar is too ambiguous here. Add precedences."
            raise build_parse_error(program, error.cursor >> CURSOR_SHIFT, reason) from None
        except RecursionError:
            raise ParseError("extras, such as comments, are nested too deeply") from None
        return parser, scanner

    def _list_valid_tokens(self, program: str) -> list[Token]:
        """Return the tokens before the first error or, if there is none, with the end token."""
        try:
            parser, scanner = self._run_parser(program)
        except ParseError:
            return []
        if parser.root is None:
            leaves = list_tokens(*parser.failed_heads[0].list_subtrees())
        elif scanner.tree and (offset := scanner.tree.error_offset) is not None:
            leaves = [leaf for leaf in list_tokens(parser.root) if leaf[4] <= offset]
        else:
            leaves = [*list_tokens(parser.root), (len(self.tokens), None, 0, 0, 0, None)]
        return [Token(token_id, program[start:end]) for token_id, _, _, start, end, _ in leaves]

    def _build_syntax_error(self, heads: list[StackNode], scanner: ProgramScanner) -> ParseError:
        program = scanner.program
        cursor = scanner.error_cursors.get(heads[0].cursor, heads[0].cursor)
        offset = len(program) - len(program[cursor >> CURSOR_SHIFT :].lstrip())
        expected_ids = [
            token_id
            for token_id in range(len(self.tokens) + 1)
            if any(head.state.terminals >> token_id & 1 for head in heads)
        ]
        expected = format_names(map(self._describe_token, expected_ids), 12) or "nothing"
        actual = re.match(r"(?s)\w+|.", program[offset : offset + 30])
        found = quote_literal(actual[0]) if actual else self._describe_token(len(self.tokens))
        reason = f"found {found}, but expected {expected}"
        if scanner.tree and scanner.tree.error_offset is None:
            reason += f". {self.package_name} accepts it, but is built from a different grammar."
        candidates = (*expected_ids, *self.hints["extras"])
        if not self._package and (
            missing := [x for x in candidates if x in self._external_only_ids]
        ):
            reason += f". {self._describe_missing_scanner(missing)}"
        return build_parse_error(program, offset, reason)

    def _describe_token(self, token_id: int) -> str:
        if token_id == len(self.tokens):
            return "the end of the program"
        token = self.tokens[token_id]
        return token["terminal"] or ", ".join(map(quote_literal, token["literals"]))

    def _describe_missing_scanner(self, token_ids: list[int]) -> str:
        names = (self.tokens[token_id]["terminal"] for token_id in token_ids)
        labels = format_names(f"{name} ({self.grammar.source_locations[name]})" for name in names)
        return (
            f"An external scanner is needed for {labels}: install the packages tree_sitter and "
            f"{self.package_name}."
        )

    @property
    def parser_id(self) -> str:
        """Identifies what `parse` depends on besides the grammar, for the keys of caches."""
        return self._package.file_id if self._package else ""

    @cached_property
    def automaton(self) -> Automaton:
        grammar, locations = self.grammar, self.grammar.source_locations
        for name in find_reachable_symbols(grammar, [grammar.start]):
            token_id = self._terminal_ids.get(name)
            if name in grammar.terminals and (
                token_id is None
                or not (self.tokens[token_id]["expr"] or token_id in self._external_only_ids)
            ):
                defect = "is not defined" if token_id is None else "has an unsupported pattern"
                raise GrapeError(f"{locations[name]}: cannot parse programs: {name!r} {defect}")
        file_name = locations[grammar.start].file
        extra_rules = [extra for extra in self.hints["extras"] if isinstance(extra, str)]
        try:
            table = ProductionTable(self.hints, file_name)
            return Automaton(self.hints, table, [grammar.start, *extra_rules])
        except RecursionError:
            raise GrapeError(f"{file_name}: the inline rules are nested too deeply") from None

    @cached_property
    def _lexer(self) -> Lexer:
        return Lexer(self.hints)

    @cached_property
    def _contextual_lexer(self) -> ContextualLexer:
        return ContextualLexer(self.hints, self.automaton, self._lexer)

    @cached_property
    def _printer(self) -> Printer:
        return Printer(self._contextual_lexer, self._list_valid_tokens if self._package else None)

    @cached_property
    def _package(self) -> CompiledPackage | None:
        if not self.hints["externals"]:
            return None
        try:
            return CompiledPackage(self.package_name, self._node_types, self._external_only_ids)
        except ImportError:
            return None

    @cached_property
    def _node_types(self) -> dict[int, set[str]]:
        """The names that each external token can have in tree-sitter's trees."""
        node_types = {
            token_id: {self.tokens[token_id]["terminal"] or "", *self.tokens[token_id]["literals"]}
            for token_id in self.hints["externals"]
        }
        aliases = [(token_id, name) for name, token_id in self.hints["token_rules"].items()]
        for production in self.automaton.productions:
            aliases += [(step.symbol, step.alias[0]) for step in production.steps if step.alias]
        for symbol, name in aliases:
            node_types.get(symbol, set()).add(name)
        return node_types

    @cached_property
    def _external_only_ids(self) -> list[int]:
        return [x for x in self.hints["externals"] if not self.tokens[x]["expr"]]

    @cached_property
    def _terminator_ids(self) -> set[int]:
        """The hidden external tokens that may stand for a line break, unlike a string's opener."""
        final_symbols = {x.steps[-1].symbol for x in self.automaton.productions if x.steps}
        return {
            token_id
            for token_id in self._external_only_ids
            if all(name.startswith("_") for name in self._node_types[token_id])
            and (token_id in final_symbols or token_id in self._contextual_lexer.layout_tokens)
        }

    @cached_property
    def _reserved_words(self) -> set[str]:
        """The words that are reserved in every context."""
        word_sets = [
            {literal for token_id in token_ids for literal in self.tokens[token_id]["literals"]}
            for _, token_ids in self.hints["reserved"]
        ]
        return set.intersection(*word_sets) if word_sets else set()

    @cached_property
    def _terminal_ids(self) -> dict[str, int]:
        return {x["terminal"]: index for index, x in enumerate(self.tokens) if x["terminal"]}

    @cached_property
    def _reversed_slots(self) -> list[tuple[str, ...]]:
        return [slots[::-1] for slots in self.grammar.slots]

    @cached_property
    def _reversed_bodies(self) -> list[list[str | Token]]:
        """Each rule's symbols, with a token for each literal. Lexical rules are not included."""
        bodies = []
        for rule, literal_ids in zip(self.grammar.rules, self.hints["literal_ids"], strict=False):
            token_ids = iter(literal_ids)
            body = [
                Token(next(token_ids), decode_literal(x)) if is_literal(x) else x for x in rule.rhs
            ]
            bodies.append(body[::-1])
        return bodies
