from dataclasses import replace
from string import ascii_lowercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grape_cli import load_language
from grape_cli.configs.settings import resolve_settings
from grape_cli.features.actions import Actions
from grape_cli.features.copying import Text
from grape_cli.features.vocabulary import build_vocabulary
from grape_cli.storage.serialization import serialize_grammar, serialize_vocabulary

GRAMMAR = """
start: "grant" NAME ("," NAME)* ("for" NUMBER)?
NAME: /[a-z]+/
NUMBER: /[0-9]+/
%ignore " "
"""
# None is a substring of another, of a stored key or of the grammar.
NAMES = [f"qz{letter}xj" for letter in ascii_lowercase[:12]]


@pytest.fixture(scope="module")
def example_language(tmp_path_factory):
    path = tmp_path_factory.mktemp("privacy") / "grant.lark"
    path.write_text(GRAMMAR)
    return load_language(path)


def fit_vocabulary(example_language, rows, base=None, **overrides):
    pairs = [(Text(text), example_language.parse(program)) for text, program in rows]
    return build_vocabulary(example_language, pairs, resolve_settings([], overrides).features, base)


def split_rule_values(grammar, vocabulary):
    """Return the public and the private values of the lexical rules."""
    values = Actions(grammar).values
    private_values = {values[rule_id] for rule_id in vocabulary.private_rule_ids}
    return set(values.values()) - private_values, private_values


def serialize_stored_files(grammar, vocabulary):
    records = serialize_grammar(grammar), serialize_vocabulary(vocabulary)
    return "".join(record.model_dump_json() for record in records).lower()


@pytest.mark.parametrize(
    "secret_rows",
    [
        [("admit him", "grant hunter")],
        [("admit him", "grant hunter, hunter, hunter")],
        [("admit him", "grant hunter")] * 3,
        [("admit him", "grant hunter"), ("let him in", "grant   hunter")],
    ],
    ids=["once", "repeated", "duplicate pairs", "duplicate programs"],
)
def test_value_in_one_distinct_program_is_private(example_language, secret_rows):
    rows = [("admit us", "grant staff"), ("admit us briefly", "grant staff for 1"), *secret_rows]
    public_values, private_values = split_rule_values(*fit_vocabulary(example_language, rows))
    assert (public_values, private_values) == ({"staff"}, {"hunter", "1"})


@pytest.mark.parametrize("overrides", [{}, {"min_value_count": 2}])
def test_private_value_without_a_rule_is_not_stored(example_language, overrides):
    rows = [("admit Hunter", "grant hunter"), ("admit carol for 90817", "grant carol for 90817")]
    secrets = ["hunter", "carol", "90817"]
    if overrides:
        # Uncopyable, but too rare for a rule.
        rows.append(("admit him", "grant mallory"))
        secrets.append("mallory")
    grammar, vocabulary = fit_vocabulary(example_language, rows, **overrides)
    stored_text = serialize_stored_files(grammar, vocabulary)
    assert [secret for secret in secrets if secret in stored_text] == []
    assert "admit" in vocabulary.words and "admit" in vocabulary.translation_table[""]
    # Each terminal has a sampled default value, which the fallback program uses.
    public_values, private_values = split_rule_values(grammar, vocabulary)
    assert (len(public_values), private_values) == (2, set())
    assert example_language.parse(vocabulary.fallback_program)[1] in public_values


@pytest.mark.parametrize(
    "rows",
    [[("admit hunter and hunter", "grant hunter, hunter")], [("admit hunter", "grant hunter")] * 2],
    ids=["repeated", "duplicate pairs"],
)
def test_private_value_repeated_in_texts_is_not_an_input_word(example_language, rows):
    _, vocabulary = fit_vocabulary(example_language, rows)
    assert "hunter" not in vocabulary.words


def test_default_value_is_the_most_frequent_public_value(example_language):
    rows = [
        ("admit hunter", "grant hunter"),
        ("admit staff for 5", "grant staff for 5"),
        ("admit staff and ann for 5", "grant staff, ann for 5"),
    ]
    grammar, vocabulary = fit_vocabulary(example_language, rows)
    assert split_rule_values(grammar, vocabulary) == ({"staff", "5"}, set())
    assert vocabulary.fallback_program == "grant staff"


def test_public_and_private_status_are_inherited_from_the_base_vocabulary(example_language):
    base_rows = [("admit us", "grant staff"), ("admit both", "grant staff, hunter")]
    base = fit_vocabulary(example_language, base_rows)
    for programs in ["grant carol"], ["grant carol, staff, hunter"]:
        fitted = fit_vocabulary(example_language, [("admit them", x) for x in programs], base)
        public_values, private_values = split_rule_values(*fitted)
        assert "staff" in public_values and private_values == {"hunter", "carol"}


@settings(max_examples=50)
@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3), st.booleans()),
        min_size=1,
        max_size=8,
    ),
    st.integers(1, 3),
)
def test_private_value_is_stored_only_as_a_masked_rule_or_a_frequent_word(
    example_language, examples, min_value_count
):
    rows = [
        (f"admit {' and '.join(names) if is_copyable else 'them'}", f"grant {', '.join(names)}")
        for names, is_copyable in examples
    ]
    programs = {program for _, program in rows}
    secrets = {name for name in NAMES if sum(name in program for program in programs) == 1}
    grammar, vocabulary = fit_vocabulary(example_language, rows, min_value_count=min_value_count)
    public_values, private_values = split_rule_values(grammar, vocabulary)
    assert private_values == secrets & (public_values | private_values)
    for secret in secrets.intersection(vocabulary.words):
        assert sum(text.count(secret) for text, _ in rows) >= 2
    stored_text = serialize_stored_files(grammar, replace(vocabulary, words=[]))
    assert {secret for secret in secrets if secret in stored_text} == private_values
    assert example_language.parse(vocabulary.fallback_program)
