import json
import pickle
from dataclasses import replace

import pytest

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.languages import create_language
from grape_cli.languages.antlr import parser

TOKENS = "ID: [a-z]+; INT: [0-9]+; WS: [ \\n]+ -> skip;"
EXPRESSIONS = """
    s: e ';'? EOF | e '=' EOF;
    e: e '!' # Factorial | <assoc=right> e '^' e # Power | '-' e # Negation
     | e '*' e # Product | e ('+' | '-') e # Sum | '~' e # Not
     | <assoc=right> e '?' e ':' e # Conditional | '(' e ')' # Group | INT # Number;
"""


def format_tree(tree):
    """Put brackets around each node that has several children."""
    if isinstance(tree, str):
        return tree
    children = " ".join(map(format_tree, tree[1:]))
    return children if len(tree) == 2 else f"[{children}]"


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("1+2*3", "[1 + [2 * 3]]"),
        ("1*2+3", "[[1 * 2] + 3]"),
        ("1-2-3", "[[1 - 2] - 3]"),
        ("1^2^3", "[1 ^ [2 ^ 3]]"),
        ("-1^2+3!", "[[- [1 ^ 2]] + [3 !]]"),
        ("1*~2+3", "[1 * [~ [2 + 3]]]"),
        ("1?2+3:4?5:6", "[1 ? [2 + 3] : [4 ? 5 : 6]]"),
        ("(1+2)*3", "[[( [1 + 2] )] * 3]"),
    ],
)
def test_order_of_alternatives_sets_precedence(load_antlr, program, expected):
    language = load_antlr(EXPRESSIONS + TOKENS)
    assert format_tree(language.parse_tree(program)) == expected
    assert not language.is_ambiguous(program)


def test_operand_in_parentheses_has_no_precedence(load_antlr):
    language = load_antlr(f"s: e; e: e '*' (e) | e '+' e | INT; {TOKENS}")
    assert format_tree(language.parse_tree("1*2+3")) == "[1 * [2 + 3]]"


@pytest.mark.parametrize(
    ("rules", "program", "expected"),
    [
        ("s: a | b; a: ID; b: ID;", "x", [["a", "x"]]),
        ("s: a ID '.' | b '.'; a: ID*; b: ID*;", "x y .", [["a", "x"], "y", "."]),
        ("s: a b; a: ID*; b: ID*;", "x y", [["a", "x", "y"], ["b"]]),
        ("s: a b; a: ID*?; b: ID*;", "x y", [["a"], ["b", "x", "y"]]),
        ("s: a b; a: ID+?; b: ID*;", "x y", [["a", "x"], ["b", "y"]]),
        ("s: a b; a: ID??; b: ID?;", "x", [["a"], ["b", "x"]]),
        ("s: a b; a: (INT | | ID)?; b: ID?;", "x", [["a"], ["b", "x"]]),
        ("s: a a '.'; a: | ID;", "x .", [["a"], ["a", "x"], "."]),
        ("s: ~';'* ';' .; t: '=';", "x = ; =", ["x", "=", ";", "="]),
        ("s: a+; a: ID (';' | EOF);", "x; y", [["a", "x", ";"], ["a", "y"]]),
        ('s: a[b[0], "]"]? ID<k=v>+; a[int[] n] returns [int m]: INT;', "x y", ["x", "y"]),
    ],
)
def test_first_viable_alternative_wins(load_antlr, rules, program, expected):
    assert load_antlr(rules + TOKENS).parse_tree(program) == ["s", *expected]


def test_dangling_else_is_ambiguous_and_binds_to_nearest_if(load_antlr):
    language = load_antlr(f"s: 'if' s ('else' s)? | ID; {TOKENS}")
    assert format_tree(language.parse_tree("if if a else b")) == "[if [if a else b]]"
    assert language.is_ambiguous("if if a else b")
    assert not language.is_ambiguous("if a else b")


def test_ambiguity_of_abandoned_alternative_is_not_reported(load_antlr):
    language = load_antlr(f"s: a '!' | ID '?'; a: b | c; b: ID; c: ID; t: a '?'; {TOKENS}")
    assert language.is_ambiguous("x !") and not language.is_ambiguous("x ?")


def test_tokens_with_equal_text_keep_their_types(load_antlr):
    lexer = "OPEN: '|' -> pushMode(M); mode M; CLOSE: '|' -> popMode;"
    language = load_antlr("s: (a | b)*; a: CLOSE; b: OPEN;", lexer)
    assert language.parse_tree("||") == ["s", ["b", "|"], ["a", "|"]]
    assert 'a -> "|"' in language.grammar.labels


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("x y", 'line 1, column 3: expected one of "=", ";", the end of the program, found "y"'),
        ("x =\n 1 1", r'line 2, column 4: expected one of ";", the end .*, found "1" \(INT\)'),
        ("x =", r"column 4: expected one of INT, NAME, found the end .* passes NAME \(G.g4:1\)"),
        ("x = ?", 'column 5: no token matches "\\?"'),
    ],
)
def test_syntax_error_names_position_and_expected_tokens(load_antlr, program, message):
    language = load_antlr(f"s: a+; a: ID ('=' b)? (';' | EOF); b: INT | NAME; {TOKENS}")
    with pytest.raises(ParseError, match=message):
        language.parse(program)


@pytest.mark.parametrize(
    "program",
    ["(" * 3000 + "1" + ")" * 3000, "1^" * 3000 + "1", "-" * 3000 + "1", "1+2*" * 2000 + "1"],
    ids=["nested", "right", "prefix", "left"],
)
def test_backtracking_over_long_program_takes_linear_work(load_antlr, monkeypatch, program):
    monkeypatch.setattr(parser, "BASE_BUDGET", 0)
    monkeypatch.setattr(parser, "BUDGET_PER_TOKEN", 10)
    language = load_antlr(EXPRESSIONS + TOKENS)
    assert language.parse_tree(program + "=")[-1] == "="


def test_right_recursive_list_takes_linear_work(load_antlr, monkeypatch):
    monkeypatch.setattr(parser, "BASE_BUDGET", 0)
    monkeypatch.setattr(parser, "BUDGET_PER_TOKEN", 10)
    language = load_antlr(f"s: a ',' '.'; a: INT | INT ',' a; {TOKENS}")
    assert len(language.tokenize("1," * 2000 + ".")) == 4001


def test_nested_nullable_rule_takes_linear_work(load_antlr, monkeypatch):
    monkeypatch.setattr(parser, "BASE_BUDGET", 0)
    language = load_antlr("s: a '(' '.'; a: '(' a ')' '!' | '(' a ')' '?' | ;")
    assert len(language.tokenize("(" * 500 + ")?" * 500 + "(.")) == 1502


def test_budget_bounds_ambiguous_search(load_antlr, monkeypatch):
    monkeypatch.setattr(parser, "BASE_BUDGET", 0)
    language = load_antlr(f"s: a '.'; a: ID a a? | ID; {TOKENS}")
    with pytest.raises(ParseError, match="parse budget exceeded"):
        language.parse("x " * 200)


@pytest.mark.parametrize("rules", ["s: a ID | ID; a: s INT;", "s: INT? s ID | ID;"])
def test_indirect_left_recursion_loads_but_does_not_parse(load_antlr, rules):
    language = load_antlr(rules + TOKENS)
    with pytest.raises(GrapeError, match=r"G.g4:1: .* indirect left recursion, as in .*s"):
        language.parse("x")


@pytest.mark.parametrize("rules", ["s: a*; a: ID?;", "s: (ID? INT?)+?;", "s: s ID? | INT;"])
def test_loop_with_nullable_body_loads_but_does_not_parse(load_antlr, rules):
    language = load_antlr(rules + TOKENS)
    with pytest.raises(GrapeError, match=r"G.g4:1: .* a loop whose body can be empty"):
        language.parse("x")


def test_loop_over_eof_terminates(load_antlr):
    assert load_antlr(f"s: ID (';' | EOF)+; {TOKENS}").parse_tree("x;") == ["s", "x", ";"]


def test_budget_bounds_exponential_empty_derivation(load_antlr, monkeypatch):
    monkeypatch.setattr(parser, "BASE_BUDGET", 0)
    rules = "".join(f"r{index}: r{index + 1} r{index + 1};" for index in range(40))
    with pytest.raises(ParseError, match="parse budget exceeded"):
        load_antlr(f"s: r0; {rules} r40: ;").parse("")


def test_notes_locate_predicates_and_actions(load_antlr):
    rules = f"options {{ superClass = B; }}\ns: {{f()}}? ID\n{{ g('}}'); }} | WS; {TOKENS}"
    language = load_antlr(rules)
    assert language.parse_tree("x") == ["s", "x"]
    assert language.grammar.notes == (
        "Predicates count as true: G.g4:2.",
        "Actions do not run: G.g4:3.",
        "The code of a superClass does not run: G.g4:1.",
        "No lexer rule passes these tokens to the parser: WS (G.g4:3).",
    )


def test_labels_become_aliases(load_antlr):
    aliases = load_antlr(EXPRESSIONS + TOKENS).grammar.hints["aliases"]
    assert aliases['e -> e "*" e'] == "Product" and len(aliases) == 9


def test_language_is_restored_from_json_hints_that_ignore_layout(load_antlr):
    language = load_antlr(EXPRESSIONS + TOKENS)
    grammar = replace(language.grammar, hints=json.loads(json.dumps(language.grammar.hints)))
    assert grammar == language.grammar
    restored = pickle.loads(pickle.dumps(create_language(grammar)))
    assert restored.parse("1^2^3") == language.parse("1^2^3")
    assert load_antlr(f"\n\n{EXPRESSIONS}\n{TOKENS}").grammar.hash == grammar.hash
    assert (
        load_antlr(EXPRESSIONS.replace("<assoc=right>", "") + TOKENS).grammar.hash != grammar.hash
    )
