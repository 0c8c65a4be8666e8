import pytest

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.languages.antlr import automaton, lexer

STRING_MODES = """
    IF: 'if'; OPEN: '"' -> pushMode(STRING); END: '}' -> popMode; ID: [a-z]+; WS: ' '+ -> skip;
    mode STRING; START: '{' -> pushMode(DEFAULT_MODE); TEXT: ~["{]+; CLOSE: '"' -> popMode;
"""
MORE_MODES = """
    QUOTE: '"' -> more, mode(M); WS: ' ' -> skip;
    mode M; STRING: '"' -> mode(DEFAULT_MODE); TEXT: . -> more;
"""


def list_tokens(language, program):
    types, texts, _ = lexer.Lexer(language.grammar.hints["antlr"]).tokenize(program)
    return " ".join(f"{name}={text}" for name, text in zip(types, texts, strict=True))


@pytest.mark.parametrize(
    ("rules", "program", "expected"),
    [
        ("A: 'a'; B: 'a'+; C: [ab]+;", "a aa ab", "A=a B=aa C=ab"),
        ("A: 'a' | 'ab' | 'abc' 'd'; C: 'c';", "abc", "A=ab C=c"),
        ("A: '<' .*? '>';", "<a> <b>", "A=<a> A=<b>"),
        ("A: 'a' 'b'?? | 'c' 'b'+?; B: 'b';", "ab cbb", "A=a B=b A=cb B=b"),
        (r"""A: '"' ('\\"' | .)*? '"';""", r'"a\"b" "c"', r'A="a\"b" A="c"'),
        ("A: '(' (A | .)*? ')'; B: 'b';", "(a(b)c)b", "A=(a(b)c) B=b"),
        ("A: '///' [a-z]*; B: '//' ~[ ]* -> skip;", "///a //b ///c1", "A=///a"),
        ("A: 'a'; B: 'b' -> type(A); C: 'c' -> channel(HIDDEN);", "abc", "A=a A=b"),
        ("A: 'a' -> channel(0); B: 'b' -> skip, type(A);", "ab", "A=a A=b"),
        ("A: 'a' B; B: 'b' -> skip;", "ab b", "A=ab"),
        ("A: 'a'; B: 'a' EOF;", "aa", "A=a B=a"),
        (r"A: [\p{Lu}\u{1F600}\-] [\P{L}]; B: [\p{EmojiRK}];", "É1 😀. #", "A=É1 A=😀. B=#"),
        ("A options { caseInsensitive = true; }: [a-c_] 'x' ~'z'; B: .;", "BXy", "A=BXy"),
        ("A options { caseInsensitive = true; }: ~[a-c]; B: .;", "Bd", "B=B A=d"),
    ],
)
def test_lexer_takes_longest_match_then_first_rule(load_antlr, rules, program, expected):
    language = load_antlr("s: .*;", f"WS: ' ' -> skip; {rules}")
    assert list_tokens(language, program) == expected


def test_implicit_literal_precedes_lexer_rules_and_alias_keeps_its_position(load_antlr):
    language = load_antlr("s: 'go' | 'end'; ID: [a-z]+; END: 'end'; WS: ' ' -> skip;")
    assert list_tokens(language, "go end") == "'go'=go ID=end"


def test_modes_nest(load_antlr):
    language = load_antlr("s: .*;", STRING_MODES)
    assert list_tokens(language, '"if {if "a"}"') == (
        'OPEN=" TEXT=if  START={ IF=if OPEN=" TEXT=a CLOSE=" END=} CLOSE="'
    )
    with pytest.raises(ParseError, match="column 3: the token END runs popMode"):
        language.parse("a }")


def test_more_joins_text_and_rejects_unterminated_token(load_antlr):
    language = load_antlr("s: STRING*;", MORE_MODES)
    assert language.parse_tree('"a b" ""') == ["s", '"a b"', '""']
    with pytest.raises(ParseError, match="column 4: no token matches"):
        language.parse('"" "a')


def test_empty_token_can_change_mode_but_cannot_repeat(load_antlr):
    rules = "A: 'a' -> pushMode(M); E: 'e'*; mode M; B: 'b'; X: -> skip, popMode;"
    language = load_antlr("s: .*;", rules)
    assert list_tokens(language, "abbab") == "A=a B=b B=b A=a B=b"
    with pytest.raises(ParseError, match="only the empty token E matches"):
        language.parse("?")


def test_imports_are_depth_first_and_have_options_of_importer(load_antlr):
    language = load_antlr(
        "options { caseInsensitive = true; } import A, B; s: t*; X: 'x';",
        A="grammar A; import C; t: X | Y; X: 'overridden';",
        B="lexer grammar B; Z: [a-z];",
        C="lexer grammar C; Y: 'y';",
    )
    assert list_tokens(language, "XYZ") == "X=X Y=Y Z=Z"


def test_accepts_value_follows_lexer(load_antlr):
    language = load_antlr("s: .*;", STRING_MODES)
    assert language.accepts_value("ID", "iff") and language.accepts_value("TEXT", " if ")
    for value in ("if", "", " a", "a ", "a b", "1"):
        assert not language.accepts_value("ID", value)
    language = load_antlr("s: STRING;", MORE_MODES)
    assert language.accepts_value("STRING", '"a"') and not language.accepts_value("STRING", 'a"')


def test_failed_lookahead_is_not_repeated(load_antlr, monkeypatch):
    language = load_antlr("s: .*; C: '/*' .*? '*/'; X: .;")
    lookups = []

    def record_lookup(state, character):
        lookups.append(character)
        return dict.__getitem__(state, character)

    monkeypatch.setattr(automaton.State, "__getitem__", record_lookup, raising=False)
    assert len(language.tokenize("/*a" * 500)) == 1500
    assert len(lookups) < 10 * 1500


def test_lexer_budget_bounds_recursive_rules(load_antlr, monkeypatch):
    monkeypatch.setattr(lexer, "BASE_BUDGET", 1000)
    with pytest.raises(ParseError, match="lexer budget exceeded"):
        load_antlr("s: A; A: '(' (A | .)*? ')';").parse("(" * 200)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("A: 'a' -> pushMode(M);", "G.g4:1: token 'A': the mode 'M' has no rules"),
        ("A: 'a' -> skpi;", "a lexer command must be one of skip"),
        ("A: 'a' -> skip | 'b';", "must be a token with one alternative"),
        ("A: 'a' -> type(s);", "'s' is not the name of a token"),
        ("A: A 'a' | 'b';", "left-recursive"),
        ("A: B -> more;", "'B', which is not defined"),
        ("A: [z-a];", "reversed"),
        (r"A: [\p{Nothing}];", "invalid regular expression"),
        ("t: 'a'..'z';", "the parser rule 't' has a character set"),
    ],
)
def test_invalid_lexer_rule_is_refused(load_antlr, rules, message):
    with pytest.raises(GrapeError, match=message):
        load_antlr(f"s: A; {rules}")
