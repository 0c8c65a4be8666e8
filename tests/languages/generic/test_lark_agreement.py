import itertools
import random

import pytest
from lark import LarkError

from benchmarks.parsing.lark_comparison import keep_rule_nodes, load_peer, parse_all
from grape_cli.core.errors import ParseError
from grape_cli.grammar.sample import find_usable_rules
from grape_cli.languages import load_language

INDENTED_GRAMMAR = r"""start: node+
node: NAME args? _NEWLINE (_INDENT node+ _DEDENT)?
args: "(" NAME* ")"
NAME: /[a-z]+/
_NEWLINE: (/\r?\n[\t ]*/ | /#[^\n]*/)+
%declare _INDENT _DEDENT
%ignore " "
"""


@pytest.fixture
def grammar_path(tmp_path):
    return tmp_path / "g.lark"


@pytest.fixture
def load_text(grammar_path):
    def load_grammar_text(text, format=None):
        grammar_path.write_text(text + "\n")
        return load_language(grammar_path, format=format)

    return load_grammar_text


def parse_with_lark(path, language, parser_name, programs):
    keep_rule_nodes(peer := load_peer(path, language, parser_name))
    return parse_all(peer.parse, programs)[0]


def build_random_grammar(rng):
    """Return an often ambiguous grammar with groups, repeats and priorities, but no cycle."""

    def build_alternative(names):
        atoms = ['"a"', '"b"', "X", '("a" | "b" "b")', *names]
        items = [
            rng.choice(atoms) + rng.choice([*"?*+", *[""] * 5]) for _ in range(rng.randint(0, 2))
        ]
        items += [rng.choice(atoms)]
        if rng.random() < 0.3:
            items += [rng.choice(["start", "t", "u"])]
        return " ".join(rng.sample(items, len(items)))

    lines = [
        f"{name}{rng.choice(['', '', '', '.2', '.-1'])}: "
        + " | ".join(build_alternative(later) for _ in range(rng.randint(1, 3)))
        for name, later in (("start", "tu"), ("t", "u"), ("u", ""))
    ]
    return "\n".join([*lines, f"X{rng.choice(['', '', '.1'])}: /[ab]/", '%ignore " "'])


@pytest.mark.parametrize("parser_name", ["earley", "lalr"])
def test_random_grammars_give_larks_trees(load_text, grammar_path, parser_name):
    programs = [
        "".join(x) for length in range(1, 5) for x in itertools.product("ab", repeat=length)
    ]
    tree_count = 0
    for seed in range(25):
        text = build_random_grammar(random.Random(seed))
        language = load_text(text, f"lark-{parser_name}")
        if not find_usable_rules(language.grammar):
            continue
        try:
            expected_trees = parse_with_lark(grammar_path, language, parser_name, programs)
        except LarkError:
            continue
        trees, _ = parse_all(language.parse_tree, programs)
        for program, tree, expected in zip(programs, trees, expected_trees, strict=True):
            # Where Lark's LALR parser fails, backtracking can still find a parse.
            if expected or parser_name == "earley":
                assert tree == expected, (text, program)
                tree_count += bool(tree)
    assert tree_count > 50


@pytest.mark.parametrize(
    ("grammar", "programs"),
    [
        ('start: a | b\na.1: "x"\nb.5: "x"', ["x"]),
        ('start: a | b\na: A\nb: B\nA.1: "x"\nB.2: "x"', ["x"]),
        ('start: a | b\na.2: /[a-z]+/\nb: "x"', ["x"]),
        ('start: e\ne: e "+" e | e "*" e | /[0-9]/\n%ignore " "', ["1+2+3", "1 * 2 + 3 * 4"]),
        ('start: s\ns: "i" s ["e" s] | "x"', ["iixex"]),
        ('start: a\n%extend start: b\na: "x"\nb: "x"', ["x"]),
        ('start: "null"i | "x" "null"', ["xNULL", "NULL", "xnull"]),
        (r"start: /x{e}\{d}y{2}/", ["x{e}{d}yy", "x{d}yy"]),
        ('start: "\\"" /[^"]+/ "\\""\n%ignore " "', ['" a "', '" "']),
        ("start: INT\n%import common (INT, DIGIT)\n%override DIGIT: /x/", ["12", "x"]),
        ("start: INT\n%import common (INT, DIGIT)\n%extend DIGIT: /x/", ["1x"]),
        ('start: _a b{"x"}\n_a: "a"\n?b{y}: y', ["ax"]),
    ],
)
def test_default_mode_gives_larks_default_tree(load_text, grammar_path, grammar, programs):
    language = load_text(grammar)
    expected = parse_with_lark(grammar_path, language, "earley", programs)
    assert any(expected) and parse_all(language.parse_tree, programs)[0] == expected


def test_large_grammar_without_collisions_gives_lalr_tree(load_text, grammar_path):
    keywords = " | ".join(f'"k{index}"' for index in range(100))
    language = load_text(f'start: s\ns: "i" s ["e" s] | {keywords}')
    programs = ["iik1ek2"]
    expected = parse_with_lark(grammar_path, language, "lalr", programs)
    assert parse_all(language.parse_tree, programs)[0] == expected
    assert expected != parse_with_lark(grammar_path, language, "earley", programs)


def test_indentation_gives_larks_trees_and_round_trips(load_text, grammar_path):
    language = load_text(INDENTED_GRAMMAR)
    programs = ["a\n  b\n    c\n  d\n", "a # x\n\n\tb(c\nd)\n # y\ne\n", "a\n  b\n    c\nd\n"]
    expected_trees = parse_with_lark(grammar_path, language, "lalr", programs)
    for program, expected in zip(programs, expected_trees, strict=True):
        assert language.parse_tree(program) == expected
        assert language.parse_tree(language.render(language.parse(program))) == expected
    assert language.parse("\na\n  b") == language.parse("a\n  b\n")
    assert language.tokenize("a\n  b") == language.tokenize("a\n\tb\n")


def test_printed_indentation_follows_nesting_instead_of_newline_values(load_text):
    language = load_text(INDENTED_GRAMMAR)
    derivation = language.parse("a\n b\n  c\n d\ne\n")
    generated = tuple("\n" if str(step).isspace() else step for step in derivation)
    assert language.render(generated) == "a\n    b\n        c\n    d\ne\n"


@pytest.mark.parametrize(
    ("program", "message"),
    [("a\n   b\n c\n", "line 3, column 2: .* no enclosing block"), ("a(\nb\n", "line 2.*expected")],
)
def test_indentation_error_has_position(load_text, program, message):
    with pytest.raises(ParseError, match=message):
        load_text(INDENTED_GRAMMAR).parse(program)


def test_keyword_keeps_its_case_only_as_a_name(load_text):
    language = load_text(
        'start: "match"i name ("order"i value)?\nname: ID | word\nword: "order"i\n'
        'value: ID | "null"i\nID: /[a-z]+/i\n%ignore " "'
    )
    assert language.render(language.parse("MATCH Order ORDER NULL")) == "match Order order null"
    assert language.parse_tree("MATCH Order") == ["start", "MATCH", ["name", ["word", "Order"]]]


def test_aliases_are_recorded_by_label_and_leave_the_hash_unchanged(load_text):
    aliased = load_text('start: ("a" | "b") -> letter\n | "c"+ -> run\n | "d"').grammar
    assert aliased.hints["aliases"] == {
        'start -> "a"': "letter",
        'start -> "b"': "letter",
        'start -> start.("c")+': "run",
    }
    assert aliased.hash == load_text('start: "a" | "b" | "c"+ | "d"').grammar.hash
