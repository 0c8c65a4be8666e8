import pytest

from grape_cli.features.actions import Actions
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import load_language


@pytest.mark.parametrize("name", ["demo", "python", "java", "lambda", "prolog", "regex"])
def test_folded_steps_round_trip_and_match_the_frontier(name):
    language = load_language(name)
    grammar = language.grammar
    derivations = sample_derivations(grammar, 120, 0, language.accepts_value)
    fragments = list(Actions(grammar).count_new_fragments(derivations[::2]))
    actions = Actions(grammar.with_values((x, "x") for x in grammar.terminals), fragments)
    for derivation in derivations:
        steps, frontier = actions.fold_derivation(derivation), actions.root
        assert actions.unfold_steps(steps) == derivation
        for index, step in enumerate(steps):
            if isinstance(step, str):
                assert actions.is_terminal[frontier.symbol]
                frontier = frontier.rest
            else:
                assert actions.heads[step] == frontier.symbol
                frontier = actions.advance_frontier(frontier, step, index)
        assert frontier is None


def test_unit_rule_chain_folds_to_one_step(tmp_path):
    chain = "".join(f'e{n}: e{n + 1} | e{n} "{n}" e{n + 1}\n' for n in range(9))
    (tmp_path / "chain.lark").write_text(f'start: e0\n{chain}e9: "x"')
    language = load_language(tmp_path / "chain.lark")
    derivation = language.parse("x")
    fragments = list(Actions(language.grammar).count_new_fragments([derivation]))
    assert len(derivation) == 11
    assert len(Actions(language.grammar, fragments).fold_derivation(derivation)) == 1
