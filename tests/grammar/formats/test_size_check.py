from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lark import Lark

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.grammar.formats import read_grammar, syntax
from grape_cli.grammar.formats.size_check import check_source_size

RULE_LIMIT = 200
# For each format: the header, a definition, a literal, an optional and the sequence separator.
TEMPLATES = {
    "lark": ("", "{}: {}\n", '"{}"', "{}?", " "),
    "antlr4": ("grammar G;\n", "{} : {} ;\n", "'{}'", "{}?", " "),
    "gbnf": ("", "{} ::= {}\n", '"{}"', "{}?", " "),
    "w3c": ("", "{} ::= {}\n", "'{}'", "{}?", " "),
    "bnf": ("", "<{}> ::= {}\n", '"{}"', "[ {} ]", " "),
    "iso": ("", "{} = {};\n", '"{}"', "[{}]", ", "),
    "wirth": ("", "{} = {} .\n", '"{}"', "[ {} ]", " "),
    "go": ("", "R{} = {} .\n", '"{}"', "[ {} ]", " "),
    "pgen": ("", "{}: {}\n", "'{}'", "[{}]", " "),
}


def build_grammar_text(format, shape, size):
    """Return a grammar with `size` rules or, for the shape "symbols", one rule of that length."""
    header, definition, literal, optional, separator = TEMPLATES[format]
    literals = [literal.format(f"k{index}|:=;?") for index in range(size)]
    bodies = {
        "definitions": literals,
        "alternatives": [" | ".join(literals)],
        "symbols": [separator.join(literals)],
        "optionals": [
            separator.join(map(optional.format, literals[: (size - 1) // 2])),
            *literals[: 1 - size % 2],
        ],
    }[shape]
    return header + "".join(
        definition.format(f"r{index}", body) for index, body in enumerate(bodies)
    )


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RULE_COUNT", RULE_LIMIT)
    monkeypatch.setattr(syntax, "MIN_SIZE_CHECK_LENGTH", 0)


@pytest.fixture
def forbid_parsing(monkeypatch):
    monkeypatch.setattr(Lark, "parse", Mock(side_effect=AssertionError("the parser was invoked")))


@pytest.mark.parametrize("shape", ["definitions", "alternatives", "symbols", "optionals"])
@pytest.mark.parametrize("format", TEMPLATES)
class TestRuleLimit:
    def test_larger_grammar_is_rejected_without_parsing(
        self, write_grammar, low_limit, forbid_parsing, format, shape
    ):
        path = write_grammar(build_grammar_text(format, shape, RULE_LIMIT + 1))
        unit = "symbols" if shape == "symbols" else "rules"
        with pytest.raises(GrapeError, match=f"^grammar.txt: .* limit of {RULE_LIMIT} {unit}"):
            read_grammar(path, format=format)

    def test_grammar_at_limit_is_accepted(self, write_grammar, low_limit, format, shape):
        path = write_grammar(build_grammar_text(format, shape, RULE_LIMIT))
        rules = read_grammar(path, format=format).rules
        assert len(rules[0].rhs if shape == "symbols" else rules) == RULE_LIMIT


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.asdl", "".join(f"t{index} = A\n" for index in range(RULE_LIMIT + 1))),
        ("g.asdl", "t = " + " | ".join(f"A{index}(int x)" for index in range(RULE_LIMIT + 1))),
        ("g.lark", 'start: "a"~0..100'),
        ("g.gbnf", 'root ::= "ab"{0,100}'),
        ("g.lark", "start: " + '["a" ' * 102 + "]" * 102),
    ],
    ids=["asdl types", "asdl constructors", "lark count", "gbnf count", "nesting"],
)
def test_other_oversized_input_is_rejected_without_parsing(
    write_grammar, low_limit, forbid_parsing, name, text
):
    with pytest.raises(GrapeError, match=f"^{name}: .* limit of"):
        read_grammar(write_grammar(text, name))


def test_default_limit_is_enforced_without_parsing(write_grammar, forbid_parsing):
    text = "".join(f"r{index}: a\n" for index in range(limits.MAX_RULE_COUNT + 1))
    with pytest.raises(GrapeError, match="limit of 1,000,000 rules"):
        read_grammar(write_grammar(text, "g.lark"))


def test_comments_tokens_templates_and_duplicates_are_not_counted(write_grammar, low_limit):
    alternatives = " | ".join(f'"k{index}"' for index in range(2 * RULE_LIMIT))
    duplicates = " | ".join(['"a"? A'] * 2 * RULE_LIMIT)
    text = f"start: {duplicates} // {alternatives}\nA: {alternatives}\nt{{x}}: {alternatives}\n"
    assert len(read_grammar(write_grammar(text, "g.lark")).rules) == 3


def test_candidate_notation_that_does_not_parse_is_not_checked(write_grammar, low_limit):
    # GBNF is tried first, and does not treat `/* */` as a comment.
    comment = " | ".join(f"k{index}" for index in range(2 * RULE_LIMIT))
    assert read_grammar(write_grammar(f"a ::= 'x' /* {comment} */")).format == "w3c"


LARK_BODIES = st.recursive(
    st.sampled_from(['"a"', '"|"', '"b"', "x", "y", "/[|]/"]),
    lambda bodies: st.builds(
        str.format,
        st.sampled_from(["{} {}", "{} | {}", "({} | {})", "({})* {}", "[{}] {}", "({})~1..3 {}"]),
        bodies,
        bodies,
    ),
)


@given(bodies=st.lists(LARK_BODIES, min_size=1, max_size=3))
def test_scan_never_exceeds_lowered_size(tmp_path_factory, bodies):
    text = "".join(f"r{index}: {body}\n" for index, body in enumerate(bodies))
    (path := tmp_path_factory.mktemp("scan") / "g.lark").write_text(text)
    rules = read_grammar(path).rules
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MAX_RULE_COUNT", max(len(rules), *(len(rule.rhs) for rule in rules)))
        check_source_size(path.name, text, "lark")
