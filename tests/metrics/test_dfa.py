import itertools
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.core.errors import ParseError
from grape_cli.data.benchmarks.strreg import parse_constants
from grape_cli.metrics import dfa
from grape_cli.metrics.dfa import TermTable, are_equivalent


@pytest.mark.parametrize(
    ("left", "right", "is_equivalent"),
    [
        ("<let>", "or ( <low> , <cap> )", True),
        ("<any>", "or(<let>,or(<num>,<spec>))", False),
        ("notcc(<num>)", "not(<num>)", False),
        ("notcc(<,>)", "and(<any>,not(<,>))", True),
        ("star(<a>)", "optional(repeatatleast(<a>,1))", True),
        ("repeatrange(<num>,2,3)", "concat(repeat(<num>,2),optional(<num>))", True),
        ("repeatrange(<num>,2,30)", "repeatrange(<num>,2,31)", False),
        ("contain(<a>)", "startwith(endwith(<a>))", True),
        ("const0", "const(<ab>)", True),
        ("const0", "concat(const1,<b>)", True),
        ("and(<num>,<let>)", "not(star(<any>))", True),
        ("or(" + "".join(f"<{n}>,or(" for n in range(8)) + "<8>,<9>" + ")" * 9, "<num>", True),
    ],
)
def test_are_equivalent_compares_accepted_strings(left, right, is_equivalent):
    constants = {"const0": "ab", "const1": "a"}
    assert (
        are_equivalent(left, right, constants)
        == are_equivalent(right, left, constants)
        == is_equivalent
    )


@pytest.mark.parametrize(
    "regex", ["", "star(", "star()", "or(<a>)", "<a><b>", "const7", "<ab>", "repeat(<a>,<b>)", "3"]
)
def test_malformed_regex_raises_parse_error(regex):
    with pytest.raises(ParseError):
        are_equivalent(regex, regex)


def test_pair_that_exceeds_budget_is_not_equivalent(monkeypatch):
    # The automaton needs a state for each sequence of the last 13 characters.
    regex = "endwith(concat(<a>,repeat(<any>,12)))"
    equivalent_regex = "endwith(concat(<a>,concat(<any>,repeat(<any>,11))))"
    assert are_equivalent(regex, equivalent_regex)
    monkeypatch.setattr(dfa, "MAX_OPERATION_COUNT", 1000)
    assert not are_equivalent(regex, equivalent_regex)
    assert are_equivalent(regex, regex)
    assert not are_equivalent("star(" * 5000 + "<a>" + ")" * 5000, "<a>")
    assert not are_equivalent("repeat(<a>,999999999)", "<a>")


# A reference implementation of the operators, on sets of short strings.
STRINGS = {"".join(item) for n in range(4) for item in itertools.product("ab1~", repeat=n)}


def concatenate_sets(*sets):
    result = {""}
    for item in sets:
        result = {x + y for x in result for y in item if len(x + y) < 4}
    return result


def repeat_strings(x, min_count, max_count):
    return set().union(*(concatenate_sets(*[x] * n) for n in range(min_count, max_count + 1)))


LEAVES = {"<a>": "a", "<b>": "b", "<low>": "ab", "<num>": "1", "<any>": "ab1~"}
OPERATORS = {
    "not({})": lambda x, _: STRINGS - x,
    "notcc({})": lambda x, _: set("ab1~") - x,
    "optional({})": lambda x, _: x | {""},
    "star({})": lambda x, _: repeat_strings(x, 0, 3),
    "startwith({})": lambda x, _: concatenate_sets(x, STRINGS),
    "endwith({})": lambda x, _: concatenate_sets(STRINGS, x),
    "contain({})": lambda x, _: concatenate_sets(STRINGS, x, STRINGS),
    "repeat({},2)": lambda x, _: repeat_strings(x, 2, 2),
    "repeatatleast({},2)": lambda x, _: repeat_strings(x, 2, 3),
    "repeatrange({},1,2)": lambda x, _: repeat_strings(x, 1, 2),
    "and({},{})": set.intersection,
    "or({},{})": set.union,
    "concat({},{})": concatenate_sets,
}
REGEXES = st.recursive(
    st.sampled_from([(leaf, set(characters)) for leaf, characters in LEAVES.items()]),
    lambda inner: st.builds(
        lambda template, x, y: (template.format(x[0], y[0]), OPERATORS[template](x[1], y[1])),
        st.sampled_from(list(OPERATORS)),
        inner,
        inner,
    ),
    max_leaves=8,
)


@given(REGEXES, REGEXES)
def test_derivatives_agree_with_sets_of_strings(first, second):
    (x, accepted), (y, other_accepted) = first, second
    table = TermTable()
    term = table.parse_regex(x, {})
    assert {text for text in STRINGS if table.accepts_text(term, text)} == accepted
    assert accepted == other_accepted or not are_equivalent(x, y)
    assert are_equivalent(x, f"or(and({x},{y}),and({x},not({y})))")


@given(st.lists(st.sampled_from([*"(),2", "<a>", "or", "const", "repeat", *string.punctuation])))
def test_arbitrary_text_is_self_equivalent_or_raises_parse_error(tokens):
    try:
        assert are_equivalent("".join(tokens), "".join(tokens))
    except ParseError as error:
        assert error.reason


@pytest.mark.parametrize(
    ("split", "expected"), [("testi", (175, 268, 28)), ("teste", (69, 103, 11))]
)
def test_published_decodes_reproduce_published_counts(data_dir, split, expected):
    names = (f"{split}-pretrained", f"targ-{split}", f"map-{split}", f"exs-{split}")
    files = [(data_dir / f"strreg/decodes/{name}.txt").read_text().splitlines() for name in names]
    correct_count = filtered_correct_count = malformed_count = 0
    for candidates, reference, constants, examples in zip(*files, strict=True):
        constants, table = parse_constants(constants), TermTable()
        for rank, candidate in enumerate(candidates.split(" ")):
            try:
                term = table.parse_regex(candidate, constants)
            except ParseError:
                malformed_count += rank == 0
                continue
            correct_count += rank == 0 and are_equivalent(candidate, reference, constants)
            if all(
                table.accepts_text(term, item[2:]) == (item[0] == "+") for item in examples.split()
            ):
                filtered_correct_count += are_equivalent(candidate, reference, constants)
                break
    assert (correct_count, filtered_correct_count, malformed_count) == expected
