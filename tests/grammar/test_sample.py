import random
from unittest.mock import Mock

import pytest

from grape_cli.core.errors import GrapeError
from grape_cli.grammar import rules, sample
from grape_cli.grammar.rules import Grammar, Rule, SourceLocation, Terminal


def accept_any_value(terminal, value):
    return True


def build_chain(depth, has_exits):
    """Each rule references the next. With `has_exits`, each also has a literal alternative."""
    links = [Rule(f"r{index}", (f"r{index + 1}",)) for index in range(depth)]
    exits = [Rule(f"r{index}", ('"a"',)) for index in range(0 if has_exits else depth, depth + 1)]
    return Grammar("r0", (*links, *exits), source_locations={"r0": SourceLocation("g.lark", 1)})


@pytest.mark.parametrize("has_exits", [False, True])
def test_deep_chain_is_rejected_before_sampling(monkeypatch, has_exits):
    monkeypatch.setattr(sample._Sampler, "sample_derivation", Mock(side_effect=AssertionError))
    with pytest.raises(GrapeError, match=r"^g.lark: cannot sample .* limit of 10,000,000"):
        sample.sample_derivations(build_chain(10_000, has_exits), 4000, 0, accept_any_value)


def test_one_derivation_covers_deep_chain():
    derivations = sample.sample_derivations(build_chain(10_000, False), 1, 0, accept_any_value)
    assert derivations == [tuple(range(10_001))]


def test_alternatives_are_filtered_once_per_step_budget():
    class CountingList(list):
        scan_count = 0

        def __iter__(self):
            self.scan_count += 1
            return super().__iter__()

    grammar = Grammar("a", tuple(Rule("a", (f'"{index}"',)) for index in range(1000)))
    sampler = sample._Sampler(grammar, accept_any_value, random.Random(0))
    sampler.productive_rules["a"] = rule_ids = CountingList(sampler.productive_rules["a"])
    assert len({sampler.sample_derivation([]) for _ in range(1000)}) == 1000
    assert rule_ids.scan_count <= sample.MAX_EXTRA_STEPS


def test_keywords_are_collected_once_for_all_terminals(monkeypatch):
    monkeypatch.setattr(rules, "decode_literal", decode_literal := Mock(wraps=rules.decode_literal))
    terminals = {f"T{index}": Terminal("[a-z]+") for index in range(50)}
    grammar = Grammar("a", tuple(Rule("a", ('"if"', name)) for name in terminals), terminals)
    sample.sample_derivations(grammar, 100, 0, accept_any_value)
    assert decode_literal.call_count == 1
