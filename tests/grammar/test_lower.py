from unittest.mock import Mock

import pytest

from grape_cli.core.errors import GrapeError
from grape_cli.grammar import lower
from grape_cli.grammar.expr import GrammarSource, Literal, Ref, Repeat, Sequence


def test_repeat_expansion_is_rejected_before_any_rule_is_built(monkeypatch):
    monkeypatch.setattr(lower, "Rule", Mock(side_effect=AssertionError("a rule was built")))
    definitions = {f"r{index}": Repeat(Literal("a"), 0, 1000) for index in range(500)}
    with pytest.raises(GrapeError, match=r"rule 'r499': .* limit of 1,000,000 rules"):
        lower.lower_grammar(GrammarSource("", definitions), "r0")


def test_bounded_repeats_of_one_name_share_helpers():
    body = Sequence(tuple(Repeat(Ref("x"), 0, count) for count in (2, 3, 1)))
    grammar = lower.lower_grammar(GrammarSource("", {"start": body}), "start")
    assert grammar.helpers == ("x?", "x{0,2}", "x{0,3}")
    assert grammar.labels[0] == "start -> x{0,2} x{0,3} x?"
    assert grammar.labels[2::2] == ["x? -> x", "x{0,2} -> x x?", "x{0,3} -> x x{0,2}"]
