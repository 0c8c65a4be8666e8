import pytest

from grape_cli import load_language
from grape_cli.features.spacing import Spacing, apply_spacing, fit_spacing

GRAMMAR = r"""
start: "select"i expr ("," expr)* | "drop" NAME NAME?
expr: atom | expr "-" atom | "-" atom
atom: NAME | STRING | ("min" | "max") "(" expr ("," expr)* ")"
NAME: /[a-z]+/
STRING: /"[^"]*"/
%ignore /\s+/
"""


@pytest.fixture(scope="module")
def spacing_language(tmp_path_factory):
    path = tmp_path_factory.mktemp("spacing") / "query.lark"
    path.write_text(GRAMMAR)
    return load_language(path)


def fit_programs(spacing_language, programs):
    return fit_spacing(
        spacing_language, {program: spacing_language.parse(program) for program in programs}
    )


def reprint_program(spacing_language, spacing, program):
    return apply_spacing(
        spacing_language, spacing, spacing_language.render(spacing_language.parse(program))
    )


@pytest.mark.parametrize(
    ("training_programs", "expected"),
    [
        (["select min(a, b)", 'select "x", c'], 'select max(q, "a , b"), min(r)'),
        (["select min ( a , b )"], "select max ( c ) , d"),
        (["select min(a,b),c"], "select max(c,d)"),
        (["select a - b", "select -c", "select a, -c"], "select -x, y - z"),
        (["SELECT a,\n  b"], "SELECT c,\n  d,\n  e"),
    ],
)
def test_output_is_spaced_like_the_training_programs(spacing_language, training_programs, expected):
    spacing = fit_programs(spacing_language, training_programs)
    assert reprint_program(spacing_language, spacing, expected) == expected


def test_gap_is_kept_where_removing_it_would_change_the_parse(spacing_language):
    spacing = Spacing({"0 ": (0.0, "")}, {})
    assert reprint_program(spacing_language, spacing, "drop ab cd").endswith("ab cd")


def test_spacing_holds_no_value(spacing_language):
    assert "hunter" not in repr(
        fit_programs(spacing_language, ['select hunter,"hunter" , min( hunter)'])
    )


@pytest.mark.parametrize(
    ("name", "training_program", "expected"),
    [
        ("python", "if x :\n    f ( a , b )", "if y :\n    g ( c , d . e )"),
        ("java", "int f(int a, int b) { return g(a, b); }", "int h(int c) { return k(c, c); }"),
    ],
)
def test_built_in_languages_are_respaced(name, training_program, expected):
    spacing_language = load_language(name)
    spacing = fit_programs(spacing_language, [training_program, *["a . b"] * (name == "python")])
    assert reprint_program(spacing_language, spacing, expected) == expected
