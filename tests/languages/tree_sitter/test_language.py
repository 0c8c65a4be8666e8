import json
import pickle
import random
import sys
from dataclasses import replace

import pytest

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import load_language, restore_language
from grape_cli.languages.tree_sitter import parser


def convert_node(node):
    """`$name` is a symbol, `/pattern/` is a pattern, and any other string is a literal."""
    if not isinstance(node, str):
        return node
    if node[0] == "$" and node[1:].isidentifier():
        return {"type": "SYMBOL", "name": node[1:]}
    if len(node) > 2 and node[0] == node[-1] == "/":
        return {"type": "PATTERN", "value": node[1:-1]}
    return {"type": "STRING", "value": node}


def build_sequence(*members):
    return {"type": "SEQ", "members": list(map(convert_node, members))}


def build_choice(*members):
    return {"type": "CHOICE", "members": list(map(convert_node, members))}


def build_optional(member):
    return build_choice(member, {"type": "BLANK"})


def wrap_node(node_type, content, **fields):
    return {"type": node_type, "content": convert_node(content), **fields}


def build_repeat(content):
    return wrap_node("REPEAT", content)


def convert_nodes(*nodes):
    return list(map(convert_node, nodes))


@pytest.fixture
def build_language(tmp_path):
    def load_rules(rules, start=None, **sections):
        rules = {name: convert_node(node) for name, node in rules.items()}
        path = tmp_path / "grammar.json"
        path.write_text(json.dumps({"name": "example", "rules": rules, **sections}, indent=1))
        return load_language(path, start)

    return load_rules


def format_tree(tree):
    """Parenthesize each node that has several children."""
    if isinstance(tree, str):
        return tree
    children = " ".join(map(format_tree, tree[1:]))
    return f"({children})" if len(tree) > 2 else children


def list_nodes(tree):
    return [] if isinstance(tree, str) else [tree, *(x for y in tree[1:] for x in list_nodes(y))]


def list_names(language, program):
    return [node[0] for node in list_nodes(language.parse_tree(program))]


def reprint_program(language, program):
    printed = language.render(derivation := language.parse(program))
    assert language.parse(printed) == derivation
    assert language.parse_tree(printed) == language.parse_tree(program)
    return printed


def build_binary(node_type, precedence, operator):
    return wrap_node(node_type, build_sequence("$_value", operator, "$_value"), value=precedence)


SCRIPT_RULES = {
    "script": build_repeat(build_sequence("$_statement", build_choice("/\\n/", ";", "\0"))),
    "_statement": build_choice("$binding", "$return", "$_value"),
    "binding": build_sequence("let", "$name", "=", "$_value"),
    "return": build_sequence("return", build_optional("$_value")),
    "_value": build_choice(
        "$name", "$number", "$string", "$binary", "$negation", "$member", "$group"
    ),
    "binary": build_choice(
        build_binary("PREC_LEFT", 1, build_choice("+", "-")),
        build_binary("PREC_LEFT", 2, wrap_node("TOKEN", build_choice("*", "%"))),
        build_binary("PREC_RIGHT", 4, "^"),
    ),
    "negation": wrap_node("PREC", build_sequence("-", "$_value"), value=3),
    "member": wrap_node(
        "PREC",
        build_sequence("$_value", ".", wrap_node("RESERVED", "$name", context_name="members")),
        value=5,
    ),
    "group": build_sequence("(", "$_value", build_repeat(build_sequence(",", "$_value")), ")"),
    "string": build_sequence('"', build_repeat(build_choice("$_text", "$escape")), '"'),
    "_text": wrap_node("IMMEDIATE_TOKEN", wrap_node("PREC", '/[^"\\\\\\n]+/', value=1)),
    "escape": wrap_node("IMMEDIATE_TOKEN", "/\\\\./"),
    "name": "/[a-z_]\\w*/",
    "number": "/\\d+(\\.\\d+)?/",
    "comment": wrap_node("TOKEN", build_sequence("#", "/.*/")),
}


@pytest.fixture
def script_language(build_language):
    return build_language(
        SCRIPT_RULES,
        word="name",
        inline=["_statement"],
        extras=convert_nodes("/\\s/", "$comment"),
        reserved={"global": convert_nodes("let"), "members": []},
    )


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("1*2+3", "((1 * 2) + 3)"),
        ("1+2%3", "(1 + (2 % 3))"),
        ("1-2-3", "((1 - 2) - 3)"),
        ("1^2^3", "(1 ^ (2 ^ 3))"),
        ("-1^2*3", "((- (1 ^ 2)) * 3)"),
    ],
)
def test_precedence_and_associativity_determine_tree(script_language, program, expected):
    assert format_tree(script_language.parse_tree(program)) == expected


def test_tree_keeps_hidden_and_inline_rules_and_omits_extras(script_language):
    expected = ["script", ["_statement", ["_value", ["name", "a"]]], "\n"]
    assert script_language.parse_tree("a # comment\n") == expected
    assert script_language.parse_tree("") == ["script"]


def test_newline_is_token_only_where_valid(script_language):
    assert list_names(script_language, "return\na\n").count("_statement") == 2
    assert list_names(script_language, "a +\n\nb\n").count("_statement") == 1
    assert reprint_program(script_language, "return\n\n  a;") == "return\na;"


def test_null_literal_matches_end_of_text(script_language):
    assert reprint_program(script_language, "a;b") == "a; b"
    assert reprint_program(script_language, "a\0b") == "a \0 b"


@pytest.mark.parametrize("program", ['""', '" a "', '"#\\n \\t"', '"a\\n"'])
def test_strings_print_unchanged(script_language, program):
    assert reprint_program(script_language, program) == program


def test_printer_separates_tokens_that_would_merge(script_language):
    assert reprint_program(script_language, "1 .a") == "1.a"
    assert reprint_program(script_language, "let a=(b,1)") == "let a = (b, 1)"


def test_keywords_are_contextual_unless_reserved(script_language):
    assert "binding" in list_names(script_language, "let return = 1")
    assert "member" in list_names(script_language, "a.let")
    assert "binding" not in list_names(script_language, "letter")
    with pytest.raises(ParseError, match='line 2, column 5: found "let", but expected NAME'):
        script_language.parse("a\nlet let = 1")


@pytest.mark.parametrize(("sections", "is_valid"), [({}, True), ({"word": "name"}, False)])
def test_word_prevents_keyword_from_matching_prefix(build_language, sections, is_valid):
    language = build_language({"s": build_sequence("let", "$name"), "name": "/[a-z]+/"}, **sections)
    if is_valid:
        assert language.tokenize("letx") == ["let", "x"]
    else:
        with pytest.raises(ParseError):
            language.parse("letx")


def test_unused_word_with_unsupported_pattern_is_ignored(build_language):
    assert build_language({"s": "a", "name": "/^a/"}, word="name").tokenize("a") == ["a"]


def test_token_precedence_outranks_length_which_outranks_order(build_language):
    rules = {
        "s": build_repeat(build_choice("$long", "$short", "$first", "$second")),
        "long": "/ab+/",
    }
    rules |= {"first": "/[x-z]+/", "second": "/[w-z]+/"}
    plain = build_language(rules | {"short": "/a|b/"})
    assert list_names(plain, "abb xy xw") == ["s", "long", "first", "second"]
    preferred = build_language(
        rules | {"short": wrap_node("TOKEN", wrap_node("PREC", "/a|b/", value=1))}
    )
    assert list_names(preferred, "ab") == ["s", "short", "short"]


def test_immediate_literal_differs_from_plain_literal(build_language):
    index = build_sequence("$name", wrap_node("IMMEDIATE_TOKEN", "<"), "$name")
    rules = {
        "s": build_choice("$index", "$less"),
        "index": index,
        "less": build_sequence("$name", "<", "$name"),
    }
    language = build_language(rules | {"name": "/[a-z]+/"})
    assert [list_names(language, x)[1] for x in ("a<b", "a <b")] == ["index", "less"]
    assert [reprint_program(language, x) for x in ("a<b", "a <b")] == ["a< b", "a < b"]


@pytest.mark.parametrize(("order", "expected"), [("+*", "((a + b) * c)"), ("*+", "(a + (b * c))")])
def test_named_precedences_follow_their_list(build_language, order, expected):
    rules = {"_value": build_choice("/[a-z]/", *(build_binary("PREC_LEFT", x, x) for x in "+*"))}
    language = build_language(rules, precedences=[convert_nodes(*order)])
    assert format_tree(language.parse_tree("a+b*c")) == expected


@pytest.mark.parametrize(("value", "expected"), [(1, "declaration"), (-1, "product")])
def test_dynamic_precedence_selects_among_conflicting_parses(build_language, value, expected):
    rules = {
        "s": build_repeat(build_sequence(build_choice("$product", "$declaration"), ";")),
        "product": build_sequence("$operand", "*", "$operand"),
        "declaration": wrap_node(
            "PREC_DYNAMIC", build_sequence("$type", "*", "$name"), value=value
        ),
        "operand": build_choice("$name", "/\\d/"),
        "type": "$name",
        "name": "/[a-z]/",
    }
    names = list_names(build_language(rules), "a*b;" * 300 + "a*1;")
    assert names.count(expected) == 300 + (expected == "product")


def test_extras_can_be_recursive_rules(build_language):
    comment = build_sequence("(*", build_repeat(build_choice("/[^*(]+/", "$comment")), "*)")
    rules = {"s": build_repeat("/[a-z]/"), "comment": comment}
    language = build_language(rules, extras=convert_nodes("/\\s/", "$comment"))
    assert language.tokenize("a (* b (* c *) *) d") == ["a", "d"]
    assert language.grammar.inlined == ("comment",)


def test_extra_that_matches_empty_string_is_not_skipped_forever(build_language):
    language = build_language({"s": "a", "_gap": build_repeat("-")}, extras=convert_nodes("$_gap"))
    with pytest.raises(ParseError, match='found "-"'):
        language.parse("-a")


def test_printer_uses_separators_of_grammar(build_language):
    language = build_language({"s": build_repeat("/[a-z]+/")}, extras=convert_nodes(","))
    assert reprint_program(language, "ab,,c") == "ab,c"


def test_nullable_rules_and_eof(build_language):
    line = build_sequence("$_sign", "$digits", build_choice(";", {"type": "EOF"}))
    rules = {"s": build_repeat(line), "_sign": build_optional("-"), "digits": build_repeat("/\\d/")}
    language = build_language(rules)
    expected = ["s", ["_sign", "-"], ["digits"], ";", ["_sign"], ["digits", "1"]]
    assert language.parse_tree("-;1") == expected
    with pytest.raises(ParseError):
        language.parse("1-2")


def test_start_symbol_can_be_any_rule(build_language):
    assert build_language(SCRIPT_RULES, "number").parse_tree(" 1.5") == ["number", "1.5"]


def test_values_must_match_token_and_not_be_reserved_everywhere(build_language):
    reserved = {"global": convert_nodes("let")}
    language = build_language(SCRIPT_RULES, word="name", reserved=reserved)
    accepted = [x for x in ("a1", "1a", "a b", "", "let") if language.accepts_value("NAME", x)]
    assert accepted == ["a1"]


def test_language_is_restored_from_json_hints_and_pickled(script_language):
    hints = json.loads(json.dumps(script_language.grammar.hints, sort_keys=True))
    restored = restore_language(script_language.kind, replace(script_language.grammar, hints=hints))
    assert pickle.loads(pickle.dumps(restored)).parse("let a=-1") == script_language.parse(
        "let a=-1"
    )


def test_work_is_linear_and_depth_is_unlimited(script_language, monkeypatch):
    monkeypatch.setattr(parser, "BASE_BUDGET", 0)
    monkeypatch.setattr(parser, "BUDGET_PER_TOKEN", 5)
    for program in ("(" * 3000 + "1" + ")" * 3000, " ^ ".join("a" * 3000)):
        assert script_language.render(script_language.parse(program)) == program


@pytest.mark.parametrize(
    "body", [build_choice(build_sequence("$s", "$s"), "a"), build_repeat("/b*/")]
)
def test_unbounded_ambiguity_is_refused(build_language, monkeypatch, body):
    monkeypatch.setattr(parser, "BASE_BUDGET", 1000)
    with pytest.raises(ParseError, match="budget"):
        build_language({"s": body}).parse("a" * 200)


def test_sampled_derivations_survive_printing(script_language):
    for derivation in sample_derivations(
        script_language.grammar, 150, 0, script_language.accepts_value
    ):
        assert reprint_program(script_language, script_language.render(derivation)) is not None


@pytest.mark.parametrize("seed", range(3))
def test_accepted_random_texts_survive_printing(script_language, seed):
    rng, accepted_count = random.Random(seed), 0
    pieces = [*'a1 \n"\\-^.(),;#', "let ", "return", "a", "1"]
    for _ in range(1000):
        try:
            script_language.parse(program := "".join(rng.choices(pieces, k=rng.randint(1, 7))))
        except ParseError:
            continue
        accepted_count += reprint_program(script_language, program) is not None
    assert accepted_count > 50


# A small subset of Python, whose external tokens are those of tree_sitter_python.
BLOCK_RULES = {
    "module": build_repeat("$_statement"),
    "_statement": build_choice(build_sequence("$_value", "$_newline"), "$if_statement"),
    "if_statement": build_sequence(
        "if", "$_value", ":", "$_indent", build_repeat("$_statement"), "$_dedent"
    ),
    "_value": build_choice("/[a-z]+/", "$string", build_binary("PREC_RIGHT", 1, "-")),
    "string": build_sequence("$string_start", build_optional("$_string_content"), "$string_end"),
}
BLOCK_EXTERNALS = convert_nodes(
    "$_newline", "$_indent", "$_dedent", "$string_start", "$_string_content", "$string_end"
)


@pytest.fixture
def block_language(build_language):
    pytest.importorskip("tree_sitter_python")
    return build_language(BLOCK_RULES, name="python", externals=BLOCK_EXTERNALS)


def test_package_supplies_external_tokens(block_language):
    program = "if a:\n  if ' é ':\n     b\n  '''c\n d'''\ne"
    expected = "if a :\n    if ' é ' :\n        b\n    '''c\n d'''\ne\n"
    assert reprint_program(block_language, program) == expected
    assert block_language.tokenize("if a:\n b") != block_language.tokenize("if a:\n b\nc")[:-1]


def test_grammar_file_outranks_package(block_language):
    assert format_tree(block_language.parse_tree("a - b - c")) == "(a - (b - c))"
    with pytest.raises(ParseError, match="tree_sitter_python accepts it, but"):
        block_language.parse("a + b")


def test_package_tree_depth_is_unlimited(block_language):
    with pytest.raises(ParseError, match="accepts it"):
        block_language.parse("-" * 40_000 + "a")


def test_printer_corrects_gaps_that_external_scanner_reads(build_language):
    pytest.importorskip("tree_sitter_python")
    rules = {"module": build_repeat(build_sequence("$string_start", "$string_end", "$_newline"))}
    language = build_language(rules, name="python", externals=BLOCK_EXTERNALS)
    assert reprint_program(language, "''\n\n\"\"") == "''\n\"\"\n"


def test_missing_scanner_is_reported_with_token_and_line(build_language, monkeypatch):
    monkeypatch.setitem(sys.modules, "tree_sitter_python", None)
    language = build_language(BLOCK_RULES, name="python", externals=BLOCK_EXTERNALS)
    location = language.grammar.source_locations["_newline"]
    with pytest.raises(ParseError, match=rf"_newline \({location}\).*tree_sitter_python"):
        language.parse("a")
    assert language.parser_id == ""


def test_line_break_that_missing_scanner_could_read_is_rejected(build_language):
    rules = {
        "s": build_repeat(
            build_sequence("return", build_optional("/[a-z]/"), build_choice(";", "$_terminator"))
        )
    }
    language = build_language(rules, externals=convert_nodes("$_terminator"))
    assert language.tokenize("return a;\nreturn;\n") == ["return", "a", ";", "return", ";"]
    with pytest.raises(ParseError, match=r"line break is significant.*_terminator"):
        language.parse("return\na;")


@pytest.mark.parametrize("name", ["python.os", "../os", ""])
def test_name_imports_only_top_level_package(build_language, name):
    language = build_language({"s": "$_x"}, name=name, externals=convert_nodes("$_x"))
    assert language.package_name.isidentifier() and language.package_name.startswith("tree_sitter_")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("$missing", r"grammar.json:\d+: .*'missing' is not defined"),
        ("/a(?=b)/", r"grammar.json:\d+: .*'S' has an unsupported pattern"),
        (build_sequence(*[build_optional("a")] * 40), "exceeds the limit of 1,000 productions"),
    ],
)
def test_unusable_grammar_loads_but_refuses_to_parse(build_language, monkeypatch, body, message):
    monkeypatch.setattr("grape_cli.languages.tree_sitter.productions.MAX_PRODUCTION_COUNT", 1000)
    language = build_language({"s": body})
    with pytest.raises(GrapeError, match=message):
        language.parse("a")


def test_published_grammars(grammars_dir):
    go = load_language(grammars_dir / "tree-sitter/go/grammar.json")
    assert "((a * b) + c)" in format_tree(go.parse_tree("var x = a * b + c"))
    assert (
        reprint_program(go, 'func f() {\n return\n g(" a")\n}') == 'func f() { return\ng(" a")\n}'
    )
    assert (
        reprint_program(load_language(grammars_dir / "tree-sitter/json/grammar.json"), '""') == '""'
    )
