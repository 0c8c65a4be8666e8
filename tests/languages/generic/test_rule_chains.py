import sys

import pytest

from grape_cli.core.errors import ParseError
from grape_cli.grammar.rules import Grammar, Rule, Terminal
from grape_cli.languages.generic import parser
from grape_cli.languages.generic.language import GenericLanguage

# For each chain shape: the alternatives of one level, and the text that it adds around "x".
CHAIN_SHAPES = {
    "unit": ("{child}", "", ""),
    "prefix": ('"a" {child}', "a", ""),
    "suffix": ('{child} "a"', "", "a"),
    "keyword": ('{child} | "k{index}"', "", ""),
    "operator": ('{child} | r{index} "k{index}" {child}', "", ""),
}


def build_chain(shape, depth, is_reversed=False):
    """Return a language with a chain of `depth` rules, and a program that uses all of them."""
    template, prefix, suffix = CHAIN_SHAPES[shape]
    rules = [
        Rule(f"r{index}", tuple(alternative.split()))
        for index in range(depth - 1)
        for alternative in template.format(index=index, child=f"r{index + 1}").split("|")
    ]
    rules.append(Rule(f"r{depth - 1}", ('"x"',)))
    grammar = Grammar("r0", tuple(rules[::-1] if is_reversed else rules), {}, ())
    return GenericLanguage(grammar), prefix * (depth - 1) + "x" + suffix * (depth - 1)


@pytest.mark.parametrize("shape", ["unit", "prefix", "suffix", "keyword"])
def test_parses_chain_of_10000_rules(shape):
    language, program = build_chain(shape, 10_000)
    derivation = language.parse(program)
    assert len(derivation) == 10_000
    assert language.render(derivation) == program


@pytest.mark.parametrize("max_lalr_rule_count", [0, 2500], ids=["earley", "default"])
@pytest.mark.parametrize("is_reversed", [False, True], ids=["top-down", "bottom-up"])
@pytest.mark.parametrize("shape", CHAIN_SHAPES)
def test_executed_line_count_is_linear_in_chain_depth(
    monkeypatch, shape, is_reversed, max_lalr_rule_count
):
    monkeypatch.setattr(parser, "MAX_LALR_RULE_COUNT", max_lalr_rule_count)
    operation_counts = []

    def count_event(*args):
        operation_counts[-1] += 1
        return count_event

    for depth in (150, 300):
        operation_counts.append(0)
        language, program = build_chain(shape, depth, is_reversed)
        previous_tracer = sys.gettrace()
        sys.settrace(count_event)
        try:
            assert not language.is_ambiguous(program)
        finally:
            sys.settrace(previous_tracer)
    assert 0 < operation_counts[1] < 2.2 * operation_counts[0]


def test_deep_chain_reports_ambiguity_and_syntax_errors():
    rules = build_chain("keyword", 3000)[0].grammar.rules
    language = GenericLanguage(Grammar("r0", (*rules, Rule("r1500", ('"x"',))), {}, ()))
    assert language.is_ambiguous("x")
    assert not language.is_ambiguous("k2998")
    with pytest.raises(ParseError, match='or 2989 more, found "y"'):
        language.parse("y")


def test_keyword_shadows_terminal_through_deep_chain():
    rules = (*build_chain("unit", 10_000)[0].grammar.rules, Rule("r9999", ("NAME",)))
    language = GenericLanguage(Grammar("r0", rules, {"NAME": Terminal("[a-z]+")}, ()))
    assert not language.accepts_value("NAME", "x")
    assert language.accepts_value("NAME", "y")
