import csv
import itertools
import os
import pickle
import random
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.rules import Grammar, Rule, Terminal
from grape_cli.grammar.sample import find_usable_rules, sample_derivations
from grape_cli.languages import BUNDLED_GRAMMAR_NAMES, load_language
from grape_cli.languages.generic import forest, lexer, parser
from grape_cli.languages.generic.language import GenericLanguage

COMMON_TERMINALS = '\nNAME: /[a-z]+/\nN: /[0-9]+/\n%ignore " "\n'
QUOTED_TEXT_GRAMMAR = 'start: "f" "\\"" T "\\""\nT: /[a-z ]+/' + COMMON_TERMINALS


@pytest.fixture(params=["lalr", "earley"])
def parser_backend(request, monkeypatch):
    if request.param == "earley":
        monkeypatch.setattr(parser, "MAX_LALR_RULE_COUNT", 0)


@pytest.fixture
def load_lark(tmp_path, parser_backend):
    def load_grammar_text(text, format_name=None, **overrides):
        (tmp_path / "g.lark").write_text(text + "\n")
        grammar = load_language(tmp_path / "g.lark", format=format_name).grammar
        return GenericLanguage(replace(grammar, **overrides))

    return load_grammar_text


def parse_to_labels(language, program):
    labels = language.grammar.labels
    return [labels[step] if isinstance(step, int) else step for step in language.parse(program)]


def round_trip_program(language, program):
    return language.render(language.parse(program))


def test_derivation_includes_operators(load_lark):
    language = load_lark('start: N ("+" | "-") N' + COMMON_TERMINALS)
    assert parse_to_labels(language, "1+2")[1:] == ["1", 'start.("+" | "-") -> "+"', "2"]
    assert parse_to_labels(language, "1-2")[1:] == ["1", 'start.("+" | "-") -> "-"', "2"]


def test_parses_non_lalr_grammar(load_lark):
    language = load_lark('start: x "c" "d" | y "c" "e"\nx: "a"\ny: "a"')
    assert parse_to_labels(language, "ace") == ['start -> y "c" "e"', 'y -> "a"']
    assert not language.is_ambiguous("ace")


def test_rule_disambiguates_terminals_with_equal_patterns(load_lark):
    language = load_lark(
        'start: "(" ONE N ")" | "(" TWO N N ")"\nONE: /[a-z]+/\nTWO: /[a-z]+/' + COMMON_TERMINALS
    )
    assert parse_to_labels(language, "(f 1 2)")[0] == 'start -> "(" TWO N N ")"'
    assert parse_to_labels(language, "(f 1)")[0] == 'start -> "(" ONE N ")"'
    overlapping = load_lark("start: CITY | NAME\nCITY: /[a-z]+/" + COMMON_TERMINALS)
    assert parse_to_labels(overlapping, "york") == ["start -> CITY", "york"]
    assert overlapping.is_ambiguous("york")


@pytest.mark.parametrize(
    ("grammar", "program", "printed"),
    [
        ('start: "not" NAME' + COMMON_TERMINALS, "not   x", "not x"),
        ('start: NAME "(" NAME ")"\nNAME: /[a-z]+/', "f(x)", "f(x)"),
        ('start: N "." N | FLOAT\nFLOAT: /[0-9]+\\.[0-9]+/' + COMMON_TERMINALS, "1 . 2", "1 . 2"),
        ('start: "a" "b"\n%ignore "\\n"', "ab", "a\nb"),
        (QUOTED_TEXT_GRAMMAR, 'f " new york "', 'f" new york "'),
        ('start: "in" T ";"\nT: /[a-z ]+/' + COMMON_TERMINALS, "in new york ;", "in new york ;"),
        ('start: "<" (/[^<>{]+/ | "{" "}")* ">"\n%ignore " "', "<{}>", "<{ }>"),
        ('start: "tags" NAME NAME\nNAME: /[a-z]+/\n%ignore ","', "tags,,a,b", "tags,a,b"),
        ('start: "x" NAME NAME\nNAME: /[a-z]+/\n%ignore "/**/"', "xa/**/b", "xa/**/b"),
        (
            'start: "from" T "to" T\nT: /[a-z ]+/' + COMMON_TERMINALS,
            "from a b to c d",
            "from a b to c d",
        ),
        ('start: (N "\\n")+\nN: /[0-9]+/\n%ignore /\\s+/', "1\n2\n", "1\n 2\n"),
        ('start: NAME C NAME\nC: /#.*/\n%ignore "\\n"' + COMMON_TERMINALS, "a # b\nc", "a # b\nc"),
        ('start: "SELECT"i NAME' + COMMON_TERMINALS, "select x", "SELECT x"),
        ('start: "<" T ">"\nT: /[a-z]*/', "<>", "<>"),
        ("start: N\nN: /[0-9]+/", "12\n", "12"),
    ],
)
def test_render_selects_separators_that_preserve_derivation(load_lark, grammar, program, printed):
    language = load_lark(grammar)
    assert round_trip_program(language, program) == printed
    assert language.parse(printed) == language.parse(program)


def test_grammar_stored_without_lark_hint_keeps_its_derivations(load_lark):
    language = load_lark(QUOTED_TEXT_GRAMMAR, hints={})
    assert round_trip_program(language, 'f " new york "') == 'f "new york"'
    assert not any(language.accepts_value("T", value) for value in (" a", "a "))
    text = 'start: a | b\na: "x"\nb: "x"'
    assert len({load_lark(text, hints={"priorities": {x: 5}}).parse("x") for x in "ab"}) == 1


def test_lexical_rule_renders_its_value(load_lark):
    grammar = load_lark('start: NAME "=" N' + COMMON_TERMINALS).grammar.with_values([("N", "7")])
    language = GenericLanguage(grammar)
    assert language.render((0, "x", 1)) == "x = 7"
    assert language.parse("x=7") == (0, "x", "7")


def test_tokenize_normalizes_whitespace_and_keyword_case(load_lark):
    language = load_lark('start: "call"i NAME "(" NAME ")"' + COMMON_TERMINALS)
    assert language.tokenize("CALL f( x )") == ["call", "f", "(", "x", ")"]
    assert language.tokenize("call f(x)") == ["call", "f", "(", "x", ")"]


def test_accepts_value_checks_terminal_pattern(load_lark):
    language = load_lark(
        "start: ESCAPED_STRING T F\nT: /[a-z ]+/\nF: /[0-9]+(?=\\()/\n"
        'x: "("\n%import common.ESCAPED_STRING' + COMMON_TERMINALS
    )
    assert language.accepts_value("ESCAPED_STRING", '"a b"')
    assert not language.accepts_value("ESCAPED_STRING", '"a" "b"')
    assert language.accepts_value("T", "new york")
    assert not any(language.accepts_value("T", value) for value in ("", "a1"))
    assert language.accepts_value("F", "12")


def test_keywords_are_contextual(load_lark):
    language = load_lark(
        'start: name | flag | "count" "(" ")"\nname: NAME\nflag: "true"' + COMMON_TERMINALS,
        "lark-lalr",
    )
    assert parse_to_labels(language, "true") == ["start -> flag", 'flag -> "true"']
    assert parse_to_labels(language, "count") == ["start -> name", "name -> NAME", "count"]
    assert parse_to_labels(language, "truely")[-1] == "truely"
    assert not language.accepts_value("NAME", "true")
    assert language.accepts_value("NAME", "count")
    assert not language.is_ambiguous("true")


def test_antlr_lexer_reserves_keywords_and_uses_longest_match(load_lark):
    text = 'start: "let" NAME OP\nOP: /=|==/' + COMMON_TERMINALS
    language = load_lark(text, hints={"lexer": "longest"}, format="antlr")
    assert parse_to_labels(language, "let x ==")[1:] == ["x", "=="]
    assert not language.accepts_value("NAME", "let")
    for program in ("let let =", "letx ="):
        with pytest.raises(ParseError):
            language.parse(program)


def test_scannerless_terminals_may_overlap(load_lark):
    language = load_lark('start: WORD "s" "."\nWORD: /[a-z]+/', hints={"lexer": "scannerless"})
    assert parse_to_labels(language, "glasses.")[1:] == ["glasse"]


@pytest.mark.parametrize(
    ("program", "position", "reason"),
    [
        ("1 - 2", (1, 3), 'expected "+", found "-"'),
        ("1 +\n abc", (2, 2), 'expected N, found "abc"'),
        ("1 +", (1, 4), "expected N, found the end of the program"),
        ("1 + 2)", (1, 6), 'expected the end of the program, found ")"'),
        ("", (1, 1), 'expected "(" or N, found the end of the program'),
    ],
)
def test_parse_error_reports_position_and_expected_tokens(load_lark, program, position, reason):
    language = load_lark('start: sum | "(" sum ")"\nsum: N "+" N\n%ignore "\\n"' + COMMON_TERMINALS)
    with pytest.raises(ParseError) as error_info:
        language.parse(program)
    assert ((error_info.value.line, error_info.value.column), error_info.value.reason) == (
        position,
        reason,
    )


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ('start: "a" WORD', r"does not define WORD \(.*g.lark:1\)"),
        ('start: facter\nfactor: "a"', "Did you mean 'factor'"),
        ('start: "a" (_INDENT start _DEDENT)?\n%declare _INDENT _DEDENT', "newline"),
        ('start: "a" start', "no finite derivation"),
    ],
)
def test_unusable_grammar_error_reports_cause(load_lark, grammar, message):
    with pytest.raises(GrapeError, match=message) as error_info:
        load_lark(grammar).parse("a")
    assert not isinstance(error_info.value, ParseError)


def test_undefined_terminal_fails_only_programs_that_use_it(load_lark):
    language = load_lark('start: "a" | "b" WORD\n%declare WORD')
    assert language.parse("a") == (0,)
    with pytest.raises(ParseError, match="does not define WORD"):
        language.parse("bx")


def test_parses_rule_with_many_optionals(load_lark):
    letters = "abcdefghijklmnopqrstuvwx"
    language = load_lark("start: " + " ".join(f'"{letter}"?' for letter in letters))
    assert round_trip_program(language, "acx") == "acx"


@pytest.mark.parametrize(
    ("grammar", "program"),
    [
        ('start: "x" ("," "x")* ","?', "x," * 3000),
        ('start: "x" | "x" "," start', "x," * 3000 + "x"),
        ('start: "(" start ")" | "x"', "(" * 3000 + "x" + ")" * 3000),
    ],
    ids=["list", "right recursion", "nesting"],
)
def test_long_and_deeply_nested_programs_parse_within_time_limit(load_lark, grammar, program):
    start_time = time.process_time()
    assert round_trip_program(load_lark(grammar), program) == program
    assert time.process_time() - start_time < 3


def test_parse_budget_and_match_timeout_raise_parse_error(load_lark, monkeypatch):
    monkeypatch.setattr(forest, "AMBIGUITY_BUDGET", 5000)
    monkeypatch.setattr(lexer, "MATCH_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(ParseError, match="parse budget exceeded"):
        load_lark('start: e ";"\ne: e e | "x"').parse("x" * 200)
    with pytest.raises(ParseError, match="parse budget exceeded"):
        load_lark('start: e\ne: e "+" e | "x"').parse("x+" * 200 + "x")
    with pytest.raises(ParseError, match=r"exceeded the timeout of 0\.05 seconds"):
        load_lark("start: T\nT: /(a|aa)+(?<!a)\\1/").parse("a" * 100)


def test_ambiguity_is_detected_and_resolved_independently_of_hash_seed(load_lark, tmp_path):
    language = load_lark('start: e\ne: e "+" e | f | N\nf: e | g g\ng: | "!"' + COMMON_TERMINALS)
    assert language.is_ambiguous("1+2+3")
    script = (
        "import sys; from grape_cli.languages import load_language;"
        "from grape_cli.languages.generic import parser;"
        f"parser.MAX_LALR_RULE_COUNT = {parser.MAX_LALR_RULE_COUNT};"
        "print(load_language(sys.argv[1]).parse('1+2+!+3'))"
    )
    for seed in "12":
        output = subprocess.check_output(
            [sys.executable, "-c", script, tmp_path / "g.lark"],
            env=os.environ | {"PYTHONHASHSEED": seed},
            text=True,
        )
        assert output.strip() == str(language.parse("1+2+!+3"))


def test_language_is_picklable_after_parsing(load_lark):
    language = load_lark("start: NAME+" + COMMON_TERMINALS)
    derivation = language.parse("a b")
    assert pickle.loads(pickle.dumps(language)).parse("a b") == derivation


def build_random_grammar(rng):
    """Return a grammar that is often ambiguous, cyclic or nullable, or has unproductive symbols."""
    symbols = ["s", "t", "u", '"a"', '"b"', "N"]
    rules = [
        Rule(lhs, tuple(rng.choices(symbols, k=rng.randint(0, 3))))
        for lhs in "stu"
        for _ in range(rng.randint(1, 3))
    ]
    return Grammar("s", tuple(dict.fromkeys(rules)), {"N": Terminal("[0-9]+")}, (" ",))


def enumerate_sentences(grammar, max_length):
    """Return every sentence of up to `max_length` tokens, by brute force."""
    sentences = {'"a"': {"a"}, '"b"': {"b"}, "N": {"1"}} | {name: set() for name in "stu"}
    size = -1
    while size < (size := sum(map(len, sentences.values()))):
        for lhs, rhs in grammar.rules:
            texts = {""}
            for symbol in rhs:
                texts = {
                    a + b for a in texts for b in sentences[symbol] if len(a + b) <= max_length
                }
            sentences[lhs] |= texts
    return sentences["s"]


def test_random_grammars_accept_exactly_their_sentences(parser_backend):
    grammars = [build_random_grammar(random.Random(seed)) for seed in range(40)]
    for grammar in filter(find_usable_rules, grammars):
        language, sentences = GenericLanguage(grammar), enumerate_sentences(grammar, 3)
        for length in range(4):
            for letters in itertools.product("ab1", repeat=length):
                program = " ".join(letters)
                if "".join(letters) in sentences:
                    assert round_trip_program(language, program) == program, grammar.labels
                else:
                    with pytest.raises(ParseError):
                        language.parse(program)
        for derivation in sample_derivations(grammar, 3, 0, language.accepts_value):
            parsed = language.parse(program := language.render(derivation))
            assert language.render(parsed) == program
            assert parsed == derivation or language.is_ambiguous(program), grammar.labels


@pytest.mark.parametrize("name", BUNDLED_GRAMMAR_NAMES)
def test_samples_of_bundled_grammars_round_trip(name):
    language = load_language(name)
    for derivation in sample_derivations(language.grammar, 60, 0, language.accepts_value):
        assert language.parse(language.render(derivation)) == derivation


THIRD_PARTY_GRAMMARS = [
    "lark/verilog.lark",
    "lark/hcl2.lark",
    "lark/sqlite.lark",
    "ebnf/ql.ebnf",
    "ebnf/turtle.ebnf",
    "gbnf/json.gbnf",
    "gbnf/c.gbnf",
    "asdl/Python.asdl",
    "antlr4/GraphQL.g4",
    "antlr4/arithmetic.g4",
    "tree-sitter/json/grammar.json",
    "tree-sitter/go/grammar.json",
]


@pytest.mark.parametrize("name", THIRD_PARTY_GRAMMARS)
def test_samples_of_third_party_grammars_parse(grammars_dir, name):
    with (grammars_dir / "INDEX.tsv").open() as index:
        rows = csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE)
        start = next(row["start"] for row in rows if row["file"] == name)
    language = load_language(grammars_dir / name, start)
    for derivation in sample_derivations(language.grammar, 20, 0, language.accepts_value)[:40]:
        parsed = language.parse(language.render(derivation))
        assert language.parse(language.render(parsed)) == parsed
