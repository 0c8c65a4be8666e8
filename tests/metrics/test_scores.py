import math
import sys
from functools import cache

import pytest

from grape_cli.core.errors import GrapeError
from grape_cli.core.tokenization import split_name
from grape_cli.data.examples import Example
from grape_cli.languages import load_language
from grape_cli.metrics import METRICS, bleu, logic, score

load_cached_language = cache(load_language)


def score_pairs(names, grammar, *pairs, extra=None):
    examples = [Example("", reference, extra=extra) for _, reference in pairs]
    return score(
        names.split(),
        [prediction for prediction, _ in pairs],
        examples,
        load_cached_language(grammar),
    )


def test_exact_match_compares_tokens_and_counts_parse_errors_as_incorrect():
    pairs = [("x = ['a']", 'x=[ "a" ]'), ("else:", "else :"), ("x", "y"), ("x = (", "x = (")]
    result = score_pairs("exact", "python", *pairs)
    assert result.correct == [True, True, False, False]
    assert result.metrics == {"exact": 50}


@pytest.mark.parametrize("name", METRICS)
def test_metric_is_zero_for_no_examples_and_for_empty_prediction(name):
    assert score_pairs(name, "regex").metrics == {METRICS[name].key: 0}
    result = score_pairs(name, "regex", ("", "or ( <a> , or ( <b> , or ( <c> , <d> ) ) )"))
    assert result.metrics == {METRICS[name].key: 0}
    assert result.correct == [False]


def test_score_rejects_unknown_metric_and_length_mismatch():
    with pytest.raises(GrapeError, match="Did you mean 'exact'"):
        score_pairs("exakt", "python")
    with pytest.raises(GrapeError, match="1 predictions for 0 examples"):
        score(["exact"], ["x"], [], load_cached_language("python"))


@pytest.mark.parametrize(
    ("prediction", "reference", "is_correct"),
    [
        ("def f(a):\n b = a\n return b", "def f(x):\n y = x\n return y", True),
        ("def f(a, b): return a - b", "def f(b, a): return b - a", True),
        ("def f(a, b): return a - b", "def f(b, a): return a - b", False),
        ("def f(a): a\ndef g(a): a", "def f(a): a\ndef g(b): b", True),
        ("def f(a):\n def g(): a\n g()", "def f(b):\n def h(): b\n h()", True),
        ("def f(a): lambda b: a", "def f(a): lambda a: a", False),
        ("[a.n for a in items]", "[b.n for b in items]", True),
        ("[a for a in a]", "[b for b in b]", False),
        ("lambda a=a: a", "lambda b=a: b", True),
        ("lambda a=a: a", "lambda b=b: b", False),
        ("def f(a): g(a=a)", "def f(b): g(a=b)", True),
        ("def f(a): g(a=a)", "def f(b): g(b=b)", False),
        ("def f(a): a.a", "def f(b): b.b", False),
        ("def f(): a", "def f(): b", False),
        ("def f(): pass", "def g(): pass", False),
        ("class A:\n a = 1", "class A:\n b = 1", False),
        ("def f():\n global a, b\n a = 1", "def f():\n global a, b\n b = 1", False),
        ("def f(a): 1", "def f(b): True", False),
        ("else:", "else :", True),
        pytest.param(
            *("def f(a): t'{a}'", "def f(b): t'{b}'", True),
            marks=pytest.mark.skipif(sys.version_info < (3, 15), reason="requires Python 3.15"),
        ),
    ],
)
def test_acc_plus_renames_only_locals_and_parameters(prediction, reference, is_correct):
    result = score_pairs("acc+", "python", (prediction, reference))
    assert result.correct == [is_correct]
    assert "automatic" in result.titles["acc+"]


@pytest.mark.parametrize(
    ("grammar", "prediction", "reference", "is_correct"),
    [
        ("lambda", "(and (p $0) (or (q $0) (r $0)))", "(and (or (r $0) (q $0)) (p $0))", True),
        ("lambda", "(and (p $0 a0) (p $0 b0))", "(and (p $0 b0) (p $0 a0))", True),
        ("lambda", "or (p a0) (q a0)", "or (q a0) (p a0)", True),
        ("lambda", "(and (p $0) (p $0) (q $0))", "(and (p $0) (q $0))", False),
        ("lambda", "(= a0 b0)", "(= b0 a0)", False),
        ("lambda", "(exists $0 (p $0))", "(exists $1 (p $1))", False),
        ("lambda", "(and (p $0)", "(and (p $0)", False),
        ("prolog", r"p(X), \+ (q(X), r(X))", r"\+ (r(X), q(X)), p(X)", True),
        ("prolog", "p(X), q(X); r(X)", "r(X); q(X), p(X)", True),
        ("prolog", "p(X), q(X); r(X)", "p(X), r(X); q(X)", False),
        ("prolog", r"\+ p(X), q(X)", r"\+ q(X), p(X)", False),
        ("prolog", "p(X, a)", "p(a, X)", False),
    ],
)
def test_exeacc_ignores_only_conjunct_and_disjunct_order(
    grammar, prediction, reference, is_correct
):
    result = score_pairs("exeacc exact", grammar, (prediction, reference))
    assert result.metrics == {"exeacc": 100 * is_correct, "exact": 0}
    assert result.correct == [is_correct]


def test_exeacc_compares_deeply_nested_formulas():
    def nest_formula(inner):
        return ("( not " * 5000 + inner + " )" * 5000).split()

    assert logic.are_equivalent(nest_formula("( or a b )"), nest_formula("( or b a )"))


def test_dfaacc_substitutes_constants():
    pairs = [("or ( const0 , <low> )", "<low>"), ("const1", "const1"), ("const0", "<k>")]
    result = score_pairs("dfaacc", "regex", *pairs, extra={"constants": {"const0": "k"}})
    assert result.correct == [True, False, True]


def test_sentence_bleu_is_mean_of_unsmoothed_scores():
    assert bleu.tokenize_code("a_b.getX('é')") == ["a_b", ".", "get", "X", "(", '"', "é", '"', ")"]
    pairs = [("a b c d x", "a b c d e f"), ("f('x')", 'f("x")'), ("a b c x", "a b c d")]
    first_score = math.exp(1 - 6 / 5) * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    result = score_pairs("sentence-bleu", "python", *pairs)
    assert result.metrics == {"bleu": pytest.approx(100 * (first_score + 1 + 0) / 3)}


def test_corpus_bleu_adds_one_to_every_order():
    assert score_pairs("corpus-bleu", "python", ("a b c d", "a b c d")).metrics == {"bleu": 100}
    expected = math.exp(1 - 7 / 6) * (6 / 7 * 4 / 5 * 2 / 3 * 1 / 2) ** 0.25
    result = score_pairs("corpus-bleu", "python", ("a b c X", "a b c x"), ("p q", "p q r"))
    assert result.metrics == {"bleu": pytest.approx(100 * expected)}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("parseHTTPHeader", "parse http header"),
        ("MAX_VALUE", "max value"),
        ("toUTF8String", "to utf string"),
        ("getX", "get x"),
        ("größeÄndern", "größe ändern"),
        ("get名前", "get名前"),
        ("$_1", ""),
    ],
)
def test_split_name_returns_lowercase_subtokens(name, expected):
    assert split_name(name) == expected.split()


def test_subtoken_counts_are_summed_over_all_names():
    # True positives, false positives and false negatives: 2 1 0, 2 0 0, 1 0 2 and 2 0 0.
    pairs = [("getGetX", "get"), ("tostring", "toString"), ("is", "isNotSet"), ("a_b", "aB")]
    result = score_pairs("f1 precision recall", "python", *pairs)
    assert result.metrics == pytest.approx({"f1": 1400 / 17, "precision": 87.5, "recall": 700 / 9})
    assert result.correct == [False, False, False, True]
