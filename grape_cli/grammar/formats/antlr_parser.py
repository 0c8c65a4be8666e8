"""Lowering ANTLR's parser rules, with the hints that restore what BNF rules do not express."""

from dataclasses import replace
from typing import Any, NamedTuple

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.grammar.expr import (
    EMPTY,
    Except,
    Expr,
    GrammarSource,
    Literal,
    Ref,
    Repeat,
    build_choice,
    get_alternatives,
    list_references,
    rewrite_expr,
    walk_expr,
)
from grape_cli.grammar.formats.antlr_keywords import find_name_rules
from grape_cli.grammar.formats.antlr_lexer import TokenTable
from grape_cli.grammar.formats.characters import ANY_CHARACTER
from grape_cli.grammar.formats.start_symbol import choose_start_symbol
from grape_cli.grammar.formats.syntax import format_names
from grape_cli.grammar.lower import Body, Lowering, lower_grammar
from grape_cli.grammar.rules import Grammar, Rule, Terminal, quote_literal

EOF = "EOF"


class Alternative(NamedTuple):
    body: Expr
    label: str | None = None
    # "right" for `<assoc=right>`, and "none" if the alternative ends in a parenthesis, where a
    # recursive reference has no precedence.
    associativity: str | None = None


class _AntlrLowering(Lowering):
    """Gives non-greedy repeats their own helpers, and records each rule's alternative."""

    def __init__(self, source: GrammarSource, parser_rules: dict[str, list[Alternative]]) -> None:
        super().__init__(source)
        self.parser_rules = parser_rules
        self.alternatives: dict[Rule, Alternative] = {}
        self.nongreedy_helpers: set[str] = set()

    def lower_definition(self, name: str) -> Any:
        result = super().lower_definition(name)
        for alternative in self.parser_rules[name]:
            for body in self.lower_alternatives(alternative.body):
                self.alternatives.setdefault(Rule(name, body), alternative)
        return result

    def lower_repeat(self, repeat: Repeat) -> Body:
        if not repeat.lazy:
            # In `(a | | b)?`, the empty alternative keeps its priority over `b`.
            is_choice = repeat.max_count and EMPTY in get_alternatives(repeat.item)[:-1]
            return self.lower_expr(repeat.item) if is_choice else super().lower_repeat(repeat)
        if not (bodies := list(filter(None, self.lower_alternatives(repeat.item)))):
            return ()
        name = self.build_helper_name(bodies)
        helper = f"{name}??" if repeat.max_count else f"{name}*?"
        if not repeat.max_count:
            bodies = [(*body, helper) for body in bodies]
        self.nongreedy_helpers.add(self.define_helper(helper, [(), *bodies]))
        return (self.define_helper(f"{name}+?", bodies) if repeat.min_count else helper,)


def build_parser_grammar(
    source: GrammarSource,
    parser_rules: dict[str, list[Alternative]],
    tokens: TokenTable,
    declared_tokens: list[str],
    file_name: str,
    start: str | None,
) -> Grammar:
    """Return the lowered grammar. `source` has the locations and notes, and no definitions yet."""
    parser_rules = _resolve_tokens(parser_rules, tokens)
    source.definitions = {
        name: build_choice(alternative.body for alternative in alternatives)
        for name, alternatives in parser_rules.items()
    }
    references = {name: list_references(body) for name, body in source.definitions.items()}
    eof_rules = [name for name, targets in references.items() if EOF in targets]
    start = choose_start_symbol(source, file_name, start, preferred=eof_rules)
    # While lowering, a literal stands for the first token type that has its text.
    literals: dict[str, list[str]] = {}
    for name, literal in tokens.literals.items():
        literals.setdefault(quote_literal(literal.text), []).append(name)
    types_by_literal = {symbol: names[0] for symbol, names in literals.items()}
    source.terminals = dict.fromkeys([EOF, *declared_tokens, *tokens.rules], Terminal())
    source.terminals |= {name: Terminal(pattern) for name, pattern in tokens.patterns.items()}
    source.terminals |= {name: tokens.literals[name] for name in types_by_literal.values()}
    source.ignore = list(dict.fromkeys(tokens.hidden_patterns))
    lowering = _AntlrLowering(source, parser_rules)
    grammar = lower_grammar(source, start, lowering)

    hints: dict[str, Any] = tokens.serialize_lexer() | {
        "literals": literals,
        "nongreedy": sorted(lowering.nongreedy_helpers),
        "associativity": {},
    }
    aliases: dict[str, str] = {}
    name_rules = find_name_rules(grammar, types_by_literal, tokens)
    left_recursive_names = {lhs for lhs, rhs in grammar.rules if rhs[:1] == (lhs,)}
    # For each rule, the sequences of token types and rule names that it stands for, with `EOF`.
    variants: dict[Rule, list[list[str]]] = {}
    for lowered_rule in grammar.rules:
        lhs, rhs = lowered_rule
        names = [types_by_literal.get(symbol, symbol) for symbol in rhs]
        symbols = [
            quote_literal(tokens.literals[name].text)
            if name in tokens.literals and lowered_rule not in name_rules
            else name
            for name in names
            if name != EOF
        ]
        if symbols == [lhs] and EOF in names:
            continue  # Repeating `EOF` has no effect.
        variants.setdefault(rule := Rule(lhs, tuple(symbols)), []).append(names)
        if alternative := lowering.alternatives.get(lowered_rule):
            if alternative.label:
                aliases.setdefault(rule.label, alternative.label)
            if alternative.associativity and lhs in left_recursive_names and rhs[-1:] == (lhs,):
                hints["associativity"].setdefault(rule.label, alternative.associativity)
    hints["variants"] = {
        rule.label: sequences
        for rule, sequences in variants.items()
        if sequences != [[types_by_literal.get(symbol, symbol) for symbol in rule.rhs]]
    }
    terminals = {}
    for symbol in dict.fromkeys(symbol for rule in variants for symbol in rule.rhs):
        if symbol in tokens.patterns:
            terminals[symbol] = Terminal(tokens.patterns[symbol])
        elif symbol in grammar.terminals:
            terminals[symbol] = grammar.terminals[symbol]
    notes = grammar.notes
    if names := [x for x in terminals if terminals[x] == Terminal() and x not in grammar.undefined]:
        locations = grammar.source_locations
        labels = format_names(f"{x} ({locations[x]})" if x in locations else x for x in names)
        notes += (f"No lexer rule passes these tokens to the parser: {labels}.",)
    return replace(
        grammar,
        rules=tuple(variants),
        terminals=terminals,
        notes=notes,
        hints={"antlr": hints} | ({"aliases": aliases} if aliases else {}),
    )


def _resolve_tokens(
    parser_rules: dict[str, list[Alternative]], tokens: TokenTable
) -> dict[str, list[Alternative]]:
    """Replace literals, `.` and `~` with references to token types."""
    any_token = build_choice(map(Ref, tokens.patterns))
    expanded_count = 0

    def resolve_node(node: Expr) -> Expr:
        if isinstance(node, Literal) and node.text:
            return Ref(tokens.types_by_alias[node.text])
        if isinstance(node, Except):
            excluded = set(list_references(node.excluded))
            return build_choice(Ref(name) for name in tokens.patterns if name not in excluded)
        return any_token if node == ANY_CHARACTER else node

    for name, alternatives in parser_rules.items():
        nodes = (node for alternative in alternatives for node in walk_expr(alternative.body))
        expanded_count += len(tokens.patterns) * sum(node == ANY_CHARACTER for node in nodes)
        if expanded_count > limits.MAX_RULE_COUNT:
            raise GrapeError(
                f"{tokens.locations[name]}: rule {name!r}: expanding '.' and '~' exceeds the limit "
                f"of {limits.MAX_RULE_COUNT:,} rules"
            )
    return {
        name: [item._replace(body=rewrite_expr(item.body, resolve_node)) for item in alternatives]
        for name, alternatives in parser_rules.items()
    }
