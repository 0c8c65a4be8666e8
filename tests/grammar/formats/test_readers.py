import csv
import dataclasses
import os
import random
from pathlib import Path
from unittest.mock import Mock

import pytest

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.formats import lark_definitions, read_grammar
from grape_cli.languages import load_language

TREE_SITTER_GRAMMAR = """{"name": "l", "rules": {
  "list": {"type": "SEQ", "members": [{"type": "STRING", "value": "["},
    {"type": "SYMBOL", "name": "item"},
    {"type": "REPEAT", "content": {"type": "SEQ", "members": [{"type": "STRING", "value": ","},
      {"type": "FIELD", "name": "next", "content": {"type": "SYMBOL", "name": "item"}}]}},
    {"type": "STRING", "value": "]"}]},
  "item": {"type": "CHOICE", "members": [{"type": "PATTERN", "value": "[01]+"},
    {"type": "SYMBOL", "name": "list"}]}}}"""
# One language in each notation: nested lists of binary numbers.
LIST_GRAMMARS = {
    "lark": 'start: "[" item ("," item)* "]"\nitem: /[01]+/ | start\n',
    "iso": 'list = "[", item, {",", item}, "]";\nitem = bit, {bit} | list;\nbit = "0" | "1";\n',
    "wirth": 'list = "[" item {"," item} "]" .\nitem = bit {bit} | list .\nbit = "0" | "1" .\n',
    "go": 'List = "[" Item {"," Item} "]" .\nItem = n | List .\nn = "0" … "1" {"0" … "1"} .\n',
    "w3c": "list ::= '[' item (',' item)* ']'\nitem ::= [01]+ | list\n",
    "bnf": '<list> ::= "[" <items> "]"\n<items> ::= <item> | <item> "," <items>\n'
    '<item> ::= <n> | <list>\n<n> ::= <bit> | <bit> <n>\n<bit> ::= "0" | "1"\n',
    "pgen": "list: '[' item (',' item)* ']'\nitem: ('0' | '1')+ | list\n",
    "gbnf": 'root ::= "[" item ("," item)* "]"\nitem ::= [01]+ | root\n',
    "abnf": 'list = "[" item *("," item) "]"\nitem = 1*BIT / list\n',
    "antlr4": "grammar L;\nlist : '[' item (',' item)* ']' ;\nitem : N | list ;\nN : [01]+ ;\n",
    "tree-sitter": TREE_SITTER_GRAMMAR,
}
ASDL_GRAMMAR = "module M {\n expr = Call(identifier f, expr* args) | Num(int n)\n}\n"


def can_parse(language, program):
    try:
        return bool(language.parse(program))
    except ParseError:
        return False


@pytest.mark.parametrize("notation", LIST_GRAMMARS)
def test_each_notation_is_detected_and_defines_same_language(write_grammar, notation):
    language = load_language(write_grammar(LIST_GRAMMARS[notation]))
    assert language.grammar.format == notation
    assert all(can_parse(language, program) for program in ("[1]", "[10,[0,11],1]"))
    assert not any(can_parse(language, program) for program in ("[]", "[2]", "[1,]", "[1"))


@pytest.mark.parametrize("notation", LIST_GRAMMARS)
def test_bom_and_line_endings_do_not_change_hash(write_grammar, notation):
    reformatted = "\ufeff\n" + LIST_GRAMMARS[notation].replace("\n", "  \r\n\r\n").rstrip()
    assert (
        read_grammar(write_grammar(reformatted)).hash
        == read_grammar(write_grammar(LIST_GRAMMARS[notation])).hash
    )


def test_asdl_grammar_parses_serialized_trees(write_grammar):
    language = load_language(write_grammar(ASDL_GRAMMAR))
    assert language.grammar.format == "asdl"
    assert can_parse(language, "Call(f, [Num(1) Call(g, [])])") and not can_parse(
        language, "Num(f)"
    )


def test_bracket_semantics_depend_on_dialect(write_grammar):
    optional, character_class = (
        load_language(write_grammar(text)) for text in ('a = "x", ["y"];', "a ::= 'x' [yz]")
    )
    assert (
        can_parse(optional, "x")
        and can_parse(character_class, "xz")
        and not can_parse(character_class, "x")
    )


def test_format_argument_overrides_detection(write_grammar):
    path = write_grammar('root ::= "a" "b"')
    assert can_parse(load_language(path, format="w3c"), "a b")
    assert not can_parse(load_language(path, format="gbnf"), "a b")


def test_lark_definitions_supports_imports_templates_and_directives(write_grammar):
    write_grammar('expr: "x" | NAME\nNAME: "n"', "g/base.lark")
    header = '%import .base.expr\n%import common.INT\nstart: list{expr} "GO"i INT~2..3\n'
    header += 'list{a}: a ("," a)*\n%ignore " "\n'
    extended = load_language(write_grammar(header + '%extend expr: "y"', "g/a.lark"))
    overridden = load_language(write_grammar(header + '%override expr: "y"', "g/b.lark"))
    assert can_parse(extended, "x,y,n go 1 2") and can_parse(overridden, "y Go 1 2 3")
    assert not can_parse(overridden, "x go 1 2") and not can_parse(extended, "x go 1 2 3 4")


def test_antlr_reader_loads_lexer_grammar_and_reports_predicates(write_grammar):
    write_grammar("lexer grammar L;\nID : [a-z]+ ;\nWS : ' ' -> skip ;", "L.g4")
    parser = "parser grammar P;\noptions { tokenVocab = L; }\ns : {ok()}? a=ID ID # Two ;"
    language = load_language(write_grammar(parser, "P.g4"))
    assert can_parse(language, "ab c")
    assert sum("Predicates" in note for note in language.grammar.notes) == 1


def test_root_is_inferred_and_reported_without_start_rule(write_grammar):
    grammar = read_grammar(write_grammar('atom: "x"\ntop: atom atom', "g.lark"))
    assert grammar.start == "top" and "'top' is the start" in grammar.notes[0]


def test_syntax_error_has_file_line_and_caret(write_grammar):
    with pytest.raises(GrapeError) as error:
        read_grammar(write_grammar('start: a\na: "x" )\n', "g.lark"))
    message, excerpt, caret = str(error.value).split("\n")
    assert message.startswith("g.lark:2:8: ") and excerpt[caret.index("^")] == ")"


def test_rule_count_is_linear_in_optional_count(write_grammar):
    items = " ".join(f'"{index}"?' for index in range(24))
    assert len(read_grammar(write_grammar(f"start: {items}", "g.lark")).rules) == 1 + 2 * 24


@pytest.mark.parametrize(
    "text",
    [
        "start: " + '("a" ' * 5000 + ")*" * 5000,
        'start: "a"~1000000000',
        "start: " + '"a"~1000 ' * 1001,
        'start: t{"a"}\nt{x}: t{p{x}} | x\np{x}: x x',
    ],
    ids=["nesting", "count", "length", "infinite template"],
)
def test_input_exceeding_limit_is_rejected(write_grammar, text):
    with pytest.raises(GrapeError, match="limit"):
        read_grammar(write_grammar(text, "g.lark"))


def test_nesting_within_limit_is_accepted(write_grammar):
    depth = limits.MAX_GRAMMAR_NESTING // 3
    assert read_grammar(
        write_grammar("start: " + '("b" | "a" ' * depth + ")*" * depth, "g.lark")
    ).rules


@pytest.mark.parametrize(
    "text", [*LIST_GRAMMARS.values(), ASDL_GRAMMAR], ids=[*LIST_GRAMMARS, "asdl"]
)
def test_mutated_grammar_loads_or_raises_grape_error(write_grammar, text):
    rng, outcomes = random.Random(0), set()
    for _ in range(150):
        offset = rng.randrange(len(text))
        start = rng.randrange(len(text))
        inserted = rng.choice(
            [text[start : start + rng.randint(0, 9)], *"\\\"'[]{}()<>|*~?%#/-.\n"]
        )
        try:
            can_parse(
                load_language(
                    write_grammar(text[:offset] + inserted + text[offset + rng.randint(0, 4) :])
                ),
                "[1]",
            )
            outcomes.add("accepted")
        except GrapeError:
            outcomes.add("rejected")
    assert outcomes == {"accepted", "rejected"}


def test_real_grammars_match_indexed_name_count_and_start(grammars_dir):
    with (grammars_dir / "INDEX.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for row in rows:
        path = grammars_dir / row["file"]
        if "broken" in path.parts:
            line = row["note"].rstrip(".").split()[-1]
            with pytest.raises(GrapeError, match=f"{path.name}:{line}:"):
                read_grammar(path)
            continue
        grammar = read_grammar(path)
        # The index omits one of this file's 35 definitions.
        expected_count = int(row["named_nonterminals"]) + (path.name == "optimizations.ebnf")
        assert len(grammar.defined) == expected_count, path
        assert row["start"] in ("-", grammar.start), path


def assert_no_absolute_path(grammar, directory):
    assert directory.name not in repr(dataclasses.astuple(grammar))
    assert not any(os.path.isabs(location.file) for location in grammar.source_locations.values())


@pytest.mark.parametrize(
    "text", [*LIST_GRAMMARS.values(), ASDL_GRAMMAR], ids=[*LIST_GRAMMARS, "asdl"]
)
def test_grammar_contains_no_absolute_path(write_grammar, tmp_path, text):
    path = write_grammar(text)
    assert path.is_absolute()
    assert_no_absolute_path(read_grammar(path), tmp_path)


def test_lark_import_locations_are_relative(write_grammar, tmp_path):
    write_grammar('leaf: "x" UNDEFINED', "sub/inner.lark")
    write_grammar("%import .inner.leaf\nnode: leaf", "sub/outer.lark")
    text = "%import .sub.outer.node\n%import common.INT\nstart: node INT"
    grammar = read_grammar(write_grammar(text, "main.lark"))
    assert_no_absolute_path(grammar, tmp_path)
    assert {Path(location.file).as_posix() for location in grammar.source_locations.values()} == {
        "main.lark",
        "sub/outer.lark",
        "sub/inner.lark",
        "lark/grammars/common.lark",
    }


def test_antlr_dependency_locations_and_notes_are_relative(write_grammar, tmp_path):
    write_grammar("lexer grammar L;\nID : [a-z]+ ;", "L.g4")
    options = f"options {{ tokenVocab = '{tmp_path.as_posix()}/L'; }}"
    grammar = read_grammar(
        write_grammar(f"parser grammar P;\n{options}\nimport Gone;\ns : ID ;", "P.g4")
    )
    assert_no_absolute_path(grammar, tmp_path)
    assert grammar.source_locations["ID"].file == "L.g4"
    assert any(note.startswith("Gone.g4 ") for note in grammar.notes)


def test_override_discards_previous_extensions(write_grammar):
    text = 'start: "a"\n%extend start: "b"\n%override start: "c"\n%extend start: "d"'
    assert read_grammar(write_grammar(text, "g.lark")).labels == ['start -> "c"', 'start -> "d"']


def test_extensions_are_merged_in_one_pass(write_grammar, monkeypatch):
    build_choice = Mock(wraps=lark_definitions.build_choice)
    monkeypatch.setattr(lark_definitions, "build_choice", build_choice)
    text = 'start: "a"\n' + "".join(f'%extend start: "{index}"\n' for index in range(100))
    assert len(read_grammar(write_grammar(text, "g.lark")).rules) == 101
    assert build_choice.call_count == 1


@pytest.mark.parametrize(
    ("suffix", "template"),
    [("lark", 'r{}: "a" r{}\n'), ("gbnf", 'r{} ::= "a" r{}\n'), ("ebnf", 'r{} = "a", r{};\n')],
)
def test_deep_rule_chain_is_accepted(write_grammar, suffix, template):
    text = "".join(template.format(index, index + 1) for index in range(3000))
    grammar = read_grammar(write_grammar(text, f"g.{suffix}"))
    assert grammar.start == "r0" and len(grammar.rules) == 3000


def test_deep_token_chain_is_rejected(write_grammar):
    text = "".join(f'T{index}: "a" T{index + 1}\n' for index in range(3000))
    with pytest.raises(GrapeError, match=r"g.lark:2: token 'T0': .* references .* limit of 100"):
        read_grammar(write_grammar(f'start: T0\n{text}T3000: "a"', "g.lark"))
