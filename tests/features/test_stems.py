import pytest

from grape_cli.features.stems import get_rule_stems
from grape_cli.grammar.rules import Rule, quote_literal


@pytest.mark.parametrize(
    ("literals", "expected_stems"),
    [
        (["morning:pd"], ["mor", "morn", "morni", "pd"]),
        (["(", "isNull", ",", ")"], ["is", "nul", "null"]),
        ([">=", "10"], [">=", "10"]),
        (["Größe"], ["grö", "größ", "größe"]),
        ([], []),
    ],
)
def test_rule_stems_come_from_the_words_of_its_literals(literals, expected_stems):
    assert get_rule_stems(Rule("a", (*map(quote_literal, literals), "a"))) == expected_stems
