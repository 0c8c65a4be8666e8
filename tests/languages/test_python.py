import ast
import inspect
import json
import sys
import typing
from dataclasses import replace
from pathlib import Path

import pytest

from grape_cli import Model
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import load_language, restore_language
from grape_cli.languages.python_encoding import read_field
from grape_cli.languages.python_grammar import infer_feature_version

PYTHON = load_language("python")
# Programs that Python 3.11 cannot parse.
NEWER_PROGRAMS = [
    "def f[T](a: T):\n    pass",
    "type A[T = int] = list[T]",
    "t'a{b + 1!r:>{width}}'",
    "lazy import a",
    "lazy from .a import b",
    "{**a for a in b}",
    "[*a for a in b]",
]
requires_python_315 = pytest.mark.skipif(sys.version_info < (3, 15), reason="requires Python 3.15")


@pytest.fixture(scope="module")
def python_311():
    return Model(Path(__file__).parents[1] / "stored" / "format-3-python").language


def parse_to_labels(language, program):
    labels = language.grammar.labels
    return [labels[step] if isinstance(step, int) else step for step in language.parse(program)]


@pytest.mark.parametrize(
    "program",
    [
        "x = {'a': 1, **b}",
        "f(a, b, *c, d=-1.5, **e)",
        "not x < y <= z",
        "from . import a as b",
        "lambda a, /, b=1, *, c, d=2: b'\\x00'",
        "print(f'{a!r:>{width}} 日本')",
        *("else:", "elif a:", "try:", "except (A, B) as e:", "finally:", "@wraps(f)"),
        *("def f(a):", "class A(B):", "for a in b:", "with a as b:", "else:\n    return 1"),
    ],
)
def test_programs_and_fragments_round_trip(program):
    assert PYTHON.render(PYTHON.parse(program)) == program


@pytest.mark.parametrize("module", [ast, json.decoder, typing])
def test_standard_library_modules_round_trip(module):
    source = inspect.getsource(module)
    assert PYTHON.render(PYTHON.parse(source)) == ast.unparse(ast.parse(source))


def test_long_list_round_trips():
    program = f"f({', '.join(['a'] * 20_000)})"
    assert PYTHON.render(PYTHON.parse(program)) == program


@pytest.mark.parametrize("program", ['print "hi"', "x = (", "\0", "(" * 5000 + ")" * 5000])
def test_invalid_program_raises_parse_error(program):
    with pytest.raises(ParseError):
        PYTHON.parse(program)


def test_tokenize_normalizes_whitespace_and_literals():
    assert (
        PYTHON.tokenize('f( "a" , 0x10 )')
        == PYTHON.tokenize("f('a',16)")
        != PYTHON.tokenize("f(a,16)")
    )


@requires_python_315
@pytest.mark.parametrize("program", NEWER_PROGRAMS)
def test_newer_syntax_round_trips(program):
    assert PYTHON.render(PYTHON.parse(program)) == program


@pytest.mark.parametrize(
    ("program", "expected"), [("import a", ["a"]), ("from a import b", ["a", "b"])]
)
def test_eager_absolute_import_has_no_flag_values(program, expected):
    assert [step for step in PYTHON.parse(program) if isinstance(step, str)] == expected


@requires_python_315
def test_interpolation_is_derived_from_its_expression_only():
    assert PYTHON.parse("t'{a+b}'") == PYTHON.parse("t'{ a + b }'")


def test_empty_constant_in_format_spec_is_removed():
    format_spec = ast.JoinedStr([ast.Constant(">"), ast.Constant("")])
    node = ast.FormattedValue(ast.Name("a"), -1, format_spec)
    assert [part.value for part in read_field(node, "format_spec").values] == [">"]


@pytest.mark.parametrize("start", ["mod", "expr"])
def test_sampled_derivation_renders_or_raises_parse_error(start):
    language = load_language("python", start)
    rendered_count = 0
    for derivation in sample_derivations(language.grammar, 1000, 0, language.accepts_value):
        try:
            language.render(derivation)
        except ParseError:
            continue
        rendered_count += 1
    assert rendered_count > 100


@requires_python_315
def test_feature_version_is_inferred_from_grammar(python_311):
    assert infer_feature_version(python_311.grammar) == (3, 11)
    assert infer_feature_version(PYTHON.grammar) is None


def test_older_grammar_keeps_its_derivations(python_311):
    assert parse_to_labels(python_311, "import a") == [
        *("mod -> stmt*", "stmt* -> stmt stmt*", 'stmt -> "Import" alias*'),
        *("alias* -> alias alias*", 'alias -> "alias" dotted_name identifier?', "a"),
        *("identifier? -> ε", "alias* -> ε", "stmt* -> ε"),
    ]


@pytest.mark.parametrize(
    "program",
    ["from .a import b", "{a: b for a, b in c}", "f'{a:>{b}}'", "def f():", "class A:", "lazy = 1"],
)
def test_older_grammar_round_trips_its_syntax(python_311, program):
    assert python_311.render(python_311.parse(program)) == program


@pytest.mark.parametrize("program", [*NEWER_PROGRAMS, "for a in [*b for b in c]:", "except A, b:"])
def test_older_grammar_rejects_newer_syntax(python_311, program):
    with pytest.raises(ParseError):
        python_311.parse(program)


def test_older_grammar_does_not_render_unpacking_comprehension(python_311):
    derivation = python_311.parse("[a for b in c]")
    name_index = derivation.index("a") - 1
    starred_rule_id = python_311.grammar.labels.index('expr -> "Starred" expr')
    with pytest.raises(ParseError, match="unpacking in ListComp"):
        python_311.render((*derivation[:name_index], starred_rule_id, *derivation[name_index:]))


def test_newer_grammar_renders_only_fields_and_nodes_that_interpreter_has(monkeypatch):
    grammar = PYTHON.grammar
    # Rename a field, so that the grammar has one that the interpreter lacks.
    fields = grammar.hints["fields"] | {"Assert": ["test", "newer_field"]}
    language = restore_language("python", replace(grammar, hints={"fields": fields}))
    assert language.parse("assert a") == PYTHON.parse("assert a")
    assert language.render(language.parse("assert a")) == "assert a"
    with pytest.raises(ParseError, match=r"Assert\.newer_field requires a newer Python"):
        language.render(PYTHON.parse("assert a, b"))
    derivation = PYTHON.parse("del a")
    with monkeypatch.context() as patch:
        patch.delattr(ast, "Delete")
        with pytest.raises(ParseError, match="Delete requires a newer Python"):
            PYTHON.render(derivation)


@pytest.mark.parametrize(
    "program",
    [
        'x = """a\n   \nb"""',
        "with ((a, b)):\n    pass",
        "async with ((a,)): pass",
        "with (a, b): pass",
        "with (a, b) as c, (d, e): pass",
        r"f'{a!r:\x00>{b:\x7b}}{c:\r\'}'",
        "x = 0x" + "f" * 5000,
        r'b"\'\n"',
        "# comment\n\nx = 1  \n",
    ],
    ids=lambda program: program[:30],
)
def test_printed_program_has_the_same_syntax_tree(program):
    printed = PYTHON.render(PYTHON.parse(program))
    assert PYTHON.parse(printed) == PYTHON.parse(program)
    constants = [
        [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
        for source in (program, printed)
    ]
    assert constants[0] == constants[1]


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("  # a\n    x = '''a\n    b'''\n    y", "x = 'a\\n    b'\ny"),
        ("\telse:\n\t\tx = '''\n\t'''", "else:\n    x = '\\n\\t'"),
        ("  try:", "try:"),
    ],
)
def test_indented_program_keeps_its_multiline_strings(program, expected):
    assert PYTHON.render(PYTHON.parse(program)) == expected


@pytest.mark.parametrize("program", ["\n\nx = = 1", "\n  a\n  x = = 1"])
def test_error_line_counts_leading_blank_lines(program):
    with pytest.raises(ParseError, match="line 3,"):
        PYTHON.parse(program)


def test_chain_deeper_than_recursion_limit_round_trips():
    program, limit = " + ".join(["a"] * 1200), sys.getrecursionlimit()
    assert PYTHON.render(PYTHON.parse(program)) == program
    assert sys.getrecursionlimit() == limit


def test_source_is_decoded_with_its_declared_encoding():
    assert PYTHON.decode_source(b"# coding: latin-1\r\n'\xe9'", "a.py") == "# coding: latin-1\n'é'"
    assert PYTHON.decode_source(b"\xef\xbb\xbfa", "a.py") == "a"
    for data in b"'\xe9'", b"\n\n'\xe9'", b"# coding: unknown", b"# coding: hex":
        with pytest.raises(GrapeError, match=r"a\.py: not UTF-8"):
            PYTHON.decode_source(data, "a.py")


def test_parse_tree_names_list_fields():
    assert PYTHON.parse_tree("if a: pass\nelse: ''") == [
        "mod",
        [
            *("stmt", "If", ["expr", "Name", "a"], ["body", ["stmt", "Pass"]]),
            ["orelse", ["stmt", "Expr", ["expr", ["constant", ""]]]],
        ],
    ]


@requires_python_315
def test_interpolation_is_printed_from_its_expression():
    derivation = PYTHON.parse("t'{x}'")
    assert PYTHON.render(tuple("y" if step == "x" else step for step in derivation)) == "t'{y}'"


@pytest.mark.parametrize(
    "program",
    [
        "x = [f(a=1, b=2, a=3)]",
        "class A(b=1, b=2):",
        "def f(a, /, *, a):",
        "def f(*a, **a):",
        "elif lambda a, a: 0:",
        "@f(a=1, a=1)",
        "def f[a, *a]():\n    pass",
        "match x:\n    case A(a=1, a=2):\n        pass",
    ],
)
def test_prediction_with_a_repeated_name_is_rejected(program):
    assert PYTHON.parse(program)
    with pytest.raises(ParseError, match=r"the name '[ab]' is repeated"):
        PYTHON.check_prediction(program)


@pytest.mark.parametrize("program", ["f(a=g(a=1), **b, **b)", "def f[a](a, b=lambda a: a):"])
def test_prediction_may_repeat_a_name_in_different_groups(program):
    assert PYTHON.check_prediction(program) is None
