import pytest

from grape_cli.core.errors import ParseError
from grape_cli.grammar.derivation import walk_derivation
from grape_cli.languages import load_language


@pytest.mark.parametrize(
    ("name", "program", "terminals"),
    [
        (
            "lambda",
            "( lambda $0 e ( and ( train $0 ) ( at $0 ci0 ) ( < ( price $0 ) 9:do ) ) )",
            "VARIABLE UNARY VARIABLE BINARY VARIABLE PLACEHOLDER FUNCTION VARIABLE NUMBER",
        ),
        (
            "lambda",
            "argmax $0 ( not ( in:t $0 alps:lo ) ) ( count $1 ( order $1 ) )",
            "VARIABLE BINARY VARIABLE ENTITY VARIABLE UNARY VARIABLE",
        ),
        ("lambda", "minimum:i s0", "FUNCTION PLACEHOLDER"),
        ("lambda", "a320:ac", "ENTITY"),
        (
            "prolog",
            r"post ( X ) , \+ ( pay ( X , 12 , week ) ; in ( X , townid0 ) )",
            "UNARY VARIABLE TERNARY VARIABLE NUMBER ATOM BINARY VARIABLE PLACEHOLDER",
        ),
        (
            "regex",
            "or ( repeatrange ( <,> , 2 , 10 ) , concat ( const1 , const ( <ab> ) ) )",
            "CHARACTER COUNT COUNT CONSTANT TEXT",
        ),
        ("regex", "notcc ( <num> )", ""),
    ],
)
def test_values_have_expected_terminals_and_round_trip(name, program, terminals):
    language = load_language(name)
    derivation = language.parse(program)
    steps = walk_derivation(language.grammar, derivation)
    assert [symbol for step, symbol, _ in steps if isinstance(step, str)] == terminals.split()
    assert language.render(derivation) == program


@pytest.mark.parametrize(
    ("name", "program"),
    [
        ("lambda", "( lambda ci0 e ( train $0 ) )"),
        ("lambda", "( exists $0 ( train $0 )"),
        ("prolog", "post ( X ) ,"),
        ("regex", "repeat ( <num> , <num> )"),
        ("regex", "star ( <num> , 2 )"),
    ],
)
def test_ill_typed_programs_raise_parse_error(name, program):
    with pytest.raises(ParseError):
        load_language(name).parse(program)
