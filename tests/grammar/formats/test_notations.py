import random

import pytest

from benchmarks.parsing.fuzz_readers import SEEDS
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.data.failures import find_round_trip_error
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import load_language

INDENTED_GRAMMARS = {
    "pgen": "file: stmt* ENDMARKER\nstmt: NAME ['(' NUMBER ')'] NEWLINE [INDENT stmt+ DEDENT]\n",
    "wirth": 'file = {stmt} .\nstmt = ("a" | "b") ["(" "1" ")"] NEWLINE [INDENT file DEDENT] .\n',
    "w3c": "file ::= stmt+\nstmt ::= [a-z]+ ('(' '1' ')')? NEWLINE (INDENT stmt+ DEDENT)?\n",
}


def list_accepted(language, programs):
    accepted = []
    for program in programs:
        try:
            language.parse(program)
        except ParseError:
            continue
        accepted.append(program)
    return accepted


@pytest.mark.parametrize(
    ("name", "grammar", "accepted", "rejected"),
    [
        ("g.abnf", 'a = "hi" B ["!"]\nb = "bob" / %s"al"', ["hibob", "HIal!"], ["hi bob", "hiAL"]),
        ("g.abnf", 'a = "x"\nb = "z"\nA =/ "y" b ; more', ["X", "yz"], ["z"]),
        ("g.abnf", "a = 2*3DIGIT *1ALPHA 2%x2D", ["12--", "123a--"], ["1--", "1234--", "12-"]),
        ("g.abnf", "a = %d97.98 / %b1100011 / %x1F600-1F601", ["ab", "c", "😁"], ["AB", "a"]),
        ("g.abnf", '  a = 1*HEXDIG 0<b>\n      CRLF\n  CRLF = "."', ["aF0."], ["g.", "a\r\n"]),
        ("g.abnf", 'a = %s"go" "!" / "go" "?"', ["go!", "GO?"], ["GO!"]),
        ("g.txt", 'a = "x" *b\nb = "y"', ["x", "xyy"], ["y", "xx"]),
        ("g.gbnf", "root ::= [a-z]{1,2000}", ["abc"], ["", "a" * 2001]),
        ("g.gbnf", 'root ::= ("a"{2, -1}) (=("b"))', ["aa", "aaa"], ["a"]),
        ("g.gbnf", r'root ::= [a\-c] "\\d\x41"', [r"-\dA"], [r"b\dA"]),
        ("g.gbnf", 'root ::= [^!]* "end"', ["the end", "endend"], ["the en"]),
        ("g.txt", r"""escape = "\", ('"' | "\" | "n");""", ["\\n", "\\\\", '\\"'], ["n"]),
        ("g.txt", r'a = "x", "\",", "y";', ['x",y'], ["x\\y"]),
    ],
)
def test_grammar_accepts_exactly_its_programs(write_grammar, name, grammar, accepted, rejected):
    language = load_language(write_grammar(grammar, name))
    assert list_accepted(language, accepted + rejected) == accepted


def test_abnf_keeps_line_endings_and_the_case_of_letters(write_grammar):
    language = load_language(write_grammar('a = "get" SP ("a" / "b") CRLF', "g.abnf"))
    program = language.decode_source(b"GET A\r\n", "request")
    assert language.render(language.parse(program)) == "get A\r\n"
    assert language.grammar.defined == ("a",)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.gbnf", r"root ::= [\d]+", r"g.gbnf:1:10: GBNF has no escape \\d. Write \[0-9\]"),
        ("g.gbnf", r'root ::= "\x4"', r"no escape \\x"),
        ("g.abnf", 'a = "x"\nA = "y"', "g.abnf:2: 'A' is already defined at g.abnf:1"),
        ("g.abnf", "a = %x110000", "not a valid code point"),
        ("g.abnf", "a = %x39-30", "reversed"),
        ("g.pest", 'a = { "x" | "y" }', "is a pest grammar.*Lark"),
        ("g.txt", 'a = { b ~ "x" }\nb = @{ "y"+ }', "is a pest grammar"),
        ("g.pegjs", 'a = "x" / "y"', "PEG.js"),
        ("g.txt", "a = x:b { return x; }\nb = [0-9]+", "PEG.js"),
        ("g.txt", 'A <- "x" / "y"', r"\(PEG\)"),
        ("g.gram", "file[mod_ty]: a=stmt+ { a }", "CPython's PEG.*built-in grammar 'python'"),
        ("g.txt", "%token N\n%%\ne: N;\n", "Bison"),
        ("grammar.js", "export default grammar({})", "tree-sitter.*src/grammar.json"),
        ("g.json", '{"type": "object", "properties": {"rules": {}}}', "JSON Schema.*GBNF"),
    ],
)
def test_refusal_names_its_cause(write_grammar, name, text, message):
    with pytest.raises(GrapeError, match=message):
        load_language(write_grammar(text, name))


@pytest.mark.parametrize("notation", INDENTED_GRAMMARS)
def test_undefined_indent_and_dedent_follow_the_indentation(write_grammar, notation):
    language = load_language(write_grammar(INDENTED_GRAMMARS[notation]), format=notation)
    nested, flat = "a\n  b (\n1)\n\n    a\nb\n", "a\nb(1)\n\na\nb\n"
    assert language.render(language.parse(nested)) == "a\n  b ( 1 )\n\n    a\nb\n"
    assert language.rule_ids(nested) != language.rule_ids(flat)
    assert list_accepted(language, ["a b\n", "a\n   b\n a\n"]) == []


@pytest.mark.parametrize("notation", SEEDS)
def test_sampled_programs_keep_their_tree_when_printed(write_grammar, notation):
    language, rng = load_language(write_grammar(SEEDS[notation]), format=notation), random.Random(0)
    derivations = sample_derivations(language.grammar, 30, 0, language.accepts_value)
    programs = [language.render(derivation) for derivation in derivations]
    programs += ["".join(x for x in text if x != " " or rng.random() < 0.5) for text in programs]
    accepted = list_accepted(language, programs)
    assert len(accepted) >= 5
    for program in accepted:
        assert find_round_trip_error(language, (program, language.parse(program))) is None
