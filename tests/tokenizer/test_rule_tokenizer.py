import ast
import inspect
import json
import pickle
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from grape_cli import Embeddings, Grape, GrapeError, ParseError, RuleTokenizer, load_language
from grape_cli.languages import create_language

STORED_RUNS = Path(__file__).parents[1] / "stored"
PYTHON = RuleTokenizer.from_grammar("python")
GRAMMAR_FILES = {
    "list.lark": r"""
        start: item ("," item)*
        item: "if" NAME | NAME "=" (ESCAPED_STRING | SIGNED_NUMBER) | "<" TEXT ">" | CODE
        NAME: /[a-zé]+/
        TEXT: /[^<>,]+/
        CODE: /#(?!00)[0-9a-f]{2}/i
        %import common (ESCAPED_STRING, SIGNED_NUMBER, WS)
        %ignore WS
    """,
    "Sum.g4": r"""
        grammar Sum;
        s: e EOF;
        e: e '+' e | 'if' ID | ID | INT | NUMBER | STRING;
        INT: [0-9]+;
        NUMBER: [0-9]+ ('.' [0-9]+)?;
        ID: [a-z]+;
        STRING: '"' .*? '"';
        WS: ' ' -> skip;
    """,
}
PROGRAMS = {
    "python": "def f(é, /, *a: *T):\n    from . import *\n    return f'{é!r:>{a}}\\ud800'",
    "java": 'class A$ { String é = "日本"; A$() {} } static { }',
    "list.lark": r'if é, a = "b\"", <c d>, #0A, e = -1.5e3',
    "Sum.g4": 'if iff + 1.5 + "日本" + 2',
    "prolog": "job(A), language(A, java)",
}


@pytest.fixture(scope="module", params=PROGRAMS)
def tokenizer_and_program(request, tmp_path_factory):
    grammar = request.param
    if grammar in GRAMMAR_FILES:
        grammar = tmp_path_factory.mktemp("grammar") / grammar
        grammar.write_text(textwrap.dedent(GRAMMAR_FILES[request.param]), "utf-8")
    return RuleTokenizer.from_grammar(grammar), PROGRAMS[request.param]


def sample_ids(tokenizer, rng, max_length):
    """Walk the automaton at random, and return the ids without bos and eos."""
    automaton, vocabulary = tokenizer.automaton, tokenizer.vocabulary
    state, ids = automaton.start, []
    while state[0]:
        legal_ids = sorted(automaton.get_legal_ids(state, max_length - len(ids)))
        ends_value = vocabulary.value_end_id in legal_ids and rng.random() < 0.3
        ids.append(vocabulary.value_end_id if ends_value else rng.choice(legal_ids))
        state = automaton.advance_state(state, ids[-1])
    return ids


def spell_bytes(tokenizer, data):
    return [tokenizer.vocabulary.first_byte_id + byte for byte in data]


def test_program_round_trips_and_each_id_is_legal(tokenizer_and_program):
    base_tokenizer, program = tokenizer_and_program
    for tokenizer in base_tokenizer, base_tokenizer.with_frequent_values([program], 3, 1):
        ids = tokenizer.encode(program, add_special_tokens=True)
        assert tokenizer.language.parse(tokenizer.decode(ids)) == tokenizer.language.parse(program)
        assert all(
            x in tokenizer.get_legal_ids(ids[:index]) for index, x in enumerate(ids) if index
        )
        assert tokenizer.get_legal_ids(ids[1:-1]) == [tokenizer.eos_token_id]
        assert tokenizer.get_legal_ids(ids) == []


def test_random_legal_ids_parse_within_max_length(tokenizer_and_program):
    tokenizer, rng = tokenizer_and_program[0], random.Random(0)
    samples = [sample_ids(tokenizer, rng, 40) for _ in range(200)]
    assert max(map(len, samples)) == 40
    # tree-sitter's Java parser rejects a few valid programs, after which eos is not legal.
    invalid_samples = [ids for ids in samples if not tokenizer.is_valid_program(ids)]
    assert len(invalid_samples) <= (4 if tokenizer.language.kind == "java" else 0)
    assert not any(map(tokenizer.get_legal_ids, invalid_samples))


def test_saved_and_pickled_tokenizers_are_equivalent(tokenizer_and_program, tmp_path):
    base_tokenizer, program = tokenizer_and_program
    tokenizer = base_tokenizer.with_frequent_values([program], min_frequency=1)
    tokenizer.save(tmp_path)
    for copy in RuleTokenizer.load(tmp_path), pickle.loads(pickle.dumps(tokenizer)):
        assert copy.language.kind == tokenizer.language.kind
        assert (copy.labels, copy.encode(program)) == (tokenizer.labels, tokenizer.encode(program))
    assert create_language(tokenizer.grammar).kind == tokenizer.language.kind


def test_standard_library_module_is_legal():
    state = PYTHON.automaton.start
    for token_id in PYTHON.encode(inspect.getsource(json.decoder)):
        assert token_id in PYTHON.automaton.get_legal_ids(state)
        state = PYTHON.automaton.advance_state(state, token_id)
    assert state[0] is None


@pytest.mark.parametrize(
    ("data", "illegal_byte"),
    [(b"", ord("1")), (b"a", ord("-")), (b"a", 0x80), (b"\xc3", ord("a")), (b"\xe0", 0x80)],
)
def test_identifier_bytes_follow_pattern_and_utf8(data, illegal_byte):
    legal_ids = PYTHON.get_legal_ids(PYTHON.encode("a")[:4] + spell_bytes(PYTHON, data))
    assert legal_ids and spell_bytes(PYTHON, [illegal_byte])[0] not in legal_ids


def test_keyword_is_extended_and_never_ends_an_identifier():
    prefix, end_id = PYTHON.encode("a")[:4], PYTHON.vocabulary.value_end_id
    assert end_id not in PYTHON.get_legal_ids(prefix + spell_bytes(PYTHON, b"if"))
    assert end_id in PYTHON.get_legal_ids(prefix + spell_bytes(PYTHON, b"iff"))
    # Two ids remain for the value, and one ends the module.
    state = PYTHON.automaton.read_prefix(prefix + spell_bytes(PYTHON, b"i"))
    legal_ids = PYTHON.automaton.get_legal_ids(state, 3)
    assert [x in legal_ids for x in spell_bytes(PYTHON, b"df")] == [True, False]


def test_python_assignment_target_excludes_constants():
    legal_labels = [PYTHON.labels[x] for x in PYTHON.get_legal_ids(PYTHON.encode("a = 1")[:4])]
    constructors = {label.split('"')[1] for label in legal_labels}
    assert constructors == {"Name", "Attribute", "Subscript", "Starred", "List", "Tuple"}
    assert ast.parse(PYTHON.decode(PYTHON.encode("a = 1")))


def test_frequent_values_get_one_id_each():
    tokenizer = PYTHON.with_frequent_values(["self.a", "self.b", "f(c, c)"])
    assert tokenizer.labels[: -256 - 4] == [*PYTHON.grammar.labels, 'identifier -> "self"']
    assert len(tokenizer.encode("self")) == len(PYTHON.encode("self")) - 4
    with pytest.raises(ParseError, match=r"programs\[1\]"):
        PYTHON.with_frequent_values(["a", "a ="])


def test_graph_has_one_node_for_each_id():
    assert Grape(PYTHON.graph, 8)().shape == (PYTHON.vocab_size, 8)
    assert len(set(PYTHON.labels)) == PYTHON.vocab_size


def test_rule_ids_are_rows_of_export_and_masked_values_are_spelled(grape, shop_run, shop):
    assert grape("export", "rules.safetensors", "--run", shop_run).code == 0
    labels = Embeddings.load("rules.safetensors").labels
    tokenizer = RuleTokenizer.from_run(shop_run)
    assert tokenizer.labels[: len(labels)] == labels
    for _, program in shop.pairs:
        ids = tokenizer.encode(program)
        assert ids == RuleTokenizer.from_export("rules.safetensors").encode(program)
        assert tokenizer.language.parse(tokenizer.decode(ids)) == tokenizer.language.parse(program)
        assert not any("masked" in tokenizer.labels[x] for x in ids)


def test_stored_python_run_generates_only_its_own_syntax():
    tokenizer, rng = RuleTokenizer.from_run(STORED_RUNS / "format-3-python"), random.Random(0)
    assert all(tokenizer.is_valid_program(sample_ids(tokenizer, rng, 40)) for _ in range(200))


def test_naming_run_is_rejected():
    with pytest.raises(GrapeError, match="no rule ids"):
        RuleTokenizer.from_run(STORED_RUNS / "format-3-naming")


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([], "mod is incomplete"),
        ([10**6], "vocab_size is"),
        ([-1], "vocab_size is"),
        ([0, 0], r"ids\[1\] is 0 .* not legal"),
        ([*PYTHON.encode(""), 0], r"ids\[2\]"),
        (
            [*PYTHON.encode("a")[:4], *spell_bytes(PYTHON, b"\xff"), *PYTHON.encode("a")[5:]],
            "UTF-8",
        ),
        ([[0]], "row by row"),
    ],
)
def test_invalid_ids_raise_grape_error(ids, message):
    with pytest.raises(GrapeError, match=message):
        PYTHON.decode(ids)


def test_modified_file_is_rejected(tmp_path):
    RuleTokenizer.from_grammar(load_language("demo")).save(path := tmp_path / "tokenizer.json")
    path.write_text(path.read_text().replace("count", "other"))
    with pytest.raises(GrapeError, match="checksum"):
        RuleTokenizer.load(path)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports require Python 3.15")
def test_tokenizer_does_not_import_torch():
    script = (
        "import sys; from grape_cli import RuleTokenizer;"
        f"RuleTokenizer.from_run({str(STORED_RUNS / 'format-3')!r}).get_legal_ids([]);"
        "print(*sys.modules)"
    )
    assert "torch" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
