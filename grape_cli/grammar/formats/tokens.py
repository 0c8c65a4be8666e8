"""Converting the named tokens of a grammar that has a lexer into terminals."""

import re
from collections.abc import Mapping
from dataclasses import replace

from grape_cli.grammar.expr import Expr, GrammarSource, Literal, Pattern, Ref, Repeat, rewrite_expr
from grape_cli.grammar.formats.patterns import PatternCompiler
from grape_cli.grammar.rules import Terminal

_CASE_INSENSITIVE_KEYWORD = re.compile(r"(?:\[[A-Z][a-z]\]|[0-9_ ])+")


def _parse_keyword(pattern: str) -> Literal | None:
    """Return the case-insensitive literal that a `pattern` such as `[Ii][Ff]` matches, if any."""
    if any(upper.lower() != lower for upper, lower in re.findall(r"\[(.)(.)", pattern)):
        return None
    return Literal(re.sub(r"\[(.).\]", r"\1", pattern), ignore_case=True)


def add_tokens(
    source: GrammarSource, compiler: PatternCompiler, priorities: Mapping[str, int]
) -> None:
    """Add a terminal for each name in `priorities`, and rewrite the rules to reference them.

    An anonymous literal or pattern is unified with the named token that has the same definition.
    A nullable token is made nonempty, and each reference to it is made optional.
    """
    replacements: dict[Expr, Expr] = {}
    for name, priority in priorities.items():
        token: Expr = Ref(name)
        pattern, is_nullable = compiler.compile_token(token, name, source.source_locations[name])
        body = compiler.resolve_alias(token)
        is_keyword_candidate = not compiler.lark_compatible and not is_nullable
        if is_keyword_candidate and _CASE_INSENSITIVE_KEYWORD.fullmatch(pattern):
            body = _parse_keyword(pattern) or body
        if isinstance(body, Literal):
            source.terminals[name] = replace(body, priority=priority)
        else:
            source.terminals[name] = Terminal(pattern, priority)
        if is_nullable:
            replacements[Ref(name)] = token = Repeat(token, 0, 1)
        if isinstance(body, Literal | Pattern):
            replacements.setdefault(body, token)

    def resolve_token(node: Expr) -> Expr:
        if isinstance(node, Literal | Pattern | Ref) and node in replacements:
            return replacements[node]
        if isinstance(node, Pattern):
            location = source.source_locations[rule_name]
            pattern, is_nullable = compiler.compile_token(node, node.regex[:40], location)
            return Repeat(replace(node, regex=pattern), 0, 1) if is_nullable else node
        return node

    for rule_name, body in source.definitions.items():
        source.definitions[rule_name] = rewrite_expr(body, resolve_token)
