import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli import load_language
from grape_cli.features.actions import Actions
from grape_cli.features.copying import Text
from grape_cli.features.link_features import LINK_COLUMN_COUNT, LinkFeaturizer, decode_words
from grape_cli.features.linking import Linker, compare_spelling
from grape_cli.features.operand_types import OperandTypes
from grape_cli.features.rule_text import Synonym, verbalize_rules

GRAMMAR = """
start: "(" field operator value ")"
field: "num_rooms" | "num_floors" | "num_doors" | "city"
operator: "<=" | "="
value: NUMBER | city
city: "geo.city.new_york" | "geo.city.york" | "geo.lake.erie"
NUMBER: /[0-9]+/
%ignore " "
"""


@pytest.fixture(scope="module")
def houses_language(tmp_path_factory):
    path = tmp_path_factory.mktemp("linking") / "houses.lark"
    path.write_text(GRAMMAR)
    return load_language(path)


def test_phrases_drop_qualifiers_and_shared_words_and_add_synonyms(houses_language):
    phrases = verbalize_rules(
        houses_language.grammar, [Synonym("The Big Apple", "geo.city.new_york")]
    )
    by_label = dict(zip(houses_language.grammar.labels, phrases, strict=True))
    assert by_label['field -> "num_rooms"'] == [("rooms",)]
    assert by_label['city -> "geo.city.new_york"'] == [("new", "york"), ("the", "big", "apple")]
    assert ("at", "most") in by_label['operator -> "<="']
    assert by_label["value -> city"] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("new york", "new_york"),
        ("old york", "city.york"),
        ("one room", "num_rooms"),
        ("flooors", "num_floors"),
        ("at most", "<="),
    ],
)
def test_best_link_is_the_mentioned_rule(houses_language, text, expected):
    linker = Linker(verbalize_rules(houses_language.grammar), None)
    best_column = linker.link_words(text.split()).scores.sum(0).argmax()
    assert expected in houses_language.grammar.labels[linker.rule_ids[best_column]]


def test_longest_verbatim_phrase_wins():
    scores = (
        Linker([[("more", "than")], [("no", "more", "than")], [("no",)]], None)
        .link_words(["no", "more", "than", "two", "no"])
        .scores
    )
    assert scores[:3, 1].min() > 2 * scores[:3, [0, 2]].max() and scores[4].argmax() == 2


words = st.text("abc1", min_size=1, max_size=7) | st.sampled_from(["one", "two", "2"])


@given(word=words, name=words)
def test_blocking_loses_no_similar_spelling(word, name):
    similarity = Linker([[(name,)]], None).link_words([word]).word_similarity[0, 0]
    assert similarity == pytest.approx(compare_spelling(word, name))


@given(raw=st.text(max_size=20))
def test_any_text_is_encoded_with_its_words(houses_language, raw):
    links = LinkFeaturizer(
        Actions(houses_language.grammar), Linker(verbalize_rules(houses_language.grammar), None)
    )
    text = Text(raw)
    rows = links.encode_words(text)
    assert rows.shape == (1 + len(text.words), LINK_COLUMN_COUNT) and rows.min() >= 0
    for decoded, word in zip(decode_words(rows)[1:], text.words, strict=True):
        assert word.text.lower().startswith(decoded) and (
            len(word.text) > 6 or decoded == word.text.lower().rstrip("\0")
        )


def test_grammar_without_words_has_no_links():
    assert Linker([[], []], None).link_words(["a", "b"]).scores.shape == (2, 0)


def test_operands_of_the_wrong_type_are_penalized(houses_language):
    grammar = houses_language.grammar
    types = OperandTypes(grammar, verbalize_rules(grammar), range(len(grammar.rules)))
    counts = types.count_events(
        map(
            houses_language.parse, ["(num_rooms <= 3)", "(num_rooms = 2)", "(city = geo.city.york)"]
        )
    )

    agreement_counts = [
        types.compute_penalties(houses_language.parse(f"({name} = geo.city.york)"), counts)[-1]
        for name in ("city", "num_rooms")
    ]
    assert agreement_counts == [1, 0]

    def compute_penalty(program):
        return np.sum(types.compute_penalties(houses_language.parse(program), counts)[:-1])

    assert compute_penalty("(city = geo.city.new_york)") == compute_penalty("(num_rooms = 7)") == 0
    assert (
        0
        < compute_penalty("(city = geo.lake.erie)")
        < compute_penalty("(num_rooms <= geo.city.york)")
    )


def test_alias_names_a_rule_that_has_no_words(tmp_path):
    (tmp_path / "grammar.lark").write_text('start: "a" "^" "a" -> raise_power | "a"')
    phrases = verbalize_rules(load_language(tmp_path / "grammar.lark").grammar)
    assert ("raise", "power") in phrases[0]
