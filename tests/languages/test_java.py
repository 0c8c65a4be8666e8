import json
import pickle
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.derivation import walk_derivation
from grape_cli.grammar.graph import RelationGraph
from grape_cli.languages import load_language, restore_language
from grape_cli.languages.java_syntax import load_tree_sitter_language

PROGRAMS = [
    "int function ( int arg0 ) { return arg0 >> 1 ; }",
    "Map < K , List < Set < V >>> f ( List < ? super List < V >> a , int ... b ) throws E ;",
    "public Box ( int n ) { this ( n , ' ' ) ; }",
    "private static final long [ ] N = { 0xFFL , 017 , 0b1 , 1_000 , } ;",
    "double d = 1. + .5e-3 + 2f + 0x1.8p1 + 01.5 ;",
    'String s = "a \\" b" + """\n  two "lines"\n  """ ;',
    "package a . b ; import static a . B . * ; class C < T extends A & B > extends D { { } ; }",
    "open module a . b { requires transitive c ; exports d to e , f ; provides G with H ; }",
    "sealed interface S permits A , B { int N = 1 ; default void f ( ) { } }",
    "record P ( int x ) implements S { P { assert x > 0 : x ; } }",
    'enum E { @ Old ( since = "9" ) A ( 1 ) { } , B , ; E ( ) { } }',
    "@interface A { int [ ] v ( ) default { 1 } ; }",
    "int r = switch ( k ) { case 1 , 2 -> 3 ; default -> { yield 4 ; } } ;",
    "switch ( o ) { case P ( int x ) when x > 0 : case Q q : break ; default : }",
    "try ( var a = f ( ) ; b ) { } catch ( final A | B e ) { throw e ; } finally { }",
    "out : for ( i = 0 , j [ 0 ] = 1 ; ; i ++ ) for ( T t : ts ) do continue out ; while ( ! t ) ;",
    "f ( ( a , b ) -> a , x -> { } , int [ ] :: new , A . super . g ( ) , this . < T > h ( ) ) ;",
    "if ( o instanceof final A a ) o = ( A & B ) o . new C < > ( ) { } ; else n = A . class ;",
    "int [ ] [ ] größe = new int [ 2 ] [ ] , मूल्य = c ? new int [ ] { } : null ;",
]


@pytest.fixture(scope="module")
def java():
    return load_language("java")


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_round_trip(java, program):
    derivation = java.parse(program)
    assert java.render(derivation) == program
    for step, symbol, _ in walk_derivation(java.grammar, derivation):
        if isinstance(step, str):
            assert java.accepts_value(symbol, step)
        else:
            assert java.grammar.rules[step].lhs == symbol


def test_comments_and_whitespace_are_ignored(java):
    program = "/** doc */\r\nint f(/* none */) {\r\n  return a.b; // done\r\n}// end"
    assert java.parse(program) == java.parse("int f ( ) { return a . b ; }")
    assert java.tokenize("A<B<C> > x='a';") == ["A", "<", "B", "<", "C", ">>", "x", "=", "'a'", ";"]


def test_token_graph_contains_every_node_type(java):
    language = load_tree_sitter_language()
    type_ids = filter(language.node_kind_is_named, range(language.node_kind_count))
    missing_types = set(map(language.node_kind_for_id, type_ids)) - set(
        RelationGraph(java.grammar, tokens=True).labels
    )
    assert missing_types == {
        *("line_comment", "block_comment", "template_expression", "string_interpolation"),
        *("string_fragment", "multiline_string_fragment", "escape_sequence"),
    }
    assert not java.grammar.undefined


@pytest.mark.parametrize(
    ("start", "valid_program", "invalid_program"),
    [
        ("expression", "a + f ( 1 )", "a ; int b = 2"),
        ("type", "List < int [ ] >", "A implements B"),
        ("statement", "return ;", "} void g ( ) {"),
        ("block", "{ f ( ) ; }", "f ( ) ;"),
        ("member", "int n ;", "int n ; int m ;"),
        ("method_declaration", "void f ( ) { }", "int n ;"),
        ("class_declaration", "class A { }", "enum A { }"),
    ],
)
def test_start_symbol_restricts_accepted_programs(start, valid_program, invalid_program):
    language = load_language("java", start)
    assert language.render(language.parse(valid_program)) == valid_program
    with pytest.raises(ParseError):
        language.parse(invalid_program)


def test_unsupported_start_symbol_error_lists_supported_symbols():
    with pytest.raises(GrapeError, match=r"'guard'.*expression"):
        load_language("java", "guard").parse("when x")


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("int f() {\n  return é\n}", "line 2, column 11: expected ';'"),
        ("int goto = 1;", "line 1, column 5: 'goto' is not a valid identifier"),
        ("char c = 'ab';", "not a valid character literal"),
        ("// nothing", "empty"),
        ("int \ud800;", "not Unicode"),
        ("} class B {", "line 1"),
        (";" * (limits.MAX_PROGRAM_CHARACTERS + 1), "limit"),
    ],
    ids=range(7),
)
def test_invalid_program_raises_parse_error(java, program, message):
    with pytest.raises(ParseError, match=message):
        java.parse(program)


def test_accepts_value_checks_terminal_pattern(java):
    assert java.accepts_value("IDENTIFIER", "$a_1") and java.accepts_value("STRING", '"a b"')
    for terminal, value in [("IDENTIFIER", "new"), ("STRING", '"a" "b"'), ("DECIMAL", "1.5")]:
        assert not java.accepts_value(terminal, value)


def test_long_and_deeply_nested_programs_round_trip(java):
    nested_program = "int a = " + "( " * 5000 + "1" + " )" * 5000 + " ;"
    long_program = "int [ ] a = { " + "1 , " * 10000 + "} ;"
    for program in (nested_program, long_program):
        assert java.render(java.parse(program)) == program


def test_language_restored_with_lexical_rules_parses_and_renders(java):
    language = restore_language("java", java.grammar.with_values([("IDENTIFIER", "n")]))
    derivation = language.parse("int n ;")
    assert pickle.loads(pickle.dumps(language)).parse("int n ;") == derivation
    lexical_derivation = tuple(
        len(java.grammar.rules) if step == "n" else step for step in derivation
    )
    assert lexical_derivation != derivation and language.render(lexical_derivation) == "int n ;"


@given(st.sampled_from(PROGRAMS), st.data())
def test_mutated_program_round_trips_or_raises_parse_error(java, program, data):
    tokens = program.split(" ")
    index = data.draw(st.integers(0, len(tokens) - 1))
    tokens[index] = data.draw(st.sampled_from([*tokens, "", "\0", "é"]))
    try:
        derivation = java.parse(" ".join(tokens))
    except ParseError:
        return
    assert java.parse(java.render(derivation)) == derivation


def test_only_parsing_requires_java_extra():
    script = (
        "import sys; sys.modules['tree_sitter'] = None\n"
        "from grape_cli.languages import load_language\n"
        "language = load_language('java', 'this')\n"
        "print(language.render((language.grammar.rule_ids_by_lhs['this'][0],)))\n"
        "load_language('java').parse('int n;')"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "this\n"
    assert "pip install '.[java]'" in result.stderr


def test_concode_round_trips(java, data_dir):
    lines = (data_dir / "concode" / "dev.json").read_text().splitlines()
    round_trip_count = 0
    for program in (json.loads(line)["code"] for line in lines):
        try:
            round_trip_count += java.render(java.parse(program)) == program
        except ParseError:
            continue
    assert round_trip_count >= 0.995 * len(lines)


def test_parse_tree_has_rule_names_and_source_tokens():
    assert load_language("java", "statement").parse_tree("break a; // b") == [
        "statement",
        ["break_statement", "break", ["identifier", "a"], ";"],
    ]
