import json

import pytest
import regex

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.formats import read_grammar
from grape_cli.grammar.formats.patterns import PatternError
from grape_cli.grammar.formats.tree_sitter_patterns import format_pattern, parse_pattern
from grape_cli.languages import load_language

LITERAL = {"type": "STRING", "value": "a"}


def build_pattern(value, flags=""):
    return {"type": "PATTERN", "value": value, "flags": flags}


@pytest.fixture
def write_rules(write_grammar):
    def write_document(rules, **sections):
        return write_grammar(json.dumps({"rules": rules, **sections}, indent=1), "grammar.json")

    return write_document


@pytest.mark.parametrize(
    ("pattern", "flags", "matches", "mismatches"),
    [
        (r"\w\d\s", "", ["a1 "], ["é1 ", "a٣ ", "a1\xa0"]),
        (r"[\W\d]", "", ["é", "1"], ["a"]),
        (r"[^\S\n]", "", [" "], ["\n", "a"]),
        (r"\u{1F600}\x41\u0042\/+", "", ["😀AB/"], ["u"]),
        (r"[\p{L}&&[^a-c]]", "", ["é", "d"], ["a", "&"]),
        (r"[[a-z]--[b]]", "", ["a"], ["b", "-"]),
        (r"[]a-][^]]", "", ["]x", "-x"], ["a]"]),
        (r"[[:digit:]{2}]a{2,3}?b{2}", "", ["1aabb", "{aaabb"], ["1abb", "1aaaabb"]),
        (r"(?<x>a|)(?i:b)c--", "", ["aBc--", "bc--"], ["bC--"]),
        ("se[l-m].", "i", ["SEL!"], ["sel\n"]),
    ],
)
def test_patterns_have_tree_sitter_semantics(write_rules, pattern, flags, matches, mismatches):
    language = load_language(write_rules({"s": build_pattern(pattern, flags)}))
    python_pattern = format_pattern(parse_pattern(pattern, flags))
    for text in matches + mismatches:
        assert language.accepts_value("S", text) == (text in matches)
        assert bool(regex.fullmatch(python_pattern, text)) == (text in matches)


@pytest.mark.parametrize(
    "pattern", ["(a", "a)", "[a", "*", "^a", r"\b", r"\1", "a{3,2}", "[z-a]", r"\p{No such}"]
)
def test_invalid_patterns_and_assertions_are_refused(pattern):
    with pytest.raises(PatternError):
        parse_pattern(pattern, "")


def test_terminals_are_named_after_rule_or_alias(write_rules):
    members = [
        {"type": "SYMBOL", "name": "_name"},
        {"type": "ALIAS", "value": "unit", "content": build_pattern("[km]?m")},
        build_pattern(r"\d+"),
        build_pattern(r"\s+"),
        build_pattern(r"\n"),
    ]
    rules = {"size": {"type": "SEQ", "members": members}, "_name": build_pattern("[a-z]+")}
    assert read_grammar(write_rules(rules)).labels == [
        r'size -> _name UNIT SIZE_TOKEN SIZE_TOKEN_2 "\n"',
        "_name -> NAME",
    ]


def test_external_tokens_are_noted_with_line(write_rules):
    symbol = {"type": "SYMBOL", "name": "_heredoc"}
    path = write_rules({"s": symbol}, name="shell", externals=[symbol])
    line = len(path.read_text().splitlines()) - 3
    assert f"tree_sitter_shell: _heredoc (grammar.json:{line})" in read_grammar(path).notes[0]


@pytest.mark.parametrize(
    ("body", "sections", "message"),
    [
        ({"type": "SEQ"}, {}, "3: rule 's': a node of type 'SEQ' is unknown or incomplete"),
        ({"type": "CHOICE", "members": [1]}, {}, "3: .*'int'"),
        ({"type": "TOKEN", "content": {"type": "SYMBOL", "name": "s"}}, {}, "3: .*cannot refer"),
        (build_pattern("((a{999}){999}){999}"), {}, "3: .*limit of 1,000,000 characters"),
        (LITERAL, {"extras": 1}, "8: 'extras': expected a list"),
        (LITERAL, {"extras": [build_pattern("(")]}, "8: 'extras': invalid regular expression"),
        (LITERAL, {"reserved": {"global": [[]]}}, "8: 'reserved': .*'list'"),
        (LITERAL, {"precedences": [[{}]]}, "8: 'precedences'"),
    ],
)
def test_invalid_nodes_are_reported_with_line(write_rules, body, sections, message):
    with pytest.raises(GrapeError, match=f"^grammar.json:{message}"):
        read_grammar(write_rules({"s": body}, **sections))


@pytest.mark.parametrize("node_type", ["REPEAT1", "SEQ", "TOKEN"])
def test_nesting_up_to_limit_parses_and_deeper_nesting_is_refused(write_rules, node_type):
    bodies = [LITERAL]
    for _ in range(300):
        inner = {"members": [bodies[-1]]} if node_type == "SEQ" else {"content": bodies[-1]}
        bodies.append({"type": node_type, **inner})
    assert load_language(write_rules({"s": bodies[100]})).parse_tree("a") == ["s", "a"]
    with pytest.raises(GrapeError, match="nested deeper than the limit"):
        read_grammar(write_rules({"s": bodies[300]}))
