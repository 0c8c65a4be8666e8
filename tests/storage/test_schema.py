"""Snapshots of what stored runs depend on. A failure here calls for a new format version."""

import hashlib
import json

import pytest

from grape_cli import load_language
from grape_cli.configs.settings import list_setting_keys
from grape_cli.core.tokenization import split_name, split_words
from grape_cli.data.examples import Example
from grape_cli.data.splits import hash_dataset, hash_pair, hash_split, split_holdout
from grape_cli.features.stems import build_stem_ids
from grape_cli.grammar.rules import Grammar, Rule, Terminal
from grape_cli.storage import schema, serialization
from grape_cli.storage.checkpoints import get_weights

GRAMMAR = Grammar("s", (Rule("s", ('"set_timer"', "N")),), {"N": Terminal("[0-9]+")})


def hash_json(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def test_stored_keys_are_unchanged():
    keys = {
        name: list(record.model_fields)
        for name, record in vars(schema).items()
        if isinstance(record, type) and issubclass(record, schema.Record)
    }
    assert (schema.RUN_FORMAT_VERSION, hash_json(keys)) == (4, "9868a3cea344")
    assert hash_json(list_setting_keys()) == "40600feb7a29"


@pytest.mark.parametrize(
    ("preset", "expected_hash"),
    [("cpu", "7cd6e2dcc0f9"), ("best", "2d831aa14ea4"), ("paper", "1ced5af45714")],
)
def test_tensor_names_and_their_order_are_unchanged(shop, preset, expected_hash):
    _, _, network = shop.build_untrained(
        members=4 if preset == "best" else 1,
        preset=preset,
        cues=True,
        reverse=0.25,
        shortcut=True,
        coverage=True,
    )
    assert hash_json(list(get_weights(network))) == expected_hash


def test_functions_behind_stored_ids_and_hashes_are_unchanged():
    examples = [Example(" set 5 ", "set_timer 5"), Example("é", "")]
    outputs = [
        GRAMMAR.hash,
        hash_pair(examples[0]),
        hash_split(examples),
        hash_dataset(GRAMMAR, {"train": examples})[0],
        split_holdout(20, 0.2),
        build_stem_ids(GRAMMAR),
        split_words("Don't say 'a b', 1.5x_y 東京"),
        split_name("parseHTTPHeader_v2"),
    ]
    assert hash_json(outputs) == "caf5d279048e"


@pytest.mark.parametrize("name", ["demo", "python", "java"])
def test_grammar_survives_serialization(name):
    grammar = load_language(name).grammar.with_values([("X", "a\ud800\n")])
    document = json.loads(json.dumps(serialization.serialize_grammar(grammar).model_dump()))
    assert (
        serialization.deserialize_grammar(schema.GrammarRecord.model_validate(document)) == grammar
    )


def test_vocabulary_survives_serialization(shop):
    vocabulary = shop.build_untrained()[0].featurizer.vocabulary
    vocabulary.translation_table["=\ud800"] = {"\udc00": 0.5}
    document = json.loads(json.dumps(serialization.serialize_vocabulary(vocabulary).model_dump()))
    record = schema.VocabularyRecord.model_validate(document)
    assert serialization.deserialize_vocabulary(record) == vocabulary
