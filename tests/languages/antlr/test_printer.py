import pytest

from grape_cli.core.errors import ParseError
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import load_language

KEYWORDS = """
    options { caseInsensitive = true; }
    s: 'match' label (ORDER value)? EOF;
    label: ':' name | '.' ID | '.' reserved | '(' (ID | 'match')+ ')';
    name: ID | keyword; keyword: ORDER; reserved: NULL;
    value: name | constant; constant: INT | NULL;
    ORDER: 'ORDER'; NULL: N 'ULL'; fragment N: [Nn]; ID: [a-z]+; INT: [0-9]+; WS: ' ' -> skip;
"""
# Unambiguous grammars, as parser rules and lexer rules.
SAMPLED_GRAMMARS = {
    "keywords": (KEYWORDS, None),
    "templates": (
        "s: (TEXT? tag)* EOF; tag: OPEN (ID | string)* CLOSE; string: QUOTE CHARS? END;",
        """OPEN: '<' -> pushMode(TAG); TEXT: ~'<'+;
        mode TAG; CLOSE: '>' -> popMode; ID: [a-z]+; QUOTE: '"' -> pushMode(S); WS: ' ' -> skip;
        mode S; END: '"' -> popMode; CHARS: ~'"'+;""",
    ),
    "hidden mode changes": (
        "s: (WORD | HASH NAME+)* EOF;",
        r"""HASH: '#' -> mode(LINE); WORD: [a-z]+; WS: ' ' -> skip;
        mode LINE; NAME: [a-z]+; GAP: ' ' -> skip; NL: '\n' -> skip, mode(DEFAULT_MODE);""",
    ),
    "overlapping tokens": (
        r"""s: ('<' | '>' | '/' | '*' | 'not' | 'in' | ID | IRI | NOT_IN | NOTE)*;
        NOT_IN: 'not' ' '+ 'in'; IRI: '<' [a-z ]* '>'; ID: [a-z]+; NOTE: '#' ~'\n'*;
        COMMENT: '/*' .*? '*/' -> skip; WS: [ \n] -> skip;""",
        None,
    ),
}


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("MATCH :Order order Null", "match : Order ORDER NULL"),
        ("match .Null order oRder", "match . Null ORDER oRder"),
        ("Match (a Match)", "match ( a Match )"),
    ],
)
def test_keyword_used_as_name_keeps_its_case(load_antlr, program, expected):
    language = load_antlr(KEYWORDS)
    assert language.render(language.parse(program)) == expected
    assert language.tokenize(program) == expected.split()


def test_tree_has_source_case(load_antlr):
    tree = load_antlr(KEYWORDS).parse_tree("MaTcH :a")
    assert tree == ["s", "MaTcH", ["label", ":", ["name", "a"]]]


@pytest.mark.parametrize(
    ("name", "program", "expected"),
    [
        ("templates", ' a <b  "c d">', ' a < b "c d" >'),
        ("hidden mode changes", "#a b\nc", "# a b\nc"),
        ("overlapping tokens", "not\nin #a\nb", "not\nin #a\nb"),
        ("overlapping tokens", "<\na>", "< a\n>"),
    ],
)
def test_separator_preserves_tokens(load_antlr, name, program, expected):
    language = load_antlr(*SAMPLED_GRAMMARS[name])
    assert language.render(language.parse(program)) == expected


def test_hidden_token_other_than_whitespace_separates_tokens(load_antlr):
    language = load_antlr("s: ID*; ID: [a-z]+; COMMA: ',' -> skip;")
    assert language.render(language.parse("a,,b")) == "a,b"


def test_unprintable_tokens_are_joined_with_spaces(load_antlr):
    language = load_antlr("s: ID ID; ID: [a-z]+;")
    assert language.render((0, "a", "b")) == "a b"
    with pytest.raises(ParseError, match="incomplete"):
        language.render((0, "a"))


@pytest.mark.parametrize("name", SAMPLED_GRAMMARS)
def test_sampled_derivation_survives_printing_and_parsing(load_antlr, name):
    language = load_antlr(*SAMPLED_GRAMMARS[name])
    for derivation in sample_derivations(language.grammar, 100, 0, language.accepts_value):
        assert language.parse(language.render(derivation)) == derivation


@pytest.mark.parametrize(
    ("name", "start"), [("JavaParser", "compilationUnit"), ("prolog", "p_text")]
)
def test_parse_of_sampled_program_is_stable(grammars_dir, name, start):
    language = load_language(grammars_dir / "antlr4" / f"{name}.g4", start)
    for derivation in sample_derivations(language.grammar, 60, 0, language.accepts_value)[:60]:
        parsed = language.parse(program := language.render(derivation))
        assert language.render(parsed) == program
